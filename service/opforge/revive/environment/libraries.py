"""The wheel of a native library: one that was built before from the same source, or else a new one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from opforge.base.errors import NoToolchain, StepFailed
from opforge.base.settings import Settings
from opforge.catalog.matching import Machine, rank
from opforge.catalog.targets import Target
from opforge.export.sources import FromHome, WheelSource, connect
from opforge.host.pythons import Installation
from opforge.library.fetching import Fetched
from opforge.library.run import Wanted, prepare
from opforge.model.builds import Job, Wheel
from opforge.model.libraries import Origin
from opforge.model.terms import Abi
from opforge.pipeline.cache import Cache
from opforge.pipeline.plan import Plan, make_plan
from opforge.revive.environment.base import Base
from opforge.revive.request import Tools
from opforge.store.database import Database

BuildHere = Callable[[Plan], tuple[Job, Path | None]]
BuildThere = Callable[[str, Target, dict[str, str]], None]
"""Has the server build a release of the index, if there is a server that will."""


@dataclass(frozen=True)
class Libraries:
    settings: Settings
    tools: Tools
    build_here: BuildHere
    build_there: BuildThere
    variables: dict[str, str]
    """For their build scripts."""

    def found(self, origin: Origin, target: Target, base: Base) -> tuple[Wheel, bytes] | None:
        """Only of a release has a server checked the source itself, so no other wheel is taken from one."""
        for source in self._sources(from_others=origin.kind == "index"):
            same = [wheel for wheel in source.wheels() if self._is_of(wheel, origin) and not wheel.damaged]
            if wheel := best_wheel(same, target, base):
                where = "from the cache" if isinstance(source, FromHome) else "from the server"
                self.tools.say(f"{wheel.filename} was built from this very source, and is taken {where}.")
                return wheel, source.download(wheel)
        return None

    def built(self, fetched: Fetched, release: str | None, target: Target, base: Base) -> tuple[Wheel, bytes]:
        """`release` is NAME==VERSION, if it is one of the index."""
        if release and self.settings.server:
            self.build_there(release, target, self.variables)
            if found := self.found(fetched.origin, target, base):
                return found
        job, path = self._build(fetched, target, base, "portable")
        if not path and base.torch and any(each.classic == "needed" for each in job.failed_libraries):
            job, path = self._build(fetched, target, base, "classic")
        if not (path and job.wheel):
            kind = NoToolchain if job.steps and job.steps[-1].name == "toolchain" else StepFailed
            raise kind(job.error or f"Its job was {job.state}.")
        return job.wheel, path.read_bytes()

    def _build(self, fetched: Fetched, target: Target, base: Base, abi: Abi) -> tuple[Job, Path | None]:
        cache, catalog = Cache(self.settings.cache, Database(self.settings)), self.tools.catalog
        sources = prepare(fetched, Wanted(self.variables, abi), target, self.tools.follow, cache)
        if abi == "classic":
            torch = base.user.own_torch(with_cuda=target.backend == "cuda") or base.user.environment.torch_build
            plan = make_plan(catalog, sources, target, torch, base.user.environment.python_version)
        else:
            plan = make_plan(catalog, sources, target)
        return self.build_here(plan)

    def _is_of(self, wheel: Wheel, origin: Origin) -> bool:
        if not (library := wheel.info.library):
            return False
        is_same = (library.origin.kind, library.origin.digest) == (origin.kind, origin.digest)
        return is_same and self.variables.items() <= library.variables.items()

    def _sources(self, *, from_others: bool) -> Iterator[WheelSource]:
        yield self._home
        if from_others and self.settings.server:
            yield connect(self.settings)

    @cached_property
    def _home(self) -> FromHome:
        return FromHome(self.settings)


def best_wheel(wheels: list[Wheel], target: Target, base: Base) -> Wheel | None:
    """A portable one for an NVIDIA card runs on the CPU too. One for ROCm needs that runtime to load."""
    is_classic = any(wheel.info.abi == "classic" for wheel in wheels)
    python = base.user.environment if is_classic else Installation(base.version, base.torch or "99")
    for_nvidia = (x.info for x in wheels if x.info.backend == "cuda" and x.info.abi != "classic")
    others = [info.architectures for info in for_nvidia] if target.backend == "cpu" else []
    for cards in (target.architectures, *others):
        if fitting := rank(wheels, Machine(cards, python), unverified=True).fitting:
            return fitting[0][0]
    return None
