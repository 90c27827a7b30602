"""A library's own tests, as its wheel's parity suite."""

import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from opforge.base import archives
from opforge.base.archives import Tree
from opforge.base.errors import InvalidInput, suggestion
from opforge.library.fetching import read_folder
from opforge.library.metadata import is_for_an_extra
from opforge.library.origins import BUILD_SCRIPTS
from opforge.tree.files import is_hidden

_TEST_FOLDER = re.compile(r"(?i)(unit_?)?test(s|ing)?")
_IMPORT = re.compile(rb"(?m)^(?:from|import)[ \t]+(\w+)")
_NAME_AND_REASON = re.compile(r"((?:[^=\[]|\[[^\]]*\])+)=(.*\S.*)")
_WITH_A_SCREEN = re.compile(r"(?i)^opencv[-_](contrib[-_])?python(?![-\w])")
"""These builds of OpenCV do not import in a container, which has no OpenGL."""
_IN_THE_RUNTIME = {"torch", "numpy", "pytest"}


@dataclass(frozen=True)
class Suite:
    files: Tree = field(default_factory=dict)
    """In the places that they have in the library, as tests find their data from its top."""
    tests: list[str] = field(default_factory=list)


def is_on_this_machine(path: str) -> bool:
    return path.startswith(("/", "./", "../", "~")) or path in (".", "..")


def choose_suite(paths: Sequence[str], library: Tree, *, may_read_disk: bool) -> Suite:
    """A path is one in the library, if that has it and it does not start as one of this machine does."""
    files: Tree = {}
    tests = []
    for text in paths:
        name = posixpath.normpath(text.strip())
        if not is_on_this_machine(text) and (name in library or archives.under(name, library)):
            top = _top(name, is_file=name in library)
            files |= {x: data for x, data in library.items() if x == "conftest.py" or f"{x}/".startswith(f"{top}/")}
        elif may_read_disk and Path(text).expanduser().exists():
            name, found = _from_disk(Path(text).expanduser().resolve())
            files |= found
        else:
            where = "neither in the library nor on this machine" if may_read_disk else "not in the release"
            raise InvalidInput(f"--suite {text}: that is {where}. An sdist seldom has tests; its git tag has them.")
        if not any(x.endswith(".py") and f"{x}/".startswith(f"{name}/") for x in files):
            raise InvalidInput(f"--suite {text}: there is no Python file there. Name the library's tests.")
        tests.append(name)
    return Suite({name: data for name, data in files.items() if not is_hidden(name)}, list(dict.fromkeys(tests)))


def left_out(options: Iterable[str]) -> dict[str, str]:
    """Those of `--skip-test`. A test's parameters may hold a `=`."""
    found = {}
    for option in options:
        if not (parts := _NAME_AND_REASON.fullmatch(option.strip())) or not option.isprintable() or len(option) > 400:
            raise InvalidInput(f"--skip-test takes NAME=REASON in one short line, and {option[:80]!r} is not that.")
        found[parts[1].strip()] = parts[2].strip()
    return found


def require_known(names: Mapping[str, str], suite: Suite) -> None:
    if names and not suite.tests:
        raise InvalidInput("--skip-test leaves a test out of the suite, and there is none. Name it with --suite.")
    code = b"\n".join(data for name, data in suite.files.items() if name.endswith(".py"))
    known = {x.decode() for x in re.findall(rb"\b(?:def|class) +(\w+)", code)}
    known |= {part for name in suite.files for part in name.split("/")}
    for name in names:
        if unknown := [part for part in re.split("::|/", name.partition("[")[0].strip("/")) if part not in known]:
            raise InvalidInput(f"--skip-test: the suite has no {unknown[0]!r}.{suggestion(unknown[0], known)}")


def needed_by(suite: Suite, requirements: Iterable[Requirement], more: Iterable[str]) -> list[str]:
    """What the library requires, and those of its extras that a test imports. No name is guessed."""
    code = (data for name, data in suite.files.items() if name.endswith(".py") and _is_run(name, suite.tests))
    imported = {canonicalize_name(name.decode()) for data in code for name in _IMPORT.findall(data)}
    needed = {}
    for each in requirements:
        if (name := canonicalize_name(each.name)) in _IN_THE_RUNTIME or each.url:
            continue
        if not is_for_an_extra(each):
            needed[name] = _WITH_A_SCREEN.sub(r"\g<0>-headless", str(each))
        elif name in imported:
            needed.setdefault(name, name)  # a pin of its day would have no wheel for today's Python
    return [*needed.values(), *more]


def _is_run(name: str, tests: list[str]) -> bool:
    return name.endswith("conftest.py") or any(f"{name}/".startswith(f"{test}/") for test in tests)


def _top(name: str, *, is_file: bool) -> str:
    """The tests travel with all of their folder, whose data and helpers they count on."""
    path = PurePosixPath(name)
    folders = [*reversed(path.parents[:-1]), *([] if is_file else [path])]
    return str(next((x for x in folders if _TEST_FOLDER.fullmatch(x.name)), folders[-1] if folders else path))


def _from_disk(path: Path) -> tuple[str, Tree]:
    def is_a_top(folder: Path) -> bool:
        return any((folder / script).is_file() for script in BUILD_SCRIPTS)

    if is_a_top(path):
        raise InvalidInput(f"--suite {path} is a whole project. Name its tests, as in {path / 'tests'}.")
    named = next((folder for folder in (path, *path.parents[:2]) if _TEST_FOLDER.fullmatch(folder.name)), path)
    root = next(filter(is_a_top, path.parents[:4]), named.parent)
    name = path.relative_to(root).as_posix()
    top = _top(name, is_file=path.is_file())
    files = {top: path.read_bytes()} if (root / top).is_file() else archives.inside(top, read_folder(root / top))
    return name, files | (
        {"conftest.py": (root / "conftest.py").read_bytes()} if (root / "conftest.py").is_file() else {}
    )
