"""Runs a parity suite against an unpacked wheel, and writes what happened to `result.json`. It judges nothing.

usage: parity.py IN OUT

IN holds `job.json`, the wheel's files in `site/`, and the tests in `suite/`. Without a card in the job, the tests
marked `gpu` are left out, and so are those that skip for want of one. A library's own tests have rules of their own.
"""

import gc
import importlib.metadata
import importlib.util
import json
import multiprocessing
import os
import platform
import re
import sys
import traceback
from collections import Counter, defaultdict
from collections.abc import Generator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from own_tests import OwnTests

# These come from the machine, even where a test has turned one into a failed assertion.
MACHINE_FAULT = re.compile(
    r"out of memory|unsupported toolchain|unsupported PTX|PTX JIT|no kernel image|driver version is insufficient"
    r"|uncorrectable ECC|busy or unavailable|not compiled with CUDA|No space left on device",
    re.IGNORECASE,
)
WANTS_CARD = re.compile(r"cuda|gpu|rocm|nvidia|\b(hip|card)\b", re.IGNORECASE)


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


def import_library(site: Path, path: str) -> str | None:
    """Import a native module without its package, and return what is wrong with it."""
    spec = importlib.util.spec_from_file_location(path.partition(".")[0].replace("/", "."), site / path)
    assert spec and spec.loader
    try:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))
    except ModuleNotFoundError:  # Cython modules import what their package depends on, which is not here
        return None
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None


def check_modules(site: Path, paths: list[str], result: dict[str, Any]) -> None:
    """Each in a process of its own, as a module may crash, and may not take being imported twice."""
    failures = []
    for path in paths:
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
            try:
                problem = process.submit(import_library, site, path).result()
            except BrokenExecutor:
                problem = "Python crashed"
        failures += [f"{path} does not import: {problem}"[:1000]] if problem else []
    if failures:
        result["failures"] = failures[:20]
        raise ImportError(f"{len(failures)} of the native modules cannot be imported")


def allocations() -> int:
    import torch

    return int(torch.cuda.memory_stats().get("allocation.all.allocated", 0))


def run_suite(suite: Path, on_card: bool, own: "OwnTests | None", result: dict[str, Any]) -> None:
    import pytest

    counts: Counter[str] = Counter()
    failures: list[str] = []
    recordings: dict[str, Counter[str]] = defaultdict(Counter)

    def count_replay(item: pytest.Item, outcome: str) -> None:
        if made_on := dict(item.user_properties).get("recorded_on"):
            recordings[str(made_on)[:200]][outcome] += 1

    def wants_card(report: pytest.CollectReport | pytest.TestReport) -> bool:
        reason = report.longrepr[2] if report.skipped and isinstance(report.longrepr, tuple) else ""
        return not on_card and not own and bool(WANTS_CARD.search(reason)) and "could not import" not in reason

    class Recorder:
        allocated = 0

        def pytest_deselected(self, items: list[pytest.Item]) -> None:
            counts["skipped" if own else "need_card"] += len(items)

        def pytest_runtest_logstart(self) -> None:
            self.allocated = allocations()

        def pytest_collectreport(self, report: pytest.CollectReport) -> None:
            if wants_card(report):
                counts["need_card"] += 1
            elif report.skipped and own:
                counts["skipped"] += 1
            elif not report.passed:
                counts["skipped" if report.skipped else "errors"] += 1
                failures.append(f"{report.nodeid}: {report.longreprtext.strip().splitlines()[-1]}"[:300])

        @pytest.hookimpl(hookwrapper=True, tryfirst=True)
        def pytest_runtest_makereport(
            self, item: pytest.Item, call: pytest.CallInfo[None]
        ) -> Generator[None, Any, None]:
            report = (yield).get_result()
            if wants_card(report):
                counts["need_card"] += 1
            elif report.skipped or hasattr(report, "wasxfail"):
                counts["skipped"] += 1
            elif report.failed:
                error = call.excinfo.value if call.excinfo else None
                wrong = isinstance(error, AssertionError | pytest.fail.Exception) and not machine_fault(error)
                counts["failed" if wrong and call.when == "call" else "errors"] += 1
                if wrong and call.when == "call":
                    count_replay(item, "disagreed")
                failures.append(f"{item.nodeid}: {type(error).__name__}: {' '.join(str(error).split())}"[:300])
            elif call.when == "call":
                used_card = item.get_closest_marker("gpu") or allocations() > self.allocated
                counts.update(["passed", "gpu_passed"] if used_card else ["passed"])
                count_replay(item, "agreed")

    (suite.parent / "pytest.ini").write_text("[pytest]\nmarkers = gpu: needs a card\n")
    os.chdir(suite)
    arguments = ["-q", "--tb=short", "--maxfail=50", "--color=no", "-p", "no:cacheprovider", "--rootdir=."]
    arguments += [*([] if on_card else ["-m", "not gpu"]), *(own.arguments() if own else ["."])]
    status = pytest.main(arguments, plugins=[Recorder(), *filter(None, [own])])
    if own:
        counts.update(native_passed=own.native_passed, skipped=own.files_left_out)
        result["skips"] = own.skips()
    replayed = [{"made_on": made_on, **outcomes} for made_on, outcomes in sorted(recordings.items())]
    result.update(counts=counts, failures=failures[:20], recordings=replayed[:20])
    if status not in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED) and not failures:
        raise RuntimeError(f"pytest stopped early, with status {int(status)}")


def main(inputs: Path, outputs: Path) -> None:
    job = json.loads((inputs / "job.json").read_text())
    site = str(inputs / "site")
    sys.path[0] = site
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [site, os.environ.get("PYTHONPATH")]))
    os.environ["OPFORGE_UNPACKED_WHEEL"] = site  # a recording takes its libraries from nowhere else
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    result: dict[str, Any] = {"python": platform.python_version()}
    try:
        gc.disable()  # collecting among torch's modules takes long, and finds nothing
        result["torch"] = str(importlib.import_module("torch").__version__)
        gc.freeze()
        gc.enable()
        check_modules(inputs / "site", job["modules"], result)  # before CUDA starts, which a fork does not survive
        for name in () if job["library"] else job["packages"]:  # one that it requires may be there under another name
            if not any(importlib.metadata.distributions(name=name)):
                raise RuntimeError(f"the suite needs the package {name}, which {sys.executable} lacks")
        if job["card"]:
            look_at_card(job["card"], result)
        has_suite, own = (inputs / "suite").exists(), None
        if job["library"] and has_suite:
            sys.path.append(str(inputs / "for_a_library"))
            own = importlib.import_module("own_tests").OwnTests(inputs, job)
        for name in job["imports"]:
            origin = importlib.import_module(name).__file__
            if origin and not origin.startswith(site):
                raise RuntimeError(f"{name} came from {origin}, and not from the wheel")
        if has_suite:
            run_suite(inputs / "suite", bool(job["card"]), own, result)
    except Exception as error:
        traceback.print_exc()
        result["problem"] = f"{type(error).__name__}: {error}"[:1000]
    (outputs / "result.json").write_text(json.dumps(result))


if __name__ == "__main__":
    main(*(Path(argument).absolute() for argument in sys.argv[1:]))
