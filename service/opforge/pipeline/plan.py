"""A plan: all that decides a wheel's bytes. Making one is pure, and refuses what cannot be built."""

import json
from dataclasses import asdict, dataclass
from functools import cache, cached_property
from typing import Literal

from opforge import archives
from opforge.archives import Tree
from opforge.catalog.descriptors import Backend
from opforge.catalog.load import Catalog
from opforge.catalog.recipes import Extension
from opforge.catalog.sources import Sources
from opforge.catalog.targets import Target
from opforge.catalog.toolchains import STABLE_PYTHON, STABLE_TORCH, Toolchain, classic_toolchain, stable_toolchain
from opforge.engines.base import SCRIPTS
from opforge.errors import InvalidInput

PLATFORM = "manylinux_2_28_x86_64"


@dataclass(frozen=True)
class Library:
    """An extension, with its flags for one target."""

    name: str
    path: str
    backend: Backend
    abi: Literal["stable", "classic"]
    sources: tuple[str, ...]
    include_dirs: tuple[str, ...]
    macros: list[tuple[str, str]]
    cxx_flags: list[str]
    device_flags: list[str]
    link_flags: list[str]


@dataclass(frozen=True, eq=False)
class Plan:
    sources: Sources
    target: Target
    toolchain: Toolchain
    libraries: tuple[Library, ...]

    @cached_property
    def digest(self) -> str:
        """Plans with one digest give one wheel."""
        keys = [self.library_key(library) for library in self.libraries]
        return archives.sha256(repr([self.sources.digest, self.target.name, self.toolchain.name, keys]).encode())

    def library_key(self, library: Library) -> str:
        """Libraries with one key have the same bytes. GPU compilers play no part in a CPU library."""
        layers = self.toolchain.environment.layers
        if library.backend == "cpu":
            layers = layers[: 1 + next((i for i, layer in enumerate(layers) if "gxx" in str(layer.conda)), len(layers))]
        facts = [self.sources.recipe.name, self.sources.native_digest, asdict(library), _scripts_digest()]
        return archives.sha256(json.dumps([facts, [layer.model_dump() for layer in layers]]).encode())

    @property
    def python_tag(self) -> str:
        python = "cp" + (self.toolchain.python or STABLE_PYTHON).replace(".", "")
        return f"{python}-{python if self.toolchain.python else 'abi3'}"

    @property
    def series(self) -> str:
        """The file name that all revisions of this wheel would have without their number."""
        return self.filename(1)

    def version(self, revision: int) -> str:
        local = [self.target.label]
        local += [f"torch{self.toolchain.torch.replace('+', '.')}"] if self.toolchain.torch else []
        local += [str(revision)] if revision > 1 else []
        return f"{self.sources.recipe.version}+{'.'.join(local)}"

    def stem(self, revision: int) -> str:
        return f"{self.sources.recipe.name.replace('-', '_')}-{self.version(revision)}"

    def filename(self, revision: int) -> str:
        return f"{self.stem(revision)}-{self.python_tag}-{PLATFORM}.whl"


def make_plan(
    catalog: Catalog, sources: Sources, target: Target, torch: str | None = None, python: str | None = None
) -> Plan:
    recipe = sources.recipe
    extensions = [e for e in recipe.extensions if e.backend == "cpu" or target.backend != "cpu"]
    if not any((extension.backend == "cpu") == (target.backend == "cpu") for extension in extensions):
        kind, other = ("CPU", "a GPU target") if target.backend == "cpu" else ("GPU", "the target cpu")
        raise InvalidInput(f"{recipe.name} has no {kind} extension, so it cannot be built for {target}. Use {other}.")
    if any(extension.abi == "classic" for extension in extensions):
        toolchain = classic_toolchain(target, torch, python, catalog.torch_builds)
    elif (torch or python) and all(extension.abi == "stable" for extension in recipe.extensions):
        raise InvalidInput(
            f"{recipe.name} is on the stable ABI: one wheel serves every torch from {STABLE_TORCH} and every Python "
            f"from {STABLE_PYTHON}. Leave out `torch` and `python`."
        )
    else:
        toolchain = stable_toolchain(target, catalog.toolchains)
    return Plan(sources, target, toolchain, tuple(_library(extension, target, toolchain) for extension in extensions))


@cache
def compile_scripts() -> Tree:
    return {name: (SCRIPTS / name).read_bytes() for name in ("compile.py", "nvcc.sh")}


@cache
def _scripts_digest() -> str:
    return archives.tree_digest(compile_scripts())


def _library(extension: Extension, target: Target, toolchain: Toolchain) -> Library:
    backend: Backend = "cpu" if extension.backend == "cpu" else target.backend
    stable = extension.abi == "stable"
    major, minor = map(int, STABLE_TORCH.split("."))
    macros = [("TORCH_TARGET_VERSION", f"0x{major:02x}{minor:02x}000000000000")] if stable else []
    # libstdc++ is linked in and hidden, as manylinux_2_28's is older than the compiler's. libtorch must stay among
    # the needed libraries: on the user's machine it is what brings in the CUDA shim or the HIP runtime.
    link = ["-s", "-static-libstdc++", "-Wl,--gc-sections", "-Wl,--no-as-needed", "-ltorch", "-Wl,--as-needed"]
    device: list[str] = []
    if backend == "cuda":
        device = [f"-gencode=arch=compute_{name[3:]},code={name}" for name in target.architectures]
        device += [f"-gencode=arch=compute_{name[3:]},code=compute_{name[3:]}" for name in target.ptx]
        device += ["-Wno-deprecated-gpu-targets", *extension.nvcc_flags]
        link += [*([] if stable else ["-lc10_cuda", "-ltorch_cuda"]), "-lcudart_static", "-ldl", "-lrt", "-lpthread"]
    elif backend == "rocm":
        device = ["-x", "hip", *(f"--offload-arch={name}" for name in target.architectures), *extension.hipcc_flags]
    suffix = "abi3" if stable else f"cpython-{str(toolchain.python).replace('.', '')}-x86_64-linux-gnu"
    return Library(
        name=extension.name,
        path=f"{extension.name.replace('.', '/')}.{suffix}.so",
        backend=backend,
        abi=extension.abi,
        sources=extension.sources,
        include_dirs=extension.include_dirs,
        macros=macros + ([] if backend == "cpu" else [("USE_CUDA", "1")]),
        cxx_flags=["-DNDEBUG", *extension.cxx_flags],
        device_flags=device,
        link_flags=link,
    )
