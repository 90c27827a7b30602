"""A library's source, in memory: all its files, where they came from, and what they were written for."""

import io
import os
import re
import statistics
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime
from email.parser import BytesHeaderParser
from pathlib import Path
from urllib.parse import urlsplit

from opforge.base import archives
from opforge.base.archives import LIBRARY, Tree
from opforge.base.errors import InvalidInput
from opforge.library.cloning import clone
from opforge.library.index import Index
from opforge.library.origins import BUILD_SCRIPTS, Archive, GitUrl, Place, Release
from opforge.model.libraries import Origin
from opforge.project.age import Age
from opforge.project.age.dates import Dates, read_dates
from opforge.project.age.estimate import estimate
from opforge.tree import git
from opforge.tree.files import walk
from opforge.tree.links import without_links
from opforge.tree.snapshot import Snapshot, snapshot_of

NOWHERE = Path("/nonexistent")
"""A library is built from memory. What its build writes of its own place is then the same on every machine."""
_LEFT_BY_A_BUILD = re.compile(r"\.(pyc|o|(abi3|cpython-[^/.]*)\.so)$")


@dataclass(frozen=True)
class Fetched:
    origin: Origin
    files: Tree
    age: Age
    version: str | None
    """For a build that would ask git."""


def fetch(place: Place, index: Index) -> Fetched:
    if isinstance(place, Release):
        file = index.sdist(place)
        data = index.download(file)
        return from_archive(data, Origin(kind="index", name=file.filename, digest=archives.sha256(data)))
    if isinstance(place, Archive):
        if place.path.stat().st_size > LIBRARY.size:
            raise archives.too_large(LIBRARY)
        data = place.path.read_bytes()
        return from_archive(data, Origin(kind="sdist", name=_printable(place.path.name), digest=archives.sha256(data)))
    if isinstance(place, GitUrl):
        with tempfile.TemporaryDirectory() as scratch:
            commit, top = clone(place, Path(scratch, "clone")), Path(scratch, "clone").resolve()
            if not (top / place.subdirectory).resolve().is_relative_to(top) or not (top / place.subdirectory).is_dir():
                raise InvalidInput(f"The repository has no folder {place.subdirectory!r}.")
            origin = Origin(kind="git", name=_public_name(place), digest=commit)
            return _from_folder(top / place.subdirectory, origin)
    return _from_folder(place.path.resolve(), None)


def from_archive(data: bytes, origin: Origin) -> Fetched:
    try:
        unpacked = archives.unpack_release(io.BytesIO(data), LIBRARY)
        tops = {name.partition("/")[0] for name in unpacked.files}
        top = tops.pop() if len(tops) == 1 and not tops & unpacked.files.keys() else None
        links = {name.removeprefix(f"{top}/"): text for name, text in unpacked.links.items()}
        files = without_links(archives.under(top, unpacked.files) if top else unpacked.files, links, LIBRARY)
    except InvalidInput as error:
        raise type(error)(f"{origin.name} cannot be used: {error}") from None
    version = BytesHeaderParser().parsebytes(files.get("PKG-INFO", b"")).get("Version")
    return _fetched(origin, files, Dates(modified=_middle_day(unpacked.times)), version and str(version))


def read_folder(root: Path) -> Tree:
    """All but what git ignores, which is private or was built there, and what lies behind links that lead out."""
    linked: list[str] = []
    names = [*walk(root, _refuse_unreadable, linked.append)]
    private = git.ignored(root, root, {root / name for name in (*names, *linked)})

    def is_own(name: str) -> bool:
        path = root / name
        return path not in private and archives.is_plain_name(name) and path.resolve().is_relative_to(root)

    links = {x: os.path.relpath((root / x).resolve(), (root / x).parent) for x in linked if is_own(x)}
    try:
        files = archives.read_files(root, (root / name for name in names if is_own(name)), LIBRARY)
    except OSError as error:
        raise InvalidInput(f"{error.filename} cannot be read: {error.strerror}.") from None
    return without_links(files, links, LIBRARY)


def _refuse_unreadable(name: str, error: OSError) -> None:
    raise InvalidInput(f"{error.filename} cannot be read: {error.strerror}.")


def _from_folder(root: Path, origin: Origin | None) -> Fetched:
    files = read_folder(root)
    origin = origin or Origin(kind="folder", name=_printable(root.name), digest=archives.tree_digest(files))
    version = re.search(r"\d+(\.\d+)+", git.last_tag(root) or "")
    return _fetched(origin, files, read_dates(snapshot_of(root, files)), version and version[0])


def _fetched(origin: Origin, files: Tree, dates: Dates, version: str | None) -> Fetched:
    if not files.keys() & BUILD_SCRIPTS:
        raise InvalidInput(f"{origin.name} has no {' or '.join(BUILD_SCRIPTS)} at its top, so it is no library.")
    files = {name: data for name, data in files.items() if not _LEFT_BY_A_BUILD.search(name)}
    return Fetched(origin, files, estimate(as_snapshot(files), dates, {}, is_library=True), version)


def as_snapshot(files: Tree) -> Snapshot:
    return snapshot_of(NOWHERE, files)


def _middle_day(times: list[float]) -> date | None:
    with suppress(statistics.StatisticsError, ValueError, OverflowError, OSError):
        return datetime.fromtimestamp(statistics.median_low(times), UTC).date()
    return None


def _public_name(place: GitUrl) -> str:
    """A wheel may be published, and has no use for credentials, or for a path of this machine."""
    parts = urlsplit(place.url)
    url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    name = Path(parts.path.rstrip("/").removesuffix("/.git")).name if parts.scheme == "file" else url
    return _printable(name + ("" if place.subdirectory == "." else f"#subdirectory={place.subdirectory}"))


def _printable(name: str) -> str:
    return "".join(filter(str.isprintable, name))[:300]
