"""Iterators as Python 2 and torch's data loader had them, and generators as they ended before Python 3.7."""

import ast
import re

from opforge.mend import rules
from opforge.mend.python import receivers
from opforge.mend.python.module import Module, method
from opforge.mend.python.names import excused_among

_MAKE_ITERATORS = re.compile(r"enumerate|iter|reversed|itertools\.\w+")


def check_iterators(module: Module) -> None:
    nodes = module.nodes_with(r"\.next\b")
    excused = excused_among(module, nodes)
    calls = {node.func: node for node in nodes if isinstance(node, ast.Call) and method(node) == "next"}
    for node in nodes:
        if isinstance(node, ast.Attribute) and node.attr == "next" and isinstance(node.ctx, ast.Load):
            call = calls.get(node)
            if node not in excused and not (call and (call.args or call.keywords)):
                _check_next(module, node, call)
    for node in module.nodes_with(r"raise +StopIteration"):
        if isinstance(node, ast.Raise) and _ends_a_generator(module, node):
            module.report(rules.CHANGED_CALL, node, fix="return")


def _check_next(module: Module, attribute: ast.Attribute, call: ast.Call | None) -> None:
    receiver, is_defined = (
        attribute.value,
        module.occurs(r"def next\(") or module.occurs(r"next(?<!\wnext) *= *__next__"),
    )
    code = module.code(receiver)
    if not is_defined and _is_an_iterator(module, receiver) and not module.binds("next"):
        plain = f"next({code})" if call else module.code(attribute).removesuffix("next") + "__next__"
        module.report(rules.CHANGED_CALL, call or attribute, fix=plain)
    elif call and (_is_an_iterator(module, receiver) or _may_be_old(module)):
        is_sound = module.as_imported(receiver) or receivers.has_its_own(module, receiver, "next")
        if not is_sound:
            module.report(rules.UNKNOWN_RECEIVER, call, fix=f"_next({code})")


def _may_be_old(module: Module) -> bool:
    """The loader's iterator lost the method in torch 1.13."""
    return module.age.predates("python", "3") is not False or module.age.predates("torch", "1.13") is not False


def _is_an_iterator(module: Module, node: ast.expr) -> bool:
    """Whether every value that the file gives it is one, or None."""
    if isinstance(node, ast.Name | ast.Attribute):
        spelled = ast.unparse(node)
        nodes = module.nodes_with(re.escape(spelled.rpartition(".")[2]))
        stores = module.bindings(node) if isinstance(node, ast.Name) else [x for x in nodes if _stores(x, spelled)]
        values = [x.value for x in nodes if isinstance(x, ast.Assign) and any(y in stores for y in x.targets)]
        made = [value for value in values if not (isinstance(value, ast.Constant) and value.value is None)]
        return bool(made) and len(values) == len(stores) and all(_makes_one(module, value) for value in made)
    return _makes_one(module, node)


def _stores(node: ast.AST, spelled: str) -> bool:
    return isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and ast.unparse(node) == spelled


def _makes_one(module: Module, node: ast.expr) -> bool:
    if not isinstance(node, ast.Call):
        return isinstance(node, ast.GeneratorExp)
    is_builtin = isinstance(node.func, ast.Name) and not module.bindings(node.func)
    called = ast.unparse(node.func) if is_builtin else module.resolve(node.func)
    return method(node) == "__iter__" or bool(_MAKE_ITERATORS.fullmatch(called))


def _ends_a_generator(module: Module, statement: ast.Raise) -> bool:
    """Today that is a RuntimeError, unless a handler in the generator catches it."""
    function = module.scopes(statement)[0]
    if not isinstance(function, ast.FunctionDef) or not re.fullmatch(
        r"raise StopIteration(?:\(\))?", ast.unparse(statement)
    ):
        return False
    tries = (x for x in module.nodes_around(statement) if isinstance(x, ast.Try) and x.lineno > function.lineno)
    is_caught = any(x.handlers and statement.lineno < x.handlers[0].lineno for x in tries)
    yields = (node for node in ast.walk(function) if isinstance(node, ast.Yield))
    return not is_caught and any(module.scopes(node)[0] is function for node in yields)
