"""Decides which calls to save, and saves them. Whatever goes wrong here, the caller gets its own result.

Calls fall into groups by their variant (the function, the kinds of its arguments, and its flags) and their size.
A group gives the calls that bring a new shape or number, and ever rarer ones after that, as values change in training.
"""

import json
import os
import shutil
import sys
import time
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from opforge_recording.calls import Call
from opforge_recording.notes import Function, digest, note, write
from opforge_recording.values import RESULT, Flattened, Layout, Snapshot, Unrecordable

_VALUES_A_TRAIT = 8
_GROUPS_A_FUNCTION = 128
_CALLS_A_GROUP = 32
_BYTES_A_GROUP = 64 * 2**20
_FREE_BYTES = 512 * 2**20
_VARIABLES = ("LD_", "CUDA_", "HIP_", "ROCR_", "HSA_", "PYTHONHOME", "PYTHONUSERBASE", "PYTHONNOUSERSITE")


@dataclass
class Group:
    calls: int = 0
    seen: dict[int, set[str]] = field(default_factory=lambda: defaultdict(set))

    def wants(self, traits: list[str]) -> bool:
        self.calls += 1
        wanted: bool = self.calls == 4 ** (self.calls.bit_length() // 2)
        for position, trait in enumerate(traits):
            if len(seen := self.seen[position]) < _VALUES_A_TRAIT and trait not in seen:
                seen.add(trait)
                wanted = True
        return wanted


@dataclass
class Begun:
    path: Path
    variant: str
    traits: list[str]
    before: Snapshot


_groups: dict[Function, dict[str, Group]] = defaultdict(dict)
_noted: set[tuple[Function, str]] = set()


def call(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if torch.compiler.is_compiling():
        return function.native(*args, **kwargs)
    values = {str(position): value for position, value in enumerate(args, 1)} | kwargs
    begun = None
    try:
        begun = _begin(function, values)
    except Exception as error:
        _leave_out(function, error)
    result = function.native(*args, **kwargs)
    try:
        if begun:
            _finish(function, begun, values | {RESULT: result})
    except Exception as error:
        _leave_out(function, error)
    return result


def _begin(function: Function, values: dict[str, Any]) -> Begun | None:
    if torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():  # type: ignore[no-untyped-call]
        raise Unrecordable("it was called while a CUDA graph was captured")
    if torch.jit.is_tracing():  # type: ignore[attr-defined,no-untyped-call]
        raise Unrecordable("it was called while torch.jit traced")
    given = Flattened(values, function.library.module)
    traits: list[str] = []
    kinds = {key: _kind(value, given.layouts, traits) for key, value in given.values.items()}
    variant = digest(repr((function.library.name, function.name, kinds)))
    name = f"{variant}-{sum(layout.size for layout in given.layouts).bit_length() // 2}"
    groups = _groups[function]
    if name not in groups and len(groups) >= _GROUPS_A_FUNCTION:
        return None
    group = groups.setdefault(name, Group())
    if not group.wants(traits):
        return None
    # Processes share the folder, and so its bounds. One that would repeat another's call finds its file there.
    path = function.library.spool / "calls" / name / f"{digest(repr((traits, group.calls)))}.zip"
    path.parent.mkdir(exist_ok=True)
    sizes = [each.stat().st_size for each in path.parent.glob("*.zip")]
    if path.exists() or len(sizes) >= _CALLS_A_GROUP or sum(sizes) >= _BYTES_A_GROUP:
        return None
    if shutil.disk_usage(path.parent).free < _FREE_BYTES:
        raise Unrecordable("the disk of TMPDIR is nearly full")
    return Begun(path, variant, traits, given.snapshot())


def _kind(value: Any, layouts: list[Layout], traits: list[str]) -> Any:
    """Return the value without its shapes and numbers, which go into `traits`."""
    match value:
        case {"array": index}:
            layout = layouts[index]
            traits.append(f"{layout.shape} {layout.strides}")
            return index, layout.place, layout.dtype, len(layout.shape), layout.is_dense
        case {"list": items} | {"tuple": items} | {"dict": items}:
            traits.append(str(len(items)))
            return sorted({repr(_kind(item, layouts, traits)) for item in items})
        case {"scalar": _} | {"bytes": _} | int() | float() if not isinstance(value, bool):
            traits.append(digest(repr(value)) if isinstance(value, dict) else repr(value))
            return type(value).__name__
    return value


def _finish(function: Function, begun: Begun, values: dict[str, Any]) -> None:
    library, before = function.library, begun.before
    left = Flattened(values, library.module)
    after = left.snapshot()
    if not before.values and not after.layouts:
        raise Unrecordable("it takes nothing, so its answer is about the build or hidden state")
    if after == Snapshot(before.values | {RESULT: None}, before.layouts, before.positions, before.buffers):
        raise Unrecordable("it gave nothing and changed no argument")
    variables = {name: value for name, value in os.environ.items() if name.startswith(_VARIABLES)}
    paths = [Path(each).absolute() for each in os.environ.get("PYTHONPATH", "").split(os.pathsep) if each]
    variables["PYTHONPATH"] = os.pathsep.join(str(path) for path in paths if path.parent != library.spool)
    card = next(iter(left.cards), None)
    if card and torch.cuda.device_count() > 1:
        chooser = "HIP_VISIBLE_DEVICES" if "HIP_VISIBLE_DEVICES" in variables else "CUDA_VISIBLE_DEVICES"
        visible = variables.get(chooser)
        variables[chooser] = visible.split(",")[card.index].strip() if visible else str(card.index)
    facts = {
        "module": library.name,
        "function": function.name,
        "arguments": ", ".join(map(str, before.layouts))[:200],
        "variant": begun.variant,
        "traits": begun.traits[:64],
        "time": time.time(),
        "card": card_name(card) if card else None,
        "library": str(library.file),
        "loads": function.loads,
        "python": sys.executable,
        "variables": variables,
    }
    write(begun.path, Call(function.name, before, after).pack({"facts.json": json.dumps(facts).encode()}))


def card_name(device: torch.device) -> str:
    return str(torch.cuda.get_device_properties(device).name)


def _leave_out(function: Function, error: Exception) -> None:
    reason, detail = (
        (str(error), "") if isinstance(error, Unrecordable) else ("it could not be saved", f"{error!r:.200}")
    )
    if (function, reason) not in _noted and len(_noted) < 1000:
        _noted.add((function, reason))
        library = function.library
        facts = {"module": library.name, "function": function.name, "reason": reason, "detail": detail}
        note(library.spool / "left-out", facts)
