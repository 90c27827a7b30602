"""Uses of the functions, methods and classes that the table of changes names."""

import ast
import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from opforge.mend.changes import Change
from opforge.mend.python import rewrites
from opforge.mend.python.definitions import definition_of
from opforge.mend.python.module import Module, keywords
from opforge.mend.python.results.operands import may_matter
from opforge.mend.python.results.verdicts import Verdicts
from opforge.mend.python.rewrites import Rewrite
from opforge.mend.python.values import UNKNOWN, Sort, Value

Use = ast.Name | ast.Attribute
PACKAGES = ("torch", "torchvision", "PIL")
WORDED = {ast.Attribute, ast.Name, ast.Constant, ast.keyword}
_CLASS = re.compile(r"(?!PIL\.\w+$).*\._?[A-Z]\w*")
_CASTS = re.compile(r"long|int|float|double|half|type|type_as")


def check_use(verdicts: Verdicts, use: Use, parents: Mapping[ast.AST, ast.AST], changes: Sequence[Change]) -> None:
    """`changes` touch something of that name."""
    module, word = verdicts.module, use.id if isinstance(use, ast.Name) else use.attr
    resolved = module.resolve(use)
    word = resolved.rpartition(".")[2] or word
    parent = parents.get(use)
    call = parent if isinstance(parent, ast.Call) and parent.func is use else None
    for change in changes:
        for owner, name in change.by_word.get(word, ()):
            is_method = name != "__init__" and _CLASS.fullmatch(owner) is not None
            is_it = (
                _is_method(verdicts, use, owner, resolved)
                if is_method
                else _is_function(verdicts, use, owner, resolved)
            )
            if is_it is False:
                continue
            if not call or any(isinstance(x, ast.Starred) for x in call.args) or None in keywords(call):
                verdicts.at_run_time(change, use)
            elif _may_matter(verdicts, change, call, parents.get(call), is_method, is_method or name == "__init__"):
                verdicts.patch(change, call, _fix(verdicts, change, call, word) if is_it else None)


def _is_method(verdicts: Verdicts, use: Use, owner: str, resolved: str) -> bool | None:
    """None if it may be."""
    if resolved.startswith(owner):
        return None
    if not isinstance(use, ast.Attribute) or resolved.partition(".")[0] in ("numpy", "cv2", *PACKAGES):
        return False
    if resolved and not resolved.startswith(".") and not verdicts.module.project.may_hold(resolved.partition(".")[0]):
        return False
    receiver = verdicts.flow[use.value]
    if not owner.startswith(("torch.nn", "torch.optim")) and _is_no_value(verdicts.module, use.value):
        return False
    if owner == "torch.Tensor":
        is_self = isinstance(use.value, ast.Name) and use.value.id == "self"
        return None if receiver.may_be_tensor and not is_self else False
    if receiver.made_by:
        return receiver.made_by.startswith(owner.rpartition(".")[0])
    return None if receiver.sort is Sort.UNKNOWN or (receiver.sort is Sort.TENSOR and "torch" in owner) else False


def _is_no_value(module: Module, node: ast.expr) -> bool:
    """Whether it is an imported module, class or function: no file assigns to its name."""
    name = _as_imported(module, node).rpartition(".")[2]
    return bool(name) and not module.occurs(rf"{name}(?<!\w{name}) *(?:,[\w, ]*|:[^=\n]*)?=[^=]")


def _as_imported(module: Module, node: ast.expr) -> str:
    """Unlike `resolve`, also for a module of the project."""
    root = node
    while isinstance(root, ast.Attribute):
        root = root.value
    is_import = isinstance(root, ast.Name) and all(isinstance(each, ast.alias) for each in module.bindings(root))
    return module.as_imported(node) if is_import else ""


def _is_function(verdicts: Verdicts, use: Use, owner: str, resolved: str) -> bool | None:
    """None if it may be: a name can come through a `*`, or through another file of the project."""
    package = resolved.partition(".")[0]
    if package in PACKAGES:
        home = resolved.rpartition(".")[0]
        is_class = resolved.rpartition(".")[2].lstrip("_")[:1].isupper()  # those have several addresses
        return package == owner.partition(".")[0] and (is_class or home == owner) and ".v2" not in home
    return None if may_come_from_torch(verdicts, use, resolved) else False


def may_come_from_torch(verdicts: Verdicts, use: Use, resolved: str) -> bool:
    module, root = verdicts.module, use
    if dotted := resolved or _as_imported(module, use):
        first, *_, owner, name = dotted.partition(".")[0], "", *dotted.split(".")
        if first in PACKAGES or owner in ("F", "nn", "torch", "optim"):
            return True
        return (not first or module.project.may_hold(first)) and _is_passed_on(module, use, name)
    while isinstance(root, ast.Attribute) and isinstance(root.value, Use):
        root = root.value
    if not isinstance(root, ast.Name) or root.id == "self":
        return False
    binders = module.bindings(root)
    if binders and all(isinstance(each, ast.alias) for each in binders):  # it is imported in two ways
        return True
    return not binders and "import *" in module.source.text and root.id not in ("sum", "max", "min", "abs", "pow")


def _is_passed_on(module: Module, use: Use, name: str) -> bool:
    """Whether a file of the project takes that name from torch, so that another may import it from there."""
    taken = rf"from (?:{'|'.join(PACKAGES)})[\w.]* import (?:\*|(?:\([^)]*?|.*?)\b{name}\b)"
    is_taken = module.occurs(taken) or module.occurs(rf"{name} *= *(?:F|nn|torch)[\w.]*\.{name}\b")
    return is_taken and not isinstance((definition_of(module, use) or (None, None))[1], ast.FunctionDef)


def _may_matter(
    verdicts: Verdicts, change: Change, call: ast.Call, outer: ast.AST | None, is_method: bool, has_self: bool
) -> bool:
    flow, named, count = verdicts.flow, keywords(call), len(call.args) + has_self
    if change.default:
        return not change.default.keys() & named.keys() and (change.position is None or count <= change.position)
    if change.renamed or change.order:
        order = change.order.split()
        moved = min((order.index(name) for name in change.renamed if name in order), default=len(order) - 1)
        may_be_last = (
            change.meaning == "without_verbose" and len(call.args) > 2 and flow[call.args[-1]].sort is not Sort.OTHER
        )
        is_number = may_be_last and re.fullmatch(r"-?[\d.e-]+", verdicts.module.code(call.args[-1]))
        return bool(
            change.renamed.keys() & named.keys() or (order and count > moved) or (may_be_last and not is_number)
        )
    match change.holds:
        case "no-dtype":
            is_cast = isinstance(outer, ast.Attribute) and _CASTS.fullmatch(outer.attr)
            return not (
                is_cast or named.keys() & {"dtype", "out"} or any(flow[x].sort is Sort.FLOAT for x in call.args)
            )
        case "dimension":
            return count > 1 or "dim" in named
        case "sizes":  # and not the separator of a string's `split`
            sizes = [*call.args[1 - has_self :], *(x for name, x in named.items() if name not in ("sep", "maxsplit"))]
            return bool(sizes) and (not isinstance(sizes[0], ast.Constant) or isinstance(sizes[0].value, int))
        case "scale":
            factor = _argument(call, "scale_factor", 2 - has_self)
            return bool(factor) and not _is_whole_factor(verdicts, factor) and "recompute_scale_factor" not in named
        case "linear":
            mode = _argument(call, "mode", 3 - has_self)
            is_other = mode is None or (isinstance(mode, ast.Constant) and "linear" not in str(mode.value))
            return not is_other and not _argument(call, "align_corners", 4 - has_self)
    return "rounding_mode" not in named and may_matter(change.holds, _operands(verdicts, change, call, is_method))


def _argument(call: ast.Call, name: str, position: int) -> ast.expr | None:
    return call.args[position] if len(call.args) > position else keywords(call).get(name)


def _is_whole_factor(verdicts: Verdicts, factor: ast.expr | None) -> bool:
    if isinstance(factor, ast.Tuple | ast.List):
        return all(_is_whole_factor(verdicts, each) for each in factor.elts)
    if isinstance(factor, ast.Constant):
        return not isinstance(factor.value, float) or factor.value.is_integer()
    return factor is not None and verdicts.flow[factor].sort is Sort.INT


def _operands(verdicts: Verdicts, change: Change, call: ast.Call, is_method: bool) -> list[Value]:
    receiver = [call.func.value] if is_method and isinstance(call.func, ast.Attribute) else []
    given = [verdicts.flow[node] for node in (*receiver, *call.args, *keywords(call).values())]
    if change.holds == "bytes":
        return given[:2]
    if change.holds == "tensors":
        return given[: 1 + len(receiver)]
    return given if change.holds else [UNKNOWN]


def _fix(verdicts: Verdicts, change: Change, call: ast.Call, word: str) -> Rewrite | None:
    named = keywords(call)
    if change.default:
        return rewrites.with_keyword(*next(iter(change.default.items())))
    if change.renamed.keys() & named.keys() and len(call.args) < 3:
        is_plain = all(
            isinstance(named[name], ast.Constant | ast.Attribute | ast.Tuple)
            for name in change.renamed.keys() & named.keys()
        )
        has_none = any(isinstance(value, ast.Constant) and value.value is None for value in named.values())
        return rewrites.renaming(change.renamed) if is_plain and not has_none else None
    if change.holds == "linear" and isinstance(named.get("mode"), ast.Constant):
        return rewrites.with_keyword("align_corners", "True")
    if change.holds == "scale" and word != "upsample" and isinstance(named.get("scale_factor"), ast.Constant):
        return rewrites.with_keyword("recompute_scale_factor", "True")
    return None


def check_words(verdicts: Verdicts, node: ast.AST, shown_by: Callable[[str], Sequence[Change]]) -> None:
    """For the changes that lie behind what code spells out. A word that begins with a dot is any object's."""
    for word, place, is_torchs in _words(node, verdicts.module.aliases):
        for change in shown_by(word):
            if not is_torchs or may_come_from_torch(verdicts, is_torchs, verdicts.module.resolve(is_torchs)):
                verdicts.at_run_time(change, place)


def _words(node: ast.AST, aliases: Mapping[str, str]) -> Iterator[tuple[str, ast.expr, Use | None]]:
    """Each with its place, and the name that must be torch's for it to count."""
    match node:
        case ast.Attribute(attr=word):
            yield from ((word, node, node), (f".{word}", node, None))
        case ast.Name(id=word):
            yield aliases.get(word, word).rpartition(".")[2], node, node
        case ast.Constant(value=str(word)):
            yield repr(word[:20]), node, None
        case ast.keyword(arg=str(word)):
            yield f"{word}=", node.value, None


def check_lookup(verdicts: Verdicts, node: ast.AST, parent: ast.AST | None, changes: Sequence[Change]) -> None:
    """A name that is computed may be any of its owner's."""
    match node:
        case (
            ast.Call(func=ast.Name(id="getattr" | "vars"), args=[owner, *_])
            | ast.Attribute(attr="__dict__", value=owner)
        ):
            home = verdicts.module.resolve(owner)
            is_called = isinstance(parent, ast.Call) and parent.func is node and verdicts.flow[owner].may_be_tensor
            if not home and is_called and ast.unparse(owner) != "self" and "torch" in verdicts.module.aliases:
                home = "torch.Tensor"
        case ast.Call(func=ast.Name(id="eval")) if "torch" in verdicts.module.source.text:
            home = "torch"
        case _:
            return
    for change in changes if home.partition(".")[0] in PACKAGES else ():
        if any(f"{owner}.".startswith(f"{home}.") for owner, _ in change.touched) and change.applies(
            verdicts.module.age
        ):
            verdicts.at_run_time(change, node)
