"""soft_nms against the reference."""

import numpy as np
import pytest
import reference
import torch
from cases import assert_same_bits, expected_nms, scene, spoil

import detops

METHODS = ["linear", "gaussian", "naive"]


def check(device, boxes, scores, method, threshold=0.3, sigma=0.5, min_score=1e-3, groups=None):
    options = {"sigma": sigma, "min_score": min_score, "method": method, "groups": groups}
    keep, lowered = detops.soft_nms(boxes.to(device), scores.to(device), threshold, **options)
    dtype = torch.float64 if torch.float64 in (boxes.dtype, scores.dtype) else torch.float32
    arrays = boxes.to(dtype).numpy(), scores.to(dtype).numpy()
    ids = None if groups is None else groups.numpy()
    picked, expected = reference.soft_nms(*arrays, threshold, sigma, min_score, method, ids)
    assert keep.tolist() == picked
    if method == "gaussian" and dtype == torch.float64:  # NumPy's exponential may differ in the last bit
        np.testing.assert_allclose(lowered.cpu().numpy(), expected, rtol=1e-14)
        expected = detops.soft_nms(boxes, scores, threshold, **options)[1]
    assert_same_bits(lowered, expected)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("count", "dims", "kinds"), [(1, 2, 0), (17, 2, 0), (200, 3, 0), (600, 2, 0), (700, 2, 3), (400, 2, 300)]
)
def test_scenes(device, method, count, dims, kinds):
    groups = torch.arange(count) * 7 % kinds if kinds else None
    check(device, *scene(count, dims, 8, seed=count), method, groups=groups)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("threshold", "sigma", "min_score"), [(0.4, 0.5, 0.1), (0.0, 1e-4, 0.0), (1.0, np.inf, 0.0)])
def test_odd_values(device, method, threshold, sigma, min_score):
    boxes, scores = scene(90, objects=3)
    boxes[::7] = boxes[::7].roll(2, 1)  # inverted
    boxes[::11, 2:] = boxes[::11, :2]  # empty
    boxes[60:70] = boxes[:10]
    check(device, spoil(boxes, 0.05), spoil(scores, 0.3), method, threshold, sigma, min_score)


@pytest.mark.parametrize("method", METHODS[:2])
@pytest.mark.parametrize(
    ("box_type", "score_type"),
    [(torch.float64, torch.float32), (torch.int32, torch.float64), (torch.float16, torch.bfloat16)],
)
def test_types(device, method, box_type, score_type):
    boxes, scores = scene(70, objects=4)
    check(device, boxes.to(box_type), scores.to(score_type), method)


def test_each_method_on_two_boxes(device):
    boxes, scores = torch.tensor([[0.0, 0, 4, 1], [0, 0, 1, 1]], device=device), torch.tensor([1.0, 0.5], device=device)
    lowered = [detops.soft_nms(boxes, scores, 0.25, method=method, min_score=0)[1][1].item() for method in METHODS]
    assert lowered == pytest.approx([0.5 * 0.75, 0.5 * np.exp(-1 / 8), 0])


def test_the_naive_method_is_nms(device):
    boxes, scores = scene(3000, objects=300)
    keep, _ = detops.soft_nms(boxes.to(device), scores.to(device) + 1, 0.5, method="naive")
    assert keep.tolist() == expected_nms(boxes, scores, 0.5, inclusive=True, fused=False)


def test_no_box_scores_enough(device):
    check(device, *scene(20), "linear", min_score=2.0)
