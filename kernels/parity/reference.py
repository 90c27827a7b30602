"""The operators in plain NumPy, one rounding a line of arithmetic, written for reading and not for speed."""

import functools
import math
from fractions import Fraction

import numpy as np


def quiet(function):
    """Overflow and NaN are part of the contract here, so NumPy should not warn of them."""

    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        with np.errstate(all="ignore"):
            return function(*args, **kwargs)

    return wrapper


@quiet
def fma(a, b, c):
    """Return a * b + c with a single rounding."""
    if np.result_type(a, b, c) == np.float64:
        return np.vectorize(_exact_fma, otypes=[np.float64])(a, b, c)[()]
    # The product is exact in float64. Rounding the sum to an odd last bit keeps the second rounding harmless.
    product, c = np.float64(a) * np.float64(b), np.float64(c)
    total = product + c
    part = total - product
    error = (product - (total - part)) + (c - part)
    inexact_and_even = np.isfinite(total) & (error != 0) & (np.asarray(total).view(np.int64) % 2 == 0)
    return np.float32(np.where(inexact_and_even, np.nextafter(total, np.copysign(np.inf, error)), total))


def _exact_fma(a, b, c):
    if not (math.isfinite(a) and math.isfinite(b) and math.isfinite(c)):
        return c if math.isfinite(a) and math.isfinite(b) else a * b + c
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    try:
        return float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf


@quiet
def overlaps(better, worse, offset=0, fused=True):
    """Return the IoU of one box with each of some lower-ranked ones."""
    dims = len(better) // 2
    offset = better.dtype.type(offset)
    sides = (better[dims:] - better[:dims]) + offset
    other = ((worse[:, dims:] - worse[:, :dims]) + offset).T
    shared = (np.fmin(better[dims:], worse[:, dims:]) - np.fmax(better[:dims], worse[:, :dims])) + offset
    volume, base, intersection = math.prod(sides), math.prod(other[:-1]), math.prod(np.fmax(shared, 0).T)
    total = fma(base, other[-1], volume) if fused else volume + base * other[-1]
    return intersection / (total - intersection)


def ranking(scores):
    """Order by descending score, then ascending index, with NaN first."""
    scores = scores.tolist()
    return sorted(range(len(scores)), key=lambda i: (0, 0) if math.isnan(scores[i]) else (1, -scores[i]))


@quiet
def nms(boxes, scores, threshold, groups=None, offset=0, inclusive=False, fused=True):
    """Greedy NMS on float32 or float64 boxes, lows then highs. Returns a list."""
    threshold = boxes.dtype.type(threshold)
    remaining, keep = np.array(ranking(scores), dtype=np.int64), []
    while len(remaining):
        best, remaining = remaining[0], remaining[1:]
        keep.append(int(best))
        iou = overlaps(boxes[best], boxes[remaining], offset, fused)
        suppressed = iou >= threshold if inclusive else iou > threshold
        if groups is not None:
            suppressed &= groups[remaining] == groups[best]
        remaining = remaining[~suppressed]
    return keep


@quiet
def soft_nms(boxes, scores, threshold, sigma, min_score, method, groups=None):
    """Return the picked indices and their scores. Boxes and scores are of one type."""
    real, scores = boxes.dtype.type, scores.copy()
    remaining, picked = np.flatnonzero(~(scores < real(min_score))), []
    while len(remaining):
        best = remaining[ranking(scores[remaining])[0]]
        picked.append(best)
        remaining = remaining[remaining != best]
        iou = overlaps(boxes[best], boxes[remaining], fused=False)
        weights = {"linear": 1 - iou, "naive": 0 * iou, "gaussian": real(np.exp(-np.float64(iou * iou / real(sigma))))}
        lowered = (iou > 0 if method == "gaussian" else iou >= real(threshold)) & ~np.isnan(scores[remaining])
        if groups is not None:
            lowered &= groups[remaining] == groups[best]
        scores[remaining[lowered]] = np.where(weights[method] > 0, scores[remaining] * weights[method], 0)[lowered]
        remaining = remaining[~(scores[remaining] < real(min_score))]
    return picked, scores[picked]


@quiet
def crop_positions(low, high, size, cells, sampling):
    """Return where a crop samples one axis, with NaN outside the image; or None for a box that is not finite."""
    real = type(low)
    span, k = real(size if sampling == "centers" else size - 1), np.arange(cells, dtype=real)
    if cells == 1:
        start, step = (low + high) * (real(0.5) * span), real(0)
        positions = np.array([start])
    elif sampling == "centers":
        start, step = low, ((high - low) * span) / real(cells)
        positions = fma(step, real(0.5), fma(span, low, k * step)) - real(0.5)
    else:
        start, step = low * span, ((high - low) * span) / real(cells - 1)
        positions = start + k * step
    if not (np.isfinite(start) and np.isfinite(step)):
        return None
    if sampling == "centers":
        return positions.clip(0, size - 1)
    return np.where((positions < 0) | (positions > size - 1), real("nan"), positions)


def _crop_samples(shape, box, image, cells, sampling):
    ends = [box[[0, 2]], box[[1, 3]], box[4:]]
    positions = [crop_positions(*ends[a], shape[2 + a], cells[a], sampling) for a in range(len(cells))]
    return None if not 0 <= image < shape[0] or any(axis is None for axis in positions) else positions


@quiet
def crop_and_resize(image, boxes, box_ind, cells, sampling="centers", fill=0.0):
    """Crop by (y1, x1, y2, x2[, z1, z2]), blending along x, then y, then z. Exact to the bit."""
    crops = np.zeros((len(boxes), image.shape[1], *cells), image.dtype)
    for crop, box, index in zip(crops, boxes, box_ind, strict=True):
        if (positions := _crop_samples(image.shape, box, index, cells, sampling)) is None:
            continue
        values = image[index]
        for axis in [1, 0, 2][: len(cells)]:
            at = np.nan_to_num(positions[axis])
            low, high = (values.take(whole(at).astype(int), axis + 1) for whole in (np.floor, np.ceil))
            distance = (at - np.floor(at)).reshape(-1, *[1] * (len(cells) - 1 - axis))
            values = fma(distance, high - low, low) if sampling == "centers" else low + (high - low) * distance
        outside = np.isnan(sum(np.ix_(*positions)))
        crop[:] = np.where(outside, image.dtype.type(fill), values)
    return crops


def _interpolation(positions, size):
    """Return a matrix with a row for each position, of the weight of each pixel. A NaN position has none."""
    return np.nan_to_num(np.maximum(0, 1 - np.abs(np.float64(positions)[:, None] - np.arange(size))))


def crop_matrices(shape, boxes, box_ind, cells, sampling):
    """Describe crops as linear maps: for each box None, or its image and a (cells, size) matrix for each axis."""
    for box, index in zip(boxes, box_ind, strict=True):
        positions = _crop_samples(shape, box, index, cells, sampling)
        yield positions and (index, list(map(_interpolation, positions, shape[2:])))


@quiet
def _roi_matrix(low, high, size, bins, scale, ratio, aligned):
    real = type(low)
    shift = real(0.5 if aligned else 0)
    start = low * real(scale) - shift
    length = (high * real(scale) - shift) - start
    if not np.isfinite(length):
        return None
    step = (length if aligned else max(length, real(1))) / real(bins)
    samples = ratio if ratio > 0 else min(max(math.ceil(step), 0), 2**20)
    matrix = np.zeros((bins, size))
    within = (np.arange(samples, dtype=real) + real(0.5)) * step / real(samples)
    for index in range(bins):
        edge, next_edge = start + real(index) * step, start + real(index + 1) * step
        at = (np.maximum if step < 0 else np.minimum)(edge + within, next_edge)
        matrix[index] = _interpolation(at[(at >= -1) & (at <= size)].clip(0, size - 1), size).sum(0) / max(samples, 1)
    return matrix


def roi_matrices(shape, rois, bins, scale=1.0, ratio=-1, aligned=False):
    """Describe RoIAlign as `crop_matrices` does crops. Rows are (image, x1, y1[, z1], x2, y2[, z2])."""
    dims = len(bins)
    for roi in rois:
        axes = zip(roi[1 : 1 + dims][::-1], roi[1 + dims :][::-1], shape[2:], bins, strict=True)
        matrices = [_roi_matrix(*axis, scale, ratio, aligned) for axis in axes]
        yield (int(roi[0]), matrices) if 0 <= roi[0] < shape[0] and all(m is not None for m in matrices) else None


def _apply(values, matrices):
    for matrix in matrices:  # each product moves the first spatial axis to the end
        values = np.tensordot(values, matrix, (1, 1))
    return values


def pool(features, regions, bins):
    """Apply the linear maps in float64."""
    out = np.zeros((len(regions), features.shape[1], *bins))
    for pooled, region in zip(out, regions, strict=True):
        if region:
            image, matrices = region
            pooled[:] = _apply(np.float64(features[image]), matrices)
    return out


def pool_backward(grad, regions, shape):
    """Apply their transposes in float64."""
    out = np.zeros(shape)
    for values, region in zip(grad, regions, strict=True):
        if region:
            image, matrices = region
            out[image] += _apply(np.float64(values), [matrix.T for matrix in matrices])
    return out


@quiet
def pyramid_levels(rois, scales):
    """Return the last level on which each box's mean side is 14 pixels or more, else 0; or -1 for a negative volume."""
    dims = (rois.shape[1] - 1) // 2
    rois = np.float32(rois)
    volumes = math.prod((rois[:, 1 + dims :] - rois[:, 1 : 1 + dims]).T)
    levels = sum(volumes >= np.float32((14 * 2**-1e-6 / scale) ** dims) for scale in scales[1:])
    return np.where(volumes >= 0, levels, -1) if len(scales) > 1 else np.zeros(len(rois), int)


def multiclass_nms(boxes, scores, threshold, score_threshold=None):
    """Return one image's (row, class) pairs, best first. Boxes are (N, C, 4 or 6), and scores (N, C)."""
    pairs = [pair for pair in np.ndindex(scores.shape) if score_threshold is None or scores[pair] > score_threshold]
    rows, classes = np.array(pairs, dtype=int).reshape(-1, 2).T
    return [pairs[kept] for kept in nms(boxes[rows, classes], scores[rows, classes], threshold, classes)]


@quiet
def match_boxes(truths, candidates, high, low, allow_low_quality=False):
    """Match through the whole matrix of overlaps. As in torch, a NaN is the greatest, and equals nothing."""
    dims, real = truths.shape[1] // 2, truths.dtype.type
    a, b = truths[:, None], candidates[None]
    sides = np.minimum(a[..., dims:], b[..., dims:]) - np.maximum(a[..., :dims], b[..., :dims])
    shared = math.prod(np.moveaxis(np.maximum(sides, 0), 2, 0))
    volumes = [math.prod(np.moveaxis(boxes[..., dims:] - boxes[..., :dims], 2, 0)) for boxes in (a, b)]
    iou = shared / ((volumes[0] + volumes[1]) - shared)
    best, truth = iou.max(0), iou.argmax(0)
    matches = np.where(best < real(low), -1, np.where(best < real(high), -2, truth))
    return np.where(allow_low_quality & (iou == iou.max(1, keepdims=True)).any(0), truth, matches)


@quiet
def _paste_axis(low, high, growth, cells, size, real):
    """Return the pixels that a box covers; for each, the two cells of the bordered mask, and the second's weight."""
    half, centre = (high - low) * type(low)(0.5) * type(low)(growth), (high + low) * type(low)(0.5)
    low, high = real(np.trunc(centre - half)), real(np.trunc(centre + half))
    length = (high - low) + real(1)
    pixels = np.arange(size, dtype=real)
    pixels = pixels[(pixels >= low) & (pixels <= high) & np.isfinite(length)]
    at = np.maximum(real(cells) / length * ((pixels - low) + real(0.5)) - real(0.5), 0)
    before = np.minimum(at, cells - 1).astype(int)
    return pixels.astype(int), before, np.minimum(before + 1, cells - 1), np.minimum(at - before.astype(real), 1)


@quiet
def paste_masks(masks, boxes, size, padding=1):
    """Paste (K, 1, ...) masks into boxes of (x1, y1[, z1], x2, y2[, z2]), blending along x first. Exact to the bit."""
    dims, real = len(size), masks.dtype.type
    out = np.zeros((len(masks), 1, *size), real)
    for image, mask, box in zip(out[:, 0], masks[:, 0], boxes, strict=True):
        values, places = np.pad(mask, padding), []
        for column, axis in enumerate(reversed(range(dims))):
            side = mask.shape[-1 if dims == 2 else axis]
            pixels, before, after, weight = _paste_axis(
                box[column], box[dims + column], (side + 2 * padding) / side, values.shape[axis], size[axis], real
            )
            weight = weight.reshape(-1, *[1] * column)
            values = (1 - weight) * values.take(before, axis) + weight * values.take(after, axis)
            places.insert(0, pixels)
        image[np.ix_(*places)] = values
    return out
