"""Runs attempts at jobs, and decides whose fault it is when one does not succeed."""

import errno
import logging
import threading
import time
from contextlib import suppress
from dataclasses import replace

from sqlalchemy import Connection

from opforge.base.errors import Damaged, InvalidInput, NoToolchain, OpforgeError, StepFailed, Stopped
from opforge.base.logs import event
from opforge.base.scrubbing import scrub
from opforge.catalog.targets import select
from opforge.engines.base import able_to
from opforge.pipeline import repair
from opforge.pipeline.explain import met_a_full_disk
from opforge.pipeline.failures import failures_of
from opforge.pipeline.plan import make_plan
from opforge.pipeline.run import Pipeline
from opforge.scheduling.fitness import NEVER_THE_WORKS, Fitness, needs
from opforge.scheduling.job_progress import JobProgress
from opforge.scheduling.queue import Queue
from opforge.store import jobs
from opforge.store.jobs import Attempt, Claim

_OF_THE_MACHINE = {errno.EMFILE, errno.ENFILE, errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.ESTALE}


class Builder:
    def __init__(self, fitness: Fitness, queue: Queue, stopping: threading.Event) -> None:
        self._fitness, self._queue, self._stopping = fitness, queue, stopping
        self._settings, self._database = fitness.pipeline.settings, fitness.pipeline.database
        self.busy = threading.Lock()

    def run(self, attempt: Attempt) -> None:
        """An offer that is not claimed is made again by the next sweep."""
        if self._fitness.check():
            with self.busy:
                if not self._stopping.is_set():
                    self._claim(self._fitness.pipeline, attempt)
        while self._stopping.is_set() or self._fitness.trouble:  # until this returns, DBOS brings nothing more
            time.sleep(0.2)

    def _claim(self, pipeline: Pipeline, attempt: Attempt) -> None:
        if not (claim := self._database.insist(self._stopping, jobs.claim, attempt, pipeline.by)):
            return
        self._queue.claimed(attempt)
        progress, began = JobProgress(pipeline, claim, self._stopping), time.monotonic()
        _event("job started", attempt)
        progress.log(f"Attempt {attempt.number}, on {pipeline.by} ({pipeline.engine.name} engine)")
        try:
            self._build(pipeline, claim, progress)
            _event("job succeeded", attempt)
        except Stopped as error:
            _event("job stopped", attempt, why=str(error))
            self._database.insist(self._stopping, self._queue.retry, attempt, None, "")
        except Exception as error:
            self._settle(claim, progress, error, began)
        finally:
            progress.stop.set()

    def _build(self, pipeline: Pipeline, claim: Claim, progress: JobProgress) -> None:
        [target] = select([claim.attempt.target], pipeline.catalog.targets)
        if claim.release:
            from opforge.scheduling import releases  # which takes a second, for what mends Python

            sources = releases.snapshot(
                claim.release, target, "classic" if claim.torch else "portable", pipeline, progress
            )
        else:
            sources = repair.sources(pipeline.files, pipeline.catalog, claim.source_digest)
        plan = make_plan(pipeline.catalog, sources, target, claim.torch, claim.python)
        plan = replace(plan, private=claim.private, uploader=claim.uploader)
        if pipeline.engine.capability not in able_to(needed := needs(plan, uploaded=claim.uploaded)):
            self._database.write(jobs.update, claim, needs=needed)
            raise Stopped("The catalog has changed, and the job now needs another kind of worker.")

        def succeed(connection: Connection, sha256: str, reused: bool = False) -> None:
            self._queue.finish(connection, claim, "succeeded", wheel=sha256, reused=reused)

        wheel, reused = pipeline.build(plan, progress, succeed)
        if reused:
            progress.flush()
            self._database.write(succeed, wheel.sha256, reused=True)

    def _settle(self, claim: Claim, progress: JobProgress, error: Exception, began: float) -> None:
        attempt, known = claim.attempt, isinstance(error, OpforgeError | OSError)
        why = scrub(str(error) if known else f"opforge has a fault: {error!r}", self._settings.secret)[:8000]
        progress.log(why)
        progress.flush()
        rest = min(2 ** min(attempt.number, 10), self._settings.worker_timeout)
        self._fitness.check()
        if (trouble := self._fitness.last_trouble) and trouble[0] > began:  # a fit worker must have the last word
            limit, rest, why = None, 0, trouble[1]
        elif isinstance(error, NEVER_THE_WORKS) or getattr(error, "errno", None) in _OF_THE_MACHINE:
            limit = None
        elif isinstance(error, Damaged):  # it waits for the cure, unless it would hold up newer sources
            is_followed = self._database.insist(self._stopping, jobs.is_followed, claim)
            limit = self._settings.attempts if is_followed else None
        elif known and not _is_the_jobs_own(error):
            limit = self._settings.attempts
        else:
            _event("job failed", attempt, logging.INFO if known else logging.ERROR, why=why)
            facts = {"error": why, "failed_libraries": [failure.model_dump() for failure in failures_of(error)]}
            with suppress(Stopped):
                self._database.insist(self._stopping, self._queue.finish, claim, "failed", **facts)
            return
        _event("job interrupted", attempt, logging.WARNING, why=why, counts=bool(limit))
        self._database.insist(self._stopping, self._queue.retry, attempt, limit, why, rest)


def _is_the_jobs_own(error: Exception) -> bool:
    """A step that met a full disk may have filled it, or found it so."""
    may_pass = isinstance(error, NoToolchain) or met_a_full_disk(str(error))
    return isinstance(error, StepFailed | InvalidInput) and not may_pass


def _event(name: str, attempt: Attempt, level: int = logging.INFO, **facts: object) -> None:
    event(name, level, build=attempt.build, target=attempt.target, attempt=attempt.number, **facts)
