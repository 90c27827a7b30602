"""The database for routes that must be quick under load.

With SQLite, a query takes far less time than handing it to a thread and back, and in WAL mode a read waits for nothing.
So queries run on the event loop, and only waiting is left to threads: for the disk, and for the write lock when another
has it. PostgreSQL is across a network, so all its work goes to threads.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Concatenate, ParamSpec, TypeVar

from fastapi.concurrency import run_in_threadpool
from sqlalchemy import Connection

from opforge.errors import Unavailable
from opforge.store.database import Database

P = ParamSpec("P")
T = TypeVar("T")


class AwaitedDatabase:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def read(self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        if self._database.is_sqlite:
            return self._database.read(work, *args, **kwargs)
        return await run_in_threadpool(lambda: self._database.read(work, *args, **kwargs))

    async def write(self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        if self._database.is_sqlite:
            with suppress(Unavailable):  # the lock is taken
                with self._database.transaction(hasty=True) as connection:
                    result = work(connection, *args, **kwargs)
                await run_in_threadpool(self._database.flush)
                return result
        return await run_in_threadpool(lambda: self._database.write(work, *args, **kwargs))
