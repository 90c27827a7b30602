"""`--env`: the environment first, and then the checkout's own revival, in that environment's Python."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from opforge.host.pythons import ask
from opforge.project.revived import RECORD, earlier_record, stale_libraries
from opforge.revive import journal, last_run, readiness, writing
from opforge.revive.environment import folder
from opforge.revive.environment.lock import LOCK_FILE
from opforge.revive.environment.scripts import scripts_in
from opforge.revive.moves import current_journal
from opforge.revive.python import UserPython, import_problems, link_names
from opforge.revive.readiness import Ready
from opforge.revive.report import NotInstalled, Package, Revival
from opforge.revive.request import Request, Tools, Wish
from opforge.tree.own_code import own_code
from opforge.tree.snapshot import Snapshot, take_snapshot

if TYPE_CHECKING:
    from opforge.revive.environment.choosing import Chosen
    from opforge.revive.environment.libraries import Libraries
    from opforge.revive.environment.supply import Change, Supplier
    from opforge.revive.environment.workshop import Working


@dataclass
class Preparation:
    """Its methods are called with the checkout's lock held. What a ready checkout does not need is imported late."""

    request: Request
    wish: Wish
    tools: Tools
    libraries: Callable[[], Libraries]
    working: Working
    command: Sequence[str]

    def __post_init__(self) -> None:
        self.root, self.was_ready = self.request.root, False

    @cached_property
    def _snapshot(self) -> Snapshot:
        return take_snapshot(self.root)

    @cached_property
    def _scripts(self) -> tuple[str, ...]:
        return tuple(scripts_in(self.command, self._snapshot))

    @cached_property
    def supplier(self) -> Supplier:
        from opforge.revive.environment.supply import Supplier

        return Supplier(self._snapshot, self._scripts, self.wish, self.libraries(), self.working)

    @cached_property
    def chosen(self) -> Chosen:
        return self.supplier.supply()

    def prepare(self) -> Revival:
        ready = readiness.read_ready(self.root)
        outdated = ready and self._outdated(ready)
        if ready and not outdated and ready.supplied == self._supplied() and not self.request.out:
            self.was_ready = True
            return ready.report
        chosen = self.chosen
        if ready and not outdated and not self.request.out and all(x.abi != "classic" for x in ready.report.modules):
            report = self._linked_again(ready.report)
        else:
            from opforge.revive import run

            if outdated:
                self.tools.say(f"The checkout is revived again, as {outdated}.")
            python = folder.python_in(self.root)
            report = run.revive(replace(self.request, python=python, scripts=self._scripts), self.tools)
        now, outputs = take_snapshot(self.root), ready.outputs if ready else []
        revived = self._revived(now) if report.status != "failed" and last_run.other_inputs(now) is not None else ""
        ready = Ready(
            report=report, files=readiness.hashes(now, outputs), outputs=outputs, revived=revived, supplied=""
        )
        return self._finish(ready, chosen)

    def change(self, files: Mapping[str, tuple[bytes, bytes]], change: Change | None) -> Revival | None:
        """After a run that failed. None if a file is no longer what was read."""
        snapshot = take_snapshot(self.root).changed({name: old for name, (old, _) in files.items()})
        if files and journal.apply(snapshot, current_journal(self.root), {x: new for x, (_, new) in files.items()}):
            return None
        if change:
            self.chosen = self.supplier.supply(change)
        ready = readiness.read_ready(self.root)
        assert ready
        mended = sorted({*ready.report.mended, *files})
        report = self._linked_again(ready.report.model_copy(update={"mended": mended}), try_them=False)
        return self._finish(ready.with_mends(files).model_copy(update={"report": report}), self.chosen)

    def note_outputs(self) -> None:
        if ready := readiness.read_ready(self.root):
            readiness.save_ready(self.root, ready.with_outputs(take_snapshot(self.root).files))

    def note_imports(self, report: Revival) -> None:
        if ready := readiness.read_ready(self.root):
            seen = ready.report.model_copy(update={"packages": report.packages, "not_installed": report.not_installed})
            readiness.save_ready(self.root, ready.model_copy(update={"report": seen}))

    def _finish(self, ready: Ready, chosen: Chosen) -> Revival:
        report = ready.report
        if out := self.request.out:
            self.supplier.workshop.shelf.copy_out((made.wheel for made in chosen.made.values()), out)
        wheels = [str(out / made.wheel.path.name) for made in chosen.made.values()] if out else []
        report = report.model_copy(
            update={
                "environment": str(self.root / folder.ENVIRONMENT),
                "packages": list(_packages(chosen)),
                "not_installed": list(self._not_installed(report, chosen)),
                "failures": report.failures | chosen.failures,
                "wheels": list(dict.fromkeys([*report.wheels, *wheels])) if out else [],
            }
        )
        supplied = "" if chosen.failures else self._supplied()
        stored = report.model_copy(update={"failures": ready.report.failures, "wheels": []})
        readiness.save_ready(self.root, ready.model_copy(update={"report": stored, "supplied": supplied}))
        return report

    def _not_installed(self, report: Revival, chosen: Chosen) -> Iterator[NotInstalled]:
        project, modules = self.supplier.project, {x for made in chosen.made.values() for x in made.wheel.modules}
        tops = sorted({each.module.partition(".")[0] for each in report.not_installed})
        absent = ask(folder.python_in(self.root), "lacks", [x for x in tops if x.isidentifier()], with_pythonpath=True)
        others = {each.module: each for each in report.not_installed if each.module in absent or "." in each.module}
        for name, why in chosen.lock.left_out.items():
            if name in report.missing_packages and (want := project.chosen[0].get(name)):
                said = f"{want.why}, but it could not be had: {why.rstrip('.')}"
                others[name] = NotInstalled(
                    module=name, why=said, give="GIT_URL_OR_FOLDER", is_essential=want.is_essential
                )
        return (each for module, each in others.items() if module not in modules and module not in chosen.made)

    def _outdated(self, ready: Ready) -> str | None:
        """Why the last revival does not serve. On a machine with no network, that is what the user has to undo."""
        snapshot, target = self._snapshot, self.request.targets[0].name
        files = readiness.hashes(snapshot, ready.outputs)
        if changed := sorted(name for name, _ in files.items() ^ ready.files.items()):
            return f"{changed[0]!r} has changed"
        if stale := stale_libraries(earlier_record(self.root), snapshot):
            return f"{min(stale)!r} is out of date"
        if ready.report.target != target:
            return f"it was for {ready.report.target}, and this is for {target}"
        if not ready.revived:
            return "the last revival was not whole"
        if ready.revived != self._revived(snapshot):
            return "opforge, an option or a file that the build scripts read is not the same"
        return None

    def _revived(self, snapshot: Snapshot) -> str:
        request = self.request
        options = [request.targets, request.abi, request.variables, request.written_for]
        return readiness.digest(own_code(), options, last_run.other_inputs(snapshot), (self.root / RECORD).exists())

    def _supplied(self) -> str:
        wish, base = self.wish, UserPython(self.wish.python)
        sources = [self.root / each.source for each in wish.givens if each.source and "://" not in each.source]
        contents = [take_snapshot(x).digest if x.is_dir() else x.exists() and x.stat().st_mtime_ns for x in sources]
        theirs = [base.version, sorted(base.installed().items())]
        state = [
            writing.read(self.root, LOCK_FILE),
            folder.note_in(self.root),
            (self.root / folder.ENVIRONMENT).resolve(),
        ]
        return readiness.digest(
            wish.python, wish.target, [*map(str, wish.givens)], contents, theirs, state, self._scripts
        )

    def _linked_again(self, report: Revival, *, try_them: bool = True) -> Revival:
        """The code is as it was revived, maybe on another machine. So no build script has to run."""
        user, record = UserPython(folder.python_in(self.root)), earlier_record(self.root)
        notes = list(dict.fromkeys([*report.notes, *link_names(user, self.root, record)]))
        tried = {x.path: x.name if x.name in record.exports else None for x in report.modules if x.path and x.imports}
        problems = import_problems(user.path, self.root, tried) if tried and try_them else {}
        modules = [
            x.model_copy(update={"imports": False, "error": f"It does not import here: {problems[x.path]}"})
            if x.path in problems
            else x
            for x in report.modules
        ]
        return report.model_copy(
            update={"root": str(self.root), "python": str(user.path), "modules": modules, "notes": notes}
        )


def _packages(chosen: Chosen) -> Iterator[Package]:
    for name, package in ((x, chosen.lock.packages[x]) for x in sorted(chosen.made)):
        state, is_direct = package.made or "installed", package.role != "indirect"
        yield Package(name=name, version=package.version, reason=package.reason, state=state, is_direct=is_direct)
