"""Fixtures that run a test on each device, or on each kernel variant of each device."""

import pytest
import torch

import detops

NMS_VARIANTS = {"cpu": ["scan", "tree"], "cuda": ["pairs", "best_first", "tree"]}
POOL_VARIANTS = {"cpu": ["packed", "in_place"], "cuda": ["sliding", "channels_last", "separable", "planar", "direct"]}
ROTATED_NMS_VARIANTS = {"cpu": ["scan", "tree"], "cuda": ["pairs", "tree"]}
ROTATED_POOL_VARIANTS = {"cpu": ["packed", "in_place"], "cuda": ["channels_last", "packed", "planar"]}


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs a CUDA or ROCm card")


def _param(device, *rest):
    return pytest.param((device, *rest), id="-".join((device, *rest)), marks=[pytest.mark.gpu] * (device == "cuda"))


def _variants(table):
    return [_param(device, name) for device, names in table.items() for name in names]


def _usable(device):
    # torch would raise an AssertionError, which here means a wrong result.
    if device == "cuda" and not torch.cuda.is_available():
        raise RuntimeError("this test needs a card, and torch sees none; deselect it with -m 'not gpu'")
    return device


@pytest.fixture(params=[_param("cpu"), _param("cuda")])
def device(request):
    return _usable(request.param[0])


def _force_nms(device, name):
    with detops.force_variant(name):
        yield _usable(device)


@pytest.fixture(params=_variants(NMS_VARIANTS))
def nms_variant(request):
    """Force each NMS variant in turn, and give its device."""
    yield from _force_nms(*request.param)


@pytest.fixture(params=_variants(ROTATED_NMS_VARIANTS))
def rotated_nms_variant(request):
    yield from _force_nms(*request.param)


def _force_pooling(device, name):
    def place(features):
        features = features.to(_usable(device))
        return features.movedim(1, -1).contiguous().movedim(-1, 1) if name in ("sliding", "channels_last") else features

    with detops.force_variant(name):
        yield place


@pytest.fixture(params=_variants(POOL_VARIANTS))
def align_variant(request):
    """Force each RoIAlign variant in turn, and give a function that moves a map to where it can serve it."""
    yield from _force_pooling(*request.param)


@pytest.fixture(params=_variants(ROTATED_POOL_VARIANTS))
def rotated_align_variant(request):
    yield from _force_pooling(*request.param)


@pytest.fixture(
    params=[param for param in _variants(POOL_VARIANTS) if param.id not in ("cuda-sliding", "cuda-separable")]
)
def crop_variant(request):
    """The same for crops."""
    yield from _force_pooling(*request.param)
