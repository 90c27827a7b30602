"""The operators against the reference, over shapes, types, layouts and odd values that Hypothesis draws."""

import pytest
import torch
from cases import FLOATS, check_crop, check_roi_align, crop_boxes, expected_nms, noise, rois, scene, spoil
from hypothesis import given
from hypothesis import strategies as st

import detops

seeds = st.integers(0, 2**16)
odd_share = st.sampled_from([0, 0, 0.02, 0.3])
thresholds = st.sampled_from([0, 1e-5, 0.25, 1 / 3, 0.5, 0.7, 1, -0.5, 1.5]) | st.floats(0, 1)


@st.composite
def detections(draw):
    dtype, dims, seed = draw(st.sampled_from([*FLOATS, torch.int32])), draw(st.integers(2, 3)), draw(seeds)
    count = draw(st.integers(0, 60 if dtype == torch.float64 else 400))
    boxes, scores = scene(count, dims, draw(st.integers(1, 60)), jitter=draw(st.sampled_from([0, 0.1, 0.5])), seed=seed)
    if draw(st.booleans()):
        boxes = (boxes / 8).round()  # overlaps become simple fractions, some equal to the threshold
    if dtype.is_floating_point:
        boxes = spoil(boxes * draw(st.sampled_from([1, 1, 1e-3, 1e-20, 1e12])), draw(odd_share), seed)
    idxs = torch.arange(count) % draw(st.integers(1, 4)) - 1
    return boxes.to(dtype), spoil(scores, draw(odd_share), seed + 1).to(draw(st.sampled_from(FLOATS))), idxs


@st.composite
def maps(draw):
    """Draw a function from a device to a map with some layout there, and a number of bins for each axis."""
    dims, dtype, seed = draw(st.integers(2, 3)), draw(st.sampled_from(FLOATS)), draw(seeds)
    channels = draw(st.sampled_from([1, 2] if dtype == torch.float64 else [1, 3, 8, 13, 16, 40]))
    shape = [draw(st.integers(1, 3)), channels, *(draw(st.integers(1, 60 // dims)) for _ in range(dims))]
    channels_last = [0, *range(2, dims + 2), 1]
    order = draw(st.sampled_from([list(range(dims + 2)), channels_last]) | st.permutations(range(dims + 2)))
    step = draw(st.sampled_from([1, 1, 2]))

    def place(device):
        stored = noise(*(shape[axis] for axis in order), step, dtype=dtype, seed=seed).to(device)[..., 0]
        return stored.permute([order.index(axis) for axis in range(dims + 2)])

    return place, tuple(draw(st.integers(1, 18 // dims)) for _ in range(dims))


@given(detections(), thresholds, st.integers(0, 1), st.booleans(), st.none() | st.integers(0, 50))
def test_nms(nms_variant, inputs, threshold, offset, inclusive, max_output):
    boxes, scores, idxs = inputs
    expected = expected_nms(boxes, scores, threshold, idxs, offset=offset, inclusive=inclusive)
    on_device = [tensor.to(nms_variant) for tensor in inputs]
    keep = detops.batched_nms(*on_device, threshold, offset=offset, inclusive=inclusive, max_output=max_output)
    assert keep.tolist() == expected[:max_output]


@given(
    maps(), st.integers(0, 45), st.sampled_from([1, 0.25, 1 / 3]), st.integers(-1, 4), st.booleans(), odd_share, seeds
)
def test_roi_align(device, drawn, count, scale, ratio, aligned, share, seed):
    features, bins = drawn[0](device), drawn[1]
    # The reference visits all 2^20 adaptive samples of a huge box, so only a few may be odd.
    boxes = rois(count if ratio > 0 or not share else count % 3, features.shape, scale, seed)
    check_roi_align(features, spoil(boxes, share, seed), bins, scale, ratio, aligned)


@given(maps(), st.integers(0, 12), st.sampled_from(["centers", "corners"]), odd_share, seeds)
def test_crop(device, drawn, count, sampling, share, seed):
    image, cells = drawn[0](device), drawn[1]
    boxes, box_ind = crop_boxes(count, len(cells), len(image), seed)
    check_crop(image, spoil(boxes, share, seed), box_ind, cells, sampling, fill=0.3)


@pytest.mark.parametrize(("shape", "bins"), [((2, 2, 5, 9), (3, 2)), ((2, 1, 3, 5, 4), (2, 2, 3))])
@pytest.mark.parametrize("operator", ["adaptive", "fixed", "centers", "corners"])
def test_gradcheck(device, shape, bins, operator):
    boxes = rois(4, shape).to(device)
    crops = [tensor.to(device) for tensor in crop_boxes(4, len(bins), 2)]

    def pool(features):
        if operator in ("centers", "corners"):
            return detops.crop_and_resize(features, *crops, bins, sampling=operator, extrapolation_value=2.0)
        return detops.roi_align(features, boxes, bins, 1.0, 2 if operator == "fixed" else -1, operator == "fixed")

    features = noise(*shape, dtype=torch.float64).to(device).requires_grad_()
    assert torch.autograd.gradcheck(pool, features)
    assert torch.autograd.gradgradcheck(lambda features: pool(features) ** 2, features, fast_mode=True)
