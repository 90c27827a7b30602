"""The virtual environment in a checkout. A new one is made beside the old, and takes its place in one step."""

from __future__ import annotations

import fcntl
import json
import os
import shutil
import uuid
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from opforge.base import archives
from opforge.base.atomic import write_atomically
from opforge.base.errors import Conflict
from opforge.base.settings import INJECTED
from opforge.model.terms import Frozen
from opforge.revive import writing
from opforge.tree.files import STATE_FOLDER

if TYPE_CHECKING:
    from opforge.revive.environment.base import Base
    from opforge.revive.environment.lock import Edit
    from opforge.revive.environment.uv import Uv
    from opforge.revive.environment.wheel_files import WheelFile

ENVIRONMENT = f"{STATE_FOLDER}/env"
"""A link to one of the folders in `ALL`."""
ALL, _NOTE, _PACKAGE = f"{STATE_FOLDER}/envs", "opforge.json", "_opforge_env"
_OLD_PYTHONS = ("python2", "python2.7", "python3.5", "python3.6", "python3.7", "python3.8")
"""Old shell scripts call these, and the code is no longer for them."""
_LAUNCHER = """#!/bin/sh
'''exec' "$(dirname -- "$(realpath -- "$0")")/python" "$0" "$@"
' '''
import sys
from importlib.metadata import EntryPoint

if __name__ == "__main__":
    sys.exit(EntryPoint("", {value!r}, "").load()())
"""


class Note(Frozen):
    """What an environment was made of."""

    python: str
    digest: str


def python_in(root: Path) -> Path:
    return root / ENVIRONMENT / "bin/python"


def site_of(folder: Path) -> Path:
    return next(folder.glob("lib/*/site-packages"))


def note_in(root: Path) -> Note | None:
    with suppress(OSError, ValueError):
        return Note.model_validate_json((root / ENVIRONMENT / _NOTE).read_bytes()) if python_in(root).exists() else None
    return None


def make(
    root: Path, base: Base, uv: Uv, wheels: Collection[WheelFile], edits: Sequence[Edit], on_path: Sequence[str]
) -> Path | None:
    """Return the new folder, or None if the one that is there has just this."""
    own = {path.name: path.read_bytes() for path in sorted((INJECTED / "environment" / _PACKAGE).glob("*.py"))}
    programs = {
        x.name: x.value for each in base.lent.values() for x in each.entry_points.select(group="console_scripts")
    }
    parts = [str(base.path), base.version, base.sites, programs, own, sorted(x.sha256 for x in wheels), edits, on_path]
    note = Note(python=str(base.path), digest=archives.sha256(ascii(parts).encode()))
    if note_in(root) == note:
        return None
    writing.open_state_folder(root)
    writing.refuse_outside(root, f"{ALL}/any")
    folder = root / ALL / uuid.uuid4().hex[:8]
    try:
        lend(folder, base, uv)
        uv.install(folder, [wheel.path for wheel in wheels])
        archives.write_tree(own, site_of(folder) / _PACKAGE)
        paths = [os.path.relpath(root / path, site_of(folder)) for path in on_path]
        (site_of(folder) / f"{_PACKAGE}.pth").write_text("".join(f"{x}\n" for x in [f"import {_PACKAGE}", *paths]))
        _add_programs(folder / "bin", programs)
        for name in (x for x in _OLD_PYTHONS if not (folder / "bin" / x).exists()):
            (folder / "bin" / name).symlink_to("python")
        for file in {edit.file for edit in edits}:
            _apply([edit for edit in edits if edit.file == file], site_of(folder) / file)
        (folder / _NOTE).write_text(json.dumps(note.model_dump()))
    except BaseException:
        discard(root, folder)
        raise
    return folder


def lend(folder: Path, base: Base, uv: Uv) -> None:
    """Make an empty environment in which the base's packages come after its own."""
    uv.make_environment(folder)
    lines = [f"import site; site.addsitedir({site!a})\n" for site in base.sites]
    (site_of(folder) / "zz_opforge_lent.pth").write_text("".join(lines))


def take_into_use(root: Path, folder: Path) -> None:
    link, staged = root / ENVIRONMENT, root / f"{ENVIRONMENT}.new"
    if link.is_dir() and not link.is_symlink():  # as in a copy that followed links
        link.rename(root / ALL / uuid.uuid4().hex[:8])
    staged.unlink(missing_ok=True)
    staged.symlink_to(folder.relative_to(link.parent))
    staged.replace(link)
    for other in (each for each in (root / ALL).iterdir() if each != folder):
        with suppress(Conflict), _alone(other):
            shutil.rmtree(other, ignore_errors=True)


def discard(root: Path, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):
        (root / ALL).rmdir()
    writing.close_state_folder(root)


@contextmanager
def in_use(root: Path) -> Iterator[Path]:
    """The environment's real folder. It stays as it is meanwhile, also if another takes its place."""
    folder = (root / ENVIRONMENT).resolve()
    with _locked(folder, fcntl.LOCK_SH):
        yield folder


def remove(root: Path) -> bool:
    """Return whether there was one."""
    link, was_there = root / ENVIRONMENT, os.path.lexists(root / ENVIRONMENT)
    writing.refuse_outside(root, f"{ALL}/any")
    with ExitStack() as stack:
        for folder in (root / ALL).glob("*"):
            stack.enter_context(_alone(folder))
        if link.is_symlink():
            link.unlink()
        for folder in (root / ALL, *([link] if (link / _NOTE).exists() else [])):
            shutil.rmtree(folder, ignore_errors=True)
    return was_there


@contextmanager
def _alone(folder: Path) -> Iterator[None]:
    with _locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
        yield


@contextmanager
def _locked(folder: Path, how: int) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, how)
        except BlockingIOError:
            raise Conflict("A command is running in this checkout's environment. Let it finish, or end it.") from None
        yield
    finally:
        os.close(descriptor)


def _add_programs(folder: Path, programs: Mapping[str, str]) -> None:
    """The base's own `torchrun` would start its Python, which lacks the environment."""
    for name, value in programs.items():
        if "/" not in name and not os.path.lexists(folder / name):
            (folder / name).write_text(_LAUNCHER.format(value=value))
            (folder / name).chmod(0o755)


def _apply(edits: Sequence[Edit], path: Path) -> None:
    """All or none: where another opforge has mended the package otherwise, the next failure leads to new ones.

    The file is replaced, as uv may have linked it to its cache, and so to other environments.
    """
    lines = path.read_bytes().splitlines(keepends=True) if path.is_file() else []
    for edit in sorted(edits, key=lambda edit: -edit.line):
        was, start = edit.was.encode().splitlines(keepends=True), edit.line - 1
        if not lines or lines[start : start + len(was)] != was:
            return
        lines[start : start + len(was)] = [edit.now.encode()]
    write_atomically(path, b"".join(lines))
