"""`opforge build`"""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from opforge.base.errors import InvalidInput, unknown
from opforge.cli import libraries, options
from opforge.cli.console import out as stdout


def build(
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[RECIPE | LIBRARY]",
            help="A recipe's name or folder; or a library: NAME==VERSION, git+URL@REV, an sdist or a folder. "
            "Default: detops.",
        ),
    ] = None,
    target: options.Targets = None,
    out: Annotated[Path, typer.Option(help="Where the wheels go.")] = Path("dist"),
    engine: options.EngineName = None,
    server: options.Server = None,
    torch: options.Torch = None,
    python: options.PythonVersion = None,
    require: Annotated[str, typer.Option(help="`verified` fails unless each architecture passed on a card.")] = (
        "candidate"
    ),
    timeout: Annotated[float, typer.Option(min=0, help="With --server: the most seconds to wait.")] = 7200,
    priority: Annotated[int, typer.Option(min=0, max=100, help="With --server: higher goes first.")] = 50,
    ptx: Annotated[
        bool, typer.Option("--ptx", help="Also run a wheel through its PTX on this machine's card.")
    ] = False,
    junit: Annotated[Path | None, typer.Option(help="Write a JUnit report, one case a target.")] = None,
    as_json: options.AsJson = False,
    build_env: libraries.BuildEnv = None,
    suite: libraries.Suite = None,
    suite_with: libraries.SuiteWith = None,
    skip_test: libraries.SkipTest = None,
) -> None:
    """Build wheels, and copy them out. With no target: for this machine's GPU, else for the CPU."""
    from opforge.base.settings import load_settings
    from opforge.catalog.load import load_catalog
    from opforge.catalog.targets import select
    from opforge.cli import results
    from opforge.library.origins import Release, place_of
    from opforge.pipeline.plan import make_plan

    settings = load_settings(engine=engine, server=server)
    catalog = load_catalog(settings.catalog)
    recipe, targets = options.split_words(words, target, catalog)
    if (require := require.strip().lower()) not in ("candidate", "verified"):
        raise unknown("channel", require, ["candidate", "verified"])
    verified = require == "verified"
    torch, python = options.torch_and_python(torch, python)
    asked = libraries.Asked(build_env or [], suite or [], suite_with or [], skip_test or [], bool(torch or python))
    place = None if recipe.lower() in catalog.recipes else place_of(recipe)
    if not place and (build_env or suite or suite_with or skip_test):
        raise InvalidInput(
            f"--build-env, --suite, --suite-with and --skip-test are for a library, and {recipe} is a recipe. "
            "A recipe names its own flags and suite."
        )
    if junit:
        options.make_folder(junit.parent)
    if settings.server:
        from opforge.cli.build_remote import build_remotely

        names, client = targets or options.own_targets(catalog), options.connect(settings)
        request = {"targets": names, "torch": torch, "python": python, "priority": priority}
        send = partial(build_remotely, client, out=out, verified=verified, timeout=timeout)
        if isinstance(place, Release):
            done = send(request | libraries.release_request(place, asked), None)
        elif place:
            uploads = libraries.uploads(settings, catalog, place, asked, select(names, catalog.targets))
            builds = [send(request | {"targets": own}, sources) for sources, own in uploads]
            done = builds[0].model_copy(update={"jobs": [job for each in builds for job in each.jobs]})
        else:
            done = send(request | {"recipe": recipe}, options.folder_sources(recipe, catalog))
    else:
        from opforge.cli.build_local import build_locally

        if place:
            chosen = select(targets or options.own_targets(catalog), catalog.targets)
            options.make_folder(out)
            each = zip(libraries.snapshots(settings, catalog, place, asked, chosen), chosen, strict=True)
            plans = [make_plan(catalog, sources, target, torch, python) for sources, target in each]
        else:
            plans = options.plans(catalog, recipe, targets, torch, python)
        done = build_locally(settings, catalog, plans, out, ptx=ptx)
    if junit:
        junit.write_bytes(results.junit(done, verified=verified))
    if as_json:
        stdout.print(done.model_dump_json(indent=2))
    if not results.summarise(done, out, verified=verified, paths=not as_json):
        raise typer.Exit(1)
