"""When one of our steps may stand in for torchvision's.

Users replace parts of a detector in many ways, before or after they call `accelerate`. So each step lists what of
torchvision's it skips, and runs only while all of that is still torchvision's own.
"""

import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, ClassVar

import torch
import torchvision
from torch import Tensor
from torch.utils._python_dispatch import is_in_torch_dispatch_mode
from torchvision.models.detection._utils import Matcher

from detops._arguments import is_tracing
from detops._patch.limits import has_kernels

KNOWN_TORCHVISIONS = ("0.25", "0.26", "0.27", "0.28", "0.29")

Functions = tuple[tuple[str, str], ...]

_marks = attrgetter("BELOW_LOW_THRESHOLD", "BETWEEN_THRESHOLDS")
_MATCHER_MARKS = -1, -2  # what `match_boxes` gives to the background, and to a box between the thresholds


def unknown_torchvision() -> str | None:
    if ".".join(torchvision.__version__.split(".")[:2]) in KNOWN_TORCHVISIONS:
        return None
    return f"it knows torchvision {KNOWN_TORCHVISIONS[0]} to {KNOWN_TORCHVISIONS[-1]}, not {torchvision.__version__}"


def home_of(function: Any) -> str:
    """A function's globals tell where it was written, whatever it has copied from the one that it wraps."""
    home: str = getattr(function, "__globals__", {}).get("__name__", "")
    return home


def _is_torchvisions(function: Any, name: str) -> bool:
    return home_of(function).startswith(("torchvision.", "torch.jit.")) and function.__name__ == name


def _methods(kind: type) -> list[str]:
    return [name for name, value in vars(kind).items() if callable(value) and (name == "__call__" or "__" not in name)]


def _replaced_method(instance: object, kind: type, names: Iterable[str]) -> str | None:
    for name in names:
        if name in vars(instance) or not _is_torchvisions(getattr(kind, name), name):
            return name
    return None


def within(module: str, *names: str) -> Functions:
    """Name functions by the module, under `torchvision`, in which they are looked up. Some versions may lack one."""
    return tuple((f"torchvision.{module}", name) for name in names)


@dataclass(frozen=True)
class Skips:
    """What a step does itself."""

    methods: tuple[str, ...]
    functions: Functions = ()
    helpers: Mapping[str, type | Callable[..., Any]] = field(default_factory=dict)
    """Attributes of the stage, each with the class that it must have, or with a function of its name."""

    def replaced(self, stage: object, original: type) -> str | None:
        """Return the name of something that is not torchvision's any more."""
        if name := _replaced_method(stage, original, self.methods):
            return name
        for module, name in self.functions:
            function = vars(sys.modules[module]).get(name)
            if function is not None and not _is_torchvisions(function, name):
                return f"{module}.{name}"
        for attribute, kind in self.helpers.items():
            helper = getattr(stage, attribute)
            if not isinstance(kind, type):
                if not _is_torchvisions(helper, kind.__name__):
                    return attribute
            elif helper is not None and (type(helper) is not kind or _replaced_method(helper, kind, _methods(kind))):
                return attribute
            elif isinstance(helper, Matcher) and _marks(helper) != _MATCHER_MARKS:
                return f"a mark of {attribute}"
        return None


class Accelerated:
    """The first base of each of our classes. The second is torchvision's."""

    steps: ClassVar[Mapping[str, Skips]]

    @classmethod
    def original(cls) -> Any:
        return cls.__bases__[-1]

    def _obstacle(self, step: str) -> str | None:
        if reason := unknown_torchvision():  # a pickle may have brought the model here
            return reason
        replaced = self.steps[step].replaced(self, self.original())
        return replaced and f"{replaced} was replaced"

    def _serves(self, step: str, tensor: Tensor) -> bool:
        """A call that is being recorded goes to torchvision, so that the graph loads and exports without detops."""
        is_recorded = torch.compiler.is_compiling() or is_tracing() or is_in_torch_dispatch_mode()
        return not is_recorded and has_kernels(tensor) and not self._obstacle(step)

    def __prepare_scriptable__(self) -> None:
        raise RuntimeError("TorchScript cannot compile an accelerated model; call detops.undo_accelerate(model) first")
