"""Times `opforge doctor` on 5,000 files. The goal is under 10 s.

    python benchmarks/doctor.py FOLDER...

The repository is made of the first 5,000 Python files in the folders, such as those of an environment that has
torch, SciPy, scikit-learn, pandas and Matplotlib. Python files cost the most to check, and one dead import is added,
so that the rules for legacy code run too.
"""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FILES = 5000
GOAL_SECONDS = 10


def make_repository(folders: list[Path], root: Path) -> None:
    sources = [(folder, path) for folder in folders for path in sorted(folder.rglob("*.py"))][: FILES - 1]
    if len(sources) < FILES - 1:
        sys.exit(f"The folders hold {len(sources)} Python files, and {FILES - 1} are needed.\n{__doc__}")
    for folder, path in sources:
        copy = root / folder.name / path.relative_to(folder)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
    (root / "build.py").write_text("from torch.utils.ffi import create_extension\n")


def seconds(root: Path) -> float:
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-m", "opforge", "doctor", root, "--diff"], capture_output=True)
    if done.returncode != 4:
        sys.exit(f"The doctor should have found the repository blocked:\n{done.stderr.decode()}")
    return time.perf_counter() - start


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        make_repository([Path(argument).resolve() for argument in sys.argv[1:]], root)
        megabytes = sum(path.stat().st_size for path in root.rglob("*.py")) / 1e6
        median = statistics.median(seconds(root) for _ in range(3))
    print(f"{FILES} Python files, {megabytes:.0f} MB: {median:.1f} s (goal: under {GOAL_SECONDS} s)")
    sys.exit(median >= GOAL_SECONDS)


if __name__ == "__main__":
    main()
