"""The wheel of a release that is pure Python, mended. Nothing is compiled, so it does not pass the pipeline."""

import csv
import io
import zipfile
from dataclasses import dataclass
from datetime import date

from packaging.utils import canonicalize_name

from opforge.base import archives
from opforge.base.archives import Tree
from opforge.library.fetching import as_snapshot
from opforge.library.mending import mended
from opforge.library.metadata import Parts, once_built_in, take_apart
from opforge.project.age.dates import Dates
from opforge.project.age.estimate import estimate

LABEL = "mended"
_WHEEL = b"Wheel-Version: 1.0\nGenerator: opforge\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


@dataclass(frozen=True)
class PureWheel:
    filename: str
    data: bytes
    blockers: list[str]


def mended_wheel(wheel: bytes, released: date | None) -> PureWheel:
    """The same wheel gives the same bytes. Its version gains `+mended`, and it loses its caps on today's stack."""
    files = archives.unzip(wheel, archives.LIBRARY)
    parts = take_apart(files)
    declared = next(data for name, data in files.items() if name.endswith(".dist-info/METADATA")).partition(b"\n\n")[0]
    lines = (x.partition(b":")[2].replace(b"(", b"").replace(b")", b"") for x in declared.splitlines() if _is_needed(x))
    evidence = parts.installed | {"requirements.txt": b"\n".join(line.strip() for line in lines)}
    python = mended(parts.installed, estimate(as_snapshot(evidence), Dates(modified=released), {}, is_library=True))
    stem = f"{canonicalize_name(parts.name).replace('-', '_')}-{parts.version}+{LABEL}"
    dist_info = parts.dist_info | {
        "METADATA": _metadata(parts, python.files),
        "WHEEL": _WHEEL,
        "opforge/python.patch": python.patch,
    }
    tree = python.files | archives.inside(f"{stem}.data", parts.data) | archives.inside(f"{stem}.dist-info", dist_info)
    return PureWheel(f"{stem}-py3-none-any.whl", zipped_wheel(tree, f"{stem}.dist-info/RECORD"), python.blockers)


def _is_needed(line: bytes) -> bool:
    return line.startswith(b"Requires-Dist:") and b"extra" not in line.partition(b";")[2]


def _metadata(parts: Parts, mended_files: Tree) -> bytes:
    lines = ["Metadata-Version: 2.4", f"Name: {parts.name}", f"Version: {parts.version}+{LABEL}"]
    lines += [f"Requires-Dist: {requirement}" for requirement in [*parts.requirements, *once_built_in(mended_files)]]
    return "".join(f"{line}\n" for line in lines).encode() + parts.dist_info["METADATA"]


def zipped_wheel(tree: Tree, record: str) -> bytes:
    rows, packed = io.StringIO(), io.BytesIO()
    for name, data in sorted(tree.items()):
        csv.writer(rows).writerow([name, archives.record_hash(data), len(data)])
    csv.writer(rows).writerow([record, "", ""])
    with zipfile.ZipFile(packed, "w") as archive:
        for name, data in [*sorted(tree.items()), (record, rows.getvalue().encode())]:
            member = zipfile.ZipInfo(name)
            member.external_attr = (0o100755 if data.startswith(b"#!") else 0o100644) << 16
            archive.writestr(member, data)
    return packed.getvalue()
