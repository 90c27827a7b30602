"""What clients and workers send. Bodies wait on disk, and one set of sources at a time is in memory."""

import hashlib
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from typing import IO

from fastapi import APIRouter, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel
from starlette.requests import ClientDisconnect

from opforge.api.access import Uploader, needs
from opforge.api.files import BINARY_BODY
from opforge.api.intake import Kind
from opforge.api.service import Digest, Here, Service
from opforge.base import archives
from opforge.base.errors import Forbidden, InvalidInput, NotFound, Unauthenticated
from opforge.catalog.names import refuse_reserved, uploadable
from opforge.catalog.sources import Sources, read_stream
from opforge.store import damage, packages, workers
from opforge.store.private import ANYONE, add_reader, hides_file
from opforge.store.tokens import Token

router = APIRouter(prefix="/v1", tags=["files"])


class Uploaded(BaseModel):
    source: str
    recipe: str
    left_out: tuple[str, ...]
    """What the archive's `.gitignore` files keep out of the wheel."""


@router.post("/sources", status_code=201, openapi_extra=BINARY_BODY)
async def upload_sources(service: Here, request: Request, token: Uploader, private: bool = False) -> Uploaded:
    """Upload a tar archive, compressed or not, of a folder with an `opforge.toml`. A private one claims no name."""

    def store() -> Uploaded:
        sources = read_stream(body)
        _admit(service, sources, sources.digest, token, private)
        service.files.ensure(sources.digest, sources.archive)
        return Uploaded(source=sources.digest, recipe=sources.recipe.name, left_out=sources.left_out)

    async with _received(service, request, "uploads") as (body, _):
        return await service.intake.in_turn(store)


@router.put("/files/{sha256}", status_code=204, dependencies=[needs("build", always=True)], openapi_extra=BINARY_BODY)
async def put_file(service: Here, request: Request, sha256: Digest) -> None:
    """For workers: store a file, or mend a damaged one. This publishes nothing."""
    async with _received(service, request, "files") as (body, found):
        if found != sha256:
            raise InvalidInput(f"The body does not have the SHA-256 {sha256}.")
        if archives.may_be_tar(body) and not await run_in_threadpool(_is_stored, service, sha256):
            await service.intake.in_turn(lambda: _refuse_reserved_sources(body))
        body.seek(0)
        await run_in_threadpool(service.files.ensure, sha256, body)


def stored_upload(service: Service, digest: str, token: Token | None, *, private: bool) -> Sources:
    """Read sources that were uploaded before. Call this, and use them, within `Intake.in_turn`."""
    if not token:
        raise Unauthenticated("Building uploaded sources needs a token with the scope build.")
    absent = InvalidInput(f"No sources with the digest {digest} are here. Upload them to /v1/sources.")
    if not token.allows("admin") and service.database.read(hides_file, digest, token.name):
        raise absent
    try:
        file = service.files.open(digest)
    except NotFound:
        raise absent from None
    with closing(file), tempfile.TemporaryFile(dir=service.settings.home) as copy:
        copy.writelines(file.blocks(0, file.size))
        sources = read_stream(copy)
    _admit(service, sources, digest, token, private)
    return sources


@asynccontextmanager
async def _received(service: Service, request: Request, kind: Kind) -> AsyncIterator[tuple[IO[bytes], str]]:
    """Yield the body as a file, and its SHA-256."""
    with service.intake.place(kind), tempfile.TemporaryFile(dir=service.settings.home) as body:
        digest = hashlib.sha256()
        try:
            async for chunk in request.stream():
                digest.update(chunk)
                await run_in_threadpool(body.write, chunk)
        except ClientDisconnect:  # or the server has dropped a client that fell silent
            raise HTTPException(408, "The body stopped arriving. Send it again.") from None
        yield body, digest.hexdigest()


def _admit(service: Service, sources: Sources, digest: str, token: Token, private: bool) -> None:
    """A private wheel reaches no index, so it may have any name."""
    if not private:
        if sources.library and sources.library.origin.kind == "index":
            raise Forbidden("No upload may say that it is from the package index. Ask for NAME==VERSION as `package`.")
        name = uploadable(sources.recipe.name, service.catalog)
        # Sources that were accepted before a name was reserved keep building.
        if not (service.database.read(packages.owner, name) and _is_stored(service, digest)):
            refuse_reserved(sources)
    require_containers(service, "Uploaded code")
    with service.database.transaction() as connection:
        if not private:
            packages.claim(connection, name, token)
        add_reader(connection, sources.digest, token.name if private else ANYONE)


def require_containers(service: Service, what: str) -> None:
    alive = service.database.read(workers.alive, service.settings.worker_timeout)
    if {worker.engine for worker in alive if worker.builds} == {"host"}:
        raise InvalidInput(f"{what} runs only in containers, and no worker here has a container engine.")


def _refuse_reserved_sources(body: IO[bytes]) -> None:
    """Whatever is stored can be built, so storing a file must be no way around the rules."""
    try:
        sources = read_stream(body)
    except InvalidInput:  # no sources, so nothing can be built from it
        return
    refuse_reserved(sources)


def _is_stored(service: Service, sha256: str) -> bool:
    return service.files.path(sha256).exists() or service.database.read(damage.is_needed, sha256)
