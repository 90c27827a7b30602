"""The home page: one package's targets, and what can be installed for each."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Query, Response
from packaging.utils import canonicalize_name
from sqlalchemy import Connection

from opforge.api.access import READ
from opforge.api.pages import libraries, packages
from opforge.api.pages.packages import Buildable, is_usable, on_offer
from opforge.api.pages.visit import Visiting, new_router
from opforge.api.pages.workers import stalled
from opforge.api.service import NAME, Service
from opforge.base.errors import NotFound, suggestion
from opforge.catalog.targets import Target
from opforge.model.builds import ACTIVE, Wheel
from opforge.store import builds, wheels

router = new_router()
_RECENT = 20


@dataclass(frozen=True)
class TargetRow:
    target: Target
    build: str | None
    state: str | None
    """Of the newest job, which is in `build`."""
    offered: list[Wheel]
    spoiled: Wheel | None
    """The newest wheel, if it is not to be installed."""
    futile: bool
    """The sources are still those that gave it, so a build would not replace it."""
    can_build: bool


@router.get("/", dependencies=READ)
def matrix(visit: Visiting, package: Annotated[str | None, Query(pattern=NAME)] = None) -> Response:
    service, read = visit.service, visit.service.database.read
    known, recent = read(packages.names, service), read(packages.most_recent)
    name = canonicalize_name(package) if package else recent if recent in known else known[0]
    if name not in known:
        raise NotFound(f"There is no package {name!r} here.{suggestion(name, known)}")
    if versions := read(libraries.versions, name, service.catalog):
        return visit.page("library", name=name, packages=known, versions=versions, stalled=stalled(service))
    found = packages.find(service, name)
    rows = [_row(service, name, found, target) for target in service.catalog.targets.values()]
    return visit.page(
        "matrix",
        name=name,
        package=found,
        packages=known,
        rows=[row for row in rows if row.build or row.offered or row.spoiled],
        unbuilt=[row.target for row in rows if row.can_build and not (row.build or row.offered or row.spoiled)],
        offered=[wheel for row in rows for wheel in row.offered],
        welcome=recent is None,
        stalled=stalled(service),
    )


def _row(service: Service, name: str, package: Buildable | None, target: Target) -> TargetRow:
    read = service.database.read
    build, state = read(builds.latest_job, name, target.name) or (None, None)
    recent = read(_recent, name, target.name)
    spoiled = recent[0] if recent and not is_usable(recent[0]) else None
    futile = False
    if package and spoiled and (spoiled.withdrawn or spoiled.yanked):
        futile = package.is_made_from(read(wheels.detail, spoiled.sha256).inputs.source_digest, service)
    can_build = bool(package and package.builds_for(target)) and not futile and state not in ACTIVE
    return TargetRow(target, build, state, list(on_offer(recent)), spoiled, futile, can_build)


def _recent(connection: Connection, package: str, target: str) -> list[Wheel]:
    """The newest first, and far enough back to hold a usable wheel and the last verified one, if there are any."""
    recent, older = wheels.page(connection, _RECENT, package=package, target=target)
    while older and not any(map(is_usable, recent)):
        more, older = wheels.page(connection, _RECENT, older, package=package, target=target)
        recent += more
    if older:
        recent += wheels.page(connection, _RECENT, older, package=package, target=target, channel="verified")[0]
    return recent
