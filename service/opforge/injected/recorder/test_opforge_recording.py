"""Replays the calls that `opforge record` saved. `recording.json` lists them, and those that it left out.

The files in `calls/` hold real arguments and results. Whoever has the wheel can read them.
"""

import json
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest
from opforge_recording.calls import Call, find, replay
from opforge_recording.compare import largest_difference, tolerance
from opforge_recording.wheel import find_library, import_library, load_operators

HERE = Path(__file__).parent
__test__ = (HERE / "calls").is_dir()  # git ignores the calls, so a clone may have this file without them
CASES = [
    pytest.param(
        entry, id=Path(entry["file"]).stem.rpartition(".")[0], marks=[pytest.mark.gpu] if entry["card"] else []
    )
    for entry in json.loads((HERE / "recording.json").read_text())["calls"]
]


def module_of(entry: dict[str, Any]) -> ModuleType:
    if "loads" not in entry:
        return import_library(entry["module"])
    return load_operators(find_library(name)[1] for name in entry["loads"])


@pytest.mark.parametrize("entry", CASES)
def test_call(entry: dict[str, Any], record_property: Callable[[str, object], None]) -> None:
    try:
        module = module_of(entry)
        find(module, entry["function"])
    except (ImportError, OSError, AttributeError) as error:
        if entry["backend"] == ("both" if isinstance(error, AttributeError) else "gpu") and not entry["card"]:
            pytest.skip(f"only a GPU wheel has {entry['function']}")
        raise
    record_property("recorded_on", entry["card"] or "the CPU")
    call = Call.read(HERE / entry["file"])
    difference = largest_difference(call, replay(module, call.function, call.before))
    if difference.share > 1:
        pytest.fail(f"{difference.text}, with a tolerance of {tolerance(call):g} for floats", pytrace=False)
