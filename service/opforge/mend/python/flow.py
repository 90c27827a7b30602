"""Follows values through the statements of a file, into the functions that they are passed to, and out of them."""

import ast
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import lru_cache, reduce

from opforge.mend.python import arrays, values
from opforge.mend.python.definitions import Definition, definition_of, own_definition
from opforge.mend.python.module import Module, bound_by, children
from opforge.mend.python.receivers import is_own_method
from opforge.mend.python.values import COUNT, OTHER, UNKNOWN, Dtype, Hint, Sort, Value

Variables = dict[str, Value]
_SCOPES = {ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp, ast.IfExp}
_DEVICE_TEST = re.compile("isinstance|is_tensor|is_cuda|hasattr|type|device")
_LITERALS = (ast.JoinedStr, ast.List, ast.Tuple, ast.Dict, ast.Set, ast.ListComp, ast.SetComp, ast.DictComp, ast.Lambda)
_BUILTINS = {"len": COUNT, "int": Value(Sort.INT, Dtype.INTEGER), "float": Value(Sort.FLOAT)}
_BUILTINS |= dict.fromkeys(("dict", "list", "open", "range", "repr", "set", "sorted", "str", "tuple", "zip"), OTHER)
_OF_LIBRARIES = {"math.": Value(Sort.NUMBER), "time.time": Value(Sort.FLOAT), "os.path.": OTHER, "os.getcwd": OTHER}
_OF_LIBRARIES |= dict.fromkeys(("random.random", "random.uniform", "random.randint"), Value(Sort.NUMBER))
_OF_STRINGS = frozenset({"format", "join", "lower", "strip", "rstrip", "tolist"})
_MAKERS = re.compile(r"torch\.(?:nn|optim)\.(?!Parameter)[A-Z]\w*|PIL\.Image\.(?:open|new|fromarray)")
_OF_IMAGES = frozenset({"convert", "copy", "crop", "resize", "rotate", "transpose"})
Parameters = Mapping[str, Value]


class Flow:
    """Starts from the functions whose text is `relevant`. `known` holds the value of each expression it reached."""

    def __init__(
        self, module: Module, relevant: Callable[[str], bool], given: Mapping[str, Parameters] | None = None
    ) -> None:
        """`given` holds what other files pass to this file's functions."""
        self.known: dict[ast.AST, Value] = {}
        self.passed: dict[tuple[str, str], dict[str, Value]] = defaultdict(dict)
        """What this file passes to the functions of others, by their file and name."""
        self._module, self._truncates = module, bool(module.age.predates("torch", "1.6"))
        self._is_today = module.age.is_today
        self._functions = [node for node in module.statements if isinstance(node, ast.FunctionDef)]
        self._given = {function: dict((given or {}).get(function.name, {})) for function in self._functions}
        self._pending = [x for x in self._functions if self._given[x] or relevant(module.code(x))]
        self._globals: Variables = {}
        self._globals = self._block(module.parsed.tree.body, {})
        while self._pending:
            function = self._pending.pop()
            # Other callers may pass anything, so a parameter is never known to be a tensor.
            self._block(function.body, dict(self._given[function]))

    def __getitem__(self, node: ast.AST) -> Value:
        return self.known.get(node, UNKNOWN)

    def result_of(self, definition: ast.FunctionDef | ast.Assign) -> Value:
        if isinstance(definition, ast.Assign):
            return self[definition.value]
        if not (results := _results(definition)):
            return UNKNOWN
        self._block(definition.body, {})
        return reduce(Value.__or__, map(self.__getitem__, results))

    def _block(self, body: Iterable[ast.stmt], variables: Variables) -> Variables:
        for statement in body:
            self._statement(statement, variables)
        return variables

    def _statement(self, node: ast.stmt, variables: Variables) -> None:
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                variables.pop(node.name, None)
            case ast.Assign():
                self._assign(node.targets, self._evaluate(node.value, variables), variables)
            case ast.AnnAssign(value=ast.expr() as value):
                self._assign([node.target], self._evaluate(value, variables), variables)
            case ast.AugAssign():
                operands = self._evaluate(node.target, variables), self._evaluate(node.value, variables)
                self.known[node] = values.of_operator(node, *operands, truncates=self._truncates)
                if name := _variable(node.target):
                    variables[name] = self.known[node]
            case ast.If():
                self._evaluate(node.test, variables)
                self._trust_device_test(node.test, variables)
                branches = [self._block(branch, dict(variables)) for branch in (node.body, node.orelse)]
                variables.update(_either(*branches))
            case ast.With():
                for item in node.items:
                    self._evaluate(item.context_expr, variables)
                    _forget(item, variables)
                self._block(node.body, variables)
            case ast.For():
                self._evaluate(node.iter, variables)
                _forget(node, variables)
                inside = dict(variables)
                self._loop_over(node.target, node.iter, inside)
                self._block(node.body, inside)
                self._block(node.orelse, dict(variables))
            case _:
                self._any_statement(node, variables)

    def _loop_over(self, target: ast.expr, iterable: ast.expr, variables: Variables) -> None:
        match iterable, target:
            case ast.Call(func=ast.Name(id="range")), _ if self[iterable] is OTHER:
                self._assign([target], _BUILTINS["int"], variables)
            case ast.Call(func=ast.Name(id="enumerate"), args=[inner]), ast.Tuple(elts=[count, element]):
                self._assign([count], COUNT, variables)
                self._loop_over(element, inner, variables)
            case _:
                self._assign([target], Value(hints=self[iterable].hints - values.HOST).element(), variables)

    def _any_statement(self, node: ast.AST, variables: Variables) -> None:
        """Loops and handlers may run in any order, so what they assign is unknown at their start and their end."""
        _forget(node, variables)
        for _, field in ast.iter_fields(node):
            inside = dict(variables)
            for child in field if isinstance(field, list) else [field]:
                if isinstance(child, ast.stmt):
                    self._statement(child, inside)
                elif isinstance(child, ast.expr):
                    self._evaluate(child, variables)
                elif isinstance(child, ast.AST):
                    self._any_statement(child, variables)

    def _trust_device_test(self, test: ast.expr, variables: Variables) -> None:
        """Code that asks what or where a value is will, we assume, move it to the host where it must."""
        if _DEVICE_TEST.search(self._module.code(test)):
            for name in {_variable(node) for node in ast.walk(test)} & variables.keys():
                variables[name] = replace(variables[name], cuda=False)

    def _assign(self, targets: list[ast.expr], value: Value, variables: Variables) -> None:
        for target in targets:
            if isinstance(target, ast.Tuple | ast.List):
                for index, element in enumerate(target.elts):
                    is_known = value.sort in (Sort.RANKING, Sort.SHAPE) or Hint.NARROW in value.hints
                    part = _item(value, index) if is_known else UNKNOWN
                    self._assign([element], UNKNOWN if isinstance(element, ast.Starred) else part, variables)
            elif isinstance(target, ast.Subscript):
                self._evaluate(target, variables)
            else:
                _forget(target, variables)
                if name := _variable(target):
                    variables[name] = value
                elif isinstance(target, ast.Attribute) and target.attr == "data":
                    variables.pop(_variable(target.value), None)

    def _evaluate(self, node: ast.AST, variables: Variables) -> Value:
        if type(node) is ast.Name:  # every other node is one
            self.known[node] = value = variables.get(node.id) or self._constant(node)
            return value
        if type(node) is ast.NamedExpr:
            variables.pop(node.target.id, None)
        elif type(node) in _SCOPES:
            variables = dict(variables)
            _forget(node, variables)
            if isinstance(node, ast.IfExp):
                self._trust_device_test(node.test, variables)
            for loop in getattr(node, "generators", ()):
                self._evaluate(loop.iter, variables)
                self._loop_over(loop.target, loop.iter, variables)
        for child in children(node):
            self._evaluate(child, variables)
        self.known[node] = value = self._value(node, variables)
        return value

    def _value(self, node: ast.AST, variables: Variables) -> Value:
        match node:
            case ast.Attribute():
                if (name := _variable(node)) in variables:
                    return variables[name]
                is_pi = node.attr == "pi" and self._module.resolve(node) in ("math.pi", "numpy.pi")
                return Value(Sort.FLOAT) if is_pi else _attribute(self[node.value], node.attr)
            case ast.Call():
                return self._call(node)
            case ast.Constant(value=int() | float()):
                return COUNT if isinstance(node.value, int) else Value(Sort.FLOAT)
            case ast.Constant(value=str() | bytes()):
                return OTHER
            case ast.UnaryOp(op=ast.USub()) if self[node.operand].is_number:
                return replace(self[node.operand], dtype=Dtype.INTEGER)
            case ast.UnaryOp(op=ast.Invert()) if self[node.operand].dtype is Dtype.BOOL:
                return self[node.operand]
            case ast.Subscript(slice=ast.Slice()) if self[node.value].sort is Sort.SHAPE:
                return self[node.value]
            case ast.Subscript() if self[node.value].sort is Sort.ARRAY and _is_sliced(node):
                return self[node.value]
            case ast.Subscript():
                return _item(self[node.value], node.slice.value if isinstance(node.slice, ast.Constant) else None)
            case ast.BinOp():
                return values.of_operator(node, self[node.left], self[node.right], truncates=self._truncates)
            case ast.Compare(ops=[ast.Eq() | ast.NotEq() | ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE()]):
                sides = self[node.left], self[node.comparators[0]]
                tensors = [side for side in sides if side.sort is Sort.TENSOR]
                return tensors[0].tensor(Dtype.BOOL) if tensors else Value(cuda=sides[0].cuda or sides[1].cuda)
            case ast.IfExp():
                return self[node.body] | self[node.orelse]
        return OTHER if isinstance(node, _LITERALS) else UNKNOWN

    def _constant(self, name: ast.Name) -> Value:
        """A global that is assigned once, here or in the file that it is imported from. A tensor could change."""
        if name.id in self._globals and own_definition(self._module, name):
            value = self._globals[name.id]
        elif name.id.isupper() and (found := self._definition_of(name)) and found[0] is not self._module:
            value = _summary(*found)
        else:
            return UNKNOWN
        return value if not value.may_be_tensor else Value(hints=value.hints)

    def _definition_of(self, node: ast.expr) -> tuple[Module, Definition] | None:
        """Other files cost time to read, and hold nothing that matters to code for today's stack."""
        if not self._is_today:
            return definition_of(self._module, node)
        own = own_definition(self._module, node) if isinstance(node, ast.Name) else None
        return (self._module, own) if own else None

    def _call(self, call: ast.Call) -> Value:
        arguments = [self[argument] for argument in call.args]
        name = self._module.resolve(call.func)
        if arguments and getattr(call.func, "id", "") == "_copy_in_order":  # the patch's, which changes no value
            return arguments[0]
        if _MAKERS.fullmatch(name):
            return Value(Sort.OTHER, made_by=name)
        if name.startswith("torch."):
            first = call.args[0] if call.args else None
            parts = [self[part] for part in first.elts] if isinstance(first, ast.Tuple | ast.List) else []
            value = values.of_torch_function(name.removeprefix("torch."), call, arguments, parts)
            gave_floats = name == "torch.arange" and self._module.age.predates("torch", "0.4.1") is not False
            return replace(value, guessed=True) if gave_floats else value
        if array := arrays.of_function(name, call, arguments):
            return array
        self._pass_arguments(call)
        if found := self._definition_of(call.func):
            return _summary(*found) if isinstance(found[1], ast.FunctionDef) else UNKNOWN
        if name:
            return next((value for start, value in _OF_LIBRARIES.items() if name.startswith(start)), UNKNOWN)
        if isinstance(call.func, ast.Attribute):
            return self._method(call, call.func.attr, self[call.func.value])
        is_builtin = (
            isinstance(call.func, ast.Name) and call.func.id in _BUILTINS and not self._module.binds(call.func.id)
        )
        return _BUILTINS[_variable(call.func)] if is_builtin else UNKNOWN

    def _method(self, call: ast.Call, name: str, receiver: Value) -> Value:
        if receiver.made_by:
            stays = name in (_OF_IMAGES if receiver.made_by.startswith("PIL.") else ("cuda", "to"))
            return receiver if stays else UNKNOWN
        if array := arrays.of_method(name, receiver, call):
            return array
        if name in _OF_STRINGS and (name != "tolist" or receiver.sort is Sort.SHAPE):
            return OTHER if receiver.sort in (Sort.OTHER, Sort.SHAPE) else UNKNOWN
        value = values.of_method(name, receiver, call, call.args)
        rests_on_the_name = receiver.sort is not Sort.TENSOR and value.sort in (Sort.TENSOR, Sort.RANKING, Sort.NUMBER)
        return UNKNOWN if rests_on_the_name and is_own_method(self._module, call) else value

    def _pass_arguments(self, call: ast.Call) -> None:
        given = [*enumerate(call.args), *((keyword.arg, keyword.value) for keyword in call.keywords)]
        hinted = {key: Value(cuda=y.cuda, hints=y.hints) for key, x in given if (y := self[x]).cuda or y.hints}
        if not hinted or any(isinstance(argument, ast.Starred) for argument in call.args):
            return
        callee = _variable(call.func).removeprefix("self.")
        candidates = [(self._module, function) for function in self._functions if function.name == callee]
        home, function = candidates[0] if len(candidates) == 1 else self._definition_of(call.func) or (None, None)
        if not (home and isinstance(function, ast.FunctionDef)):
            return
        names = dict(enumerate(parameter.arg for parameter in function.args.args if parameter.arg != "self"))
        earlier = self._given[function] if home is self._module else self.passed[home.source.path, function.name]
        for key, value in hinted.items():
            name = names.get(key, "") if isinstance(key, int) else key or ""
            if (joined := earlier.get(name, UNKNOWN) | value) != earlier.get(name):
                earlier[name] = joined
                self._pending += [function] if home is self._module else []


def _summary(module: Module, definition: ast.FunctionDef | ast.Assign) -> Value:
    """What a function gives whatever it is passed, or what a global holds."""
    summaries = module.project.summaries
    name = bound_by(definition.targets[0] if isinstance(definition, ast.Assign) else definition)
    key = module.source.path, name or ""
    if key not in summaries:
        summaries[key] = UNKNOWN  # for a function that calls itself
        summaries[key] = replace(_of_globals(module).result_of(definition), quotients=frozenset(), cuda=False)
    return summaries[key]


@lru_cache(maxsize=32)
def _of_globals(module: Module) -> Flow:
    return Flow(module, lambda code: False)


def _results(function: ast.FunctionDef) -> list[ast.expr]:
    inside: list[ast.AST] = [*function.body]
    for node in inside:
        inside += children(node)
    if function.decorator_list or not {ast.Yield, ast.YieldFrom, ast.FunctionDef}.isdisjoint(map(type, inside)):
        return []
    return [node.value for node in inside if isinstance(node, ast.Return) and node.value]


def _variable(node: ast.AST) -> str:
    if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id == "self":
        return f"self.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def _forget(node: ast.AST, variables: Variables) -> None:
    """Drops what is known of the variables that `node` assigns."""
    if isinstance(node, ast.arg):
        variables.pop(node.arg, None)
    elif isinstance(node, ast.Name | ast.Attribute):
        if not isinstance(node.ctx, ast.Load):
            variables.pop(_variable(node), None)
    elif variables and not isinstance(node, ast.Call | ast.BinOp | ast.Subscript):
        for child in children(node):
            _forget(child, variables)


def _is_sliced(node: ast.Subscript) -> bool:
    indices = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    return any(isinstance(x, ast.Slice | ast.Compare) or getattr(x, "value", 0) in (None, ...) for x in indices)


def _either(first: Variables, second: Variables) -> Variables:
    return {name: first.get(name, UNKNOWN) | second.get(name, UNKNOWN) for name in first.keys() | second.keys()}


def _attribute(owner: Value, name: str) -> Value:
    if name == "ndim":
        return COUNT
    if name == "shape":
        return Value(Sort.SHAPE)
    if owner.sort is Sort.RANKING and name in ("values", "indices"):
        return _item(owner, int(name == "indices"))
    return owner if name in ("data", "T") and owner.sort is not Sort.OTHER else UNKNOWN


def _item(container: Value, index: object) -> Value:
    if container.sort is Sort.SHAPE:
        return COUNT
    if container.sort is Sort.RANKING:
        return container.tensor(Dtype.INDEX if index == 1 else Dtype.UNKNOWN)
    return container.element() if container.sort in (Sort.TENSOR, Sort.ARRAY, Sort.UNKNOWN) else UNKNOWN
