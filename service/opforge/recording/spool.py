"""The scratch folder in which the command's Pythons find the recorder, and leave what they save."""

import io
import json
import os
import shutil
import tempfile
import zipfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import get_args

from pydantic import BaseModel

from opforge.base.archives import MIB
from opforge.base.errors import InvalidInput
from opforge.base.settings import INJECTED
from opforge.catalog.recipes import Recipe
from opforge.host.command import Ending
from opforge.model.terms import Frozen
from opforge.project.revived import read_record

RECORDER = INJECTED / "recorder"
_FACTS = "facts.json"
_FREE_BYTES = 512 * MIB
"""With less, the recorder saves no call."""


class Loaded(Frozen):
    module: str
    file: str
    functions: list[str]


class LeftOut(Frozen):
    module: str
    function: str
    reason: str
    detail: str = ""
    """May quote the user's values and paths, so it is shown to them, and stays out of the suite."""

    def __str__(self) -> str:
        return f"{self.reason} ({self.detail})" if self.detail else self.reason


class Saved(BaseModel):
    """A call in the spool. Its paths and variables are this machine's, and stay out of the suite."""

    path: Path
    module: str
    function: str
    arguments: str
    variant: str
    """The same for calls of one function that differ only in shapes and numbers."""
    traits: list[str]
    """Those shapes and numbers."""
    time: float
    card: str | None
    library: str
    loads: dict[str, str] = {}
    """For a call through torch.ops, the files of the recipe's libraries that were loaded, by their names."""
    python: str
    variables: dict[str, str]
    tolerance: float = 0

    @cached_property
    def packed(self) -> bytes:
        """The call's file in a suite."""
        buffer = io.BytesIO()
        with zipfile.ZipFile(self.path) as saved, zipfile.ZipFile(buffer, "w") as archive:
            for name in saved.namelist():
                if name != _FACTS:
                    archive.writestr(zipfile.ZipInfo(name), saved.read(name), zipfile.ZIP_DEFLATED, compresslevel=1)
        return buffer.getvalue()

    def left_out(self, reason: str, detail: str = "") -> LeftOut:
        return LeftOut(module=self.module, function=self.function, reason=reason, detail=detail)


@dataclass(frozen=True)
class Spool:
    folder: Path

    @classmethod
    def create(cls) -> "Spool":
        scratch = Path(tempfile.gettempdir()).resolve()
        if shutil.disk_usage(scratch).free < _FREE_BYTES:
            raise InvalidInput(
                f"Recording needs {_FREE_BYTES // MIB} MiB free in {scratch}. Free some, or set TMPDIR to another disk."
            )
        return cls(Path(tempfile.mkdtemp(prefix="opforge-record-", dir=scratch)))

    @classmethod
    def reopen(cls, folder: Path, recipe: Recipe) -> "Spool":
        """It names the programs that repeat its calls, so it must be the user's own."""
        wanted = folder / "wanted.json"
        if not wanted.is_file() or folder.stat().st_uid != os.geteuid():
            raise InvalidInput(f"{folder} is no folder in which your `opforge record` has kept its calls.")
        if others := set(json.loads(wanted.read_bytes())["libraries"]) - {each.module for each in recipe.extensions}:
            raise InvalidInput(f"{folder} was recorded for another recipe: this one has no module {min(others)}.")
        return cls(folder.resolve())

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def prepare(self, recipe: Recipe, root: Path) -> dict[str, str]:
        """Return the environment in which a command is recorded."""
        placed = revival.libraries if (revival := read_record(root)) else {}  # need not be where their names say
        modules = [extension.module for extension in recipe.extensions]
        libraries = {name: [str((root / file).resolve()) for file in placed.get(name, [])] for name in modules}
        (self.folder / "wanted.json").write_text(json.dumps({"root": str(root), "libraries": libraries}))
        for name in ("calls", "loaded", "left-out", self.fatal.name):
            (self.folder / name).mkdir()
        recorder = shutil.copytree(RECORDER, self.folder / "recorder", ignore=shutil.ignore_patterns("__pycache__"))
        path = os.pathsep.join(filter(None, [str(recorder), os.environ.get("PYTHONPATH")]))
        return os.environ | {"PYTHONPATH": path}

    @property
    def saw_python(self) -> bool:
        return (self.folder / "started").exists()

    @property
    def has_calls(self) -> bool:
        return any(self.folder.glob("calls/*/*.zip"))

    @property
    def fatal(self) -> Path:
        """Has a file for each trial with made-up arguments that ended its process."""
        return self.folder / "fatal"

    @property
    def ending(self) -> Ending:
        """A command whose end nobody noted counts as interrupted."""
        return next((each for each in get_args(Ending) if (self.folder / each).exists()), "interrupted")

    def note_ending(self, ending: Ending) -> None:
        (self.folder / ending).touch()

    def loaded(self) -> list[Loaded]:
        return [Loaded.model_validate_json(path.read_bytes()) for path in sorted(self.folder.glob("loaded/*.json"))]

    def left_out(self) -> list[LeftOut]:
        return [LeftOut.model_validate_json(path.read_bytes()) for path in self.folder.glob("left-out/*.json")]

    def calls(self) -> list[Saved]:
        """In the order in which they were made."""
        found = []
        for path in self.folder.glob("calls/*/*.zip"):
            with zipfile.ZipFile(path) as archive:
                found.append(Saved(path=path, **json.loads(archive.read(_FACTS))))
        return sorted(found, key=lambda call: call.time)
