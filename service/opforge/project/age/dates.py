"""When a project's code was written."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

from opforge.project.age import Basis, Reason
from opforge.project.age.releases import HORIZON, RECENT
from opforge.tree import git
from opforge.tree.git import Commit
from opforge.tree.snapshot import Snapshot

_CODE = (".py", ".pyx", ".cu", ".cpp")
_BEFORE_TORCH = date(2016, 1, 1)
"""An archive or an image may give its files any early day."""
_PAUSE = timedelta(days=180)
_MANY_COMMITS = 15
_YEAR = re.compile(rb"(?i)(?:copyright[^\n\d]{0,20}(?:20\d\d *[-,] *)*|\byear *= *[{\"]?)(20[12]\d)\b")


@dataclass(frozen=True)
class Dates:
    commits: Sequence[Commit] = ()
    """Those that changed code, oldest first."""
    is_shallow: bool = False
    modified: date | None = None
    """Without a history: the middle one of the files' own times, which an archive keeps."""


@dataclass(frozen=True)
class Period:
    """The code was written on some day of it."""

    first: date
    last: date
    reasons: tuple[Reason, ...] = ()
    untouched_since: date = date.max
    """No code was committed after this day."""
    is_kept_up: bool = False


def read_dates(snapshot: Snapshot) -> Dates:
    code = [name for name in snapshot.files if name.endswith(_CODE)]
    commits = git.history(snapshot.root, _CODE)
    known = {name for commit in commits for name in commit.added}
    # A project may have been unpacked inside another repository, whose history is not its own.
    if commits and ((snapshot.root / ".git").exists() or len(known.intersection(code)) * 2 >= len(code)):
        return Dates(commits, git.is_shallow(snapshot.root), _middle_time(snapshot, code))
    return Dates(modified=_middle_time(snapshot, code))


def _middle_time(snapshot: Snapshot, names: list[str]) -> date | None:
    days = []
    for name in names:
        with suppress(OSError, ValueError, OverflowError):
            days.append(datetime.fromtimestamp((snapshot.root / name).stat().st_mtime, UTC).date())
    return sorted(days)[(len(days) - 1) // 2] if days else None


def when_written(dates: Dates, files: Mapping[str, bytes]) -> Period | None:
    """None if nothing dates it. The day of a copy, of a shallow clone or of an import into git is only a limit."""
    work = _last_real_work(dates.commits, files) if dates.commits else []
    limits = [(done := _most_done(work), _share_by(done, dates.commits))] if work else []
    if dates.modified and dates.modified > _BEFORE_TORCH:
        limits.append((dates.modified, "at least half of its code files were last changed by"))
    day, says = min(limits, default=(date.max, ""))
    reasons = (Reason(basis=Basis.DATES, says=f"{says} {day:%B %Y}"),) if day < HORIZON or len(work) > 1 else ()
    is_only_a_limit = not work or dates.is_shallow or (day >= HORIZON and len(work) < _MANY_COMMITS)
    if is_only_a_limit and (named := max(_years(files), key=lambda each: each[0], default=None)):
        year, reason = named
        if day.year > year + 2:
            return Period(date(year, 7, 1), day, (reason, *reasons))
    latest = dates.commits[-1].day if dates.commits else date.max
    is_kept_up = len(work) >= _MANY_COMMITS and work[-1].day >= RECENT
    return Period(day, day, reasons, latest, is_kept_up) if day < HORIZON or work else None


def last_changed(dates: Dates, files: Mapping[str, bytes]) -> Period | None:
    """The day of a release: that of its last real work, or of its archive. None for a fresh copy with no history."""
    days = [_last_real_work(dates.commits, files)[-1].day] if dates.commits else []
    days += [dates.modified] if dates.modified and _BEFORE_TORCH < dates.modified < HORIZON else []
    if not days:
        return None
    says = f"it served many releases, up to those of {min(days):%B %Y}"
    return Period(min(days), min(days), (Reason(basis=Basis.DATES, says=says),))


def _last_real_work(commits: Sequence[Commit], files: Mapping[str, bytes]) -> list[Commit]:
    """A few fixes after a long pause, or the commit of a revival, do not make a project young."""
    spells: list[list[Commit]] = []
    for commit in commits:
        if not spells or commit.day - spells[-1][-1].day > _PAUSE:
            spells.append([])
        spells[-1].append(commit)
    size = sum(name.endswith(_CODE) for name in files)
    for spell in reversed(spells[1:]):
        added = {name for commit in spell for name in commit.added if name in files}
        if len(spell) >= _MANY_COMMITS or len(added) * 2 > size:
            return spell
    return spells[0]


def _most_done(work: Sequence[Commit]) -> date:
    """The day by which four fifths of the last two years' changes were made."""
    recent = [commit for commit in work if work[-1].day - commit.day < timedelta(days=730)]
    days = [commit.day for commit in recent for _ in range(min(commit.files, 20))]
    return days[len(days) * 4 // 5]


def _share_by(day: date, commits: Sequence[Commit]) -> str:
    """A reason names only the month, so all of that month counts."""
    count = sum(commit.day.replace(day=1) <= day for commit in commits)
    share = "all the" if count == len(commits) else f"{count} of the {len(commits)}"
    return f"{share} commits to code in this clone were made by"


def _years(files: Mapping[str, bytes]) -> Iterator[tuple[int, Reason]]:
    """Those of the copyright and the citations at the project's top."""
    for path, data in files.items():
        if re.match(r"(?i)(?:readme|licen[cs]e|copying)[^/]*$", path):
            for found in _YEAR.finditer(data):
                year, line = int(found[1]), data.count(b"\n", 0, found.start()) + 1
                says = f"the last year of a copyright or a citation is {year}"
                yield year, Reason(basis=Basis.DATES, says=says, path=path, line=line)
