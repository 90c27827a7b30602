"""Jobs, as workers see them. Whoever claims an attempt gets a lease, and no write counts without the current one.

The active jobs that make a wheel of one name form a *line*, in the order in which they were asked for. Only its head
may run. So the highest revision is that of the latest request, and no worker waits for an identical job.
"""

import secrets
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection

from opforge.base.errors import NotFound, Stopped
from opforge.engines.base import Capability
from opforge.model.builds import ACTIVE, State
from opforge.model.libraries import ReleaseOrder
from opforge.store.builds import as_order
from opforge.store.schema import builds, clock, deployments, jobs, now

_ACTIVE = jobs.c.state.in_(ACTIVE)


@dataclass(frozen=True)
class Attempt:
    build: str
    target: str
    number: int


@dataclass(frozen=True)
class Head:
    """A queued attempt that may begin now."""

    attempt: Attempt
    seq: int
    needs: Capability
    priority: int
    """The highest in its line, as those behind it wait for it."""


@dataclass(frozen=True)
class Claim:
    attempt: Attempt
    lease: str
    seq: int
    series: str
    inputs_digest: str
    source_digest: str
    uploaded: bool
    torch: str | None
    python: str | None
    uploader: str | None
    private: bool
    release: ReleaseOrder | None


def lock_lines(connection: Connection) -> None:
    """Until the transaction ends. Otherwise a job could join a line just as its head leaves, unseen by either."""
    connection.execute(sa.select(deployments.c.id).with_for_update())


def _heads_where(*conditions: sa.ColumnElement[bool]) -> sa.Executable:
    lines = (
        sa.select(sa.func.min(jobs.c.seq).label("seq"), sa.func.max(builds.c.priority).label("priority"))
        .join_from(jobs, builds)
        .where(_ACTIVE, *conditions)
        .group_by(jobs.c.series)
        .subquery()
    )
    query = sa.select(*jobs.c["build", "target", "attempt", "seq", "needs", "state", "not_before"], lines.c.priority)
    return query.join_from(lines, jobs, jobs.c.seq == lines.c.seq)


_ALL_HEADS, _HEADS = _heads_where(), _heads_where(jobs.c.series.in_(sa.bindparam("series")))
"""Made once, as making such a query takes longer than running it."""


def heads(connection: Connection, series: Collection[str] | None = None) -> set[Head]:
    rows = connection.execute(_ALL_HEADS) if series is None else connection.execute(_HEADS, {"series": list(series)})
    return {
        Head(Attempt(row.build, row.target, row.attempt), row.seq, row.needs, row.priority)
        for row in rows.all()
        if row.state == "queued" and (not row.not_before or row.not_before <= clock(connection))
    }


def series_of(connection: Connection, build: str) -> set[str]:
    return set(connection.scalars(sa.select(jobs.c.series).where(jobs.c.build == build, _ACTIVE)))


def has_line(connection: Connection, series: str) -> bool:
    return connection.scalar(sa.select(jobs.c.seq).where(_ACTIVE, jobs.c.series == series).limit(1)) is not None


def is_followed(connection: Connection, held: Claim) -> bool:
    """Whether a job with other inputs waits behind this one."""
    behind = sa.select(jobs.c.seq).where(_ACTIVE, jobs.c.series == held.series)
    return connection.scalar(behind.where(jobs.c.inputs_digest != held.inputs_digest).limit(1)) is not None


def claim(connection: Connection, attempt: Attempt, worker: str) -> Claim | None:
    """A worker may claim again what it holds, as it cannot know whether an interrupted commit went through."""
    free = (jobs.c.state == "queued") | ((jobs.c.state == "running") & (jobs.c.worker == worker))
    lease = secrets.token_hex(16)
    values = {"state": "running", "worker": worker, "lease": lease, "steps": []}
    if not connection.execute(jobs.update().where(_is(attempt), free).values(values)).rowcount:
        return None
    asked = builds.c["source_digest", "uploaded", "torch", "python", "uploader", "private", "release"]
    facts = (*jobs.c["seq", "series", "inputs_digest"], *asked)
    row = connection.execute(sa.select(*facts).join(builds).where(_is(attempt))).one()
    return replace(Claim(attempt, lease, *row), release=as_order(row.release))


def standing(connection: Connection, build: str, target: str) -> tuple[State, str | None]:
    """Return a job's state and lease."""
    query = sa.select(jobs.c.state, jobs.c.lease).where(jobs.c.build == build, jobs.c.target == target)
    if row := connection.execute(query).first():
        return row.state, row.lease
    raise NotFound(f"There is no job for {target!r} in a build {build!r}.")


def update(connection: Connection, /, held: Claim, **values: Any) -> None:
    if not connection.execute(jobs.update().where(jobs.c.seq == held.seq, jobs.c.lease == held.lease), values).rowcount:
        raise Stopped("The job was cancelled, or has passed to another worker.")


def finish(connection: Connection, /, held: Claim, state: State, **values: Any) -> None:
    update(connection, held, state=state, lease=None, finished_at=now(), **values)


def share_wheel(connection: Connection, held: Claim, wheel: str) -> None:
    """End the identical jobs that are next in line."""
    line = (jobs.c.state == "queued") & (jobs.c.series == held.series)
    other = connection.scalar(
        sa.select(sa.func.min(jobs.c.seq)).where(line, jobs.c.inputs_digest != held.inputs_digest)
    )
    twins = jobs.update().where(line, jobs.c.seq < other if other else sa.true())
    connection.execute(twins.values(state="succeeded", wheel=wheel, reused=True, finished_at=now()))


def active(connection: Connection) -> set[Attempt]:
    return {
        Attempt(*row) for row in connection.execute(sa.select(*jobs.c["build", "target", "attempt"]).where(_ACTIVE))
    }


def running(connection: Connection) -> dict[Attempt, str]:
    """Return the attempts that are under way, each with its worker."""
    query = sa.select(*jobs.c["build", "target", "attempt", "worker"]).where(jobs.c.state == "running")
    return {Attempt(build, target, number): worker for build, target, number, worker in connection.execute(query)}


def next_attempt(connection: Connection, attempt: Attempt, limit: int | None, why: str, rest: float) -> None:
    """Void an attempt. With a `limit`, the job itself may have been the cause, so it counts towards that."""
    current = _is(attempt) & _ACTIVE
    if (failures := connection.scalar(sa.select(jobs.c.failures).where(current))) is None:
        return
    failures += bool(limit)
    values: dict[str, Any] = {"state": "queued", "attempt": attempt.number + 1, "steps": [], "setback": why or None}
    values["not_before"] = clock(connection) + timedelta(seconds=rest) if rest else None
    if limit and failures >= limit:
        values = {"state": "failed", "finished_at": now(), "error": f"Gave up after {failures} attempts. {why}"}
    connection.execute(jobs.update().where(current).values(**values, failures=failures, worker=None, lease=None))


def _is(attempt: Attempt) -> sa.ColumnElement[bool]:
    return (jobs.c.build == attempt.build) & (jobs.c.target == attempt.target) & (jobs.c.attempt == attempt.number)
