"""Goes through an old file for all that depends on a change."""

import ast
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import cache, lru_cache

from opforge.mend import rules
from opforge.mend.changes import CHANGES, Change
from opforge.mend.python.arrays import MAY_BE_NARROW
from opforge.mend.python.definitions import module_of
from opforge.mend.python.flow import Flow, Parameters
from opforge.mend.python.module import Module, children, keywords
from opforge.mend.python.project import Project
from opforge.mend.python.results import calls, operators, special
from opforge.mend.python.results.verdicts import Verdicts
from opforge.mend.python.stand_ins import STAND_INS
from opforge.mend.python.values import HOST, UNKNOWN, Value
from opforge.project.age import Age

_IMPORTS = {"torch": "torch", "torchvision": "torchvision", "pillow": "PIL|torchvision", "numpy": "numpy|cv2"}
_IMPORTS |= {"python": "torchvision"}  # python2/ converts the project's own code
_ROUNDS = 3
# A project that reorders axes may hand the result to a library's operator, and one with operators may be handed it.
_SHOWS_LAYOUTS = rf"permute|transpose|rearrange|einsum|(?:roll|move|swap)ax[ie]s|\.t\(|\.T\b|{special.HAS_OPERATORS}"


def check_results(module: Module) -> None:
    """It comes after the other checks, and leaves a line that they have edited to the next pass."""
    if not CHANGES["volatile"].applies(module.age):
        _check_idle_volatile(module)
    if not module.may_be_opened or not (changes := _changes(module.project)):
        return
    if module.editable and module.parsed.error:  # it cannot run, which another check says
        return
    verdicts = Verdicts(module, Flow(module, lambda code: True, _passed(module.project).get(module.source.path)))
    checks = defaultdict(list)
    for change, (search, kinds, check) in special.CHECKS.items():
        for kind in kinds if change in changes and re.search(search, module.source.text) else ():
            checks[kind].append((change, check))
    by_word, shown_by = _by_word(module.project), _shown_by(module.project)
    parents: dict[ast.AST, ast.AST] = {}
    for statement, may_get_tensors in _statements(module):
        is_ours = getattr(statement, "name", "") in STAND_INS
        for node in _walk(statement, parents):
            kind = type(node)
            for change, check in () if is_ours else checks[kind]:
                check(verdicts, change, node, parents.get(node))
            if not may_get_tensors or (is_ours and kind is not ast.BinOp):
                continue
            if isinstance(node, calls.Use) and type(node.ctx) is ast.Load:
                word = node.attr if isinstance(node, ast.Attribute) else module.aliases.get(node.id, node.id)
                if touching := by_word.get(word.rpartition(".")[2]):
                    calls.check_use(verdicts, node, parents, touching)
            if kind in operators.KINDS or (kind in (ast.Name, ast.Attribute) and "operator" in module.packages):
                operators.check_operator(verdicts, node, by_word)
            if kind in calls.WORDED:
                calls.check_words(verdicts, node, shown_by)
            if kind is ast.Call or getattr(node, "attr", "") == "__dict__":
                calls.check_lookup(verdicts, node, parents.get(node), changes)


def _check_idle_volatile(module: Module) -> None:
    """From torch 0.4 on it had no effect, which costs memory and changes no result."""
    for node in module.nodes_with(r"volatile *=") if CHANGES["volatile"].applies(module.age) is False else ():
        if isinstance(node, ast.Call) and module.resolve(node.func).endswith(".Variable"):
            flag = keywords(node).get("volatile")
            if flag and not (isinstance(flag, ast.Constant) and not flag.value):
                module.report(rules.VOLATILE, node)


@lru_cache(maxsize=4)
def _changes(project: Project) -> list[Change]:
    """Those that the project is old enough for, in the packages that it uses."""
    old = [change for change in CHANGES.values() if change.applies(project.age) is not False]
    used = {name for name in {change.package for change in old} if _uses(project, project.age, name)}
    has_layouts = bool(project.search(_SHOWS_LAYOUTS))
    return [change for change in old if change.package in used and (has_layouts or not change.of_layout)]


def _uses(project: Project, age: Age, package: str) -> bool:
    is_declared = any(reason.path for reason in getattr(age, package).reasons)
    return is_declared or bool(project.search(rf"(?:import|from) [\w., ]*\b(?:{_IMPORTS[package]})\b"))


@lru_cache(maxsize=4)
def _by_word(project: Project) -> dict[str, list[Change]]:
    found = defaultdict(list)
    for change in (change for change in _changes(project) if not change.words):
        for word in change.by_word:
            found[word].append(change)
    return dict(found)


@lru_cache(maxsize=4)
def _shown_by(project: Project) -> Callable[[str], list[Change]]:
    changes = _changes(project)
    return cache(lambda word: [change for change in changes if change.shown_by and change.shown_by.fullmatch(word)])


@lru_cache(maxsize=4)
def _passed(project: Project) -> Mapping[str, Mapping[str, Parameters]]:
    """NumPy's small integers, as they are passed to functions in other files: by file, function and parameter."""
    passed: dict[str, dict[str, dict[str, Value]]] = defaultdict(lambda: defaultdict(dict))
    waiting = project.search(MAY_BE_NARROW) if CHANGES["numpy-scalars"] in _changes(project) else []
    makers = {x for source in waiting for x in _makers_in(source.text)}

    def may_be_narrow(code: str) -> bool:
        return bool(re.search(MAY_BE_NARROW, code)) or not makers.isdisjoint(re.findall(r"\w+", code.partition("(")[2]))

    for _ in range(_ROUNDS):
        reached = set()
        for source in waiting:
            flow = Flow(module_of(source, project), may_be_narrow, passed.get(source.path))
            for (path, function), parameters in flow.passed.items():
                known = passed[path][function]
                for name, value in parameters.items():
                    if not value.hints - HOST <= known.get(name, UNKNOWN).hints:
                        known[name] = Value(hints=value.hints - HOST | known.get(name, UNKNOWN).hints)
                        reached.add(path)
        waiting = [source for source in project.search("") if source.path in reached]
    return passed


def _makers_in(text: str) -> Iterator[str]:
    """The functions and globals that may give one of NumPy's small integers."""
    for definition in re.split(r"\n(?=\w)", text):
        if (name := re.match(r"def (\w+)(?=[\s\S]*return)|(\w+) *=", definition)) and re.search(
            MAY_BE_NARROW, definition
        ):
            yield name[1] or name[2]


def _statements(module: Module) -> Iterator[tuple[ast.stmt, bool]]:
    """Each with whether it could meet a tensor or an image. Without their packages, only as a function's argument."""
    text, project = module.source.text, module.project
    is_connected = "import *" in text or any(x in ("", *calls.PACKAGES) or project.may_hold(x) for x in module.packages)
    stem = re.escape(module.source.path.removesuffix(".py").removesuffix("/__init__").rpartition("/")[2])
    is_a_script = not is_connected and "__main__" in text and not project.search(rf"(?:import|from) .*\b{stem}\b")
    for statement in module.parsed.tree.body:
        is_called = any(isinstance(node, ast.arguments) for node in ast.walk(statement)) if not is_connected else True
        yield statement, is_called and not is_a_script


def _walk(root: ast.AST, parents: dict[ast.AST, ast.AST]) -> Iterator[ast.AST]:
    """In the order of the text."""
    waiting = [root]
    while waiting:
        yield (node := waiting.pop())
        for child in reversed(children(node)):
            parents[child] = node
            waiting.append(child)
