"""Wheels and sources, named by their SHA-256, and job logs."""

import os
import uuid
from pathlib import Path
from typing import Protocol

from opforge import archives
from opforge.errors import NotFound, OpforgeError


class Files(Protocol):
    """What a worker needs of the files, whether they are on its disk or behind the API."""

    def put(self, data: bytes) -> str: ...

    def get(self, sha256: str) -> bytes: ...

    def append_log(self, build: str, target: str, lease: str, text: str) -> None: ...


class LocalFiles:
    def __init__(self, home: Path) -> None:
        self.blobs, self.logs = home / "files", home / "logs"

    def path(self, sha256: str) -> Path:
        return self.blobs / sha256[:2] / sha256

    def put(self, data: bytes) -> str:
        sha256 = archives.sha256(data)
        self.ensure(sha256, data)
        return sha256

    def ensure(self, sha256: str, data: bytes) -> None:
        try:
            os.utime(self.path(sha256))  # tells `opforge gc` that it is wanted again
        except FileNotFoundError:
            write_atomically(self.path(sha256), data)

    def get(self, sha256: str) -> bytes:
        try:
            data = self.path(sha256).read_bytes()
        except FileNotFoundError:
            raise NotFound(f"The store has no file {sha256}.") from None
        if archives.sha256(data) != sha256:
            raise OpforgeError(f"The stored file {sha256} is damaged. Restore it from a backup.")
        return data

    def log_path(self, build: str, target: str) -> Path:
        return self.logs / f"{build}-{target}.log"

    def append_log(self, build: str, target: str, lease: str, text: str) -> None:
        self.logs.mkdir(exist_ok=True)
        with self.log_path(build, target).open("a", encoding="utf-8", errors="replace") as log:
            log.write(text)


def write_atomically(path: Path, data: bytes) -> None:
    """Whatever happens, `path` is either whole or as it was."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
    finally:
        partial.unlink(missing_ok=True)
