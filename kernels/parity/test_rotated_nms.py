"""Every variant of nms_rotated against greedy NMS on box_iou_rotated, which is tested against exact polygons."""

import functools

import numpy as np
import pytest
import torch
from cases import rotated_scene, spoil
from rotated_reference import greedy

import detops


def overlaps(a, b):
    return torch.ops.detops.box_iou_rotated.default(a, b, False, False, 1.0, variant="pairs")[0].numpy()


def expected(boxes, scores, threshold, groups=None):
    groups = None if groups is None else groups.numpy()
    return greedy(lambda best, rest: overlaps(boxes[best, None], boxes[rest]), scores, threshold, groups)


def run(device, boxes, scores, threshold, groups=None):
    return detops.nms_rotated(boxes.to(device), scores.to(device), threshold, groups).tolist()


@functools.cache
def solved(count, objects, spread, thinness, threshold, kinds):
    groups = torch.randint(kinds, (count,), generator=torch.Generator().manual_seed(count)) if kinds else None
    arguments = *rotated_scene(count, objects, spread, thinness, seed=count), threshold, groups
    return arguments, expected(*arguments)


@pytest.mark.parametrize(
    ("count", "objects", "spread", "thinness", "threshold", "kinds"),
    [
        *[(count, 3, 10, 1, 0.5, 0) for count in (1, 2, 16, 17, 33, 257)],
        (1025, 1025, 90, 1, 0.1, 0),
        (1100, 40, 5, 3, 0.3, 3),
        (1500, 30, 1, 40, 0.2, 0),
        (2000, 100, 3, 2, 0.7, 0),
        (700, 2, 30, 1, 0.85, 0),
        (4200, 30, 90, 0.2, 0.0, 0),
        (34000, 10, 8, 2, 0.3, 2),
    ],
)
def test_scenes(rotated_nms_variant, count, objects, spread, thinness, threshold, kinds):
    arguments, keep = solved(count, objects, spread, thinness, threshold, kinds)
    assert run(rotated_nms_variant, *arguments) == keep


@pytest.mark.parametrize("threshold", [0.4, 0.0, -0.1, 1.0, 7.0, np.nan])
def test_odd_values(rotated_nms_variant, threshold):
    boxes, scores = rotated_scene(120, objects=3)
    boxes[::7, 2] *= -1
    boxes[::11, 3] = 0
    boxes[60:70] = boxes[:10]
    arguments = spoil(boxes, 0.05), spoil(scores, 0.2), threshold, torch.arange(120) % 2
    assert run(rotated_nms_variant, *arguments) == expected(*arguments)


def test_a_box_that_is_not_finite_is_kept_and_suppresses_nothing(rotated_nms_variant):
    boxes = torch.tensor([1.0, 2, 3, 4, 5]).repeat(12, 1)
    boxes[range(10), [*range(5)] * 2] = torch.tensor([np.nan] * 5 + [np.inf] * 5)
    assert run(rotated_nms_variant, boxes, torch.zeros(12), 0.5) == list(range(11))


@pytest.mark.parametrize(("scale", "shift"), [(1e-23, 0), (1e-20, 0), (1e-7, 0), (1e8, 0), (2e17, 0), (1, 1e7)])
def test_tiny_huge_and_far_away_boxes(rotated_nms_variant, scale, shift):
    boxes, scores = rotated_scene(150, objects=4)
    boxes = boxes * torch.tensor([scale] * 4 + [1]) + torch.tensor([shift, -shift, 0, 0, 0])
    assert run(rotated_nms_variant, boxes, scores, 0.5) == expected(boxes, scores, 0.5)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("thinness", [1, 1e-2, 1e-5])
def test_a_threshold_within_one_rounding_of_the_overlap(rotated_nms_variant, dtype, thinness):
    """Copies that are moved or scaled along a side meet the bounds by which pairs are ruled out."""
    for angle in (0, 30, 45):
        box = torch.tensor([1, 2, 10, 10 * thinness, angle], dtype=dtype)
        cos, sin = np.cos(np.radians(angle)), np.sin(np.radians(angle))
        for change in ([cos, -sin, 0, 0, 0], [4 * cos, -4 * sin, 0, 0, 0], [0, 0, -3, 0, 0], [0, 0, 25, 0, 0]):
            pair = torch.stack([box, box + torch.tensor(change, dtype=dtype)]), torch.tensor([2.0, 1.0])
            (iou,) = overlaps(*pair[0].split(1))
            assert run(rotated_nms_variant, *pair, float(iou)) == [0, 1]
            assert run(rotated_nms_variant, *pair, float(np.nextafter(iou, iou.dtype.type(0)))) == [0]


@pytest.mark.parametrize("dtype", [torch.float64, torch.float16, torch.int16])
def test_types_and_strides(rotated_nms_variant, dtype):
    boxes, scores = rotated_scene(400, objects=4)
    rows = torch.column_stack([boxes, scores * 100]).to(dtype)
    strided = rows.to(rotated_nms_variant).T.contiguous().T[::2]
    assert run(rotated_nms_variant, strided[:, :5], strided[:, 5], 0.4) == expected(rows[::2, :5], rows[::2, 5], 0.4)


def test_a_chain_in_which_each_box_overlaps_only_the_next(rotated_nms_variant):
    rank = torch.arange(2400.0)
    boxes = torch.column_stack([rank * 1.5, rank * -1.5, torch.tensor([10, 3, 45]).expand(2400, 3)])
    assert run(rotated_nms_variant, boxes, -rank, 0.6) == list(range(0, 2400, 2))
