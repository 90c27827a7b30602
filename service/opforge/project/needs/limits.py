"""The versions that code insists on, as with `assert parse(mmcv.__version__) <= parse(NEWEST)`."""

import ast
import re
import warnings
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from opforge.project.needs import Need, Role
from opforge.project.needs.requirement import read_requirement, read_versions

_SIGNS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
_OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}
_MAY_HAVE_ONE = re.compile(rb"\w\.__version__|[\"']__version__|require_version\(|pkg_resources\.require\(")
_DEEPEST = 8


def read_limits(path: str, data: bytes) -> Iterator[Need]:
    """A test that stands under another condition may be for one feature alone, so it does not count."""
    if not _MAY_HAVE_ONE.search(data):
        return
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(data)
    except (SyntaxError, ValueError, RecursionError):
        return
    names = _Names(tree)
    for statement in _unconditional(tree.body):
        for need in _limits(statement, names):
            yield replace(need, role=Role.ASSERTED, path=path, line=statement.lineno)


def _unconditional(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in body:
        yield statement
        if isinstance(statement, ast.ClassDef | ast.FunctionDef):
            yield from _unconditional(statement.body)


class _Names:
    """What each variable of a file stands for, if it is given a value only once."""

    def __init__(self, tree: ast.Module) -> None:
        self._modules: dict[str, str] = {}
        self._values: dict[str, ast.expr | None] = {}
        for node in ast.walk(tree):
            match node:
                case ast.Import():
                    self._modules |= {x.asname or x.name: x.name.partition(".")[0] for x in node.names}
                case ast.Assign(targets=[ast.Name(id=name)]):
                    self._values[name] = None if name in self._values else node.value

    def bare(self, node: ast.expr) -> ast.expr:
        """Without the variables and the calls that only make a version comparable."""
        for _ in range(_DEEPEST):
            match node:
                case ast.Name(id=name) if value := self._values.get(name):
                    node = value
                case ast.Call(args=[inner], func=function) if not ast.unparse(function).endswith(("split", "float")):
                    node = inner
        return node

    def module_of(self, node: ast.expr) -> str | None:
        match self.bare(node):
            case ast.Attribute(value=ast.Name(id=name), attr="__version__"):
                return self._modules.get(name)
            case ast.Call(func=ast.Name(id="getattr"), args=[ast.Name(id=name), ast.Constant("__version__"), *_]):
                return self._modules.get(name)
        return None

    def version_of(self, node: ast.expr) -> str | None:
        match self.bare(node):
            case ast.Constant(value=str(text)) if re.fullmatch(r"v?\d[\w.]*", text):
                return text
            case ast.Tuple(elts=parts) | ast.List(elts=parts) if all(isinstance(x, ast.Constant) for x in parts):
                return ".".join(map(ast.unparse, parts))
        return None


def _limits(statement: ast.stmt, names: _Names) -> Iterator[Need]:
    match statement:
        case ast.Assert(test=test):
            yield from _implied(test, True, names)
        case ast.If(test=test, body=[*_, ast.Raise()]):
            yield from _implied(test, False, names)
        case ast.Expr(value=ast.Call(func=function, args=[ast.Constant(value=str(text)), *_])):
            is_a_demand = ast.unparse(function).endswith(("require_version", "pkg_resources.require"))
            yield from filter(None, [read_requirement(text)] if is_a_demand else [])


def _implied(test: ast.expr, holds: bool, names: _Names) -> Iterator[Need]:
    match test:
        case ast.UnaryOp(op=ast.Not(), operand=inner):
            yield from _implied(inner, not holds, names)
        case ast.BoolOp(op=operator, values=parts) if isinstance(operator, ast.And) == holds:
            yield from (need for part in parts for need in _implied(part, holds, names))
        case ast.Compare(left=first, ops=operators, comparators=rest) if holds or len(operators) == 1:
            for (left, right), comparison in zip(pairwise([first, *rest]), operators, strict=True):
                if sign := _SIGNS.get(type(comparison)):
                    sign = sign if holds else _OPPOSITE[sign]
                    yield from _compared(left, sign, right, names)
                    yield from _compared(right, _MIRRORED[sign], left, names)
        case ast.Call(func=ast.Attribute(value=left, attr="startswith"), args=[ast.Constant(str(start))]) if holds:
            if module := names.module_of(left):
                yield Need(module, read_versions(f"=={start.rstrip('.')}.*"))


def _compared(left: ast.expr, sign: str, right: ast.expr, names: _Names) -> Iterator[Need]:
    if (module := names.module_of(left)) and (version := names.version_of(right)):
        yield Need(module, read_versions(sign + version))
