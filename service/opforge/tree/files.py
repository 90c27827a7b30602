"""The one walker. It says which files are a project's own, under whatever name, and stops at nothing."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

STATE_FOLDER = ".opforge"
"""What `opforge revive` keeps in a checkout."""

_FOREIGN = re.compile(
    r"\.(git|hg|svn|opforge|tox|nox|eggs|ipynb_checkpoints|\w+_cache)|__pycache__|node_modules|site-packages"
    r"|.+\.egg(-info)?"
)
_ENVIRONMENT_MARKS = {"pyvenv.cfg", "conda-meta"}
_SETUPTOOLS_OUTPUT = re.compile(r"lib|(lib|temp|bdist)\..+")

Unreadable = Callable[[str, OSError], None]


def walk(
    root: Path, unreadable: Unreadable = lambda name, error: None, linked: Callable[[str], None] = lambda name: None
) -> Iterator[str]:
    """Yield the path from `root` of each file, and of each link to a file.

    Environments, caches, version control and the copies that setuptools makes are passed over. No linked folder is
    entered, so loops and data sets elsewhere do no harm. A folder that cannot be listed is given to `unreadable`,
    and any other link to `linked`.
    """
    pending = [""]
    while pending:
        folder = pending.pop()
        try:
            with os.scandir(root / folder) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError as error:
            unreadable(folder, error)
            continue
        if folder and any(entry.name in _ENVIRONMENT_MARKS for entry in entries):
            continue
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                if not _FOREIGN.fullmatch(entry.name) and not _is_built_copy(root, folder, entry.name):
                    pending.append(f"{folder}{entry.name}/")
            elif entry.name != ".git" and _is_file(entry):
                yield folder + entry.name
            elif entry.is_symlink():
                linked(folder + entry.name)


def is_hidden(name: str) -> bool:
    return name.startswith(".") or "/." in name


def _is_file(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_file()
    except OSError:  # a link to itself, or into a folder that cannot be read
        return False


def _is_built_copy(root: Path, folder: str, name: str) -> bool:
    if not f"/{folder}".endswith("/build/") or not _SETUPTOOLS_OUTPUT.fullmatch(name):
        return False
    return any(os.path.lexists((root / folder).parent / script) for script in ("setup.py", "pyproject.toml"))
