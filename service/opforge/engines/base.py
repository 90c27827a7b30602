"""What every engine does. No code outside this package can tell one engine from another."""

import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol, get_args

from opforge.base.archives import Tree
from opforge.base.errors import StepFailed
from opforge.base.progress import Progress
from opforge.base.settings import Settings
from opforge.catalog.toolchains import Environment
from opforge.host.cards.card import Card

Capability = Literal["host", "host-rocm", "containers"]
CAPABILITIES: tuple[Capability, ...] = get_args(Capability)
"""What an engine can run. Each can run all that those before it can."""


@dataclass(frozen=True)
class SiteRuntime:
    """A torch that the site provides for GPU parity, in place of the toolchain's."""

    image: str | None = None
    python: Path | None = None
    mounts: tuple[str, ...] = ()


@dataclass(frozen=True)
class Step:
    """Runs `python SCRIPT IN OUT`, where IN holds `inputs`, the script among them."""

    place: Environment | SiteRuntime
    script: str
    inputs: Tree
    card: Card | None = None


@dataclass(frozen=True)
class Outcome:
    status: int
    outputs: Tree


class Engine(Protocol):
    name: str
    capability: Capability
    isolates: bool
    """Whether it may run code that a client has uploaded."""

    def answers(self) -> bool: ...

    def prepare(self, place: Environment | SiteRuntime, progress: Progress) -> None:
        """Install `place`, unless it is there."""

    def run(self, step: Step, progress: Progress) -> Outcome:
        """Run a step in a prepared place, and leave nothing of it behind."""

    def clear(self, gone: Callable[[str], bool]) -> int:
        """Remove what the steps of owners that are gone have left, and return how many there were."""

    def prune(self, unused_since: float) -> list[str]:
        """Remove the environments that have not been used since that time, and return their names."""


def capability_for(environment: Environment) -> Capability:
    """On a host, the site's own HIP compiler stands in for system packages."""
    if not environment.uses_conda:
        return "containers"
    return "host-rocm" if environment.image or any(layer.apt for layer in environment.layers) else "host"


def able_to(needs: Capability) -> tuple[Capability, ...]:
    return CAPABILITIES[CAPABILITIES.index(needs) :]


def step_variables(settings: Settings, card: Card | None) -> dict[str, str]:
    variables = {"MAX_JOBS": str(settings.compilers), "PYTHONUNBUFFERED": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    return variables | card.variables if card else variables


def follow(chunks: Iterable[bytes], progress: Progress) -> threading.Thread:
    """Copy a stream into the log, in whole lines, from a thread that ends with the stream."""

    def copy() -> None:
        rest = b""
        try:
            for chunk in chunks:
                lines, end, rest = (rest + chunk).rpartition(b"\n")
                if end:
                    progress.log(lines.decode(errors="replace"))
                if len(rest) > 2**16:
                    progress.log(rest.decode(errors="replace"))
                    rest = b""
        except Exception as error:  # whoever waits for the process finds out how it ended
            progress.log(f"[The output broke off: {error}]")
        if rest:
            progress.log(rest.decode(errors="replace"))

    thread = threading.Thread(target=copy, daemon=True)
    thread.start()
    return thread


def supervise(running: Callable[[], bool], progress: Progress, seconds: float) -> None:
    """Wait for something to end. The caller kills it if this raises.

    Looking takes processor time from the step, so the longer that has run, the less often it is done.
    """
    began = time.monotonic()
    while running():
        progress.check()
        if (elapsed := time.monotonic() - began) > seconds:
            raise StepFailed(f"The step timed out after {seconds:g} s. OPFORGE_STEP_TIMEOUT sets the limit.")
        time.sleep(min(0.5, 0.03 + elapsed / 60))


def out_of_memory(settings: Settings) -> StepFailed:
    return StepFailed(f"The step ran out of memory ({settings.memory.human_readable()}). Raise OPFORGE_MEMORY.")
