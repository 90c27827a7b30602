"""Drafts a recipe by reading. It works out the compile commands, and from there goes the way of a followed build."""

import posixpath
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from packaging.version import InvalidVersion, Version

from opforge.base.archives import Tree, is_plain_name
from opforge.base.errors import InvalidInput
from opforge.catalog.sources import COMPILED, INCLUDED
from opforge.model.terms import Abi
from opforge.project.build.drafting import Drafted, draft_alone
from opforge.project.build.facts import Command, Library, Option
from opforge.project.build.modules import NEEDS_CUDA, Module
from opforge.project.build.writing import as_toml, assignment, comment
from opforge.project.reading.declared import PYTHONS_OWN, Declared, DeclaredExtension, read_declared, search_in
from opforge.tree.files import is_hidden
from opforge.tree.includes import Includes, included_by
from opforge.tree.snapshot import take_snapshot

_NOT_SOURCES = {"build", "dist", "test", "tests", "parity", "third_party", "node_modules"}
_ATEN = re.compile(r"torch/(extension|torch|script|library|types|all)\.h|ATen/|c10/|pybind11/|THC?/")
_NAMED_MODULE = re.compile(rb"\bPYBIND11_MODULE\(\s*(?!TORCH_EXTENSION_NAME\b)([A-Za-z_]\w*)\s*,")
_VERSION = re.compile(rb"""^\s*version\s*=\s*["']([^"']+)["']""", re.MULTILINE)
_HEADING = "Drafted by reading. `opforge revive` runs the build scripts, and so finds what reading cannot."


def draft_recipe(folder: Path) -> str:
    """What it leaves out, it names in a comment."""
    snapshot = take_snapshot(folder)
    files = {name: data for name, data in sorted(snapshot.files.items()) if is_plain_name(name) and not is_hidden(name)}
    own = [name for name in files if not _NOT_SOURCES.intersection(name.split("/")[:-1])]
    declared = read_declared(folder, {name: files[name] for name in own if name.endswith(".py")})
    # Only a script can say that a source in third_party is built, but any source may include a header there.
    code = _Code(snapshot.root, {name: data for name, data in files.items() if Path(name).suffix in INCLUDED})
    compiled = [name for name in own if Path(name).suffix in COMPILED]
    if not compiled and not any(extension.sources for extension in declared.extensions):
        raise InvalidInput(f"{folder} has no {', '.join(sorted(COMPILED))} file, so there is nothing to build.")
    packages = _packages(own)
    name = (packages[0] if packages else folder.resolve()).name
    name = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:64] or "ops"
    prefix = f"{packages[0].name}." if packages else name.replace("-", "_").lstrip("0123456789")
    extensions = _as_declared(declared, code) or _by_guess(declared, code.groups(compiled), prefix, code)
    drafted = [code.draft(extension) for extension in extensions]
    declared.notes += _left_out(declared, extensions, code, own)
    suite = next((path.partition("/")[0] for path in files if "/" in path and Path(path).match("test_*.py")), None)
    top = [
        assignment("name", name),
        assignment("version", _version(files, declared)),
        assignment("packages", list(map(str, packages))),
        assignment("suite", suite) if suite else '# suite = "tests"  # without one, no wheel is ever verified',
    ]
    return "\n".join([*map(comment, dict.fromkeys([_HEADING, *declared.notes])), *top, as_toml(drafted)])


class _Code:
    """A folder's native files, and what they show of how they are to be built."""

    def __init__(self, root: Path, files: Tree) -> None:
        self._root, self.files, self.includes = root, files, Includes(files)

    def groups(self, sources: list[str]) -> list[list[str]]:
        """Stable code is split into a CPU and a GPU library. Other code calls across files, so it stays in one."""
        groups: dict[tuple[bool, bool], list[str]] = {}
        for source in sources:
            is_plain = not any(name.startswith("torch/csrc/stable/") for name in self._headers([source]))
            is_stable = self.abi(sources if is_plain else [source]) == "stable"  # plain code goes with the rest
            groups.setdefault((is_stable, is_stable and self.needs_a_card([source])), []).append(source)
        return [groups[key] for key in sorted(groups)]

    def abi(self, sources: list[str]) -> Abi:
        return "portable" if any(map(_ATEN.match, self._headers(sources))) else "stable"

    def module_name(self, sources: list[str]) -> str | None:
        """A module that spells out its name can be imported by no other."""
        found = _NAMED_MODULE.search(self._text(sources))
        return found[1].decode() if found else None

    def needs_a_card(self, sources: list[str]) -> bool:
        return any(source.endswith(".cu") or NEEDS_CUDA.search(self.files[source]) for source in sources)

    def draft(self, extension: DeclaredExtension) -> Drafted:
        sources = extension.sources or []
        is_for_a_card, implied = self.needs_a_card(sources), [*map(search_in, self._include_dirs(sources))]
        is_given = any(x[-1].partition("=")[0] == "WITH_CUDA" for x in (*extension.for_host, *extension.for_nvcc))
        if is_for_a_card and not is_given and re.search(rb"\bWITH_CUDA\b", self._text(sources)):
            implied.append(("-D", "WITH_CUDA"))
        library = Library(
            id=extension.place,
            name=extension.name,
            script=None,
            output="",
            places=(),
            commands=tuple(_command(source, extension, implied) for source in sources),
            options=(("-l", "cudart"),) if is_for_a_card else (),
            missing=(),
            parts=(),
        )
        return draft_alone(Module(library, extension.place, self.files, self._root, cards=()), self.abi(sources))

    def _headers(self, sources: list[str]) -> set[str]:
        return {name for path in self.includes.reach(sources) for name in included_by(self.files[path])}

    def _text(self, sources: list[str]) -> bytes:
        return b"\n".join(self.files[path] for path in self.includes.reach(sources))

    def _include_dirs(self, sources: list[str]) -> list[str]:
        """The folders in which the compiler must search for what does not lie beside its includer."""
        folders = set()
        for path in self.includes.reach(sources):
            for name in included_by(self.files[path]):
                found = self.includes.find(name, path)
                if found and found[0] != _beside(path, name) and not name.startswith("../"):
                    folders.add(str(PurePosixPath(found[0]).parents[name.count("/")]))
        return sorted(folders)


def _command(source: str, extension: DeclaredExtension, implied: list[Option]) -> Command:
    by_nvcc = source.endswith(".cu")
    options = (*(extension.for_nvcc if by_nvcc else extension.for_host), *implied)
    return Command(source=source, language="cuda" if by_nvcc else "c++", by_nvcc=by_nvcc, options=options)


def _packages(names: list[str]) -> list[PurePosixPath]:
    folders = {PurePosixPath(name).parent for name in names if posixpath.basename(name) == "__init__.py"}
    folders = {folder for folder in folders if folder.name.isidentifier()}
    return sorted(folder for folder in folders if folders.isdisjoint(folder.parents))


def _version(files: Tree, declared: Declared) -> str:
    written = _VERSION.search(files.get("pyproject.toml", b""))
    text = declared.version or (written[1].decode(errors="replace") if written else "")
    try:
        version = Version(text).public.rpartition("!")[2][:40]
    except InvalidVersion:
        declared.notes.append(f"The version {text and f'{text} '}could not be read, so 0.1.0 is made up")
        return "0.1.0"
    if version != str(Version(text)):
        declared.notes.append(f"The version {text} was cut to its plain part")
    return version


def _as_declared(declared: Declared, code: _Code) -> list[DeclaredExtension]:
    """Each extension whose name and sources could be read."""
    whole = [x for x in declared.extensions if x.name and x.sources and code.files.keys() >= set(x.sources)]
    return [x for x in whole if x is next(first for first in whole if first.name == x.name)]


def _by_guess(declared: Declared, groups: list[list[str]], prefix: str, code: _Code) -> list[DeclaredExtension]:
    """Extensions for all the sources in the folder."""
    main = [one for one in declared.extensions if one.place.startswith("setup.py")] or declared.extensions
    extensions = []
    for sources in groups:
        if len(main) == len(groups) == 1:
            extension = main[0]
            extension.sources = sources
            declared.notes.append(f"{extension.place}: its sources are a guess: all those in the folder")
        else:
            extension = DeclaredExtension("the sources in the folder", None, sources, [PYTHONS_OWN])
        if not extension.name and (own := code.module_name(sources)):
            extension.name = f"{prefix}{own}" if prefix.endswith(".") else own
        if not extension.name:
            extension.name = prefix + ("_stable" if code.abi(sources) == "stable" else "_C")
            extension.name += "_gpu" if code.needs_a_card(sources) and len(groups) > 1 else ""
            declared.notes.append(f"The name {extension.name} is made up: give the one that the Python imports")
        extensions.append(extension)
    return extensions


def _left_out(declared: Declared, drafted: list[DeclaredExtension], code: _Code, own: list[str]) -> Iterator[str]:
    for extension in declared.extensions:
        if extension not in drafted:
            what = f"left out {extension.name or 'an extension'}, with its macros and flags"
            yield f"{extension.place}: {what}. Give it an [[extensions]] table of its own"
    used = code.includes.reach(source for extension in drafted for source in extension.sources or [])
    for path in sorted(used):
        for name in included_by(code.files[path]):
            if name.startswith("../") and _beside(path, name) not in code.files:
                yield f"{path}: left out the header {name}: it is not in this folder. Run init in one that holds it too"
    if unused := [name for name in own if name not in used and Path(name).suffix in {*COMPILED, ".pyx"}]:
        yield f"In no extension: {', '.join(unused)}"


def _beside(includer: str, name: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(includer), name))
