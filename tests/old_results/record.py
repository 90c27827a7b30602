"""Installs the old stacks, and records the grid on them again. It needs micromamba, and 6 GB in FOLDER.

python tests/old_results/record.py FOLDER
"""

import json
import lzma
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import grid
import layouts
from stacks import STACKS


def record(python: Path) -> dict[str, Any]:
    signatures = grid.public_names(python)
    values, orders = steady(python, grid.forms(signatures)), steady(python, layouts.forms(signatures))
    return {"signatures": signatures, "values": values, "layouts": orders}


def steady(python: Path, calls: grid.Calls) -> dict[str, dict[str, Any]]:
    """A call counts if it gives the same twice, whatever lay in memory before."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        calls = {form: each for form, each in calls.items() if " @ " not in form or "python-2" not in str(python)}
        grid.write_project(folder, calls)
        first = grid.run(python, folder, calls, filler=85)
        ran = {form: [each for each in outcomes if "gives" in outcomes[each]] for form, outcomes in first.items()}
        second = grid.run(python, folder, ran, filler=51)
    values = {
        form: {each: again["gives"] for each, again in outcomes.items() if repr(again) == repr(first[form][each])}
        for form, outcomes in second.items()
    }
    return {form: given for form, given in values.items() if given}


def main(folder: Path) -> None:
    stacks = {}
    for stack in STACKS:
        stacks[stack.name] = record(stack.install(folder))
        shutil.rmtree(folder / stack.name)
        print(stack.name, sum(map(len, stacks[stack.name]["values"].values())), "calls", flush=True)
    text = json.dumps(stacks, separators=(",", ":"))
    grid.RECORDED.write_bytes(lzma.compress(text.encode(), preset=7))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
