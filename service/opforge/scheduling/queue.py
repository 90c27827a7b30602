"""The durable queue, on DBOS. It delivers attempts at jobs, in order of priority, each to one worker.

The `jobs` table, not DBOS, says what is true of a job. Each attempt is a workflow of its own that is never resumed,
and each worker process has an executor id of its own that is never used again. So no step can run twice at once, and
DBOS has nothing to recover: the reaper queues a new attempt instead.
"""

from collections.abc import Callable

from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer
from sqlalchemy import Connection

from opforge.store import jobs
from opforge.store.database import Database
from opforge.store.jobs import Attempt

_APPLICATION = "opforge"
_VERSION = "1"
"""Fixed, as DBOS strands the workflows of other versions. An attempt's arguments are the same in every release."""
_QUEUE, _WORKFLOW = "builds", "attempt"


class Queue:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._url = database.url.render_as_string(hide_password=False)
        database.alone(lambda: DBOS.migrate(self._url))
        self._client = DBOSClient(
            system_database_url=self._url,
            system_database_pool_size=2,
            serializer=DBOSPortableJSONSerializer(),
            application_name=_APPLICATION,
        )

    def add(self, connection: Connection, attempt: Attempt, priority: int) -> None:
        """Queue an attempt in the caller's transaction, so that no job is accepted without being queued."""
        self._client.enqueue_in_transaction(
            connection,
            {
                "workflow_name": _WORKFLOW,
                "queue_name": _QUEUE,
                "workflow_id": _workflow_id(attempt),
                "app_version": _VERSION,
                "priority": 101 - priority,  # DBOS takes the lowest first, and 0 means none
            },
            attempt.build,
            attempt.target,
            attempt.number,
        )

    def retry(self, connection: Connection, attempt: Attempt, limit: int | None, why: str) -> None:
        if (priority := jobs.next_attempt(connection, attempt, limit, why)) is not None:
            self.add(connection, Attempt(attempt.build, attempt.target, attempt.number + 1), priority)

    def delivered(self) -> dict[Attempt, str]:
        """Return the attempts that have been handed to a worker and are not over, each with that worker."""
        pending = self._client.list_workflows(status="PENDING", load_input=False, load_output=False)
        parts = [(*workflow.workflow_id.split("/"), workflow.executor_id) for workflow in pending]
        return {Attempt(str(build), str(target), int(str(number))): str(by) for build, target, number, by in parts}

    def forget(self, attempt: Attempt) -> None:
        self._client.cancel_workflow(_workflow_id(attempt))

    def serve(self, worker: str, run: Callable[[Attempt], None]) -> None:
        """Call `run` for one attempt at a time, from a thread of DBOS's."""
        DBOS(
            config={
                "name": _APPLICATION,
                "system_database_url": self._url,
                "sys_db_pool_size": 4,
                "application_version": _VERSION,
                "executor_id": worker,
                "serializer": DBOSPortableJSONSerializer(),
                "run_migrations": False,
                "log_level": "WARNING",
            }
        )

        @DBOS.workflow(name=_WORKFLOW)
        def attempt(build: str, target: str, number: int) -> None:
            DBOS.run_step({"name": "run"}, run, Attempt(build, target, number))

        DBOS.launch()
        DBOS.register_queue(_QUEUE, worker_concurrency=1, polling_interval_sec=0.25, on_conflict="always_update")


def _workflow_id(attempt: Attempt) -> str:
    return f"{attempt.build}/{attempt.target}/{attempt.number}"
