"""How long `opforge revive -- COMMAND` takes to reach its command, in a fresh clone and then again.

    python benchmarks/ready.py CLONE [OPTION...]

CLONE is copied, and the options go to `opforge revive`. A first copy fills the caches, and is not counted.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from revival import processor_seconds


def until_the_command(root: Path, options: list[str]) -> str:
    began, before = time.time(), processor_seconds()
    command = [sys.executable, "-m", "opforge", "revive", str(root), *options, "--", "date", "+%s.%N"]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return f"{float(done.stdout) - began:.1f} s, and {processor_seconds() - before:.1f} s of processor time to its end"


def main(clone: str, *options: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        warm, fresh = (shutil.copytree(clone, Path(scratch, name), symlinks=True) for name in ("warm", "fresh"))
        until_the_command(warm, [*options])
        print("A fresh clone, with cached wheels:", until_the_command(fresh, [*options]))
        print("A second run:", until_the_command(fresh, [*options]))


if __name__ == "__main__":
    main(*sys.argv[1:])
