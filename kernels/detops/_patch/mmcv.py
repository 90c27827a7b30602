"""Puts our kernels behind mmcv's operators.

Each module of ``mmcv.ops`` reaches the extension through its own ``ext_module``, so only that is replaced, and all of
mmcv's Python still runs. It allocates the results, and no one else has them yet, so they can take over our memory.
"""

import importlib
import math
import re
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from detops._arguments import is_tracing
from detops._autograd import call_below_autograd
from detops._library import call, ops
from detops._nms import SOFT_METHODS
from detops._patch.limits import (
    serves_gradient,
    serves_nms,
    serves_overlaps,
    serves_pooling,
    serves_rotated_nms,
    uncompiled,
)

_KNOWN = (1, 3, 2), (3,)  # from and before these releases, the extension has the calls and conventions below
_RADIANS = 180 / math.pi
_AVERAGE = 1  # a pool_mode
_SOFT_METHODS = {0: "naive", 1: "linear", 2: "gaussian"}

# Each of these takes the arguments of a function of the extension, and returns NotImplemented if it cannot serve them.


def _nms(boxes: Tensor, scores: Tensor, *, iou_threshold: float, offset: int) -> Any:
    if not (serves_nms(boxes, scores) and boxes.dtype == torch.float32):
        return NotImplemented
    return call_below_autograd(ops.nms.default, boxes, scores, None, iou_threshold, offset, False, None)


def _soft_nms(
    boxes: Tensor,
    scores: Tensor,
    dets: Tensor,
    *,
    iou_threshold: float,
    sigma: float,
    min_score: float,
    method: int,
    offset: int,
) -> Any:
    is_usual = min_score >= 0 and sigma > 1e-30 and method in _SOFT_METHODS
    if not (is_usual and serves_nms(boxes, scores) and boxes.dtype == scores.dtype == torch.float32):
        return NotImplemented
    options = iou_threshold, sigma, min_score, SOFT_METHODS.index(_SOFT_METHODS[method]), offset
    keep, lowered = call(ops.soft_nms.default, boxes, scores, None, *options)
    if len(keep) == 0:  # mmcv keeps the best box whatever its score
        return NotImplemented
    dets[: len(keep)] = torch.column_stack([boxes[keep], lowered])
    return keep


def _nms_rotated(dets: Tensor, scores: Tensor, *rest: Any) -> Any:
    *_, iou_threshold, has_labels = rest
    boxes = dets[:, :5] if has_labels else dets  # mmcv's kernels for the CPU and CUDA never read the labels
    if not serves_rotated_nms(boxes, scores):
        return NotImplemented
    inclusive = boxes.is_cpu  # there, mmcv also suppresses at the threshold
    return call_below_autograd(ops.nms_rotated.default, boxes, scores, None, iou_threshold, inclusive, -_RADIANS)


def _box_iou_rotated(a: Tensor, b: Tensor, ious: Tensor, *, mode_flag: int, aligned: bool) -> Any:
    if not serves_overlaps(a, b) or (aligned and len(a) != len(b)):
        return NotImplemented
    ratios = call_below_autograd(ops.box_iou_rotated.default, a, b, bool(aligned), mode_flag == 1, -_RADIANS)
    return _hand_over(ratios.view(-1), ious)


def _hand_over(result: Tensor, to: Tensor) -> None:
    to.set_(result)  # type: ignore[call-overload]


def _pool(operator: Any, columns: int, input: Tensor, rois: Tensor, output: Tensor, options: tuple[Any, ...]) -> Any:
    if not serves_pooling(input, rois, columns, bins := output.shape[2:], options[1]):
        return NotImplemented
    return _hand_over(call_below_autograd(operator.default, input, rois, bins, *options), output)


def _pull_back(operator: Any, columns: int, grad: Tensor, rois: Tensor, to: Tensor, options: tuple[Any, ...]) -> Any:
    if not serves_gradient(grad, rois, columns, to.shape, grad.shape[2:], options[1]):
        return NotImplemented
    return _hand_over(call_below_autograd(operator.default, grad, rois, to.shape, False, *options), to)


def _upright(named: dict[str, Any]) -> tuple[Any, ...]:
    ratio = named["sampling_ratio" if "sampling_ratio" in named else "sample_num"]
    return named["spatial_scale"], ratio, bool(named["aligned"])


def _rotated(named: dict[str, Any]) -> tuple[Any, ...]:
    return *_upright(named), -_RADIANS if named["clockwise"] else _RADIANS


def _roi_align(input: Tensor, rois: Tensor, output: Tensor, *_: Tensor, pool_mode: int, **named: Any) -> Any:
    return _pool(ops.roi_align, 5, input, rois, output, _upright(named)) if pool_mode == _AVERAGE else NotImplemented


def _roi_align_backward(grad: Tensor, rois: Tensor, *rest: Tensor, pool_mode: int, **named: Any) -> Any:
    if pool_mode != _AVERAGE:
        return NotImplemented
    return _pull_back(ops.roi_align_backward, 5, grad, rois, rest[-1], _upright(named))


def _roi_align_rotated(input: Tensor, rois: Tensor, output: Tensor, **named: Any) -> Any:
    return _pool(ops.roi_align_rotated, 6, input, rois, output, _rotated(named))


def _roi_align_rotated_backward(grad: Tensor, rois: Tensor, grad_input: Tensor, **named: Any) -> Any:
    return _pull_back(ops.roi_align_rotated_backward, 6, grad, rois, grad_input, _rotated(named))


_OURS: dict[str, dict[str, Any]] = {
    "nms": {"nms": _nms, "softnms": _soft_nms, "nms_rotated": _nms_rotated},
    "box_iou_rotated": {"box_iou_rotated": _box_iou_rotated},
    "roi_align": {"roi_align_forward": _roi_align, "roi_align_backward": _roi_align_backward},
    "roi_align_rotated": {
        "roi_align_rotated_forward": _roi_align_rotated,
        "roi_align_rotated_backward": _roi_align_rotated_backward,
    },
}


def _function(ours: Callable[..., Any], extension: ModuleType, name: str, *args: Any, **kwargs: Any) -> Any:
    """A trace, as for ONNX, stays free of detops."""
    result = NotImplemented if is_tracing() else ours(*args, **kwargs)
    return getattr(extension, name)(*args, **kwargs) if result is NotImplemented else result


class _Extension:
    """mmcv's extension, with some functions diverted."""

    def __init__(self, theirs: ModuleType, ours: dict[str, Callable[..., Any]]) -> None:
        self._theirs = theirs
        for name, function in ours.items():
            setattr(self, name, uncompiled(partial(_function, function, theirs, name)))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._theirs, name)


def install(changes: ExitStack) -> None:
    version = importlib.import_module("mmcv").__version__
    if not _KNOWN[0] <= tuple(map(int, re.findall(r"\d+", version)[:3])) < _KNOWN[1]:
        warnings.warn(f"detops knows mmcv 1.3.2 to 2.x, so it leaves mmcv {version} as it is", stacklevel=4)
        return
    for name, ours in _OURS.items():
        module: Any = importlib.import_module(f"mmcv.ops.{name}")
        changes.callback(setattr, module, "ext_module", module.ext_module)
        module.ext_module = _Extension(module.ext_module, ours)
