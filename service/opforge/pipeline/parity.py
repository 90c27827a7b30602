"""Runs the suite that a wheel carries, on the CPU or on one card."""

import json
import re
import time
from collections.abc import Collection
from dataclasses import dataclass

from packaging.requirements import Requirement
from pydantic import ValidationError

from opforge.base import archives
from opforge.base.archives import Tree
from opforge.base.errors import InvalidInput, StepFailed
from opforge.base.progress import Progress
from opforge.base.settings import STEPS
from opforge.catalog.targets import fit
from opforge.catalog.toolchains import Environment
from opforge.engines.base import Engine, SiteRuntime, Step
from opforge.host.cards.card import Card
from opforge.model.builds import BuildInfo
from opforge.model.evidence import Observed, ParityReport

_SCRIPTS = ("parity.py", "for_a_library/own_tests.py", "for_a_library/native_calls.py")


@dataclass(frozen=True)
class OpenWheel:
    sha256: str
    info: BuildInfo
    files: Tree
    dist_info: str

    @property
    def suite(self) -> Tree:
        return archives.under(f"{self.dist_info}/opforge/suite", self.files)

    @property
    def suite_sha256(self) -> str | None:
        return archives.tree_digest(suite) if (suite := self.suite) else None

    def libraries_alone(self) -> "OpenWheel":
        """A run of this only imports the native modules."""
        info = self.info.model_copy(update={"imports": [], "suite_dependencies": []})
        return OpenWheel(self.sha256, info, {n: d for n, d in self.files.items() if n.endswith(".so")}, self.dist_info)


def open_wheel(data: bytes) -> OpenWheel:
    files = archives.unzip(data, archives.OUTPUTS)
    try:
        described = next(name for name in files if re.fullmatch(r"[^/]+\.dist-info/opforge/build\.json", name))
        info = BuildInfo.model_validate_json(files[described])
    except (StopIteration, ValidationError):
        raise InvalidInput("This wheel was not built by opforge, so it carries no parity suite.") from None
    return OpenWheel(archives.sha256(data), info, files, described.partition("/")[0])


def run_parity(
    wheel: OpenWheel,
    place: Environment | SiteRuntime,
    card: Card | None,
    engine: Engine,
    progress: Progress,
    unloadable: Collection[str] = (),
) -> ParityReport:
    """A run that breaks down gives a report too: an inconclusive one. `unloadable` libraries need a GPU's torch."""
    code = card and fit(card.architecture, wheel.info.architectures, wheel.info.ptx)
    if card and not code:
        holds = ", ".join(wheel.info.architectures) or "no GPU code"
        raise InvalidInput(f"{card.name} ({card.architecture}) cannot run this wheel, which holds {holds}.")
    modules = [name for name, data in wheel.files.items() if name.endswith(".so") and b"\0PyInit_" in data]
    library = wheel.info.library
    job = {
        "card": card and card.architecture,
        "imports": wheel.info.imports,
        "modules": [name for name in modules if name not in unloadable],
        "packages": [x.name for x in map(Requirement, wheel.info.suite_dependencies) if not x.marker],
        "library": library and library.model_dump(include={"tests", "left_out"}),
    }
    if isinstance(place, Environment):
        place = place.with_packages(wheel.info.suite_dependencies, wheel.info.torch)
    inputs = {name: (STEPS / name).read_bytes() for name in _SCRIPTS} | {"job.json": json.dumps(job).encode()}
    inputs |= archives.inside("site", wheel.files) | archives.inside("suite", wheel.suite)
    started = time.monotonic()
    try:
        engine.prepare(place, progress)
        started = time.monotonic()
        outcome = engine.run(Step(place, "parity.py", inputs, card), progress)
        if outcome.status:
            raise StepFailed(f"the run crashed with status {outcome.status}")
        observed = Observed.model_validate_json(outcome.outputs.get("result.json", b""))
    except StepFailed as error:
        observed = Observed(problem=str(error)[:2000].rstrip("."))
    except ValidationError:
        observed = Observed(problem="the run ended without a result")
    if card and not observed.card:
        observed = observed.model_copy(update={"device": card.name})
    return ParityReport(
        **dict(observed),
        wheel_sha256=wheel.sha256,
        suite_sha256=wheel.suite_sha256,
        mode=code.mode if code else "cpu",
        architecture=code.architecture if code else None,
        of_a_library=bool(library),
        driver=card.driver if card else None,
        seconds=round(time.monotonic() - started, 1),
    )
