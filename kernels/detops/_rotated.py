"""Operators on rotated boxes: rows of a centre, a width, a height, and degrees anticlockwise on the screen."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.fx import Proxy

from detops._arguments import Size, as_rows, fx_leaf, per_axis
from detops._autograd import call_linear
from detops._library import call, ops, register, register_constant
from detops._nms import fake_kept, readable_ids, real_type
from detops._pooling import fake_gradient, fake_roi_align, register_adjoints

_box_iou: Callable[..., Tensor] = ops.box_iou_rotated.default
_nms: Callable[..., Tensor] = ops.nms_rotated.default
_roi_align: Callable[..., Tensor] = ops.roi_align_rotated.default

DEGREES = 1.0
"""The operators are told the unit of their angles, in degrees anticlockwise."""


def _fake_iou(a: Tensor, b: Tensor, aligned: bool, *_: Any) -> Tensor:
    rows, columns = (boxes.size(0) if boxes.dim() == 2 and boxes.size(1) == 5 else 0 for boxes in (a, b))
    return torch.empty((rows,) if aligned else (rows, columns), dtype=real_type(a, b), device=a.device)


register("box_iou_rotated", _fake_iou)
register_constant(_box_iou)
register("nms_rotated", fake_kept)
register("roi_align_rotated", fake_roi_align)
register("roi_align_rotated_backward", fake_gradient)
register_adjoints("roi_align_rotated", box_tensors=1, options=4, linear=())


def box_iou_rotated(a: Tensor, b: Tensor, *, aligned: bool = False) -> Tensor:
    """Give the IoU of each box of `a` with each of `b`. It has no derivative.

    A box with a side that is not positive overlaps nothing. One that is not finite gives NaN.

    Args:
        a: ``(N, 5)`` rows of ``(cx, cy, w, h, degrees)``, of any real type: torchvision's ``cxcywhr``.
        b: ``(M, 5)``.
        aligned: Compare each box only with the one in the same row of the other.

    Returns:
        ``(N, M)``, or ``(N,)`` if aligned. It is float64 if either argument is, and otherwise float32.
    """
    return call(_box_iou, a, b, aligned, False, DEGREES)


def nms_rotated(boxes: Tensor, scores: Tensor, iou_threshold: float, groups: Tensor | None = None) -> Tensor:
    """Run :func:`nms` with the IoU of :func:`box_iou_rotated`.

    Args:
        boxes: ``(N, 5)`` rows of ``(cx, cy, w, h, degrees)``, of any real type.
        scores: ``(N,)``.
        iou_threshold: Rounded to float32, unless the boxes are float64.
        groups: ``(N,)``, on any device. Only boxes with the same value suppress each other.

    Returns:
        The int64 indices of the kept boxes, best first, on the boxes' device.
    """
    if isinstance(groups, float):
        raise TypeError("groups must be a tensor; unlike batched_nms, nms_rotated takes it after iou_threshold")
    return call(_nms, boxes, scores, readable_ids(groups, boxes), iou_threshold, False, DEGREES)


def roi_align_rotated(
    input: Tensor,
    boxes: Tensor,
    output_size: Size,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = True,
) -> Tensor:
    """Run :func:`roi_align` on a grid that is turned with each box.

    A box that is not finite, or whose image does not exist, gives zeros. Only `input` gets a gradient,
    and it is the same on every run.

    Args:
        input: ``(N, C, H, W)``, of any floating type and strides.
        boxes: ``(K, 6)`` rows of ``(image, cx, cy, w, h, degrees)``. Their type need not be that of `input`.
        output_size: The bins along a box's height and width, or one number for both.
        spatial_scale: Multiplies centres and sizes into pixels of `input`.
        sampling_ratio: Samples along each side of a bin, at most 1024. If not positive, the bin's size rounded up.
        aligned: Put pixel centres at half-integer coordinates. If false, a box is at least one pixel wide.

    Returns:
        ``(K, C, *output_size)``, contiguous, of the type of `input`.
    """
    options = spatial_scale, sampling_ratio, aligned
    if isinstance(input, Proxy) or isinstance(boxes, Proxy):
        return fx_leaf(roi_align_rotated, input, boxes, output_size, *options)
    if not isinstance(boxes, Tensor):
        raise TypeError(f"boxes must be a tensor of shape (K, 6), with the image first, not a {type(boxes).__name__}")
    if boxes.shape[1:] == (5,) and boxes.numel():
        raise RuntimeError("boxes must have shape (K, 6), but has 5 columns; put each box's image first")
    return call_linear(_roi_align, input, as_rows(boxes, 6, input), per_axis(output_size, input), *options, DEGREES)
