"""The call forms and conventions of `cuda_functions` and `detops.compat`."""

import numpy as np
import pytest
import reference
import torch
from cases import assert_near, assert_same_bits, crop_boxes, expected_nms, noise, rois, scene

from cuda_functions.nms_2D import pth_nms as nms_2d
from cuda_functions.nms_3D import pth_nms as nms_3d
from cuda_functions.roi_align_2D.roi_align import roi_align as crops_2d
from cuda_functions.roi_align_3D.roi_align import roi_align as crops_3d
from detops.compat import maskrcnn_benchmark, pytorch_mask_rcnn, roi_align_pytorch, toolkit_torch1x

TOOLKIT_ORDER = {2: [0, 1, 2, 3], 3: [0, 1, 3, 4, 2, 5]}
NMS = {2: nms_2d, 3: nms_3d}
CROPS = {2: crops_2d, 3: crops_3d}


def dets_of(boxes, scores):
    return torch.cat([boxes[:, TOOLKIT_ORDER[boxes.shape[1] // 2]], scores[:, None]], dim=1)


@pytest.mark.parametrize("dims", [2, 3])
def test_nms_gpu_takes_what_the_models_pass_and_more(device, dims):
    boxes, scores = scene(120, dims, objects=5)
    dets, expected = dets_of(boxes, scores).to(device), expected_nms(boxes, scores, 0.3, offset=1)
    assert NMS[dims].nms_gpu(dets.clone().requires_grad_(), 0.3).tolist() == expected
    assert NMS[dims].nms_gpu(dets.t().contiguous().t(), 0.3).tolist() == expected
    assert NMS[dims].nms_gpu(dets[:0], 0.3).tolist() == []
    with pytest.raises(RuntimeError, match=rf"dets must have shape \(N, {2 * dims + 1}\)"):
        NMS[dims].nms_gpu(torch.cat([dets, dets[:, :1]], dim=1), 0.3)


@pytest.mark.parametrize("dims", [2, 3])
def test_nms_cpu_is_inclusive_and_unfused(device, dims):
    boxes, scores = scene(30, dims, objects=1)[0], torch.tensor([2.0, 1.0])
    plain, fused = (reference.overlaps(boxes[0].numpy(), boxes[1:].numpy(), 1, fused) for fused in (False, True))
    assert (plain != fused).any()
    for other, iou in enumerate(plain, start=1):
        dets = dets_of(boxes[[0, other]], scores).to(device)
        keep = NMS[dims].nms_cpu(dets, float(iou))
        assert (keep.tolist(), keep.device.type) == ([0], "cpu")
        assert NMS[dims].nms_cpu(dets, float(np.nextafter(iou, np.float32(2)))).tolist() == [0, 1]


@pytest.mark.parametrize("cells", [(6, 6), (6, 6, 3)])
@pytest.mark.parametrize("form", ["CropAndResizeFunction", "CropAndResize"])
def test_mask_targets_with_a_trailing_axis(device, cells, form):
    dims = len(cells)
    masks, (boxes, box_ind) = noise(3, 1, *[9] * dims), crop_boxes(3, dims, 3)
    crop = getattr(CROPS[dims], form)(*cells, 0)
    assert (crop.crop_height, crop.crop_width, crop.extrapolation_value) == (6, 6, 0)
    assert isinstance(crop, torch.nn.Module) == (form == "CropAndResize")
    image, live_boxes = masks[..., None].to(device).requires_grad_(), boxes.to(device, copy=True).requires_grad_()
    out = crop(image, live_boxes, box_ind.to(device))
    assert_same_bits(out, reference.crop_and_resize(masks.numpy(), boxes.numpy(), box_ind, cells))
    out.sum().backward()
    assert (image.grad.shape, live_boxes.grad) == (image.shape, None)
    crop(image.detach(), live_boxes, box_ind.to(device)).sum().backward()
    assert live_boxes.grad is None


@pytest.mark.parametrize("dims", [2, 3])
@pytest.mark.parametrize("transform", [True, False])
def test_the_toolkit_roi_align_classes(device, dims, transform):
    """On a ramp along each axis, the output is the sample's position."""
    sizes, cells = (16, 24, 12)[:dims], (4, 3, 2)[:dims]
    ramps = torch.stack(torch.meshgrid(*[torch.arange(float(size)) for size in sizes], indexing="ij"))[None]
    box = torch.tensor([[5.0, 3, 17, 11, 2, 8][: 2 * dims]], device=device)
    module = CROPS[dims].RoIAlign(*cells, transform_fpcoor=transform)
    out = module(ramps.to(device), box, torch.zeros(1, dtype=torch.int32, device=device))[0]
    for axis, (size, count, (low, high)) in enumerate(zip(sizes, cells, [(3, 11), (5, 17), (2, 8)], strict=False)):
        spacing, k = (high - low) / count, torch.arange(count) + 0.5
        inner = low + spacing / 2 - 0.5 + k * spacing * (count - 1) / count if transform else low + k * spacing
        assert_near(out[axis].movedim(axis, 0).flatten(1)[:, 0], size / (size - 1) * inner - 0.5)


def test_the_tensorflow_families(device):
    image, (boxes, box_ind) = noise(2, 3, 9, 11), crop_boxes(8, 2, 2)
    expected = reference.crop_and_resize(image.numpy(), boxes.numpy(), box_ind, (4, 5), "corners", -2)
    assert (expected == -2).any()
    arguments = image.to(device), boxes.to(device), box_ind.to(device)
    assert_same_bits(pytorch_mask_rcnn.CropAndResizeFunction(4, 5, -2)(*arguments), expected)
    assert_same_bits(roi_align_pytorch.CropAndResizeFunction.apply(*arguments, 4, 5, -2), expected)
    assert_same_bits(roi_align_pytorch.CropAndResize(4, 5, -2)(*arguments), expected)


def test_roi_align_pytorch_samples_the_bin_centres(device):
    image, roi = noise(1, 2, 12, 16), torch.tensor([[0, 2.0, 1, 13, 9]])
    out = roi_align_pytorch.RoIAlign(4, 3)(image.to(device), roi[:, 1:].to(device), roi[:, 0].int().to(device))
    regions = list(reference.roi_matrices(image.shape, roi.numpy(), (4, 3), ratio=1, aligned=True))
    np.testing.assert_allclose(out.cpu(), reference.pool(image.numpy(), regions, (4, 3)), atol=1e-5)


def test_each_family_nms(device):
    boxes, scores = scene(150, objects=5)
    with_one, without = expected_nms(boxes, scores, 0.5, offset=1), expected_nms(boxes, scores, 0.5)
    assert with_one not in (without, sorted(with_one))
    boxes, scores = boxes.to(device), scores.to(device)
    assert pytorch_mask_rcnn.nms(dets_of(boxes, scores), 0.5).tolist() == with_one
    assert maskrcnn_benchmark.nms(boxes, scores, 0.5).tolist() == sorted(with_one)
    assert toolkit_torch1x.nms(boxes, scores, 0.5).tolist() == without


def test_torch1x_nms_in_3d(device):
    (boxes, scores), idxs = scene(150, 3, objects=5), torch.arange(150) % 2
    arguments = boxes[:, TOOLKIT_ORDER[3]].to(device), scores.to(device)
    assert toolkit_torch1x.nms(*arguments, 0.3).tolist() == expected_nms(boxes, scores, 0.3)
    assert toolkit_torch1x.batched_nms(*arguments, idxs.to(device), 0.3).tolist() == expected_nms(
        boxes, scores, 0.3, idxs
    )


@pytest.mark.parametrize(
    ("function", "bins", "columns"),
    [
        (maskrcnn_benchmark.roi_align, (3, 4), [0, 1, 2, 3, 4]),
        (lambda input, boxes, *rest: maskrcnn_benchmark.ROIAlign(*rest)(input, boxes), (3, 4), [0, 1, 2, 3, 4]),
        (toolkit_torch1x.roi_align_2d, (3, 4), [0, 2, 1, 4, 3]),
        (toolkit_torch1x.roi_align_3d, (3, 4, 2), [0, 3, 2, 6, 5, 1, 4]),
    ],
)
def test_each_family_roi_align(device, function, bins, columns):
    features = noise(2, 2, *(9, 13, 6)[: len(bins)])
    boxes = rois(8, features.shape, 0.5)
    regions = list(reference.roi_matrices(features.shape, boxes.numpy(), bins, 0.5, 2))
    out = function(features.to(device), boxes[:, columns].to(device), bins, 0.5, 2)
    assert_near(out, reference.pool(features.numpy(), regions, bins))
