"""Accepts a build."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection

from opforge.errors import QueueFull, StepFailed
from opforge.pipeline.plan import Plan
from opforge.pipeline.run import stored_wheel
from opforge.records import Build
from opforge.scheduling.queue import Queue
from opforge.store import builds
from opforge.store.builds import NewBuild
from opforge.store.jobs import Attempt


def submit(connection: Connection, queue: Queue, new: NewBuild, plans: Sequence[Plan], depth: int) -> Build:
    """Store the build and queue its jobs. Those that the store can answer are over at once."""
    if earlier := builds.replayed(connection, new):
        return builds.get(connection, earlier)
    rows = [_job(connection, plan) for plan in plans]
    waiting = [row["target"] for row in rows if row["state"] == "queued"]
    if waiting and builds.count_jobs(connection, "queued") + len(waiting) > depth:
        raise QueueFull(f"At most {depth} jobs may wait (OPFORGE_QUEUE_DEPTH). Try again later.")
    build = builds.create(connection, new, rows)
    for target in waiting:
        queue.add(connection, Attempt(build, target, 1), new.priority)
    return builds.get(connection, build)


def _job(connection: Connection, plan: Plan) -> dict[str, Any]:
    row = {"target": plan.target.name, "inputs_digest": plan.digest}
    try:
        wheel = stored_wheel(connection, plan)
    except StepFailed as error:
        return row | {"state": "failed", "error": str(error)}
    return row | ({"state": "succeeded", "wheel": wheel.sha256, "reused": True} if wheel else {"state": "queued"})
