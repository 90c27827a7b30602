"""Frees the files that nothing needs any more. None of it needs room on the disk."""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy import Connection

from opforge.base.errors import DiskFull, Unavailable
from opforge.base.settings import Settings
from opforge.store import builds, private, tokens, unrecorded, wheels
from opforge.store.database import Database
from opforge.store.files import LocalFiles

_GRACE = 3600
"""A file is stored before the row that names it. One this young may be about to be published."""


@dataclass(frozen=True)
class Needed:
    active: dict[str, str]
    """The source digest of each build that is not over."""
    published: set[str]
    has_uploads: bool
    private: set[str]
    """The files that private builds have stored, needed or not."""
    orphaned: set[str]
    """The packages that have a wheel whose sources are not on record. Any snapshot of theirs may be those."""


def collect_caches(settings: Settings, unused_since: float) -> list[int]:
    """Remove what can be judged without the database. Return the sizes of the files."""
    now, cache = time.time(), settings.cache
    half_written = [_older(folder, "*/.*.partial", now - _GRACE) for folder in (cache, LocalFiles(settings.home).blobs)]
    return _remove(
        *half_written,
        _older(cache / "libraries", "[!.]*", unused_since),
        _older(cache / "objects", "[!.]*", unused_since),
        _older(cache / "snapshots", "[!.]*", unused_since),
        _older(settings.toolchains / "runtimes", "[!.]*", unused_since),
        _older(cache / "locks", "?" * 64, min(unused_since, now - 86400)),
    )


def collect_private(settings: Settings, unused_since: float) -> list[int]:
    """Remove the private wheels that nobody has asked for since then. Return the sizes of the files."""
    database, files = Database(settings), LocalFiles(settings.home)
    unused = set(_older(files.blobs, "*/*", unused_since))
    asked_for = {path.name for path in files.stored() if path not in unused}  # each request touches its sources
    held = database.read(private.wheels_with)
    stale = [wheel for wheel, source in held.items() if files.path(wheel).exists() and source not in asked_for]
    if not stale:
        return []
    database.write(private.forget, stale)
    return _remove(map(files.path, set(stale) - database.read(private.wheels_with).keys()))


def collect_unneeded(settings: Settings, needed: Needed, unused_since: float) -> list[int]:
    """Remove logs and uploads. Return the sizes of the files."""
    files = LocalFiles(settings.home)
    logs = _older(files.logs, "*", unused_since)
    sizes = _remove(log for log in logs if log.name.partition("-")[0] not in needed.active)
    kept = needed.published | set(needed.active.values())
    # A database that knows of no upload and none of these files is not theirs: OPFORGE_DATABASE_URL was forgotten.
    if needed.has_uploads or any(files.path(digest).exists() for digest in needed.published | needed.private):
        stale = _older(files.blobs, "*/[!.]*", min(unused_since, time.time() - _GRACE))
        unneeded = (path for path in stale if path.name not in kept)
        sizes += _remove(path for path in unneeded if not _may_be_published(path, needed))
    return sizes


def find_needed(settings: Settings) -> Needed:
    try:
        return Database(settings).read(_needed, LocalFiles(settings.home))
    except (DiskFull, Unavailable):
        if settings.database_url:
            raise
        with suppress(sa.exc.DBAPIError):
            return _needed_without_room(settings.home / "opforge.sqlite")
        raise


def _needed_without_room(path: Path) -> Needed:
    """Even to read, SQLite makes a file for its shared index. A connection that is alone keeps that in memory."""
    url = sa.URL.create("sqlite", database=str(path))
    with sa.create_engine(url, poolclass=sa.NullPool).connect() as connection:
        connection.exec_driver_sql("PRAGMA locking_mode=EXCLUSIVE")
        return _needed(connection, LocalFiles(path.parent))


def _needed(connection: Connection, files: LocalFiles) -> Needed:
    active = builds.active(connection)  # first, so that a build which ends meanwhile is in one of the two
    published = {digest for stored in wheels.stored_files(connection) for digest in stored}
    orphaned = unrecorded.packages(connection, files)
    return Needed(active, published, bool(tokens.uploaded(connection)), private.files(connection), orphaned)


def _remove(*groups: Iterable[Path]) -> list[int]:
    sizes = []
    for path in (path for group in groups for path in group):
        with suppress(FileNotFoundError):  # a worker, or another gc, was quicker
            size = path.stat().st_size
            path.unlink()
            sizes.append(size)
    return sizes


def _may_be_published(path: Path, needed: Needed) -> bool:
    """Even a wheel that this database does not know stays: another one, or a newer backup, may have published it."""
    if needed.orphaned and unrecorded.is_snapshot_of(path, needed.orphaned):
        return True
    with suppress(FileNotFoundError), path.open("rb") as file:
        return path.name not in needed.private and file.read(9).startswith((b"PK\x03\x04", b"Metadata-"))
    return False


def _older(folder: Path, pattern: str, moment: float) -> Iterator[Path]:
    for path in folder.glob(pattern):
        with suppress(FileNotFoundError):
            if path.is_file() and path.stat().st_mtime < moment:
                yield path
