"""The part of the doctor's patch that mends Python and Cython. It leaves operators and C++ as they are."""

from collections.abc import Collection, Sequence

from opforge.mend.findings import Finding, Remedy
from opforge.mend.keeping import with_old_results
from opforge.mend.opening import is_added
from opforge.mend.python import idioms, names, tensors
from opforge.mend.python.checks import CheckedFile, Inspection, check_files
from opforge.mend.python.cython import check_cython
from opforge.mend.python.packages import check_cuda_comparison
from opforge.mend.python.results.check import check_results
from opforge.mend.rules import REPLACED_IMPORT, UNDECIDED, Severity
from opforge.mend.source import Listing
from opforge.project.age import TODAY, Age
from opforge.project.age.estimate import survives
from opforge.project.age.kept import AGE_FILE, to_keep
from opforge.tree.snapshot import Kind, Snapshot

_CHECKS = (names.check_names, idioms.check_idioms, tensors.check_tensors, check_results)


def mend(snapshot: Snapshot, age: Age) -> dict[str, bytes]:
    """The new contents of each file that changes, by its path. Nothing is written."""
    outcomes = check(snapshot, age)
    return _changes(outcomes) | age_file(snapshot, age, outcomes)


def mend_installed(snapshot: Snapshot, age: Age) -> tuple[dict[str, bytes], list[Finding]]:
    """For a tree that is laid out as in site-packages: the changes, and the blockers that they leave."""
    outcomes = with_old_results(snapshot, _check_code(snapshot, age, [check_cuda_comparison]), installed=True)
    findings = (finding for outcome in outcomes for finding in outcome.findings)
    return _changes(outcomes), [x for x in findings if x.severity is Severity.BLOCKER and x.remedy is Remedy.PERSON]


def check(
    snapshot: Snapshot, age: Age, more: Sequence[Inspection] = (), unpatched: Collection[str] = ()
) -> list[CheckedFile]:
    """Every file of Python and Cython, with `more` checks before the usual ones. The `unpatched` are only reported."""
    outcomes = [_unpatched(x) if x.path in unpatched else x for x in _check_code(snapshot, age, more)]
    return with_old_results(snapshot, outcomes, newer=age.newer)


def _check_code(
    snapshot: Snapshot, age: Age, more: Sequence[Inspection] = (), only: Collection[str] | None = None
) -> list[CheckedFile]:
    tree = Listing(snapshot)
    python, native = [*tree.sources(Kind.PYTHON), *tree.sources(Kind.NOTEBOOK)], tree.paths[Kind.NATIVE]
    outcomes = check_files(python, age, [*more, *_CHECKS], native, only)
    return [*outcomes, *(check_cython(tree.source(path), age) for path in native if only is None or path in only)]


def _unpatched(outcome: CheckedFile) -> CheckedFile:
    return CheckedFile(outcome.path, [x for x in outcome.findings if x.rule != UNDECIDED.name], unread=outcome.unread)


def _changes(outcomes: Sequence[CheckedFile]) -> dict[str, bytes]:
    return {outcome.path: outcome.mended for outcome in outcomes if outcome.mended is not None}


def age_file(snapshot: Snapshot, age: Age, outcomes: Sequence[CheckedFile]) -> dict[str, bytes]:
    """The age is kept once the user has named it, a change rests on it, or the changes would hide it."""
    if AGE_FILE not in snapshot.files and not age.is_given and not any(is_added(x.path) for x in outcomes):
        if age.is_today or not (changes := _changes(outcomes)):
            return {}
        if not age.predates("python", "3") and survives(age, snapshot, changes):
            by_age = _patched(outcomes) - _patched(_check_code(snapshot, TODAY, only=changes))
            if all(finding.rule == REPLACED_IMPORT.name for finding in by_age):
                return {}
    return to_keep(snapshot, age, unconverted={outcome.path for outcome in outcomes if outcome.unread})


def _patched(outcomes: Sequence[CheckedFile]) -> set[Finding]:
    return {finding for outcome in outcomes for finding in outcome.findings if finding.remedy is Remedy.PATCH}
