"""Rotated boxes, by other means than the kernels': polygons in rational numbers, and RoIAlign as a dense matrix."""

import functools
import math
from fractions import Fraction

import numpy as np
from reference import quiet, ranking

PI = Fraction("3.14159265358979323846264338327950288419716939937510")


@functools.cache
def direction(degrees):
    """Return a cosine and a sine whose squares add up to exactly 1, of an angle within 1e-30 of this one."""
    quarters, rest = divmod(Fraction(degrees), 90)
    terms = [Fraction(1)]
    for n in range(1, 32):
        terms.append(Fraction(round(terms[-1] * (rest * PI / 360) / n * 2**120), 2**120))
    cos, sin = (sum(terms[first::4]) - sum(terms[first + 2 :: 4]) for first in (0, 1))
    half = Fraction(round(sin / cos * 2**110), 2**110)  # the tangent of half the angle
    cos, sin = (1 - half**2) / (1 + half**2), 2 * half / (1 + half**2)
    for _ in range(quarters % 4):
        cos, sin = -sin, cos
    return cos, sin


def corners(box):
    """In the order that gives a positive area. y points down, and the angle is anticlockwise on the screen."""
    x, y, width, height = map(Fraction, box[:4])
    cos, sin = direction(box[4])
    offsets = [(u * width / 2, v * height / 2) for u, v in [(-1, -1), (1, -1), (1, 1), (-1, 1)]]
    return [(x + u * cos + v * sin, y - u * sin + v * cos) for u, v in offsets]


def _edges(polygon):
    return zip(polygon, polygon[1:] + polygon[:1], strict=True)


def _cut(polygon, start, end):
    """Return the part of a convex polygon on the inner side of a line."""

    def depth(point):
        return (end[0] - start[0]) * (point[1] - start[1]) - (end[1] - start[1]) * (point[0] - start[0])

    part = []
    for (p, p_depth), (q, q_depth) in _edges([(point, depth(point)) for point in polygon]):
        if p_depth >= 0:
            part.append(p)
        if p_depth * q_depth < 0:
            along = p_depth / (p_depth - q_depth)
            part.append((p[0] + along * (q[0] - p[0]), p[1] + along * (q[1] - p[1])))
    return part


def exact_iou(a, b):
    """Of two lists of five finite floats, with positive sides."""
    polygon = corners(a)
    for edge in _edges(corners(b)):
        polygon = _cut(polygon, *edge)
    shared = Fraction(sum(p[0] * q[1] - p[1] * q[0] for p, q in _edges(polygon)), 2)
    return float(shared / (Fraction(a[2]) * Fraction(a[3]) + Fraction(b[2]) * Fraction(b[3]) - shared))


def greedy(overlaps_of, scores, threshold, groups=None):
    """NMS, given a function from an index and an array of them to their IoUs."""
    remaining, keep = np.array(ranking(scores), dtype=np.int64), []
    while len(remaining):
        best, remaining = remaining[0], remaining[1:]
        keep.append(int(best))
        iou = overlaps_of(best, remaining)
        rivals = True if groups is None else groups[remaining] == groups[best]
        remaining = remaining[~((iou > iou.dtype.type(threshold)) & rivals)]
    return keep


def _positions(length, bins, ratio):
    """Return where each bin samples a side, from the box's centre, with the roundings of the type of `length`."""
    real, step = type(length), length / type(length)(bins)
    samples = ratio if ratio > 0 else min(max(math.ceil(step), 0), 2**20)
    edges = -length / real(2) + np.arange(bins, dtype=real) * step
    return edges[:, None] + (np.arange(samples, dtype=real) + real(0.5)) * (step / real(max(samples, 1)))


def _weights(at, size):
    counts = (at >= -1) & (at <= size)
    return np.maximum(0, 1 - np.abs(np.float64(at.clip(0, size - 1))[..., None] - np.arange(size))) * counts[..., None]


@quiet
def roi_matrix(shape, rois, bins, scale, ratio, aligned):
    """Return the weight of each pixel in each bin, as (region, row, column, image, y, x)."""
    real = rois.dtype.type
    matrix = np.zeros((len(rois), *bins, shape[0], *shape[2:]))
    for weights, (image, *box, angle) in zip(matrix, rois, strict=True):
        x, y, width, height = np.array(box) * real(scale) - real([aligned / 2] * 2 + [0] * 2)
        if not (0 <= image < shape[0] and np.isfinite([real(4) * np.abs([x, y, width, height]).sum(), angle]).all()):
            continue
        if not aligned:
            width, height = max(width, real(1)), max(height, real(1))
        cos, sin = (real(float(part)) for part in direction(float(angle)))
        v, u = _positions(height, bins[0], ratio)[:, :, None, None], _positions(width, bins[1], ratio)
        across, down = _weights((x + v * sin) + u * cos, shape[3]), _weights((y + v * cos) - u * sin, shape[2])
        weights[:, :, int(image)] = np.einsum("ricjy,ricjx->rcyx", down, across) / max(v.shape[1] * u.shape[1], 1)
    return matrix
