"""Runs saved calls again, in a fresh process, on the library that gave them. It reports, and judges nothing.

usage: repeat.py JOB ANSWERS

ANSWERS gets a line of JSON once torch is up, and one for each call as it ends. So if this process dies, the first call
without a line has killed it.

With `blank` in the job, each call's file is written anew, without what it does not need of its arguments.
"""

import ctypes
import functools
import json
import signal
import sys
import time
import warnings
import zipfile
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch
from opforge_recording.blanks import blanked, suspects
from opforge_recording.calls import Call, replay
from opforge_recording.capture import card_name
from opforge_recording.compare import MARGIN, largest_difference, tolerance
from opforge_recording.notes import digest, write
from opforge_recording.values import Snapshot
from opforge_recording.wheel import import_file, load_operators

TIMES = 3
SECONDS_A_CALL = 300
M_PERTURB = -6


def spoil_fresh_memory(on_card: bool) -> None:
    """Fresh memory is often zero, or holds the last result, so that a call which reads it seems to repeat."""
    torch.use_deterministic_algorithms(True, warn_only=True)  # which fills `empty` and `resize_` with NaN
    if not on_card:
        ctypes.CDLL(None).mallopt(M_PERTURB, 0x3A)


def nudged(snapshot: Snapshot) -> Snapshot:
    """Move each float by its last bit, which changes how all that follows is rounded, as another card may.

    What is exact on every card stays: the order of the numbers, their ties, and round ones such as an index.
    """
    buffers = [bytearray(buffer) for buffer in snapshot.buffers]
    for index, (layout, (buffer, offset)) in enumerate(zip(snapshot.layouts, snapshot.positions, strict=True)):
        if layout.dtype in ("float32", "float64") and layout.size:
            values = snapshot.elements(index)
            bits = values.view(f"u{layout.itemsize}")
            rounded = np.isfinite(values) & (np.abs(values) > np.finfo(values.dtype).tiny) & (bits & 0xFFF != 0)
            rounded &= values != np.floor(values)
            np.ndarray(layout.shape, bits.dtype, buffers[buffer], offset, layout.strides)[...] = bits + rounded
    return replace(snapshot, buffers=[bytes(buffer) for buffer in buffers])


def random_state() -> list[list[int]]:
    on_card = [torch.cuda.get_rng_state()] if torch.cuda.is_initialized() else []  # type: ignore[no-untyped-call]
    return [state.tolist() for state in (torch.get_rng_state(), *on_card)]


def module_of(entry: dict[str, Any]) -> ModuleType:
    if entry["loads"]:
        return load_operators(entry["loads"].values())
    return import_file(entry["module"], Path(entry["library"]))


def try_call(entry: dict[str, Any], harsh: bool) -> dict[str, Any]:
    module, call = module_of(entry), Call.read(Path(entry["path"]))
    around = 0xFF if harsh else 0
    state = random_state()
    found = [largest_difference(call, replay(module, call.function, call.before, around)) for _ in range(TIMES)]
    share, text = max(found, key=lambda difference: difference.share)
    answer = {"share": share, "text": text, "tolerance": tolerance(call)}
    answer["draws"] = random_state()[: len(state)] != state
    if harsh and share <= 1:
        answer["nudged_share"] = largest_difference(call, replay(module, call.function, nudged(call.before))).share
    return answer


def blank_call(entry: dict[str, Any], fatal: Path) -> dict[str, Any]:
    """A trial that ends this process leaves a file in `fatal`. Its arrays are evidently read, and not tried again."""
    path = Path(entry["path"])
    call = recorded = Call.read(path)
    run = functools.partial(replay, module_of(entry), call.function)
    started = time.monotonic()
    share, text = largest_difference(call, run(call.before))
    seconds = 10 + round(20 * (time.monotonic() - started))
    for group in suspects(call) if share <= MARGIN else []:
        if (mark := fatal / digest(repr((entry["variant"], group)))).exists():
            continue
        mark.touch()
        signal.alarm(seconds)
        try:
            call = blanked(call, group, run) or call
        except Exception:
            sys.exit(1)  # after some errors a card refuses all further work
        mark.unlink()
    signal.alarm(0)
    if call is not recorded:
        with zipfile.ZipFile(path) as archive:
            write(path, call.pack({"facts.json": archive.read("facts.json")}))
    return {"share": share, "text": text, "tolerance": tolerance(call)}


def main(job: dict[str, Any], answers: Path) -> None:
    def say(answer: dict[str, Any]) -> None:
        with answers.open("a") as file:
            file.write(json.dumps(answer) + "\n")

    warnings.simplefilter("ignore")
    if job["on_card"]:
        torch.cuda.init()  # type: ignore[no-untyped-call]
    card = card_name(torch.device("cuda", 0)) if torch.cuda.is_available() else None
    if job["harsh"]:
        torch.set_num_threads(1)
        spoil_fresh_memory(job["on_card"])
    say({"card": card, "torch": str(torch.__version__)})
    for entry in job["calls"]:
        signal.alarm(SECONDS_A_CALL)
        try:
            say(blank_call(entry, Path(job["fatal"])) if job["blank"] else try_call(entry, job["harsh"]))
        except Exception as error:
            say({"error": f"{type(error).__name__}: {' '.join(str(error).split())}"[:200]})
            if job["on_card"]:  # after some errors a card refuses all further work
                return


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_text()), Path(sys.argv[2]))
