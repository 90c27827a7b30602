"""A recipe together with the files that it names: the snapshot that a build starts from."""

import io
import json
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from opforge import archives
from opforge.archives import Tree
from opforge.catalog.descriptors import read_toml, validate
from opforge.catalog.recipes import Extension, Recipe
from opforge.errors import InvalidInput, OpforgeError

RECIPE_FILE = "opforge.toml"
COMPILED = {".c", ".cc", ".cpp", ".cxx", ".cu"}
_SNAPSHOT_RECIPE = "opforge.json"
INCLUDED = COMPILED | {".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl", ".ipp"}
_LEFTOVERS = {".pyc", ".so", ".o"}


@dataclass(frozen=True, eq=False)
class Sources:
    recipe: Recipe
    """With its patterns expanded, and its paths relative to `files`."""
    files: Tree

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

    @property
    def native(self) -> Tree:
        return {name: data for name, data in self.files.items() if Path(name).suffix in INCLUDED}

    @property
    def suite(self) -> Tree:
        return archives.under(self.recipe.suite, self.files) if self.recipe.suite else {}

    @property
    def packages(self) -> Tree:
        """The Python side, laid out as it is installed."""
        tree: Tree = {}
        for folder in self.recipe.packages:
            tree |= archives.inside(Path(folder).name, archives.under(folder, self.files))
        return tree


def read_folder(folder: Path) -> Sources:
    path = folder if folder.is_file() else folder / RECIPE_FILE
    if not path.is_file():
        raise InvalidInput(f"{folder} has no {RECIPE_FILE}. `opforge init` drafts one from the sources.")
    return gather(validate(Recipe, read_toml(path), path), path)


def read_archive(data: bytes) -> Sources:
    """Read a snapshot, or a tar archive of a folder with a recipe at its top."""
    tree = archives.unpack(io.BytesIO(data), archives.SOURCES)
    with tempfile.TemporaryDirectory() as scratch:
        folder, path = Path(scratch), Path(scratch, RECIPE_FILE)
        archives.write_tree(tree, folder)
        try:
            if _SNAPSHOT_RECIPE not in tree and RECIPE_FILE not in tree:
                raise InvalidInput(f"The archive has no {RECIPE_FILE} at its top.")
            table = json.loads(tree[_SNAPSHOT_RECIPE]) if _SNAPSHOT_RECIPE in tree else read_toml(path)
            recipe = validate(Recipe, table, path)
            if not (folder / recipe.source).resolve().is_relative_to(folder.resolve()):
                raise InvalidInput(f"{path}: source: {recipe.source!r} leads outside the archive.")
            return gather(recipe, path)
        except (ValueError, RecursionError) as error:
            raise InvalidInput(f"The archive's recipe cannot be read: {error}.") from error
        except OpforgeError as error:
            raise type(error)(str(error).replace(f"{scratch}/", "")) from None


def gather(recipe: Recipe, path: Path) -> Sources:
    """Collect what the recipe at `path` names, and nothing else: data folders beside it stay behind."""
    root = (path.parent / recipe.source.replace("\\", "/")).resolve()

    def folder(key: str, name: str) -> Path:
        if not (root / name).is_dir():
            raise InvalidInput(f"{path}: {key}: there is no folder {name!r} in {root}.")
        return root / name

    wanted: set[Path] = set()
    for key, name in [*(("packages", name) for name in recipe.packages), ("suite", recipe.suite)]:
        if name:
            wanted.update(file for file in walk(folder(key, name)) if file.suffix not in _LEFTOVERS)
    extensions = []
    for index, extension in enumerate(recipe.extensions):
        compiled = _expand(extension, root, f"{path}: extensions[{index}].sources")
        includes = {folder(f"extensions[{index}].include_dirs", name) for name in extension.include_dirs}
        for directory in includes | {file.parent for file in compiled}:
            wanted.update(file for file in walk(directory) if file.suffix in INCLUDED)
        wanted.update(compiled)
        names = tuple(file.relative_to(root).as_posix() for file in compiled)
        extensions.append(extension.model_copy(update={"sources": names}))
    expanded = recipe.model_copy(update={"source": ".", "extensions": tuple(extensions)})
    sources = Sources(expanded, archives.read_files(root, sorted(wanted), archives.SOURCES))
    if recipe.suite and not any(name.endswith(".py") for name in sources.suite):
        raise InvalidInput(f"{path}: suite: {recipe.suite!r} must be a folder below the source folder, with tests.")
    return sources


def walk(folder: Path) -> Iterator[Path]:
    """Yield the files below `folder`, but for hidden ones, caches, virtual environments and linked folders."""
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.name == "__pycache__":
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and not path.is_symlink() and not (path / "pyvenv.cfg").exists():
            yield from walk(path)


def _expand(extension: Extension, root: Path, where: str) -> list[Path]:
    files: list[Path] = []
    for pattern in extension.sources:
        try:
            matches = [root / pattern] if (root / pattern).exists() else sorted(root.glob(pattern))
        except (ValueError, OSError) as error:
            raise InvalidInput(f"{where}: {pattern!r}: {error}.") from error
        found = [file for file in matches if file.is_file() and file.suffix in COMPILED]
        if not found:
            raise InvalidInput(f"{where}: {pattern!r} matches no {', '.join(sorted(COMPILED))} file in {root}.")
        files += found
    if extension.backend == "cpu" and (cuda := [file.name for file in files if file.suffix == ".cu"]):
        raise InvalidInput(f'{where}: {cuda[0]} is GPU code. Move it to an extension with backend = "gpu".')
    return list(dict.fromkeys(files))
