"""Meanings from before broadcasting, when tensors needed only the same number of elements."""

from typing import Any

import torch

from old_stack.arithmetic import call_with, operands
from old_stack.guards import Function


def differs_only_in_shape(first: Any, other: Any) -> bool:
    """What has no dimensions was one of Python's numbers."""
    if not (isinstance(first, torch.Tensor) and isinstance(other, torch.Tensor) and first.ndim and other.ndim):
        return False
    return first.shape != other.shape and first.numel() == other.numel()


def paired(today: Function, *args: Any, **kwargs: Any) -> Any:
    def fitted(value: Any) -> Any:
        return value.reshape(args[0].shape) if args and differs_only_in_shape(args[0], value) else value

    return call_with(fitted, today, args, kwargs)


def paired_unless_broadcast(today: Any, *args: Any, **kwargs: Any) -> Any:
    """A tensor that is written to could not grow, and masked_fill wrote to a copy."""
    may_grow = not today.in_place and today.name != "masked_fill"
    for other in operands(args, kwargs)[1:]:
        if args and differs_only_in_shape(args[0], other):
            sizes = zip(reversed(args[0].shape), reversed(other.shape), strict=False)
            if not (may_grow and all(a == b or 1 in (a, b) for a, b in sizes)):
                return paired(today, *args, **kwargs)
    return today(*args, **kwargs)


def mask_of_any_shape(today: Function, tensor: Any, index: Any, value: Any) -> Any:
    is_mask = differs_only_in_shape(tensor, index) and index.dtype in (torch.bool, torch.uint8)
    if is_mask and index.shape != tensor.shape[: index.ndim]:
        index = index.reshape(tensor.shape)
    return today(tensor, index, value)
