"""The table of what has changed since which release. `changes.toml` holds it."""

import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

from opforge.project.age import Age, Package

Holds = Literal[
    "",
    "masks",
    "bytes",
    "whole",
    "integers",
    "fractions",
    "numbers",
    "tensors",
    "negatives",
    "no-dtype",
    "scale",
    "linear",
    "dimension",
    "sizes",
]


@dataclass(frozen=True, eq=False)
class Change:
    """A row with neither `names` nor `classes` has a check of its own in `python/results/`."""

    name: str
    package: Package
    release: str
    """The first with today's meaning."""
    was: str
    since: str = ""
    """The first with the old one, if an earlier release had yet another."""
    measured: bool = True
    """False for what no recorded stack shows."""
    harmless: bool = False
    """Keeping it changes no result of newer code, so a disputed age does not stand in the way."""
    of_layout: bool = False
    """It shows only where axes are reordered, and only to native code."""
    rule: str = "old-result"
    names: dict[str, str] = field(default_factory=dict)
    """The functions that it touches, by the module or class that has them."""
    classes: dict[str, str] = field(default_factory=dict)
    """The classes whose `__init__` it touches, by their module."""
    words: str = ""
    """A pattern for the `names`, `.methods`, `keywords=` and `'strings'` that show a use, if its own names do not."""
    holds: Holds = ""
    """What the operands must hold for it to matter."""
    meaning: str = ""
    """An expression of `injected/old_stack`. {name} is the function's name."""
    decided: str = ""
    """The function of `guards.py` that tells whose call it is, if not the usual one."""
    marks: str = ""
    """The classes whose objects keep the meaning of the file that made them."""
    scripted: str = ""
    """The operators that it touches in TorchScript."""
    default: dict[str, str] = field(default_factory=dict)
    """A parameter, and the code of its old default."""
    position: int | None = None
    """How many parameters come before that one, with `self`."""
    renamed: dict[str, str] = field(default_factory=dict)
    """The new name of each parameter. It is empty for one that only printed."""
    order: str = ""
    """The parameters as they were."""
    gone: dict[str, str] = field(default_factory=dict)
    """Names that are gone, each with its stand-in in `injected/old_stack`."""
    plain: dict[str, str] = field(default_factory=dict)
    """Calls of those that have an exact successor, as rows of `patterns.py`."""

    @cached_property
    def touched(self) -> list[tuple[str, str]]:
        """Each function's owner, and its name."""
        functions = [(owner, name) for owner, names in self.names.items() for name in names.split()]
        return functions + [(f"{home}.{x}", "__init__") for home, names in self.classes.items() for x in names.split()]

    @cached_property
    def by_word(self) -> dict[str, list[tuple[str, str]]]:
        """The same, by the word with which code names it."""
        found: dict[str, list[tuple[str, str]]] = {}
        for owner, name in self.touched:
            found.setdefault(owner.rpartition(".")[2] if name == "__init__" else name, []).append((owner, name))
        return found

    @cached_property
    def shown_by(self) -> re.Pattern[str] | None:
        return re.compile(self.words) if self.words else None

    def applies(self, age: Age) -> bool | None:
        """Whether code of that age has the old meaning. None if the evidence says both."""
        before, is_older = age.predates(self.package, self.release), age.predates(self.package, self.since or "0")
        if before is False or is_older:
            return False
        return True if self.harmless or (before and is_older is False) else None

    def __str__(self) -> str:
        return f"Before {self.package} {self.release}: {self.was}"


def _read() -> Iterator[Change]:
    for name, row in tomllib.loads(Path(__file__).with_suffix(".toml").read_text()).items():
        yield Change(name, **row)


CHANGES = {change.name: change for change in _read()}
