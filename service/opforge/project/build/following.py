"""Runs a project's build scripts on a copy, with compilers that only take notes."""

import json
import os
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from pydantic import ValidationError

from opforge.base import archives
from opforge.base.archives import Tree
from opforge.base.errors import NoToolchain, StepFailed
from opforge.base.progress import Progress
from opforge.base.settings import INJECTED, STEPS
from opforge.catalog.load import Catalog
from opforge.catalog.sources import NATIVE
from opforge.catalog.targets import Target
from opforge.catalog.toolchains import STABLE_TORCH, stable_toolchain
from opforge.engines.base import Engine, Step
from opforge.pipeline.explain import explain
from opforge.project.age import TODAY, Age
from opforge.project.build import command_line, variables
from opforge.project.build.facts import Facts, Run, Sandbox
from opforge.project.build.scripts import Entry, may_name_programs, nvcc_lines
from opforge.project.build.suppliers import lacking, with_suppliers
from opforge.tree.files import STATE_FOLDER, walk
from opforge.tree.snapshot import Kind, kind_of, read_at_most

LOADER = INJECTED / "load.py"
_STEP = STEPS / "follow"
_SOME_CARD = "sm_80"
"""For the target cpu. The recipe is to have what the scripts build for a card, too."""
_MEDIA = re.compile(r"(?i)\.(jpe?g|png|gif|bmp|tiff?|pdf|mp[34]|avi|wav|pth?|ckpt|pkl|h5|log)$")
_DATA_FILES, _DATA_SET, _DATA_BYTES, _ASKED_FOR_MEGABYTES = 2_000, 200, 32 * archives.MIB, 64
_ROUNDS = 4


@dataclass(frozen=True)
class Job:
    root: Path
    files: Tree
    """The project's code. Its data files are read from `root`."""
    entries: list[Entry]
    target: Target
    variables: dict[str, str]
    left_out: frozenset[str] = frozenset()
    """What an earlier run of the scripts wrote, and this one is to write anew."""
    age: Age = TODAY
    tools: tuple[str, ...] = ()
    """Packages that the toolchain needs for it, such as a build backend."""

    @property
    def makes_a_wheel(self) -> bool:
        return any(entry.kind == "wheel" for entry in self.entries)


@dataclass(frozen=True)
class Followed:
    with_card: list[Run] = field(default_factory=list)
    without_card: list[Run] = field(default_factory=list)
    contents: Tree = field(default_factory=dict)
    """Of the written files, by hash."""
    data: dict[str, str | None] = field(default_factory=dict)
    """The hash of each data file that was read. None for one that was looked for, and is not there."""
    asked: frozenset[str] = frozenset()
    """The variables that the scripts looked for in vain."""
    sandbox: Sandbox | None = None

    def data_has_changed(self, root: Path, written: Collection[str]) -> bool:
        """A script may look for a file before it writes it."""
        seen = {name: digest for name, digest in self.data.items() if name not in written}
        now = _read(root, seen, _ASKED_FOR_MEGABYTES)
        return seen != dict.fromkeys(seen) | {name: archives.sha256(data) for name, data in now.items()}


Follow = Callable[[Job], Followed]


def follow(job: Job, catalog: Catalog, engine: Engine, progress: Progress) -> Followed:
    """The copy has the small data files. If a script misses another that the project has, it runs again with that."""
    data = _small_data_files(job)
    for _ in range(_ROUNDS):
        facts, outputs = _run(job, data, catalog, engine, progress)
        sought = {name for run in facts.runs for name in run.sought if _may_be_data(name, job)} - data.keys()
        if not (more := _read(job.root, sought, _ASKED_FOR_MEGABYTES)):
            break
        data |= more
    lacks = _lacking(facts, job)
    entries = [with_suppliers(x, {name for path, name in lacks if path == x.path}, job.files) for x in job.entries]
    if entries != job.entries:
        supplied = _run(replace(job, entries=entries), data, catalog, engine, progress)
        facts, outputs = supplied if lacks - _lacking(supplied[0], job) else (facts, outputs)
    read = {name for machine in facts.machines for name in machine.read}
    scripts = (job.files[name] for name in read & job.files.keys() if may_name_programs(name))
    return Followed(
        with_card=_first_that_works(*(machine.runs for machine in facts.machines if machine.has_card)),
        without_card=[run for machine in facts.machines if not machine.has_card for run in machine.runs],
        contents=outputs,
        data={name: None for name in sought if not os.path.lexists(job.root / name)}
        | {name: archives.sha256(data[name]) for name in read & data.keys()},
        asked=frozenset(name for run in facts.runs for name in run.variables).union(*map(variables.named_in, scripts)),
        sandbox=facts.sandbox,
    )


def _lacking(facts: Facts, job: Job) -> set[tuple[str, str]]:
    """Each script, with each file that it lacked on a machine that the target stands for."""
    runs = facts.runs if job.target.backend == "cpu" else facts.machines[0].runs
    return {(run.script, name) for run in runs for name in lacking(run, job.files)}


def _run(job: Job, data: Tree, catalog: Catalog, engine: Engine, progress: Progress) -> tuple[Facts, Tree]:
    inputs = {f"steps/{name}": (_STEP / name).read_bytes() for name in walk(_STEP)}
    inputs |= {"steps/opforge_load.py": LOADER.read_bytes(), "job.json": json.dumps(_described(job, catalog)).encode()}
    inputs["steps/opforge_command_line.py"] = Path(command_line.__file__).read_bytes()
    inputs |= archives.inside("project", data | job.files)
    place = catalog.environments["follow"].with_packages(job.tools, STABLE_TORCH)
    try:
        progress.step("toolchain")
        engine.prepare(place, progress)
        progress.step("build scripts")
        outputs = engine.run(Step(place, "steps/follow.py", inputs), progress).outputs
        return Facts.model_validate(json.loads(outputs.pop("followed.json", b"null"))), outputs
    except (StepFailed, ValidationError) as error:
        reason = str(error) if isinstance(error, StepFailed) else "The build scripts could not be run."
        kind = NoToolchain if isinstance(error, NoToolchain) else StepFailed
        raise kind(explain(reason, progress.recent.copy())) from error


def _described(job: Job, catalog: Catalog) -> dict[str, object]:
    target, nvidia = job.target, job.target if job.target.backend == "cuda" else catalog.targets[_SOME_CARD]
    machines: list[dict[str, object]] = [{"cards": nvidia.architectures, "hip": None}, {"cards": (), "hip": None}]
    if target.backend == "rocm":
        hip = stable_toolchain(target, catalog.toolchains).compiler_version
        machines.insert(0, {"cards": target.architectures, "hip": hip})
    if job.makes_a_wheel:  # which is for its target alone
        machines = [machine for machine in machines if bool(machine["cards"]) == (target.backend != "cpu")]
    scripts = {entry.path for entry in job.entries} | set(filter(may_name_programs, job.files))
    return {
        "entries": [entry.model_dump() for entry in job.entries],
        "machines": machines,
        "scripts": sorted(scripts),
        "preload": [*_slow_imports(job, b"".join(job.files[name] for name in scripts))],
        "cuda": stable_toolchain(nvidia, catalog.toolchains).compiler_version,
        "nvcc_lines": list(nvcc_lines(job.files)),
        "real_root": str(job.root),
        "suffixes": sorted({*NATIVE, ".py"}),
        "variables": job.variables,
        "makes_a_wheel": job.makes_a_wheel,
    }


def _slow_imports(job: Job, code: bytes) -> Iterator[str]:
    """What each run of the scripts would import anew. setuptools hands every extension to Cython."""
    if b"torch" in code:
        yield "torch.utils.cpp_extension"
        if any(entry.kind == "module" for entry in job.entries):
            yield "torch.utils.hipify.hipify_python"  # `load` imports it on any machine
    if b"setup" in code:
        yield "setuptools"
    if b"setup" in code or b"Cython" in code:
        yield from ("Cython.Build.Dependencies", "Cython.Compiler.Builtin")


def _first_that_works(runs: Iterable[Run] = (), fallbacks: Iterable[Run] = ()) -> list[Run]:
    """A script that fails on AMD's card, as it knows only CUDA, is taken as it builds for NVIDIA's."""
    working = {run.script: run for run in fallbacks if not run.error}
    return [working.get(run.script, run) if run.error else run for run in runs]


def _may_be_data(name: str, job: Job) -> bool:
    """Builds look for what they are about to make, too."""
    is_made = kind_of(name) in (Kind.BINARY, Kind.NATIVE) or name in job.left_out or "/build/" in f"/{name}/"
    is_inside = not name.startswith("/") and not {"..", ".git", STATE_FOLDER} & set(name.split("/"))
    return is_inside and not is_made and name not in job.files and archives.is_plain_name(name)


def _small_data_files(job: Job) -> Tree:
    """A folder that holds hundreds is a data set. Those nearest the root come first."""
    names = [name for name in walk(job.root) if not kind_of(name) and not _MEDIA.search(name)]
    counts = Counter(map(posixpath.dirname, names))
    names = [name for name in names if counts[posixpath.dirname(name)] <= _DATA_SET and _may_be_data(name, job)]
    return _read(job.root, sorted(names, key=lambda name: name.count("/"))[:_DATA_FILES], 1)


def _read(root: Path, names: Iterable[str], megabytes: int) -> Tree:
    files, size = {}, 0
    for name in names:
        with suppress(OSError):
            is_own = size < _DATA_BYTES and (root / name).is_file() and (root / name).resolve().is_relative_to(root)
            if is_own and (data := read_at_most(root / name, megabytes)) is not None:
                files[name], size = data, size + len(data)
    return files
