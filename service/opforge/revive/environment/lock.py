"""`opforge-lock.toml`: the packages of the environment, each with its version, its hashes and the reason for it."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import tomlkit
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version
from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, field_validator

from opforge.catalog.descriptors import Descriptor, parse_toml, validate
from opforge.mend.source import Source
from opforge.model.evidence import Sha256

LOCK_FILE = "opforge-lock.toml"
_HEADING = """# The packages of `opforge revive . --env`. Commit this, and the next person gets the same.
# It is yours to edit: change a version, add a table with only a version, or delete a table.
# Delete the file to choose anew.

"""
Role = Literal["given", "kept", "newest", "indirect"]
"""The user's choice; a release that opforge holds; the newest of what the work needs; what those need."""


def _version(text: str) -> str:
    try:
        return str(Version(text.strip().removeprefix("==")))
    except InvalidVersion:
        raise ValueError(f'{text!r} is no version. Write one release, such as "1.4.0"') from None


def _in_quotes(value: Any) -> Any:
    if isinstance(value, int | float):
        raise ValueError("write it in quotes, as 1.10 would be read as 1.1")
    return value


def _inside(path: str) -> str:
    if path.startswith("/") or ".." in path.split("/"):
        raise ValueError("it leads outside")
    return path


class Wheel(Descriptor):
    name: str = Field(pattern=r"^[\w.+!]+-[\w.+!]+-[\w.+-]+\.whl$")
    sha256: Sha256
    cards: tuple[str, ...] | None = None
    """The architectures that it was built for, if the package has GPU code."""
    torch: str | None = None
    """The only one that it serves, if it is a classic build."""


class Edit(Descriptor):
    """A change that a failed run led to, in a file of the package."""

    model_config: ClassVar = ConfigDict(frozen=True, extra="forbid", str_strip_whitespace=False)

    file: Annotated[str, AfterValidator(_inside)]
    line: int
    was: str
    now: str


class Package(Descriptor):
    version: Annotated[str, BeforeValidator(_in_quotes), AfterValidator(_version)]
    reason: str = ""
    role: Role = "given"
    extras: tuple[str, ...] = ()
    asked: str = ""
    """What the project or `--with` said when it was chosen."""
    source: str | None = None
    """A git URL with its commit, or a path. None for the index."""
    made: Literal["built", "mended"] | None = None
    source_sha256: str | None = None
    """Of what opforge made its wheels from. For git, the commit."""
    wheels: tuple[Wheel, ...] = ()
    edits: tuple[Edit, ...] = ()

    @property
    def is_edited(self) -> bool:
        """Whether its version or its commit is no longer that of its wheels."""
        if self.source and self.source.startswith("git+") and str(self.source_sha256) not in self.source:
            return True
        versions = (Version(wheel.name.split("-")[1]).public for wheel in self.wheels)
        return Version(Version(self.version).public) not in map(Version, versions)


class Lock(Descriptor):
    chosen: tuple[str, ...] = ()
    """The names that opforge has written. One whose table is gone was taken out by hand, and stays out."""
    on_path: tuple[Annotated[str, AfterValidator(_inside)], ...] = ()
    """Folders of the checkout that its programs import from."""
    from_python: dict[str, str] = {}  # noqa: RUF012
    """What the Python under the environment had to give."""
    left_out: dict[str, str] = {}  # noqa: RUF012
    packages: dict[str, Package] = {}  # noqa: RUF012

    @field_validator("packages")
    @classmethod
    def _as_typed(cls, packages: dict[str, Package]) -> dict[str, Package]:
        return {canonicalize_name(name, validate=True): package for name, package in sorted(packages.items())}

    @property
    def taken_out(self) -> set[str]:
        return set(self.chosen) - self.packages.keys()


def read_lock(data: bytes | None, root: Path) -> Lock:
    path = root / LOCK_FILE
    return validate(Lock, parse_toml(data, path), path) if data else Lock()


def as_toml(lock: Lock, earlier: bytes | None) -> bytes:
    """What has not changed stays as the user wrote it."""
    document = tomlkit.parse(Source.decode(LOCK_FILE, earlier).text if earlier else _HEADING)
    _update(document, lock.model_dump(mode="json", exclude_defaults=True))
    return tomlkit.dumps(document).encode(errors="replace")


def _update(table: Any, values: dict[str, Any]) -> None:
    for key in [key for key in table if key not in values]:
        del table[key]
    for key, value in values.items():
        if isinstance(value, dict):
            if key not in table:
                table[key] = tomlkit.table(is_super_table=key == "packages")
            _update(table[key], value)
        elif table.get(key) != value:
            table[key] = _rows(value) if isinstance(value, list) else value


def _rows(values: Any) -> Any:
    rows = tomlkit.array().multiline(True)
    rows.extend(values)
    return rows
