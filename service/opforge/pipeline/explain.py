"""Picks the lines that matter out of a failed step's output, and says what the well-known failures mean."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from opforge.catalog.recipes import OLD_STANDARD
from opforge.model.builds import LibraryFailure
from opforge.pipeline.library import Library

# A meaning may name the pattern's groups. The first row that matches is taken.
_NO_SPACE = "No space left on device"
_ANY_STEP = {
    _NO_SPACE: "The disk is full. Free some space, for example with `opforge gc`.",
    r"Killed signal terminated|virtual memory exhausted": "The compiler ran out of memory. Raise OPFORGE_MEMORY.",
    r"cannot execute '(cc1\w*|as|collect2)'": (
        "The toolchain has lost its {0}. On the host engine, delete the toolchain's folder in OPFORGE_ENVIRONMENTS, "
        "or in the home's `environments`, and the next build installs it anew."
    ),
    r"CERTIFICATE_VERIFY_FAILED|UnknownIssuer|invalid peer certificate": (
        "A certificate is not trusted. Behind a proxy that re-signs TLS, name its authority with OPFORGE_CA_BUNDLE."
    ),
    r"No matching distribution found for torch==\S+\+": (
        "This build of torch is only on PyTorch's own index. Name that with PIP_EXTRA_INDEX_URL."
    ),
    r"torch\.utils\.ffi": "The code uses torch.utils.ffi, which torch removed in 1.0. `opforge revive` mends that.",
    r"[Uu]nsupported gpu architecture": "This toolchain's compiler does not know the architecture. Use another.",
    r"Unknown option '(-f[\w=-]+)'": 'nvcc does not know the flag {0}. In nvcc_flags, write "-Xcompiler={0}".',
    r"exception handling disabled": "torch reports errors with exceptions. Take -fno-exceptions out of the flags.",
    r"(?:unrecognized command-line option|Unknown option|unknown argument:|unsupported option) '([^']+)'": (
        "The compiler does not know the flag {0}. Take it out of the extension's flags."
    ),
    r"undefined (?:symbol|reference)|multiple definition": (
        "A function is defined in no source file, or in two. Check the extension's `sources`."
    ),
    r"dynamic module does not define module export": (
        "The name in PYBIND11_MODULE must be TORCH_EXTENSION_NAME, or the last part of the extension's name."
    ),
    r"fatal error: .*(?:No such file|file not found)": "A header is missing. Add its folder to `include_dirs`.",
}
_STABLE = {
    r"\bTHC?(?:UNN)?/\w+\.c?u?h|\bTHC(?:State|udaTensor|udaCheck|udaMalloc|CeilDiv)\b": (
        'The code uses TH or THC, which torch removed in 1.11. Set abi = "portable", which has them.'
    ),
    r"should not be included when either TORCH_STABLE_ONLY|(?:pybind11|Python\.h).*LIMITED_API|Py_LIMITED_API": (
        'The code includes headers that are outside the stable ABI. Set abi = "portable" or "classic".'
    ),
}
_CPU = {
    r"fatal error: (cu(?:da|blas|rand)\w*\.h): No such": (
        "It includes {0}, itself or through THC or ATen/cuda, and only GPU targets have that. Name the source in "
        '`gpu_sources`, or the macro that guards the include in `gpu_macros`, or set backend = "gpu".'
    )
}
_CUDA = {
    r"""error.*(?:"(__shfl(?:_up|_down|_xor)?)"|'(shfl|vote)' without '\.sync')""": (
        "Its warp functions have no `_sync`, so they need warps that run in lock step. nvcc can build for those up to "
        "CUDA 12: use the portable ABI, or a torch for CUDA 12."
    )
}

# Each of these names one thing that is missing. A line of the output counts for the first row that it matches.
_CUDA_NAME = r"(?:cuda|cublas|curand|CUBLAS_|CUDA_|__)\w+"
_HIP_LACKS = {
    r"error.*'(__\w+)_of_32_lanes'": "{0} over 32 lanes",
    rf"(?:undeclared identifier|unknown type name|error:|function) '({_CUDA_NAME})'(?! file)": "{0}",
    r"fatal error: '?((?:cuda|cub|cooperative_groups|mma|nv|sm_)[\w/]*\.c?u?h)": "{0}",
    r"(?:invalid (?:in|out)put constraint '\S+' in|invalid instruction.*) (asm)": "{0}",
}
_TH_LACKS = {
    r"""(?:error: (?:unknown type name |identifier )?|undefined symbol: |of function )['"]?(TH[A-Z/][\w/.]*\w)""": "{0}"
}
_TORCH = r"(?:at|torch|c10|caffe2|py|pybind11)\b"
_MACRO = r"(?:(?:AT|TORCH|C10|PYBIND11|cublas|curand|_?Py)_?|CAFFE_|WARP_(?=SHFL|BALLOT))[A-Z]\w+"
_BRIDGE_LACKS = {
    rf"'(?:class |struct )?{_TORCH}.* has no member named '(\w+)'; did you mean '(\w+)'": (
        "{0} (unless that is a misspelling of {1})"
    ),
    r"fatal error: '?((?:ATen|c10|caffe2|torch|pybind11)/[\w/.]*\w)": "{0}",
    r"struct opforge::Converter<(.+?)(?:, void)? ?>'": "{0} as an argument or a result",
    r"struct opforge::InSchema<(.+?) ?>'": "{0} in an operator",
    r"static assertion failed.*opforge's bridge does not offer (?!this type)([^\"\n]+)": "{0}",
    rf"'(\w+)' (?:is not a member of|in namespace) '({_TORCH}[\w:]*)": "{1}::{0}",
    rf"""(?:class|struct|namespace|using) "?{_TORCH}.* has no member (?:named )?['"](\w+)""": "{0}",
    rf"no (?:member|type|template) named '(\w+)' in (?:namespace )?'{_TORCH}": "{0}",
    rf"'({_TORCH}::[\w:]+)' has not been declared": "{0}",
    rf"initializing argument \d+ of '.*?({_TORCH}::[\w:]+)\(": "this form of {0}",
    rf"""no (?:matching function for call to|instance of overloaded function) ['"]({_TORCH}::[\w:]+)""": (
        "this form of {0}"
    ),
    rf"""['"]({_MACRO})['"] (?:was not decl|is undefined)""": "{0}",
}
_PROJECT_LACKS = {r"fatal error: '?([^:']+)(?:: No such file|' file not found)": "{0}"}


@dataclass(frozen=True, eq=False)
class _Lack:
    rows: dict[str, str]
    sentence: str


_IN_HIP = _Lack(_HIP_LACKS, "ROCm has no {} that is known to mean the same. Build this extension for CUDA alone.")
_IN_TH = _Lack(_TH_LACKS, "opforge's TH and THC do not have {}, or not in the headers that this file includes.")
_IN_BRIDGE = _Lack(_BRIDGE_LACKS, "The bridge does not offer {}.")
_IN_PROJECT = _Lack(_PROJECT_LACKS, "No folder has {}. Add what is missing to `include_dirs`.")

_CONTEXT = re.compile(
    r"In instantiation of 'struct opforge::(Converter|InSchema)|note: +initializing argument|implicit declaration of f"
)
_AT_THE_END = re.compile(r"At end of source|/dev/null(?:\(\d+\)|(?::\d+)+)")
_MATTERS = re.compile(
    r"\berror\b ?:|\bfatal\b|undefined (symbol|reference)|multiple definition|^E: |^FAILED \S+::|^ERROR|^\w+Error\b"
    r"|^\S+\.p[xy][dix]:\d+:\d+: |\.so does not import",
    re.IGNORECASE,
)


def explain(message: str, output: Iterable[str]) -> str:
    """Return `message`, then what it means if that is known, then a few lines of the output."""
    lines = [line for line in output if line.strip() and not line.startswith("== ")]
    meaning = next(_meanings(_ANY_STEP, "\n".join([message, *_telling(lines), *lines[-3:]])), None)
    return "\n".join([f"{message} {meaning}" if meaning else message, *(f"  {line}" for line in _shown(lines))])


def met_a_full_disk(output: str) -> bool:
    return _NO_SPACE in output


def explain_library(library: Library, output: list[str]) -> LibraryFailure:
    output = list(_with_file_names(output))
    lines = [*_telling(output), *(line[:2000] for line in output if _CONTEXT.search(line))]
    text = "\n".join(lines)
    tables = [*([_CPU] if library.backend == "cpu" else []), *([_STABLE] if library.abi == "stable" else [])]
    # After one of these, the other errors are its echoes.
    causes = [*_standard(library, text), *(meaning for table in tables for meaning in _meanings(table, text))]
    lacking = {} if causes else _lacking(library, lines)
    reasons = causes[:1] or [lack.sentence.format(_listed(names)) for lack, names in lacking.items()]
    reasons += list(_meanings(_CUDA, text)) if library.abi == "classic" else []
    reasons = reasons or [*_meanings(_ANY_STEP, text), *_joined_flags(library)][:1]
    classic = None
    if library.abi == "portable" and library.backend != "rocm":  # a classic build lacks all the rest too
        is_cythons = "Error compiling Cython file" in "".join(output)
        classic = "needed" if [*lacking] == [_IN_BRIDGE] else None if reasons or is_cythons else "may help"
    reason = " ".join(reasons) or "It does not compile."
    return LibraryFailure.model_validate(
        {"extension": library.name, "reason": reason, "lines": _shown(output), "classic": classic}
    )


def _lacking(library: Library, lines: list[str]) -> dict[_Lack, list[str]]:
    lacks = [_IN_HIP] if library.backend == "rocm" else []
    lacks += {"stable": [], "portable": [_IN_TH, _IN_BRIDGE], "classic": [_IN_TH]}[library.abi]
    found: dict[_Lack, list[str]] = {lack: [] for lack in (*lacks, _IN_PROJECT)}
    for line in lines:
        for lack in found:
            if name := next(_meanings(lack.rows, line), None):
                found[lack].append(name)
                break
    return {lack: list(dict.fromkeys(names)) for lack, names in found.items() if names}


def _listed(names: list[str]) -> str:
    return " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _with_file_names(output: list[str]) -> Iterator[str]:
    """The compile step heads each source's messages with `== NAME`. nvcc names no file for an error at the end."""
    source = None
    for line in output:
        if line.startswith("== "):
            source = line.removeprefix("== ")
        elif source and (nameless := _AT_THE_END.match(line)):
            yield f"{source}, at its end{line[nameless.end() :]}"
        else:
            yield line


def _standard(library: Library, text: str) -> Iterator[str]:
    needs_cxx20 = "C++20 or later" in text
    for key, flags in (("cxx_flags", library.cxx_flags), ("nvcc_flags", library.device_flags)):
        for flag in flags:
            if OLD_STANDARD.match(flag) or (needs_cxx20 and re.match(r"--?std=\w+\+\+1", flag)):
                yield f"Take {flag} out of {key}: this torch needs {library.standard.upper()}, which opforge sets."


def _joined_flags(library: Library) -> Iterator[str]:
    for flag in (*library.c_flags, *library.cxx_flags):
        if re.match(r"-[^D]\S*\s+-", flag):
            yield f"The compiler gets {flag!r} as one flag. Make each an item of its own."


def _meanings(table: dict[str, str], text: str) -> Iterator[str]:
    for pattern, meaning in table.items():
        if match := re.search(pattern, text):
            yield meaning.format(*match.groups())


def _telling(lines: list[str]) -> list[str]:
    return list(dict.fromkeys(line[:2000] for line in lines if _MATTERS.search(line) and "warning" not in line[:200]))


def _shown(lines: list[str]) -> list[str]:
    return [re.sub(r"(?<![^ ])(?:./)?source/", "", line).strip()[:300] for line in _telling(lines)[:8] or lines[-5:]]
