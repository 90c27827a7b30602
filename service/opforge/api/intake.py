"""Bounds the uploads that a server has in hand: so many on disk, and one in memory."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Literal, TypeVar

from opforge.base.errors import QueueFull, Unavailable

T = TypeVar("T")
Kind = Literal["uploads", "releases", "files"]

AT_ONCE = 32
"""Uploads of sources that are arriving or waiting for their turn. So may as many releases, and files from workers."""


class Intake:
    def __init__(self) -> None:
        self._busy = {"uploads": 0, "releases": 0, "files": 0}
        self._reader = ThreadPoolExecutor(1, "uploads")  # always the same thread: malloc keeps memory for each

    @contextmanager
    def place(self, kind: Kind) -> Iterator[None]:
        if self._busy[kind] >= AT_ONCE:
            refusal = Unavailable if kind == "files" else QueueFull  # which workers sit out
            raise refusal(f"The server takes {AT_ONCE} {kind} at a time. Try again soon.")
        self._busy[kind] += 1
        try:
            yield
        finally:
            self._busy[kind] -= 1

    async def in_turn(self, work: Callable[[], T]) -> T:
        """Do work that holds sources in memory. It must not return them."""
        return await asyncio.get_running_loop().run_in_executor(self._reader, work)
