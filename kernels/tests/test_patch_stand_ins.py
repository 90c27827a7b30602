"""The patches of mmcv and detectron2, on stand-ins for their extensions that only say that they were called."""

import math
import sys
from types import SimpleNamespace

import pytest
import torch
import torchvision
from cases import assert_near, assert_same_bits, gradient, noise, rois, rotated_rois, rotated_scene, scene
from watch import operators_called

import detops

THEIRS = torch.tensor([-7])
SHAPE = (2, 3, 9, 12)
HALVES = torch.tensor([[0.0, 0, 4, 2, 0], [0, 0, 2, 2, 0]])


class Extension:
    def __getattr__(self, name):
        return lambda *args, **kwargs: THEIRS


@pytest.fixture
def mmcv(monkeypatch):
    names = "nms", "box_iou_rotated", "roi_align", "roi_align_rotated"
    package = SimpleNamespace(__version__="1.7.2", **{name: SimpleNamespace(ext_module=Extension()) for name in names})
    monkeypatch.setitem(sys.modules, "mmcv", package)
    for name in names:
        monkeypatch.setitem(sys.modules, f"mmcv.ops.{name}", getattr(package, name))
    return package


@pytest.fixture
def detectron2(monkeypatch):
    """As its release 0.6: NMS is an operator with one kernel for all devices, and the rest are plain functions."""
    extension = SimpleNamespace(box_iou_rotated=Extension().iou, roi_align_rotated_forward=Extension().pool)
    extension.roi_align_rotated_backward = Extension().pull_back
    monkeypatch.setitem(sys.modules, "detectron2._C", extension)
    with torch.library._scoped_library("detectron2", "DEF") as library:
        library.define("nms_rotated(Tensor boxes, Tensor scores, float threshold) -> Tensor")
        library.impl("nms_rotated", lambda *args: THEIRS.clone(), "CompositeImplicitAutograd")
        yield extension


def in_radians(boxes, sign):
    return torch.column_stack([boxes[:, :-1], boxes[:, -1].double().mul(sign * math.pi / 180).to(boxes.dtype)])


def test_mmcv_nms(mmcv):
    (boxes, scores), turned, dets = scene(99, objects=3), rotated_scene(99, 3, thinness=0.2)[0], torch.empty(99, 5)
    with detops.patch_mmcv():
        extension = mmcv.nms.ext_module
        assert_same_bits(
            extension.nms(boxes, scores, iou_threshold=0.4, offset=1), detops.nms(boxes, scores, 0.4, offset=1)
        )
        labelled = torch.column_stack([in_radians(turned, -1), torch.arange(99)])
        keep = extension.nms_rotated(labelled, scores, None, None, 0.3, True)
        assert_same_bits(keep, detops.nms_rotated(turned, scores, 0.3))
        assert extension.nms_rotated(HALVES, torch.ones(2), None, None, None, 0.5, False).tolist() == [0]
        for number, method in enumerate(["naive", "linear", "gaussian"]):
            options = {"iou_threshold": 0.3, "sigma": 0.5, "min_score": 0.01}
            keep, lowered = detops.soft_nms(boxes, scores, method=method, **options)
            assert_same_bits(extension.softnms(boxes, scores, dets, method=number, offset=0, **options), keep)
            assert_same_bits(dets[: len(keep)], torch.column_stack([boxes[keep], lowered]))


def test_mmcv_iou(mmcv):
    turned, ious = rotated_scene(20, objects=1)[0], torch.zeros(400)
    with detops.patch_mmcv():
        iou = mmcv.box_iou_rotated.ext_module.box_iou_rotated
        iou(in_radians(turned, -1), in_radians(turned, -1), ious, mode_flag=0, aligned=False)
        torch.testing.assert_close(ious, detops.box_iou_rotated(turned, turned).flatten())
        iou(HALVES, HALVES.flip(0), ious := torch.zeros(2), mode_flag=1, aligned=True)
        assert ious.tolist() == [0.5, 1]


@pytest.mark.parametrize(
    ("clockwise", "ratio"), [(False, "sampling_ratio"), (True, "sample_num"), (None, "sampling_ratio")]
)
def test_mmcv_pooling(mmcv, clockwise, ratio):
    features, grad = noise(*SHAPE, dtype=torch.float64).requires_grad_(), noise(5, 3, 2, 3, dtype=torch.float64)
    out, pulled = torch.zeros_like(grad), torch.zeros_like(features)
    options = {"spatial_scale": 0.5, ratio: 2, "aligned": False}
    with detops.patch_mmcv():
        if clockwise is None:
            boxes, extension = rois(5, SHAPE, 0.5).double(), mmcv.roi_align.ext_module
            expected = detops.roi_align(features, boxes, (2, 3), 0.5, 2)
            extension.roi_align_forward(features.detach(), boxes, out, None, None, pool_mode=1, **options)
            extension.roi_align_backward(grad, boxes, None, None, pulled, pool_mode=1, **options)
        else:
            boxes, extension = rotated_rois(5, SHAPE, 0.5).double(), mmcv.roi_align_rotated.ext_module
            expected = detops.roi_align_rotated(features, boxes, (2, 3), 0.5, 2, False)
            boxes = in_radians(boxes, -1 if clockwise else 1)
            extension.roi_align_rotated_forward(features.detach(), boxes, out, clockwise=clockwise, **options)
            extension.roi_align_rotated_backward(grad, boxes, pulled, clockwise=clockwise, **options)
    assert_near(out, expected.detach())
    assert_near(pulled, gradient(expected, features, grad))


def test_mmcv_keeps_what_detops_cannot_serve(mmcv):
    (boxes, scores), before = scene(9), mmcv.nms.ext_module
    soft = {"iou_threshold": 0.3, "sigma": 0.5, "method": 1, "offset": 0}
    with detops.patch_mmcv():
        extension = mmcv.nms.ext_module
        assert extension.nms_match(boxes) is THEIRS
        assert extension.nms(boxes, scores[1:], iou_threshold=0.5, offset=0) is THEIRS
        assert all(extension.softnms(boxes, scores, None, min_score=floor, **soft) is THEIRS for floor in (-1, 2))
        assert mmcv.roi_align.ext_module.roi_align_forward(noise(*SHAPE), rois(1, SHAPE), None, pool_mode=0) is THEIRS
    assert mmcv.nms.ext_module is before


def test_an_unknown_mmcv_is_left_alone(mmcv):
    mmcv.__version__, before = "3.0.0rc1", mmcv.nms.ext_module
    with pytest.warns(UserWarning, match="leaves mmcv 3.0.0rc1"), detops.patch_mmcv():
        assert mmcv.nms.ext_module is before


def test_detectron2(detectron2):
    (turned, scores), before = rotated_scene(99, objects=3), dict(vars(detectron2))
    features, boxes, grad = noise(*SHAPE).requires_grad_(), rotated_rois(5, SHAPE), noise(5, 3, 2, 3)
    expected, nms = detops.roi_align_rotated(features, boxes, (2, 3), 0.5, 0), torch.ops.detectron2.nms_rotated
    with detops.patch_detectron2():
        assert_same_bits(nms(turned, scores, 0.3), detops.nms_rotated(turned, scores, 0.3))
        assert nms(HALVES, torch.ones(2), 0.5).tolist() == [0]
        assert nms(turned[:, :4], scores, 0.3) == THEIRS
        assert_same_bits(detectron2.box_iou_rotated(turned, HALVES), detops.box_iou_rotated(turned, HALVES))
        assert detectron2.box_iou_rotated(turned, HALVES.double()) is THEIRS
        assert_same_bits(detectron2.roi_align_rotated_forward(features, boxes, 0.5, 2, 3, 0), expected)
        pulled = detectron2.roi_align_rotated_backward(grad, boxes, 0.5, 2, 3, *SHAPE, 0)
        assert_same_bits(pulled, gradient(expected, features, grad))
    assert vars(detectron2) == before
    assert nms(turned, scores, 0.3) == THEIRS


@pytest.mark.parametrize("undone_first", [0, 1])
def test_torchvision_stays_patched_while_any_patch_needs_that(detectron2, undone_first):
    def called():
        return set(operators_called(lambda: torchvision.ops.nms(*scene(5), 0.5))[1])

    patches = [detops.patch_detectron2(), detops.patch_torchvision()]
    patches.pop(undone_first).undo()
    with patches[0]:
        assert called() == {"detops::nms"}
    assert called() == {"torchvision::nms"}
