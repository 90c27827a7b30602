"""Stands in for a card: runs a script under a real torch whose "cuda" is the CPU.

usage: fake_card.py STATE SCRIPT ARGUMENT...

The file STATE says how the card behaves.
"""

import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

state, real_arange = Path(sys.argv[1]).read_text(), torch.arange


def arange(end, device=None):
    if device == "cuda" and isinstance(end, float):  # the suite's call, not the runner's look at the card
        if state == "refuses PTX":
            raise AssertionError("CUDA error: the provided PTX was compiled with an unsupported toolchain.")
        if state == "skips":
            pytest.skip("no reason")
        return real_arange(end) + (state == "wrong")
    return real_arange(end)


major, minor = (8, 0) if state == "another card" else (5, 2)
torch.arange = arange
if state == "holds every tensor":
    torch.Tensor.is_cuda = True
torch.cuda.is_available = lambda: state != "hidden"
torch.cuda.get_device_properties = lambda _: SimpleNamespace(name="Fake Titan", major=major, minor=minor)
sys.argv = sys.argv[2:]
runpy.run_path(sys.argv[0], run_name="__main__")
