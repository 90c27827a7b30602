"""What the wheel of a whole library says of where it came from, and of how it is tested."""

import re
from typing import Annotated, Literal

from pydantic import Field

from opforge.model.terms import Frozen

Short = Annotated[str, Field(max_length=500, pattern=r"^[^\x00-\x1f]*$")]
SWITCH = re.compile(r"(?i)[01]|true|false|on|off|yes|no")
"""A variable's value that can only choose among the library's own ways to build, and that is no secret."""


class Origin(Frozen):
    kind: Literal["index", "git", "sdist", "folder"]
    """Only `index` is a claim that a server has checked: it takes no upload that says so."""
    name: Short
    """The file's or the folder's, or a URL without credentials."""
    digest: str = Field(pattern=r"^[0-9a-f]{40,64}$")
    """The SHA-256 of the archive or of the folder's files, or the commit."""

    def __str__(self) -> str:
        return {
            "index": f"{self.name} from the package index, SHA-256 {self.digest}",
            "git": f"{self.name} at commit {self.digest}",
            "sdist": f"the archive {self.name}, SHA-256 {self.digest}",
            "folder": f"the folder {self.name}, SHA-256 {self.digest}",
        }[self.kind]


class LibraryInfo(Frozen):
    origin: Origin
    variables: dict[Short, Short] = Field(default={}, max_length=100)
    """Those that its build got. Only a switch shows its value."""
    tests: list[Short] = Field(default=[], max_length=200)
    """The files and folders of its suite that are run."""
    left_out: dict[Short, Short] = Field(default={}, max_length=200)
    """The tests that `--skip-test` names, each with the reason."""
    notes: list[Short] = Field(default=[], max_length=100)
    """What may make it compute something else than it did."""


class ReleaseOrder(Frozen):
    """What a server keeps of a request for a release, so that a worker can build it from the stored sdist."""

    name: str
    version: str
    origin: Origin
    variables: dict[str, str]
    suite: list[str]
    suite_with: list[str]
    skip_tests: dict[str, str]

    @property
    def package(self) -> str:
        return f"{self.name}=={self.version}"
