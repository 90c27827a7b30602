"""Seeded inputs, and the comparisons with the reference that the suites share."""

import numpy as np
import reference
import torch

import detops

FLOATS = [torch.float32, torch.float64, torch.float16, torch.bfloat16]
ODD_VALUES = [np.nan, np.inf, -np.inf, 3e38, -3e38, 1e19, -1e19, 1e-25, 0.0, -0.0]

# Of a pooled value or a gradient, relative to the largest one.
TOLERANCE = {torch.float64: 1e-13, torch.float32: 2e-6, torch.float16: 6e-4, torch.bfloat16: 5e-3}


def scene(count, dims=2, objects=20, extent=300.0, jitter=0.15, seed=0):
    """Return float32 boxes, lows then highs, scattered around some objects; and scores with ties."""
    rng = np.random.default_rng(seed)
    owner = rng.integers(0, objects, count)
    sizes = 2 ** rng.uniform(2, 6, (objects, 1))[owner] * np.exp(rng.normal(0, jitter, (count, dims)))
    centres = rng.uniform(-extent / 4, extent, (objects, dims))[owner] + rng.normal(0, jitter, (count, dims)) * sizes
    boxes = np.concatenate([centres - sizes / 2, centres + sizes / 2], axis=1)
    return torch.tensor(boxes).float(), torch.tensor(rng.integers(0, count + 1, count) / (count + 1)).float()


def rotated_scene(count, objects=20, spread=10.0, thinness=1.0, seed=0, **options):
    """Return `scene` as rows of (cx, cy, w, h, degrees). Boxes that are near each other point much the same way."""
    boxes, scores = scene(count, 2, objects, seed=seed, **options)
    centres, sizes = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]) * torch.tensor([thinness, 1])
    angles = centres.sum(1) * 2 + noise(count, seed=seed) * spread
    return torch.column_stack([centres, sizes, angles]), scores


def spoil(values, share, seed=0):
    """Return a copy in which some elements are NaN, infinite, huge, tiny or zero."""
    rng = np.random.default_rng(seed)
    odd = torch.tensor(rng.choice(ODD_VALUES, values.shape)).to(values.dtype)
    return torch.where(torch.tensor(rng.random(values.shape) < share), odd, values)


def noise(*shape, dtype=torch.float32, seed=0):
    return torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed)).to(dtype)


def crop_boxes(count, dims, images, seed=0):
    """Return normalised boxes, some reversed, tiny or partly outside; and image indices, some out of range."""
    rng = np.random.default_rng(seed)
    low = rng.uniform(-0.2, 0.9, (count, dims))
    high = low + rng.uniform(-0.3, 1.0, (count, dims)) * rng.choice([0.05, 0.5, 1], (count, 1))
    boxes = np.concatenate([low[:, :2], high[:, :2], low[:, 2:], high[:, 2:]], axis=1)
    indices = np.where(rng.random(count) < 0.1, rng.choice([-1, images], count), rng.integers(0, images, count))
    return torch.tensor(boxes).float(), torch.tensor(indices, dtype=torch.int32)


def rois(count, shape, scale=1.0, seed=0):
    """Return the same kinds of box as rows for `roi_align` on a map of this shape."""
    dims = len(shape) - 2
    boxes, indices = crop_boxes(count, dims, shape[0], seed)
    corners = boxes if dims == 2 else boxes[:, [0, 1, 4, 2, 3, 5]]
    return torch.cat([indices[:, None], corners * torch.tensor(shape[:1:-1] * 2) / scale], dim=1)


def rotated_rois(count, shape, scale=1.0, seed=0):
    """Return those boxes, turned by any angle, as rows for `roi_align_rotated`."""
    images, low, high = rois(count, shape, scale, seed).split([1, 2, 2], dim=1)
    return torch.column_stack([images, (low + high) / 2, high - low, noise(count, seed=seed) * 200])


def real(tensor, like=None):
    """Return the tensor as an array of the type that the operators compute in."""
    wide = (tensor if like is None else like).dtype == torch.float64
    return tensor.detach().cpu().to(torch.float64 if wide else torch.float32).numpy()


def expected_nms(boxes, scores, threshold, idxs=None, **options):
    return reference.nms(real(boxes), scores, threshold, None if idxs is None else idxs.cpu().numpy(), **options)


def assert_same_bits(actual, expected):
    """NaNs count as equal, as their payloads differ between processors."""
    actual, expected = actual.detach().cpu(), torch.as_tensor(expected).detach().cpu()
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_array_equal(actual.double().numpy(), expected.double().numpy())


def assert_near(actual, expected):
    expected = torch.as_tensor(expected).double()
    largest = float(expected.abs().max()) if expected.numel() else 0
    atol = TOLERANCE[actual.dtype] * max(largest, 1)
    assert actual.shape == expected.shape
    np.testing.assert_allclose(
        actual.detach().cpu().double().numpy(), expected.numpy(), rtol=0, atol=atol, equal_nan=False
    )


def gradient(out, features, grad):
    """Backpropagate `grad`. Handing it to torch.autograd.grad would import SymPy, which takes seconds."""
    return torch.autograd.grad((out * grad.to(out.device)).sum(), features, retain_graph=True)[0]


def _check_backward(out, features, regions):
    grad = noise(*out.shape, dtype=out.dtype, seed=1)
    assert_near(gradient(out, features, grad), reference.pool_backward(real(grad), regions, features.shape))


def check_roi_align(features, boxes, bins, scale=1.0, ratio=-1, aligned=False):
    """Compare the forward and backward passes with the reference."""
    features = features.detach().requires_grad_()
    out = detops.roi_align(features, boxes.to(features.device), bins, scale, ratio, aligned)
    regions = list(reference.roi_matrices(features.shape, real(boxes, features), bins, scale, ratio, aligned))
    assert out.dtype == features.dtype
    assert out.is_contiguous()
    assert_near(out, reference.pool(real(features), regions, bins))
    _check_backward(out, features, regions)


def check_crop(image, boxes, box_ind, cells, sampling, fill=0.0):
    """Compare the forward pass with the reference bit for bit, and the backward pass to rounding."""
    image = image.detach().requires_grad_()
    on_device = boxes.to(image.device), box_ind.to(image.device)
    out = detops.crop_and_resize(image, *on_device, cells, sampling=sampling, extrapolation_value=fill)
    arguments = real(boxes, image), box_ind.numpy(), cells, sampling
    assert_same_bits(out, torch.from_numpy(reference.crop_and_resize(real(image), *arguments, fill)).to(image.dtype))
    _check_backward(out, image, list(reference.crop_matrices(image.shape, *arguments)))
