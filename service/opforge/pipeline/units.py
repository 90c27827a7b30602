"""A library's units of compilation, each with a key that covers all that its compiler can read.

Paths are as the compile step lays them out: `source/`, `bridge/`, `bindings/`, and torch's header-only part in
`headeronly/`.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from posixpath import basename
from typing import Literal

from opforge.base import archives
from opforge.base.archives import Tree
from opforge.catalog.sources import COMPILED, INCLUDED
from opforge.pipeline import bridge, old_code
from opforge.pipeline.library import FileOptions, Library, base_macros
from opforge.pipeline.plan import Plan
from opforge.tree.includes import Includes, has_computed_include, included_by

Language = Literal["c", "c++", "device", "cython"]
_LANGUAGES: dict[str, Language] = {".c": "c", ".cu": "device", ".pyx": "cython"}
_HEADERS = INCLUDED - COMPILED
_RUNTIME = "bridge/runtime/runtime.cpp"
_OLD_MEANING = "bridge/classic/old_meaning.cpp"
_READS_A_FILE = re.compile(r"include|imacros|options-file|^-optf|@")


@dataclass(frozen=True)
class Unit:
    source: str
    language: Language
    flags: list[str]
    key: str
    counts_on_lock_step: bool


def binding_path(library: Library) -> str:
    return f"bindings/{library.name}.cpp"


def units(plan: Plan, library: Library) -> list[Unit]:
    def unit(source: str, language: Language, flags: list[str], *reads: object, in_lock_step: bool = False) -> Unit:
        key = plan.cache_key(library, library.abi, library.backend, source, flags, reads, in_lock_step)
        return Unit(source, language, flags, key, in_lock_step)

    found, readable = [], _Reads(plan.sources.native)
    for name in library.sources:
        language, file = _language(name, library), library.files.get(name, FileOptions())
        flags, given = _flags(library, language, file), [*_recipe_flags(library, language), *file.flags]
        hidden_reads = language == "cython" or any(map(_READS_A_FILE.search, given))
        reads = plan.sources.native if hidden_reads else readable.of(name)
        cython = [library.name, library.cython_flags] if language == "cython" else []
        how = {"as_c": language == "c", "on_device": language == "device"}
        flags = [*old_code.macros(library, plan.sources.native[name], reads.values(), **how), *flags]
        in_lock_step = language == "device" and old_code.counts_on_lock_step(library, reads.values())
        facts = [archives.tree_digest(reads), language, *cython]
        found.append(unit(f"source/{name}", language, flags, *facts, in_lock_step=in_lock_step))
    ours = _our_flags(library)
    if library.binding:
        flags = [*ours, "-O1", f"-DTORCH_EXTENSION_NAME={library.stem}"]
        found.append(unit(binding_path(library), "c++", flags, library.binding))
    if library.uses_bridge:
        found.insert(0, runtime_unit(plan, library))
    elif library.abi == "classic" and (meaning := old_code.meaning(library)):
        found.append(unit(_OLD_MEANING, "c++", [*ours, *meaning, "-O1", "-ffunction-sections"]))
    return found


def runtime_unit(plan: Plan, library: Library) -> Unit:
    """It makes many short calls into Python and torch, which `-fno-plt` spares a jump each."""
    ours = [*_our_flags(library), *old_code.meaning(library)]
    flags = [*ours, "-fno-plt", "-ffunction-sections", "-fvisibility=hidden"]
    return Unit(
        _RUNTIME, "c++", flags, plan.shared_key(library, library.backend, flags, bridge.runtime_digest()), False
    )


def _our_flags(library: Library) -> list[str]:
    """Our own sources get none of the recipe's."""
    return [*_defines(base_macros(library.abi, library.backend)), *_our_includes(library), f"-std={library.standard}"]


def _language(name: str, library: Library) -> Language:
    """cpp_extension compiles `.c` files as C++, and sources count on that. In ffi and Cython modules they are C."""
    language = _LANGUAGES.get(PurePosixPath(name).suffix, "c++")
    if language != "cython" and (named := library.files.get(name, FileOptions()).language):
        return "device" if named == "cuda" else named
    return "c++" if language == "c" and not (library.binding or library.is_cython or library.c_flags[1:]) else language


def _recipe_flags(library: Library, language: Language) -> list[str]:
    if language == "device":
        return library.device_flags
    as_c = language == "c" or (language == "cython" and "--cplus" not in library.cython_flags)
    return library.c_flags if as_c else library.cxx_flags


def _flags(library: Library, language: Language, file: FileOptions) -> list[str]:
    own = _recipe_flags(library, language)
    flags = [
        *_defines(library.macros),
        *(f"-Isource/{folder}" for folder in (*library.include_dirs, *file.include_dirs)),
    ]
    flags += _our_includes(library)
    if library.uses_bridge:
        flags += ["-include", "opforge/prelude.h"]
    if language == "cython":  # Python.h brings these in, except for the limited API
        flags += ["-D_GNU_SOURCE", "-include", "stdlib.h", "-include", "stdio.h", "-include", "string.h"]
    if library.abi == "portable" and library.backend == "rocm" and language == "device":
        flags += ["-include", "opforge/hip.h"]  # as nvcc includes cuda_runtime.h
    flags += old_code.flags(library, as_c=own is library.c_flags, on_device=language == "device")
    if own is library.c_flags:  # errors unwind through C
        flags += ["-fexceptions"]
    elif not any(flag.lstrip("-").startswith("std") for flag in (*own, *file.flags)):
        flags += [f"-std={library.standard}"]
    return [*flags, *own, *file.flags]


def _defines(macros: list[tuple[str, str]]) -> Iterator[str]:
    return (f"-D{name}={value}" for name, value in macros)


def _our_includes(library: Library) -> list[str]:
    folders = {"portable": ["bridge/portable", "bridge/legacy"], "classic": ["bridge/classic", "bridge/legacy"]}
    hip = ["bridge/hip", "headeronly"] if library.backend == "rocm" else ["headeronly"]
    return [f"-I{folder}" for folder in [*folders.get(library.abi, []), *(hip if library.abi == "portable" else [])]]


class _Reads:
    """Which of the recipe's files a source's compiler may read."""

    def __init__(self, files: Tree) -> None:
        self._files, self._includes = files, Includes(files)
        self._computed = {path for path, code in files.items() if has_computed_include(code)}
        # A header may take the place of one that torch or the system includes. If no source names it, that is its use.
        named = {basename(name) for code in files.values() for name in included_by(code)}
        named -= set(map(basename, bridge.files()))
        self._hidden = [x for x in files if basename(x) not in named and PurePosixPath(x).suffix in _HEADERS]

    def of(self, source: str) -> Tree:
        reached = self._includes.may_read([source, *self._hidden])
        return self._files if reached & self._computed else {path: self._files[path] for path in sorted(reached)}
