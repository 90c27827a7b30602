"""Drafts a recipe's extensions from what the build did, with a card and with none."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from opforge.base.archives import Tree
from opforge.base.errors import InvalidInput
from opforge.catalog.descriptors import validate
from opforge.catalog.recipes import Extension
from opforge.model.terms import Abi, Backend
from opforge.project.age import TODAY, Age
from opforge.project.build import flags
from opforge.project.build.facts import Run, in_short
from opforge.project.build.flags import LeftOut
from opforge.project.build.following import Followed, Job
from opforge.project.build.modules import Module, own_modules
from opforge.project.build.scripts import only_installs
from opforge.project.build.tables import table
from opforge.project.imports import Imports

_APART = "_built"
"""The folder for a library that would hide a module of the same name."""


@dataclass
class Drafted:
    extension: Extension
    module: Module
    notes: list[str]
    """For the reader of the recipe."""
    warnings: list[str]
    """Those of the notes that the user should see in any case."""
    calls: list[str] = field(default_factory=list)
    """The keys of the calls of `load` that it answers."""

    @property
    def scripts(self) -> list[str]:
        """The one that built it, and the one that started that."""
        return list(dict.fromkeys([self.module.script, self.module.entry]))


@dataclass
class Draft:
    extensions: list[Drafted] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    """Why a script, or an extension of one, is not in the recipe."""
    notes: list[str] = field(default_factory=list)
    finished: set[str] = field(default_factory=set)
    """The scripts that ran to their end."""
    packages: dict[str, dict[str, str]] = field(default_factory=dict)
    """For each script, the path of each package and module that it would install."""
    written: Tree = field(default_factory=dict)
    """The sources and the Python that the scripts write."""


def draft(job: Job, followed: Followed, abi: Abi) -> Draft:
    result, for_cpu, imports = Draft(), job.target.backend == "cpu", Imports(job.files)
    runs = [*followed.with_card, *followed.without_card] if for_cpu else followed.with_card
    for_a_card, for_none = (written_by(each, followed) for each in (followed.with_card, followed.without_card))
    result.written = for_a_card | for_none if for_cpu else for_a_card
    on_card = _modules(followed.with_card, for_a_card, job, job.target.architectures or ("sm_80",))
    on_cpu = _modules(followed.without_card, result.written, job, ())
    for key, module in ((on_cpu | on_card) if for_cpu else on_card).items():
        twin = on_cpu.get(key)
        try:
            _add(
                result, module, twin if twin and not twin.problem and not twin.needs_a_card else None, job, imports, abi
            )
        except InvalidInput as error:
            result.failures[f"{module.script}: {module.name}"] = str(error)
    _name_apart(result.extensions)
    _warn_of_shared_parts(result.extensions)
    _account_for(result, runs, job)
    return result


def written_by(runs: list[Run], followed: Followed) -> Tree:
    """The first script to write a file has the say."""

    def is_wanted(name: str, run: Run) -> bool:
        is_inside = not name.startswith(("/", ".")) and "/." not in name and name.isprintable()
        return is_inside and (not re.search(r"(^|/)build/", name) if name.endswith(".py") else bool(run.libraries))

    kept = {name: digest for run in reversed(runs) for name, digest in run.written.items() if is_wanted(name, run)}
    return {name: followed.contents[digest] for name, digest in kept.items() if digest and digest in followed.contents}


def _modules(runs: list[Run], written: Tree, job: Job, cards: tuple[str, ...]) -> dict[object, Module]:
    """The first script to build a module has the say. Each different call of `load` is a module of its own."""
    files, rewritten = job.files | written, frozenset(written.keys() & job.files.keys())
    found: dict[object, Module] = {}
    seen: Counter[object] = Counter()
    for entry, library in ((run.script, library) for run in runs for library in own_modules(run, files)):
        module = Module(library, entry, files, job.root, cards, rewritten)
        key: object = (module.name.rpartition(".")[2], module.folder)
        if library.call:
            seen[key] += 1
            key = (key, seen[key])
        elif not library.name:  # a Makefile, run again without the script that moves its library
            earlier = (x for x in found if found[x].library.output == library.output and found[x].entry != entry)
            key = next(earlier, key)
        if key not in found or found[key].problem:
            found[key] = module
    return found


def _add(result: Draft, module: Module, on_cpu: Module | None, job: Job, imports: Imports, abi: Abi) -> None:
    if on_cpu and module.problem and job.target.backend == "cpu":
        module = on_cpu
    if module.library.call and any(command.source.startswith("/") for command in module.commands):
        result.notes.append(f"{module.entry} makes the sources of {module.name} as it runs, so that is built then.")
        return
    if module.problem:
        raise InvalidInput(module.problem)
    keys, used = _keys(module, on_cpu, job.target.backend, job.age)
    calls = [x.library.call for x in (used if job.target.backend != "cpu" else used[-1:]) if x.library.call]
    if calls and (known := next((x for x in result.extensions if _serves(x, used[0], keys, job)), None)):
        known.calls += calls
        return
    module, folder, stem = used[0], used[0].folder, used[0].name.rpartition(".")[2]
    if calls and any(name in module.files for name in _python_names(folder, stem)):
        folder = posixpath.normpath(posixpath.join(folder, _APART))
    is_installed = not (calls or module.library.ffi) and imports.expects_installed(module.name, folder)
    name = module.name if is_installed else ".".join([*_importable_tail(folder), stem])
    is_in_place = posixpath.join(".", *name.split(".")[:-1]).removeprefix("./") == folder
    keys |= {"name": name, "abi": abi, "checkout_folder": None if is_in_place else folder}
    result.extensions.append(_drafted(module, _as_of_its_day(keys, module, job.age), job.target.backend, calls))


def _as_of_its_day(keys: dict[str, Any], module: Module, age: Age) -> dict[str, Any]:
    written_for = {"written_for": {"torch": age.torch.best}} if "cython_flags" not in keys else {}
    return keys | written_for | _without_use_cuda(keys, module)


def _without_use_cuda(keys: dict[str, Any], module: Module) -> dict[str, list[str]]:
    """The pipeline defines USE_CUDA for a card. Sources that test it must see it only if their script defines it."""
    if keys["backend"] == "cpu" or any(unit.macros.get("USE_CUDA") for unit in module.units):
        return {}
    if not re.search(rb"#\s*(el)?if.*\bUSE_CUDA\b", module.code(*(unit.source for unit in module.units))):
        return {}
    names = ["cxx_flags", "nvcc_flags", "hipcc_flags", *(["c_flags"] if keys["c_flags"] or module.library.ffi else [])]
    return {name: [*keys[name], "-UUSE_CUDA"] for name in names}


def draft_alone(module: Module, abi: Abi) -> Drafted:
    """For a module of which only the build for a card is known, and which is to be installed under its own name."""
    keys, _ = _keys(module, None, "cuda", TODAY)
    return _drafted(module, keys | {"name": module.name, "abi": abi}, "cuda", [])


def draft_packed(module: Module, abi: Abi, job: Job, *, plain_file: bool) -> Drafted:
    """For a module of a library's own wheel, which has its name and its file from there."""
    keys, _ = _keys(module, None, job.target.backend, job.age)
    keys |= {"name": module.name, "abi": abi, "plain_file": plain_file}
    return _drafted(module, _as_of_its_day(keys, module, job.age), job.target.backend, [])


def _drafted(module: Module, keys: dict[str, Any], backend: Backend, calls: list[str]) -> Drafted:
    notes = dict(_notes(module, backend))
    warnings = [note for note, may_matter in notes.items() if may_matter]
    return Drafted(validate(Extension, keys, Path(module.script)), module, [*notes], warnings, calls)


def _keys(module: Module, on_cpu: Module | None, backend: Backend, age: Age) -> tuple[dict[str, Any], list[Module]]:
    """Return the table, and the builds that it stands for. If it cannot stand for both, the target chooses."""
    how = {"is_ffi": bool(module.library.ffi), "for_amd": backend == "rocm"}
    may_join = on_cpu and module.needs_a_card and set(on_cpu.headers) <= set(module.headers)
    if on_cpu and may_join and (keys := table(module.units, on_cpu.units, **how)):
        more = [name for name in module.headers if name not in on_cpu.headers]
        keys |= {"backend": "both", "ffi_headers": on_cpu.headers, "gpu_ffi_headers": more}
        return _with_cython(keys, module, age), [module, on_cpu]
    chosen = on_cpu if on_cpu and backend == "cpu" else module
    keys = table(chosen.units, None, **how) or {}
    keys |= {"backend": "gpu" if chosen.needs_a_card else "cpu", "ffi_headers": chosen.headers}
    return _with_cython(keys, chosen, age), [chosen]


def _with_cython(keys: dict[str, Any], module: Module, age: Age) -> dict[str, Any]:
    """Unless the script or the project's age says otherwise, `/` and `**` mean what they did before Cython 3."""
    is_young = age.cython.reasons and age.predates("cython", "3") is False  # with no evidence at all, it is old
    defaults = {} if is_young else {"language_level": "2", "cpow": "True"}
    for command in (command for command in module.commands if command.cython):
        assert command.cython
        directives = defaults | command.cython.directives
        keys["cython_flags"] = [
            *(["--cplus"] if command.language == "c++" else []),
            *(f"-X{name}={value}" for name, value in directives.items()),
            *(f"-E{name}={value}" for name, value in command.cython.constants.items()),
        ]
        folders = [x for x in command.cython.include_dirs if any(_is_pxd_in(x, name) for name in module.files)]
        keys["include_dirs"] = list(dict.fromkeys([*keys["include_dirs"], *folders]))
    return keys


def _is_pxd_in(folder: str, name: str) -> bool:
    return name.endswith((".pxd", ".pxi")) and (folder == "." or name.startswith(f"{folder}/"))


def _serves(known: Drafted, module: Module, keys: dict[str, Any], job: Job) -> bool:
    """A repository may have a setup.py and a `load` for the same code, or make one call twice."""
    is_built = known.extension.backend != "gpu" or keys["backend"] == "gpu" or job.target.backend != "cpu"
    return is_built and not known.module.library.ffi and known.module.computes_as(module)


def _python_names(folder: str, stem: str) -> list[str]:
    return [posixpath.normpath(f"{folder}/{stem}{rest}") for rest in (".py", "/__init__.py")]


def _notes(module: Module, backend: Backend) -> Iterator[tuple[str, bool]]:
    """Yield each with whether it may change what the module computes."""
    left_out = [*(each for unit in module.units for each in unit.left_out), *flags.left_out_of_link(module.library)]
    device = [option for unit in module.units if unit.language == "cuda" for option in unit.flags]
    for option in (option for option in device if not flags.for_hipcc([option])):
        left_out += [LeftOut(" ".join(option), "hipcc has no such flag")] if backend == "rocm" else []
    by_reason = defaultdict(list)
    for each in dict.fromkeys(left_out):
        by_reason[each.why, each.may_matter].append(each.what)
    for (why, may_matter), words in by_reason.items():
        yield in_short(f"Left out, as {why}: {' '.join(words)}"), may_matter
    for command in (command for command in module.commands if command.is_a_guess):
        yield f"No script or README says how {command.source} is compiled, so it has no flags.", True


def _warn_of_shared_parts(extensions: list[Drafted]) -> None:
    libraries = {each.extension.name: {each.module.library.id, *each.module.library.parts} for each in extensions}
    for each in (each for each in extensions if each.module.library.parts):
        own = libraries[each.extension.name]
        if others := [name for name, theirs in libraries.items() if theirs is not own and theirs & own]:
            warning = f"It shared a library with {', '.join(others)}. Now it has its own copy of that one's variables."
            each.notes.append(warning)
            each.warnings.append(warning)


def _account_for(result: Draft, runs: list[Run], job: Job) -> None:
    """Say what became of each script. For the target cpu, one that works with a card or with none has worked."""
    kinds = {entry.path: entry.kind for entry in job.entries}
    result.finished = {script for run in runs for script, error in run.endings.items() if not error}
    result.finished |= {run.script for run in runs if not run.error}
    fruitful = {run.script for run in runs if run.libraries}
    built = {each.module.name for each in result.extensions}
    for run in runs:
        for package in (package for package in run.packages if not package.path.startswith("/")):
            result.packages.setdefault(package.script, {})[package.name] = package.path
        result.failures |= {f"{x.script}: {x.name}": in_short(x.error) for x in run.failures if x.name not in built}
        if passed_over := _passed_over(run, job.files | result.written):
            result.notes.append(f"{run.script} links {passed_over}, which is not built, as it defines no module.")
        if run.absent and run.libraries and kinds[run.script] != "module":
            result.notes.append(f"{run.script} ran with a stand-in for {', '.join(run.absent)}, which it imports.")
    for run in {run.script: run for run in reversed(runs) if run.script not in result.finished}.values():
        kind = kinds[run.script]
        is_needed = not only_installs(run.script, job.files) if kind == "python" else kind == "cmake" and not built
        if kind == "module":
            result.notes.append(f"{run.script} stopped early, so a `load` may be built when it is called: {run.error}")
        elif is_needed and run.script not in fruitful:
            result.failures[run.script] = f"It stopped before it built an extension: {run.error}"
        else:
            result.notes.append(f"{run.script} stopped early, so it may have more to build or install: {run.error}")
    result.notes = list(dict.fromkeys(result.notes))


def _passed_over(run: Run, files: Tree) -> str:
    """Its shared libraries that are neither a module, nor a part of one."""
    used = {library.id for library in own_modules(run, files)} | {part for x in run.libraries for part in x.parts}
    return in_short(", ".join(sorted({posixpath.basename(x.output) for x in run.libraries if x.id not in used})))


def _importable_tail(folder: str) -> list[str]:
    parts = folder.split("/")
    stops = [index for index, part in enumerate(parts) if not (part.isidentifier() and part.isascii())]
    return parts[stops[-1] + 1 :] if stops else parts


def _name_apart(extensions: Iterable[Drafted]) -> None:
    """Copies of one module in several folders take the folder's path as their name."""
    counts, taken = Counter(each.extension.name for each in extensions), set()
    for each in (each for each in extensions if counts[each.extension.name] > 1):
        above, _, stem = each.extension.name.rpartition(".")
        folder = each.extension.checkout_folder or above.replace(".", "/") or "."
        while (folder, stem) in taken:  # a module's first symbol holds its name, so the folder has to differ
            folder = posixpath.normpath(posixpath.join(folder, _APART))
        taken.add((folder, stem))
        parts = [re.sub(r"^(?=\d)|\W", "_", part, flags=re.ASCII) for part in folder.split("/") if part != "."]
        each.extension = each.extension.model_copy(update={"name": ".".join([*parts, stem]), "checkout_folder": folder})
