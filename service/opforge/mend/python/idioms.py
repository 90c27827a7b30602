"""Calls that no longer work, or that now mean something else."""

import ast
import re

from opforge.mend import rules
from opforge.mend.changes import CHANGES
from opforge.mend.findings import Remedy
from opforge.mend.python import rewrites
from opforge.mend.python.apex import check_apex
from opforge.mend.python.assignments import assigned
from opforge.mend.python.autograd import check_functions
from opforge.mend.python.iterators import check_iterators
from opforge.mend.python.launching import check_launching
from opforge.mend.python.methods import check_methods
from opforge.mend.python.module import Module, keywords, method
from opforge.mend.python.names import excused_among
from opforge.mend.python.packages import check_packages
from opforge.mend.python.parallel import check_parallel
from opforge.mend.python.patterns import Condition, Idiom, check_patterns
from opforge.mend.python.python2.names import check_python2
from opforge.mend.python.scalars import check_scalars
from opforge.mend.python.stand_ins import STAND_INS, is_superseded
from opforge.mend.python.syntax import ASYNC_ARGUMENT, ASYNC_STAND_IN

_CHANGED_IMPORTS = {("batchgenerators", "ConvertSegToBoundingBoxCoordinates"): rules.RAGGED}
"""By the package and the name, as a package may have it in several of its modules."""


def _unguarded(module: Module, node: ast.expr) -> bool:
    is_replaced = isinstance(node, ast.Call) and any(assigned(module, module.resolve(node.func)))
    return not is_replaced and node not in excused_among(module, module.nodes_around(node))


def _is_loss(module: Module, node: ast.expr) -> bool:
    """Only chooses where the stand-in is worth its ink: it is right for any value."""
    return bool(re.search(r"(?i)(?:loss|entropy)\w*\.data\b", module.code(node)))


def _took_any_first(module: Module, node: ast.expr) -> bool:
    """`self.data[0]` is an element of a data set."""
    is_old = CHANGES["first-of-a-number"].applies(module.age) and "torch" in module.source.text
    return bool(is_old) and not module.code(node).startswith("self.data")


def _without(keyword: str, position: int) -> Condition:
    def holds(module: Module, node: ast.expr) -> bool:
        return isinstance(node, ast.Call) and len(node.args) <= position and not {keyword, None} & keywords(node).keys()

    return holds


_FIRST_ELEMENTS = ("X.data", "X.data.cpu()", "X.data.numpy()", "X.data.cpu().numpy()")
_IDIOMS = (
    Idiom(rules.CHANGED_CALL, "yaml.load(X)", "yaml.load(X, Loader=yaml.FullLoader)", _unguarded),
    Idiom(rules.CHANGED_CALL, "yaml.load_all(X)", "yaml.load_all(X, Loader=yaml.FullLoader)", _unguarded),
    Idiom(rules.CHANGED_CALL, "numpy.fromstring(X, T)", "numpy.frombuffer(X, T).copy()", _unguarded),
    Idiom(rules.CHANGED_CALL, "numpy.fromstring(X, dtype=T)", "numpy.frombuffer(X, dtype=T).copy()", _unguarded),
    Idiom(rules.REMOVED_NAME, "numpy.in1d(X, Y)", "numpy.isin(X, Y).ravel()", _unguarded),
    Idiom(rules.REMOVED_NAME, "numpy.in1d(*REST)", when=_unguarded),
    Idiom(rules.REMOVED_NAME, "numpy.asscalar(X)", "X.item()", _unguarded),
    Idiom(rules.VERSION_SLICE, "float(X.__version__[:3])", "_version_number(X.__version__)"),
    Idiom(rules.VERSION_SLICE, "float(X.__version__[0:3])", "_version_number(X.__version__)"),
    *(Idiom(rules.LOSS_INDEX, f"{values}[0]", f"_first_number({values})", _is_loss) for values in _FIRST_ELEMENTS),
    *(Idiom(rules.SCALAR_INDEX, f"{x}[0]", f"_first_number({x})", _took_any_first) for x in _FIRST_ELEMENTS),
    *(Idiom(rules.REMOVED_TORCH, old, new, _unguarded) for x in CHANGES.values() for old, new in x.plain.items()),
)
_CHANGED_DEFAULTS = (
    Idiom(rules.CHECKPOINT, "torch.load(*REST)", when=_without("weights_only", 3)),
    Idiom(rules.OLD_PICKLE, "pickle.load(X)", when=_unguarded),
    Idiom(rules.OLD_PICKLE, "six.moves.cPickle.load(X)", when=_unguarded),
)


def check_idioms(module: Module) -> None:
    """Finds what is wrong in code of any age."""
    check_stand_ins(module)
    check_python2(module)
    check_methods(module)
    check_iterators(module)
    check_functions(module)
    check_apex(module)
    check_launching(module)
    check_parallel(module)
    check_packages(module)
    check_scalars(module)
    check_patterns(module, _IDIOMS)
    for node in module.nodes_with(ASYNC_ARGUMENT.pattern):
        if isinstance(node, ast.Call):
            _check_arguments(module, node)


def check_stand_ins(module: Module) -> None:
    """Renews what an earlier release wrote, unless it has been edited since."""
    for node in module.nodes_with(*(f"(?:class|def) {name}" for name in STAND_INS if name in module.words)):
        if isinstance(node, ast.ClassDef | ast.FunctionDef) and is_superseded(module.code(node)) and module.editable:
            new = module.with_line_ends(STAND_INS[node.name].rstrip())
            module.edits.append(rewrites.Edit(*module.span(node), new))
            module.findings.append(module.source.finding(rules.OLD_STAND_IN, node.lineno, node.name, Remedy.PATCH))


def _check_arguments(module: Module, call: ast.Call) -> None:
    given = keywords(call)
    if ASYNC_STAND_IN in given:
        is_own = module.occurs(rf"def {method(call)}\([^)]*\basync\b")
        certain = method(call) in ("cuda", "to", "type", "copy_") and not is_own
        module.report(rules.ASYNC, call, fix=rewrites.non_blocking if certain else None)


def check_changed_defaults(module: Module) -> None:
    """Finds what is sound in new code, and suspect in code written for an old torch. It never edits."""
    check_patterns(module, _CHANGED_DEFAULTS)
    for (package, name), rule in _CHANGED_IMPORTS.items():
        for node in (node for node in module.nodes_with(name) if isinstance(node, ast.ImportFrom)):
            if (node.module or "").partition(".")[0] == package and any(alias.name == name for alias in node.names):
                module.report(rule, node, name)
