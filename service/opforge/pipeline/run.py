"""The pipeline. The command line and the workers run these same steps."""

from collections.abc import Callable
from dataclasses import asdict, dataclass

from sqlalchemy import Connection

from opforge.base import archives
from opforge.base.errors import Conflict, StepFailed
from opforge.base.locks import exclusively
from opforge.base.progress import Progress
from opforge.base.settings import Settings
from opforge.catalog.load import Catalog
from opforge.catalog.targets import Target
from opforge.catalog.toolchains import Environment, classic_toolchain, stable_toolchain
from opforge.engines.base import Engine, SiteRuntime
from opforge.host.cards.card import Card
from opforge.model.builds import BuildInfo, Inputs, Wheel
from opforge.model.evidence import AuditReport, Counts, ParityReport
from opforge.pipeline import render, repair
from opforge.pipeline.cache import Cache
from opforge.pipeline.compile import Compiled, compile_wheel, keep_libraries
from opforge.pipeline.explain import explain
from opforge.pipeline.failures import LibrariesFailed
from opforge.pipeline.hip import load_on_hip
from opforge.pipeline.parity import OpenWheel, open_wheel, run_parity
from opforge.pipeline.plan import Plan
from opforge.store import disks, private, unrecorded, wheels
from opforge.store.database import Database
from opforge.store.files import Files, LocalFiles

Commit = Callable[[Connection, str], None]
"""Runs in the transaction that publishes a wheel, with its SHA-256. If it raises, nothing is published."""


def stored_wheel(connection: Connection, plan: Plan) -> Wheel | None:
    """Return the wheel that the same inputs gave before, unless it is damaged or installers would take a later one."""
    wheel = wheels.by_inputs(connection, plan.digest)
    if wheel and wheel.withdrawn:
        raise StepFailed(
            f"The same inputs gave {wheel.filename}, which was withdrawn: {wheel.withdrawn}. "
            "They would give the same code again, so change the sources or the version. "
            "If the withdrawal was a mistake, `opforge reinstate` takes it back."
        )
    return wheel if wheel and not wheel.damaged and not wheels.is_superseded(connection, wheel.sha256) else None


@dataclass(frozen=True)
class Pipeline:
    settings: Settings
    catalog: Catalog
    database: Database
    files: Files
    engine: Engine
    by: str
    """Whom the evidence names."""

    def build(self, plan: Plan, progress: Progress, commit: Commit | None = None) -> tuple[Wheel, bool]:
        """Return the plan's wheel, and whether it was in the store already."""
        try:
            repair.look_at(self.database, self.files, [plan])
            while not (wheel := self.database.read(stored_wheel, plan)):
                try:
                    return self._make(plan, progress, commit), False
                except Conflict:
                    progress.log("Another job has published under this name meanwhile.")
            progress.log(f"The same inputs gave {wheel.filename} before.")
            return wheel, True
        except OSError as error:
            if error.errno in disks.NO_ROOM:
                raise disks.out_of_room(error, self.settings.home) from error
            raise

    def verify(self, wheel: Wheel, card: Card, progress: Progress) -> ParityReport:
        """Run GPU parity, and let the result move the wheel."""
        with exclusively(self.settings.cache / f"locks/card-{card.vendor}-{card.index}", progress, card.name):
            progress.step(f"parity on {card.name}")
            opened = open_wheel(self.files.get(wheel.sha256))
            report = run_parity(opened, self._runtime(wheel.info), card, self.engine, progress)
        self.database.write(wheels.add_parity, report, by=self.by)
        return report

    def restore(self, plan: Plan, damaged: Wheel, progress: Progress) -> bool:
        """Compile a wheel again under its own name. The same bytes are stored, and its evidence holds for them."""
        progress.log(f"The file of {damaged.filename} {damaged.damaged}, so it is built again.")
        compiled = self._compile(plan, self.database.read(wheels.revision, damaged.sha256), progress)
        if archives.sha256(compiled.wheel) != damaged.sha256:
            progress.log(f"The rebuild gave other bytes, so {damaged.filename} is lost.")
            return False
        progress.step("restore")
        self.files.put(compiled.wheel)
        repair.restore_metadata(self.files, damaged)
        return True

    def make(self, plan: Plan, progress: Progress, commit: Commit | None = None, lost: str | None = None) -> Wheel:
        """Publish the next revision, in place of a `lost` wheel if one is named."""
        if isinstance(self.files, LocalFiles) and not plan.private:  # for other workers, the API did so at its start
            for wheel in unrecorded.set_aside(self.database, self.files, plan.series):
                progress.log(f"The store holds {wheel.filename}, which the database did not know. Its name is kept.")
        revision = self.database.read(wheels.next_revision, plan.series)
        compiled = self._compile(plan, revision, progress)
        audit = _audit(plan, revision, compiled.wheel, progress)
        reports: list[AuditReport | ParityReport] = [load_on_hip(plan, compiled.wheel, audit, self.engine, progress)]
        keep_libraries(plan, compiled.wheel, self._cache(plan))
        opened = open_wheel(compiled.wheel)
        reports += self._cpu_parity(plan, opened, progress)
        progress.step("store" if plan.private else "publish")
        return self._publish(plan, revision, compiled, opened, reports, commit, lost)

    def _cache(self, plan: Plan) -> Cache:
        return Cache(self.settings.cache, self.database, plan.uploader)

    def _make(self, plan: Plan, progress: Progress, commit: Commit | None) -> Wheel:
        former = self.database.read(wheels.by_inputs, plan.digest)
        if not former or not former.damaged or self.database.read(wheels.is_superseded, former.sha256):
            return self.make(plan, progress, commit)
        if not self.restore(plan, former, progress):
            return self.make(plan, progress, commit, lost=former.sha256)
        if commit:
            self.database.write(commit, former.sha256)
        return self.database.read(wheels.get, former.sha256)

    def _compile(self, plan: Plan, revision: int, progress: Progress) -> Compiled:
        try:
            progress.step("toolchain")
            self.engine.prepare(plan.toolchain.environment, progress)
            if plan.sources.library and _is_imported(plan):  # or a mirror that is away would look like its fault
                self.engine.prepare(plan.toolchain.cpu_runtime, progress)
            progress.step("compile")
            runtimes = Cache(self.settings.toolchains, self.database)
            return compile_wheel(plan, revision, self.engine, self._cache(plan), runtimes, progress)
        except LibrariesFailed:
            raise
        except StepFailed as error:
            raise type(error)(explain(str(error), progress.recent.copy())) from error

    def _cpu_parity(self, plan: Plan, wheel: OpenWheel, progress: Progress) -> list[ParityReport]:
        """Where the suite cannot run without a card, the modules that can be are at least imported."""
        unloadable = [library.path for library in plan.libraries if not library.loads_without_gpu]
        for_cpu = [library.path for library in plan.libraries if library.serves_cpu]
        whole = bool(for_cpu) and set(for_cpu).isdisjoint(unloadable)
        if plan.sources.library:  # its Python needs its requirements, and its tests may count on a card
            whole = plan.target.backend == "cpu" and bool(wheel.suite)
        if not _is_imported(plan):
            return []
        progress.step("CPU parity" if whole and wheel.suite else "import")
        wheel = wheel if whole else wheel.libraries_alone()
        place = self._runtime(wheel.info) if whole and plan.sources.library else plan.toolchain.cpu_runtime
        report = run_parity(wheel, place, None, self.engine, progress, unloadable)
        counts = report.counts
        nothing_to_run = (counts.need_card or not wheel.suite) and counts == Counts(need_card=counts.need_card)
        if report.verdict != "passed" and (report.problem or not nothing_to_run):
            what = "CPU parity" if wheel.suite else "The import"
            raise StepFailed(explain(f"{what} failed: {report.reason}.", report.failures or progress.recent.copy()))
        return [report] if whole and (wheel.suite or not plan.private) else []

    def _publish(
        self,
        plan: Plan,
        revision: int,
        compiled: Compiled,
        opened: OpenWheel,
        reports: list[AuditReport | ParityReport],
        commit: Commit | None,
        lost: str | None,
    ) -> Wheel:
        """The files come first and the row last, so that an index lists whole wheels only."""
        metadata = opened.files[f"{opened.dist_info}/METADATA"]
        if owner := plan.private_to:
            for sha256 in (opened.sha256, archives.sha256(metadata)):
                self.database.write(private.add_reader, sha256, owner)
        new = wheels.NewWheel(
            sha256=self.files.put(compiled.wheel),
            metadata_sha256=self.files.put(metadata),
            suite_sha256=opened.suite_sha256,
            filename=plan.filename(revision),
            series=plan.series,
            revision=revision,
            size=len(compiled.wheel),
            info=opened.info,
            inputs=Inputs(
                digest=plan.digest,
                source_digest=plan.sources.digest,
                dockerfile=render.target_dockerfile(plan, revision),
                packages=compiled.packages,
                libraries=[asdict(library) for library in plan.libraries],
                engine=self.engine.name,
            ),
            private_to=plan.private_to,
        )

        def publish(connection: Connection) -> Wheel:
            wheel = wheels.publish(connection, new, reports, self.by, lost)
            if commit:
                commit(connection, wheel.sha256)
            return wheel

        return self.database.write(publish)

    def _runtime(self, info: BuildInfo) -> Environment | SiteRuntime:
        site = SiteRuntime(self.settings.runtime_image, self.settings.runtime_python, self.settings.runtime_mounts)
        if site != SiteRuntime():
            return site
        target = Target(name=info.target, backend=info.backend, architectures=tuple(info.architectures))
        if info.abi == "classic":
            toolchain = classic_toolchain(target, info.torch, info.python, self.catalog.torch_builds)
        else:
            toolchain = stable_toolchain(target, self.catalog.toolchains)
        return toolchain.runtime or toolchain.cpu_runtime


def _is_imported(plan: Plan) -> bool:
    """What is built for the user's own torch is imported by `revive`, in that Python."""
    return any(library.loads_without_gpu for library in plan.libraries) and not plan.toolchain.own_torch


def _audit(plan: Plan, revision: int, wheel: bytes, progress: Progress) -> AuditReport:
    from opforge.pipeline.audit import audit  # a GPU node need not have what this imports

    progress.step("audit")
    found = audit(plan, revision, wheel)
    report = found.report
    for library in report.libraries:
        code = [*library.native, *(f"{name} PTX" for name in library.ptx)]
        progress.log(f"{library.path}: {', '.join([f'{library.abi} ABI', *code])}")
        for symbol in library.unstable_symbols:
            progress.log(f"  off the stable ABI: {symbol}")
    if report.problems:
        raise LibrariesFailed("The audit failed.", plan, found.failures, found.others)
    return report
