"""The operators under torch's compilers, tracers and checks."""

import os
import shutil
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from cases import (
    assert_near,
    assert_same_bits,
    crop_boxes,
    expected_nms,
    noise,
    rois,
    rotated_rois,
    rotated_scene,
    scene,
)

import detops

SHAPE = (2, 8, 9, 12)


class Head(torch.nn.Module):
    """Every operator, with shapes that depend on the data."""

    def __init__(self):
        super().__init__()
        self.align = detops.RoIAlign(3, 0.05, 2, aligned=True)

    def forward(self, features, boxes, scores, idxs):
        kept = boxes[detops.batched_nms(boxes, scores, idxs, 0.5)]
        best = boxes[detops.nms(boxes, scores, 0.5, max_output=5)]
        indices, _ = detops.padded_nms(boxes[None], scores[None], 0.5, 7)
        crops = detops.crop_and_resize(features, boxes[indices[0]] / 300, idxs[indices[0]], (2, 3))
        rows, labels, _ = detops.multiclass_nms(boxes[None], torch.stack([scores, 1 - scores], dim=1)[None], 0.5, 8)
        found = boxes[rows[0]]
        pyramid = detops.multiscale_roi_align([features, features[:, :, ::2, ::2]], [found], 2, [0.8, 0.4], 2)
        pasted = detops.paste_masks(pyramid[:, :1], found / 30, (7, 9))
        matches = detops.match_boxes(found, boxes, 0.5, 0.2, allow_low_quality=True) + labels.sum()
        turned = torch.column_stack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2], scores * 30])
        apart = detops.nms_rotated(turned, scores, 0.3, idxs)
        regions = torch.column_stack([idxs[apart], turned[apart]])
        upright = self.align(features, [kept]), self.align(features, [best]), crops, pyramid, pasted, matches.float()
        rotated = detops.roi_align_rotated(features, regions, 2, 0.05), detops.box_iou_rotated(turned[apart], turned)
        return kept, *upright, *rotated, detops.soft_nms(boxes, scores, method="gaussian", groups=idxs)[1]


def head_inputs(device, count=60, seed=0):
    tensors = noise(*SHAPE, seed=seed), *scene(count, seed=seed), torch.arange(count) % 2
    return tuple(tensor.to(device) for tensor in tensors)


def results_and_gradient(module, inputs):
    features = inputs[0].clone().requires_grad_()
    results = module(features, *inputs[1:])
    return *results, torch.autograd.grad(sum(result.square().sum() for result in results[1:]), features)[0]


def assert_acts_like_head(module, inputs):
    for actual, expected in zip(
        results_and_gradient(module, inputs), results_and_gradient(Head(), inputs), strict=True
    ):
        assert_near(actual, expected.detach().cpu())


def operator_calls(device, layout):
    features = noise(*SHAPE).to(device, memory_format=layout).requires_grad_()
    volume, grad = noise(1, 2, 3, 4, 5).to(device).requires_grad_(), noise(5, 8, 3, 2).to(device).requires_grad_()
    regions, (boxes, scores) = rois(5, SHAPE).to(device), (tensor.to(device) for tensor in scene(30))
    crops, last = [tensor.to(device) for tensor in crop_boxes(5, 2, 2)], layout == torch.channels_last
    coarse, masks = (noise(*shape).to(device).requires_grad_() for shape in [(2, 8, 4, 6), (5, 1, 4, 4)])
    turned, turned_regions = rotated_scene(30)[0].to(device), rotated_rois(5, SHAPE).to(device)
    pyramid = [1.0, 0.5], [3.0], 2, False
    return {
        "nms": (boxes, scores, torch.arange(30, device=device) % 2, 0.5, 0, False, None),
        "toolkit_nms": (torch.column_stack([boxes, scores]), 2, 0.5, False),
        "padded_nms": (boxes[None], scores[None], None, 0.5, 1, 9, 0.1),
        "roi_align": (features, regions, [3, 2], 1.0, -1, True),
        "roi_align 3D": (volume, rois(3, volume.shape).to(device), [2, 2, 2], 1.0, 2, False),
        "roi_align_backward": (grad, regions, SHAPE, last, 1.0, -1, True),
        "crop_and_resize": (features, *crops, [3, 2], True, 1.0),
        "crop_and_resize_backward": (grad, *crops, SHAPE, last, False),
        "multiscale_roi_align": ([features, coarse], regions, None, [3, 2], *pyramid),
        "multiscale_roi_align_backward": (grad, regions, crops[1], [*SHAPE, *coarse.shape], [int(last), 0], *pyramid),
        "paste_masks": (masks, regions[:, 1:], [9, 12], 1, None),
        "paste_masks with a threshold": (masks.detach(), regions[:, 1:], [9, 12], 1, 0.5),
        "paste_masks_backward": (masks, regions[:, 1:], [5, 1, 2, 2], 1),
        "multiclass_nms": (boxes[None], scores[None, :, None].repeat(1, 1, 2), 0.5, 9, 0.1),
        "box_iou_rotated": (turned[:4], turned.double(), False, False, 1.0),
        "nms_rotated": (turned, scores, None, 0.5, False, 1.0),
        "roi_align_rotated": (features, turned_regions, [3, 2], 1.0, -1, True, 1.0),
        "roi_align_rotated_backward": (grad, turned_regions, SHAPE, last, 1.0, -1, True, 1.0),
        "soft_nms": (boxes, scores, None, 0.3, 0.5, 1e-3, 0, 0),
        "match_boxes": (boxes[:4], boxes, 0.5, 0.2, True),
    }


@pytest.mark.parametrize("name", operator_calls("cpu", torch.contiguous_format))
def test_opcheck(device, name):
    layouts = [torch.contiguous_format] + [torch.channels_last] * ("roi_align" in name or "crop" in name)
    for layout in layouts:
        arguments, operator = operator_calls(device, layout)[name], name.split()[0]
        assert set(torch.library.opcheck(getattr(torch.ops.detops, operator).default, arguments).values()) == {
            "SUCCESS"
        }
    if hasattr(torch.ops.detops, f"{operator}_no_grad"):
        detached = tuple(value.detach() if torch.is_tensor(value) else value for value in arguments)
        torch.library.opcheck(getattr(torch.ops.detops, f"{operator}_no_grad").default, detached)


CAN_COMPILE = shutil.which(os.environ.get("CXX", "g++")) and Path(sysconfig.get_path("include"), "Python.h").exists()
compiles = pytest.mark.skipif(not (CAN_COMPILE or os.environ.get("CI")), reason="inductor needs g++ and Python.h")


@pytest.mark.parametrize(("backend", "dynamic"), [pytest.param("inductor", False, marks=compiles), ("aot_eager", True)])
def test_compile_gives_one_graph(device, backend, dynamic):
    torch.compiler.reset()
    compiled = torch.compile(Head(), fullgraph=True, backend=backend, dynamic=dynamic)
    assert_acts_like_head(compiled, head_inputs(device))
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_acts_like_head(compiled, head_inputs(device, 90 if dynamic else 60, seed=1))


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_program_can_be_saved_and_trained(device, strict, tmp_path):
    count = {0: torch.export.Dim("count", min=8)}
    program = torch.export.export(
        Head(), head_inputs(device), dynamic_shapes=(None, count, count, count), strict=strict
    )
    torch.export.save(program, tmp_path / "head.pt2")
    assert_acts_like_head(torch.export.load(tmp_path / "head.pt2").module(), head_inputs(device, 90, seed=1))


def test_fx_tracing(device):
    traced = torch.fx.symbolic_trace(Head())
    leaves = {detops.roi_align, detops.crop_and_resize, detops.multiscale_roi_align, detops.paste_masks}
    assert leaves <= {node.target for node in traced.graph.nodes}
    assert_acts_like_head(traced, head_inputs(device))


def test_meta_tensors():
    features, boxes, scores, idxs = head_inputs("meta")
    assert detops.roi_align(features, [boxes], (3, 4)).shape == (60, 8, 3, 4)
    assert detops.crop_and_resize(features, boxes, idxs, 5).shape == (60, 8, 5, 5)
    assert detops.padded_nms(boxes[None], scores[None], 0.5, 9)[0].shape == (1, 9)


def test_inference_mode(device):
    expected = Head()(*head_inputs(device))
    with torch.inference_mode():
        for actual, wanted in zip(Head()(*head_inputs(device)), expected, strict=True):
            assert_same_bits(actual, wanted)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast_changes_nothing(device, dtype):
    expected = Head()(*head_inputs(device))
    with torch.autocast(device, dtype):
        for actual, wanted in zip(Head()(*head_inputs(device)), expected, strict=True):
            assert_same_bits(actual, wanted)


def test_overlaps_and_lowered_scores_have_no_derivative(device):
    boxes, scores = (part.to(device).requires_grad_() for part in rotated_scene(9))
    assert not detops.box_iou_rotated(boxes, boxes).requires_grad
    assert not detops.soft_nms(boxes[:, :4], scores)[1].requires_grad


@pytest.mark.filterwarnings("ignore:.*quantize.*")
@pytest.mark.parametrize("dtype", [torch.quint8, torch.qint8, torch.qint32])
def test_quantized_nms(dtype):
    boxes, scores = scene(200, objects=5, extent=100)
    boxes, scores = torch.quantize_per_tensor(boxes, 0.75, 40, dtype), torch.quantize_per_tensor(scores, 0.01, 3, dtype)
    expected = expected_nms(boxes.dequantize(), scores.dequantize(), 0.5)
    assert detops.nms(boxes, scores, 0.5).tolist() == expected
    assert detops.padded_nms(boxes[None], scores[None], 0.5, 4)[0].tolist() == [expected[:4]]


def test_a_thread_whose_first_call_is_ours(device):
    """On a card, such a thread has no context yet."""
    features, boxes = noise(*SHAPE).to(device), rois(5, SHAPE).to(device)
    detections = [part.to(device) for part in scene(100)]
    for call in (lambda: detops.roi_align(features, boxes, 3), lambda: detops.nms(*detections, 0.5)):
        expected = call().cpu()
        with ThreadPoolExecutor(1) as thread:
            assert_same_bits(thread.submit(call).result(), expected)
