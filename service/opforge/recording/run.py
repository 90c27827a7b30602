"""The steps of `opforge record`, in order."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from opforge.base.errors import StepFailed
from opforge.host.command import Ending, run_command
from opforge.recording.repeats import Repeater
from opforge.recording.sample import choose
from opforge.recording.spool import LeftOut, Loaded, Saved, Spool
from opforge.recording.suite import Destination, suite_files

_SPARE = 3
"""This many times the room is tried, so that calls which do not repeat crowd out none that do."""


@dataclass(frozen=True)
class Recording:
    ending: Ending
    folder: Path
    earlier: Path | None
    """Where the recording that this one replaced is now."""
    calls: list[Saved]
    left_out: list[LeftOut]
    loaded: list[Loaded]


class NothingRecorded(StepFailed):
    """The command gave no call that can be kept."""


def record(destination: Destination, command: Sequence[str], tell: Callable[[str], None]) -> Recording:
    destination.room()
    spool = Spool.create()
    with _kept_unless_saved(spool, destination, tell):
        spool.note_ending(run_command(command, spool.prepare(destination.recipe, destination.root)).ending)
        return _save(spool, destination, tell)


def resume(destination: Destination, folder: Path, tell: Callable[[str], None]) -> Recording:
    spool = Spool.reopen(folder, destination.recipe)
    with _kept_unless_saved(spool, destination, tell):
        return _save(spool, destination, tell)


@contextmanager
def _kept_unless_saved(spool: Spool, destination: Destination, tell: Callable[[str], None]) -> Iterator[None]:
    """Keeping the spool writes nothing, so it works on a full disk too."""
    try:
        yield
    except BaseException as error:
        if isinstance(error, NothingRecorded) or not spool.has_calls:
            spool.remove()
        else:
            again = ["opforge", "record", str(destination.recipe_file.absolute()), "--resume", str(spool.folder)]
            tell(f"The recording is not saved yet. Its calls, which hold your data, are kept in {spool.folder}")
            tell(f"To save it without running the command again: {shlex.join(again)}")
        raise
    spool.remove()


def _save(spool: Spool, destination: Destination, tell: Callable[[str], None]) -> Recording:
    room, ending = destination.room(), spool.ending
    calls, too_large = choose(spool.calls(), _SPARE * room)
    if calls:
        tell(f"Running {len(calls)} calls again, to see which of them repeat.")
    repeater = Repeater(spool)
    calls, crowded_out = choose(repeater.blanked(repeater.harshly(calls)), room)
    calls = repeater.as_a_suite(calls)
    repeater.find_hidden_cards(calls)
    found = [*spool.left_out(), *too_large, *crowded_out, *repeater.left_out]
    left_out = [each for _, each in sorted({(x.module, x.function, x.reason): x for x in found}.items())]
    if not calls:
        how = {"succeeded": "", "failed": "The command failed. ", "interrupted": "The command was interrupted. "}
        why = _why_nothing(spool, destination, left_out)
        raise NothingRecorded(f"{how[ending]}No calls were recorded, and nothing was changed. {why}")
    files = suite_files(destination.recipe, calls, left_out, sorted(repeater.torch_versions))
    folder, earlier = destination.write(files, replace=ending != "failed")
    return Recording(ending, folder, earlier, calls, left_out, spool.loaded())


def _why_nothing(spool: Spool, destination: Destination, left_out: Sequence[LeftOut]) -> str:
    if left_out:
        return "\n  ".join(["All were left out:", *(f"{x.module}.{x.function}: {x}" for x in left_out)])
    if not spool.saw_python:
        return (
            "The command started no Python 3.10 or later that could see the recorder, which comes in PYTHONPATH. "
            "A script must keep that variable, as in PYTHONPATH=lib:$PYTHONPATH, and Python must run without -E, -I "
            "and -S."
        )
    only_functions = "Only calls from Python to functions and operators are recorded, not those to methods."
    if loaded := sorted({each.module for each in spool.loaded()}):
        return f"The command imported {', '.join(loaded)}, but no call to a function there returned. {only_functions}"
    modules = ", ".join(extension.module for extension in destination.recipe.extensions)
    return (
        f"The command imported none of the recipe's libraries ({modules}). Put them in place with `opforge revive`, "
        f"or install the recipe's wheel, and see that no script replaces PYTHONPATH. {only_functions}"
    )
