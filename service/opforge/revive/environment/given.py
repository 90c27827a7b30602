"""What `--with` names: a package, a git URL, or the path of a folder, an sdist or a wheel."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from opforge.base.errors import InvalidInput
from opforge.base.scrubbing import scrub

_NAMED = re.compile(r"[\w.-]+\s*@\s*(?=git\+|\w+://|[./~])")
_ARCHIVES = (".whl", ".zip", ".gz", ".tgz", ".bz2", ".xz", ".tar")


@dataclass(frozen=True)
class Given:
    requirement: Requirement | None = None
    source: str | None = None
    """A path is from the checkout's root, if it lies in it."""

    def __str__(self) -> str:
        return scrub(self.source or str(self.requirement))


def read_given(text: str, root: Path) -> Given:
    """A bare word is a package's name before it is a folder's, as for pip."""
    text = text.strip().removeprefix("-e ").strip()
    place = text[found.end() :] if (found := _NAMED.match(text)) else text
    if scp := re.fullmatch(r"(?:git\+)?(git@[^:/]+):(.+)", place):
        return Given(source=f"git+ssh://{scp[1]}/{scp[2]}")
    if place.startswith("git+") or (re.match(r"(?:https?|ssh|git)://", place) and not place.endswith(_ARCHIVES)):
        return Given(source=f"git+{place.removeprefix('git+')}")
    if re.match(r"https?://", place):
        raise InvalidInput(f"--with {scrub(text)}: opforge fetches no archive. Download it, and name the file.")
    if "/" in place or place.startswith((".", "~")) or place.endswith(_ARCHIVES):
        path = Path(os.path.abspath(Path(place.removeprefix("file://")).expanduser()))  # noqa: PTH100, to drop `..`
        if path == root:
            raise InvalidInput("--with names the repository itself, which the environment imports anyway.")
        return Given(source=str(path.relative_to(root) if path.is_relative_to(root) else path))
    try:
        requirement = Requirement(re.sub(r"(?<![=<>!~])=(?!=)", "==", text))
    except InvalidRequirement:
        raise InvalidInput(
            f"--with {scrub(text)!r} names no package. Write NAME, NAME==VERSION, git+URL@REV or ./FOLDER."
        ) from None
    requirement.name = canonicalize_name(requirement.name)
    return Given(requirement)
