"""Has a library's own backend make its wheel. Where that would hold a compiled file, it holds the note."""

import hashlib
import importlib
import sys
import tempfile
import zipfile
from functools import reduce
from pathlib import Path

import generated
import notes
import tomllib
from notes import Note


def folder(root: Path) -> Path:
    return root / notes.BUILD_FOLDER / "wheel"


def build_system(root: Path) -> Note:
    path = root / "pyproject.toml"
    return dict(tomllib.loads(path.read_text("utf-8-sig")).get("build-system", {})) if path.is_file() else {}


def call_backend(root: Path, system: Note) -> None:
    """In this process, as PEP 517 would in another: the watch on torch and setuptools is here."""
    sys.path[:0] = [str(root / name) for name in system.get("backend-path", [])]
    module, _, inner = system["build-backend"].partition(":")
    try:
        backend = reduce(getattr, filter(None, inner.split(".")), importlib.import_module(module))
    except ModuleNotFoundError as error:  # no stand-in could make a wheel
        raise RuntimeError(f"its build backend needs {error.name}, which the toolchain lacks") from None
    folder(root).mkdir(parents=True)
    backend.build_wheel(str(folder(root)))


def found(root: Path) -> Note:
    """The wheel is kept under its hash. Each compiled file in it is named with its library, if it is one."""
    if not (wheel := next(folder(root).glob("*.whl"), None)):
        return {}
    digest = hashlib.sha256(wheel.read_bytes()).hexdigest()
    with tempfile.TemporaryDirectory(dir=notes.scratch()) as top, zipfile.ZipFile(wheel) as archive:
        told = {name: notes.read(Path(archive.extract(name, top))) for name in archive.namelist()}
    wheel.rename(generated.kept(digest))
    return {"wheel": digest, "compiled": {name: note.get("id") for name, note in told.items() if note}}
