"""The builtins, modules and methods that only Python 2 had. These fail aloud, so they are mended in code of any age."""

import ast
import re
import sys
from collections.abc import Iterator

from opforge.mend import rules
from opforge.mend.python.methods import OF_DICTS, old_calls
from opforge.mend.python.module import Module
from opforge.mend.python.names import unguarded
from opforge.mend.python.python2.editor import builtin
from opforge.mend.python.python2.refusals import check_refusals
from opforge.mend.python.python2.renamed import MODULES
from opforge.mend.python.rewrites import Edit
from opforge.mend.python.syntax import without_prose

_BUILTINS = {
    "StandardError": "Exception",
    "basestring": "str",
    "cmp": "_cmp",
    "long": "int",
    "raw_input": "input",
    "reduce": "functools.reduce",
    "unichr": "chr",
    "unicode": "str",
    "xrange": "range",
}
# These are common names for variables, so only a call counts.
_CALLED = {
    "apply": "",
    "buffer": "",
    "coerce": "",
    "execfile": "",
    "file": "open",
    "intern": "sys.intern",
    "reload": "importlib.reload",
}
_HAVE_NONE_OF_THEM = {"numpy", "torch", "torchvision", "pylab", *sys.stdlib_module_names} - {"builtins", "functools"}


def check_python2(module: Module) -> None:
    if not module.editable and (offset := module.parsed.python2_offset) is not None:
        line = module.source.text[offset:].partition("\n")[0]
        module.findings.append(module.source.finding(rules.PYTHON2, module.source.line_at(offset), line))
    check_refusals(module)
    _check_builtins(module)
    _check_modules(module)
    for rule, call, new in old_calls(module, OF_DICTS):
        module.report(rule, call, fix=new)
    for node in unguarded(module, r"setdefaultencoding\("):
        if isinstance(node, ast.Expr) and module.resolve(getattr(node.value, "func", node)) == "sys.setdefaultencoding":
            module.report(rules.PYTHON2, node, fix="pass")


def _check_builtins(module: Module) -> None:
    text = module.source.text
    used = {x: rf"{x}\b(?<![\w.]{x})" + r"(?=\()" * (x in _CALLED) for x in module.words & {*_BUILTINS, *_CALLED}}
    used = {x: use for x, use in used.items() if re.search(use, text) and not _is_the_files_own(text, x)}
    code = without_prose(text) if used else ""
    suspects = {name: use for name, use in used.items() if re.search(use, code)}
    nodes = unguarded(module, *suspects.values())
    calls = {node.func: node for node in nodes if isinstance(node, ast.Call)}
    reads = (x for x in nodes if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Load) and x.id in suspects)
    for node in reads:
        if (node.id in _BUILTINS or node in calls) and not (module.bindings(node) or _may_be_starred(module, node.id)):
            _replace_builtin(module, node, calls.get(node))


def _is_the_files_own(text: str, name: str) -> bool:
    return name not in ("file", "long") and bool(re.search(rf"import.*\b{name}\b", text) or f"def {name}(" in text)


def _may_be_starred(module: Module, name: str) -> bool:
    for node in module.statements:
        if isinstance(node, ast.ImportFrom) and node.names[0].name == "*":
            package = (node.module or "").partition(".")[0]
            if node.level or module.project.may_hold(package):
                if module.occurs(rf"(?m)^\s*(?:{name} *=|(?:def|class) {name}\b|(?:from \S+ )?import .*\b{name}\b)"):
                    return True
            elif package not in _HAVE_NONE_OF_THEM:
                return True
    return False


def _replace_builtin(module: Module, node: ast.Name, call: ast.Call | None) -> None:
    new = (_BUILTINS | _CALLED)[node.id]
    if call and node.id == "unicode" and len(call.args) + len(call.keywords) > 1:
        new = "_decode"
    if call and node.id == "execfile" and call.args:
        end = module.span(call.args[0])[1]
        fix = Edit(module.span(call)[0], end, f"exec(_compiled({module.code(call.args[0])})")
        module.report(rules.PYTHON2, node, fix=fix)
    elif new and not new.startswith("_") and "." not in new:
        module.report(rules.PYTHON2, node, "", *builtin(module, new, node))
    else:
        module.report(rules.PYTHON2, node, "", new or None, new.rpartition(".")[0])


def _check_modules(module: Module) -> None:
    named = (name for name in MODULES if name in module.words)
    for node in unguarded(module, *(rf"{start}\b{name}\b" for name in named for start in ("import .*", "from "))):
        if isinstance(node, ast.Import) and any(_is_old(module, alias.name) for alias in node.names):
            module.report(rules.PYTHON2, node, fix=ast.unparse(ast.Import([*_renamed(module, node.names)])))
        elif isinstance(node, ast.ImportFrom) and not node.level and _is_old(module, old := node.module or ""):
            module.report(rules.PYTHON2, node, fix=module.code(node).replace(old, MODULES[old], 1))


def _is_old(module: Module, name: str) -> bool:
    is_own = module.project.may_hold(name) and not module.source.path.endswith(f"{name}.py")
    return name in MODULES and not is_own


def _renamed(module: Module, aliases: list[ast.alias]) -> Iterator[ast.alias]:
    for alias in aliases:
        new, local = MODULES.get(alias.name), alias.asname or alias.name
        yield ast.alias(new, None if local == new else local) if new and _is_old(module, alias.name) else alias
