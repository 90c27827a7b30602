"""One request for a page: who asks, and the replies that every page can give."""

import secrets
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from pydantic import AfterValidator, BaseModel, Field

from opforge.api import links, sessions
from opforge.api.access import Needs, hide_private, is_open, secret_of
from opforge.api.service import Here, Service
from opforge.api.templating import environment
from opforge.base.errors import Forbidden, OpforgeError, Unauthenticated
from opforge.base.words import pip_with_requirements, trust_options
from opforge.model.builds import Wheel
from opforge.store.tokens import Scope, Token

Typed = Annotated[str, Field(max_length=300), AfterValidator(str.strip)]
REFUSALS = (Unauthenticated, Forbidden)


class _NoToken(Unauthenticated):
    """Not yet a mistake of the visitor's."""


class Action(BaseModel):
    """What each form that changes something sends."""

    token: Typed = ""
    key: str = Field(default="", pattern=r"^\w{0,64}$")
    """New each time that a form is shown, so that sending it twice starts one build."""


def new_router() -> APIRouter:
    return APIRouter(include_in_schema=False)


@dataclass
class Visit:
    service: Service
    request: Request
    token: Token | None = None
    """The one with which the browser has signed in."""
    guarded: bool = False
    """Whether building here needs a token."""
    _cookie: tuple[str, str] | None = None

    @property
    def in_browser(self) -> bool:
        return "text/html" in self.request.headers.get("accept", "")

    @property
    def server(self) -> str:
        return links.server_url(self.request)

    @property
    def path(self) -> str:
        """This page's address, from the home page."""
        path: bytes = self.request.scope["raw_path"].partition(b"?")[0]
        return path.decode("latin-1").lstrip("/") + (f"?{self.request.url.query}" if self.request.url.query else "")

    def may(self, scope: Scope) -> bool:
        needs_token = self.service.settings.private if scope == "read" else self.guarded
        return not needs_token or bool(self.token and self.token.allows(scope))

    def url_for_tools(self, path: str) -> str:
        """As a word of a shell command. On a private server it reads the token from the shell: no page shows one."""
        if not self.service.settings.private:
            return shlex.quote(self.server + path)
        return '"' + self.server.replace("://", "://token:$OPFORGE_TOKEN@", 1) + path + '"'

    def pip(self, wheel: Wheel) -> str:
        if wheel.info.library:
            return pip_with_requirements(self.url_for_tools(f"{wheel.url}#sha256={wheel.sha256}"), self.server)
        info, options = wheel.info, shlex.join(["--no-deps", *trust_options(self.server)])
        index = self.url_for_tools(f"/simple/{wheel.channel}/{info.target}/")
        return f"pip install {options} --index-url {index} {shlex.quote(f'{info.package}=={info.version}')}"

    async def builder(self, typed: str) -> Token | None:
        """Return the token that lets this visitor build. One that was typed also signs the browser in."""
        secret = typed or secret_of(self.request)
        if not secret and self.token:
            if not self.token.allows("build"):
                raise Forbidden(f"You signed in with the token {self.token.name!r}, which lacks the scope build.")
            await hide_private(self.request, self.token)
            return self.token
        if not secret and self.guarded:
            raise _NoToken("This needs a token with the scope build.")
        token = await Needs("build").check(self.service, secret)
        await hide_private(self.request, token)
        if typed and token and (token.allows("read") or not self.service.settings.private):
            await self.sign_in(token)
        return token

    async def sign_in(self, token: Token | None) -> None:
        """With None, sign out. Either way, the session that the browser had is over."""
        self.token = token
        if self.in_browser or (not token and self.request.cookies):
            self._cookie = await self.service.awaited.write(sessions.replace, self.request.cookies, token)

    def page(self, name: str, code: int = 200, headers: Mapping[str, str] | None = None, /, **facts: Any) -> Response:
        shared = {"page": name, "visit": self, "root": links.to_root(self.request), "key": secrets.token_hex(16)}
        # Not no-store, which would keep the page out of the back/forward cache. The guard sets that for a session.
        sent = {"Cache-Control": "private, no-cache", **(headers or {})}
        if code == 401:
            sent["WWW-Authenticate"] = 'Bearer realm="opforge"'  # Basic would put the browser's prompt over the page
        text = environment.get_template(f"{name}.html").render(shared | facts)
        return self._with_cookie(HTMLResponse(text.encode(errors="replace"), code, sent))

    def ask_for_token(self, error: OpforgeError, deed: str, fields: Iterable[tuple[str, str]] = ()) -> Response:
        """A form that sends this request again, with a token."""
        if not self.in_browser:
            raise error
        facts = {"action": self.path, "deed": deed, "fields": list(fields), "scope": "build"}
        return self.page("sign-in", error.status, error=None if isinstance(error, _NoToken) else error, **facts)

    def go_to(self, path: str) -> Response:
        """Programs join the address to the server's own, so they get it from the root."""
        start = links.to_root(self.request) if self.in_browser else "/"
        return self._with_cookie(RedirectResponse(start + path.lstrip("/"), 303))

    def _with_cookie(self, response: Response) -> Response:
        if self._cookie:
            name, ticket = self._cookie
            secure = self.request.headers.get("origin", "").startswith("https:")
            response.set_cookie(name, ticket, sessions.SECONDS if ticket else 0, secure=secure, httponly=True)
        return response


async def begin_visit(service: Here, request: Request) -> Visit:
    return Visit(service, request, await sessions.signed_in(request), not await service.awaited.read(is_open, service))


Visiting = Annotated[Visit, Depends(begin_visit)]
