"""Seeded benchmark inputs. The order of the random draws is fixed: recorded figures depend on it."""

from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Scene = Literal["clustered", "proposals", "sparse"]
SCENES: dict[Scene, float] = {"clustered": 0.5, "proposals": 0.7, "sparse": 0.5}  # and each one's usual threshold


def _boxes(centres: NDArray[np.float64], sides: NDArray[np.float64]) -> Tensor:
    return torch.from_numpy(np.hstack([centres - sides / 2, centres + sides / 2])).float()


def toolkit_order(boxes: Tensor) -> Tensor:
    """Turn lows then highs into (y1, x1, y2, x2[, z1, z2])."""
    return boxes if boxes.shape[1] == 4 else boxes[:, [0, 1, 3, 4, 2, 5]]


def detections(scene: Scene, count: int, dims: int = 2, seed: int = 0) -> tuple[Tensor, Tensor]:
    """Return boxes in pixels, lows then highs, and distinct scores.

    "clustered" is a detection head's output, piled on 100 objects. "proposals" is an RPN's, of all sizes
    and everywhere. "sparse" is small objects on a slide that grows with their number.
    """
    draw, shape = np.random.default_rng(seed), (count, dims)
    image = np.array({2: (800.0, 1333.0), 3: (128.0, 128.0, 64.0)}[dims])
    if scene == "sparse":
        centres = draw.random(shape) * 100 * count ** (1 / dims)
        sides = draw.uniform(10, 40, shape)
    elif scene == "proposals":
        centres = draw.random(shape) * image
        sides = image.min() * 2.0 ** draw.uniform(-4.5, -0.5, (count, 1)) * np.exp(draw.normal(0, 0.3, shape))
    else:
        objects = draw.integers(0, 100, count)
        true_sides = draw.uniform(0.03, 0.25, (100, dims))[objects] * image
        true_centres = draw.random((100, dims))[objects] * image
        centres = true_centres + draw.normal(0, 0.08, shape) * true_sides
        sides = true_sides * np.exp(draw.normal(0, 0.1, shape))
    return _boxes(centres, sides), torch.from_numpy((draw.permutation(count) + 0.5) / count).float()


def classes(count: int, seed: int = 0) -> Tensor:
    return torch.from_numpy(np.random.default_rng(seed).integers(0, 80, count))


def regions(count: int, images: int, dims: int = 2, seed: int = 0) -> tuple[Tensor, Tensor]:
    """Return normalised boxes in the toolkit's order, with sides of 2% to 25% of the map, and their sorted images."""
    draw = np.random.default_rng(seed)
    sides = 2.0 ** draw.uniform(-5.5, -2, (count, 1)) * np.exp(draw.normal(0, 0.25, (count, dims)))
    boxes = _boxes(draw.random((count, dims)), sides).clamp(0, 1)
    return toolkit_order(boxes), torch.from_numpy(draw.integers(0, images, count)).sort().values.int()


def rois(count: int, seed: int = 0, images: int = 2) -> Tensor:
    """Return `regions` as rows for `roi_align`, on images of 800 x 1344."""
    boxes, owners = regions(count, images, seed=seed)
    corners = boxes[:, [1, 0, 3, 2]].double() * torch.tensor([1344, 800] * 2)
    return torch.column_stack([owners, corners]).float()


def chain(count: int) -> tuple[Tensor, Tensor]:
    """Each box overlaps only the next by more than 0.5, and the scores fall along the chain."""
    left = torch.arange(count) * 2.5
    return torch.column_stack([left, left * 0, left + 10, left * 0 + 10]), -left


def identical(count: int) -> tuple[Tensor, Tensor]:
    return torch.tensor([10.0, 10, 50, 50]).repeat(count, 1), detections("sparse", count)[1]


def one_huge(count: int) -> tuple[Tensor, Tensor]:
    """The sparse scene under one box that covers it a thousand times over and has the best score."""
    boxes, scores = detections("sparse", count)
    boxes[scores.argmax()] = torch.tensor([-1000.0, -1000, 1000, 1000]) * boxes.max()
    return boxes, scores


def piled(count: int, side: float) -> Tensor:
    """Return RoIs of about this side that all lie on one spot of the first image."""
    draw = np.random.default_rng(0)
    boxes = _boxes(400 + draw.normal(0, side / 20, (count, 2)), side * np.exp(draw.normal(0, 0.05, (count, 2))))
    return torch.column_stack([torch.zeros(count), boxes])


def turned(boxes: Tensor, degrees: float, spread: float, seed: int = 0) -> Tensor:
    """Turn the last four columns, lows then highs, into a centre, a size, and an angle drawn around this one."""
    low, high = boxes[:, -4:-2], boxes[:, -2:]
    angles = torch.from_numpy(np.random.default_rng(seed + 1).normal(degrees, spread, len(boxes))).float()
    return torch.column_stack([boxes[:, :-4], (low + high) / 2, high - low, angles])


def slats(count: int) -> tuple[Tensor, Tensor]:
    """Rotated boxes of about 1000 x 2 at 45 degrees. The upright boxes around them all overlap, and few of them do."""
    draw = np.random.default_rng(0)
    boxes = _boxes(draw.random((count, 2)) * 700, np.array([1000, 2]) * np.exp(draw.normal(0, 0.1, (count, 2))))
    return turned(boxes, 45, 2), detections("sparse", count)[1]


def star(count: int) -> tuple[Tensor, Tensor]:
    """Rotated boxes of 1000 x 2 with one centre, at any angle. Only clipping tells them apart."""
    return turned(torch.tensor([0.0, 0, 1000, 2]).repeat(count, 1), 0, 360), detections("sparse", count)[1]
