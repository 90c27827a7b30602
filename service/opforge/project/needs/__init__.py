"""What a project says that it needs. `reading` gathers it, and this is the form of each statement."""

from dataclasses import dataclass, field
from enum import IntEnum

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet


class Role(IntEnum):
    """Where two statements contradict each other, the earlier kind holds."""

    ASSERTED = 0  # the code refuses to run otherwise
    REQUIRED = 1  # requirements.txt, install_requires, a conda file
    ADVISED = 2  # the guide to installing, a Dockerfile, a script
    OPTIONAL = 3  # an extra, or another manual
    ASIDE = 4  # for the tests, the docs, or another folder's code


@dataclass(frozen=True)
class Need:
    name: str
    """Normalised. For a URL that names no package, its repository's name. For an asserted limit, a module's."""
    versions: SpecifierSet = field(default_factory=SpecifierSet)
    extras: frozenset[str] = frozenset()
    marker: Marker | None = None
    url: str | None = None
    """Of its sources, as pip takes it."""
    role: Role = Role.REQUIRED
    path: str = ""
    line: int = 0
    is_conda: bool = False
    """Then the name need not mean the same on the package index."""
    is_only_cloned: bool = False
    """A manual has it cloned, which it may also do for data or for an example."""
    elsewhere: str | None = None
    """The other index that it is to be taken from."""

    @property
    def as_text(self) -> str:
        """As today's installers take it, less its marker and its URL."""
        return f"{self.name}[{','.join(sorted(self.extras))}]{self.versions}"

    @property
    def place(self) -> str:
        return f"{self.path}:{self.line}" if self.line else self.path
