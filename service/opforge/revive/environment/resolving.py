"""Has uv choose all that is not yet chosen.

uv sees the user's torch and each old package only as a stub, a wheel that holds nothing but what it needs. So torch is
never fetched again, and an old package's caps can be lifted without lifting anyone else's.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

from opforge.base.errors import NotInstalled
from opforge.library.index import UnknownPackage
from opforge.revive.environment import facts
from opforge.revive.environment.deciding import Decision, floors, has_cap, within
from opforge.revive.environment.uv import Problem, Unbuilt, Unresolvable
from opforge.revive.environment.wheel_files import write_stub
from opforge.revive.environment.workshop import Made, Workshop

Versions = dict[str, str | None]
_MOST_SURPRISES = 30


@dataclass(frozen=True)
class Asked:
    requirements: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()

    def __add__(self, other: "Asked") -> "Asked":
        return Asked(self.requirements + other.requirements, self.constraints + other.constraints)


@dataclass
class Resolver:
    workshop: Workshop
    decisions: dict[str, Decision]
    """A pin that has to give way is changed here, and a package that can be done without is removed."""
    made: dict[str, Made]
    """The wheels of the exact decisions. One that uv could not read is added."""
    held: Mapping[str, str]
    excluded: set[str]
    preferred: Mapping[str, str]
    scratch: Path
    leave_out: Callable[[str, str], None]
    _only_wheels: set[str] = field(default_factory=lambda: set(facts.NEVER_BUILT))
    _taken_over: list[str] = field(default_factory=list)
    _frame: Problem = field(default_factory=lambda: Problem(()))

    def solve(self) -> Versions:
        firm = [each for each in self.decisions.values() if not each.may_yield]
        try:
            asked = self._sum(firm)
            versions = self._in_some_frame(asked)
        except NotInstalled:
            asked = self._sum([each for each in firm if each.is_essential])
            versions = self._in_some_frame(asked)
            for each in (each for each in firm if not each.is_essential):
                asked, versions = self._with_or_without(each, asked, versions)
        pins = {name: self._asked_by(each) for name, each in self.decisions.items() if each.may_yield}
        asked, versions, refused = self._with_those_that_fit(pins, asked, versions)
        for name in refused:
            self.decisions[name] = self.decisions[name].yielding("would hold other packages back")
            del self.made[name]
            asked, versions = self._with_or_without(self.decisions[name], asked, versions)
        caps = {cap: Asked(constraints=(cap,)) for each in self.decisions.values() for cap in self._caps_of(each)}
        return self._with_those_that_fit(caps, asked, versions)[1]

    def _sum(self, decisions: Collection[Decision]) -> Asked:
        return sum(map(self._asked_by, decisions), Asked())

    def _asked_by(self, decision: Decision) -> Asked:
        name = f"{decision.name}[{','.join(sorted(decision.extras))}]" if decision.extras else decision.name
        if not (made := self.made.get(decision.name)) or not decision.is_exact:
            return Asked((f"{name}{decision.versions}",))
        if not (made.wheel.is_pure or made.made or made.source):
            return Asked((f"{name}=={made.wheel.version}",))
        return Asked((self._stub(made, decision),))

    def _stub(self, made: Made, decision: Decision | None = None) -> str:
        needed = made.wheel.requirements(self.workshop.base.version, decision.extras if decision else ())
        kept = (each for requirement in needed for each in self._loosened(requirement, decision))
        return write_stub(self.scratch, made.wheel.name, Version(made.wheel.version).public, kept)

    def _loosened(self, requirement: Requirement, by: Decision | None) -> Iterator[str]:
        """Two of the user's own choices must agree. Otherwise what has been decided overrules an old package."""
        name, other = facts.index_name(requirement.name), self.decisions.get(requirement.name)
        if by and other and by.role == other.role == "given" and not facts.is_stack(name):
            yield str(requirement)
        elif other or name in self.held or name in facts.TOOLS | facts.STRANGERS or facts.is_needless(name):
            return
        elif name != requirement.name or facts.is_stack(name):
            yield name
        else:
            versions = requirement.specifier if name in facts.CHECKED else floors(requirement.specifier)
            yield f"{name}[{','.join(sorted(requirement.extras))}]{versions}"

    def _caps_of(self, decision: Decision) -> Iterator[str]:
        """Those under which there is still a release that works."""
        made = self.made.get(decision.name) if decision.is_exact else None
        for each in made.wheel.requirements(self.workshop.base.version, decision.extras) if made else ():
            is_free = not (each.name in facts.NEWEST or facts.is_stack(each.name) or each.name in self._companions)
            if is_free and has_cap(each.specifier) and any(self._loosened(each, None)):
                try:
                    releases = self.workshop.shelf.releases(each.name)
                except UnknownPackage:
                    continue
                is_compiled = any(release.wheels and not release.is_pure for release in releases)
                if any(release.is_ready or not is_compiled for release in within(releases, each.specifier)):
                    yield f"{each.name}{each.specifier}"

    @property
    def _companions(self) -> dict[str, str]:
        def is_kept(name: str, version: str) -> bool:
            decision = self.decisions.get(name)
            return not decision or (not decision.is_exact and decision.versions.contains(version, prereleases=True))

        return {name: version for name, version in self.workshop.base.companions.items() if is_kept(name, version)}

    def _in_some_frame(self, asked: Asked) -> Versions:
        """First with all that came with torch as it is. At last, overruling every package's limits on the stack."""
        base = self.workshop.base
        held = [write_stub(self.scratch, name, str(Version(x))) for name, x in self.held.items()]
        companions = [write_stub(self.scratch, name, str(Version(x))) for name, x in self._companions.items()]
        for_torch = [f"{x.name}{x.specifier}" for name in self.held for x in base.requirements(name) if x.specifier]
        for_torch = [
            x for x in for_torch if not facts.is_stack(name := Requirement(x).name) and name not in self.decisions
        ]
        frames = [Problem((), [*held, *companions]), Problem((), [*held, *for_torch]), Problem((), for_torch, held)]
        for frame in frames:
            self._frame = frame
            try:
                return self._resolved(asked)
            except Unresolvable:
                if frame is frames[-1]:
                    raise
        raise AssertionError

    def _with_or_without(self, decision: Decision, asked: Asked, versions: Versions) -> tuple[Asked, Versions]:
        more = asked + self._asked_by(decision)
        try:
            return more, self._resolved(more)
        except NotInstalled as error:
            if decision.is_essential:
                return more, self._in_some_frame(more)
            self.leave_out(decision.name, str(error))
            return asked, versions

    def _with_those_that_fit(
        self, wishes: Mapping[str, Asked], asked: Asked, versions: Versions
    ) -> tuple[Asked, Versions, list[str]]:
        """All at once if that works, and otherwise one by one. Also return those that do not fit."""
        if not wishes:
            return asked, versions, []
        if (found := self._harmless(more := sum(wishes.values(), asked), versions)) is not None:
            return more, found, []
        refused = []
        for key, wish in wishes.items():
            if (found := self._harmless(asked + wish, versions)) is None:
                refused.append(key)
            else:
                asked, versions = asked + wish, found
        return asked, versions, refused

    def _harmless(self, asked: Asked, before: Versions) -> Versions | None:
        """None also if a compiled package would have to go back for it, unless that is the very wish."""
        try:
            found = self._resolved(asked)
        except NotInstalled:
            return None
        compiled = {*facts.NEVER_BUILT, *(name for name, each in self.decisions.items() if each.is_compiled)}
        compiled -= {Requirement(each).name for each in asked.constraints}
        pairs = ((before.get(name), found.get(name)) for name in compiled)
        return None if any(old and new and Version(new) < Version(old) for old, new in pairs) else found

    def _resolved(self, asked: Asked) -> Versions:
        for _ in range(_MOST_SURPRISES):
            try:
                found = self.workshop.uv.resolve(self._problem(asked)) if asked.requirements else {}
            except Unbuilt as error:
                self._take_over(error)
                continue
            if not (unwanted := self._unwanted(found)):
                return found
            self.excluded |= unwanted
        raise NotInstalled(f"Over {_MOST_SURPRISES} packages had to be built or left out, so opforge gave up.")

    def _problem(self, asked: Asked) -> Problem:
        compiled = {name for name, each in self.decisions.items() if each.is_compiled}
        torch = self.made.get("torch")
        flavour = torch and Version(torch.wheel.version).local
        return replace(
            self._frame,
            requirements=asked.requirements,
            constraints=[*self._frame.constraints, *asked.constraints, *self._taken_over],
            excludes=self.excluded - self.decisions.keys(),
            only_wheels=self._only_wheels | compiled,
            preferred=self.preferred,
            options=[f"--torch-backend={flavour}"] if flavour and flavour.startswith("cu") else [],
        )

    def _unwanted(self, found: Versions) -> set[str]:
        """A copy of the standard library, and the second package of one module."""
        indirect = found.keys() - self.decisions.keys()
        second = {x for x in indirect if any(y in self.decisions or y < x for y in facts.rivals(x) & found.keys())}
        return second | set(filter(facts.is_needless, indirect))

    def _take_over(self, error: Unbuilt) -> None:
        """Its script wants torch, NumPy or an old setuptools. If another release has a wheel, that is taken instead."""
        shelf = self.workshop.shelf
        if error.name in self.made or error.name in self._only_wheels:
            raise error
        if any(release.is_ready for release in shelf.releases(error.name)):
            self._only_wheels.add(error.name)
        else:
            self.made[error.name] = self.workshop.of_release(shelf.release(error.name, error.version), mend=False)
            self._taken_over.append(self._stub(self.made[error.name]))
