"""box_iou_rotated against rational arithmetic."""

import functools

import numpy as np
import pytest
import torch
from cases import assert_same_bits, rotated_scene, spoil
from rotated_reference import exact_iou

import detops

TYPES = [torch.float32, torch.float64]
ANGLES = [0, 90, 180, -90, 45, -135, 30, 1e-30, 1e-6, 89.99999, 360, 7200.5, 1e12, -3e38]


def iou(device, a, b, **options):
    return detops.box_iou_rotated(torch.as_tensor(a).to(device), torch.as_tensor(b).to(device), **options).cpu()


def pairs(kind, count=40):
    """Return two arrays of boxes, which mostly overlap row by row."""
    rng = np.random.default_rng(list(kind.encode()))
    a = np.column_stack([rng.normal(0, 3, (count, 2)), rng.uniform(1, 9, (count, 2)), rng.uniform(-400, 400, count)])
    b = rng.permutation(a)
    if kind == "special angles":
        a[:, 4], b[:, 4] = rng.choice(ANGLES, (2, count))
    elif kind == "on a grid":  # sides and corners coincide
        a, b = (np.column_stack([c[:, :2].round() / 2, c[:, 2:4].round(), c[:, 4] // 45 * 45]) for c in (a, b))
    elif kind == "nearly identical":
        b = a * (1 + rng.normal(0, 1, a.shape) * 10 ** rng.uniform(-9, -3, (count, 1)))
    elif kind == "nested":
        b[:, 2:4] *= 10 ** rng.uniform(0, 6, (count, 1))
    elif kind == "thin and crossing":
        a[:, 2], b[:, 3] = a[:, 2] * 1e-6, b[:, 3] * 10 ** rng.uniform(-6, 0, count)
        a[:, :2], b[:, :2] = a[:, :2] / 8, b[:, :2] / 8
    elif kind == "thin and parallel":
        a[:, 2] *= 1e-3
        b = a + rng.normal(0, 1, a.shape) * [1e-3, 1e-3, 1e-4, 1, 1e-2]
    elif kind in ("huge", "tiny"):
        a[:, :4], b[:, :4] = (boxes[:, :4] * (1e18 if kind == "huge" else 1e-15) for boxes in (a, b))
    elif kind == "far away":
        a[:, :2], b[:, :2] = (boxes[:, :2] + [4e6, -1e7] for boxes in (a, b))
    return a, b


@functools.cache
def solved(kind, dtype):
    a, b = (torch.tensor(boxes).to(dtype) for boxes in pairs(kind))
    return a, b, np.array(list(map(exact_iou, a.tolist(), b.tolist())))


KINDS = ["any", "special angles", "on a grid", "nearly identical", "nested", "thin and crossing", "thin and parallel"]
KINDS += ["huge", "tiny", "far away"]


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("kind", KINDS)
def test_against_exact_polygons(device, kind, dtype):
    a, b, exact = solved(kind, dtype)
    assert (exact > 0).sum() >= 10
    result = iou(device, a, b, aligned=True)
    # Thin boxes that lie along each other magnify the rounding of their angles.
    roundings = 4 + (a[:, 3] / a[:, 2]).numpy() if kind == "thin and parallel" else 8
    assert (np.abs(result.double().numpy() - exact) <= roundings * torch.finfo(dtype).eps).all()
    assert_same_bits(iou(device, a, b).diagonal(), result)
    assert_same_bits(iou(device, b, a).T, detops.box_iou_rotated(a, b))


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("kind", KINDS)
def test_a_box_overlaps_itself_by_exactly_one(device, kind, dtype):
    boxes = torch.tensor(pairs(kind)[0]).to(dtype)
    assert iou(device, boxes, boxes, aligned=True).eq(1).all()
    boxes[:, 4] = (boxes[:, 4] % 360).round()
    for turned in (boxes + torch.tensor([0, 0, 0, 0, 180]), boxes[:, [0, 1, 3, 2, 4]] - torch.tensor([0, 0, 0, 0, 90])):
        assert iou(device, boxes, turned, aligned=True).eq(1).all()


def test_boxes_that_touch_or_are_apart_overlap_by_exactly_zero(device):
    touching = [[4.0, 0, 4, 2, 0], [0, 2, 2, 4, 90], [4, 2, 4, 2, 180], [-3, 0.5, 7, 2, -90]]
    assert iou(device, [[0.0, 0, 4, 2, 0]], touching).eq(0).all()
    # Parallel, and within each other's upright boxes.
    steps = torch.arange(50.0)
    slats = torch.column_stack([steps, steps, torch.tensor([300, 1.4, 45]).expand(50, 3)])
    assert_same_bits(iou(device, slats, slats), torch.eye(50))
    a, b, exact = solved("any", torch.float32)
    assert iou(device, a, b, aligned=True).eq(0).tolist() == (exact == 0).tolist()


def test_the_angle_is_anticlockwise_on_the_screen(device):
    above_right, below_right = [3.0, -3, 1, 1, 0], [3.0, 3, 1, 1, 0]
    assert iou(device, [[0.0, 0, 10, 2, 45]], [above_right, below_right])[0].tolist() == pytest.approx([0.05, 0])


def test_odd_values(device):
    boxes = spoil(rotated_scene(150, objects=2)[0], 0.06)
    boxes[::13, 2:4] *= -1
    result = iou(device, boxes, boxes)
    finite = boxes.isfinite().all(1) & boxes[:, 2:4].square().isfinite().all(1)
    empty = (boxes[:, 2:4] <= 0).any(1)
    assert result.isnan().equal(~(finite & finite[:, None]))
    assert result[finite & empty][:, finite].eq(0).all()
    assert result.nan_to_num(0).min() >= 0
    assert result.nan_to_num(0).max() == 1
    assert_same_bits(result, detops.box_iou_rotated(boxes, boxes))


@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (1, 700), (700, 1), (300, 13), (33, 129), (257, 513), (0, 4)])
def test_shapes(device, rows, columns):
    a, b = rotated_scene(rows + columns, objects=3)[0].split([rows, columns])
    expected = detops.box_iou_rotated(a.repeat_interleave(columns, 0), b.repeat(rows, 1), aligned=True)
    assert_same_bits(iou(device, a, b), expected.view(rows, columns))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.int32])
def test_types_and_strides(device, dtype):
    boxes = rotated_scene(40, objects=2)[0].to(dtype)
    strided = boxes.to(device).T.contiguous().T[::2]
    assert_same_bits(iou(device, strided, boxes), detops.box_iou_rotated(boxes[::2].float(), boxes.float()))
    assert_same_bits(iou(device, boxes, boxes.double()), detops.box_iou_rotated(boxes.double(), boxes.double()))
