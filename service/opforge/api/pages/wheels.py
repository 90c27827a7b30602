"""One wheel: what is known of it, and what it still waits for."""

from dataclasses import dataclass
from typing import Annotated

import sqlalchemy as sa
from fastapi import Form, Response
from sqlalchemy import Connection

from opforge.api.access import READ
from opforge.api.pages.packages import is_usable
from opforge.api.pages.visit import REFUSALS, Action, Typed, Visiting, new_router
from opforge.api.service import Digest
from opforge.base.errors import InvalidInput
from opforge.catalog.targets import Fit, fit, spellings
from opforge.model.builds import Wheel
from opforge.store import tokens, wheels, workers
from opforge.store.schema import checks, jobs

router = new_router()


@dataclass(frozen=True)
class Unverified:
    """Native code that no card has passed yet."""

    architecture: str
    able: list[str]
    """The workers that have a card for it, and may run it."""
    hindered: dict[str, str]
    """Those that have the card and will not run it, each with why."""
    running_on: str | None
    last_try: str | None


class Rerun(Action):
    architecture: Typed = ""


@router.get("/wheels/{sha256}", dependencies=READ)
def wheel_page(visit: Visiting, sha256: Digest) -> Response:
    read = visit.service.database.read
    wheel = read(wheels.detail, sha256)
    siblings, _ = read(wheels.page, 20, package=wheel.info.package, target=wheel.info.target)
    made_by = sa.select(jobs.c.build).where(
        jobs.c.recipe == wheel.info.package, jobs.c.target == wheel.info.target, jobs.c.wheel == sha256
    )
    return visit.page(
        "wheel",
        wheel=wheel,
        others=[other for other in siblings if other.sha256 != sha256],
        instead=next((other for other in siblings if is_usable(other) and _same_kind(other, wheel)), None),
        has_successor=wheel.damaged and read(wheels.has_successor, sha256),
        unverified=read(_unverified, wheel, visit.service.settings.worker_timeout),
        build=read(lambda connection: connection.scalar(made_by.order_by(jobs.c.seq).limit(1))),
    )


@router.post("/wheels/{sha256}/parity")
async def run_again(visit: Visiting, sha256: Digest, action: Annotated[Rerun, Form()]) -> Response:
    card = " ".join(spellings([action.architecture]))
    try:
        await visit.builder(action.token)
    except REFUSALS as error:
        return visit.ask_for_token(error, f"run parity on {card} again", [("architecture", card)])
    if card not in (await visit.service.awaited.read(wheels.get, sha256)).info.architectures:
        raise InvalidInput(f"The wheel has no native code for {card!r}.")
    await visit.service.awaited.write(wheels.request_parity, sha256, card)
    return visit.go_to(f"wheels/{sha256}")


def _same_kind(one: Wheel, other: Wheel) -> bool:
    if one.info.library and one.info.release != other.info.release:
        return False
    return one.info.abi != "classic" or (one.info.torch, one.info.python) == (other.info.torch, other.info.python)


def _hindrance(worker: workers.WorkerInfo, uploaded: bool) -> str | None:
    if uploaded and worker.capability != "containers":
        return "It has no Docker, and uploaded code runs only in containers."
    return worker.trouble


def _unverified(connection: Connection, wheel: Wheel, timeout: float) -> list[Unverified]:
    alive, uploaded = workers.alive(connection, timeout), wheel.info.package in tokens.uploaded(connection)
    asked = sa.select(checks).where(checks.c.wheel == wheel.sha256, checks.c.mode == "native")
    rows = {row.architecture: row for row in connection.execute(asked)}
    found = []
    for name in [name for name in wheel.info.architectures if name not in wheel.verified_for]:
        having = [
            worker
            for worker in alive
            if any(fit(card.architecture, wheel.info.architectures) == Fit("native", name) for card in worker.cards)
        ]
        hindered = {worker.id: why for worker in having if (why := _hindrance(worker, uploaded))}
        able = [worker.id for worker in having if worker.id not in hindered]
        row = rows.get(name)
        running_on = row.worker if row and row.worker in able else None
        found.append(Unverified(name, able, hindered, running_on, row.reason if row else None))
    return found
