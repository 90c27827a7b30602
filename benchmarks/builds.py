"""Times builds of detops with the toolchain in place, and checks that they are reproducible.

usage: python benchmarks/builds.py [TARGET...]     (default: all-cuda)
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import Any

from opforge.base.progress import Progress
from opforge.base.settings import load_settings
from opforge.catalog.load import load_catalog
from opforge.engines.choose import choose_engine
from opforge.host.machine import local_owner

SETTINGS = load_settings()


def start(home: Path, *targets: str) -> subprocess.Popen[str]:
    variables = os.environ | {"OPFORGE_HOME": str(home), "OPFORGE_ENVIRONMENTS": str(SETTINGS.toolchains)}
    command = [sys.executable, "-m", "opforge", "build", "--json", "--out", str(home / "dist"), "--target", *targets]
    return subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)


def jobs_of(process: subprocess.Popen[str]) -> list[dict[str, Any]]:
    jobs: list[dict[str, Any]] = json.loads(process.communicate()[0])["jobs"]
    if process.returncode:
        sys.exit("\n".join(f"{job['target']}: {job['error']}" for job in jobs if job["error"]))
    return jobs


def timed(home: Path, *targets: str) -> tuple[float, list[dict[str, Any]]]:
    began = time.perf_counter()
    jobs = jobs_of(start(home, *targets))
    return time.perf_counter() - began, jobs


def steps(job: dict[str, Any]) -> str:
    moments = [datetime.fromisoformat(at) for at in (*(s["started_at"] for s in job["steps"]), job["finished_at"])]
    seconds = [(end - begin).total_seconds() for begin, end in pairwise(moments)]
    parts = ", ".join(f"{step['name']} {each:.0f}" for step, each in zip(job["steps"], seconds, strict=True))
    return f"{sum(seconds):.0f} s ({parts})"


def main(targets: list[str]) -> None:
    engine, toolchain = choose_engine(SETTINGS, local_owner(), print), load_catalog().toolchains["cuda12"]
    for environment in (toolchain.environment, toolchain.cpu_runtime):
        engine.prepare(environment, Progress(SETTINGS))
    print(f"{engine.name} engine, {len(os.sched_getaffinity(0))} cores")
    with tempfile.TemporaryDirectory() as scratch:
        one, two = Path(scratch, "one"), Path(scratch, "two")
        seconds, jobs = timed(one, *targets)
        for job in jobs:
            print(f"{job['target']}: {steps(job)}")
        print(f"All {len(jobs)} targets: {seconds:.0f} s")
        last = jobs[-1]
        print(f"The same request again: {sorted(timed(one, last['target'])[0] for _ in range(5))[2]:.2f} s")
        twins = [jobs_of(process)[0] for process in [start(two, last["target"]) for _ in range(3)]]
        print(f"Three identical requests at once: {sum(not job['reused'] for job in twins)} compiled")
        if twins[0]["wheel"]["sha256"] != last["wheel"]["sha256"]:
            sys.exit("A second fresh home gave other bytes.")
        print(f"A second fresh home gave the same SHA-256: {last['wheel']['sha256']}")


if __name__ == "__main__":
    main(sys.argv[1:] or ["all-cuda"])
