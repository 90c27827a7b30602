"""How a revival follows a build and builds, on a terminal."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from opforge.cli import options
from opforge.cli.console import err

if TYPE_CHECKING:
    from opforge.base.settings import Settings
    from opforge.catalog.load import Catalog
    from opforge.model.builds import Build, Job
    from opforge.pipeline.plan import Plan
    from opforge.project.build.following import Followed
    from opforge.project.build.following import Job as ToFollow
    from opforge.revive.request import Tools

_FOR_A_LOCAL_BUILD = {"home", "engine", "environments", "catalog", "base_image", "conda_channel", "hipcc", "ca_bundle"}
_LIMITS = {
    (True, True): "The scripts had no network, and could write only to their copy.",
    (True, False): "The scripts had no network. This kernel has no Landlock, so they could reach your files.",
    (False, True): "The scripts could write only to their copy. This kernel would not cut them off from the network.",
    (False, False): "This kernel would keep the scripts neither from the network nor from your files.",
}


def tools(settings: "Settings", catalog: "Catalog", out: Path) -> "Tools":
    from opforge.revive.request import Tools

    return Tools(catalog, partial(follow, settings, catalog), partial(_build, settings, catalog, out), err.print)


def local_settings(settings: "Settings") -> dict[str, str]:
    """As variables, for an opforge that is started from elsewhere. None of them is a secret."""
    chosen = {name: getattr(settings, name) for name in sorted(_FOR_A_LOCAL_BUILD & settings.model_fields_set)}
    values = {name: value.absolute() if isinstance(value, Path) else value for name, value in chosen.items() if value}
    return {f"OPFORGE_{name.upper()}": str(value) for name, value in values.items() if "@" not in str(value)}


def follow(settings: "Settings", catalog: "Catalog", job: "ToFollow") -> "Followed":
    from opforge.cli.display import showing
    from opforge.engines.choose import choose_engine
    from opforge.host.machine import local_owner
    from opforge.project.build import following, variables

    engine = choose_engine(settings, local_owner(), lambda _: None)
    where = "in a container with no network" if engine.isolates else "on this host"
    scripts = ", ".join(ascii(entry.path) for entry in job.entries)
    whose = "library" if job.makes_a_wheel else "repository"
    err.print(f"Running the {whose}'s build scripts on a copy, {where}: {scripts}")
    with showing(settings, "follow", None) as progress:
        followed = following.follow(job, catalog, engine, progress)
    if followed.sandbox and not engine.isolates:
        err.print(_LIMITS[followed.sandbox.network, followed.sandbox.files])
    for name in variables.withheld(followed.asked, job.variables):
        text = f"The scripts asked for {name}, which you have set, and did not get it. To pass it: --build-env {name}"
        err.print(text, style="yellow")
    return followed


def _build(settings: "Settings", catalog: "Catalog", out: Path, plan: "Plan") -> tuple["Job", Path | None]:
    if has_a_server(settings):
        from opforge.cli.build_remote import build_remotely

        request = {"targets": [plan.target.name], "torch": plan.toolchain.torch, "python": plan.toolchain.python}
        client = options.connect(settings)
        done = build_remotely(client, request | {"private": True}, plan.sources, out, verified=False, timeout=7200)
        return _first(done, out)
    return build_here(settings, catalog, out, replace(plan, private=True))


def has_a_server(settings: "Settings") -> bool:
    """An export only has wheels."""
    from opforge.export.sources import FromServer, connect

    return bool(settings.server) and isinstance(connect(settings), FromServer)


def build_here(settings: "Settings", catalog: "Catalog", out: Path, plan: "Plan") -> tuple["Job", Path | None]:
    from opforge.cli.build_local import build_locally

    return _first(build_locally(settings, catalog, [plan], out, ptx=False), out)


def _first(done: "Build", out: Path) -> tuple["Job", Path | None]:
    job = done.jobs[0]
    return job, out / Path(job.wheel.filename).name if job.wheel and not job.wheel.withdrawn else None
