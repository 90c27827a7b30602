"""The last run's report, and all that it depended on. While that is the same, another run has nothing to do."""

import json
from collections.abc import Iterable
from contextlib import suppress

from opforge.base import archives
from opforge.model.terms import Frozen
from opforge.project.build.variables import withheld
from opforge.project.revived import RECORD
from opforge.revive import writing
from opforge.revive.journal import JOURNAL, State
from opforge.revive.report import Revival
from opforge.tree.files import STATE_FOLDER
from opforge.tree.own_code import own_code
from opforge.tree.snapshot import Snapshot

LAST_RUN = f"{STATE_FOLDER}/last-run.json"


class LastRun(Frozen):
    report: Revival
    results: list[str]
    """The files that the run wrote or needs, and that no snapshot holds."""
    asked: list[str] = []  # noqa: RUF012
    """The variables that the build scripts looked for."""
    fingerprint: str


def fingerprint(snapshot: Snapshot, given: object, results: Iterable[str], asked: Iterable[str]) -> str:
    """Of the bytes themselves: a file's time says neither that it has changed, nor that it has not."""
    root = snapshot.root
    states = [State.of(writing.read(root, name)) for name in (*results, RECORD, JOURNAL, f"{STATE_FOLDER}/.gitignore")]
    return archives.sha256(ascii([own_code(), str(root), snapshot.digest, given, states, withheld(asked, {})]).encode())


def other_inputs(snapshot: Snapshot) -> object:
    """Besides the code: what the last run made or read, as it is now. None if that run is to be tried again.

    The shell's variables are not among them. No script got those, and another machine has others.
    """
    with suppress(OSError, ValueError):
        last = LastRun.model_validate(json.loads((snapshot.root / LAST_RUN).read_bytes()))
        others = (name for name in last.results if name not in snapshot.files and not name.startswith("/"))
        return [State.of(writing.read(snapshot.root, name)) for name in others]
    return None


def report_if_unchanged(snapshot: Snapshot, given: object) -> Revival | None:
    with suppress(OSError, ValueError):  # then it is made again
        last = LastRun.model_validate(json.loads((snapshot.root / LAST_RUN).read_bytes()))
        if last.fingerprint == fingerprint(snapshot, given, last.results, last.asked):
            return last.report
    return None
