"""opforge's own code, for the keys of whatever is kept because that code made it."""

from functools import cache
from importlib.metadata import version
from pathlib import Path

from opforge.base import archives
from opforge.base.settings import DATA, PACKAGE
from opforge.tree.files import walk


@cache
def own_code() -> list[str]:
    """Its digests, and the version of the library through which it rewrites Python."""
    return [*map(_digest, [PACKAGE, DATA / "bridge", DATA / "dockerfiles"]), version("libcst")]


def _digest(folder: Path) -> str:
    """Without `data/`, which only an installed package has: a checkout of the same code is the same opforge."""
    names = (name for name in walk(folder) if not name.startswith("data/"))
    return archives.tree_digest({name: (folder / name).read_bytes() for name in names})
