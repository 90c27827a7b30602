"""Gives the wheel of a release or of a source: as it is, with its Python mended, or built."""

import re
import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Literal

from opforge.base import archives
from opforge.base.errors import InvalidInput, NotInstalled, NoToolchain, StepFailed
from opforge.catalog.targets import Target, backend_of, fit
from opforge.library.fetching import Fetched, fetch, from_archive, read_folder
from opforge.library.origins import BUILD_SCRIPTS, Archive, Folder, GitUrl, Place, place_of
from opforge.library.packing import PurePython
from opforge.library.pure import mended_wheel
from opforge.model.libraries import Origin
from opforge.project.age.releases import HORIZON
from opforge.revive.environment import facts, folder, lock
from opforge.revive.environment.base import Base
from opforge.revive.environment.libraries import Libraries
from opforge.revive.environment.shelf import Release, Shelf
from opforge.revive.environment.uv import OLD_SETUPTOOLS, Uv
from opforge.revive.environment.wheel_files import WheelFile
from opforge.tree.own_code import own_code

Working = Callable[[str], AbstractContextManager[object]]
"""Shows that a long step is under way."""
_COMPILED = (".c", ".cc", ".cpp", ".cxx", ".cu", ".pyx")
_BUILDS = re.compile(rb"ext_modules|Extension\(|cythonize|cmake|meson")
_USES_TORCH = re.compile(rb"cpp_extension|torch\.utils\.ffi")


@dataclass(frozen=True)
class Made:
    wheel: WheelFile
    made: Literal["built", "mended"] | None = None
    source_sha256: str | None = None
    source: str | None = None
    cards: tuple[str, ...] | None = None
    torch: str | None = None

    @property
    def record(self) -> lock.Wheel:
        return lock.Wheel(name=self.wheel.path.name, sha256=self.wheel.sha256, cards=self.cards, torch=self.torch)


@dataclass(frozen=True)
class Workshop:
    root: Path
    base: Base
    target: Target
    shelf: Shelf
    uv: Uv
    libraries: Libraries
    working: Working

    def at_hand(self, package: lock.Package) -> Made | None:
        """A wheel that the lock lists, without the network."""
        for each in filter(self._serves, package.wheels):
            if wheel := self.shelf.find(each.name, each.sha256):
                return Made(wheel, package.made, package.source_sha256, package.source, each.cards, each.torch)
        return None

    def again(self, name: str, package: lock.Package) -> Made:
        """From the index or the source, which must be what they were."""
        if package.source:
            return self.of_source(package.source, mend=package.made is not None)
        release, known = self.shelf.release(name, package.version), {x.name: x.sha256 for x in package.wheels}
        if not package.made and (same := [file for file in release.wheels if file.filename in known]):
            made = Made(self.shelf.download(same[0]))
            _require_same(made.wheel.path.name, made.wheel.sha256, known[same[0].filename])
            return made
        return self.of_release(release, mend=package.made is not None, expected=package.source_sha256)

    def of_release(self, release: Release, *, mend: bool, expected: str | None = None) -> Made:
        """`mend` is for one that is old on purpose."""
        may_build = release.sdist and release.name not in facts.NEVER_BUILT and not facts.is_stack(release.name)
        if release.wheels and (release.is_ready or not (may_build and mend)):
            wheel = self.shelf.download(release.wheels[0])
            if not (may_build and self._is_for_another_torch(wheel)):
                _require_same(wheel.path.name, wheel.sha256, expected if wheel.is_pure else None)
                return self._mended(Made(wheel), release.day) if mend else Made(wheel)
        fetched = self.sources_of(release)
        _require_same(fetched.origin.name, fetched.origin.digest, expected)
        named = f"{release.name}=={release.version}" if fetched.origin.kind == "index" else None
        return self._built(fetched, named, release.day, mend=mend)

    def sources_of(self, release: Release) -> Fetched:
        assert release.sdist
        file = self.shelf.download(release.sdist)
        origin = Origin(kind="index" if release.sdist.sha256 else "sdist", name=file.path.name, digest=file.sha256)
        return from_archive(file.path.read_bytes(), origin)

    def of_source(self, source: str, *, mend: bool = True) -> Made:
        """A git URL, or the path of a folder, an sdist or a wheel."""
        if source.endswith(".whl"):
            return self._of_wheel(self.root / source, source)
        with self.working(f"Fetching {_without_credentials(source)}"):
            fetched = fetch(place := self._place(source), self.shelf.index)
        if isinstance(place, GitUrl):
            inner = "" if place.subdirectory == "." else f"#subdirectory={place.subdirectory}"
            source = f"git+{_without_credentials(place.url)}@{fetched.origin.digest}{inner}"
        return replace(self._built(fetched, None, None, mend=mend), source=source)

    def has_changed(self, package: lock.Package) -> bool:
        """Whether a source on this machine is no longer what the wheel was made from."""
        if not package.source or package.source.startswith("git+") or not (path := self.root / package.source).exists():
            return False
        now = archives.tree_digest(read_folder(path.resolve())) if path.is_dir() else archives.sha256(path.read_bytes())
        return now != package.source_sha256

    def _place(self, source: str) -> Place:
        if source.startswith("git+") and (place := place_of(source)):
            return place
        if (path := self.root / source).is_file():
            return Archive(path)
        if not any((path / name).is_file() for name in BUILD_SCRIPTS):
            problem = f"has no {' or '.join(BUILD_SCRIPTS)}" if path.is_dir() else "does not exist"
            raise InvalidInput(
                f"{_without_credentials(source)} {problem}. Name a package, git+URL or a package's folder."
            )
        return Folder(path)

    def _of_wheel(self, path: Path, source: str) -> Made:
        if not path.is_file() or self.base.rank(path.name) is None:
            raise InvalidInput(f"{source} is not there, or is no wheel for Python {self.base.version} on this machine.")
        wheel = self.shelf.keep(path.name, path.read_bytes())
        return Made(wheel, None, wheel.sha256, source)

    def _serves(self, wheel: lock.Wheel) -> bool:
        has_the_cards = wheel.cards is None or all(fit(card, wheel.cards) for card in self.target.architectures)
        loads = self.target.backend == "rocm" or all(backend_of(card) != "rocm" for card in wheel.cards or ())
        is_for_this_python = self.base.rank(wheel.name) is not None and wheel.torch in (None, self.base.torch)
        return is_for_this_python and has_the_cards and loads

    def _is_for_another_torch(self, wheel: WheelFile) -> bool:
        """A library that links torch's C++ loads only in the release that it was compiled against."""
        pins = [x.specifier for x in wheel.requirements(self.base.version) if x.name == "torch"]
        if wheel.is_pure or any("==" in str(pin) and pin.contains(self.base.torch or "0") for pin in pins):
            return False
        return any(b"\0_ZN3c10" in data for data in wheel.read(r"\.so$").values())

    def _mended(self, plain: Made, day: date | None) -> Made:
        wheel = plain.wheel
        if not wheel.is_pure or (day and day >= HORIZON) or wheel.name in facts.NEWEST:
            return plain

        def mend() -> WheelFile:
            try:
                with self.working(f"Mending {wheel.name} {wheel.version}"):
                    mended = mended_wheel(wheel.path.read_bytes(), day)
            except InvalidInput as error:
                self.libraries.tools.say(f"{wheel.path.name} is installed without being mended. {error}")
                return wheel
            new = self.shelf.keep(mended.filename, mended.data)
            return new if any(new.read(r"/opforge/python\.patch$").values()) else wheel

        new = self.shelf.remembered(["mended", wheel.sha256, day, own_code()], mend)
        return (
            plain
            if new.sha256 == wheel.sha256
            else Made(new, plain.made or "mended", plain.source_sha256 or wheel.sha256)
        )

    def _built(self, fetched: Fetched, release: str | None, day: date | None, *, mend: bool) -> Made:
        scripts = b"".join(fetched.files.get(name, b"") for name in BUILD_SCRIPTS)
        if _BUILDS.search(scripts) and any(name.endswith(_COMPILED) for name in fetched.files):
            try:
                return self._compiled(fetched, release)
            except PurePython:
                pass
            except (StepFailed, InvalidInput) as error:
                if _USES_TORCH.search(scripts) or isinstance(error, NoToolchain):
                    raise
                self.libraries.tools.say(
                    f"{str(error).splitlines()[0]} So {fetched.origin.name} is built as pip would."
                )
        key = ["built", fetched.origin.digest, self.base.version]
        made = Made(self.shelf.remembered(key, lambda: self._by_its_backend(fetched)), "built", fetched.origin.digest)
        return self._mended(made, day) if mend else made

    def _compiled(self, fetched: Fetched, release: str | None) -> Made:
        has_gpu_code = any(name.endswith((".cu", ".hip")) for name in fetched.files)
        target = self.target if has_gpu_code else self.libraries.tools.catalog.targets["cpu"]
        if not (found := self.libraries.found(fetched.origin, target, self.base)):
            self.libraries.tools.say(
                f"Building {fetched.origin.name} for {target.name}. The wheel is kept for next time."
            )
            found = self.libraries.built(fetched, release, target, self.base)
        stored, data = found
        cards = tuple(stored.info.architectures) if has_gpu_code else None
        torch = self.base.torch if stored.info.abi == "classic" else None
        return Made(self.shelf.keep(stored.filename, data), "built", fetched.origin.digest, None, cards, torch)

    def _by_its_backend(self, fetched: Fetched) -> WheelFile:
        """Old scripts import what they never declared, such as NumPy or torch. The second try has those."""
        with tempfile.TemporaryDirectory() as scratch, self.working(f"Building {fetched.origin.name}"):
            source, out, inside = (Path(scratch, name) for name in ("source", "out", "env"))
            archives.write_tree(fetched.files, source)
            try:
                wheel = self.uv.build(source, out)
            except NotInstalled:
                folder.lend(inside, self.base, self.uv)
                for requirement in (OLD_SETUPTOOLS, "cython", *([] if "numpy" in self.base.held else ["numpy"])):
                    with suppress(NotInstalled):
                        self.uv.install_by_name(inside, requirement)
                wheel = self.uv.build(source, out, inside)
            return self.shelf.keep(wheel.name, wheel.read_bytes())


def _require_same(name: str, sha256: str, expected: str | None) -> None:
    if expected and sha256 != expected:
        raise InvalidInput(
            f"{name} does not have the SHA-256 that {lock.LOCK_FILE} has for it, so it was not used. "
            "If you trust the index, delete the hashes of that package there."
        )


def _without_credentials(url: str) -> str:
    return re.sub(r"(https?://)[^/@]*@", r"\1", url)
