"""A plan: all that decides a wheel's bytes. Making one is pure, and refuses what cannot be built."""

import json
from dataclasses import asdict, dataclass
from functools import cache, cached_property

from opforge.base import archives
from opforge.base.archives import Tree
from opforge.base.errors import InvalidInput
from opforge.base.settings import STEPS
from opforge.catalog.load import Catalog
from opforge.catalog.sources import Sources
from opforge.catalog.targets import Target
from opforge.catalog.toolchains import (
    CYTHON_PYTHON,
    STABLE_PYTHON,
    STABLE_TORCH,
    OwnTorch,
    Toolchain,
    classic_toolchain,
    stable_toolchain,
    toolchain_around,
)
from opforge.model.terms import Abi, Backend
from opforge.pipeline import bridge
from opforge.pipeline.library import Library, describe_library

PLATFORM = "manylinux_2_28_x86_64"
_THIS_HOME = "(home)"
"""No token can have this name."""
_BY_DEMAND: tuple[Abi, ...] = ("classic", "portable", "stable")


@dataclass(frozen=True, eq=False)
class Plan:
    sources: Sources
    target: Target
    toolchain: Toolchain
    libraries: tuple[Library, ...]
    private: bool = False
    """Its wheel is kept for whoever asked, and is published nowhere."""
    uploader: str | None = None
    """On a server, the name of the token whose sources these are."""

    @property
    def private_to(self) -> str | None:
        return (self.uploader or _THIS_HOME) if self.private else None

    @cached_property
    def digest(self) -> str:
        """Plans with one digest give one wheel."""
        keys = [self.library_key(library) for library in self.libraries]
        facts = [self.sources.digest, self.target.name, self.toolchain.name, keys]
        return archives.sha256(repr([*facts, self.private_to] if self.private else facts).encode())

    def library_key(self, library: Library) -> str:
        """Libraries with one key have the same bytes."""
        runtime = [bridge.runtime_digest()] if library.uses_bridge else []
        return self.cache_key(library, self.sources.native_digest, asdict(library), *runtime)

    def cache_key(self, library: Library, *facts: object) -> str:
        """A key for what is compiled from `facts`, which no other recipe and no other toolchain can reach."""
        return self.shared_key(library, self.sources.recipe.name, facts)

    def shared_key(self, library: Library, *facts: object) -> str:
        """A key that all recipes have in common, for what is compiled where none of them has a say."""
        tools = [_scripts_digest(), bridge.digest(library.abi, library.backend), self._layers(library.backend)]
        tools += [own.digest] if (own := self.toolchain.own_torch) else []
        return archives.sha256(json.dumps([tools, facts]).encode())

    def _layers(self, backend: Backend) -> list[object]:
        """GPU compilers play no part in a CPU library."""
        layers = self.toolchain.environment.layers
        if backend == "cpu":
            layers = layers[: 1 + next((i for i, layer in enumerate(layers) if layer.cpu_compiler), len(layers))]
        return [layer.model_dump() for layer in layers]

    @property
    def abi(self) -> Abi:
        """That of the library which asks the most of the user's torch."""
        return next(abi for abi in _BY_DEMAND if any(library.abi == abi for library in self.libraries))

    @property
    def python(self) -> str:
        """The only Python for a classic wheel, and the lowest one for any other."""
        return self.toolchain.python or (CYTHON_PYTHON if any(x.is_cython for x in self.libraries) else STABLE_PYTHON)

    @property
    def python_tag(self) -> str:
        python = "cp" + self.python.replace(".", "")
        return f"{python}-{python if self.toolchain.python else 'abi3'}"

    @property
    def series(self) -> str:
        """The file name that all revisions of this wheel would have without their number. Private ones count apart."""
        return f"{self.private_to}/{self.filename(1)}" if self.private else self.filename(1)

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
    catalog: Catalog, sources: Sources, target: Target, torch: str | OwnTorch | None = None, python: str | None = None
) -> Plan:
    """A user's own torch is for a recipe that is all classic. Nobody else could make that wheel, so it is private."""
    recipe = sources.recipe
    extensions = [e for e in recipe.extensions if e.backend != "gpu" or target.backend != "cpu"]
    if not any(extension.backend != "cpu" or target.backend == "cpu" for extension in extensions):
        kind, other = ("CPU", "a GPU target") if target.backend == "cpu" else ("GPU", "the target cpu")
        raise InvalidInput(f"{recipe.name} has no {kind} extension, so it cannot be built for {target}. Use {other}.")
    if isinstance(torch, OwnTorch):
        assert python and all(extension.abi == "classic" for extension in extensions)
        toolchain = toolchain_around(torch, target, python)
    elif any(extension.abi == "classic" for extension in extensions):
        toolchain = classic_toolchain(target, torch, python, catalog.torch_builds)
    elif (torch or python) and all(extension.abi != "classic" for extension in recipe.extensions):
        raise InvalidInput(
            f"{recipe.name} has no classic extension: one wheel serves every torch from {STABLE_TORCH} and every "
            f"Python from {STABLE_PYTHON}. Leave out `torch` and `python`."
        )
    else:
        toolchain = stable_toolchain(target, catalog.toolchains)
    libraries = (describe_library(extension, sources.files, target, toolchain) for extension in extensions)
    return Plan(sources, target, toolchain, tuple(libraries), private=bool(toolchain.own_torch))


@cache
def compile_scripts() -> Tree:
    return {name: (STEPS / name).read_bytes() for name in ("compile.py", "commands.py", "remedies.py")}


@cache
def _scripts_digest() -> str:
    return archives.tree_digest(compile_scripts())
