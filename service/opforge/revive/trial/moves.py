"""Which one package a failure points to, and the release that cures it. A release is looked into before it is taken."""

import ast
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from opforge.base.archives import Tree
from opforge.base.errors import InvalidInput
from opforge.mend.python.module import bound_by
from opforge.mend.python.syntax import attempt
from opforge.project.needs import Role
from opforge.revive.environment import facts
from opforge.revive.environment.deciding import Decision, offered, on_day
from opforge.revive.environment.lock import Lock
from opforge.revive.environment.shelf import Release
from opforge.revive.environment.supply import Supplier
from opforge.revive.environment.workshop import Made
from opforge.revive.trial.causes import NoName

_AROUND = [timedelta(days) for days in (0, 180, 365, 730, -365)]
_MOST_LOOKS = 12


@dataclass(frozen=True)
class Mover:
    supplier: Supplier
    lock: Lock
    made: Mapping[str, Made]

    def package_of(self, module: str) -> str | None:
        """Only one that opforge may move: one of the environment, or one that came with torch."""
        top = module.partition(".")[0]
        named = facts.providers(facts.module_key(module))
        own = [name for name, made in self.made.items() if top in made.wheel.modules]
        found = (
            [x for x in named if x in own] or own or [x for x in named if x in self.supplier.workshop.base.companions]
        )
        return found[0] if len(found) == 1 and not facts.is_stack(found[0]) else None

    def to_one_that_has(self, missing: NoName, caller: str | None) -> Decision | None:
        """The release of the caller's day, or one near it."""
        name = next(filter(None, map(self.package_of, missing.owners)), None)
        if not name or name == caller or self._is_fixed(name):
            return None
        if name in self.made and _has(self.made[name].wheel.read(r"\.py$"), missing):
            return None
        for release in self._around(name, self._day_of(caller)):
            if _has(self._code_of(release), missing):
                return self._decision(
                    release, f"{self._version(name)} lacks {missing}, which {caller or 'the project'} uses"
                )
        return None

    def to_mended(self, name: str, file: str, line: int, why: str) -> Decision | None:
        """The same release, if mending it changes the line."""
        package, workshop = self.lock.packages[name], self.supplier.workshop
        if package.source or not (wheel := self.made[name].wheel).is_pure or wheel.version.endswith("+mended"):
            return None
        release, exact = workshop.shelf.release(name, package.version), f"^{re.escape(file)}$"
        old, new = (x.read(exact).get(file, b"") for x in (wheel, workshop.of_release(release, mend=True).wheel))
        if not (failing := old.splitlines()[line - 1 : line]) or failing[0] in new.splitlines():
            return None
        return self._decision(release, f"mended, as {why}")

    def away_from(self, missing: NoName, name: str, file: str) -> Decision | None:
        """The first later release that does without it; or else, of the package that needs this one, without that."""
        use = rf"\b{missing.name} *=" if missing.function else rf"(?:\.|import\b.*\b|from ){missing.name}\b"

        def does_without(release: Release) -> bool:
            """The use may only have moved to another of its files. A parameter's name is too common to tell."""
            own = file if missing.function else file.partition("/")[0]
            return not any(
                re.search(use.encode(), x) for path, x in self._code_of(release).items() if path.startswith(own)
            )

        why = f"{name} {self._version(name)} uses {missing}, which is gone"
        if release := self._first_later(name, does_without):
            return self._decision(release, why)
        version = self.supplier.workshop.base.version
        users = [x for x, made in self.made.items() if any(r.name == name for r in made.wheel.requirements(version))]
        if len(users) == 1 and name not in self.supplier.project.chosen[0] and not self._is_fixed(name):
            release = self._first_later(users[0], lambda each: not self._needs(each, name))
            return self._decision(release, why) if release else None
        return None

    def to_the_newest(self, name: str, why: str) -> Decision | None:
        later = [] if self._is_fixed(name) else self._later(name)
        return self._decision(later[-1], why) if later else None

    def below(self, name: str, versions: str, why: str) -> Decision | None:
        left = [] if self._is_fixed(name) else [x for x in self._usable(name) if x.version in SpecifierSet(versions)]
        return self._decision(left[-1], why) if left and str(left[-1].version) != self._version(name) else None

    def _decision(self, release: Release, why: str) -> Decision:
        package = self.lock.packages.get(release.name)
        extras, asked = (frozenset(package.extras), package.asked) if package else (frozenset(), "")
        is_given = package and package.role == "given"
        return Decision(
            release.name, why, "given" if is_given else "kept", str(release.version), extras=extras, asked=asked
        )

    def _is_fixed(self, name: str) -> bool:
        package = self.lock.packages.get(name)
        return bool(package and (package.role == "given" or package.source))

    def _version(self, name: str) -> str:
        return (
            self.lock.packages[name].version
            if name in self.made
            else self.supplier.workshop.base.companions.get(name, "0")
        )

    def _day_of(self, caller: str | None) -> date | None:
        package = self.lock.packages.get(caller or "")
        if not caller or not package or package.source:
            return self.supplier.day
        return self.supplier.workshop.shelf.release(caller, package.version).day

    def _usable(self, name: str) -> list[Release]:
        """Those that need no compiler, and that the project's code would accept."""
        limits = [x.versions for x in self.supplier.project.for_name(name, "").needs if x.role is Role.ASSERTED]
        releases = offered(self.supplier.workshop.shelf.releases(name))
        is_pure = any(release.is_pure for release in releases) and name not in facts.TWINS
        usable = (
            x for x in releases if x.is_ready or (x.wheels and name in facts.NEWEST) or (is_pure and not x.wheels)
        )
        return [x for x in usable if all(x.version in limit for limit in limits)]

    def _later(self, name: str) -> list[Release]:
        return [release for release in self._usable(name) if release.version > Version(self._version(name))]

    def _first_later(self, name: str, is_cured: Callable[[Release], bool]) -> Release | None:
        later = [] if self._is_fixed(name) else self._later(name)
        return later[bisect_left(later, True, key=is_cured)] if later and is_cured(later[-1]) else None

    def _around(self, name: str, day: date | None) -> list[Release]:
        """Then, as for an index that gives no dates, the last of each series from the newest down."""
        usable = self._usable(name)
        dated = [on_day(usable, day + shift) for shift in _AROUND] if day else []
        series = {release.version.release[:2]: release for release in usable}
        others = (x for x in (*dated, *reversed(series.values())) if x and x.version != Version(self._version(name)))
        is_large = name in facts.NEVER_BUILT - facts.NEWEST  # and only its last few releases work with today's NumPy
        return usable[:1] if is_large else list(dict.fromkeys(others))[:_MOST_LOOKS]

    def _code_of(self, release: Release) -> Tree:
        workshop = self.supplier.workshop
        if release.wheels:
            return workshop.shelf.download(release.wheels[0]).read(r"\.py$")
        with suppress(InvalidInput):
            return {name.removeprefix("src/"): data for name, data in workshop.sources_of(release).files.items()}
        return {}

    def _needs(self, release: Release, name: str) -> bool:
        if not release.wheels:
            return any(name.encode() in data for path, data in self._code_of(release).items() if path == "setup.py")
        wheel = self.supplier.workshop.shelf.download(release.wheels[0])
        return any(each.name == name for each in wheel.requirements(self.supplier.workshop.base.version))


def _has(code: Tree, missing: NoName) -> bool:
    stems = [owner.replace(".", "/") for owner in missing.owners]
    inner = (f"{stems[0]}/{missing.name}.py", f"{stems[0]}/{missing.name}/")
    if missing.kind == "module":
        return any(path.startswith(inner) for path in code)
    near = [data for stem in stems for path in (f"{stem}.py", f"{stem}/__init__.py") if (data := code.get(path))]
    if missing.kind == "parameter" or not near or any(re.search(rb"import \*", data) for data in near):
        near = [data for path, data in code.items() if path.startswith(stems[0].partition("/")[0])]
    nodes = (node for data in near if missing.name.encode() in data for node in _nodes(data, missing))
    return any(_defines(node, missing) for node in nodes)


def _nodes(data: bytes, missing: NoName) -> Iterator[ast.AST]:
    """For a global, only those outside functions and classes."""
    pending: list[ast.AST] = [tree] if isinstance(tree := attempt(data.decode(errors="replace")), ast.Module) else []
    while pending:
        yield (node := pending.pop())
        if missing.kind != "global" or not isinstance(node, ast.FunctionDef | ast.ClassDef):
            pending += ast.iter_child_nodes(node)


def _defines(node: ast.AST, missing: NoName) -> bool:
    match missing.kind, node:
        case "global", _:
            return bound_by(node) == missing.name
        case "member", ast.FunctionDef(name=name) | ast.Attribute(
            value=ast.Name(id="self"), attr=name, ctx=ast.Store()
        ):
            return name == missing.name
        case "parameter", ast.FunctionDef() | ast.ClassDef() if node.name == missing.function.partition(".")[0]:
            last = missing.function.rpartition(".")[2]
            functions = (x for x in ast.walk(node) if isinstance(x, ast.FunctionDef) and x.name == last)
            return any(x.arg == missing.name for each in functions for x in (*each.args.args, *each.args.kwonlyargs))
    return False
