"""What a row of the benchmark is made of. A row builds its inputs only when it runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

Call = Callable[[], Any]
DIRECTIONS = {False: "forward", True: "backward"}


@dataclass(frozen=True)
class Work:
    ours: Call
    """It returns a tensor, or several."""
    peer: Call | None
    """The row's rival, where that has the operator and is installed."""
    check: Callable[[Any], None]
    moved_bytes: int = 0
    """What must pass through memory besides the result."""
    parts: Sequence[Call] = ()
    """Calls whose times are added to the row's target."""


@dataclass(frozen=True)
class Row:
    group: str
    name: str
    make: Callable[[str], Work]
    target: float | None = None
    """In microseconds, on an H100."""
    on_cpu: bool = True
    rival: str = "torchvision"


def noise(*shape: int, device: str) -> Tensor:
    return torch.randn(shape, device=device, generator=torch.Generator(device).manual_seed(0))


def assert_near(actual: Tensor, expected: Tensor) -> None:
    error = (actual.float() - expected.to(actual.device)).abs().max() / (expected.abs().max().item() or 1)
    assert error < (2e-3 if actual.dtype == torch.float16 else 1e-4), error


def touched(pool: Callable[..., Tensor], *maps: Tensor) -> int:
    """Count the bytes of the maps that some sample reads."""
    probes = [features[:, :1].float().clone().requires_grad_() for features in maps]
    pixels = sum(int(weights.count_nonzero()) for weights in torch.autograd.grad(pool(*probes).sum(), probes))
    return pixels * maps[0].size(1) * maps[0].element_size()
