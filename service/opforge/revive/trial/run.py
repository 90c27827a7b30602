"""Runs a command in the environment until it ends, or fails in a way that opforge has no cure for."""

import os
import re
import shlex
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from opforge.base.errors import InvalidInput, OpforgeError
from opforge.base.words import counted
from opforge.host.command import Ended, run_command
from opforge.host.pythons import NoAnswer, ask
from opforge.revive import writing
from opforge.revive.environment import folder
from opforge.revive.preparing import Preparation
from opforge.revive.report import NotInstalled, Revival, Trial
from opforge.revive.trial.causes import cause_of
from opforge.revive.trial.errors import Error, Note, last_errors, read_notes

if TYPE_CHECKING:
    from opforge.revive.trial.remedies import Remedies

EARLY = 300
"""Seconds. A later restart could waste hours, or write over results, so it is the user's to make."""
MOST_RESTARTS = 15


@dataclass
class Trier:
    preparation: Preparation
    report: Revival
    say: Callable[[str], None]
    _changes: list[str] = field(default_factory=list)
    _met: set[tuple[str, ...]] = field(default_factory=set)

    def run(self, command: Sequence[str], output: int | None) -> Revival:
        """`output` takes the place of the command's standard output."""
        place, runs = self._working_folder(command), 0
        while True:
            began, runs = time.time(), runs + 1
            ended, notes = self._once(command, place, output)
            if not self._is_worth_another(ended, notes, began, runs):
                break
        with suppress(OpforgeError, OSError), writing.locked(self.preparation.root):  # it only saves the next run time
            self.preparation.note_outputs()
        trial = Trial(command=[*command], exit_code=ended.status, runs=runs, changes=self._changes)
        return self.report.model_copy(update={"trial": trial})

    def try_imports(self) -> Revival:
        """With no command, what the work imports as it starts stands in for one."""
        starting = self.preparation.supplier.project.uses.at_the_start
        problems: dict[str, str | None] = {}
        for _ in range(MOST_RESTARTS + 1):
            owners = {x: name for name, made in self.preparation.chosen.made.items() for x in made.wheel.modules}
            began, names = time.time(), [x for x in starting if x.partition(".")[0] in owners or x.startswith("PIL.")]
            with tempfile.TemporaryDirectory() as scratch, self.preparation.working("Importing the packages"):
                try:
                    problems = (
                        ask(folder.python_in(self.preparation.root), "import_each", names, scratch) if names else {}
                    )
                except NoAnswer as error:
                    problems = dict.fromkeys(names[:1], error.reason)
                errors = [error for note in read_notes(Path(scratch)) for error in note.errors]
            if not self._cure(errors, began):
                break
        self.preparation.note_imports(report := _with_imports(self.report, problems, owners, starting))
        return report

    def _once(self, command: Sequence[str], place: Path | None, output: int | None) -> tuple[Ended, list[Note]]:
        with tempfile.TemporaryDirectory(prefix="opforge-") as scratch, folder.in_use(self.preparation.root) as home:
            variables = {name: value for name, value in os.environ.items() if name != "PYTHONHOME"}
            path = os.pathsep.join([str(home / "bin"), *os.get_exec_path()])
            variables |= {"PATH": path, "VIRTUAL_ENV": str(home), "OPFORGE_TRIAL": scratch}
            if "/" not in command[0] and not shutil.which(command[0], path=path):
                start = "python " if command[0].endswith(".py") else "bash " if command[0].endswith(".sh") else None
                advice = f" Try: -- {start}{shlex.join(command)}" if start else ""
                raise InvalidInput(f"There is no program {command[0]!r} in the environment or on your PATH.{advice}")
            return run_command(command, variables, place, output), read_notes(Path(scratch))

    def _is_worth_another(self, ended: Ended, notes: list[Note], began: float, runs: int) -> bool:
        if ended.ending == "interrupted":
            return False
        # A script may hide that its Python has failed, as with `python train.py | tee log`.
        notes = notes if ended.status else [note for note in notes if not note.is_a_probe]
        seconds = time.time() - began
        if not self._cure(last_errors(notes), began):
            return False
        if not ended.status:
            self.say("The command itself gave no error, so it is not started again.")
        elif seconds > EARLY:
            self.say(
                f"It had run for {seconds / 60:.0f} minutes, so it is not started again. Resume or restart it yourself."
            )
        elif runs > MOST_RESTARTS:
            self.say(f"It has been started {runs} times. Run the same command again to go on.")
        else:
            return True
        return False

    def _cure(self, errors: Iterable[Error], began: float) -> bool:
        """Whether something was changed. The command's own exit status matters more than a cure that cannot be had."""
        if not (known := [error for error in errors if cause_of(error)]):
            return False
        try:
            with writing.locked(self.preparation.root, self.say):
                return self._cure_one(known, began)
        except OpforgeError as error:
            self.say(f"That could not be mended, and the environment is as it was: {error}")
            return False

    def _cure_one(self, errors: list[Error], began: float) -> bool:
        preparation, advice = self.preparation, []
        remedies = self._remedies(began)
        for error in errors:
            if (identity := remedies.identity(error)) in self._met:
                advice.append(f"That is the same error again, so opforge leaves it to you: {error}")
                continue
            with preparation.working("Looking for the cause"):
                remedy = remedies.for_error(error)
            if remedy and remedy.is_advice:
                advice.append(remedy.says)
            elif remedy and (report := preparation.change(remedy.files, remedy.change)):
                self._met.add(identity)
                self.report = report
                if all(want.name in preparation.chosen.made for want in (remedy.change.wants if remedy.change else ())):
                    self._changes.append(remedy.says)
                    self.say(f"{remedy.says}.")
                    return True
                return self._say_why_not(error, began)
        for line in advice[:1]:
            self.say(line)
        return False

    def _remedies(self, began: float) -> "Remedies":
        from opforge.revive.trial.remedies import Remedies  # slow to import, and most runs do not fail

        return Remedies(self.preparation.supplier, self.preparation.chosen, began)

    def _say_why_not(self, error: Error, began: float) -> bool:
        """The package could not be had after all. The remedy is now advice that says why."""
        remedy = self._remedies(began).for_error(error)
        self.say(remedy.says if remedy and remedy.is_advice else f"opforge found no package that cures this: {error}")
        return False

    def _working_folder(self, command: Sequence[str]) -> Path | None:
        """The user's own, unless the command names files that are only in the checkout."""
        root, files = self.preparation.root, [word for word in command if re.search(r"\.(?:py|sh)$", word)]
        if Path.cwd().is_relative_to(root) or not files or Path(files[0]).exists() or not (root / files[0]).exists():
            return None
        self.say(f"{files[0]} is in the checkout, so the command runs there.")
        return root


def summary(trial: Trial) -> str:
    after = f", after {counted(len(trial.changes), 'change')}" if trial.changes else ""
    return (
        f"The command ended with exit code {trial.exit_code}{after}." if trial.exit_code else f"The command ran{after}."
    )


def _with_imports(
    report: Revival, problems: dict[str, str | None], owners: dict[str, str], is_sure: dict[str, bool]
) -> Revival:
    seen: dict[str | None, bool] = {}
    failed: dict[str, NotInstalled] = {}
    for name, problem in problems.items():
        owner = owners.get(module := name.partition(".")[0])
        seen[owner] = seen.get(owner, True) and not problem
        if problem and (is_sure[name] or module not in failed):
            why = f"{name} does not import: {problem.splitlines()[0].rstrip('.')}"
            give = f"{owner or module}==VERSION"
            failed[module] = NotInstalled(module=module, why=why, give=give, is_essential=is_sure[name])
    packages = [package.model_copy(update={"imports": seen.get(package.name)}) for package in report.packages]
    others = [each for each in report.not_installed if each.module not in failed]
    return report.model_copy(update={"packages": packages, "not_installed": [*others, *failed.values()]})
