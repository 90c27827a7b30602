"""torch.compile and TorchScript do not run a line, so they would pass its guard by."""

import functools
import re
import sys
from pathlib import Path
from typing import Any

import torch

from old_stack.files import MARK, is_listed, is_marked, sign_of
from old_stack.guards import GO_BETWEENS, GUARDS, Function, chain, when_imported


def watch_compile(dynamo: Any) -> None:
    """torch.compile tries each operation on fake tensors, from `dynamo.utils`. That call comes to `while_compiling`."""
    setattr(dynamo.utils, MARK, "compiling")
    frames = dynamo.eval_frame
    as_it_is = frames.FrameExecStrategy(frames.FrameAction.SKIP, frames.FrameAction.SKIP)
    for guard in GUARDS:
        guard.meanings["compiling"] = functools.partial(while_compiling, guard)
        frames.set_code_exec_strategy(guard.code, as_it_is)
        if guard.place.startswith(("torch:", "torch.Tensor:", "torch.nn.functional:")):
            dynamo.allow_in_graph(guard)


def while_compiling(guard: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Unless the old meaning is to make the very same call, the graph is broken, and Python runs that line."""
    layers = guard.layers.get(traced_project(guard)) if sys._getframe(2).f_code.co_name == "run_node" else None
    if not layers:
        return guard.today(*args, **kwargs)
    unchanged: list[Any] = []

    def today(*given: Any, **named: Any) -> Any:
        result = guard.today(*given, **named)
        if named.keys() == kwargs.keys() and [*map(id, [*given, *named.values()])] == expected:
            unchanged.append(result)
        return result

    expected = [*map(id, [*args, *kwargs.values()])]
    refusal = NotImplementedError(f"{guard.place} keeps an old meaning here, which cannot be compiled")
    try:
        result = chain(guard, layers, today)(*args, **kwargs)
    except Exception as error:
        raise refusal from error
    if not any(result is each for each in unchanged):
        raise refusal
    return result


def traced_project(guard: Any) -> str | None:
    """That of the line which is being compiled."""
    frame = sys.modules["torch._dynamo.symbolic_convert"].InstructionTranslator.current_tx().output.current_tx
    passed = ("torch._dynamo.", *(GO_BETWEENS if guard.decided == "by_user" else ()))
    while frame.parent and str(frame.f_globals.get("__name__")).startswith(passed):
        frame = frame.parent
    project: str | None = guard.meanings.project_of(sign_of(frame.f_globals))
    return project


IN_SCRIPTS: dict[str, list[tuple[str, str]]] = {}
"""For an operator, what its operands must hold for an old meaning to differ, and that meaning in words."""
SCRIPTING: list[Function] = []


def refuse_in_scripts(holds: str, operators: str, was: str) -> None:
    for name in operators.split():
        IN_SCRIPTS.setdefault(f"aten::{name}", []).append((holds, was))


def watch_scripts(_: object) -> None:
    for owner, name in (
        (torch._C, "_jit_script_compile"),
        (torch._C, "_jit_script_class_compile"),
        (torch.jit._recursive, "create_script_module_impl"),
    ):
        setattr(owner, name, functools.partial(script_and_check, getattr(owner, name)))


def script_and_check(script: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Each new graph of an old file is made to raise where it would give another result than the file did.

    An earlier one may be a trace, which has recorded the old meaning.
    """
    if SCRIPTING:
        return script(*args, **kwargs)
    unit: Any = torch.jit._state._python_cu
    earlier = {function.qualified_name for function in unit.get_functions()}
    SCRIPTING.append(script)
    try:
        return script(*args, **kwargs)
    finally:  # what was compiled before an error is kept, and used again
        SCRIPTING.pop()
        for function in (each for each in unit.get_functions() if each.qualified_name not in earlier):
            nodes = [node for kind in IN_SCRIPTS for node in function.graph.findAllNodes(kind)]
            if nodes and (file := old_file_of(function)):
                for node in nodes:
                    add_checks(function.graph, node, file)


def old_file_of(function: Any) -> str | None:
    """A node that TorchScript has put together from others, as for `//`, does not know its file."""
    files = [
        file for node in function.graph.nodes() for file in re.findall(r'File "([^<].*)", line', node.sourceRange())
    ]
    parts = function.qualified_name.split(".")[1:-1]
    modules = [sys.modules.get(".".join(parts[:count]) or "__main__") for count in range(len(parts), -1, -1)]
    file = files[0] if files else getattr(next(filter(None, modules)), "__file__", None) or ""
    return file if is_marked(Path(file)) or is_listed(file) else None


def add_checks(graph: Any, node: Any, file: str) -> None:
    line = re.search(r'File "[^<].*"(, line \d+)', node.sourceRange())
    tensors = [value for value in node.inputs() if str(value.type()) == "Tensor"]
    names = [f"tensor{number}" for number in range(len(tensors))]
    for holds, was in IN_SCRIPTS[node.kind()]:
        if test := script_test(holds, node, names):
            message = f"{file}{line[1] if line else ''}: TorchScript cannot keep the old meaning. {was}"
            source = f"def check({', '.join(names)}):\n  if {test}:\n    raise RuntimeError({message!r})\n"
            with graph.insert_point_guard(node):
                graph.insertGraph(torch.jit.CompilationUnit(source).check.graph, tensors)


def script_test(holds: str, node: Any, tensors: list[str]) -> str:
    """In TorchScript. Empty if the types of the operands show that the result is the old one."""
    kinds = [str(value.type()) for value in node.inputs()]
    whole = [f"not {name}.is_floating_point()" for name in tensors]
    masks = [f"{name}.dtype == torch.bool" for name in tensors]
    if holds == "no-dtype":
        return "True" if "float" not in kinds and str(node.namedInput("dtype").type()) == "NoneType" else ""
    if not tensors or "str" in kinds:  # numbers alone, or a rounding_mode
        return ""
    if holds == "masks" and not (node.kind().startswith("aten::mul") and len(tensors) == 2):
        return " and ".join([*whole, f"({' or '.join(masks)})"])
    if holds == "bytes":
        return f"{tensors[0]}.dtype == torch.uint8"
    if holds == "integers" and "float" not in kinds:
        return " and ".join(whole)
    if holds == "fractions" and "float" in kinds:
        return " and ".join(whole)
    if holds == "fractions" and len(tensors) == 2:
        sizes = [f"{a}.dim() > 0 and {b}.dim() == 0 and {b}.is_floating_point()" for a, b in (tensors, tensors[::-1])]
        return " or ".join(f"({is_whole} and {size})" for is_whole, size in zip(whole, sizes, strict=True))
    if holds == "negatives":
        below = [value.toIValue() for value in node.inputs() if value.node().kind() == "prim::Constant"]
        signs = " != ".join(f"({name} < 0)" for name in tensors)
        return "True" if any(isinstance(each, int | float) and each < 0 for each in below) else f"bool(({signs}).any())"
    return ""


def watch_compilers() -> None:
    when_imported("torch", watch_scripts)
    when_imported("torch._dynamo", watch_compile)
