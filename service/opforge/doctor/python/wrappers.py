"""Finds the Python files that call a native NMS or RoI operator, and tells which calls they offer."""

import ast
from dataclasses import dataclass
from enum import Enum, auto

from opforge.doctor.kernels import Operation
from opforge.doctor.python.module import Module, method


class Call(Enum):
    NMS_GPU = auto()  # f(dets, thresh), on the GPU
    NMS_CPU = auto()
    NMS_EITHER = auto()  # f(dets, thresh), on the device of dets
    NMS_SCORES = auto()  # f(boxes, scores, thresh)
    NMS_GROUPS = auto()  # f(boxes, scores, idxs, thresh)
    CROP_INSTANCE = auto()  # F(height, width)(image, boxes, box_ind)
    CROP_APPLY = auto()  # F.apply(image, boxes, box_ind, height, width)
    CROP_MODULE = auto()
    ROI_ALIGN_FUNCTION = auto()
    ROI_ALIGN_3D_FUNCTION = auto()
    ROI_ALIGN_MODULE = auto()


@dataclass(frozen=True)
class Wrapper:
    path: str
    line: int
    operation: Operation
    calls: dict[str, Call]  # by name; empty if the file does more than pass its arguments on
    binding: str  # the function that it calls in a package's `_C`; empty if its sources are in its own folder


def read_wrapper(module: Module) -> Wrapper | None:
    text = module.source.text
    readers = (
        (Operation.NMS, "", ".gpu_nms(" in text, _ffi_nms),
        (Operation.NMS, "nms", "_C.nms" in text, _extension_nms),
        (Operation.NMS, "", "extension.nms(" in text, _separate_nms),
        (Operation.ROI_ALIGN, "", "extension.roi_align(" in text, _separate_roi_align),
        (Operation.CROP, "", "crop_and_resize" in text and "Function" in text, _crop),
        (Operation.ROI_ALIGN, "roi_align_forward", "_C.roi_align_forward(" in text, _roi_align),
    )
    for operation, binding, mentioned, reader in readers:
        if mentioned and (found := reader(module.parsed.tree.body)):
            return Wrapper(module.source.path, found[0].lineno, operation, found[1], binding)
    return None


Found = tuple[ast.stmt, dict[str, Call]] | None


def _ffi_nms(body: list[ast.stmt]) -> Found:
    kinds = {("gpu_nms",): Call.NMS_GPU, ("cpu_nms",): Call.NMS_CPU, ("cpu_nms", "gpu_nms"): Call.NMS_EITHER}
    found = {}
    for function in (node for node in body if isinstance(node, ast.FunctionDef)):
        calls = [call for call in _calls(function) if method(call) in ("gpu_nms", "cpu_nms") and len(call.args) >= 4]
        if calls:
            found[function] = (
                kinds[tuple(sorted({method(call) for call in calls}))] if _is_plain_nms(function, calls) else None
            )
    return (next(iter(found)), {function.name: call for function, call in found.items() if call}) if found else None


def _is_plain_nms(function: ast.FunctionDef, calls: list[ast.Call]) -> bool:
    """It ranks the boxes, passes them and the threshold on, and returns all that were kept."""
    if len(parameters := _parameters(function)) != 2:
        return False
    passed = all(ast.unparse(call.args[-1]) == parameters[1] for call in calls)
    returned = [node.value for node in ast.walk(function) if isinstance(node, ast.Return) and node.value]
    cut_once = all(sum(isinstance(part, ast.Slice) for part in ast.walk(value)) == 1 for value in returned)
    ranked = "descending=True" in ast.unparse(function)
    return passed and ranked and cut_once and not _recomputes(function, parameters)


def _extension_nms(body: list[ast.stmt]) -> Found:
    for node in body:
        if isinstance(node, ast.Assign) and ast.unparse(node.value) in ("_C.nms", "amp.float_function(_C.nms)"):
            return node, {ast.unparse(node.targets[0]): Call.NMS_SCORES}
    return None


def _separate_nms(body: list[ast.stmt]) -> Found:
    for function, call in _returned_calls(body):
        if ast.unparse(call.func).endswith("extension.nms"):
            inputs = _parameters(function)
            if [*map(ast.unparse, call.args)] != inputs or len(inputs) != 3 or _assigns(function, inputs):
                return function, {}
            callers = (other for other, inner in _returned_calls(body) if ast.unparse(inner.func) == function.name)
            batched = [other.name for other in callers if other.name == "batched_nms" and len(_parameters(other)) == 4]
            return function, {function.name: Call.NMS_SCORES} | dict.fromkeys(batched, Call.NMS_GROUPS)
    return None


def _separate_roi_align(body: list[ast.stmt]) -> Found:
    kinds = {6: Call.ROI_ALIGN_FUNCTION, 7: Call.ROI_ALIGN_3D_FUNCTION}
    found = [(function, call) for function, call in _returned_calls(body) if method(call) == "roi_align"]
    plain = {
        function.name: kinds[len(call.args)]
        for function, call in found
        if len(call.args) in kinds and len(_parameters(function)) == 5
        if not any(isinstance(node, ast.BinOp | ast.AugAssign) for node in ast.walk(function))
    }
    return (found[0][0], plain) if found else None


def _returned_calls(body: list[ast.stmt]) -> list[tuple[ast.FunctionDef, ast.Call]]:
    functions = (node for node in body if isinstance(node, ast.FunctionDef))
    ends = ((function, function.body[-1]) for function in functions)
    return [(f, end.value) for f, end in ends if isinstance(end, ast.Return) and isinstance(end.value, ast.Call)]


def _crop(body: list[ast.stmt]) -> Found:
    for node, forward in _forwards(body):
        calls = [
            call
            for call in _calls(forward)
            if "crop_and_resize" in (name := ast.unparse(call.func)) and "forward" in name
        ]
        if not calls:
            continue
        inputs = _parameters(forward)[1:4]
        passed = all([ast.unparse(argument) for argument in call.args[:3]] == inputs for call in calls)
        if not passed or _assigns(forward, inputs):
            return node, {}
        style = Call.CROP_APPLY if forward.decorator_list else Call.CROP_INSTANCE
        return node, {node.name: style} | dict.fromkeys(_modules_around(node.name, body), Call.CROP_MODULE)
    return None


def _roi_align(body: list[ast.stmt]) -> Found:
    for node, forward in _forwards(body):
        if any(method(call) == "roi_align_forward" and len(call.args) == 6 for call in _calls(forward)):
            if len(_parameters(forward)) != 6 or _assigns(forward, _parameters(forward)[1:]):
                return node, {}
            assignments = (other for other in body if isinstance(other, ast.Assign))
            names = [ast.unparse(a.targets[0]) for a in assignments if ast.unparse(a.value) == f"{node.name}.apply"]
            modules = [module for name in names for module in _modules_around(name, body)]
            return node, dict.fromkeys(names, Call.ROI_ALIGN_FUNCTION) | dict.fromkeys(modules, Call.ROI_ALIGN_MODULE)
    return None


def _forwards(body: list[ast.stmt]) -> list[tuple[ast.ClassDef, ast.FunctionDef]]:
    classes = (node for node in body if isinstance(node, ast.ClassDef))
    return [(c, f) for c in classes for f in c.body if isinstance(f, ast.FunctionDef) and f.name == "forward"]


def _modules_around(name: str, body: list[ast.stmt]) -> list[str]:
    """The classes whose forward does nothing but hand its inputs to `name`."""
    found = []
    for node, forward in _forwards(body):
        match [statement for statement in forward.body if not isinstance(statement, ast.Expr)]:
            case [ast.Return(value=ast.Call() as call)] if ast.unparse(call.func).startswith(name):
                inputs = _parameters(forward)[1:]
                if [ast.unparse(argument) for argument in call.args[: len(inputs)]] == inputs:
                    found.append(node.name)
    return found


def _calls(node: ast.AST) -> list[ast.Call]:
    return [inner for inner in ast.walk(node) if isinstance(inner, ast.Call)]


def _parameters(function: ast.FunctionDef) -> list[str]:
    return [parameter.arg for parameter in function.args.args]


def _assignments(function: ast.FunctionDef, names: list[str]) -> list[ast.Assign | ast.AugAssign]:
    return [
        node
        for node in ast.walk(function)
        if isinstance(node, ast.Assign | ast.AugAssign)
        if ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target).partition("[")[0] in names
    ]


def _assigns(function: ast.FunctionDef, names: list[str]) -> bool:
    harmless = {f"{name} = {name}.contiguous()" for name in names}
    return any(ast.unparse(node) not in harmless for node in _assignments(function, names))


def _recomputes(function: ast.FunctionDef, names: list[str]) -> bool:
    parts = (part for node in _assignments(function, names) for part in ast.walk(node))
    return any(isinstance(part, ast.BinOp | ast.AugAssign | ast.Compare | ast.Slice) for part in parts)
