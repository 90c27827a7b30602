"""What the routes share."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Generic, TypeVar

from fastapi import Depends, Path, Query, Request
from pydantic import BaseModel

from opforge.api.awaited import AwaitedDatabase
from opforge.catalog.load import Catalog
from opforge.catalog.sources import Sources
from opforge.catalog.targets import Target
from opforge.pipeline.plan import Plan, make_plan
from opforge.scheduling.queue import Queue
from opforge.settings import Settings
from opforge.store.database import Database
from opforge.store.files import LocalFiles

T = TypeVar("T")


@dataclass(frozen=True)
class Service:
    settings: Settings
    catalog: Catalog
    database: Database
    files: LocalFiles
    queue: Queue
    loopback: bool
    _plans: dict[tuple[str, str], Plan] = field(default_factory=dict)

    @cached_property
    def awaited(self) -> AwaitedDatabase:
        return AwaitedDatabase(self.database)

    def plan(self, sources: Sources, target: Target, torch: str | None, python: str | None) -> Plan:
        """The plans of the catalog's own recipes are kept, and with them their digests."""
        if torch or python or sources.recipe.name not in self.catalog.recipes:
            return make_plan(self.catalog, sources, target, torch, python)
        if (key := (sources.digest, target.name)) not in self._plans:
            self._plans[key] = make_plan(self.catalog, sources, target)
        return self._plans[key]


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
