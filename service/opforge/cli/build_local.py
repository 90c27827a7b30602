"""`opforge build` with no server: the pipeline runs in this process, on the store in the home."""

import socket
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from opforge.base.atomic import write_atomically
from opforge.base.errors import OpforgeError
from opforge.base.locks import exclusively
from opforge.base.progress import Progress
from opforge.base.settings import Settings
from opforge.catalog.load import Catalog
from opforge.catalog.targets import fit
from opforge.cli.console import err
from opforge.cli.display import showing
from opforge.cli.options import make_folder
from opforge.cli.results import announce
from opforge.engines.choose import choose_engine
from opforge.host.cards.card import Card
from opforge.host.machine import find_cards, local_owner
from opforge.model.builds import Build, Job, Wheel
from opforge.pipeline import repair
from opforge.pipeline.failures import failures_of
from opforge.pipeline.plan import Plan
from opforge.pipeline.run import Pipeline, stored_wheel
from opforge.store import builds, private, wheels
from opforge.store.database import Database
from opforge.store.files import LocalFiles


def build_locally(settings: Settings, catalog: Catalog, plans: list[Plan], out: Path, *, ptx: bool) -> Build:
    make_folder(out)
    database = Database(settings)
    files = LocalFiles(settings.home, database)
    owner = plans[0].private_to
    for sources in {plan.sources.digest: plan.sources for plan in plans}.values():
        if owner:
            database.write(private.add_reader, sources.digest, owner)
        files.ensure(sources.digest, sources.archive)
    repair.look_at(database, files, plans)
    recipe = plans[0].sources.recipe.name
    build = Build(id=builds.new_id(), recipe=recipe, created_at=datetime.now(UTC), jobs=[], private=bool(owner))
    cards = find_cards() if any(plan.target.architectures for plan in plans) else []

    @cache
    def pipeline() -> Pipeline:  # a wheel from the store needs no engine
        engine = choose_engine(settings, local_owner(), err.print)
        return Pipeline(settings, catalog, database, files, engine, socket.gethostname())

    for plan in plans:
        log = files.log_path(build.id, plan.target.name)
        job = Job(target=plan.target.name, state="succeeded")
        with showing(settings, plan.target.name, log) as progress:
            try:
                stored = database.read(stored_wheel, plan)
                wheel, reused = (stored, True) if stored else _build(pipeline(), plan, progress)
                wheel = _verify(pipeline, wheel, cards, progress, ptx)
                if wheel.withdrawn:
                    raise OpforgeError(f"{wheel.filename} is withdrawn: {wheel.withdrawn}.")
                write_atomically(out / wheel.filename, files.get(wheel.sha256))
                job = job.model_copy(update={"wheel": wheel, "reused": reused})
            except OpforgeError as error:
                if not pipeline.cache_info().currsize and error.exit_code != 1:  # no engine, so no target can work
                    raise
                job = job.model_copy(
                    update={"state": "failed", "error": str(error), "failed_libraries": failures_of(error)}
                )
        build.jobs.append(job.model_copy(update={"steps": progress.steps, "finished_at": datetime.now(UTC)}))
        announce(build.jobs[-1], str(log) if log.exists() else None, private=plan.private)
    return build


def _build(pipeline: Pipeline, plan: Plan, progress: Progress) -> tuple[Wheel, bool]:
    """The lock only saves work. Workers need none, as the queue keeps identical jobs apart."""
    with exclusively(pipeline.settings.cache / "locks" / plan.digest, progress, "an identical job"):
        return pipeline.build(plan, progress)


def _verify(pipeline: Callable[[], Pipeline], wheel: Wheel, cards: list[Card], progress: Progress, ptx: bool) -> Wheel:
    for card in {card.architecture: card for card in reversed(cards)}.values():
        code = fit(card.architecture, wheel.info.architectures, wheel.info.ptx if ptx else ())
        is_news = code and (code.mode == "ptx" or code.architecture not in wheel.verified_for)
        if is_news and wheel.suite_sha256 and not wheel.withdrawn:
            report = pipeline().verify(wheel, card, progress)
            err.print(f"{wheel.info.target}: GPU parity {report.verdict}: {report.reason}")
            wheel = pipeline().database.read(wheels.get, wheel.sha256)
    return wheel
