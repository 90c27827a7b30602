"""Weighs the evidence. Statements and code leave a range of releases, and the dates choose among those."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date, timedelta

from packaging.version import Version

from opforge.base.errors import InvalidInput
from opforge.project.age import PACKAGES, Age, Basis, Estimate, Given, Package, Reason
from opforge.project.age.clues import NEWEST, OLDEST, Clue, Span, around, common
from opforge.project.age.dates import Dates, Period, last_changed, read_dates, when_written
from opforge.project.age.kept import AGE_FILE, Kept, changed, read_kept, with_files
from opforge.project.age.python import THREE, python_clues
from opforge.project.age.releases import FIRST_WITHOUT, HORIZON, RECENT, RELEASES, following, period
from opforge.project.age.statements import is_manual, statements
from opforge.project.age.usage import headers_in_use, names_in_use, releases_tested_for
from opforge.tree.snapshot import Snapshot

_UPTAKE = timedelta(days=30)
"""Nobody writes for a release in its first days."""
_MANY_RELEASES = 4
_TODAY = Period(date.max, date.max)


def age_of(snapshot: Snapshot, given: Given | None = None) -> Age:
    """What has been kept holds, unless the user corrects it."""
    kept, given = read_kept(snapshot), given or {}
    if not kept:
        return estimate(snapshot, read_dates(snapshot), given)
    return with_files(_corrected(kept, snapshot, given) if given else kept.written_for, kept, snapshot)


def survives(age: Age, snapshot: Snapshot, changes: Mapping[str, bytes]) -> bool:
    """Whether a clone of the changed project would be given the same versions. It would not have the files' times."""
    later = estimate(snapshot.changed(changes), replace(read_dates(snapshot), modified=None), {})
    return all((later.of(x).best, later.of(x).disputed) == (age.of(x).best, age.of(x).disputed) for x in PACKAGES)


def _corrected(kept: Kept, snapshot: Snapshot, given: Given) -> Age:
    earlier = kept.written_for
    settled = {x: best for x in PACKAGES if (best := earlier.of(x).best) and not earlier.of(x).disputed}
    follows_torch = {x for x in PACKAGES if all(r.basis in (Basis.IMPLIED, Basis.DATES) for r in earlier.of(x).reasons)}
    stays = {x: best for x, best in settled.items() if x not in given and not ("torch" in given and x in follows_torch)}
    age = estimate(snapshot, read_dates(snapshot), stays | given).model_copy(update={x: earlier.of(x) for x in stays})
    for package, number in given.items():
        was_older = earlier.predates(package, min(number, "3", key=Version) if package == "python" else number)
        if was_older and changed(kept, snapshot):
            raise InvalidInput(
                f"This code has been mended for {package} {earlier.of(package).best}, as {AGE_FILE} says. Take that "
                "back first, with `opforge revive --undo` or with git, and then give --written-for again."
            )
    return age


def estimate(snapshot: Snapshot, dates: Dates, given: Given, *, is_library: bool = False) -> Age:
    """A project that tests for several releases of torch is taken for a library in any case."""
    code = {path: data for path, data in snapshot.files.items() if path.endswith(".py")}
    written = when_written(dates, snapshot.files)
    clues = _without_outdated([*statements(snapshot.files), *names_in_use(code)], written)
    tested, released = [*releases_tested_for(code)], last_changed(dates, snapshot.files)
    if is_library or (released and len({clue.span for clue in tested}) >= _MANY_RELEASES):
        clues, written = _of_a_library([*clues, *tested]), released or _TODAY
    clues += [clue for clue in headers_in_use(snapshot.files) if clue.span & _left("torch", clues)]
    said, clues = [x for x in clues if x.package == "python"], [x for x in clues if x.package != "python"]
    clues += python_clues(said, code, is_too_late=_left("torch", clues).since >= Version("1.5"))
    clues = [*(clue for clue in clues if clue.package not in given), *_given(given)]
    if _follows_the_releases(clues, written):
        clues = [clue for clue in clues if not (clue.span.is_closed and clue.package.startswith("torch"))]
        sign = f"was kept up into {RECENT.year}" if written and written.is_kept_up else "needs torch 2 or later"
        says = f"it {sign}, and no requirement pins one release of torch"
        written = Period(date.max, date.max, (Reason(basis=Basis.DATES, says=says),))
    else:
        clues += _implied(clues)
    when = written or _by_releases(clues)
    torch = _doubted(_estimate("torch", clues, when), clues, when)
    if any(clue.package == "torch" for clue in clues):
        when, clues = _in_the_days_of(torch, when), _beside(torch, clues)
    if written:
        clues = [clue for clue in clues if clue.package == "python" or not _was_raised(clue, when.last)]
    others = {package: _estimate(package, clues, when) for package in PACKAGES if package != "torch"}
    return Age.model_validate({"torch": torch, **others})


def _of_a_library(clues: list[Clue]) -> list[Clue]:
    """It served all releases up to its own day, so it gets no meaning that the newest of them lacked.

    The versions in its manuals and Dockerfiles are only examples, and a name that went is in a branch for old releases.
    """
    clues = [clue for clue in clues if not (clue.reason.basis is Basis.CODE and clue.span.is_closed)]
    is_example = [clue.span.since >= THREE if clue.package == "python" else _is_an_example(clue) for clue in clues]
    return [replace(x, span=Span(x.span.since)) if opens else x for x, opens in zip(clues, is_example, strict=True)]


def _is_an_example(clue: Clue) -> bool:
    return is_manual(path := clue.reason.path or "") or "docker" in path.lower()


def _without_outdated(clues: list[Clue], written: Period | None) -> list[Clue]:
    """Manuals keep their old sentences. One yields to a stated minimum or to the code, if the dates bear that out."""

    def overrules(other: Clue, clue: Clue) -> bool:
        if other.package != clue.package or other.span & clue.span:
            return False
        if not written or written.last >= HORIZON:
            return False
        if other.span.is_closed:
            return other.reason.basis is Basis.CODE and written.first < period(other.package, other.span.before)[1]
        return period(other.package, other.span.since)[0] <= written.last + timedelta(days=365)

    return [x for x in clues if not (is_manual(x.reason.path or "") and any(overrules(other, x) for other in clues))]


def _follows_the_releases(clues: list[Clue], written: Period | None) -> bool:
    """Such a project lists the releases that it has tested, and may rule out the next one until it has."""
    own = [clue for clue in clues if clue.package == "torch"]
    closed = [clue for clue in own if clue.span.is_closed]
    binding = [x for x in closed if not _is_an_example(x)]
    if any(_names_a_release(x) or period("torch", x.span.before)[0] < RECENT for x in binding):
        return False
    has_range = any(x.reason.basis is Basis.DECLARED and not _names_a_release(x) for x in own)
    is_recent = _left("torch", own).since >= Version("2") and (not written or written.last >= RECENT)
    is_vouched = not any(x.reason.basis is Basis.GIVEN for x in clues) and (has_range or not closed)
    return is_vouched and (is_recent or bool(written and written.is_kept_up))


def _was_raised(clue: Clue, day: date) -> bool:
    """Whether it pins a release from long after that day, as bots do to projects that nobody works on."""
    is_pin = clue.reason.basis is Basis.DECLARED and clue.span.since > OLDEST
    return is_pin and period(clue.package, clue.span.since)[0] - day > timedelta(days=365)


def _doubted(torch: Estimate, clues: list[Clue], when: Period) -> Estimate:
    """Nobody adapted the code to a torch that came out after its last change, but somebody may have run it there."""
    own = [clue for clue in clues if clue.package == "torch"]
    left = [clue for clue in own if not _was_raised(clue, when.untouched_since)]
    if left == own or not (then := _estimate("torch", left, when).best) or not torch.best or then == torch.best:
        return torch
    oldest = min(then, *(torch.disputed or [torch.best]), key=Version)
    reasons = tuple(dict.fromkeys([*torch.reasons, *when.reasons]))
    return Estimate(best=torch.best, disputed=(oldest, (torch.disputed or [torch.best])[-1]), reasons=reasons)


def _beside(torch: Estimate, clues: list[Clue]) -> list[Clue]:
    """A line that installs another torch says nothing of what went with this one."""
    others = [x for x in clues if x.package == "torch" and torch.best and Version(torch.best) not in x.span]
    lines = {(x.reason.path, x.reason.line) for x in others if x.reason.basis is Basis.DECLARED and not torch.disputed}
    return [x for x in clues if x.package == "python" or (x.reason.path, x.reason.line) not in lines]


def _given(given: Given) -> Iterator[Clue]:
    for package, number in given.items():
        reason = Reason(basis=Basis.GIVEN, says=f"--written-for {package}=={number}")
        yield Clue(package, Span(Version(number), following(Version(number))), reason)


def _implied(clues: Sequence[Clue]) -> Iterator[Clue]:
    python, vision = _left("python", clues), _left("torchvision", clues)
    stated = {clue.package for clue in clues if clue.span.is_closed and clue.reason.basis is not Basis.CODE}
    limits = next((x for x in FIRST_WITHOUT if python and python.before <= max(following(Version(x)), THREE)), None)
    for package, release in FIRST_WITHOUT[limits].items() if limits else ():
        span = Span(before=Version(release))
        if package not in stated and _left(package, clues) & span:
            says = f"{package} {release} no longer ran on Python {limits}"
            yield Clue(package, span, Reason(basis=Basis.IMPLIED, says=says))
    if vision and "torchvision" in stated and "torch" not in stated:
        first, last = period("torchvision", vision.since)[0], period("torchvision", _newest("torchvision", vision))[1]
        days = RELEASES["torch"].items()
        since = max((release for release, day in days if day <= first), default=OLDEST)
        span = Span(since, min((release for release, day in days if day >= last), default=NEWEST))
        if _left("torch", clues) & span:
            yield Clue("torch", span, Reason(basis=Basis.IMPLIED, says=f"it went with torchvision {vision.since}"))


def _spans(package: Package, clues: Sequence[Clue]) -> list[Span]:
    """The versions that one file names are alternatives, on each of which the code ran.

    So are those of all files, if the project says "or later" of them, and so are those of its Dockerfiles.
    """
    own = [clue for clue in clues if clue.package == package]
    declared = [clue for clue in own if clue.reason.basis is Basis.DECLARED]
    is_open = any(not x.span.is_closed and all(x.span & other.span for other in declared) for x in declared)
    groups = defaultdict(list)
    for clue in declared:
        path = (clue.reason.path or "").lower()
        groups["" if is_open else "docker" if "docker" in path else path].append(clue.span)
    stated = [around([x for x in spans if x.is_closed] or [common(spans)]) for spans in groups.values()]
    return [*stated, *(clue.span for clue in own if clue not in declared)]


def _left(package: Package, clues: Sequence[Clue]) -> Span:
    return common(_spans(package, clues))


def _by_releases(clues: Sequence[Clue]) -> Period:
    """With no dates, the versions say when. A lower limit alone leaves all the time since, unless it is recent."""
    torch = _left("torch", clues)
    if torch.is_closed or OLDEST < torch.since < Version("2"):
        is_said = any(x.package == "torch" and x.reason.basis is not Basis.CODE for x in clues)
        return Period(date.min, date.max) if is_said or torch.is_closed else _TODAY
    pins = [clue for clue in clues if clue.span.is_closed and clue.span.since > OLDEST and clue.package != "python"]
    if not pins or torch.since > OLDEST:
        return _TODAY
    first = max(period(clue.package, clue.span.since)[0] for clue in pins)
    return Period(first, first + timedelta(days=730), (Reason(basis=Basis.IMPLIED, says="of the days of its pins"),))


def _in_the_days_of(torch: Estimate, when: Period) -> Period:
    """The other packages are those that were current beside that torch."""

    def nearest(day: date, version: str | None) -> date:
        first, last = period("torch", Version(version)) if version else (HORIZON, date.max)
        return min(max(day, first + _UPTAKE), last)

    oldest, newest = torch.disputed or (torch.best, torch.best)
    first = nearest(when.first, oldest)
    last = nearest(when.last, newest) if torch.disputed else first
    if (first, last) == (when.first, when.last):
        return when
    return Period(first, last, (Reason(basis=Basis.IMPLIED, says="of the same days as its torch"),))


def _estimate(package: Package, clues: Sequence[Clue], when: Period) -> Estimate:
    by_kind = {(x.span, x.reason.basis): x.reason for x in reversed(clues) if x.package == package}
    reasons = tuple(dict.fromkeys(reversed(by_kind.values())))
    span = _left(package, clues)
    if not span:
        oldest = _newest(package, around(x for x in _spans(package, clues) if x.before == span.before))
        newest = str(_candidates(package, Span(span.since))[0])
        return Estimate(best=newest, disputed=(str(oldest), newest), reasons=reasons)
    if package == "python" and span.before > THREE:
        span &= Span(THREE)  # no date speaks for Python 2
    first, last = (_current(package, span, day) for day in (when.first, when.last))
    is_settled = first == last or any(clue.package == package and _names_a_release(clue) for clue in clues)
    is_free = not span.is_closed or len(_candidates(package, span)) > 1
    # Most code is from the later days of a range, and an early release would lend it meanings that it never had.
    is_undated = when.first == date.min and span.is_closed and (span.since == OLDEST or not is_settled)
    best = last if is_undated else first
    return Estimate(
        best=str(best) if best else None,
        since=str(span.since) if reasons and span.since > OLDEST else None,
        before=str(span.before) if span.is_closed else None,
        disputed=None if is_settled else (str(first), str(last or following(max(RELEASES[package])))),
        reasons=(*reasons, *(when.reasons if is_free else ())),
    )


def _names_a_release(clue: Clue) -> bool:
    if clue.reason.basis is Basis.IMPLIED:
        return clue.span.since > OLDEST
    return clue.span.is_closed and (clue.package == "python" or len(_candidates(clue.package, clue.span)) <= 2)


def _candidates(package: Package, span: Span) -> list[Version]:
    listed = [release for release in RELEASES[package] if release in span]
    is_named = len(span.since.release) > 1 or not listed
    return sorted({*listed, *([span.since] if is_named else [])})


def _newest(package: Package, span: Span) -> Version:
    return _candidates(package, span)[-1]


def _current(package: Package, span: Span, day: date) -> Version | None:
    """The release in that span which is nearest to the one of that day. None for today's."""
    if day >= HORIZON and not span.is_closed:
        return None
    candidates = _candidates(package, span)
    return max((x for x in candidates if period(package, x)[0] + _UPTAKE <= day), default=candidates[0])
