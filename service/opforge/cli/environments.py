"""`opforge revive --env` and `-- COMMAND`, on a terminal."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from opforge.base.errors import InvalidInput, QueueFull
from opforge.cli import options, reviving
from opforge.cli.console import err
from opforge.host.pythons import find_python

if TYPE_CHECKING:
    from opforge.base.settings import Settings
    from opforge.catalog.load import Catalog
    from opforge.catalog.targets import Target
    from opforge.revive.environment.libraries import Libraries
    from opforge.revive.report import Revival
    from opforge.revive.request import Request, Tools


@dataclass(frozen=True)
class Asked:
    """As the options have it."""

    extra: tuple[str, ...]
    wheels: Path | None
    command: Sequence[str]
    as_json: bool


def base_python(root: Path, named: Path | None) -> Path:
    """An environment stays on the Python that it was made on until another is named, also while it is activated."""
    from opforge.revive.environment.folder import note_in
    from opforge.tree.files import STATE_FOLDER

    found, note = find_python(named), note_in(root)
    is_the_environment = found.parent.resolve().is_relative_to(root / STATE_FOLDER)
    if note and (is_the_environment or not named) and Path(note.python).exists():
        return Path(note.python)
    if is_the_environment:
        raise InvalidInput("The Python under this environment is gone. Name another with --python.")
    return found


def earlier_target(root: Path, catalog: "Catalog") -> list[str]:
    """A checkout that was prepared for a card stays so on a machine that has none."""
    from opforge.host.machine import find_cards
    from opforge.revive.readiness import read_ready

    ready = read_ready(root)
    return [ready.report.target] if ready and ready.report.target in catalog.targets and not find_cards() else []


def prepare_and_try(request: "Request", asked: Asked, settings: "Settings", tools: "Tools", scratch: Path) -> "Revival":
    from opforge.cli.display import waiting
    from opforge.revive import output, writing
    from opforge.revive.environment.given import read_given
    from opforge.revive.preparing import Preparation
    from opforge.revive.request import Wish
    from opforge.revive.trial.run import Trier, summary

    wheels = asked.wheels and asked.wheels.expanduser().absolute()
    if wheels and not wheels.is_dir():
        raise InvalidInput(f"--wheels: there is no folder {asked.wheels}. `--env --out FOLDER` fills one.")
    givens = tuple(read_given(text, request.root) for text in asked.extra)
    wish = Wish(request.python, request.targets[0], givens, wheels, request.written_for)
    libraries = partial(_libraries, settings, tools, scratch, request.variables)
    preparation = Preparation(request, wish, tools, libraries, partial(waiting, settings), asked.command)
    with writing.locked(request.root, err.print):
        report = preparation.prepare()
    trier = Trier(preparation, report, _say)
    if not asked.command:
        if preparation.was_ready:
            err.print("Nothing has changed since the last run.")
        return report if preparation.was_ready else trier.try_imports()
    for line in output.in_short(report) if preparation.was_ready else output.as_text(report):
        err.print(line)
    report = trier.run(asked.command, sys.stderr.fileno() if asked.as_json else None)
    if report.trial and (report.trial.changes or not preparation.was_ready):
        _say(summary(report.trial))
    return report


def _libraries(settings: "Settings", tools: "Tools", scratch: Path, variables: dict[str, str]) -> "Libraries":
    from opforge.revive.environment.libraries import Libraries

    here = partial(reviving.build_here, settings, tools.catalog, scratch)
    return Libraries(settings, tools, here, partial(_build_there, settings, scratch), variables)


def _say(text: str) -> None:
    """Among the lines of the user's command."""
    err.print(f"opforge: {text}", style="bold")


def _build_there(settings: "Settings", out: Path, release: str, target: "Target", variables: dict[str, str]) -> None:
    from opforge.cli.build_remote import build_remotely

    if reviving.has_a_server(settings):
        request = {"package": release, "targets": [target.name]} | ({"build_env": variables} if variables else {})
        try:
            build_remotely(options.connect(settings), request, None, out, verified=False, timeout=7200)
        except (InvalidInput, QueueFull) as error:
            err.print(f"The server does not build {release}, so it is built here: {error}")
