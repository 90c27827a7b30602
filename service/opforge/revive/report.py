"""What a revival came to. The field names are those of `opforge revive --json`."""

from typing import Literal

from pydantic import Field, computed_field

from opforge.mend.findings import Finding
from opforge.mend.rules import Severity
from opforge.model.terms import Abi, Frozen
from opforge.project.age import Age


class RevivedModule(Frozen):
    name: str
    abi: Abi
    path: str | None = None
    """Of its library in the checkout, if it was built."""
    imports: bool | None = None
    """None if that could not be tried."""
    stale: str | None = None
    """Why the library is no longer what the sources would give, as when they were edited all the while."""
    error: str | None = None
    not_portable: str | None = None


class Package(Frozen):
    name: str
    version: str | None = None
    """None until it has been chosen."""
    reason: str
    state: Literal["wanted", "installed", "mended", "built"]
    """`wanted` is what `--env` would install."""
    is_direct: bool = True
    imports: bool | None = None
    """None if that was not tried."""


class NotInstalled(Frozen):
    module: str
    why: str
    give: str | None
    """What `--with` would take."""
    is_essential: bool
    """Whether the work cannot start without it."""


class Trial(Frozen):
    command: list[str]
    exit_code: int
    runs: int
    changes: list[str]
    """What was mended or moved after each run that failed."""


class Revival(Frozen):
    root: str
    target: str
    python: str
    written_for: Age
    modules: list[RevivedModule]
    failures: dict[str, str]
    """Scripts, and extensions of theirs, that are not in the recipe; and builds for the further targets."""
    mended: list[str]
    findings: list[Finding]
    missing_packages: dict[str, list[str]]
    """By pip's name, with the files that import each."""
    drop_ins: list[str]
    detops_patches: list[str] = Field(default_factory=list)
    """Calls that would speed up the libraries in use. A revival never adds one."""
    unbuilt: list[str]
    """Native files with operators that are in no module that was built."""
    notes: list[str]
    wheels: list[str]
    packages: list[Package] = []  # noqa: RUF012
    not_installed: list[NotInstalled] = []  # noqa: RUF012
    """The imports that `--env` does not answer."""
    environment: str | None = None
    trial: Trial | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def status(self) -> str:
        if self.failures or any(module.error for module in self.modules):
            return "failed"
        unusable = any(not module.imports for module in self.modules) or (self.unbuilt and not self.modules)
        unusable = unusable or bool(self.environment and any(each.is_essential for each in self.not_installed))
        return "blocked" if unusable or any(x.severity is Severity.BLOCKER for x in self.findings) else "clean"
