"""Runs uv. This is the one module that reads its messages."""

import os
import re
import subprocess
import tempfile
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version
from uv import find_uv_bin

from opforge.base.errors import NotInstalled, Unavailable
from opforge.base.scrubbing import scrub
from opforge.library.index import Index

OLD_SETUPTOOLS = "setuptools<80"
"""Old build scripts import pkg_resources."""
_HEEDED = re.compile(
    r"UV_(?:CACHE_DIR|NO_CACHE|LINK_MODE|HTTP_|CONCURRENT_|INSECURE_HOST|OFFLINE|PYTHON_(?:INST|DOWN))"
)
_WITHHELD = re.compile(r"UV_|OPFORGE_|PYTHON(?:PATH|HOME)$|VIRTUAL_ENV$|CONDA_PREFIX$")
_AWAY = re.compile(r"Failed to fetch|error sending request|network was disabled|could not be queried")
_UNBUILT = re.compile(r"Failed to (?:download and )?build `([\w.-]+)==([^`]+)`")
_LINES = 14


class Unresolvable(NotInstalled):
    """No versions satisfy all that is asked."""


class Unbuilt(NotInstalled):
    """The build script of an sdist failed when it was asked what the package needs."""

    def __init__(self, message: str, name: str, version: str) -> None:
        super().__init__(message)
        self.name, self.version = canonicalize_name(name), version


@dataclass(frozen=True)
class Problem:
    """What a resolver is asked."""

    requirements: Sequence[str]
    constraints: Sequence[str] = ()
    overrides: Sequence[str] = ()
    excludes: Collection[str] = ()
    only_wheels: Collection[str] = ()
    preferred: Mapping[str, str] = field(default_factory=dict)
    options: Sequence[str] = ()


@dataclass(frozen=True)
class Uv:
    index: Index
    python: Path

    def resolve(self, problem: Problem) -> dict[str, str | None]:
        """Each package's version, or None for one that was given as a file."""
        lists = {
            "constraints": problem.constraints,
            "overrides": problem.overrides,
            "excludes": sorted(problem.excludes),
            "output-file": [f"{name}=={version}" for name, version in problem.preferred.items()],
        }
        with tempfile.TemporaryDirectory() as scratch:
            options = [f"--only-binary={name}" for name in sorted(problem.only_wheels)]
            for option, lines in (item for item in lists.items() if item[1]):
                Path(scratch, f"{option}.txt").write_text("\n".join(lines))
                options.append(f"--{option}={scratch}/{option}.txt")
            plain = ["--no-header", "--no-annotate", f"--python={self.python}"]
            listed = self._run("pip", "compile", "-", *plain, *options, *problem.options, given=problem.requirements)
        return {canonicalize_name(x[1]): x[2] for x in re.finditer(r"(?m)^([\w.-]+)(?:==(\S+)| @ )", listed)}

    def index_of(self, name: str, build: Version) -> Index:
        """uv knows where torch keeps its builds for other CUDAs, such as 2.14.1+cu126."""
        options = ["--no-deps", "--emit-index-annotation", f"--torch-backend={build.local}", f"--python={self.python}"]
        listed = self._run("pip", "compile", "-", *options, given=[f"{name}=={build}"])
        return Index(listed.rpartition("# from ")[2].strip(), self.index.certificates)

    def make_environment(self, folder: Path) -> None:
        self._run("venv", "--relocatable", "--allow-existing", "--prompt=opforge", f"--python={self.python}", folder)

    def install(self, folder: Path, wheels: Collection[Path]) -> None:
        if wheels:
            self._run("pip", "install", "--no-index", "--no-deps", f"--python={folder}/bin/python", *sorted(wheels))

    def install_by_name(self, folder: Path, *requirements: str) -> None:
        self._run("pip", "install", f"--python={folder}/bin/python", *requirements)

    def build(self, source: Path, out: Path, inside: Path | None = None) -> Path:
        """With an old setuptools, and what the package asks for; or with all that the environment `inside` has."""
        out.mkdir(exist_ok=True)
        (out / "limits.txt").write_text(OLD_SETUPTOOLS)
        apart = [f"--python={self.python}", f"--build-constraints={out}/limits.txt"]
        how = [f"--python={inside}/bin/python", "--no-build-isolation"] if inside else apart
        self._run("build", "--wheel", "--no-sources", f"--out-dir={out}", *how, source)
        return next(out.glob("*.whl"))

    def find_python(self, version: str) -> Path:
        """One of this machine's, or else one that uv downloads into its own folder."""
        try:
            return Path(self._run("python", "find", "--system", "--no-project", version).strip())
        except NotInstalled:
            self._run("python", "install", "--no-bin", version)
        return Path(self._run("python", "find", "--system", "--no-project", version).strip())

    def _run(self, *arguments: object, given: Sequence[str] = ()) -> str:
        """It starts in `/` and reads no settings, so that no file of the repository can name another index."""
        variables = {x: value for x, value in os.environ.items() if _HEEDED.match(x) or not _WITHHELD.match(x)}
        variables |= {"UV_DEFAULT_INDEX": self.index.url, "UV_NO_CONFIG": "1", "UV_SYSTEM_CERTS": "1", "NO_COLOR": "1"}
        variables |= {"SSL_CERT_FILE": self.index.certificates} if self.index.certificates else {}
        command, text = [find_uv_bin(), *map(str, arguments)], "\n".join(given)
        done = subprocess.run(command, input=text, capture_output=True, errors="replace", cwd="/", env=variables)
        if done.returncode:
            raise self._failure(scrub(done.stderr))
        return done.stdout

    def _failure(self, said: str) -> Exception:
        said = said[max(said.find("error:"), 0) :]
        lines = [line.rstrip() for line in said.partition("\nhint:")[0].splitlines() if line.strip()] or [
            "It was ended."
        ]
        short = "\n".join(lines if len(lines) <= _LINES else [lines[0], *lines[1 - _LINES :]]).removeprefix("error: ")
        if _AWAY.search(said.partition("[std")[0]):
            return Unavailable(f"The package index {self.index} does not answer. uv says: {lines[-1].strip()}")
        if found := _UNBUILT.search(said):
            return Unbuilt(short, found[1], found[2])
        if "No solution found" in lines[0] or "conflicting URLs" in lines[0]:
            return Unresolvable(" ".join(" ".join(lines[1:] or lines).split()).removeprefix("cause: "))
        return NotInstalled(f"uv says: {short}")
