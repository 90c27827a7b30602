"""What a revival is asked for, and with what it works. This is quick to import."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from opforge.catalog.load import Catalog
from opforge.catalog.targets import Target
from opforge.model.terms import Abi
from opforge.project import age
from opforge.revive.environment.given import Given

if TYPE_CHECKING:
    from opforge.project.build.following import Follow
    from opforge.revive.building import RunPlan


@dataclass(frozen=True)
class Request:
    root: Path
    python: Path
    targets: list[Target]
    """The first one's libraries go into the checkout."""
    abi: Abi | None
    out: Path | None
    """Where the wheels are wanted."""
    server: str | None
    variables: dict[str, str]
    """For the build scripts."""
    settings: dict[str, str] = field(repr=False)
    """Those that opforge needs to build a `load` later. The result is the same on any engine and in any home."""
    written_for: age.Given = field(default_factory=dict, repr=False)
    """The checkout keeps it, so a later run without it is the same run."""
    scripts: tuple[str, ...] = ()
    """The files that the user's command runs."""


@dataclass(frozen=True)
class Tools:
    catalog: Catalog
    follow: "Follow"
    build: "RunPlan"
    say: Callable[[str], None]


@dataclass(frozen=True)
class Wish:
    """What the options say of the environment."""

    python: Path
    target: Target
    givens: tuple[Given, ...]
    wheels: Path | None
    written_for: age.Given
