"""Non-maximum suppression."""

from collections.abc import Callable
from typing import Any, Literal

import torch
from torch import Tensor

from detops._library import call, dequantize_and_call, ops, register, register_constant

_nms: Callable[..., Tensor] = ops.nms.default
_padded_nms: Callable[..., tuple[Tensor, Tensor]] = ops.padded_nms.default
_multiclass_nms: Callable[..., tuple[Tensor, Tensor, Tensor]] = ops.multiclass_nms.default
_toolkit_nms: Callable[..., Tensor] = ops.toolkit_nms.default
_soft_nms: Callable[..., tuple[Tensor, Tensor]] = ops.soft_nms.default

SOFT_METHODS = "linear", "gaussian", "naive"
"""As the operator numbers them."""
_UNREADABLE = {torch.uint16, torch.uint32, torch.uint64}


def fake_kept(boxes: Tensor, *_: Any) -> Tensor:
    return boxes.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=torch.int64)


def _fake_padded(
    boxes: Tensor, scores: Tensor, idxs: Tensor | None, threshold: float, offset: int, max_output: int, *_: Any
) -> tuple[Tensor, Tensor]:
    images = boxes.shape[0]
    return boxes.new_empty(images, max_output, dtype=torch.int64), boxes.new_empty(images, dtype=torch.int64)


def _fake_detections(
    boxes: Tensor, scores: Tensor, threshold: float, max_output: int, *_: Any
) -> tuple[Tensor, Tensor, Tensor]:
    indices, counts = _fake_padded(boxes, scores, None, threshold, 0, max_output)
    return indices, torch.empty_like(indices), counts


def real_type(first: Tensor, second: Tensor) -> torch.dtype:
    return torch.float64 if torch.float64 in (first.dtype, second.dtype) else torch.float32


def _fake_rescored(boxes: Tensor, scores: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    kept = fake_kept(boxes)
    return kept, torch.empty_like(kept, dtype=real_type(boxes, scores))


register("nms", fake_kept, dequantize_and_call)
register("padded_nms", _fake_padded, dequantize_and_call)
register("multiclass_nms", _fake_detections, dequantize_and_call)
register("toolkit_nms", fake_kept)
register("soft_nms", _fake_rescored)
register_constant(_soft_nms)


def readable_ids(idxs: Tensor | None, boxes: Tensor) -> Tensor | None:
    """Return ids that the kernels can read. torchvision takes them from any device, and of any type."""
    if not isinstance(idxs, Tensor) or not isinstance(boxes, Tensor):
        return idxs
    if idxs.dtype in _UNREADABLE:
        idxs = idxs.long()
    return idxs if idxs.device == boxes.device else idxs.to(boxes.device)


def toolkit_nms(dets: Tensor, dims: int, thresh: float, cpu_rule: bool) -> Tensor:
    """Read legacy rows of a box and its score in place."""
    return call(_toolkit_nms, dets, dims, thresh, cpu_rule)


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
    return call(_nms, boxes, scores, None, iou_threshold, offset, inclusive, max_output)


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
    `idxs` may be on another device than the boxes.
    """
    if (scores is None or iou_threshold is None) and boxes.numel() == 0:  # torchvision then looks at nothing else
        return boxes.new_empty(0, dtype=torch.int64)
    return call(_nms, boxes, scores, readable_ids(idxs, boxes), iou_threshold, offset, inclusive, max_output)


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
    return call(_padded_nms, boxes, scores, idxs, iou_threshold, offset, max_output, score_threshold)


def multiclass_nms(
    boxes: Tensor, scores: Tensor, iou_threshold: float, max_output: int, *, score_threshold: float | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """Turn a batch of scores for each class into detections: :func:`nms` within each class, then the best of all.

    A box may be kept for several classes. Tied scores rank by box, then by class.
    It never waits for the GPU, so it can be captured in a CUDA graph.

    Args:
        boxes: ``(B, N, 4)``, or ``(B, N, C, 4)`` if each class has its own; 6 in place of 4 in 3D.
        scores: ``(B, N, C)``. To leave out a background class, pass a slice: it is not copied.
        iou_threshold: As in :func:`nms`.
        max_output: How many detections to keep in each image, at most.
        score_threshold: As in :func:`padded_nms`.

    Returns:
        The detections' indices into N and their classes, each ``(B, max_output)``, best first and padded with -1;
        and how many each image has, ``(B,)``. All are int64.
    """
    return call(_multiclass_nms, boxes, scores, iou_threshold, max_output, score_threshold)


def soft_nms(
    boxes: Tensor,
    scores: Tensor,
    iou_threshold: float = 0.3,
    *,
    sigma: float = 0.5,
    min_score: float = 1e-3,
    method: Literal["linear", "gaussian", "naive"] = "linear",
    groups: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Pick the best box, lower the scores of those that overlap it, and so on with the rest.

    Tied scores rank by index, and NaN comes first. Every device gives the same bits.

    Args:
        boxes: ``(N, 4)`` or ``(N, 6)``, the lows and then the highs, of any real type.
        scores: ``(N,)``.
        iou_threshold: The least IoU at which ``"linear"`` and ``"naive"`` lower a score.
        sigma: The width of ``"gaussian"``.
        min_score: A box is dropped if its score is below this, at first or later. It must not be negative.
        method: ``"linear"`` multiplies a score by ``1 - iou``, ``"gaussian"`` by ``exp(-iou ** 2 / sigma)``,
            and ``"naive"`` by 0.
        groups: ``(N,)``, on any device. Only boxes with the same value lower each other's scores.

    Returns:
        The int64 indices of the picked boxes, best first, and their final scores. Those have no derivative.
        They are float64 if the boxes or the scores are, and otherwise float32.
    """
    if method not in SOFT_METHODS:
        raise ValueError(f"method must be 'linear', 'gaussian' or 'naive', not {method!r}")
    options = iou_threshold, sigma, min_score, SOFT_METHODS.index(method), 0
    return call(_soft_nms, boxes, scores, readable_ids(groups, boxes), *options)
