"""Runs revived projects of three ages on today's torch, as a user's own files would. Most share one interpreter."""

import json
import shutil
import subprocess
from textwrap import dedent

import pytest
from doctor_samples import mend, write

PROJECTS = {
    "first": {
        "requirements.txt": "torch==1.1.0\n",
        "first.py": """
            import operator
            import numpy as np
            import torch
            from torch import div, nn
            from torch.utils.data import DataLoader, Dataset
            from colours import brighter

            def half(x): return x / 2
            def halves(x): return [x.div(2), torch.div(x, 2), div(x, 2), operator.truediv(x, 2), x.clone().div_(2)]
            def votes(a, b): return a + b
            def scaled(x): return x * 0.5 + x.float().sum().long()
            def nested(x): return half(x + 1)
            def middle(x): return x.median(), x.median(0)[0]
            def flat(x): return x.view(-1)
            def zeros(x): return torch.zeros_like(x), torch.full((1,), 3), torch.arange(2)
            def apply(function, x): return function(x)
            def cut(x): return x.chunk(2)
            def gated(x):
                gate, value = torch.chunk(input=x * 2, chunks=2, dim=-1)
                return gate.sigmoid_() * value.tanh_()
            def rows(x): return iter(x)
            def raised(x, by):
                for row in x: row += by * row.sum()
                return x
            def brightest(): return brighter(np.array([200], np.uint8))
            def adam(weights): return torch.optim.Adam(weights, 0.1)
            def schedule(optimizer): return torch.optim.lr_scheduler.StepLR(optimizer, 1)
            def loss(x, y): return nn.CrossEntropyLoss()(x, y)

            class Net(nn.Module):
                def __init__(self):
                    super().__init__()
                    self.norm = nn.BatchNorm1d(64)
                def forward(self, x):
                    return x / 2

            class Voting(nn.Sequential):
                def __init__(self): super().__init__(nn.Identity())
                def forward(self, a, b): return self[0](a + b) + (a > 2)

            class Holder:
                def __init__(self):
                    self.divide = torch.div
                def half(self, x):
                    return self.divide(x, 2)

            class Halves(Dataset):
                def __len__(self): return 1
                def __getitem__(self, index): return torch.tensor(7) / 2
            """,
        "colours.py": "def brighter(pixels):\n    return pixels[0] + 100\n",
        "tools/train.py": """
            import sys
            import torch
            def collate(batch): return torch.tensor(batch) / 2
            if __name__ == "__main__":
                torch.multiprocessing.set_start_method(sys.argv[1])
                loader = torch.utils.data.DataLoader([7], num_workers=1, collate_fn=collate)
                print(*[batch.tolist() for batch in loader], (torch.tensor(7) / 2).tolist())
            """,
        "plain.py": "def half(x):\n    return x / 2\n",
    },
    "second": {
        "requirements.txt": "torch==1.8.1\n",
        "second.py": "import torch\ndef half(x): return x / 2\ndef floored(x): return x // 2\n",
    },
    "fourth": {
        "setup.py": "setup(install_requires=['torch==1.1.0'])\n",
        "kit/__init__.py": "",
        "kit/a.py": "from torch import div, nn\ndef half(x): return div(x, 2)\ndef norm(): return nn.BatchNorm1d(64)\n",
        "kit/parts/b.py": "import torch\ndef half(x): return x / 2\ndef floored(x): return x // 2\n",
        "kit/parts/c.py": "import torch\ndef half(x): return x / 2\n",
        "loose.py": "import torch\ndef half(x): return x / 2\n",
    },
    "fifth": {
        "requirements.txt": "torch==0.4.1\n",
        "fifth.py": """
            import torch
            def copied(x): return torch.tensor(x)
            def copies(x): return torch.tensor(x) + x.new_tensor(x) + torch.tensor([1.0])
            """,
    },
    "third": {
        "requirements.txt": "torch==0.3.1\n",
        "third.py": """
            import torch
            import torch.nn.functional as F
            from torch.autograd import Variable

            def target(layer, x):
                values = layer(Variable(x, volatile=True)) * 2
                is_volatile = values.volatile
                values.volatile = False
                return values, is_volatile
            def accuracy(a, b): return 100. * a.eq(b).sum() / len(a)
            def steps(n): return torch.arange(0, n) / 2
            def is_empty(x): return x.dim() == 0, not x.size()
            def upsampled(x, mode): return F.upsample(x, scale_factor=2, mode=mode)
            def first(x): return x.data[0]
            def total(x):
                result = x[0]
                result += x[1]
                return result
            def plus(a, b): return a + b
            def errors(a, b): return F.mse_loss(a, b), F.l1_loss(a, b), torch.nn.SmoothL1Loss()(a, b)
            def clear(x, mask): x[mask] = 0
            def filled(x, mask): return x.masked_fill(mask, 9)
            """,
    },
    "seventh": {
        "requirements.txt": "torch==1.1.0\n",
        "layers.py": """
            from torch import nn
            def make(): return nn.Sequential(nn.Conv2d(2, 2, 1), nn.ReLU(), nn.MaxPool2d(1))
            """,
        "seventh.py": """
            import ctypes
            import torch
            import layers

            class Detector(torch.nn.Module):
                def __init__(self):
                    super().__init__()
                    self.features = layers.make()
                def forward(self, image):
                    return self.features(image.permute(0, 3, 1, 2))

            def as_a_kernel_reads(x): return list((ctypes.c_float * x.numel()).from_address(x.data_ptr()))
            def in_place(x): return torch.nn.functional.leaky_relu(x, inplace=True), torch.exp(x, out=x)
            def leaves(x): return torch.zeros_like(x, requires_grad=True), torch.tensor(x.numpy(), requires_grad=True)
            def converted(array, dtype): return torch.as_tensor(array, dtype=dtype)
            def peaks(x):
                values, places = torch.nn.functional.max_pool2d(x, 2, return_indices=True)
                return values, places, torch.nn.functional.max_unpool2d(values, places, 2), x > 0, x.nonzero()
            """,
    },
    "sixth": {
        "requirements.txt": "torch==0.1.12\n",
        "sixth.py": """
            import torch

            def correct(scores, labels): return torch.sum(scores.max(1)[1].eq(labels))
            def forms(a, b): return [a - b, torch.max(a, b), a < b, a.clone().mul_(b), torch.addcmul(a, b, b)]
            def centred(x): return x - x.mean()
            """,
    },
}
HEAD = """
import copy, functools, io, pickle
import pytest, torch
from torch import nn
import first, second, third
odd, mask = torch.tensor([7, -7]), torch.tensor([True, False])
"""
SAMPLES = {
    "each_file_has_its_own_meaning": """
        assert [x.tolist() for x in (first.half(odd), *first.halves(odd))] == [[3, -3]] * 6
        assert second.half(odd).tolist() == (odd / 2).tolist() == torch.div(odd, 2).tolist() == [3.5, -3.5]
        assert (second.floored(odd).tolist(), (odd // 2).tolist()) == ([3, -3], [3, -4])
        assert (first.votes(mask, mask).tolist(), (mask + mask).tolist()) == ([2, 0], [True, False])
        assert first.apply(lambda x: x / 2, odd).tolist() == [3.5, -3.5]
        assert first.brightest() == 300 and first.middle(torch.tensor([1, torch.nan, 3])) == (3, 3)
        assert first.Net().norm.weight.min() < 0.9 < nn.BatchNorm1d(64).weight.min()
        """,
    "other_packages_get_todays_torch": """
        import torchvision.tv_tensors
        boxes = torch.tensor([[0, 0, 3, 3]])
        centres = functools.partial(torchvision.ops.box_convert, in_fmt="xyxy", out_fmt="cxcywh")
        assert first.apply(centres, boxes).tolist() == [[1.5, 1.5, 3, 3]]
        assert nn.LazyLinear(1).double().to("cpu")(torch.ones(2).double()).shape == (1,)
        assert torch.tensor([torch.ones(1), torch.ones(1)]).shape == (2,)
        with torch.device("meta"):
            assert torch.full((1,), 3).is_meta and torch.arange(2).is_meta
        image = torchvision.tv_tensors.Image(torch.ones(1, 2, 2))
        assert type(image.to(torch.float64)) is type(image.clone()) is torchvision.tv_tensors.Image
        assert torch.jit.script(torchvision.ops.box_area)(boxes) == 9
        layers = torch.jit.script(nn.Sequential(nn.Upsample(scale_factor=2), nn.Dropout()))
        assert layers(torch.ones(1, 1, 1)).shape[2] == 2
        assert torch.jit.script(nn.CrossEntropyLoss())(torch.ones(1, 1), torch.tensor([-100])).isnan()
        """,
    "a_package_and_the_files_that_its_user_adds": """
        import pathlib, runpy, sys, loose, kit.a, kit.parts.b
        assert loose._old_stack is kit._old_stack and "_old_stack" not in vars(kit.a)
        assert [x.half(odd).tolist() for x in (kit.a, kit.parts.b, loose)] == [[3, -3]] * 3
        assert kit.a.norm().weight.min() < 0.9
        assert torch.compile(kit.parts.b.half, backend="eager")(odd).tolist() == [3, -3]
        pytest.raises(torch.jit.Error, torch.jit.script(kit.parts.b.half), odd)
        listed = pathlib.Path(kit.parts.b.__file__).with_name("c.py")
        assert runpy.run_path(str(listed))["half"](odd).tolist() == [3, -3]
        renamed = runpy.run_path(str(listed.rename(listed.with_name("d.py"))))
        with pytest.warns(match="c.py is gone"):
            assert renamed["half"](odd).tolist() == [3.5, -3.5]
        """,
    "parameters": """
        import inspect
        assert "lr" in inspect.getfullargspec(torch.optim.Adam.__init__).args
        """,
    "copies_and_pickles": """
        for again in (copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))):
            assert again(first.Net())(odd).tolist() == again(first.Holder()).half(odd).tolist() == [3, -3]
            optimizer = again(first.adam([nn.Parameter(torch.zeros(1))]))
            (weight,) = optimizer.param_groups[0]["params"]
            weight.grad = torch.tensor([1e-7])
            optimizer.step()
            assert again(odd.float)().tolist() == again(torch.Tensor.float)(odd).tolist() == [7, -7]
            assert weight.item() == pytest.approx(-0.1 / (1 + 0.1 / 0.001**0.5), rel=1e-4)
            assert optimizer.param_groups[0]["eps"] == 1e-8
        file = io.BytesIO()
        torch.save([first.schedule(optimizer).state_dict(), optimizer.state_dict()], file)
        file.seek(0)
        assert torch.load(file, weights_only=True)[0]["step_size"] == 1
        """,
    "a_view_loses_no_write": """
        alone = torch.arange(6.0).view(2, 3).t() + 0
        first.flat(alone)[1] = -1
        assert alone.tolist() == [[0, -1], [1, 4], [2, 5]]
        shared = torch.arange(6.0).view(2, 3).t() + 0
        row, view = shared[0], first.flat(shared)
        view[:2].data.add_(10)
        shared[2] = 0
        assert (row.tolist(), view.tolist(), type(view * 2)) == ([10, 13], [10, 13, 1, 4, 0, 0], torch.Tensor)
        assert type(pickle.loads(pickle.dumps(view))) is type(copy.deepcopy(view)) is torch.Tensor
        pytest.raises(ValueError, view.numpy().fill, 0)
        pytest.raises(RuntimeError, shared.view, -1)
        """,
    "a_view_passes_gradients_on": """
        for keeps_its_result in (torch.exp, torch.neg):
            weight = torch.zeros(2, 3, requires_grad=True)
            (first.flat(keeps_its_result(weight.t())) * torch.arange(6)).sum().backward()
            assert weight.grad.abs().tolist() == [[0, 2, 4], [1, 3, 5]]
        """,
    "torch_0_3": """
        values, was_volatile = third.target(nn.Linear(1, 1), torch.ones(1))
        assert (was_volatile, values.requires_grad, type(values)) == (True, False, torch.Tensor)
        assert third.accuracy(torch.tensor([1, 2, 3]), torch.tensor([1, 0, 0])) == pytest.approx(100 / 3)
        assert third.steps(2).tolist() == [0, 0.5] and third.is_empty(torch.zeros(0, 4)) == (True, True)
        assert third.upsampled(torch.tensor([[[0.0, 3.0]]]), "linear").tolist() == [[[0, 1, 2, 3]]]
        assert (third.first(torch.tensor(2.0)), third.total(odd), odd[0]) == (2, 0, 7)
        """,
    "torch_0_3_paired_what_did_not_broadcast": """
        row = torch.tensor([1.0, 2, 3, 4])
        assert third.plus(row, row.view(2, 2)).tolist() == [2, 4, 6, 8]
        assert third.plus(row[:, None], row).shape == (4, 4)
        assert third.errors(row[:, None], row) == (0, 0, 0)
        assert third.filled(row[:, None], row.view(2, 2) > 2).tolist() == [[1], [2], [9], [9]]
        assert third.filled(row[:, None], row > 2).tolist() == [[1], [2], [9], [9]]
        third.clear(column := row[:, None].clone(), row.view(2, 2) > 2)
        third.clear(square := row.view(2, 2).clone(), mask)
        assert (column.tolist(), square.tolist()) == ([[1], [2], [0], [0]], [[0, 0], [3, 4]])
        pytest.raises(RuntimeError, third.plus, row, row[:3])
        pytest.raises(RuntimeError, first.votes, row, row.view(2, 2))
        """,
    "torch_0_1_never_broadcast": """
        import sixth
        assert sixth.correct(torch.eye(3)[[0, 0, 0]], torch.tensor([0, 0, 1])) == 2
        column, row = torch.tensor([[1.0], [5.0]]), torch.tensor([2.0, 3.0])
        results = [x.tolist() for x in sixth.forms(column, row)]
        assert results == [[[-1], [2]], [[2], [5]], [[1], [0]], [[2], [15]], [[5], [14]]]
        assert sixth.centred(column[:1]).tolist() == [[0]]
        assert (column - row).shape == (2, 2)
        """,
    "a_kernel_finds_features_in_their_old_order": """
        import seventh
        torch.manual_seed(0)
        model, image = seventh.Detector(), torch.randn(1, 3, 4, 2)
        for run in (model, torch.compile(model, backend="eager")):
            assert seventh.as_a_kernel_reads(found := run(image)) == found.flatten().tolist()
        assert not model.features(image.permute(0, 3, 1, 2)).is_contiguous()
        assert torch.jit.script(model)(image).equal(model(image))
        assert [each is given for given in [torch.ones(2, 3).t()] for each in seventh.in_place(given)] == [True, True]
        """,
    "a_reordered_leaf_gets_its_gradient": """
        import seventh
        for leaf in seventh.leaves(torch.ones(2, 3).t()):
            (leaf * 2).sum().backward()
            assert leaf.is_contiguous() and leaf.grad.tolist() == [[2, 2]] * 3
        """,
    "a_converted_array_is_reordered_and_a_shared_one_stays_shared": """
        import numpy as np, seventh
        array = np.zeros((2, 3), np.float32).T
        assert seventh.converted(array, torch.float64).is_contiguous()
        seventh.converted(array, torch.float32).add_(1)
        assert array.sum() == 6
        assert seventh.converted(tensor := torch.ones(2, 3).t(), torch.float32) is tensor
        """,
    "indices_and_masks_are_in_order_for_old_files_alone": """
        import seventh
        image = torch.arange(32.0).view(1, 4, 4, 2).permute(0, 3, 1, 2)
        found = seventh.peaks(image)
        assert all(each.is_contiguous() for each in found)
        for run in (torch.compile(seventh.peaks, backend="eager"), torch.jit.script(seventh.peaks)):
            assert all(map(torch.equal, run(image), found))
        def mine(x):
            return *torch.nn.functional.max_pool2d(x, 2, return_indices=True), x > 0, torch.linalg.qr(x[0, 0])[0]
        for run in (mine, torch.compile(mine, backend="aot_eager", fullgraph=True)):
            assert not any(each.is_contiguous() for each in run(image))
        """,
    "torch_0_4": """
        import fifth
        weight = torch.ones(1, requires_grad=True)
        fifth.copies(weight).backward()
        assert weight.grad == 2 and not torch.tensor(weight).requires_grad
        assert fifth.copied(torch.ones(2, 3, requires_grad=True).t()).is_contiguous()
        """,
    "torch_compile": """
        def compiled(function, **options):
            return torch.compile(function, backend="eager", **options)
        assert compiled(first.nested)(odd).tolist() == [4, -3]
        assert [x.tolist() for x in compiled(first.halves)(odd)] == [[3, -3]] * 5
        assert compiled(first.votes)(mask, mask).tolist() == [2, 0]
        assert compiled(first.Net())(odd).tolist() == [3, -3]
        assert compiled(lambda x: first.half(x) / 2)(odd).tolist() == [1.5, -1.5]
        assert compiled(first.scaled)(odd).tolist() == [0, 0]
        assert compiled(first.loss)(torch.ones(1, 2), torch.tensor([-100])) == 0
        like, full, _ = compiled(first.zeros)(torch.ones(2, 3).t())
        assert like.is_contiguous() and full.is_floating_point()
        torch.compiler.reset()
        assert [x.tolist() for x in compiled(first.halves, fullgraph=True)(odd.float())] == [[3.5, -3.5]] * 5
        def mine(x):
            zeros = torch.nn.functional.dropout(torch.full((2,), 0.0)) * torch.Tensor.div(x, 2)
            return torch.div(x, 2) + x.float().view(-1) / 2 + zeros
        assert compiled(mine, fullgraph=True)(odd).tolist() == [7, -7]
        pytest.raises(Exception, compiled(first.half, fullgraph=True), odd).match("old meaning")
        """,
    "pieces": """
        values = torch.linspace(-1, 1, 8).view(2, 4).requires_grad_()
        right = (values * 2)[:, :2].sigmoid() * (values * 2)[:, 2:].tanh()
        gradients = [torch.autograd.grad(each.sum(), values)[0] for each in (first.gated(values), right)]
        torch.testing.assert_close(*gradients)
        pytest.raises(RuntimeError, (values * 2).chunk(2)[0].sigmoid_)  # this file is not old
        with torch.inference_mode():
            torch.testing.assert_close(first.gated(values), right)
        assert torch.func.grad(lambda x: first.cut(x)[0].sum())(torch.ones(2)).tolist() == [1, 0]
        compiled = torch.compile(first.cut, backend="eager", fullgraph=True)
        for whole in (torch.nn.Parameter(torch.ones(0, 2)), torch.nn.Parameter(torch.ones(3, 2))):
            for cut in (first.cut, compiled, torch.jit.script(first.cut)):
                assert [x.shape for x in cut(whole)] == [x.shape for x in whole.chunk(2)]
        """,
    "rows_of_a_long_tensor": """
        values, by = torch.linspace(-1, 1, 74).view(37, 2).requires_grad_(), torch.tensor([2.0, 3], requires_grad=True)
        got, right = first.raised(values * 2, by), values * 2 + by * (values * 2).sum(1, keepdim=True)
        torch.testing.assert_close(*[[x, *torch.autograd.grad(x.square().sum(), (values, by))] for x in (got, right)])
        with torch.no_grad():
            rows = first.rows(values)
        assert torch.autograd.grad(sum(rows).sum(), values)[0].eq(1).all()
        assert [row.to_dense().tolist() for row in first.rows(values.to_sparse())] == values.tolist()
        """,
    "rows_that_are_only_read": """
        values, made = torch.ones(512, 3, requires_grad=True), []
        loss = sum(number * row.sum() for number, row in enumerate(first.rows(values)))
        class Counting(torch.utils._python_dispatch.TorchDispatchMode):
            def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
                made.append(operator(*args, **kwargs or {}))
                return made[-1]
        with Counting():
            loss.backward()
        assert values.grad[:, 0].tolist() == [*range(512)]
        assert 1 < sum(map(torch.numel, made)) / values.numel() < 50  # slices of the whole would make 1,000 copies
        """,
    "pieces_of_a_changed_tensor": """
        from torch.multiprocessing.reductions import StorageWeakRef
        whole = torch.ones(4, requires_grad=True) * 2
        loss, memory = first.cut(whole)[0].sum(), StorageWeakRef(whole.untyped_storage())
        whole.mul_(3)
        del whole
        assert memory.expired()
        pytest.raises(RuntimeError, loss.backward).match("changed in place after chunk or split")
        """,
    "torchscript": """
        def mine(x):
            return torch.div(x, 2) / 1
        assert torch.jit.script(mine)(odd).tolist() == torch.jit.script(second.half)(odd).tolist() == [3.5, -3.5]
        for scripted in map(torch.jit.script, (first.nested, first.Net())):
            assert scripted(torch.tensor([0.0])).dtype == torch.float32
            file = io.BytesIO()
            torch.jit.save(scripted, file)
            file.seek(0)
            for each in (scripted, torch.jit.load(file)):
                pytest.raises(torch.jit.Error, each, odd).match(r"first.py, line [0-9]+: TorchScript cannot keep")
        votes, floored = torch.jit.script(first.votes), torch.jit.script(second.floored)
        assert (votes(odd, odd).tolist(), floored(odd.abs()).tolist()) == ([14, -14], [3, 3])
        pytest.raises(torch.jit.Error, votes, mask, mask)
        pytest.raises(torch.jit.Error, floored, odd)
        assert torch.jit.trace(first.half, odd)(odd + 2).tolist() == [4, -2]
        traced = torch.jit.trace(first.Voting(), (mask, mask))  # torch traces twice, and compares the graphs
        torch.jit.script(first.Net())
        assert traced(mask, mask).tolist() == first.votes(mask, mask).tolist()
        assert torch.export.export(first.Net(), (odd,)).module()(odd + 2).tolist() == [4, -2]
        """,
}
RUNNER = """
import json, runpy, sys, traceback
sys.path[:0] = ["first", "second", "third", "fourth", "fifth", "sixth", "seventh"]
errors = {}
for name in sys.argv[1:]:
    try:
        runpy.run_path(name + ".py")
    except BaseException:
        errors[name] = traceback.format_exc()
print(json.dumps(errors))
"""


@pytest.fixture(scope="module")
def revived(tmp_path_factory):
    root = tmp_path_factory.mktemp("revived")
    for name, files in PROJECTS.items():
        assert mend(write(root / name, mend(write(root / name, files)))) == {}
    return write(root, {f"{name}.py": HEAD + dedent(code) for name, code in SAMPLES.items()})


def run(python, *arguments, cwd):
    done = subprocess.run([python, *arguments], cwd=cwd, capture_output=True, text=True)
    assert not done.returncode, done.stderr[-3000:]
    return done.stdout.splitlines()[-1]


@pytest.fixture(scope="module")
def errors(revived, torch_python):
    return json.loads(run(torch_python, "-I", "-c", RUNNER, *SAMPLES, cwd=revived))


@pytest.mark.parametrize("name", SAMPLES)
def test_revived_code_runs(errors, name):
    assert name not in errors, errors[name]


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_a_script_and_its_workers_from_any_folder(revived, torch_python, tmp_path, start):
    (tmp_path / "link.py").symlink_to(revived / "first/tools/train.py")
    assert run(torch_python, "-I", "link.py", start, cwd=tmp_path) == "[3] 3"


def test_a_guard_that_knows_no_list_is_taken_over(revived, torch_python):
    """A project that was mended before there were lists has such guards."""
    code = """
        import sys, torch
        sys.path[:0] = ["second", "fourth"]
        import second
        guard = torch.Tensor.__floordiv__
        guard.meanings = dict(guard.meanings)
        import kit.parts.b
        odd = torch.tensor(-7)
        results = second.floored(odd), kit.parts.b.floored(odd), odd // 2
        print(torch.Tensor.__floordiv__ is guard, *map(int, results))
        """
    assert run(torch_python, "-c", dedent(code), cwd=revived) == "False -3 -3 -4"


def test_nothing_is_imported_early_and_a_copy_of_a_file_stays_old(revived, torch_python, tmp_path):
    shutil.copy(revived / "first/plain.py", tmp_path / "copied.py")
    code = f"""
        import importlib.util, runpy, sys
        runpy.run_path({str(revived / "first/plain.py")!r})
        assert importlib.util.find_spec("torch") and "torch" not in sys.modules
        import copied, torch
        exec(open(copied.__file__).read(), without_a_file := {{}})
        assert without_a_file["half"](torch.tensor(7)) == 3
        print(copied.half(torch.tensor(7)).item(), "torch._dynamo" in sys.modules)
        """
    assert run(torch_python, "-c", dedent(code), cwd=tmp_path) == "3 False"
