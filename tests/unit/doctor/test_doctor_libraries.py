"""What libraries count on: the private parts of torch's wrappers, its schedulers' base, and pkg_resources."""

import subprocess
from textwrap import dedent

import pytest
from doctor_samples import mend, write

from opforge.mend.run import mend_installed
from opforge.project.age import Age
from opforge.tree.snapshot import take_snapshot

FILES = {
    "kit/__init__.py": """
        import torch
        __import__("pkg_resources").declare_namespace(__name__)
        built_for = 9
        parts = (torch.version.cuda or "13.0").split(".")
        major = int(parts[0])
        if major != built_for:
            raise RuntimeError("Another CUDA")
        """,
    "kit/parallel.py": """
        import pkg_resources, pkgutil, torch
        from torch.nn.parallel import DistributedDataParallel
        from torch.nn.parallel._functions import _get_stream

        class Unpacking(DistributedDataParallel):
            def to_kwargs(self, inputs, kwargs, device_id):
                return [inputs[0]], [kwargs]

        class Stepping(DistributedDataParallel):
            def step(self, x):
                self._sync_params()
                inner = self._replicated_tensor_module if self._use_replicated_tensor_module else self.module
                loss = inner(x).sum()
                self.reducer.prepare_for_backward([])
                return loss

        def stream(card): return _get_stream(card)
        def level(wrapper): wrapper._sync_params_and_buffers()
        def is_saved(scheduler): return isinstance(scheduler, torch.optim.lr_scheduler._LRScheduler)
        def files(): return pkg_resources.resource_filename("kit", "a/b"), pkgutil.find_loader("kit.absent")
        def anything(owner, name): setattr(owner, name, 1)
        """,
}
TRAINING = """
    import sys, torch
    from torch import distributed, nn
    from torch.optim import lr_scheduler
    from kit import parallel

    def work(rank):
        distributed.init_process_group("gloo", "file://" + sys.argv[1], rank=rank, world_size=2)
        wrapper = parallel.Stepping(nn.Sequential(nn.Linear(1, 1), nn.BatchNorm1d(1).eval()))
        linear, norm = wrapper.module
        linear.weight.data.fill_(rank + 1), norm.running_var.fill_(4 + rank)
        wrapper.step(torch.full((1, 1), 2.0 + 4 * rank)).backward()
        assert norm.running_var.item() == 4 and abs(linear.weight.grad.item() - 2) < 1e-4
        parallel.level(wrapper)
        assert linear.weight.item() == 1
        unpacking = parallel.Unpacking(linear)
        unpacking.device_ids = [0]  # as on a card
        assert unpacking._run_ddp_forward([torch.ones(3, 1)]).shape == (3, 1)

    optimizer = torch.optim.SGD([nn.Parameter(torch.ones(1))], 1)
    schedulers = lr_scheduler.StepLR(optimizer, 1), lr_scheduler.ReduceLROnPlateau(optimizer)
    assert [*map(parallel.is_saved, schedulers)] == [True, False]
    assert parallel.stream(-1) is None and parallel.files()[0].endswith("kit/a/b") and not parallel.files()[1]
    torch.multiprocessing.start_processes(work, nprocs=2, start_method="fork")
    """


def test_a_library_trains_in_two_processes(tmp_path, torch_python):
    changes, blockers = mend_installed(take_snapshot(write(tmp_path, FILES)), Age.exactly(torch="1.10"))
    assert blockers == [] and b"import pkg_resources" not in changes["kit/parallel.py"]
    assert mend_installed(take_snapshot(write(tmp_path, changes)), Age.exactly(torch="1.10")) == ({}, [])
    command = [torch_python, "-c", dedent(TRAINING), tmp_path / "meeting"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr


def test_an_old_search_for_torchvisions_weights_finds_them(tmp_path, torch_python):
    code = """
        import importlib, pkgutil, torchvision
        found = {}
        for _, name, is_a_package in pkgutil.iter_modules(torchvision.models.__path__):
            family = importlib.import_module("torchvision.models." + name)
            if not is_a_package and hasattr(family, "model_urls"):
                found.update(getattr(family, "model_urls"))
        assert "/resnet50-" in found["resnet50"] and "/vgg16-" in found["vgg16"]
        assert getattr(pkgutil, "model_urls", None) is None
        """
    assert mend(write(tmp_path, {"a.py": dedent(code)})) == {}
    write(tmp_path, mend(write(tmp_path, {"requirements.txt": "torchvision==0.10.1"})))
    assert mend(tmp_path) == {}
    subprocess.run([torch_python, "a.py"], cwd=tmp_path, check=True)


def test_a_norm_is_no_longer_told_its_number_of_cards(tmp_path):
    own = "class Norm(Base):\n    def _specify_ddp_gpu_num(self, n):\n        if TORCH_VERSION != 'other':\n"
    own += "            {}\nNorm()._specify_ddp_gpu_num(1)\n"
    asked = "if hasattr(layer, '_specify_ddp_gpu_num'):\n    layer._specify_ddp_gpu_num(1)\n"
    files = {"a.py": own.format("super()._specify_ddp_gpu_num(n)")}
    assert mend(write(tmp_path / "own", files)) == {"a.py": own.format("pass").encode()}
    files = {"a.py": asked + "other._specify_ddp_gpu_num(1)\n"}
    assert mend(write(tmp_path / "torchs", files)) == {"a.py": f"{asked}pass\n".encode()}


def test_yapfs_lost_keyword_goes(tmp_path):
    code = "from yapf.yapflib.yapf_api import FormatCode\nFormatCode(text, verify=True)\n"
    assert mend(write(tmp_path, {"a.py": code})) == {"a.py": code.replace(", verify=True", "").encode()}


@pytest.mark.parametrize(
    "code",
    [
        "class Own(torch.nn.Module):\n    def _sync_params(self): pass\n    def f(self): self._sync_params()\n",
        "class A(DistributedDataParallel):\n    def scatter(self): pass\n    def forward(self): pass\n",
        "class A(DistributedDataParallel):\n    def f(self):\n        if VERSION < OLD: self._sync_params()\n",
        "class A(torch.optim.lr_scheduler._LRScheduler): pass\n",
        "torch.nn.parallel._functions._get_stream(torch.device('cuda', 0))\n",
        "if torch.version.cuda != '9.0':\n    raise Unsupported\n",
    ],
)
def test_what_only_looks_alike_stays(tmp_path, code):
    files = {"a.py": f"import torch\nfrom torch.nn.parallel import DistributedDataParallel\n{code}"}
    changes, blockers = mend_installed(take_snapshot(write(tmp_path, files)), Age.exactly(torch="1.7"))
    assert code.encode() in changes.get("a.py", code.encode()) and not blockers
    assert b"_run_ddp_forward" not in changes.get("a.py", b"")


def test_a_checkout_keeps_its_own_test_of_cuda(tmp_path):
    assert b"Another CUDA" in mend(write(tmp_path, FILES))["kit/__init__.py"]
