"""A worker: a builder, a verifier for each card, a heartbeat and a reaper."""

import logging
import secrets
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from opforge.catalog.load import load_catalog
from opforge.engines.choose import choose_engine
from opforge.errors import InvalidInput, OpforgeError
from opforge.logs import event
from opforge.machine import find_cards
from opforge.pipeline.run import Pipeline
from opforge.scheduling.reaper import Reaper
from opforge.scheduling.verifier import Verifier
from opforge.settings import Settings
from opforge.store import workers
from opforge.store.database import Database
from opforge.store.files import Files

if TYPE_CHECKING:
    from opforge.scheduling.builder import Builder


class Worker:
    def __init__(
        self,
        settings: Settings,
        database: Database,
        files: Files,
        *,
        builds: bool = True,
        heartbeat: Path | None = None,
    ) -> None:
        name = f"{socket.gethostname()}-{secrets.token_hex(3)}"
        self._owner_prefix = f"worker/{database.read(workers.deployment)}/"
        engine = choose_engine(settings, self._owner_prefix + name, event)
        self._pipeline = Pipeline(settings, load_catalog(settings.catalog), database, files, engine, name)
        self._info = workers.WorkerInfo(id=name, engine=engine.name, builds=builds, cards=find_cards())
        if not builds and not self._info.cards:
            raise InvalidInput("This worker does not build and finds no card. Check `nvidia-smi`, or /dev/kfd for AMD.")
        self._heartbeat = heartbeat
        self._stopping = threading.Event()
        self._threads: list[threading.Thread] = []
        self._builder: Builder | None = None

    def start(self) -> None:
        database, queue = self._pipeline.database, None
        self._beat()
        self._repeat(self._beat)
        if self._info.builds:
            from opforge.scheduling.builder import Builder  # a GPU node needs no DBOS
            from opforge.scheduling.queue import Queue

            queue = Queue(database)
            self._builder = Builder(self._pipeline, queue, self._stopping)
            queue.serve(self._info.id, self._builder.run)
        self._repeat(Reaper(self._pipeline, queue, self._owner_prefix).sweep)
        for card in self._info.cards:
            self._spawn(Verifier(self._pipeline, card, self._stopping).run)
        event("worker started", worker=self._info.id, engine=self._info.engine, cards=len(self._info.cards))

    def stop(self) -> None:
        """Stop the containers, and hand the work back."""
        self._stopping.set()
        if self._builder:
            self._builder.busy.acquire(timeout=15)
        for thread in self._threads:
            thread.join(10)
        with suppress(OpforgeError):
            self._pipeline.database.write(workers.remove, self._info.id)

    def _beat(self) -> None:
        self._pipeline.database.write(workers.beat, self._info)
        if self._heartbeat:
            self._heartbeat.touch()

    def _repeat(self, task: Callable[[], None]) -> None:
        def loop() -> None:
            while not self._stopping.wait(self._pipeline.settings.worker_timeout / 10):
                try:
                    task()
                except Exception as error:  # whatever is away may come back
                    event("upkeep failed", logging.WARNING, why=str(error)[:500])

        self._spawn(loop)

    def _spawn(self, target: Callable[[], None]) -> None:
        self._threads.append(thread := threading.Thread(target=target, daemon=True))
        thread.start()
