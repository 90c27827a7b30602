"""The command lines that compile and link in this toolchain. They run in a folder that compile.py lays out."""

import hashlib
import importlib.util
import os
import shutil
import sys
import sysconfig
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

Library = dict[str, Any]
Unit = dict[str, Any]

PREFIX = Path(sys.prefix)
TRIPLE = "x86_64-conda-linux-gnu"
TOOL = f"{PREFIX}/bin/{TRIPLE}-"
GCC = next((PREFIX / "lib/gcc" / TRIPLE).glob("[0-9]*"))
CUDA = PREFIX / "targets/x86_64-linux"
SITE = Path(sysconfig.get_path("purelib"))
OWN_TORCH = Path("torch")
"""There only in a build for the user's own torch: `include/`, `cuda/` and `symbols`."""
STAND_INS = Path("stand-ins")
"""Empty libraries under the names of that torch's. The linker needs no more to make a library ask for them."""
_CORE_LIBRARIES = ["c10", "torch", "torch_cpu"]
CLASSIC_LIBRARIES = [*_CORE_LIBRARIES, "torch_python"]
_API = "torch/csrc/api/include"


@dataclass(frozen=True)
class Torch:
    include_dirs: list[Path]
    cuda_include_dirs: list[Path]
    """Of cuBLAS and its kin, which pip's torch brings."""
    library_dirs: list[Path]
    libraries: list[str]


def package_folder(name: str) -> Path:
    spec = importlib.util.find_spec(name)
    assert spec and spec.origin, f"this toolchain has no {name}"
    return Path(spec.origin).parent


@cache
def torch_for(abi: str) -> Torch:
    """Where torch's headers and libraries are, and which of them to link. Importing torch takes seconds."""
    if OWN_TORCH.exists():
        folders = [OWN_TORCH / "include", OWN_TORCH / "include" / _API]
        return Torch(folders, [OWN_TORCH / "cuda"], [STAND_INS], CLASSIC_LIBRARIES)
    own = package_folder("torch")
    if abi == "portable":
        return Torch([], [], [own / "lib"], [])
    if abi == "stable":  # conda keeps torch's own headers with those of its other packages
        roots = [*([PREFIX / "include"] if (PREFIX / "include/torch").exists() else []), own / "include"]
        return Torch([*roots, *(root / _API for root in roots)], [], [own / "lib"], _CORE_LIBRARIES)
    from torch.utils import cpp_extension

    found = cpp_extension.CppExtension("any", [])  # type: ignore[no-untyped-call]
    cuda = sorted(SITE.glob("nvidia/*/include"))
    return Torch(found.include_dirs, cuda, [*found.library_dirs, own / "lib"], found.libraries)


def compile_commands(library: Library, unit: Unit, output: str) -> list[list[str]]:
    source, language = unit["source"], unit["language"]
    flags = [*unit["flags"], *_includes(library)]
    if language == "device":
        return [(_nvcc if library["backend"] == "cuda" else _hipcc)(source, flags, output)]
    commands = []
    if language == "cython":
        language, generated = "c++" if "--cplus" in library["cython_flags"] else "c", f"{unit['key']}.generated"
        includes = [flag for flag in unit["flags"] if flag.startswith("-Isource/")]
        cython = [sys.executable, "-m", "cython", "--module-name", library["name"], *library["cython_flags"], *includes]
        commands.append([*cython, "-Isource", source, "-o", generated])
        source, flags = generated, [f"-I{Path(source).parent}", "-fwrapv", *flags]
    compiler = [TOOL + ("gcc" if language == "c" else "g++"), "-O2", "-fPIC", "-fmax-errors=1000", *_path_maps()]
    if library["backend"] == "rocm":
        flags += ["-idirafter", "/usr/include", "-idirafter", "/opt/rocm/include"]
    return [*commands, [*compiler, *flags, "-x", language, "-c", source, "-o", output]]


def link_command(library: Library, objects: list[str], output: str) -> list[str]:
    torch = torch_for(library["abi"])
    folders = [*([CUDA / "lib"] if library["backend"] == "cuda" else []), *torch.library_dirs, PREFIX / "lib"]
    needed = [f"-l{name}" for name in torch.libraries]
    if library["abi"] == "stable":  # torch exports its own copy of some of C++20's library, which is not stable
        needed.insert(0, "-l:libstdc++.a")
    # conda's own specs would write the prefix into the library as its RPATH.
    command = [TOOL + "g++", "-shared", f"-specs={GCC / 'builtin.specs'}", "-Wl,--version-script=exports.map"]
    command += [*objects, *(["state.ld"] if library["abi"] != "stable" else []), *(f"-L{name}" for name in folders)]
    return [*command, *needed, *library["link_flags"], "-o", output]


def _includes(library: Library) -> list[str]:
    torch, for_cuda = torch_for(library["abi"]), library["backend"] == "cuda"
    folders = [CUDA / "include", *CUDA.glob("include/cccl"), *torch.cuda_include_dirs] if for_cuda else []
    folders += torch.include_dirs
    folders += [Path(sysconfig.get_path("include")), *package_folder("numpy").glob("*core/include")]
    return [f"-I{folder}" for folder in folders]


def _path_maps() -> list[str]:
    prefixes = dict.fromkeys([PREFIX, PREFIX.resolve()])  # g++ follows links in some paths and not in others
    maps = [f"{Path.cwd()}/=", "source/=", "./source/=", *(f"{prefix}=/opt/env" for prefix in prefixes)]
    return [f"-ffile-prefix-map={each}" for each in maps]


def _nvcc(source: str, flags: list[str], output: str) -> list[str]:
    host = [word for flag in ["-fPIC", *_path_maps()] for word in ("-Xcompiler", flag)]
    host += [] if any(flag.startswith(("-ccbin", "--compiler-bindir")) for flag in flags) else ["-ccbin", TOOL + "g++"]
    # nvcc puts a hash of the source's real path, and its own process id, into the names of file-local symbols. So it
    # is given /dev/null with the source included ahead of it, and the source's name as its seed.
    return [
        "nvcc",
        *host,
        *("-Xcudafe", "--error_limit=1000"),
        *flags,
        f"--frandom-seed={source}",
        "-include",
        source,
        "-x",
        "cu",
        "-c",
        os.devnull,
        "-o",
        output,
    ]


def hip_compiler() -> str:
    return os.environ.get("HIPCC") or shutil.which("hipcc") or "/opt/rocm/bin/hipcc"


def _hipcc(source: str, flags: list[str], output: str) -> list[str]:
    hipcc = hip_compiler()
    # The host half must see the same old glibc and libstdc++ as the linker, not the system's.
    host = [f"--sysroot={PREFIX / TRIPLE / 'sysroot'}", "-idirafter", "/usr/include", "-fPIC", *_path_maps()]
    host += [f"-stdlib++-isystem{folder}" for folder in (GCC / "include/c++", GCC / "include/c++" / TRIPLE)]
    if Path(hipcc).resolve() == Path("/usr/bin/hipcc"):  # Debian's newer clang would look for HIP under that sysroot
        host.append("--hip-path=/usr")
    # Each unit defines a symbol named after its id, which clang would make from the source's real path.
    unit = hashlib.sha256(os.fsencode(source)).hexdigest()[:16]
    return [hipcc, *host, f"-cuid={unit}", "-fno-gpu-rdc", "-ferror-limit=1000", *flags, "-c", source, "-o", output]
