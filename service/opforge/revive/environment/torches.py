"""With no torch at hand: the one that suits the cards, and a Python that suits it."""

import re
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from packaging.version import Version

from opforge.base.errors import InvalidInput
from opforge.catalog.matching import oldest_driver
from opforge.catalog.targets import backend_of
from opforge.catalog.toolchains import STABLE_PYTHON, STABLE_TORCH, TorchBuild
from opforge.library.index import File
from opforge.revive.environment.base import Base
from opforge.revive.environment.uv import Uv


def suits(version: Version, cards: Sequence[str], driver: str | None, builds: Mapping[str, TorchBuild]) -> bool:
    """A version with no label is the build that the usual index has."""
    release = version.base_version
    build = next(
        (x for x in builds.values() if (x.name == version.local if version.local else x.is_default(release))), None
    )
    if not cards or not build:
        return not cards
    has_driver = not driver or Version(driver).major >= oldest_driver(Version(build.cuda.partition(".")[0]))
    return has_driver and build.has(release) and build.serves(cards, release)


def choose_torch(
    releases: Iterable[Version], cards: Sequence[str], driver: str | None, builds: Mapping[str, TorchBuild]
) -> Version:
    """The newest whose usual build serves. Only if there is none, a build for another CUDA."""
    if any(backend_of(card) == "rocm" for card in cards):
        raise InvalidInput("opforge gets no ROCm build of torch. Install one, and name its Python with --python.")
    usual = sorted((x for x in set(releases) if not x.is_prerelease and x >= Version(STABLE_TORCH)), reverse=True)
    others = [Version(f"{release.public}+{name}") for release in usual for name in sorted(builds, reverse=True)]
    if not (found := next((each for each in (*usual, *others) if suits(each, cards, driver, builds)), None)):
        wanted = f"torch {STABLE_TORCH} or newer" + (f" with code for {', '.join(cards)}" if cards else "")
        raise InvalidInput(f"The package index has no {wanted}. Install one, and name its Python with --python.")
    return found


def python_for(wheels: Collection[File], given: Base, uv: Uv) -> Base:
    """The given one if it can run one of the wheels, else opforge's own, else another."""
    for base in (given, Base(Path(sys.executable))):
        fitting = (x for x in wheels if base.rank(x.filename) is not None and base.satisfies(x.requires_python))
        if base.is_new_enough and any(fitting):
            return base
    minors = {Version(f"3.{minor}") for wheel in wheels for minor in re.findall(r"-cp3(\d+)-", wheel.filename)}
    if not (usable := sorted(minor for minor in minors if minor >= Version(STABLE_PYTHON))):
        raise InvalidInput("The package index has no wheel of torch for this machine. Name a Python with --python.")
    return Base(uv.find_python(str(usable[len(usable) // 2])))  # the newest lacks other packages' wheels
