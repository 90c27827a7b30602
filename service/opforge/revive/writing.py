"""Writes into a checkout: each file whole or not at all, only over what was expected, and with its owner and mode."""

import errno
import fcntl
import json
import os
import shutil
import signal
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from opforge.base.errors import Conflict, InvalidInput
from opforge.model.terms import Frozen
from opforge.tree.files import STATE_FOLDER

_STAGED = f"{STATE_FOLDER}/staged"
_IGNORE = f"{STATE_FOLDER}/.gitignore"


@dataclass(frozen=True)
class Link:
    target: str


Content = bytes | Link | None
"""None is no file."""


class Access(Frozen):
    owner: int
    group: int
    mode: int | None = None
    """None leaves it to the umask."""


@contextmanager
def locked(root: Path, waiting: Callable[[str], None] | None = None) -> Iterator[None]:
    """It is on the folder itself, so it leaves no file, `git clean` cannot remove it, and it ends with its holder.

    With `waiting`, which is told so, it waits for another holder: the jobs of a batch start side by side.
    """
    try:
        folder = os.open(root, os.O_RDONLY)
    except OSError as error:
        raise InvalidInput(f"{root} cannot be read: {error.strerror}.") from error
    try:
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if not waiting:
                raise Conflict(f"Another `opforge revive` is at work in {root}. Let it finish, or end it.") from None
            waiting(f"Waiting for another `opforge revive` that is at work in {root}.")
            fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)


def read(root: Path, name: str) -> Content:
    path = root / name
    return Link(str(path.readlink())) if path.is_symlink() else path.read_bytes() if path.is_file() else None


def access_of(path: Path) -> Access:
    """That of the file. A new one belongs to whom its folder does, so that root leaves nothing in a user's way."""
    if path.is_file() and not path.is_symlink():
        facts = path.stat()
        return Access(owner=facts.st_uid, group=facts.st_gid, mode=stat.S_IMODE(facts.st_mode))
    facts = next(folder for folder in path.parents if folder.exists()).stat()
    return Access(owner=facts.st_uid, group=facts.st_gid)


def replace(root: Path, name: str, expected: Content, content: Content, access: Access | None = None) -> bool:
    """Return False, and change nothing, if the file does not hold what was expected.

    The file is a new one, so a running program keeps the library that it has loaded. It is made in revive's own
    folder, where a kill leaves nothing in the user's way.
    """
    path = root / name
    if content is None:
        if is_expected := read(root, name) == expected:
            path.unlink(missing_ok=True)
        return is_expected

    def from_(staged: Path) -> bool:
        try:
            _stage(staged, content, access or access_of(path))
            if is_expected := read(root, name) == expected:  # as late as can be
                make_folder(path.parent)
                staged.replace(path)
                _sync(path.parent)
            return is_expected
        finally:
            staged.unlink(missing_ok=True)

    try:
        return from_(root / _STAGED)
    except OSError as error:
        if error.errno != errno.EXDEV:  # that folder is a mount of its own
            raise
        return from_(path.with_name(".opforge-staged"))


def save(root: Path, name: str, value: BaseModel | bytes, mode: int | None = None) -> None:
    """Write one of revive's own files. Its JSON is ASCII, which can hold any file name."""
    data = value if isinstance(value, bytes) else json.dumps(value.model_dump(), indent=1).encode()
    if (old := read(root, name)) != data:
        replace(root, name, old, data, access_of(root / name).model_copy(update={"mode": mode}))


def open_state_folder(root: Path) -> None:
    for name in (STATE_FOLDER, f"{STATE_FOLDER}/contents"):
        refuse_outside(root, f"{name}/any")
    make_folder(root / STATE_FOLDER)
    if read(root, _IGNORE) != b"*\n":  # not staged, as git would see what is staged before it
        (root / _IGNORE).unlink(missing_ok=True)
        _stage(root / _IGNORE, b"*\n", access_of(root / _IGNORE))


def close_state_folder(root: Path) -> None:
    """Remove it if it holds nothing else. What revive does not know is not revive's to delete."""
    folder = root / STATE_FOLDER
    if folder.is_dir() and {root / _IGNORE, root / _STAGED}.issuperset(folder.iterdir()):
        shutil.rmtree(folder)


def refuse_outside(root: Path, name: str) -> None:
    if not Path(os.path.realpath((root / name).parent)).is_relative_to(root):
        raise InvalidInput(f"{name} is behind a link that leads outside {root}. Put the folder itself there.")


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        access = access_of(folder)
        folder.mkdir()
        give(folder, access)


def give(path: Path, access: Access) -> None:
    """Only root can give a file away, but its owner can choose among their groups."""
    for owner, group in ((access.owner, -1), (-1, access.group)):
        with suppress(OSError):
            os.chown(path, owner, group, follow_symlinks=False)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Ctrl-C takes effect afterwards."""
    caught: list[int] = []
    handlers = {
        each: signal.signal(each, lambda number, _: caught.append(number))
        for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    }
    try:
        yield
    finally:
        for each, handler in handlers.items():
            signal.signal(each, handler)
    if caught:
        raise KeyboardInterrupt


def _stage(path: Path, content: bytes | Link, access: Access) -> None:
    path.unlink(missing_ok=True)
    if isinstance(content, Link):
        path.symlink_to(content.target)
        give(path, access)
        return
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if access.mode else 0o666), "wb") as file:
        file.write(content)
        file.flush()
        give(path, access)
        if access.mode is not None:
            os.fchmod(file.fileno(), access.mode)
        os.fsync(file.fileno())


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
