"""Who may do what."""

import base64
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Request
from fastapi.openapi.models import HTTPBearer
from fastapi.security.base import SecurityBase
from sqlalchemy import Connection

from opforge.api.service import Service
from opforge.errors import Forbidden, Unauthenticated
from opforge.store import tokens
from opforge.store.tokens import Scope, Token


@dataclass(eq=False)
class Needs(SecurityBase):
    """A route's dependency. With `always`, it asks for a token even of a server that has none."""

    scope: Scope
    always: bool = False
    model = HTTPBearer()
    scheme_name = "token"

    async def __call__(self, request: Request) -> Token | None:
        return await self.check(request.app.state.service, secret_of(request))

    async def check(self, service: Service, secret: str | None) -> Token | None:
        if self.scope == "read" and not (service.settings.private or secret or self.always):
            return None
        return await service.awaited.read(self._check, secret, service)

    def _check(self, connection: Connection, secret: str | None, service: Service) -> Token | None:
        if not secret:
            if is_open(connection, service) and not self.always:
                return None
            raise Unauthenticated(
                f"This needs a token with the scope {self.scope}: set OPFORGE_TOKEN, or send `Authorization: Bearer`. "
                "`opforge token create` makes one."
            )
        if not (token := tokens.find(connection, secret)):
            raise Unauthenticated("The token is unknown or revoked.")
        if not token.allows(self.scope) and (self.scope != "read" or service.settings.private or self.always):
            raise Forbidden(f"The token {token.name!r} lacks the scope {self.scope}.")
        return token


def is_open(connection: Connection, service: Service) -> bool:
    """A server on loopback that has never had a token builds its own recipes for whoever asks."""
    return service.loopback and not service.settings.private and not tokens.any_ever(connection)


def secret_of(request: Request) -> str | None:
    """pip and browsers send the token as the password of Basic authentication, with any user name."""
    scheme, _, value = request.headers.get("authorization", "").strip().partition(" ")
    if scheme.lower() == "basic":
        try:
            user, _, password = base64.b64decode(value).decode().partition(":")
        except ValueError:
            return "malformed"
        return password or user or None
    return value.strip() or None


def needs(scope: Scope, *, always: bool = False) -> Any:
    return Depends(Needs(scope, always))


READ = [needs("read")]
Uploader = Annotated[Token, needs("build", always=True)]
