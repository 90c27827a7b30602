"""Runs steps as processes of this user, with the same packages as the images in a folder of their own."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from opforge import archives
from opforge.catalog.toolchains import Environment
from opforge.engines import base
from opforge.engines.base import Outcome, SiteRuntime, Step
from opforge.engines.dockerfiles import package_list
from opforge.errors import StepFailed
from opforge.progress import Progress, exclusively
from opforge.settings import Settings

# Standard input is a pipe from opforge. If opforge is killed it closes, and the whole process group goes too.
_WATCHDOG = 'exec 3<&0; (read -r _ <&3; kill -9 0) >/dev/null 2>&1 & exec "$@" </dev/null 3<&-'
_READY = "opforge-ready"
_INSTALL_SECONDS = 4 * 3600


class HostEngine:
    name = "host"
    isolates = False

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._root = settings.environments or settings.home / "environments"

    def answers(self) -> bool:
        return True

    def prepare(self, place: Environment | SiteRuntime, progress: Progress) -> None:
        if isinstance(place, SiteRuntime):
            if not place.python:
                raise StepFailed("The host engine cannot run an image. Set OPFORGE_RUNTIME_PYTHON.")
            return
        if not place.uses_conda:
            raise StepFailed(f"{place.name} exists only as an image. Use Docker, or set OPFORGE_RUNTIME_PYTHON.")
        if (place.image or any(layer.apt for layer in place.layers)) and not self._settings.hipcc:
            raise StepFailed(
                f"{place.name} needs system packages, which the host engine cannot install. "
                "Use --engine docker, or name a HIP compiler with OPFORGE_HIPCC."
            )
        prefix = self._prefix(place)
        with exclusively(self._root / f"{prefix.name}.lock", progress, f"another job to install {place.name}"):
            if not (prefix / _READY).exists():
                self._install(place, prefix, progress)
            (prefix / _READY).touch()

    def run(self, step: Step, progress: Progress) -> Outcome:
        with tempfile.TemporaryDirectory(prefix="opforge-") as scratch:
            work = Path(scratch).resolve()
            archives.write_tree(step.inputs, work / "in")
            (work / "out").mkdir()
            python, variables = self._interpreter(step.place, work)
            variables |= base.step_variables(self._settings, step.card) | {"TMPDIR": str(work)}
            if step.card and "LD_LIBRARY_PATH" in os.environ:  # some sites keep the driver there
                variables["LD_LIBRARY_PATH"] = os.environ["LD_LIBRARY_PATH"]
            if step.card and step.card.vendor == "amd":
                variables["ROCR_VISIBLE_DEVICES"] = str(step.card.index)
            command = ["nice", python, work / "in" / step.script, work / "in", work / "out"]
            status = self._call(command, variables, progress, self._settings.step_timeout, self._settings.memory)
            files = [path for path in (work / "out").rglob("*") if path.is_file()]
            return Outcome(status, archives.read_files(work / "out", files, archives.OUTPUTS))

    def clear(self, gone: Callable[[str], bool]) -> int:
        return 0

    def prune(self, unused_since: float) -> list[str]:
        stale = [mark.parent for mark in self._root.glob(f"*/{_READY}") if mark.stat().st_mtime < unused_since]
        for prefix in stale:
            (prefix / _READY).unlink()
            shutil.rmtree(prefix)
        if stale:  # the environments that stay hold hard links of their own
            shutil.rmtree(self._root / "packages", ignore_errors=True)
        return [prefix.name for prefix in stale]

    def _prefix(self, environment: Environment) -> Path:
        layers = [layer for layer in environment.layers if layer.conda or layer.pip]
        digest = archives.sha256(repr([(package_list(layer), layer.pip) for layer in layers]).encode())
        return self._root / f"{layers[-1].name}-{digest[:12]}"

    def _install(self, environment: Environment, prefix: Path, progress: Progress) -> None:
        progress.log(f"Installing {environment.name} in {prefix}. This happens once.")
        shutil.rmtree(prefix, ignore_errors=True)
        prefix.mkdir(parents=True)
        (prefix / "packages.txt").write_text("".join(map(package_list, environment.layers)))
        installer = [sys.executable, base.SCRIPTS / "install_packages.py", self._settings.conda_channel]
        commands = [[*installer, prefix, self._root / "packages", prefix / "packages.txt"]]
        commands += [[prefix / "bin/python3", "-m", "pip", "install", *x.pip] for x in environment.layers if x.pip]
        variables = _own_variables()
        if bundle := self._settings.ca_bundle:
            variables |= {"SSL_CERT_FILE": str(bundle), "PIP_CERT": str(bundle)}
        for command in commands:
            if self._call(command, variables, progress, _INSTALL_SECONDS):
                raise StepFailed(f"{environment.name} could not be installed.")

    def _interpreter(self, place: Environment | SiteRuntime, work: Path) -> tuple[object, dict[str, str]]:
        if isinstance(place, SiteRuntime):  # on a cluster, it may depend on what `module load` has set
            return place.python, _own_variables()
        prefix = self._prefix(place)
        variables = {"PATH": f"{prefix}/bin:/usr/bin:/bin", "HOME": str(work), "LANG": "C.UTF-8"}
        variables |= {"HIPCC": str(self._settings.hipcc)} if self._settings.hipcc else {}
        return prefix / "bin/python3", variables

    def _call(
        self, command: Sequence[object], variables: dict[str, str], progress: Progress, seconds: float, memory: int = 0
    ) -> int:
        with subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG, "sh", *map(str, command)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=variables,
            cwd="/",
            start_new_session=True,
        ) as process:
            assert process.stdout
            output = base.follow(iter(partial(os.read, process.stdout.fileno(), 2**16), b""), progress)

            def running() -> bool:
                if memory and sum(size for _, size in _session(process.pid)) > memory:
                    raise base.out_of_memory(self._settings)
                return process.poll() is None

            try:
                base.supervise(running, progress, seconds)
            finally:
                while members := _session(process.pid):  # ninja gives each compiler a process group of its own
                    for pid, _ in members:
                        with suppress(ProcessLookupError):
                            os.kill(pid, signal.SIGKILL)
                output.join(5)
        return process.returncode


def _own_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith(("OPFORGE_", "PYTEST_"))}


def _session(leader: int) -> list[tuple[int, int]]:
    """Return the id and resident bytes of each live process in the session that `leader` began."""
    members = []
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):
            fields = (path / "stat").read_bytes().rpartition(b")")[2].split()
            if int(fields[3]) == leader and fields[0] != b"Z":
                members.append((int(path.name), int(fields[21]) * os.sysconf("SC_PAGE_SIZE")))
    return members
