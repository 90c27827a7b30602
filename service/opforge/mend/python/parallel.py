"""The private parts of torch's DataParallel and DistributedDataParallel on which their subclasses counted."""

import ast
from textwrap import indent

from opforge.mend import rules
from opforge.mend.python import receivers
from opforge.mend.python.module import Module, bound_by
from opforge.mend.python.names import excused_among, unguarded
from opforge.mend.python.patterns import Idiom, check_patterns
from opforge.mend.python.rewrites import Edit

_GET_STREAM = "torch.nn.parallel._functions._get_stream"
_CARD_COUNT = "_specify_ddp_gpu_num"
_MOVING = '''def _run_ddp_forward(self, *inputs, **kwargs):
    """torch's forward no longer asks a subclass to move the inputs."""
    if self.device_ids:
        inputs, kwargs = (each[0] for each in self.{})
    return super()._run_ddp_forward(*inputs, **kwargs)
'''
_MOVERS = (
    ("to_kwargs", "1.12", "to_kwargs(inputs, kwargs, self.device_ids[0])"),
    ("scatter", "1.8", "scatter(inputs, kwargs, self.device_ids)"),
)
"""Each with the first release whose forward no longer called it."""


def _is_wrapper(module: Module, owner: ast.ClassDef) -> bool:
    bases = map(module.resolve, owner.bases)
    return any(base.startswith("torch.") and base.endswith(".DistributedDataParallel") for base in bases)


def _is_torchs(module: Module, node: ast.expr) -> bool:
    """Whether the first private member in the expression is one of torch's wrapper, in code that counts on it."""
    member = next(x for x in reversed([*ast.walk(node)]) if isinstance(x, ast.Attribute) and x.attr in _MEMBERS)
    if node in excused_among(module, module.nodes_around(node)):
        return False
    if (owner := receivers.class_of_self(module, member.value)) and _is_wrapper(module, owner):
        is_assigned = any(bound_by(x) == member.attr for x in owner.body) or f".{member.attr} =" in module.source.text
        return not is_assigned
    return not receivers.is_defined(module, member.attr) and module.occurs("DistributedDataParallel")


_MEMBERS = {"_sync_params", "_sync_params_and_buffers", "_use_replicated_tensor_module", "ddp_join_enabled"}
_IDIOMS = tuple(
    Idiom(rules.REMOVED_TORCH, old, new, _is_torchs)
    for old, new in {
        "X._sync_params()": "_sync_module_buffers(X)",
        "X._sync_params_and_buffers()": "_sync_module_states(X)",
        "X._sync_params_and_buffers(R)": "_sync_module_states(X, R)",
        "X._sync_params_and_buffers(authoritative_rank=R)": "_sync_module_states(X, R)",
        "X._replicated_tensor_module if Y._use_replicated_tensor_module else Z": "Z",
        "X._use_replicated_tensor_module": "False",
        "X.ddp_uneven_inputs_config.ddp_join_enabled": "X._join_config.enable",
        "X.ddp_join_enabled": "X._join_config.enable",
    }.items()
)


def check_parallel(module: Module) -> None:
    check_patterns(module, _IDIOMS)
    if _CARD_COUNT in module.words:
        _check_card_counts(module)
    if "_get_stream" in module.words and not module.age.is_today:
        _check_streams(module)
    for node in module.statements if "DistributedDataParallel" in module.words else ():
        if isinstance(node, ast.ClassDef) and _is_wrapper(module, node):
            _check_moving(module, node)


def _check_streams(module: Module) -> None:
    """Up to torch 2.0 it took the number of a card. A library may have been released later, and not have noticed."""
    for call in unguarded(module, r"_get_stream\("):
        match call:
            case ast.Call(args=[ast.Call(func=maker)]) if ast.unparse(maker).endswith("device"):
                pass
            case ast.Call(args=[ast.Attribute(attr="device")]):
                pass
            case ast.Call(args=[given]) if module.resolve(call.func) == _GET_STREAM:
                module.report(rules.CHANGED_CALL, given, module.code(call), f"_as_device({module.code(given)})")


def _check_card_counts(module: Module) -> None:
    """Up to torch 1.8, SyncBatchNorm had to be told that its process has one card."""
    calls = [*unguarded(module, rf"{_CARD_COUNT}\(")]
    for statement in module.statements:
        match statement:
            case ast.Expr(ast.Call(ast.Attribute(layer, name), [ast.Name() | ast.Constant()]) as call):
                is_inherited = isinstance(layer, ast.Call) and ast.unparse(layer.func) == "super"
                is_torchs = is_inherited or (call in calls and not receivers.is_defined(module, name))
                if name == _CARD_COUNT and is_torchs:
                    module.report(rules.REMOVED_TORCH, statement, fix="pass")


def _check_moving(module: Module, owner: ast.ClassDef) -> None:
    methods = {node.name: node for node in owner.body if isinstance(node, ast.FunctionDef)}
    if methods.keys() & {"forward", "_pre_forward", "_run_ddp_forward"}:
        return
    for name, release, call in _MOVERS:
        if name in methods and module.age.predates("torch", release) is not False:
            start, margin = module.span(methods[name])[0], module.margin(methods[name])
            fix = None
            if margin and not methods[name].decorator_list:
                code = indent(_MOVING.format(call).replace("    ", margin[owner.col_offset :]), margin)
                fix = Edit(start, start, module.with_line_ends(f"{code.lstrip()}\n{margin}"))
            module.report(rules.CHANGED_CALL, owner.bases[0], f"torch no longer calls {owner.name}.{name}", fix)
            return
