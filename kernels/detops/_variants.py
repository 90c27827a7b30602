"""Ask which kernel a call gets, or force one. Both watch the operators, so they work through any wrapper."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from torch.overrides import TorchFunctionMode

from detops._library import ops


@dataclass(frozen=True)
class Variant:
    """One kernel's view of one call."""

    operator: str
    name: str
    chosen: bool
    priority: int
    """Of the variants that do not refuse, the highest runs."""
    workspace: int
    """The bytes that it would take from torch's allocator, besides its result."""
    refusal: str | None
    """Why it cannot serve this input."""


def _name(operator: Any) -> str:
    return str(operator.overloadpacket.__name__).removesuffix("_no_grad")


class _Intercept(TorchFunctionMode):
    def __init__(self, handle: Callable[[Any, Sequence[Any]], Any]) -> None:
        self._handle = handle

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        if getattr(func, "namespace", None) == "detops" and hasattr(ops, f"{_name(func)}_variants") and not kwargs:
            return self._handle(func, args)
        return func(*args, **kwargs or {})


def explain(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> list[Variant]:
    """Call a function, and list the variants of each detops operator that it calls.

    Example:
        >>> [v.name for v in detops.explain(detops.nms, boxes, scores, 0.5) if v.chosen]
        ['pairs']
    """
    variants = []

    def record(operator: Any, arguments: Sequence[Any]) -> Any:
        for line in getattr(ops, f"{_name(operator)}_variants")(*arguments).splitlines():
            name, chosen, priority, workspace, refusal = line.split("\t")
            variants.append(
                Variant(_name(operator), name, chosen == "1", int(priority), int(workspace), refusal or None)
            )
        return operator(*arguments)

    with _Intercept(record):
        function(*args, **kwargs)
    return variants


def force_variant(name: str) -> AbstractContextManager[Any]:
    """Return a context in which this thread's forward operators run the named variant.

    An operator that has no such variant on its device, or whose variant refuses the input, raises a RuntimeError.
    """
    return _Intercept(lambda operator, arguments: operator(*arguments, name))
