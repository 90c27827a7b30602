"""Environments, toolchains, and the choice of a toolchain for a target."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Self

import packaging.requirements
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version
from pydantic import AfterValidator, Field, model_validator

from opforge.base import archives
from opforge.base.archives import Tree
from opforge.base.errors import InvalidInput, unknown
from opforge.catalog.descriptors import Descriptor
from opforge.catalog.targets import Target, fit, lacking_in_torch
from opforge.model.terms import Architecture, Backend

STABLE_TORCH = "2.10"
"""The stable ABI that libraries are compiled for, and so the lowest torch that a wheel serves."""
STABLE_PYTHON = "3.10"
CYTHON_PYTHON = "3.11"
"""The first Python whose limited API has buffers, which Cython's arrays are."""
_NOT_ON_CONDA_FORGE = Version("2.15")
"""conda-forge's small CPU build comes months after a release. From this one on, pip's large one is taken."""
_CLASSIC_TOOLS = ("gxx_linux-64 13.*", "sysroot_linux-64 2.28.*", "cython 3.*", "setuptools", "wheel")
_NVCC = ("cuda-nvcc-impl", "cuda-cudart-dev", "cuda-cudart-static", "libcurand-dev")
"""A portable extension beside a classic one sees none of torch's CUDA headers, so it needs cuRAND's from here."""
_FLAVOUR = r"^cu[0-9]{3}$"

Name = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9._-]{0,63}$")]
Requirement = Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_ .*+=<>!,~:\[\]-]*$")]
Releases = Annotated[str, AfterValidator(lambda text: str(SpecifierSet(text)))]
_LINK_TORCH = {"torchvision", "torchaudio"}
"""pip's builds of these do not load in conda's torch."""


class Layer(Descriptor):
    """An entry of `[environments]`: what is installed on top of the layer that it extends."""

    name: Name
    extends: Name | None = None
    image: str | None = Field(default=None, pattern=r"^[a-z0-9][A-Za-z0-9._/:@-]*$")
    conda: tuple[Requirement, ...] = ()
    apt: tuple[Requirement, ...] = ()
    apt_suite: Name | None = None
    """A later Debian release to take `apt` from, at the base image's own mirror."""
    pip: tuple[Requirement, ...] = ()
    lock: str = ""
    """The exact conda packages. Without it, `conda` is solved when the layer is installed."""
    cpu_compiler: bool = Field(default=False, exclude=True)
    """This layer has all that a CPU library needs, so the layers above it play no part in one."""


@dataclass(frozen=True)
class Environment:
    layers: tuple[Layer, ...]

    @property
    def name(self) -> str:
        return self.layers[-1].name

    @property
    def image(self) -> str | None:
        return next((layer.image for layer in reversed(self.layers) if layer.image), None)

    @property
    def uses_conda(self) -> bool:
        return any(layer.conda for layer in self.layers)

    def with_packages(self, requirements: Sequence[str], torch: str) -> "Environment":
        """Add a suite's own packages. Only wheels are taken, so none of their code runs while there is a network."""
        if not requirements:
            return self
        names = {canonicalize_name(packaging.requirements.Requirement(each).name) for each in requirements}
        conda = ("pip", *sorted(names & _LINK_TORCH)) if self.uses_conda else ()
        layer = Layer(name=f"{self.name[:58]}-suite", conda=conda)
        pip = ("--only-binary=:all:", f"torch=={Version(torch).major}.{Version(torch).minor}.*", *requirements)
        return Environment((*self.layers, layer.model_copy(update={"pip": pip})))


class ToolchainEntry(Descriptor):
    name: Name
    backend: Backend
    environment: Name
    runtime: Name | None = None
    cpu_runtime: Name = "torch-cpu"
    compiler_version: str | None = Field(default=None, pattern=r"^[0-9]+\.[0-9]+$")
    architectures: tuple[Architecture, ...] = ()

    @model_validator(mode="after")
    def _gpu_keys(self) -> Self:
        if self.backend != "cpu" and not (self.runtime and self.compiler_version and self.architectures):
            raise ValueError("a GPU toolchain needs `runtime`, `compiler_version` and `architectures`")
        return self


class TorchBuild(Descriptor):
    name: str = Field(pattern=_FLAVOUR)
    releases: Releases
    default_for: Releases | None = None
    architectures: tuple[Architecture, ...]
    more_architectures: dict[Releases, tuple[Architecture, ...]] = {}  # noqa: RUF012
    """Those that only some of its releases have."""

    @property
    def cuda(self) -> str:
        return f"{self.name[2:-1]}.{self.name[-1]}"

    def has(self, release: str) -> bool:
        return release in SpecifierSet(self.releases)

    def is_default(self, release: str) -> bool:
        return self.default_for is not None and release in SpecifierSet(self.default_for)

    def serves(self, cards: Iterable[str], release: str) -> bool:
        more = [x for some, names in self.more_architectures.items() if release in SpecifierSet(some) for x in names]
        return all(fit(card, [*self.architectures, *more]) for card in cards)


@dataclass(frozen=True, eq=False)
class OwnTorch:
    """The torch in a user's Python. Only a command on that machine makes one: a request to a server names a release."""

    version: str
    cuda: str | None
    architectures: tuple[str, ...]
    files: Tree = field(repr=False)
    """Its headers in `include/`, those of its CUDA libraries in `cuda/`, and what its libraries define in `symbols`."""

    @cached_property
    def digest(self) -> str:
        return archives.tree_digest(self.files | {"version": self.version.encode()})


@dataclass(frozen=True)
class Toolchain:
    name: str
    backend: Backend
    environment: Environment
    cpu_runtime: Environment
    runtime: Environment | None = None
    compiler_version: str | None = None
    architectures: tuple[str, ...] = ()
    torch: str | None = None
    """With `python`, the one version that a wheel with a classic library is built for."""
    python: str | None = None
    own_torch: OwnTorch | None = None
    """With one, no environment of this toolchain has a torch, so nothing can be imported or tested in them."""


def stable_toolchain(target: Target, toolchains: Mapping[str, Toolchain]) -> Toolchain:
    reasons = []
    for toolchain in toolchains.values():
        missing = [name for name in target.architectures if name not in toolchain.architectures]
        if toolchain.backend != target.backend:
            reasons.append(f"{toolchain.name} is for {toolchain.backend}")
        elif missing:
            reasons.append(f"{toolchain.name} lacks {', '.join(missing)}")
        else:
            return toolchain
    raise InvalidInput(f"No toolchain serves {target}: {'; '.join(reasons)}.")


def classic_toolchain(
    target: Target, torch: str | None, python: str | None, builds: Mapping[str, TorchBuild]
) -> Toolchain:
    """Return a toolchain around one exact torch and Python."""
    if not torch or not python:
        raise InvalidInput(
            "This recipe has a classic extension, which works with one torch and one Python only. "
            "Name both, as in --torch 2.13.0 --python 3.12, or the Python that has that torch: --python .venv."
        )
    release, flavour = _parse_torch(torch)
    python = _parse_python(python, release, is_known=any(build.has(release) for build in builds.values()))
    _refuse_rocm(target)
    conda, pip = [f"python {python}.*", "numpy", "pytest", "pip"], []
    tools = [*_CLASSIC_TOOLS]
    build = None
    if target.backend == "cpu" and Version(release) < _NOT_ON_CONDA_FORGE:
        conda.append(f"pytorch =={release} cpu*")
    elif target.backend == "cpu":
        pip.append(f"torch=={release}")
    else:
        build, pip = _torch_build(target, release, flavour, builds)
        tools += [f"cuda-version {build.cuda}.*", *_NVCC]
    name = f"torch{release}-{build.name if build else 'cpu'}-py{python}"
    base = Layer(name=name, conda=tuple(conda), pip=tuple(pip))
    return Toolchain(
        name=name,
        backend=target.backend,
        environment=Environment((base, Layer(name=f"{name}-tools", conda=tuple(tools), cpu_compiler=True))),
        cpu_runtime=Environment((base,)),
        runtime=Environment((base,)) if build else None,
        compiler_version=build.cuda if build else None,
        torch=f"{release}+{build.name}" if build else release,
        python=python,
    )


def toolchain_around(torch: OwnTorch, target: Target, python: str) -> Toolchain:
    """Return compilers, and the headers of that Python. They serve any torch of one CUDA, a nightly build too."""
    _refuse_rocm(target)
    try:
        version = Version(torch.version)
    except InvalidVersion:
        raise InvalidInput(f"This torch calls itself {torch.version!r}, which is no version.") from None
    release = f"{version.major}.{version.minor}"
    _parse_torch(release)
    python = _parse_python(python, STABLE_TORCH, is_known=False)
    layers = [Layer(name=f"cxx-py{python}", conda=(f"python {python}.*", "numpy", *_CLASSIC_TOOLS), cpu_compiler=True)]
    cuda = _cuda_of(torch, target) if target.backend == "cuda" else None
    if cuda:  # of torch's major release, and no newer than the driver that runs that torch is sure to take
        wanted = f"cuda-version >={cuda.major}.0,<{cuda.major}.{cuda.minor + 1}"
        layers.append(Layer(name=f"nvcc{cuda}-py{python}", conda=(wanted, *_NVCC)))
    environment = Environment(tuple(layers))
    return Toolchain(
        name=f"own-torch-{environment.name}",
        backend=target.backend,
        environment=environment,
        cpu_runtime=environment,
        compiler_version=str(cuda) if cuda else None,
        torch=version.public + (f"+cu{cuda.major}{cuda.minor}" if cuda else ""),
        python=python,
        own_torch=torch,
    )


def _cuda_of(torch: OwnTorch, target: Target) -> Version:
    assert torch.cuda
    if torch.architectures and lacking_in_torch(target.architectures, torch.architectures):
        raise InvalidInput(f"torch {torch.version} has no code for {target}. Name a Python with another torch.")
    return Version(".".join(torch.cuda.split(".")[:2]))


def _refuse_rocm(target: Target) -> None:
    if target.backend == "rocm":
        raise InvalidInput(f'Classic extensions are not built for ROCm ({target}). Try abi = "portable".')


def _parse_torch(text: str) -> tuple[str, str | None]:
    match = re.fullmatch(r"(?:torch)?=*v?([0-9]{1,2}\.[0-9]{1,2})(\.[0-9]{1,2})?(?:\+(\w+))?", text.strip().lower())
    if not match and re.match(r"[0-9.]+(a|b|rc|dev)[0-9]", text):
        raise InvalidInput(f'torch {text} is no release, so no toolchain can have it. Try abi = "portable".')
    if not match or Version(match[1]) < Version(STABLE_TORCH):
        raise InvalidInput(f"{text!r} is no torch from {STABLE_TORCH} on. Write it like 2.13.0 or 2.13.0+cu126.")
    return match[1] + (match[2] or ".0"), match[3]


def _parse_python(text: str, release: str, *, is_known: bool) -> str:
    """A torch that is newer than the table may have any later Python."""
    oldest, newest = (11, 15) if Version(release) >= Version("2.15") else (10, 14)
    match = re.fullmatch(r"(?:python|py|cp)?\s*3\.?([0-9]{2})(?:\.[0-9]+)?", text.strip().lower())
    if not match or int(match[1]) < oldest or (is_known and int(match[1]) > newest):
        span = f"from 3.{oldest} {f'to 3.{newest}' if is_known else 'on'}"
        raise InvalidInput(f"{text!r} is no Python {span}, as torch {release} needs. Write it like 3.12.")
    return f"3.{match[1]}"


def _torch_build(
    target: Target, release: str, flavour: str | None, builds: Mapping[str, TorchBuild]
) -> tuple[TorchBuild, list[str]]:
    """Return the build, and what to ask of pip. Past the table's end nothing is guessed: the build must be named."""
    existing = {name: build for name, build in builds.items() if build.has(release)}
    flavour = flavour or next((name for name, build in existing.items() if build.is_default(release)), "")
    if not flavour:
        raise InvalidInput(
            f"torch {release} is newer than this opforge's table of PyTorch's builds, so its CUDA is not known. "
            f"Name the Python that has it, as in --python .venv, or the build, as in --torch {release}+{max(builds)}."
        )
    if flavour in existing:
        build = existing[flavour]
    elif re.fullmatch(_FLAVOUR, flavour) and (flavour > max(builds) or (flavour in builds and not existing)):
        build = builds.get(flavour, builds[max(builds)]).model_copy(update={"name": flavour})
    else:
        raise unknown(f"CUDA build of torch {release}", flavour, existing or builds)
    if not build.serves(target.architectures, release):
        others = [f"{release}+{name}" for name, each in existing.items() if each.serves(target.architectures, release)]
        advice = f"Ask for torch {' or '.join(others)}." if others else "No build of this release has."
        raise InvalidInput(f"torch {release}+{flavour} has no code for {target}. {advice}")
    if not existing:  # it may be PyPI's, which has no label. torch pins its CUDA, so pip can take no other build
        return build, [f"torch=={release}", f"cuda-toolkit=={build.cuda}.*"]
    is_default = flavour in existing and build.is_default(release)
    return build, [f"torch=={release}" if is_default else f"torch=={release}+{flavour}"]
