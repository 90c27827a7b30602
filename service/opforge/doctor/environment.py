"""Asks the user's own Python which of the names that a repository uses it lacks. No file of that is imported."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from opforge.base.errors import OpforgeError
from opforge.host.pythons import NoAnswer, ask
from opforge.mend import rules
from opforge.mend.findings import Finding
from opforge.mend.python.assignments import assigned_anywhere
from opforge.mend.python.dead_names import DEAD_NAMES
from opforge.mend.python.module import Module, bound_by, imported_names
from opforge.mend.python.names import dead_prefix, excused_among
from opforge.mend.python.project import Project
from opforge.mend.source import Listing, Source
from opforge.tree.snapshot import Kind, Snapshot

_EXAMINED = ("numpy", "scipy", "torch", "torchvision")
# These fill as libraries are loaded and operators are defined.
_REGISTRIES = ("torch.ops.", "torch.classes.", "torch._ops.ops.")


def absent_names(snapshot: Snapshot, python: Path) -> list[Finding]:
    """The dead names that the doctor's own list lacks."""
    tree = Listing(snapshot)
    uses: dict[str, list[tuple[Source, int]]] = defaultdict(list)
    for source in tree.sources(Kind.PYTHON):
        with suppress(RecursionError):  # the diagnosis reports it
            for name, line in _names_in_use(Module(source)):
                if name.removeprefix("import ").partition(".")[0] in _EXAMINED:
                    uses[name].append((source, line))
    try:
        absent = ask(python, "absent_names", sorted(uses), with_pythonpath=True)
    except NoAnswer as error:
        raise OpforgeError(f"{python} could not say which packages it has: {error.reason}") from error
    project = Project(tree.sources(Kind.PYTHON))
    findings = {
        source.finding(rules.ABSENT_NAME, line, dead)
        for name, dead in absent.items()
        if dead and not _is_made_at_run_time(project, dead)
        for source, line in uses[name]
        if not _is_asked_about(source, dead)
    }
    return sorted(findings, key=lambda finding: (finding.path, finding.line, finding.detail))


def _is_made_at_run_time(project: Project, name: str) -> bool:
    """By torch, by the repository itself, or by a package such as torch_npu, which adds `torch.npu`."""
    plug_in = name.partition("_")[0].replace(".", "_")
    has_plug_in = "_" in plug_in and project.search(rf"(?:import|from) [\w., ]*\b{plug_in}\b")
    return name.startswith(_REGISTRIES) or bool(has_plug_in or assigned_anywhere(project, name))


def _is_asked_about(source: Source, name: str) -> bool:
    """Then the file knows that it may be missing, wherever the test stands."""
    quoted = rf"""["']{name.rpartition(".")[2]}["']"""
    return bool(
        re.search(
            rf"hasattr\([\w. ]+, *{quoted}|getattr\([\w. ]+, *{quoted} *,|{quoted} +(?:not +)?in +dir\(", source.text
        )
    )


def _names_in_use(module: Module) -> Iterator[tuple[str, int]]:
    """Every dotted name that the file needs, with its line. One that a statement loads begins with `import `.

    What the doctor's own list knows is left to that.
    """
    nodes = list(ast.walk(module.parsed.tree))
    skipped = excused_among(module, nodes)
    if module.aliases.get("annotations") == "__future__.annotations":  # then they are never evaluated
        hints = (getattr(node, field, None) for node in nodes for field in ("annotation", "returns"))
        skipped.update(inner for hint in hints if hint for inner in ast.walk(hint))
    meanings = defaultdict(set)
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            for local, target, loaded in imported_names(node):
                meanings[local].add(target if node not in skipped else "")
                if node not in skipped and not _is_known(loaded):
                    yield f"import {loaded.removesuffix('.*')}", node.lineno
        elif not isinstance(node, ast.alias) and (name := bound_by(node)):
            meanings[name].add("")
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    for node in attributes:
        name = module.as_imported(node)
        if node not in skipped and name.partition(".")[0] in _EXAMINED and not _is_known(name):
            # A variable may hide the import: `data` is often both torch.utils.data and a batch.
            is_certain = len(meant := meanings[ast.unparse(node).partition(".")[0]]) == 1 and "" not in meant
            if is_certain:
                yield name if isinstance(node.ctx, ast.Load) else name.rpartition(".")[0], node.lineno
        skipped.add(node.value)


def _is_known(name: str) -> bool:
    dead = dead_prefix(name)
    return bool(dead) and DEAD_NAMES[dead].rule is not rules.UNUSED_IMPORT
