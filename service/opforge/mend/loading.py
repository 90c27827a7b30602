"""How a project's files are loaded. That decides which of them must import the code that keeps old results, and how."""

import ast
import posixpath
import re
import sys
from collections.abc import Collection, Mapping
from functools import cached_property

from opforge.mend import opening
from opforge.mend.changes import CHANGES
from opforge.mend.python.module import Module, imported_names
from opforge.mend.python.python2.imports import names_loaded
from opforge.mend.python.results.calls import PACKAGES
from opforge.mend.source import Source, folder_of
from opforge.project.age.kept import ADDED_FOLDER

_NOT_ITS_OWN = {*sys.stdlib_module_names, *PACKAGES, "numpy"}
_GUARDED = {"*", *(name for change in CHANGES.values() for _, name in change.touched)}
_OF_A_TEST_RUNNER = re.compile(r"(?:^|/)(?:test_\w*|\w*_test|conftest|__main__)\.py$")
_DOES_SOMETHING = re.compile(r"(?m)^(?:for |while |with |[\w.]+\()")


class Loading:
    def __init__(self, sources: Mapping[str, Source], editable: Collection[str], *, installed: bool) -> None:
        """An `installed` tree is imported only from its top."""
        self._sources, self._editable, self._installed = sources, editable, installed

    def opener(self, path: str) -> str | None:
        """An `__init__.py` that runs before this file, in every way in which the project loads it."""
        if self._may_run_alone(path):
            return None
        parts = path.removesuffix(".py").removesuffix("/__init__").split("/")
        starts = (i for i, part in enumerate(parts) if {part, "/".join(["", *parts[: i + 1]])} & self._imported_first)
        start = max(starts, default=0)
        packages = ("/".join([*parts[:count], "__init__.py"]) for count in range(start + 1, len(parts) + 1))
        return next((x for x in packages if x in self._editable and x not in self._run_by_the_build), None)

    @cached_property
    def _loaded(self) -> dict[str, set[str]]:
        return {path: names_loaded(source.text) for path, source in self._sources.items()}

    @cached_property
    def _imported_first(self) -> set[str]:
        """The names with which imports begin, as old projects put any folder on sys.path. Of a neighbour, its path."""
        modules = {re.sub(r"(?:/__init__)?\.py$", "", path) for path in self._sources}
        firsts = {(folder_of(path), x.partition(".")[0]) for path, names in self._loaded.items() for x in names}
        own = ((folder, name) for folder, name in firsts if name not in _NOT_ITS_OWN and not self._installed)
        return {f"/{folder}{name}" if folder + name in modules else name for folder, name in own}

    @cached_property
    def _imported(self) -> set[str]:
        return {part for names in self._loaded.values() for name in names for part in name.split(".")}

    @cached_property
    def _run_by_the_build(self) -> set[str]:
        """A setup.py may run the text of a package's `__init__.py` for its version, and no import works there."""
        scripts = [x for path, x in self._sources.items() if path.endswith("setup.py") and "__init__" in x.text]
        homes = {folder_of(script.path) for script in scripts if re.search(r"exec(?:file)?\(|run_path\(", script.text)}
        return {path for path in self._editable if folder_of(posixpath.dirname(path)).removesuffix("src/") in homes}

    def _may_run_alone(self, path: str) -> bool:
        text, stem = self._sources[path].text, posixpath.basename(path).removesuffix(".py")
        if stem == "__init__" or re.search(r"(?m)^from \.", text):
            return False
        is_a_script = "__main__" in text or (stem not in self._imported and _DOES_SOMETHING.search(text))
        return bool(is_a_script or _OF_A_TEST_RUNNER.search(path))

    def plain_import(self, module: Module, added: str) -> tuple[str, ast.stmt | None] | None:
        """The package from which the file can surely import `added`, and the first statement before which it can."""
        path, home = module.source.path, folder_of(added).removesuffix(f"{ADDED_FOLDER}/")
        is_inside = bool(home) and self.opener(path) == f"{home}__init__.py"
        relative = "." * path.removeprefix(home).count("/") + f".{ADDED_FOLDER}"
        for statement in () if is_inside and path == f"{home}__init__.py" else module.parsed.tree.body:
            names = imported_names(statement) if isinstance(statement, ast.Import | ast.ImportFrom) else ()
            if not statement.col_offset and any(self._shows_the_way(name, home) for _, _, name in names):
                return f"{posixpath.basename(home[:-1])}.{ADDED_FOLDER}".lstrip("."), statement
            if _needs_the_guards(module, statement):
                break
        return (relative, None) if is_inside else None

    def _shows_the_way(self, name: str, home: str) -> bool:
        """Whether that import works only if the package `home` can be imported, or without one, the top's modules."""
        first, *others = name.split(".")
        if home:
            return first == posixpath.basename(home[:-1]) and self._places(first) == {home[:-1]}
        files = ("/".join([first, *others[:count]]) + end for count in (0, 1, 2) for end in (".py", "/__init__.py"))
        return first not in _NOT_ITS_OWN and self._places(first) == {first} and any(x in self._sources for x in files)

    def _places(self, name: str) -> set[str]:
        """The modules and folders that an import of this name could mean. One in a package is too far from sys.path."""
        found = (re.match(rf"(.*/)?{re.escape(name)}(?=/|\.py$)", x) for x in self._sources if name and name in x)
        return {x[0] for x in found if x and not (x[1] and f"{x[1]}__init__.py" in self._sources)}


def _needs_the_guards(module: Module, statement: ast.stmt) -> bool:
    """Whether they must be there before it runs. A function that was imported earlier would have none."""
    if isinstance(statement, ast.Import):
        return False
    if isinstance(statement, ast.ImportFrom):
        is_torchs = (statement.module or "").partition(".")[0] in PACKAGES
        return is_torchs and any(alias.name in _GUARDED for alias in statement.names)
    watched = {local for local, target in module.aliases.items() if target.partition(".")[0] in PACKAGES}
    return not {opening.NAME, *PACKAGES, *watched}.isdisjoint(re.findall(r"\w+", module.code(statement)))
