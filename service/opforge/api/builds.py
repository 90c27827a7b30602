"""Builds."""

import asyncio
import time
from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Header, Response
from fastapi.concurrency import run_in_threadpool

from opforge.api.access import READ, Reader, needs
from opforge.api.build_request import BuildRequest
from opforge.api.releases import start_release
from opforge.api.service import Before, Here, Limit, Name, Page, Service
from opforge.api.uploads import stored_upload
from opforge.base import archives
from opforge.base.errors import Conflict, InvalidInput
from opforge.catalog.sources import Sources
from opforge.catalog.targets import select
from opforge.model.builds import Build
from opforge.pipeline import repair
from opforge.scheduling import waiting
from opforge.scheduling.submit import submit
from opforge.store import builds
from opforge.store.tokens import Token

router = APIRouter(prefix="/v1", tags=["builds"])
Key = Annotated[str | None, Header(max_length=200, pattern=r"^[ -~]*$")]


@router.post("/builds", status_code=202)
async def create_build(
    service: Here,
    body: BuildRequest,
    response: Response,
    token: Annotated[Token | None, needs("build")],
    idempotency_key: Key = None,
) -> Build:
    """Start a build. Sent again with the same `Idempotency-Key`, it returns the same build."""
    build = await start_build(service, body, token, idempotency_key)
    response.headers["Location"] = f"/v1/builds/{build.id}"
    return build


@router.get("/builds/{id}", dependencies=READ)
async def read_build(service: Here, id: Name) -> Build:
    """Read a build, with its jobs and their wheels."""
    return await service.awaited.read(waiting.explained, id, service.settings.worker_timeout)


@router.get("/builds")
def list_builds(service: Here, reader: Reader, limit: Limit = 20, before: Before = None) -> Page[Build]:
    """List builds, the newest first."""
    items, following = service.database.read(builds.page, limit, before, reader)
    timeout = service.settings.worker_timeout
    return Page(items=[service.database.read(waiting.explain, item, timeout) for item in items], next=following)


@router.post("/builds/{id}/cancel", dependencies=[needs("build")])
def cancel_build(service: Here, id: Name) -> Build:
    """Cancel the jobs that are not over."""
    return cancel(service, id)


@router.post("/builds/{id}/retry", status_code=202)
async def retry_build(
    service: Here,
    id: Name,
    response: Response,
    token: Annotated[Token | None, needs("build")],
    idempotency_key: Key = None,
) -> Build:
    """Start a new build of the targets that failed or were cancelled."""
    build = await try_again(service, id, token, idempotency_key)
    response.headers["Location"] = f"/v1/builds/{build.id}"
    return build


def cancel(service: Service, build: str) -> Build:
    return service.queue.cancel(build)


async def try_again(service: Service, build: str, token: Token | None, key: str | None) -> Build:
    """An upload is built from the same snapshot, and a recipe from its sources as they are now."""
    old, asked = await service.awaited.read(builds.get, build), await service.awaited.read(builds.request_of, build)
    if not (targets := [job.target for job in old.jobs if job.state in ("failed", "cancelled")]):
        raise Conflict(f"No job of the build {build} has failed or was cancelled.")
    fields: dict[str, object] = {"targets": targets, "torch": asked.torch, "python": asked.python}
    if order := asked.release:
        fields |= {"package": order.package, "build_env": order.variables}
        fields |= order.model_dump(include={"suite", "suite_with", "skip_tests"})
    else:
        fields |= {"recipe": asked.recipe, "source": asked.source_digest if asked.uploaded else None}
    body = BuildRequest.model_validate(fields | {"priority": asked.priority, "private": asked.private})
    return await start_build(service, body, token, key)


async def start_build(service: Service, body: BuildRequest, token: Token | None, key: str | None) -> Build:
    if body.package is not None:
        return await start_release(service, body, token, key)
    if not (digest := body.source):
        if body.private:
            raise InvalidInput("Only uploaded sources are built privately. Name them with `source`.")
        asked_at = time.monotonic()
        return await asyncio.get_running_loop().run_in_executor(
            service.submitter, lambda: _start(service, body, service.current.sources(body.recipe, asked_at), token, key)
        )
    await run_in_threadpool(service.current.refresh)
    return await service.intake.in_turn(
        lambda: _start(service, body, stored_upload(service, digest, token, private=body.private), token, key)
    )


def _start(service: Service, body: BuildRequest, sources: Sources, token: Token | None, key: str | None) -> Build:
    targets = select(body.targets, service.catalog.targets)
    plans = [service.current.plan(sources, target, body.torch, body.python) for target in targets]
    if uploader := token.name if token and body.source else None:
        plans = [replace(plan, private=body.private, uploader=uploader) for plan in plans]
    asked = [sources.recipe.name, body.source, [target.name for target in targets], body.torch, body.python]
    asked += ["private"] if body.private else []
    new = builds.NewBuild(
        recipe=sources.recipe.name,
        source_digest=sources.digest,
        uploaded=bool(body.source),
        torch=next((body.torch for p in plans if p.toolchain.torch), None),
        python=next((plan.toolchain.python for plan in plans if plan.toolchain.python), None),
        priority=body.priority,
        idempotency_key=f"{token.name if token else ''}:{key}" if key else None,
        request_digest=archives.sha256(ascii(asked).encode()),
        uploader=uploader,
        private=body.private,
    )
    service.files.ensure(sources.digest, sources.archive)
    repair.look_at(service.database, service.files, plans)
    try:
        return service.database.write(submit, service.queue, new, plans, service.settings.queue_depth)
    except Conflict:  # two requests with one key at one moment: this one now finds the other's build
        return service.database.write(submit, service.queue, new, plans, service.settings.queue_depth)
