"""Idioms that depend on what a tensor holds and where it lives."""

import ast
import re
from collections.abc import Iterator

from opforge.mend import rules
from opforge.mend.changes import CHANGES
from opforge.mend.python import rewrites
from opforge.mend.python.flow import Flow
from opforge.mend.python.module import Module, method
from opforge.mend.python.receivers import has_its_own, is_own_method
from opforge.mend.python.syntax import without_prose
from opforge.mend.python.values import CASTS, INDICES, RANKINGS, Division, Dtype, Sort, is_whole_number

# These convert their arguments to arrays, which up to torch 0.4 copied a CUDA tensor to the host.
_CONVERTING = frozenset(
    """abs argwhere array asarray ascontiguousarray bincount ceil count_nonzero exp flatnonzero floor histogram
    intersect1d isfinite isin isinf isnan log maximum median minimum percentile save savetxt setdiff1d sqrt union1d
    unique where""".split()  # noqa: SIM905
)
_NUMPY_NAMES = {f"numpy.{name}" for name in _CONVERTING}
_TAKING_INDICES = frozenset({"gather", "index_select", "scatter", "scatter_", "index_add_", "index_fill_", "take"})
_TAKING_MASKS = frozenset({"masked_fill", "masked_fill_", "masked_select", "masked_scatter", "masked_scatter_"})


def _making(dtype: Dtype, *calls: str) -> re.Pattern[str]:
    """A search for all that `values` knows to give a dtype. It is made from those tables, so it misses no new row."""
    casts = [name for name, kind in CASTS.items() if kind is dtype]
    called, types = "|".join([*casts, *calls]), "|".join(name.title() for name in casts)
    option = rf"torch\.(?:{'|'.join(casts)})\b"
    converted = rf"to\((?:[^()]|\([^()]*\))*?{option}"
    return re.compile(rf"\.(?:(?:{called})\(|(?:{types})Tensor|{converted})|=(?:(?<=dtype=)|(?<=dtype =))\s*{option}")


_MAKES_INTEGERS = _making(Dtype.INTEGER, *INDICES, *RANKINGS, "arange", "max", "min")
_DIVIDES = re.compile(r"/(?<!//)(?!/)")
_MAKES_BYTES = _making(Dtype.BYTE)
_MAY_MASK = re.compile(r"\[(?<=[\w\])]\[)[^\]]*?[A-Za-z_]|\.masked_|\.where\(")
_MAKES_CUDA = re.compile(r"""cuda(?:\(|\.\w+Tensor|(?<=["']cuda))""")


def check_tensors(module: Module) -> None:
    text = module.source.text
    if "torch" not in text:
        return
    # What `from torch import` has brought is called without the dot that the searches begin with.
    bare = re.findall(r"\w+", " ".join(re.findall(r"from torch import +(\([^)]*|.*)", text)))
    own = re.compile(rf"(?<![\w.])(?=(?:{'|'.join(bare)})\()") if any(map(_is_maker, bare)) else None
    functions = (own.sub(".", text) if own else text).split("def ")
    mentions_bytes = _MAKES_BYTES.search(text)
    reaches_numpy = _reaching_numpy(text, functions) if "numpy" in text and "cuda" in text else None

    def relevant(code: str) -> bool:
        """A quick test that spares most functions the analysis, and most files the parser."""
        if mentions_bytes and _MAKES_BYTES.search(code) and _MAY_MASK.search(code):
            return True
        if reaches_numpy and _MAKES_CUDA.search(code) and reaches_numpy.search(code):
            return True
        if "/" not in code or not _MAKES_INTEGERS.search(code):
            return False
        code = without_prose(code)
        return bool(_DIVIDES.search(code) and _MAKES_INTEGERS.search(code))

    if not any(map(relevant, functions)):
        return
    flow = Flow(module, lambda code: relevant(own.sub(".", code) if own else code))
    _check_divisions(module, flow)
    for node in flow.known:
        if isinstance(node, ast.Call) and module.resolve(node.func) in _NUMPY_NAMES:
            _check_numpy_call(module, flow, node)
        for mask, certain in _masks(module, flow, node):
            if flow[mask].sort is Sort.TENSOR and flow[mask].dtype is Dtype.BYTE:
                module.report(rules.BYTE_MASK, mask, fix=rewrites.calling("bool") if certain else None)


def _is_maker(name: str) -> bool:
    return any(pattern.match(f".{name}(") for pattern in (_MAKES_INTEGERS, _MAKES_BYTES))


def _reaching_numpy(text: str, functions: list[str]) -> re.Pattern[str] | None:
    """Matches a call that converts its argument to an array, or a call of a function that leads to one."""
    spellings = ["numpy", *re.findall(r"numpy as (\w+)", text)]
    calls = {f"{np}.{name}" for np in spellings for name in re.findall(rf"{np}\.(\w+)\(", text) if name in _CONVERTING}
    while calls:
        pattern = re.compile(rf"(?:{'|'.join(map(re.escape, sorted(calls)))})\((?!\[)")
        callers = {function.partition("(")[0] for function in functions[1:] if pattern.search(function)}
        if not (new := {name for name in callers - calls if name.isidentifier() and name != "__init__"}):
            return pattern
        calls |= new
    return None


def _check_divisions(module: Module, flow: Flow) -> None:
    if not any(value.quotients for value in flow.known.values()):
        return
    indexing = {
        division
        for node in flow.known
        for index in _indices(node)
        for division in flow[index].quotients
        if _needs_integers(module, flow, node)
    }
    for node in flow.known:
        if isinstance(node, Division) and node in indexing:
            if flow[node].dtype is Dtype.INDEX:  # a negative quotient was truncated, and // would floor it
                module.report(rules.INDEX_DIVISION, node, fix=rewrites.floor_division)
            elif not CHANGES["integer-division"].applies(module.age):
                module.report(rules.INDEX_DIVISION, node)


def _indices(node: ast.AST) -> list[ast.expr]:
    if isinstance(node, ast.Subscript):
        return node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    if isinstance(node, ast.Call) and (name := method(node)) in _TAKING_INDICES:
        positional = node.args[-1:] if name in ("gather", "index_select", "take") else node.args[-2:-1]
        return [keyword.value for keyword in node.keywords if keyword.arg == "index"] or positional
    return []


def _needs_integers(module: Module, flow: Flow, node: ast.AST) -> bool:
    """Not so for Matplotlib's `scatter`, or for a class of the repository that looks up fractions."""
    if isinstance(node, ast.Subscript):
        return not has_its_own(module, node.value, "__getitem__")
    assert isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)
    if flow[node.func.value].sort is Sort.TENSOR or module.resolve(node.func.value) in ("torch", "numpy"):
        return True
    if module.as_imported(node.func) or is_own_method(module, node):
        return False
    named = {keyword.arg for keyword in node.keywords}
    has_dimension = "dim" in named or (len(node.args) > 1 and is_whole_number(node.args[0]))
    return node.func.attr != "scatter" or has_dimension


def _masks(module: Module, flow: Flow, node: ast.AST) -> Iterator[tuple[ast.expr, bool]]:
    """Each expression that serves as a mask, and whether that is certain: to NumPy, bytes are positions."""
    if isinstance(node, ast.Subscript):
        yield from ((index, flow[node.value].sort is Sort.TENSOR) for index in _indices(node))
    elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        is_function = module.resolve(node.func.value) == "torch"
        if node.func.attr in _TAKING_MASKS:
            certain = is_function or flow[node.func.value].sort is Sort.TENSOR or not is_own_method(module, node)
            yield from ((mask, certain) for mask in node.args[is_function : is_function + 1])
        elif node.func.attr == "where" and is_function and len(node.args) == 3:
            yield node.args[0], True


def _check_numpy_call(module: Module, flow: Flow, call: ast.Call) -> None:
    for argument in call.args:
        if not flow[argument].cuda or flow[argument].sort is Sort.RANKING:
            continue
        if flow[argument].sort is not Sort.TENSOR:
            guardable = isinstance(argument, ast.Name) and module.aliases.get("torch") == "torch"
            fix = rewrites.host_if_tensor if guardable else None
            module.report(rules.NUMPY_ON_CUDA, argument, module.code(call), fix)
        elif module.resolve(call.func) == "numpy.argwhere":
            module.report(rules.NUMPY_ON_CUDA, call, fix=rewrites.argwhere_of_tensor)
        else:
            module.report(rules.NUMPY_ON_CUDA, argument, module.code(call), rewrites.calling("cpu"))
