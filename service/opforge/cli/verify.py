"""`opforge verify`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from opforge.base.errors import InvalidInput, NotFound, Unavailable
from opforge.base.scrubbing import scrub
from opforge.cli import options
from opforge.cli.console import err, out
from opforge.host.pythons import find_python

if TYPE_CHECKING:
    from opforge.base.settings import Settings
    from opforge.host.cards.card import Card, Survey
    from opforge.model.builds import BuildInfo, Wheel
    from opforge.model.evidence import ParityReport

_EXIT_CODES = {"passed": 0, "wrong": 1, "inconclusive": 3}


def verify(
    wheel: Annotated[Path, typer.Argument(help="A wheel, or a report that is to be handed in.")],
    python: options.Interpreter = None,
    report: Annotated[Path | None, typer.Option(help="Write the report to this file.")] = None,
    server: options.Server = None,
    ptx: Annotated[bool, typer.Option("--ptx", help="Allow a run through PTX, which verifies nothing.")] = False,
) -> None:
    """Run a wheel's parity suite on this machine's GPU, with no Docker and no network.

    With --server the report is handed in. Without, a report that is given in place of a wheel is recorded in this
    home. The exit status is 0 for a pass, 1 for a wrong result, and 3 when the run proved nothing.
    """
    from opforge.base.settings import load_settings

    settings = load_settings(server=server)
    if not wheel.is_file():
        raise InvalidInput(f"There is no file {wheel}.")
    if report:
        options.make_folder(report.parent)
    is_report = wheel.suffix.lower() != ".whl"
    result = _read(wheel) if is_report else _run(settings, wheel, find_python(python), ptx)
    if report:
        report.write_text(result.model_dump_json(indent=2))
    out.print(f"{result.verdict}: {result.reason}")
    for failure in result.failures:
        out.print(f"  {failure}")
    for skip in result.skips:
        how = "left out" if skip.on_request else "skipped"
        out.print(scrub(f"  {sum(skip.tests.values())} {how}: {skip.reason}"), style="dim")
    if is_report and not settings.server:
        moved_here = _record(settings, result)
        out.print(f"Recorded in {settings.home}. {moved_here.filename} is {moved_here.channel}.")
    elif settings.server:
        path = f"/v1/wheels/{result.wheel_sha256}/evidence"
        moved = options.connect(settings).json("POST", path, json=result.model_dump())
        out.print(f"Handed in. {moved['filename']} is {moved['channel']}.")
    raise typer.Exit(_EXIT_CODES[result.verdict])


def _record(settings: "Settings", report: "ParityReport") -> "Wheel":
    import getpass

    from opforge.store import wheels
    from opforge.store.database import Database

    try:
        return Database(settings).write(wheels.add_parity, report, by=getpass.getuser(), handed_in=True)
    except NotFound as error:
        raise NotFound(f"{error} If a server has it, name that with --server.") from None


def _read(path: Path) -> "ParityReport":
    import json

    from opforge.model.evidence import ParityReport

    try:
        return ParityReport.model_validate(json.loads(path.read_bytes()))
    except ValueError:
        raise InvalidInput(f"{path} is neither a wheel nor a report that `opforge verify --report` wrote.") from None


def _run(settings: "Settings", path: Path, python: Path, ptx: bool) -> "ParityReport":
    from opforge.cli.display import showing
    from opforge.engines.base import SiteRuntime
    from opforge.engines.host import HostEngine
    from opforge.host.machine import require_supported_system, survey_cards
    from opforge.pipeline.explain import explain
    from opforge.pipeline.parity import open_wheel, run_parity

    require_supported_system()
    if not python.is_file():
        raise InvalidInput(f"There is no Python at {python}. Name one that has torch and pytest with --python.")
    wheel = open_wheel(path.read_bytes())
    card = None if wheel.info.backend == "cpu" else choose_card(wheel.info, survey_cards(), ptx=ptx)
    with showing(settings, wheel.info.target, None) as progress:
        progress.step(f"parity on {card.name if card else 'the CPU'}, with {python}")
        result = run_parity(wheel, SiteRuntime(python=python.absolute()), card, HostEngine(settings), progress)
    if result.problem:
        err.print(explain("The run broke down.", progress.recent))
    return result


def choose_card(info: "BuildInfo", survey: "Survey", *, ptx: bool) -> "Card":
    from opforge.catalog.targets import fit

    cards = survey.cards
    for usable_ptx in ([], info.ptx if ptx else []):
        for card in cards:
            if fit(card.architecture, info.architectures, usable_ptx):
                return card
    found = ", ".join(map(str, cards)) or "no card"
    could = any(fit(card.architecture, [], info.ptx) for card in cards)
    advice = " --ptx runs it through PTX, which verifies nothing." if could else ""
    advice += "".join(f" {line}" for line in (*survey.faults, *survey.notes))
    raise Unavailable(f"Not verified: the wheel holds {', '.join(info.architectures)}, and there is {found}.{advice}")
