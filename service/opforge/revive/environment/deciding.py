"""Which release a package is to have, and why. Facts go in, and a choice with its reason comes out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from opforge.project.needs import Need, Role
from opforge.revive.environment import facts, lock
from opforge.revive.environment.shelf import Release
from opforge.revive.environment.wants import Want


@dataclass(frozen=True)
class Decision:
    name: str
    reason: str
    role: lock.Role
    version: str | None = None
    """One release. Otherwise the resolver takes the newest of `versions` that goes with the rest."""
    versions: SpecifierSet = field(default_factory=SpecifierSet)
    source: str | None = None
    extras: frozenset[str] = frozenset()
    asked: str = ""
    is_essential: bool = True
    may_yield: bool = False
    """A pin that gives way to the newest release if it cannot be had, or would hold others back."""
    is_compiled: bool = False

    @property
    def is_exact(self) -> bool:
        return bool(self.version or self.source)

    def yielding(self, why: str) -> "Decision":
        reason = f"the newest, as {self.version} {why}"
        return replace(self, reason=reason, role="newest", version=None, may_yield=False)


def decide(want: Want, releases: Sequence[Release], day: date | None) -> Decision:
    """`releases` are the package's, the oldest first, and `day` is the project's."""
    plain = Decision(want.name, "", "newest", extras=frozenset(want.extras), asked=want.declared)
    plain = replace(plain, is_essential=want.is_essential)
    if want.url:
        return replace(plain, reason=f"{want.why}, and the project names its source", role="kept", source=want.url)
    newest = offered(releases)[-1]
    left, said = _narrowed(releases, _weighty(want.needs))
    has_ceiling = any(has_cap(need.versions) for need in said)
    if want.name in facts.FRAMEWORKS:
        release, why = (left[-1], _as_said(said)) if has_ceiling else _of_its_day(left, day)
        return replace(plain, reason=f"{want.why}; {why}", role="kept", version=str(release.version))
    is_compiled = bool(newest.wheels) and not newest.is_pure and not left[-1].is_pure
    if is_compiled or want.name in facts.NEWEST or facts.is_stack(want.name):
        return _newest(replace(plain, is_compiled=is_compiled), want, releases)
    if has_ceiling:
        may_yield = all(need.role is not Role.ASSERTED for need in said) and left[-1] != newest
        reason = f"{want.why}; {_as_said(said)}"
        return replace(plain, reason=reason, role="kept", version=str(left[-1].version), may_yield=may_yield)
    if not newest.wheels:
        return replace(plain, reason=f"{want.why}; the newest", role="kept", version=str(left[-1].version))
    return replace(plain, reason=f"{want.why}; the newest", versions=_joined(said))


def offered(releases: Sequence[Release]) -> list[Release]:
    """What an installer would choose among, unless it is asked for more."""
    return [x for x in releases if not x.is_yanked and not x.version.is_prerelease] or [*releases]


def within(releases: Sequence[Release], versions: SpecifierSet) -> list[Release]:
    return offered([each for each in releases if versions.contains(each.version, prereleases=True)])


def on_day(releases: Sequence[Release], day: date) -> Release | None:
    """The newest that was out by then, or else the first. None if the index gives no dates."""
    dated = [each for each in offered(releases) if each.day]
    return next((each for each in reversed(dated) if each.day and each.day <= day), dated[0] if dated else None)


def has_cap(versions: SpecifierSet) -> bool:
    return any(clause.operator in ("==", "===", "~=", "<", "<=") for clause in versions)


def floors(versions: SpecifierSet) -> SpecifierSet:
    lowest = (x.version.removesuffix(".*") for x in versions if x.operator in (">=", ">", "==", "~="))
    return SpecifierSet(",".join(f">={Version(version).public}" for version in lowest))


def _weighty(needs: Sequence[Need]) -> list[Need]:
    """Another manual or an extra counts only where nothing else names a version."""
    said = [need for need in needs if need.versions]
    return [need for need in said if need.role <= Role.ADVISED] or said[:1]


def _narrowed(releases: Sequence[Release], needs: Iterable[Need]) -> tuple[list[Release], list[Need]]:
    """Each statement that leaves some release is heeded, in their order. Return what is left, and those."""
    left, heeded = [*releases], list[Need]()
    for need in needs:
        if fewer := [each for each in left if need.versions.contains(each.version, prereleases=True)]:
            left, heeded = fewer, [*heeded, need]
    return offered(left), heeded


def _newest(plain: Decision, want: Want, releases: Sequence[Release]) -> Decision:
    """A pin says only what was current then. A limit was set on purpose, and holds while a wheel within it works."""
    limits = [x for x in _weighty(want.needs) if x.role is Role.ASSERTED or (plain.is_compiled and _is_a_range(x))]
    _, said = _narrowed([each for each in releases if each.is_ready], [] if facts.is_stack(want.name) else limits)
    if any(has_cap(need.versions) for need in said):
        why = _as_said(said)
    elif want.declared and not facts.is_stack(want.name):
        kind = "is compiled" if plain.is_compiled else "has to keep up with the times"
        why = f"the newest and not {want.declared}, as it {kind}" if has_cap(_joined(want.needs)) else "the newest"
    else:
        why = "the newest"
    return replace(plain, reason=f"{want.why}; {why}", versions=_joined(said))


def _is_a_range(need: Need) -> bool:
    return all(clause.operator not in ("==", "===") for clause in need.versions)


def _of_its_day(left: Sequence[Release], day: date | None) -> tuple[Release, str]:
    if day and (release := on_day(left, day)):
        return release, f"the one that was current in {day:%B %Y}"
    return left[-1], "the newest"


def _as_said(needs: Sequence[Need]) -> str:
    cap = next(need for need in reversed(needs) if has_cap(need.versions))
    verb = "insists on" if cap.role is Role.ASSERTED else "asks for"
    return f"{cap.place} {verb} {cap.versions}" if cap.path else f"only {cap.versions} has that module"


def _joined(needs: Iterable[Need]) -> SpecifierSet:
    return SpecifierSet(",".join(str(need.versions) for need in needs if need.versions))
