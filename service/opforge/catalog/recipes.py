"""The recipe: what to build."""

import re
import unicodedata
from itertools import product
from pathlib import PurePosixPath
from typing import Annotated, Literal, Self, TypeVar

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version
from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from opforge.catalog.descriptors import Descriptor
from opforge.model.terms import Abi, Folded

_T = TypeVar("_T")
_REORDERING = "\u202a\u202b\u202c\u202d\u202e"
"""Left open, these turn around the text that follows a sentence."""


def _relative(text: str) -> str:
    path = PurePosixPath(text.replace("\\", "/"))
    if path.is_absolute() or ".." in path.parts:
        raise ValueError(f"{text!r} leads outside the source folder. Set `source` to a folder that holds it")
    return str(path)


def _one_line(text: str) -> str:
    if not text.isprintable():
        raise ValueError("this must be one line of printable text")
    return text


def _prose(text: str) -> str:
    """Any script's spaces, joiners and marks, and characters newer than this Python, but nothing that breaks a line."""
    for character in text:
        if unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp") or character in _REORDERING:
            raise ValueError(f"this must be one line of printable text, so take out U+{ord(character):04X}")
    return text


def _macro(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*(\([\w, .]*\))?(=.*)?", text, re.ASCII):
        raise ValueError(f"{text!r} is not a macro such as 'WITH_CUDA' or 'BLOCK=256'")
    return text


def _by_name(text: str) -> str:
    requirement = Requirement(text)
    if requirement.url:
        raise ValueError(f"{text!r} names a URL. Give a package's name, and its version if that matters")
    return str(requirement)


def _release(given: object) -> str:
    if not isinstance(given, str):
        raise ValueError('write the release in quotes, as in "1.10": as a number, that would be 1.1')
    if not (match := re.fullmatch(r"v?([0-9]\.[0-9]{1,2}(\.[0-9]+)?)([.+a-z][\w.+]*)?", given.strip().lower())):
        raise ValueError(f"{given!r} is not a release such as '1.1' or '0.4.1'")
    return match[1]


Line = Annotated[str, Field(max_length=500), AfterValidator(_one_line)]
Prose = Annotated[str, Field(max_length=500), AfterValidator(_prose)]
RelativePath = Annotated[Line, AfterValidator(_relative)]
Macro = Annotated[Line, AfterValidator(_macro)]
PackageByName = Annotated[Line, AfterValidator(_by_name)]
Several = Annotated[tuple[_T, ...], Field(fail_fast=True)]
"""Only its first wrong item is named: each complaint takes some kilobytes, and an upload may hold any number."""

ARCHITECTURE_FLAG = re.compile(r"--?(gencode|arch|generate-code|gpu-architecture|offload-arch|amdgpu-target)\b")
OLD_STANDARD = re.compile(r"--?std[= ](c|gnu)\+\+(98|03|0x|11|1y|14)$")
UNPORTABLE_FLAGS = {
    OLD_STANDARD: "the bridge needs C++17, which opforge sets",
    re.compile(r"-m(arch|tune|cpu)=native$"): "the wheel would run only on processors like the one that built it",
    re.compile(r"-D_GLIBCXX_USE_CXX11_ABI"): "a portable library shares no C++ type with torch",
    re.compile(r"(-ccbin|--compiler-bindir)\b"): "the toolchain sets the compiler",
    re.compile(r"(-dc|--device-c|(-rdc|--relocatable-device-code)(=true)?)$"): "device code is not linked across files",
}
"""Flags that a portable extension cannot have, and why."""


class OneFile(Descriptor):
    """How one source is compiled, where that differs from the rest of its extension."""

    language: Annotated[Literal["c", "c++", "cuda"], Folded] | None = None
    include_dirs: Several[RelativePath] = ()
    flags: Several[Line] = ()


class WrittenFor(Descriptor):
    """The sources get the meaning that they had with this release. Without one, they get today's."""

    torch: Annotated[str, BeforeValidator(_release)] | None = None


class Extension(Descriptor):
    name: Line
    backend: Annotated[Literal["cpu", "gpu", "both"], Folded]
    abi: Abi = "stable"
    sources: Several[RelativePath] = Field(min_length=1)
    gpu_sources: Several[RelativePath] = ()
    ffi_headers: Several[RelativePath] = ()
    gpu_ffi_headers: Several[RelativePath] = ()
    include_dirs: Several[RelativePath] = ()
    macros: Several[Macro] = ()
    gpu_macros: Several[Macro] = ()
    c_flags: Several[Line] = ()
    cxx_flags: Several[Line] = ()
    nvcc_flags: Several[Line] = ()
    hipcc_flags: Several[Line] = ()
    cython_flags: Several[Line] = ()
    # Left out of a snapshot where it is empty, so that a recipe without it keeps its hash.
    files: dict[RelativePath, OneFile] = Field(default={}, max_length=5000, exclude_if=lambda files: not files)
    written_for: WrittenFor = Field(default=WrittenFor(), exclude_if=lambda age: not age.torch)
    checkout_folder: RelativePath | None = None
    plain_file: bool = Field(default=False, exclude_if=lambda plain: not plain)

    @property
    def all_include_dirs(self) -> tuple[str, ...]:
        return (*self.include_dirs, *(name for file in self.files.values() for name in file.include_dirs))

    def is_gpu_code(self, source: str) -> bool:
        language = self.files[source].language if source in self.files else None
        return language == "cuda" if language else source.endswith(".cu")

    @property
    def named_files(self) -> list[str]:
        return [*self.sources, *self.gpu_sources, *self.ffi_headers, *self.gpu_ffi_headers]

    @property
    def is_ffi(self) -> bool:
        return bool(self.ffi_headers or self.gpu_ffi_headers)

    @property
    def module(self) -> str:
        """What the library is imported as. torch.utils.ffi made a package, with the library inside."""
        return f"{self.name}._{self.name.rpartition('.')[2]}" if self.is_ffi else self.name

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
            if ARCHITECTURE_FLAG.match(flag):
                raise ValueError(f"remove {flag!r}: the target sets the architectures")
        return flags

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        for key in ("gpu_sources", "gpu_ffi_headers", "gpu_macros"):
            if self.backend == "cpu" and getattr(self, key):
                raise ValueError(f'`{key}` would never be used. Set backend = "both"')
        if self.is_ffi and self.abi == "stable":
            raise ValueError('a module of torch.utils.ffi needs abi = "portable"')
        flags = {key: getattr(self, key) for key in ("c_flags", "cxx_flags", "nvcc_flags", "hipcc_flags")}
        flags |= {f"the flags of {name}": self._no_architectures(file.flags) for name, file in self.files.items()}
        for key in flags if self.abi == "portable" else ():
            for flag, (pattern, why) in product(flags[key], UNPORTABLE_FLAGS.items()):
                if pattern.match(flag):
                    raise ValueError(f"take {flag} out of {key}: {why}")
        return self


class Recipe(Descriptor):
    name: Line
    version: Line
    summary: Prose = ""
    source: Line = "."
    packages: Several[RelativePath] = ()
    modules: Several[RelativePath] = ()
    include: Several[RelativePath] = Field(default=(), exclude=True)  # a snapshot holds the files themselves
    license_files: Several[RelativePath] = ()
    dependencies: Several[Annotated[Line, AfterValidator(lambda text: str(Requirement(text)))]] = ()
    suite: RelativePath | None = None
    suite_dependencies: Several[PackageByName] = Field(default=(), max_length=100)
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

    @field_validator("modules")
    @classmethod
    def _python_files(cls, files: tuple[str, ...]) -> tuple[str, ...]:
        for file in map(PurePosixPath, files):
            if file.suffix != ".py" or not file.stem.isidentifier():
                raise ValueError(f"{str(file)!r} must be a file that Python can import, such as 'src/my_op.py'")
        return files

    @model_validator(mode="after")
    def _distinct_extensions(self) -> Self:
        names = [extension.name for extension in self.extensions]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two extensions are named {repeated[0]!r}")
        return self
