"""`torch.load` and `numpy.load` now refuse much that is only data. Where they do, the file is read once more, as data.

A call that says itself whether to allow objects gets what it asked for.
"""

from __future__ import annotations

import functools
import os
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import ModuleType
from typing import IO, Any

from . import plain_pickle

Function = Callable[..., Any]


def take_over(module: ModuleType) -> None:
    if today := vars(module).get("load"):
        load = functools.wraps(today)(for_torch(today) if module.__name__ == "torch" else for_numpy(today))
        vars(module)["load"] = load
        if vars(home := sys.modules.get(today.__module__, module)).get("load") is today:  # where pickle looks for it
            vars(home)["load"] = load


def for_torch(today: Function) -> Function:
    def load(f: Any, *args: Any, **kwargs: Any) -> Any:
        is_forced = os.environ.get("TORCH_FORCE_WEIGHTS_ONLY_LOAD", "0").lower() in ("1", "y", "yes", "true")
        if len(args) > 1 or is_forced or any(kwargs.get(x) is not None for x in ("weights_only", "pickle_module")):
            return today(f, *args, **kwargs)
        start = position(f)
        try:
            return today(f, *args, **kwargs)
        except (pickle.UnpicklingError, UnicodeDecodeError) as refusal:

            def again(**options: Any) -> Any:
                if start is not None:
                    f.seek(start)
                return today(f, *args, **options | kwargs | {"weights_only": False, "pickle_module": plain_pickle})

            return as_data(again, refusal)

    return load


def for_numpy(today: Function) -> Function:
    def load(file: Any, *args: Any, **kwargs: Any) -> Any:
        if len(args) > 1 or "allow_pickle" in kwargs:
            return today(file, *args, **kwargs)
        start = position(file)
        try:
            loaded = today(file, *args, **kwargs)
        except ValueError as refusal:
            if "pickle" not in str(refusal):
                raise
            return as_data(functools.partial(read_array, lambda: opened(file, start)), refusal)
        if type(loaded).__name__ == "NpzFile":
            loaded.__class__ = lenient(loaded.__class__)
        return loaded

    return load


@functools.cache
def lenient(archive: Any) -> type:
    class NpzFile(archive):  # type: ignore[misc]
        def __getitem__(self, key: str) -> Any:
            try:
                return super().__getitem__(key)
            except ValueError as refusal:
                if "pickle" not in str(refusal):
                    raise
                member = key if key in self.zip.namelist() else f"{key}.npy"
                return as_data(functools.partial(read_array, lambda: self.zip.open(member)), refusal)

    return NpzFile


def as_data(read: Function, refusal: Exception) -> Any:
    """Python 2 wrote arrays as strings, which only Latin-1 gives back."""
    try:
        try:
            return read()
        except UnicodeDecodeError:
            return read(encoding="latin1")
    except plain_pickle.NotPlain as error:
        raise refusal from error


def read_array(reopen: Function, **options: Any) -> Any:
    """An array of objects is a header, and then a pickle. A file with no header is only the pickle."""
    with reopen() as file:
        start = file.tell()
        if file.read(6) == b"\x93NUMPY":
            major = file.read(2)[0]
            file.read(int.from_bytes(file.read(2 if major == 1 else 4), "little"))
        else:
            file.seek(start)
        return plain_pickle.load(file, **options)


def position(file: Any) -> int | None:
    return int(file.tell()) if hasattr(file, "read") and hasattr(file, "tell") else None


@contextmanager
def opened(file: Any, start: int | None) -> Iterator[IO[bytes]]:
    with ExitStack() as stack:
        if start is not None:
            file.seek(start)
        yield file if start is not None else stack.enter_context(open(file, "rb"))  # noqa: PTH123
