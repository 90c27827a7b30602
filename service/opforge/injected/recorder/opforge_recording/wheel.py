"""Takes a library from the wheel that is being tested, and never from a checkout that happens to be on the path."""

import functools
import importlib
import importlib.util
import os
import sys
from collections.abc import Iterable
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from types import ModuleType

import torch


def find_library(name: str) -> tuple[Path, Path]:
    """Return the wheel's folder, and the file."""
    unpacked = os.environ.get("OPFORGE_UNPACKED_WHEEL")
    for folder in (Path(each).absolute() for each in ([unpacked] if unpacked else sys.path)):
        for file in (folder / (name.replace(".", "/") + suffix) for suffix in EXTENSION_SUFFIXES):
            if file.is_file():
                return folder, file
    raise ModuleNotFoundError(f"the wheel has no library {name}")


@functools.cache
def import_library(name: str) -> ModuleType:
    folder, file = find_library(name)
    return importlib.import_module(name) if _leads_into(name, folder) else import_file(name, file)


def load_operators(files: Iterable[str | Path]) -> ModuleType:
    """Return what stands for the module of a function that is named from `torch` on."""
    for file in files:
        torch.ops.load_library(str(file))  # type: ignore[no-untyped-call]
    holder = ModuleType("operators")
    vars(holder)["torch"] = torch
    return holder


@functools.cache
def import_file(name: str, file: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(name, file)
    if not spec or not spec.loader:
        raise ImportError(f"{file} is not a native module")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _leads_into(name: str, folder: Path) -> bool:
    """A wheel of libraries alone has no `__init__.py`, so a package of the same name anywhere else wins over it."""
    top = importlib.util.find_spec(name.partition(".")[0])
    places = list(top.submodule_search_locations or [top.origin or ""]) if top else []
    return bool(places) and all(place and Path(place).absolute().parent == folder for place in places)
