"""Downloads for pip, and the files that workers move."""

from typing import Annotated, Any

from fastapi import APIRouter, Path, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse

from opforge import archives
from opforge.api.access import READ, needs
from opforge.api.service import Digest, Here, Service
from opforge.errors import InvalidInput, NotFound
from opforge.store import wheels

router = APIRouter(tags=["files"])
_BINARY = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
BINARY_BODY = {"requestBody": {"required": True, "content": _BINARY}}
_DOWNLOAD: dict[str, Any] = {"response_class": FileResponse, "responses": {200: {"content": _BINARY}}}


@router.head("/files/{sha256}/{filename}", dependencies=READ, include_in_schema=False)
@router.get("/files/{sha256}/{filename}", dependencies=READ, **_DOWNLOAD)
def download_wheel(service: Here, sha256: Digest, filename: Annotated[str, Path(max_length=300)]) -> FileResponse:
    """Download a wheel, or with `.metadata` after its name, its METADATA."""
    wheel = service.database.read(wheels.get, sha256)
    if filename.removesuffix(".metadata") != wheel.filename:
        raise NotFound(f"That wheel is named {wheel.filename}.")
    if wheel.withdrawn:
        raise NotFound(f"{wheel.filename} was withdrawn: {wheel.withdrawn}.")
    return _stored(service, sha256 if filename == wheel.filename else wheel.metadata_sha256)


@router.get("/v1/files/{sha256}", dependencies=[needs("read", always=True)], **_DOWNLOAD)
def get_file(service: Here, sha256: Digest) -> FileResponse:
    """For workers: fetch sources or a wheel."""
    return _stored(service, sha256)


@router.put(
    "/v1/files/{sha256}", status_code=204, dependencies=[needs("build", always=True)], openapi_extra=BINARY_BODY
)
async def put_file(service: Here, request: Request, sha256: Digest) -> None:
    """For workers: store a file. This publishes nothing."""
    data = await request.body()
    if await run_in_threadpool(archives.sha256, data) != sha256:
        raise InvalidInput(f"The body does not have the SHA-256 {sha256}.")
    await run_in_threadpool(service.files.ensure, sha256, data)


def _stored(service: Service, sha256: str) -> FileResponse:
    if not (path := service.files.path(sha256)).exists():
        raise NotFound(f"The store has no file {sha256}.")
    return FileResponse(path, media_type="application/octet-stream", headers={"ETag": f'"{sha256}"'})
