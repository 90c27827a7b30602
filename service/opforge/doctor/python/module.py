"""A parsed Python file: what its names refer to, and what has been found in it."""

import ast
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from opforge.doctor.files import Source
from opforge.doctor.python.rewrites import Edit, Rewrite
from opforge.doctor.python.syntax import Parsed, attempt, parse
from opforge.doctor.report import Finding, Remedy
from opforge.doctor.rules import Rule

Located = ast.expr | ast.stmt


@dataclass
class Module:
    """Parsing is put off until a check asks for it: most files of a large repository are never parsed."""

    source: Source
    findings: list[Finding] = field(default_factory=list)
    edits: list[Edit] = field(default_factory=list)
    editable: bool = True

    @cached_property
    def parsed(self) -> Parsed:
        return parse(self.source.text)

    @property
    def error(self) -> str | None:
        return self.parsed.error if "parsed" in vars(self) else None

    @cached_property
    def statements(self) -> list[ast.AST]:
        """At every depth."""
        found: list[ast.AST] = [self.parsed.tree]
        for node in found:
            for block in ("body", "orelse", "finalbody", "handlers", "cases"):
                found += getattr(node, block, ())
        return found

    def nodes_with(self, *patterns: str) -> list[ast.AST]:
        """The nodes on the lines where a pattern ends, and those around them. Without a match, nothing is parsed."""
        ends = (match.end() for pattern in patterns for match in re.finditer(pattern, self.source.text))
        lines = sorted(self.source.line_at(end - 1) for end in ends)
        found: list[ast.AST] = [self.parsed.tree] if lines else []
        for node in found:
            found += (child for child in children(node) if _spans_any(child, lines))
        return found

    @cached_property
    def aliases(self) -> dict[str, str]:
        return {
            local: target
            for node in self.statements
            if isinstance(node, ast.Import | ast.ImportFrom)
            for local, target, _ in imported_names(node)
        }

    def resolve(self, node: ast.AST) -> str:
        """The dotted name that an expression refers to, such as `numpy.unique` for `np.unique`; or ``""``."""
        if isinstance(node, ast.Attribute):
            return f"{parent}.{node.attr}" if (parent := self.resolve(node.value)) else ""
        return self.aliases.get(node.id, "") if isinstance(node, ast.Name) else ""

    def span(self, node: Located) -> tuple[int, int]:
        start = self._offset(node.lineno, node.col_offset)
        return start, self._offset(node.end_lineno or node.lineno, node.end_col_offset or 0)

    def _offset(self, line: int, column: int) -> int:
        start = self.source.line_starts[line - 1]
        return start + len(self.parsed.text[start : start + column].encode()[:column].decode(errors="ignore"))

    def code(self, node: Located) -> str:
        return self.source.text[slice(*self.span(node))]

    def report(self, rule: Rule, node: Located, detail: str = "", fix: Rewrite | Edit | None = None) -> None:
        remedy = Remedy.PERSON
        if fix and self.editable and self._is_where_it_says(node):
            self.edits.append(fix if isinstance(fix, Edit) else Edit(*self.span(node), fix, isinstance(node, ast.stmt)))
            remedy = Remedy.PATCH
        self.findings.append(self.source.finding(rule, node.lineno, detail or self.code(node), remedy))

    def _is_where_it_says(self, node: Located) -> bool:
        """Before Python 3.12, positions inside f-strings can be wrong."""
        code = self.parsed.text[slice(*self.span(node))]
        again = attempt(code if isinstance(node, ast.stmt) else f"({code})")
        return isinstance(again, ast.Module) and ast.unparse(again) == ast.unparse(node)


def imported_names(node: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, str, str]]:
    """For each name: the variable that it binds, what that variable is, and all that the statement loads."""
    for alias in node.names:
        if isinstance(node, ast.ImportFrom):
            full = "." * node.level + ".".join(filter(None, [node.module, alias.name]))
            yield alias.asname or alias.name, full, full
        else:
            top = alias.name.partition(".")[0]
            yield alias.asname or top, alias.name if alias.asname else top, alias.name


def children(node: ast.AST) -> list[ast.AST]:
    """Like ast.iter_child_nodes, without operators and contexts, in half the time."""
    found: list[ast.AST] = []
    for name in node._fields:
        value = getattr(node, name)
        if type(value) is list:
            found += [item for item in value if isinstance(item, ast.AST) and item._fields]
        elif isinstance(value, ast.AST) and value._fields:
            found.append(value)
    return found


def _spans_any(node: ast.AST, lines: list[int]) -> bool:
    if not isinstance(node, Located):
        return True
    first = (getattr(node, "decorator_list", None) or [node])[0].lineno
    return bisect_left(lines, first) < bisect_right(lines, node.end_lineno or first)


def keywords(call: ast.Call) -> dict[str | None, ast.expr]:
    return {keyword.arg: keyword.value for keyword in call.keywords}


def method(node: ast.AST) -> str:
    """`name` for a call like `x.name(...)`, else ``""``."""
    return node.func.attr if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) else ""
