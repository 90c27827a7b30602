"""The packages that this server can build: the catalog's recipes, and the last upload under each other name."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

import sqlalchemy as sa
from packaging.version import Version
from sqlalchemy import Connection

from opforge.api.service import NAME, Service
from opforge.base.errors import OpforgeError
from opforge.catalog.recipes import Recipe
from opforge.catalog.sources import read_archive
from opforge.catalog.targets import Target
from opforge.model.builds import Wheel
from opforge.store import tokens
from opforge.store.files import LocalFiles
from opforge.store.schema import builds, jobs, wheels
from opforge.store.wheels import PUBLIC


@dataclass(frozen=True)
class Buildable:
    """What a build of that name would be made from, if it were asked for now."""

    recipe: Recipe
    upload: str | None = None
    """The digest of the sources, where they are not the catalog's."""

    def is_made_from(self, source: str, service: Service) -> bool:
        with suppress(OpforgeError):
            return source == (self.upload or service.current.sources(self.recipe.name).digest)
        return False

    @property
    def classic(self) -> bool:
        return any(extension.abi == "classic" for extension in self.recipe.extensions)

    def builds_for(self, target: Target) -> bool:
        kinds = ("cpu" if target.backend == "cpu" else "gpu", "both")
        has_code = any(extension.backend in kinds for extension in self.recipe.extensions)
        return has_code and not (self.classic and target.backend == "rocm")


def names(connection: Connection, service: Service) -> list[str]:
    """With those that were built on the command line, or whose recipes have left the catalog."""
    published = connection.scalars(sa.select(wheels.c.package).where(PUBLIC).distinct())
    others = {*tokens.uploaded(connection), *published, *service.catalog.broken} - set(service.catalog.recipes)
    return [*service.catalog.recipes, *sorted(others)]


def most_recent(connection: Connection) -> str | None:
    """The package of the newest wheel that can be installed, or else of the newest build."""
    usable = sa.select(wheels.c.package).where(PUBLIC, wheels.c.channel != "withdrawn", wheels.c.yanked.is_(None))
    newest: str | None = connection.scalar(usable.order_by(wheels.c.seq.desc()).limit(1))
    public = sa.select(builds.c.recipe).where(~builds.c.private)
    asked: str | None = connection.scalar(public.order_by(builds.c.seq.desc()).limit(1))
    return newest or asked


def find(service: Service, name: str) -> Buildable | None:
    """Return None where the server does not have the sources."""
    if name in service.catalog.recipes:
        return Buildable(service.catalog.recipes[name][0])
    with suppress(OpforgeError):
        if (source := service.database.read(last_upload, name)) and service.files.path(source).exists():
            return Buildable(_recipe_in(service.files, source), source)
    return None


def last_upload(connection: Connection, name: str) -> str | None:
    """An upload counts once a build of it has been asked for."""
    if not re.fullmatch(NAME, name):
        return None
    public = sa.select(sa.func.max(jobs.c.seq)).join_from(jobs, builds).where(jobs.c.recipe == name, ~builds.c.private)
    newest = public.correlate(None).scalar_subquery()
    query = (
        sa.select(builds.c.source_digest)
        .join(jobs)
        .where(jobs.c.seq == newest, builds.c.uploaded, builds.c.release.is_(None))
    )
    source: str | None = connection.scalar(query)
    return source


@lru_cache(256)
def _recipe_in(files: LocalFiles, source: str) -> Recipe:
    return read_archive(files.get(source)).recipe


def is_usable(wheel: Wheel) -> bool:
    return not (wheel.withdrawn or wheel.yanked or wheel.damaged)


def on_offer(recent: list[Wheel]) -> Iterator[Wheel]:
    """What pip takes from each of the two indexes. A classic wheel stands only for its own torch and Python."""
    kinds: dict[tuple[str, ...], list[Wheel]] = {}
    for wheel in sorted(filter(is_usable, recent), key=lambda wheel: Version(wheel.info.version), reverse=True):
        kinds.setdefault((wheel.info.torch, wheel.info.python) if wheel.info.abi == "classic" else (), []).append(wheel)
    for newest, *older in kinds.values():
        yield newest
        if newest.channel != "verified":
            yield from [wheel for wheel in older if wheel.channel == "verified"][:1]
