"""Loads the native libraries and tells torch what it needs to know about their operators.

The CPU library declares the operators and loads at import. The GPU library loads at the first call with GPU tensors,
after a check of the card, so a GPU wheel imports on any torch and a wrong wheel fails before it launches anything.
"""

import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor

from detops._machine import Card, build_info, wheel_problem

_FOLDER = Path(__file__).parent
_load_library: Callable[[str], None] = torch.ops.load_library
_load_library(str(_FOLDER / "_cpu.abi3.so"))

ops: Any = torch.ops.detops
_library = torch.library.Library("detops", "IMPL")  # type: ignore[no-untyped-call]
implement: Callable[..., None] = _library.impl
_loading = threading.Lock()

Result = TypeVar("Result")


def raise_if_out_of_memory(error: RuntimeError) -> None:
    """Give a full card the type of error that the stable ABI cannot throw."""
    if str(error).startswith("detops: out of memory"):
        raise torch.OutOfMemoryError(str(error)) from None


def call(operator: Callable[..., Result], *args: Any) -> Result:
    try:
        return operator(*args)
    except RuntimeError as error:
        raise_if_out_of_memory(error)
        raise


def _load_gpu_and_call(operator: Callable[..., Any], *args: Any) -> Any:
    """Stand in for every kind of tensor that has no kernel yet."""
    flat = [item for arg in args for item in (arg if isinstance(arg, list) else [arg])]
    tensors = [item for item in flat if isinstance(item, Tensor)]
    if any(tensor.layout != torch.strided or tensor.is_quantized or tensor.is_nested for tensor in tensors):
        raise NotImplementedError(f"{operator} needs dense tensors that are not quantized; convert them first")
    device = next(tensor.device for tensor in tensors if not tensor.is_cpu)
    if device.type != "cuda":
        raise NotImplementedError(f"detops runs on the CPU and on CUDA or ROCm cards, but got a tensor on {device}")
    if problem := wheel_problem(build_info(), Card.at(device.index)):
        raise RuntimeError(f"detops: {problem}")
    with _loading:
        _load_library(str(_FOLDER / "_gpu.abi3.so"))
    return operator(*args)


def dequantize_and_call(operator: Callable[..., Result], *args: Any) -> Result:
    return operator(*(arg.dequantize() if isinstance(arg, Tensor) and arg.is_quantized else arg for arg in args))


def _select(value: Any, axis: Any, index: int) -> Any:
    if isinstance(value, list) and isinstance(axis, list):
        return [_select(*pair, index) for pair in zip(value, axis, strict=True)]
    return value if axis is None else value.select(axis, index)


def _loop_over_batch(operator: Callable[..., Any], info: Any, axes: tuple[Any, ...], *args: Any) -> tuple[Any, Any]:
    results = [operator(*_select(list(args), list(axes), index)) for index in range(info.batch_size)]
    if isinstance(results[0], list):
        return [torch.stack(parts) for parts in zip(*results, strict=True)], [0] * len(results[0])
    return torch.stack(results), 0


def register_vmap_loop(operator: Any) -> None:
    """vmap loops over the batch by itself, but not for an operator that takes or gives a list of tensors."""
    torch.library.register_vmap(operator, partial(_loop_over_batch, operator), lib=_library)


def register_constant(operator: Any) -> None:
    """Say that an operator's floating results have no derivative, so that they never require a gradient."""
    implement(operator, torch.library.fallthrough_kernel, "Autograd")


def register(name: str, fake: Callable[..., Any], quantized: Callable[..., Any] | None = None) -> None:
    """Complete an operator and its twins.

    `fake` gives results of the right shape. `quantized` is given the operator and its arguments, if any is quantized.
    """
    for suffix in ("", "_no_grad", "_variants"):
        if not hasattr(ops, name + suffix):
            continue
        operator = getattr(ops, name + suffix).default
        implement(operator, partial(_load_gpu_and_call, operator), "CompositeExplicitAutograd")
        if suffix != "_variants":
            torch.library.register_fake(operator, fake, lib=_library)
        if quantized:
            handle = dequantize_and_call if suffix == "_variants" else quantized
            implement(operator, partial(handle, operator), "QuantizedCPU")
