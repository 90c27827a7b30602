"""Sizes and memory on a card. The test past 2^31 elements needs 20 GB."""

import pytest
import torch
from cases import assert_same_bits, noise, rois, rotated_scene, scene

import detops

pytestmark = pytest.mark.gpu


def peak_bytes(function):
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    function()
    return torch.cuda.max_memory_allocated() - before


def test_past_two_to_the_31_elements():
    count, features = 171_197, torch.ones(1, 256, 16, 16, device="cuda", requires_grad=True)
    out = detops.roi_align(features, torch.tensor([0.0, 1, 1, 15, 15], device="cuda").expand(count, 5), 7, 1.0, 2)
    assert out.numel() > 2**31
    assert [bound.item() for bound in out.detach().aminmax()] == [1, 1]

    grad = out.detach().zero_()
    grad[-1] = 1
    (actual,) = torch.autograd.grad(out, features, grad)
    assert_same_bits(actual.sum((0, 2, 3)), torch.full((256,), 49.0))


def test_a_map_past_two_to_the_31_elements():
    shape, boxes = (3, 8, 10_000, 10_000), torch.tensor([[2.0, 9992, 9992, 10_000, 10_000]], device="cuda")
    features = torch.zeros(shape, dtype=torch.float16, device="cuda")
    corner = features[2:, :, -8:, -8:].copy_(noise(1, 8, 8, 8))
    assert_same_bits(detops.roi_align(features, boxes, 8, aligned=True), corner)
    grad = torch.ops.detops.roi_align_backward(corner, boxes, shape, False, 1.0, -1, True)
    assert torch.equal(grad, features)


@pytest.mark.parametrize(("dims", "objects", "extent"), [(2, 100, 1e3), (2, 10**6, 3e4), (3, 10**5, 2e3)])
def test_a_million_boxes_in_linear_memory_and_as_on_the_cpu(dims, objects, extent):
    on_cpu, keep = scene(10**6, dims, objects, extent), []
    on_card = [tensor.cuda() for tensor in on_cpu]
    assert peak_bytes(lambda: keep.append(detops.nms(*on_card, 0.5))) < 256e6
    assert_same_bits(keep[0], detops.nms(*on_cpu, 0.5))


@pytest.mark.parametrize(("objects", "extent"), [(100, 1e3), (10**6, 3e4)])
def test_a_million_rotated_boxes_in_linear_memory_and_as_on_the_cpu(objects, extent):
    on_cpu, keep = rotated_scene(10**6, objects, extent=extent), []
    on_card = [tensor.cuda() for tensor in on_cpu]
    assert peak_bytes(lambda: keep.append(detops.nms_rotated(*on_card, 0.5))) < 256e6
    assert_same_bits(keep[0], detops.nms_rotated(*on_cpu, 0.5))


def test_overlaps_past_two_to_the_31_pairs():
    boxes = rotated_scene(46_400)[0]
    assert_same_bits(detops.box_iou_rotated(boxes.cuda(), boxes.cuda())[-3:], detops.box_iou_rotated(boxes[-3:], boxes))


def test_deterministic_mode_needs_no_more_memory():
    features = noise(1, 256, 200, 200).cuda().requires_grad_()
    boxes = rois(100, features.shape).cuda()
    torch.use_deterministic_algorithms(True)
    try:
        peak = peak_bytes(lambda: detops.roi_align(features, boxes, 7).sum().backward())
    finally:
        torch.use_deterministic_algorithms(False)
    assert peak < features.nbytes + 3 * (100 * 256 * 49 * 4)


def test_mixed_precision_makes_no_float32_copy_of_the_map():
    features = noise(1, 64, 200, 200, dtype=torch.float16).cuda()
    boxes = rois(10, features.shape).cuda()
    with torch.autocast("cuda"):
        assert peak_bytes(lambda: detops.roi_align(features, boxes, 7)) < features.nbytes / 10


def test_matching_holds_no_matrix():
    boxes = scene(300_000)[0].cuda()
    assert peak_bytes(lambda: detops.match_boxes(boxes[:2000], boxes, 0.7, 0.3, allow_low_quality=True)) < boxes.nbytes


def test_masks_past_two_to_the_31_pixels():
    boxes = torch.tensor([29_990.0, 29_990, 29_999, 29_999], device="cuda").expand(3, 4)
    pasted = detops.paste_masks(torch.ones(3, 1, 2, 2, device="cuda"), boxes, 30_000, padding=0, threshold=0.5)
    assert pasted[..., -10:, -10:].all()
    assert pasted.view(torch.int64).count_nonzero() == 3 * 10 * 2
