"""Stands in for a library's functions, so that their calls are recorded."""

import functools
from types import BuiltinFunctionType, ModuleType
from typing import Any

from opforge_recording.notes import Function, Library


class StandIn:
    """Like a built-in function, and unlike one of Python's, it does not become a method in a class."""

    def __init__(self, function: Function) -> None:
        functools.update_wrapper(self, function.native, updated=())
        self._function = function

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            from opforge_recording import capture
        except ImportError:  # the process has outlived the recording, or Python is shutting down
            return self._function.native(*args, **kwargs)
        return capture.call(self._function, args, kwargs)

    def __reduce__(self) -> str:
        return self._function.name

    def __repr__(self) -> str:
        return repr(self._function.native)


def stand_in(library: Library, holder: ModuleType, prefix: str = "") -> list[str]:
    """Replace the functions that the library itself defines, and return their names."""
    names = []
    for name, value in list(vars(holder).items()):
        is_native = isinstance(value, BuiltinFunctionType) or "cython_function" in type(value).__name__
        if is_native and not name.startswith("__") and _last(value.__module__) == _last(holder.__name__):
            setattr(holder, name, StandIn(Function(value, prefix + name, library)))
            names.append(prefix + name)
        elif isinstance(value, ModuleType) and value.__name__ == f"{holder.__name__}.{name}":
            names += stand_in(library, value, f"{prefix}{name}.")
    return names


def _last(name: str | None) -> str:
    return (name or "").rpartition(".")[2]
