"""Notes each exception that ends a process, for opforge to read afterwards. The program's output stays its own.

A worker hands its exception to its parent as text, so what a worker formats is noted too, as not fatal.
"""

from __future__ import annotations

import atexit
import contextlib
import itertools
import json
import os
import re
import sys
import time
import traceback
from importlib.machinery import PathFinder
from types import ModuleType, TracebackType
from typing import Any

_MOST = 20
_STARTED = time.time()
_COUNT = itertools.count()


def watch(folder: str) -> None:
    """Not through `sys.excepthook`, which programs replace."""
    leave, describe = sys.exit, traceback.TracebackException.__init__

    def at_exit() -> None:
        note(folder, getattr(sys, "last_value", None), is_fatal=True)

    def exit(status: Any = None, /) -> Any:
        if status:  # the program has caught the exception, and gives up
            note(folder, sys.exc_info()[1], is_fatal=True)
        leave(status)

    def described(self: Any, kind: Any, error: Any, frames: Any, *args: Any, **kwargs: Any) -> None:
        process = sys.modules.get("multiprocessing.process")
        if process and getattr(process, "_parent_process", None) and kwargs.get("_seen") is None:
            ends_it = bool(frames) and frames.tb_frame.f_code.co_name == "_bootstrap"
            note(folder, error, is_fatal=ends_it)
        describe(self, kind, error, frames, *args, **kwargs)

    atexit.register(at_exit)
    sys.exit = exit
    traceback.TracebackException.__init__ = described  # type: ignore[method-assign, assignment]


def note(folder: str, error: BaseException | None, *, is_fatal: bool) -> None:
    if not isinstance(error, Exception) or ((number := next(_COUNT)) > _MOST and not is_fatal):
        return
    with contextlib.suppress(Exception):  # the program must end as it would have
        facts = {
            "started": _STARTED,
            "time": time.time(),
            "is_fatal": is_fatal,
            "errors": list(map(told, chain(error))),
        }
        facts["is_a_probe"] = sys.argv[:1] == ["-c"]
        with open(f"{folder}/{os.getpid()}-{number}.json", "w") as file:  # noqa: PTH123
            json.dump(facts, file)


def chain(error: BaseException) -> list[BaseException]:
    """With those that it only rewords."""
    errors = [error]
    while len(errors) < _MOST and (inner := errors[-1].__cause__ or errors[-1].__context__):
        outer = errors[-1]
        is_reworded = bool(str(inner)) and str(inner) in str(outer)
        if not (outer.__cause__ or is_reworded or (isinstance(outer, ImportError) and isinstance(inner, ImportError))):
            break
        errors.append(inner)
    return errors


def told(error: BaseException) -> dict[str, Any]:
    steps, at = [], error.__traceback__
    while at:
        steps.append(at)
        at = at.tb_next
    name, holder = getattr(error, "name", None), getattr(error, "obj", None)
    if isinstance(error, AttributeError) and not name and steps:  # NumPy's own `__getattr__` withholds both
        frame = steps[-1].tb_frame
        if frame.f_code.co_name == "__getattr__" and frame.f_code.co_argcount == 1:
            name, holder = frame.f_locals[frame.f_code.co_varnames[0]], sys.modules.get(frame.f_globals["__name__"])
    return {
        "kind": type(error).__name__,
        "message": str(error)[-20_000:],
        "frames": [frame_of(each) for each in steps[-100:]],
        "name": name if isinstance(name, str) else None,
        "owners": owners_of_attribute(holder) if isinstance(error, AttributeError) else owners_of_callee(error),
        "of_a_module": isinstance(holder, ModuleType),
        "is_not_imported": isinstance(holder, ModuleType) and is_not_imported(holder, f"{holder.__name__}.{name}"),
    }


def is_not_imported(package: ModuleType, name: str) -> bool:
    """Whether the package has such a module, which nothing has imported. Nothing is run to find out."""
    spec = name not in sys.modules and PathFinder.find_spec(name, list(vars(package).get("__path__", ())))
    return bool(spec and spec.origin)


def frame_of(at: TracebackType) -> dict[str, Any]:
    code = at.tb_frame.f_code
    places: Any = getattr(code, "co_positions", tuple)()  # Python 3.10 has none
    span = next(itertools.islice(places, at.tb_lasti // 2, None), None)
    return {
        "file": "" if code.co_filename.startswith("<") else os.path.realpath(code.co_filename),
        "module": str(at.tb_frame.f_globals.get("__name__")),
        "line": at.tb_lineno or 0,
        "end": (span[1], span[3]) if span and None not in span else None,
    }


def owners_of_attribute(holder: object) -> list[str]:
    """The modules that would have had it."""
    if isinstance(holder, ModuleType):
        return [holder.__name__]
    return [each.__module__ for each in (holder if isinstance(holder, type) else type(holder)).__mro__[:-1]]


def owners_of_callee(error: BaseException) -> list[str]:
    """The modules that define a function of the name that has refused a keyword."""
    if isinstance(error, TypeError) and (called := re.match(r"(\w+)[\w.]*\(\) got an unexpected", str(error))):
        modules = [(name, x) for name, x in list(sys.modules.items()) if type(x) is ModuleType]
        return [name for name, x in modules if getattr(vars(x).get(called[1]), "__module__", None) == name]
    return []
