"""Turns a plan into files: the wheel but for its libraries, the compile step's inputs, and the Dockerfile."""

import json
from dataclasses import asdict
from pathlib import PurePosixPath

from opforge import archives
from opforge.archives import Tree
from opforge.catalog.toolchains import STABLE_PYTHON, STABLE_TORCH
from opforge.engines.dockerfiles import dockerfile, environment_context
from opforge.pipeline.plan import PLATFORM, Plan, compile_scripts
from opforge.records import BuildInfo
from opforge.settings import Settings


def build_info(plan: Plan, revision: int) -> BuildInfo:
    recipe, toolchain = plan.sources.recipe, plan.toolchain
    modules = [library.name for library in plan.libraries if library.abi == "classic" and "." not in library.name]
    return BuildInfo(
        package=recipe.name,
        version=plan.version(revision),
        target=plan.target.name,
        backend=plan.target.backend,
        architectures=list(plan.target.architectures),
        ptx=list(plan.target.ptx),
        toolchain=toolchain.name,
        compiler_version=toolchain.compiler_version,
        abi="classic" if toolchain.torch else "stable",
        torch=toolchain.torch or f"{STABLE_TORCH}.0",
        python=toolchain.python or STABLE_PYTHON,
        imports=[PurePosixPath(folder).name for folder in recipe.packages] or modules,
    )


def wheel_contents(plan: Plan, revision: int) -> Tree:
    """The suite travels in the wheel, so that the wheel alone is enough to verify it."""
    recipe, info = plan.sources.recipe, build_info(plan, revision)
    torch = f"torch>={STABLE_TORCH}" if info.abi == "stable" else f"torch=={info.torch.partition('+')[0]}"
    metadata = ["Metadata-Version: 2.1", f"Name: {recipe.name}", f"Version: {info.version}"]
    metadata += [f"Summary: {recipe.summary}"] if recipe.summary else []
    metadata += [f"Requires-Python: {info.requires_python}"]
    metadata += [f"Requires-Dist: {requirement}" for requirement in (torch, *recipe.dependencies)]
    wheel = ["Wheel-Version: 1.0", "Generator: opforge", "Root-Is-Purelib: false", f"Tag: {plan.python_tag}-{PLATFORM}"]
    described = info.model_dump_json(indent=2).encode()
    dist_info = {"METADATA": _lines(metadata), "WHEEL": _lines(wheel), "opforge/build.json": described}
    dist_info |= archives.inside("opforge/suite", plan.sources.suite)
    own = {f"{info.imports[0]}/_build.json": described} if recipe.packages else {}
    return plan.sources.packages | own | archives.inside(f"{plan.stem(revision)}.dist-info", dist_info)


def compile_inputs(plan: Plan, revision: int, compiled: Tree) -> Tree:
    described = {"filename": plan.filename(revision), "libraries": [asdict(library) for library in plan.libraries]}
    return (
        compile_scripts()
        | {"plan.json": json.dumps(described, indent=2).encode()}
        | archives.inside("source", plan.sources.native)
        | archives.inside("wheel", wheel_contents(plan, revision) | compiled)
    )


def target_dockerfile(plan: Plan, revision: int) -> str:
    tag = f"opforge-{plan.sources.recipe.name}:{plan.target}"
    return dockerfile(
        "target", plan.toolchain.environment, target=plan.target, filename=plan.filename(revision), tag=tag
    )


def standalone_context(plan: Plan, settings: Settings) -> Tree:
    """A folder for plain `docker build`. Its `runtime/` is a context too, for the image that GPU parity runs in."""
    context = environment_context(plan.toolchain.environment, settings)
    context |= {"Dockerfile": target_dockerfile(plan, 1).encode()} | archives.inside("job", compile_inputs(plan, 1, {}))
    runtime = plan.toolchain.runtime or plan.toolchain.cpu_runtime
    return context | archives.inside("runtime", environment_context(runtime, settings))


def _lines(lines: list[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()
