"""Picks the lines that matter out of a failed step's output, and says what the well-known failures mean."""

import re
from collections.abc import Iterable

_DOCTOR = "Run `opforge doctor` on the repository."
_KNOWN = {
    r"\bTHC?(UNN)?/\w+\.c?u?h|\bTHC(State|udaTensor|udaCheck|udaMalloc|CeilDiv)\b": (
        f"The code uses TH or THC, which torch removed in 1.11. {_DOCTOR}"
    ),
    r"torch\.utils\.ffi": f"The code uses torch.utils.ffi, which torch removed in 1.0. {_DOCTOR}",
    r"DeprecatedTypeProperties.*ScalarType": (
        f"A dispatch macro is given `tensor.type()`. Give it `tensor.scalar_type()`. {_DOCTOR}"
    ),
    r"\bAT_CHECK\b.*(not declared|undefined)": f"AT_CHECK is now TORCH_CHECK. {_DOCTOR}",
    r"should not be included when either TORCH_STABLE_ONLY|(pybind11|Python\.h).*LIMITED_API|Py_LIMITED_API": (
        'The code includes headers that are outside the stable ABI. Set abi = "classic" for this extension.'
    ),
    r"[Uu]nsupported gpu architecture": "This toolchain's compiler does not know the architecture. Use another.",
    r"undefined (symbol|reference)|multiple definition": (
        "A function is defined in no source file, or in two. Check the extension's `sources`."
    ),
    r"dynamic module does not define module export": (
        "The name in PYBIND11_MODULE must be TORCH_EXTENSION_NAME, or the last part of the extension's name."
    ),
    r"fatal error: .*(No such file|file not found)": "A header is missing. Add its folder to `include_dirs`.",
    r"No space left on device": "The disk is full. Free some space, for example with `opforge gc`.",
    r"Killed signal terminated|virtual memory exhausted": "The compiler ran out of memory. Raise OPFORGE_MEMORY.",
    r"CERTIFICATE_VERIFY_FAILED|UnknownIssuer|invalid peer certificate": (
        "A certificate is not trusted. Behind a proxy that re-signs TLS, name its authority with OPFORGE_CA_BUNDLE."
    ),
    r"No matching distribution found for torch==\S+\+": (
        "This build of torch is only on PyTorch's own index. Name that with PIP_EXTRA_INDEX_URL."
    ),
}
_MATTERS = re.compile(
    r"\berror\b ?:|\bfatal\b|undefined (symbol|reference)|^E: |^FAILED \S+::|^ERROR|^\w+Error\b", re.I
)
_NOISE = re.compile(
    r"^== |^\[\d+/\d+\] |Error compiling objects|CalledProcessError|error: Command|ninja: build stopped"
)


def explain(message: str, output: Iterable[str]) -> str:
    """Return `message`, then what it means if that is known, then a few lines of the output."""
    lines = [line for line in output if line.strip() and not _NOISE.search(line)]
    telling = list(dict.fromkeys(line for line in lines if _MATTERS.search(line)))
    text = "\n".join([message, *telling, *lines[-3:]])
    meaning = next((meaning for pattern, meaning in _KNOWN.items() if re.search(pattern, text)), None)
    shown = [re.sub(r"\S*/in/source/", "", line).strip()[:300] for line in telling[:8] or lines[-5:]]
    return "\n".join([f"{message} {meaning}" if meaning else message, *(f"  {line}" for line in shown)])
