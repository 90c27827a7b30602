"""What is known of packages, whatever the project. The facts themselves are in `packages.toml`."""

import re
import sys
import tomllib
from pathlib import Path

from packaging.specifiers import SpecifierSet

from opforge.mend.python.python2 import renamed
from opforge.model.terms import Frozen

_TABLE = tomllib.loads(Path(__file__).with_name("packages.toml").read_text())
FRAMEWORKS, NEWEST, CHECKED, NEVER_BUILT, TOOLS, LARGE, STRANGERS = (
    frozenset[str](_TABLE[key].split())
    for key in ("frameworks", "newest", "checked", "never_built", "tools", "large", "strangers")
)
MENDED_AWAY = frozenset[str](_TABLE["mended_away"].split())
LOST_MODULES = tuple[str, ...](_TABLE["last_with"])
HEADLESS: dict[str, str] = _TABLE["headless"]
STANDARD = frozenset({*sys.stdlib_module_names, *renamed.MODULES, "StringIO", "cStringIO", "imp", "__main__"}) - {
    "distutils"
}
"""The modules of any Python's standard library. A package of such a name is a stranger's, or a copy for Python 2."""
_PROVIDERS: dict[str, tuple[str, ...]] = {
    **{name.replace("-", "_"): (name,) for name in _TABLE["same_name"].split()},
    **{module: tuple(names.split()) for module, names in _TABLE["imports"].items()},
}
_STACK = re.compile(r"torch|torchvision|torchaudio|numpy")
_PARTS_OF_TORCH = re.compile(
    r"(?:pytorch-)?triton(?:-rocm)?|cuda-(?:toolkit|bindings|pathfinder)|nvidia-(?:cu|n[cv]).*"
)


class Twin(Frozen):
    module: str
    releases: str
    name: str


TWINS = {name: Twin(**twin) for name, twin in _TABLE["twins"].items()}


def is_stack(name: str) -> bool:
    """These are today's, whatever the project says, and the user's own where there is one."""
    return bool(_STACK.fullmatch(name)) or is_part_of_torch(name)


def is_part_of_torch(name: str) -> bool:
    return bool(_PARTS_OF_TORCH.fullmatch(name))


def is_needless(name: str) -> bool:
    return name in _TABLE["needless"].split() or name.replace("-", "_") in STANDARD


def is_known(name: str) -> bool:
    return name in FRAMEWORKS or any(name in names for names in _PROVIDERS.values())


def index_name(written: str) -> str:
    plain = re.sub(r"-cu(?:da)?\d+x?$", "", written)
    return plain if plain in _TABLE["by_cuda"] else str(_TABLE["renamed"].get(written, written))


def for_cuda(name: str, cuda: str | None) -> str:
    return str(_TABLE["by_cuda"].get(name, {}).get((cuda or "").partition(".")[0], name))


def module_key(dotted: str) -> str:
    """The part of an imported name that decides its package. That is the first, but for a few."""
    return next((key for key in _PROVIDERS if "." in key and f"{dotted}.".startswith(f"{key}.")), dotted.split(".")[0])


def providers(module: str) -> tuple[str, ...]:
    return _PROVIDERS.get(module, ())


def modules_of(name: str) -> list[str]:
    return [module for module, names in _PROVIDERS.items() if name in names] or [name.replace("-", "_")]


def rivals(name: str) -> set[str]:
    return {other for names in _PROVIDERS.values() if name in names for other in names} - {name}


def versions_with(module: str) -> SpecifierSet:
    return SpecifierSet(_TABLE["last_with"].get(module, ""))
