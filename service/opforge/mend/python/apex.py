"""Gives the imports of apex a fallback on torch: `amp` at O0, O1 and O2, and the wrappers that go with it."""

import ast
import re
from textwrap import indent

from opforge.base.settings import INJECTED
from opforge.mend import opening, rules
from opforge.mend.python.guards import gives_up, guarded
from opforge.mend.python.module import Module, bound_by, imported_names, keywords
from opforge.mend.python.rewrites import Edit

Import = ast.Import | ast.ImportFrom
AMP = "apex.amp"
_OF_RELEASE_0_1 = "Mixed precision needs apex.amp, which is gone."


def _served() -> dict[str, set[str]]:
    """The functions that have a stand-in, each with its parameters."""
    tree = ast.parse((INJECTED / "old_stack/apex.py").read_text())
    (apex,) = (node for node in tree.body if isinstance(node, ast.ClassDef))
    modules = (node for node in apex.body if isinstance(node, ast.ClassDef))
    functions = ((module.name, node) for module in modules for node in module.body if isinstance(node, ast.FunctionDef))
    return {f"apex.{home}.{node.name}": {each.arg for each in node.args.args} for home, node in functions}


FUNCTIONS = _served()


def check_apex(module: Module) -> None:
    text = module.source.text
    nodes = module.nodes_with(r"\bapex\b") if "apex" in text and "amp" in text else []
    imports = [node for node in nodes if isinstance(node, Import) and _from_apex(node)]
    if not imports or module.project.hides("apex", module.source.path):
        return
    uses = _uses(module, {local: target for node in imports for local, target, _ in _from_apex(node)})
    loaded = [name for node in imports for _, _, name in _from_apex(node)]
    if not any(f"{name}.".startswith(f"{AMP}.") for name in (*loaded, *uses.values())):
        return
    tries = {x: node for node in nodes if isinstance(node, ast.Try) for x in imports if x in node.body}
    pending = [node for node in imports if not _has_our_fallback(module, node, tries.get(node))]
    obstacle = _obstacle(module, uses, loaded)
    optional = {node for node in pending if node in guarded(nodes) or _is_optional(tries.get(node))}
    excused = {node for node in optional if not _replaceable(module, tries.get(node))}
    if obstacle and (level := _level_o3(module, uses)):
        return module.report(rules.REMOVED_NAME, level, f"{AMP} at O3: torch.amp has no such level. Use O1 or O2")
    for node in pending:
        if node not in excused or (uses and not obstacle and module.age.predates("torch", "2") is not False):
            fix = None if obstacle else _fallback(module, node, tries.get(node))
            module.report(rules.REMOVED_NAME, node, f"{AMP}: use torch.amp{obstacle}", fix)


def _from_apex(node: Import) -> list[tuple[str, str, str]]:
    return [each for each in imported_names(node) if each[2].partition(".")[0] == "apex"]


def _uses(module: Module, targets: dict[str, str]) -> dict[ast.expr, str]:
    """Each expression that names something of apex, but for tests of whether it is there."""
    nodes = module.nodes_with(*(rf"\b{re.escape(local)}\b" for local in targets))
    found: dict[ast.expr, str] = {}
    for node in reversed(nodes):
        match node:
            case ast.Name(ctx=ast.Load()) if node.id in targets and any(
                isinstance(x, ast.alias) for x in module.bindings(node)
            ):
                found[node] = targets[node.id]
            case ast.Attribute() if node.value in found:
                found[node] = f"{found.pop(node.value)}.{node.attr}"
            case ast.Compare(left=tested, ops=[ast.Is() | ast.IsNot()]) | ast.If(test=tested) | ast.Assert(test=tested):
                found.pop(tested, None)
            case ast.UnaryOp(operand=tested):
                found.pop(tested, None)
            case ast.BoolOp():
                found = {use: name for use, name in found.items() if use not in node.values}
    return found


def _calls(module: Module, uses: dict[ast.expr, str]) -> list[tuple[ast.Call, str]]:
    around = (node for use in uses for node in module.nodes_around(use))
    return [(node, uses[node.func]) for node in around if isinstance(node, ast.Call) and node.func in uses]


def _level_o3(module: Module, uses: dict[ast.expr, str]) -> ast.Call | None:
    levels = ((call, keywords(call).get("opt_level")) for call, _ in _calls(module, uses))
    return next((call for call, level in levels if isinstance(level, ast.Constant) and level.value == "O3"), None)


def _obstacle(module: Module, uses: dict[ast.expr, str], loaded: list[str]) -> str:
    """A fallback serves all that the file takes from apex, or a flag such as HAS_APEX would promise too much."""
    if others := sorted({*uses.values(), *(name for name in loaded if name.endswith("*"))} - FUNCTIONS.keys()):
        return f" (nothing stands in for {others[0]} as it is used here)"
    for call, name in _calls(module, uses):
        if unknown := [x for x in keywords(call) if x and x not in FUNCTIONS[name]]:
            return f" (nothing stands in for its option {unknown[0]})"
        if len(call.args) > 4:
            return " (name its options)"
    return " (O3)" if _level_o3(module, uses) else ""


def _is_optional(attempt: ast.Try | None) -> bool:
    """Whether the file goes on without apex."""
    return bool(attempt and attempt.handlers and not any(map(gives_up, attempt.handlers)))


def _has_our_fallback(module: Module, node: Import, attempt: ast.Try | None) -> bool:
    """That of release 0.1 raised at O1, and is written anew."""
    handled = attempt.handlers[0].body if attempt and attempt.handlers else []
    own = [x for x in handled if bound_by(x) in _locals(node) or f"{opening.NAME}.apex" in module.code(x)]
    return bool(own) and _OF_RELEASE_0_1 not in module.code(own[0])


def _locals(node: Import) -> list[str]:
    return [local for local, _, _ in imported_names(node)]


def _replaceable(module: Module, attempt: ast.Try | None) -> ast.stmt | None:
    """The one statement of a handler that only rewords the error."""
    match attempt:
        case ast.Try(body=[_], handlers=[ast.ExceptHandler(body=[statement])]):
            return statement if isinstance(statement, ast.Raise) or _OF_RELEASE_0_1 in module.code(statement) else None
    return None


def _fallback(module: Module, node: Import, attempt: ast.Try | None) -> Edit | None:
    handled = _replaceable(module, attempt)
    if (margin := module.margin(handled or node)) is None or len(_from_apex(node)) < len(node.names):
        return None
    bound = {local: target for local, target, _ in imported_names(node)}
    served = [x for x, target in bound.items() if any(f"{name}.".startswith(f"{target}.") for name in FUNCTIONS)]
    step = "\t" if re.search(r"(?m)^\t", module.source.text) else "    "
    code = "\n".join(f"{x} = {opening.NAME}.{target}" if x in served else f"{x} = None" for x, target in bound.items())
    if not handled:
        code = f"try:\n{step}{ast.unparse(node)}\nexcept ImportError:\n{indent(code, step)}"
    return Edit(*module.span(handled or node), module.with_line_ends(indent(code, margin).strip()))
