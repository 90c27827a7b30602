"""Compiles a wheel. Objects are kept, so an edit to one file compiles one file. So are audited libraries."""

from dataclasses import dataclass

from opforge.base import archives
from opforge.base.archives import Tree
from opforge.base.errors import StepFailed
from opforge.base.progress import Progress
from opforge.base.scrubbing import scrub
from opforge.engines.base import Engine, Step
from opforge.pipeline.cache import Cache
from opforge.pipeline.explain import explain_library
from opforge.pipeline.failures import LibrariesFailed
from opforge.pipeline.library import Library
from opforge.pipeline.plan import Plan
from opforge.pipeline.render import compile_inputs, runtime_inputs
from opforge.pipeline.units import runtime_unit, units


@dataclass(frozen=True)
class Compiled:
    wheel: bytes
    packages: list[str]


def compile_wheel(
    plan: Plan, revision: int, engine: Engine, cache: Cache, runtimes: Cache, progress: Progress
) -> Compiled:
    """`cache` is the plan's own. `runtimes` serves every recipe, so nothing goes there that one could have touched."""
    libraries = {x.path: data for x in plan.libraries if (data := cache.kept("libraries", plan.library_key(x)))}
    to_make = [library for library in plan.libraries if library.path not in libraries]
    objects = _runtimes(plan, to_make, engine, runtimes, progress)
    keys = {unit.key for library in to_make for unit in units(plan, library) if _object(unit.key) not in objects}
    objects |= {_object(key): data for key in keys if (data := cache.kept("objects", key))}
    inputs = compile_inputs(plan, revision, libraries) | objects | {"keep-objects": b""}
    outcome = engine.run(Step(plan.toolchain.environment, "compile.py", inputs), progress)
    for key in keys:
        if data := outcome.outputs.get(_object(key)):
            cache.keep("objects", key, data)
    failures = [
        explain_library(library, scrub(output[: 2**20].decode(errors="replace")).splitlines())
        for library in plan.libraries
        if (output := outcome.outputs.get(f"failures/{library.name}"))
    ]
    if failures:
        raise LibrariesFailed("The compile failed.", plan, failures)
    if outcome.status or plan.filename(revision) not in outcome.outputs:
        raise StepFailed("The compile failed.")
    packages = outcome.outputs.get("packages.txt", b"")[: 2**16].decode(errors="replace").replace("\0", "").split()
    return Compiled(outcome.outputs[plan.filename(revision)], packages)


def _runtimes(plan: Plan, libraries: list[Library], engine: Engine, cache: Cache, progress: Progress) -> Tree:
    """The engines keep theirs apart, as a host's HIP headers are the site's own."""
    objects = {}
    needed = ((library, runtime_unit(plan, library)) for library in libraries if library.uses_bridge)
    for library, unit in {unit.key: (library, unit) for library, unit in needed}.values():
        name, key = _object(unit.key), f"{engine.name}-{unit.key}"
        if not (data := cache.kept("runtimes", key)):
            outcome = engine.run(
                Step(plan.toolchain.environment, "compile.py", runtime_inputs(library, unit)), progress
            )
            if outcome.status:
                raise StepFailed("The compile failed.")
            cache.keep("runtimes", key, data := outcome.outputs[name])
        objects[name] = data
    return objects


def _object(key: str) -> str:
    return f"objects/{key}.o"


def keep_libraries(plan: Plan, wheel: bytes, cache: Cache) -> None:
    contents = archives.unzip(wheel, archives.OUTPUTS)
    for library in plan.libraries:
        cache.keep("libraries", plan.library_key(library), contents[library.path])
