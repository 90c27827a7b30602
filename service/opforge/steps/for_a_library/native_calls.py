"""Sees a test call the wheel's native code: a function or method of its modules, or an operator that it registered."""

import importlib.machinery
from collections.abc import Callable
from contextlib import suppress
from functools import cache, update_wrapper
from pathlib import Path
from types import ModuleType
from typing import Any


class NativeCalls:
    """Make one before the wheel is imported. For a card, only a call that takes or gives a tensor there counts."""

    def __init__(self, site: Path, on_card: bool) -> None:
        self.seen = False
        self._site, self._on_card = site, on_card
        self._watch_modules()
        self._watch_operators()

    def call(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        result = function(*arguments, **keywords)
        self.seen = self.seen or not self._on_card or _is_on_a_card([arguments, keywords, result])
        return result

    def _watch_modules(self) -> None:
        loader: Any = importlib.machinery.ExtensionFileLoader
        execute = loader.exec_module

        def execute_and_watch(each: Any, module: ModuleType) -> None:
            execute(each, module)
            if Path(each.path).is_relative_to(self._site):
                self._watch(module, module.__name__)

        loader.exec_module = execute_and_watch

    def _watch(self, owner: Any, module: str) -> None:
        for name, value in list(vars(owner).items()):
            if name.startswith("__") and name != "__call__":
                continue
            if isinstance(value, type | ModuleType):
                if value is not owner and f"{getattr(value, '__module__', value.__name__)}.".startswith(f"{module}."):
                    self._watch(value, module)
            elif not isinstance(value, _Watched) and _is_native(value, owner):
                with suppress(TypeError):  # a type that cannot be changed
                    setattr(owner, name, _Watched(value, self))

    def _watch_operators(self) -> None:
        import torch

        torchs_own = {name.partition(".")[0] for name in torch._C._dispatch_get_all_op_names()}
        libraries = [path.read_bytes() for path in self._site.rglob("*.so")]

        @cache
        def is_ours(name: str) -> bool:
            words = name.encode().split(b"::")
            return name not in torchs_own and any(all(word in data for word in words) for data in libraries)

        def watch(kind: Any, name_of: Callable[[Any], str]) -> None:
            call = kind.__call__

            def watched(operator: Any, /, *arguments: Any, **keywords: Any) -> Any:
                if self.seen or not is_ours(name_of(operator)):
                    return call(operator, *arguments, **keywords)
                return self.call(call, operator, *arguments, **keywords)

            kind.__call__ = watched

        watch(torch._ops.OpOverloadPacket, lambda packet: packet._qualified_op_name)
        watch(torch._ops.OpOverload, lambda overload: overload._schema.name)


class _Watched:
    def __init__(self, function: Any, calls: NativeCalls) -> None:
        update_wrapper(self, function)
        self._function, self._calls = function, calls

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self._calls.call(self._function, *arguments, **keywords)

    def __get__(self, instance: object, kind: type | None = None) -> Any:
        bound = self._function.__get__(instance, kind) if hasattr(self._function, "__get__") else self._function
        return _Watched(bound, self._calls) if callable(bound) else bound

    def __reduce__(self) -> Any:
        return self._function.__name__


def _is_native(value: object, owner: Any) -> bool:
    """Of a class, its methods and not its properties. Of a module, not what a Cython one has imported."""
    if isinstance(owner, type):
        return hasattr(value, "__get__") and not hasattr(value, "__set__")
    own = (None, owner.__name__, owner.__name__.rpartition(".")[2])
    return callable(value) and getattr(value, "__module__", None) in own


def _is_on_a_card(value: object, depth: int = 4) -> bool:
    import torch

    if isinstance(value, list | tuple | dict) and depth:
        return any(_is_on_a_card(each, depth - 1) for each in (value.values() if isinstance(value, dict) else value))
    return isinstance(value, torch.Tensor) and value.is_cuda
