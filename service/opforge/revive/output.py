"""A revival as text for people."""

import shlex
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from rich.text import Text

from opforge.base.words import counted
from opforge.doctor.dropins.patches import describe_patches
from opforge.doctor.output import age_lines, finding_lines, plain_line
from opforge.mend.rules import Severity
from opforge.revive.report import Revival, RevivedModule
from opforge.revive.undo import Undone, Why

_KEPT = {
    Why.EDITED: "Kept as it is, since what revive wrote there has been edited",
    Why.COMMITTED: "Kept as it is, since git has the change now, and `git revert` takes it back",
    Why.IMPORTED: "Kept, since a file still imports it",
    Why.GONE: "Not restored, since it is gone",
}


def undone_as_text(undone: Undone, root: Path) -> Iterator[Text]:
    for name, why in undone.kept.items():
        yield plain_line(f"{_KEPT[why]}: {name}")
        if name in undone.originals:
            yield plain_line(f"  Its original stays in {undone.originals[name]}")
    if undone.had_environment:
        yield plain_line("Removed the environment.")
    if undone.restored or undone.kept or undone.had_environment:
        yield plain_line(f"Restored {counted(len(undone.restored), 'file')}.")
    else:
        yield plain_line(f"There is nothing to undo in {root}.")


def as_text(report: Revival) -> Iterator[Text]:
    failures = [line for what, why in report.failures.items() for line in _failure(what, why)]
    to_review = Counter(finding.rule for finding in report.findings if finding.severity is Severity.REVIEW)
    sections = {
        "Written for": list(age_lines(report.written_for)),
        f"Modules, for {report.target}": [line for module in report.modules for line in _module(module)] + failures,
        "Left for you": list(finding_lines(report.findings, Severity.BLOCKER)),
        "Native code that was not built": [plain_line(f"  {path}") for path in report.unbuilt],
        _heading_of_packages(report): list(_packages(report)),
        "Imports that are not installed" if report.environment else "Imports that it would not": [*_others(report)],
        "To review (`opforge doctor` has the lines)": [plain_line(f"  {x}: {n}") for x, n in to_review.most_common()],
        "Notes": [plain_line(f"  {note}") for note in [*report.notes, *_drop_ins(report), *_wheels(report)]],
    }
    for heading, lines in sections.items():
        if lines:
            yield from (plain_line(heading, "bold"), *lines, Text())
    yield _summary(report)


def in_short(report: Revival) -> Iterator[Text]:
    """For a checkout that was ready: only what may keep a command from working."""
    yield from finding_lines(report.findings, Severity.BLOCKER)
    yield from _others(report.model_copy(update={"not_installed": [x for x in report.not_installed if x.is_essential]}))


def _module(module: RevivedModule) -> Iterator[Text]:
    if module.error:
        yield from _failure(module.name, module.error)
    elif not module.path:
        yield plain_line(f"  {module.name}: not built, as it needs a GPU", "yellow")
    elif module.stale:
        yield plain_line(f"  {module.name}: out of date, as {module.stale} ({module.path})", "yellow")
    else:
        state = "imports" if module.imports else "not tried, as this Python has no torch for it"
        yield plain_line(f"  {module.name}: ", "cyan") + plain_line(f"{module.abi}, {state} ({module.path})")
    if module.not_portable and module.not_portable not in (module.error or ""):
        yield plain_line(f"    Not portable. {module.not_portable}", "yellow")


def _failure(what: str, why: str) -> Iterator[Text]:
    first, *rest = why.splitlines()
    yield plain_line(f"  {what}: ", "red") + plain_line(first)
    yield from (plain_line(f"    {line.strip()}") for line in rest)


def _heading_of_packages(report: Revival) -> str:
    return f"Packages, in {report.environment}" if report.environment else "Packages that --env would install"


def _packages(report: Revival) -> Iterator[Text]:
    for package in (each for each in report.packages if each.is_direct):
        seen: list[str] = [package.state] if package.state in ("mended", "built") else []
        seen += {True: ["imports"], False: ["does not import"], None: []}[package.imports]
        name = " ".join(filter(None, [package.name, package.version, f"({', '.join(seen)})" * bool(seen)]))
        yield plain_line(f"  {name}  ", "cyan") + plain_line(package.reason)
    if indirect := sum(not each.is_direct for each in report.packages):
        yield plain_line(f"  And {indirect} that those need. opforge-lock.toml has them all.")


def _others(report: Revival) -> Iterator[Text]:
    for each in sorted(report.not_installed, key=lambda each: not each.is_essential):
        advice = f" To have it: --with {each.give}" if each.give else ""
        yield plain_line(f"  {each.module}  ", "red" if each.is_essential else "cyan") + plain_line(
            f"{each.why}.{advice}"
        )


def _wheels(report: Revival) -> list[str]:
    if report.environment and report.wheels:
        folder = shlex.quote(str(Path(report.wheels[0]).parent))
        return [f"{counted(len(report.wheels), 'wheel')} in {folder}. With no network: --wheels {folder}"]
    return report.wheels


def _drop_ins(report: Revival) -> Iterator[str]:
    if report.drop_ins:
        yield f"detops has drop-ins for some of these operators: {', '.join(report.drop_ins)}."
    yield from describe_patches(report.detops_patches)


def _summary(report: Revival) -> Text:
    built = sum(module.path is not None for module in report.modules)
    blockers = sum(finding.severity is Severity.BLOCKER for finding in report.findings)
    if report.status == "failed" and not built and not report.environment:
        return plain_line("Failed: nothing was built, and the checkout is as it was.", "bold red")
    facts = f"{built} of {counted(len(report.modules), 'module')} built, " if report.modules else ""
    facts += f"{counted(len(report.mended), 'file')} mended, {counted(blockers, 'blocker')} left"
    facts += f", {counted(len(report.packages), 'package')} installed" if report.environment else ""
    word, colour = {
        "clean": ("Revived", "green"),
        "blocked": ("Revived in part", "yellow"),
        "failed": ("Failed in part", "red"),
    }[report.status]
    return plain_line(
        f"{word}: {facts}. To take it back: opforge revive {shlex.quote(report.root)} --undo", f"bold {colour}"
    )
