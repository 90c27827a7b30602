"""Rules that are one row of a table: an expression as it was written, and as it is written now.

In a row, a word in capitals stands for any expression, and `*REST` for the remaining arguments. A dotted name matches
however the file has imported it.
"""

import ast
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, TypeVar

from opforge.mend.python.module import Module
from opforge.mend.rules import Rule

Parts = dict[str, ast.expr]
Condition = Callable[[Module, ast.expr], bool]
_PLACEHOLDER = re.compile(r"\b[A-Z]+\b")
# Placeholders, strings, fractions, and the packages before a name.
_SPELLED_FREELY = re.compile(r"""\*?\b[A-Z]+\b|'[^']*'|"[^"]*"|\b\d+[.e][\de+-]*|(?<![\w.])(?:[a-z]\w*\.)+""")
_PRIMARY = ast.Name | ast.Attribute | ast.Call | ast.Subscript | ast.Constant | ast.List | ast.Dict


@dataclass(frozen=True)
class Idiom:
    rule: Rule
    old: str
    new: str | None = None  # None leaves it to a person
    when: Condition = lambda module, node: True

    @cached_property
    def tree(self) -> ast.expr:
        return ast.parse(self.old, mode="eval").body

    @cached_property
    def words(self) -> list[str]:
        """What any file that holds the idiom must spell out, with the outermost attribute first."""
        nodes = list(ast.walk(self.tree))
        attributes = [node.attr for node in nodes if isinstance(node, ast.Attribute)]
        return attributes + [node.id for node in nodes if isinstance(node, ast.Name) and not node.id.isupper()]

    @cached_property
    def imported(self) -> list[str]:
        """The words that `from ... import ... as` can rename."""
        return re.findall(r"(?<![\w.])(?:[a-z]\w*\.)+(\w+)", self.old)

    @cached_property
    def trace(self) -> str:
        """A search for the longest stretch of the row that has one spelling, unless an import renames a word of it."""
        stretches = _SPELLED_FREELY.split(self.old)
        return r"\s*".join(map(re.escape, re.findall(r"\w+|\S", max(stretches, key=len))))


Row = TypeVar("Row", bound=Idiom)


@dataclass(frozen=True)
class Match(Generic[Row]):
    module: Module
    idiom: Row
    node: ast.expr
    parts: Parts

    def written(self, template: str | None) -> str | None:
        return template and _written(self.module, template, self.parts)


def check_patterns(module: Module, idioms: Sequence[Idiom]) -> None:
    for found in matches(module, idioms):
        module.report(found.idiom.rule, found.node, fix=found.written(found.idiom.new))


def matches(module: Module, idioms: Sequence[Row]) -> Iterator[Match[Row]]:
    """Each expression that a row matches. The first such row has it."""
    text = module.source.text
    possible = [idiom for idiom in idioms if module.words.issuperset(idiom.words)]
    leaves = {leaf for idiom in possible for leaf in idiom.imported}
    renamed = {rf"\b{local}\b" for leaf in leaves for local in re.findall(rf"{leaf}(?<![\w.]{leaf}) +as +(\w+)", text)}
    for node in module.nodes_with(*{idiom.trace for idiom in possible}, *renamed):
        if not isinstance(node, ast.expr):
            continue
        for idiom in possible:
            parts: Parts = {}
            if _matches(module, idiom.tree, node, parts) and idiom.when(module, node):
                yield Match(module, idiom, node, parts)
                break


def _matches(module: Module, pattern: object, node: object, parts: Parts) -> bool:
    if isinstance(pattern, ast.Name) and pattern.id.isupper():
        if isinstance(node, ast.expr) and not isinstance(node, ast.Starred):
            parts[pattern.id] = node
        return pattern.id in parts
    if isinstance(pattern, ast.Attribute) and re.fullmatch(r"[a-z][\w.]*", name := ast.unparse(pattern)):
        return isinstance(node, ast.expr) and module.resolve(node) == name
    if type(pattern) is not type(node) or (isinstance(pattern, ast.Name) and _is_hidden(module, pattern, node)):
        return False
    if isinstance(pattern, ast.Call) and isinstance(node, ast.Call) and ast.unparse(pattern).endswith("*REST)"):
        given = len(pattern.args) - 1
        return _matches(module, [pattern.func, *pattern.args[:given]], [node.func, *node.args[:given]], parts)
    if isinstance(pattern, list) and isinstance(node, list):
        pairs = zip(pattern, node, strict=False)
        return len(pattern) == len(node) and all(_matches(module, *pair, parts) for pair in pairs)
    if isinstance(pattern, ast.AST):
        return all(_matches(module, value, getattr(node, name), parts) for name, value in ast.iter_fields(pattern))
    return pattern == node


def _is_hidden(module: Module, builtin: ast.Name, node: object) -> bool:
    return isinstance(node, ast.Name) and node.id == builtin.id and bool(module.bindings(node))


def _written(module: Module, template: str, parts: Parts) -> str | None:
    """None if the file has no name for the package that the template uses."""
    if package := re.search(r"(?<![\w.])(numpy|torch|yaml)\.", template):
        spelled = next((local for local, target in module.aliases.items() if target == package[1]), None)
        if not spelled:
            return None
        template = template.replace(package[0], f"{spelled}.")

    def part(match: re.Match[str]) -> str:
        if not (value := parts.get(match[0])):
            return match[0]
        is_argument = template[: match.start()].endswith(("(", "[")) and template[match.end() :][:1] in (")", "]", ",")
        code = module.code(value)
        is_bare = isinstance(value, _PRIMARY) and "\n" not in code
        return code if is_bare or (is_argument and not isinstance(value, ast.Yield)) else f"({code})"

    return _PLACEHOLDER.sub(part, template)
