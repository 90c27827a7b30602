"""Runs steps as processes of this user, with the same packages as the images in a folder of their own."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from filelock import FileLock

from opforge.base import archives
from opforge.base.errors import NoToolchain, StepFailed, Unavailable
from opforge.base.locks import exclusively
from opforge.base.progress import Progress
from opforge.base.settings import STEPS, Settings
from opforge.catalog.toolchains import Environment
from opforge.engines import base, leftovers
from opforge.engines.base import Capability, Outcome, SiteRuntime, Step
from opforge.engines.dockerfiles import package_list

# Standard input is a pipe from opforge. If opforge is killed it closes, and the first argument is run.
_WATCHDOG = 'exec 3<&0; (read -r _ <&3; eval "$1") >/dev/null 2>&1 & shift; exec "$@" </dev/null 3<&-'
_SCRATCH = "opforge-step-"
_READY = "opforge-ready"
_INSTALL_SECONDS = 4 * 3600


class HostEngine:
    name = "host"
    isolates = False

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.capability: Capability = "host-rocm" if settings.hipcc else "host"
        self._root = settings.toolchains

    def answers(self) -> bool:
        return True

    def prepare(self, place: Environment | SiteRuntime, progress: Progress) -> None:
        if isinstance(place, SiteRuntime):
            if not place.python:
                raise StepFailed("The host engine cannot run an image. Set OPFORGE_RUNTIME_PYTHON.")
            return
        if (needs := base.capability_for(place)) == "containers":
            raise StepFailed(f"{place.name} exists only as an image. Use Docker, or set OPFORGE_RUNTIME_PYTHON.")
        if self.capability not in base.able_to(needs):
            raise StepFailed(
                f"{place.name} needs system packages, which the host engine cannot install. "
                "Use --engine docker, or name a HIP compiler with OPFORGE_HIPCC."
            )
        prefix = self._prefix(place)
        with exclusively(prefix, progress, f"another job to install {place.name}") as still_held:
            if not (prefix / _READY).exists():
                # conda writes this path into the compilers, and only the real one is sure to be kept out of wheels.
                self._install(place, prefix.resolve(), progress, still_held)
            (prefix / _READY).touch()

    def run(self, step: Step, progress: Progress) -> Outcome:
        with _scratch() as work:
            archives.write_tree(step.inputs, work / "in")
            (work / "out").mkdir()
            python, variables = self._interpreter(step.place, work)
            variables |= base.step_variables(self._settings, step.card) | {"TMPDIR": str(work)}
            if step.card and "LD_LIBRARY_PATH" in os.environ:  # some sites keep the driver there
                variables["LD_LIBRARY_PATH"] = os.environ["LD_LIBRARY_PATH"]
            if step.card and step.card.vendor == "amd":
                variables["ROCR_VISIBLE_DEVICES"] = str(step.card.index)
            command = ["nice", python, work / "in" / step.script, work / "in", work / "out"]
            status = self._call(command, variables, work, progress, self._settings.step_timeout, self._settings.memory)
            if status in (-signal.SIGKILL, -signal.SIGTERM):
                raise Unavailable(f"The step was stopped from outside, by {signal.Signals(-status).name}.")
            files = [path for path in (work / "out").rglob("*") if path.is_file()]
            return Outcome(status, archives.read_files(work / "out", files, archives.OUTPUTS))

    def clear(self, gone: Callable[[str], bool]) -> int:
        """A step's folder is locked for as long as its owner lives."""
        count = 0
        for folder in Path(tempfile.gettempdir()).resolve().glob(f"{_SCRATCH}*/"):
            with suppress(OSError):  # among them the time-out of a lock that is held
                if folder.lstat().st_uid == os.getuid():
                    with FileLock(f"{folder}.lock", timeout=0):
                        leftovers.end(folder)
                        leftovers.remove(folder)
                        count += 1
        return count

    def prune(self, unused_since: float) -> list[str]:
        self.clear(lambda _: True)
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

    def _install(
        self, environment: Environment, prefix: Path, progress: Progress, still_held: Callable[[], None]
    ) -> None:
        progress.log(f"Installing {environment.name} in {prefix}. This happens once.")
        leftovers.end(prefix)  # the installer of a job that was paused
        shutil.rmtree(prefix, ignore_errors=True)
        prefix.mkdir(parents=True)
        (prefix / "packages.txt").write_text("".join(map(package_list, environment.layers)))
        installer = [sys.executable, STEPS / "install_packages.py", self._settings.conda_channel]
        commands = [[*installer, prefix, self._root / "packages", prefix / "packages.txt"]]
        commands += [[prefix / "bin/python3", "-m", "pip", "install", *x.pip] for x in environment.layers if x.pip]
        variables = _own_variables()
        if bundle := self._settings.ca_bundle:
            variables |= {"SSL_CERT_FILE": str(bundle), "PIP_CERT": str(bundle)}
        for command in commands:
            status = self._call(command, variables, prefix, progress, _INSTALL_SECONDS)
            still_held()
            if status:
                ending = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
                raise NoToolchain(f"{environment.name} could not be installed: the installer {ending}.")

    def _interpreter(self, place: Environment | SiteRuntime, work: Path) -> tuple[object, dict[str, str]]:
        if isinstance(place, SiteRuntime):  # on a cluster, it may depend on what `module load` has set
            return place.python, _own_variables()
        prefix = self._prefix(place)
        variables = {"PATH": f"{prefix}/bin:/usr/bin:/bin", "HOME": str(work), "LANG": "C.UTF-8"}
        variables |= {"HIPCC": str(self._settings.hipcc)} if self._settings.hipcc else {}
        return prefix / "bin/python3", variables

    def _call(
        self,
        command: Sequence[object],
        variables: dict[str, str],
        folder: Path,
        progress: Progress,
        seconds: float,
        memory: int = 0,
    ) -> int:
        remove = ["--remove"] if folder.name.startswith(_SCRATCH) else []
        if_orphaned = shlex.join([sys.executable, "-I", leftovers.__file__, str(folder), *remove])
        with subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG, "sh", if_orphaned, *map(str, command)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=variables | {leftovers.MARK: str(folder)},
            cwd="/",
            start_new_session=True,
        ) as process:
            assert process.stdout
            output = base.follow(iter(partial(os.read, process.stdout.fileno(), 2**16), b""), progress)

            def running() -> bool:
                if memory and sum(size for _, size in leftovers.session(process.pid)) > memory:
                    raise base.out_of_memory(self._settings)
                return process.poll() is None

            try:
                base.supervise(running, progress, seconds)
            finally:
                leftovers.end(folder, process.pid)
                output.join(5)
        return process.returncode


def _own_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith(("OPFORGE_", "PYTEST_"))}


@contextmanager
def _scratch() -> Iterator[Path]:
    folder = Path(tempfile.gettempdir()).resolve() / f"{_SCRATCH}{uuid.uuid4().hex[:12]}"
    with FileLock(f"{folder}.lock"):
        try:
            folder.mkdir(0o700)
            yield folder
        finally:
            leftovers.remove(folder)
