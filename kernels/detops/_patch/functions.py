"""Diverts torchvision's Python functions, by swapping the code inside them.

A function that stays the same object is the same to pickle, to torch.fx, and to whoever has imported it.
"""

import importlib
import inspect
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial, update_wrapper
from types import FunctionType
from typing import Any

from detops._patch import routes


def _forward(*args: Any, _route: Any, **kwargs: Any) -> Any:
    # This runs among torchvision's globals, so it must use none.
    return _route(*args, **kwargs)


def _forget_parameters(function: FunctionType) -> None:
    """torch.compile notices new code in a function, but remembers the parameters of the old."""
    getattr(sys.modules.get("torch._dynamo.variables.functions"), "_spec_cache", {}).pop(function, None)


def _divert(function: FunctionType, route: Callable[..., Any], changes: ExitStack) -> None:
    original = FunctionType(function.__code__, function.__globals__, None, function.__defaults__)
    original.__kwdefaults__ = function.__kwdefaults__
    del update_wrapper(original, function).__wrapped__

    # What inspect and TorchScript look at.
    views = {
        "__wrapped__": original,
        "__signature__": inspect.signature(original),
        "__prepare_scriptable__": lambda: original,
    }
    for name, value in views.items():
        setattr(function, name, value)
        changes.callback(delattr, function, name)

    changes.callback(_forget_parameters, function)
    # Old code looks among a function's variables to learn what parameters it has.
    names = tuple(dict.fromkeys([*_forward.__code__.co_varnames, *inspect.signature(original).parameters]))
    # In this order, and in reverse, another thread can call the function between any two steps.
    parts = {
        "__kwdefaults__": {**(function.__kwdefaults__ or {}), "_route": partial(route, function, original)},
        "__code__": _forward.__code__.replace(co_name=function.__name__, co_varnames=names, co_nlocals=len(names)),
        "__defaults__": None,
    }
    for name, part in parts.items():
        changes.callback(setattr, function, name, getattr(function, name))
        setattr(function, name, part)
    _forget_parameters(function)


def install(changes: ExitStack) -> None:
    for module, route in (
        ("torchvision.ops.boxes", routes.nms),
        ("torchvision.ops.boxes", routes.batched_nms),
        ("torchvision.ops.roi_align", routes.roi_align),
    ):
        function = inspect.unwrap(getattr(importlib.import_module(module), route.__name__))
        # Another library's replacement is left alone. If it calls torchvision's operators, it gets our kernels.
        if isinstance(function, FunctionType) and function.__module__ == module:
            _divert(function, route, changes)
