"""Has a library's own backend make its wheel, with compilers that only take notes, and reads that wheel."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from opforge.base import archives
from opforge.base.archives import Tree
from opforge.base.errors import InvalidInput, StepFailed
from opforge.catalog.descriptors import parse_toml
from opforge.catalog.recipes import Extension
from opforge.catalog.sources import NATIVE
from opforge.catalog.targets import Target
from opforge.library.fetching import NOWHERE, Fetched
from opforge.library.origins import BUILD_SCRIPTS
from opforge.model.terms import Abi
from opforge.project.build.drafting import Drafted, draft_packed, written_by
from opforge.project.build.facts import PROJECT, STAND_IN, Run, in_short
from opforge.project.build.following import Follow, Followed, Job
from opforge.project.build.modules import Module, own_modules
from opforge.project.build.scripts import Entry
from opforge.tree.includes import Includes, included_by
from opforge.tree.submodules import submodules

_MODULE_FILE = re.compile(r"((?:[A-Za-z_]\w*/)*[A-Za-z_]\w*)(\.abi3|\.cpython-[\w-]+)?\.so", re.ASCII)
_IN_THE_TOOLCHAIN = {"torch", "numpy", "setuptools", "setuptools-scm", "wheel", "ninja", "cmake", "cython", "pybind11"}
_MAY_BE_A_SWITCH = re.compile(r"(?i)cuda|gpu|ops|ext|cpp|build|compile|native")


class PurePython(InvalidInput):
    """Its wheel holds nothing that is compiled."""


@dataclass(frozen=True)
class Packed:
    wheel: Tree
    """But for its compiled libraries."""
    extensions: list[Extension]
    native: Tree
    """All that their compilers may read."""
    notes: list[str]


def pack(fetched: Fetched, target: Target, variables: dict[str, str], abi: Abi, follow: Follow) -> Packed:
    script = next(name for name in BUILD_SCRIPTS if name in fetched.files)
    version = {"SETUPTOOLS_SCM_PRETEND_VERSION": fetched.version} if fetched.version else {}
    entries = [Entry(path=script, kind="wheel")]
    root, tools = NOWHERE / "library", _build_tools(fetched.files)
    job = Job(root, fetched.files, entries, target, version | variables, age=fetched.age, tools=tools)
    followed = follow(job)
    [run] = followed.without_card if target.backend == "cpu" else followed.with_card
    written = written_by([run], followed)
    files = fetched.files | written
    _require_submodules(run, files, fetched)
    if run.error or run.failures or not run.wheel:
        why = run.error or next((f"{x.name}: {in_short(x.error)}" for x in run.failures), "it made no wheel")
        is_left_out = fetched.origin.kind in ("index", "sdist") and any(x.lacks_a_source for x in run.failures)
        advice = " This archive was made without it: give the library's git+URL@REV." if is_left_out else None
        raise StepFailed(f"The build of {fetched.origin.name} stopped: {why}{advice or _advice(followed, target)}")
    wheel = archives.unzip(followed.contents[run.wheel], archives.LIBRARY)
    if absent := re.search(rf"{STAND_IN}-(\w+)".encode(), b"".join(wheel.values())):
        raise StepFailed(f"Its wheel depends on the package {absent[1].decode()}, which the toolchain lacks.")
    drafted = [*_drafted(run, files, frozenset(written.keys() & fetched.files.keys()), job, abi)]
    if not drafted:
        raise _pure_python(fetched, followed, target)
    extensions = [each.extension for each in drafted]
    notes = [note for each in drafted for note in each.warnings]
    notes += [f"Its build ran with a stand-in for {', '.join(run.absent)}, which it imports."] if run.absent else []
    wheel = {name: data for name, data in wheel.items() if name not in run.compiled}
    return Packed(wheel, extensions, _read_by(extensions, files), list(dict.fromkeys(notes)))


def _build_tools(files: Tree) -> tuple[str, ...]:
    """Those of a backend other than setuptools, at their newest."""
    system = parse_toml(files.get("pyproject.toml", b""), Path("pyproject.toml")).get("build-system")
    if not isinstance(system, dict) or str(system.get("build-backend", "setuptools")).startswith("setuptools"):
        return ()
    names = (re.match(r"[A-Za-z0-9][\w.-]*", str(each).strip(), re.ASCII) for each in system.get("requires", ()))
    return tuple(sorted({canonicalize_name(name[0]) for name in names if name} - _IN_THE_TOOLCHAIN))


def _drafted(run: Run, files: Tree, rewritten: frozenset[str], job: Job, abi: Abi) -> Iterator[Drafted]:
    """A shared library that a module links has become a part of that module."""
    modules = {library.id: library for library in own_modules(run, files)}
    parts = {part for library in run.libraries for part in library.parts}
    for path, library in sorted(run.compiled.items()):
        if library not in modules and (library in parts or path.endswith((".a", ".o"))):
            continue
        if (plain := re.sub(r"(\.\d+)+$", "", path)) != path and run.compiled.get(plain) == library:
            continue  # the names that CMake adds for a VERSION, by which nothing imports it
        if library not in modules or not (found := _MODULE_FILE.fullmatch(path)):
            raise InvalidInput(f"Its wheel holds {path}, which is no Python module. opforge builds only those.")
        named = modules[library].model_copy(update={"name": found[1].replace("/", ".")})
        module = Module(named, run.script, files, job.root, job.target.architectures, rewritten)
        if module.problem:
            raise InvalidInput(f"{module.name} cannot be built. {module.problem}")
        if module.needs_a_card and job.target.backend == "cpu":
            raise InvalidInput(f"{module.name} is GPU code. Name a card, as in --target sm_86.")
        yield draft_packed(module, abi, job, plain_file=not found[2])


def _read_by(extensions: list[Extension], files: Tree) -> Tree:
    """As for a recipe, the headers beside its sources and in its include folders. Eigen's have no suffix."""
    sources = {name for each in extensions for name in (*each.sources, *each.ffi_headers)}
    folders = {*map(posixpath.dirname, sources), *(name for each in extensions for name in each.all_include_dirs)}
    starts = tuple("" if folder in ("", ".") else f"{folder}/" for folder in folders)
    near = {name for name in files if name.startswith(starts) and posixpath.splitext(name)[1] in NATIVE}
    return {name: files[name] for name in sorted(Includes(files).reach(sources | near))}


def _require_submodules(run: Run, files: Tree, fetched: Fetched) -> None:
    """One that the build does not name may hold only documents or examples."""
    commands = [command for library in run.libraries for command in library.commands]
    reached = Includes(files).reach(command.source for command in commands)
    named = [*(x.source for x in commands), *(word for x in commands for option in x.options for word in option)]
    named += [*(name for path in reached for name in included_by(files.get(path, b""))), *run.sought]
    text = "\n".join(f"/{word.removeprefix(PROJECT)}/" for word in named)
    for path in submodules(files):
        is_needed = f"/{posixpath.basename(path)}/" in text or (run.error and path in (run.printed or ""))
        if is_needed and not any(name.startswith(f"{path}/") for name in files):
            cure = {
                "git": "git could not clone it. Put it into a clone of your own, and name that folder",
                "folder": "Run `git submodule update --init --recursive` there",
            }.get(fetched.origin.kind, "An archive of a repository leaves those out. Give its git+URL@REV")
            raise InvalidInput(f"{fetched.origin.name} lacks its submodule {path}, which the build needs. {cure}.")


def _pure_python(fetched: Fetched, followed: Followed, target: Target) -> PurePython:
    name = fetched.origin.name
    if not any(path.endswith((".cpp", ".cc", ".cu", ".c", ".pyx")) for path in fetched.files):
        return PurePython(f"{name} is pure Python, so there is nothing to compile. Install it with pip.")
    if any(
        path.endswith(".py") and re.search(rb"cpp_extension(\.| import .*)load", x) for path, x in fetched.files.items()
    ):
        later = "\nIf it compiles as it runs, `opforge revive` in a clone of it builds that ahead."
    else:
        later = ""
    return PurePython(f"{name} built as pure Python, although it has native sources.{_advice(followed, target)}{later}")


def _advice(followed: Followed, target: Target) -> str:
    lines = ["It may compile only for a card: name one, as in --target sm_86."] if target.backend == "cpu" else []
    if asked := sorted(followed.asked, key=lambda name: (not _MAY_BE_A_SWITCH.search(name), name))[:12]:
        lines.append(f"Its build looked for {', '.join(asked)}. To set one: --build-env NAME=1")
    return "".join(f"\n{line}" for line in lines)
