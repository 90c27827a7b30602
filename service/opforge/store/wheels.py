"""Wheels, their evidence, and the rules that move them between channels."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from operator import itemgetter
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection

from opforge.base.errors import Conflict, InvalidInput, NotFound
from opforge.base.logs import event
from opforge.catalog.targets import Fit, fit
from opforge.catalog.toolchains import CYTHON_PYTHON, STABLE_PYTHON
from opforge.model.binaries import by_age
from opforge.model.builds import BuildInfo, Evidence, Inputs, Reinstatement, Wheel, WheelDetail
from opforge.model.evidence import AuditReport, ParityReport
from opforge.store import checks
from opforge.store.schema import damage, evidence, now, reinstatements, wheels

SET_ASIDE = "(nobody)"
"""Whom a wheel is private to while it only keeps its name from being used again."""
PUBLIC = wheels.c.private_to.is_(None)
_DAMAGE = sa.select(damage.c.problem).where(damage.c.unmended == wheels.c.sha256).scalar_subquery().label("damaged")
_COLUMNS = [wheels.c[name] for name in Wheel.model_fields if name in wheels.c]
_SUMMARY = sa.select(wheels.c.seq, _DAMAGE, (~PUBLIC).label("private"), *_COLUMNS)
_BY_SHA256 = _SUMMARY.where(wheels.c.sha256 == sa.bindparam("sha256"))
_BY_INPUTS = _SUMMARY.where(wheels.c.inputs_digest == sa.bindparam("digest"))


class Listed(NamedTuple):
    """What an index says of a wheel."""

    sha256: str
    filename: str
    size: int
    metadata_sha256: str
    requires_python: str
    yanked: str | None
    created_at: datetime


class Stored(NamedTuple):
    """The files of a wheel."""

    sha256: str
    metadata_sha256: str
    source_digest: str


_IN_INDEX = {
    name: (wheels.c.target == sa.bindparam("target")) & PUBLIC & condition
    for name, condition in [
        ("candidate", wheels.c.channel != "withdrawn"),
        ("verified", wheels.c.channel == "verified"),
    ]
}
_LISTED = {
    name: sa.select(*wheels.c["seq", *Listed._fields]).where(condition, wheels.c.package == sa.bindparam("package"))
    for name, condition in _IN_INDEX.items()
}


def _distinct_packages(condition: sa.ColumnElement[bool]) -> sa.Select[Any]:
    """Hop from each name to the next in the index. DISTINCT would read an entry for every wheel."""
    lowest = sa.select(sa.func.min(wheels.c.package)).where(condition)
    names = sa.select(lowest.scalar_subquery().label("name")).cte(recursive=True)
    following = lowest.where(wheels.c.package > names.c.name).correlate(names).scalar_subquery()
    names = names.union_all(sa.select(following).where(names.c.name.is_not(None)))
    return sa.select(names.c.name).where(names.c.name.is_not(None))


_PACKAGES = {name: _distinct_packages(condition) for name, condition in _IN_INDEX.items()}


@dataclass(frozen=True)
class NewWheel:
    sha256: str
    metadata_sha256: str
    suite_sha256: str | None
    filename: str
    series: str
    revision: int
    size: int
    info: BuildInfo
    inputs: Inputs
    private_to: str | None = None


def get(connection: Connection, sha256: str, *, lock: bool = False) -> Wheel:
    query = _BY_SHA256.with_for_update() if lock else _BY_SHA256
    if row := connection.execute(query, {"sha256": sha256}).mappings().first():
        return Wheel.model_validate(row)
    raise NotFound(f"No wheel here has the SHA-256 {sha256}.")


def get_many(connection: Connection, sha256s: set[str]) -> dict[str, Wheel]:
    rows = connection.execute(_SUMMARY.where(wheels.c.sha256.in_(sha256s))).mappings().all() if sha256s else []
    return {row["sha256"]: Wheel.model_validate(row) for row in rows}


def by_inputs(connection: Connection, digest: str) -> Wheel | None:
    row = connection.execute(_BY_INPUTS, {"digest": digest}).mappings().first()
    return Wheel.model_validate(row) if row else None


def detail(connection: Connection, sha256: str) -> WheelDetail:
    wheel = get(connection, sha256)
    inputs = connection.scalar(sa.select(wheels.c.inputs).where(wheels.c.sha256 == sha256))
    rows = connection.execute(sa.select(evidence).where(evidence.c.wheel == sha256).order_by(evidence.c.seq))
    found = [Evidence.model_validate(row) for row in rows.mappings()]
    rows = connection.execute(sa.select(reinstatements).where(reinstatements.c.wheel == sha256).order_by("seq"))
    pardons = [Reinstatement.model_validate(row) for row in rows.mappings()]
    return WheelDetail(**dict(wheel), inputs=Inputs.model_validate(inputs), evidence=found, reinstatements=pardons)


def page(
    connection: Connection, /, limit: int, before: int | None = None, **filters: str | None
) -> tuple[list[Wheel], int | None]:
    """Return the newest public wheels, and the `before` of the next page."""
    query = _SUMMARY.where(PUBLIC, *(wheels.c[name] == value for name, value in filters.items() if value is not None))
    query = query.where(wheels.c.seq < before) if before else query
    rows = connection.execute(query.order_by(wheels.c.seq.desc()).limit(limit + 1)).mappings().all()
    return [Wheel.model_validate(row) for row in rows[:limit]], rows[limit - 1]["seq"] if len(rows) > limit else None


def newest(connection: Connection, package: str, target: str) -> Wheel | None:
    seq = sa.select(sa.func.max(wheels.c.seq)).where(PUBLIC, wheels.c.target == target, wheels.c.package == package)
    row = connection.execute(_SUMMARY.where(wheels.c.seq == seq.scalar_subquery())).mappings().first()
    return Wheel.model_validate(row) if row else None


def listed(connection: Connection, channel: str, target: str, package: str) -> list[Listed]:
    rows = connection.execute(_LISTED[channel], {"target": target, "package": package})
    return [Listed(*row[1:]) for row in sorted(rows, key=itemgetter(0))]


def listed_packages(connection: Connection, channel: str, target: str) -> Sequence[str]:
    return connection.scalars(_PACKAGES[channel], {"target": target}).all()


def count_by_channel(connection: Connection) -> dict[str, int]:
    counts = sa.select(wheels.c.channel, sa.func.count()).where(PUBLIC).group_by(wheels.c.channel)
    return dict(connection.execute(counts).all())


def stored_files(connection: Connection) -> Sequence[Stored]:
    return [Stored(*row) for row in connection.execute(sa.select(*wheels.c[Stored._fields]).order_by(wheels.c.seq))]


def next_revision(connection: Connection, series: str) -> int:
    return 1 + (connection.scalar(sa.select(sa.func.max(wheels.c.revision)).where(_competes_with(series))) or 0)


def revision(connection: Connection, sha256: str) -> int:
    return int(connection.execute(sa.select(wheels.c.revision).where(wheels.c.sha256 == sha256)).scalar_one())


def is_superseded(connection: Connection, sha256: str) -> bool:
    """Whether installers would take a later revision. A yanked wheel is not: a new revision would undo the yank.

    Nor is a private one, which no installer sees.
    """
    if not has_successor(connection, sha256):
        return False
    wheel = get(connection, sha256)
    return wheel.yanked is None and not wheel.private


def has_successor(connection: Connection, sha256: str) -> bool:
    own = connection.execute(sa.select(*wheels.c["series", "revision"]).where(wheels.c.sha256 == sha256)).one()
    later = sa.select(wheels.c.seq).where(_competes_with(own.series), wheels.c.revision > own.revision)
    return connection.scalar(later.where(wheels.c.withdrawn.is_(None), wheels.c.yanked.is_(None)).limit(1)) is not None


def competing(series: str) -> set[str]:
    """A recipe that gains or loses a Cython module changes its wheel's tag, and pip still chooses among them all."""
    tags = [f"-cp{python.replace('.', '')}-abi3-" for python in (STABLE_PYTHON, CYTHON_PYTHON)]
    return {series, *(re.sub(r"-cp\d+-abi3-", tag, series) for tag in tags)}


def _competes_with(series: str) -> sa.ColumnElement[bool]:
    return wheels.c.series.in_(competing(series))


def publish(
    connection: Connection,
    new: NewWheel,
    reports: Sequence[AuditReport | ParityReport],
    by: str,
    lost: str | None = None,
) -> Wheel:
    """Unique indexes refuse a second wheel of the same name, or of inputs that a wheel on offer answers for.

    `lost` names a damaged wheel whose place this one takes.
    """
    former = by_inputs(connection, new.inputs.digest)
    if former and not former.withdrawn and is_superseded(connection, former.sha256):
        _give_way(connection, former.sha256)
    yanked = lose(connection, lost, f"{new.filename} takes its place").yanked if lost else None
    info = new.info
    passed = any(isinstance(report, ParityReport) and report.verdict == "passed" for report in reports)
    values = vars(new) | {"info": info.model_dump(), "inputs": new.inputs.model_dump(), "verified_for": []}
    values |= {"requires_python": info.requires_python, "yanked": yanked}
    values |= {"inputs_digest": new.inputs.digest, "source_digest": new.inputs.source_digest}
    values |= {"channel": "verified" if passed and info.backend == "cpu" else "candidate"}
    connection.execute(wheels.insert().values(**values, package=info.package, target=info.target))
    for report in reports:
        _add_evidence(connection, report, by, handed_in=False)
    for architecture in info.architectures if new.suite_sha256 and not new.private_to else []:
        checks.add(connection, new.sha256, Fit("native", architecture))
    return get(connection, new.sha256)


def set_aside(connection: Connection, new: NewWheel, reason: str) -> None:
    """It is private as well as withdrawn, so that an export which still holds it does not give it up."""
    publish(connection, replace(new, private_to=SET_ASIDE), [], "")
    withdraw(connection, new.sha256, reason)


def add_parity(connection: Connection, report: ParityReport, *, by: str, handed_in: bool = False) -> Wheel:
    wheel = get(connection, report.wheel_sha256, lock=True)
    code = _code_that_ran(wheel, report)
    _add_evidence(connection, report, by, handed_in)
    if report.verdict == "wrong":
        return withdraw(connection, wheel.sha256, report.reason)
    if report.verdict == "passed" and code and report.card and not wheel.withdrawn:
        checks.remove(connection, wheel.sha256, code if code.mode == "native" else Fit("ptx", report.card))
        if code.mode == "native":
            verified = sorted({*wheel.verified_for, code.architecture}, key=by_age)
            channel = "verified" if set(verified) == set(wheel.info.architectures) else "candidate"
            return _update(connection, wheel.sha256, verified_for=verified, channel=channel)
    if report.verdict == "passed" and wheel.info.backend == "cpu" and not wheel.withdrawn:
        return _update(connection, wheel.sha256, channel="verified")
    return wheel


def request_parity(connection: Connection, sha256: str, card: str) -> Fit:
    """Ask for a run on a card of that architecture, and return the code that it will run."""
    wheel = get(connection, sha256, lock=True)
    if wheel.private:
        raise Conflict(f"{wheel.filename} is private, and workers run only published wheels on their cards.")
    if wheel.withdrawn or not wheel.suite_sha256:
        raise Conflict(f"{wheel.filename} {'is withdrawn' if wheel.withdrawn else 'has no parity suite'}.")
    if not (code := fit(card, wheel.info.architectures, wheel.info.ptx)):
        raise Conflict(f"A {card} card cannot run {wheel.filename}.")
    checks.add(connection, sha256, code if code.mode == "native" else Fit("ptx", card))
    return code


def withdraw(connection: Connection, sha256: str, reason: str) -> Wheel:
    """A wheel that is withdrawn already gains the reason."""
    earlier = get(connection, sha256, lock=True).withdrawn
    if earlier:
        reason = earlier if f"; {reason}; " in f"; {earlier}; " else f"{earlier}; {reason}"
    checks.remove(connection, sha256)
    return _update(connection, sha256, channel="withdrawn", withdrawn=reason, withdrawn_at=now(), verified_for=[])


def reinstate(connection: Connection, sha256: str, reason: str, by: str) -> Wheel:
    """Offer a withdrawn wheel again. That is no evidence: code whose last run was wrong has to pass anew."""
    aside = wheels.update().where(wheels.c.sha256 == sha256, wheels.c.private_to == SET_ASIDE)
    connection.execute(aside.values(private_to=None))
    wheel = get(connection, sha256, lock=True)
    if not wheel.withdrawn:
        raise Conflict(f"{wheel.filename} is not withdrawn.")
    whole = detail(connection, sha256)
    answering = by_inputs(connection, whole.inputs.digest)
    if wheel.damaged and not (answering and answering.sha256 == sha256):
        raise Conflict(f"The file of {wheel.filename} is lost. Restore it first: `opforge check --repair --from DIR`.")
    connection.execute(reinstatements.insert().values(wheel=sha256, withdrawn=wheel.withdrawn, reason=reason, by=by))
    passed = _still_passed(whole)
    owed = set(wheel.info.architectures or ["cpu"]) - passed
    for architecture in sorted(owed - {"cpu"}) if wheel.suite_sha256 and not wheel.private else []:
        checks.add(connection, sha256, Fit("native", architecture))
    verified = sorted(passed - {"cpu"}, key=by_age)
    channel = "candidate" if owed else "verified"
    return _update(connection, sha256, channel=channel, withdrawn=None, withdrawn_at=None, verified_for=verified)


def _still_passed(wheel: WheelDetail) -> set[str]:
    """The code, by architecture or as `cpu`, that has passed natively and has not been wrong since."""
    passed: set[str] = set()
    for report in (each.report for each in wheel.evidence if isinstance(each.report, ParityReport)):
        code = report.architecture if report.card else None
        if report.verdict == "wrong":
            passed = passed - {code} if code else set()
        elif report.verdict == "passed" and report.mode != "ptx":
            passed.add(code or "cpu")
    return passed


def lose(connection: Connection, sha256: str, sequel: str) -> Wheel:
    """Withdraw a damaged wheel whose bytes cannot be made again. Its inputs did no wrong, so they can be built."""
    wheel = get(connection, sha256, lock=True)
    if wheel.withdrawn or not wheel.damaged:
        raise Conflict(f"{wheel.filename} has been mended or withdrawn meanwhile.")
    event("wheel lost", logging.WARNING, wheel=wheel.filename, sha256=sha256)
    _give_way(connection, sha256)
    return withdraw(connection, sha256, f"its file was damaged, and a rebuild gave other bytes: {sequel}")


def _give_way(connection: Connection, sha256: str) -> None:
    numbered = wheels.c.inputs_digest + "." + sa.cast(wheels.c.revision, sa.Text)
    _update(connection, sha256, inputs_digest=numbered)


def yank(connection: Connection, sha256: str, reason: str | None) -> Wheel:
    return _update(connection, sha256, yanked=reason)


def _code_that_ran(wheel: Wheel, report: ParityReport) -> Fit | None:
    """Work it out from the card, and refuse a report that says otherwise."""
    if (report.suite_sha256, report.of_a_library) != (wheel.suite_sha256, bool(wheel.info.library)):
        raise InvalidInput(f"The report is for another suite than the one stored with {wheel.filename}.")
    code = fit(report.card, wheel.info.architectures, wheel.info.ptx) if report.card else None
    claimed = (report.mode, report.architecture)
    if report.card and report.verdict != "inconclusive" and (not code or (code.mode, code.architecture) != claimed):
        raise InvalidInput(f"A {report.card} card does not run the code of {wheel.filename} that the report names.")
    return code


def _update(connection: Connection, sha256: str, **values: Any) -> Wheel:
    connection.execute(wheels.update().where(wheels.c.sha256 == sha256).values(**values))
    return get(connection, sha256)


def _add_evidence(connection: Connection, report: AuditReport | ParityReport, by: str, handed_in: bool) -> None:
    values = {"wheel": report.wheel_sha256, "report": report.model_dump(), "by": by, "handed_in": handed_in}
    connection.execute(evidence.insert().values(values))
