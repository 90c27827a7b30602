"""Compiled files, kept by key. Each is stored after a hash of its key and bytes; one that does not match is dropped."""

import errno
import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from opforge.base import archives
from opforge.base.atomic import write_atomically
from opforge.base.errors import OpforgeError
from opforge.base.logs import event
from opforge.store import damage
from opforge.store.database import Database

_SHELVES = ("libraries", "objects", "snapshots")


@dataclass(frozen=True)
class Cache:
    folder: Path
    database: Database
    """Where damage is counted."""
    uploader: str | None = None
    """An uploaded compile step can hand back any bytes under its keys, so no two tokens share one."""

    def keep(self, shelf: str, key: str, data: bytes) -> None:
        path = self._path(shelf, key)
        write_atomically(path, _seal(path.name, data) + data)

    def kept(self, shelf: str, key: str) -> bytes | None:
        path = self._path(shelf, key)
        with suppress(FileNotFoundError):
            if (data := unseal(path)) is not None:
                path.touch()  # tells `opforge gc` that it is in use
                return data
            self.drop(path)
        return None

    def drop(self, path: Path) -> None:
        """Remove a damaged file."""
        path.unlink(missing_ok=True)
        event("damage found", logging.WARNING, kind="cache", path=str(path))
        with suppress(OpforgeError):  # the count must not fail a build
            self.database.write(damage.found_in_cache, f"{path.parent.name}/{path.name}")

    def _path(self, shelf: str, key: str) -> Path:
        return self.folder / shelf / (archives.sha256(f"{self.uploader} {key}".encode()) if self.uploader else key)


def unseal(path: Path) -> bytes | None:
    """Return what was kept there, or None if it is damaged."""
    try:
        stored = path.read_bytes()
    except OSError as error:
        if error.errno != errno.EIO:
            raise
        return None
    return data if _seal(path.name, data := stored[64:]) == stored[:64] else None


def sealed_files(folder: Path) -> Iterator[Path]:
    return (path for shelf in _SHELVES for path in (folder / shelf).glob("[!.]*"))


def _seal(key: str, data: bytes) -> bytes:
    return archives.sha256(f"{key} {archives.sha256(data)}".encode()).encode()
