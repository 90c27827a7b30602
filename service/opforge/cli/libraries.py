"""`opforge build` of a library: its options, and the snapshots that come of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from opforge.base.errors import InvalidInput
from opforge.cli import reviving
from opforge.cli.console import err

if TYPE_CHECKING:
    from opforge.base.settings import Settings
    from opforge.catalog.load import Catalog
    from opforge.catalog.sources import Sources
    from opforge.catalog.targets import Target
    from opforge.library.origins import Place, Release

_PANEL = "For a library"
BuildEnv = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME[=VALUE]", help="A variable for the library's build scripts.", rich_help_panel=_PANEL),
]
Suite = Annotated[
    list[str] | None,
    typer.Option(
        metavar="PATH",
        help="The library's own tests, in its source or on this machine, to verify the wheel. Repeat it for more.",
        rich_help_panel=_PANEL,
    ),
]
SuiteWith = Annotated[
    list[str] | None,
    typer.Option(metavar="REQUIREMENT", help="A package that those tests need.", rich_help_panel=_PANEL),
]
SkipTest = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=REASON", help="A test, class or file to leave out.", rich_help_panel=_PANEL),
]


@dataclass(frozen=True)
class Asked:
    """As the options have them."""

    build_env: Sequence[str] = ()
    suite: Sequence[str] = ()
    suite_with: Sequence[str] = ()
    skip_test: Sequence[str] = ()
    is_classic: bool = False


def snapshots(
    settings: "Settings", catalog: "Catalog", place: "Place", asked: Asked, targets: "Sequence[Target]"
) -> list["Sources"]:
    """One for each target, as a build may differ by the card."""
    from opforge.base.scrubbing import scrub
    from opforge.library import suites
    from opforge.library.fetching import fetch
    from opforge.library.index import usual_index
    from opforge.library.run import Wanted, prepare
    from opforge.pipeline.cache import Cache
    from opforge.project.build import variables
    from opforge.store.database import Database

    given, left_out = variables.given(asked.build_env), suites.left_out(asked.skip_test)
    cache, follow = Cache(settings.cache, Database(settings)), partial(reviving.follow, settings, catalog)
    with err.status("Fetching its source"):
        fetched = fetch(place, usual_index(settings))
    err.print(scrub(f"From {fetched.origin}"))
    suite = suites.choose_suite(asked.suite, fetched.files, may_read_disk=True)
    wanted = Wanted(given, "classic" if asked.is_classic else "portable", suite, tuple(asked.suite_with), left_out)
    found = [prepare(fetched, wanted, target, follow, cache) for target in targets]
    if torch := fetched.age.torch.best:
        err.print(f"It keeps the results that it gave with torch {torch}.")
    for note in dict.fromkeys(note for each in found if each.library for note in each.library.notes):
        err.print(note, style="yellow")
    return found


def uploads(
    settings: "Settings", catalog: "Catalog", place: "Place", asked: Asked, targets: "Sequence[Target]"
) -> list[tuple["Sources", list[str]]]:
    """Each different snapshot, with the targets that it is for. A server fetches no URL, so they are made here."""
    found: dict[str, tuple[Sources, list[str]]] = {}
    for sources, target in zip(snapshots(settings, catalog, place, asked, targets), targets, strict=True):
        found.setdefault(sources.digest, (sources, []))[1].append(target.name)
    return list(found.values())


def release_request(release: "Release", asked: Asked) -> dict[str, object]:
    """The server fetches it, and gets no variable of this shell but those that were named."""
    from opforge.library import suites
    from opforge.project.build import variables

    if own := next(filter(suites.is_on_this_machine, asked.suite), None):
        raise InvalidInput(
            f"--suite {own}: a server's release is shared, so it takes only tests that are in its sdist. "
            "To send yours, name the library's git+URL@REV, which is built as your upload."
        )
    fields = {"package": str(release), "build_env": variables.named(asked.build_env), "suite": asked.suite}
    return fields | {"suite_with": asked.suite_with, "skip_tests": suites.left_out(asked.skip_test)}
