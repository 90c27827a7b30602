"""Code that its author knew might not work everywhere: under a version test, or with a fallback."""

import ast
import re
from collections.abc import Iterable

_CAUGHT = re.compile(r"ImportError|ModuleNotFoundError|AttributeError|NameError|\bException\b")
_SKIPS_A_TEST = re.compile(r"raise (?:\w+\.)*(?:skip|SkipTest)\b")
_SKIPS = re.compile(r"(?:\w+\.)*skip(?:if|If|Unless)?\b")
_STOPS = re.compile(r"raise\b|(?:sys\.exit|os\._exit|exit|quit)\(|assert (?:False|0)\b")
_EXPECTS = re.compile(rf"(?:\w+\.)*(?:suppress|raises|assertRaises)\(.*(?:{_CAUGHT.pattern})")
_FEATURE_TEST = re.compile(r"version|hasattr|\bPY[23]|TYPE_CHECKING|(?<!\.is_)available|\bhas_", re.IGNORECASE)


def guarded(nodes: Iterable[ast.AST]) -> set[ast.AST]:
    """Everything under the guards among `nodes`."""
    return {inner for node in nodes for branch in _branches(node) for inner in ast.walk(branch)}


def skippable(nodes: Iterable[ast.AST]) -> set[ast.AST]:
    """Everything in the tests among `nodes` that may be skipped."""
    tests = (x for x in nodes if any(_SKIPS.match(ast.unparse(each)) for each in getattr(x, "decorator_list", ())))
    return {inner for test in tests for inner in ast.walk(test)}


def _branches(node: ast.AST) -> list[ast.AST]:
    if isinstance(node, ast.If | ast.IfExp) and _FEATURE_TEST.search(test := ast.unparse(node.test)):
        return [child for child in ast.iter_child_nodes(node) if child is not node.test or "hasattr" in test]
    if isinstance(node, ast.With) and any(_EXPECTS.match(ast.unparse(item)) for item in node.items):
        return [node]
    if isinstance(node, ast.Try) and len(node.body) <= 3:  # a longer body is error handling, not a probe
        handlers = [one for one in node.handlers if not one.type or _CAUGHT.search(ast.unparse(one.type))]
        return [node] if handlers and not any(map(gives_up, handlers)) else []
    return []


def gives_up(handler: ast.ExceptHandler) -> bool:
    steps = [ast.unparse(step) for step in handler.body]
    return any(_STOPS.match(step) and not _SKIPS_A_TEST.match(step) for step in steps)
