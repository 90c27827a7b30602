"""`opforge revive`"""

import json
import platform
import re
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from opforge.base.errors import InvalidInput, unknown
from opforge.cli import environments, options, reviving
from opforge.cli.console import err
from opforge.cli.console import out as stdout
from opforge.cli.doctor import BLOCKED
from opforge.host.pythons import find_python

if TYPE_CHECKING:
    from opforge.base.settings import Settings
    from opforge.catalog.load import Catalog
    from opforge.catalog.targets import Target
    from opforge.model.terms import Abi
    from opforge.revive.proposal import Wanted
    from opforge.revive.report import Revival
    from opforge.revive.request import Request

_EXIT_CODES = {"clean": 0, "failed": 1, "blocked": BLOCKED}
_ABIS: dict[str, "Abi"] = {"portable": "portable", "classic": "classic"}


def revive(
    context: typer.Context,
    words: Annotated[
        list[str],
        typer.Argument(
            metavar="PATH [-- COMMAND...]",
            help="The repository's folder, and a command to run in its environment.",
            show_default=False,
        ),
    ],
    env: Annotated[bool, typer.Option("--env", help="Also make .opforge/env, with all that the code needs.")] = False,
    extra: Annotated[
        list[str] | None,
        typer.Option("--with", metavar="REQUIREMENT", help="A package, git URL or folder for the environment."),
    ] = None,
    wheels: Annotated[
        Path | None, typer.Option(help="Take the environment's wheels from this folder, which --out has filled.")
    ] = None,
    python: options.Interpreter = None,
    target: options.Targets = None,
    abi: Annotated[str | None, typer.Option(help="portable or classic. Default: classic only where needed.")] = None,
    server: options.Server = None,
    engine: options.EngineName = None,
    build_env: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME[=VALUE]", help="A variable for the build scripts. Without a value, your shell's."),
    ] = None,
    written_for: options.WrittenFor = None,
    out: Annotated[Path | None, typer.Option(help="Also put the wheels in this folder.")] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the recipe and the patch, and change nothing.")
    ] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Take it all back, keeping your own edits.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Build a dead repository's extensions and mend its Python. With a command, also supply its packages, and run that.

    This runs the repository's build scripts, on a copy. Exit code: 0 done, 4 done with blockers left, 1 if an
    extension failed. With a command, that of the command.
    """
    from opforge.base.settings import load_settings
    from opforge.catalog.load import load_catalog
    from opforge.project.age.given import read_given
    from opforge.project.build import variables
    from opforge.revive.request import Request

    settings = load_settings(engine=engine, server=server)
    catalog = load_catalog(settings.catalog)
    words, command = _split_off_command(words, context.meta["after the dashes"])
    folder, named = options.split_words(words, target, catalog)
    root = Path(folder).expanduser().resolve()
    if not root.is_dir():
        raise InvalidInput(f"There is no folder {folder}. Name the repository's, as in `opforge revive .`")
    if root in (Path.home().resolve(), Path("/")):
        raise InvalidInput(f"{root} is not one repository. Name the repository's own folder.")
    if abi is not None and abi.strip().lower() not in _ABIS:
        raise unknown("ABI", abi, _ABIS)
    chosen = _ABIS[abi.strip().lower()] if abi else None
    if undo and dry_run:
        raise InvalidInput("--undo has no dry run. Give one of the two.")
    has_environment = bool(env or extra or wheels or command)
    if (undo or dry_run) and (command or (undo and has_environment)):
        raise InvalidInput(
            f"{'--undo takes no --env, --with or' if undo else '--dry-run runs no'} command. Leave it out."
        )
    interpreter = environments.base_python(root, python) if has_environment else find_python(python)
    given = read_given(written_for or ())
    if undo:
        _undo(root, interpreter, as_json)
    elif dry_run:
        from opforge.revive.proposal import Wanted

        wanted = Wanted(
            _targets(named, catalog, python)[0], chosen or "portable", variables.given(build_env or ()), given
        )
        _dry_run(root, settings, catalog, wanted, as_json)
    else:
        named = named or (environments.earlier_target(root, catalog) if has_environment else [])
        targets, for_scripts = _targets(named, catalog, python), variables.given(build_env or ())
        for_later = reviving.local_settings(settings)
        out = out and out.resolve()
        request = Request(root, interpreter, targets, chosen, out, settings.server, for_scripts, for_later, given)
        asked = environments.Asked(tuple(extra or ()), wheels, command, as_json) if has_environment else None
        report = _revive(request, asked, settings, catalog)
        if as_json or not command:
            _show(report, as_json)
        raise typer.Exit(report.trial.exit_code if report.trial else _EXIT_CODES[report.status])


def _split_off_command(words: list[str], after: list[str] | None) -> tuple[list[str], list[str]]:
    """A lone word after `--` may be the folder itself, as for any program."""
    example = "as in `opforge revive . -- python train.py`."
    if after is None and re.fullmatch(r"python[\d.]*|torchrun|bash|sh|.*\.(?:py|sh)", "".join(words[1:2])):
        raise InvalidInput(f"Put `--` before the command, {example}")
    if after is None or (words == after and len(after) == 1):
        return words, []
    if not after or words == after:
        raise InvalidInput(f"Name the repository's folder before `--` and a command after it, {example}")
    return words[: -len(after)], after


def _targets(named: list[str], catalog: "Catalog", python: Path | None) -> list["Target"]:
    """A checkout holds one target's libraries: the first's. That is this machine's, if it is among them."""
    from opforge.catalog.targets import fit, for_all_cards, select
    from opforge.host.machine import find_cards

    if not named:
        if not (own := options.own_cards(catalog, python).architectures):
            err.print("There is no card to build for, so GPU code is left out. To name one, add --target sm_86.")
        return [for_all_cards(own, catalog.targets)]
    cards = [card.architecture for card in find_cards()] if len(targets := select(named, catalog.targets)) > 1 else []
    return sorted(targets, key=lambda each: -sum(bool(fit(card, each.architectures)) for card in cards))


def _revive(
    request: "Request", asked: environments.Asked | None, settings: "Settings", catalog: "Catalog"
) -> "Revival":
    from opforge.revive import writing

    options.make_folder(request.root)
    with tempfile.TemporaryDirectory() as scratch:
        options.make_folder(folder := request.out or Path(scratch))
        tools = reviving.tools(settings, catalog, folder)
        if asked:
            return environments.prepare_and_try(request, asked, settings, tools, Path(scratch))
        from opforge.revive import run

        with writing.locked(request.root):
            return run.revive(request, tools)


def _show(report: "Revival", as_json: bool) -> None:
    from opforge.revive.output import as_text

    for line in [json.dumps(report.model_dump(), indent=2)] if as_json else as_text(report):
        stdout.print(line)


def _dry_run(root: Path, settings: "Settings", catalog: "Catalog", wanted: "Wanted", as_json: bool) -> None:
    from opforge.doctor.output import age_lines
    from opforge.mend.source import Source
    from opforge.revive.environment.facts import is_stack
    from opforge.revive.environment.wants import Wants
    from opforge.revive.moves import current_journal
    from opforge.revive.proposal import propose
    from opforge.tree.snapshot import take_snapshot

    follow = partial(reviving.follow, settings, catalog)
    proposal = propose(take_snapshot(root), current_journal(root), catalog, wanted, follow)
    recipe = Source.decode("", proposal.recipe_bytes).text
    if as_json:
        patch = proposal.patch.decode(errors="surrogateescape")
        facts = {"recipe": recipe, "patch": patch, "failures": proposal.failures}
        print(json.dumps(facts | {"written_for": proposal.job.age.model_dump()}, indent=2))
    else:
        sys.stdout.buffer.write(recipe.encode() + b"\n" + proposal.patch)
        sys.stdout.buffer.flush()
    for note in [*age_lines(proposal.job.age), *proposal.draft.notes]:
        err.print(note)
    wants = Wants(proposal.snapshot, platform.python_version()).chosen[0]
    if names := [name for name in wants if not is_stack(name)]:
        err.print(f"--env would install: {', '.join(names)}")
    for what, why in proposal.failures.items():
        err.print(f"{what}: {why}", style="red")
    raise typer.Exit(1 if proposal.failures else 0)


def _undo(root: Path, python: Path, as_json: bool) -> None:
    from opforge.revive.output import undone_as_text
    from opforge.revive.undo import undo

    undone = undo(root, python)
    if as_json:
        facts: dict[str, object] = {
            "restored": undone.restored,
            "kept": [*undone.kept],
            "why": undone.kept,
            "originals": undone.originals,
        }
        facts |= {"removed_environment": undone.had_environment}
        print(json.dumps(facts, indent=2))
    else:
        for line in undone_as_text(undone, root):
            stdout.print(line)
