"""Brings a checkout's environment and its lock up to date. Until all is at hand, both stay as they were."""

import sys
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from pathlib import Path

from packaging.version import Version

from opforge.base.errors import InvalidInput, Unavailable
from opforge.host.machine import find_cards
from opforge.library.index import usual_index
from opforge.project import age
from opforge.project.age.estimate import age_of
from opforge.revive import journal, writing
from opforge.revive.environment import folder, torches
from opforge.revive.environment.base import Base
from opforge.revive.environment.choosing import Chooser, Chosen
from opforge.revive.environment.deciding import Decision
from opforge.revive.environment.libraries import Libraries
from opforge.revive.environment.lock import LOCK_FILE, Lock, as_toml, read_lock
from opforge.revive.environment.shelf import Shelf, linked_folders
from opforge.revive.environment.uv import Uv
from opforge.revive.environment.wants import Want, Wants, day_of
from opforge.revive.environment.workshop import Working, Workshop
from opforge.revive.moves import current_journal
from opforge.revive.request import Wish
from opforge.tree.snapshot import Snapshot


@dataclass(frozen=True)
class Change:
    """What a failed run leads to."""

    moves: tuple[Decision, ...] = ()
    wants: tuple[Want, ...] = ()
    of_the_lock: Callable[[Lock], Lock] = lambda lock: lock


class Supplier:
    def __init__(
        self, snapshot: Snapshot, scripts: Collection[str], wish: Wish, libraries: Libraries, working: Working
    ) -> None:
        self._snapshot, self._scripts, self._wish = snapshot, scripts, wish
        self._libraries, self._working, self._say = libraries, working, libraries.tools.say
        self._index = usual_index(libraries.settings)
        self.root = snapshot.root

    @cached_property
    def _given_base(self) -> Base:
        base = Base(self._wish.python)
        return base if base.is_new_enough else Base(Path(sys.executable))

    @cached_property
    def project(self) -> Wants:
        return Wants(self._snapshot, self._given_base.version, self._scripts)

    @cached_property
    def age(self) -> age.Age:
        return age_of(self._snapshot, self._wish.written_for)

    @cached_property
    def day(self) -> date | None:
        return day_of(self._snapshot, self.age)

    @cached_property
    def workshop(self) -> Workshop:
        base, cache = self._foundation[0], self._libraries.settings.cache / "packages"
        shelf = Shelf(self._index, base, cache, [*filter(None, [self._wish.wheels]), *linked_folders()])
        uv = Uv(self._index, base.path)
        return Workshop(self.root, base, self._wish.target, shelf, uv, self._libraries, self._working)

    @property
    def lock(self) -> Lock:
        return read_lock(self._lock_bytes(), self.root)

    def supply(self, change: Change = Change()) -> Chosen:
        """The caller holds the checkout's lock."""
        try:
            return self._supply(change)
        except KeyboardInterrupt:
            self._say("Stopped. The environment is as it was, and what has been downloaded or built is kept.")
            raise
        except Unavailable as error:
            if not self._wish.wheels:
                raise
            raise Unavailable(f"{self._why_the_index_was_asked(self._wish.wheels)}\n{error}") from error

    def _why_the_index_was_asked(self, wheels: Path) -> str:
        lock, again = self.lock, "Run --env --out where there is a network, and bring that lock and its wheels."
        if not self._given_base.torch and "torch" not in lock.packages:
            return f"{self._wish.python} has no torch of today. Name a Python that has one with --python."
        for name, package in lock.packages.items():
            if package.is_edited:
                return f"{name} was edited in {LOCK_FILE}, which has no hash of that version yet. {again}"
            if not self.workshop.at_hand(package):
                return f"{wheels} has no {name} {package.version} for this Python and card. {again}"
        return f"{LOCK_FILE} does not have all that is needed here. {again}"

    def _supply(self, change: Change) -> Chosen:
        was, workshop = self._lock_bytes(), self.workshop
        earlier = change.of_the_lock(read := read_lock(was, self.root))
        torch = [x for x in self._foundation[1] if not self._has_a_torch_that_suits(earlier)]
        wants = [*self.project.chosen[0].values(), *change.wants]
        chooser = Chooser(workshop, self.project, lambda: self.day, earlier)
        chosen = chooser.choose(self._wish.givens, [*torch, *change.moves], wants)
        wheels = [made.wheel for made in chosen.made.values()]
        edits = [edit for name in chosen.made for edit in chosen.lock.packages[name].edits]
        with self._working("Making the environment"):
            new = folder.make(self.root, workshop.base, workshop.uv, wheels, edits, chosen.lock.on_path)
        with writing.uninterrupted():
            try:
                if chosen.lock != read or was is None:
                    self._write(was, as_toml(chosen.lock, was))
            except BaseException:
                if new:
                    folder.discard(self.root, new)
                raise
            if new:
                folder.take_into_use(self.root, new)
        return chosen

    def _lock_bytes(self) -> bytes | None:
        content = writing.read(self.root, LOCK_FILE)
        if isinstance(content, writing.Link):
            raise InvalidInput(
                f"{self.root / LOCK_FILE} is a link, and opforge may have to write it. Put a copy there."
            )
        return content

    def _write(self, was: bytes | None, now: bytes) -> None:
        files = {name: data for name, data in self._snapshot.files.items() if name != LOCK_FILE}
        as_read = replace(self._snapshot, files=files | ({} if was is None else {LOCK_FILE: was}))
        if journal.apply(as_read, current_journal(self.root), {LOCK_FILE: now}):
            raise InvalidInput(f"{LOCK_FILE} was edited meanwhile, so nothing was changed. Run this again.")

    @cached_property
    def _foundation(self) -> tuple[Base, list[Decision]]:
        """The Python to build on, and the torch to get if it has none."""
        base, lock = self._given_base, self.lock
        is_given = any(each.requirement and each.requirement.name == "torch" for each in self._wish.givens)
        if base.torch or is_given or not ("torch" in self.project.chosen[0] or "torch" in lock.from_python):
            return base, []
        is_locked = self._has_a_torch_that_suits(lock)
        if is_locked and any(base.rank(wheel.name) is not None for wheel in lock.packages["torch"].wheels):
            return base, []
        files = [file for file in self._index.files("torch") if not (file.is_sdist or file.is_yanked)]
        cards, builds = self._wish.target.architectures, self._libraries.tools.catalog.torch_builds
        if is_locked:
            version = Version(lock.packages["torch"].version)
        else:
            version = torches.choose_torch((file.version for file in files), cards, _driver(), builds)
        own = [file for file in files if file.version.public == version.public]
        base = torches.python_for(own, base, Uv(self._index, base.path))
        reason = f"the newest with code for {', '.join(cards)}" if cards else "the newest"
        self._say(
            f"{self._wish.python} has no torch of today. The environment gets {version}, on Python {base.version}."
        )
        return base, [Decision("torch", f"there was none at hand; {reason}", "kept", str(version))]

    def _has_a_torch_that_suits(self, lock: Lock) -> bool:
        if not (torch := lock.packages.get("torch")):
            return False
        cards, builds = self._wish.target.architectures, self._libraries.tools.catalog.torch_builds
        is_the_users = torch.role == "given" or torch.is_edited
        return is_the_users or torches.suits(Version(torch.version), cards, _driver(), builds)


def _driver() -> str | None:
    return next((card.driver for card in find_cards()), None)
