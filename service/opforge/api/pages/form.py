"""The form that starts a build."""

from typing import Annotated

from fastapi import Form, Query, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from opforge.api.access import READ
from opforge.api.build_request import BuildRequest
from opforge.api.builds import start_build
from opforge.api.pages import packages
from opforge.api.pages.visit import REFUSALS, Action, Typed, Visit, Visiting, new_router
from opforge.base import archives
from opforge.base.errors import InvalidInput, OpforgeError
from opforge.catalog.targets import select

router = new_router()


class BuildForm(Action):
    recipe: Typed = "detops"
    package: Typed = ""
    """A release, which takes the recipe's place."""
    targets: list[Typed] = Field(default=[], max_length=100)
    torch: Typed = ""
    python: Typed = ""

    def choices(self) -> list[tuple[str, str]]:
        single = [("recipe", self.recipe), ("package", self.package), ("torch", self.torch), ("python", self.python)]
        return [*single, *(("targets", name) for name in self.targets)]


@router.get("/builds/new", dependencies=READ)
def form(
    visit: Visiting,
    target: Annotated[list[Typed], Query(max_length=100)] = [],  # noqa: B006
    recipe: Typed = "",
    package: Typed = "",
    torch: Typed = "",
    python: Typed = "",
) -> Response:
    service, chosen, error = visit.service, [], None
    try:
        service.current.refresh()
        chosen = [each.name for each in select(target, service.catalog.targets)] if any(target) else []
    except InvalidInput as fault:
        error = fault
    recent = service.database.read(packages.most_recent)
    recipe = recipe.lower() or (recent if recent and packages.find(service, recent) else "detops")
    return _form(
        visit, BuildForm(recipe=recipe, package=package, targets=chosen, torch=torch, python=python), error, 200
    )


@router.post("/builds/new")
async def submit_form(visit: Visiting, filled: Annotated[BuildForm, Form()]) -> Response:
    service = visit.service
    try:
        token = await visit.builder(filled.token)
    except REFUSALS as error:
        if not visit.may("read"):  # the form shows the catalog
            deed = f"build {filled.package or filled.recipe} for {', '.join(filled.targets) or 'no target'}"
            return visit.ask_for_token(error, deed, filled.choices())
        return await run_in_threadpool(_form, visit, filled, error, error.status)
    try:
        if not filled.targets:
            raise InvalidInput("Choose at least one target.")
        asked: dict[str, object] = {"package": filled.package} if filled.package else {"recipe": filled.recipe}
        asked["targets"] = filled.targets
        asked |= {name: value for name, value in [("torch", filled.torch), ("python", filled.python)] if value}
        if (
            not filled.package
            and filled.recipe not in service.catalog.recipes
            and (source := await service.awaited.read(packages.last_upload, filled.recipe))
        ):
            asked["source"] = source
        # A form that comes back from the browser's history may keep its key, and be sent with other choices.
        key = filled.key and archives.sha256(ascii([filled.key, asked]).encode())
        build = await start_build(service, BuildRequest.model_validate(asked), token, key)
    except OpforgeError as error:
        return await run_in_threadpool(_form, visit, filled, error, error.status)
    return visit.go_to(f"builds/{build.id}")


def _form(visit: Visit, filled: BuildForm, error: OpforgeError | None, code: int) -> Response:
    service = visit.service
    found = {name: packages.find(service, name) for name in service.database.read(packages.names, service)}
    if not error and not filled.package and not found.get(filled.recipe):
        error = InvalidInput(
            service.catalog.broken.get(filled.recipe)
            or f"This server does not have the sources of {filled.recipe!r}. "
            f"Send them from their folder: `opforge build FOLDER --server {visit.server}`."
        )
    return visit.page(
        "new",
        code,
        filled=filled,
        error=error,
        packages={name: package for name, package in found.items() if package},
        targets=list(service.catalog.targets.values()),
        needs_token=not visit.may("build") or bool(filled.package and not visit.token) or isinstance(error, REFUSALS),
    )
