"""Every RoIAlign and crop variant against the reference, forward and backward."""

import pytest
import reference
import torch
from cases import FLOATS, assert_same_bits, check_crop, check_roi_align, crop_boxes, gradient, noise, real, rois, spoil

import detops

SHAPES = [
    pytest.param((2, 72, 19, 27), (7, 7), id="2d"),
    pytest.param((1, 8, 41, 9), (14, 5), id="2d-many-bins"),
    pytest.param((3, 16, 1, 70), (1, 2), id="2d-thin"),
    pytest.param((2, 8, 7, 10, 17), (3, 4, 2), id="3d"),
]
RANKS = [((2, 8, 9, 12), (3, 2)), ((2, 8, 4, 5, 9), (2, 1, 2))]


@pytest.mark.parametrize(("shape", "bins"), SHAPES)
@pytest.mark.parametrize(("ratio", "aligned"), [(2, True), (-1, True), (3, False), (0, False)])
def test_roi_align(align_variant, shape, bins, ratio, aligned):
    check_roi_align(align_variant(noise(*shape)), rois(18, shape, 0.25), bins, 0.25, ratio, aligned)


@pytest.mark.parametrize(("shape", "bins"), SHAPES)
@pytest.mark.parametrize("sampling", ["centers", "corners"])
def test_crop(crop_variant, shape, bins, sampling):
    check_crop(crop_variant(noise(*shape)), *crop_boxes(18, len(bins), shape[0]), bins, sampling, fill=-7.0)


@pytest.mark.parametrize("dtype", FLOATS[1:])
@pytest.mark.parametrize(("shape", "bins"), RANKS)
def test_roi_align_types(align_variant, dtype, shape, bins):
    features = align_variant(noise(*shape, dtype=dtype))
    for box_dtype in (dtype, torch.float32):
        check_roi_align(features, rois(5, shape).to(box_dtype), bins, aligned=True)


@pytest.mark.parametrize("dtype", FLOATS[1:])
@pytest.mark.parametrize(("shape", "bins"), RANKS)
def test_crop_types(crop_variant, dtype, shape, bins):
    boxes, box_ind = crop_boxes(3, len(bins), 2)
    check_crop(crop_variant(noise(*shape, dtype=dtype)), boxes, box_ind.long(), bins, "centers")


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_16_bit_values_are_rounded_as_torch_rounds(crop_variant, dtype):
    """Samples a quarter, a half and three quarters of the way between every two neighbouring values."""
    values = torch.arange(-(2**15), 2**15).short().view(dtype).view(1, 8, 8192, 1)
    image = crop_variant(torch.cat([values, values.roll(1, 2)], dim=3).view(8, 1024, 8, 2))
    arguments = torch.tensor([[0, 0.25, 1, 0.75]]).expand(8, 4), torch.arange(8), (8, 3), "corners"
    crops = detops.crop_and_resize(image, *(x.to(image.device) for x in arguments[:2]), (8, 3), sampling="corners")
    expected = reference.crop_and_resize(real(image), real(arguments[0]), *arguments[1:])
    assert_same_bits(crops, torch.from_numpy(expected).to(dtype))


@pytest.mark.parametrize(("shape", "bins"), RANKS)
def test_odd_rois(align_variant, shape, bins):
    features = align_variant(noise(*shape))
    check_roi_align(features, spoil(rois(40, shape), 0.15), bins, ratio=2, aligned=True)
    check_roi_align(features, spoil(rois(6, shape), 0.1, seed=3), bins)


@pytest.mark.parametrize(("shape", "bins"), RANKS)
@pytest.mark.parametrize("sampling", ["centers", "corners"])
def test_odd_crop_boxes(crop_variant, shape, bins, sampling):
    boxes, box_ind = crop_boxes(30, len(bins), 2)
    check_crop(crop_variant(noise(*shape)), spoil(boxes, 0.15), box_ind, bins, sampling, fill=3.0)


def test_a_box_far_larger_than_the_map(align_variant):
    boxes = torch.tensor([[0, -3000, -50, 2000, 4000], [0, -1e6, 1, 1e6, 3]])
    check_roi_align(align_variant(noise(1, 8, 9, 12)) * 1e4, boxes, (2, 3), aligned=True)


def test_an_infinite_pixel_in_a_crop(crop_variant):
    image = crop_variant(spoil(noise(1, 8, 8, 8), 0.05))
    boxes, box_ind = torch.tensor([[0, 0, 1, 1], [0.1, 0.2, 0.7, 0.9]]), torch.zeros(2, dtype=torch.int32)
    crops = detops.crop_and_resize(image, boxes.to(image.device), box_ind.to(image.device), 8)
    assert_same_bits(crops, reference.crop_and_resize(real(image), real(boxes), box_ind, (8, 8)))


def test_an_infinite_gradient_reaches_only_the_pixels_of_its_bin(device):
    features = torch.zeros(1, 2, 8, 8, device=device, requires_grad=True)
    grad = torch.ones(1, 2, 8, 8)
    grad[0, 0, 2, 3] = torch.inf
    out = detops.roi_align(features, torch.tensor([[0.0, 0, 0, 8, 8]], device=device), 8, aligned=True)
    assert_same_bits(gradient(out, features, grad), grad)


@pytest.mark.parametrize("channels", [1, 3, 9, 69])
@pytest.mark.parametrize("layout", ["contiguous", "channels_last", "sliced", "transposed", "expanded"])
def test_layouts_and_channel_counts(device, layout, channels):
    base = noise(2, channels, 12, 22).to(device)
    features = {
        "contiguous": base,
        "channels_last": base.contiguous(memory_format=torch.channels_last),
        "sliced": base[:, :, 1:, ::2],
        "transposed": base.transpose(2, 3),
        "expanded": base[:1, :, :1].expand(base.shape),
    }[layout]
    check_roi_align(features, rois(6, features.shape).t().contiguous().t(), (3, 4), ratio=2)
    check_crop(features, *crop_boxes(4, 2, 2), (3, 4), "centers")


@pytest.mark.parametrize(("shape", "bins"), RANKS)
def test_the_gradient_has_the_layout_of_the_input(device, shape, bins):
    features = noise(*shape).to(device).movedim(1, -1).contiguous().movedim(-1, 1).requires_grad_()
    (grad,) = torch.autograd.grad(detops.roi_align(features, rois(4, shape).to(device), bins).sum(), features)
    assert grad.stride() == features.stride()


@pytest.mark.parametrize(
    ("count", "dtype"), [(32, torch.float16), (33, torch.float16), (300, torch.float32), (1100, torch.float64)]
)
def test_regions_piled_on_one_pixel(device, count, dtype):
    shape = (1, 35, 9, 17)
    boxes = rois(count, shape)
    boxes[:, :3] = torch.tensor([0, 1.0, 1.0])
    boxes[:, 3:] = boxes[:, 3:].abs().clamp(2, 4)
    boxes[40::2, 1:] += 6
    check_roi_align(noise(*shape, dtype=dtype).to(device), boxes, (1, 2), ratio=1)


@pytest.mark.parametrize("first", [0, 20])
def test_a_pile_whose_regions_recur_at_a_fixed_step(device, first):
    index = torch.arange(1100)
    boxes = torch.tensor([0, 1.0, 1, 3, 2]).repeat(len(index), 1)
    boxes[:, 0] = (index - first) % 32 >= 4
    check_roi_align(noise(2, 3, 4, 8).to(device), boxes, (1, 1), ratio=1)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_a_gradient_that_is_mostly_zeros(device, layout):
    features = noise(2, 33, 10, 131).to(device, memory_format=layout)
    check_roi_align(features, torch.tensor([[1, 40.0, 1, 43, 3], [1, 100, 8, 101, 9]]), (2, 2))


def test_one_region_with_many_bins_on_few_pixels(device):
    check_roi_align(noise(1, 3, 2, 4, 8).to(device), torch.tensor([[0, 1.0, 0, 0, 6, 3, 1]]), (9, 14, 10), ratio=1)


def test_a_map_wider_than_one_batch_of_column_sums(align_variant):
    boxes = torch.tensor([[0, 3.0, 0, 690, 3], [0, 100, 1, 400, 2]])
    check_roi_align(align_variant(noise(1, 16, 3, 700)), boxes, (2, 5))


@pytest.mark.parametrize(("shape", "bins"), SHAPES)
@pytest.mark.parametrize("ratio", [2, -1])
def test_roi_align_gives_the_same_bits_everywhere(align_variant, shape, bins, ratio):
    features, boxes = noise(*shape), rois(18, shape)
    expected = torch.ops.detops.roi_align.default(features, boxes, bins, 1.0, ratio, True, variant="in_place")
    features = align_variant(features)
    assert_same_bits(detops.roi_align(features, boxes.to(features.device), bins, 1.0, ratio, True), expected)
