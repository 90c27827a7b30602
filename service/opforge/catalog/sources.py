"""A recipe together with the files that it names: the snapshot that a build starts from."""

import io
import json
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import IO

from opforge.base import archives
from opforge.base.archives import Tree
from opforge.base.errors import InvalidInput, OpforgeError, TooLarge
from opforge.catalog import libraries, recorded
from opforge.catalog.descriptors import read_toml, validate
from opforge.catalog.recipes import Extension, Recipe
from opforge.model.libraries import LibraryInfo
from opforge.tree import git
from opforge.tree.files import is_hidden, walk
from opforge.tree.includes import Includes, included_by

RECIPE_FILE = "opforge.toml"
COMPILED = {".c", ".cc", ".cpp", ".cxx", ".cu"}
INCLUDED = COMPILED | {".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl", ".ipp", ".tcc", ".def"}
CYTHON = {".pyx", ".pxd", ".pxi"}
NATIVE = INCLUDED | CYTHON
_SNAPSHOT_RECIPE = "opforge.json"
_LICENCE = re.compile(r"(licen[cs]e|copying|notice)([-_.].*)?(?<!\.py)", re.IGNORECASE)
_LEFTOVERS = {".pyc", ".so", ".o"}
_FILE_KEYS = {
    "sources": COMPILED | {".pyx"},
    "gpu_sources": COMPILED,
    "ffi_headers": INCLUDED - COMPILED,
    "gpu_ffi_headers": INCLUDED - COMPILED,
}


@dataclass(frozen=True, eq=False)
class Sources:
    recipe: Recipe
    """With its patterns expanded, and its paths relative to `files`."""
    files: Tree
    left_out: tuple[str, ...] = ()
    """The files and folders in its packages and its suite that git ignores."""

    @cached_property
    def archive(self) -> bytes:
        return archives.pack(self.files | {_SNAPSHOT_RECIPE: self.recipe.model_dump_json().encode()})

    @cached_property
    def digest(self) -> str:
        return archives.sha256(self.archive)

    @cached_property
    def native_digest(self) -> str:
        """Covers all that a compiler can read, so that a change to Python code alone compiles nothing."""
        return archives.tree_digest(self.native)

    @cached_property
    def library(self) -> LibraryInfo | None:
        """Set if these are a whole library's, and its recipe is one that opforge drafted."""
        return libraries.about(self.files)

    @cached_property
    def native(self) -> Tree:
        if self.library:
            return {name: data for name, data in self.files.items() if not name.startswith(f"{libraries.FOLDER}/")}
        return {name: data for name, data in self.files.items() if Path(name).suffix in NATIVE}

    @property
    def licences(self) -> Tree:
        return {name: self.files[name] for name in self.recipe.license_files}

    @property
    def suite(self) -> Tree:
        return archives.under(self.recipe.suite, self.files) if self.recipe.suite else {}

    @property
    def packages(self) -> Tree:
        """The Python side, laid out as it is installed."""
        if self.library:
            return archives.under(libraries.INSTALLED, self.files)
        tree = {Path(name).name: self.files[name] for name in self.recipe.modules}
        for folder in self.recipe.packages:
            tree |= archives.inside(Path(folder).name, archives.under(folder, self.files))
        return tree


def read_folder(folder: Path) -> Sources:
    path = folder if folder.is_file() else folder / RECIPE_FILE
    if not path.is_file():
        raise InvalidInput(f"{folder} has no {RECIPE_FILE}. `opforge revive` or `opforge init` writes one.")
    return gather(validate(Recipe, read_toml(path), path), path)


def read_archive(data: bytes) -> Sources:
    """A stored snapshot is known by its bytes, so it is not packed anew."""
    sources = read_stream(io.BytesIO(data), archives.LIBRARY)
    vars(sources)["archive"] = data
    return sources


def read_stream(stream: IO[bytes], bounds: archives.Bounds | None = None) -> Sources:
    """Read a snapshot, or a tar archive of a folder with a recipe at its top."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, path = Path(scratch), Path(scratch, RECIPE_FILE)
        archives.extract(stream, bounds or archives.SOURCES, folder, uncounted=(RECIPE_FILE, _SNAPSHOT_RECIPE))
        for settings in list(folder.rglob(".git")):  # git must take no orders from an upload
            shutil.rmtree(settings) if settings.is_dir() else settings.unlink(missing_ok=True)
        try:
            recipe = validate(Recipe, _uploaded_table(folder), path)
            if not (folder / recipe.source).resolve().is_relative_to(folder.resolve()):
                raise InvalidInput(f"{path}: source: {recipe.source!r} leads outside the archive.")
            return _library(recipe, folder) if (folder / libraries.ABOUT).is_file() else gather(recipe, path)
        except (ValueError, RecursionError) as error:
            raise InvalidInput(f"The archive's recipe cannot be read: {error}.") from error
        except OpforgeError as error:
            raise type(error)(str(error).replace(f"{scratch}/", "")[:4000]) from None


def _library(recipe: Recipe, folder: Path) -> Sources:
    paths = (path for path in sorted(folder.rglob("*")) if path.is_file() and path != folder / _SNAPSHOT_RECIPE)
    libraries.require_sound(recipe, files := archives.read_files(folder, paths, archives.LIBRARY))
    return Sources(recipe, files)


def _uploaded_table(folder: Path) -> object:
    """A recipe's text becomes many times its size in objects and complaints, so it has limits of its own."""
    too_large = TooLarge("The archive's recipe is too large or too deeply nested. Name its sources by patterns.")
    if (snapshot := folder / _SNAPSHOT_RECIPE).is_file():
        text = snapshot.read_bytes()
    elif (folder / RECIPE_FILE).is_file():
        text = (folder / RECIPE_FILE).read_bytes()
        dots = max(line.count(b".") for line in text.split(b"\n")) * text.count(b".")
        if len(text) > 2**17 or dots > 5 * 10**6:  # tomllib keeps every prefix of a dotted key
            raise too_large
    else:
        raise InvalidInput(f"The archive has no {RECIPE_FILE} at its top.")
    if text.count(b",") > 50_000:
        raise too_large
    return json.loads(text) if snapshot.is_file() else read_toml(folder / RECIPE_FILE)


def gather(recipe: Recipe, path: Path) -> Sources:
    """Collect what the recipe at `path` names, and nothing else: data folders beside it stay behind."""
    if recipe.suite and recorded.stayed_behind(path.parent / recipe.source.replace("\\", "/") / recipe.suite):
        recipe = recipe.model_copy(update={"suite": None})
    root = (path.parent / recipe.source.replace("\\", "/")).resolve()
    private: set[Path] = set()

    def files_in(key: str, name: str, is_wanted: Callable[[Path], bool]) -> set[Path]:
        """Those that git ignores go to `private` instead."""
        if not (root / name).is_dir():
            raise InvalidInput(f"{path}: {key}: there is no folder {name!r} in {root}.")
        found = {root / name / each for each in walk(root / name) if not is_hidden(each) and is_wanted(Path(each))}
        private.update(ignored := {x for x in git.ignored(root, root / name, found) if not _is_named(recipe, root, x)})
        return found - ignored

    wanted = {root / name for name in _expand(recipe.modules, {".py"}, root, f"{path}: modules")}
    for key, name in [*(("packages", name) for name in recipe.packages), ("suite", recipe.suite)]:
        wanted |= files_in(key, name, lambda file: file.suffix not in _LEFTOVERS) if name else set()
    not_for_the_wheel = set(private)
    extensions = [_expand_extension(x, root, f"{path}: extensions[{n}]") for n, x in enumerate(recipe.extensions)]
    named = {root / name for extension in extensions for key in _FILE_KEYS for name in getattr(extension, key)}
    folders = {str(file.parent.relative_to(root)): "sources" for file in named}
    for index, extension in enumerate(extensions):
        folders |= dict.fromkeys(extension.all_include_dirs, f"extensions[{index}].include_dirs")
    native = named.union(*(files_in(key, name, _is_native) for name, key in folders.items()))
    native = _with_includes(native, root)
    if unsure := {file for file in private - native if _is_native(file)}:  # such as a header that a script makes
        native |= _with_includes(_used(native, unsure, repr(extensions)), root)
    found = set(_licences(native, root))
    licences = found - git.ignored(root, root, found)
    licences |= {root / name for name in _expand(recipe.license_files, None, root, f"{path}: license_files")}
    wanted |= native | licences
    license_files = tuple(sorted(file.relative_to(root).as_posix() for file in licences))
    expanded = recipe.model_copy(
        update={"source": ".", "extensions": tuple(extensions), "license_files": license_files, "include": ()}
    )
    left_out = _in_short(not_for_the_wheel - wanted, wanted, root)
    sources = Sources(expanded, archives.read_files(root, sorted(wanted), archives.SOURCES), left_out=left_out)
    if recipe.suite and not any(name.endswith(".py") for name in sources.suite):
        raise InvalidInput(f"{path}: suite: {recipe.suite!r} must be a folder below the source folder, with tests.")
    return sources


def _in_short(left: set[Path], taken: set[Path], root: Path) -> tuple[str, ...]:
    """A folder from which nothing was taken stands for its files."""
    used = {root, *(folder for file in taken for folder in file.parents)}
    tops = {next(x for x in [*reversed(file.parents), file] if x not in used and root in x.parents) for file in left}
    return tuple(sorted(f"{top.relative_to(root)}{'' if top in left else '/'}" for top in tops))


def _is_native(file: Path) -> bool:
    """No archive takes a name that is not plain, and a file that merely lies beside a source must not stop a build."""
    return file.suffix in NATIVE and archives.is_plain_name(file.name)


def _is_named(recipe: Recipe, root: Path, file: Path) -> bool:
    """A recording is the suite, although git is to leave it alone."""
    name = file.relative_to(root)
    patterns = [*recipe.include, *([f"{recipe.suite}/{recorded.FOLDER}"] if recipe.suite else [])]
    return any(fnmatchcase(str(place), pattern) for pattern in patterns for place in (name, *name.parents))


def _used(files: set[Path], others: set[Path], flags: str) -> set[Path]:
    tree = {str(file): file.read_bytes() for file in files | others if file.stat().st_size <= archives.SOURCES.size}
    return others & set(map(Path, Includes(tree | {"": os.fsencode(flags)}).may_read([*map(str, files), ""])))


def _expand_extension(extension: Extension, root: Path, where: str) -> Extension:
    files = {key: _expand(getattr(extension, key), kinds, root, f"{where}.{key}") for key, kinds in _FILE_KEYS.items()}
    compiled = [*files["sources"], *files["gpu_sources"]]
    if strays := sorted(extension.files.keys() - compiled):
        raise InvalidInput(f"{where}.files: {strays[0]!r} is not among the sources. Give its path as `sources` does.")
    if extension.backend == "cpu" and (cuda := [Path(name).name for name in compiled if extension.is_gpu_code(name)]):
        raise InvalidInput(f'{where}.sources: {cuda[0]} is GPU code. Set backend = "gpu" or "both".')
    if extension.backend == "both" and all(map(extension.is_gpu_code, files["sources"])):
        raise InvalidInput(f'{where}.sources: all of them are GPU code. Set backend = "gpu".')
    if sum(name.endswith(".pyx") for name in compiled) > 1:
        raise InvalidInput(f"{where}.sources: each .pyx file is a module, and needs an extension of its own.")
    return extension.model_copy(update=files)


def _expand(patterns: Iterable[str], suffixes: set[str] | None, root: Path, where: str) -> tuple[str, ...]:
    files: list[Path] = []
    for pattern in patterns:
        try:
            matches = [root / pattern] if (root / pattern).exists() else sorted(root.glob(pattern))
        except (ValueError, OSError) as error:
            raise InvalidInput(f"{where}: {pattern!r}: {error}.") from error
        found = [file for file in matches if (not suffixes or file.suffix in suffixes) and os.path.isfile(file)]  # noqa: PTH113
        if not found:
            kind = f"{', '.join(sorted(suffixes))} file" if suffixes else "file"
            raise InvalidInput(f"{where}: {pattern!r} matches no {kind} in {root}.")
        files += found
    return tuple(dict.fromkeys(file.relative_to(root).as_posix() for file in files))


def _with_includes(files: set[Path], root: Path) -> set[Path]:
    """Add what the files include by a path of their own, such as `../common/box.h`."""
    pending = list(files)
    for file in pending:
        for name in included_by(file.read_bytes() if file.stat().st_size <= archives.SOURCES.size else b""):
            included = Path(os.path.normpath(file.parent / name))
            is_new = included not in files and included.suffix in NATIVE and included.is_relative_to(root)
            if is_new and os.path.isfile(included):  # noqa: PTH113, as it never raises
                files.add(included)
                pending.append(included)
    return files


def is_licence(name: str) -> bool:
    return bool(_LICENCE.fullmatch(Path(name).name)) and Path(name).suffix not in NATIVE


def _licences(files: set[Path], root: Path) -> Iterator[Path]:
    """Yield the licence files beside these files, and in the folders above them."""
    for folder in {parent for file in files for parent in file.parents if parent.is_relative_to(root)}:
        for path in folder.iterdir():
            if is_licence(path.name) and os.path.isfile(path) and path.resolve().is_relative_to(root):  # noqa: PTH113
                yield path
