"""The result of a diagnosis. The field names are those of `opforge doctor --json`."""

from dataclasses import dataclass, field

from opforge.mend.findings import Finding, Skipped
from opforge.mend.rules import Severity
from opforge.project.age import Age


@dataclass(frozen=True)
class Operator:
    """A native operator, and what can take its place."""

    name: str
    path: str
    line: int
    arithmetic: str | None = None  # None: the doctor cannot tell
    family: str | None = None
    wrapper: str | None = None
    replacement: str | None = None
    drop_in: bool = (
        False  # all its code is known, and the replacement takes the same calls. Else it only has like formulas
    )
    conventions: str = ""
    unbuilt: tuple[str, ...] = ()  # other versions of the kernel, which no build names
    doubt: str | None = None  # why it only resembles its replacement
    fingerprints: dict[str, str] = field(default_factory=dict)  # of the code on the call's path, by file


@dataclass(frozen=True)
class Binary:
    path: str
    native: tuple[str, ...]
    ptx: tuple[str, ...]
    verified: bool = False  # what a binary holds says nothing about what it computes


@dataclass
class Report:
    root: str
    written_for: Age
    files: int = 0
    findings: list[Finding] = field(default_factory=list)
    operators: list[Operator] = field(default_factory=list)
    uncovered: list[Operator] = field(default_factory=list)
    detops_patches: list[str] = field(default_factory=list)  # calls that would speed up the libraries in use
    binaries: list[Binary] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    patch: bytes = b""

    @property
    def blocked(self) -> bool:
        return any(finding.severity is Severity.BLOCKER for finding in self.findings)
