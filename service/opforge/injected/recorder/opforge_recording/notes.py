"""What the recorder knows of a native function, and how it leaves files in the spool. It imports no torch."""

import hashlib
import json
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any


@dataclass(frozen=True, eq=False)
class Library:
    name: str
    """As in the wheel."""
    module: ModuleType
    file: Path
    spool: Path


@dataclass(frozen=True, eq=False)
class Function:
    native: Callable[..., Any]
    name: str
    library: Library
    loads: dict[str, str] = field(default_factory=dict)
    """For an operator, the files of the libraries that are loaded, by their names in the wheel."""


def note(folder: Path, facts: dict[str, Any]) -> None:
    """Processes that note the same facts write the same file."""
    text = json.dumps(facts)
    with suppress(OSError):
        write(folder / f"{digest(text)}.json", text.encode())


def write(path: Path, data: bytes) -> None:
    """The process may be killed at any time, so a file has its name only when it is whole."""
    partial = path.with_name(f".{os.getpid()}-{threading.get_ident()}")
    partial.write_bytes(data)
    partial.replace(path)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
