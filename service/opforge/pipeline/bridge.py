"""The bridge's files, as a compile step gets them."""

import tomllib
from functools import cache

from opforge.base import archives
from opforge.base.archives import Tree
from opforge.base.settings import DATA
from opforge.model.terms import Abi, Backend

_READS = {"stable": (), "portable": ("portable/", "legacy/"), "classic": ("classic/", "legacy/")}


@cache
def files() -> Tree:
    """The folder `bridge/`, with a header of a line or two under each name in its `headers.toml`."""
    folder = DATA / "bridge"
    tree = {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.glob("*/**/*") if path.is_file()}
    for place, headers in tomllib.loads((folder / "headers.toml").read_text()).items():
        for ours, names in headers.items():
            text = "".join(f"#include <{header}>\n" for header in ours.split())
            tree |= {f"{place}/{name}": text.encode() for name in names}
    return tree


def digest(abi: Abi, backend: Backend) -> str:
    """Covers the part that such a source can read."""
    return _digest((*_READS[abi], "hip/") if (abi, backend) == ("portable", "rocm") else _READS[abi])


def runtime_digest() -> str:
    return _digest(("runtime/",))


@cache
def _digest(folders: tuple[str, ...]) -> str:
    return archives.tree_digest({name: data for name, data in files().items() if name.startswith(folders)})
