"""Which of a project's files start a build, and in which order they run."""

import posixpath
import re
import shlex
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Literal

from opforge.base.archives import Tree
from opforge.catalog.sources import COMPILED
from opforge.model.terms import Frozen
from opforge.tree.includes import Includes

HAS_A_PYTHON_MODULE = re.compile(rb"\b(PYBIND11_(MODULE|PLUGIN)|NB_MODULE|PyInit_|PyMODINIT_FUNC)")
DEFINES_A_MODULE = re.compile(HAS_A_PYTHON_MODULE.pattern + rb"|\b(TORCH_LIBRARY|RegisterOperators)")
_IMPORTS_A_BUILDER = re.compile(
    rb"^[ \t]*(?:from|import)[ \t]+(?:setuptools|distutils|numpy\.distutils)\b", re.MULTILINE
)
_DECLARES = re.compile(rb"\b(?:ext[_-]modules|cffi_modules)\b")
_FFI = re.compile(rb"^[^#\n]*\bcreate_extension\s*\(", re.MULTILINE)
_FOR_SETUPTOOLS = re.compile(rb"^\[+tool\.setuptools[].]|^build-backend\s*=\s*.setuptools", re.MULTILINE)
_SHELL = re.compile(r"\.(ba)?sh$")
_NAMED_FOR_BUILDING = re.compile(r"(?i)(^|/)[^/]*(make|build|compile|install|setup)[^/]*$")
_NAMED_FOR_OTHER_ENDS = re.compile(r"(?i)(^|/)[^/]*(debug|test|clean|docker|uninstall|coverage)[^/]*$")
_MAKEFILE = re.compile(r"(^|/)(GNUm|[Mm])akefile$")
_MAY_COMPILE = re.compile(rb"(?m)^[^#\n]*(\bnvcc\b|\bNVCC\b)")
_COMPILES = re.compile(rb"(?m)^[^#\n]*\bnvcc\b.*\.cu\b")
_LINKS = re.compile(rb"(?m)^[^#\n]*[\s=\"']--?shared\b(?!-)")
_STARTS_CMAKE = re.compile(rb"(?m)^[^#\n]*\bcmake\s+[-.$\"]")
_STARTS_PIP = re.compile(rb"(?m)^[^#\n]*\bpip3? install (-\S+ )*\.")
_STARTS_MAKE = rb"(?<![\w.-])make(?![\w.-])|\$[({]MAKE[)}]"
_CMAKE_LIBRARY = re.compile(
    rb"(?i)\b(add_library\s*\([^)]*\b(SHARED|MODULE)\b|(pybind11|nanobind)_add_module|\w+_add_library)"
)
_SOMEONE_ELSES = re.compile(r"(?i)(^|/)(third[_-]?party|3rd[_-]?party|vendor|pybind11|docs?|docker|\w*conda\w*|ci)/")


class Entry(Frozen):
    """A way into the build."""

    path: str
    kind: Literal["shell", "make", "python", "cmake", "module", "pyximport", "wheel"]
    covered_by: list[str] = []  # noqa: RUF012
    """Once all these scripts have run and these sources are compiled, it has nothing to add."""
    statements: list[str] = []  # noqa: RUF012
    """The Python that leads a module to build."""
    variables: dict[str, str] = {}  # noqa: RUF012
    suppliers: list["Entry"] = []  # noqa: RUF012
    """What a user was to run by hand before it."""
    is_a_supplier: bool = False


def build_scripts(files: Tree) -> list[Entry]:
    """A script that starts others comes before them, as it may give them flags."""
    python = [name for name in _outermost_first(files) if _is_python_script(name, files)]
    builds = [name for name in python if not only_installs(name, files)]
    entries = [*_shell_scripts(files, builds)]
    entries += [Entry(path=x, kind="python", covered_by=[x], variables=_from_manuals(x, files)) for x in python]
    return [*entries, *_cmake_projects(files)]


def possible_suppliers(files: Tree) -> Iterator[tuple[Entry, bytes]]:
    """Yield whatever may make a library or a source for a build, with the text in which it would name that."""
    for name in _outermost_first(files):
        if _MAKEFILE.search(name) and b"CMAKE generated" not in files[name]:
            yield Entry(path=name, kind="make", is_a_supplier=True), _with_included(name, files)
        elif _SHELL.search(name) and not _NAMED_FOR_OTHER_ENDS.search(name):
            yield Entry(path=name, kind="shell", is_a_supplier=True), files[name]
        elif name.endswith(".py") and not _is_python_script(name, files):
            yield Entry(path=name, kind="python", is_a_supplier=True), files[name]
    for name, text in _cmake_tops(_outermost_first(files), files):
        yield Entry(path=name, kind="cmake", is_a_supplier=True), text


def only_installs(script: str, files: Tree) -> bool:
    """Whether it is run for its packages alone. Then nothing is lost if it fails."""
    data = files[script]
    is_setup = posixpath.basename(script) in ("setup.py", "pyproject.toml")
    return is_setup and not _DECLARES.search(data) and not _FFI.search(data) and b"cpp_extension" not in data


def own_code(source: str, files: Tree, includes: Includes) -> bytes:
    """A source and its own headers. A copy of pybind11 speaks of modules, and has none."""
    headers = (name for name in includes.reach([source]) - {source} if not _SOMEONE_ELSES.search(name))
    return b"\n".join(files.get(name, b"") for name in (source, *headers))


def may_name_programs(name: str) -> bool:
    return bool(_MAKEFILE.search(name)) or name.endswith((".sh", ".bash", ".mk", ".cmake", "CMakeLists.txt"))


def nvcc_lines(files: Tree) -> Iterator[list[str]]:
    """The arguments of each nvcc command that a manual tells the user to type, less blanks such as `-arch=[arch]`."""
    for text in _manuals(files):
        for line in re.findall(r"^[^#\n]*?\bnvcc[ \t]+([^\n#&|;`]*)", re.sub(r"\\\r?\n", " ", text), re.MULTILINE):
            with suppress(ValueError):  # prose, with an apostrophe
                yield [word for word in shlex.split(line) if not word.startswith(("[", "$"))]


def _outermost_first(files: Tree) -> list[str]:
    def order(name: str) -> tuple[object, ...]:
        return name.count("/"), len(posixpath.basename(name)), name  # make.sh before make_debug.sh

    return sorted(files, key=order)


def _is_python_script(name: str, files: Tree) -> bool:
    folder, base = posixpath.split(name)
    if base == "pyproject.toml":
        return posixpath.join(folder, "setup.py") not in files and bool(_FOR_SETUPTOOLS.search(files[name]))
    if not base.endswith(".py"):
        return False
    is_setup = base == "setup.py" and not _SOMEONE_ELSES.search(name)
    return bool(
        _FFI.search(files[name])
        or (_IMPORTS_A_BUILDER.search(files[name]) and (is_setup or _DECLARES.search(files[name])))
    )


def _shell_scripts(files: Tree, builds: list[str]) -> Iterator[Entry]:
    """Those that compile, those that start Python's builds, and before them those that start one of these."""
    names = [x for x in _outermost_first(files) if _SHELL.search(x) or _MAKEFILE.search(x)]
    names = [x for x in names if not _SOMEONE_ELSES.search(x) and b"CMAKE generated" not in files[x]]
    texts = {name: _with_included(name, files) for name in sorted(names, key=_shell_before_make)}
    chosen = {name for name, text in texts.items() if _builds(name, text, builds)}
    leading: list[str] = []
    while more := [x for x in texts if x not in leading and _may_lead(x) and _starts(texts[x], chosen - {x})]:
        leading, chosen = [*more, *leading], chosen | set(more)
    for name in dict.fromkeys([*leading, *filter(chosen.__contains__, texts)]):
        has_its_own = name in leading or _LINKS.search(texts[name]) or _STARTS_CMAKE.search(texts[name])
        below = [] if has_its_own else [script for script in builds if _is_below(script, name)]
        yield Entry(path=name, kind="make" if _MAKEFILE.search(name) else "shell", covered_by=below)


def _shell_before_make(name: str) -> tuple[int, bool]:
    return name.count("/"), not _SHELL.search(name)


def _with_included(name: str, files: Tree) -> bytes:
    parts = (x for x in files if x.endswith(".mk") and posixpath.basename(x).encode() in files[name])
    return b"\n".join(files[each] for each in (name, *parts))


def _may_lead(name: str) -> bool:
    """Whether it may be the usual way into the build, whose flags count."""
    return bool(_NAMED_FOR_BUILDING.search(name) and not _NAMED_FOR_OTHER_ENDS.search(name))


def _builds(name: str, text: bytes, builds: list[str]) -> bool:
    if not _may_lead(name):
        return bool(_LINKS.search(text) or _COMPILES.search(text))
    installs = builds and (_starts(text, [*builds, "setup.py"]) or _STARTS_PIP.search(text))
    return bool(installs or any(pattern.search(text) for pattern in (_MAY_COMPILE, _LINKS, _STARTS_CMAKE)))


def _starts(text: bytes, scripts: Collection[str]) -> bool:
    names = (posixpath.basename(script) for script in scripts)
    ways = {_STARTS_MAKE if _MAKEFILE.search(name) else rb"\b" + re.escape(name.encode()) for name in names}
    return bool(ways and re.search(rb"(?m)^[^#\n]*(%b)" % b"|".join(sorted(ways)), text))


def _cmake_projects(files: Tree) -> Iterator[Entry]:
    own = [name for name in _outermost_first(files) if not _SOMEONE_ELSES.search(name)]
    includes = Includes(files)
    for name, text in _cmake_tops(own, files):
        named = {x for x in own if x.endswith((*COMPILED, ".pyx")) and posixpath.basename(x).encode() in text}
        sources = named | {x for x in own if x.endswith(tuple(COMPILED)) and _is_below(x, name)}
        modules = {x for x in sources if x.endswith(".pyx") or DEFINES_A_MODULE.search(own_code(x, files, includes))}
        if (modules and _CMAKE_LIBRARY.search(text)) or re.search(rb"(?i)\bswig_add_(library|module)", text):
            yield Entry(path=name, kind="cmake", covered_by=sorted(modules))


def _cmake_tops(names: list[str], files: Tree) -> Iterator[tuple[str, bytes]]:
    """Yield each outermost project, with the text of all its lists."""
    lists = [name for name in names if posixpath.basename(name) == "CMakeLists.txt"]
    tops: list[str] = []
    for name in lists:
        if not any(_is_below(name, top) for top in tops) and re.search(rb"(?im)^\s*project\s*\(", files[name]):
            tops.append(name)
            yield name, b"".join(files[each] for each in lists if _is_below(each, name))


def _from_manuals(script: str, files: Tree) -> dict[str, str]:
    """An ffi module's C is C++ if its manual says `CC=g++ python build.py`."""
    command = re.compile(
        rf"\bCC=[\"']?[gc]\+\+\S* +(\w+=\S+ +)*python\S* +(\S*/)?{re.escape(posixpath.basename(script))}"
    )
    above = {name: data for name, data in files.items() if _is_below(script, name)}
    return {"CC": "g++"} if _FFI.search(files[script]) and any(map(command.search, _manuals(above))) else {}


def _manuals(files: Tree) -> Iterator[str]:
    is_manual = re.compile(r"(?i)\.(md|rst)$|(^|/)(readme|install)(\.txt)?$").search
    return (files[name].decode(errors="replace") for name in _outermost_first(files) if is_manual(name))


def _is_below(name: str, neighbour: str) -> bool:
    """Whether a file is in the folder of another, or deeper."""
    return name.startswith(neighbour.removesuffix(posixpath.basename(neighbour)))
