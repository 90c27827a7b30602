"""A job that failed for some of its libraries, and how that is told to the author of a recipe."""

from collections.abc import Sequence

from opforge.base.errors import StepFailed
from opforge.model.builds import LibraryFailure
from opforge.pipeline.plan import Plan

_CURES = {
    "needed": ' Set abi = "classic" for this extension.',
    "may help": ' If it needs more of ATen or of Python than the bridge has, set abi = "classic".',
    None: "",
}
_CURES_FOR_A_LIBRARY = {
    "needed": " A classic build has it: add --python with the Python that has your torch.",
    "may help": " If it needs more than the bridge has, add --python with the Python that has your torch.",
    None: "",
}


class LibrariesFailed(StepFailed):
    def __init__(self, heading: str, plan: Plan, failures: list[LibraryFailure], others: Sequence[str] = ()) -> None:
        """`others` are the problems that are no single library's."""
        paths = {library.name: library.path for library in plan.libraries}
        lines, cures = [heading, *others], _CURES_FOR_A_LIBRARY if plan.sources.library else _CURES
        for failure in failures:
            lines.append(f"{paths[failure.extension]}: {failure.reason}{cures[failure.classic]}")
            lines += [f"  {line}" for line in failure.lines]
        super().__init__("\n".join(lines))
        self.failures = failures


def failures_of(error: Exception) -> list[LibraryFailure]:
    return error.failures if isinstance(error, LibrariesFailed) else []
