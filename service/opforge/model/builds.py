"""Builds and wheels, as the store returns them, the API sends them and the command line reads them."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field, computed_field

from opforge.base.progress import StepTime
from opforge.model.evidence import Attestation
from opforge.model.libraries import LibraryInfo
from opforge.model.terms import Abi, Backend, Frozen

State = Literal["queued", "running", "succeeded", "failed", "cancelled"]
Channel = Literal["candidate", "verified", "withdrawn"]
ACTIVE: tuple[State, ...] = ("queued", "running")


class BuildInfo(Frozen):
    """What a wheel says of itself, in `.dist-info/opforge/build.json` and in its package's `_build.json`."""

    package: str
    version: str
    target: str
    backend: Backend
    architectures: list[str]
    ptx: list[str]
    toolchain: str
    compiler_version: str | None
    abi: Abi
    torch: str
    """The only torch for a classic wheel, and the lowest one for any other."""
    python: str
    """Likewise."""
    imports: list[str]
    suite_dependencies: list[str] = []  # noqa: RUF012
    library: LibraryInfo | None = Field(default=None, exclude_if=lambda library: library is None)
    """Set for a whole library, which was built with no recipe."""

    @property
    def release(self) -> str:
        """Its version without the part that opforge adds."""
        return self.version.partition("+")[0]

    @property
    def from_the_index(self) -> bool:
        return bool(self.library and self.library.origin.kind == "index")

    @property
    def requires_python(self) -> str:
        return f"=={self.python}.*" if self.abi == "classic" else f">={self.python}"


class Wheel(Frozen):
    sha256: str
    filename: str
    size: int
    info: BuildInfo
    channel: Channel
    verified_for: list[str]
    """The architectures whose native code has passed on a card."""
    suite_sha256: str | None
    metadata_sha256: str
    yanked: str | None
    withdrawn: str | None
    withdrawn_at: datetime | None = None
    """When it was last withdrawn, if it is. One that opforge 0.1 withdrew has no time."""
    private: bool = False
    """A private wheel is in no index, list or export."""
    damaged: str | None = None
    """What is wrong with its file, until that is mended."""
    created_at: datetime

    @computed_field  # type: ignore[prop-decorator]
    @property
    def url(self) -> str:
        return wheel_url(self.sha256, self.filename)


class Inputs(Frozen):
    digest: str
    source_digest: str
    dockerfile: str
    packages: list[str]
    libraries: list[dict[str, Any]]
    """Each library's sources and flags."""
    engine: str


class Evidence(Frozen):
    report: Attestation
    handed_in: bool
    by: str
    created_at: datetime


class Reinstatement(Frozen):
    withdrawn: str
    """Why the wheel had been withdrawn."""
    reason: str
    by: str
    created_at: datetime


class WheelDetail(Wheel):
    inputs: Inputs
    evidence: list[Evidence]
    reinstatements: list[Reinstatement] = []  # noqa: RUF012


class LibraryFailure(Frozen):
    """Why one extension's library could not be made."""

    extension: str
    reason: str
    lines: list[str] = []  # noqa: RUF012
    """The compiler's own that matter."""
    classic: Literal["needed", "may help"] | None = None
    """Whether the classic ABI is the cure. It is `needed` only for something that the bridge is known to lack."""


class Job(Frozen):
    target: str
    state: State
    error: str | None = None
    failed_libraries: list[LibraryFailure] = []  # noqa: RUF012
    """The same as `error` says, by library, where the fault lies in some of them."""
    wheel: Wheel | None = None
    reused: bool = False
    attempt: int = 1
    steps: list[StepTime] = []  # noqa: RUF012
    finished_at: datetime | None = None
    waiting: str | None = None
    """Why the job is not being built at this moment."""

    @property
    def seconds(self) -> float:
        return (self.finished_at - self.steps[0].started_at).total_seconds() if self.steps and self.finished_at else 0


class Build(Frozen):
    id: str
    recipe: str
    created_at: datetime
    jobs: list[Job]
    private: bool = False
    package: str | None = None
    """NAME==VERSION, for a release from the package index."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def state(self) -> State:
        states = {job.state for job in self.jobs}
        if states & set(ACTIVE):
            return "queued" if states == {"queued"} else "running"
        return "failed" if "failed" in states else "cancelled" if "cancelled" in states else "succeeded"


def wheel_url(sha256: str, filename: str) -> str:
    return f"/files/{sha256}/{filename.replace('+', '%2B')}"
