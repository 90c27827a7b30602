"""Runs as each Python of a revived checkout's environment starts. `opforge revive --env` put this here.

It lets torch and NumPy load files of plain data again, and under `opforge revive -- COMMAND` it notes what goes wrong.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # every start of Python pays for what is imported here
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any


class AfterImport:
    """Finds nothing itself. It only has a step added to the loading of torch and of NumPy."""

    def __init__(self) -> None:
        self.asking: set[str] = set()

    def find_spec(self, name: str, *place: Any) -> ModuleSpec | None:
        if name not in ("torch", "numpy") or name in self.asking:
            return None
        self.asking.add(name)
        try:
            finders = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
            spec: ModuleSpec | None = next(filter(None, (finder.find_spec(name, *place) for finder in finders)), None)
        finally:
            self.asking.discard(name)
        if spec and spec.origin and spec.loader:
            load = spec.loader.exec_module

            def exec_module(module: ModuleType) -> None:
                load(module)
                from . import loading

                loading.take_over(module)

            spec.loader.exec_module = exec_module  # type: ignore[method-assign]
        return spec


sys.meta_path.insert(0, AfterImport())
if os.environ.get("OPFORGE_TRIAL"):
    from . import witness

    witness.watch(os.environ["OPFORGE_TRIAL"])
