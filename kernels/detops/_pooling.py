"""RoIAlign and crop-and-resize."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.fx import Proxy

from detops._arguments import Size, as_rows, fx_leaf, has_columns, may_be_empty, per_axis, with_image_column
from detops._autograd import LinearMap, call_linear, channels_last_format, is_channels_last, register_linear
from detops._library import dequantize_and_call, ops, register

_roi_align: Callable[..., Tensor] = ops.roi_align.default
_crop: Callable[..., Tensor] = ops.crop_and_resize.default


def fake_roi_align(input: Tensor, boxes: Tensor, size: Sequence[int], *_: Any) -> Tensor:
    return input.new_empty(boxes.shape[0], input.shape[1], *size)


def _fake_crop(image: Tensor, boxes: Tensor, box_ind: Tensor, size: Sequence[int], *_: Any) -> Tensor:
    return fake_roi_align(image, boxes, size)


def fake_gradient(grad: Tensor, boxes: Tensor, size: Sequence[int], channels_last: bool, *_: Any) -> Tensor:
    layout = channels_last_format(len(size)) if channels_last else torch.contiguous_format
    return torch.empty(size, dtype=grad.dtype, device=grad.device, memory_format=layout)


def _fake_crop_backward(grad: Tensor, boxes: Tensor, box_ind: Tensor, *rest: Any) -> Tensor:
    return fake_gradient(grad, boxes, *rest)


def _quantized_roi_align(operator: Callable[..., Tensor], input: Tensor, *args: Any) -> Tensor:
    pooled = dequantize_and_call(operator, input, *args)
    if not input.is_quantized:
        return pooled
    return torch.quantize_per_tensor(pooled, input.q_scale(), input.q_zero_point(), input.dtype)


def register_adjoints(name: str, box_tensors: int, options: int, linear: tuple[float, ...]) -> None:
    """Make an operator and its backward operator each the other's derivative.

    They take ``(map, *boxes, bins, *options, *linear)`` and ``(grad, *boxes, size, channels_last, *options)``.
    `linear` holds the values of the forward operator's further arguments that make it a linear map.
    """
    forward, backward = getattr(ops, name).default, getattr(ops, f"{name}_backward").default

    def of_forward(features: Tensor, bins: Any, *rest: Any) -> tuple[LinearMap, LinearMap]:
        shared = rest[:options]
        return (forward, (bins, *shared, *linear)), (backward, (features.shape, is_channels_last(features), *shared))

    def of_backward(grad: Tensor, size: Any, channels_last: bool, *shared: Any) -> tuple[LinearMap, LinearMap]:
        return (backward, (size, channels_last, *shared)), (forward, (grad.shape[2:], *shared, *linear))

    for direction, derivatives in ((name, of_forward), (f"{name}_backward", of_backward)):
        for twin in (direction, f"{direction}_no_grad"):
            if hasattr(ops, twin):
                register_linear(getattr(ops, twin).default, box_tensors, derivatives)


register("roi_align", fake_roi_align, _quantized_roi_align)
register("roi_align_backward", fake_gradient)
register_adjoints("roi_align", box_tensors=1, options=3, linear=())

register("crop_and_resize", _fake_crop)
register("crop_and_resize_backward", _fake_crop_backward)
register_adjoints("crop_and_resize", box_tensors=2, options=1, linear=(0.0,))


def roi_align(
    input: Tensor,
    boxes: Tensor | Sequence[Tensor],
    output_size: Size,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
) -> Tensor:
    """Average a grid of interpolated samples in each bin of each box, as ``torchvision.ops.roi_align`` does.

    A box that is not finite, or whose image does not exist, gives zeros. Only `input` gets a gradient,
    and it is the same on every run.

    Args:
        input: ``(N, C, H, W)`` or ``(N, C, D, H, W)``, of any floating type and strides, or quantized on the CPU.
        boxes: Rows of ``(image, x1, y1, x2, y2)`` or ``(image, x1, y1, z1, x2, y2, z2)``; or a list with a tensor
            for each image, without the first column. Their type need not be that of `input`.
        output_size: The bins along each axis of `input`, or one number for all.
        spatial_scale: Multiplies the boxes into pixels of `input`.
        sampling_ratio: Samples along each axis of a bin. If not positive, the bin's size rounded up.
        aligned: Put pixel centres at half-integer coordinates. If false, a box is at least one pixel wide.

    Returns:
        ``(K, C, *output_size)``, contiguous, of the type of `input`.
    """
    if isinstance(input, Proxy) or isinstance(boxes, Proxy):
        return fx_leaf(roi_align, input, boxes, output_size, spatial_scale, sampling_ratio, aligned)
    if not isinstance(boxes, Tensor):
        boxes = with_image_column(boxes, input)
    elif (rank := input.dim()) in (4, 5) and not has_columns(boxes, 2 * rank - 3):
        boxes = as_rows(boxes, 2 * rank - 3, input)
        if rank == 4 and boxes.size(1) != 5:  # torchvision raises this kind of error here
            raise AssertionError(f"boxes must have shape (K, 5) for a 2D input, but has shape {tuple(boxes.shape)}")
    return call_linear(_roi_align, input, boxes, per_axis(output_size, input), spatial_scale, sampling_ratio, aligned)


class RoIAlign(nn.Module):
    """:func:`roi_align` as a module."""

    def __init__(
        self, output_size: Size, spatial_scale: float = 1.0, sampling_ratio: int = -1, aligned: bool = False
    ) -> None:
        super().__init__()
        self.output_size = output_size
        self.spatial_scale = spatial_scale
        self.sampling_ratio = sampling_ratio
        self.aligned = aligned

    def forward(self, input: Tensor, rois: Tensor | Sequence[Tensor]) -> Tensor:
        return roi_align(input, rois, self.output_size, self.spatial_scale, self.sampling_ratio, self.aligned)

    def extra_repr(self) -> str:
        names = "output_size", "spatial_scale", "sampling_ratio", "aligned"
        return ", ".join(f"{name}={getattr(self, name)}" for name in names)


def crop_and_resize(
    image: Tensor,
    boxes: Tensor,
    box_ind: Tensor,
    crop_size: Size,
    *,
    sampling: Literal["centers", "corners"] = "centers",
    extrapolation_value: float = 0.0,
) -> Tensor:
    """Resample each box to a fixed size, with one interpolated sample for each cell.

    A box that is not finite, or whose image does not exist, gives zeros. Only `image` gets a gradient,
    and it is the same on every run.

    Args:
        image: ``(N, C, H, W)`` or ``(N, C, H, W, Z)``, of any floating type and strides.
        boxes: Rows of ``(y1, x1, y2, x2)`` or ``(y1, x1, y2, x2, z1, z2)``, where 0 and 1 are the image's edges.
            A reversed box gives a mirrored crop.
        box_ind: ``(K,)`` integers, the image of each box.
        crop_size: The cells along each axis of `image`, or one number for all.
        sampling: ``"centers"`` samples the centre of each cell and clamps to the image, as the Medical Detection
            Toolkit does on a GPU. ``"corners"`` puts the first and last samples on the box's corners,
            as TensorFlow does.
        extrapolation_value: What ``"corners"`` gives outside the image.

    Returns:
        ``(K, C, *crop_size)``, contiguous, of the type of `image`.
    """
    if sampling not in ("centers", "corners"):
        raise ValueError(f"sampling must be 'centers' or 'corners', not {sampling!r}")
    if isinstance(image, Proxy) or isinstance(boxes, Proxy) or isinstance(box_ind, Proxy):
        return fx_leaf(
            crop_and_resize,
            image,
            boxes,
            box_ind,
            crop_size,
            sampling=sampling,
            extrapolation_value=extrapolation_value,
        )
    if may_be_empty(box_ind):
        boxes = as_rows(boxes, 2 * (image.dim() - 2), image) if image.dim() in (4, 5) else boxes
        is_usual = box_ind.dim() == 1 and not box_ind.is_floating_point() and box_ind.device == image.device
        if not is_usual and box_ind.numel() == 0:
            box_ind = box_ind.flatten().to(image.device, torch.int32)
    return call_linear(
        _crop, image, boxes, box_ind, per_axis(crop_size, image), sampling == "corners", extrapolation_value
    )
