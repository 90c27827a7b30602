"""Runs the Python checks over files and notebooks."""

import gc
import multiprocessing
import os
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial

from opforge.doctor import scripts
from opforge.doctor.files import Source
from opforge.doctor.patch import unified_diff
from opforge.doctor.python import idioms, names, tensors
from opforge.doctor.python.imports import Imports
from opforge.doctor.python.module import Module
from opforge.doctor.python.notebooks import Notebook
from opforge.doctor.python.rewrites import apply_edits
from opforge.doctor.report import Finding

_TEXT_PER_WORKER = 1_000_000


@dataclass(frozen=True)
class Outcome:
    path: str
    findings: list[Finding] = field(default_factory=list)
    patch: bytes = b""
    unread: str | None = None  # why some of the file was left out


def check_files(sources: Sequence[Source], imports: Imports, legacy: bool) -> list[Outcome]:
    check = partial(_check_file, imports=imports, legacy=legacy)
    workers = min(len(os.sched_getaffinity(0)), sum(len(source.text) for source in sources) // _TEXT_PER_WORKER, 8)
    if workers < 2:
        return [*map(check, sources)]
    # A spawned Python would put the working folder on its path, and could import a module of the repository.
    # Syntax trees hold no cycles, and collecting among them doubles the time to parse.
    with ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), initializer=gc.disable) as pool:
        return list(pool.map(check, sources, chunksize=len(sources) // (8 * workers) + 1))


def _check_file(source: Source, imports: Imports, legacy: bool) -> Outcome:
    try:
        if source.path.lower().endswith(".ipynb"):
            return _check_notebook(source, imports, legacy)
        module = _check(Module(source), imports, legacy)
    except RecursionError:
        return Outcome(source.path, unread="nested too deeply")
    patch = b""
    if module.edits:
        old, new = (text.encode(source.encoding) for text in (source.text, apply_edits(source.text, module.edits)))
        patch = unified_diff(source.path, old, new)
    return Outcome(source.path, module.findings, patch, module.error and f"read in part: {module.error}")


def _check_notebook(source: Source, imports: Imports, legacy: bool) -> Outcome:
    try:
        notebook = Notebook.read(source)
    except ValueError:
        return Outcome(source.path, unread="not a valid notebook")
    module = _check(Module(notebook.python, editable=False), imports, legacy)
    findings = [*module.findings, *scripts.check_pins(notebook.typed), *scripts.check_architectures(notebook.typed)]
    return Outcome(source.path, [*map(notebook.locate, findings)], unread=module.error and "some cells are not Python")


def _check(module: Module, imports: Imports, legacy: bool) -> Module:
    imports.check(module)
    names.check_names(module)
    idioms.check_idioms(module)
    tensors.check_tensors(module, legacy)
    if legacy:
        idioms.check_changed_defaults(module)
    return module
