"""Reports bound to a wheel's SHA-256. A verdict is always derived from the facts, never taken from the sender."""

from typing import Annotated, Literal

from pydantic import Field, computed_field

from opforge.model.terms import Abi, Architecture, Frozen

Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Text = Annotated[str, Field(max_length=2000, pattern=r"^[^\x00]*$")]
Count = Annotated[int, Field(ge=0, le=10**9)]
Verdict = Literal["passed", "wrong", "inconclusive"]


class LoadCheck(Frozen):
    """A ROCm library was loaded against a real runtime, with no card."""

    runtime: Text
    kernels: Count
    """How many it registered. Each is in the code of every architecture."""


class LibraryReport(Frozen):
    path: str
    abi: Abi
    lowest_torch: str | None
    unstable_symbols: list[str]
    """What keeps the library off the stable ABI."""
    needed: list[str]
    native: list[str]
    ptx: list[str]
    loaded: LoadCheck | None = None


class AuditReport(Frozen):
    kind: Literal["audit"] = "audit"
    wheel_sha256: Sha256
    platform: str
    libraries: list[LibraryReport]
    problems: list[str]


class Counts(Frozen):
    passed: Count = 0
    gpu_passed: Count = 0
    native_passed: Count = 0
    """Of a library's own tests: those that were seen to call the wheel's native code, on the card if there is one."""
    failed: Count = 0
    """Assertions that did not hold: wrong results."""
    errors: Count = 0
    skipped: Count = 0
    need_card: Count = 0
    """Left out of a run on the CPU."""


class Replayed(Frozen):
    """The tests that replay calls which `opforge record` saved on one card."""

    made_on: Annotated[str, Field(max_length=200, pattern=r"^[^\x00]*$")]
    agreed: Count = 0
    disagreed: Count = 0


class Skipped(Frozen):
    """Those of a library's own tests that did not run for one reason."""

    reason: Text
    on_request: bool = False
    """Whether `--skip-test` left them out, and not the suite itself."""
    tests: dict[Text, Count] = Field(max_length=3000)
    """Each function or file, with the number of its cases."""


class Observed(Frozen):
    """What the run itself saw."""

    python: Text = ""
    torch: Text = ""
    device: Text = "cpu"
    card: Architecture | None = None
    counts: Counts = Counts()
    failures: list[Text] = Field(default=[], max_length=20)
    problem: Text | None = None
    recordings: list[Replayed] = Field(default=[], max_length=20)
    skips: list[Skipped] = Field(default=[], max_length=3000)


class ParityReport(Observed):
    kind: Literal["parity"] = "parity"
    wheel_sha256: Sha256
    suite_sha256: Sha256 | None
    mode: Literal["cpu", "native", "ptx"]
    architecture: Architecture | None = None
    """Which of the wheel's code ran."""
    of_a_library: bool = False
    """Such a suite marks no test `gpu`, and skips for optional packages."""
    driver: Text | None = None
    seconds: float = Field(default=0, ge=0, le=10**9)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> Verdict:
        if self.counts.failed:
            return "wrong"
        return "inconclusive" if self._doubt() else "passed"

    @computed_field  # type: ignore[prop-decorator]
    @property
    def reason(self) -> str:
        where = self.device + (f" through {self.architecture} PTX" if self.mode == "ptx" else "")
        if self.counts.failed:
            against = _of_recording("disagrees", [(each.made_on, each.disagreed) for each in self.recordings])
            return f"{self.counts.failed} of the tests gave wrong results on {where}{against}"
        against = _of_recording("agrees", [(each.made_on, each.agreed) for each in self.recordings])
        if self.of_a_library:
            against = f". {self.counts.native_passed} ran its native code there, and {self.counts.skipped} did not run"
        return self._doubt() or f"{self.counts.passed} test{'s' * (self.counts.passed != 1)} passed on {where}{against}"

    def _doubt(self) -> str | None:
        on_card = self.mode != "cpu"
        doubts = [
            (self.problem, self.problem),
            (self.suite_sha256 is None, "the recipe has no parity suite"),
            (on_card and not self.card, "the run saw no card"),
            (self.counts.errors, f"{self.counts.errors} of the tests could not run"),
            (self.counts.skipped and not self.of_a_library, f"{self.counts.skipped} of the tests were skipped"),
            (not self.counts.passed, "no test ran"),
        ]
        if self.of_a_library:
            where = " on the card" if on_card else ""
            doubts += [(not self.counts.native_passed, f"no test was seen to run the wheel's native code{where}")]
        else:
            doubts += [(on_card and not self.counts.gpu_passed, "no test marked `gpu` ran")]
        return next((text for applies, text in doubts if applies), None)


def _of_recording(verb: str, calls: list[tuple[str, int]]) -> str:
    places = [f"{made_on} ({count} call{'s' * (count > 1)})" for made_on, count in calls if count]
    return f": the wheel {verb} with a recording made on {' and on '.join(places)}" if places else ""


Attestation = Annotated[AuditReport | ParityReport, Field(discriminator="kind")]
