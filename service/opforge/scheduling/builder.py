"""Runs attempts at jobs."""

import logging
import threading
import time
from collections import deque
from contextlib import suppress

from sqlalchemy import Connection

from opforge.catalog.sources import read_archive
from opforge.catalog.targets import select
from opforge.errors import OpforgeError, StepFailed, Stopped, Unavailable
from opforge.logs import event
from opforge.pipeline.plan import make_plan
from opforge.pipeline.run import Pipeline
from opforge.progress import Progress, scrub
from opforge.scheduling.queue import Queue
from opforge.store import jobs
from opforge.store.jobs import Attempt, Claim

_WATCH_SECONDS = 0.5


class JobProgress(Progress):
    """Sends the log to the store, and stops the job when its lease is no longer the current one."""

    def __init__(self, pipeline: Pipeline, claim: Claim) -> None:
        super().__init__(pipeline.settings)
        self._pipeline, self._claim = pipeline, claim
        self._unsent: deque[str] = deque()
        self._sending = threading.Lock()

    def write(self, line: str) -> None:
        self._unsent.append(f"{line}\n")

    def step(self, name: str) -> None:
        super().step(name)
        self._pipeline.database.write(jobs.update, self._claim, steps=[s.model_dump(mode="json") for s in self.steps])
        self.flush()

    def flush(self) -> None:
        job = self._claim.attempt
        with self._sending, suppress(OpforgeError, OSError):  # the lines are kept for the next time
            while lines := list(self._unsent.copy())[:50]:
                self._pipeline.files.append_log(job.build, job.target, self._claim.lease, "".join(lines))
                for _ in lines:
                    self._unsent.popleft()

    def watch(self, stopping: threading.Event) -> None:
        job = self._claim.attempt
        while not self.stop.wait(_WATCH_SECONDS):
            with suppress(OpforgeError):
                if stopping.is_set() or (
                    self._pipeline.database.read(jobs.standing, job.build, job.target)[1] != self._claim.lease
                ):
                    self.stop.set()
                    return
            self.flush()


class Builder:
    def __init__(self, pipeline: Pipeline, queue: Queue, stopping: threading.Event) -> None:
        self._pipeline, self._queue, self._stopping = pipeline, queue, stopping
        self.busy = threading.Lock()

    def run(self, attempt: Attempt) -> None:
        with self.busy:
            if claim := self._pipeline.database.insist(self._stopping, jobs.claim, attempt, self._pipeline.by):
                self._attempt(claim)
        # While this waits, the queue gives this worker nothing that it could not do.
        while self._stopping.is_set() or not self._pipeline.engine.answers():
            time.sleep(1)

    def _attempt(self, claim: Claim) -> None:
        attempt, settings, database = claim.attempt, self._pipeline.settings, self._pipeline.database
        progress = JobProgress(self._pipeline, claim)
        threading.Thread(target=progress.watch, args=[self._stopping], daemon=True).start()
        facts = {"build": attempt.build, "target": attempt.target, "attempt": attempt.number}
        event("job started", **facts)
        progress.log(f"Attempt {attempt.number}, on {self._pipeline.by} ({self._pipeline.engine.name} engine)")
        try:
            self._build(claim, progress)
            event("job succeeded", **facts)
        except Stopped:
            event("job stopped", **facts)
            database.insist(self._stopping, self._queue.retry, attempt, None, "")
        except Unavailable as error:
            why = self._tell(progress, str(error))
            event("job interrupted", logging.WARNING, why=why, **facts)
            self._stopping.wait(min(2**attempt.number, settings.worker_timeout))
            database.insist(self._stopping, self._queue.retry, attempt, settings.attempts, why)
        except Exception as error:
            known = isinstance(error, OpforgeError)
            why = self._tell(progress, str(error) if known else f"opforge has a fault: {error!r}")
            event("job failed", logging.INFO if known else logging.ERROR, why=why, **facts)
            with suppress(Stopped):
                database.insist(self._stopping, jobs.finish, claim, "failed", error=why)
        finally:
            progress.stop.set()

    def _build(self, claim: Claim, progress: JobProgress) -> None:
        pipeline = self._pipeline
        if claim.uploaded and not pipeline.engine.isolates:
            raise StepFailed("Uploaded code runs only in containers, and this worker has no container engine.")
        while pipeline.database.read(jobs.twin_is_running, claim):
            progress.stop.wait(_WATCH_SECONDS)
            progress.check()
        sources = read_archive(pipeline.files.get(claim.source_digest))
        [target] = select([claim.attempt.target], pipeline.catalog.targets)
        plan = make_plan(pipeline.catalog, sources, target, claim.torch, claim.python)

        def succeed(connection: Connection, sha256: str, reused: bool = False) -> None:
            jobs.finish(connection, claim, "succeeded", wheel=sha256, reused=reused)

        wheel, reused = pipeline.build(plan, progress, succeed)
        if reused:
            progress.flush()
            pipeline.database.write(succeed, wheel.sha256, reused=True)

    def _tell(self, progress: JobProgress, message: str) -> str:
        message = scrub(message, self._pipeline.settings.secret)[:8000]
        for line in message.splitlines():
            progress.log(line)
        progress.flush()
        return message
