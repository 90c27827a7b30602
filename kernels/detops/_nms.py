"""Non-maximum suppression."""

from collections.abc import Callable

from torch import Tensor

from detops._library import ops

_nms: Callable[..., Tensor] = ops.nms.default
_padded_nms: Callable[..., tuple[Tensor, Tensor]] = ops.padded_nms.default

# (dets, dims, thresh, cpu_rule): reads legacy rows of a box and its score in place.
toolkit_nms: Callable[[Tensor, int, float, bool], Tensor] = ops.toolkit_nms.default


def nms(
    boxes: Tensor,
    scores: Tensor,
    iou_threshold: float,
    *,
    offset: int = 0,
    inclusive: bool = False,
    max_output: int | None = None,
) -> Tensor:
    """Keep each box, best first, unless it overlaps a kept box by more than the threshold.

    Boxes rank by descending score, then ascending index; NaN scores come first. Every device keeps the same boxes.

    Args:
        boxes: ``(N, 4)`` or ``(N, 6)``, the lows and then the highs, of any real type.
        scores: ``(N,)``.
        iou_threshold: Rounded to float32, unless the boxes are float64.
        offset: 0, or 1 to count a box from 3 to 5 as three pixels wide, as the legacy operators do.
        inclusive: Also suppress at an overlap equal to the threshold.
        max_output: Stop after keeping so many.

    Returns:
        The int64 indices of the kept boxes, best first, on the boxes' device.
    """
    return _nms(boxes, scores, None, iou_threshold, offset, inclusive, max_output)


def batched_nms(
    boxes: Tensor,
    scores: Tensor,
    idxs: Tensor,
    iou_threshold: float,
    *,
    offset: int = 0,
    inclusive: bool = False,
    max_output: int | None = None,
) -> Tensor:
    """As :func:`nms`, but only boxes with the same value in `idxs`, of shape ``(N,)``, suppress each other.

    The result ranks the kept boxes of all groups together, and `max_output` caps their total.
    """
    return _nms(boxes, scores, idxs, iou_threshold, offset, inclusive, max_output)


def padded_nms(
    boxes: Tensor,
    scores: Tensor,
    iou_threshold: float,
    max_output: int,
    *,
    idxs: Tensor | None = None,
    score_threshold: float | None = None,
    offset: int = 0,
) -> tuple[Tensor, Tensor]:
    """Run :func:`nms` on each image of a batch, with results of a fixed shape.

    It never waits for the GPU, so it can be captured in a CUDA graph.

    Args:
        boxes: ``(B, N, 4)`` or ``(B, N, 6)``.
        scores: ``(B, N)``.
        iou_threshold: As in :func:`nms`.
        max_output: How many boxes to keep in each image, at most.
        idxs: ``(B, N)`` groups, as in :func:`batched_nms`.
        score_threshold: Only boxes that score above it take part. Rounded to float32, unless the scores are float64.
        offset: As in :func:`nms`.

    Returns:
        The indices, ``(B, max_output)`` and padded with -1, and how many each image has, ``(B,)``. Both are int64.
    """
    return _padded_nms(boxes, scores, idxs, iou_threshold, offset, max_output, score_threshold)
