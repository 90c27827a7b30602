"""A project's code and manuals as they were at one moment. Data sets and weights are never opened."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from pathlib import Path

from opforge.base import archives
from opforge.base.archives import Tree
from opforge.base.errors import InvalidInput, TooLarge
from opforge.tree.files import walk


class Kind(Enum):
    PYTHON = auto()
    NOTEBOOK = auto()
    NATIVE = auto()
    SCRIPT = auto()  # build scripts, requirements and manuals
    OTHER = auto()  # what only a build reads
    BINARY = auto()


_SUFFIXES = {
    suffix: kind
    for kind, suffixes in {
        Kind.PYTHON: "py",
        Kind.NOTEBOOK: "ipynb",
        Kind.NATIVE: "c cc cpp cxx cu cuh h hh hpp hxx inc inl ipp hip pyx pxd pxi",
        Kind.SCRIPT: "sh bash bat ps1 sbatch slurm cmake mk md rst toml cfg dockerfile",
        Kind.OTHER: "tcc def",
        Kind.BINARY: "so o a cubin fatbin pyd dll",
    }.items()
    for suffix in suffixes.split()
}
# Text and YAML files are read by name only: a data set may hold a million of them.
_NAMES = {
    Kind.BINARY: re.compile(r"\.so(\.\d+)+$"),
    Kind.SCRIPT: re.compile(
        r"(^|/)((dockerfile|makefile|cmakelists)[^/]*|pipfile|\.gitmodules|readme(\.txt)?|requirements/[^/]*\.(txt|in)"
        r"|[^/]*(require|constraint|install|env|conda)[^/]*\.(txt|in|pip|ya?ml))$"
    ),
    Kind.OTHER: re.compile(r"\.in$|(^|/)(readme|version|licen[cs]e|copying|notice|requirements)[^/]*$"),
}
_MEGABYTES = {Kind.PYTHON: 16, Kind.NATIVE: 16, Kind.SCRIPT: 4, Kind.OTHER: 4, Kind.NOTEBOOK: 64}
_MOST_FILES, _MOST_BYTES = 100_000, 2048 * archives.MIB


@dataclass(frozen=True)
class Snapshot:
    root: Path
    files: Tree
    links: frozenset[str] = frozenset()
    """Those of `files` that are links to another file of the project. They are read, and never written."""
    binaries: tuple[str, ...] = ()
    """Their names alone."""
    unread: tuple[tuple[str, str], ...] = ()
    """Files and folders, each with the reason."""

    @cached_property
    def digest(self) -> str:
        hashes = {name: archives.sha256(data) for name, data in sorted(self.files.items())}
        return archives.sha256(ascii([hashes, sorted(self.links), self.binaries, self.unread]).encode())

    def changed(self, files: Mapping[str, bytes]) -> "Snapshot":
        return replace(self, files={**self.files, **files})


def kind_of(name: str) -> Kind | None:
    name = name.lower()
    _, dot, suffix = name.rpartition(".")
    if dot and suffix in _SUFFIXES:
        return _SUFFIXES[suffix]
    return next((kind for kind, pattern in _NAMES.items() if pattern.search(name)), None)


def take_snapshot(root: Path) -> Snapshot:
    if not root.is_dir():
        problem = "is a file. Give the folder of the repository" if root.exists() else "does not exist. Check the path"
        raise InvalidInput(f"{str(root)!r} {problem}.")
    files: Tree = {}
    links, binaries, unread, size, real_root = set(), [], {}, 0, root.resolve()

    def cannot_read(name: str, error: OSError) -> None:
        if not name:
            raise InvalidInput(f"{str(root)!r} cannot be read: {error.strerror}.")
        unread[name] = error.strerror or "cannot be read"

    for name in walk(root, cannot_read):
        if not (kind := kind_of(name)):
            continue
        try:
            is_link = (root / name).is_symlink()
            if is_link and (kind is Kind.BINARY or not (root / name).resolve().is_relative_to(real_root)):
                continue
            if kind is Kind.BINARY:
                binaries.append(name)
            elif (data := read_at_most(root / name, _MEGABYTES[kind])) is None:
                unread[name] = f"larger than {_MEGABYTES[kind]} MB"
            else:
                files[name], size = data, size + len(data)
                links |= {name} if is_link else set()
        except OSError as error:
            cannot_read(name, error)
        if len(files) > _MOST_FILES or size > _MOST_BYTES:
            raise TooLarge(
                f"{root} holds over {_MOST_FILES:,} files or {_MOST_BYTES >> 30} GiB of code and manuals. "
                "Name one repository's folder, and keep data sets outside it, behind a link."
            )
    return Snapshot(
        root, dict(sorted(files.items())), frozenset(links), (*sorted(binaries),), (*sorted(unread.items()),)
    )


def snapshot_of(root: Path, files: Tree) -> Snapshot:
    """Of a project that has been read whole."""
    kinds = {name: kind_of(name) for name in sorted(files)}
    code = {x: files[x] for x, kind in kinds.items() if kind in _MEGABYTES and len(files[x]) <= _MEGABYTES[kind] << 20}
    return Snapshot(root, code, binaries=tuple(name for name, kind in kinds.items() if kind is Kind.BINARY))


def read_at_most(path: Path, megabytes: int) -> bytes | None:
    with path.open("rb") as file:
        return file.read() if os.fstat(file.fileno()).st_size <= megabytes * archives.MIB else None
