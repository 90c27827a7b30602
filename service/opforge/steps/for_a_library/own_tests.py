"""A pytest plug-in for a library's own tests: which are left out, which skip, and which run the wheel's native code."""

import importlib.metadata
import re
import sys
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from native_calls import NativeCalls

_MOST_NAMES = 2999


class OwnTests:
    """Make one before the wheel is imported."""

    def __init__(self, inputs: Path, job: dict[str, Any]) -> None:
        self._suite, self._job = inputs / "suite", job
        self._calls = NativeCalls(inputs / "site", bool(job["card"]))
        self._skips: dict[tuple[str, bool], Counter[str]] = defaultdict(Counter)
        self._files_left_out: set[str] = set()
        self.native_passed = 0
        sys.path.insert(1, str(self._suite))  # as under `python -m pytest`, but after the wheel

    @property
    def files_left_out(self) -> int:
        return len(self._files_left_out)

    def arguments(self) -> list[str]:
        """Only the plug-ins of the packages that the suite needs are loaded."""
        packages = (each for name in self._job["packages"] for each in importlib.metadata.distributions(name=name))
        plugins = {point.name for each in packages for point in each.entry_points if point.group == "pytest11"}
        tests = [f"./{name}" for name in self._job["library"]["tests"] if not self._leaves_file_out(name)]
        return ["--continue-on-collection-errors", *(f"-p{name}" for name in sorted(plugins)), *tests]

    def skips(self) -> list[dict[str, object]]:
        """Those that were asked for come first. Past the limit of a report, the rest are counted together."""
        found: dict[tuple[str, bool], Counter[str]] = defaultdict(Counter)
        listed = sorted((not asked, why, *test) for (why, asked), x in self._skips.items() for test in x.items())
        for index, (by_itself, why, test, cases) in enumerate(listed):
            if index < _MOST_NAMES:
                found[why, not by_itself][test] = cases
            else:
                found["There are too many to name. The log has them.", False]["the others"] += cases
                print(f"skipped {test}: {why}")
        return [{"reason": why, "on_request": asked, "tests": tests} for (why, asked), tests in found.items()]

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        """A file that is left out need not even import."""
        is_inside = collection_path.is_relative_to(self._suite)
        return (is_inside and self._leaves_file_out(collection_path.relative_to(self._suite).as_posix())) or None

    def pytest_collection_modifyitems(self, config: Any, items: list[Any]) -> None:
        config.hook.pytest_deselected(items=[item for item in items if self._why_left_out(item.nodeid)])
        items[:] = [item for item in items if not self._why_left_out(item.nodeid)]

    def pytest_deselected(self, items: list[Any]) -> None:
        for item in items:
            why = self._why_left_out(item.nodeid)
            self._note(item.nodeid, why or "The suite deselects it here.", on_request=bool(why))

    def pytest_collectreport(self, report: Any) -> None:
        if report.skipped:
            self._note(report.nodeid, report.longrepr[2])

    def pytest_runtest_logstart(self) -> None:
        self._calls.seen = False

    def pytest_runtest_logreport(self, report: Any) -> None:
        if hasattr(report, "wasxfail"):
            self._note(report.nodeid, f"It is expected to fail. {report.wasxfail}")
        elif report.skipped:
            self._note(report.nodeid, report.longrepr[2])
        elif report.passed and report.when == "call":
            self.native_passed += self._calls.seen

    def _leaves_file_out(self, path: str) -> bool:
        if (why := self._why_left_out(path)) and path not in self._files_left_out:
            self._files_left_out.add(path)
            self._note(path, why, on_request=True)
        return bool(why)

    def _why_left_out(self, test: str) -> str | None:
        """A name stands for whole parts of a test's id, and for all that is in them."""
        reasons: dict[str, str] = self._job["library"]["left_out"]
        patterns = {rf"(^|/|::){re.escape(name.strip('/'))}($|/|::|\[)": why for name, why in reasons.items()}
        return next((why for pattern, why in patterns.items() if re.search(pattern, test)), None)

    def _note(self, test: str, why: str, *, on_request: bool = False) -> None:
        reason = " ".join(why.removeprefix("Skipped: ").replace("\0", "").split())[:400] or "It gives no reason."
        self._skips[reason, on_request][test.partition("[")[0][-200:]] += 1
