"""Puts a guard in a function's place, which gives old files the old meaning, and all other code today's.

This folder is never imported. `mend/runtime.py` copies the definitions that a project needs into one file of its own.
A *meaning* is a function that is given today's function, and then the arguments of the call.
"""

import functools
import importlib.util
import inspect
import pkgutil
import re
import sys
import types
from collections.abc import Callable
from typing import Any

import torch

from old_stack.files import MARK, sign_of

Function = Callable[..., Any]

GO_BETWEENS = ("torch.nn.", "torch.optim.", "torch.distributions.", "torch._jit_internal", "old_stack_")
GUARDS: list[Any] = []


class Meanings(dict[object, Function]):
    """Those of one function, by the sign of the file that calls it."""

    def __init__(self, today: Function) -> None:
        self.today, self.passes_floats = today, False

    def __setitem__(self, sign: object, meaning: Function) -> None:
        super().__setitem__(sign, meaning)
        if isinstance(sign, types.ModuleType):
            old = [each for key, each in self.items() if isinstance(key, types.ModuleType)]
            self.passes_floats = all(getattr(each, "for_floats", None) is self.today for each in old)

    def __missing__(self, sign: object) -> Function:
        self[sign] = self.get(self.project_of(sign), self.today)
        return self[sign]

    def project_of(self, sign: Any) -> str | None:
        if not isinstance(sign, str):
            return getattr(sign, "__name__", None)
        projects = [each for each in [*self] if hasattr(each, "is_listed")]
        return next((vars(each)["__name__"] for each in projects if vars(each)["is_listed"](sign)), None)


def by_caller(today: Function, meanings: Meanings) -> Function:
    """The file that makes the call decides. Nearly every call of a training step is on floats, where none has to."""
    frame_at, mark, tensor = sys._getframe, MARK, globals().get("torch") and torch.Tensor

    def guard(*args: Any, **kwargs: Any) -> Any:
        if meanings.passes_floats and args and type(first := args[0]) is tensor:  # noqa: SIM102
            if first.dtype.is_floating_point and first.ndim:
                return today(*args, **kwargs)
        try:
            names = frame_at(1).f_globals
        except ValueError:  # a thread of C++ has no caller
            names = {}
        return meanings[names.get(mark) or names.get("__file__")](*args, **kwargs)

    return guard


def by_user(today: Function, meanings: Meanings) -> Function:
    """torch's layers and optimisers call this for someone else, whose file decides."""
    frame_at, sign, go_betweens = sys._getframe, sign_of, GO_BETWEENS

    def guard(*args: Any, **kwargs: Any) -> Any:
        frame = frame_at().f_back
        while frame and str(frame.f_globals.get("__name__")).startswith(go_betweens):
            frame = frame.f_back
        return meanings[frame and sign(frame.f_globals)](*args, **kwargs)

    return guard


def by_maker(today: Function, meanings: Meanings) -> Function:
    """The file that made the object decides. Its mark is a string, so that the object can still be copied and saved."""
    mark = MARK

    def guard(self: Any, *args: Any, **kwargs: Any) -> Any:
        return meanings.get(vars(self).get(mark), today)(self, *args, **kwargs)

    return guard


def marked(today: Function, self: Any, *args: Any, **kwargs: Any) -> None:
    vars(self)[MARK] = __name__
    today(self, *args, **kwargs)


class Builtin:
    """The guard of a function that is written in C++. It equals that function, which tables of other code hold."""

    today: Function
    place: str

    def __eq__(self, other: object) -> bool:
        return other is self or other is self.today

    def __hash__(self) -> int:
        return hash(self.today)

    def __reduce__(self) -> Any:
        return pkgutil.resolve_name, (self.place.replace(":", "."),)


class Method(Builtin):
    def __get__(self, tensor: Any, owner: Any = None) -> Any:
        return self if tensor is None else types.MethodType(self.__call__, tensor)  # type: ignore[operator]


def guard_of(path: str, name: str, decided: Function) -> Any:
    """There is one guard for a name, however many revived projects the process has imported."""
    root = package_of(path)
    owner = functools.reduce(getattr, path.removeprefix(root).split(".")[1:], sys.modules[root])
    earlier = vars(owner)[name] if hasattr(vars(owner).get(name), "meanings") else None
    if earlier and hasattr(earlier.meanings, "project_of"):
        return earlier
    today = earlier.today if earlier else getattr(owner, name, None) or functools.partial(absent, name)
    meanings = Meanings(today)
    meanings.update(earlier.meanings if earlier else {})  # an older form of this file knows no list of files
    guard: Any = decided(today, meanings)
    code = guard.__code__
    if isinstance(today, types.FunctionType):  # TorchScript reads today's source, and looks its names up here
        guard = types.FunctionType(code, today.__globals__, closure=guard.__closure__)
    elif not name.startswith("__"):
        kind = Builtin if isinstance(owner, types.ModuleType) else Method
        guard = type(kind.__name__, (kind,), {"__call__": staticmethod(functools.wraps(today)(guard))})()
    functools.update_wrapper(guard, today)
    if isinstance(inspect.unwrap(today), types.FunctionType):  # getfullargspec does not look behind a wrapper
        guard.__signature__ = inspect.signature(today)
    guard.code = code
    if path == "torch.Tensor":
        guard.__module__, guard.__qualname__ = "torch", f"Tensor.{name}"
    vars(guard).update(
        today=today,
        meanings=meanings,
        layers=earlier.layers if earlier else {},
        place=f"{path}:{name}",
        decided=decided.__name__,
    )
    if root == "torch" and (operator := torch.jit._builtins._find_builtin(today)):  # type: ignore[no-untyped-call]
        torch.jit._builtins._register_builtin(guard, operator)
    setattr(owner, name, guard)
    return guard


def absent(name: str, /, *_: object, **__: object) -> None:
    raise AttributeError(f"Today's torch has no {name!r}.")


def package_of(path: str) -> str:
    return ".".join(path.split(".")[: 2 if path.startswith("PIL.") else 1])


def keep(meaning: Function, path: str, names: str, decided: Function = by_caller, floats: bool = True) -> None:
    """Lays a meaning over those of later releases. Without `floats`, it is passed by for tensors of floats."""

    def install(_: object) -> None:
        for name in names.split():
            guard = guard_of(path, name, decided)
            layers = guard.layers.setdefault(__name__, [])
            layers.append((meaning, floats))
            for sign in [each for each in guard.meanings if isinstance(each, str) and each.endswith(".py")]:
                del guard.meanings[sign]
            guard.meanings[__name__] = guard.meanings[sys.modules[__name__]] = chain(guard, layers, guard.today)
            GUARDS.append(guard)

    when_imported(package_of(path), install)


def chain(guard: Any, layers: list[tuple[Function, bool]], later: Function) -> Function:
    name = guard.place.partition(":")[2]
    for meaning, floats in layers:
        today: Any = functools.partial(later)
        today.name, today.original = name, guard.today
        today.in_place = bool(re.fullmatch(r"__i(?!nvert)\w+|__setitem__|[a-z]\w*_", name))
        layer = functools.partial(meaning, today)
        later = layer if floats else unless_floats(layer, getattr(later, "for_floats", later))
    return later


def unless_floats(layer: Function, for_floats: Function) -> Function:
    tensor = torch.Tensor

    def choose(*args: Any, **kwargs: Any) -> Any:
        is_float = args and isinstance(first := args[0], tensor) and first.dtype.is_floating_point
        if is_float and (first.ndim or not (kwargs or (isinstance(args[-1], tensor) and args[-1].ndim))):
            return for_floats(*args, **kwargs)
        return layer(*args, **kwargs)

    vars(choose)["for_floats"] = for_floats
    return choose


class Waiting:
    """Finds no module itself. It sees to it that a function is called once a module has been imported."""

    def __init__(self, name: str) -> None:
        self.name, self.is_asking = name, False
        self.actions: list[Function] = []

    def find_spec(self, name: str, *_: object) -> Any:
        if name != self.name or self.is_asking or not self.actions:
            return None
        self.is_asking = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self.is_asking = False
        if spec and spec.loader:
            spec.loader.exec_module = functools.partial(self.load, spec.loader.exec_module)
        return spec

    def load(self, execute: Function, module: types.ModuleType) -> None:
        execute(module)
        while self.actions and module.__name__ == self.name:
            self.actions.pop(0)(module)


WAITING: dict[str, Waiting] = {}


def when_imported(name: str, action: Function) -> None:
    """Nothing is imported early: a script may set torch's variables first, or never need it."""
    if vars(sys.modules[__name__]) is not globals():  # this is a second import, by another name
        return
    if sys.modules.get(name):
        action(sys.modules[name])
        return
    if name not in WAITING:
        WAITING[name] = Waiting(name)
        sys.meta_path.insert(0, WAITING[name])
    WAITING[name].actions.append(action)


def take_torch(module: types.ModuleType) -> None:
    globals()["torch"] = module
