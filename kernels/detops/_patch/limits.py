"""Which calls detops can serve. The patched library gets the rest, so a bad argument raises its own error."""

import logging
from collections.abc import Callable, Sequence
from functools import cache
from numbers import Integral
from typing import Any

import torch
from torch import Tensor

from detops._arguments import has_columns
from detops._machine import Card, build_info, wheel_problem

_FLOATS = {torch.float32, torch.float64, torch.float16, torch.bfloat16}
_POOLED = _FLOATS | {torch.quint8, torch.qint8, torch.qint32}
_REALS = _POOLED | {torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8, torch.bool}
_COUNTS: Any = (int, Integral, Tensor, torch.SymInt)
_MAX_SAMPLING_RATIO = 2**20
_MAX_ROTATED_RATIO = 2**10
_MAX_SIDE = 2**24

uncompiled: Callable[[Callable[..., Any]], Callable[..., Any]] = torch.compiler.disable
"""torch.compile steps out of its graph for such a function, as it does for an extension's."""


@cache
def _check_card(index: int) -> bool:
    if problem := wheel_problem(build_info(), Card.at(index)):
        logging.getLogger("detops").warning("detops leaves cuda:%d to the library's own kernels: %s", index, problem)
    return not problem


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _runs_on_card(index: int) -> bool:
    return _check_card(index)


def _is_dense(value: Any, dtypes: set[torch.dtype]) -> bool:
    return isinstance(value, Tensor) and value.dtype in dtypes and value.layout == torch.strided and not value.is_nested


def has_kernels(tensor: Tensor) -> bool:
    return tensor.is_cpu or (tensor.is_cuda and not tensor.is_quantized and _runs_on_card(tensor.device.index))


def _is_one_for_each(values: Tensor, boxes: Tensor) -> bool:
    return values.dim() == 1 and values.size(0) == boxes.size(0)


def serves_nms(boxes: Any, scores: Any, columns: int = 4) -> bool:
    return (
        _is_dense(boxes, _REALS)
        and _is_dense(scores, _REALS)
        and has_columns(boxes, columns)
        and _is_one_for_each(scores, boxes)
        and scores.device == boxes.device
        and has_kernels(boxes)
    )


def serves_ids(idxs: Any, boxes: Tensor) -> bool:
    return _is_dense(idxs, _REALS) and _is_one_for_each(idxs, boxes)


def _serves_regions(boxes: Any, input: Tensor) -> bool:
    if isinstance(boxes, (list, tuple)):
        return all(_is_dense(rows, _REALS) and has_columns(rows, 4) and rows.device == input.device for rows in boxes)
    return _is_dense(boxes, _POOLED) and has_columns(boxes, 5) and boxes.device == input.device


def serves_sizes(sides: Sequence[int], bins: Sequence[Any], sampling_ratio: Any) -> bool:
    return (
        len(bins) == 2
        and all(isinstance(count, _COUNTS) and count > 0 for count in bins)
        and all(side <= _MAX_SIDE for side in sides)
        and not (isinstance(sampling_ratio, int) and sampling_ratio > _MAX_SAMPLING_RATIO)
    )


def serves_maps(input: Any, boxes: Any) -> bool:
    return _is_dense(input, _POOLED) and input.dim() == 4 and _serves_regions(boxes, input) and has_kernels(input)


# mmcv and detectron2 take only arguments of one floating type.


def _are_alike(first: Any, rows: Any, columns: int) -> bool:
    return (
        _is_dense(first, _FLOATS)
        and _is_dense(rows, {first.dtype})
        and has_columns(rows, columns)
        and rows.device == first.device
        and has_kernels(first)
    )


def serves_rotated_nms(boxes: Any, scores: Any) -> bool:
    return serves_nms(boxes, scores, 5) and boxes.dtype in _FLOATS


def serves_overlaps(a: Any, b: Any) -> bool:
    return _are_alike(a, b, 5) and a.dtype == torch.float32 and has_columns(a, 5)


def _serves_bins(size: Sequence[int], columns: int, bins: Sequence[int], ratio: Any) -> bool:
    most = _MAX_ROTATED_RATIO if columns == 6 else _MAX_SAMPLING_RATIO
    return len(size) == 4 and isinstance(ratio, Integral) and int(ratio) <= most and serves_sizes(size[2:], bins, ratio)


def serves_pooling(input: Any, rois: Any, columns: int, bins: Sequence[int], ratio: Any) -> bool:
    return _are_alike(input, rois, columns) and _serves_bins(input.shape, columns, bins, ratio)


def serves_gradient(grad: Any, rois: Any, columns: int, size: Sequence[int], bins: Sequence[int], ratio: Any) -> bool:
    return (
        _are_alike(grad, rois, columns)
        and _serves_bins(size, columns, bins, ratio)
        and grad.shape == (len(rois), size[1], *bins)
    )
