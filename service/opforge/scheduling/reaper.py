"""Takes work back from dead workers. Every worker runs one; as each change names its attempt, they cannot clash."""

import logging
import time
from collections.abc import Iterable
from datetime import datetime
from typing import TYPE_CHECKING, Generic, TypeVar

from opforge.logs import event
from opforge.machine import owner_has_ended
from opforge.pipeline.run import Pipeline
from opforge.store import checks, jobs, workers
from opforge.store.jobs import Attempt

if TYPE_CHECKING:
    from opforge.scheduling.queue import Queue

T = TypeVar("T")


class Watch(Generic[T]):
    """Tells which facts have not changed for a while, by this process's clock alone: no two clocks are compared."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._last_look = seconds, time.monotonic()
        self._since: dict[T, float] = {}

    def stale(self, facts: Iterable[T]) -> set[T]:
        now = time.monotonic()
        if now - self._last_look > self._seconds / 2:  # the database was away, so nobody could change anything
            self._since.clear()
        self._last_look = now
        self._since = {fact: self._since.get(fact, now) for fact in facts}
        return {fact for fact, since in self._since.items() if now - since > self._seconds}


class Reaper:
    def __init__(self, pipeline: Pipeline, queue: "Queue | None", owner_prefix: str) -> None:
        self._pipeline, self._queue, self._owner_prefix = pipeline, queue, owner_prefix
        self._heartbeats = Watch[tuple[str, datetime | None]](pipeline.settings.worker_timeout)
        self._unclaimed = Watch[Attempt](pipeline.settings.worker_timeout)

    def sweep(self) -> None:
        database = self._pipeline.database
        beats = [(worker.id, worker.seen_at) for worker in database.read(workers.all_workers)]
        for worker, _ in self._heartbeats.stale(beats):
            event("worker died", logging.WARNING, worker=worker)
            database.write(workers.remove, worker)
        database.write(checks.free_orphans)
        if self._queue:
            for attempt in self._abandoned(self._queue):
                database.write(self._queue.retry, attempt, self._pipeline.settings.attempts, "Its workers died.")
                self._queue.forget(attempt)
        if cleared := self._pipeline.engine.clear(self._is_gone):
            event("containers cleared", count=cleared)

    def _abandoned(self, queue: "Queue") -> set[Attempt]:
        """A worker registers, is handed an attempt, and claims it. Read backwards, none of these looks missing."""
        running = self._pipeline.database.read(jobs.running)
        delivered = queue.delivered()
        alive = self._alive()
        in_good_hands = {attempt for attempt, worker in delivered.items() if worker in alive}
        return (running | delivered.keys()) - in_good_hands | self._unclaimed.stale(in_good_hands - running)

    def _is_gone(self, owner: str) -> bool:
        if not owner.startswith(self._owner_prefix):  # a command, or another deployment that shares the engine
            return owner_has_ended(owner)
        return owner.removeprefix(self._owner_prefix) not in self._alive()

    def _alive(self) -> set[str]:
        return {worker.id for worker in self._pipeline.database.read(workers.all_workers)}
