"""Derivatives of operators that are linear in their first argument: reverse, forward, of any order, in torch.func.

They sit in the dispatcher, so a graph that names an operator has them however it was captured.
``torch.library.register_autograd`` would not do: it gives a forward derivative of zero, and refuses torch.func.
"""

from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Any, cast

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction

from detops._library import call, implement, raise_if_out_of_memory

_C: Any = torch._C
_requires_grad = attrgetter("requires_grad")
_functorch: Any = torch._functorch

Operator = Callable[..., Any]
LinearMap = tuple[Operator, tuple[Any, ...]]
"""``operator(x, *constants, *options)``, as the operator and its options. `x` is a tensor or a list of them."""
Derivatives = Callable[..., tuple[LinearMap, LinearMap]]
"""From a call's `x` and options to its linear map and the adjoint of that."""

_derivatives: dict[Operator, tuple[Derivatives, int]] = {}


def channels_last_format(rank: int) -> torch.memory_format:
    return torch.channels_last if rank == 4 else torch.channels_last_3d


def is_channels_last(features: Tensor) -> bool:
    """Say how to lay out the gradient."""
    if _C._are_functorch_transforms_active() or features.is_contiguous():  # vmap cannot tell
        return False
    return features.dim() in (4, 5) and features.is_contiguous(memory_format=channels_last_format(features.dim()))


def call_below_autograd(operator: Any, *args: Any) -> Tensor:
    """Go straight to the operator's native entry: on a small input, each Python frame is 1% of a call's time."""
    try:
        with _C._AutoDispatchBelowAutograd():
            result: Tensor = operator._op(*args)
    except RuntimeError as error:
        raise_if_out_of_memory(error)
        raise
    return result


def _redispatch_below_autograd(operator: Any, keyset: Any, *args: Any) -> Any:
    with _C._AutoDispatchBelowAutograd():
        return call(operator.redispatch, keyset & _C._after_autograd_keyset, *args)


def is_transformed() -> bool:
    """Say whether a derivative may be wanted of a tensor that does not require a gradient."""
    return bool(forward_ad._current_level >= 0 or _C._are_functorch_transforms_active())


def call_linear(operator: Operator, x: Tensor | list[Tensor], boxes: Tensor, *rest: Any) -> Tensor:
    """Call an operator. An ordinary call skips the dispatcher's detour into Python, which costs more than a launch.

    A tracer sees the same operator with or without gradients, so its graph can be trained later.
    """
    if torch.compiler.is_compiling() or is_transformed():
        return cast(Tensor, call(operator, x, boxes, *rest))
    if type(x) is Tensor:
        is_plain, wants_gradient = type(boxes) is Tensor, x.requires_grad
    else:
        is_plain = type(boxes) is Tensor and isinstance(x, list) and set(map(type, x)) <= {Tensor}
        wants_gradient = is_plain and any(map(_requires_grad, x))
    if is_plain and not ((wants_gradient or boxes.requires_grad) and torch.is_grad_enabled()):
        return call_below_autograd(operator, x, boxes, *rest)
    if not is_plain or _C._is_tracing() or _C._is_torch_function_mode_enabled():
        return cast(Tensor, call(operator, x, boxes, *rest))
    pooled: Tensor = _record(_apply, operator, partial(call_below_autograd, operator, x, boxes, *rest), x, boxes, *rest)
    return pooled


class LinearAtOneLevel(_SingleLevelFunction):
    """By the time a call reaches the dispatcher, torch.func has picked the one transform that it is for.

    Its tensors are those of `x`, and then the constants. `listed` is the length of `x`, or 0 if it is no list.
    """

    @staticmethod
    def forward(
        ctx: Any, this_call: tuple[Callable[[], Any], tuple[LinearMap, LinearMap], int], *tensors: Tensor
    ) -> Any:
        run, ctx.maps, ctx.listed = this_call
        constants = tensors[ctx.listed or 1 :]
        ctx.save_for_backward(*constants)
        ctx.save_for_forward(*constants)
        result = run()
        ctx.gave_list = isinstance(result, list)
        return tuple(result) if ctx.gave_list else result

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        wanted, constants, (operator, options) = ctx.needs_input_grad, ctx.saved_tensors, ctx.maps[1]
        if True not in wanted[1 : -len(constants)]:
            return (None,) * len(wanted)
        pulled = call_linear(operator, list(grads) if ctx.gave_list else grads[0], *constants, *options)
        return None, *(pulled if ctx.listed else (pulled,)), *(None,) * len(constants)

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor) -> Any:
        operator, options = ctx.maps[0]
        x = list(tangents[1 : 1 + ctx.listed]) if ctx.listed else tangents[1]
        pushed = call(operator, x, *ctx.saved_tensors, *options)
        return tuple(pushed) if ctx.gave_list else pushed


class Linear(LinearAtOneLevel, torch.autograd.Function):
    """The same, outside torch.func."""


_apply: Operator = cast(Any, super(_SingleLevelFunction, Linear)).apply  # without its checks for torch.func


def _record(apply: Operator, operator: Operator, run: Callable[[], Any], x: Any, *rest: Any) -> Any:
    """Run a call, and give its result a place in the graph."""
    derivatives, constants = _derivatives[operator]
    maps = derivatives(x, *rest[constants:])
    if isinstance(x, list):
        return apply((run, maps, len(x)), *x, *rest[:constants])
    result = apply((run, maps, 0), x, *rest[:constants])
    return list(result) if isinstance(result, tuple) else result


def _differentiate(operator: Any, keyset: Any, *args: Any) -> Any:
    """The autograd kernel."""
    run = partial(_redispatch_below_autograd, operator, keyset, *args)
    if not _C._are_functorch_transforms_active():
        return _record(Linear.apply, operator, run, *args)
    run = partial(_with_modes, torch.is_grad_enabled(), _C._is_fwd_grad_enabled(), run)
    with _functorch.utils.enable_single_level_autograd_function():
        return _record(cast(Any, LinearAtOneLevel).apply, operator, run, *args)


def _with_modes(reverse: bool, forward: bool, run: Callable[[], Tensor]) -> Tensor:
    """A Function turns differentiation off while it runs, but the transforms further out still need it."""
    with torch.set_grad_enabled(reverse), forward_ad._set_fwd_grad_enabled(forward):
        return run()


def register_linear(operator: Operator, constants: int, derivatives: Derivatives) -> None:
    """Give an operator its derivatives. So many tensors after the first argument count as constants."""
    _derivatives[operator] = derivatives, constants
    implement(operator, partial(_differentiate, operator), "Autograd", with_keyset=True)
