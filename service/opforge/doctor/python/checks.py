"""Runs the Python checks over files and notebooks."""

import gc
import multiprocessing
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial

from opforge.doctor.files import Source
from opforge.doctor.patch import unified_diff
from opforge.doctor.python.module import Module
from opforge.doctor.python.notebooks import Notebook
from opforge.doctor.python.rewrites import apply_edits
from opforge.doctor.report import Finding

Check = Callable[[Module], None]
_TEXT_PER_WORKER = 1_000_000


@dataclass(frozen=True)
class Outcome:
    path: str
    findings: list[Finding] = field(default_factory=list)
    patch: bytes = b""
    unread: str | None = None  # why some of the file was left out


def check_files(sources: Sequence[Source], *checks: Check) -> list[Outcome]:
    check = partial(_check_file, checks=checks)
    workers = min(len(os.sched_getaffinity(0)), sum(len(source.text) for source in sources) // _TEXT_PER_WORKER, 8)
    if workers < 2:
        return [*map(check, sources)]
    # A spawned Python would put the working folder on its path, and could import a module of the repository.
    # Syntax trees hold no cycles, and collecting among them doubles the time to parse.
    with ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), initializer=gc.disable) as pool:
        return list(pool.map(check, sources, chunksize=len(sources) // (8 * workers) + 1))


def _check_file(source: Source, checks: Sequence[Check]) -> Outcome:
    try:
        notebook = Notebook.read(source) if source.path.lower().endswith(".ipynb") else None
    except ValueError:
        return Outcome(source.path, unread="not a valid notebook")
    module = Module(notebook.python, editable=False) if notebook else Module(source)
    try:
        for check in checks:
            check(module)
    except RecursionError:
        return Outcome(source.path, unread="nested too deeply")
    if notebook:
        findings = [*map(notebook.locate, module.findings)]
        return Outcome(source.path, findings, unread=module.error and "some cells are not Python")
    patch = unified_diff(source, apply_edits(source.text, module.edits)) if module.edits else b""
    return Outcome(source.path, module.findings, patch, module.error and f"read in part: {module.error}")
