"""Hashes all that is stored, and mends what it can: from a backup, from the catalog, or by compiling again."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from opforge.base import archives
from opforge.base.errors import Damaged, InvalidInput, NotFound, OpforgeError
from opforge.base.progress import Progress
from opforge.base.settings import Settings
from opforge.catalog.load import Catalog
from opforge.catalog.targets import select
from opforge.model.builds import Wheel
from opforge.pipeline import cache, repair
from opforge.pipeline.plan import make_plan
from opforge.pipeline.run import Pipeline, stored_wheel
from opforge.store import builds, damage, packages, private, wheels
from opforge.store.database import Database
from opforge.store.files import Files, LocalFiles

Kind = Literal["sources", "wheel", "metadata", "unused", "cache"]
_ORDER: tuple[Kind, ...] = ("sources", "wheel", "metadata", "unused", "cache")
"""Wheels are made from sources, and METADATA is taken from wheels."""


@dataclass(frozen=True)
class StoredFile:
    kind: Kind
    name: str
    """Its SHA-256, or its path in the cache."""
    wheel: str | None = None
    """The SHA-256 of the wheel that it belongs to."""


@dataclass(frozen=True)
class StoreCheck:
    settings: Settings
    catalog: Catalog
    database: Database
    files: Files

    def everything(self) -> list[StoredFile]:
        found = [StoredFile("cache", str(path)) for path in cache.sealed_files(self.settings.cache)]
        if isinstance(self.files, LocalFiles):
            found += [StoredFile("unused", path.name) for path in self.files.stored()]
        found += [StoredFile("sources", digest) for digest in self.database.read(builds.active).values()]
        hidden = self.database.read(private.wheels_with)
        # A file that several wheels have is checked once, as the last one's. That is a published one, if any is.
        for each in sorted(self.database.read(wheels.stored_files), key=lambda each: each.sha256 not in hidden):
            found += [StoredFile("sources", each.source_digest, each.sha256), StoredFile("wheel", *[each.sha256] * 2)]
            found += [StoredFile("metadata", each.metadata_sha256, each.sha256)]
        return sorted({file.name: file for file in found}.values(), key=lambda file: _ORDER.index(file.kind))

    def is_whole(self, file: StoredFile) -> bool:
        try:
            if file.kind == "cache":
                return cache.unseal(Path(file.name)) is not None
            return repair.is_whole(self.files, file.name)
        except (NotFound, FileNotFoundError):
            if self.database.read(damage.is_needed, file.name):
                raise InvalidInput(f"The server knows nothing of {file.name}, so it has another database.") from None
            return True  # nothing needs it any more, and `gc` has taken it meanwhile

    def is_missed(self, file: StoredFile) -> bool:
        """Not if it belongs to withdrawn wheels alone: nothing serves those."""
        return file.kind in ("unused", "cache") or self.database.read(damage.is_needed, file.name, withdrawn=False)

    def wheel_of(self, file: StoredFile) -> Wheel | None:
        """A private wheel may have been forgotten since the file was listed."""
        return self.database.read(wheels.get_many, {file.wheel}).get(file.wheel) if file.wheel else None

    def describe(self, file: StoredFile) -> str:
        found = self.wheel_of(file)
        wheel = found.filename if found else "a private wheel" if file.wheel else "a waiting job"
        words = {"sources": f"the sources of {wheel}", "wheel": wheel, "metadata": f"the METADATA of {wheel}"}
        return f"{words.get(file.kind, 'a cached file' if file.kind == 'cache' else 'an unused file')} ({file.name})"


@dataclass(frozen=True)
class Repairs:
    check: StoreCheck
    backups: Sequence[Path]
    pipeline: Callable[[], Pipeline]
    """Called only when something has to be compiled."""
    showing: Callable[[str], AbstractContextManager[Progress]]

    def mend(self, file: StoredFile) -> str:
        """Return what was done, or raise what stands in the way."""
        check, database = self.check, self.check.database
        if file.kind == "cache":
            cache.Cache(check.settings.cache, database).drop(Path(file.name))
            return "removed, and will be compiled when it is needed"
        wheel = self.check.wheel_of(file)
        for copy in self._copies(file.name, wheel.filename if wheel and file.kind == "wheel" else file.name):
            if archives.sha256(data := copy.read_bytes()) == file.name:
                check.files.put(data)
                return f"restored from {copy}"
        if check.is_whole(file):
            return "restored"
        if file.kind != "unused" and (owners := database.read(private.wheels_with, file.name)):
            database.write(private.forget, owners)
        if file.kind == "unused" or not database.read(damage.is_needed, file.name):
            LocalFiles(check.settings.home).path(file.name).unlink(missing_ok=True)
            database.write(damage.close, file.name)
            return "removed"
        try:
            if not wheel or file.kind == "sources":
                repair.sources(check.files, check.catalog, file.name)
                return "restored from the catalog"
            if file.kind == "metadata":
                repair.restore_metadata(check.files, wheel)
                return "restored from its wheel"
            return self._rebuild(wheel)
        except Damaged:
            cause = {"sources": "No other copy is here", "wheel": "Its sources are damaged too"}
            raise Damaged(
                f"{cause.get(file.kind, 'Its wheel is damaged too')}. "
                "Name a backup with --from, build or upload the same sources again, or withdraw the wheel."
            ) from None

    def _copies(self, *names: str) -> Iterator[Path]:
        for folder in self.backups:
            for name in names:
                places = (folder / name, folder / name[:2] / name, folder / "files" / name[:2] / name)
                yield from filter(Path.is_file, (*places, folder / "files" / names[0] / name))

    def _rebuild(self, wheel: Wheel) -> str:
        if wheel.private:
            raise OpforgeError("It is private, and its build is not over. Try again then.")
        if wheel.withdrawn:
            raise OpforgeError("A withdrawn wheel is not built again.")
        catalog, database, info = self.check.catalog, self.check.database, wheel.info
        digest = database.read(wheels.detail, wheel.sha256).inputs.source_digest
        sources = repair.sources(self.check.files, catalog, digest)
        [target] = select([info.target], catalog.targets)
        plan = make_plan(catalog, sources, target, *((info.torch, info.python) if info.abi == "classic" else ()))
        is_a_release = database.read(packages.owner, info.package) == packages.INDEX
        uploader = packages.INDEX if is_a_release else database.read(packages.uploader, digest)
        plan, pipeline = replace(plan, uploader=uploader), self.pipeline()
        if (is_a_release or database.read(packages.was_uploaded, digest)) and not pipeline.engine.isolates:
            raise OpforgeError("Uploaded code runs only in containers. Run this where Docker is, as on a worker.")
        with self.showing(f"{info.package} {info.version}") as progress:
            if pipeline.restore(plan, wheel, progress):
                return "rebuilt, with the same bytes"
            if database.read(wheels.has_successor, wheel.sha256):  # a new revision would put old code before it
                database.write(wheels.lose, wheel.sha256, "a later revision is on offer")
                return "LOST: a rebuild gave other bytes. It is withdrawn, and a later revision is on offer"
            database.read(stored_wheel, plan)  # which refuses inputs that have proved wrong
            successor = pipeline.make(plan, progress, lost=wheel.sha256)
            return f"LOST: a rebuild gave other bytes. It is withdrawn, and {successor.filename} takes its place"
