"""Tests of an installed wheel that need what the parity suite may not: Hypothesis, torchvision, g++, much memory."""

import importlib.util
import sys
from pathlib import Path

import hypothesis
import pytest
import torch

sys.path.append(str(Path(__file__).parents[1] / "parity"))

from devices import device, nms_variant, pytest_configure

__all__ = ["device", "nms_variant", "pytest_configure"]

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=150,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")

# mmcv and detectron2 take long to compile. Where one is installed, it is tested; elsewhere, a stand-in for it.
_installed = {name: bool(importlib.util.find_spec(name)) for name in ("mmcv", "detectron2")}
collect_ignore = [f"test_patch_{name}.py" for name, is_there in _installed.items() if not is_there]
collect_ignore += ["test_patch_stand_ins.py"] * any(_installed.values())


@pytest.fixture
def repeatable_convolutions():
    with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
        yield
