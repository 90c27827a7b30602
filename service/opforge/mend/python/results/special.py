"""The changes that no name of a function shows. Most lie in none that a guard could replace."""

import ast
import builtins
import re
from collections.abc import Callable

from opforge.mend import opening, rules
from opforge.mend.changes import CHANGES, Change
from opforge.mend.findings import Remedy
from opforge.mend.python import rewrites
from opforge.mend.python.module import Binder, Module, imported_names, keywords, method
from opforge.mend.python.receivers import is_own_method
from opforge.mend.python.results.verdicts import Verdicts
from opforge.mend.python.values import Hint, Sort

Check = Callable[[Verdicts, Change, ast.AST, ast.AST | None], None]
_SCALE = "torchvision.transforms.Scale"
_DOUBLES = {f"numpy.{name}" for name in "cos exp float64 log log2 log10 mean power prod sin sqrt std".split()}  # noqa: SIM905
_COLOUR_STEPS = (256, 256**2)
_TENSOR_CLASS = re.compile(r"torch\.(?:cuda\.)?(?:[A-Z][a-z]+)?Tensor")
HAS_OPERATORS = r"cpp_extension|\.ffi|data_ptr|\.ops\b"


def _volatile(verdicts: Verdicts, change: Change, node: ast.AST, parent: ast.AST | None) -> None:
    match node:
        case ast.Call() if (flag := keywords(node).get("volatile")) and ast.unparse(node.func).endswith("Variable"):
            if isinstance(flag, ast.Constant) and not flag.value:
                return
            others = [x for x in node.keywords if x.arg != "volatile"]
            given = [*map(verdicts.argument, node.args), *map(ast.unparse, others)]
            variable = f"{verdicts.module.code(node.func)}({', '.join(given)})"
            when = "" if isinstance(flag, ast.Constant) else f", {verdicts.argument(flag)}"
            verdicts.patch(change, node, f"{opening.NAME}.volatile({variable}{when})", rules.VOLATILE)
        case ast.Assign(targets=[ast.Attribute(attr="volatile", value=owner)]) if ast.unparse(owner) != "self":
            fix = f"{opening.NAME}.volatile({verdicts.argument(owner)}, {verdicts.argument(node.value)})"
            verdicts.patch(change, node, fix, rules.VOLATILE)


def _empty_test(verdicts: Verdicts, change: Change, node: ast.AST, parent: ast.AST | None) -> None:
    match node:
        case ast.Call(func=ast.Attribute(attr="size", value=tensor), args=[], keywords=[]):
            is_tested = getattr(parent, "test", None) is node or isinstance(getattr(parent, "op", None), ast.Not)
            is_joined = isinstance(parent, ast.BoolOp) and node is not parent.values[-1]
            if (is_tested or is_joined) and not is_own_method(verdicts.module, node):
                verdicts.patch(change, node, f"{verdicts.receiver(tensor)}.numel()", rules.EMPTY_TEST)
        case ast.Call(func=ast.Name(id="len"), args=[ast.Call(func=ast.Attribute(attr="size", value=tensor), args=[])]):
            if isinstance(parent, ast.Compare) and ast.unparse(parent.comparators[0]) == "0":
                verdicts.patch(change, node, f"{verdicts.receiver(tensor)}.numel()", rules.EMPTY_TEST)


def _width_first(verdicts: Verdicts, change: Change, node: ast.AST, parent: ast.AST | None) -> None:
    """The sizes are turned round in the pass that renames the class, and so only once."""
    module = verdicts.module
    if not isinstance(node, ast.Name | ast.Attribute) or module.resolve(node) != _SCALE:
        return
    size = (
        [*parent.args, keywords(parent).get("size")][0]
        if isinstance(parent, ast.Call) and parent.func is node
        else None
    )
    if size is None or isinstance(size, ast.Starred):
        verdicts.patch(change, node, None)
    elif not verdicts.flow[size].is_number:
        sides = [*map(verdicts.argument, size.elts)] if isinstance(size, ast.Tuple | ast.List) else []
        if len(sides) == 2 and sides[0] == sides[1]:
            return
        turned = f"({sides[1]}, {sides[0]})" if len(sides) == 2 else f"_height_first({verdicts.argument(size)})"
        is_renamed = any(x.remedy is Remedy.PATCH and x.detail.startswith(_SCALE) for x in module.findings)
        verdicts.patch(change, size, turned if is_renamed else None, at_once=True)


def _index_on_a_card(verdicts: Verdicts, change: Change, node: ast.AST, parent: ast.AST | None) -> None:
    flow, module = verdicts.flow, verdicts.module
    if not isinstance(node, ast.Subscript) or Hint.HOST not in flow[node.value].hints or flow[node.value].cuda:
        return
    for index in node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]:
        value = flow[index]
        is_moved = isinstance(index, ast.Call) and ast.unparse(index.func) == "_on_host"
        if is_moved or (Hint.HOST in value.hints and not value.cuda) or not (module.editable and module.occurs("cuda")):
            continue
        if value.sort is Sort.TENSOR:
            verdicts.patch(change, index, f"{verdicts.receiver(index)}.cpu()")
        elif value.sort is Sort.UNKNOWN and _has_torch(module, index):
            code = verdicts.argument(index)
            if isinstance(index, ast.Name) and (value.cuda or _comes_from_elsewhere(module, index, node.value)):
                # TorchScript would take a stand-in's parameter for a tensor, and refuse a number.
                verdicts.patch(change, index, f"{code}.cpu() if isinstance({code}, torch.Tensor) else {code}")
            elif value.cuda or isinstance(index, ast.Compare):
                verdicts.patch(change, index, f"_on_host({code})")


def _has_torch(module: Module, use: ast.expr) -> bool:
    imports = (x for x in module.parsed.tree.body if isinstance(x, ast.Import) and x.lineno < use.lineno)
    is_imported = any(local == "torch" for each in imports for local, _, _ in imported_names(each))
    return is_imported and all(isinstance(binder, ast.alias) for binder in module.binders("torch"))


def _comes_from_elsewhere(module: Module, index: ast.Name, table: ast.expr) -> bool:
    """A named function's parameter, or what a call gave it. A data set is not asked for its items from a card.

    A table that is passed in is mostly where the calls on it put their results, and a move would only cost a wait.
    """
    if getattr(module.scopes(index)[0], "name", "") in ("", "__getitem__"):
        return False
    is_a_result = any(_is_a_result(module, binder) for binder in module.bindings(index))
    return _is_a_parameter(module, index) or (is_a_result and not _is_a_parameter(module, table))


def _is_a_parameter(module: Module, node: ast.expr) -> bool:
    return isinstance(node, ast.Name) and any(isinstance(binder, ast.arg) for binder in module.bindings(node))


def _is_a_result(module: Module, binder: Binder) -> bool:
    """Not one of NumPy's, or of Python's own functions."""
    for node in module.nodes_around(binder):
        match node:
            case ast.Assign(value=ast.Call() as call) if binder in ast.walk(node):
                packages = {module.as_imported(each).partition(".")[0] for each in ast.walk(call.func)}
                return packages.isdisjoint({"numpy", "random"}) and ast.unparse(call.func) not in vars(builtins)
    return False


def _constructed_copy(verdicts: Verdicts, change: Change, node: ast.AST, parent: ast.AST | None) -> None:
    """No guard can stand for a class. Only native code could tell, so other projects are spared the edit."""
    module = verdicts.module
    match node:
        case ast.Call(args=[data]) if _TENSOR_CLASS.fullmatch(module.resolve(node.func)):
            pass
        case _:
            return
    taker = ast.unparse(parent.func) if isinstance(parent, ast.Call) else ""
    is_put_in_order = taker == "_copy_in_order" or getattr(parent, "attr", "") in ("contiguous", "cuda")
    if is_put_in_order or isinstance(data, ast.Starred) or not (module.editable and module.occurs(HAS_OPERATORS)):
        return
    sort = verdicts.flow[data].sort
    if sort is Sort.ARRAY or (sort is Sort.UNKNOWN and not taker.endswith("Parameter")):  # that one is given a size
        verdicts.patch(change, node, f"_copy_in_order({module.code(node)})")


def _written_row(verdicts: Verdicts, change: Change, node: ast.AST, parent: ast.AST | None) -> None:
    match node:
        case ast.AugAssign(target=written) | ast.Subscript(ctx=ast.Store(), value=written):
            pass
        case ast.Call(func=ast.Attribute(value=written, attr=name)) if re.fullmatch(r"[a-z]\w*_", name):
            pass
        case _:
            return
    while isinstance(written, ast.Subscript) and not _has_a_key(written):
        written = written.value
    if verdicts.is_settled(change) or _has_a_key(node) or not isinstance(written, ast.Name):
        return
    binders = verdicts.module.bindings(written) if verdicts.flow[written].may_be_tensor else []
    if any(_is_taken_by_iterating(verdicts, binder) for binder in binders):
        verdicts.at_run_time(change, node)


def _has_a_key(node: ast.AST) -> bool:
    return (
        isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant) and isinstance(node.slice.value, str)
    )


def _is_taken_by_iterating(verdicts: Verdicts, binder: Binder) -> bool:
    for node in verdicts.module.nodes_around(binder):
        match node:
            case ast.For(target=target) | ast.comprehension(target=target) if binder in ast.walk(target):
                return True
            case ast.Assign(targets=[ast.Tuple(elts=names) | ast.List(elts=names)]) if binder in names:
                return verdicts.flow[node.value].may_be_tensor
    return False


def _numpy_scalars(verdicts: Verdicts, change: Change, node: ast.AST, parent: ast.AST | None) -> None:
    flow = verdicts.flow
    match node:
        case ast.Call(func=ast.Name(id="sum"), args=[summed]) if Hint.NARROW in flow[summed].hints:
            verdicts.patch(change, summed, f"map(_widened, {verdicts.argument(summed)})")
        case ast.AugAssign(target=ast.Name(), op=ast.Add() | ast.Sub()) if _is_element(verdicts, node.value):
            if flow[node.target].sort is not Sort.ARRAY and not flow[node.target].hints:
                verdicts.patch(change, node.value, f"_widened({verdicts.argument(node.value)})")
        case ast.BinOp(op=ast.Add() | ast.Sub() | ast.Mult() | ast.Div() | ast.Pow() | ast.LShift() | ast.Mod()):
            for one, other in ((node.left, node.right), (node.right, node.left)):
                if fix := _as_in_numpy_1(verdicts, node, one, other):
                    verdicts.patch(change, one, fix)


def _is_element(verdicts: Verdicts, node: ast.expr) -> bool:
    """Whether it may be one of NumPy's small integers, and no array of them."""
    value = verdicts.flow[node]
    return Hint.NARROW in value.hints and Hint.ELEMENT in value.hints


def _as_in_numpy_1(verdicts: Verdicts, operation: ast.BinOp, one: ast.expr, other: ast.expr) -> str | None:
    flow, code = verdicts.flow, verdicts.argument(one)
    if Hint.SINGLE in flow[other].hints and isinstance(one, ast.Call) and Hint.SINGLE not in flow[one].hints:
        return f"_plain({code})" if verdicts.module.resolve(one.func) in _DOUBLES else None
    if flow[other].sort is not Sort.INT or isinstance(operation.op, ast.Div):
        return None
    number = _number(other)
    if Hint.NARROW in flow[one].hints and number is not None and not 0 <= number <= 255:
        return f"_widened({code}, {number})"
    is_colour = number in _COLOUR_STEPS and isinstance(operation.op, ast.Mult) and _may_be_a_channel(verdicts, one)
    return f"_widened({code}, {number})" if is_colour else f"_widened({code})" if _is_element(verdicts, one) else None


def _may_be_a_channel(verdicts: Verdicts, node: ast.expr) -> bool:
    """As in `colour[0] + 256 * colour[1]`, with which labels are read from an image."""
    is_channel = isinstance(node, ast.Subscript) and ast.unparse(node.slice).strip("()")[-1] in "012"
    return is_channel and verdicts.flow[node].sort in (Sort.UNKNOWN, Sort.ARRAY) and "size" not in ast.unparse(node)


def _number(node: ast.expr) -> int | None:
    match node:
        case ast.Constant(value=int(value)):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int(value))):
            return -value
        case ast.BinOp(left=ast.Constant(value=int(first)), op=ast.Mult(), right=ast.Constant(value=int(second))):
            return first * second
    return None


def _copy_if_needed(verdicts: Verdicts, change: Change, node: ast.AST, parent: ast.AST | None) -> None:
    if isinstance(node, ast.Call) and method(node) == "array" and verdicts.module.resolve(node.func) == "numpy.array":
        given = keywords(node)
        if "copy" in given and ast.unparse(given["copy"]) == "False" and given.keys() <= {"copy", "dtype", "order"}:
            verdicts.patch(change, node, rewrites.as_asarray, rules.CHANGED_CALL)


def _fractional_count(verdicts: Verdicts, change: Change, node: ast.AST, parent: ast.AST | None) -> None:
    if isinstance(node, ast.Call) and verdicts.module.as_imported(node.func) == "numpy.linspace":
        for count in [*node.args[2:3], *(x.value for x in node.keywords if x.arg == "num")]:
            code = verdicts.argument(count)
            is_rounded = any(f".{name}(" in code for name in ("round", "ceil", "floor")) and not code.startswith("int(")
            if verdicts.flow[count].sort is Sort.FLOAT or (is_rounded and verdicts.flow[count].sort is not Sort.INT):
                verdicts.patch(change, count, f"int({code})", rules.CHANGED_CALL)


def _called_fft(verdicts: Verdicts, change: Change, node: ast.AST, parent: ast.AST | None) -> None:
    """Today that is the name of a module."""
    if isinstance(node, ast.Call) and verdicts.module.as_imported(node.func) == "torch.fft":
        verdicts.patch(change, node.func, f"{opening.NAME}.fft", rules.REMOVED_TORCH)


CHECKS: dict[Change, tuple[str, tuple[type[ast.AST], ...], Check]] = {
    CHANGES["volatile"]: ("volatile", (ast.Call, ast.Assign), _volatile),
    CHANGES["empty-has-no-dimensions"]: (r"\.size\(\)", (ast.Call,), _empty_test),
    CHANGES["width-first"]: ("Scale", (ast.Name, ast.Attribute), _width_first),
    CHANGES["index-on-a-card"]: ("torch", (ast.Subscript,), _index_on_a_card),
    CHANGES["contiguous-constructions"]: ("Tensor", (ast.Call,), _constructed_copy),
    CHANGES["rows-as-slices"]: ("", (ast.AugAssign, ast.Subscript, ast.Call), _written_row),
    CHANGES["numpy-scalars"]: ("", (ast.Call, ast.AugAssign, ast.BinOp), _numpy_scalars),
    CHANGES["copy-if-needed"]: ("copy *= *False", (ast.Call,), _copy_if_needed),
    CHANGES["fractional-count"]: ("linspace", (ast.Call,), _fractional_count),
    CHANGES["old-transforms"]: (r"fft\(", (ast.Call,), _called_fft),
}
"""Each with a search for what a file must spell out, and the kinds of node that it looks at."""
