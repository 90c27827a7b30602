"""A pip index for each channel and target: PEP 503, 691, 658 and 714, 700, 592.

pip cannot choose among `+sm52` and `+sm90`: it takes the higher. Hence an index for each target.
"""

from html import escape
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Header, HTTPException, Response
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse
from packaging.utils import canonicalize_name

from opforge.api.access import READ
from opforge.api.service import Here, Name, Service
from opforge.catalog.targets import spellings
from opforge.errors import NotFound, unknown
from opforge.records import wheel_url
from opforge.store import wheels
from opforge.store.wheels import Listed

_JSON, _HTML = "application/vnd.pypi.simple.v1+json", "application/vnd.pypi.simple.v1+html"
_META = {"api-version": "1.1"}
_HEADERS = {"Vary": "Accept", "Cache-Control": "no-cache"}

router = APIRouter(
    prefix="/simple/{channel}/{target}",
    tags=["index"],
    dependencies=READ,
    default_response_class=HTMLResponse,
    responses={200: {"content": {_JSON: {}, _HTML: {}}}},
)
Channel = Literal["candidate", "verified"]
Accept = Annotated[str, Header(include_in_schema=False)]


@router.get("/")
async def list_projects(service: Here, channel: Channel, target: Name, accept: Accept = "*/*") -> Response:
    """The packages that have wheels for one target. `candidate` lists verified ones too."""
    names = await service.awaited.read(wheels.listed_packages, channel, await _target(service, target))
    if (kind := _negotiate(accept)) == _JSON:
        return _json(projects=[{"name": name} for name in names])
    return _html(kind, "Simple index", [(name, {"href": f"{name}/"}) for name in names])


@router.get("/{project}/", responses={301: {"description": "To the project's normalised name."}})
async def list_files(service: Here, channel: Channel, target: Name, project: Name, accept: Accept = "*/*") -> Response:
    """One package's wheels for one target."""
    name = canonicalize_name(project)
    if name != project:
        return RedirectResponse(f"../{name}/", 301)
    if not (listed := await service.awaited.read(wheels.listed, channel, await _target(service, target), name)):
        raise NotFound(f"There is no {channel} wheel of {name} for {target}.")
    if (kind := _negotiate(accept)) == _JSON:
        versions = list(dict.fromkeys(wheel.filename.split("-")[1] for wheel in listed))
        return _json(name=name, versions=versions, files=[_file(wheel) for wheel in listed])
    return _html(kind, f"Links for {name}", [(wheel.filename, _link(wheel)) for wheel in listed])


async def _target(service: Service, text: str) -> str:
    name = " ".join(spellings([text]))
    # A target may have left the catalog since its wheels were published.
    if name not in service.catalog.targets and not await service.awaited.read(
        wheels.listed_packages, "candidate", name
    ):
        raise NotFound(str(unknown("target", text, service.catalog.targets)))
    return name


def _negotiate(accept: str) -> str:
    offers = {"text/html": "text/html", "text/*": "text/html", "*/*": "text/html", "application/*": _JSON}
    offers |= {name: kind for kind in (_JSON, _HTML) for name in (kind, kind.replace("v1", "latest"))}
    choices = []
    for part in (accept or "*/*").lower().replace(" ", "").split(","):
        name, *parameters = part.split(";")
        try:
            quality = next((float(each[2:]) for each in parameters if each.startswith("q=")), 1.0)
        except ValueError:
            continue
        if name in offers and quality > 0:
            choices.append((quality, "*" not in name, offers[name] == _JSON, offers[name]))
    if not choices:
        raise HTTPException(406, f"This index speaks {_JSON}, {_HTML} and text/html.")
    return max(choices)[-1]


def _href(wheel: Listed) -> str:
    return f"../../../..{wheel_url(wheel.sha256, wheel.filename)}"


def _file(wheel: Listed) -> dict[str, Any]:
    return {
        "filename": wheel.filename,
        "url": _href(wheel),
        "hashes": {"sha256": wheel.sha256},
        "requires-python": wheel.requires_python,
        "core-metadata": {"sha256": wheel.metadata_sha256},
        "size": wheel.size,
        "upload-time": wheel.created_at.isoformat().replace("+00:00", "Z"),
        "yanked": wheel.yanked or False,
    }


def _link(wheel: Listed) -> dict[str, str]:
    return {
        "href": f"{_href(wheel)}#sha256={wheel.sha256}",
        "data-requires-python": wheel.requires_python,
        "data-core-metadata": f"sha256={wheel.metadata_sha256}",
        "data-dist-info-metadata": f"sha256={wheel.metadata_sha256}",
    } | ({"data-yanked": wheel.yanked} if wheel.yanked else {})


def _json(**fields: Any) -> Response:
    return JSONResponse({"meta": _META, **fields}, media_type=_JSON, headers=_HEADERS)


def _html(kind: str, title: str, links: list[tuple[str, dict[str, str]]]) -> Response:
    version = f'<meta name="pypi:repository-version" content="{_META["api-version"]}">'
    lines = [f"<!DOCTYPE html>\n<html><head>{version}<title>{escape(title)}</title></head><body>"]
    for text, attributes in links:
        written = " ".join(f'{name}="{escape(value)}"' for name, value in attributes.items())
        lines.append(f"<a {written}>{escape(text)}</a><br>")
    return Response("\n".join([*lines, "</body></html>\n"]), media_type=kind, headers=_HEADERS)
