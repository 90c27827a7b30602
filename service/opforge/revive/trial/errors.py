"""The exceptions of a run, as `injected/environment` has noted them, and which of them ended it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from opforge.model.terms import Frozen

_RELAYS = {"ChildFailedError", "CalledProcessError", "ProcessRaisedException", "ProcessExitedException"}
"""A launcher's word that another process has failed."""
_OF_A_PEER = re.compile(r"Connection (?:closed|reset) by peer|NCCL|DataLoader worker .* exited")


class Frame(Frozen):
    file: str
    module: str
    line: int
    end: tuple[int, int] | None
    """The line and the byte at which the failing expression ends. Python 3.10 does not tell."""


class Error(Frozen):
    kind: str
    message: str
    frames: tuple[Frame, ...]
    name: str | None = None
    """The module or the attribute that is missing."""
    owners: tuple[str, ...] = ()
    of_a_module: bool = False
    is_not_imported: bool = False
    """The attribute is a module of that package."""

    def __str__(self) -> str:
        return f"{self.kind}: {self.message.strip().partition(chr(10))[0][:120]}"


class Note(Frozen):
    started: float
    time: float
    is_fatal: bool
    is_a_probe: bool
    """It is from `python -c`, with which a script may only be asking whether something is there."""
    errors: tuple[Error, ...]

    @property
    def is_a_relay(self) -> bool:
        return self.errors[0].kind in _RELAYS or bool(_OF_A_PEER.search(self.errors[0].message))


def read_notes(folder: Path) -> list[Note]:
    notes = []
    for path in folder.glob("*.json"):
        with suppress(ValueError):  # its process was killed as it wrote
            notes.append(Note.model_validate_json(path.read_bytes()))
    return sorted(notes, key=lambda note: note.time)


def last_errors(notes: list[Note]) -> Iterator[Error]:
    """Those that ended the command. One that a program or a script got over is not among them."""
    fatal = [note for note in notes if note.is_fatal]
    if not fatal:
        return
    launched = [x for x in fatal if x.time >= fatal[-1].started and not x.is_a_relay] if fatal[-1].is_a_relay else []
    for note in (*reversed(launched), fatal[-1]):
        yield from note.errors
        said = "\n".join(error.message for error in note.errors)
        for other in (x for x in notes if not x.is_fatal and x.errors[0].message and x.errors[0].message in said):
            yield from other.errors
