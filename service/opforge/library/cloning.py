"""Clones a library with git, with its history, which tells its age."""

import os
import subprocess
from pathlib import Path

from opforge.base.errors import InvalidInput, Unavailable
from opforge.base.scrubbing import scrub
from opforge.library.origins import GitUrl

_SECONDS = 1800
_OF_ANOTHER_REPOSITORY = {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR"}


class _Refused(Exception):
    """What git said."""


def clone(place: GitUrl, folder: Path) -> str:
    """Return the commit. A submodule that cannot be had stays empty, as the build may not need it."""
    folder.mkdir()
    try:
        _git(folder, "clone", "--quiet", "--no-checkout", "--filter=blob:none", "--", place.url, ".")
    except _Refused as said:
        raise InvalidInput(f"{scrub(place.url)} cannot be cloned. git says: {said}") from None
    commit = _commit(place, folder)
    try:
        _git(folder, "checkout", "--quiet", "--detach", commit)
    except _Refused as said:
        raise Unavailable(f"The files of {scrub(place.url)} did not arrive. git says: {said}") from None
    # Only a repository on this machine may lead to others on it.
    allowed = ["-c", "protocol.file.allow=always"] if place.url.startswith("file:") else []
    for entry in _git(folder, "ls-files", "--stage", "-z").split("\0"):
        if entry.startswith("160000"):
            _attempt(folder, *allowed, "submodule", "update", "--init", "--recursive", "--", entry.partition("\t")[2])
    return commit


def _commit(place: GitUrl, folder: Path) -> str:
    def known(name: str) -> str | None:
        return _attempt(folder, "rev-parse", "--verify", "--quiet", f"{name}^{{commit}}")

    revision = place.revision or "HEAD"
    if commit := known(revision) or known(f"origin/{revision}"):
        return commit
    if _attempt(folder, "fetch", "--quiet", "origin", revision) is not None and (commit := known("FETCH_HEAD")):
        return commit
    tags = (_attempt(folder, "tag", "--sort=-creatordate") or "").split()[:8]
    latest = f" Its latest tags: {', '.join(tags)}." if tags else ""
    raise InvalidInput(scrub(f"{place.url} has no branch, tag or commit {revision!r}.{latest}"))


def _attempt(folder: Path, *arguments: str) -> str | None:
    try:
        return _git(folder, *arguments)
    except _Refused:
        return None


def _git(folder: Path, *arguments: str) -> str:
    """Line ends and large files stay as they were committed, so that every machine gets the same bytes."""
    variables = {name: value for name, value in os.environ.items() if name not in _OF_ANOTHER_REPOSITORY}
    variables |= {"GIT_TERMINAL_PROMPT": "0", "GIT_LFS_SKIP_SMUDGE": "1"}
    command = ["git", "-c", "core.autocrlf=false", "-C", str(folder), *arguments]
    try:
        done = subprocess.run(command, capture_output=True, env=variables, stdin=subprocess.DEVNULL, timeout=_SECONDS)
    except FileNotFoundError:
        raise InvalidInput("A git URL needs git. Install it.") from None
    except subprocess.TimeoutExpired:
        raise Unavailable(
            f"git did not end in {_SECONDS} s. Clone the library yourself, and name its folder."
        ) from None
    if done.returncode:
        raise _Refused(scrub(" ".join(done.stderr.decode(errors="replace").split()))[:400])
    return os.fsdecode(done.stdout).strip()
