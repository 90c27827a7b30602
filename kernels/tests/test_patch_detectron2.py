"""An installed detectron2 gives the same results under the patch."""

import pytest
import torch
from cases import gradient, noise, rotated_rois, rotated_scene, scene
from detectron2 import layers
from detectron2.layers.rotated_boxes import pairwise_iou_rotated
from watch import unpatched_and_patched

import detops


def check(function, *operators, atol=0.0):
    theirs, ours = unpatched_and_patched(detops.patch_detectron2, function, *operators)
    torch.testing.assert_close(ours, theirs, rtol=0, atol=atol, check_stride=True)


def test_nms(device):
    upright, rotated = (make(500, objects=8)[0].to(device) for make in (scene, rotated_scene))
    scores, idxs = (noise(500).argsort() / 500).to(device), torch.arange(500, device=device) % 3
    check(lambda: layers.batched_nms(upright + 200, scores, idxs, 0.5), "nms")
    check(lambda: layers.nms_rotated(rotated, scores, 0.3), "nms_rotated")
    check(lambda: layers.batched_nms_rotated(rotated, scores, idxs, 0.3), "nms_rotated")
    halves = torch.tensor([[0.0, 0, 4, 2, 0], [0, 0, 2, 2, 0]], device=device)
    check(lambda: layers.nms_rotated(halves, scores[:2], 0.5), "nms_rotated")


def test_iou(device):
    a, b = rotated_scene(200, objects=3)[0].to(device).requires_grad_().split([80, 120])
    check(lambda: pairwise_iou_rotated(a, b), "box_iou_rotated", atol=1e-4)
    check(lambda: pairwise_iou_rotated(a, b).requires_grad, "box_iou_rotated")


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("ratio", [0, 2])
def test_roi_align_rotated(device, dtype, ratio):
    features = noise(2, 8, 14, 17).to(device, dtype).requires_grad_()
    boxes = rotated_rois(30, features.shape, 0.5).to(features)
    boxes[:, 0], boxes[:, 3:5] = boxes[:, 0].clamp(0, 1), boxes[:, 3:5].abs()

    def pooled_and_gradient():
        out = layers.ROIAlignRotated((3, 4), 0.5, ratio)(features, boxes)
        return out, gradient(out, features, noise(*out.shape, dtype=dtype))

    check(pooled_and_gradient, "roi_align_rotated", "roi_align_rotated_backward", atol=1e-4)
