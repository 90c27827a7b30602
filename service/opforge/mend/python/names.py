"""Finds the uses of dead names, and writes their synonyms in their place."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator

from opforge.mend import rules
from opforge.mend.python.assignments import assigned
from opforge.mend.python.dead_names import DEAD_NAMES, Dead
from opforge.mend.python.guards import guarded, skippable
from opforge.mend.python.module import Module, imported_names
from opforge.mend.python.rewrites import Edit

Import = ast.Import | ast.ImportFrom
_DOTTED = re.compile(r"[A-Za-z]\w*(?:\.\w+)+")


def _by_parent() -> dict[str, list[str]]:
    leaves = defaultdict(list)
    for name in DEAD_NAMES:
        *_, parent, leaf = f".{name}".split(".")
        leaves[parent].append(leaf)
    return leaves


_LEAVES = _by_parent()
_IMPORT = re.compile(r"import\s+(?:\([^)]*|(?:\\\r?\n|.)*)")


def _mentions(module: Module) -> Iterator[str]:
    """Patterns for the ways in which this file could spell a dead name."""
    text = module.source.text
    imports = "\n".join(text[text.rfind("\n", 0, match.start()) + 1 : match.end()] for match in _IMPORT.finditer(text))
    for parent, names in _LEAVES.items():
        if not (present := sorted(module.words.intersection(names))):
            continue
        leaves = rf"(?:{'|'.join(present)})\b"
        if not parent:
            yield from (rf"import (?:[\w., ]*, *)?{leaves}", f"from {leaves}")
        elif parent in imports:
            aliases = re.findall(rf"{parent} as (\w+)", imports)
            yield from (rf"{name}\.{leaves}" for name in {parent, *aliases})
            if f"{parent} import" in imports:
                yield rf"{parent} import (?:\([^)]*?|[^\n]*?)\b{leaves}"
        elif parent in module.words:  # `import torch` brings its submodules along
            yield rf"{parent}(?<=\.{parent})\.{leaves}"


def check_names(module: Module) -> None:
    nodes = module.nodes_with(*_mentions(module))
    excused = excused_among(module, nodes)
    dead_either_way = {
        imports[0] for node in nodes if isinstance(node, ast.Try) and (imports := _dead_either_way(node))
    }
    for node in nodes:
        if node in excused and node not in dead_either_way:
            continue
        if isinstance(node, Import):
            _check_import(module, node)
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load):
            name = module.resolve(node)
            if (dead := DEAD_NAMES.get(name)) and not _is_imported(module, name) and not _is_supplied(module, name):
                module.report(dead.rule, node, _describe(name, dead), *_in_place(module, node, dead.synonym))
                excused.add(node.value)


def excused_among(module: Module, nodes: list[ast.AST]) -> set[ast.AST]:
    """What is guarded, also by a test of a variable that holds a version."""
    excused = guarded(nodes)
    if module.age.torch.reasons and module.age.is_today:  # its authors would have noticed, if these tests ran
        excused |= skippable(nodes)
    if nodes and (versions := module.version_variables):
        for node in nodes:
            if isinstance(node, ast.If) and versions & set(re.findall(r"\w+", module.code(node.test))):
                excused.update(inner for statement in node.body + node.orelse for inner in ast.walk(statement))
    return excused


def unguarded(module: Module, *patterns: str) -> list[ast.AST]:
    nodes = module.nodes_with(*patterns)
    excused = excused_among(module, nodes)
    return [node for node in nodes if node not in excused]


def _dead_either_way(node: ast.Try) -> list[Import]:
    """The dead imports of a `try` whose fallbacks are dead too."""
    found = [
        [
            statement
            for statement in branch
            if isinstance(statement, Import)
            if any(dead_prefix(loaded) for _, _, loaded in imported_names(statement))
        ]
        for branch in (node.body, *(handler.body for handler in node.handlers))
    ]
    return found[0] if node.handlers and all(found) else []


def _describe(name: str, dead: Dead) -> str:
    return f"{name}: {dead.advice}" if dead.advice else name


def _is_supplied(module: Module, name: str) -> bool:
    """Whether the repository has a meaning of its own for a dead name. One that is the synonym changes nothing."""
    if module.project.hides(name.partition(".")[0], module.source.path):
        return True
    parents = [".".join(name.split(".")[:count]) for count in range(2, name.count(".") + 1)]
    values = [value for each in (*filter(DEAD_NAMES.get, parents), name) for value in assigned(module, each)]
    synonym = DEAD_NAMES[name].synonym
    return bool(set(values) - {"", synonym} if synonym else values)


def _is_imported(module: Module, name: str) -> bool:
    """Then the import is reported, and its uses are not."""
    imports = (node for node in module.statements if isinstance(node, ast.Import))
    return DEAD_NAMES[name].rule is rules.UNUSED_IMPORT or any(
        alias.name.startswith(name) for node in imports for alias in node.names
    )


def _in_place(module: Module, node: ast.Attribute, synonym: str) -> tuple[str | None, str]:
    """The synonym as this file would spell it, and the module that it must import for that."""
    owner: ast.expr = node
    while isinstance(owner, ast.Attribute):
        owner = owner.value
        home = module.resolve(owner)
        # A submodule of the owner may not have been imported, unless it is the one in use.
        if synonym.rpartition(".")[0] == home or (home == "collections" and synonym.startswith("collections.")):
            return module.code(owner) + synonym.removeprefix(home), ""
    if _DOTTED.fullmatch(synonym):
        return synonym, synonym if synonym == "collections.abc" else synonym.rpartition(".")[0]
    return _expression(module, synonym)


def _expression(module: Module, synonym: str) -> tuple[str | None, str]:
    if not synonym or any(map(module.binds, re.findall(r"\b(?:bytes|complex|float|int|object|str)\b", synonym))):
        return None, ""
    return synonym, "sys" if "sys." in synonym else ""


def _check_import(module: Module, node: Import) -> None:
    found = [name for _, _, loaded in imported_names(node) if (name := dead_prefix(loaded))]
    if not found or any(_is_supplied(module, name) for name in found):
        return
    found.sort(key=lambda name: DEAD_NAMES[name].rule is rules.UNUSED_IMPORT)  # that one must not hide a blocker
    dead = DEAD_NAMES[found[0]]
    fix = None if dead.rule is rules.FFI else _new_import(module, node)
    if fix or dead.rule is not rules.UNUSED_IMPORT:
        module.report(dead.rule, node, _describe(found[0], dead), fix)


def _new_import(module: Module, node: Import) -> Edit | None:
    """Keeps the live names, drops the dead ones that are unused, and binds the others to their synonyms."""
    if (margin := module.margin(node)) is None:
        return None
    live: list[ast.alias] = []
    statements: list[str] = []
    for alias, (local, target, loaded) in zip(node.names, imported_names(node), strict=True):
        if not (name := dead_prefix(loaded)):
            live.append(alias)
        elif not _is_unused(module, node, local, target, loaded):
            synonym = DEAD_NAMES[name].synonym
            if local == "*" or target != loaded or not synonym or (name != loaded and not _DOTTED.fullmatch(synonym)):
                return None
            if not (binding := _binding(module, local, synonym + loaded.removeprefix(name))):
                return None
            statements += binding
    if live:
        kept = ast.ImportFrom(node.module, live, node.level) if isinstance(node, ast.ImportFrom) else ast.Import(live)
        statements.insert(0, ast.unparse(kept))
    if statements:
        return Edit(*module.span(node), module.with_line_ends(f"\n{margin}".join(statements)))
    starts = [*module.source.line_starts, len(module.source.text)]
    return None if margin else Edit(starts[node.lineno - 1], starts[node.end_lineno or node.lineno], "")


def _binding(module: Module, local: str, synonym: str) -> list[str]:
    if _DOTTED.fullmatch(synonym):
        home, _, name = synonym.rpartition(".")
        return [f"from {home} import {name}" + (f" as {local}" if local != name else "")]
    expression, imports = _expression(module, synonym)
    return [f"import {imports}"] * bool(imports) + [f"{local} = {expression}"] if expression else []


def dead_prefix(name: str) -> str:
    while name and name not in DEAD_NAMES:
        name = name.rpartition(".")[0]
    return name


def _is_unused(module: Module, node: Import, local: str, target: str, loaded: str) -> bool:
    """A use that the patch replaces does not count."""
    if module.source.path.endswith("__init__.py") or "__all__" in module.source.text or module.error or local == "*":
        return False
    stem = re.escape(module.source.path.removesuffix(".py").rpartition("/")[2])
    is_passed_on = module.occurs(rf"{stem}(?: +import +(?:\*|(?:\([^)]*?|.*?)\b{local}\b)|\.{local}\b)")
    if local not in module.aliases or (is_passed_on and DEAD_NAMES[dead_prefix(loaded)].synonym):
        return False
    if isinstance(node, ast.ImportFrom) and _DOTTED.fullmatch(DEAD_NAMES[dead_prefix(loaded)].synonym):
        return False  # another file may import it from here, and to keep it costs nothing
    others = [other for other in module.parsed.tree.body if isinstance(other, ast.Import) and other is not node]
    still_bound = {name for other in others for name, _, full in imported_names(other) if not dead_prefix(full)}
    needed = loaded if target != loaded and local in still_bound else target
    uses = module.nodes_with(rf"{local}\b")
    excused = excused_among(module, uses)
    replaced = {
        inner
        for use in uses
        if isinstance(use, ast.Attribute) and isinstance(use.ctx, ast.Load) and use not in excused
        if isinstance(node, ast.Import) and (dead := DEAD_NAMES.get(module.resolve(use)))
        if _in_place(module, use, dead.synonym)[0] and not _is_supplied(module, module.resolve(use))
        for inner in ast.walk(use)
    }
    return not any(module.as_imported(use) == needed for use in uses if use not in replaced)
