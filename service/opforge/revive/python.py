"""The user's Python: making a checkout's names known to it, and trying the modules in it."""

import json
import os
import subprocess
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path

from opforge import archives
from opforge.errors import InvalidInput, OpforgeError
from opforge.machine import Installation, probe_python
from opforge.revive.checkout import SCRIPTS
from opforge.store.files import write_atomically

_FINDER = "_opforge_revived"
_FIRST_LOOK = """
import importlib.util, json, sysconfig
print(json.dumps([sysconfig.get_path("purelib"), importlib.util.find_spec("torch") is not None]))
"""


class UserPython:
    def __init__(self, path: Path) -> None:
        try:
            site, has_torch = json.loads(_output(path, "-c", _FIRST_LOOK))
        except (OpforgeError, ValueError) as error:
            raise InvalidInput(f"{path} does not run as Python. Name the interpreter with --python.") from error
        self.path, self.site, self.has_torch = path, Path(site), bool(has_torch)

    @cached_property
    def environment(self) -> Installation:
        """This imports torch, which takes seconds, and which a portable build has no need of."""
        return probe_python(self.path)


def link(site: Path, root: Path, names: Iterable[str]) -> None:
    """As `pip install -e` would, but only for the names in the checkout's record."""
    finder = (SCRIPTS / "finder.py").read_bytes()
    line = f"import {_FINDER}; {_FINDER}.CHECKOUTS.names[{str(root)!a}] = {sorted(names)!a}\n".encode()
    for path, data in ((site / f"{_FINDER}.py", finder), (_link_file(site, root), line)):
        if not path.exists() or path.read_bytes() != data:
            write_atomically(path, data)


def unlink(site: Path, root: Path) -> None:
    _link_file(site, root).unlink(missing_ok=True)
    if not any(site.glob(f"{_FINDER}-*.pth")):
        for path in (*site.glob(f"{_FINDER}.py"), *site.glob(f"__pycache__/{_FINDER}.*")):
            path.unlink()


def import_problems(python: Path, root: Path, libraries: Mapping[str, str | None]) -> dict[str, str]:
    answer = _output(python, "-B", str(SCRIPTS / "try_imports.py"), str(root), given=json.dumps(libraries))
    return dict(json.loads(answer))


def _link_file(site: Path, root: Path) -> Path:
    return site / f"{_FINDER}-{archives.sha256(os.fsencode(root))[:16]}.pth"


def _output(python: Path, *arguments: str, given: str = "") -> str:
    """The last line. It starts in `/`, so that no file of the repository is picked up by chance."""
    try:
        options = {"cwd": "/", "timeout": 600, "check": True}
        done = subprocess.run([python, *arguments], input=given, capture_output=True, text=True, **options)  # type: ignore[call-overload]
        return str(done.stdout.splitlines()[-1])
    except (OSError, IndexError, subprocess.SubprocessError) as error:
        raise OpforgeError(f"{python} did not run: {getattr(error, 'stderr', None) or error}") from error
