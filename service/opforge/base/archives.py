"""Folders in memory, and their archives. Whatever is read here may be hostile, so it is bounded and path-checked."""

import base64
import bz2
import calendar
import gzip
import hashlib
import io
import lzma
import math
import posixpath
import re
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any, cast

from opforge.base.errors import InvalidInput, TooLarge

Tree = dict[str, bytes]
"""File contents by relative POSIX path."""

MIB = 2**20


@dataclass(frozen=True)
class Bounds:
    what: str
    size: int
    count: int


SOURCES = Bounds("A recipe's sources", 64 * MIB, 5_000)
LIBRARY = Bounds("A library", 256 * MIB, 20_000)
OUTPUTS = Bounds("A step's outputs", 1024 * MIB, 50_000)


@dataclass(frozen=True)
class Unpacked:
    files: Tree
    links: dict[str, str]
    """The text of each symbolic one."""
    times: list[float]
    """When each file was last changed."""


_Entry = tuple[str, int, Callable[[], IO[bytes]]]
"""A file's name and size, and how to open it."""

_FOLDERS_A_FILE = 4
_HEADERS = 44 * 1024
"""The most that may be read of a tar archive between two files. It includes tarfile's buffer of 10 KiB."""
_COMPRESSIONS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY&SY": bz2.open,
    rb"\xfd7zXZ|\]\0\0\x80": lzma.open,
}


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def record_hash(data: bytes) -> str:
    """As a wheel's RECORD has it."""
    return "sha256=" + base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()


def is_plain_name(name: str) -> bool:
    return name.isprintable() and len(name.encode()) <= 240


def tree_digest(tree: Mapping[str, bytes]) -> str:
    return sha256("".join(f"{sha256(tree[name])}  {name}\n" for name in sorted(tree)).encode())


def under(folder: str, tree: Mapping[str, bytes]) -> Tree:
    """Return the files below `folder`, named from there."""
    return {name.removeprefix(f"{folder}/"): data for name, data in tree.items() if name.startswith(f"{folder}/")}


def inside(folder: str, tree: Mapping[str, bytes]) -> Tree:
    return {f"{folder}/{name}": data for name, data in tree.items()}


def write_tree(tree: Mapping[str, bytes], folder: Path) -> None:
    for name, data in tree.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def read_files(folder: Path, paths: Iterable[Path], bounds: Bounds) -> Tree:
    root = folder.resolve()

    def entries() -> Iterator[_Entry]:
        for path in paths:
            if not path.resolve().is_relative_to(root):
                raise InvalidInput(f"{path} is a link that leads outside {folder}. Copy the file in instead.")
            yield path.relative_to(folder).as_posix(), path.stat().st_size, partial(io.FileIO, path)

    return _collect(entries(), bounds)


def pack(tree: Mapping[str, bytes], *, folders: Iterable[str] = (), owner: int = 0) -> bytes:
    """Return a tar archive that depends on nothing but its arguments."""
    parents = {str(parent) for name in tree for parent in PurePosixPath(name).parents[:-1]}
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.PAX_FORMAT) as archive:
        for name in sorted({*tree, *parents, *folders}):
            member = tarfile.TarInfo(name)
            member.uid = member.gid = owner
            if name in tree:
                member.size = len(tree[name])
            else:
                member.type, member.mode = tarfile.DIRTYPE, 0o755
            archive.addfile(member, io.BytesIO(tree.get(name, b"")))
    return buffer.getvalue()


def unpack(stream: IO[bytes], bounds: Bounds) -> Tree:
    """Read a tar archive, compressed or not, and check it to its last byte."""
    with _tar_errors():
        return _collect(_members(stream, bounds), bounds)


def extract(stream: IO[bytes], bounds: Bounds, folder: Path, uncounted: Collection[str] = ()) -> None:
    """As `unpack`, but into a folder, so that no file is held in memory. An `uncounted` file may hold 2 MiB."""
    with _tar_errors():
        for name, content in _checked(_members(stream, bounds), bounds, uncounted):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with (folder / name).open("wb") as file:
                shutil.copyfileobj(content, file)


def unpack_release(stream: io.BytesIO, bounds: Bounds) -> Unpacked:
    """A tar or zip archive as its author made it, which may hold links."""
    if _head(stream).startswith(b"PK"):
        files = unzip(stream.getvalue(), bounds, "zip archive")
        with zipfile.ZipFile(stream) as archive:
            days = [member.date_time for member in archive.infolist() if 1 <= member.date_time[1] <= 12]
            names = [x.filename for x in archive.infolist() if x.external_attr >> 28 == 0o12 and x.filename in files]
        links = {name: files.pop(name).decode(errors="replace") for name in names}
        return Unpacked(files, links, [calendar.timegm(day) for day in days])
    found, hard = Unpacked({}, {}, []), dict[str, str]()

    def note(member: tarfile.TarInfo) -> None:
        if member.isfile():
            found.times.append(member.mtime)
        else:
            (hard if member.islnk() else found.links)[posixpath.normpath(member.name)] = member.linkname
        if len(found.links) + len(hard) > bounds.count:
            raise too_large(bounds)

    with _tar_errors():
        found.files.update(_collect(_members(stream, bounds, note), bounds))
    for name, original in hard.items():
        if (data := found.files.get(posixpath.normpath(original))) is None:
            raise InvalidInput(f"{name!r} is a link that leads outside the archive.")
        found.files[name] = data
    checked(dict.fromkeys(found.links, b"") | found.files, bounds)
    return found


def checked(tree: Tree, bounds: Bounds) -> Tree:
    """Return a tree that an archive of it would give back."""
    for _ in _checked(((name, len(data), io.BytesIO) for name, data in tree.items()), bounds):
        pass
    return tree


def may_be_tar(stream: IO[bytes]) -> bool:
    """Tell from the first block. If not, `unpack` would find no file."""
    head = _head(stream)
    try:
        return any(re.match(magic, head) for magic in _COMPRESSIONS) or bool(
            tarfile.TarInfo.frombuf(head, "utf-8", "replace")
        )
    except tarfile.HeaderError:
        return False


def unzip(data: bytes, bounds: Bounds, kind: str = "wheel") -> Tree:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
            return _collect(((m.filename, m.file_size, partial(archive.open, m)) for m in members), bounds)
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, ValueError) as error:
        raise InvalidInput(f"This is not a whole {kind} ({error}).") from error


def _head(stream: IO[bytes]) -> bytes:
    stream.seek(0)
    head = stream.read(tarfile.BLOCKSIZE)
    stream.seek(0)
    return head


class _Meter:
    """A tar archive after decompression. tarfile reads headers of any size whole, so this hands out only so much."""

    def __init__(self, stream: IO[bytes], bounds: Bounds) -> None:
        head = _head(stream)
        self._stream = next((read(stream) for magic, read in _COMPRESSIONS.items() if re.match(magic, head)), stream)
        self._bounds, self._most = bounds, bounds.size + 4 * MIB + 8192 * bounds.count
        self.allowance: float = _HEADERS
        self.position = self.end_of_data = 0

    def read(self, size: int) -> bytes:
        try:
            data: bytes = self._stream.read(size)
        except OSError as error:
            if error.errno:  # the machine's trouble; gzip and bz2 give the archive's no number
                raise
            raise tarfile.ReadError(str(error)) from error
        if filled := len(data.rstrip(b"\0")):
            self.end_of_data = self.position + filled
        self.position += len(data)
        self.allowance -= len(data)
        if self.position > self._most:
            raise too_large(self._bounds)
        if self.allowance < 0:
            raise TooLarge(f"{too_large(self._bounds)} A file's tar headers may hold 32 KiB: pack no attributes.")
        return data


def _members(
    stream: IO[bytes], bounds: Bounds, note: Callable[[tarfile.TarInfo], None] | None = None
) -> Iterator[_Entry]:
    """`note` hears of each file and link. Without it, a link is refused."""
    meter = _Meter(stream, bounds)
    with tarfile.open(fileobj=cast(IO[bytes], meter), mode="r|") as archive:
        folders = 0
        while member := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]  # or tarfile keeps every header
            folders += member.isdir()
            if folders > _FOLDERS_A_FILE * bounds.count or len(archive.pax_headers) > 16:
                raise too_large(bounds)
            if member.size < 0:
                raise tarfile.ReadError("a size is negative")
            if note and (member.isfile() or member.issym() or member.islnk()):
                note(member)
            elif not member.isfile() and not member.isdir():
                raise InvalidInput(f"{member.name!r} is a link or a device. Only files and folders are taken.")
            if member.isfile():
                meter.allowance = member.size + _HEADERS
                yield member.name, member.size, partial(cast(Callable[..., IO[bytes]], archive.extractfile), member)
            meter.allowance = _HEADERS
        # A compressed archive's checksum comes last, and tarfile takes a damaged or missing header for the end.
        meter.allowance = math.inf
        while meter.read(MIB):
            pass
        if meter.end_of_data > archive.offset or meter.position < archive.offset + tarfile.BLOCKSIZE:
            raise tarfile.ReadError(f"a header is damaged or missing at byte {archive.offset}")


@contextmanager
def _tar_errors() -> Iterator[None]:
    try:
        yield
    except (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, RecursionError, ValueError, IndexError) as error:
        raise InvalidInput(f"This is not a whole tar archive ({error}).") from error


def _collect(entries: Iterable[_Entry], bounds: Bounds) -> Tree:
    tree: Tree = {}
    for name, content in _checked(entries, bounds):
        shutil.copyfileobj(content, buffer := io.BytesIO())  # in pieces: tarfile would hold three copies of a file
        tree[name] = buffer.getvalue()
    return tree


def _checked(
    entries: Iterable[_Entry], bounds: Bounds, uncounted: Collection[str] = ()
) -> Iterator[tuple[str, IO[bytes]]]:
    files: set[str] = set()
    folders: set[str] = set()
    total = count = 0
    for written, size, open_content in entries:
        path = PurePosixPath(written)
        if path.is_absolute() or ".." in path.parts or not path.parts:
            raise InvalidInput(f"The path {written!r} leads outside its folder.")
        if not is_plain_name(written):
            raise InvalidInput(f"The path {written[:80]!r} is over 240 bytes long or not printable UTF-8. Rename it.")
        name, parents = str(path), {str(parent) for parent in path.parents[:-1]}
        if name not in uncounted or name in files:
            total, count = total + size, count + 1
        if name in uncounted and size > 2 * MIB:
            raise TooLarge(f"{name} may hold at most 2 MiB.")
        files.add(name)
        folders |= parents
        if total > bounds.size or count > bounds.count:
            raise too_large(bounds)
        if len(folders) > _FOLDERS_A_FILE * bounds.count:
            raise TooLarge(f"{bounds.what} may hold at most {_FOLDERS_A_FILE * bounds.count:,} folders.")
        if clash := (parents & files) | ({name} & folders):
            raise InvalidInput(f"{min(clash)!r} is both a file and a folder.")
        with open_content() as content:
            yield name, content


def too_large(bounds: Bounds) -> TooLarge:
    return TooLarge(f"{bounds.what} may hold at most {bounds.count:,} files and {bounds.size // MIB} MiB.")
