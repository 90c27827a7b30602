"""Mends the line at which a run has failed. The failure proves what reading could not: what the line's values are.

Each new line gives what the old one gave on its old stack, also for the values on which it did not fail.
"""

import ast
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from opforge.mend.python.module import Module, imported_names, keywords, method
from opforge.mend.python.rewrites import Edit, apply_edits, with_keyword
from opforge.mend.python.syntax import attempt
from opforge.mend.source import Source
from opforge.project.age import Age, Package
from opforge.revive.environment.facts import STANDARD
from opforge.revive.trial.causes import Sign
from opforge.revive.trial.errors import Frame

_STAND_INS = {
    "_ragged": '''def _ragged(rows):
    """Rows of unequal length make an array of objects, as they did before NumPy 1.24. Others stay as they are."""
    import numpy

    try:
        numpy.asarray(rows)
    except ValueError:
        return numpy.array(rows, dtype=object)
    return rows
''',
    "_whole": '''def _whole(value):
    """Floats are cut to integers, as they were for a count, a shape, an index or a point."""
    import numbers

    if isinstance(value, slice):
        return slice(_whole(value.start), _whole(value.stop), _whole(value.step))
    if type(value) in (tuple, list):
        return type(value)(map(_whole, value))
    is_scalar = isinstance(value, numbers.Real) or getattr(value, "ndim", None) == 0
    return int(value) if is_scalar and "float" in str(getattr(value, "dtype", type(value))) else value
''',
    "_to_host": '''def _to_host(index):
    """A tensor on the host took an index that is on a card, before torch 1.13."""
    if isinstance(index, tuple):
        return tuple(map(_to_host, index))
    return index.cpu() if getattr(index, "is_cuda", False) else index
''',
    "_numbers": '''def _numbers(value):
    """A tensor's sum, norm or element was one of Python's numbers, before torch 0.4."""
    if type(value) in (tuple, list):
        return type(value)(map(_numbers, value))
    return value.item() if getattr(value, "is_cuda", False) and not value.ndim else value
''',
}
_TAKE_ROWS = {
    **dict.fromkeys(["array", "asarray", "asanyarray", "shape", "delete", "copy", "take"], slice(0, 1)),
    **dict.fromkeys(["random.choice", "random.permutation", "array_split", "split"], slice(0, 1)),
    **dict.fromkeys(["save", "savez", "savez_compressed"], slice(1, None)),
}
_TAKE_POINTS = {"rectangle": (1, 2), "line": (1, 2), "arrowedLine": (1, 2), "circle": (1,), "putText": (2,)}
Wrap = tuple[ast.expr, str]
"""An expression, and the text that takes its place, with `{}` for it."""


@dataclass(frozen=True)
class Rule:
    package: Package | None
    release: str
    """The line did not fail before this release of that package."""
    says: str
    fix: Callable[[Module, ast.expr], list[Wrap] | Edit | None]


@dataclass(frozen=True)
class MendedLine:
    data: bytes
    says: str


def mend_line(source: Source, frame: Frame, sign: Sign, age: Age | None) -> MendedLine | None:
    """None unless just one expression there fits. `age` is None for a package, whose failure is never a new mistake."""
    module = Module(source)
    for rule in _RULES.get(sign, ()):
        if age and (age.predates(rule.package, rule.release) is False if rule.package else not age.torch.best):
            continue
        fixes = [fix for node in _suspects(module, frame) if (fix := rule.fix(module, node))]
        if len(fixes) == 1 and (text := _edited(module, fixes[0], frame.line)):
            return MendedLine(text.encode(source.encoding), rule.says)
    return None


def drop_import(source: Source, frame: Frame) -> MendedLine | None:
    """For a module of the standard library that this Python lacks. Editors add such lines, as of tkinter, unasked."""
    module = Module(source)
    body = module.parsed.tree.body
    on_the_line = [node for node in body if node.lineno <= frame.line <= (node.end_lineno or 0)]
    match on_the_line:
        case [ast.Import() | ast.ImportFrom() as statement] if not source.path.endswith("__init__.py"):
            start, end = module.span(statement)
            rest = source.text[:start] + re.sub(r"^[ \t]*(?:#.*)?\r?\n", "", source.text[end:])
            names = list(imported_names(statement))
            is_unused = all(name != "*" and not re.search(rf"\b{name}\b", rest) for name, _, _ in names)
            if is_unused and all(loaded.partition(".")[0] in STANDARD for _, _, loaded in names):
                return MendedLine(rest.encode(source.encoding), "an unused import that this Python lacks goes")
    return None


def _suspects(module: Module, frame: Frame) -> Iterator[ast.expr]:
    for node in (x for x in ast.walk(module.parsed.tree) if isinstance(x, ast.Call | ast.Subscript | ast.Attribute)):
        ends_there = frame.end in (None, (node.end_lineno, node.end_col_offset))
        if ends_there and node.lineno <= frame.line <= (node.end_lineno or 0):
            yield node


def _edited(module: Module, fix: list[Wrap] | Edit, line: int) -> str | None:
    if isinstance(fix, Edit):
        edits = [fix]
    else:
        edits = [Edit(*module.span(node), text.replace("{}", module.code(node))) for node, text in fix]
    top = next(node for node in module.parsed.tree.body if (node.end_lineno or 0) >= line)
    start = module.source.line_starts[min(x.lineno for x in [top, *getattr(top, "decorator_list", ())]) - 1]
    for name, code in _STAND_INS.items():
        if any(f"{name}(" in str(edit.rewrite) for edit in edits):
            code = module.with_line_ends(code + "\n\n")
            if (found := module.source.text.find(code)) < 0 and module.binds(name):
                return None
            edits += [Edit(start, start, code)] if found < 0 or found > start else []
    text = apply_edits(module.source.text, edits)
    return text if isinstance(attempt(text), ast.Module) else None


def _called(module: Module, node: ast.expr) -> str:
    return module.as_imported(node.func) if isinstance(node, ast.Call) else ""


def _wrapped(nodes: list[ast.expr], name: str) -> list[Wrap]:
    """Not what is wrapped already: then that was not the cause."""
    plain = (x for x in nodes if not isinstance(x, ast.Constant | ast.Starred | ast.GeneratorExp))
    return [(node, f"{name}({{}})") for node in plain if not ast.unparse(node).startswith(f"{name}(")]


def _rows(module: Module, node: ast.expr) -> list[Wrap] | None:
    name = _called(module, node)
    if not (isinstance(node, ast.Call) and name.startswith("numpy.") and (rows := _TAKE_ROWS.get(name[6:]))):
        return None
    if name.endswith("array") and (len(node.args) > 1 or "dtype" in keywords(node)):  # that always raised
        return None
    named = [each.value for each in node.keywords if each.arg] if "savez" in name else []
    return _wrapped([*node.args[rows], *named], "_ragged")


def _view(module: Module, node: ast.expr) -> Edit | None:
    """`reshape` may copy, so it serves only where nothing is written to the result."""
    if not isinstance(node, ast.Call) or method(node) not in ("view", "view_as") or _is_written_to(module, node):
        return None
    end = module.span(node.func)[1]
    return Edit(end - len(method(node)), end, method(node).replace("view", "reshape"))


def _is_written_to(module: Module, node: ast.Call) -> bool:
    scope = module.scopes(node)[0]
    assigned = (x for x in ast.walk(scope) if isinstance(x, ast.Assign) and _starts_with(x.value, {ast.unparse(node)}))
    own = {ast.unparse(node), *(ast.unparse(target) for each in assigned for target in each.targets)}
    for each in ast.walk(scope):
        match each:
            case ast.AugAssign(target=written) | ast.Subscript(value=written, ctx=ast.Store()):
                candidates = [written]
            case ast.Call(func=ast.Attribute(value=written, attr=name)) if re.search(r"[^_]_$", name):
                candidates = [written, *each.args[:1]] if "init" in ast.unparse(written) else [written]
            case ast.keyword(arg="out", value=written):
                candidates = [written]
            case _:
                continue
        if any(_starts_with(candidate, own) for candidate in candidates):
            return True
    return False


def _starts_with(node: ast.expr, own: set[str]) -> bool:
    """Whether it is one of these, or may share memory with one."""
    while ast.unparse(node) not in own:
        match node:
            case ast.Subscript(value=inner) | ast.Attribute(value=inner):
                node = inner
            case ast.Call(func=ast.Attribute(value=inner, attr=name)) if name not in ("sum", "mean", "clone"):
                node = inner
            case _:
                return False
    return True


def _samples(module: Module, node: ast.expr) -> list[Wrap] | None:
    if not (isinstance(node, ast.Call) and _called(module, node) in ("numpy.linspace", "numpy.logspace")):
        return None
    return _wrapped([*node.args[2:3], *filter(None, [keywords(node).get("num")])], "_whole")


def _shape(module: Module, node: ast.expr) -> list[Wrap] | None:
    if isinstance(node, ast.Call) and _called(module, node) in ("numpy.zeros", "numpy.ones", "numpy.empty"):
        return _wrapped(node.args[:1], "_whole")
    is_a_method = isinstance(node, ast.Call) and method(node) == "reshape" and not _called(module, node)
    return _wrapped(node.args, "_whole") if isinstance(node, ast.Call) and is_a_method else None


def _bounds(module: Module, node: ast.expr) -> list[Wrap] | None:
    is_random = _called(module, node) in ("random.randint", "random.randrange")
    return _wrapped(node.args, "_whole") if isinstance(node, ast.Call) and is_random else None


def _size(module: Module, node: ast.expr) -> list[Wrap] | None:
    is_a_draw = _called(module, node) in ("numpy.random.choice", "numpy.random.randint")
    size = keywords(node).get("size") if isinstance(node, ast.Call) and is_a_draw else None
    return _wrapped([size], "_whole") if size else None


def _index_parts(node: ast.expr) -> list[ast.expr]:
    index = [node.slice] if isinstance(node, ast.Subscript) else []
    items = [x for each in index for x in (each.elts if isinstance(each, ast.Tuple) else [each])]
    return [x for each in items for x in ((each.lower, each.upper) if isinstance(each, ast.Slice) else [each]) if x]


def _points(module: Module, node: ast.expr) -> list[Wrap] | None:
    places = _TAKE_POINTS.get(_called(module, node).removeprefix("cv2."), ())
    return (
        _wrapped([x for i, x in enumerate(node.args) if i in places], "_whole") if isinstance(node, ast.Call) else None
    )


def _operands(module: Module, node: ast.expr) -> list[Wrap] | None:
    is_numpys = isinstance(node, ast.Call) and _called(module, node).startswith("numpy.")
    return _wrapped(node.args, "_numbers") if isinstance(node, ast.Call) and is_numpys else None


def _pixels(module: Module, node: ast.expr) -> list[Wrap] | None:
    """Given a mode, Pillow took the bytes as they were."""
    if isinstance(node, ast.Call) and _called(module, node) == "PIL.Image.fromarray" and node.args:
        return [(node.args[0], _method(node.args[0], 'view("uint8")'))] if node.args[1:] or node.keywords else None
    return None


def _sequence(module: Module, node: ast.expr) -> list[Wrap] | None:
    takes_one = re.fullmatch(r"numpy\.(?:[vhd]?stack|column_stack)|random\.sample", _called(module, node))
    if not (isinstance(node, ast.Call) and takes_one and node.args):
        return None
    is_bare = isinstance(node.args[0], ast.GeneratorExp)  # its parentheses may be those of the call
    return [(node.args[0], "(list{})" if is_bare else "list({})")]


def _scalar(module: Module, node: ast.expr) -> list[Wrap] | None:
    match node:
        case ast.Call(func=ast.Name(id="int" | "float"), args=[value]):
            return [(value, f"{_numpy(module)}.asarray({{}}).item()")]
    return None


def _numpy(module: Module) -> str:
    return next((local for local, name in module.aliases.items() if name == "numpy"), '__import__("numpy")')


def _old_pickle(module: Module, node: ast.expr) -> Edit | None:
    is_a_load = re.fullmatch(r"(?:_?pickle|six\.moves\.cPickle|numpy)\.loads?", _called(module, node))
    if not (isinstance(node, ast.Call) and is_a_load) or "encoding" in keywords(node):
        return None
    return Edit(*module.span(node), with_keyword("encoding", '"latin1"'))


def _submodule(module: Module, node: ast.expr) -> Edit | None:
    """The code has counted on another package to import it. The new line goes before the import of its package."""
    name = module.as_imported(node) if isinstance(node, ast.Attribute) else ""
    top = name.partition(".")[0]
    if not top or (module.binds(top) and module.aliases.get(top) != top):
        return None
    for statement in (x for x in module.parsed.tree.body if isinstance(x, ast.Import | ast.ImportFrom)):
        is_of_it = any(loaded.partition(".")[0] == top for _, _, loaded in imported_names(statement))
        if is_of_it and module.margin(statement) == "":
            start = module.span(statement)[0]
            return Edit(start, start, module.with_line_ends(f"import {name}\n"))
    return None


def _method(node: ast.expr, call: str) -> str:
    return f"{{}}.{call}" if isinstance(node, ast.Name | ast.Call | ast.Attribute | ast.Subscript) else f"({{}}).{call}"


_CUT = "a float is cut to an integer again"
_RULES: dict[Sign, list[Rule]] = {
    Sign.RAGGED: [Rule("numpy", "1.24", "rows of unequal length make an array of objects again", _rows)],
    Sign.STRIDES: [Rule(None, "", "view becomes reshape, as nothing writes to its result", _view)],
    Sign.FLOAT_COUNT: [
        Rule("numpy", "1.18", _CUT, _samples),
        Rule("numpy", "1.13", _CUT, _shape),
        Rule("numpy", "1.13", _CUT, _size),
        Rule("python", "3.12", _CUT, _bounds),
    ],
    Sign.FLOAT_INDEX: [Rule("numpy", "1.13", _CUT, lambda _, node: _wrapped(_index_parts(node), "_whole"))],
    Sign.FLOAT_POINT: [Rule("torch", "1.10", _CUT, _points)],  # OpenCV took floats until the days of that torch
    Sign.INDEX_ON_A_CARD: [
        Rule(
            "torch", "1.13", "the index is moved to the host", lambda _, node: _wrapped(_index_parts(node), "_to_host")
        )
    ],
    Sign.ARRAY_OF_A_CARD: [Rule("torch", "0.4", "NumPy gets a number again, and not a tensor", _operands)],
    Sign.SIGNED_PIXELS: [Rule("pillow", "11.3", "Pillow gets the same bytes, as unsigned ones", _pixels)],
    Sign.NOT_A_SEQUENCE: [Rule(None, "", "the items are put in a list", _sequence)],
    Sign.NOT_A_SCALAR: [Rule(None, "", "an array of one element gives that element", _scalar)],
    Sign.NOT_IMPORTED: [Rule(None, "", "it imports the module that another package once brought in", _submodule)],
    Sign.OLD_PICKLE: [Rule(None, "", "the file is read as one that Python 2 wrote", _old_pickle)],
}
