"""What a followed build did, as its step tells it."""

from typing import Annotated, Literal

from pydantic import AfterValidator

from opforge.model.terms import Frozen

PROJECT, CUDA, TOOLCHAIN = "/@project", "/@cuda", "/@toolchain"
"""What the step writes for those three folders."""
BUILD_FOLDER = "build/generated"
STAND_IN = "opforge-stand-in"


def from_root(path: str) -> str:
    """A path outside the project stays absolute."""
    return "." if path == PROJECT else path.removeprefix(f"{PROJECT}/")


Place = Annotated[str, AfterValidator(from_root)]
Option = tuple[str, ...]
"""A flag, and its value if it takes one."""
Language = Literal["c", "c++", "cuda"]


class Cythonized(Frozen):
    directives: dict[str, str] = {}  # noqa: RUF012
    constants: dict[str, str] = {}  # noqa: RUF012
    include_dirs: tuple[Place, ...] = ()


class Command(Frozen):
    """One source, compiled."""

    source: Place
    language: Language
    by_nvcc: bool
    options: tuple[Option, ...]
    cython: Cythonized | None = None
    found: dict[Place, str] = {}  # noqa: RUF012
    """The hash of each native file that the build had written by then."""
    is_a_guess: bool = False
    """No script made the object that was linked, and this source has its name."""


class Ffi(Frozen):
    headers: tuple[Place, ...]
    with_cuda: bool


class Library(Frozen):
    id: str
    script: Place | None
    output: Place
    places: tuple[Place, ...]
    """Where it lay when the script ended."""
    commands: tuple[Command, ...]
    options: tuple[Option, ...]
    missing: tuple[Place, ...]
    """What was linked, and made by no command."""
    parts: tuple[str, ...]
    """The project's other shared libraries that it links. Their commands are among its own."""
    name: str | None = None
    """With `folder`, as setuptools, ffi or `load` has it."""
    folder: Place | None = None
    ffi: Ffi | None = None
    call: str | None = None
    """The key of the call of `load` that built it."""


class Failure(Frozen):
    script: Place
    name: str
    error: str
    lacks_a_source: bool = False


class Package(Frozen):
    script: Place
    name: str
    path: Place


class Run(Frozen):
    script: Place
    printed: str | None
    """The end of its output, if it failed."""
    endings: dict[Place, str | None]
    """For each Python script that ran, its error."""
    libraries: list[Library]
    failures: list[Failure]
    packages: list[Package]
    written: dict[Place, str | None]
    """The hash of each that is a source or Python."""
    absent: list[str]
    variables: list[str]
    sought: list[Place]
    wheel: str | None = None
    """The hash of the one that a library's backend made."""
    compiled: dict[str, str | None] = {}  # noqa: RUF012
    """Each file of that wheel that a compiler would have made, with the id of its library if it is one."""

    @property
    def error(self) -> str | None:
        lines = [line.strip() for line in (self.printed or "").splitlines() if line.strip()]
        first = next((index for index, line in enumerate(lines) if line.startswith("CMake Error")), -3)
        return in_short(self.endings.get(self.script) or " ".join(lines[first:][:3])) or None


class OnMachine(Frozen):
    has_card: bool
    runs: list[Run]
    read: list[str]


class Sandbox(Frozen):
    network: bool
    files: bool


class Facts(Frozen):
    sandbox: Sandbox
    machines: list[OnMachine]

    @property
    def runs(self) -> list[Run]:
        return [run for machine in self.machines for run in machine.runs]


def in_short(text: str) -> str:
    words = " ".join(text.replace(f"{PROJECT}/", "").split())
    return "".join(filter(str.isprintable, words if len(words) < 400 else f"{words[:150]} ... {words[-240:]}"))
