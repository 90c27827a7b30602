"""Compiles a plan's extensions with torch's cpp_extension, and zips the wheel. Runs inside a toolchain.

usage: compile.py IN OUT

IN holds `plan.json`, the native `source/`, and in `wheel/` all the rest of the wheel. A library that is there already
is not compiled again. Neither the time, the folders nor a visible GPU has any effect on the bytes that come out.
"""

import importlib.metadata
import json
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from wheel.wheelfile import WheelFile

PREFIX = Path(sys.prefix)
TRIPLE = "x86_64-conda-linux-gnu"
GCC = next((PREFIX / "lib/gcc" / TRIPLE).glob("[0-9]*"))
CUDA = PREFIX / "targets/x86_64-linux"


def configure(backend: str, source: Path) -> list[str]:
    """Point cpp_extension at the compilers, and return the device compiler's flags for this machine's paths."""
    from torch.utils import cpp_extension

    compiler = str(PREFIX / f"bin/{TRIPLE}-g++")
    os.environ.update(CC=compiler, CXX=compiler, LDSHARED=f"{compiler} -shared", LDCXXSHARED=f"{compiler} -shared")
    os.environ.update(CFLAGS="-O2", CXXFLAGS="-O2")
    if backend == "cuda":
        cpp_extension.CUDA_HOME = str(PREFIX)
        os.environ["PYTORCH_NVCC"] = shlex.join(["sh", str(Path(__file__).with_name("nvcc.sh")), str(source)])
        return [word for flag in path_maps(source) for word in ("-Xcompiler", flag)]
    if backend == "rocm":
        # cpp_extension asks torch whether to use HIP, and the toolchain's torch is a CPU build.
        vars(cpp_extension)["IS_HIP_EXTENSION"] = True
        hipcc = os.environ.get("HIPCC") or shutil.which("hipcc") or "/opt/rocm/bin/hipcc"
        os.environ["PYTORCH_NVCC"] = shlex.quote(hipcc)
        # The host half must see the same old glibc and libstdc++ as the linker, not the system's.
        headers = [GCC / "include/c++", GCC / "include/c++" / TRIPLE]
        sysroot = [f"--sysroot={PREFIX / TRIPLE / 'sysroot'}", "-idirafter", "/usr/include"]
        return [*sysroot, "-fuse-cuid=none", *(f"-stdlib++-isystem{folder}" for folder in headers), *path_maps(source)]
    return []


def path_maps(source: Path) -> list[str]:
    prefixes = dict.fromkeys([PREFIX, PREFIX.resolve()])  # g++ follows links in some paths and not in others
    return [f"-ffile-prefix-map={source}/=", *(f"-ffile-prefix-map={prefix}=/opt/env" for prefix in prefixes)]


def build(spec: dict[str, Any], source: Path, work: Path) -> Path:
    import setuptools  # here, as these take seconds to import, and often every library is there already
    from torch.utils import cpp_extension

    backend = spec["backend"]
    device_flags = configure(backend, source)
    exports = work / "exports.map"
    exports.write_text("{ global: PyInit_*; local: *; };")
    include_dirs = [source / folder for folder in spec["include_dirs"]]
    cxx_flags = [*spec["cxx_flags"], *path_maps(source)]
    if backend == "cuda":
        include_dirs += [CUDA / "include", *CUDA.glob("include/cccl")]
        if spec["abi"] == "classic":  # ATen's CUDA headers need those of cuBLAS and cuSPARSE, which pip's torch brings
            include_dirs += sorted(Path(sysconfig.get_path("purelib")).glob("nvidia/*/include"))
    elif backend == "rocm":
        cxx_flags += ["-idirafter", "/usr/include", "-idirafter", "/opt/rocm/include"]
    # conda's own specs would write the prefix into the library as its RPATH.
    link_flags = [*spec["link_flags"], f"-Wl,--version-script={exports}", f"-specs={GCC / 'builtin.specs'}"]
    extension = cpp_extension.CppExtension(  # type: ignore[no-untyped-call]
        spec["name"],
        spec["sources"],
        include_dirs=[str(folder) for folder in include_dirs],
        define_macros=[tuple(macro) for macro in spec["macros"]],
        library_dirs=[str(CUDA / "lib")] if backend == "cuda" else [],
        extra_compile_args={"cxx": cxx_flags, "nvcc": [*spec["device_flags"], *device_flags]},
        extra_link_args=link_flags,
        py_limited_api=spec["abi"] == "stable",
    )
    folder = work / spec["name"]
    setuptools.setup(
        name="extension",
        packages=[],
        ext_modules=[extension],
        cmdclass={"build_ext": cpp_extension.BuildExtension},
        script_args=["--quiet", "build_ext", f"--build-temp={folder}/objects", f"--build-lib={folder}/lib"],
    )
    return next(Path(folder, "lib").rglob("*.so"))


def installed_packages() -> list[str]:
    conda = sorted(path.stem for path in PREFIX.glob("conda-meta/*.json"))
    distributions = importlib.metadata.distributions()
    pip = sorted(f"{d.name}=={d.version}" for d in distributions if (d.read_text("INSTALLER") or "").strip() == "pip")
    query = [
        "dpkg-query",
        "--show",
        "--showformat=${Package}=${Version}\n",
        "hipcc",
        "libamdhip*",
        "libroc*",
        "clang-*",
    ]
    apt = subprocess.run(query, capture_output=True, text=True).stdout.split() if shutil.which("hipcc") else []
    return conda + pip + [line for line in apt if not line.endswith("=")]


def main(inputs: Path, outputs: Path) -> None:
    plan = json.loads((inputs / "plan.json").read_text())
    os.environ["SOURCE_DATE_EPOCH"] = "315532800"
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        contents = shutil.copytree(inputs / "wheel", work / "wheel")
        os.chdir(inputs / "source")
        for spec in plan["libraries"]:
            library = contents / spec["path"]
            print(f"{'Reusing' if library.exists() else 'Compiling'} {spec['path']}", flush=True)
            if not library.exists():
                library.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(build(spec, inputs / "source", work), library)
        for path in contents.rglob("*"):
            path.chmod(0o755 if path.is_dir() or path.suffix == ".so" else 0o644)
        with WheelFile(work / plan["filename"], "w") as wheel:
            wheel.write_files(str(contents))
        shutil.copyfile(work / plan["filename"], outputs / plan["filename"])
    (outputs / "packages.txt").write_text("".join(f"{name}\n" for name in installed_packages()))


if __name__ == "__main__":
    main(*(Path(argument).absolute() for argument in sys.argv[1:]))
