"""For an error of a run, the one change that cures it, or advice where only the user can choose."""

import difflib
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from opforge.mend.opening import is_added
from opforge.mend.source import Source
from opforge.revive.environment import facts, folder
from opforge.revive.environment.choosing import Chosen
from opforge.revive.environment.deciding import Decision
from opforge.revive.environment.lock import LOCK_FILE, Edit, Lock
from opforge.revive.environment.supply import Change, Supplier
from opforge.revive.environment.wants import Want
from opforge.revive.trial.causes import Cause, NoName, NoPackage, Sign, cause_of
from opforge.revive.trial.errors import Error, Frame
from opforge.revive.trial.lines import MendedLine, drop_import, mend_line
from opforge.revive.trial.moves import Mover
from opforge.tree.files import STATE_FOLDER

_NEVER_AT_FAULT = ("numpy", "torch", "torchvision", "PIL", "_opforge_env", "_opforge_revived")
_TRUST = (
    "The file holds more than plain data, and loading it would run code that it names. "
    "If you trust it, run the command with TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD=1."
)


@dataclass(frozen=True)
class Remedy:
    says: str
    files: dict[str, tuple[bytes, bytes]] = field(default_factory=dict)
    """Of the checkout, each as it is and as it is to be."""
    change: Change | None = None

    @property
    def is_advice(self) -> bool:
        return not (self.files or self.change)


@dataclass(frozen=True)
class Site:
    """The last line on the way to an error that is the project's or a package's."""

    frame: Frame
    path: str
    """From the checkout's root, or from site-packages."""
    package: str | None

    def __str__(self) -> str:
        return f"{self.path}:{self.frame.line}"


class Remedies:
    def __init__(self, supplier: Supplier, chosen: Chosen, began: float) -> None:
        """A file that has been saved since the run `began` is not the one that failed."""
        self._supplier, self._chosen, self._began = supplier, chosen, began
        self._mover = Mover(supplier, chosen.lock, chosen.made)

    def identity(self, error: Error) -> tuple[str, ...]:
        """The same after a mend has moved the line, or a package has been replaced."""
        site, cause = self._site(error), cause_of(error)
        if not isinstance(cause, Sign) or not site:
            return str(cause or error), site.path if site else ""
        lines = Path(site.frame.file).read_bytes().splitlines()[site.frame.line - 1 : site.frame.line]
        return cause.name, site.path, repr(lines), str(site.frame.line)

    def for_error(self, error: Error) -> Remedy | None:
        cause, site = cause_of(error), self._site(error)
        return next(self._remedies(cause, site), None) if cause else None

    def _remedies(self, cause: Cause, site: Site | None) -> Iterator[Remedy]:
        if isinstance(cause, NoPackage) and cause.module not in facts.STANDARD:
            yield from self._for_a_module(cause.module, site)
        elif isinstance(cause, NoName) and (key := facts.module_key(f"{cause.owners[0]}.{cause.name}")).count("."):
            yield from self._for_a_module(key, site)
        if isinstance(cause, Sign):
            yield from self._for_a_sign(cause, site)
        else:
            yield from map(self._moved, filter(None, self._moves(cause, site)))
        if isinstance(cause, NoPackage) and cause.module in facts.STANDARD and site:
            yield from self._for_a_line(drop_import, site)

    def _moves(self, cause: NoName | NoPackage, site: Site | None) -> Iterator[Decision | None]:
        """An old package is mended before another is taken back for it, and moved on only when nothing else helps."""
        missing = cause if isinstance(cause, NoName) else NoName("module", ("Python",), cause.module)
        if site and site.package:
            yield self._mover.to_mended(site.package, site.path, site.frame.line, f"{missing} is gone")
        if isinstance(cause, NoName):
            yield self._mover.to_one_that_has(cause, site.package if site else None)
        top = missing.owners[0].partition(".")[0] if isinstance(cause, NoName) else cause.module
        is_anothers = top in facts.STANDARD or (isinstance(cause, NoName) and facts.providers(top))
        is_anothers = is_anothers and missing.kind != "member"  # the package may only have been given a wrong value
        if site and site.package and is_anothers and self._mover.package_of(top) != site.package:
            yield self._mover.away_from(missing, site.package, site.path)

    def _for_a_module(self, module: str, site: Site | None) -> Iterator[Remedy]:
        project, lock = self._supplier.project, self._chosen.lock
        if project.uses.is_own(module):
            if (place := project.uses.home_of(module)) and place not in lock.on_path:
                change = Change(of_the_lock=lambda old: old.model_copy(update={"on_path": (*old.on_path, place)}))
                yield Remedy(f"Put the checkout's folder {place} on the path, as {module} is in it", change=change)
            return
        want = project.for_module(module, f"{site or 'the command'} imports {module}")
        if not isinstance(want, Want):
            yield Remedy(f"{want.why}. Name it with --with {want.give}.")
        elif want.name in lock.taken_out:
            yield Remedy(f"{want.why}, but {want.name} was taken out of {LOCK_FILE}. To have it: --with {want.name}")
        elif why := lock.left_out.get(want.name) or self._chosen.failures.get(want.name):
            first = why.splitlines()[0].rstrip(".")
            yield Remedy(f"{want.why}, but it could not be had: {first}. Name another source with --with.")
        elif module in facts.LOST_MODULES:
            versions = str(facts.versions_with(module))
            yield from map(self._moved, filter(None, [self._mover.below(want.name, versions, want.why)]))
        elif not {want.name, *facts.rivals(want.name)} & lock.packages.keys():
            yield Remedy(
                f"Installed {want.name}, as {want.why}", change=Change(wants=(replace(want, is_essential=True),))
            )

    def _for_a_sign(self, sign: Sign, site: Site | None) -> Iterator[Remedy]:
        package = site.package if site else None
        if sign is Sign.OBJECTS_IN_A_CHECKPOINT:
            yield Remedy(_TRUST)
        elif sign is Sign.NO_WINDOWS and package in facts.HEADLESS and package:
            move = Decision(facts.HEADLESS[package], f"{package} needs libraries that this machine lacks", "newest")
            move = replace(move, asked=self._chosen.lock.packages[package].asked, is_compiled=True)
            yield Remedy(f"Installed {move.name}, as {move.reason}", change=Change(moves=(move,)))
        elif sign is Sign.OLD_PROTOCOL_BUFFER:
            move_back = self._mover.below(
                "protobuf", "<3.21", f"{package or 'the project'} has code that an old one wrote"
            )
            yield from map(self._moved, filter(None, [move_back]))
        elif sign is Sign.FOR_NUMPY_1 and package:
            yield from map(self._moved, filter(None, [self._mover.to_the_newest(package, "it was built for NumPy 1")]))
        elif site:
            age = None if site.package else self._supplier.age.for_file(site.path)
            yield from self._for_a_line(partial(mend_line, sign=sign, age=age), site)

    def _for_a_line(self, mend: Callable[[Source, Frame], MendedLine | None], site: Site) -> Iterator[Remedy]:
        file = Path(site.frame.file)
        was = file.read_bytes()
        if file.stat().st_mtime > self._began or not (mended := mend(Source.decode(site.path, was), site.frame)):
            return
        if not (name := site.package):
            yield Remedy(f"Mended {site}: {mended.says}", files={site.path: (was, mended.data)})
        elif Source.decode("", was).encoding == "utf-8":
            original = self._chosen.made[name].wheel.read(f"^{re.escape(site.path)}$")[site.path]
            edits = tuple(_edits(site.path, original, mended.data))
            change = Change(of_the_lock=lambda lock: _with_edits(lock, name, site.path, edits))
            yield Remedy(f"Mended {site} of {name}: {mended.says}", change=change)

    def _moved(self, move: Decision) -> Remedy:
        package = self._chosen.lock.packages.get(move.name)
        if package and package.version == move.version:
            return Remedy(f"{move.name} {move.version} is {move.reason}", change=Change(moves=(move,)))
        return Remedy(f"Moved {move.name} to {move.version}, as {move.reason}", change=Change(moves=(move,)))

    def _site(self, error: Error) -> Site | None:
        root = self._supplier.root
        for frame in (
            x for x in reversed(error.frames) if x.file and x.module.partition(".")[0] not in _NEVER_AT_FAULT
        ):
            path = Path(frame.file)
            if not path.is_relative_to(root) or not path.is_file() or is_added(frame.file):
                continue
            if not path.is_relative_to(root / STATE_FOLDER):
                return Site(frame, str(path.relative_to(root)), None)
            inner = frame.file.partition("/site-packages/")[2] if path.is_relative_to(root / folder.ALL) else ""
            if package := next((name for name, made in self._chosen.made.items() if inner in made.wheel.names), None):
                return Site(frame, inner, package)
        return None


def _edits(file: str, original: bytes, mended: bytes) -> Iterator[Edit]:
    old, new = original.splitlines(keepends=True), mended.splitlines(keepends=True)
    for kind, start, end, first, last in difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if kind != "equal":
            yield Edit(
                file=file, line=start + 1, was=b"".join(old[start:end]).decode(), now=b"".join(new[first:last]).decode()
            )


def _with_edits(lock: Lock, name: str, file: str, edits: tuple[Edit, ...]) -> Lock:
    package = lock.packages[name]
    package = package.model_copy(update={"edits": (*(x for x in package.edits if x.file != file), *edits)})
    return lock.model_copy(update={"packages": lock.packages | {name: package}})
