"""What works in a revived checkout, in the user's own Python, and what is left."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from opforge.base.errors import OpforgeError
from opforge.catalog.recipes import Extension
from opforge.catalog.targets import Target
from opforge.doctor.diagnosis import diagnose
from opforge.doctor.environment import absent_names
from opforge.host.pythons import has_module
from opforge.mend.findings import Finding
from opforge.mend.rules import ABOUT_THE_BUILD
from opforge.project.age.estimate import age_of
from opforge.project.age.kept import AGE_FILE
from opforge.project.revived import Record, stale_libraries
from opforge.revive.building import Result
from opforge.revive.environment.lacking import Lacking, lacking
from opforge.revive.environment.wants import Wants
from opforge.revive.placement import library_path
from opforge.revive.proposal import Proposal
from opforge.revive.python import UserPython, import_problems
from opforge.revive.report import NotInstalled, Package, RevivedModule
from opforge.tree.includes import Includes
from opforge.tree.snapshot import Snapshot


@dataclass(frozen=True)
class Assessment:
    modules: list[RevivedModule]
    failures: dict[str, str]
    findings: list[Finding]
    missing_packages: dict[str, list[str]]
    packages: list[Package]
    not_installed: list[NotInstalled]
    drop_ins: list[str]
    detops_patches: list[str]
    unbuilt: list[str]


def assess(
    snapshot: Snapshot,
    proposal: Proposal,
    results: list[Result],
    record: Record,
    target: Target,
    user: UserPython,
    scripts: Collection[str],
) -> Assessment:
    """`snapshot` is the checkout as it is now, which need not be as the proposal found it."""
    root, extensions = proposal.checkout.root, proposal.recipe.extensions if proposal.recipe else ()
    stale = stale_libraries(record, snapshot)
    current = [result for result in results if result.library and str(library_path(result)) not in stale]
    loadable = [result for result in current if _can_load(result.extension, target, user)]
    tried = {str(library_path(x)): x.extension.name if x.extension.name in record.exports else None for x in loadable}
    own = [*(x.name for x in extensions), *(each.module.name for each in proposal.draft.extensions), *record.exports]
    never_run = {entry.path for entry in proposal.job.entries if entry.kind == "python"}
    with ThreadPoolExecutor(1) as pool:  # each of the two waits for an import of torch
        importing = pool.submit(import_problems, user.path, root, tried) if tried else None
        try:
            absent, failures = absent_names(snapshot, user.path), {}
            lacks = lacking(Wants(snapshot, user.version, scripts), user.path, own, never_run)
        except OpforgeError as error:  # the checkout has been changed, so the user must get the report
            absent, lacks, failures = [], Lacking({}, [], []), {str(user.path): str(error)}
    problems = importing.result() if importing else {}
    modules = {extension.name: RevivedModule(name=extension.name, abi=extension.abi) for extension in extensions}
    for result in results:
        path = str(library_path(result)) if result.library else None
        problem = problems.get(path or "")
        modules[result.extension.name] = RevivedModule(
            name=result.extension.name,
            abi=result.extension.abi,
            path=path,
            imports=not problem if path in tried else None,
            stale=stale.get(path or ""),
            error=f"It was built, but does not import: {problem}" if problem else result.error,
            not_portable=result.lacked,
        )
    age = age_of(snapshot) if AGE_FILE in snapshot.files else proposal.job.age
    diagnosis = diagnose(snapshot, age, revival=record, detops_installed=has_module(user.path, "detops"))
    # Old spellings are not why an extension was not built, and its own line says what is.
    named = [name for extension in extensions for name in extension.named_files]
    in_the_recipe = Includes(snapshot.files).may_read(named) | {
        x for each in proposal.draft.extensions for x in each.scripts
    }
    findings = [x for x in diagnosis.findings if not (x.rule in ABOUT_THE_BUILD and x.path in in_the_recipe)]
    return Assessment(
        modules=list(modules.values()),
        failures=failures,
        findings=[*findings, *(finding for finding in absent if finding.path not in never_run)],
        **vars(lacks),
        unbuilt=sorted({operator.path for operator in diagnosis.uncovered}),
        detops_patches=diagnosis.detops_patches,
        drop_ins=sorted({x.replacement for x in diagnosis.operators if x.drop_in and x.replacement}),
    )


def _can_load(extension: Extension, target: Target, user: UserPython) -> bool:
    backend = "cpu" if extension.backend == "cpu" else target.backend
    if not user.has_torch or backend == "cpu" or (backend == "cuda" and extension.abi == "portable"):
        return user.has_torch
    return bool(user.environment.hip if backend == "rocm" else user.environment.cuda)
