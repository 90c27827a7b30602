"""How running work tells of itself, and learns that it should stop."""

import fcntl
import re
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from opforge.errors import Stopped
from opforge.records import StepTime
from opforge.settings import Settings

_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s@]+@")
_TOKEN = re.compile(r"opf_[\w-]{20,}")
_CONTROL = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f]")


def scrub(text: str, secret: str | None = None) -> str:
    """Remove credentials and terminal controls."""
    text = _TOKEN.sub("***", _URL_CREDENTIALS.sub("***@", _CONTROL.sub("", text)))
    return text.replace(secret, "***") if secret else text


class Progress:
    """Keeps the steps and the last lines. Front ends override `write` and `step` to show or store them."""

    def __init__(self, settings: Settings) -> None:
        self.stop = threading.Event()
        self.steps: list[StepTime] = []
        self.recent: deque[str] = deque(maxlen=2000)
        self._secret = settings.secret
        self._room = int(settings.log_size)

    def log(self, line: str) -> None:
        line = scrub(line, self._secret)[:4000]
        self.recent.append(line)
        if self._room > 0:
            self._room -= len(line.encode(errors="replace")) + 1
            self.write(line if self._room > 0 else "[The log has reached OPFORGE_LOG_SIZE. The rest is left out.]")

    def write(self, line: str) -> None:
        pass

    def step(self, name: str) -> None:
        self.check()
        self.steps.append(StepTime(name=name, started_at=datetime.now(UTC)))
        self.recent.clear()
        self.log(f"== {name}")

    def check(self) -> None:
        if self.stop.is_set():
            raise Stopped("The work was stopped.")


@contextmanager
def exclusively(path: Path, progress: Progress, what: str) -> Iterator[None]:
    """Hold a lock among this machine's threads and processes. The kernel frees it when its holder dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        waited = False
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if not waited:
                    progress.log(f"Waiting for {what}")
                waited = True
                progress.check()
                time.sleep(0.1)
        yield
