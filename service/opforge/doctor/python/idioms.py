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


def check_idioms(module: Module) -> None:
    """Finds what is wrong in code of any age."""
    text = module.source.text
    if PYTHON2_STATEMENT.search("\n" + text) and (offset := module.parsed.python2_offset) is not None:
        line = module.source.line_at(offset)
        module.findings.append(module.source.finding(rules.PYTHON2, line, text[offset:].partition("\n")[0]))
    if "autograd" in text and "Function" in text:
        for node in module.nodes:
            if isinstance(node, ast.ClassDef) and _is_instance_style(module, node):
                module.report(rules.AUTOGRAD, node, f"class {node.name}")
    if "volatile" in text or ASYNC_ARGUMENT.search(text):
        for node in module.nodes:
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
    if not any(
        word in module.source.text for word in ("torch.load", "grid_sample", "affine_grid", ".data[0]", _CONVERTER)
    ):
        return
    for node in module.nodes:
        if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load) and "torch" in module.source.text:
            if module.code(node).endswith(".data[0]"):
                module.report(rules.SCALAR_INDEX, node)
        elif isinstance(node, ast.ImportFrom) and any(alias.name == _CONVERTER for alias in node.names):
            module.report(rules.RAGGED, node, _CONVERTER)
        elif isinstance(node, ast.Call) and None not in (given := keywords(node)):
            name = module.resolve(node.func)
            if name == "torch.load" and "weights_only" not in given:
                module.report(rules.CHECKPOINT, node)
            elif len(node.args) < _SAMPLERS.get(name, 0) and "align_corners" not in given:
                module.report(rules.ALIGN_CORNERS, node)
