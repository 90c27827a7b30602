"""Compiles a wheel. Libraries that have passed the audit are kept, so the CPU library is compiled once for all."""

from dataclasses import dataclass
from pathlib import Path

from opforge import archives
from opforge.engines.base import Engine, Step
from opforge.errors import StepFailed
from opforge.pipeline.plan import Plan
from opforge.pipeline.render import compile_inputs
from opforge.progress import Progress
from opforge.store.files import write_atomically


@dataclass(frozen=True)
class Compiled:
    wheel: bytes
    packages: list[str]


def compile_wheel(plan: Plan, revision: int, engine: Engine, cache: Path, progress: Progress) -> Compiled:
    kept = {}
    for library in plan.libraries:
        if (path := cache / plan.library_key(library)).exists():
            kept[library.path] = path.read_bytes()
            path.touch()
    outcome = engine.run(Step(plan.toolchain.environment, "compile.py", compile_inputs(plan, revision, kept)), progress)
    if outcome.status or plan.filename(revision) not in outcome.outputs:
        raise StepFailed("The compile failed.")
    packages = outcome.outputs.get("packages.txt", b"")[: 2**16].decode(errors="replace").replace("\0", "").split()
    return Compiled(outcome.outputs[plan.filename(revision)], packages)


def keep_libraries(plan: Plan, wheel: bytes, cache: Path) -> None:
    contents = archives.unzip(wheel, archives.OUTPUTS)
    for library in plan.libraries:
        write_atomically(cache / plan.library_key(library), contents[library.path])
