"""The catalog."""

from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from opforge.api.access import READ
from opforge.api.service import Here
from opforge.base.errors import InvalidInput
from opforge.catalog.load import ListedTarget
from opforge.catalog.recipes import Recipe
from opforge.catalog.targets import select
from opforge.library.origins import release_of

router = APIRouter(prefix="/v1", tags=["catalog"], dependencies=READ)


class MatrixEntry(BaseModel):
    target: str
    backend: str
    package: str | None = Field(default=None, exclude_if=lambda package: package is None)


class Matrix(BaseModel):
    include: list[MatrixEntry]


@router.get("/recipes")
def list_recipes(service: Here) -> list[Recipe]:
    """The recipes that this server builds by name. One that is broken is left out, and a build of it says why."""
    catalog, found = service.catalog, []
    for name in catalog.recipes:
        with suppress(InvalidInput):
            found.append(catalog.sources(name).recipe)
    return found


@router.get("/targets")
def list_targets(service: Here) -> list[ListedTarget]:
    """The targets, each with its architectures and toolchain."""
    return service.catalog.describe_targets()


@router.get("/matrix")
def matrix(
    service: Here,
    targets: Annotated[str, Query(max_length=2000)] = "all",
    package: Annotated[str, Query(max_length=300, description="NAME==VERSION, which each job then names.")] = "",
) -> Matrix:
    """A job matrix for `fromJSON` in GitHub Actions. `targets` takes names and groups, with commas between them."""
    chosen, release = select([targets], service.catalog.targets), str(release_of(package)) if package else None
    return Matrix(include=[MatrixEntry(target=x.name, backend=x.backend, package=release) for x in chosen])
