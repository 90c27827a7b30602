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

from opforge.api.service import Service
from opforge.api.sessions import COOKIE_PREFIX
from opforge.base import archives
from opforge.base.errors import Damaged
from opforge.base.logs import event

_BODY_LIMITS = {r"/v1/files/\w+": archives.OUTPUTS.size, "/v1/sources": archives.SOURCES.size, r".*/log": archives.MIB}
_BODY_LIMITS |= {r"/v1/wheels/\w+/evidence": 4 * archives.MIB}  # it names each test that was skipped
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
        self._proxies = {_address(host) for host in service.settings.allowed_hosts}
        self._allowed = {name for name, _ in self._proxies if name}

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
                cookies = headers.get("cookie", "") + Headers(raw=message["headers"]).get("set-cookie", "")
                in_session = COOKIE_PREFIX in cookies and not scope["path"].startswith("/static/")
                # Browsers would remember the one past the sign-out, and the other past the repair.
                if in_session or message["status"] == Damaged.status:
                    added["Cache-Control"] = "no-store"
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
        name, _ = _address(host)
        if self._service.loopback and not is_loopback(name) and name not in self._allowed:
            return HTTPException(403, "This server does not answer to that name. See OPFORGE_ALLOWED_HOSTS.")
        if method in ("GET", "HEAD"):
            return None
        origin = headers.get("origin", "").lower()
        own_origin = not origin or origin.partition("://")[2] == host or self._is_a_proxy(origin)
        if not own_origin or headers.get("sec-fetch-site", "none") not in ("none", "same-origin"):
            return HTTPException(403, "A page from another origin may not change anything here.")
        return None

    def _is_a_proxy(self, origin: str) -> bool:
        """A proxy that is named with its port does not vouch for the pages on its host's other ports."""
        name, port = _address(origin)
        port = port or {"http": 80, "https": 443}.get(origin.partition(":")[0])
        return bool(name) and not self._proxies.isdisjoint({(name, None), (name, port)})

    def _count(self, scope: Scope, status: int, seconds: float) -> None:
        route = getattr(scope.get("route"), "path", "other")
        self._seconds.labels(route, status).observe(seconds)
        if status >= 400 or (scope["method"] != "GET" and not route.endswith("/log")):
            event("request", method=scope["method"], path=scope["path"], status=status, ms=round(seconds * 1000))


def _address(text: str) -> tuple[str, int | None]:
    """Return the name and port of a host or a URL."""
    try:
        parts = urlsplit(text if "://" in text else f"//{text}")
        return parts.hostname or "", parts.port
    except ValueError:
        return "", None
