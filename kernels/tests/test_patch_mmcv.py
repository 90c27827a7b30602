"""An installed mmcv gives the same results under the patch."""

import pytest
import torch
from cases import gradient, noise, rois, rotated_rois, rotated_scene, scene
from mmcv import ops
from watch import unpatched_and_patched

import detops

SHAPE = (2, 8, 14, 17)


def check(function, *operators, atol=0.0):
    theirs, ours = unpatched_and_patched(detops.patch_mmcv, function, *operators)
    torch.testing.assert_close(ours, theirs, rtol=0, atol=atol, check_stride=True)


def detections(device, make=scene):
    boxes = make(500, objects=8)[0]
    if make is rotated_scene:
        boxes[:, 2], boxes[:, 4] = boxes[:, 2] / 3, boxes[:, 4].deg2rad()  # squares would hide the angle's sign
    return boxes.to(device), (noise(500).argsort() / 500).to(device), torch.arange(500, device=device) % 3


@pytest.mark.parametrize("options", [{}, {"offset": 1}, {"score_threshold": 0.3, "max_num": 9}])
def test_nms(device, options):
    boxes, scores, idxs = detections(device)
    check(lambda: ops.nms(boxes, scores, 0.5, **options), "nms")
    check(lambda: ops.batched_nms(boxes, scores, idxs, {"iou_threshold": 0.5, **options}), "nms")


@pytest.mark.parametrize("method", ["naive", "linear", "gaussian"])
@pytest.mark.parametrize(("offset", "min_score"), [(0, 1e-3), (1, 0.3), (0, 2.0)])
def test_soft_nms(device, method, offset, min_score):
    boxes, scores, _ = detections(device)
    check(lambda: ops.soft_nms(boxes, scores, 0.3, 0.5, min_score, method, offset), "soft_nms", atol=1e-6)


def test_nms_rotated(device):
    boxes, scores, labels = detections(device, rotated_scene)
    check(lambda: ops.nms_rotated(boxes, scores, 0.3), "nms_rotated")
    check(lambda: ops.nms_rotated(boxes, scores, 0.3, labels.float()), "nms_rotated")
    halves = torch.tensor([[0.0, 0, 4, 2, 0], [0, 0, 2, 2, 0]], device=device)
    check(lambda: ops.nms_rotated(halves, scores[:2], 0.5), "nms_rotated")


@pytest.mark.parametrize("mode", ["iou", "iof"])
@pytest.mark.parametrize("aligned", [False, True])
def test_box_iou_rotated(device, mode, aligned):
    a, b = detections(device, rotated_scene)[0][:200].chunk(2)
    check(lambda: ops.box_iou_rotated(a, b, mode, aligned), "box_iou_rotated", atol=1e-4)


def pooled_and_gradient(module, boxes, device, dtype):
    features = noise(*SHAPE).to(device, dtype).requires_grad_()
    boxes = boxes[(boxes[:, 0] >= 0) & (boxes[:, 0] < SHAPE[0])].to(features)
    out = module(features, boxes)
    return out, gradient(out, features, noise(*out.shape, dtype=dtype))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(("ratio", "aligned"), [(0, True), (2, False)])
@pytest.mark.parametrize("mode", ["avg", "max"])
def test_roi_align(device, dtype, ratio, aligned, mode):
    boxes = rois(30, SHAPE, 0.5)
    boxes[:, 3:] = torch.maximum(boxes[:, 1:3], boxes[:, 3:])
    module = ops.RoIAlign((3, 4), 0.5, ratio, mode, aligned)
    operators = ("roi_align", "roi_align_backward") * (mode == "avg")
    check(lambda: pooled_and_gradient(module, boxes, device, dtype), *operators, atol=1e-4)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(("ratio", "aligned", "clockwise"), [(0, True, False), (2, False, True)])
def test_roi_align_rotated(device, dtype, ratio, aligned, clockwise):
    boxes = rotated_rois(30, SHAPE, 0.5)
    boxes[:, 3:5], boxes[:, 5] = boxes[:, 3:5].abs(), boxes[:, 5].deg2rad()
    module = ops.RoIAlignRotated((3, 4), 0.5, ratio, aligned, clockwise)
    operators = "roi_align_rotated", "roi_align_rotated_backward"
    check(lambda: pooled_and_gradient(module, boxes, device, dtype), *operators, atol=1e-4)


def test_no_boxes(device):
    none = torch.zeros(0, 5, device=device)
    check(lambda: ops.nms(none[:, :4], none[:, 4], 0.5), "nms")
    check(lambda: ops.soft_nms(none[:, :4], none[:, 4]), "soft_nms")


def test_compile(device):
    module, features = ops.RoIAlign(2), noise(*SHAPE).to(device)
    boxes = torch.tensor([[1.0, 2, 3, 9, 8]], device=device)
    compiled = torch.compile(lambda: module(features * 2, boxes) + 1, backend="aot_eager")
    check(compiled, "roi_align", atol=1e-5)
