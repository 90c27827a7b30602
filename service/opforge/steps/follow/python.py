"""Runs a project's Python as `python` would, and tells how it ended.

usage: python.py SCRIPT ARGUMENT...
"""

import importlib.util
import json
import os
import re
import sys
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import CodeType, ModuleType

import absent
import notes
import packing
import watching


def run_script(path: Path, arguments: list[str]) -> None:
    """A pyproject.toml with no setup.py gets the one that setuptools' backend supplies."""
    with _watched(path):
        sys.path.insert(0, str(path.parent))
        sys.argv = [path.name if path.parent == Path.cwd() else str(path), *arguments]
        module = sys.modules["__main__"] = ModuleType("__main__")
        module.__file__ = str(path)
        exec("import setuptools; setuptools.setup()" if path.suffix == ".toml" else _code(path), vars(module))


def run_backend(script: Path) -> None:
    """setuptools' backend only runs the script, which may need the leniency that it gets here."""
    system = packing.build_system(script.parent)
    if system.get("build-backend", "setuptools").startswith("setuptools"):
        run_script(script, ["bdist_wheel", "--dist-dir", str(packing.folder(script.parent))])
    else:
        with _watched(script):
            packing.call_backend(script.parent, system)


def run_module(root: Path, path: Path, statements: list[str]) -> None:
    """Import a module without the `__init__.py` files above it. Then run, in it, what leads to its builds."""
    with _watched(path):
        sys.argv = [str(path)]
        sys.path[:0] = [str(folder) for folder in path.parents if folder.is_relative_to(root)][::-1]
        parts = ["checkout", *path.relative_to(root).with_suffix("").parts]
        parts = parts[:-1] if parts[-1] == "__init__" else parts
        for depth in range(1, len(parts) + 1):
            module = sys.modules[".".join(parts[:depth])] = ModuleType(".".join(parts[:depth]))
            module.__path__ = [str(root.joinpath(*parts[1:depth]))]
        module.__file__, module.__package__ = str(path), ".".join(["checkout", *path.parent.relative_to(root).parts])
        exec(_code(path), vars(module))
        for statement in statements:
            exec(statement, vars(module))


def run_pyximport(pyx: Path, statements: list[str]) -> None:
    """Build a source as its import would, after the statements that install pyximport."""
    with _watched(pyx):
        import setuptools  # noqa: F401, as pyximport builds with its distutils
        from pyximport import pyximport

        exec("\n".join(statements), {"__file__": str(pyx)})
        level = next((each.language_level for each in sys.meta_path if hasattr(each, "language_level")), None)
        pyximport.build_module(pyx.stem, str(pyx), tempfile.mkdtemp(), language_level=level)


def _code(path: Path) -> CodeType:
    """Many of these scripts are Python 2 in small ways that decide nothing."""
    source = re.sub(rb"\.iter(items|keys|values)\(\)", rb".\1()", path.read_bytes())
    try:
        return compile(source, path, "exec")
    except SyntaxError:
        return compile(re.sub(rb"(?m)^([ \t]*)print [^\r\n]*", rb"\1pass", source), path, "exec")


@contextmanager
def _watched(path: Path) -> Iterator[None]:
    watching.begin()
    os.environ["OPFORGE_SCRIPT"] = str(path)
    if not notes.machine()["cards"]:  # a shell script keeps nvcc, to get as far as this
        os.environ["PATH"] = ":".join(x for x in os.environ.get("PATH", "").split(":") if "/cuda/" not in x)
    sys.meta_path.append(absent.Finder(json.loads((notes.scratch() / "absent.json").read_text())))
    vars(importlib)["find_loader"] = importlib.util.find_spec
    try:
        yield
    except BaseException as error:
        if isinstance(error, SystemExit) and not error.code:
            notes.tell("ended")
        else:
            name = error.name if isinstance(error, ModuleNotFoundError) else None
            notes.tell("ended", error=traceback.format_exception_only(error)[-1].strip(), absent=name)
        raise
    notes.tell("ended")


if __name__ == "__main__":
    run_script(notes.absolute(sys.argv[1]), sys.argv[2:])
