"""Inside a package, Python 2 looked for a module beside the importing file first."""

import ast
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import cached_property

from opforge.mend.python.python2.editor import Editor, Piece
from opforge.mend.python.python2.grammar import has_future
from opforge.mend.source import Source, folder_of

Import = ast.Import | ast.ImportFrom
_IMPORT = re.compile(r"(?m)^[ \t]*(?:from[ \t]+([\w.]+)[ \t]+import[ \t]+(\([^)]*|.*)|import[ \t]+([^#\r\n]*))")
_BUILDS = re.compile(r"Extension\(|create_extension\(")


def names_loaded(text: str) -> set[str]:
    """The dotted names that a file may load, as a search of its text shows them."""
    found = set()
    for parent, members, plain in _IMPORT.findall(text):
        found |= {f"{parent.rstrip('.')}.{x}" for x in re.findall(r"[\w*]+", members)}
        found |= {each.split()[0] for each in plain.split(",") if each.strip()}
    return found


class Layout:
    """How the project's files are loaded. One that runs as a script, or from sys.path, cannot import relatively."""

    def __init__(self, sources: Mapping[str, Source], others: Collection[str]) -> None:
        """`others` are the paths of its Cython sources."""
        self._sources = sources
        self._modules = {re.sub(r"(?:/__init__)?\.pyx?$", "", path) for path in (*sources, *others)}
        self._found_first = self._modules | {posixpath.dirname(path) for path in sources}

    def is_beside(self, name: str, importer: str) -> bool:
        folder = folder_of(importer)
        if f"{folder}__init__.py" not in self._sources:
            return False
        if importer == f"{folder}{name}.py":  # it got itself. One that takes something from it has meant another
            return not re.search(rf"\b{re.escape(name)}(?:\.\w| +as\b| +import\b)", self._sources[importer].text)
        return folder + name in self._modules or self._is_built_in(folder, name)

    def _is_built_in(self, folder: str, name: str) -> bool:
        package = re.escape(posixpath.basename(folder.rstrip("/")))
        for path, source in self._builders.items():
            spelled = rf"(?:[\w.]*\.)?{package}\.{name}" + f"|{name}" * (folder_of(path) == folder)
            if re.search(rf"""[eE]xtension\(\s*(?:name *= *)?["'](?:{spelled})[."']""", source.text):
                return True
        return False

    @cached_property
    def _builders(self) -> dict[str, Source]:
        return {path: source for path, source in self._sources.items() if _BUILDS.search(source.text)}

    @cached_property
    def _imports(self) -> dict[str, set[str]]:
        """For each file, the dotted names that it may load."""
        return {path: names_loaded(source.text) for path, source in self._sources.items()}

    def is_in_a_package(self, path: str) -> bool:
        """Whether anything imports its folder. An `__init__.py` beside a project's scripts is never used."""
        name = posixpath.basename(posixpath.dirname(path))
        return bool(name) and any(re.search(rf"\b{re.escape(name)}\b", x.text) for x in self._outside(folder_of(path)))

    def _outside(self, folder: str) -> list[Source]:
        others = [source for path, source in self._sources.items() if not path.startswith(folder)]
        return others or [*self._sources.values()]

    def may_be_top_level(self, path: str) -> bool:
        return path in self._top_level

    @cached_property
    def _top_level(self) -> set[str]:
        """Scripts, what is imported by its bare name from another folder, and all that those import beside them."""
        named = {part for names in self._imports.values() for name in names for part in name.split(".")}
        bare: dict[str, set[str]] = defaultdict(set)
        for importer, names in self._imports.items():
            for first in (name.partition(".")[0] for name in names):
                if not self.is_beside(first, importer) and not {first, folder_of(importer) + first} & self._found_first:
                    bare[first].add(folder_of(importer))
        found = [
            path
            for path, source in self._sources.items()
            if (stem := posixpath.basename(path).removesuffix(".py")) != "__init__"
            if not re.search(r"(?m)^from +\.", source.text)
            if "__main__" in source.text or stem not in named or bare[stem] - {folder_of(path)}
        ]
        for path in found:
            beside = (f"{folder_of(path)}{name.partition('.')[0]}.py" for name in self._imports.get(path, ()))
            found += {other for other in beside if other in self._sources and other not in found}
        return set(found)


def convert_imports(editor: Editor, layout: Layout) -> None:
    module, path = editor.module, editor.module.source.path
    statements: list[Import] = [*editor.each(ast.Import), *editor.each(ast.ImportFrom)]
    found = {x: new for x in statements if (new := _relative(x, layout, path)) and not _has_been_converted(editor, x)}
    if not found or has_future(module.source.text, "absolute_import") or not layout.is_in_a_package(path):
        return
    if layout.may_be_top_level(path):
        for run in _runs(editor, found):
            _serve_both(editor, run, found)
        return
    for node, relative in found.items():
        if isinstance(node, ast.ImportFrom):
            relative = [re.sub(r"from\s+", r"\g<0>.", module.code(node), count=1)]
        margin = module.margin(node)
        editor.change(node, editor.replaced(node, ("; " if margin is None else f"\n{margin}").join(relative)))


def _runs(editor: Editor, statements: Collection[Import]) -> list[list[Import]]:
    """Those that follow each other with only a line end between them."""
    module = editor.module
    runs: list[list[Import]] = []
    for node in sorted(statements, key=module.span):
        between = module.source.text[module.span(runs[-1][-1])[1] : module.span(node)[0]] if runs else "none"
        if between.strip() or module.margin(node) != module.margin(runs[-1][-1]):
            runs.append([])
        runs[-1].append(node)
    return runs


def _serve_both(editor: Editor, run: list[Import], relative: Mapping[Import, list[str]]) -> None:
    module = editor.module
    if (margin := module.margin(run[0])) is None:
        return editor.refuse(run[0], "put this import on a line of its own")
    step = "\t" if re.search(r"(?m)^\t", module.source.text) else "    "
    inside, outside = [step + line for node in run for line in relative[node]], [step + ast.unparse(x) for x in run]
    text = f"\n{margin}".join(["if __package__:", *inside, "else:", *outside])
    editor.change(run[0], [Piece(module.span(run[0])[0], module.span(run[-1])[1], text)])


def _has_been_converted(editor: Editor, node: ast.stmt) -> bool:
    return isinstance(parent := editor.parents[node], ast.If) and "__package__" in ast.unparse(parent.test)


def _relative(node: Import, layout: Layout, path: str) -> list[str]:
    """The statements that do what it did inside a package. None, if it still does."""
    if isinstance(node, ast.ImportFrom):
        is_beside = not node.level and layout.is_beside((node.module or "").partition(".")[0], path)
        return [ast.unparse(ast.ImportFrom(node.module, node.names, 1))] if is_beside else []
    beside = [alias for alias in node.names if layout.is_beside(alias.name.partition(".")[0], path)]
    others = [alias for alias in node.names if alias not in beside]
    return [*([ast.unparse(ast.Import(others))] if others else []), *map(_from_here, beside)] if beside else []


def _from_here(alias: ast.alias) -> str:
    parent, _, name = alias.name.rpartition(".")
    if parent and not alias.asname:
        return f'{parent.partition(".")[0]} = __import__("{alias.name}", globals(), level=1)'
    return f"from .{parent} import {name}" + (f" as {alias.asname}" if alias.asname else "")
