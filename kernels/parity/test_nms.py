"""Every NMS variant against the reference."""

import functools

import numpy as np
import pytest
import reference
import torch
from cases import assert_same_bits, expected_nms, noise, scene, spoil

import detops


def run(device, boxes, scores, threshold, idxs=None, **options):
    if idxs is None:
        return detops.nms(boxes.to(device), scores.to(device), threshold, **options).tolist()
    return detops.batched_nms(boxes.to(device), scores.to(device), idxs.to(device), threshold, **options).tolist()


def check(device, *arguments, **options):
    assert run(device, *arguments, **options) == expected_nms(*arguments, **options)


@functools.cache
def solved(count, dims, objects, threshold, kinds):
    idxs = torch.randint(kinds, (count,), generator=torch.Generator().manual_seed(count)) if kinds else None
    arguments = *scene(count, dims, objects, seed=count), threshold, idxs
    return arguments, expected_nms(*arguments)


@pytest.mark.parametrize(
    ("count", "dims", "objects", "threshold", "kinds"),
    [
        *[(count, 2, 3, 0.5, 0) for count in (1, 2, 15, 16, 17, 31, 32, 33, 127, 129, 255, 256, 257)],
        (1025, 2, 1025, 0.3, 0),
        (1100, 3, 40, 0.4, 3),
        (2000, 2, 200, 0.7, 0),
        (4200, 3, 30, 1e-5, 0),
        (8500, 2, 12, 0.3, 5),
        (34000, 2, 10, 0.2, 0),
    ],
)
def test_scenes(nms_variant, count, dims, objects, threshold, kinds):
    arguments, expected = solved(count, dims, objects, threshold, kinds)
    assert run(nms_variant, *arguments) == expected


@pytest.mark.parametrize("dims", [2, 3])
@pytest.mark.parametrize("offset", [0, 1])
@pytest.mark.parametrize(
    ("threshold", "inclusive"), [(0.4, False), (0.0, False), (0.0, True), (-0.1, False), (1.0, True), (np.nan, True)]
)
def test_odd_values(nms_variant, dims, offset, threshold, inclusive):
    boxes, scores = scene(90, dims, objects=4)
    boxes[::7] = boxes[::7].roll(dims, 1)  # inverted
    boxes[::11, dims:] = boxes[::11, :dims]  # empty
    boxes[60:70] = boxes[:10]
    idxs = torch.arange(90) % 2
    check(nms_variant, spoil(boxes, 0.05), spoil(scores, 0.2), threshold, idxs, offset=offset, inclusive=inclusive)


@pytest.mark.parametrize("scale", [1e-24, 1e-21, 1e-8, 1e8, 2e17])
def test_areas_that_underflow_or_overflow(nms_variant, scale):
    boxes, scores = scene(150, objects=4)
    check(nms_variant, boxes * scale, scores, 0.5)


@pytest.mark.parametrize("dims", [2, 3])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_threshold_within_one_rounding_of_the_overlap(nms_variant, dims, dtype):
    """Also where a fused sum of the volumes and a plain one give different overlaps."""
    boxes = scene(13, dims, objects=1)[0].to(dtype) + noise(13, 2 * dims, dtype=dtype) / 64
    exact, unfused = (reference.overlaps(boxes[0].numpy(), boxes[1:].numpy(), 1, fused) for fused in (True, False))
    assert (exact != unfused).any()
    for other, iou in enumerate(exact, start=1):
        pair = boxes[[0, other]], torch.tensor([2.0, 1.0])
        assert run(nms_variant, *pair, float(iou), offset=1) == [0, 1]
        assert run(nms_variant, *pair, float(iou), offset=1, inclusive=True) == [0]
        assert run(nms_variant, *pair, float(np.nextafter(iou, iou.dtype.type(0))), offset=1) == [0]


@pytest.mark.parametrize(
    "dtype",
    [torch.float64, torch.float16, torch.bfloat16, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64],
)
@pytest.mark.parametrize("dims", [2, 3])
def test_types(nms_variant, dtype, dims):
    boxes, scores = scene(70, dims, objects=4, extent=60)
    boxes, scores, idxs = boxes.clamp(0, 127), scores * 100 - 50 * dtype.is_signed, torch.arange(70) % 3
    check(
        nms_variant,
        boxes.to(dtype),
        scores.to(dtype),
        0.4,
        idxs.to(torch.float32 if dtype == torch.bfloat16 else dtype),
    )


def test_scores_and_groups_are_not_narrowed(nms_variant):
    boxes = torch.tensor([[0.0, 0, 1, 1]]).expand(3, 4)
    assert run(nms_variant, boxes, torch.tensor([1, 1 + 1e-12, 1], dtype=torch.float64), 0.5) == [1]
    assert run(nms_variant, boxes, torch.tensor([2**60, 2**60, 2**60 + 1]), 0.5) == [2]
    assert run(nms_variant, boxes, torch.tensor([-0.0, 0.0, -1]), 0.5) == [0]
    assert run(nms_variant, boxes, torch.ones(3), 0.5, torch.tensor([2**60, 2**60 + 1, 2**60])) == [0, 1]


def test_more_groups_than_tags(nms_variant):
    boxes, idxs = torch.tensor([[0.0, 0, 1, 1]]).expand(2200, 4), torch.arange(2200) % 1100 - 500
    assert run(nms_variant, boxes, torch.ones(2200), 0.5, idxs) == list(range(1100))


def test_strided_inputs(nms_variant):
    boxes, scores = scene(200)
    wide = torch.cat([boxes, scores[:, None]], dim=1).to(nms_variant).t().contiguous().t()[::2]
    assert detops.nms(wide[:, :4], wide[:, 4], 0.5).tolist() == expected_nms(boxes[::2], scores[::2], 0.5)


@pytest.mark.parametrize("chains", [1, 7, 40])
def test_chains_in_which_each_box_overlaps_only_the_next(nms_variant, chains):
    rank = torch.arange(60 * 40.0)
    x, y = rank // chains * 2, rank % chains * 20
    boxes = torch.stack([x, y, x + 10, y + 10], dim=1)
    assert run(nms_variant, boxes, -rank, 0.6) == [i for i in range(len(rank)) if i // chains % 2 == 0]


@pytest.mark.parametrize("max_output", [0, 1, 16, 100, 10**12])
def test_max_output(nms_variant, max_output):
    arguments, expected = solved(2000, 2, 200, 0.7, 0)
    assert run(nms_variant, *arguments, max_output=max_output) == expected[:max_output]


@pytest.mark.parametrize(
    ("count", "dims", "max_output", "score_threshold"),
    [(70, 2, 100, None), (300, 3, 20, 0.3), (1100, 2, 1500, 0.6), (40, 2, 5, 2.0), (40, 2, 0, None), (0, 2, 3, None)],
)
def test_padded(nms_variant, count, dims, max_output, score_threshold):
    boxes, scores = (
        torch.stack(parts) for parts in zip(*(scene(count, dims, 6, seed=i) for i in range(3)), strict=True)
    )
    scores[:, ::9], scores[:, 1::9] = np.nan, score_threshold or 0
    idxs = (torch.arange(count) % 2).expand(3, count)
    indices, counts = detops.padded_nms(
        boxes.to(nms_variant),
        scores.to(nms_variant),
        0.4,
        max_output,
        idxs=idxs.to(nms_variant),
        score_threshold=score_threshold,
        offset=1,
    )
    expected = torch.full((3, max_output), -1)
    for image, row in enumerate(expected):
        part = torch.arange(count) if score_threshold is None else (scores[image] > score_threshold).nonzero()[:, 0]
        keep = part[expected_nms(boxes[image, part], scores[image, part], 0.4, idxs[image, part], offset=1)][
            :max_output
        ]
        row[: len(keep)] = keep
    assert_same_bits(indices, expected)
    assert_same_bits(counts, (expected >= 0).sum(1))
