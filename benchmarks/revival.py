"""Times `opforge revive` on fresh copies of a repository, with the toolchains in place.

    python benchmarks/revival.py [CLONE] [OPTION...]

Each copy gets an empty home, and the options go to `opforge revive`. With no CLONE, it is an extension of one file.
A first copy installs what is missing, and is not counted.
"""

import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from subprocess import DEVNULL, PIPE

from opforge.base.settings import load_settings

SETUP = """from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CppExtension

setup(name="blend", ext_modules=[CppExtension("blend", ["blend.cpp"])], cmdclass={"build_ext": BuildExtension})
"""
RUNS = 3
TOOLCHAINS = load_settings().toolchains


def processor_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def steps(clone: Path, options: list[str]) -> tuple[dict[str, float], float]:
    """The seconds of each step that it announces, and of the processor. Those outside any step go to the one before."""
    with tempfile.TemporaryDirectory() as scratch:
        root = shutil.copytree(clone, Path(scratch, "copy"), symlinks=True)
        variables = os.environ | {"OPFORGE_HOME": f"{scratch}/home", "OPFORGE_ENVIRONMENTS": str(TOOLCHAINS)}
        command = [sys.executable, "-m", "opforge", "revive", str(root), *options]
        seconds, step, since, said = defaultdict[str, float](float), "start", time.perf_counter(), []
        before = processor_seconds()
        with subprocess.Popen(command, env=variables, text=True, stdout=DEVNULL, stderr=PIPE) as process:
            for line in process.stderr or ():
                said.append(line)
                if announced := re.fullmatch(r"\w+: ([a-z ]+)\n", line):
                    seconds[step] += (now := time.perf_counter()) - since
                    step, since = announced[1], now
        seconds[step] += time.perf_counter() - since
        spent = processor_seconds() - before
        subprocess.run([*command[:5], "--undo"], env=variables, capture_output=True, check=True)
    if process.returncode:
        sys.exit("".join(said))
    return seconds, spent


def main(arguments: list[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        if arguments and not arguments[0].startswith("-"):
            clone = Path(arguments.pop(0))
        else:
            clone = Path(scratch)
            shutil.copy(Path(__file__).parent / "bridge/blend.cpp", clone)
            (clone / "setup.py").write_text(SETUP)
        runs, spent = zip(*[steps(clone, arguments) for _ in range(RUNS + 1)][1:], strict=True)
    print(f"{statistics.median(sum(run.values()) for run in runs):.1f} s, the median of {RUNS}")
    print(", ".join(f"{step} {statistics.median(run[step] for run in runs):.1f}" for step in runs[0]))
    print(f"{statistics.median(spent):.1f} s of processor time")


if __name__ == "__main__":
    main(sys.argv[1:])
