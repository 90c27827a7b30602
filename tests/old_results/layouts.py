"""Which results lay in order in memory, as an old kernel takes for granted. A copy too many does it no harm."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from packaging.version import Version

import grid
from comparing import run_as_project
from stacks import Stack

_OPERANDS = ("batch", "channels-last", "transposed", "columns", "masks-last", "longs-last")
_ARGUMENTS = ("", "x", "1", "2", "x, x", "1, 2", "1, True", "x > 0, 1", "x, 0.5", "1, (x > 0).long()")
_RANDOM = re.compile(r"dropout|_like$|^(?:bernoulli|normal|poisson|rrelu)$")  # their layouts are not
_IDLE_CAST = re.compile(r"\.(?:to|type_as|as_tensor|cpu|float|long|bool)\(|Tensor\(.* channels-last")
_IDLE_FOR_REALS = re.compile(r"\.(?:real|conj)\(")
_POOLING_OR_GROUPS = re.compile(r"pool2d|group_norm")


def forms(names: Iterable[str]) -> dict[str, list[str]]:
    return {f"are_contiguous({call})": [*_OPERANDS] for call in (*_of_names(names), *_operators(), *_others())}


def _of_names(names: Iterable[str]) -> Iterator[str]:
    for owner, _, name in (each.rpartition(".") for each in names):
        if name.endswith("_") or (grid.NO_VALUES.search(name) and not _RANDOM.search(name)):
            continue
        start = {"torch.Tensor": f"x.{name}(", "torch": f"torch.{name}(x, ", "torch.nn.functional": f"F.{name}(x, "}
        yield from (f"{start[owner]}{arguments})" for arguments in _ARGUMENTS if owner in start)


def _operators() -> Iterator[str]:
    for sign in grid.BINARY:
        yield from (f"x {sign} {other}" for other in ("x", "1", "x.contiguous()"))
        yield from (f"{other} {sign} x" for other in ("1", "x.contiguous()"))
    yield from ("~x", "-x", "abs(x)", "x[[1, 0]]", "x[:, [1, 0]]", "x[..., [1, 0]]", "x[torch.tensor([1, 0])]")


def _others() -> Iterator[str]:
    yield from (f"{make}(x.numpy())" for make in ("torch.tensor", "x.new_tensor", "torch.Tensor", "torch.FloatTensor"))
    yield from ("torch.as_tensor(x.numpy(), dtype=torch.float64)", "x.double().new(x.numpy())", "copy.deepcopy(x)")
    yield from (f"F.{pool}(x, 2, return_indices=True)" for pool in ("max_pool2d", "adaptive_max_pool2d"))
    yield from ("F.max_unpool2d(x, (x > 0).long(), 2)", "F.fractional_max_pool2d(x, 2, 2)", "F.layer_norm(x, [4])")
    yield from ("F.grid_sample(x, ramp(2, 3, 3, 2))", "F.embedding((x > 0).long(), ramp(3, 2))")
    for loss in ("l1_loss", "mse_loss", "smooth_l1_loss", "soft_margin_loss", "kl_div", "binary_cross_entropy"):
        yield f"F.{loss}(x, x, reduction='none')"
    yield "F.binary_cross_entropy_with_logits(x, x, reduction='none')"


def lost(stack: Stack, recorded: dict[str, dict[str, Any]], python: Path, folder: Path) -> Iterator[tuple[str, str]]:
    """The calls that gave a contiguous result on the stack, and do not after mending."""
    for form, outcomes in run_as_project(stack, recorded, python, folder).items():
        for operands, outcome in outcomes.items():
            pairs = zip(recorded[form][operands][0], outcome["gives"][0], strict=False) if "gives" in outcome else ()
            if ("in order", "scattered") in pairs and not _is_excused(Version(stack.torch), f"{form} {operands}"):
                yield form, operands


def _is_excused(torch: Version, call: str) -> bool:
    """A call that has nothing to do gives its operand now, where some made a copy.

    From 1.5 on, layers kept channels last on a card, and the CPU followed by and by.
    """
    is_idle = _IDLE_FOR_REALS.search(call) or (torch == Version("1.4") and _IDLE_CAST.search(call))
    is_a_later_layer = torch >= Version("1.5") and _POOLING_OR_GROUPS.search(call)
    return bool(is_idle or is_a_later_layer)
