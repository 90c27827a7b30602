"""Runs the user's command to its end. A signal goes to the command, which decides what comes of it."""

import os
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from opforge.base.errors import InvalidInput

Ending = Literal["succeeded", "failed", "interrupted"]
_ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_FROM_THE_KEYS = (signal.SIGINT, signal.SIGQUIT)
_FOR_THE_PROGRAM = (signal.SIGUSR1, signal.SIGUSR2)
"""A batch system warns with these, and a training script then saves a checkpoint."""


@dataclass(frozen=True)
class Ended:
    ending: Ending
    status: int
    """As a shell gives it."""


def run_command(
    command: Sequence[str], variables: dict[str, str], folder: Path | None = None, output: int | None = None
) -> Ended:
    # A command may read the terminal only from its foreground group, where Ctrl-C reaches it without our help.
    # Elsewhere it gets a group of its own, so that each of its processes gets a signal once.
    shares_group = _in_foreground()
    received: list[int] = []
    try:
        group = None if shares_group else 0
        process = subprocess.Popen(command, env=variables, cwd=folder, stdout=output, process_group=group)
    except OSError as error:
        raise InvalidInput(f"{command[0]} cannot be run: {error.strerror}. Give the command after `--`.") from None

    def pass_on(number: int, _: object) -> None:
        received.append(number)
        with suppress(ProcessLookupError):
            if not shares_group:
                os.killpg(process.pid, number)
            elif number not in _FROM_THE_KEYS:
                process.send_signal(number)

    heeded = [each for each in (*_ENDING, *_FOR_THE_PROGRAM) if signal.getsignal(each) != signal.SIG_IGN]
    handlers = {number: signal.signal(number, pass_on) for number in heeded}
    try:
        status = process.wait()
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    status = 128 - status if status < 0 else status
    if set(received) & set(_ENDING) or status == 128 + signal.SIGINT:
        return Ended("interrupted", status)
    return Ended("failed" if status else "succeeded", status)


def _in_foreground() -> bool:
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:  # noqa: PTH123
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
