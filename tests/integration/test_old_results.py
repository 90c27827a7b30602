"""The grid, as the project of each old stack: mended, and run on today's torch. tests/old_results has its parts."""

import re

import pytest

import grid
import layouts
from comparing import compare
from opforge.mend.changes import CHANGES
from opforge.mend.python.dead_names import DEAD_NAMES
from stacks import STACKS

# Parameters whose change no result shows: a default that means the same, a call that now raises at once, or a late
# option that has moved and is given by name.
SAME_OR_LOUD = re.compile(
    r"""PIL\.Image\.Image\.(convert|quantize|rotate|show|thumbnail|transform):.* | .*:interpolation
    | .*\.autograd\.grad(check|gradcheck)?:.* | .*_rng_state:device | torch\.(load:pickle_module|save:_use_new\w+)
    | .*\.ParameterList:parameters | .*\.Transformer\w*:activation | .*\.pad:value | .*\.SGD:lr | .*\.RandomCrop:padding
    | .*\.DataLoader:(shuffle|collate_fn|prefetch_factor) | .*\.rotate:fill | .*\.draw_bounding_boxes:font_size
    | .*\.unique:sorted | torch\.load:weights_only | .*\.MLP:inplace | .*\.Transformer:custom_\w+
    | .*\.i?stft:onesided | torch\.autocast:enabled | torch\.compile:(dynamic|backend|disable)
    | .*:(device|dtype|foreach|maximize|differentiable|fused)""",
    re.VERBOSE,
)


@pytest.fixture(scope="module")
def recorded():
    return grid.recorded()


@pytest.mark.parametrize("stack", STACKS, ids=lambda stack: stack.name)
def test_no_call_differs_in_silence_and_few_raise(stack, recorded, torch_python, tmp_path):
    found = compare(stack, recorded[stack.name]["values"], torch_python, tmp_path)
    assert found.calls > 9000
    assert found.differing == []
    assert len(found.raising) <= 0.02 * found.calls
    assert found.excused <= 0.015 * found.calls


@pytest.mark.parametrize("stack", STACKS, ids=lambda stack: stack.name)
def test_what_was_contiguous_still_is(stack, recorded, torch_python, tmp_path):
    calls = recorded[stack.name]["layouts"]
    assert sum(map(len, calls.values())) > 4000
    assert [*layouts.lost(stack, calls, torch_python, tmp_path)] == []


def test_without_the_patch_a_tenth_of_the_oldest_calls_differ(recorded, torch_python, tmp_path):
    stack = min(STACKS, key=lambda each: (each.torch != "1.0.1", each.name))
    found = compare(stack, recorded[stack.name]["values"], torch_python, tmp_path, mended=False)
    assert min(len(found.differing), len(found.raising)) > 0.09 * found.calls


def test_the_recording_is_of_this_grid(recorded):
    for stack in STACKS:
        forms = grid.forms(recorded[stack.name]["signatures"])
        assert recorded[stack.name]["values"].keys() <= forms.keys()
        assert recorded[stack.name]["layouts"].keys() <= layouts.forms(recorded[stack.name]["signatures"]).keys()
    every = {form for stack in recorded.values() for form in stack["values"]}
    scenes = [form for form, operands in forms.items() if operands == [""]]
    assert len([form for form in scenes if form not in every]) < 0.05 * len(scenes)


def changed_parameters(old, new):
    names = [each.partition("=")[0] for each in new]
    for position, parameter in enumerate(old):
        name, _, default = parameter.partition("=")
        if name.startswith("*"):
            continue
        if name not in names:
            is_gone = (default or position >= len(names)) and not any(each.startswith("*") for each in names)
            yield from [name] * bool(is_gone)
        elif names.index(name) != position or (default and not is_same(default, new[position].partition("=")[2])):
            yield name


def is_same(old, new):
    return old == new or f"{old}.0" == new or old == f"{new}.0"


def test_every_changed_signature_is_in_the_table(recorded, torch_python):
    today = grid.public_names(torch_python)
    rows = [change for change in CHANGES.values() if change.default or change.renamed or change.order]
    known = {f"{owner}.{name}".removesuffix(".__init__") for change in rows for owner, name in change.touched}
    missed = {
        f"{name}:{parameter}"
        for stack in recorded.values()
        for name, old in stack["signatures"].items()
        if old and today.get(name) and name not in known and name not in DEAD_NAMES
        for parameter in changed_parameters(old, today[name])
    }
    assert {each for each in missed if not SAME_OR_LOUD.fullmatch(each)} == set()
