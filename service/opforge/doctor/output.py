"""A diagnosis as text for people, and as JSON for tools."""

import json
import os
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from packaging.version import Version
from rich.text import Text

from opforge.base.words import counted
from opforge.doctor.checkup import Checkup
from opforge.doctor.dropins.patches import describe_patches
from opforge.doctor.report import Operator, Report
from opforge.mend.findings import Finding, Remedy
from opforge.mend.rules import HIDDEN, RULES, STALE_LIBRARY, WILL_NOT_BUILD, Severity
from opforge.project.age import PACKAGES, Age, Basis

_HEADINGS = {Severity.BLOCKER: "Blockers", Severity.REVIEW: "To review", Severity.NOTE: "Notes"}
_COLOURS = {Severity.BLOCKER: "red", Severity.REVIEW: "yellow", Severity.NOTE: "blue"}
_MARKS = {Remedy.PATCH: "  [patch]", Remedy.DETOPS: "  [detops]", Remedy.PERSON: ""}


def as_json(report: Report, machine: Checkup, *, with_patch: bool) -> str:
    document = {"status": "blocked" if report.blocked else "clean", **asdict(report)}
    document["written_for"] = report.written_for.model_dump()
    for finding in document["findings"]:
        finding["advice"] = RULES[finding["rule"]].advice
    document["patch"] = report.patch.decode(errors="surrogateescape") if with_patch else None
    document["install"] = machine.install_commands if _wants_detops(report) else []
    return json.dumps(document | {"machine": asdict(machine)}, indent=2)


def as_text(report: Report, machine: Checkup) -> Iterator[Text]:
    sections = {
        "Written for": list(age_lines(report.written_for)),
        "Operators that detops replaces": [line for one in report.operators if one.drop_in for line in _replaced(one)],
        "Operators that only resemble a known one": [
            line for one in report.operators if not one.drop_in for line in _replaced(one)
        ],
        "Native code that detops does not cover": [line for other in report.uncovered for line in _uncovered(other)],
        **{heading: list(finding_lines(report.findings, severity)) for severity, heading in _HEADINGS.items()},
        "Libraries that detops speeds up": [plain_line(f"  {x}") for x in describe_patches(report.detops_patches)],
        "Checked-in binaries (not verified: they were read, never run)": list(_binaries(report)),
        "Not read in full": [plain_line(f"  {skipped.path}: {skipped.reason}") for skipped in report.skipped],
        "This machine": list(_machine(machine)),
        "Next": [plain_line(f"  {step}") for step in _next_steps(report, machine)],
    }
    for heading, lines in sections.items():
        if lines:
            yield from (plain_line(heading, "bold"), *lines, Text())
    yield summary(report)


def summary(report: Report) -> Text:
    files = counted(report.files, "file")
    if not (report.findings or report.operators or report.uncovered or report.binaries):
        return plain_line(f"Clean: nothing to report in {files}.", "bold green")
    blockers = Counter(finding.remedy for finding in report.findings if finding.severity is Severity.BLOCKER)
    review = f"{sum(finding.severity is Severity.REVIEW for finding in report.findings)} to review"
    if not blockers:
        return plain_line(f"Clean: no blockers in {files}; {review}.", "bold green")
    shares = f"the patch fixes {blockers[Remedy.PATCH]}, detops replaces {blockers[Remedy.DETOPS]}"
    total = counted(blockers.total(), "blocker")
    return plain_line(
        f"Blocked: {total} ({shares}, {blockers[Remedy.PERSON]} left for you); {review}. Read {files}.", "bold red"
    )


def plain_line(text: str, style: str = "") -> Text:
    """File names and code are other people's text: nothing in them may steer the terminal."""
    return Text("".join(char if char.isprintable() else ascii(char)[1:-1] for char in text), style)


def age_lines(age: Age) -> Iterator[Text]:
    """Python, torch and each package with evidence of its own get their reasons. The others share a line."""
    by_the_day = []
    for package, estimate in ((package, age.of(package)) for package in PACKAGES):
        version = " to ".join(estimate.disputed) + ", not settled" if estimate.disputed else estimate.best or "today's"
        has_own = any(reason.basis not in (Basis.DATES, Basis.IMPLIED) for reason in estimate.reasons)
        if has_own or (package == "torch" and estimate.reasons):
            yield plain_line(f"  {package} {version}", "cyan")
            for reason in estimate.reasons:
                yield plain_line("    " + f"{reason.path}:{reason.line}  " * bool(reason.path) + reason.says)
        elif estimate.best:
            by_the_day.append(f"{package} {' to '.join(estimate.disputed or [estimate.best])}")
    if by_the_day:
        yield plain_line(f"  Of the same days: {', '.join(by_the_day)}")
    if age.newer:
        more = f" and {len(age.newer) - 1} more" * (len(age.newer) > 1)
        yield plain_line(f"  Added since it was mended, and taken for today's code: {age.newer[0]}{more}")


def _replaced(operator: Operator) -> Iterator[Text]:
    family = f", from {operator.family}" if operator.family else ""
    yield plain_line(f"  {operator.name} ({operator.arithmetic}){family}: {operator.path}:{operator.line}", "cyan")
    if operator.drop_in:
        yield plain_line(f"    {operator.replacement} takes the same calls.")
    else:
        yield plain_line(f"    {operator.doubt} Keep it, and build it with opforge revive.", "yellow")
        yield plain_line(f"    {operator.replacement} has like formulas, but may give other results.")
    yield plain_line(f"    {operator.conventions}")
    if operator.unbuilt:
        yield plain_line(
            f"    Left aside, as no build names them: {', '.join(map(os.path.basename, operator.unbuilt))}"
        )


def _uncovered(operator: Operator) -> Iterator[Text]:
    yield plain_line(f"  {operator.path}:{operator.line}  {operator.name}")
    if operator.conventions:
        yield plain_line(f"    {operator.conventions}", "yellow")


def finding_lines(findings: Sequence[Finding], severity: Severity) -> Iterator[Text]:
    for rule in RULES.values():
        if group := [finding for finding in findings if (finding.rule, finding.severity) == (rule.name, severity)]:
            retired = severity is Severity.NOTE and all(finding.remedy is Remedy.DETOPS for finding in group)
            advice = "No change is needed: detops takes the place of this code." if retired else rule.advice
            if severity is Severity.NOTE and rule.name in WILL_NOT_BUILD and not retired:
                advice = "No change is needed: nothing builds or imports this code."
            yield plain_line(f"  {rule.name}: ", _COLOURS[severity]) + plain_line(advice)
            for finding in group:
                cell = f" (cell {finding.cell})" if finding.cell else ""
                place = plain_line(f"    {finding.path}:{finding.line}{cell}  ", "cyan")
                yield Text.assemble(place, plain_line(finding.detail), (_MARKS[finding.remedy], "green"))


def _binaries(report: Report) -> Iterator[Text]:
    for binary in report.binaries:
        code = ", ".join([*binary.native, *(f"PTX for {name}" for name in binary.ptx)])
        yield plain_line(f"  {binary.path}: {code or 'no GPU code'}")


def _machine(machine: Checkup) -> Iterator[Text]:
    found = machine.environment
    backend = f"CUDA {found.cuda}" if found.cuda else f"ROCm {found.hip}" if found.hip else "CPU only"
    rows = {
        "Python": f"{found.python_version}, {machine.python}",
        "torch": " ".join([f"{found.torch}, {backend}", *found.torch_architectures])
        if found.torch
        else "not installed",
        "detops": "installed" if machine.detops_installed else "not installed",
        "driver": ", ".join(sorted({card.driver for card in machine.cards})) or "none found",
        "cards": ", ".join(f"{card.name} ({card.architecture})" for card in machine.cards) or "none found",
        "nvcc": machine.nvcc or "none found; opforge brings its own",
    }
    if trial := machine.cuda_trial:
        rows["trial"] = trial.message if trial.worked else f"A tiny CUDA tensor failed: {trial.message}"
    yield from (plain_line(f"  {name:<8}{value}") for name, value in rows.items())


def _wants_detops(report: Report) -> bool:
    would_hide = any(finding.rule == HIDDEN.name for finding in report.findings)
    return any(operator.drop_in for operator in report.operators) and not would_hide


def _next_steps(report: Report, machine: Checkup) -> Iterator[str]:
    if _wants_detops(report) and not machine.detops_installed:
        if not (torch := machine.environment.torch) or Version(torch).release < (2, 10):
            yield "Install torch:    2.10 or newer, for detops; or name another Python with --python"
        yield f"Install detops:   {' && '.join(machine.install_commands)}"
        yield "From a server:    opforge install --server URL"
    if report.patch:
        go_there = "" if report.root == "." else f"cd {shlex.quote(report.root)} && "
        yield f"Apply the patch:  {go_there}opforge doctor . --diff | git apply"
    is_dead = any(f.rule in WILL_NOT_BUILD and f.severity is Severity.BLOCKER for f in report.findings)
    is_stale = any(finding.rule == STALE_LIBRARY.name for finding in report.findings)
    if is_dead or is_stale or report.uncovered or not all(operator.drop_in for operator in report.operators):
        yield f"Build its own:    opforge revive {shlex.quote(report.root)}"
