"""The recording's folder in a recipe's suite. git ignores it, and no earlier recording is ever deleted."""

import json
import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from opforge.base import archives
from opforge.base.archives import MIB, Tree
from opforge.base.errors import InvalidInput, TooLarge
from opforge.catalog import recorded
from opforge.catalog.descriptors import read_toml, validate
from opforge.catalog.recipes import Recipe
from opforge.catalog.sources import RECIPE_FILE, gather
from opforge.recording.recipe_file import set_suite
from opforge.recording.spool import RECORDER, LeftOut, Saved

_FOLDER = recorded.FOLDER
_ASIDE = ".recorded-aside"  # hidden, so that it is no part of the suite or the wheel
_NEW = ".recorded-new"
_IGNORE_ALL = b"\n*\n"
_DIGESTS = "SHA256SUMS"
_REPLAYER = ["test_opforge_recording.py"]
_REPLAYER += [f"opforge_recording/{name}.py" for name in ("__init__", "calls", "compare", "values", "wheel")]
_MOST_BYTES = 32 * MIB


@dataclass(frozen=True)
class Destination:
    recipe_file: Path
    recipe: Recipe
    root: Path
    suite: str

    @property
    def folder(self) -> Path:
        return self.root / self.suite / _FOLDER

    @property
    def aside(self) -> Path:
        return self.folder.with_name(_ASIDE)

    def room(self) -> int:
        """How many bytes of calls leave the recipe's sources within their bounds."""
        suite = self.suite if recorded.has_own_tests(self.folder.parent) else None
        files = gather(self.recipe.model_copy(update={"suite": suite}), self.recipe_file).files
        others = sum(len(data) for name, data in files.items() if not name.startswith(f"{self.suite}/{_FOLDER}/"))
        if (room := archives.SOURCES.size - others - MIB) <= 0:
            raise TooLarge(f"The recipe's sources take {others // MIB} MiB, which leaves no room for a recording.")
        return min(room, _MOST_BYTES)

    def write(self, files: Tree, *, replace: bool) -> tuple[Path, Path | None]:
        """Return where the recording went, and where the one that it replaced did. Without `replace`, that stays."""
        files = files | {_DIGESTS: "".join(map(_digest_line, files.items())).encode()}
        new = self.folder.with_name(_NEW)
        shutil.rmtree(new, ignore_errors=True)
        try:
            archives.write_tree({recorded.IGNORE_FILE: _IGNORE_ALL} | files, new)  # git ignores it from the first byte
            set_suite(self.recipe_file, self.suite)
            has_earlier = os.path.lexists(self.folder)
            if has_earlier:
                self._clear_aside()
                if not replace:
                    return new.rename(self.aside), None
            (new / recorded.IGNORE_FILE).write_bytes(recorded.IGNORE)
            if has_earlier:
                _ignore_all(self.folder)
                self.folder.rename(self.aside)
            return new.rename(self.folder), self.aside if has_earlier else None
        finally:
            shutil.rmtree(new, ignore_errors=True)

    def check_writable(self) -> None:
        """By trying, as a file's mode says nothing of a read-only mount."""
        nearest = next(folder for folder in self.folder.parents if os.path.lexists(folder))
        path = self.recipe_file
        try:
            if not self.recipe.suite:
                path.open("r+b").close()
            for path in (nearest, *filter(Path.is_dir, (self.folder, self.aside))):
                tempfile.TemporaryFile(dir=path).close()
        except OSError as error:
            raise InvalidInput(
                f"{path} cannot be written ({error.strerror}), so a recording could not be saved, and the command was "
                "not run. Make it writable, or record in a copy of the checkout."
            ) from None

    def _clear_aside(self) -> None:
        if os.path.lexists(self.aside):
            _ignore_all(self.aside)
            names = (self.aside.with_name(f"{_ASIDE}-{number}") for number in count(1))
            self.aside.rename(next(name for name in names if not os.path.lexists(name)))


def find_destination(given: Path) -> Destination:
    path = given if given.is_file() else given / RECIPE_FILE
    if not path.is_file():
        raise InvalidInput(f"There is no recipe at {given}. `opforge revive` or `opforge init` writes one.")
    recipe = validate(Recipe, read_toml(path), path)
    root = (path.parent / recipe.source.replace("\\", "/")).resolve()
    names = ("parity" if number == 1 else f"parity-{number}" for number in count(1))
    suite = recipe.suite or next(name for name in names if _is_free(root / name))
    destination = Destination(path, recipe, root, suite)
    if root not in (root / suite).resolve().parents:
        raise InvalidInput(f"{path}: suite: {suite!r} must be a folder below {root}, or no build could take it.")
    if foreign := _foreign_files(destination.folder):
        raise InvalidInput(
            f"{foreign[0]} is not as `opforge record` wrote it, and a new recording would replace it. "
            f"Move it out of {destination.folder}."
        )
    destination.check_writable()
    return destination


def suite_files(recipe: Recipe, calls: Sequence[Saved], left_out: Sequence[LeftOut], torch: Sequence[str]) -> Tree:
    backends = {extension.module: extension.backend for extension in recipe.extensions}
    files = {name: (RECORDER / name).read_bytes() for name in _REPLAYER}
    # git ignores no file that it tracks. So these names are not those of an earlier recording, which it may track.
    mark = archives.sha256("".join(archives.sha256(call.packed) for call in calls).encode())[:8]
    numbers: Counter[str] = Counter()
    entries = []
    for call in calls:
        name = f"{call.module}.{call.function}"[-100:]
        numbers[name] += 1
        file = f"calls/{name}-{numbers[name]}.{mark}.zip"
        files[file] = call.packed
        facts = call.model_dump(include={"module", "function", "arguments", "card", "tolerance"})
        if call.loads:  # a call on the CPU is replayed where the libraries for cards are missing, or do not load
            facts["loads"] = [
                name for name in call.loads if call.card or name == call.module or backends[name] != "gpu"
            ]
        entries.append({"file": file, "backend": backends[call.module], **facts})
    reasons = [each.model_dump(exclude={"detail"}) for each in left_out]
    listing = {"torch": list(torch), "calls": entries, "left_out": reasons}
    return files | {recorded.LISTING: json.dumps(listing, indent=1).encode() + b"\n"}


def _is_free(folder: Path) -> bool:
    if not folder.is_dir():
        return not folder.exists() and not folder.is_symlink()
    others = [each for each in folder.iterdir() if not each.name.startswith((_ASIDE, _NEW))]
    return not folder.is_symlink() and all(each.name == _FOLDER and not _foreign_files(each) for each in others)


def _ignore_all(folder: Path) -> None:
    if folder.is_dir():
        with (folder / recorded.IGNORE_FILE).open("ab") as file:
            file.write(_IGNORE_ALL)


def _foreign_files(folder: Path) -> list[Path]:
    if folder.is_symlink() or folder.is_file():
        return [folder]
    digests = folder / _DIGESTS
    written = set(digests.read_text(errors="replace").splitlines(keepends=True)) if digests.is_file() else set()
    foreign = []
    for file in sorted(folder.rglob("*")):
        name = file.relative_to(folder)
        is_cache = not {"__pycache__", ".pytest_cache"}.isdisjoint(name.parts)
        if file.is_file() and file not in (digests, folder / recorded.IGNORE_FILE) and not is_cache:
            foreign += [] if _digest_line((name.as_posix(), file.read_bytes())) in written else [file]
    return foreign


def _digest_line(file: tuple[str, bytes]) -> str:
    return f"{archives.sha256(file[1])}  {file[0]}\n"
