"""Takes a revival back. It removes only what revive wrote, and gives up no original that it has not put back."""

import difflib
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from opforge.base.errors import InvalidInput, TooLarge
from opforge.mend import opening
from opforge.project.revived import RECORD, read_record
from opforge.revive import journal, python, writing
from opforge.revive.environment import folder as environment
from opforge.revive.journal import CONTENTS, NO_FILE, Entry, State
from opforge.revive.last_run import LAST_RUN
from opforge.revive.moves import current_journal
from opforge.revive.readiness import READY
from opforge.revive.writing import Content
from opforge.tree import git
from opforge.tree.files import STATE_FOLDER
from opforge.tree.snapshot import take_snapshot


class Why(StrEnum):
    EDITED = "edited"
    COMMITTED = "committed"
    GONE = "gone"
    IMPORTED = "imported"


@dataclass
class Undone:
    restored: list[str] = field(default_factory=list)
    kept: dict[str, Why] = field(default_factory=dict)
    originals: dict[str, str] = field(default_factory=dict)
    """Where the original of a file that was kept still is."""
    had_environment: bool = False


def undo(root: Path, interpreter: Path) -> Undone:
    with writing.locked(root):
        for name in (RECORD, f"{CONTENTS}/any"):
            writing.refuse_outside(root, name)
        sites: list[Path] = []
        with suppress(InvalidInput):
            sites += map(Path, record.sites if (record := read_record(root)) else ())
        with suppress(InvalidInput):  # after `git clean`, the checkout no longer knows where it is linked
            sites += [] if sites else [python.UserPython(interpreter).site]
        earlier = current_journal(root)
        for entry in earlier.entries:
            for name in (entry.path, *(f"{folder}/any" for folder in entry.folders)):
                writing.refuse_outside(root, name)
        with writing.uninterrupted():
            undone, left = Undone(had_environment=environment.remove(root)), []
            for site in sites:
                python.unlink(site, root)
            for name in (READY, LAST_RUN, RECORD):
                (root / name).unlink(missing_ok=True)
            for name in sorted({entry.path for entry in earlier.entries}, key=lambda x: (opening.is_added(x), x)):
                steps = [entry for entry in earlier.entries if entry.path == name]
                if opening.is_added(name) and _is_imported(root, name):
                    undone.kept[name] = Why.IMPORTED
                    left += steps
                else:
                    left += _undo_file(root, steps, undone)
            undone.restored.sort()
            journal.remove_folders(root, earlier.entries)
            journal.keep(root, earlier.model_copy(update={"entries": left}))
    return undone


def _is_imported(root: Path, added: str) -> bool:
    """By a file whose opening lines could not be taken out, or by the user's copy of one."""
    with suppress(InvalidInput, TooLarge):
        code = (data for name, data in take_snapshot(root).files.items() if name.endswith((".py", ".ipynb")))
        return Path(added).stem in {opening.imported_by(data.decode(errors="replace")) for data in code}
    return False


def _undo_file(root: Path, steps: list[Entry], undone: Undone) -> list[Entry]:
    """Return the steps whose original has to stay within reach."""
    name = steps[0].path
    now = writing.read(root, name)
    content, left = _taken_back(root, steps, now)
    if content != now:
        access = next((step.access for step in reversed(steps) if step.access), None) if now is None else None
        if not writing.replace(root, name, now, content, access):
            left = [(step, Why.EDITED) for step in steps]
        elif not name.startswith(f"{STATE_FOLDER}/"):
            undone.restored.append(name)
    needed = [step for step, _ in left if step.before != NO_FILE]
    if left and (needed or content is not None):
        undone.kept[name] = left[-1][1]
    if needed and needed[0].before.sha256:
        undone.originals[name] = f"{CONTENTS}/{needed[0].before.sha256}"
    return needed


def _taken_back(root: Path, steps: list[Entry], now: Content) -> tuple[Content, list[tuple[Entry, Why]]]:
    """Return a file's content without these steps, and the steps that could not be taken out."""
    committed = _committed(root, steps[-1])
    # Steps after the one that gave this very content were made to another version of the file, as on another branch.
    last = max((index for index, step in enumerate(steps) if step.after == State.of(now)), default=len(steps))
    left: list[tuple[Entry, Why]] = []
    for index, step in reversed(list(enumerate(steps))):
        if State.of(now) == step.before:
            continue
        try:
            before, after = journal.content_of(root, step.before), journal.content_of(root, step.after)
        except FileNotFoundError:
            if State.of(now) == step.after:
                left.insert(0, (step, Why.GONE))
            continue
        if committed is not None and (committed == after or without(before, after, committed) not in (None, committed)):
            left.insert(0, (step, Why.COMMITTED))
        elif now == after:
            now = before
        elif index <= last and (merged := without(before, after, now)) is not None:
            now = merged
        else:
            left.insert(0, (step, Why.GONE if now is None else Why.EDITED))
    return now, left


def _committed(root: Path, step: Entry) -> bytes | None:
    """What git has of the file, as that may be someone else's identical fix, which is not revive's to take out.

    It cannot be where the file is still the very one that revive wrote, on the same branch.
    """
    path = root / step.path
    is_untouched = step.modified and step.modified == journal.modified(path) and step.branch == git.branch(root)
    return None if is_untouched and step.branch else git.committed(path)


def without(before: Content, after: Content, now: Content) -> bytes | None:
    """Take the change from `before` to `after` out of `now`. None if the user has edited the same lines."""
    if not (isinstance(before, bytes) and isinstance(after, bytes) and isinstance(now, bytes)) or b"\0" in now:
        return None
    old, ours, theirs = (text.splitlines(keepends=True) for text in (before, after, now))
    untouched = difflib.SequenceMatcher(None, ours, theirs, autojunk=False).get_matching_blocks()
    for kind, start, end, old_start, old_end in reversed(
        difflib.SequenceMatcher(None, ours, old, autojunk=False).get_opcodes()
    ):
        if kind != "equal":
            block = next((block for block in untouched if block.a <= start and end <= block.a + block.size), None)
            if not block:
                return None
            at, lines = block.b + start - block.a, old[old_start:old_end]
            if kind != "insert" or lines not in (theirs[at : at + len(lines)], theirs[max(at - len(lines), 0) : at]):
                theirs[at : at + end - start] = lines
    return b"".join(theirs)
