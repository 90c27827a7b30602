"""Which variables build scripts get. No other leaves the user's shell, as any may be a secret."""

import os
import re
from collections.abc import Iterable

from opforge.base.errors import InvalidInput

_USUAL = [
    *("CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "CUDAFLAGS", "CMAKE_BUILD_TYPE"),
    *("NVCCFLAGS", "NVCC_FLAGS", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"),
]
_OF_THE_MACHINE = re.compile(
    r"PATH|HOME|TMPDIR|PYTHON(PATH|HOME)|LD_(LIBRARY_PATH|PRELOAD)|CUDA_?(HOME|PATH)|OPFORGE_\w*"
)
_SET_ANYWAY = re.compile(r"PWD|OLDPWD|SHELL|LANG|MAX_JOBS|MAKE\w*|_")
_NAMED = re.compile(rb"(?:\$[{(]?|\bENV\{|\bifn?def[ \t]+)(?!ENV\{)([A-Za-z_]\w*)")
_ASSIGNED = re.compile(rb"(?m)^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*:?=(?![^\n]*\$[{(]?\1\b)")


def given(options: Iterable[str]) -> dict[str, str]:
    """The usual ones that are set, and those of `--build-env`."""
    return {name: os.environ[name] for name in _USUAL if name in os.environ} | named(options)


def named(options: Iterable[str]) -> dict[str, str]:
    variables = {}
    for option in options:
        name, has_value, value = option.partition("=")
        if not re.fullmatch(r"[A-Za-z_]\w*", name := name.strip(), re.ASCII):
            raise InvalidInput(f"--build-env takes NAME or NAME=VALUE, and {name!r} is no variable's name.")
        if _OF_THE_MACHINE.fullmatch(name):
            raise InvalidInput(f"--build-env {name}: the scripts run in opforge's toolchain, which sets that itself.")
        if not has_value and name not in os.environ:
            raise InvalidInput(f"--build-env {name}: your shell has not set it. Write {name}=VALUE.")
        variables[name] = value if has_value else os.environ[name]
    return variables


def named_in(script: bytes) -> set[str]:
    """Those that a shell script, a Makefile or a CMake file may take from outside."""
    return {name.decode() for name in set(_NAMED.findall(script)) - set(_ASSIGNED.findall(script))}


def withheld(asked: Iterable[str], passed: dict[str, str]) -> list[str]:
    """Those that a script asked for, and would have got from the user's shell."""
    names = {name for name in asked if name in os.environ and name not in passed}
    return sorted(name for name in names if not _OF_THE_MACHINE.fullmatch(name) and not _SET_ANYWAY.fullmatch(name))
