"""The database, SQLite or PostgreSQL. All access is a function run in one transaction."""

import re
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import sqlalchemy as sa
from filelock import FileLock
from sqlalchemy import Connection

from opforge.base.errors import Conflict, DatabaseLost, DiskFull, InvalidInput, NoDatabase, Unavailable, Unreachable
from opforge.base.scrubbing import scrub
from opforge.base.settings import Settings
from opforge.store import disks, sqlite

P = ParamSpec("P")
T = TypeVar("T")

REVISION = "0005"
MIGRATIONS = Path(__file__).with_name("migrations")
_MIGRATION_LOCK = 0x6F70666F
_SPOILED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def require_database(settings: Settings) -> None:
    """For a command that has no use for a new one, which a mistyped home would otherwise get."""
    is_there = settings.database_url or (settings.home / "opforge.sqlite").exists()
    if not is_there and not any(disks.stored_files(settings.home)):
        raise NoDatabase(f"There is no database in {settings.home}. Set OPFORGE_HOME, or OPFORGE_DATABASE_URL.")


class Database:
    def __init__(self, settings: Settings, *, anew: bool = False) -> None:
        """With `anew`, a database that has been lost is begun again."""
        self.url, self._home, self._anew = _url(settings), settings.home, anew
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        # Threads queue here, which is much quicker than SQLite's own sleeping and retrying.
        self._writer = threading.Lock() if self.is_sqlite else nullcontext()
        if self.is_sqlite:
            path = Path(str(self.url.database))
            # Before SQLite opens it, as that deletes the log of an empty file.
            self._refuse_if_lost(lambda: not path.exists() or not path.stat().st_size)
            self.alone(lambda: sqlite.choose_journal(path))
            patience = {"timeout": sqlite.BUSY_SECONDS}
            self.engine = sa.create_engine(self.url, pool_size=20, max_overflow=20, connect_args=patience)
            sa.event.listen(self.engine, "connect", _configure_sqlite)
        else:
            # The timeout frees the rows that a paused worker has locked.
            options = {"connect_timeout": 5, "options": "-c idle_in_transaction_session_timeout=10000"}
            self.engine = sa.create_engine(self.url, pool_size=10, pool_pre_ping=True, connect_args=options)
        self._migrate()

    def read(self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        with self.errors(), self.engine.connect() as connection:
            return work(connection, *args, **kwargs)

    def write(self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        with self.transaction() as connection:
            return work(connection, *args, **kwargs)

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        with self.errors(), self._writer, self.engine.begin() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def insist(
        self, until: threading.Event, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T | None:
        """Write, however long the database is away."""
        while True:
            with suppress(Unavailable, DiskFull):
                return self.write(work, *args, **kwargs)
            if until.wait(1):
                return None

    def alone(self, migrate: Callable[[], None]) -> None:
        """Run a migration while no other process does."""
        with self.errors():
            if self.is_sqlite:
                with FileLock(f"{self.url.database}.lock"):
                    migrate()
                return
            with self.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
                # Polled, as a waiting statement would block CREATE INDEX CONCURRENTLY in the lock's holder.
                while not connection.scalar(sa.select(sa.func.pg_try_advisory_lock(_MIGRATION_LOCK))):
                    time.sleep(0.2)
                try:
                    migrate()
                finally:
                    connection.invalidate()  # which ends the session, and the lock with it

    @contextmanager
    def errors(self) -> Iterator[None]:
        """Turn the drivers' errors into ours."""
        try:
            yield
        except sa.exc.IntegrityError as error:
            raise Conflict("Another request made the same change at the same time. Try again.") from error
        except (sa.exc.DBAPIError, sa.exc.TimeoutError, sqlite3.Error) as error:
            cause = scrub(" ".join(str(getattr(error, "orig", error)).split()))
            no_room = self.is_sqlite and re.search("disk I/O error|unable to open", cause) and disks.is_full(self._home)
            if no_room or "disk is full" in cause or "No space left" in cause:
                raise DiskFull("the database") from error
            if getattr(getattr(error, "orig", error), "sqlite_errorcode", 0) & 0xFF in _SPOILED:
                raise Unreachable(
                    f"The database is damaged ({self.url.database}: {cause}). Restore it from a backup. "
                    "If there is none, move it away, and run `opforge check --repair`."
                ) from error
            if isinstance(error, sa.exc.ProgrammingError | sa.exc.DataError):
                raise
            raise Unreachable(f"The database {self.url.database} cannot be used: {cause}") from error

    def _migrate(self) -> None:
        if self.read(_revision) != REVISION:  # importing Alembic would double the time of a repeated build
            self._refuse_if_lost(lambda: self.read(_revision) is None)
            self.alone(lambda: self.write(_upgrade, self._home))

    def _refuse_if_lost(self, is_empty: Callable[[], bool]) -> None:
        """No file is stored before there is a database. So the second look is sure, whoever is making one now."""
        if not self._anew and is_empty() and any(disks.stored_files(self._home)) and is_empty():
            raise DatabaseLost(
                f"The database {self.url.database} is missing or empty, but {self._home / disks.FILES} holds what it "
                "stored. Restore it from a backup, or set OPFORGE_DATABASE_URL as it was. "
                "If there is no backup, `opforge check --repair` begins a new one, and keeps the wheels."
            )


def _url(settings: Settings) -> sa.URL:
    try:
        settings.home.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InvalidInput(f"OPFORGE_HOME: {settings.home} cannot be made a folder ({error.strerror}).") from error
    if not settings.database_url:
        return sa.URL.create("sqlite", database=str(settings.home / "opforge.sqlite"))
    try:
        url = sa.make_url(settings.database_url.get_secret_value().strip())
        if url.get_backend_name() in ("postgres", "postgresql"):
            return url.set(drivername="postgresql+psycopg")
    except (sa.exc.ArgumentError, ValueError):
        pass
    raise InvalidInput("OPFORGE_DATABASE_URL must look like postgresql://user:password@host/name. Unset it for SQLite.")


def _configure_sqlite(connection: Any, _: object) -> None:
    connection.isolation_level = None  # `write` begins its transactions itself
    connection.execute("PRAGMA foreign_keys=ON")


def _revision(connection: Connection) -> str | None:
    if not sa.inspect(connection).has_table("alembic_version"):
        return None
    return connection.scalar(sa.text("SELECT version_num FROM alembic_version"))  # type: ignore[no-any-return]


def _upgrade(connection: Connection, home: Path) -> None:
    from alembic import command, config

    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
    if (_revision(connection) or "") > REVISION:
        raise InvalidInput("This database was written by a newer opforge. Upgrade opforge.")
    alembic = config.Config(attributes={"connection": connection, "home": home})
    alembic.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(alembic, REVISION)
