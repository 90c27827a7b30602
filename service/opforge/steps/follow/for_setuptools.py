"""setuptools builds as it would for a wheel. It installs and fetches nothing, and tells what it has laid out."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import notes

_INSTALLS = re.compile(r"install\w*|develop|bdist\w*|editable_wheel")
# They decide nothing about the build, and today's setuptools refuses much that old scripts give for them.
_UNUSED = re.compile(r"\w+_requires?|use_2to3\w*|test_suite|entry_points|scripts|cffi_modules|include_package_data")
_UNUSED_BY_A_WHEEL = re.compile(r"(setup|python)_requires|tests_require|use_2to3\w*|test_suite")
_ONCE_ALLOWED = re.compile(r"([<>]=?\s*[\w.]+?)(\.\*|\+[\w.]+)")


def watch(setuptools: Any) -> None:
    from distutils.command.build_ext import build_ext

    distribution = setuptools.Distribution
    begin = distribution.__init__

    def begin_leniently(self: Any, attrs: dict[str, Any] | None = None) -> None:
        kept = {key: value for key, value in (attrs or {}).items() if not _UNUSED.fullmatch(key)}
        begin(self, kept | ({"version": setuptools.sic(kept["version"])} if kept.get("version") else {}))

    def begin_for_a_wheel(self: Any, attrs: dict[str, Any] | None = None) -> None:
        kept = {key: value for key, value in (attrs or {}).items() if not _UNUSED_BY_A_WHEEL.fullmatch(key)}
        if lost := [key for key in ("cffi_modules", "rust_extensions") if kept.get(key)]:
            raise RuntimeError(f"opforge does not build {lost[0]}")
        begin(self, kept | {key: _as_today(kept[key]) for key in kept.keys() & {"install_requires", "extras_require"}})

    def pack(self: Any) -> None:
        """The copies of its sources that a wheel may hold are kept out of the project, which is watched."""
        self.get_option_dict("build").setdefault("build_temp", ("opforge", notes.BUILD_FOLDER))
        self.get_option_dict("build").setdefault("build_base", ("opforge", tempfile.mkdtemp()))
        _track_every_file()
        run(self)

    run, makes_a_wheel = distribution.run_commands, notes.machine()["makes_a_wheel"]
    distribution.__init__ = begin_for_a_wheel if makes_a_wheel else begin_leniently
    distribution.fetch_build_eggs = lambda *_: []
    distribution.run_commands = pack if makes_a_wheel else _run_commands
    build_ext._filter_build_errors = _one_failure_costs_one_extension  # type: ignore[attr-defined]


def _as_today(requirements: Any) -> Any:
    """Such as `torch>=1.4.*`, which older releases took."""
    if isinstance(requirements, dict):
        return {extra: _as_today(each) for extra, each in requirements.items()}
    if isinstance(requirements, str):
        return _ONCE_ALLOWED.sub(r"\1", requirements)
    return [_as_today(each) for each in requirements or ()]


def _track_every_file() -> None:
    """With setuptools_scm, a package's data is whatever git tracks. The copy has no git, and holds just those files."""
    from setuptools.command import egg_info

    scripts = filter(Path.is_file, map(Path, ("setup.py", "setup.cfg", "pyproject.toml")))
    if any(re.search(rb"setuptools[_-](scm|git)\b|use_scm_version", path.read_bytes()) for path in scripts):
        files = [str(x) for x in sorted(Path().rglob("*")) if x.is_file() and x.stat().st_mtime == notes.ORIGINAL_TIME]
        egg_info.walk_revctrl = lambda dirname="": iter(files)  # type: ignore[attr-defined]


@contextmanager
def _one_failure_costs_one_extension(_: Any, extension: Any) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        lacks = next((str(source) for source in extension.sources if not Path(source).exists()), None)
        said = f"It needs {lacks}, which is not there." if lacks else f"{type(error).__name__}: {error}"
        notes.tell("failure", name=extension.name, error=said, lacks_a_source=bool(lacks))


def _run_commands(distribution: Any) -> None:
    """`build` lays out all that a wheel would hold. If its Python part fails, the extensions are still wanted."""
    distribution.get_option_dict("build").setdefault("build_temp", ("opforge", notes.BUILD_FOLDER))
    with suppress(Exception):  # only the guess at the packages of a script that names none can fail here
        distribution.set_defaults()
    distribution.set_defaults = lambda *_, **__: None
    python = distribution.get_command_obj("build_py")
    python.package_dir = distribution.package_dir or {}

    def place(*parts: str) -> Path:
        """Where the project keeps what the wheel has under that name."""
        return notes.absolute(Path(python.get_package_dir(".".join(parts[:-1])), parts[-1]))

    for name in {name.partition(".")[0] for name in distribution.packages or []}:
        notes.tell("package", name=name, path=str(notes.absolute(python.get_package_dir(name))))
    for name in distribution.py_modules or []:
        notes.tell("package", name=name, path=f"{place(*name.split('.'))}.py")
    commands = ["build" if _INSTALLS.fullmatch(name) else name for name in distribution.commands]
    try:
        for name in commands:
            distribution.run_command(name)
    finally:
        if distribution.ext_modules and {"build", "build_ext"} & set(commands):
            distribution.run_command("build_ext")
        for parts, path in _laid_out(distribution):
            if (note := notes.read(path)) and "id" in note:
                name = ".".join([*parts[:-1], parts[-1].partition(".")[0]])
                notes.tell("module", id=note["id"], name=name, folder=str(place(*parts).parent))
            elif path.suffix == ".py" and place(*parts).parent.is_dir() and not place(*parts).exists():
                shutil.copyfile(path, place(*parts))


def _laid_out(distribution: Any) -> Iterator[tuple[tuple[str, ...], Path]]:
    """Yield each file of the wheel, with its path there. Modules that were built in place belong to it too."""
    if distribution.ext_modules and distribution.have_run.get("build_ext"):
        command = distribution.get_command_obj("build_ext")
        for extension in distribution.ext_modules:
            parts = tuple(command.get_ext_fullname(extension.name).replace("/", ".").split("."))
            yield parts, Path(command.get_ext_fullpath(extension.name))
    if top := distribution.get_command_obj("build").build_lib:
        yield from ((path.relative_to(top).parts, path) for path in sorted(Path(top).rglob("*")) if path.is_file())
