"""Every error that a user sees. Each says what happened and what to do; a front end renders it in one place."""

import difflib
from collections.abc import Iterable


class OpforgeError(Exception):
    exit_code = 1
    status = 500


class InvalidInput(OpforgeError):
    """The request, a setting or a descriptor is wrong. Nothing was started."""

    exit_code = 2
    status = 422


class NoDatabase(InvalidInput):
    """The home has none, which may mean that it was mistyped."""


class NotFound(InvalidInput):
    status = 404


class Conflict(InvalidInput):
    status = 409


class TooLarge(InvalidInput):
    status = 413


class Unauthenticated(InvalidInput):
    status = 401


class Forbidden(InvalidInput):
    status = 403


class QueueFull(OpforgeError):
    status = 429


class Unavailable(OpforgeError):
    """The engine, the server or the database does not answer. The same work may succeed later."""

    exit_code = 3
    status = 503


class Unreachable(Unavailable):
    """It is the server or the database, so the work in hand cannot be the cause."""


class DiskFull(OpforgeError):
    status = 507

    def __init__(self, where: object) -> None:
        super().__init__(f"The disk is full ({where}). Free some space, for example with `opforge gc`.")


class Damaged(OpforgeError):
    """A stored file is missing, or no longer has the bytes that it is named after."""

    status = 410


class DatabaseLost(OpforgeError):
    """It is missing or empty beside stored files. A new one would forget every token, and reuse wheels' names."""


class StepFailed(OpforgeError):
    """A step of a job ran and did not succeed. Running it again would not help."""


class NotInstalled(StepFailed):
    """uv could not choose, build or install a package."""


class NoToolchain(StepFailed):
    """One of opforge's own environments could not be made. That may pass, and says nothing about any package."""


class Stopped(OpforgeError):
    """The work was cancelled, or has passed to another worker."""

    exit_code = 130


def suggestion(word: str, choices: Iterable[str]) -> str:
    """Return " Did you mean 'x'?", or nothing where no choice is close."""
    close = difflib.get_close_matches(word.lower(), list(choices), n=1, cutoff=0.7)
    return f" Did you mean {close[0]!r}?" if close else ""


def unknown(kind: str, word: str, choices: Iterable[str]) -> InvalidInput:
    names = list(choices)
    return InvalidInput(f"Unknown {kind} {word[:80]!r}.{suggestion(word, names)} Choose from: {', '.join(names)}.")
