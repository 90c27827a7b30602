"""The recipe: what to build."""

import re
from pathlib import PurePosixPath
from typing import Annotated, Literal, Self

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version
from pydantic import AfterValidator, Field, field_validator, model_validator

from opforge.catalog.descriptors import Descriptor, Folded


def _relative(text: str) -> str:
    path = PurePosixPath(text.replace("\\", "/"))
    if path.is_absolute() or ".." in path.parts:
        raise ValueError(f"{text!r} leads outside the source folder. Set `source` to a folder that holds it")
    return str(path)


def _one_line(text: str) -> str:
    if not text.isprintable():
        raise ValueError("this must be one line of printable text")
    return text


Line = Annotated[str, Field(max_length=500), AfterValidator(_one_line)]
RelativePath = Annotated[Line, AfterValidator(_relative)]


class Extension(Descriptor):
    name: Line
    backend: Annotated[Literal["cpu", "gpu"], Folded]
    abi: Annotated[Literal["stable", "classic"], Folded] = "stable"
    sources: tuple[RelativePath, ...] = Field(min_length=1)
    include_dirs: tuple[RelativePath, ...] = ()
    cxx_flags: tuple[Line, ...] = ()
    nvcc_flags: tuple[Line, ...] = ()
    hipcc_flags: tuple[Line, ...] = ()

    @field_validator("name")
    @classmethod
    def _module_name(cls, name: str) -> str:
        if not all(part.isidentifier() and part.isascii() for part in name.split(".")):
            raise ValueError(f"{name!r} is not a module name such as 'my_op._C'")
        return name

    @field_validator("nvcc_flags", "hipcc_flags")
    @classmethod
    def _no_architectures(cls, flags: tuple[str, ...]) -> tuple[str, ...]:
        for flag in flags:
            if re.match(r"--?(gencode|arch|generate-code|gpu-architecture|offload-arch|amdgpu-target)\b", flag):
                raise ValueError(f"remove {flag!r}: the target sets the architectures")
        return flags


class Recipe(Descriptor):
    name: Line
    version: Line
    summary: Line = ""
    source: Line = "."
    packages: tuple[RelativePath, ...] = ()
    dependencies: tuple[Annotated[Line, AfterValidator(lambda text: str(Requirement(text)))], ...] = ()
    suite: RelativePath | None = None
    extensions: tuple[Extension, ...] = Field(min_length=1, max_length=64)

    @field_validator("name")
    @classmethod
    def _package_name(cls, name: str) -> str:
        if not re.fullmatch(r"[A-Za-z0-9]([A-Za-z0-9._-]{0,62}[A-Za-z0-9])?", name):
            raise ValueError(f"{name!r} is not a package name: use up to 64 letters, digits and hyphens")
        return canonicalize_name(name)

    @field_validator("version")
    @classmethod
    def _public_version(cls, text: str) -> str:
        version = Version(text)
        if version.local or version.epoch or len(text) > 40:
            raise ValueError("give a plain version such as '0.1.0': opforge adds the part after '+'")
        return str(version)

    @field_validator("packages")
    @classmethod
    def _importable(cls, folders: tuple[str, ...]) -> tuple[str, ...]:
        for folder in folders:
            if not PurePosixPath(folder).name.isidentifier():
                raise ValueError(f"{folder!r} must end in the name that Python imports, such as 'src/my_op'")
        return folders

    @model_validator(mode="after")
    def _distinct_extensions(self) -> Self:
        names = [extension.name for extension in self.extensions]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two extensions are named {repeated[0]!r}")
        return self
