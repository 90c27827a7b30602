"""What becomes of a line that depends on a change."""

import ast
from dataclasses import dataclass, field, replace

from opforge.mend import rules
from opforge.mend.changes import Change
from opforge.mend.findings import Remedy
from opforge.mend.python.flow import Flow
from opforge.mend.python.module import Located, Module
from opforge.mend.python.rewrites import Rewrite
from opforge.mend.rules import RULES, Rule, Severity

_PRIMARY = ast.Name | ast.Attribute | ast.Call | ast.Subscript


@dataclass
class Verdicts:
    module: Module
    flow: Flow
    _disputed: set[Change] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._taken = [(edit.start, edit.end) for edit in self.module.edits]

    def patch(
        self, change: Change, node: Located, fix: Rewrite | str | None, rule: Rule | None = None, at_once: bool = False
    ) -> None:
        """A line that cannot be edited is left to run time if the change has a meaning there, and otherwise blocks."""
        if not fix and change.touched:
            self.at_run_time(change, node)
            return
        module, rule, detail = self.module, rule or RULES[change.rule], f"{self.module.code(node)[:90]}: {change}"
        if self._is_disputed(change, node):
            return
        start, end = module.span(node)
        if (
            fix and not at_once and any(start <= last and first <= end for first, last in self._taken)
        ):  # the next pass makes it
            module.findings.append(module.source.finding(rule, node.lineno, detail, Remedy.PATCH))
            return
        module.report(rule, node, detail, fix)
        if module.findings[-1].remedy is Remedy.PERSON and change.touched:
            module.findings.pop()
            self.at_run_time(change, node)
        else:
            module.findings[-1] = replace(module.findings[-1], severity=Severity.BLOCKER)

    def at_run_time(self, change: Change, node: Located) -> None:
        module = self.module
        if self.is_settled(change) or self._is_disputed(change, node):
            return
        if not module.needs:
            detail = f"{module.code(node)[:90]}: {change}"
            module.findings.append(module.source.finding(rules.UNDECIDED, node.lineno, detail, Remedy.PATCH))
        module.needs.add(change.name)

    def is_settled(self, change: Change) -> bool:
        """Whether another line that is left to run time would add nothing."""
        return change.name in self.module.needs or change in self._disputed

    def _is_disputed(self, change: Change, node: Located) -> bool:
        """That is said once a file for each change."""
        if change.applies(self.module.age) is not None:
            return False
        if change not in self._disputed:
            self._disputed.add(change)
            self.module.report(rules.DISPUTED_AGE, node, f"{self.module.code(node)[:90]}: {change}")
        return True

    def argument(self, node: ast.expr) -> str:
        """Its code, as it can stand between two commas."""
        code = self.module.code(node)
        return f"({code})" if isinstance(node, ast.Yield | ast.NamedExpr | ast.Tuple) else code

    def receiver(self, node: ast.expr) -> str:
        """Its code, as it can stand before a dot."""
        code = self.module.code(node)
        return code if isinstance(node, _PRIMARY) and "\n" not in code else f"({code})"
