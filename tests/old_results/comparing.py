"""Mends the grid as the project of an old stack, runs it on today's, and compares that with what was recorded."""

import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.version import Version

import grid
from opforge.mend.run import mend
from opforge.project.age import Age
from opforge.tree.snapshot import take_snapshot
from stacks import Stack

# What no release promised. Each is a pattern for the form, and one for the operands.
_EXCUSED = {
    "a tie": [
        (r"\b(?:max|min|sort|argsort|argmax|argmin|topk|kthvalue|median|nanmedian|mode|cummax|cummin)\(", r"^mask"),
        (r"\b(?:mode|unique)\(", ""),  # among equal counts, and the order of what is unsorted
        (r"'nan'.*median", ""),  # torch 1.0 gave NaN no place in the order
        (r"L1Loss|a\.clamp\((?:min=0|0, 1)\)\.sum", ""),  # the gradient at a kink
    ],
    "an overflow": [
        (r"<<|>>|_shift", r"long|-3"),
        (r"[|^]|bitwise|pow|\*\*", r"^byte longs|^long 0"),
        (r"isclose", "^mask masks"),  # 0 - 1, in bytes
        ("", r"^(?:mask|byte)\b.* -3\b"),
    ],
    "rounding": [
        (
            r"%|remainder",
            r"float floats|(?:float|square) loss|count square",
        ),  # of a multiple, which is nearly 0 or nearly whole
        (r"Grayscale|convert\('L'\)|adjust_gamma", ""),  # by one level of 255
        (r"bfloat16", ""),
        (r"WarmRestarts.*last_epoch", ""),  # Python 2's floor gave the same number as a float
    ],
    "a free choice": [
        (r"\b(?:svd|symeig|eig)\((?:x|y|\))", ""),  # the sign of a vector
        (r"ramp\(3, 5\), 2\), 2, signal_sizes=\(3, 4\)", ""),  # for a spectrum that no real signal has
    ],
}


@dataclass
class Comparison:
    calls: int = 0
    excused: int = 0
    differing: list[tuple[str, str, Any, Any]] = field(default_factory=list)
    raising: list[tuple[str, str, str]] = field(default_factory=list)


def run_as_project(
    stack: Stack, calls: grid.Calls, python: Path, folder: Path, mended: bool = True
) -> dict[str, dict[str, dict[str, Any]]]:
    grid.write_project(folder, calls)
    (folder / "operators.py").write_text("import torch.utils.cpp_extension\n")  # native code can tell layouts apart
    age = Age.exactly(**{x: getattr(stack, x) for x in ("python", "torch", "torchvision", "numpy", "pillow")})
    for name, data in mend(take_snapshot(folder), age).items() if mended else ():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(data)
    return grid.run(python, folder, calls)


def compare(
    stack: Stack, values: dict[str, dict[str, Any]], python: Path, folder: Path, mended: bool = True
) -> Comparison:
    found = Comparison()
    for form, outcomes in run_as_project(stack, values, python, folder, mended).items():
        for operands, outcome in outcomes.items():
            found.calls += 1
            if "raises" in outcome:
                found.raising.append((form, operands, outcome["raises"]))
            elif not agree(values[form][operands], outcome["gives"]):
                if _is_excused(form, operands) or _is_excused_on(stack, form, operands):
                    found.excused += 1
                else:
                    found.differing.append((form, operands, values[form][operands], outcome["gives"]))
    return found


def _is_excused(form: str, operands: str) -> bool:
    return any(re.search(x, form) and re.search(y, operands) for rows in _EXCUSED.values() for x, y in rows)


def _is_excused_on(stack: Stack, form: str, operands: str) -> bool:
    torch = Version(stack.torch).release[:2]
    # Layers kept channels last on a card. The CPU, where this grid runs, followed by and by.
    is_a_later_layer = torch >= (1, 5) and "layered.is_contiguous" in form
    # A flip was contiguous for all but a few strides, and now is for those too.
    is_a_flip = torch == (1, 9) and "flip(1)).is_contiguous" in form
    # A tensor of negative limits overflowed the bytes that it clamped.
    is_an_overflow = (1, 9) <= torch <= (1, 11) and re.search("clamp|clip", form) and operands.startswith("byte longs")
    return bool(is_a_later_layer or is_a_flip or is_an_overflow)


def agree(old: Any, new: Any) -> bool:
    if isinstance(old, dict) and isinstance(new, dict):
        (kind, (shape, numbers)), (new_kind, (new_shape, new_numbers)) = *old.items(), *new.items()
        close = _is_close if kind == "f" else int.__eq__
        return (kind, shape) == (new_kind, new_shape) and all(map(close, numbers, new_numbers))
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(map(agree, old, new))
    return bool(old == new)


def _is_close(old: float, new: float) -> bool:
    return (math.isnan(old) and math.isnan(new)) or math.isclose(old, new, rel_tol=3e-4, abs_tol=1e-5)
