"""`cuda_functions` against what the toolkit's own GPU binaries returned."""

import importlib
from pathlib import Path

import numpy as np
import pytest
import reference
import torch
from cases import assert_near, assert_same_bits, gradient

with np.load(Path(__file__).with_name("legacy-vectors.npz")) as archive:
    CASES = {}
    for key in archive:
        name, field = key.split("/")
        CASES.setdefault(name, {})[field] = torch.from_numpy(archive[key])
NMS_CASES = [name for name in CASES if name.startswith("nms")]
CROP_CASES = [name for name in CASES if name.startswith("crop")]


def crop_function(case):
    cells = case["crops"].shape[2:]
    module = importlib.import_module(f"cuda_functions.roi_align_{len(cells)}D.roi_align.crop_and_resize")
    return module.CropAndResizeFunction(*cells, 0)


def test_the_data_is_whole():
    assert (len(NMS_CASES), len(CROP_CASES)) == (18, 10)


@pytest.mark.parametrize("name", NMS_CASES)
def test_nms(name, nms_variant):
    case = CASES[name]
    module = importlib.import_module(f"cuda_functions.nms_{case['dets'].shape[1] // 2}D.pth_nms")
    keep = module.nms_gpu(case["dets"].to(nms_variant), case["thresh"].item())
    assert keep.device.type == nms_variant
    assert_same_bits(keep, case["keep"].long())


@pytest.mark.parametrize("name", CROP_CASES)
def test_crop(name, device):
    case = CASES[name]
    image = case["image"].to(device, copy=True).requires_grad_()
    crops = crop_function(case)(image, case["boxes"].to(device), case["box_ind"].to(device))
    assert_same_bits(crops, case["crops"])
    assert_near(gradient(crops, image, case["grad_crops"]), case["grad_image"])


@pytest.mark.parametrize("name", CROP_CASES)
def test_crop_in_each_variant(name, crop_variant):
    case = CASES[name]
    image, expected = (case[field].repeat_interleave(8, dim=1) for field in ("image", "crops"))
    image = crop_variant(image)
    assert_same_bits(
        crop_function(case)(image, case["boxes"].to(image.device), case["box_ind"].to(image.device)), expected
    )


def test_the_reference_agrees_with_the_legacy_binaries():
    for name in NMS_CASES:
        dets = CASES[name]["dets"].numpy()
        boxes = dets[:, :4] if dets.shape[1] == 5 else dets[:, [0, 1, 4, 2, 3, 5]]
        assert reference.nms(boxes, dets[:, -1], CASES[name]["thresh"].item(), offset=1) == CASES[name]["keep"].tolist()
    for name in CROP_CASES:
        image, boxes, box_ind, crops = (CASES[name][field].numpy() for field in ("image", "boxes", "box_ind", "crops"))
        np.testing.assert_array_equal(reference.crop_and_resize(image, boxes, box_ind, crops.shape[2:]), crops)
