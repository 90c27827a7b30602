"""`opforge install`"""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from opforge.base.errors import InvalidInput, OpforgeError, unknown
from opforge.base.words import trust_options
from opforge.cli import options
from opforge.cli.console import out
from opforge.host.pythons import find_python, has_module

if TYPE_CHECKING:
    from packaging.requirements import Requirement

    from opforge.catalog.load import Catalog
    from opforge.model.builds import Wheel


def install(
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[PACKAGE]", help="A name, or NAME==VERSION. Default: detops.")
    ] = None,
    server: Annotated[
        str | None, typer.Option(help="A server's URL, or the URL or folder of an export. OPFORGE_TOKEN holds a token.")
    ] = None,
    python: options.Interpreter = None,
    target: options.Targets = None,
    allow_unverified: Annotated[
        bool, typer.Option("--allow-unverified", help="Take a wheel that no such card has verified.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Choose and explain, but install nothing.")] = False,
) -> None:
    """Install the wheel that fits this machine's cards, or the named ones, and that Python's torch."""
    from opforge.base.scrubbing import scrub
    from opforge.base.settings import load_settings
    from opforge.catalog.load import load_catalog
    from opforge.catalog.matching import Machine, rank, torch_problem
    from opforge.export.sources import FromExport, connect
    from opforge.host.machine import require_supported_system
    from opforge.host.pythons import probe_python

    require_supported_system()
    settings = load_settings(server=server)
    catalog, source = load_catalog(settings.catalog), connect(settings)
    package, targets = options.split_words(words, target, catalog)
    cards = [] if targets else options.own_cards(catalog, python).cards
    architectures = _named(targets, catalog) if targets else sorted({card.architecture for card in cards})
    wanted = _requirement(package)
    held = source.wheels(package := wanted.name)
    if not (wheels := [x for x in held if wanted.specifier.contains(x.info.version, prereleases=True)]) and held:
        releases = ", ".join(dict.fromkeys(wheel.info.release for wheel in held))
        raise InvalidInput(f"There is no wheel of {wanted} there. It has {releases}.")
    if not wheels and isinstance(source, FromExport):
        others = ", ".join(sorted({wheel.info.package for wheel in source.wheels()})) or "none"
        raise InvalidInput(f"The export has no wheel of {package!r}. Name one of its packages: {others}.")
    if not wheels:
        raise InvalidInput(
            f"The server has no wheel of {package!r}. `opforge build --server` makes one, unless one is under way."
        )
    interpreter = find_python(python)
    machine = Machine(architectures, probe_python(interpreter), cards[0].driver if cards else None)
    found = f"Python {machine.environment.python_version}, torch {machine.environment.torch or 'missing'}"
    out.print(f"For {', '.join(architectures) or 'the CPU'}, into {interpreter} ({found})")
    if problem := torch_problem(machine, catalog.torch_builds):
        raise OpforgeError(problem)
    ranking = rank(wheels, machine, unverified=allow_unverified)
    for wheel, reason in ranking.refused:
        out.print(scrub(f"  not {wheel.info.version}: {reason}"), style="dim")
    if not ranking.fitting and (doubted := rank(wheels, machine, unverified=True).fitting):
        raise OpforgeError(_only_unverified(doubted[0][0]))
    if not ranking.fitting:
        names = " ".join(f"--target {name}" for name in _to_build(architectures, catalog))
        advice = (
            f"opforge build {_what_to_build(wheels[0], None if isinstance(source, FromExport) else source.url)} {names}"
        )
        raise OpforgeError(f"No wheel fits, for the reasons above. To build one: {advice}")
    wheel, reason = ranking.fitting[0]
    if wheel.damaged:  # the next best is older code, which nobody asked for
        raise OpforgeError(
            f"{wheel.filename} fits, but its file {wheel.damaged}. Run `opforge check --repair` where it is stored"
            + (", and export again." if isinstance(source, FromExport) else ".")
        )
    out.print(f"Chose {wheel.filename}: {reason}", style="green")
    index = f"{source.url}/simple/{wheel.channel}/{wheel.info.target}/"
    pin = f"{wheel.info.package}=={wheel.info.version}"
    command = [*(installer := _installer(interpreter)), "--no-deps"]
    own_torch = f"torch=={str(machine.environment.torch).partition('+')[0]}"
    by_hand = shlex.join([*command, *trust_options(index), "--index-url", index, pin])
    if wheel.info.library:
        address = f"{source.url}{wheel.url}#sha256={wheel.sha256}"
        by_hand = shlex.join([*installer, *trust_options(index), address, own_torch])
    out.print(scrub(f"By hand, that is: {by_hand}"))
    if settings.secret and not isinstance(source, FromExport):
        out.print("If the server is private, put token:$OPFORGE_TOKEN@ before its name there.", style="dim")
    if not dry_run:
        # The chosen bytes are fetched here, so no other index can win, and the token reaches no command line.
        with tempfile.TemporaryDirectory() as scratch:
            (path := Path(scratch, Path(wheel.filename).name)).write_bytes(source.download(wheel))
            if wheel.info.library:  # first, so that a requirement that cannot be had leaves all as it was
                _run([*installer, *_required_by(path), own_torch], f"What {pin} requires")
            _run([*command, "--no-index", "--force-reinstall", str(path)], pin)


def _run(command: list[str], what: str) -> None:
    variables = {name: value for name, value in os.environ.items() if name != "OPFORGE_TOKEN"}
    if subprocess.run(command, env=variables).returncode:
        raise OpforgeError(f"{what} could not be installed. The installer's message is above.")


def _required_by(wheel: Path) -> list[str]:
    """Each is parsed, so that none can pass for an option of the installer."""
    from opforge.base import archives
    from opforge.library.metadata import is_for_an_extra, take_apart

    parts = take_apart(archives.unzip(wheel.read_bytes(), archives.OUTPUTS))
    return [str(each) for each in parts.requirements if not is_for_an_extra(each)]


def _requirement(text: str) -> "Requirement":
    from packaging.requirements import InvalidRequirement, Requirement
    from packaging.utils import canonicalize_name

    try:
        wanted = Requirement(text)
    except InvalidRequirement:
        raise InvalidInput(f"{text[:80]!r} is neither a package's name nor NAME==VERSION.") from None
    wanted.name = canonicalize_name(wanted.name)
    return wanted


def _what_to_build(wheel: "Wheel", server: str | None) -> str:
    from opforge.base.scrubbing import scrub

    info, there = wheel.info, f" --server {scrub(server)}" if server else ""
    if info.library:
        return (f"{info.package}=={info.release}" if info.from_the_index else "ITS_SOURCE") + there
    return info.package + there if server else "FOLDER_OF_ITS_RECIPE"


def _only_unverified(wheel: "Wheel") -> str:
    """Building again would give the same wheel."""
    if not wheel.suite_sha256:
        why = "it holds no parity suite, so it can never be verified"
        why += ". Its builder can add the library's own tests with --suite" if wheel.info.library else ""
    else:
        why = "it is not verified for this machine"
    return f"{wheel.filename} fits, but {why}. To install it all the same, add --allow-unverified."


def _named(targets: list[str], catalog: "Catalog") -> list[str]:
    """Any architecture may be named, also one that is no target: other code may run on it."""
    from opforge.catalog.targets import GROUPS, select, spellings
    from opforge.model.terms import ARCHITECTURE

    names = []
    for name in spellings(targets):
        if re.match(ARCHITECTURE, name):
            names.append(name)
        elif name in catalog.targets or name in GROUPS:
            names += [each for target in select([name], catalog.targets) for each in target.architectures]
        else:
            raise unknown("target", name, catalog.targets)
    return list(dict.fromkeys(names))


def _to_build(architectures: list[str], catalog: "Catalog") -> list[str]:
    from opforge.catalog.targets import backend_of, for_all_cards

    by_vendor = [[name for name in architectures if backend_of(name) == backend] for backend in ("cuda", "rocm")]
    return [for_all_cards(names, catalog.targets).name for names in by_vendor if names] or ["cpu"]


def _installer(python: Path) -> list[str]:
    if has_module(python, "pip"):
        return [str(python), "-m", "pip", "install"]
    if uv := shutil.which("uv"):
        return [uv, "pip", "install", "--python", str(python)]
    raise InvalidInput(f"{python} has no pip, and uv is not on the PATH. Install one of them.")
