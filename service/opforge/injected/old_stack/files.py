"""Tells which files are old."""

import functools
import os
import sys
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

MARK = "_old_stack"
"""The global by which an old file has imported this module."""
OLD_FILES = ""


def take_one_name() -> None:
    """This file may be imported by several names. The first makes the module, and the others get that."""
    name = __name__.rpartition(".")[2]
    sys.modules[__name__] = sys.modules.setdefault(name, sys.modules[__name__])
    globals()["__name__"] = name


def sign_of(names: Mapping[str, Any]) -> Any:
    """Of a file's globals: the module that it has imported as its mark, or else its path."""
    return names.get(MARK) or names.get("__file__")


@functools.cache
def is_marked(file: Path) -> bool:
    return file.is_file() and f"{__name__} as {MARK}".encode() in file.read_bytes()


@functools.cache
def is_listed(file: str) -> bool:
    """A package may lie anywhere, so it is known by the mark in its `__init__.py`."""
    rows = [row.split() for row in OLD_FILES.splitlines() if row.strip()]
    listed = [folder + name for folder, *names in rows for name in names]
    path = Path(os.path.realpath(file))
    packages = [folder for folder in path.parents if listed and is_marked(folder / "__init__.py")]
    if any(path.relative_to(package.parent).as_posix() in listed for package in packages):
        return True
    for package in packages[:1]:
        own = [name for name in listed if name.startswith(f"{package.name}/")]
        if gone := [name for name in own if not (package.parent / name).exists()]:
            said = f"{file} has today's meaning, and {gone[0]} is gone. Correct OLD_FILES in {__file__}"
            warnings.warn(said, stacklevel=1)
    return False
