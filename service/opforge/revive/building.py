"""Builds as many of a recipe's extensions as can be built. One that the bridge cannot serve goes to the classic ABI."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from opforge.base import archives
from opforge.base.archives import Tree
from opforge.base.errors import InvalidInput
from opforge.catalog.load import Catalog
from opforge.catalog.recipes import Extension, Recipe
from opforge.catalog.sources import NATIVE, RECIPE_FILE, Sources, gather
from opforge.catalog.targets import Target
from opforge.model.builds import Job, LibraryFailure
from opforge.pipeline.plan import Plan, make_plan
from opforge.revive.python import UserPython
from opforge.tree.snapshot import Kind, Snapshot, kind_of

RunPlan = Callable[[Plan], tuple[Job, Path | None]]
"""Builds here or on a server, and returns the wheel's path if there is one."""
_TRY_CLASSIC = "The classic ABI has it: leave out --abi portable."
_MAYBE_CLASSIC = "If it needs more of ATen or of Python than the bridge has, try --abi classic."


@dataclass(frozen=True)
class Result:
    extension: Extension
    library: tuple[str, bytes] | None = None
    """Its file's name, and its bytes."""
    python_files: Tree = field(default_factory=dict)
    """What goes beside the library."""
    sources: Sources | None = None
    """What it was built from."""
    error: str | None = None
    lacked: str | None = None
    """What the bridge lacks for it."""

    @property
    def named(self) -> list[str]:
        return self.sources.recipe.extensions[0].named_files if self.sources else []


@dataclass(frozen=True)
class Reviver:
    catalog: Catalog
    recipe: Recipe
    snapshot: Snapshot
    """With its Cython mended."""
    user: UserPython
    build: RunPlan
    may_fall_back: bool
    written: Tree
    """What the build scripts wrote. The checkout does not have it yet."""
    wheels: list[str] = field(default_factory=list)
    """Those that have been built so far."""

    def results(self, target: Target) -> list[Result]:
        wanted = [each for each in self.recipe.extensions if each.backend != "gpu" or target.backend != "cpu"]
        # Portable libraries stay out of the classic wheel, whose toolchain may not even know the target.
        done = self._together([each for each in wanted if each.abi != "classic"], target)
        lacked = {x.extension.name: x.lacked for x in done if x.lacked and self.may_fall_back}
        classic = [x.model_copy(update={"abi": "classic"}) for x in wanted if x.abi == "classic" or x.name in lacked]
        results = {result.extension.name: result for result in done}
        for result in self._together(classic, target):
            name = result.extension.name
            extension = results[name].extension if result.error and name in lacked else result.extension
            results[name] = replace(result, extension=extension, lacked=lacked.get(name))
        return [results[extension.name] for extension in wanted]

    def _sources(self, extension: Extension) -> Sources:
        """Without the suite: a recording of the old kernel must not stand in the way of an edited one."""
        native_only = {
            "extensions": (extension,),
            "suite": None,
            "suite_dependencies": (),
            "packages": (),
            "modules": (),
        }
        recipe, files = self.recipe.model_copy(update=native_only), self.snapshot.files | self.written
        with tempfile.TemporaryDirectory() as scratch:
            has_sources = any(Path(name).suffix in NATIVE for name in self.written)
            if has_sources:
                needed = {x: data for x, data in files.items() if kind_of(x) not in (Kind.PYTHON, Kind.NOTEBOOK)}
                archives.write_tree(needed, Path(scratch))
            found = gather(recipe, (Path(scratch) if has_sources else self.snapshot.root) / RECIPE_FILE)
        return Sources(found.recipe, {name: files.get(name, data) for name, data in found.files.items()})

    def _plan(self, parts: list[Sources], target: Target) -> Plan:
        extensions = tuple(part.recipe.extensions[0] for part in parts)
        licences = tuple(sorted({name for part in parts for name in part.recipe.license_files}))
        recipe = parts[0].recipe.model_copy(update={"extensions": extensions, "license_files": licences})
        sources = Sources(recipe, {name: data for part in parts for name, data in part.files.items()})
        if all(extension.backend == "cpu" for extension in extensions):
            target = self.catalog.targets["cpu"]
        if all(extension.abi != "classic" for extension in extensions):
            return make_plan(self.catalog, sources, target)
        user = self.user.environment
        if not user.torch or (target.backend == "cuda" and not user.cuda):
            kind = "a CUDA build of torch" if target.backend == "cuda" else "torch"
            raise InvalidInput(f"A classic build is for one torch. Name a Python that has {kind} with --python.")
        own = self.user.own_torch(with_cuda=target.backend == "cuda")
        return make_plan(self.catalog, sources, target, own or user.torch_build, user.python_version)

    def _together(self, extensions: list[Extension], target: Target) -> list[Result]:
        """Build them in one wheel, leaving out those that fail until the rest do not. Objects are kept meanwhile."""
        results, sources = [], {}
        for extension in extensions:
            try:
                sources[extension.name] = self._sources(extension)
                self._plan([sources[extension.name]], target)
            except InvalidInput as error:
                results.append(Result(extension, error=str(error)))
        while remaining := [x for x in extensions if all(result.extension != x for result in results)]:
            plan = self._plan([sources[extension.name] for extension in remaining], target)
            job, wheel = self.build(plan)
            pairs = list(zip(remaining, plan.libraries, strict=True))
            if wheel:
                self.wheels.append(str(wheel))
                files = archives.unzip(wheel.read_bytes(), archives.OUTPUTS)
                for extension, library in pairs:
                    beside = {Path(name).name: files[name] for name in library.python_files}
                    made = Path(library.path).name, files[library.path]
                    results.append(Result(extension, made, beside, sources[extension.name]))
            else:
                own = [
                    (x, [failure for failure in job.failed_libraries if failure.extension == x.name]) for x in remaining
                ]
                blamed = [_failed(extension, failures) for extension, failures in own if failures]
                results += blamed or [Result(x, error=job.error or f"The job was {job.state}.") for x in remaining]
        return results


def _failed(extension: Extension, failures: list[LibraryFailure]) -> Result:
    lacked = [failure.reason for failure in failures if failure.classic == "needed"]
    hint = _TRY_CLASSIC if lacked else _MAYBE_CLASSIC if any(failure.classic for failure in failures) else None
    lines = [line for failure in failures for line in (failure.reason, *failure.lines)]
    return Result(extension, error="\n".join([*lines, *filter(None, [hint])]), lacked=" ".join(lacked) or None)
