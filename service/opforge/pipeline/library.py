"""An extension as it is for one target: its sources, and every flag that does not depend on a machine's paths."""

from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Literal

from packaging.version import Version

from opforge.base.archives import Tree
from opforge.catalog.recipes import Extension
from opforge.catalog.targets import Target
from opforge.catalog.toolchains import CYTHON_PYTHON, STABLE_PYTHON, STABLE_TORCH, Toolchain
from opforge.model.terms import Abi, Backend
from opforge.pipeline import ffi

# As torch's cpp_extension has them: c10::Half brings its own operators.
_NVCC = [f"-D__CUDA_NO_{name}__" for name in ("HALF_OPERATORS", "HALF_CONVERSIONS", "BFLOAT16_CONVERSIONS")]
_NVCC += ["-D__CUDA_NO_HALF2_OPERATORS__", "--expt-relaxed-constexpr", "-Wno-deprecated-gpu-targets"]
_HIPCC = ["-DCUDA_HAS_FP16=1", "-D__HIP_NO_HALF_OPERATORS__=1", "-D__HIP_NO_HALF_CONVERSIONS__=1"]
_HIPCC += ["-DHIP_ENABLE_WARP_SYNC_BUILTINS=1"]
# The calls that the bridge's streams.cpp stands in front of.
_KEPT_IN_ORDER = ["cudaLaunchKernel", "__cudaLaunchKernel", "cudaMemcpy", "cudaMemcpyAsync", "cudaMemcpyToSymbol"]
_KEPT_IN_ORDER += ["cudaMemset", "cudaMemsetAsync"]


@dataclass(frozen=True)
class FileOptions:
    """What one source has beyond the others."""

    language: Literal["c", "c++", "cuda"] | None = None
    include_dirs: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()


@dataclass(frozen=True)
class Library:
    name: str
    path: str
    backend: Backend
    abi: Abi
    serves_cpu: bool
    sources: tuple[str, ...]
    include_dirs: tuple[str, ...]
    macros: list[tuple[str, str]]
    standard: str
    """The C++ standard, unless a flag names another."""
    c_flags: list[str]
    cxx_flags: list[str]
    device_flags: list[str]
    cython_flags: list[str]
    files: dict[str, FileOptions]
    link_flags: list[str]
    binding: str
    """For a module of torch.utils.ffi, the C++ that opforge wrote."""
    written_for: str | None = None
    """The torch whose meaning its sources get. None for today's."""

    @property
    def stem(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def is_cython(self) -> bool:
        return any(name.endswith(".pyx") for name in self.sources)

    @property
    def uses_bridge(self) -> bool:
        return self.abi == "portable" and not self.is_cython

    @property
    def links_torch(self) -> bool:
        return "-ltorch" in self.link_flags

    @property
    def loads_without_gpu(self) -> bool:
        """Whether the torch of CPU parity can load it. The others need a CUDA shim or a HIP runtime from torch."""
        return self.backend == "cpu" or (self.backend == "cuda" and self.abi != "stable")

    @property
    def python_files(self) -> Tree:
        return {str(PurePosixPath(self.path).with_name("__init__.py")): ffi.package(self.stem)} if self.binding else {}


def describe_library(extension: Extension, files: Tree, target: Target, toolchain: Toolchain) -> Library:
    backend: Backend = "cpu" if extension.backend == "cpu" else target.backend
    gpu, classic = backend != "cpu", extension.abi == "classic"
    sources = (*extension.sources, *extension.gpu_sources) if gpu else extension.sources
    headers = (*extension.ffi_headers, *extension.gpu_ffi_headers) if gpu else extension.ffi_headers
    suffix = f"cpython-{str(toolchain.python).replace('.', '')}-x86_64-linux-gnu" if classic else "abi3"
    needs_cxx20 = toolchain.torch and Version(toolchain.torch).release >= (2, 12)
    is_cxx = any(name.endswith(".c") and file.language == "c++" for name, file in extension.files.items())
    return Library(
        name=extension.module,
        path=extension.module.replace(".", "/") + (".so" if extension.plain_file else f".{suffix}.so"),
        backend=backend,
        abi=extension.abi,
        serves_cpu=extension.backend != "gpu",
        sources=tuple(name for name in dict.fromkeys(sources) if gpu or not extension.is_gpu_code(name)),
        include_dirs=extension.include_dirs,
        macros=_macros(extension, backend),
        standard="c++20" if needs_cxx20 else "c++17",
        c_flags=["-DNDEBUG", *extension.c_flags],
        cxx_flags=["-DNDEBUG", *extension.cxx_flags],
        device_flags=_device_flags(extension, target) if gpu else [],
        cython_flags=list(extension.cython_flags),
        files={name: FileOptions(**dict(file)) for name, file in extension.files.items()},
        link_flags=_link_flags(extension, backend),
        binding=ffi.binding({name: files[name] for name in headers}, is_cxx) if extension.is_ffi else "",
        written_for=extension.written_for.torch if extension.abi != "stable" else None,
    )


def base_macros(abi: Abi, backend: Backend, python: str = STABLE_PYTHON) -> list[tuple[str, str]]:
    """Those that owe nothing to the recipe."""
    macros = [("TORCH_API_INCLUDE_EXTENSION_H", "1")]
    if abi == "stable":
        macros += [("TORCH_TARGET_VERSION", f"0x{_hexadecimal(STABLE_TORCH)}000000000000")]
    if abi != "classic":
        macros += [("Py_LIMITED_API", f"0x{_hexadecimal(python)}0000")]
    if backend != "cpu":
        macros += [("USE_CUDA", "1")]
    if backend == "rocm":
        macros += [("USE_ROCM", "1"), ("__HIP_PLATFORM_AMD__", "1"), ("HIPBLAS_V2", "1")]
    return macros


def _hexadecimal(version: str) -> str:
    return "".join(f"{part:02X}" for part in Version(version).release)


def _macros(extension: Extension, backend: Backend) -> list[tuple[str, str]]:
    cython = any(name.endswith(".pyx") for name in extension.sources)
    macros = base_macros(extension.abi, backend, CYTHON_PYTHON if cython else STABLE_PYTHON)
    macros += [("TORCH_EXTENSION_NAME", extension.module.rpartition(".")[2])]
    for macro in (*extension.macros, *(extension.gpu_macros if backend != "cpu" else ())):
        name, is_given, value = macro.partition("=")
        macros.append((name, value if is_given else "1"))
    return macros


def _device_flags(extension: Extension, target: Target) -> list[str]:
    if target.backend == "rocm":
        architectures = [f"--offload-arch={name}" for name in target.architectures]
        return ["-x", "hip", *_HIPCC, *architectures, *extension.hipcc_flags]
    flags = [f"-gencode=arch=compute_{name[3:]},code={name}" for name in target.architectures]
    flags += [f"-gencode=arch=compute_{name[3:]},code=compute_{name[3:]}" for name in target.ptx]
    return [*flags, *_NVCC, *extension.nvcc_flags]


def _link_flags(extension: Extension, backend: Backend) -> list[str]:
    # libstdc++ is linked in and hidden, as manylinux_2_28's is older than the compiler's.
    flags = ["-s", "-static-libstdc++", "-Wl,--gc-sections"]
    # On the user's machine, libtorch is what brings in the CUDA shim or the HIP runtime. The bridge needs no shim.
    if extension.abi != "portable" or backend == "rocm":
        flags += ["-Wl,--no-as-needed", "-ltorch"]
    flags += ["-Wl,--as-needed", "-lgomp"]
    if backend == "cuda":
        flags += [*(["-lc10_cuda", "-ltorch_cuda"] if extension.abi == "classic" else []), "-lcudart_static", "-lrt"]
    if backend == "cuda" and extension.abi == "portable" and not any(x.endswith(".pyx") for x in extension.sources):
        flags += [f"-Wl,--wrap={name}" for name in _KEPT_IN_ORDER]
    return [*flags, "-ldl", "-lpthread"]
