"""From the wants, the user's word and the earlier lock, to a new lock and its wheels."""

import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from opforge.base.archives import Tree
from opforge.base.errors import InvalidInput, NotInstalled, NoToolchain, StepFailed
from opforge.library.index import UnknownPackage
from opforge.project.needs import Need, Role
from opforge.project.needs.limits import read_limits
from opforge.revive.environment import facts
from opforge.revive.environment.deciding import Decision, decide, has_cap, offered, within
from opforge.revive.environment.given import Given
from opforge.revive.environment.lock import LOCK_FILE, Lock, Package
from opforge.revive.environment.resolving import Resolver, Versions
from opforge.revive.environment.shelf import Release
from opforge.revive.environment.uv import Problem, Unresolvable
from opforge.revive.environment.wants import Want, Wants
from opforge.revive.environment.workshop import Made, Workshop


@dataclass(frozen=True)
class Chosen:
    lock: Lock
    made: dict[str, Made]
    """What is to be installed."""
    failures: dict[str, str]
    """Packages that the work needs, and that could not be built."""


@dataclass
class Chooser:
    workshop: Workshop
    project: Wants
    day: Callable[[], date | None]
    earlier: Lock
    _wants: dict[str, Want] = field(default_factory=dict)
    _days: dict[str, date] = field(default_factory=dict)
    """For a framework that only an old package needs, that package's day."""
    _decisions: dict[str, Decision] = field(default_factory=dict)
    _made: dict[str, Made] = field(default_factory=dict)
    _studied: set[tuple[str, str | None]] = field(default_factory=set)
    _left_out: dict[str, str] = field(default_factory=dict)
    _failures: dict[str, str] = field(default_factory=dict)
    _first_errors: dict[str, str] = field(default_factory=dict)
    """Why a pin gave way. If the newest fails too, this is what the user needs to know."""

    def choose(self, givens: Sequence[Given], moves: Sequence[Decision], wants: Sequence[Want]) -> Chosen:
        """The lock holds for all that it has. Only what is new, edited or asked for anew is chosen."""
        packages = {name: x for name, x in self.earlier.packages.items() if self._is_in_force(name, x, moves)}
        givens = [x for x in givens if not any(p.role == "given" and p.asked == str(x) for p in packages.values())]
        wants = [replace(want, name=self._for_this_cuda(want.name)) for want in wants]
        wants = [want for want in wants if not self._is_settled(want, packages)]
        edited = {name: x for name, x in packages.items() if x.is_edited or self.workshop.has_changed(x)}
        lacking = self.earlier.from_python.keys() - self.workshop.base.lent.keys() - packages.keys()
        is_new = self.earlier == Lock()
        if not (is_new or givens or moves or wants or edited or lacking):
            self._take_from_the_lock(packages)
            recorded = {name: _with_wheel(packages[name], made) for name, made in self._made.items()}
            return Chosen(
                self.earlier.model_copy(update={"packages": self.earlier.packages | recorded}), self._made, {}
            )
        self._left_out = dict(self.earlier.left_out)
        self._start_from(packages, edited, {want.name for want in wants})
        wants += [self.project.for_name(name, "the Python that the lock was made with had it") for name in lacking]
        for given in givens:
            self._take_given(given)
        for move in moves:
            self._decide_as(move)
        self._settle([want for want in wants if not facts.is_part_of_torch(want.name)])
        return self._locked(self._resolve())

    def _is_in_force(self, name: str, package: Package, moves: Sequence[Decision]) -> bool:
        """The user's own torch comes before one that the lock has for those without, unless `--with` named that."""
        is_held = facts.is_stack(name) and name in self.workshop.base.held and package.role != "given"
        is_of_a_held = facts.is_part_of_torch(name) and "torch" in self._held(self.earlier.packages)
        return not (is_held or is_of_a_held) and all(move.name != name for move in moves)

    def _held(self, chosen: dict[str, Package] | dict[str, Decision]) -> dict[str, str]:
        given = {name for name, each in chosen.items() if each.role == "given"}
        held = self.workshop.base.held
        return {name: x for name, x in held.items() if name not in given and ("torch" not in given or name == "numpy")}

    def _for_this_cuda(self, name: str) -> str:
        if facts.for_cuda(name, "12") == name or self.workshop.target.backend != "cuda":
            return name
        return facts.for_cuda(name, self.workshop.base.user.environment.cuda or "13")

    def _is_settled(self, want: Want, packages: dict[str, Package]) -> bool:
        is_todays = want.name in self.workshop.base.held or (facts.is_stack(want.name) and want.name in packages)
        if is_todays or want.name in self.earlier.taken_out | self.earlier.left_out.keys():
            return True
        names = {want.name, *facts.rivals(want.name)}
        own = [x for name, x in packages.items() if name in names or (want.url and x.asked == want.url)]
        is_lent = want.name in self.earlier.from_python and self._is_lent(want)
        return is_lent or any(x.role == "given" or x.is_edited or x.asked == want.declared for x in own)

    def _is_lent(self, want: Want) -> bool:
        version = self.workshop.base.companions.get(want.name)
        return bool(version and all(x.versions.contains(version) for x in want.needs if x.role is Role.ASSERTED))

    def _take_from_the_lock(self, packages: dict[str, Package]) -> None:
        workshop = self.workshop
        self._made |= {name: made for name, x in packages.items() if (made := workshop.at_hand(x))}
        absent = {name: x for name, x in packages.items() if name not in self._made}
        if plain := [name for name, x in absent.items() if not x.made and not x.source]:
            with workshop.working(f"Downloading {len(plain)} of the packages"):
                workshop.shelf.side_by_side(lambda name: self._prefetch(name, absent[name].version), plain)
        self._made |= {name: workshop.again(name, package) for name, package in absent.items()}

    def _prefetch(self, name: str, version: str) -> None:
        if wheels := self.workshop.shelf.release(name, version).wheels:
            self.workshop.shelf.download(wheels[0])

    def _start_from(self, packages: dict[str, Package], edited: dict[str, Package], anew: set[str]) -> None:
        for name, package in packages.items():
            said = Decision(name, package.reason, package.role, extras=frozenset(package.extras), asked=package.asked)
            if name in edited:
                reason = f"set by hand in {LOCK_FILE}" if package.is_edited else package.reason
                said = replace(said, reason=reason, role="given", source=package.source)
                self._decisions[name] = said if package.source else replace(said, version=package.version)
            elif {name, facts.index_name(name), *facts.rivals(name)} & {*anew, *map(facts.index_name, anew)}:
                continue
            elif package.role == "newest":
                self._decisions[name] = replace(said, versions=SpecifierSet(f"<={package.version}"))
            elif package.role != "indirect":
                self._decisions[name] = replace(said, version=package.version, source=package.source)

    def _take_given(self, given: Given) -> None:
        decision = Decision("", f"--with {given}", "given", asked=str(given))
        if given.source:
            made = self.workshop.of_source(given.source)
            self._decide_as(replace(decision, name=made.wheel.name, source=made.source))
            self._made[made.wheel.name] = made
            return
        assert given.requirement
        name, versions = given.requirement.name, given.requirement.specifier
        if (other := self._decisions.get(name)) and other.versions and other.role == "given":
            versions &= other.versions
        if not (left := within(releases := self.workshop.shelf.releases(name), versions)):
            some = ", ".join(str(release.version) for release in offered(releases)[-8:]) or "none"
            raise InvalidInput(
                f"--with {given}: the index has no {name}{versions} for Python {self.workshop.base.version}. "
                f"Its latest: {some}."
            )
        extras = frozenset(given.requirement.extras)
        self._decide_as(replace(decision, name=name, version=str(left[-1].version), versions=versions, extras=extras))

    def _decide_as(self, decision: Decision) -> None:
        for name in (decision.name, *facts.rivals(decision.name)):
            self._decisions.pop(name, None)
            self._made.pop(name, None)
        self._left_out.pop(decision.name, None)
        self._decisions[decision.name] = decision

    def _settle(self, wants: Sequence[Want]) -> None:
        """An old package may limit another, so all are read before any is built, which may take minutes."""
        with self.workshop.working("Choosing versions"):
            self.workshop.shelf.look_up(want.name for want in wants if not (want.url or self._is_lent(want)))
            for want in wants:
                self._want(want)
        while True:
            exact = [x for x in self._decisions.values() if x.is_exact]
            if unread := [x for x in exact if x.version and (x.name, x.version) not in self._studied]:
                self._read(unread[0])
            elif unmade := [x for x in exact if x.name not in self._made]:
                self._make(min(unmade, key=lambda each: each.name in facts.TWINS or not each.source))
            elif unread := [x for x in exact if (x.name, self._made[x.name].wheel.sha256) not in self._studied]:
                self._learn_from(unread[0], self._made[unread[0].name])
            else:
                return

    def _want(self, want: Want) -> None:
        """A want for a package that is wanted already adds to what is known of it."""
        names = {want.name, *facts.rivals(want.name)}
        if known := next((self._wants[name] for name in sorted(names) if name in self._wants), None):
            needs = sorted(dict.fromkeys(known.needs + want.needs), key=lambda need: need.role)
            is_essential = known.is_essential or want.is_essential
            want = replace(known, needs=tuple(needs), modules=known.modules + want.modules, is_essential=is_essential)
        elif self._is_fixed(want, names):
            return
        if want.name in self._left_out or want.name in self._failures or names & self._made.keys():
            return
        self._wants[want.name] = want
        try:
            self._decide_as(self._decided(want))
        except UnknownPackage:
            self._leave_out(want.name, "the package index has nothing of that name for this Python")

    def _is_fixed(self, want: Want, names: set[str]) -> bool:
        """By the lock, by the user or by the project's own code."""
        given = [x for name, x in self._made.items() if self._decisions[name].role == "given"]
        if giver := next((x for x in given if x.wheel.modules & set(facts.modules_of(want.name))), None):
            self._left_out |= {} if giver.wheel.name in names else {want.name: f"{giver.wheel.name} has its module"}
            return True
        settled = {*self._decisions, *self._held(self._decisions), *self.earlier.taken_out, *self.project.own_names}
        return bool(names & settled)

    def _decided(self, want: Want) -> Decision:
        shelf = self.workshop.shelf
        if self._is_lent(want):
            return Decision(want.name, f"{want.why}; it came with torch", "newest", asked=want.declared)
        if not (releases := [] if want.url else shelf.releases(want.name)) and not want.url:
            raise UnknownPackage
        day = max(filter(None, [self.day(), self._days.get(want.name)]), default=None)
        decision, twin = decide(want, releases, day), facts.TWINS.get(want.name)
        uses_more = twin and any(f"{module}.".startswith(f"{twin.module}.") for module in want.modules)
        if twin and uses_more and decision.version and decision.version in SpecifierSet(twin.releases):
            return decide(replace(want, name=twin.name), shelf.releases(twin.name), day)
        if not decision.is_exact and not decision.is_compiled:
            newest = within(releases, decision.versions)[-1]
            if newest.is_pure and self._caps_the_stack(newest):
                return replace(decision, role="kept", version=str(newest.version))
        return decision

    def _caps_the_stack(self, release: Release) -> bool:
        """A resolver would go back to some release from before it had that cap."""
        base = self.workshop.base
        needed = self.workshop.shelf.download(release.wheels[0]).requirements(base.version)
        return any(
            has_cap(x.specifier) and not x.specifier.contains(base.held[x.name]) for x in needed if x.name in base.held
        )

    def _read(self, decision: Decision) -> None:
        self._studied.add((decision.name, decision.version))
        if decision.name in facts.FRAMEWORKS and not decision.source and not self._locked_as(decision):
            release = self.workshop.shelf.release(decision.name, str(decision.version))
            with self.workshop.working(f"Reading {release}"), suppress(InvalidInput):  # making it will say why
                if release.wheels:
                    self._heed(decision, self.workshop.shelf.download(release.wheels[0]).read(r"\.py$"), release.day)
                else:
                    self._heed(decision, self.workshop.sources_of(release).files, release.day)

    def _heed(self, by: Decision, files: Tree, day: date | None) -> None:
        """What its code insists on, and the modules that it takes for granted."""
        code = b"\n".join(data for path, data in files.items() if path.endswith(".py") and path.count("/"))
        for path in (path for path in files if re.fullmatch(r"\w+/__init__\.py", path)):
            for limit in read_limits(path, files[path]):
                name = next(iter(facts.providers(limit.name)), canonicalize_name(limit.name))
                if name in facts.FRAMEWORKS and by.name not in (name, *facts.rivals(name)):
                    twin = facts.TWINS.get(name)
                    modules = (twin.module,) if twin and twin.module.encode() in code else ()
                    self._needed_by(by, name, limit, day, modules)
        for module in facts.LOST_MODULES:
            if re.search(rf"(?m)^(?:import|from) {module}\b".encode(), code):
                name = facts.providers(module)[0]
                self._needed_by(by, name, Need(name, facts.versions_with(module), role=Role.ASSERTED), None)

    def _needed_by(self, by: Decision, name: str, need: Need, day: date | None, modules: tuple[str, ...] = ()) -> None:
        self._days |= {name: day} if day else {}
        if (earlier := self._decisions.get(name)) and earlier.role == "newest" and name not in self._wants:
            del self._decisions[name]
        want = self.project.for_name(name, f"{by.name} needs it")
        self._want(replace(want, needs=(need, *want.needs), is_essential=by.is_essential, modules=modules))

    def _locked_as(self, decision: Decision) -> Package | None:
        package = self.earlier.packages.get(decision.name)
        is_same = package and (package.version, package.source, package.role) == (
            decision.version,
            decision.source,
            decision.role,
        )
        return package if package and is_same and not package.is_edited and package.reason == decision.reason else None

    def _make(self, decision: Decision) -> None:
        workshop, name = self.workshop, decision.name
        try:
            if package := self._locked_as(decision):
                made = workshop.at_hand(package) or workshop.again(name, package)
            elif decision.source:
                made = workshop.of_source(decision.source)
            else:
                release = self._installable(workshop.shelf.release(name, str(decision.version)), decision)
                made = workshop.of_release(release, mend=True)
        except (StepFailed, InvalidInput) as error:
            if decision.role == "given" or name not in self._wants or isinstance(error, NoToolchain):
                raise
            self._do_without(decision, str(error))
            return
        if made.wheel.name != name:  # a repository need not be named after its package
            self._left_out[name] = f"its source gives {made.wheel.name}"
            del self._decisions[name]
            self._decisions[made.wheel.name] = replace(decision, name=made.wheel.name)
        self._made[made.wheel.name] = made

    def _installable(self, release: Release, decision: Decision) -> Release:
        """The next one, if this insists on a version of a compiled package that has no wheel for this Python."""
        workshop = self.workshop
        if decision.role == "given" or not release.is_pure:
            return release
        needed = workshop.shelf.download(release.wheels[0]).requirements(workshop.base.version)
        for each in (each for each in needed if each.name in facts.CHECKED and has_cap(each.specifier)):
            if not any(x.wheels for x in within(workshop.shelf.releases(each.name), each.specifier)):
                options = ["--resolution=lowest-direct"]
                problem = Problem([f"{release.name}>={release.version}"], only_wheels=[":all:"], options=options)
                version = str(workshop.uv.resolve(problem)[release.name])
                reason = f"{decision.reason}, but {each.name}{each.specifier} has no wheel; the first that does without"
                self._decisions[release.name] = replace(decision, version=version, reason=reason)
                return workshop.shelf.release(release.name, version)
        return release

    def _do_without(self, decision: Decision, error: str) -> None:
        name, want = decision.name, self._wants.get(decision.name)
        error = self._first_errors.setdefault(name, error)
        if decision.may_yield and want:
            self.workshop.libraries.tools.say(
                f"{name} {decision.version} does not build, so the newest is tried. {error}"
            )
            newest = self._decided(replace(want, needs=()))
            self._decisions[name] = replace(
                newest, reason=decision.yielding("does not build").reason, asked=decision.asked
            )
        elif decision.is_essential:
            self._failures[name] = error
            del self._decisions[name]
        else:
            self._leave_out(name, error)

    def _learn_from(self, decision: Decision, made: Made) -> None:
        self._studied.add((decision.name, made.wheel.sha256))
        if self._locked_as(decision) or not (made.wheel.is_pure or made.made):
            return
        day = None if decision.source else self.workshop.shelf.release(decision.name, str(decision.version)).day
        self._heed(decision, made.wheel.read(r"\.py$"), day)
        for each in made.wheel.requirements(self.workshop.base.version, decision.extras):
            if each.name in facts.FRAMEWORKS - facts.STRANGERS:
                self._needed_by(decision, each.name, Need(each.name, each.specifier, path=decision.name), day)

    def _leave_out(self, name: str, why: str) -> None:
        self._decisions.pop(name, None)
        self._made.pop(name, None)
        self._left_out[name] = " ".join(why.split())[:300]

    def _resolve(self) -> Versions:
        rivals = {rival for name in self._decisions for rival in facts.rivals(name)}
        excluded = {*rivals, *self.earlier.taken_out, *self.project.own_names, *self._failures}
        preferred = {name: x.version for name, x in self.earlier.packages.items() if not x.source}
        with tempfile.TemporaryDirectory() as scratch, self.workshop.working("Resolving"):
            given = self._decisions, self._made, self._held(self._decisions), excluded, preferred
            try:
                return Resolver(self.workshop, *given, Path(scratch), self._leave_out).solve()
            except Unresolvable as error:
                raise NotInstalled(
                    f"These packages do not go together: {error}\n"
                    f"Choose another version with --with NAME==VERSION, or in {LOCK_FILE}."
                ) from None

    def _locked(self, versions: Versions) -> Chosen:
        workshop, earlier = self.workshop, self.earlier.packages
        self._made = {name: made for name, made in self._made.items() if name in versions}
        lent = {
            name: workshop.base.lent[name].version for name, x in versions.items() if not x and name not in self._made
        }
        rest = {name: str(x) for name, x in versions.items() if name not in self._made and name not in lent}
        same = {
            x: earlier[x] for x in rest if x in earlier and earlier[x].version == rest[x] and not earlier[x].is_edited
        }
        self._take_from_the_lock(same)
        with workshop.working(f"Downloading {len(new := rest.keys() - same.keys())} of the packages"):
            workshop.shelf.side_by_side(lambda name: self._prefetch(name, rest[name]), sorted(new))
        self._made |= {x: workshop.of_release(workshop.shelf.release(x, rest[x]), mend=False) for x in sorted(new)}
        packages = dict(self._packages())
        needed = {x.name for made in self._made.values() for x in made.wheel.requirements(workshop.base.version)}
        needed |= self.project.chosen[0].keys()
        lent |= {x: v for x, v in self._held(self._decisions).items() if x in needed and not facts.is_part_of_torch(x)}
        lock = Lock(
            chosen=tuple(sorted({*packages, *self.earlier.taken_out})),
            from_python=dict(sorted(lent.items())),
            left_out={name: why for name, why in sorted(self._left_out.items()) if name not in packages},
            on_path=self.earlier.on_path,
            packages=packages,
        )
        return Chosen(lock, self._made, self._failures)

    def _packages(self) -> Iterator[tuple[str, Package]]:
        users: dict[str, list[str]] = {}
        for name, made in sorted(self._made.items()):
            extras = self._decisions[name].extras if name in self._decisions else ()
            for each in made.wheel.requirements(self.workshop.base.version, extras):
                users.setdefault(facts.index_name(each.name), []).append(name)
        for name, made in sorted(self._made.items()):
            needed = f"needed by {', '.join(dict.fromkeys(users.get(name, ['another package'])))}"
            decision = self._decisions.get(name) or Decision(name, needed, "indirect")
            version = made.wheel.version if not made.made else Version(made.wheel.version).public
            said = {"reason": decision.reason, "role": decision.role, "extras": tuple(sorted(decision.extras))}
            package = Package(version=version, asked=decision.asked, **said)  # type: ignore[arg-type]
            if (old := self.earlier.packages.get(name)) and (old.version, old.source_sha256) == (
                package.version,
                made.source_sha256,
            ):
                package = package.model_copy(update={"wheels": () if old.is_edited else old.wheels, "edits": old.edits})
            yield name, _with_wheel(package, made)


def _with_wheel(package: Package, made: Made) -> Package:
    """The wheels for other machines stay."""
    wheels = sorted([*(x for x in package.wheels if x.name != made.record.name), made.record], key=lambda x: x.name)
    origin = {"source": made.source, "made": made.made, "source_sha256": made.source_sha256}
    return package.model_copy(update={"wheels": tuple(wheels), **origin})
