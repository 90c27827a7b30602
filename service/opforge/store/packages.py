"""Who owns a package's name: the token that uploaded it, or the package index.

An owner is a token's name, so it outlasts a rotation. A name passes between a token and the index only while no wheel
of it is on offer or being built, so no upload ever stands beside a release.
"""

import sqlalchemy as sa
from sqlalchemy import Connection

from opforge.base.errors import Conflict, Forbidden, NotFound, unknown
from opforge.model.builds import ACTIVE
from opforge.model.terms import Frozen
from opforge.store import tokens
from opforge.store.schema import builds, jobs, uploaded_packages, wheels
from opforge.store.tokens import Token

INDEX = "(index)"
"""No token can have this name."""


class Package(Frozen):
    name: str
    owner: str
    """The name of a token, or `(index)`."""


def owner(connection: Connection, package: str) -> str | None:
    name: str | None = connection.scalar(sa.select(uploaded_packages.c.owner).filter_by(name=package))
    return name


def all_packages(connection: Connection) -> list[Package]:
    rows = connection.execute(sa.select(uploaded_packages).order_by("name")).mappings()
    return [Package.model_validate(row) for row in rows]


def owned_by(connection: Connection, name: str) -> list[str]:
    return [package.name for package in all_packages(connection) if package.owner == name]


def claim(connection: Connection, package: str, token: Token) -> None:
    """The first token to upload a package owns its name."""
    held_by = owner(connection, package)
    if held_by == INDEX:
        _refuse_if_a_release(connection, package)
        connection.execute(uploaded_packages.update().filter_by(name=package).values(owner=token.name))
    elif held_by is None and not _has_wheels(connection, package):
        connection.execute(uploaded_packages.insert().values(name=package, owner=token.name))
    elif held_by is None or (held_by != token.name and not token.allows("admin")):
        raise Forbidden(
            f"The package name {package!r} belongs to someone else here. Give the recipe another name, "
            f"or ask an admin for `opforge transfer {package} --to {token.name}`."
        )


def claim_for_the_index(connection: Connection, package: str, token: Token) -> None:
    """A team's own package may have a namesake on the index, so only its owner or an admin gives the name away."""
    if (held_by := owner(connection, package)) is None:
        connection.execute(uploaded_packages.insert().values(name=package, owner=INDEX))
    elif held_by != INDEX:
        if _is_in_use(connection, package) or not (held_by == token.name or token.allows("admin")):
            raise Conflict(
                f"Here, {package!r} is an upload of the token {held_by!r}, which pip could take for the release. "
                "An admin can withdraw its wheels, and then ask for the release."
            )
        connection.execute(uploaded_packages.update().filter_by(name=package).values(owner=INDEX))


def _refuse_if_a_release(connection: Connection, package: str) -> None:
    if _is_in_use(connection, package):
        raise Forbidden(
            f"Here, {package!r} is the release from the package index, and no upload may pass for that. "
            f"Ask for {package}==VERSION, give your package another name, or build it with no --server."
        )


def _is_in_use(connection: Connection, package: str) -> bool:
    offered = sa.select(wheels.c.seq).filter_by(package=package, private_to=None, withdrawn=None)
    active = sa.select(jobs.c.seq).join(builds).where(jobs.c.recipe == package, jobs.c.state.in_(ACTIVE))
    return any(connection.scalar(query.limit(1)) for query in (offered, active.where(~builds.c.private)))


def transfer(connection: Connection, package: str, name: str) -> Package:
    """Hand a package to a token. One that was built on this machine, and so has no owner, can be handed out too."""
    live = {token.name: token for token in tokens.all_tokens(connection) if not token.revoked_at}
    if name not in live:
        raise unknown("or revoked token", name, live)
    if not live[name].allows("build"):
        raise Conflict(f"The token {name!r} lacks the scope build, so it could not upload {package}.")
    if owner(connection, package) == INDEX:
        _refuse_if_a_release(connection, package)
    if not connection.execute(uploaded_packages.update().filter_by(name=package).values(owner=name)).rowcount:
        if not _has_wheels(connection, package):
            raise NotFound(str(unknown("package", package, tokens.uploaded(connection))))
        connection.execute(uploaded_packages.insert().values(name=package, owner=name))
    return Package(name=package, owner=name)


def was_uploaded(connection: Connection, source_digest: str) -> bool:
    """Whether these sources have been built as an upload."""
    query = sa.select(builds.c.seq).where(builds.c.source_digest == source_digest, builds.c.uploaded)
    return connection.scalar(query.limit(1)) is not None


def uploader(connection: Connection, source_digest: str) -> str | None:
    """Return the token that first had these sources built to be published, if that is on record."""
    query = sa.select(builds.c.uploader).where(builds.c.source_digest == source_digest, ~builds.c.private)
    name: str | None = connection.scalar(query.order_by(builds.c.seq).limit(1))
    return name


def _has_wheels(connection: Connection, package: str) -> bool:
    published = sa.select(wheels.c.seq).where(wheels.c.package == package, wheels.c.private_to.is_(None))
    return connection.scalar(published.limit(1)) is not None
