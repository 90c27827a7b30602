"""What a project was written for. `estimate.py` works it out, and this is its answer."""

from enum import StrEnum
from functools import cache
from typing import Annotated, Literal, get_args

from packaging.version import Version
from pydantic import Field

from opforge.model.terms import Frozen

Package = Literal["python", "torch", "torchvision", "numpy", "pillow", "cython"]
PACKAGES: tuple[Package, ...] = get_args(Package)
NAMES: dict[str, Package] = {name: name for name in PACKAGES} | {"pytorch": "torch", "pil": "pillow"}
Given = dict[Package, str]
"""The versions that the user has named."""
Number = Annotated[str, Field(pattern=r"^\d+(\.\d+)*$")]


class Basis(StrEnum):
    GIVEN = "given"
    DECLARED = "declared"  # a pin, a manual, a Dockerfile
    CODE = "code"
    IMPLIED = "implied"  # by another package
    DATES = "dates"


class Reason(Frozen):
    basis: Basis
    says: str
    path: str | None = None
    line: int | None = None


class Estimate(Frozen):
    best: Number | None = None
    """None for today's release."""
    since: Number | None = None
    before: Number | None = None
    """The evidence leaves the releases from `since` on, and below `before`. None is an open end."""
    disputed: tuple[Number, Number] | None = None
    """The oldest and the newest version for which something speaks, if the evidence does not settle it."""
    reasons: tuple[Reason, ...] = ()

    def predates(self, release: str) -> bool | None:
        answers = {_is_older(version, release) for version in self.disputed or (self.best,)}
        return answers.pop() if len(answers) == 1 else None


@cache
def _is_older(version: str | None, release: str) -> bool:
    return version is not None and Version(version) < Version(release)


class Age(Frozen):
    """`Age()` is that of code for today's stack."""

    python: Estimate = Estimate()
    torch: Estimate = Estimate()
    torchvision: Estimate = Estimate()
    numpy: Estimate = Estimate()
    pillow: Estimate = Estimate()
    cython: Estimate = Estimate()
    newer: tuple[str, ...] = ()
    """The files that were added after the code was mended. They are for today's stack."""
    converted: frozenset[str] = Field(default=frozenset(), exclude=True)
    """The files that have been converted from Python 2, so that a `/` in them now means what Python 3's does."""

    @classmethod
    def exactly(cls, **versions: str) -> "Age":
        """Those that are not named are today's."""
        return cls.model_validate({package: Estimate(best=version) for package, version in versions.items()})

    @property
    def is_given(self) -> bool:
        return any(reason.basis is Basis.GIVEN for package in PACKAGES for reason in self.of(package).reasons)

    @property
    def is_today(self) -> bool:
        return not any(self.of(package).best or self.of(package).disputed for package in PACKAGES)

    def for_file(self, path: str) -> "Age":
        return TODAY if path in self.newer else self

    def of(self, package: Package) -> Estimate:
        estimate: Estimate = getattr(self, package)
        return estimate

    def predates(self, package: Package, release: str) -> bool | None:
        """Whether the code was written for something older than that release. None if the evidence says both."""
        return self.of(package).predates(release)


TODAY = Age()
