"""Loads the native libraries and tells torch what it needs to know about their operators.

The CPU library declares the operators and loads at import. The GPU library loads at the first call with GPU tensors,
after a check of the card, so a GPU wheel imports on any torch and a wrong wheel fails before it launches anything.
"""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from detops._machine import Card, build_info, wheel_problem

_FOLDER = Path(__file__).parent
_load_library: Callable[[str], None] = torch.ops.load_library
_load_library(str(_FOLDER / "_cpu.abi3.so"))

ops: Any = torch.ops.detops
_library = torch.library.Library("detops", "IMPL")  # type: ignore[no-untyped-call]
_implement: Callable[..., None] = _library.impl
_loading = threading.Lock()


def _load_gpu_and_call(operator: Callable[..., Any], *args: Any) -> Any:
    """Stand in for every kind of tensor that has no kernel yet."""
    tensors = [arg for arg in args if isinstance(arg, Tensor)]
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


def _dequantize_and_call(operator: Callable[..., Any], *args: Any) -> Any:
    return operator(*(arg.dequantize() if isinstance(arg, Tensor) and arg.is_quantized else arg for arg in args))


def _quantized_roi_align(input: Tensor, *args: Any) -> Tensor:
    pooled = _dequantize_and_call(ops.roi_align_no_grad.default, input, *args)
    if not input.is_quantized:
        return pooled  # type: ignore[no-any-return]
    return torch.quantize_per_tensor(pooled, input.q_scale(), input.q_zero_point(), input.dtype)


def _fake_kept(boxes: Tensor, *_: Any) -> Tensor:
    return boxes.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=torch.int64)


def _fake_padded(
    boxes: Tensor, scores: Tensor, idxs: Tensor | None, threshold: float, offset: int, max_output: int, *_: Any
) -> tuple[Tensor, Tensor]:
    images = boxes.shape[0]
    return boxes.new_empty(images, max_output, dtype=torch.int64), boxes.new_empty(images, dtype=torch.int64)


def _fake_roi_align(input: Tensor, boxes: Tensor, size: Sequence[int], *_: Any) -> Tensor:
    return input.new_empty(boxes.shape[0], input.shape[1], *size)


def _fake_crop(image: Tensor, boxes: Tensor, box_ind: Tensor, size: Sequence[int], *_: Any) -> Tensor:
    return _fake_roi_align(image, boxes, size)


def _fake_roi_align_backward(grad: Tensor, boxes: Tensor, size: Sequence[int], channels_last: bool, *_: Any) -> Tensor:
    layout = _channels_last_format(len(size)) if channels_last else torch.contiguous_format
    return torch.empty(size, dtype=grad.dtype, device=grad.device, memory_format=layout)


def _fake_crop_backward(grad: Tensor, boxes: Tensor, box_ind: Tensor, *rest: Any) -> Tensor:
    return _fake_roi_align_backward(grad, boxes, *rest)


def _channels_last_format(rank: int) -> torch.memory_format:
    return torch.channels_last if rank == 4 else torch.channels_last_3d


def _register_adjoints(name: str, box_tensors: int, options: int, linear: tuple[float, ...]) -> None:
    """Make an operator and its backward operator each the other's derivative.

    They take ``(map, *boxes, bins, *options, *linear)`` and ``(grad, *boxes, size, channels_last, *options)``.
    `linear` holds the values of the forward operator's further arguments that make it a linear map.
    """
    forward, backward, last_backward = (
        getattr(ops, name + end).default for end in ("", "_backward", "_backward_no_grad")
    )
    size_at = 1 + box_tensors

    def save(ctx: Any, inputs: tuple[Any, ...], options_at: int) -> None:
        ctx.save_for_backward(*inputs[1:size_at])
        ctx.shape, ctx.options = inputs[0].shape, inputs[options_at : options_at + options]

    def save_forward(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        save(ctx, inputs, size_at + 1)
        layout = _channels_last_format(inputs[0].dim())
        ctx.channels_last = not inputs[0].is_contiguous() and inputs[0].is_contiguous(memory_format=layout)

    def save_backward(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        save(ctx, inputs, size_at + 2)

    def only_first(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return grad, *[None] * (len(ctx.needs_input_grad) - 1)

    def derive_forward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        if not ctx.needs_input_grad[0]:
            return (None,) * len(ctx.needs_input_grad)
        operator = backward if torch.is_grad_enabled() else last_backward
        return only_first(ctx, operator(grad, *ctx.saved_tensors, ctx.shape, ctx.channels_last, *ctx.options))

    def derive_backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return only_first(ctx, forward(grad, *ctx.saved_tensors, ctx.shape[2:], *ctx.options, *linear))

    torch.library.register_autograd(forward, derive_forward, setup_context=save_forward, lib=_library)
    torch.library.register_autograd(backward, derive_backward, setup_context=save_backward, lib=_library)


def _register() -> None:
    fakes: dict[str, Callable[..., Any]] = {
        "nms": _fake_kept,
        "toolkit_nms": _fake_kept,
        "padded_nms": _fake_padded,
        "roi_align": _fake_roi_align,
        "crop_and_resize": _fake_crop,
        "roi_align_backward": _fake_roi_align_backward,
        "crop_and_resize_backward": _fake_crop_backward,
    }
    for name, fake in fakes.items():
        for suffix in ("", "_no_grad", "_variants"):
            if not hasattr(ops, name + suffix):
                continue
            operator = getattr(ops, name + suffix).default
            _implement(operator, partial(_load_gpu_and_call, operator), "CompositeExplicitAutograd")
            if suffix != "_variants":
                torch.library.register_fake(operator, fake, lib=_library)

    for operator in (
        ops.nms.default,
        ops.nms_variants.default,
        ops.padded_nms.default,
        ops.padded_nms_variants.default,
    ):
        _implement(operator, partial(_dequantize_and_call, operator), "QuantizedCPU")
    _implement(ops.roi_align_no_grad.default, _quantized_roi_align, "QuantizedCPU")
    _register_adjoints("roi_align", box_tensors=1, options=3, linear=())
    _register_adjoints("crop_and_resize", box_tensors=2, options=1, linear=(0.0,))


_register()
