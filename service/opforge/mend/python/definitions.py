"""Finds where a global is defined, in this file or in the one that it is imported from."""

import ast
from functools import lru_cache

from opforge.mend.python.module import Module
from opforge.mend.python.project import Project
from opforge.mend.source import Source

Definition = ast.FunctionDef | ast.Assign
_MOST_IMPORTS = 4


def own_definition(module: Module, name: ast.Name) -> Definition | None:
    """The one statement at the top of this file that gives the name its value."""
    found = module.definitions_at_top.get(name.id)
    if not found or name.id in module.project.assigned_attributes or len(binders := module.bindings(name)) != 1:
        return None
    return found if binders[0] in (found, *getattr(found, "targets", ())) else None


def definition_of(module: Module, node: ast.expr) -> tuple[Module, Definition] | None:
    if isinstance(node, ast.Name) and (own := own_definition(module, node)):
        return module, own
    dotted = module.as_imported(node)
    if not dotted or not (dotted.startswith(".") or module.project.may_hold(dotted.partition(".")[0])):
        return None
    if isinstance(node, ast.Name) and len(module.bindings(node)) != 1:
        return None
    for _ in range(_MOST_IMPORTS):
        package, _, name = dotted.rpartition(".")
        package += "." if not package.strip(".") and dotted.startswith(".") else ""
        if not package or not (source := module.project.imported(package, module.source.path)):
            return None
        module = module_of(source, module.project)
        if found := module.definitions_at_top.get(name):
            is_certain = len(module.binders(name)) == 1 and name not in module.project.assigned_attributes
            return (module, found) if is_certain else None
        dotted = module.aliases.get(name, "")
    return None


@lru_cache(maxsize=128)
def module_of(source: Source, project: Project) -> Module:
    return Module(source, project)
