"""Finds the calls that repeat where they were recorded. Any other would one day withdraw a good wheel."""

import json
import os
import subprocess
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from opforge.base.errors import StepFailed
from opforge.model.terms import Frozen
from opforge.recording.spool import LeftOut, Saved, Spool

_MARGIN = 0.25
"""The share of the tolerance that a call may use up on its own card."""
_ROUNDING = 100
"""A difference of more tolerances than this is not one of rounding."""
_NO_CARD = {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": ""}


class Answer(Frozen):
    error: str | None = None
    draws: bool = False
    share: float = 0
    text: str = ""
    nudged_share: float = 0
    tolerance: float = 0

    @property
    def taints_variant(self) -> bool:
        """Whether calls of the same kind may have repeated by luck."""
        return bool(self.error) or self.draws or self.share > _ROUNDING

    @property
    def fault(self) -> str | None:
        if self.error:
            return "it fails when it is called again in a fresh process"
        if self.draws:
            return "it does not repeat, as it draws random numbers"
        if self.share > _ROUNDING:
            return "it does not repeat, as with uninitialised memory, reads outside its arrays, hidden state or a race"
        if self.share > _MARGIN:
            return "it does not repeat closely enough for the tolerance"
        if self.nudged_share > 1:
            return "its results turn on the last bit of its arguments, so another card may round its way to others"
        return None

    @property
    def detail(self) -> str:
        return self.error or (self.text if self.share > _ROUNDING and not self.draws else "")


@dataclass
class Repeater:
    spool: Spool
    left_out: list[LeftOut] = field(default_factory=list)
    torch_versions: set[str] = field(default_factory=set)
    _cards: dict[str, str | None] = field(default_factory=dict)
    """The card that each Python sees when it runs calls with no tensor on one."""

    def harshly(self, calls: Sequence[Saved]) -> list[Saved]:
        """Keep those that repeat backwards, on one thread, in spoilt memory, and with nudged arguments."""
        return self._sift(calls, lambda batch: self._ask(batch[::-1], harsh=True))

    def blanked(self, calls: Sequence[Saved]) -> list[Saved]:
        """Return them with made-up values in the arguments that they do not read, which may be uninitialised."""
        kept = self._sift(calls, lambda batch: self._ask(batch, blank=True))
        return [Saved.model_validate(call.model_dump()) for call in kept]  # whose files are read anew

    def as_a_suite(self, calls: Sequence[Saved]) -> list[Saved]:
        """Keep those that repeat in order. One that goes may have set the state for another, so ask until none does."""
        while len(kept := self._sift(calls, self._ask)) < len(calls):
            calls = kept
        return kept

    def find_hidden_cards(self, calls: Sequence[Saved]) -> None:
        """Some functions take NumPy arrays or CPU tensors and copy them to the card themselves."""
        for batch in _batches([call for call in calls if not call.card]):
            if card := self._cards[batch[0].python]:
                answers = self._ask(batch, hide_card=True)
                for call in batch:
                    call.card = card if answers[call.path].fault else None

    def _sift(self, calls: Sequence[Saved], ask: Callable[[list[Saved]], dict[Path, Answer]]) -> list[Saved]:
        answers = {path: answer for batch in _batches(calls) for path, answer in ask(batch).items()}
        tainted = {call.variant: answers[call.path] for call in calls if answers[call.path].taints_variant}
        kept = []
        for call in calls:
            answer = tainted.get(call.variant, answers[call.path])
            call.tolerance = answer.tolerance
            if answer.fault:
                self.left_out.append(call.left_out(answer.fault, answer.detail))
            else:
                kept.append(call)
        return kept

    def _ask(
        self, batch: list[Saved], *, harsh: bool = False, blank: bool = False, hide_card: bool = False
    ) -> dict[Path, Answer]:
        """A call that kills the process answers for its whole variant, and another process goes on with the rest."""
        answers: dict[Path, Answer] = {}
        while rest := [call for call in batch if call.path not in answers]:
            fatal_trials = set(self.spool.fatal.iterdir())
            given, status = self._run(rest, harsh, blank, hide_card)
            was_made_up = set(self.spool.fatal.iterdir()) != fatal_trials  # then the call itself is not to blame
            if len(given) < len(rest) and (status or not given) and not was_made_up:
                given.append(Answer(error=f"Python ended with status {status}"))
            answers |= {call.path: answer for call, answer in zip(rest, given, strict=False)}
            if given and given[-1].error:
                last = rest[len(given) - 1]
                answers |= {call.path: given[-1] for call in rest if call.variant == last.variant}
        return answers

    def _run(self, calls: list[Saved], harsh: bool, blank: bool, hide_card: bool) -> tuple[list[Answer], int]:
        first, folder = calls[0], self.spool.folder
        job, answers, log = folder / "job.json", folder / "answers.jsonl", folder / "repeat.log"
        fields = {"path", "module", "library", "loads", "variant"}
        entries = [call.model_dump(mode="json", include=fields) for call in calls]
        how = {"harsh": harsh, "blank": blank, "fatal": str(self.spool.fatal), "on_card": bool(first.card)}
        job.write_text(json.dumps({"calls": entries, **how}))
        answers.write_text("")
        with log.open("w") as output:
            status = subprocess.call(
                [first.python, folder / "recorder/repeat.py", job, answers],
                env={**os.environ, **first.variables, **(_NO_CARD if hide_card else {})},
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        if not (lines := [json.loads(line) for line in answers.read_text().splitlines()]):
            end = "\n".join(log.read_text(errors="replace").splitlines()[-15:])
            raise StepFailed(f"{first.python} could not start torch to repeat the calls.\n{end}")
        self.torch_versions.add(lines[0]["torch"])
        if not first.card and not hide_card:
            self._cards[first.python] = lines[0]["card"]
        return [Answer.model_validate(line) for line in lines[1:]], status


def _batches(calls: Sequence[Saved]) -> list[list[Saved]]:
    batches = defaultdict(list)
    for call in calls:
        batches[call.python, call.card].append(call)
    return list(batches.values())
