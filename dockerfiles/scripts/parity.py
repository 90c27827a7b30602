"""Runs a parity suite against an unpacked wheel, and writes what happened to `result.json`. It judges nothing.

usage: parity.py IN OUT

IN holds `job.json`, the wheel's files in `site/`, and the tests in `suite/`. Without a card in the job, the tests
marked `gpu` are left out.
"""

import importlib
import json
import os
import platform
import re
import sys
import traceback
from collections import Counter
from collections.abc import Generator
from pathlib import Path
from typing import Any

# These come from the machine, even where a test has turned one into a failed assertion.
MACHINE_FAULT = re.compile(
    r"out of memory|unsupported toolchain|unsupported PTX|PTX JIT|no kernel image|driver version is insufficient"
    r"|uncorrectable ECC|busy or unavailable|not compiled with CUDA|No space left on device",
    re.IGNORECASE,
)


def machine_fault(error: BaseException | None) -> bool:
    for _ in range(10):
        if error is None:
            break
        if isinstance(error, MemoryError) or MACHINE_FAULT.search(str(error)):
            return True
        error = error.__cause__ or error.__context__
    return False


def look_at_card(card: str, result: dict[str, Any]) -> None:
    import torch

    if not torch.cuda.is_available():
        raise RuntimeError(f"torch {torch.__version__} sees no GPU, and this run needs a {card} card")
    properties = torch.cuda.get_device_properties(0)
    seen = properties.gcnArchName.split(":")[0] if torch.version.hip else f"sm_{properties.major}{properties.minor}"
    result.update(device=properties.name, card=seen)
    if seen != card:
        raise RuntimeError(f"torch sees a {seen} card, and this run needs a {card} card")
    if torch.arange(4, device="cuda").sum().item() != 6:
        raise RuntimeError("torch's own kernels give wrong results on this card")


def run_suite(suite: Path, on_card: bool, result: dict[str, Any]) -> None:
    import pytest

    counts: Counter[str] = Counter()
    failures: list[str] = []

    class Recorder:
        def pytest_collectreport(self, report: pytest.CollectReport) -> None:
            if not report.passed:
                counts["skipped" if report.skipped else "errors"] += 1
                failures.append(f"{report.nodeid}: {report.longreprtext.strip().splitlines()[-1]}"[:300])

        @pytest.hookimpl(hookwrapper=True, tryfirst=True)
        def pytest_runtest_makereport(
            self, item: pytest.Item, call: pytest.CallInfo[None]
        ) -> Generator[None, Any, None]:
            report = (yield).get_result()
            if report.skipped or hasattr(report, "wasxfail"):
                counts["skipped"] += 1
            elif report.failed:
                error = call.excinfo.value if call.excinfo else None
                wrong = isinstance(error, AssertionError | pytest.fail.Exception) and not machine_fault(error)
                counts["failed" if wrong and call.when == "call" else "errors"] += 1
                failures.append(f"{item.nodeid}: {type(error).__name__}: {' '.join(str(error).split())}"[:300])
            elif call.when == "call":
                counts.update(["passed", "gpu_passed"] if item.get_closest_marker("gpu") else ["passed"])

    (suite.parent / "pytest.ini").write_text("[pytest]\nmarkers = gpu: needs a card\n")
    os.chdir(suite)
    arguments = ["-q", "--tb=short", "--maxfail=50", "--color=no", "-p", "no:cacheprovider", "--rootdir=."]
    status = pytest.main([*arguments, *([] if on_card else ["-m", "not gpu"]), "."], plugins=[Recorder()])
    result.update(counts=counts, failures=failures[:20])
    if status not in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED) and not failures:
        raise RuntimeError(f"pytest stopped early, with status {int(status)}")


def main(inputs: Path, outputs: Path) -> None:
    job = json.loads((inputs / "job.json").read_text())
    site = str(inputs / "site")
    sys.path[0] = site
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [site, os.environ.get("PYTHONPATH")]))
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    result: dict[str, Any] = {"python": platform.python_version()}
    try:
        result["torch"] = str(importlib.import_module("torch").__version__)
        if job["card"]:
            look_at_card(job["card"], result)
        for name in job["imports"]:
            origin = importlib.import_module(name).__file__
            if origin and not origin.startswith(site):
                raise RuntimeError(f"{name} came from {origin}, and not from the wheel")
        if (inputs / "suite").exists():
            run_suite(inputs / "suite", bool(job["card"]), result)
    except Exception as error:
        traceback.print_exc()
        result["problem"] = f"{type(error).__name__}: {error}"[:1000]
    (outputs / "result.json").write_text(json.dumps(result))


if __name__ == "__main__":
    main(*(Path(argument).absolute() for argument in sys.argv[1:]))
