"""Operators, whose old meaning depends on what their operands hold."""

import ast
from collections.abc import Iterator, Mapping, Sequence

from opforge.mend import rules
from opforge.mend.changes import CHANGES, Change
from opforge.mend.python import rewrites
from opforge.mend.python.module import Located, children
from opforge.mend.python.results.operands import may_matter
from opforge.mend.python.results.verdicts import Verdicts
from opforge.mend.python.values import UNKNOWN, Division, Dtype, Sort, Value

_NAMES: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
    ast.USub: "neg",
    ast.Invert: "invert",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.Eq: "eq",
    ast.NotEq: "ne",
}
_BUILTINS = {"sum": "__radd__", "abs": "__abs__", "pow": "__pow__"}
KINDS = {ast.BinOp, ast.AugAssign, ast.Compare, ast.UnaryOp, ast.Subscript, ast.Call}
Call = tuple[str, Sequence[Value]]


def check_operator(verdicts: Verdicts, node: ast.AST, changes: Mapping[str, Sequence[Change]]) -> None:
    """`changes` are by the name that they touch."""
    if not isinstance(node, Located):
        return
    is_settled = verdicts.is_settled if not _may_be_patched(verdicts, node) else lambda change: False
    found = [
        change
        for name, operands in _calls(verdicts, node)
        for change in changes.get(name, ())
        if not is_settled(change) and may_matter(change.holds, operands)
    ]
    if found and not (isinstance(node, Division) and _is_patched(verdicts, node, found)):
        if _has_a_mask(verdicts, node):  # the first is given as the reason
            found.sort(key=lambda change: change.holds != "masks")
        for change in found:
            verdicts.at_run_time(change, node)


def _may_be_patched(verdicts: Verdicts, node: ast.AST) -> bool:
    return isinstance(node, Division) and any(verdicts.flow[x].sort is Sort.TENSOR for x in children(node))


def _has_a_mask(verdicts: Verdicts, node: ast.AST) -> bool:
    operands = (child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr))
    return any(isinstance(x, ast.Compare) or verdicts.flow[x].dtype is Dtype.BOOL for x in operands)


def _calls(verdicts: Verdicts, node: ast.AST) -> Iterator[Call]:
    """The methods of a tensor that Python may call for it."""
    flow = verdicts.flow
    match node:
        case ast.BinOp():
            yield from _binary(node.op, flow[node.left], flow[node.right])
        case ast.AugAssign():
            for name, operands in _binary(node.op, flow[node.target], flow[node.value]):
                yield from ((name, operands), (f"__i{name[2:]}", operands))
        case ast.Compare():
            for operator, left, right in zip(node.ops, [node.left, *node.comparators], node.comparators, strict=False):
                yield from _binary(operator, flow[left], flow[right])
                yield from _binary(operator, flow[right], flow[left])
        case ast.UnaryOp() if type(node.op) in _NAMES:
            yield f"__{_NAMES[type(node.op)]}__", [flow[node.operand]]
        case ast.Subscript(ctx=ast.Store(), slice=index) if flow[index].sort is not Sort.OTHER or isinstance(
            index, ast.Tuple
        ):
            yield "__setitem__", [flow[node.value]]
        case ast.Call(func=ast.Name(id=name), args=[first, *_]) if name in _BUILTINS:
            yield _BUILTINS[name], [UNKNOWN if name == "sum" else flow[first], UNKNOWN]
        case ast.Call(args=[first, *_]) if verdicts.module.as_imported(node.func) in ("numpy.array", "numpy.asarray"):
            yield "__array__", [flow[first]]
        case ast.Attribute(attr=name) | ast.Name(id=name) if verdicts.module.as_imported(node) == f"operator.{name}":
            yield f"__{name.strip('_')}__", [UNKNOWN, UNKNOWN]


def _binary(operator: ast.AST, left: Value, right: Value) -> Iterator[Call]:
    name = _NAMES.get(type(operator))
    if not name or {left.sort, right.sort} & {Sort.OTHER, Sort.ARRAY, Sort.SHAPE}:
        return
    if left.may_be_tensor:
        yield f"__{name}__", (left, right)
    if right.may_be_tensor and left.sort is not Sort.TENSOR:
        yield f"__r{name}__", (right, left)


def _is_patched(verdicts: Verdicts, node: Division, changes: Sequence[Change]) -> bool:
    left, right = (node.left, node.right) if isinstance(node, ast.BinOp) else (node.target, node.value)
    module, first, second = verdicts.module, verdicts.flow[left], verdicts.flow[right]
    if module.age.predates("torch", "0.4") is not False and CHANGES["plain-numbers"] in changes:
        return False  # an element of a tensor was a number
    change = CHANGES["integer-division" if isinstance(node.op, ast.Div) else "floor-towards-zero"]
    if change in changes and first.sort is Sort.TENSOR and first.is_whole and second.is_whole:
        if first.is_natural and second.is_natural and isinstance(node, ast.BinOp):
            verdicts.patch(change, node, rewrites.floor_division, rules.INTEGER_DIVISION)
            return True
        if isinstance(node, ast.BinOp) and module.aliases.get("torch") == "torch":
            quotient = f'torch.div({verdicts.argument(left)}, {verdicts.argument(right)}, rounding_mode="trunc")'
            verdicts.patch(change, node, quotient, rules.INTEGER_DIVISION)
            return True
    change = CHANGES["counted-masks"]
    if change not in changes or not isinstance(node, ast.BinOp) or not isinstance(node.op, ast.Add | ast.Sub):
        return False
    masks = [side for side in (left, right) if _is_tensor_of(verdicts.flow[side], Dtype.BOOL)]
    others = [verdicts.flow[side] for side in (left, right) if side not in masks]
    if not masks or not all(value.sort is Sort.INT or _is_tensor_of(value, Dtype.BYTE) for value in others):
        return False
    if isinstance(node.op, ast.Sub) and isinstance(left, ast.Constant) and left.value == 1:
        verdicts.patch(change, node, f"{verdicts.receiver(right)}.logical_not()")
    else:
        verdicts.patch(change, node, rewrites.as_bytes(left in masks, right in masks))
    return True


def _is_tensor_of(value: Value, dtype: Dtype) -> bool:
    return value.sort is Sort.TENSOR and value.dtype is dtype
