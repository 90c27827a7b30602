"""Mends a library's Python, its tests and its Cython, each as a project of its own."""

from dataclasses import dataclass

from opforge.base.archives import Tree
from opforge.catalog.sources import CYTHON, NATIVE
from opforge.library.fetching import as_snapshot
from opforge.mend.patch import unified_diff
from opforge.mend.run import mend_installed
from opforge.mend.source import Source
from opforge.project.age import Age


@dataclass(frozen=True)
class Mended:
    files: Tree
    patch: bytes
    blockers: list[str]


def mended(files: Tree, age: Age, native: Tree | None = None) -> Mended:
    """`native` has the sources of its extensions, which say what some of its imports are."""
    code = {name: data for name, data in files.items() if name.endswith((".py", *NATIVE))}
    changes, blockers = mend_installed(as_snapshot((native or {}) | code), age)
    changes = {name: data for name, data in sorted(changes.items()) if name in files or name not in (native or {})}
    old = (Source.decode(name, files.get(name, b"")) for name in changes)
    patch = b"".join(unified_diff(source, changes[source.path].decode(source.encoding)) for source in old)
    return Mended(
        files | changes, patch, [f"{x.path}:{x.line}: {x.rule}: {x.detail}" for x in blockers if x.path in files]
    )


def mended_cython(files: Tree, age: Age) -> Mended:
    return mended({name: data for name, data in files.items() if name.endswith(tuple(CYTHON))}, age)
