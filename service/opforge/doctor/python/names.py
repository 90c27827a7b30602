"""Modules and functions that no longer exist."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from opforge.doctor import rules
from opforge.doctor.python import rewrites
from opforge.doctor.python.guards import guarded
from opforge.doctor.python.module import Module, imported_names
from opforge.doctor.rules import Rule


@dataclass(frozen=True)
class Dead:
    rule: Rule
    advice: str = ""
    synonym: str = ""  # a name that means exactly the same: a builtin, or a dotted name


def _synonyms(rule: Rule, package: str, **names: str) -> dict[str, Dead]:
    return {f"{package}.{old}": Dead(rule, f"use {new}", new) for old, new in names.items()}


def _gone(rule: Rule, package: str, names: str, advice: str) -> dict[str, Dead]:
    return {f"{package}.{name}": Dead(rule, advice) for name in names.split()}


_NUMPY_ALIASES = {
    **dict(float_="float64", unicode_="str_", string_="bytes_", NaN="nan", Inf="inf", infty="inf", round_="round"),  # noqa: C408
    **dict(product="prod", cumproduct="cumprod", alltrue="all", row_stack="vstack", trapz="trapezoid"),  # noqa: C408
}
_ABCS = "Callable Container Hashable Iterable Iterator Mapping MutableMapping MutableSequence Sequence Set Sized"
_TORCH, _OTHER = rules.REMOVED_TORCH, rules.REMOVED_NAME
DEAD_NAMES = {
    "torch.utils.ffi": Dead(rules.FFI),
    "torch.utils.serialization.load_lua": Dead(_TORCH, "convert the file with torch 0.4"),
    "torch.hub._download_url_to_file": Dead(_TORCH, "use download_url_to_file"),
    "torch.utils.model_zoo._download_url_to_file": Dead(_TORCH, "use torch.hub.download_url_to_file"),
    "torch.distributed.deprecated": Dead(_TORCH, "use torch.distributed"),
    "torchvision.models.utils": Dead(_TORCH, "use torch.hub"),
    **_gone(_TORCH, "torch", "legacy _thnn nn._functions", "use torch.nn"),
    **_gone(_TORCH, "torch", "_six", "use the standard library"),
    **_gone(_TORCH, "torch", "rfft irfft ifft", "use torch.fft, which has complex types"),
    **_gone(_TORCH, "torch", "btrifact eig gesv lstsq potrf solve symeig", "use torch.linalg"),
    **_synonyms(_OTHER, "numpy", int="int", float="float", complex="complex", object="object", str="str"),
    **_synonyms(_OTHER, "numpy", **{old: f"numpy.{new}" for old, new in _NUMPY_ALIASES.items()}),
    **_gone(_OTHER, "numpy", "asscalar", "use .item()"),
    **_gone(_OTHER, "numpy", "in1d", "use numpy.isin, which keeps the shape"),
    **_synonyms(_OTHER, "collections", **{name: f"collections.abc.{name}" for name in _ABCS.split()}),
    **_gone(
        _OTHER, "scipy.misc", "imread imsave imresize imrotate toimage", "use Pillow; scipy.misc rescaled to 0-255"
    ),
    "scipy.misc": Dead(rules.UNUSED_IMPORT),
    "apex.amp": Dead(_OTHER, "use torch.amp"),
    "imp": Dead(_OTHER, "use importlib, from Python 3.12 on"),
    "time.clock": Dead(_OTHER, "use time.perf_counter"),
}


def _by_parent() -> dict[str, str]:
    leaves = defaultdict(list)
    for name in DEAD_NAMES:
        *_, parent, leaf = f".{name}".split(".")
        leaves[parent].append(leaf)
    return {parent: rf"(?:{'|'.join(names)})\b" for parent, names in leaves.items()}


_LEAVES = _by_parent()
_IMPORT = re.compile(r"import\s+(?:\([^)]*|(?:\\\r?\n|.)*)")


def _mentions(text: str) -> Iterator[str]:
    """Patterns for the ways in which this file could spell a dead name."""
    imports = "\n".join(text[text.rfind("\n", 0, match.start()) + 1 : match.end()] for match in _IMPORT.finditer(text))
    for parent, leaves in _LEAVES.items():
        if not parent:
            yield from (f"import {leaves}", f"from {leaves}")
        elif parent in imports:
            aliases = re.findall(rf"{parent} as (\w+)", imports)
            yield from (rf"{name}\.{leaves}" for name in {parent, *aliases})
            if f"{parent} import" in imports:
                yield rf"{parent} import (?:\([^)]*?|[^\n]*?)\b{leaves}"
        elif f".{parent}." in text:  # `import torch` brings its submodules along
            yield rf"{parent}\.{leaves}"


def check_names(module: Module) -> None:
    nodes = module.nodes_with(*_mentions(module.source.text))
    excused = guarded(nodes)
    for node in nodes:
        if isinstance(node, ast.Try) and (imports := _dead_either_way(node)) and imports[0] in excused:
            _check_import(module, imports[0])
        elif isinstance(node, ast.Import | ast.ImportFrom) and node not in excused:
            _check_import(module, node)
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load) and node not in excused:
            name = module.resolve(node)
            if (dead := DEAD_NAMES.get(name)) and not _is_imported(module, name):
                module.report(dead.rule, node, _describe(name, dead), _synonym(module, node, dead.synonym))


def _dead_either_way(node: ast.Try) -> list[ast.Import | ast.ImportFrom]:
    """The dead imports of a `try` whose fallbacks are dead too."""
    found = [
        [
            statement
            for statement in branch
            if isinstance(statement, ast.Import | ast.ImportFrom)
            if any(_dead_prefix(loaded) for _, _, loaded in imported_names(statement))
        ]
        for branch in (node.body, *(handler.body for handler in node.handlers))
    ]
    return found[0] if node.handlers and all(found) else []


def _describe(name: str, dead: Dead) -> str:
    return f"{name}: {dead.advice}" if dead.advice else name


def _is_imported(module: Module, name: str) -> bool:
    """Then the import is reported, and its uses are not."""
    imports = (node for node in module.statements if isinstance(node, ast.Import))
    return name == "scipy.misc" or any(alias.name.startswith(name) for node in imports for alias in node.names)


def _synonym(module: Module, node: ast.Attribute, synonym: str) -> rewrites.Rewrite | None:
    if "." in synonym:
        return rewrites.replaced_by(module.code(node.value) + "." + synonym.partition(".")[2])
    rebound = re.search(
        rf"(?:def|class|as|import) {synonym}\b|(?<![\w.:] )(?<![\w.]){synonym} *=[^=]", module.source.text
    )
    return rewrites.replaced_by(synonym) if synonym and not rebound else None


def _check_import(module: Module, node: ast.Import | ast.ImportFrom) -> None:
    found = [(name, DEAD_NAMES[name]) for _, _, loaded in imported_names(node) if (name := _dead_prefix(loaded))]
    if not found:
        return
    name, dead = found[0]
    fix: rewrites.Rewrite | rewrites.Edit | None = None
    if len(found) == len(node.names) and dead.rule is not rules.FFI:
        if _is_unused(module, node):
            fix = _deletion(module, node)
        elif isinstance(node, ast.ImportFrom) and node.module == "collections":
            fix = rewrites.importing_from("collections.abc", {alias.name: alias.name for alias in node.names})
    if fix or dead.rule is not rules.UNUSED_IMPORT:
        module.report(dead.rule, node, _describe(name, dead), fix)


def _dead_prefix(name: str) -> str:
    while name and name not in DEAD_NAMES:
        name = name.rpartition(".")[0]
    return name


def _is_unused(module: Module, node: ast.Import | ast.ImportFrom) -> bool:
    if module.source.path.endswith("__init__.py") or "__all__" in module.source.text or module.error:
        return False
    others = [other for other in module.parsed.tree.body if isinstance(other, ast.Import) and other is not node]
    still_bound = {local for other in others for local, _, loaded in imported_names(other) if not _dead_prefix(loaded)}
    for local, target, loaded in imported_names(node):
        needed = loaded if target != loaded and local in still_bound else target
        if local == "*" or any(module.resolve(use) == needed for use in module.nodes_with(rf"{local}\b")):
            return False
    return True


def _deletion(module: Module, node: ast.stmt) -> rewrites.Edit | None:
    """Removes the lines of a top-level statement, if they hold nothing else but a comment."""
    starts = [*module.source.line_starts, len(module.source.text)]
    start, end = starts[node.lineno - 1], starts[node.end_lineno or node.lineno]
    rest = module.source.text[module.span(node)[1] : end].strip()
    return rewrites.Edit(start, end, None) if not node.col_offset and rest[:1] in ("", "#") else None
