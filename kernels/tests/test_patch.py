"""What a program did with torchvision, or with the released patch, it still does under the patch."""

import importlib.util
import inspect
import io
import os
import pickle
import subprocess
import sys
import warnings
import zipfile
from functools import partial

import pytest
import torch
import torchvision
from cases import assert_same_bits, gradient, noise, scene
from torchvision.models.detection import rpn
from torchvision.ops import batched_nms, nms, roi_align
from watch import operators_called

import detops
from detops._patch import limits

FUNCTIONS = nms, batched_nms, roi_align


@pytest.fixture
def patched():
    with detops.patch_torchvision():
        yield


class Head(torch.nn.Module):
    def forward(self, features, boxes, scores, idxs):
        pooled = roi_align(features, [boxes], [2, 3], 0.05, 2)
        return pooled, nms(boxes, scores, 0.5), batched_nms(boxes, scores, idxs, 0.5)


def head_inputs(device="cpu", count=40, dtype=torch.float64):
    reals = noise(1, 3, 30, 30), scene(count, objects=5)[0].round() + 200, noise(count).argsort()
    return *(tensor.to(device, dtype) for tensor in reals), torch.arange(count, device=device) % 3


def state():
    """All that the patch could leave behind."""
    modules = {name: dict(vars(module)) for name, module in sys.modules.items() if name.startswith("torchvision.ops")}
    insides = [(f.__code__, f.__defaults__, f.__kwdefaults__, dict(vars(f))) for f in FUNCTIONS]
    kernels = [torch._C._dispatch_dump(f"torchvision::{name}") for name in ("nms", "roi_align", "_roi_align_backward")]
    return modules, insides, kernels


def test_the_code_still_names_the_parameters(patched):
    """Libraries look there to learn whether roi_align has `aligned`."""
    assert "aligned" in roi_align.__code__.co_varnames


def test_undo_leaves_nothing():
    before = state()
    with detops.patch_torchvision() as patch:
        detops.patch_torchvision().undo()
        assert set(operators_called(lambda: Head()(*head_inputs()))[1]) == {"detops::nms", "detops::roi_align"}
    assert state() == before
    assert set(operators_called(lambda: Head()(*head_inputs()))[1]) == {"torchvision::nms", "torchvision::roi_align"}
    with detops.patch_torchvision():
        patch.undo()
        assert state() != before


def test_a_patch_that_nobody_keeps_stays_and_is_silent():
    program = """
import gc, torch, torchvision, detops
detops.patch_torchvision()
gc.collect()
print(torch.ops.torchvision.nms(torch.ones(1, 4).int(), torch.ones(1), 0.5).tolist())  # only our kernel takes integers
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "[0]\n", "")


def test_the_functions_look_and_pickle_as_before():
    def views():
        return [(inspect.signature(f), inspect.getsource(f), f.__doc__, pickle.dumps(partial(f))) for f in FUNCTIONS]

    before = views()
    with detops.patch_torchvision():
        assert views() == before


def test_another_librarys_replacement_is_left_alone(monkeypatch):
    def replacement(boxes, scores, threshold):
        return torch.ops.torchvision.nms(boxes, scores, threshold).flip(0)

    monkeypatch.setattr(torchvision.ops.boxes, "nms", replacement)
    arguments = *head_inputs()[1:3], 0.5
    with detops.patch_torchvision():
        kept, called = operators_called(lambda: torchvision.ops.boxes.nms(*arguments))
    assert_same_bits(kept, nms(*arguments).flip(0))
    assert called["detops::nms"] == 1


def saved(save, program):
    file = io.BytesIO()
    save(program, file)
    return io.BytesIO(file.getvalue())


def exported(inputs, **options):
    return saved(torch.export.save, torch.export.export(Head(), inputs, **options))


def load_exported(file):
    return torch.export.load(file).module()


ARCHIVES = {
    "script": (lambda inputs: saved(torch.jit.save, torch.jit.script(Head())), torch.jit.load),
    "trace": (lambda inputs: saved(torch.jit.save, torch.jit.trace(Head(), inputs)), torch.jit.load),
    "export": (exported, load_exported),
    "strict export": (partial(exported, strict=True), load_exported),
    "fx": (lambda inputs: saved(torch.save, torch.fx.symbolic_trace(Head())), partial(torch.load, weights_only=False)),
}


@pytest.mark.parametrize("kind", ARCHIVES)
@pytest.mark.parametrize("count", [40, 1100])
def test_a_saved_program_needs_no_detops_but_uses_it_under_the_patch(device, kind, count):
    (save, load), inputs = ARCHIVES[kind], head_inputs(device, count)
    expected = Head()(*inputs)
    with detops.patch_torchvision():
        program = load(save(inputs))
        actual, called = operators_called(lambda: program(*inputs))
    torch.testing.assert_close(actual, expected)
    assert {"detops::nms", "detops::roi_align"} <= set(called)
    actual, called = operators_called(lambda: program(*inputs))
    torch.testing.assert_close(actual, expected)
    assert set(called) == {"torchvision::nms", "torchvision::roi_align"}


def test_a_script_does_not_mention_detops(patched):
    archive = zipfile.ZipFile(saved(torch.jit.save, torch.jit.script(Head())))
    code = b"".join(archive.read(name) for name in archive.namelist() if name.endswith(".py"))
    assert b"ops.torchvision.nms" in code
    assert b"detops" not in code


def test_tracing_warns_of_nothing_new():
    def said():
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            torch.jit.trace(Head(), head_inputs())
        return {str(warning.message) for warning in caught}

    before = said()
    with detops.patch_torchvision():
        assert said() <= before


def test_torchvisions_modules_script_during_and_after():
    def modules():
        counts = {"training": 9, "testing": 9}
        head = rpn.AnchorGenerator(), rpn.RPNHead(2, 9)
        yield rpn.RegionProposalNetwork(*head, 0.7, 0.3, 8, 0.5, counts, counts, 0.7)
        yield torchvision.ops.RoIAlign(2, 1.0, 2)
        yield torchvision.ops.MultiScaleRoIAlign(["0"], 2, 2)

    with detops.patch_torchvision():
        during = [torch.jit.script(module).code for module in modules()]
    assert [torch.jit.script(module).code for module in modules()] == during


@pytest.mark.skipif(not (importlib.util.find_spec("onnxscript") or os.environ.get("CI")), reason="needs onnxscript")
@pytest.mark.parametrize("dynamo", [False, True])
def test_onnx_gets_the_same_graph(dynamo, tmp_path):
    import onnx

    def nodes():
        inputs = head_inputs(dtype=torch.float32)
        torch.onnx.export(Head().eval(), inputs, tmp_path / "head.onnx", dynamo=dynamo, verbose=False)
        return [node.op_type for node in onnx.load(tmp_path / "head.onnx").graph.node]

    with detops.patch_torchvision():
        during = nodes()
    assert during == nodes()
    assert (during.count("NonMaxSuppression"), during.count("RoiAlign")) == (2, 1)


def test_compiled_code_follows_the_patch(device):
    torch.compiler.reset()
    inputs = head_inputs(device)
    expected, head = Head()(*inputs), torch.compile(Head(), fullgraph=True, backend="eager")
    with detops.patch_torchvision():
        head(*inputs)
        actual, called = operators_called(lambda: head(*inputs))
    torch.testing.assert_close(actual, expected)
    assert {"detops::nms", "detops::roi_align"} <= set(called)
    head(*inputs)
    assert set(operators_called(lambda: head(*inputs))[1]) == {"torchvision::nms", "torchvision::roi_align"}


def test_a_size_that_depends_on_the_data_can_be_captured(patched):
    class Filter(torch.nn.Module):
        def forward(self, boxes, scores, idxs):
            best = (scores > 10).nonzero()[:, 0]
            return batched_nms(boxes[best] - 400, scores[best], idxs[best], 0.5)

    torch.compiler.reset()
    boxes, scores, idxs = inputs = head_inputs()[1:]
    for program in (
        torch.export.export(Filter(), inputs).module(),
        torch.compile(Filter(), fullgraph=True, backend="eager"),
    ):
        assert_same_bits(program(*inputs), Filter()(*inputs))
        assert program(boxes, 0 * scores, idxs).shape == (0,)


def test_torchvisions_operators_keep_their_contracts(patched, device):
    features, boxes, scores, _ = head_inputs(device)
    features = features.to(memory_format=torch.channels_last).requires_grad_()
    rois = torch.column_stack([0 * scores, boxes])
    for operator, arguments in (
        (torch.ops.torchvision.nms.default, (boxes, scores, 0.5)),
        (torch.ops.torchvision.roi_align.default, (features, rois, 0.05, 2, 3, 2, True)),
    ):
        assert set(torch.library.opcheck(operator, arguments).values()) == {"SUCCESS"}


def test_what_only_the_released_patch_could_do(patched, device):
    features, boxes, scores, idxs = head_inputs(device)
    volume, cubes = noise(1, 2, 4, 5, 6).to(device), torch.tensor([[0.0, 1, 0, 1, 4, 3, 3]], device=device)
    for call in (
        lambda ops: ops.nms(boxes, scores, 0.5, offset=1),
        lambda ops: ops.nms(boxes=boxes, scores=scores, iou_threshold=0, inclusive=True),
        lambda ops: ops.nms(boxes.long(), scores.half(), 0.5),
        lambda ops: ops.batched_nms(boxes, scores, idxs, 0.5, max_output=2),
        lambda ops: ops.batched_nms(boxes, scores, None, 0.5),
        lambda ops: ops.roi_align(features.bfloat16(), [boxes], 2, 0.05),
        lambda ops: ops.roi_align(features, [], 2),
        lambda ops: ops.roi_align(volume, cubes, 2),
        lambda ops: ops.roi_align(volume, [cubes[:, 1:]], (1, 2, 3)),
    ):
        assert_same_bits(call(torchvision.ops), call(detops))
    assert detops.explain(nms, boxes, scores, 0.5) == detops.explain(detops.nms, boxes, scores, 0.5)
    last = features.to(memory_format=torch.channels_last).requires_grad_()
    pooled = roi_align(last, [boxes], 2, 0.05)
    assert torch.autograd.grad(pooled.sum(), last)[0].is_contiguous(memory_format=torch.channels_last)


def test_a_map_and_boxes_of_two_types_can_be_exported(patched):
    class Mixed(torch.nn.Module):
        def forward(self, features, boxes):
            return roi_align(features, [boxes], 2, 0.05)

    inputs = head_inputs()[0].half(), head_inputs()[1]
    assert_same_bits(torch.export.export(Mixed(), inputs).module()(*inputs), Mixed()(*inputs))


SIX_COLUMNS = {
    "nms": lambda rows, **options: nms(rows, rows[:, 4], 0.5, **options),
    "batched_nms": lambda rows, **options: batched_nms(rows, rows[:, 4], rows[:, 5], 0.5, **options),
    "operator": lambda rows: torch.ops.torchvision.nms(rows, rows[:, 4], 0.5),
}


def detections(count, device="cpu"):
    """Rows of a box, its score and its class. Read as 3D boxes they have no volume, so all would be kept."""
    return torch.tensor([[10, 10, 50, 50, 0.9, 0]], device=device).repeat(count, 1)


@pytest.mark.parametrize("call", SIX_COLUMNS)
@pytest.mark.parametrize("count", [2, 1100])
def test_six_columns_raise_torchvisions_error(device, call, count):
    with pytest.raises(RuntimeError) as theirs:
        SIX_COLUMNS[call](detections(count, device))
    with detops.patch_torchvision(), pytest.raises(RuntimeError) as ours:
        SIX_COLUMNS[call](detections(count, device))
    assert str(ours.value) == str(theirs.value)


@pytest.mark.parametrize("call", ["nms", "batched_nms"])
@pytest.mark.parametrize(
    "run",
    [
        lambda call, rows: call(rows, offset=1),
        lambda call, rows: torch.compile(call, backend="eager")(rows),
        lambda call, rows: torch.jit.trace(lambda rows: call(rows), rows),
        lambda call, rows: torch.fx.symbolic_trace(lambda rows: call(rows))(rows),
    ],
    ids=["an option", "compile", "trace", "fx"],
)
def test_six_columns_raise_however_they_come(patched, call, run):
    torch.compiler.reset()
    with pytest.raises(RuntimeError, match=r"4 elements in dimension 1|shape \(N, 4\)"):
        run(SIX_COLUMNS[call], detections(2))


def test_detops_own_nms_takes_3d_boxes_under_the_patch():
    boxes, scores = scene(50, dims=3, objects=3)
    expected = detops.nms(boxes, scores, 0.3)
    with detops.patch_torchvision():
        assert_same_bits(detops.nms(boxes, scores, 0.3), expected)


@pytest.mark.parametrize("ids", [torch.tensor([0, 1e-3, 2e-3]), torch.tensor([1, 2, 3]) + 2**60, torch.arange(3) > 0])
def test_an_exported_batched_nms_keeps_any_classes_apart(patched, ids):
    class Detect(torch.nn.Module):
        def forward(self, boxes, scores, idxs):
            return batched_nms(boxes, scores, idxs, 0.5)

    inputs = *head_inputs(count=1200)[1:3], ids.repeat(400)
    assert_same_bits(torch.export.export(Detect(), inputs).module()(*inputs), Detect()(*inputs))


def test_where_detops_has_no_kernels_torchvision_runs(device, monkeypatch):
    inputs = head_inputs(device)

    def step():
        features = inputs[0].clone().requires_grad_()
        results = Head()(features, *inputs[1:])
        return results, gradient(results[0], features, torch.ones_like(results[0]))

    expected = step()
    monkeypatch.setattr(limits, "has_kernels", lambda tensor: False)
    with detops.patch_torchvision():
        actual, called = operators_called(step)
    torch.testing.assert_close(actual, expected)
    assert set(called) == {"torchvision::nms", "torchvision::roi_align", "torchvision::_roi_align_backward"}


def test_a_card_that_the_wheel_cannot_serve_is_logged_once(monkeypatch, caplog, request):
    monkeypatch.setattr(limits.Card, "at", lambda index: limits.Card("Old Card", "sm_20"))
    request.addfinalizer(limits._check_card.cache_clear)
    assert [limits._runs_on_card(99), limits._runs_on_card(99)] == [False, False]
    (message,) = caplog.messages
    assert "leaves cuda:99 to the library's own kernels: this card is Old Card" in message


def test_deterministic_mode_runs_our_kernels(patched, device):
    features, boxes = head_inputs(device)[:2]
    torch.use_deterministic_algorithms(True)
    try:
        _, called = operators_called(lambda: roi_align(features.requires_grad_(), [boxes], 2, 0.05).sum().backward())
    finally:
        torch.use_deterministic_algorithms(False)
    assert called == {"detops::roi_align": 1, "detops::roi_align_backward": 1}
