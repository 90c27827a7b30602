"""Takes a library's own wheel apart. It keeps all that it says of itself, but for its limits on today's stack."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from email.parser import HeaderParser

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from opforge.base import archives
from opforge.base.archives import Tree
from opforge.base.errors import InvalidInput
from opforge.catalog.sources import is_licence
from opforge.project.needs.requirement import read_requirement

_MENDED_FOR = {"torch", "torchvision", "torchaudio", "numpy", "pillow"}
"""Its Python has been mended for today's releases of these, and a cap would have pip replace the user's."""
_OURS = re.compile(r"(?im)^(?:Metadata-Version|Name|Version|Requires-(?:Python|Dist)):.*\n(?:[ \t].*\n)*")
_MADE_ANEW = {"WHEEL", "RECORD", "RECORD.jws", "RECORD.p7s"}


@dataclass(frozen=True)
class Parts:
    name: str
    version: str
    requirements: list[Requirement]
    installed: Tree
    dist_info: Tree
    """Its METADATA lacks the fields above, and Requires-Python."""
    data: Tree


def take_apart(wheel: Tree) -> Parts:
    stems = [name.removesuffix(".dist-info/METADATA") for name in wheel if re.fullmatch(r"[^/]+-info/METADATA", name)]
    if len(stems) != 1:
        raise InvalidInput("The library's own wheel does not have one METADATA, so pip could not install it either.")
    info, data = (archives.under(f"{stems[0]}.{kind}", wheel) for kind in ("dist-info", "data"))
    head, _, description = info["METADATA"].decode(errors="replace").replace("\r\n", "\n").partition("\n\n")
    fields = HeaderParser().parsestr(head)
    try:
        version = Version(str(fields["Version"])).public
        requirements = [_without_caps(_as_meant(x)) for x in fields.get_all("Requires-Dist", [])]
    except (InvalidRequirement, ValueError) as error:
        raise InvalidInput(f"The library's METADATA is not valid: {str(error).splitlines()[0]}.") from None
    if fields["Name"] in (None, "UNKNOWN"):
        raise InvalidInput("The library's build gives it no name. It may need a plug-in that the toolchain lacks.")
    installed = {
        name: x for name, x in wheel.items() if not name.startswith((f"{stems[0]}.dist-info/", f"{stems[0]}.data/"))
    }
    installed |= archives.under("purelib", data) | archives.under("platlib", data)
    rest = _OURS.sub("", head.rstrip("\n") + "\n") + (f"\n{description}" if description else "")
    dist_info = {name: x for name, x in info.items() if name not in _MADE_ANEW} | {"METADATA": rest.encode()}
    outside = {name: x for name, x in data.items() if not name.startswith(("purelib/", "platlib/"))}
    return Parts(str(fields["Name"]), version, requirements, installed, dist_info, outside)


def with_licences(dist_info: Tree, compiled: Tree, files: Tree) -> Tree:
    """Add those beside and above the sources that were compiled, as a library's own wheel often leaves them out."""
    folders = {folder for name in compiled for folder in _folders_above(name)}
    found = (name for name in sorted(files) if posixpath.dirname(name) in folders and is_licence(name))
    more = {name: files[name] for name in found if f"licenses/{name}" not in dist_info}
    fields = "".join(f"License-File: {name}\n" for name in more).encode()
    return dist_info | archives.inside("licenses", more) | {"METADATA": fields + dist_info["METADATA"]}


def once_built_in(installed: Tree) -> list[Requirement]:
    """What it imports and never had to declare, as every Python came with it."""
    code = (data for name, data in installed.items() if name.endswith(".py"))
    imported = {
        name for data in code for name in re.findall(rb"(?m)^[ \t]*(?:from|import) (pkg_resources|distutils)\b", data)
    }
    return [Requirement("setuptools<81" if b"pkg_resources" in imported else "setuptools")] if imported else []


def is_for_an_extra(requirement: Requirement) -> bool:
    return bool(re.search(r"\bextra\b", str(requirement.marker)))


def _folders_above(name: str) -> Iterator[str]:
    while name:
        yield (name := posixpath.dirname(name))


def _as_meant(line: str) -> Requirement:
    """pip once took `torch>=1.8.*` and the like."""
    try:
        return Requirement(line)
    except InvalidRequirement:
        if not (need := read_requirement(line)):
            raise
    return Requirement(f"{need.as_text}; {need.marker}" if need.marker else need.as_text)


def _without_caps(requirement: Requirement) -> Requirement:
    if canonicalize_name(requirement.name) in _MENDED_FOR:
        floors = (x.version.removesuffix(".*") for x in requirement.specifier if x.operator in (">=", ">", "==", "~="))
        requirement.specifier = SpecifierSet(",".join(f">={Version(version).public}" for version in floors))
        requirement.url = None
    return requirement
