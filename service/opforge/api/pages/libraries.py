"""A library's wheels by version and card. Its users need one version, and not the newest."""

from dataclasses import dataclass

import sqlalchemy as sa
from packaging.version import Version
from sqlalchemy import Connection

from opforge.api.pages.packages import is_usable, on_offer
from opforge.catalog.load import Catalog
from opforge.catalog.targets import Target
from opforge.model.builds import Wheel
from opforge.store import wheels
from opforge.store.builds import as_order
from opforge.store.schema import builds, jobs

_RECENT = 1000


@dataclass(frozen=True)
class Row:
    target: Target
    offered: list[Wheel]
    spoiled: Wheel | None
    """The newest wheel, if it is not to be installed."""
    job: tuple[str, str] | None
    """The build and the state of the newest job for the release."""


@dataclass(frozen=True)
class OneVersion:
    version: str
    rows: list[Row]

    @property
    def offered(self) -> list[Wheel]:
        return [wheel for row in self.rows for wheel in row.offered]

    @property
    def is_a_release(self) -> bool:
        return any(row.job for row in self.rows) or any(wheel.info.from_the_index for wheel in self.offered)


def versions(connection: Connection, name: str, catalog: Catalog) -> list[OneVersion]:
    """The newest first. None for a package that is no library."""
    newest, latest = wheels.page(connection, 1, package=name)[0], _latest_jobs(connection, name)
    if not (newest[0].info.library if newest else latest):
        return []
    held: dict[tuple[str, str], list[Wheel]] = {key: [] for key in latest}
    for wheel in wheels.page(connection, _RECENT, package=name)[0]:
        held.setdefault((wheel.info.release, wheel.info.target), []).append(wheel)

    def row(version: str, target: Target) -> Row:
        own = held[version, target.name]
        spoiled = own[0] if own and not is_usable(own[0]) else None
        return Row(target, list(on_offer(own)), spoiled, latest.get((version, target.name)))

    return [
        OneVersion(version, [row(version, x) for x in catalog.targets.values() if (version, x.name) in held])
        for version in sorted({version for version, _ in held}, key=Version, reverse=True)
    ]


def _latest_jobs(connection: Connection, name: str) -> dict[tuple[str, str], tuple[str, str]]:
    query = sa.select(builds.c.release, *jobs.c["target", "build", "state"]).join_from(jobs, builds)
    query = query.where(jobs.c.recipe == name, builds.c.uploaded, builds.c.release.is_not(None))
    rows = reversed(connection.execute(query.order_by(jobs.c.seq.desc()).limit(_RECENT)).all())
    return {(order.version, x.target): (x.build, x.state) for x in rows if (order := as_order(x.release))}
