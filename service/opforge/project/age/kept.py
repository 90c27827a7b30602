"""The file that keeps a project's age. Mending takes the signs of age away, and the user's later code has another."""

from collections.abc import Collection
from pathlib import Path

import tomlkit

from opforge.base import archives
from opforge.catalog.descriptors import parse_toml, validate
from opforge.model.terms import Frozen
from opforge.project.age import PACKAGES, Age
from opforge.tree.snapshot import Snapshot
from opforge.tree.submodules import submodules

AGE_FILE = "opforge-age.toml"
ADDED_FOLDER = "old_stack"
"""It holds the code that the patch adds to keep old results."""
_HEADING = """# What this code was written for, as opforge found before it mended it. Commit this with the code.
# `opforge revive . --written-for torch==1.1` corrects a version. Code that [files] does not list is taken for today's.

"""
_CODE = (".py", ".pyx", ".ipynb")
_STILL_TO_CONVERT = ""


class Kept(Frozen):
    written_for: Age
    files: dict[str, str]
    """The old files, each with its hash before it was mended."""


def read_kept(snapshot: Snapshot) -> Kept | None:
    if (data := snapshot.files.get(AGE_FILE)) is None:
        return None
    path = Path(snapshot.root, AGE_FILE)
    return validate(Kept, parse_toml(data, path), path)


def with_files(age: Age, kept: Kept, snapshot: Snapshot) -> Age:
    """Tells the age which files are newer than it, and which have had their conversion from Python 2."""
    code = set(_code(snapshot))
    late = tuple(x for x in _submodules(snapshot) if not any(name.startswith(x) for name in kept.files))
    newer = sorted(name for name in code - kept.files.keys() if not name.startswith(late))
    converted = changed(kept, snapshot) if kept.written_for.predates("python", "3") else []
    return age.model_copy(update={"newer": tuple(newer), "converted": frozenset(converted)})


def _code(snapshot: Snapshot) -> list[str]:
    return [name for name in snapshot.files if name.endswith(_CODE) and ADDED_FOLDER not in name.split("/")[-2:-1]]


def changed(kept: Kept, snapshot: Snapshot) -> list[str]:
    hashes = {name: digest for name, digest in kept.files.items() if name in snapshot.files}
    return [name for name, digest in hashes.items() if digest not in (_STILL_TO_CONVERT, _hash(snapshot.files[name]))]


def _submodules(snapshot: Snapshot) -> list[str]:
    """One that is cloned later is as old as the rest."""
    return [f"{path}/" for path in submodules(snapshot.files)]


def to_keep(snapshot: Snapshot, age: Age, unconverted: Collection[str]) -> dict[str, bytes]:
    """The file, if it changes. `snapshot` is from before the mending, which could not read the `unconverted` files."""
    earlier = read_kept(snapshot)
    old = [name for name in _code(snapshot) if name not in age.newer]
    hashes = {name: _STILL_TO_CONVERT if name in unconverted else _hash(snapshot.files[name]) for name in old}
    if earlier:
        is_same = bool(earlier.written_for.predates("python", "3")) == bool(age.predates("python", "3"))
        hashes = earlier.files | {x: digest for x, digest in hashes.items() if not (is_same and earlier.files.get(x))}
    kept = Kept(written_for=Age.model_validate({package: age.of(package) for package in PACKAGES}), files=hashes)
    return {} if kept == earlier else {AGE_FILE: _as_toml(kept)}


def _as_toml(kept: Kept) -> bytes:
    document = kept.model_dump(mode="json", exclude_defaults=True)
    for estimate in document.setdefault("written_for", {}).values():
        reasons = tomlkit.array().multiline(True)
        reasons.extend(estimate.pop("reasons", ()))
        estimate["reasons"] = reasons
    return (_HEADING + tomlkit.dumps(document)).encode(errors="replace")


def _hash(data: bytes) -> str:
    """git may change a file's line ends."""
    return archives.sha256(data.replace(b"\r\n", b"\n"))[:8]
