"""The pixels around a few places of a pyramid, for running convolutions at those places alone."""

from itertools import accumulate

import torch
from torch import Tensor

from detops._accelerate.boxes import constant
from detops._pyramid import MAX_LEVELS, multiscale_roi_align


def is_a_pyramid(maps: list[Tensor]) -> bool:
    """Say whether one call can pool from all of these."""
    kinds = {(level.dtype, level.dim()) for level in maps}
    return len(maps) <= MAX_LEVELS and len(kinds) == 1 and not maps[0].is_quantized


def around(maps: list[Tensor], places: Tensor, reach: int) -> tuple[Tensor, Tensor]:
    """Return each place's square of pixels, ``(K, C, S, S)``, and which of them lie on its map, ``(K, 1, S, S)``.

    Places are numbered by image, then level, then row. A pixel that is not on the map repeats one that is, or is zero.
    """
    shapes = [(level.size(3), level.size(2)) for level in maps]
    planes = [(image, level, *shape) for image in range(len(maps[0])) for level, shape in enumerate(shapes)]
    edges = tuple(accumulate((width * height for _, _, width, height in planes), initial=0))
    table = constant(tuple((first, *plane) for first, plane in zip(edges, planes, strict=False)), places)
    own = table.index_select(0, torch.bucketize(places, constant(edges[1:], places), right=True))
    first, image, level, width, _ = own.unbind(1)
    place = places - first
    x, y = place % width, place // width
    centres = torch.stack([image, x, y, x, y], dim=1)

    # Each bin is one pixel, and is sampled at its middle, so pooling copies it.
    regions = centres + constant((0, -reach, -reach, reach + 1, reach + 1), places, torch.float32)
    squares = multiscale_roi_align(maps, regions, 2 * reach + 1, [1.0] * len(maps), 1, True, levels=level)
    steps = tuple(range(-reach, reach + 1))
    shifts = (steps,) * len(steps), tuple((step,) * len(steps) for step in steps)
    pixels = centres[:, 1:3, None, None] + constant(shifts, places)
    return squares, (pixels % own[:, 3:, None, None] == pixels).all(dim=1, keepdim=True)
