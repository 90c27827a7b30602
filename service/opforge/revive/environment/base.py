"""The Python under an environment, and what it lends to it."""

from contextlib import suppress
from functools import cached_property
from importlib.metadata import Distribution, distributions
from pathlib import Path

from packaging import tags
from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from opforge.catalog.toolchains import STABLE_PYTHON, STABLE_TORCH
from opforge.revive.environment import facts
from opforge.revive.environment.wheel_files import requirements_of
from opforge.revive.python import UserPython


class Base:
    """A Python with no torch, or with one that is too old, lends nothing."""

    def __init__(self, path: Path) -> None:
        self.user = UserPython(path)
        self.path, self.version = path, self.user.version
        self.is_new_enough = Version(self.version) >= Version(STABLE_PYTHON)

    @cached_property
    def _installed(self) -> dict[str, Distribution]:
        found = reversed(list(distributions(path=self.user.folders)))
        return {canonicalize_name(name): each for each in found if (name := each.name)}

    @cached_property
    def torch(self) -> str | None:
        if not (self.user.has_torch and self.is_new_enough):
            return None
        version = self._installed["torch"].version if "torch" in self._installed else self.user.environment.torch
        with suppress(InvalidVersion):
            return version if Version(version or "0").release >= Version(STABLE_TORCH).release else None
        return None

    @property
    def sites(self) -> list[str]:
        return [folder for folder in self.user.folders if folder.endswith("-packages")] if self.torch else []

    @property
    def lent(self) -> dict[str, Distribution]:
        """All are within reach, behind the environment's own."""
        return self._installed if self.torch else {}

    @cached_property
    def held(self) -> dict[str, str]:
        """The versions of torch and of what goes with it. None of them is installed a second time."""
        stack = {name: each.version for name, each in self.lent.items() if facts.is_stack(name)}
        return stack | {"torch": self.torch} if self.torch else {}

    @cached_property
    def companions(self) -> dict[str, str]:
        """What came with torch. The environment has another version only where something needs that."""
        names = [*self.held]
        for name in names:
            needed = (canonicalize_name(each.name) for each in self.requirements(name))
            names += [each for each in dict.fromkeys(needed) if each in self.lent and each not in names]
        return {name: self.lent[name].version for name in names if name not in self.held}

    def requirements(self, name: str) -> list[Requirement]:
        return requirements_of(self.lent[name].requires or [], self.version) if name in self.lent else []

    def rank(self, filename: str) -> int | None:
        """0 for a wheel that fits this Python best, and None for one that does not fit."""
        try:
            own = parse_wheel_filename(filename)[3]
        except (InvalidWheelFilename, InvalidVersion):
            return None
        return min((self._tags[tag] for tag in own if tag in self._tags), default=None)

    def satisfies(self, requires_python: str | None) -> bool:
        """Only its lower limits count, as for uv."""
        with suppress(InvalidSpecifier):
            return all(x.contains(self.version) for x in SpecifierSet(requires_python or "") if ">" in x.operator)
        return True

    @cached_property
    def _tags(self) -> dict[tags.Tag, int]:
        minor = Version(self.version).release[:2]
        name = "cp{}{}".format(*minor)
        supported = [*tags.cpython_tags(minor, abis=[name]), *tags.compatible_tags(minor, name)]
        return {tag: rank for rank, tag in reversed(list(enumerate(supported)))}
