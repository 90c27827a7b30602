"""Ways of calling torch that no longer work, or that now mean something else."""

import ast
import re

from opforge.doctor import rules
from opforge.doctor.python import rewrites
from opforge.doctor.python.module import Module, keywords, method
from opforge.doctor.python.syntax import ASYNC_ARGUMENT, ASYNC_STAND_IN, PYTHON2_STATEMENT

_FUNCTION_BASE = re.compile(r"torch\.autograd\.(?:function\.)?(?:Inplace)?Function")
_SAMPLERS = {"torch.nn.functional.grid_sample": 5, "torch.nn.functional.affine_grid": 3}  # align_corners's place
_CONVERTER = "ConvertSegToBoundingBoxCoordinates"
_SUSPECTS = (
    r"torch\.load\(",
    r"grid_sample\(",
    r"affine_grid\(",
    r"\.data(?:\.cpu\(\))?\[0\]",
    r"\.size\(\):",
)
_FUNCTION_WITH_SELF = r"Function\s*\)\s*:(?:(?!\nclass )[\s\S])*?def (?:__init__|forward\(\s*self)"


def check_idioms(module: Module) -> None:
    """Finds what is wrong in code of any age."""
    text = module.source.text
    if PYTHON2_STATEMENT.search("\n" + text) and (offset := module.parsed.python2_offset) is not None:
        line = module.source.line_at(offset)
        module.findings.append(module.source.finding(rules.PYTHON2, line, text[offset:].partition("\n")[0]))
    for node in module.nodes_with(_FUNCTION_WITH_SELF) if "autograd" in text else ():
        if isinstance(node, ast.ClassDef) and _is_instance_style(module, node):
            module.report(rules.AUTOGRAD, node, f"class {node.name}")
    for node in module.nodes_with(r"volatile *=", ASYNC_ARGUMENT.pattern):
        if isinstance(node, ast.Call):
            _check_arguments(module, node)


def _is_instance_style(module: Module, node: ast.ClassDef) -> bool:
    if not any(_FUNCTION_BASE.fullmatch(module.resolve(base)) for base in node.bases):
        return False
    methods = {item.name: item for item in node.body if isinstance(item, ast.FunctionDef)}
    if not (forward := methods.get("forward")) or forward.decorator_list:
        return False
    # Without the decorator, .apply still works, and passes the context as `self`.
    takes_self = [argument.arg for argument in forward.args.args[:1]] == ["self"]
    return "__init__" in methods or (takes_self and f"{node.name}.apply" not in module.source.text)


def _check_arguments(module: Module, call: ast.Call) -> None:
    given = keywords(call)
    if ASYNC_STAND_IN in given:
        certain = method(call) in ("cuda", "to", "type", "copy_")
        module.report(rules.ASYNC, call, fix=rewrites.non_blocking if certain else None)
    if "volatile" in given and module.resolve(call.func).endswith(".Variable"):
        value = given["volatile"]
        if not (isinstance(value, ast.Constant) and not value.value):
            module.report(rules.VOLATILE, call)


def check_changed_defaults(module: Module) -> None:
    """Finds what is sound in new code, and suspect in code written for an old torch."""
    uses_torch = "torch" in module.source.text
    for node in module.nodes_with(_CONVERTER, *_SUSPECTS if uses_torch else ()):
        match node:
            case ast.Subscript(slice=ast.Constant(value=0), ctx=ast.Load()) if uses_torch:
                if module.code(node.value).endswith((".data", ".data.cpu()")):
                    module.report(rules.SCALAR_INDEX, node)
            case ast.If(test=ast.UnaryOp(operand=ast.Call() as test) | (ast.Call() as test)) if uses_torch:
                if method(test) == "size" and not test.args:
                    module.report(rules.EMPTY_TEST, test)
            case ast.ImportFrom() if any(alias.name == _CONVERTER for alias in node.names):
                module.report(rules.RAGGED, node, _CONVERTER)
            case ast.Call() if None not in (given := keywords(node)):
                name = module.resolve(node.func)
                if name == "torch.load" and "weights_only" not in given:
                    module.report(rules.CHECKPOINT, node)
                elif len(node.args) < _SAMPLERS.get(name, 0) and "align_corners" not in given:
                    module.report(rules.ALIGN_CORNERS, node)
