"""Puts the detops kernels behind other libraries' functions and operators, without changing what their users call."""

import importlib
import threading
from collections import Counter
from contextlib import ExitStack

_TORCHVISION = "functions", "kernels"

_lock = threading.RLock()
_patched: set[str] = set()  # libraries
_installed: dict[str, ExitStack] = {}  # by the module here that made the changes
_users: Counter[str] = Counter()  # the patches that need each of those


class Patch:
    """What a ``patch_`` function changed. As a context manager, it undoes that on exit."""

    def __init__(self, changes: ExitStack) -> None:
        self._changes = changes

    def undo(self) -> None:
        with _lock:
            self._changes.close()

    def __enter__(self) -> "Patch":
        return self

    def __exit__(self, *_: object) -> None:
        self.undo()


def _release(part: str) -> None:
    _users[part] -= 1
    if not _users[part]:
        _installed.pop(part).close()


def _apply(library: str, *parts: str) -> Patch:
    # The parts import libraries that detops does not depend on.
    modules = {part: importlib.import_module(f"{__name__}.{part}") for part in parts}
    with _lock, ExitStack() as changes:
        if library in _patched:
            return Patch(ExitStack())
        for part, module in modules.items():
            _users[part] += 1
            changes.callback(_release, part)
            if part not in _installed:
                module.install(_installed.setdefault(part, ExitStack()))
        _patched.add(library)
        changes.callback(_patched.remove, library)
        return Patch(changes.pop_all())


def patch_torchvision() -> Patch:
    """Make torchvision's ``nms``, ``batched_nms`` and ``roi_align`` run the detops kernels, in its own models too.

    That includes models, scripts and graphs that already exist, and names taken earlier with
    ``from torchvision.ops import``. A call that detops cannot serve runs torchvision's own code.
    While a patch is in place, a further call changes nothing, and its result undoes nothing.
    """
    return _apply("torchvision", *_TORCHVISION)


def patch_detectron2() -> Patch:
    """Make detectron2's rotated NMS, IoU and RoIAlign run the detops kernels, as :func:`patch_torchvision` does.

    Its upright NMS and RoIAlign are torchvision's, so this patches those too.
    """
    return _apply("detectron2", "detectron2", *_TORCHVISION)


def patch_mmcv() -> Patch:
    """Make mmcv's NMS, soft-NMS, RoIAlign and their rotated kin run the detops kernels, with mmcv's conventions.

    As with :func:`patch_torchvision`, existing models are served, and mmcv keeps each call that detops cannot serve.
    """
    return _apply("mmcv", "mmcv")
