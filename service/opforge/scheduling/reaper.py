"""Takes the work of dead workers back. Every worker runs one; as each change names its attempt, they cannot clash."""

import logging
import time
from datetime import datetime
from typing import TYPE_CHECKING

from opforge.logs import event
from opforge.machine import owner_has_ended
from opforge.pipeline.run import Pipeline
from opforge.store import checks, jobs, workers

if TYPE_CHECKING:
    from opforge.scheduling.queue import Queue


class Reaper:
    """A worker is dead when this one has watched its heartbeat stand still, so no two clocks are ever compared."""

    def __init__(self, pipeline: Pipeline, queue: "Queue | None", owner_prefix: str) -> None:
        self._pipeline, self._queue, self._owner_prefix = pipeline, queue, owner_prefix
        self._watched: dict[tuple[str, datetime | None], float] = {}
        self._last_look = time.monotonic()

    def sweep(self) -> None:
        database = self._pipeline.database
        delivered = self._queue.delivered() if self._queue else {}  # before the workers, so that none is too new
        alive = self._bury_the_dead()
        database.write(checks.free_orphans)
        if self._queue:
            undone = {attempt for attempt, worker in delivered.items() if worker not in alive}
            for attempt in undone.union(database.read(jobs.orphans)):
                database.write(self._queue.retry, attempt, self._pipeline.settings.attempts, "Its workers died.")
                self._queue.forget(attempt)
        if cleared := self._pipeline.engine.clear(self._is_gone):
            event("containers cleared", count=cleared)

    def _is_gone(self, owner: str) -> bool:
        if not owner.startswith(self._owner_prefix):  # a command, or another deployment that shares the engine
            return owner_has_ended(owner)
        alive = {worker.id for worker in self._pipeline.database.read(workers.all_workers)}
        return owner.removeprefix(self._owner_prefix) not in alive

    def _bury_the_dead(self) -> set[str]:
        database, timeout = self._pipeline.database, self._pipeline.settings.worker_timeout
        beats = [(worker.id, worker.seen_at) for worker in database.read(workers.all_workers)]
        now = time.monotonic()
        if now - self._last_look > timeout / 2:  # the database was away, so the others could not beat either
            self._watched.clear()
        self._last_look = now
        self._watched = {beat: self._watched.get(beat, now) for beat in beats}
        dead = {worker for (worker, _), since in self._watched.items() if now - since > timeout}
        for worker in dead:
            event("worker died", logging.WARNING, worker=worker)
            database.write(workers.remove, worker)
        return {worker for worker, _ in beats} - dead
