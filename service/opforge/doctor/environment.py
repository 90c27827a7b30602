"""Asks the user's own Python what a repository lacks there. Nothing of the repository is imported."""

import ast
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from opforge.base.errors import OpforgeError
from opforge.host.pythons import NoAnswer, ask
from opforge.mend import rules
from opforge.mend.findings import Finding
from opforge.mend.python.assignments import assigned_anywhere
from opforge.mend.python.dead_names import DEAD_NAMES
from opforge.mend.python.module import Module, bound_by, imported_names
from opforge.mend.python.names import dead_prefix, excused_among
from opforge.mend.python.project import Project
from opforge.mend.python.python2 import renamed
from opforge.mend.source import Listing, Source
from opforge.tree.snapshot import Kind, Snapshot

_EXAMINED = ("numpy", "scipy", "torch", "torchvision")
_PIP_NAMES = {
    "attr": "attrs",
    "bs4": "beautifulsoup4",
    "Cython": "cython",
    "cv2": "opencv-python",
    "dateutil": "python-dateutil",
    "distutils": "setuptools",
    "git": "GitPython",
    "google": "protobuf",
    "hydra": "hydra-core",
    "mpl_toolkits": "matplotlib",
    "nuscenes": "nuscenes-devkit",
    "OpenGL": "PyOpenGL",
    "PIL": "pillow",
    "pkg_resources": "setuptools<81",
    "pyximport": "cython",
    "pylab": "matplotlib",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "yaml": "PyYAML",
}
# Python 2's standard library. A package of such a name on PyPI is a stranger's.
_NOT_PACKAGES = {*renamed.MODULES, "StringIO", "cStringIO"}
# These fill as libraries are loaded and operators are defined.
_REGISTRIES = ("torch.ops.", "torch.classes.", "torch._ops.ops.")


def ask_python(
    snapshot: Snapshot, python: Path, built_modules: Collection[str]
) -> tuple[list[Finding], dict[str, list[str]]]:
    """The dead names that the doctor's own list lacks; and for each missing package, by pip's name, who imports it."""
    tree = Listing(snapshot)
    own = _OwnModules(tree, built_modules)
    importers: dict[str, set[str]] = defaultdict(set)
    uses: dict[str, list[tuple[Source, int]]] = defaultdict(list)
    for source in tree.sources(Kind.PYTHON):
        with suppress(RecursionError):  # the diagnosis reports it
            for name, line in _names_in_use(Module(source)):
                package = name.removeprefix("import ").partition(".")[0]
                if package and package not in _NOT_PACKAGES and not own.holds(package, source.path):
                    importers[package].add(source.path)
                    if package in _EXAMINED:
                        uses[name].append((source, line))
    try:
        missing, absent = ask(python, "absent", sorted(importers), sorted(uses), with_pythonpath=True)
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
    packages: dict[str, set[str]] = defaultdict(set)
    for package in missing:
        packages[_PIP_NAMES.get(package, package)] |= importers[package]
    return (
        sorted(findings, key=lambda finding: (finding.path, finding.line, finding.detail)),
        {name: sorted(packages[name]) for name in sorted(packages, key=str.lower)},
    )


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


class _OwnModules:
    """Old projects edit sys.path, so a module of the repository may be imported by its bare name from anywhere.

    In doubt a name is taken for the repository's own: to install a stranger's package is worse than to miss one.
    """

    def __init__(self, tree: Listing, built: Collection[str]) -> None:
        self._built = {name.partition(".")[0] for name in built}
        self._files = set(tree.paths[Kind.PYTHON])
        self._places: dict[str, set[PurePosixPath]] = defaultdict(set)
        cython = (path for path in tree.paths[Kind.NATIVE] if path.endswith(".pyx"))
        for path in map(PurePosixPath, [*self._files, *cython]):
            for place in (path.with_suffix(""), *path.parents):
                self._places[place.name.lower()].add(place)

    def holds(self, name: str, importer: str) -> bool:
        """Not so for `import tqdm` in utils/tqdm.py, which wraps the package that it is named after."""
        here = PurePosixPath(importer).with_suffix("")
        places = () if name in _EXAMINED or name in _PIP_NAMES else self._places.get(name.lower(), ())
        return name in self._built or any(
            place != here and not (here.is_relative_to(place) and f"{place.parent}/__init__.py" in self._files)
            for place in places
        )
