"""Every variant of roi_align_rotated against the reference, forward and backward."""

import numpy as np
import pytest
import torch
from cases import FLOATS, assert_near, assert_same_bits, gradient, noise, real, rois, rotated_rois, spoil
from devices import ROTATED_POOL_VARIANTS
from rotated_reference import roi_matrix

import detops


def check(features, boxes, bins, scale=1.0, ratio=-1, aligned=True):
    features = features.detach().requires_grad_()
    out = detops.roi_align_rotated(features, boxes.to(features.device), bins, scale, ratio, aligned)
    matrix = roi_matrix(features.shape, real(boxes, features), bins, scale, ratio, aligned)
    assert out.dtype == features.dtype
    assert out.is_contiguous()
    assert_near(out, np.moveaxis(np.tensordot(matrix, np.float64(real(features)), ((3, 4, 5), (0, 2, 3))), 3, 1))
    on_cpu = features.detach().cpu(), boxes, bins, scale, ratio, aligned, 1.0
    assert_same_bits(out, torch.ops.detops.roi_align_rotated.default(*on_cpu, variant="in_place"))

    grad = noise(*out.shape, dtype=out.dtype, seed=1)
    pulled = gradient(out, features, grad)
    assert_near(pulled, np.tensordot(np.float64(real(grad)), matrix, ((0, 2, 3), (0, 1, 2))).swapaxes(0, 1))
    assert_same_bits(gradient(out, features, grad), pulled)


@pytest.mark.parametrize(
    ("shape", "bins"), [((2, 72, 19, 27), (7, 7)), ((1, 8, 41, 9), (14, 5)), ((3, 16, 1, 70), (1, 2))]
)
@pytest.mark.parametrize(("ratio", "aligned"), [(2, True), (-1, True), (3, False), (0, False)])
def test_scenes(rotated_align_variant, shape, bins, ratio, aligned):
    check(rotated_align_variant(noise(*shape)), rotated_rois(18, shape, 0.25), bins, 0.25, ratio, aligned)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("channels", [8, 296])
def test_types(rotated_align_variant, dtype, channels):
    features = rotated_align_variant(noise(2, channels, 9, 12, dtype=dtype))
    for box_dtype in (dtype, torch.float32):
        check(features, rotated_rois(5, features.shape).to(box_dtype), (3, 2))


def test_quarter_turns_give_upright_pooling_turned(device):
    features, upright = noise(2, 8, 20, 24).to(device), rois(12, (2, 8, 20, 24)).to(device)
    expected = detops.roi_align(features, upright, 4, 1.0, 2, True).cpu()
    centres, sizes = (upright[:, 1:3] + upright[:, 3:]) / 2, upright[:, 3:] - upright[:, 1:3]
    for turns in range(4):
        angles = torch.full((12,), 90.0 * turns, device=device)
        boxes = torch.column_stack([upright[:, 0], centres, sizes.roll(turns, 1), angles])
        pooled = detops.roi_align_rotated(features, boxes, 4, 1.0, 2).cpu()
        assert (pooled.rot90(turns, (2, 3)) - expected).abs().max() < 2e-5


def test_odd_boxes(rotated_align_variant):
    features = rotated_align_variant(noise(2, 8, 9, 12))
    check(features, spoil(rotated_rois(60, features.shape), 0.12), (3, 2), ratio=2)


def test_a_box_far_larger_than_the_map(rotated_align_variant):
    features = rotated_align_variant(noise(1, 8, 9, 12)) * 1e4
    check(features, torch.tensor([[0, 30, -50, 300, 200, 20], [0, 1e4, 4, 4e4, 3, 0], [0, 5, 5, 2, 3e3, 45]]), (2, 3))
    # These have 2^40 samples in a bin, of which few lie on the map.
    vast = torch.tensor([[0, 4, 4, 1e7, 1e7, 30], [0, 1e30, 0, 1e7, 1e7, 30], [0, 0, 0, 1e30, 1e30, 10]])
    out = detops.roi_align_rotated(features.requires_grad_(), vast.to(features.device), 2)
    assert out.abs().max() < 1e-3
    assert gradient(out, features, torch.ones(out.shape)).abs().max() < 1e-6


def test_an_infinite_value_reaches_only_its_own_bin_or_pixel(rotated_align_variant):
    values = torch.ones(1, 8, 8, 8)
    values[0, 0, 2, 3] = torch.inf
    features = rotated_align_variant(values).detach().requires_grad_()
    out = detops.roi_align_rotated(features, torch.tensor([[0.0, 4, 4, 8, 8, 90]], device=features.device), 8)
    assert_same_bits(out, values.rot90(-1, (2, 3)))
    assert_same_bits(gradient(out, features, values), values.rot90(1, (2, 3)))


@pytest.mark.parametrize("channels", [1, 3, 9, 69])
@pytest.mark.parametrize("layout", ["contiguous", "channels_last", "sliced", "transposed", "expanded"])
@pytest.mark.parametrize("count", [2, 12])
def test_layouts_and_channel_counts(device, layout, channels, count):
    base = noise(2, channels, 12, 22).to(device)
    features = {
        "contiguous": base,
        "channels_last": base.contiguous(memory_format=torch.channels_last),
        "sliced": base[:, :, 1:, ::2],
        "transposed": base.transpose(2, 3),
        "expanded": base[:1, :, :1].expand(base.shape),
    }[layout]
    check(features, rotated_rois(count, features.shape).T.contiguous().T, (3, 4), ratio=2)


@pytest.mark.parametrize(
    ("count", "bins", "channels", "dtype"),
    [
        (7, (20, 30), 3, torch.float32),
        (40, (5, 5), 35, torch.float16),
        (70, (1, 1), 8, torch.float32),
        (300, (3, 3), 260, torch.float32),
        (1100, (1, 2), 130, torch.float64),
    ],
)
def test_regions_piled_on_a_few_pixels(device, count, bins, channels, dtype):
    boxes = torch.tensor([0, 7.0, 4, 3, 2, 0]) + noise(count, 6) * torch.tensor([0, 0.3, 0.3, 0.2, 0.2, 90])
    check(noise(1, channels, 9, 17, dtype=dtype).to(device), boxes, bins, ratio=1)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_a_gradient_that_is_mostly_zeros(device, layout):
    features = noise(2, 33, 10, 131).to(device, memory_format=layout)
    check(features, torch.tensor([[1, 40.0, 2, 3, 2, 10], [1, 100, 8, 1, 1, 70]]), (2, 2))


def test_the_choice_follows_the_input(device):
    def variants(features, count):
        return detops.explain(detops.roi_align_rotated, features, rotated_rois(count, features.shape).to(device), 2)

    planar = noise(1, 16, 30, 30).to(device)
    assert [variant.name for variant in variants(planar, 1)] == ROTATED_POOL_VARIANTS[device]
    calls = (planar, 200), (planar, 1), (planar.contiguous(memory_format=torch.channels_last), 200)
    chosen = [variant.name for call in calls for variant in variants(*call) if variant.chosen]
    assert chosen == {"cpu": ["packed", "in_place", "in_place"], "cuda": ["packed", "planar", "channels_last"]}[device]
