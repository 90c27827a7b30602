"""What holds for any rotated boxes, however odd their numbers."""

import torch
from cases import assert_same_bits, gradient, noise
from hypothesis import given, strategies
from rotated_reference import exact_iou, greedy

import detops

NEAR = strategies.floats(-8, 8, width=32) | strategies.integers(-4, 4).map(float)
SIDES = strategies.floats(2**-10, 16, width=32) | strategies.integers(1, 4).map(float)
ANGLES = strategies.floats(-720, 720, width=32) | strategies.integers(-8, 8).map(lambda eighths: 45.0 * eighths)
BOXES = strategies.tuples(NEAR, NEAR, SIDES, SIDES, ANGLES)
ANY_BOXES = BOXES | strategies.tuples(
    *(usual | strategies.floats(width=32) for usual in (NEAR, NEAR, SIDES, SIDES, ANGLES))
)


@given(BOXES, BOXES)
def test_the_iou_is_exact_to_rounding(device, a, b):
    iou = detops.box_iou_rotated(*torch.tensor([[a], [b]], device=device)).item()
    thinness = min(max(box[2:4]) / min(box[2:4]) for box in (a, b))
    assert abs(iou - exact_iou(a, b)) <= (8 + thinness) * torch.finfo(torch.float32).eps


@given(strategies.lists(ANY_BOXES, min_size=1, max_size=24), strategies.floats(0, 1, width=32))
def test_nms_is_greedy_on_the_iou(device, rows, threshold):
    boxes, scores = torch.tensor(rows), torch.zeros(len(rows))
    iou = detops.box_iou_rotated(boxes.to(device), boxes.to(device)).cpu()
    assert_same_bits(iou, detops.box_iou_rotated(boxes, boxes).T)
    assert not ((iou < 0) | (iou > 1)).any()
    with detops.force_variant("tree"):
        keep = detops.nms_rotated(boxes.to(device), scores.to(device), threshold)
    assert keep.tolist() == greedy(lambda best, rest: iou.numpy()[best, rest], scores, threshold)


@given(strategies.lists(ANY_BOXES, min_size=1, max_size=4), strategies.sampled_from([-1, 2]), strategies.booleans())
def test_pooling_is_a_mean_and_its_gradient_finite(device, rows, ratio, aligned):
    features, boxes = noise(1, 8, 5, 9).to(device).requires_grad_(), torch.tensor([(0, *row) for row in rows])
    out = detops.roi_align_rotated(features, boxes.to(device), (2, 3), 1.0, ratio, aligned)
    assert_same_bits(out, detops.roi_align_rotated(features.cpu(), boxes, (2, 3), 1.0, ratio, aligned))
    assert out.abs().max() <= features.abs().max() * 1.001
    assert gradient(out, features, torch.ones(out.shape)).isfinite().all()
