"""Runs every check over a repository. Nothing in it is imported, run, loaded or written."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from opforge.binaries import device_code
from opforge.doctor import native, operators, rules, scripts
from opforge.doctor.families import TOOLKIT_PACKAGE
from opforge.doctor.files import Kind, Source, Tree
from opforge.doctor.kernels import Arithmetic, read_kernels
from opforge.doctor.operators import Copy
from opforge.doctor.python.checks import Outcome, check_files
from opforge.doctor.python.imports import Imports, is_served
from opforge.doctor.python.module import Module
from opforge.doctor.python.wrappers import read_wrapper
from opforge.doctor.report import Binary, Finding, Remedy, Report, Skipped
from opforge.doctor.rules import RULES, Era, Severity
from opforge.errors import InvalidInput

_BUILD_SCRIPT = re.compile(r"(?:^|/)(?:setup|build|make|compile|install)\w*\.py$")
_LEGACY_ARITHMETIC = {Arithmetic.PLUS_ONE, Arithmetic.PLUS_ONE_BY_INDEX, Arithmetic.CENTERS, Arithmetic.CORNERS}
_IMPORTS_DETOPS = re.compile(r"(?:from|import) (?:detops|cuda_functions)\b")
_NATIVE_RULES = {rule.name for rule in (rules.FFI, rules.TH, rules.DISPATCH, rules.AT_CHECK, rules.AUTOGRAD)}
_BUILD_RULES = _NATIVE_RULES | {rules.ARCHITECTURES.name, rules.DEAD_ARCHITECTURES.name}


def diagnose(root: Path, *, detops_installed: bool = False) -> Report:
    if not root.is_dir():
        problem = "is a file. Give the folder of the repository" if root.exists() else "does not exist. Check the path"
        raise InvalidInput(f"{str(root)!r} {problem}.")
    tree = Tree(root)
    if tree.skipped and not tree.skipped[0].path:
        raise InvalidInput(f"{str(root)!r} cannot be read: {tree.skipped[0].reason}.")
    python = list(tree.sources(Kind.PYTHON))
    code = [native.live_code(source) for source in tree.sources(Kind.NATIVE)]
    builds = [*tree.sources(Kind.SCRIPT), *(source for source in python if _BUILD_SCRIPT.search(source.path))]

    kernels = [kernel for source in code for kernel in read_kernels(source)]
    wrappers = filter(None, (read_wrapper(Module(source)) for source in python))
    copies = [operators.pair(wrapper, kernels, code, builds, tree.paths[Kind.BINARY]) for wrapper in wrappers]
    findings = [*native.check_native(code), *_check_scripts(builds), *_check_shadowing(copies, tree)]

    imports = Imports(copies, python)
    outcomes = _check_python([*python, *tree.sources(Kind.NOTEBOOK)], imports, _is_legacy(findings))
    findings += [finding for outcome in outcomes for finding in outcome.findings]

    report = Report(str(root), sum(map(len, tree.paths.values())), patch=b"".join(o.patch for o in outcomes))
    legacy = _is_legacy(findings) or any(kernel.arithmetic in _LEGACY_ARITHMETIC for kernel in kernels)
    if legacy:
        found = [*operators.describe(copies, kernels), *operators.host_operators(code, kernels)]
        report.operators = [operator for operator in found if operator.replacement]
        report.uncovered = [operator for operator in found if not operator.replacement]
    else:
        findings = [finding for finding in findings if RULES[finding.rule].era is not Era.ONLY_IN_LEGACY]
    uses_detops = bool(copies) and any(_IMPORTS_DETOPS.search(source.text) for source in python)
    findings = _weigh(findings, [copy for copy in copies if copy.family], uses_detops, detops_installed)
    report.findings = sorted(findings, key=lambda finding: (finding.path, finding.line, finding.rule))
    report.binaries = [binary for binary in _binaries(tree) if legacy or binary.native or binary.ptx]
    report.skipped = [*tree.skipped, *(Skipped(o.path, o.unread) for o in outcomes if o.unread)]
    return report


def _is_legacy(findings: Sequence[Finding]) -> bool:
    return any(RULES[finding.rule].era is Era.PROVES_LEGACY for finding in findings)


def _check_scripts(builds: Sequence[Source]) -> Iterator[Finding]:
    for source in builds:
        yield from scripts.check_pins(source)
        yield from scripts.check_architectures(source)


def _check_python(sources: Sequence[Source], imports: Imports, legacy: bool) -> list[Outcome]:
    outcomes = check_files(sources, imports, legacy)
    if not legacy and any(_is_legacy(outcome.findings) for outcome in outcomes):
        return check_files(sources, imports, legacy=True)
    return outcomes


def _check_shadowing(copies: Sequence[Copy], tree: Tree) -> Iterator[Finding]:
    """A folder without an __init__.py loses to an installed package. One with it wins."""
    if any(copy.family and copy.family.module.startswith(TOOLKIT_PACKAGE) for copy in copies):
        for path in tree.paths[Kind.PYTHON]:
            if f"/{path}".endswith(f"/{TOOLKIT_PACKAGE}/__init__.py") and (
                path.count("/") == 1
                or any(is_served(copy) and copy.wrapper.path.startswith(path[:-11]) for copy in copies)
            ):
                yield Source(path, "").finding(rules.SHADOWED, 1, f"package {TOOLKIT_PACKAGE}")


def _weigh(findings: list[Finding], replaced: Sequence[Copy], uses_detops: bool, installed: bool) -> list[Finding]:
    """Dead code blocks nothing once detops has taken its place; nor does an operator that still builds."""
    if not any(finding.rule in _NATIVE_RULES for finding in findings):
        findings = [
            replace(f, severity=Severity.REVIEW) if f.rule == rules.REPLACED_IMPORT.name else f for f in findings
        ]
    if installed:
        findings = [replace(f, severity=Severity.NOTE) if f.remedy is Remedy.DETOPS else f for f in findings]
    waiting = (rules.REPLACED_IMPORT.name, rules.SHADOWED.name)
    retired = uses_detops and not any(f.rule in waiting and f.severity is not Severity.NOTE for f in findings)

    def weighed(finding: Finding) -> Finding:
        for copy in replaced:
            if finding.path == copy.wrapper.path or (finding.rule in _BUILD_RULES and copy.owns(finding.path)):
                finding = replace(finding, remedy=Remedy.DETOPS) if finding.remedy is Remedy.PERSON else finding
                return replace(finding, severity=Severity.NOTE) if retired else finding
        return finding

    return [*map(weighed, findings)]


def _binaries(tree: Tree) -> Iterator[Binary]:
    for path in tree.paths[Kind.BINARY]:
        data = tree.read(path, Kind.BINARY) or b""
        code = device_code(data)
        if code.native or code.ptx or data.startswith((b"\x7fELF", b"!<arch>", b"MZ", b"\xcf\xfa\xed\xfe")):
            yield Binary(path, code.native, code.ptx)
