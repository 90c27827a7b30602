from pathlib import Path

import pytest
from doctor_samples import write

from opforge.base.errors import OpforgeError
from opforge.doctor.environment import absent_names
from opforge.tree.snapshot import take_snapshot


def test_names_that_the_users_packages_lack(tmp_path, torch_python):
    code = """
        import numpy as np, torch
        from torch.nn import Linear, Imagined
        from torch.utils import data
        import torch.nowhere.deeper
        np.random.imagined(np.zeros(3).anything, np.int, torch.Tensor.add, torch.utils.checkpoint.checkpoint)
        torch.own = 3
        torch.own.real, [data.shape for data in ()]
        if hasattr(torch, "newer"):
            torch.newer()
        """
    write(tmp_path, {"model.py": code, "numpy.py": "raise SystemExit('the repository was imported')"})
    findings = absent_names(take_snapshot(tmp_path), torch_python)
    found = [(finding.line, finding.detail) for finding in findings]
    assert found == [(3, "torch.nn.Imagined"), (5, "torch.nowhere"), (6, "numpy.random.imagined")]


def test_names_that_exist_only_at_run_time_are_not_absent(tmp_path, torch_python):
    code = """
        from __future__ import annotations
        import torch, torchvision, torch_cards
        from torchvision.ops import roi_align
        from torchvision.ops.roi_align import RoIAlign, Imagined
        torch.ops.mine.twice, torch.classes.mine.Queue, roi_align.__code__, torchvision.ops.roi_pool.__defaults__
        torch.set_elsewhere, torch.nn.by_setattr, torch.cards.count, torch.optim.computed
        import torch.registered
        def f(x: torch.OnlyAHint):
            return getattr(torch, "newer", None) and torch.newer(x), torch.nn.Imagined
        """
    shims = """
        import sys, torch as t
        t.set_elsewhere = sys.modules["torch.registered"] = 1
        setattr(t.nn, "by_setattr", 1), setattr(t.optim, name, 1)
        """
    findings = absent_names(take_snapshot(write(tmp_path, {"a.py": code, "shims.py": shims})), torch_python)
    assert [finding.detail for finding in findings] == ["torchvision.ops.roi_align.Imagined", "torch.nn.Imagined"]


@pytest.mark.parametrize("python", ["/bin/false", "/no/such/python"])
def test_a_python_that_cannot_answer_is_an_error(tmp_path, python):
    with pytest.raises(OpforgeError, match="could not say"):
        absent_names(take_snapshot(tmp_path), Path(python))
