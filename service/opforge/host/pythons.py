"""The user's Pythons: which one is meant, and the one way to ask it something."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opforge.base.errors import InvalidInput, OpforgeError
from opforge.base.settings import INJECTED
from opforge.model.terms import Backend

_SECONDS = 600
_QUESTION = """import gc, json, sys; asked = json.load(sys.stdin)
gc.disable()  # collecting would take a fifth of the time of importing torch
{code}
print('\\n' + json.dumps(answer(*asked)))
if sys.version_info >= (3, 7): gc.freeze()  # and as much again as Python ends"""
_EXCEPTION = re.compile(r"^\w[\w.]*(?:Error|Exception)\b.*", re.MULTILINE)


class NoAnswer(OpforgeError):
    def __init__(self, python: Path, reason: str) -> None:
        super().__init__(f"{python} did not run: {reason}")
        self.reason = reason


@dataclass(frozen=True)
class Installation:
    python_version: str
    torch: str | None = None
    cuda: str | None = None
    hip: str | None = None
    torch_architectures: tuple[str, ...] = ()

    @property
    def backend(self) -> Backend:
        return "rocm" if self.hip else "cuda" if self.cuda else "cpu"

    @property
    def torch_build(self) -> str | None:
        """Such as 2.15.0+cu132, from what torch says of itself. Its own label may be missing, or a packager's."""
        flavour = f"+cu{''.join(self.cuda.split('.')[:2])}" if self.cuda else ""
        return self.torch and self.torch.partition("+")[0] + flavour


def find_python(named: Path | None) -> Path:
    """The named interpreter or environment, else the Python that the user's shell would start."""
    if named is None:
        return Path(on_path("python") or on_path("python3") or sys.executable)
    named = named.expanduser()
    if not (found := shutil.which(named / "bin/python" if named.is_dir() else named)):
        raise InvalidInput(f"--python {str(named)!r} is not a program. Name an interpreter, such as .venv/bin/python.")
    return Path(found).absolute()


def on_path(program: str) -> str | None:
    """A relative folder on PATH, such as `.`, may be someone else's repository."""
    return shutil.which(program, path=os.pathsep.join(filter(os.path.isabs, os.get_exec_path())))


def ask(python: Path, question: str, *arguments: object, with_pythonpath: bool = False) -> Any:
    """Call `answer(*arguments)` of a file in `injected/questions/`. Both ways, the values are JSON.

    Python starts in `/`, so that it picks up no file of a repository by chance.
    """
    code = _QUESTION.format(code=(INJECTED / f"questions/{question}.py").read_text())
    variables = {name: value for name, value in os.environ.items() if with_pythonpath or name != "PYTHONPATH"}
    command, given = [str(python.absolute()), "-B", "-c", code], json.dumps(arguments)
    try:
        done = subprocess.run(
            command, input=given, capture_output=True, errors="replace", timeout=_SECONDS, cwd="/", env=variables
        )
    except subprocess.TimeoutExpired:
        raise NoAnswer(python, f"it gave no answer in {_SECONDS} s") from None
    except OSError as error:
        raise NoAnswer(python, error.strerror or str(error)) from error
    try:
        return json.loads("" if done.returncode else done.stdout.rstrip().rpartition("\n")[2])
    except ValueError:
        said = _EXCEPTION.findall(done.stderr) or done.stderr.splitlines() or [f"exit code {done.returncode}"]
        raise NoAnswer(python, said[-1]) from None


def probe_python(python: Path) -> Installation:
    """This imports torch, which takes seconds."""
    try:
        facts = ask(python, "installation")
    except NoAnswer as error:
        raise not_python(python) from error
    return Installation(**facts | {"torch_architectures": tuple(facts.get("torch_architectures", ()))})


def has_module(python: Path, name: str, *, with_pythonpath: bool = False) -> bool:
    with suppress(NoAnswer):  # as from Python 2
        return ask(python, "has_module", name, with_pythonpath=with_pythonpath) is True
    return False


def not_python(python: Path) -> InvalidInput:
    return InvalidInput(f"{python} does not run as Python. Name the interpreter with --python.")
