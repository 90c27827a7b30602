"""Whether a checkout and its environment are still as they were prepared, so that a command can start at once."""

import json
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from opforge.base import archives
from opforge.model.terms import Frozen
from opforge.revive import writing
from opforge.revive.environment.lock import LOCK_FILE
from opforge.revive.report import Revival
from opforge.tree.files import STATE_FOLDER
from opforge.tree.snapshot import Kind, Snapshot, kind_of

READY = f"{STATE_FOLDER}/ready.json"


class Ready(Frozen):
    report: Revival
    files: dict[str, str]
    """The hash of each file of the code."""
    outputs: list[str] = []  # noqa: RUF012
    """What commands have added, such as a copy of the configuration in a folder of results. It is not the code."""
    revived: str
    """A digest of all else that the checkout's own revival depends on. It is the same on another machine."""
    supplied: str
    """Likewise for the environment, which is this machine's."""

    def with_outputs(self, names: Collection[str]) -> "Ready":
        new = (x for x in names if x not in self.files and x != LOCK_FILE and kind_of(x) is not Kind.NATIVE)
        return self.model_copy(update={"outputs": sorted({*self.outputs, *new})})

    def with_mends(self, files: Mapping[str, tuple[bytes, bytes]]) -> "Ready":
        known = {
            x: archives.sha256(new) for x, (old, new) in files.items() if self.files.get(x) == archives.sha256(old)
        }
        return self.model_copy(update={"files": self.files | known})


def hashes(snapshot: Snapshot, outputs: Collection[str]) -> dict[str, str]:
    left_out = {*outputs, LOCK_FILE}
    code = {x: data for x, data in snapshot.files.items() if x not in left_out and kind_of(x) is not Kind.NOTEBOOK}
    return {name: archives.sha256(data) for name, data in code.items()}


def digest(*parts: object) -> str:
    return archives.sha256(ascii(parts).encode())


def read_ready(root: Path) -> Ready | None:
    with suppress(OSError, ValueError):
        return Ready.model_validate(json.loads((root / READY).read_bytes()))
    return None


def save_ready(root: Path, ready: Ready) -> None:
    writing.save(root, READY, ready)
