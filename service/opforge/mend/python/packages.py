"""What libraries do: tell schedulers apart, search for weights, format settings, and check their torch's CUDA."""

import ast

from opforge.mend import rules
from opforge.mend.python import rewrites
from opforge.mend.python.module import Module, keywords
from opforge.mend.python.names import unguarded
from opforge.mend.python.rewrites import Edit

_SCHEDULER = "torch.optim.lr_scheduler._LRScheduler"
_IDLE_KEYWORDS = {"yapf.yapflib.yapf_api.FormatCode": "verify", "yapf.yapflib.yapf_api.FormatFile": "verify"}
"""They are gone, and never changed a result."""
_NAMESPACE = '__path__ = __import__("pkgutil").extend_path(__path__, __name__)'


def check_packages(module: Module) -> None:
    if "_LRScheduler" in module.words and module.age.predates("torch", "2.0") is not False:
        _check_scheduler_tests(module)
    if {"torchvision", "model_urls"} <= module.words and module.age.predates("torchvision", "0.15") is not False:
        _check_searches_for_weights(module)
    for function, keyword in _IDLE_KEYWORDS.items():
        name = function.rpartition(".")[2]
        for node in unguarded(module, rf"{name}\(") if {name, keyword} <= module.words else ():
            if isinstance(node, ast.Call) and keyword in keywords(node) and module.resolve(node.func) == function:
                module.report(rules.CHANGED_CALL, node, fix=rewrites.renaming({keyword: ""}))
    for node in unguarded(module, r"declare_namespace\(") if "pkg_resources" in module.words else ():
        if isinstance(node, ast.Expr) and ast.unparse(node).endswith(".declare_namespace(__name__)"):
            module.report(rules.REMOVED_NAME, node, fix=_NAMESPACE)


def _check_scheduler_tests(module: Module) -> None:
    """Since torch 2.0 its own schedulers derive from LRScheduler, so a test for the old base misses them all."""
    nodes = unguarded(module, "_LRScheduler")
    for node in nodes:
        match node:
            case ast.Call(func=ast.Name(id="isinstance"), args=[value, base]) if module.resolve(base) == _SCHEDULER:
                module.report(rules.OLD_RESULT, node, fix=f"_is_scheduler({module.code(value)})")
            case ast.Tuple() | ast.List() | ast.Compare() | ast.Assign() | ast.Call():
                is_test = not isinstance(node, ast.Call) or ast.unparse(node.func) == "issubclass"
                parts = (x for x in ast.iter_child_nodes(node) if isinstance(x, ast.expr) and is_test)
                for base in (x for x in parts if module.resolve(x) == _SCHEDULER):
                    module.report(rules.OLD_RESULT, base, fix="torch.optim.lr_scheduler.LRScheduler", imports="torch")


def _check_searches_for_weights(module: Module) -> None:
    """Such a search raises nothing today. It finds no weights, and a later look-up of `resnet50` fails."""
    for node in module.nodes_with(r"(?:has|get)attr\("):
        match node:
            case ast.Call(func=ast.Name(id="hasattr" | "getattr"), args=[owner, ast.Constant(value="model_urls"), *_]):
                if not module.code(owner).startswith("_with_model_urls("):
                    module.report(rules.REMOVED_TORCH, owner, "model_urls", f"_with_model_urls({module.code(owner)})")


def check_cuda_comparison(module: Module) -> None:
    """For a wheel that opforge builds. It brings its own CUDA runtime, or is built for the torch at hand."""
    if "torch.version.cuda" not in module.source.text:
        return
    of_torch: set[str] = set()

    def is_torchs(node: ast.expr) -> bool:
        return any(
            module.resolve(x) == "torch.version.cuda" or getattr(x, "id", "") in of_torch for x in ast.walk(node)
        )

    def differs(test: ast.expr) -> bool:
        match test:
            case ast.BoolOp(op=ast.Or()):
                return all(map(differs, test.values))
            case ast.Compare(left=left, ops=[ast.NotEq()], comparators=[right]):
                is_fixed = isinstance(left, ast.Constant) or isinstance(right, ast.Constant)
                return is_torchs(left) != is_torchs(right) and not is_fixed
        return False

    for node in sorted((x for x in module.statements if isinstance(x, ast.stmt)), key=lambda x: x.lineno):
        match node:
            case ast.Assign() if is_torchs(node.value):
                of_torch |= {x.id for target in node.targets for x in ast.walk(target) if isinstance(x, ast.Name)}
            case ast.If(body=[ast.Raise()], orelse=[]) if differs(node.test) and module.margin(node) is not None:
                fix = Edit(*module.span(node), "pass  # opforge's build does not depend on the CUDA that torch has")
                is_statement = module.code(node).startswith("if")
                module.report(rules.CHANGED_CALL, node.test, fix=fix if is_statement else None)
