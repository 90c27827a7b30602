"""opforge's own code, for the keys of whatever is kept because that code made it."""

from functools import cache
from importlib.metadata import version

from opforge.base import archives
from opforge.base.settings import DATA, PACKAGE
from opforge.tree.files import walk


@cache
def own_code() -> list[str]:
    """Its digests, and the version of the library through which it rewrites Python."""
    folders = [PACKAGE, DATA / "bridge", DATA / "dockerfiles"]
    trees = ({name: (folder / name).read_bytes() for name in walk(folder)} for folder in folders)
    return [*map(archives.tree_digest, trees), version("libcst")]
