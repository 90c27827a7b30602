"""Sees which operators the recipe's libraries define as they are loaded, and records the calls through torch.ops.

The objects in torch.ops stay what they are, as TorchScript knows them by their identity. Their classes' calls change.
"""

import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from opforge_recording.notes import Function, Library, note
from opforge_recording.stand_ins import StandIn

_definers: dict[str, Library] = {}
_loaded: dict[str, str] = {}
"""The file of each library. Any of them may hold a kernel of another's operator."""
_functions: dict[str, StandIn] = {}


@contextmanager
def loading(library: Library) -> Iterator[None]:
    if "torch" not in sys.modules and b"libtorch" not in library.file.read_bytes():
        yield
        return
    import torch  # first, so that its own operators are not taken for the library's

    before = set(torch._C._dispatch_get_all_op_names())
    yield
    _loaded[library.name] = str(library.file)
    names = sorted({name.partition(".")[0] for name in set(torch._C._dispatch_get_all_op_names()) - before})
    if names and not _definers:
        _watch(torch._ops.OpOverloadPacket, lambda packet: (packet._qualified_op_name, ""))
        _watch(torch._ops.OpOverload, lambda overload: (overload._schema.name, f".{overload._overloadname}"))
    _definers.update(dict.fromkeys(names, library))
    functions = [_function_name(name) for name in names]
    note(library.spool / "loaded", {"module": library.name, "file": str(library.file), "functions": functions})


def _watch(kind: type, names: Callable[[Any], tuple[str, str]]) -> None:
    native = vars(kind)["__call__"]

    @functools.wraps(native)
    def __call__(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        operator, overload = names(self)
        if operator not in _definers:
            return native(self, *args, **kwargs)
        if (name := _function_name(operator) + overload) not in _functions:
            _functions[name] = StandIn(Function(functools.partial(native, self), name, _definers[operator], _loaded))
        return _functions[name](*args, **kwargs)

    kind.__call__ = __call__  # type: ignore[method-assign]


def _function_name(operator: str) -> str:
    return "torch.ops." + operator.replace("::", ".")
