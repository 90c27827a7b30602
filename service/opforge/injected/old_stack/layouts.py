"""Meanings that put a result in order in memory, where old kernels look for it."""

from typing import Any

import torch

from old_stack.guards import Function


def is_scattered(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.layout is torch.strided and not value.is_contiguous()


def in_order(tensor: Any) -> Any:
    """A leaf stays one, or it would get no gradient."""
    if tensor.requires_grad and tensor.is_leaf:
        return tensor.detach().contiguous().requires_grad_()
    return tensor.contiguous()


def contiguous_copy(today: Function, *args: Any, **kwargs: Any) -> Any:
    """A result that is the first argument or `out` is no copy."""
    result = today(*args, **kwargs)
    if not is_scattered(result[0] if isinstance(result, tuple) else result):
        return result
    if (args and result is args[0]) or result is kwargs.get("input") or kwargs.keys() & {"memory_format", "out"}:
        return result
    return type(result)([*map(in_order, result)]) if isinstance(result, tuple) else in_order(result)


def contiguous_unless_shared(today: Function, *args: Any, **kwargs: Any) -> Any:
    """What is written to a tensor that lies in an array's memory must reach the array."""
    result = today(*args, **kwargs)
    if not is_scattered(result) or any(map(result.is_set_to, filter(torch.is_tensor, (*args, *kwargs.values())))):
        return result
    return in_order(result) if result.untyped_storage().resizable() else result


def contiguous_unless_channels_last(today: Function, *args: Any, **kwargs: Any) -> Any:
    if args and is_scattered(args[0]) and args[0].is_contiguous(memory_format=torch.channels_last):
        return today(*args, **kwargs)
    return contiguous_copy(today, *args, **kwargs)


def contiguous_if_tensors(today: Function, *args: Any, **kwargs: Any) -> Any:
    return contiguous_copy(today, *args, **kwargs) if all(map(torch.is_tensor, args)) else today(*args, **kwargs)


def contiguous_if_mixed(today: Function, *args: Any, **kwargs: Any) -> Any:
    result = today(*args, **kwargs)
    if is_scattered(result) and "out" not in kwargs:
        whole = (each for each in args if isinstance(each, torch.Tensor) and each.shape == result.shape)
        return result if all(map(is_scattered, whole)) else result.contiguous()
    return result
