"""The names that a repository adds to other packages, as in `torch.solve = solve`."""

import ast
from collections.abc import Iterator
from functools import lru_cache

from opforge.mend.python.module import Module
from opforge.mend.python.project import Project

_COMPUTED = (
    r"setattr\((?!self\b)",
    r"__dict__(?<!self\.__dict__)(?:\[|\.update)",
    r"vars\((?!self\b)[\w.]+\)(?:\[|\.update)",
)


def assigned(module: Module, name: str) -> list[str]:
    """What any file gives to that dotted name: a dotted name in turn, other code, or ``""`` if it is not written."""
    return [*_values(module, name), *assigned_anywhere(module.project, name)] if name else []


@lru_cache(maxsize=256)
def assigned_anywhere(project: Project, name: str) -> tuple[str, ...]:
    sources = {source.path: source for pattern in _searches(name) for source in project.search(pattern)}
    return tuple(value for source in sources.values() for value in _values(Module(source, project), name))


def _searches(name: str) -> tuple[str, ...]:
    leaf = name.rpartition(".")[2]
    return rf"""{leaf}(?<=["'.]{leaf})(?:["']|(?: *,[\w., ]*)? *=[^=])""", *_COMPUTED


def _values(module: Module, name: str) -> Iterator[str]:
    *owner, _ = name.split(".")
    for node in module.nodes_with(*_searches(name)) if module.words.issuperset(owner) else ():
        for target, value in _targets(module, node):
            if target == name and value:
                yield module.as_imported(value) or ast.unparse(value)
            elif target in (name, f"{name.rpartition('.')[0]}.*"):
                yield ""


def assigned_in(module: Module) -> list[str]:
    """The imported names, dotted, that this file gives a value."""
    nodes = {*module.statements, *module.nodes_with(r"setattr\(", r"\.(?:setdefault|update|_register_device_module)\(")}
    return [target for node in nodes for target, _ in _targets(module, node) if target]


def _targets(module: Module, node: ast.AST) -> Iterator[tuple[str, ast.expr | None]]:
    """A name that is computed is given as `*`."""
    match node:
        case ast.Assign():
            for target in node.targets:
                for each in target.elts if isinstance(target, ast.Tuple) else [target]:
                    yield _target(module, each), node.value if each is target else None
        case ast.Call(func=ast.Name(id="setattr"), args=[owner, key, value]):
            yield _member(module, owner, key), value
        case ast.Call(func=ast.Attribute(attr="setdefault", value=table), args=[key, value]):
            yield _target(module, ast.Subscript(table, key)), value
        case ast.Call(func=ast.Attribute(attr="update", value=table)):
            yield _target(module, ast.Subscript(table, ast.Name("*"))), None
        case ast.Call(args=[ast.Constant(value=str(device)), _]):
            if module.as_imported(node.func) == "torch._register_device_module":
                yield f"torch.{device}", None


def _target(module: Module, node: ast.expr) -> str:
    match node:
        case ast.Subscript(slice=ast.Constant(value=str(name))) if module.as_imported(node.value) == "sys.modules":
            return name
        case ast.Subscript(
            value=ast.Attribute(attr="__dict__", value=owner) | ast.Call(func=ast.Name(id="vars"), args=[owner])
        ):
            return _member(module, owner, node.slice)
    return module.as_imported(node) if isinstance(node, ast.Attribute) else ""


def _member(module: Module, owner: ast.expr, key: ast.expr) -> str:
    home = module.as_imported(owner)
    return home and f"{home}.{key.value if isinstance(key, ast.Constant) else '*'!s}"
