"""Puts our kernels behind detectron2's rotated operators.

Its releases reach some through ``torch.ops.detectron2`` and some through ``detectron2._C``, with the same arguments.
"""

import importlib
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor

from detops._autograd import call_below_autograd
from detops._library import ops
from detops._patch.kernels import override, overriding
from detops._patch.limits import serves_gradient, serves_overlaps, serves_pooling, serves_rotated_nms, uncompiled
from detops._rotated import DEGREES

# Each of these takes the arguments of detectron2's operator, and returns None if it cannot serve them.


def _nms(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor | None:
    if not serves_rotated_nms(boxes, scores):
        return None
    inclusive = boxes.is_cpu  # there, detectron2 also suppresses at the threshold
    return call_below_autograd(ops.nms_rotated.default, boxes, scores, None, iou_threshold, inclusive, DEGREES)


def _box_iou(a: Tensor, b: Tensor) -> Tensor | None:
    if not serves_overlaps(a, b):
        return None
    return call_below_autograd(ops.box_iou_rotated.default, a, b, False, False, DEGREES)


def _roi_align(input: Tensor, rois: Tensor, scale: float, height: int, width: int, ratio: int) -> Tensor | None:
    if not serves_pooling(input, rois, 6, (height, width), ratio):
        return None
    return call_below_autograd(ops.roi_align_rotated.default, input, rois, (height, width), scale, ratio, True, DEGREES)


def _roi_align_backward(grad: Tensor, rois: Tensor, scale: float, *rest: int) -> Tensor | None:
    bins, size, (ratio,) = rest[:2], rest[2:6], rest[6:]
    if not serves_gradient(grad, rois, 6, size, bins, ratio):
        return None
    operator = ops.roi_align_rotated_backward.default
    return call_below_autograd(operator, grad, rois, size, False, scale, ratio, True, DEGREES)


_OURS: dict[str, Callable[..., Tensor | None]] = {
    "nms_rotated": _nms,
    "box_iou_rotated": _box_iou,
    "roi_align_rotated_forward": _roi_align,
    "roi_align_rotated_backward": _roi_align_backward,
}


def _function(ours: Callable[..., Tensor | None], theirs: Callable[..., Tensor], *args: Any) -> Tensor:
    result = ours(*args)
    return theirs(*args) if result is None else result


def install(changes: ExitStack) -> None:
    extension = importlib.import_module("detectron2._C")
    with overriding("detectron2", changes) as library:
        for name, ours in _OURS.items():
            if theirs := getattr(extension, name, None):
                changes.callback(setattr, extension, name, theirs)
                setattr(extension, name, uncompiled(partial(_function, ours, theirs)))
            if hasattr(torch.ops.detectron2, name):
                for device in ("CPU", "CUDA"):
                    override(library, name, device, ours)
                    # Its results never require a gradient. With a kernel for one device, torch would make them.
                    library.impl(name, torch.library.fallthrough_kernel, f"Autograd{device}", allow_override=True)
