"""Runs every check over a repository. Nothing in it is imported, run, loaded or written."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from opforge.doctor import native, scripts
from opforge.doctor.bystanders import weigh_bystanders, weigh_unbuilt
from opforge.doctor.dropins import operators
from opforge.doctor.dropins.copies import Copy, Repository, find_copies
from opforge.doctor.dropins.families import LEGACY_PACKAGE
from opforge.doctor.dropins.imports import Imports
from opforge.doctor.dropins.kernels import Arithmetic, Kernel, read_kernels
from opforge.doctor.dropins.patches import patches_for
from opforge.doctor.native_age import check_age
from opforge.doctor.report import Binary, Report
from opforge.doctor.revived import check_libraries, without_built
from opforge.doctor.submodules import check_submodules
from opforge.mend import rules
from opforge.mend.findings import Finding, Remedy, Skipped
from opforge.mend.patch import unified_diff
from opforge.mend.python import idioms
from opforge.mend.python.notebooks import Notebook
from opforge.mend.rules import RULES, Era, Severity
from opforge.mend.run import age_file, check
from opforge.mend.source import Listing, Source, includes_of
from opforge.model.binaries import device_code
from opforge.project.age import Age
from opforge.project.age.kept import AGE_FILE
from opforge.project.revived import Record
from opforge.tree.snapshot import Kind, Snapshot

_IMPORTS_DETOPS = re.compile(rf"(?:from|import) (?:detops|{LEGACY_PACKAGE})\b")
_LEGACY_ARITHMETIC = {Arithmetic.PLUS_ONE, Arithmetic.PLUS_ONE_BY_INDEX, Arithmetic.CENTERS, Arithmetic.CORNERS}
_EXECUTABLE = (b"\x7fELF", b"!<arch>", b"MZ", b"\xcf\xfa\xed\xfe")


def diagnose(
    snapshot: Snapshot,
    age: Age,
    *,
    detops_installed: bool = False,
    revival: Record | None = None,
    nvcc: str | None = None,
) -> Report:
    """After a revival, the repository keeps its own operators: the patch touches no C++, and imports no detops.

    `nvcc` is the release that the repository's own scripts would find.
    """
    root, tree = snapshot.root, Listing(snapshot)
    python, notebooks = list(tree.sources(Kind.PYTHON)), list(tree.sources(Kind.NOTEBOOK))
    written = list(tree.sources(Kind.NATIVE))
    code, includes = [*map(native.live_code, written)], includes_of(written)
    builds = [*tree.sources(Kind.SCRIPT), *(source for source in python if scripts.is_build_script(source.path))]

    kernels = [kernel for source in code for kernel in read_kernels(source)]
    copies = find_copies(
        Repository(_by_path(python), _by_path(written), includes, kernels, builds, tree.paths[Kind.BINARY])
    )

    imports = Imports(copies, python)
    findings = [*native.check_native(code, builds), *_check_commands(builds, notebooks, nvcc)]
    findings += [finding for source in code for finding in (*native.check_strides(source), *check_age(source, age))]
    findings += check_submodules(root, builds, python + code)
    findings += [finding for source in python for finding in scripts.check_standard(source)]
    loaders = (source for source in python if "cpp_extension" in source.text)
    findings += [finding for source in loaders for finding in scripts.check_architectures(source, nvcc)]
    if revival is None:
        findings += imports.check_shadowing()
    else:
        findings += check_libraries(revival, snapshot)
    import_checks = [imports.check] if revival is None else [imports.check_hidden] if detops_installed else []
    # A patched wrapper would no longer be known, and nothing imports it once detops has taken its place.
    kept = {path for copy in copies if copy.family and revival is None for path in copy.python}
    outcomes = check(snapshot, age, [*import_checks, idioms.check_changed_defaults], unpatched=kept)
    findings += [finding for outcome in outcomes for finding in outcome.findings]

    legacy = _is_legacy(findings, kernels)
    findings = [finding for finding in findings if legacy or RULES[finding.rule].era is not Era.ONLY_IN_LEGACY]

    report = Report(str(root), age, sum(map(len, tree.paths.values())), detops_patches=patches_for(python))
    for operator in (*operators.describe(copies, kernels), *operators.host_operators(code, kernels)):
        if operator.drop_in or (operator.replacement and revival is None):
            report.operators.append(operator)
        else:
            report.uncovered.append(replace(operator, replacement=None, conventions="") if operator.doubt else operator)
    report.patch = b"".join(outcome.patch for outcome in outcomes)
    for name, data in age_file(snapshot, age, outcomes).items():
        report.patch += unified_diff(Source.decode(name, snapshot.files.get(name, b"")), data.decode())
    if revival is None:
        uses_detops = any(_IMPORTS_DETOPS.search(source.text) for source in python)
        findings = _weigh(findings, [copy for copy in copies if copy.family], uses_detops, detops_installed)
        report.patch += _patch_native(findings, tree)
        findings = [replace(f, remedy=Remedy.PATCH) if _has_synonym(f) else f for f in findings]
    findings = weigh_unbuilt(
        weigh_bystanders(findings, python), revival.built if revival else (), python + builds, includes
    )
    report.findings = sorted(dict.fromkeys(findings), key=lambda finding: (finding.path, finding.line, finding.rule))
    report.binaries = [binary for binary in _binaries(tree) if legacy or binary.native or binary.ptx]
    report.skipped = [*tree.skipped, *dict.fromkeys(Skipped(o.path, o.unread) for o in outcomes if o.unread)]
    return report if revival is None else without_built(report, revival, includes, builds)


def _by_path(sources: Sequence[Source]) -> dict[str, Source]:
    return {source.path: source for source in sources}


def _is_legacy(findings: Sequence[Finding], kernels: Sequence[Kernel]) -> bool:
    proved = any(RULES[finding.rule].era is Era.PROVES_LEGACY for finding in findings)
    return proved or any(kernel.arithmetic in _LEGACY_ARITHMETIC for kernel in kernels)


def _check_commands(builds: Sequence[Source], notebooks: Sequence[Source], nvcc: str | None) -> Iterator[Finding]:
    for source in builds:
        yield from scripts.check_script(source, nvcc) if source.path != AGE_FILE else ()
    for source in notebooks:
        with suppress(ValueError):  # the Python checks report it
            notebook = Notebook.read(source)
            yield from map(notebook.locate, scripts.check_script(notebook.typed, None))


def _weigh(findings: list[Finding], replaced: Sequence[Copy], uses_detops: bool, installed: bool) -> list[Finding]:
    """Dead code blocks nothing once detops has taken its place; nor does an operator that still builds."""
    if not any(f.rule in rules.WILL_NOT_BUILD or f.rule == rules.AUTOGRAD.name for f in findings):
        imports = (rules.REPLACED_IMPORT.name, rules.UNKNOWN_RULE.name)
        findings = [replace(f, severity=Severity.REVIEW) if f.rule in imports else f for f in findings]
    if installed:
        findings = [replace(f, severity=Severity.NOTE) if f.remedy is Remedy.DETOPS else f for f in findings]
    waiting = (rules.REPLACED_IMPORT.name, rules.SHADOWED.name)
    retired = uses_detops and not any(f.rule in waiting and f.severity is not Severity.NOTE for f in findings)
    wrappers = {path for copy in replaced for path in copy.python}
    folders = tuple(copy.own_folder for copy in replaced if copy.own_folder is not None)

    def weighed(finding: Finding) -> Finding:
        if finding.path in wrappers or (finding.rule in rules.ABOUT_THE_BUILD and finding.path.startswith(folders)):
            return replace(finding, remedy=Remedy.DETOPS, severity=Severity.NOTE if retired else finding.severity)
        return finding

    return [*map(weighed, findings)]


def _has_synonym(finding: Finding) -> bool:
    return finding.rule in (rules.DISPATCH.name, rules.AT_CHECK.name) and finding.remedy is Remedy.PERSON


def _patch_native(findings: Sequence[Finding], tree: Listing) -> bytes:
    dead: dict[str, set[str]] = defaultdict(set)
    for finding in filter(_has_synonym, findings):
        dead[finding.path].add(finding.rule)
    sources = map(tree.source, dead)
    return b"".join(unified_diff(source, native.with_synonyms(source, dead[source.path])) for source in sources)


def _binaries(tree: Listing) -> Iterator[Binary]:
    for path, data in tree.binaries():
        code = device_code(data)
        if code.native or code.ptx or data.startswith(_EXECUTABLE):
            yield Binary(path, code.native, code.ptx)
