"""A parsed Python file: what its names refer to, and what has been found in it."""

import ast
import re
import sys
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile

from opforge.mend import opening
from opforge.mend.findings import Finding, Remedy
from opforge.mend.python.project import Project
from opforge.mend.python.rewrites import Edit, Rewrite, apply_edits
from opforge.mend.python.stand_ins import STAND_INS, needed_by
from opforge.mend.python.syntax import Parsed, attempt, parse
from opforge.mend.rules import Rule
from opforge.mend.source import Source
from opforge.project.age import Age

Located = ast.expr | ast.stmt
Binder = ast.expr | ast.stmt | ast.arg | ast.alias | ast.ExceptHandler
_SCOPES = (
    *(ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef),
    *(ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp),
)
_BINDING = {ast.Name, ast.arg, ast.alias, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.ExceptHandler}
_REST_OF_LINE = re.compile(r"[ \t]*(?:[#\r\n]|\Z)")
_ONLY_WORDS = re.sub(rb"\W", b" ", bytes(range(256)))
_FEW_NAMES = 6
"""For more than these, one walk through the file costs less than a search for each."""


@dataclass(eq=False)
class Module:
    """Parsing is put off until a check asks for it: most files of a large repository are never parsed."""

    source: Source
    project: Project = field(default_factory=Project)
    findings: list[Finding] = field(default_factory=list)
    edits: list[Edit] = field(default_factory=list)
    editable: bool = True
    needs: set[str] = field(default_factory=set)  # the changes that only the code which is added can keep
    _definitions: dict[str, int] = field(default_factory=dict)  # code that the edits need, and the first line that does
    _bound: dict[str, list[Binder]] = field(default_factory=dict)
    _around: dict[int, list[ast.AST]] = field(default_factory=dict)
    _binders: dict[str, dict[ast.AST, list[Binder]]] = field(default_factory=dict)  # by name and scope

    @property
    def age(self) -> Age:
        """What this file was written for."""
        return self.project.age.for_file(self.source.path)

    @property
    def may_be_opened(self) -> bool:
        """With the lines that keep old results. Not a file that the user has added, nor a script that only builds."""
        return self.source.path not in self.project.age.newer and self.source.path.rpartition("/")[2] != "setup.py"

    @cached_property
    def parsed(self) -> Parsed:
        return parse(opening.blanked(self.source.text))

    @property
    def error(self) -> str | None:
        return self.parsed.error if "parsed" in vars(self) else None

    @cached_property
    def words(self) -> frozenset[str]:
        """To look a name up here costs much less than to search for it. Only ASCII counts."""
        return frozenset(self.source.text.encode(errors="replace").translate(_ONLY_WORDS).decode().split())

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
        return self._nodes_on(sorted(self.source.line_at(end - 1) for end in ends))

    def nodes_around(self, node: Binder) -> list[ast.AST]:
        if node.lineno not in self._around:
            self._around[node.lineno] = self._nodes_on([node.lineno])
        return self._around[node.lineno]

    def _nodes_on(self, lines: list[int]) -> list[ast.AST]:
        found: list[ast.AST] = [self.parsed.tree] if lines else []
        for node in found:
            for child, first, last in _extents(node):
                if (index := bisect_left(lines, first)) < len(lines) and lines[index] <= last:
                    found.append(child)
        return found

    @cached_property
    def aliases(self) -> dict[str, str]:
        """What each imported name means. One that is imported from two places, as in a fallback, is left out."""
        imports = (node for node in self.statements if isinstance(node, ast.Import | ast.ImportFrom))
        pairs = {(local, target) for node in imports for local, target, _ in imported_names(node)}
        counts = Counter(local for local, _ in pairs)
        return {local: target for local, target in sorted(pairs) if counts[local] == 1}

    @cached_property
    def packages(self) -> set[str]:
        """Those from which it imports. A relative import gives ``""``."""
        imports = (node for node in self.statements if isinstance(node, ast.Import | ast.ImportFrom))
        return {loaded.partition(".")[0] for node in imports for _, _, loaded in imported_names(node)}

    @cached_property
    def version_variables(self) -> set[str]:
        lines = self.source.text.splitlines() if "__version__" in self.words else ()
        return {x for line in lines if "__version__" in line for x in re.findall(r"(\w+) *=[^=]*__version__", line)}

    @cached_property
    def definitions_at_top(self) -> dict[str | None, ast.FunctionDef | ast.Assign]:
        body = self.parsed.tree.body
        assigned = {bound_by(x.targets[0]): x for x in body if isinstance(x, ast.Assign) and len(x.targets) == 1}
        return {**assigned, **{node.name: node for node in body if isinstance(node, ast.FunctionDef)}}

    def as_imported(self, node: ast.AST) -> str:
        """The dotted name that the imports make of an expression, such as `numpy.unique` of `np.unique`; or ``""``."""
        if isinstance(node, ast.Attribute):
            return f"{parent}.{node.attr}" if (parent := self.as_imported(node.value)) else ""
        return self.aliases.get(node.id, "") if isinstance(node, ast.Name) else ""

    def resolve(self, node: ast.AST) -> str:
        """The same, unless a variable or a module of the repository may stand in the import's place."""
        name = self.as_imported(node)
        while isinstance(node, ast.Attribute):
            node = node.value
        if not (name and isinstance(node, ast.Name)) or self.project.hides(name.partition(".")[0], self.source.path):
            return ""
        return "" if self._is_rebound(node) else name

    def _is_rebound(self, use: ast.Name) -> bool:
        if all(isinstance(each, ast.alias) for each in self.binders(use.id)):
            return False
        others = [binder for binder in self.bindings(use) if not isinstance(binder, ast.alias)]
        if len(self.scopes(use)) == 1:  # a script runs from the top
            others = [binder for binder in others if binder.lineno < use.lineno]
        fallbacks = (node for node in self.statements if isinstance(node, ast.ExceptHandler))
        return not {node for handler in fallbacks for node in ast.walk(handler)}.issuperset(others)

    def scopes(self, node: Binder) -> list[ast.AST]:
        """Those around a node, from the innermost to the file."""
        at = (node.lineno, node.col_offset)
        around = [
            scope
            for scope in self.nodes_around(node)
            if isinstance(scope, _SCOPES) and scope is not node
            if (scope.lineno, scope.col_offset) <= at < (scope.end_lineno or 0, scope.end_col_offset or 0)
        ]
        return [*reversed(around), self.parsed.tree]

    def bindings(self, use: ast.Name) -> list[Binder]:
        """All that may have given a variable the value that it has there."""
        binders, (inner, *outer) = self._binders_of(use.id), self.scopes(use)
        visible = [inner, *(scope for scope in outer if not isinstance(scope, ast.ClassDef))]
        if use.id in self._declared:
            return [binder for each in binders.values() for binder in each]
        return next((binders[scope] for scope in visible if scope in binders), [])

    @cached_property
    def _declared(self) -> set[str]:
        lists = (
            names for word in ("global", "nonlocal") for names in re.findall(rf"{word} ([\w, ]*)", self.source.text)
        )
        return {name for names in lists for name in re.findall(r"\w+", names)}

    def binders(self, name: str) -> list[Binder]:
        """All that gives the name a meaning, in any scope."""
        if name.isascii() and name not in self.words:
            return []
        if name not in self._bound:
            if len(self._bound) >= _FEW_NAMES and "parsed" in vars(self):
                return self._all_binders.get(name, [])
            nodes = self.nodes_with(rf"{name}\b(?!\.)(?<!\w{name})", rf"import (?:[\w., ]*, *)?{name}\.")
            self._bound[name] = [node for node in nodes if bound_by(node) == name and isinstance(node, Binder)]
        return self._bound[name]

    @cached_property
    def _all_binders(self) -> dict[str, list[Binder]]:
        found = defaultdict(list)
        nodes: list[ast.AST] = [self.parsed.tree]
        for node in nodes:
            nodes += children(node)
            if type(node) in _BINDING and (name := bound_by(node)) and isinstance(node, Binder):
                found[name].append(node)
        return found

    def _binders_of(self, name: str) -> dict[ast.AST, list[Binder]]:
        if name not in self._binders:
            found = self._binders[name] = {}
            for node in self.binders(name):
                found.setdefault(self.scopes(node)[0], []).append(node)
        return self._binders[name]

    def occurs(self, pattern: str) -> bool:
        """In this file or any other of the repository."""
        return bool(re.search(pattern, self.source.text) or self.project.search(pattern))

    def everywhere(self, pattern: str) -> list["Module"]:
        """This file, and the others of the repository in which the pattern occurs."""
        others = (source for source in self.project.search(pattern) if source.path != self.source.path)
        return [self, *(Module(source, self.project) for source in others)]

    def span(self, node: Located) -> tuple[int, int]:
        start = self._offset(node.lineno, node.col_offset)
        return start, self._offset(node.end_lineno or node.lineno, node.end_col_offset or 0)

    def _offset(self, line: int, column: int) -> int:
        start = self.source.line_starts[line - 1]
        return start + len(self.parsed.text[start : start + column].encode()[:column].decode(errors="ignore"))

    def code(self, node: Located) -> str:
        return self.source.text[slice(*self.span(node))]

    def margin(self, node: ast.stmt) -> str | None:
        """The indentation of a statement that has its lines to itself; otherwise None."""
        start, end = self.span(node)
        before = self.source.text[self.source.line_starts[node.lineno - 1] : start]
        return before if not before.strip() and _REST_OF_LINE.match(self.source.text, end) else None

    def with_line_ends(self, code: str) -> str:
        ending = re.search(r"\r\n?|\n", self.source.text)
        return re.sub(r"\r?\n", ending[0] if ending else "\n", code)

    def binds(self, name: str) -> bool:
        """Whether anything in the file, in any scope, gives that name a meaning."""
        return bool(self.binders(name))

    def report(
        self, rule: Rule, node: Located, detail: str = "", fix: Rewrite | Edit | str | None = None, imports: str = ""
    ) -> None:
        """A `fix` that is text may use the stand-ins, and the module that `imports` names."""
        remedy = Remedy.PERSON
        if fix and self.editable and self._is_where_it_says(node):
            edit = fix if isinstance(fix, Edit) else Edit(*self.span(node), fix, isinstance(node, ast.stmt))
            if self.provide(edit.rewrite if isinstance(edit.rewrite, str) else "", node.lineno, imports):
                self.edits.append(edit)
                remedy = Remedy.PATCH
        self.findings.append(self.source.finding(rule, node.lineno, detail or self.code(node), remedy))

    def provide(self, code: str, line: int, imports: str = "") -> bool:
        """Has the stand-ins that the code uses defined above that line, and `imports` imported. False if it cannot."""
        definitions = self._definitions_for(code, imports)
        for each in definitions or ():
            self._definitions[each] = min(line, self._definitions.get(each, line))
        return definitions is not None

    def _definitions_for(self, code: str, imports: str) -> list[str] | None:
        """None if a name that the edit needs means something else here."""
        names = needed_by(code)
        missing = [name for name in names if self.with_line_ends(STAND_INS[name]) not in self.source.text]
        if any(map(self.binds, missing)) or (f"{opening.NAME}." in code and not self.may_be_opened):
            return None
        definitions = [f"\n\n{STAND_INS[name]}" for name in missing]
        if not imports or any(ast.unparse(node) == f"import {imports}" for node in self._preamble):
            return definitions
        package = imports.partition(".")[0]
        # An import inside a function would make the name local to all of it.
        functions = (node for node in self.statements if isinstance(node, ast.FunctionDef))
        local = any(bound_by(inner) == package for node in functions for inner in ast.walk(node))
        if local or (self.binds(package) and self.aliases.get(package) != package):
            return None
        return [f"import {imports}\n", *definitions]

    @cached_property
    def _preamble(self) -> list[ast.stmt]:
        """The docstring and the imports that open the file."""
        body = self.parsed.tree.body
        start = int(ast.get_docstring(self.parsed.tree) is not None)
        return [*body[:start], *takewhile(lambda node: isinstance(node, ast.Import | ast.ImportFrom), body[start:])]

    def edited(self) -> str:
        return apply_edits(self.source.text, [*self.edits, *self.definitions()])

    def definitions(self) -> list[Edit]:
        """What the edits need is defined below the opening imports, or above one that needs it."""
        if not self._definitions:
            return []
        first = self.parsed.tree.body[0]
        line = (self._preamble[-1].end_lineno or 0) + 1 if self._preamble else _first_line(first)
        line = min(line, *self._definitions.values())
        offset = self.source.line_starts[line - 1]
        code = "".join(sorted(self._definitions, key=lambda code: (not code.startswith("import"), code)))
        if "\n\n" in code:
            blank = re.compile(r"(?:[ \t]*\r?\n){0,2}").match(self.source.text, offset)
            code = (code if self._preamble and line > first.lineno else code.lstrip()) + "\n" * (
                2 - (blank[0].count("\n") if blank else 0)
            )
        return [Edit(offset, offset, self.with_line_ends(code))]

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
    """Like ast.iter_child_nodes, without operators and contexts. The node keeps the list, so nobody may change it."""
    if (known := node.__dict__.get("_children")) is not None:
        return known  # type: ignore[no-any-return]
    found: list[ast.AST] = []
    node.__dict__["_children"] = found
    for name in node._fields:
        value = getattr(node, name)
        if type(value) is list:
            found += [item for item in value if isinstance(item, ast.AST) and item._fields]
        elif isinstance(value, ast.AST) and value._fields:
            found.append(value)
    return found


def _extents(node: ast.AST) -> list[tuple[ast.AST, int, int]]:
    """Its children, each with its first and last line."""
    found: list[tuple[ast.AST, int, int]] | None = node.__dict__.get("_extents")
    if found is None:
        found = node.__dict__["_extents"] = [
            (x, _first_line(x), x.end_lineno or x.lineno) if isinstance(x, Located) else (x, 0, sys.maxsize)
            for x in children(node)
        ]
    return found


def _first_line(node: Located) -> int:
    first: Located = (getattr(node, "decorator_list", None) or [node])[0]
    return first.lineno


def bound_by(node: ast.AST) -> str | None:
    match node:
        case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name):
            return name
        case ast.alias():
            return node.asname or node.name.partition(".")[0]
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() | ast.ExceptHandler():
            return node.name
    return None


def keywords(call: ast.Call) -> dict[str | None, ast.expr]:
    return {keyword.arg: keyword.value for keyword in call.keywords}


def method(node: ast.AST) -> str:
    """`name` for a call like `x.name(...)`, else ``""``."""
    return node.func.attr if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) else ""
