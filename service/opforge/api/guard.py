"""What every request passes first: the host, origin and size checks, and the count of requests."""

import ipaddress
import re
import time
from urllib.parse import urlsplit

from fastapi.responses import JSONResponse
from prometheus_client import Histogram
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from opforge import archives
from opforge.api.service import Service
from opforge.logs import event

_BODY_LIMITS = {r"/v1/files/\w+": archives.OUTPUTS.size, "/v1/sources": archives.SOURCES.size, r".*/log": archives.MIB}
_BODY_LIMIT = 64 * 1024
_POLICY = "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class Guard:
    def __init__(self, app: ASGIApp, service: Service, seconds: Histogram) -> None:
        self._app, self._service, self._seconds = app, service, seconds
        self._allowed = {host.lower() for host in service.settings.allowed_hosts}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began, headers, received = time.perf_counter(), Headers(scope=scope), 0
        limit = next((size for path, size in _BODY_LIMITS.items() if re.fullmatch(path, scope["path"])), _BODY_LIMIT)
        too_large = HTTPException(413, f"The body of this request may hold at most {limit:,} bytes.")

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > limit:
                raise too_large
            return message

        async def marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                added = {"Content-Security-Policy": _POLICY, "X-Content-Type-Options": "nosniff"}
                MutableHeaders(scope=message).update(added)
                self._count(scope, message["status"], time.perf_counter() - began)
            await send(message)

        length = headers.get("content-length", "")
        refusal = too_large if length.isdigit() and int(length) > limit else self._foreign(scope["method"], headers)
        app = JSONResponse({"detail": refusal.detail}, refusal.status_code) if refusal else self._app
        await app(scope, counted, marked)

    def _foreign(self, method: str, headers: Headers) -> HTTPException | None:
        """Any web page can make a browser send a request to loopback, or point a name of its own there."""
        host = headers.get("host", "").lower()
        name = _host_name(f"//{host}")
        if self._service.loopback and not is_loopback(name) and name not in self._allowed:
            return HTTPException(403, "This server does not answer to that name. See OPFORGE_ALLOWED_HOSTS.")
        if method in ("GET", "HEAD"):
            return None
        origin = headers.get("origin", "").lower()
        own_origin = not origin or origin.partition("://")[2] == host or _host_name(origin) in self._allowed
        if not own_origin or headers.get("sec-fetch-site", "none") not in ("none", "same-origin"):
            return HTTPException(403, "A page from another origin may not change anything here.")
        return None

    def _count(self, scope: Scope, status: int, seconds: float) -> None:
        route = getattr(scope.get("route"), "path", "other")
        self._seconds.labels(route, status).observe(seconds)
        if status >= 400 or (scope["method"] != "GET" and not route.endswith("/log")):
            event("request", method=scope["method"], path=scope["path"], status=status, ms=round(seconds * 1000))


def _host_name(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""
