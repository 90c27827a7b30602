"""Meanings of the calls that cut a tensor into pieces, to which autograd no longer lets anyone write."""

import itertools
from typing import Any

import torch

from old_stack.guards import Function


def rows_as_slices(today: Function, tensor: Any) -> Any:
    """A slice's gradient is as large as what it was cut from. Halving first keeps the sum from being quadratic."""
    if not tensor.ndim:
        return today(tensor)
    count = len(tensor)
    if count > 8 and tensor.requires_grad and torch.is_grad_enabled() and tensor.layout == torch.strided:
        return itertools.chain(*[rows_as_slices(today, half) for half in (tensor[: count // 2], tensor[count // 2 :])])
    return (tensor.select(0, row) for row in range(count))


def pieces_of_their_own(today: Function, *args: Any, **kwargs: Any) -> Any:
    """They shared the tensor's memory, but not its history. A write to the tensor itself made the backward raise."""
    pieces = today(*args, **kwargs)
    is_transformed = torch._C._get_tracing_state() or torch._C._are_functorch_transforms_active()
    if is_transformed or not (pieces and type(pieces[0]) is torch.Tensor and pieces[0].grad_fn):
        return pieces
    given: Any = dict(zip(("input", "sizes", "dim"), args, strict=False)) | kwargs
    whole, dim = given.get("input", given.get("tensor")), given.get("dim", 0)
    pieces = whole.unsafe_split_with_sizes([piece.shape[dim] for piece in pieces], dim)
    counter, version = whole.detach(), whole._version
    counter.data = whole.new_empty(0)  # it counts the tensor's changes, and keeps none of its memory

    def refuse_if_changed(_: object) -> None:
        if counter._version != version:
            raise RuntimeError("A tensor was changed in place after chunk or split, so its pieces have no gradient.")

    pieces[0].grad_fn.register_prehook(refuse_if_changed)
    return pieces
