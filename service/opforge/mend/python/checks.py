"""Runs the Python checks over files and notebooks."""

import gc
import multiprocessing
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

from opforge.mend.findings import Finding
from opforge.mend.patch import unified_diff
from opforge.mend.python.module import Module
from opforge.mend.python.notebooks import Notebook
from opforge.mend.python.project import Project
from opforge.mend.python.python2.conversion import Conversion, convert
from opforge.mend.source import Source
from opforge.project.age import Age

Inspection = Callable[[Module], None]
_TEXT_PER_WORKER = 500_000
_MOST_PASSES = 8
_worker_check: Callable[[Source], "CheckedFile"]  # set in each forked worker, so that the project is never pickled


@dataclass(frozen=True)
class CheckedFile:
    path: str
    findings: list[Finding] = field(default_factory=list)
    patch: bytes = b""
    unread: str | None = None  # why some of the file was left out
    mended: bytes | None = None  # the file after the patch, if that changes it
    needs: frozenset[str] = frozenset()  # the changes that only the code which is added can keep


def check_files(
    sources: Sequence[Source],
    age: Age,
    checks: Sequence[Inspection],
    native: Collection[str],
    only: Collection[str] | None = None,
) -> list[CheckedFile]:
    """Python 2 is converted first. `native` are the paths of the project's Cython and C++."""
    with _without_collecting():
        conversions = convert(sources, age, [path for path in native if path.endswith(".pyx")])
        converted = [conversions[source.path].source if source.path in conversions else source for source in sources]
        chosen = [source for source in converted if only is None or source.path in only]
        outcomes = _check_all(chosen, Project(converted, age), checks)
    return [_after(conversions.get(outcome.path), outcome) for outcome in outcomes]


@contextmanager
def _without_collecting() -> Iterator[None]:
    """Syntax trees hold no cycles, and collecting among them doubles the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()  # with the next line, this makes all objects old without a look at each
        gc.unfreeze()
        if was_enabled:
            gc.enable()


def _after(conversion: Conversion | None, outcome: CheckedFile) -> CheckedFile:
    """The outcome for a converted file, as one for the original."""
    if not conversion:
        return outcome
    original = conversion.original
    text = outcome.mended.decode(original.encoding) if outcome.mended is not None else conversion.source.text
    findings = [*conversion.findings, *map(conversion.located, outcome.findings)]
    outcome = replace(outcome, findings=findings, unread=outcome.unread or conversion.unread)
    if text == original.text:
        return outcome
    return replace(outcome, patch=unified_diff(original, text), mended=text.encode(original.encoding))


def _check_all(sources: Sequence[Source], project: Project, checks: Sequence[Inspection]) -> list[CheckedFile]:
    check = partial(_check_file, project=project, checks=checks)
    workers = min(len(os.sched_getaffinity(0)), sum(len(source.text) for source in sources) // _TEXT_PER_WORKER, 8)
    if workers < 2:
        return [*map(check, sources)]
    # A spawned Python would put the working folder on its path, and could import a module of the repository.
    with ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _start_worker, (check,)) as pool:
        return list(pool.map(_check_in_worker, sources, chunksize=len(sources) // (8 * workers) + 1))


def _start_worker(check: Callable[[Source], CheckedFile]) -> None:
    global _worker_check
    _worker_check = check


def _check_in_worker(source: Source) -> CheckedFile:
    return _worker_check(source)


def _check_file(source: Source, project: Project, checks: Sequence[Inspection]) -> CheckedFile:
    try:
        notebook = Notebook.read(source) if source.path.lower().endswith(".ipynb") else None
    except ValueError:
        return CheckedFile(source.path, unread="not a valid notebook")
    module = Module(notebook.python, project, editable=False) if notebook else Module(source, project)
    try:
        for check in checks:
            check(module)
        mended = _mended(module, checks)
    except RecursionError:
        return CheckedFile(source.path, unread="nested too deeply")
    text, needs = mended.source.text, frozenset(mended.needs)
    if notebook:
        findings = [*map(notebook.locate, module.findings)]
        return CheckedFile(source.path, findings, unread=module.error and "some cells are not Python", needs=needs)
    unread = module.error and f"read in part: {module.error}"
    outcome = CheckedFile(source.path, module.findings, unread=unread, needs=needs)
    if text == source.text:
        return outcome
    return replace(outcome, patch=unified_diff(source, text), mended=text.encode(source.encoding))


def _mended(module: Module, checks: Sequence[Inspection]) -> Module:
    """One edit can hide or uncover another, so the checks run until they have nothing left to change."""
    for _ in range(_MOST_PASSES):
        if not module.edits:
            break
        edited = Module(replace(module.source, text=module.edited()), module.project)
        if edited.parsed.error and not module.error:
            break
        module = edited
        for check in checks:
            check(module)
    return module
