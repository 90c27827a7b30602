"""Accepts a build of a release. The server fetches it from its own index, and workers get it from the store."""

import asyncio

from opforge.api.build_request import BuildRequest
from opforge.api.service import Service
from opforge.api.uploads import require_containers
from opforge.base import archives
from opforge.base.errors import InvalidInput, Unauthenticated
from opforge.catalog.names import refuse_reserved_name, uploadable
from opforge.catalog.targets import select
from opforge.catalog.toolchains import classic_toolchain
from opforge.library.index import usual_index
from opforge.library.origins import release_of
from opforge.model.builds import Build
from opforge.model.libraries import SWITCH, Origin, ReleaseOrder
from opforge.project.build import variables
from opforge.scheduling.submit import submit_release
from opforge.store import builds, packages
from opforge.store.tokens import Token


async def start_release(service: Service, body: BuildRequest, token: Token | None, key: str | None) -> Build:
    if not token:
        raise Unauthenticated(
            "A release's build runs its authors' code, so it needs a token with the scope build. "
            "`opforge token create` makes one."
        )
    with service.intake.place("releases"):
        return await asyncio.get_running_loop().run_in_executor(service.fetcher, _start, service, body, token, key)


def _start(service: Service, body: BuildRequest, token: Token, key: str | None) -> Build:
    service.current.refresh()
    release, catalog = release_of(body.package or ""), service.catalog
    targets = select(body.targets, catalog.targets)
    classic = [
        classic_toolchain(x, body.torch, body.python, catalog.torch_builds)
        for x in targets
        if body.torch or body.python
    ]
    refuse_reserved_name(uploadable(release.name, catalog), "Build it with no server.")
    switches = _switches(body.build_env)
    require_containers(service, "A release's build")
    index = usual_index(service.settings)
    file = index.sdist(release)
    origin = Origin(kind="index", name=file.filename, digest=service.files.put(index.download(file)))
    suite = body.model_dump(include={"suite", "suite_with", "skip_tests"})
    order = ReleaseOrder(name=release.name, version=file.version.public, origin=origin, variables=switches, **suite)
    new = builds.NewBuild(
        recipe=release.name,
        source_digest=origin.digest,
        uploaded=True,
        torch=body.torch if classic else None,
        python=classic[0].python if classic else None,
        priority=body.priority,
        idempotency_key=f"{token.name}:{key}" if key else None,
        request_digest=archives.sha256(ascii([order, [x.name for x in targets], body.torch, body.python]).encode()),
        uploader=packages.INDEX,
        release=order,
    )
    return service.database.write(submit_release, service.queue, new, targets, token, service.settings.queue_depth)


def _switches(given: dict[str, str]) -> dict[str, str]:
    """Everyone gets this wheel, so nobody may put a flag of their own into it."""
    for name, value in given.items():
        if not SWITCH.fullmatch(value) or "=" in name:
            raise InvalidInput(
                f"A server's release is shared, so its build takes only switches such as {name[:80]}=1. "
                "For other values, build it with no server, or send its sdist or git URL as an upload."
            )
    return variables.named(f"{name}={value}" for name, value in sorted(given.items()))
