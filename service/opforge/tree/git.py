"""What git knows of a folder. Only git can say that exactly: its rules lie in several places, and in its index."""

import os
import subprocess
import tempfile
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import cache
from pathlib import Path

from opforge.base.errors import InvalidInput


@dataclass(frozen=True)
class Commit:
    day: date
    """The author's, which a rebase keeps."""
    files: int
    added: tuple[str, ...]


def ignored(root: Path, folder: Path, files: Collection[Path]) -> set[Path]:
    """Those of the files below `folder` that git ignores, by the rules of the repository that each is in.

    Outside a repository, the `.gitignore` files from `root` down count. The rules above a folder that is itself
    ignored say nothing about what is in it: whoever names that folder wants it.
    """
    top_of = cache(_top)
    found: set[Path] = set()
    for top in {top_of(file.parent) for file in files}:
        start = top if top and top.is_relative_to(folder) else folder
        places = [top] if top == start else [place for place in (top, root, start) if place]
        if not top and not _has_rules(root, files):
            continue
        listed = (_listed(place, start, is_repository=place == top) for place in places)
        found.update(file for file in next(each for each in listed if each is not None) if top_of(file.parent) == top)
    return found.intersection(files)


def committed(path: Path) -> bytes | None:
    """The file as the last commit has it, with the line ends of a checkout."""
    top = _top(path.parent)
    return _git(top, top, "cat-file", "--filters", f"HEAD:{path.relative_to(top)}") if top else None


def branch(folder: Path) -> str | None:
    name = _git(top, top, "symbolic-ref", "-q", "HEAD") if (top := _top(folder)) else None
    return os.fsdecode(name.strip()) if name else None


def history(folder: Path, suffixes: Collection[str]) -> list[Commit]:
    """The commits that changed such files below the folder, oldest first. None without git, or outside a repository.

    No file's contents are read, so a partial clone fetches nothing.
    """
    folder, listed = folder.resolve(), None
    options = ["--no-merges", "--no-renames", "--no-show-signature", "--relative", "--root", "--name-status", "-z"]
    if top := _top(folder):
        with suppress(InvalidInput):
            listed = _git(top, folder, "log", *options, "--format=%x01%as", "--", *(f"*{x}" for x in suffixes))
    commits = []
    for entry in (listed or b"").split(b"\x01")[1:]:
        day, *words = os.fsdecode(entry).split("\0")
        changes = [(status.strip(), name) for status, name in zip(words[::2], words[1::2], strict=False)]
        with suppress(ValueError):
            added = tuple(name for status, name in changes if status == "A")
            commits.append(Commit(date.fromisoformat(day.strip()), max(len(changes), 1), added))
    return sorted(commits, key=lambda commit: commit.day)


def last_tag(folder: Path) -> str | None:
    top = _top(folder.resolve())
    return os.fsdecode(_git(top, top, "describe", "--tags", "--abbrev=0") or b"").strip() or None if top else None


def is_shallow(folder: Path) -> bool:
    top = _top(folder.resolve())
    return bool(top and _git(top, top, "rev-parse", "--is-shallow-repository") == b"true\n")


def _top(folder: Path) -> Path | None:
    return next((each for each in (folder, *folder.parents) if _is_repository(each)), None)


def _is_repository(folder: Path) -> bool:
    """A submodule's `.git` is a file."""
    return any(map(os.path.isfile, (folder / ".git", folder / ".git/HEAD")))


def _has_rules(root: Path, files: Collection[Path]) -> bool:
    folders = {above for folder in {file.parent for file in files} for above in (folder, *folder.parents)}
    return any(os.path.lexists(folder / ".gitignore") for folder in folders if folder.is_relative_to(root))


def _listed(top: Path, start: Path, *, is_repository: bool) -> list[Path] | None:
    """What the rules from `top` down ignore in `start`. None if they ignore `start` itself."""
    with tempfile.TemporaryDirectory() as scratch:
        empty = None if is_repository else Path(scratch)
        if empty:
            _git(top, top, "init", "--quiet", "--template=", repository=empty)
        if start != top and _git(top, start, "check-ignore", "-q", ".", repository=empty) is not None:
            return None
        listed = _git(top, start, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", repository=empty)
    if listed is None:
        raise InvalidInput(f"git cannot say which files in {start} it ignores. See what `git status` says there.")
    return [start / os.fsdecode(name) for name in listed.split(b"\0") if name]


def _git(top: Path, start: Path, *arguments: str, repository: Path | None = None) -> bytes | None:
    """None if git says no. Naming the repository lets root read a user's, and no monitor of theirs is started."""
    place = [f"--git-dir={repository or top / '.git'}", f"--work-tree={top}", "-c", "core.fsmonitor=", "-C", str(start)]
    variables = {name: value for name, value in os.environ.items() if not name.startswith("GIT_") or "CONFIG" in name}
    try:
        done = subprocess.run(["git", *place, *arguments], capture_output=True, env=variables, stdin=subprocess.DEVNULL)
    except FileNotFoundError:
        raise InvalidInput(f"opforge needs git to tell which files in {start} are private. Install git.") from None
    return None if done.returncode else done.stdout
