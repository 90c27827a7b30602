"""What the routes share."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Generic, TypeVar

from fastapi import Depends, Path, Query, Request
from pydantic import BaseModel

from opforge.api.awaited import AwaitedDatabase
from opforge.api.current import CurrentCatalog
from opforge.api.intake import Intake
from opforge.base.settings import Settings
from opforge.catalog.load import Catalog
from opforge.scheduling.queue import Queue
from opforge.store.database import Database
from opforge.store.files import LocalFiles

T = TypeVar("T")


@dataclass(frozen=True)
class Service:
    settings: Settings
    current: CurrentCatalog
    database: Database
    files: LocalFiles
    queue: Queue
    loopback: bool
    intake: Intake = field(default_factory=Intake)
    submitter: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(1))
    """The database takes one build at a time. More threads would only contend for the interpreter with every route."""
    fetcher: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(1))
    """One release at a time is in memory, and a slow index holds up no other kind of build."""

    @property
    def catalog(self) -> Catalog:
        return self.current.catalog

    @cached_property
    def awaited(self) -> AwaitedDatabase:
        return AwaitedDatabase(self.database)


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


Here = Annotated[Service, Depends(_service)]
NAME = r"^[A-Za-z0-9._+-]{1,80}$"
Name = Annotated[str, Path(pattern=NAME)]
Digest = Annotated[str, Path(pattern=r"^[0-9a-f]{64}$")]
Limit = Annotated[int, Query(ge=1, le=200)]
Before = Annotated[int | None, Query(ge=1, le=2**31 - 1, description="The `next` of the previous page.")]


class Page(BaseModel, Generic[T]):
    items: list[T]
    next: int | None


class Problem(BaseModel):
    detail: str
