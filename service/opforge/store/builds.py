"""Builds, as clients see them."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection, RowMapping

from opforge.base.errors import Conflict, NotFound
from opforge.model.builds import ACTIVE, Build, Job
from opforge.model.libraries import ReleaseOrder
from opforge.store import wheels
from opforge.store.schema import builds, jobs, now
from opforge.store.tokens import Token

_HEADS = sa.select(builds.c.seq, builds.c.id, builds.c.recipe, builds.c.created_at, *builds.c["private", "release"])
_BY_ID = _HEADS.where(builds.c.id == sa.bindparam("id"))
_COUNT = sa.select(sa.func.count()).where(jobs.c.state == sa.bindparam("state"))
_JOBS = sa.select(jobs).where(jobs.c.build.in_(sa.bindparam("ids", expanding=True))).order_by(jobs.c.seq)


@dataclass(frozen=True)
class NewBuild:
    recipe: str
    source_digest: str
    uploaded: bool
    torch: str | None
    python: str | None
    priority: int
    idempotency_key: str | None
    request_digest: str
    uploader: str | None = None
    """The name of the token that asked for a build of uploaded sources."""
    private: bool = False
    release: ReleaseOrder | None = None


def new_id() -> str:
    return secrets.token_hex(6)


def create(connection: Connection, new: NewBuild, job_rows: Sequence[dict[str, Any]]) -> str:
    build = new_id()
    connection.execute(builds.insert(), vars(new) | {"id": build, "release": new.release and new.release.model_dump()})
    for row in job_rows:
        finished_at = None if row["state"] == "queued" else now()
        connection.execute(jobs.insert(), row | {"build": build, "recipe": new.recipe, "finished_at": finished_at})
    return build


def replayed(connection: Connection, new: NewBuild) -> str | None:
    """Return the build that this request made when it was first sent."""
    if not new.idempotency_key:
        return None
    query = sa.select(builds.c.id, builds.c.request_digest).where(builds.c.idempotency_key == new.idempotency_key)
    row = connection.execute(query).first()
    if row and row.request_digest != new.request_digest:
        raise Conflict(f"This Idempotency-Key was used for another request, the build {row.id}. Use a new key.")
    return row.id if row else None


def get(connection: Connection, build: str) -> Build:
    if rows := connection.execute(_BY_ID, {"id": build}).mappings().all():
        return _with_jobs(connection, rows)[0]
    raise NotFound(f"There is no build {build!r}.")


def request_of(connection: Connection, build: str) -> NewBuild:
    query = sa.select(*builds.c[tuple(field.name for field in fields(NewBuild))]).where(builds.c.id == build)
    if row := connection.execute(query).first():
        return replace(NewBuild(*row), release=as_order(row.release))
    raise NotFound(f"There is no build {build!r}.")


def as_order(stored: object) -> ReleaseOrder | None:
    return ReleaseOrder.model_validate(stored) if stored else None


def page(
    connection: Connection, limit: int, before: int | None = None, reader: Token | None = None
) -> tuple[list[Build], int | None]:
    """Return the newest builds that the reader may see, and the `before` of the next page."""
    query = _HEADS.where(builds.c.seq < before) if before else _HEADS
    if not reader:
        query = query.where(~builds.c.private)
    elif not reader.allows("admin"):
        query = query.where(~builds.c.private | (builds.c.uploader == reader.name))
    rows = connection.execute(query.order_by(builds.c.seq.desc()).limit(limit + 1)).mappings().all()
    return _with_jobs(connection, rows[:limit]), rows[limit - 1]["seq"] if len(rows) > limit else None


def cancel(connection: Connection, build: str) -> Build:
    """For `Queue.cancel`. The workers see the state within a second, and stop their containers."""
    active = jobs.update().where(jobs.c.build == build, jobs.c.state.in_(ACTIVE))
    connection.execute(active.values(state="cancelled", finished_at=now(), lease=None))
    return get(connection, build)


def latest_job(connection: Connection, recipe: str, target: str) -> tuple[str, str] | None:
    """Return the build and state of the newest public job."""
    query = sa.select(jobs.c.build, jobs.c.state).join(builds)
    query = query.where(jobs.c.recipe == recipe, jobs.c.target == target, ~builds.c.private)
    row = connection.execute(query.order_by(jobs.c.seq.desc()).limit(1)).first()
    return (row.build, row.state) if row else None


def count_jobs(connection: Connection, state: str) -> int:
    return connection.scalar(_COUNT, {"state": state}) or 0


def active(connection: Connection) -> dict[str, str]:
    """Return the source digest of each build that is not over."""
    query = sa.select(builds.c.id, builds.c.source_digest).join(jobs).where(jobs.c.state.in_(ACTIVE))
    return dict(connection.execute(query).all())


def _with_jobs(connection: Connection, heads: Sequence[RowMapping]) -> list[Build]:
    rows = connection.execute(_JOBS, {"ids": [head["id"] for head in heads]}).mappings().all()
    found = wheels.get_many(connection, {row["wheel"] for row in rows if row["wheel"]})
    of: dict[str, list[Job]] = {head["id"]: [] for head in heads}
    for row in rows:
        of[row["build"]].append(Job.model_validate({**row, "wheel": found.get(row["wheel"])}))
    packages = {head["id"]: order.package for head in heads if (order := as_order(head["release"]))}
    return [
        Build.model_validate({**head, "jobs": of[head["id"]], "package": packages.get(head["id"])}) for head in heads
    ]
