"""A parsed Python file: what its names refer to, and what has been found in it."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from opforge.doctor.files import Source
from opforge.doctor.python.rewrites import Edit, Rewrite
from opforge.doctor.python.syntax import Parsed, attempt, parse
from opforge.doctor.report import Finding, Remedy
from opforge.doctor.rules import Rule

Located = ast.expr | ast.stmt
_CAUGHT = re.compile(r"ImportError|ModuleNotFoundError|AttributeError|\bException\b")
_FEATURE_TEST = re.compile(r"version|hasattr|\bPY[23]|TYPE_CHECKING|available|\bhas_", re.IGNORECASE)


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
    def nodes(self) -> list[ast.AST]:
        return list(ast.walk(self.parsed.tree))

    @cached_property
    def guarded(self) -> set[ast.AST]:
        """Code that its author knew might not work everywhere: under a version test, or with a fallback."""
        return {inner for node in self.nodes if _is_guard(node) for inner in ast.walk(node)}

    @cached_property
    def aliases(self) -> dict[str, str]:
        return {
            local: target
            for node in self.nodes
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


def _is_guard(node: ast.AST) -> bool:
    if isinstance(node, ast.If | ast.IfExp):
        return any(_FEATURE_TEST.search(_word(part)) for part in ast.walk(node.test))
    if isinstance(node, ast.Try) and len(node.body) <= 3:  # a longer body is error handling, not a probe
        return any(not handler.type or _CAUGHT.search(ast.unparse(handler.type)) for handler in node.handlers)
    return False


def _word(node: ast.AST) -> str:
    word = node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""
    return "" if word == "is_available" else word  # torch.cuda.is_available() says nothing about versions


def keywords(call: ast.Call) -> dict[str | None, ast.expr]:
    return {keyword.arg: keyword.value for keyword in call.keywords}


def method(node: ast.AST) -> str:
    """`name` for a call like `x.name(...)`, else ``""``."""
    return node.func.attr if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) else ""
