"""Knows the recipe's libraries by their files, when they are imported or given to torch.ops.load_library.

Every Python that the command starts imports this, so torch waits until it is needed.
"""

import ctypes
import json
import os
from contextlib import AbstractContextManager, nullcontext
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from opforge_recording import operators
from opforge_recording.notes import Library, note
from opforge_recording.stand_ins import stand_in


def watch(spool: Path) -> None:
    wanted = json.loads((spool / "wanted.json").read_text())
    create, execute, open_library = (
        ExtensionFileLoader.create_module,
        ExtensionFileLoader.exec_module,
        ctypes.CDLL.__init__,
    )

    def library_at(path: object, module: ModuleType | None = None) -> Library | None:
        file = Path(path).absolute() if isinstance(path, str | os.PathLike) else None
        name = file and file.is_file() and recognise(file, wanted["libraries"], Path(wanted["root"]))
        return Library(name, module or ModuleType(name), file, spool) if file and name else None

    def loading(path: object) -> AbstractContextManager[None]:
        return operators.loading(library) if (library := library_at(path)) else nullcontext()

    def create_module(self: ExtensionFileLoader, spec: ModuleSpec) -> ModuleType:
        with loading(self.path):
            return create(self, spec)

    def exec_module(self: ExtensionFileLoader, module: ModuleType) -> None:
        execute(self, module)
        if library := library_at(self.path, module):
            functions = stand_in(library, module)
            note(spool / "loaded", {"module": library.name, "file": str(library.file), "functions": functions})

    def __init__(self: ctypes.CDLL, name: Any, *args: Any, **kwargs: Any) -> None:
        with loading(name):
            open_library(self, name, *args, **kwargs)

    ExtensionFileLoader.create_module = create_module  # type: ignore[method-assign]
    ExtensionFileLoader.exec_module = exec_module  # type: ignore[method-assign]
    ctypes.CDLL.__init__ = __init__  # type: ignore[method-assign]
    (spool / "started").touch()


def recognise(file: Path, libraries: dict[str, list[str]], root: Path) -> str | None:
    """Return the module that the file is in the wheel. `libraries` has the files where each is known to lie."""
    real = file.resolve()
    for name, places in libraries.items():
        if str(real) in places:
            return name
    for name in sorted(libraries, key=len, reverse=True):
        parts = tuple(name.split("."))
        for path in (real, file):
            if (*path.parent.parts, path.name.partition(".")[0])[-len(parts) :] != parts:
                continue
            above = path.parents[len(parts) - 1]
            in_checkout = above.is_relative_to(root) and "site-packages" not in above.relative_to(root).parts
            if in_checkout or not (above / "__init__.py").exists():  # torch/_C is not a recipe's `_C`
                return name
    return None
