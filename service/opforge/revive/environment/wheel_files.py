"""Reads a wheel where it lies, and writes the wheels that only tell a resolver what a package needs."""

import io
import re
import zipfile
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from email.parser import BytesHeaderParser
from functools import cached_property
from pathlib import Path

from packaging.markers import Marker, UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from opforge.base import archives
from opforge.base.archives import Tree
from opforge.base.errors import InvalidInput
from opforge.project.needs.requirement import read_requirement


@dataclass(frozen=True)
class WheelFile:
    path: Path
    sha256: str

    @property
    def name(self) -> str:
        return canonicalize_name(self.path.name.split("-")[0])

    @property
    def version(self) -> str:
        return self.path.name.split("-")[1]

    @property
    def is_pure(self) -> bool:
        return self.path.name.endswith("-any.whl")

    @cached_property
    def names(self) -> list[str]:
        try:
            with zipfile.ZipFile(self.path) as archive:
                return archive.namelist()
        except zipfile.BadZipFile:
            raise InvalidInput(f"{self.path.name} is no wheel, or is damaged.") from None

    @property
    def modules(self) -> set[str]:
        tops = (re.sub(r"^[^/]+\.data/(?:pure|plat)lib/", "", x) for x in self.names if x.endswith((".py", ".so")))
        return {top for name in tops if (top := re.split(r"[./]", name)[0]).isidentifier()}

    def read(self, pattern: str) -> Tree:
        wanted = [name for name in self.names if re.search(pattern, name)]
        with zipfile.ZipFile(self.path) as archive:
            return {name: archive.read(name) for name in wanted}

    def requirements(self, python_version: str, extras: Collection[str] = ()) -> list[Requirement]:
        metadata = next(iter(self.read(r"^[^/]+\.dist-info/METADATA$").values()), b"")
        lines = BytesHeaderParser().parsebytes(metadata).get_all("Requires-Dist", [])
        return requirements_of(map(str, lines), python_version, extras)


def requirements_of(lines: Iterable[str], python_version: str, extras: Collection[str] = ()) -> list[Requirement]:
    """Those that apply here, without their markers. Old packages wrote some that are no longer valid."""
    found = []
    for need in filter(None, map(read_requirement, lines)):
        with suppress(InvalidRequirement):
            if any(applies(need.marker, python_version, extra) for extra in ("", *extras)):
                found.append(Requirement(need.as_text))
    return found


def applies(marker: Marker | None, python_version: str, extra: str = "") -> bool:
    running = {"python_full_version": python_version, "python_version": ".".join(python_version.split(".")[:2])}
    with suppress(UndefinedComparison, UndefinedEnvironmentName):
        return not marker or marker.evaluate(running | {"extra": extra})
    return True


def write_stub(folder: Path, name: str, version: str, requirements: Iterable[object] = ()) -> str:
    """Return the requirement that makes a resolver take it."""
    stem = f"{name.replace('-', '_')}-{version}"
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    metadata = "\n".join([*lines, *(f"Requires-Dist: {each}" for each in requirements), ""])
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr(f"{stem}.dist-info/METADATA", metadata)
        archive.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
    path = folder / archives.sha256(metadata.encode())[:16] / f"{stem}-py3-none-any.whl"
    if not path.exists():
        path.parent.mkdir()
        path.write_bytes(packed.getvalue())
    return f"{name} @ {path.as_uri()}"
