"""Checks a wheel against its plan by reading its bytes. What the flags promised counts for nothing here."""

import csv
import io
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from auditwheel.architecture import Architecture
from auditwheel.error import AuditwheelError
from auditwheel.libc import Libc
from auditwheel.wheel_abi import analyze_wheel_abi
from elftools.common.exceptions import ELFError
from elftools.elf.dynamic import DynamicSection
from elftools.elf.elffile import ELFFile
from elftools.elf.gnuversions import GNUVerSymSection
from elftools.elf.sections import SymbolTableSection
from packaging.metadata import parse_email
from packaging.version import Version
from torch_abi_audit.demangle import demangle_symbol
from torch_abi_audit.torch_abi import classify_symbol, classify_symbols

from opforge.base import archives
from opforge.base.archives import Tree
from opforge.catalog.toolchains import STABLE_TORCH
from opforge.model.binaries import DeviceCode, by_age, device_code, device_code_units
from opforge.model.builds import LibraryFailure
from opforge.model.evidence import AuditReport, LibraryReport
from opforge.pipeline.library import Library
from opforge.pipeline.plan import PLATFORM, Plan
from opforge.pipeline.render import wheel_contents

_SYSTEM = {"libc.so.6", "libm.so.6", "libdl.so.2", "librt.so.1", "libpthread.so.0", "libgcc_s.so.1", "libgomp.so.1"}
_SYSTEM |= {"libstdc++.so.6", "ld-linux-x86-64.so.2"}
_TORCH = {"libtorch.so", "libtorch_cpu.so", "libc10.so"}
_CLASSIC_TORCH = _TORCH | {"libtorch_python.so", "libtorch_cuda.so", "libc10_cuda.so"}
_PASCAL = "sm_60"
"""Old warp code is made from this PTX, and holds it for later cards."""
_HAS_OPERATORS = "opforge_has_operators"
"""Exported by a portable library that registers operators, which torch.ops.load_library can load."""
_TH_NAME = re.compile(r"TH[A-Z]\w+$")
# Their structures or constants changed with ROCm 6, and torch brings in ROCm 7's runtime.
_CHANGED_IN_HIP_6 = {"hipGetDeviceProperties", "hipChooseDevice", "hipPointerGetAttributes"}


@dataclass(frozen=True)
class _Linkage:
    needed: list[str]
    search_paths: list[str]
    imports: list[str]
    """Demangled. The versioned ones, which are the system's, and the weak ones are left out."""
    exports: list[str]


@dataclass(frozen=True)
class Audit:
    report: AuditReport
    failures: list[LibraryFailure]
    others: list[str]
    """The problems that are no single library's."""


def audit(plan: Plan, revision: int, wheel: bytes) -> Audit:
    contents = archives.unzip(wheel, archives.OUTPUTS)
    others = list(_packaging_problems(plan, revision, contents))
    reports, failures = [], []
    for library in plan.libraries:
        try:
            linkage = _linkage(contents.get(library.path, b""))
        except (ELFError, ValueError):
            others.append(f"{library.path} is missing, or is no x86-64 shared library.")
            continue
        reports.append(report := _describe(library, contents[library.path], linkage))
        if unstable := _off_its_abi(library, report):
            reason = f"It is not on the {library.abi} ABI: it uses {_some(unstable)}."
            failures.append(LibraryFailure(extension=library.name, reason=reason, classic="needed"))
        found = [
            *_code_problems(plan, library, contents[library.path]),
            *_link_problems(plan, library, report, linkage),
        ]
        failures += [LibraryFailure(extension=library.name, reason=f"It {problem}") for problem in found]
    platform = "unknown"
    if len(reports) == len(plan.libraries):
        platform = _platform(plan.filename(revision), wheel)
        glibc = re.fullmatch(r"manylinux_2_(\d+)_x86_64", platform)
        if not glibc or int(glibc[1]) > 28:
            others.append(f"The wheel is tagged {PLATFORM}, but its libraries and symbols make it {platform}.")
    problems = [*others, *(f"{failure.extension}: {failure.reason}" for failure in failures)]
    whole = AuditReport(wheel_sha256=archives.sha256(wheel), platform=platform, libraries=reports, problems=problems)
    return Audit(whole, failures, others)


def _packaging_problems(plan: Plan, revision: int, contents: Tree) -> Iterator[str]:
    dist_info = f"{plan.stem(revision)}.dist-info"
    metadata, _ = parse_email(contents.get(f"{dist_info}/METADATA", b""))
    if (metadata.get("name"), metadata.get("version")) != (plan.sources.recipe.name, plan.version(revision)):
        yield f"The name says {plan.stem(revision)}, but METADATA {metadata.get('name')}-{metadata.get('version')}."
    expected, record = wheel_contents(plan, revision), f"{dist_info}/RECORD"
    made = {record, *(library.path for library in plan.libraries)}
    if changed := sorted(name for name in {*expected, *contents} - made if contents.get(name) != expected.get(name)):
        yield f"These files are not as the recipe has them: {_some(changed)}."
    recorded = {tuple(row[:2]) for row in csv.reader(contents.get(record, b"").decode(errors="replace").splitlines())}
    if recorded != {(name, "" if name == record else archives.record_hash(data)) for name, data in contents.items()}:
        yield "RECORD does not match the files."


def _describe(library: Library, data: bytes, linkage: _Linkage) -> LibraryReport:
    verdict, code = classify_symbols(linkage.imports), device_code(data)
    return LibraryReport(
        path=library.path,
        abi="classic" if verdict.unstable_symbols else "portable" if library.abi == "portable" else "stable",
        lowest_torch=None if verdict.unstable_symbols else verdict.min_torch_version,
        unstable_symbols=sorted(verdict.unstable_symbols),
        needed=linkage.needed,
        native=list(code.native),
        ptx=list(code.ptx),
    )


def _code_problems(plan: Plan, library: Library, data: bytes) -> Iterator[str]:
    has_kernels = any(name.endswith(".cu") for name in library.sources)
    wanted = DeviceCode(plan.target.architectures, plan.target.ptx) if has_kernels else DeviceCode()
    # Each source file is judged alone: one that lacks an architecture fails on that card, whatever the others hold.
    for found in set(device_code_units(data)) or {DeviceCode()}:
        is_in_lock_step = has_kernels and set(found.ptx) == {_PASCAL} and by_age(wanted.ptx[0]) > by_age(_PASCAL)
        if set(found.native) != set(wanted.native) or not (set(found.ptx) == set(wanted.ptx) or is_in_lock_step):
            yield f"holds {_code_words(found)}, but the target {plan.target} needs {_code_words(wanted)}."


def _code_words(code: DeviceCode) -> str:
    return ", ".join([*code.native, *(f"{name} PTX" for name in code.ptx)]) or "no device code"


def _off_its_abi(library: Library, report: LibraryReport) -> list[str]:
    if library.abi == "portable":  # a function that only takes a tensor is the user's own, and has another cure
        return [name for name in report.unstable_symbols if classify_symbol(name.partition("(")[0]) == "unstable"]
    return report.unstable_symbols if library.abi == "stable" else []


def _link_problems(plan: Plan, library: Library, report: LibraryReport, linkage: _Linkage) -> Iterator[str]:
    if linkage.search_paths:
        yield f"has the RPATH {':'.join(linkage.search_paths)}."
    if foreign := sorted(set(linkage.needed) - _SYSTEM - (_CLASSIC_TORCH if library.abi == "classic" else _TORCH)):
        yield f"needs {_some(foreign)}, which users may not have."
    if library.links_torch and "libtorch.so" not in linkage.needed:
        yield "is not linked to libtorch.so."
    if library.abi == "classic":  # only its toolchain has its torch, so the compile step has looked for its symbols
        return
    if library.abi == "portable" and {f"PyInit_{library.stem}", _HAS_OPERATORS}.isdisjoint(linkage.exports):
        yield f"is no Python module {library.stem}. {_module_cure(linkage)}"
    if report.lowest_torch and Version(report.lowest_torch) > Version(STABLE_TORCH):
        yield f"needs torch {report.lowest_torch}, but the wheel claims {STABLE_TORCH}."
    provided = ("Py", "_Py", "hip", "__hip") if library.backend == "rocm" else ("Py", "_Py")
    strangers = [name for name in linkage.imports if library.abi == "portable" or classify_symbol(name) == "other"]
    if of_th := [name for name in strangers if _TH_NAME.match(name)]:  # C may call what nothing declares
        names = ", ".join(of_th)
        yield f"uses {names}, which opforge's TH and THC do not have, or not in the headers that are included."
    if loose := [name for name in strangers if not name.startswith((*provided, *of_th))]:
        yield f"uses {_some(loose)}, which nothing defines. Is a source file missing from the recipe?"
    old_hip = library.backend == "rocm" and Version(plan.toolchain.compiler_version or "0") < Version("6")
    if old_hip and (changed := sorted(_CHANGED_IN_HIP_6.intersection(linkage.imports))):
        yield f"calls {_some(changed)}, whose ABI differs in the ROCm that torch uses."


def _module_cure(linkage: _Linkage) -> str:
    if others := [name.removeprefix("PyInit_") for name in linkage.exports if name.startswith("PyInit_")]:
        return f"Its sources call it {_some(others)}. End the extension's name with that."
    return (
        "No source has PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) or registers an operator. "
        "Is a source file missing from the recipe?"
    )


def _linkage(data: bytes) -> _Linkage:
    elf = ELFFile(io.BytesIO(data))
    dynamic, symbols, versions = (elf.get_section_by_name(name) for name in (".dynamic", ".dynsym", ".gnu.version"))
    if elf["e_machine"] != "EM_X86_64" or not (
        isinstance(dynamic, DynamicSection) and isinstance(symbols, SymbolTableSection)
    ):
        raise ValueError("not a shared library")

    def versioned(index: int) -> bool:
        return isinstance(versions, GNUVerSymSection) and isinstance(versions.get_symbol(index)["ndx"], int)

    tags = [vars(tag) for tag in dynamic.iter_tags()]
    return _Linkage(
        needed=[tag["needed"] for tag in tags if "needed" in tag],
        search_paths=[tag[kind] for tag in tags for kind in ("rpath", "runpath") if kind in tag],
        imports=[
            demangle_symbol(symbol.name)
            for index, symbol in enumerate(symbols.iter_symbols())
            if symbol["st_shndx"] == "SHN_UNDEF" and symbol["st_info"]["bind"] == "STB_GLOBAL" and not versioned(index)
        ],
        exports=[symbol.name for symbol in symbols.iter_symbols() if symbol["st_shndx"] != "SHN_UNDEF"],
    )


def _platform(filename: str, wheel: bytes) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, filename)
        path.write_bytes(wheel)
        try:
            found = analyze_wheel_abi(
                Libc.GLIBC,
                Architecture.x86_64,
                path,
                frozenset({*_CLASSIC_TORCH, "libgomp.so.1"}),  # which torch brings too
                disable_isa_ext_check=False,
                allow_graft=False,
            )
        except (AuditwheelError, ValueError, RuntimeError) as error:
            return f"unreadable ({error})"
    return str(found.overall_policy.name)


def _some(names: list[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
