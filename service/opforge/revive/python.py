"""The user's Python: whether it can serve, making a checkout's names known to it, and trying the modules in it."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from importlib.metadata import distributions
from pathlib import Path

from packaging.version import InvalidVersion, Version

from opforge.base import archives
from opforge.base.atomic import write_atomically
from opforge.base.errors import InvalidInput
from opforge.base.settings import INJECTED
from opforge.catalog.toolchains import STABLE_PYTHON, STABLE_TORCH, OwnTorch
from opforge.host.pythons import Installation, NoAnswer, ask, has_module, not_python, probe_python
from opforge.project.revived import Record
from opforge.revive import writing
from opforge.revive.own_torch import read_own_torch

_FINDER = "_opforge_revived"
_DECIDES_IMPORTS = (".py", ".so", ".pth", ".egg", ".egg-link", ".egg-info", ".dist-info")


class UserPython:
    def __init__(self, path: Path) -> None:
        try:
            site, self.version, folders = ask(path, "first_look", with_pythonpath=True)
        except NoAnswer as error:
            raise not_python(path) from error
        self.path, self.site = path, Path(site)
        self.has_torch = has_module(path, "torch", with_pythonpath=True)
        self.folders: list[str] = [folder for folder in folders if folder]
        self._own_torch: dict[bool, OwnTorch | None] = {}

    @cached_property
    def environment(self) -> Installation:
        """This imports torch, which takes seconds, and which a portable build has no need of."""
        return probe_python(self.path)

    def own_torch(self, *, with_cuda: bool) -> OwnTorch | None:
        if with_cuda not in self._own_torch:
            self._own_torch[with_cuda] = read_own_torch(self.path, self.environment, with_cuda=with_cuda)
        return self._own_torch[with_cuda]

    def refuse_if_too_old(self, *, for_portable: bool) -> None:
        """A Python 3 with no torch is only asked what it lacks, as the repository is to run elsewhere."""
        cure = f"Name one with --python that has Python {STABLE_PYTHON} and torch {STABLE_TORCH}, or newer."
        if Version(self.version) < Version(STABLE_PYTHON if self.has_torch else "3"):
            raise InvalidInput(f"{self.path} is Python {self.version}, which is too old for revived code. {cure}")
        torch = next((each.version for each in distributions(name="torch", path=self.folders)), "")
        with suppress(InvalidVersion):
            if for_portable and Version(torch).release < Version(STABLE_TORCH).release:
                raise InvalidInput(f"{self.path} has torch {torch}, which is too old for portable modules. {cure}")

    def installed(self) -> dict[str, int]:
        """What lies on its path and decides what an import finds, with a time that a new installation changes."""
        found = {}
        for folder in self.folders:
            with suppress(OSError), os.scandir(folder) as entries:
                for entry in (entry for entry in entries if not entry.name.startswith((_FINDER, "__pycache__"))):
                    if entry.name.endswith(_DECIDES_IMPORTS):
                        found[entry.path] = entry.stat(follow_symlinks=False).st_mtime_ns
                    elif entry.name.isidentifier():
                        found[entry.path] = 0
        return found

    def state(self, root: Path) -> object:
        """All about it that a revival's result depends on."""
        links = [writing.read(self.site, name) for name in (f"{_FINDER}.py", _link_file(root))]
        return [str(self.path), self.version, sorted(self.installed().items()), links, os.access(self.site, os.W_OK)]


def link_names(user: UserPython, root: Path, record: Record) -> Iterator[str]:
    elsewhere = "From outside the checkout's root, its packages import only with that folder in PYTHONPATH."
    try:
        if not record.exports:
            unlink(user.site, root)
        elif user.has_torch:
            link(user.site, root, record.exports)
        else:  # this is not where the repository will run
            yield elsewhere
    except OSError as error:
        yield f"{user.site} cannot be written ({error.strerror}). {elsewhere}"


def link(site: Path, root: Path, names: Iterable[str]) -> None:
    """As `pip install -e` would, but only for the names in the checkout's record."""
    finder = (INJECTED / "finder.py").read_bytes()
    line = f"import {_FINDER}; {_FINDER}.CHECKOUTS.names[{str(root)!a}] = {sorted(names)!a}\n".encode()
    for name, data in ((f"{_FINDER}.py", finder), (_link_file(root), line)):
        if writing.read(site, name) != data:
            access = writing.access_of(site / name)
            write_atomically(site / name, data)
            writing.give(site / name, access)


def unlink(site: Path, root: Path) -> None:
    if os.path.lexists(site / _link_file(root)):
        (site / _link_file(root)).unlink()
        if not any(site.glob(f"{_FINDER}-*.pth")):
            for path in (*site.glob(f"{_FINDER}.py"), *site.glob(f"__pycache__/{_FINDER}.*")):
                path.unlink()


def import_problems(python: Path, root: Path, libraries: Mapping[str, str | None]) -> dict[str, str]:
    try:
        return dict(ask(python, "try_imports", str(root), dict(libraries), with_pythonpath=True))
    except NoAnswer as error:  # as when its torch is broken
        return dict.fromkeys(libraries, str(error))


def _link_file(root: Path) -> str:
    return f"{_FINDER}-{archives.sha256(os.fsencode(root))[:16]}.pth"
