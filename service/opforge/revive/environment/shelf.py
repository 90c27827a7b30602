"""The releases that the index has, and the files that have been taken from it or made of those."""

import hashlib
import os
import tempfile
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import TypeVar

from packaging.version import Version

from opforge.base.atomic import write_atomically
from opforge.base.errors import InvalidInput, Stopped, Unavailable
from opforge.library.index import File, Index, UnknownPackage
from opforge.revive.environment.base import Base
from opforge.revive.environment.uv import Uv
from opforge.revive.environment.wheel_files import WheelFile

NUMPY_2 = date(2024, 4, 1)
"""What was compiled against NumPy before this day does not import beside today's."""
_AT_ONCE = 8
Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Release:
    name: str
    version: Version
    day: date | None
    wheels: tuple[File, ...]
    """Those that fit the Python, the best first."""
    sdist: File | None
    is_yanked: bool = False

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    @property
    def is_pure(self) -> bool:
        """As far as its wheels show."""
        return any(wheel.filename.endswith("-any.whl") for wheel in self.wheels)

    @property
    def is_ready(self) -> bool:
        """Whether a wheel of it works as it is."""
        return self.is_pure or bool(self.wheels and (not self.day or self.day >= NUMPY_2))


class Shelf:
    def __init__(self, index: Index, base: Base, cache: Path, folders: Sequence[Path] = ()) -> None:
        """Files are kept in `cache`, under their hashes. `folders` are the user's, and are looked into first."""
        self.index, self._base, self._cache, self._folders = index, base, cache, folders
        self._releases: dict[tuple[str, Index], list[Release] | UnknownPackage] = {}
        self._stop = threading.Event()

    def releases(self, name: str, index: Index | None = None) -> list[Release]:
        """Those that this Python could have, the oldest first."""
        key = name, index or self.index
        if key not in self._releases:
            try:
                self._releases[key] = self._read(*key)
            except UnknownPackage as error:
                self._releases[key] = error
        if isinstance(found := self._releases[key], UnknownPackage):
            raise found
        return found

    def release(self, name: str, version: str) -> Release:
        wanted = Version(version)
        found = next(
            (each for each in self.releases(name, self._index_of(name, wanted)) if each.version == wanted), None
        )
        if not found:
            raise InvalidInput(f"The index {self.index} has no {name} {version} for Python {self._base.version}.")
        return found

    def look_up(self, names: Iterable[str]) -> None:
        """Ask for them side by side, so that `releases` has them at hand."""

        def ask(name: str) -> None:
            with suppress(UnknownPackage):
                self.releases(name)

        self.side_by_side(ask, sorted(set(names)))

    def side_by_side(self, work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        pool = ThreadPoolExecutor(_AT_ONCE)
        try:
            return list(pool.map(work, items))
        except KeyboardInterrupt:
            self._stop.set()
            raise
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def find(self, filename: str, sha256: str) -> WheelFile | None:
        """Without the network."""
        if (kept := self._cache / sha256 / filename).is_file() and _hash(kept) == sha256:
            return WheelFile(kept, sha256)
        for path in (folder / filename for folder in self._folders if (folder / filename).is_file()):
            if _hash(path) != sha256:
                raise InvalidInput(f"{path} does not have the SHA-256 that is on record for it. Copy it again.")
            return WheelFile(path, sha256)
        return None

    def download(self, file: File) -> WheelFile:
        """Where the index lists no hash, the lock gets that of the first download."""
        if file.sha256 and (found := self.find(file.filename, file.sha256)):
            return found
        self._cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self._cache, prefix=".") as scratch:
            with (partial := Path(scratch, Path(file.filename).name)).open("wb") as written:
                for block in self.index.stream(file):
                    if self._stop.is_set():
                        raise Stopped("The download was stopped.")
                    written.write(block)
            if (sha256 := _hash(partial)) != (file.sha256 or sha256):
                raise Unavailable(f"{file.filename} does not have the SHA-256 that the index lists. Try again.")
            (self._cache / sha256).mkdir(exist_ok=True)
            return WheelFile(partial.replace(self._cache / sha256 / partial.name), sha256)

    def keep(self, filename: str, data: bytes) -> WheelFile:
        sha256 = hashlib.sha256(data).hexdigest()
        write_atomically(path := self._cache / sha256 / Path(filename).name, data)
        return WheelFile(path, sha256)

    def remembered(self, key: object, make: Callable[[], WheelFile]) -> WheelFile:
        note = self._cache / "made" / hashlib.sha256(ascii(key).encode()).hexdigest()
        with suppress(OSError, ValueError):
            filename, sha256 = note.read_text().split()
            if found := self.find(filename, sha256):
                return found
        made = make()
        write_atomically(note, f"{made.path.name} {made.sha256}".encode())
        return made

    @staticmethod
    def copy_out(wheels: Iterable[WheelFile], folder: Path) -> None:
        for wheel in wheels:
            if not ((copy := folder / wheel.path.name).is_file() and _hash(copy) == wheel.sha256):
                with wheel.path.open("rb") as file:
                    write_atomically(copy, file)

    def _index_of(self, name: str, version: Version) -> Index:
        is_other_build = name.startswith("torch") and (version.local or "").startswith("cu")
        return Uv(self.index, self._base.path).index_of(name, version) if is_other_build else self.index

    def _read(self, name: str, index: Index) -> list[Release]:
        by_version: dict[Version, list[File]] = defaultdict(list)
        for file in index.files(name):
            by_version[file.version].append(file)
        found = []
        for version, files in by_version.items():
            own = [file for file in files if self._base.satisfies(file.requires_python)]
            ranks = {file: rank for file in own if (rank := self._base.rank(file.filename)) is not None}
            wheels = tuple(sorted(ranks, key=lambda file: (file.is_yanked, ranks[file])))
            sdist = min((x for x in own if x.is_sdist), key=lambda x: not x.filename.endswith(".gz"), default=None)
            day = min((file.uploaded.date() for file in files if file.uploaded), default=None)
            if wheels or sdist:
                found.append(Release(name, version, day, wheels, sdist, all(file.is_yanked for file in files)))
        return found


def linked_folders() -> list[Path]:
    """Those in which pip or uv would look for wheels."""
    listed = f"{os.environ.get('PIP_FIND_LINKS', '')} {os.environ.get('UV_FIND_LINKS', '').replace(',', ' ')}"
    return [path.absolute() for word in listed.split() if (path := Path(word.removeprefix("file://"))).is_dir()]


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
