"""Puts the detops operators under torchvision's names."""

import importlib
from types import ModuleType
from typing import Any

from detops._nms import batched_nms, nms
from detops._pooling import roi_align

# Each module of torchvision that defines one of these functions or imports it by name.
_BINDINGS = {
    "torchvision.ops": (nms, batched_nms, roi_align),
    "torchvision.ops.boxes": (nms, batched_nms),
    "torchvision.ops.roi_align": (roi_align,),
    "torchvision.ops.poolers": (roi_align,),
    "torchvision.models.detection.roi_heads": (roi_align,),
}


class Patch:
    """What :func:`patch_torchvision` changed. As a context manager, it undoes that on exit."""

    def __init__(self, originals: list[tuple[ModuleType, str, Any]]) -> None:
        self._originals = originals

    def undo(self) -> None:
        while self._originals:
            setattr(*self._originals.pop())

    def __enter__(self) -> "Patch":
        return self

    def __exit__(self, *_: object) -> None:
        self.undo()


def patch_torchvision() -> Patch:
    """Make torchvision's ``nms``, ``batched_nms`` and ``roi_align`` these operators, in its own models too.

    Models that already exist are affected. Names that other code took earlier with ``from torchvision.ops import``
    are not.
    """
    modules = {importlib.import_module(name): functions for name, functions in _BINDINGS.items()}
    originals = []
    for module, functions in modules.items():
        for function in functions:
            if (original := getattr(module, function.__name__)) is not function:
                originals.append((module, function.__name__, original))
                setattr(module, function.__name__, function)
    return Patch(originals)
