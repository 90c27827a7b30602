"""Live progress: a spinner with the latest line on a terminal, and a line now and then in a CI log."""

import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from opforge.base.progress import Progress
from opforge.base.settings import Settings
from opforge.cli.console import err

_QUIET_SECONDS, _SHORT_SECONDS = 20, 2
_NO_NEWS = re.compile(r"^\s*$|^==|No (?:CUDA|ROCm) runtime is found")
"""torch says the last wherever it compiles without a card, which is no fault."""


class TerminalProgress(Progress):
    def __init__(self, settings: Settings, label: str, log: Path | None) -> None:
        super().__init__(settings)
        self._label, self._log, self._began = label, log, time.monotonic()

    def write(self, text: str) -> None:
        if self._log:
            with suppress(OSError), self._log.open("a", encoding="utf-8", errors="replace") as file:
                print(text, file=file)

    def step(self, name: str) -> None:
        super().step(name)
        if not err.is_terminal:
            err.print(f"{self._label}: {name}")

    def status(self) -> str:
        step = self.steps[-1].name if self.steps else "starting"
        latest = next((line for line in reversed(self.recent.copy()) if not _NO_NEWS.search(line)), "")
        return f"{self._label}: {step} ({time.monotonic() - self._began:.0f} s)  {latest[:100]}".rstrip()


@contextmanager
def showing(settings: Settings, label: str, log: Path | None) -> Iterator[Progress]:
    if log:
        log.parent.mkdir(parents=True, exist_ok=True)
    progress = TerminalProgress(settings, label, log)
    try:
        with _live(progress):
            yield progress
    except KeyboardInterrupt:
        err.print(f"{label}: cancelled")
        raise


class _Waiting(TerminalProgress):
    def status(self) -> str:
        return f"{self._label} ({time.monotonic() - self._began:.0f} s)"


@contextmanager
def waiting(settings: Settings, label: str) -> Iterator[None]:
    """For a step that says nothing of itself. A log gets a line only if it takes a while."""
    announce = threading.Timer(_SHORT_SECONDS, err.print, [label])
    if not err.is_terminal:
        announce.start()
    try:
        with _live(_Waiting(settings, label, None)):
            yield
    finally:
        announce.cancel()


@contextmanager
def _live(progress: TerminalProgress) -> Iterator[None]:
    if err.is_terminal:
        spinner = Spinner("dots")

        def render() -> Spinner:
            spinner.text = Text(progress.status()[: err.width - 3])
            return spinner

        with Live(console=err, get_renderable=render, transient=True, refresh_per_second=8):
            yield
        return
    done = threading.Event()

    def remind() -> None:
        while not done.wait(_QUIET_SECONDS):
            err.print(progress.status())

    threading.Thread(target=remind, daemon=True).start()
    try:
        yield
    finally:
        done.set()
