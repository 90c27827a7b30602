"""Accepts a build."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from sqlalchemy import Connection

from opforge.base import archives
from opforge.base.errors import QueueFull, StepFailed
from opforge.catalog.targets import Target
from opforge.model.builds import Build
from opforge.pipeline.plan import Plan
from opforge.pipeline.run import stored_wheel
from opforge.scheduling.fitness import needs
from opforge.scheduling.queue import Queue
from opforge.store import builds, jobs, packages
from opforge.store.builds import NewBuild
from opforge.store.tokens import Token


def submit(connection: Connection, queue: Queue, new: NewBuild, plans: Sequence[Plan], depth: int) -> Build:
    """Store the build and queue its jobs. Those that the store can answer are over at once."""
    series = {plan.series for plan in plans}
    return _store(connection, queue, new, series, lambda: [_job(connection, x, new.uploaded) for x in plans], depth)


def submit_release(
    connection: Connection, queue: Queue, new: NewBuild, targets: Sequence[Target], token: Token, depth: int
) -> Build:
    """Its plans are known only once its build has been followed, so a worker has to look even if the wheel is there."""
    assert new.release
    job = {
        "inputs_digest": archives.sha256(new.release.model_dump_json().encode()),
        "needs": "containers",
        "state": "queued",
    }
    series = {x.name: f"{new.release.package} {x.name} {new.torch} {new.python}" for x in targets}

    def rows() -> list[dict[str, Any]]:
        packages.claim_for_the_index(connection, new.recipe, token)
        return [job | {"target": target, "series": name} for target, name in series.items()]

    return _store(connection, queue, new, series.values(), rows, depth)


def _store(
    connection: Connection,
    queue: Queue,
    new: NewBuild,
    series: Collection[str],
    job_rows: Callable[[], list[dict[str, Any]]],
    depth: int,
) -> Build:
    with queue.changing(connection, series):
        if not (build := builds.replayed(connection, new)):
            rows = job_rows()
            waiting = sum(row["state"] == "queued" for row in rows)
            if waiting and builds.count_jobs(connection, "queued") + waiting > depth:
                raise QueueFull(f"At most {depth} jobs may wait (OPFORGE_QUEUE_DEPTH). Try again later.")
            build = builds.create(connection, new, rows)
    return builds.get(connection, build)


def _job(connection: Connection, plan: Plan, uploaded: bool) -> dict[str, Any]:
    row = {"target": plan.target.name, "inputs_digest": plan.digest, "series": plan.series}
    row["needs"] = needs(plan, uploaded=uploaded)
    try:
        wheel = stored_wheel(connection, plan)
    except StepFailed as error:
        return row | {"state": "failed", "error": str(error)}
    if wheel and not jobs.has_line(connection, plan.series):  # a job in line is about to publish a later revision
        return row | {"state": "succeeded", "wheel": wheel.sha256, "reused": True}
    return row | {"state": "queued"}
