"""Turns a plan into files: the wheel but for its libraries, the compile step's inputs, and the Dockerfile."""

import json
from dataclasses import asdict
from pathlib import PurePosixPath

from opforge.base import archives
from opforge.base.archives import Tree
from opforge.base.settings import Settings
from opforge.catalog import libraries
from opforge.catalog.toolchains import STABLE_TORCH
from opforge.engines.dockerfiles import dockerfile, environment_context
from opforge.model.builds import BuildInfo
from opforge.pipeline import bridge
from opforge.pipeline.library import Library
from opforge.pipeline.plan import PLATFORM, Plan, compile_scripts
from opforge.pipeline.units import Unit, binding_path, units


def build_info(plan: Plan, revision: int) -> BuildInfo:
    recipe, toolchain = plan.sources.recipe, plan.toolchain
    python = [PurePosixPath(path).name.removesuffix(".py") for path in (*recipe.packages, *recipe.modules)]
    native = [library.name for library in plan.libraries if library.abi == "classic" and "." not in library.name]
    return BuildInfo(
        package=recipe.name,
        version=plan.version(revision),
        target=plan.target.name,
        backend=plan.target.backend,
        architectures=list(plan.target.architectures),
        ptx=list(plan.target.ptx),
        toolchain=toolchain.name,
        compiler_version=toolchain.compiler_version,
        abi=plan.abi,
        torch=toolchain.torch or f"{STABLE_TORCH}.0",
        python=plan.python,
        imports=_packages_of_library(plan) if plan.sources.library else python or native,
        suite_dependencies=list(recipe.suite_dependencies),
        library=plan.sources.library,
    )


def _packages_of_library(plan: Plan) -> list[str]:
    """Its wheel may also hold its tools and its examples, which need not import."""
    own = {plan.sources.recipe.name.replace("-", "_"), *(x.name.partition(".")[0].lower() for x in plan.libraries)}
    return [name for name in libraries.top_names(plan.sources.files) if name.lower() in own]


def wheel_contents(plan: Plan, revision: int) -> Tree:
    """The suite travels in the wheel, so that the wheel alone is enough to verify it."""
    recipe, info = plan.sources.recipe, build_info(plan, revision)
    torch = f"torch=={info.torch.partition('+')[0]}" if info.abi == "classic" else f"torch>={STABLE_TORCH}"
    metadata = [f"Metadata-Version: {2.4 if recipe.license_files or info.library else 2.1}"]
    metadata += [f"Name: {recipe.name}", f"Version: {info.version}"]
    metadata += [f"License-File: {name}" for name in recipe.license_files]
    metadata += [f"Summary: {recipe.summary}"] if recipe.summary else []
    metadata += [f"Requires-Python: {info.requires_python}"]
    metadata += [f"Requires-Dist: {requirement}" for requirement in (torch, *recipe.dependencies)]
    wheel = ["Wheel-Version: 1.0", "Generator: opforge", "Root-Is-Purelib: false", f"Tag: {plan.python_tag}-{PLATFORM}"]
    described = info.model_dump_json(indent=2).encode()
    dist_info = archives.under(libraries.DIST_INFO, plan.sources.files) if info.library else {}
    dist_info["METADATA"] = _lines(metadata) + dist_info.get("METADATA", b"")
    dist_info |= {"WHEEL": _lines(wheel), "opforge/build.json": described}
    if plan.private:  # so no other wheel has the same bytes
        dist_info["opforge/private"] = _lines([plan.digest])
    dist_info |= archives.inside("opforge/suite", plan.sources.suite) | archives.inside(
        "licenses", plan.sources.licences
    )
    own = {f"{info.imports[0]}/_build.json": described} if recipe.packages else {}
    if info.library:
        own |= archives.inside(f"{plan.stem(revision)}.data", archives.under(libraries.DATA, plan.sources.files))
    own |= {path: data for library in plan.libraries for path, data in library.python_files.items()}
    return plan.sources.packages | own | archives.inside(f"{plan.stem(revision)}.dist-info", dist_info)


def compile_inputs(plan: Plan, revision: int, compiled: Tree) -> Tree:
    to_make = [asdict(library) | {"units": [*map(asdict, units(plan, library))]} for library in plan.libraries]
    described = {"filename": plan.filename(revision), "torch": plan.toolchain.torch, "libraries": to_make}
    bindings = {binding_path(library): library.binding.encode() for library in plan.libraries if library.binding}
    return (
        compile_scripts()
        | bindings
        | archives.inside("bridge", bridge.files() if plan.abi != "stable" else {})
        | {"plan.json": json.dumps(described, indent=2).encode()}
        | archives.inside("torch", plan.toolchain.own_torch.files if plan.toolchain.own_torch else {})
        | archives.inside("source", plan.sources.native)
        | archives.inside("wheel", wheel_contents(plan, revision) | compiled)
    )


def runtime_inputs(library: Library, runtime: Unit) -> Tree:
    """For a step that makes no wheel, and gets no file and no flag of a recipe."""
    described = {"libraries": [{"abi": library.abi, "backend": library.backend, "units": [asdict(runtime)]}]}
    return (
        compile_scripts() | archives.inside("bridge", bridge.files()) | {"units.json": json.dumps(described).encode()}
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
