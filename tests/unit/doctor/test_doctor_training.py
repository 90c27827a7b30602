"""What old training scripts count on: apex, the launcher's option, and the loader's `.next()`."""

import subprocess

import pytest
from doctor_samples import diagnose, examine, mend, write

OLD = {"requirements.txt": "torch==1.3.1\n"}
FILES = {
    "model.py": """
        import torch
        try:
            import apex
            HAS_APEX = True
        except ImportError:
            HAS_APEX = False
        seen = []

        class Net(torch.nn.Linear):
            def forward(self, x):
                y = super().forward(x)
                seen.extend([y.dtype, apex.amp.float_function(lambda y: y.dtype)(y)])
                return {"y": y}

        def prepare(level, **options):
            model = Net(1, 1, bias=False)
            model.weight.data.fill_(1)
            return apex.amp.initialize(model, torch.optim.SGD(model.parameters(), 1), opt_level=level, **options)
        """,
    "options.py": """
        import argparse
        def rank(*words):
            parser = argparse.ArgumentParser()
            parser.add_argument('--local_rank', type=int, default=-1)
            return parser.parse_args(words).local_rank
        def needed(*words):
            parser = argparse.ArgumentParser()
            parser.add_argument("--local_rank", required=True,
                                type=int)
            return parser.parse_args(words).local_rank
        """,
    "train.py": """
        import copy, os, torch
        from apex import amp
        import model, options

        def backward(x):
            y = net(torch.tensor([x]))["y"]
            assert y.dtype == torch.float32
            with amp.scale_loss(y.sum(), optimizer) as scaled:
                scaled.backward()

        for level in ("O1", "O2"):
            net, optimizer = model.prepare(level)
            backward(0.25)  # 65536 is too much for float16, so this step is skipped
            optimizer.step(), optimizer.zero_grad()
            assert (net.weight.item(), amp.state_dict()) == (1, {"loss_scaler0": {"loss_scale": 32768, "unskipped": 0}})
            backward(0.25), backward(0.5)
            assert [weight.grad.item() for weight in amp.master_params(optimizer)] == [0.75]
            optimizer.step()
            assert copy.deepcopy(net)(torch.ones(1))["y"].item() == 0.25
        assert (model.HAS_APEX, set(zip(model.seen[::2], model.seen[1::2]))) == (True, {(torch.float16, torch.float32)})

        assert (options.rank(), options.rank("--local_rank=1"), options.rank("--local-rank=2")) == (-1, 1, 2)
        os.environ["LOCAL_RANK"] = "3"
        assert (options.rank(), options.needed()) == (3, 3)

        class Ahead:
            def next(self):
                return "own"
        def take(batches):
            return batches.next()
        assert (take(iter(torch.utils.data.DataLoader([5]))).item(), take(Ahead())) == (5, "own")
        """,
}


def test_an_old_script_trains(tmp_path, torch_python):
    write(tmp_path, mend(write(tmp_path, OLD | FILES)))
    assert (mend(tmp_path), diagnose(tmp_path).blocked) == ({}, False)
    done = subprocess.run([torch_python, "train.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_todays_code_keeps_its_own_fallbacks(tmp_path):
    files = {"requirements.txt": "torch==2.9\n", "model.py": FILES["model.py"], "options.py": FILES["options.py"]}
    assert (examine(tmp_path, files).findings, mend(tmp_path)) == ([], {})


@pytest.mark.parametrize(
    ("use", "left"),
    [("apex.optimizers.FusedAdam(p)", []), ("amp.initialize(m, opt_level='O3')", [("removed-name", 6)])],
)
def test_a_flag_is_not_made_true_if_more_of_apex_is_needed(tmp_path, use, left):
    code = f"try:\n    import apex\n    from apex import amp\nexcept ImportError:\n    amp = None\n{use}\n"
    findings = examine(tmp_path, OLD | {"a.py": code}).findings
    assert ([(x.rule, x.line) for x in findings if x.path == "a.py"], mend(tmp_path)) == (left, {})


def test_the_fallback_of_the_last_release_is_renewed(tmp_path):
    code = """
        try:
            from apex import amp
        except ImportError:
            class amp(object):
                @staticmethod
                def init(enabled=True, verbose=False):
                    raise RuntimeError("Mixed precision needs apex.amp, which is gone. Train in float32.")
        amp.init()
        """
    new = (changes := mend(write(tmp_path, {"a.py": code})))["a.py"]
    assert (b"RuntimeError" in new, new.count(b"amp = _old_stack.apex.amp"), mend(write(tmp_path, changes))) == (
        False,
        1,
        {},
    )


def test_a_division_in_cython_blocks_while_its_age_is_open(tmp_path):
    files = {"requirements.txt": "cython==0.29\n", "README.md": "Cython 3.0\n", "a.pyx": "x = 1\ny = n / 2\n"}
    assert [(x.rule, x.line) for x in examine(tmp_path, files).findings] == [("disputed-age", 2)]
