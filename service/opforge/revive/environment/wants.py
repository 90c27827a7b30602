"""Which packages a project's work needs, by what it declares and what it imports. No index is asked."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import cached_property

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from opforge.project.age import Age
from opforge.project.age.dates import last_changed, read_dates, when_written
from opforge.project.age.releases import HORIZON, period
from opforge.project.needs import Need, Role
from opforge.project.needs.limits import read_limits
from opforge.project.needs.reading import declared
from opforge.project.needs.requirement import read_versions
from opforge.revive.environment import facts
from opforge.revive.environment.uses import Use, Uses, Weight
from opforge.revive.environment.wheel_files import applies
from opforge.tree.snapshot import Snapshot

_A_FREEZE = 40
"""A list with more exact pins than this is all that its author had installed."""
_LONGEST_USE = timedelta(days=730)


@dataclass(frozen=True)
class Want:
    name: str
    why: str
    needs: tuple[Need, ...] = ()
    """What is said of its version, the weightiest first."""
    url: str | None = None
    is_essential: bool = False
    """Whether the work cannot start without it."""
    modules: tuple[str, ...] = ()
    """What the work imports of it, in full."""
    declared: str = ""
    """It changes when the project asks for something else."""

    @property
    def extras(self) -> set[str]:
        return {extra for need in self.needs if need.role <= Role.ADVISED for extra in need.extras}


@dataclass(frozen=True)
class Unsupplied:
    module: str
    why: str
    give: str | None = None
    """What to give `--with`, if opforge cannot know it."""
    is_essential: bool = False


class Wants:
    def __init__(self, snapshot: Snapshot, python_version: str, scripts: Collection[str] = ()) -> None:
        self._needs: dict[str, list[Need]] = defaultdict(list)
        for need in declared(snapshot):
            name = facts.index_name(need.name)
            if (
                applies(need.marker, python_version)
                and not facts.is_needless(name)
                and not facts.is_part_of_torch(name)
            ):
                self._needs[name].append(_as_on_the_index(need))
        self.uses = Uses(snapshot, self._needs.keys(), scripts)
        self._asserted: dict[str, list[Need]] = defaultdict(list)
        for path in (x for x, weight in sorted(self.uses.work.items()) if weight <= Weight.EAGER):
            for limit in read_limits(path, snapshot.files[path]):
                self._asserted[self.name_of(limit.name) or canonicalize_name(limit.name)].append(limit)

    def name_of(self, module: str) -> str | None:
        """The package of a module, if the project or the table says which that is."""
        own_name = canonicalize_name(module)
        spellings = [own_name, f"py{own_name}", f"python-{own_name}", f"{own_name}-python", f"{own_name}-pytorch"]
        known = facts.providers(module)
        named = [x for x in (known or spellings) if any(n.role < Role.ASIDE or not known for n in self._said(x))]
        named = named or [x for x in self._needs if not known and _letters(x) == _letters(module)]
        return min(named, key=lambda name: self._needs[name][0].role, default=known[0] if known else None)

    def for_module(self, module: str, why: str) -> Want | Unsupplied:
        use = self.uses.modules.get(module, Use())
        is_essential = use.weight is Weight.CERTAIN
        if not (name := self.name_of(module)):
            return Unsupplied(module, f"{why}, and nothing says which package that is", "PACKAGE", is_essential)
        want = self.for_name(name, why)
        if doubt := self._doubt(want):
            return Unsupplied(module, f"{why}, but {doubt}", "GIT_URL_OR_FOLDER", is_essential)
        needs = [Need(name, versions, role=Role.ASSERTED)] if (versions := facts.versions_with(module)) else []
        return replace(want, needs=(*needs, *want.needs), is_essential=is_essential, modules=tuple(sorted(use.names)))

    def for_name(self, name: str, why: str) -> Want:
        said = [x for each in (name, *sorted(facts.rivals(name))) for x in self._said(each)]
        said = sorted((x for x in said if x.role < Role.ASIDE or x.name == name), key=lambda x: x.role)
        asserted = [x for each in (name, *sorted(facts.rivals(name))) for x in self._asserted.get(each, ())]
        first = next((x for x in self._said(name) if x.url or name not in facts.STRANGERS), None)
        url, needs = first.url if first else None, (*asserted, *said)
        versions = [str(need.versions) for need in needs if need.versions and need.role <= Role.REQUIRED]
        versions = versions or [str(need.versions) for need in needs if need.versions][:1]
        return Want(name, why, needs, url, declared=url or ",".join(dict.fromkeys(versions)))

    @cached_property
    def chosen(self) -> tuple[dict[str, Want], list[Unsupplied]]:
        wanted: dict[str, Want] = {}
        left = []
        for module, use in self.uses.modules.items():
            if module in facts.MENDED_AWAY:
                continue
            want = self.for_module(module, f"{use.place} imports it")
            if isinstance(want, Want) and self._is_due(want, use.weight):
                wanted[want.name] = _joined(wanted.get(want.name), want)
            elif use.files:
                left.append(want if isinstance(want, Unsupplied) else Unsupplied(module, want.why, want.name))
        has_unknown = any(each.is_essential for each in left)
        for name, needs in self._needs.items():
            want = self.for_name(name, f"{needs[0].place} names it")
            is_taken = wanted.keys() & {name, *facts.rivals(name)}
            if not is_taken and not self._doubt(want) and self._is_listed(want, has_unknown):
                wanted[name] = want
        return dict(sorted(wanted.items())), [x for x in left if self.name_of(x.module) not in wanted]

    @cached_property
    def own_names(self) -> set[str]:
        """The packages that the project itself is, or has a copy of. Another would come before it on the path."""
        names = {*self._needs, *facts.FRAMEWORKS, *map(canonicalize_name, self.uses.built)}
        return {name for name in names if any(map(self.uses.is_own, facts.modules_of(name)))}

    def _said(self, name: str) -> list[Need]:
        return self._needs.get(name, [])

    def _doubt(self, want: Want) -> str | None:
        if want.name in facts.STRANGERS and not want.url:
            return f"{want.name} on the package index is not that project"
        said = self._said(want.name)
        if said and said[0].elsewhere and not facts.is_known(want.name):
            return f"{said[0].place} takes it from {said[0].elsewhere}, and not from the package index"
        return None

    def _is_due(self, want: Want, weight: Weight) -> bool:
        if weight is Weight.CERTAIN:
            return True
        if want.name in facts.LARGE or weight > Weight.LAZY:
            return False
        if weight is Weight.EAGER:
            return True
        role = min((need.role for need in self._said(want.name)), default=Role.REQUIRED)
        return role <= Role.ADVISED and not want.url and want.name not in facts.TOOLS

    def _is_listed(self, want: Want, has_unknown: bool) -> bool:
        """A list of requirements also has what no import shows: plug-ins, and modules under other names."""
        first = self._said(want.name)[0]
        is_imported = any(module in self.uses.modules for module in facts.modules_of(want.name))
        if want.name in facts.TOOLS | facts.LARGE | self.own_names or facts.is_stack(want.name) or first.is_only_cloned:
            return False
        if first.is_conda and not facts.is_known(want.name):
            return False
        may_be_the_unknown = has_unknown and not is_imported and not facts.is_known(want.name)
        if first.role is Role.REQUIRED and first.path not in self._freezes:
            return True
        return first.role <= Role.ADVISED and may_be_the_unknown and first.path not in self._freezes

    @cached_property
    def _freezes(self) -> set[str]:
        pins = [x.path for needs in self._needs.values() for x in needs if str(x.versions).startswith("==")]
        return {path for path in pins if pins.count(path) > _A_FREEZE}


def day_of(snapshot: Snapshot, age: Age) -> date | None:
    """When the project chose its packages. None for today."""
    if not age.torch.best:
        return None
    first, last = period("torch", Version(age.torch.best))
    dates = read_dates(snapshot)
    periods = (dated(dates, snapshot.files) for dated in (last_changed, when_written))
    worked = next((each.first for each in periods if each and each.first < HORIZON), None)
    day = min(max(worked, first), last + _LONGEST_USE) if worked and max(worked, last) < HORIZON else last
    return day if day < HORIZON else None


def _as_on_the_index(need: Need) -> Need:
    """A well-known package whose repository is cloned, at a release's tag or at none, is that release."""
    name = facts.index_name(need.name)
    if name != need.name and not need.url and name not in facts.FRAMEWORKS:  # it may count its releases otherwise
        need = replace(need, versions=SpecifierSet())
    if not need.url or not facts.is_known(name) or name in facts.STRANGERS:
        return replace(need, name=name)
    revision = re.search(r"[^/]@([^#]+)", need.url)
    is_release = not revision or re.fullmatch(r"v?\d+(?:\.\d+)+\w*|master|main", revision[1])
    if facts.is_stack(name) or name not in facts.FRAMEWORKS or (is_release and need.is_only_cloned):
        return replace(
            need, name=name, url=None, versions=read_versions(revision[1] if revision and is_release else "")
        )
    return replace(need, name=name)


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _joined(first: Want | None, second: Want) -> Want:
    if not first:
        return second
    main = second if second.is_essential and not first.is_essential else first
    return replace(main, needs=tuple(dict.fromkeys(first.needs + second.needs)), modules=first.modules + second.modules)
