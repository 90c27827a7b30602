"""A wrong argument raises an error that names it."""

import pytest
import torch

import detops
from cuda_functions.roi_align_3D.roi_align.roi_align import RoIAlign
from detops.compat import toolkit_torch1x


def z(*shape, dtype=torch.float32):
    return torch.zeros(shape, dtype=dtype)


def pool_two(fine, coarse, boxes, levels=None, scales=(1, 0.5)):
    return detops.multiscale_roi_align([fine, coarse], boxes, 2, scales, levels=levels)


MAP, IND = z(1, 1, 4, 4), z(2, dtype=torch.int32)


@pytest.mark.parametrize(
    ("function", "arguments", "options", "message"),
    [
        (detops.nms, (z(3, 5), z(3), 0.5), {}, r"boxes must have shape \(N, 4\) or \(N, 6\), but has shape \(3, 5\)"),
        (detops.nms, (z(), z(), 0.5), {}, r"boxes must have shape"),
        (detops.nms, (z(3, 4), z(2), 0.5), {}, r"scores must have shape \(3\)"),
        (detops.nms, (z(3, 4, dtype=torch.complex64), z(3), 0.5), {}, "boxes has the unsupported type ComplexFloat"),
        (detops.nms, (z(3, 4), z(3), 0.5), {"offset": 2}, "offset must be 0 or 1"),
        (detops.nms, (z(3, 4), z(3), 0.5), {"max_output": -1}, "max_output must not be negative"),
        (detops.batched_nms, (z(3, 4), z(3), z(3, 1), 0.5), {}, "idxs must have shape"),
        (detops.padded_nms, (z(3, 4), z(3), 0.5, 2), {}, r"boxes must have shape \(B, N, 4\)"),
        (detops.padded_nms, (z(2, 3, 4), z(3, 2), 0.5, 2), {}, r"scores must have shape \(2, 3\)"),
        (detops.roi_align, (z(4, 4), z(1, 5), 2), {}, "input must have 4 or 5 axes"),
        (detops.roi_align, (MAP.long(), z(1, 5), 2), {}, "input must be float32"),
        (detops.roi_align, (MAP[None], z(1, 5), 2), {}, r"boxes must have shape \(K, 7\)"),
        (detops.roi_align, (MAP, z(1, 5), (2, 0)), {}, r"output_size must be 2 positive numbers, but is \(2, 0\)"),
        (detops.roi_align, (MAP, z(1, 5), (2, 2, 2)), {}, "output_size must be 2 positive"),
        (detops.roi_align, (MAP, z(1, 5), 2**20), {}, "output_size is too large"),
        (detops.roi_align, (MAP, z(1, 5), 2, 1.0, 2**40), {}, "sampling_ratio must be at most"),
        (detops.crop_and_resize, (MAP, z(2, 6), IND, 2), {}, r"boxes must have shape \(K, 4\)"),
        (detops.crop_and_resize, (MAP, z(3, 4), IND, 2), {}, r"box_ind must have shape \(3\)"),
        (detops.crop_and_resize, (MAP, z(2, 4), z(2), 2), {}, "box_ind must be of an integer type"),
        (detops.crop_and_resize, (MAP, z(2, 4), IND, -1), {}, "crop_size must be 2 positive"),
        (
            torch.ops.detops.roi_align_backward,
            (z(2, 1, 2, 2), z(1, 5), MAP.shape, False, 1.0, 2, False),
            {},
            "grad must have shape",
        ),
        (
            torch.ops.detops.roi_align_backward,
            (z(1, 1, 2, 2), z(1, 5), [4, 4], False, 1.0, 2, False),
            {},
            "cannot come from",
        ),
        (detops.multiclass_nms, (z(1, 3, 4), z(3, 2), 0.5, 2), {}, r"scores must have shape \(B, N, C\)"),
        (detops.multiclass_nms, (z(1, 3, 5, 4), z(1, 3, 2), 0.5, 2), {}, r"boxes must .* \(1, 3, 5, 4\)"),
        (detops.multiclass_nms, (z(1, 3, 8), z(1, 3, 2), 0.5, 2), {}, r"boxes must .* \(1, 3, 8\)"),
        (detops.multiclass_nms, (z(1, 3, 4), z(1, 3, 2), 0.5, -1), {}, "max_output must not be negative"),
        (detops.match_boxes, (z(2, 5), z(3, 4), 0.5, 0.5), {}, r"truths must have shape \(M, 4\)"),
        (detops.match_boxes, (z(2, 4), z(4), 0.5, 0.5), {}, r"candidates must have shape \(N, 4\)"),
        (detops.match_boxes, (z(2, 4), z(3, 6), 0.5, 0.5), {}, "cannot match candidates"),
        (detops.match_boxes, (z(2, 4), z(3, 4), 0.3, 0.7), {}, "low must be at most high"),
        (detops.paste_masks, (z(2, 4, 4), z(2, 4), (5, 5)), {}, r"masks must have shape \(K, 1, H, W\)"),
        (detops.paste_masks, (z(2, 3, 4, 4), z(2, 4), 5), {}, r"masks must have shape \(K, 1, H, W\)"),
        (detops.paste_masks, (MAP, z(2, 4), 5), {}, r"boxes must have shape \(1, 4\)"),
        (detops.paste_masks, (MAP.bool(), z(1, 4), 5), {}, "masks must be float32"),
        (detops.paste_masks, (MAP[..., :0], z(1, 4), 5), {}, "a mask must have from 1"),
        (detops.paste_masks, (MAP, z(1, 4), (3, 5, 5)), {}, "image_size must be 2 numbers"),
        (detops.paste_masks, (MAP, z(1, 4), (5, -1)), {}, "each side of image_size"),
        (detops.paste_masks, (MAP, z(1, 4), 5), {"padding": -1}, "padding must be from 0"),
        (pool_two, (MAP, z(2, 1, 2, 2), z(1, 5)), {}, "the same images, channels and type"),
        (pool_two, (MAP, MAP.double(), z(1, 5)), {}, "the same images, channels and type"),
        (pool_two, (MAP, MAP[None], z(1, 5)), {}, r"boxes must have shape \(K, 7\) for a 3D features"),
        (pool_two, (MAP, MAP, z(1, 5), IND), {}, r"levels must have shape \(1\)"),
        (pool_two, (MAP, MAP, z(1, 5), z(1)), {}, "levels must be integers"),
        (pool_two, (MAP, MAP, z(1, 5)), {"scales": [1]}, "one number for each of the 2 maps"),
        (detops.box_iou_rotated, (z(3, 4), z(3, 5)), {}, r"a must have shape \(N, 5\), .* but has shape \(3, 4\)"),
        (detops.box_iou_rotated, (z(3, 5), z(5)), {}, r"b must have shape \(N, 5\)"),
        (detops.box_iou_rotated, (z(3, 5), z(2, 5)), {"aligned": True}, "as many boxes, but hold 3 and 2"),
        (detops.nms_rotated, (z(3, 6), z(3), 0.5), {}, r"boxes must have shape \(N, 5\)"),
        (detops.nms_rotated, (z(3, 5), z(2), 0.5), {}, r"scores must have shape \(3\)"),
        (detops.nms_rotated, (z(3, 5), z(3), 0.5, z(2)), {}, r"groups must have shape \(3\)"),
        (detops.roi_align_rotated, (MAP, z(1, 5), 2), {}, r"boxes must have shape \(K, 6\)"),
        (detops.roi_align_rotated, (MAP[None], z(1, 6), 2), {}, r"input must have shape \(N, C, H, W\)"),
        (detops.roi_align_rotated, (MAP, z(1, 6), 2, 1.0, 1025), {}, "sampling_ratio must be at most 1024"),
        (detops.soft_nms, (z(3, 5), z(3)), {}, r"boxes must have shape \(N, 4\)"),
        (detops.soft_nms, (z(3, 4), z(3)), {"groups": z(2)}, r"groups must have shape \(3\)"),
        (detops.soft_nms, (z(3, 4), z(3)), {"min_score": -1}, "min_score must be 0 or more"),
        (detops.soft_nms, (z(3, 4), z(3)), {"method": "gaussian", "sigma": 0}, "sigma must be positive"),
        (RoIAlign(2, 2, 2), (MAP[None], z(2, 4), IND), {}, r"boxes must have shape \(K, 6\)"),
        (toolkit_torch1x.roi_align_3d, (MAP[None], z(2, 5), 2), {}, r"boxes must have shape \(K, 7\)"),
    ],
)
def test_the_error_names_the_argument(device, function, arguments, options, message):
    with pytest.raises(RuntimeError, match=message):
        function(*(value.to(device) if torch.is_tensor(value) else value for value in arguments), **options)


def test_sizes_that_32_bits_cannot_count(device):
    one = torch.zeros(1, device=device)
    with pytest.raises(RuntimeError, match=r"more than 2\^30 boxes"):
        detops.nms(one.expand(2**31, 4), one.expand(2**31), 0.5)
    with pytest.raises(RuntimeError, match=r"input has a side of more than 2\^24"):
        detops.roi_align(one.expand(1, 1, 1, 2**25), one.expand(1, 5), 2)


def test_an_unknown_sampling_rule():
    with pytest.raises(ValueError, match="sampling must be 'centers' or 'corners', not 'middle'"):
        detops.crop_and_resize(MAP, z(2, 4), IND, 2, sampling="middle")


def test_an_unknown_method():
    with pytest.raises(ValueError, match="method must be 'linear', 'gaussian' or 'naive', not 'hard'"):
        detops.soft_nms(z(2, 4), z(2), method="hard")


def test_a_list_of_rotated_regions():
    with pytest.raises(TypeError, match=r"boxes must be a tensor of shape \(K, 6\)"):
        detops.roi_align_rotated(MAP, [z(1, 5)], 2)


@pytest.mark.parametrize("shape", [(0,), (0, 4), (0, 5), (1, 0)])
def test_no_boxes_may_have_any_shape(device, shape):
    none = z(*shape).to(device)
    assert detops.nms_rotated(none, none, 0.5).shape == (0,)
    assert [part.shape for part in detops.soft_nms(none, none)] == [(0,), (0,)]
    assert detops.box_iou_rotated(z(3, 5).to(device), none).shape == (3, 0)
    assert detops.roi_align_rotated(MAP.to(device), none, 2).shape == (0, 1, 2, 2)


def test_a_pyramid_that_is_none():
    with pytest.raises(RuntimeError, match="spatial_scales must be positive and fall"):
        pool_two(MAP, MAP, z(1, 5), scales=(4, 8))
    for fine in (MAP, MAP.clone().requires_grad_()):
        with pytest.raises(RuntimeError, match="argument 'levels'"):
            pool_two(fine, MAP, z(1, 5), [0])
    assert detops.multiscale_roi_align({"0": MAP}.values(), z(1, 5), 2, [1]).shape == (1, 1, 2, 2)
    with pytest.raises(ValueError, match="at least one map"):
        detops.multiscale_roi_align([], z(1, 5), 2, [])
    with pytest.raises(RuntimeError, match="1 to 8 maps, but there are 9"):
        detops.multiscale_roi_align([MAP] * 9, z(1, 5), 2, [0.5**level for level in range(9)])
    with pytest.raises(TypeError, match="a list of maps, not a dict"):
        detops.multiscale_roi_align({"0": MAP}, z(1, 5), 2, [1])
    with pytest.raises(ValueError, match=r"none of featmap_names \['p2'\] is among the maps \['0'\]"):
        detops.MultiScaleRoIAlign(["p2"], 2, 2)({"0": MAP}, [z(1, 4)], [(16, 16)])


def test_a_sparse_tensor(device):
    with pytest.raises(NotImplementedError, match="needs dense tensors"):
        detops.nms(z(3, 4).to(device).to_sparse(), z(3).to(device), 0.5)


def test_rotated_calls_in_the_form_of_upright_ones_are_told_the_difference():
    boxes = torch.ones(2, 5)
    with pytest.raises(TypeError, match="takes it after iou_threshold"):
        detops.nms_rotated(boxes, torch.ones(2), torch.arange(2), 0.5)
    with pytest.raises(RuntimeError, match="put each box's image first"):
        detops.roi_align_rotated(torch.ones(1, 1, 4, 4), boxes, 2)
