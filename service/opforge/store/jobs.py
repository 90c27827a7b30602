"""Jobs, as workers see them. Whoever claims an attempt gets a lease, and no write counts without the current one."""

import secrets
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection

from opforge.errors import NotFound, Stopped
from opforge.records import ACTIVE, State
from opforge.store.schema import builds, jobs, now


@dataclass(frozen=True)
class Attempt:
    build: str
    target: str
    number: int


@dataclass(frozen=True)
class Claim:
    attempt: Attempt
    lease: str
    seq: int
    inputs_digest: str
    source_digest: str
    uploaded: bool
    torch: str | None
    python: str | None


def claim(connection: Connection, attempt: Attempt, worker: str) -> Claim | None:
    """A worker may claim again what it holds, as it cannot know whether an interrupted commit went through."""
    free = (jobs.c.state == "queued") | ((jobs.c.state == "running") & (jobs.c.worker == worker))
    lease = secrets.token_hex(16)
    values = {"state": "running", "worker": worker, "lease": lease, "steps": []}
    if not connection.execute(jobs.update().where(_is(attempt), free).values(values)).rowcount:
        return None
    facts = builds.c["source_digest", "uploaded", "torch", "python"]
    row = connection.execute(sa.select(jobs.c.seq, jobs.c.inputs_digest, *facts).join(builds).where(_is(attempt))).one()
    return Claim(attempt, lease, *row)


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


def twin_is_running(connection: Connection, held: Claim) -> bool:
    """Whether another job with the same inputs has begun its steps, or is older and about to."""
    twins = (jobs.c.state == "running") & (jobs.c.inputs_digest == held.inputs_digest) & (jobs.c.seq != held.seq)
    rows = connection.execute(sa.select(jobs.c.seq, jobs.c.steps).where(twins)).all()
    return any(row.steps or row.seq < held.seq for row in rows)


def running(connection: Connection) -> set[Attempt]:
    query = sa.select(*jobs.c["build", "target", "attempt"]).where(jobs.c.state == "running")
    return {Attempt(*row) for row in connection.execute(query)}


def next_attempt(connection: Connection, attempt: Attempt, limit: int | None, why: str) -> int | None:
    """Void an attempt. Return the build's priority if the job is to be queued again."""
    values: dict[str, Any] = {"state": "queued", "attempt": attempt.number + 1, "steps": []}
    if limit and attempt.number >= limit:
        values = {"state": "failed", "finished_at": now(), "error": f"Gave up after {attempt.number} attempts. {why}"}
    current = jobs.update().where(_is(attempt), jobs.c.state.in_(ACTIVE))
    if connection.execute(current.values(**values, worker=None, lease=None)).rowcount and values["state"] == "queued":
        return int(connection.execute(sa.select(builds.c.priority).where(builds.c.id == attempt.build)).scalar_one())
    return None


def _is(attempt: Attempt) -> sa.ColumnElement[bool]:
    return (jobs.c.build == attempt.build) & (jobs.c.target == attempt.target) & (jobs.c.attempt == attempt.number)
