"""RoIAlign and crop-and-resize."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, cast

import torch
from torch import Tensor, nn
from torch.fx import Proxy

from detops._library import ops

Size = int | Sequence[int]

_roi_align: Callable[..., Tensor] = ops.roi_align.default
_roi_align_no_grad: Callable[..., Tensor] = ops.roi_align_no_grad.default
_crop: Callable[..., Tensor] = ops.crop_and_resize.default
_crop_no_grad: Callable[..., Tensor] = ops.crop_and_resize_no_grad.default


def _needs_autograd(features: Tensor, boxes: Tensor) -> bool:
    """Say whether this call does, or a later run of the graph that it is traced into may."""
    return (
        (features.requires_grad or boxes.requires_grad) and torch.is_grad_enabled()
    ) or torch.compiler.is_compiling()


def _per_axis(size: Size, features: Tensor) -> Sequence[int]:
    return size if isinstance(size, (tuple, list)) else (size,) * (features.dim() - 2)  # type: ignore[return-value]


def _fx_leaf(function: Callable[..., Tensor], *args: Any, **kwargs: Any) -> Tensor:
    """Record the whole call as one node, since torch.fx cannot trace the branches inside it."""
    return cast(Tensor, Proxy.__torch_function__(function, (), args, kwargs))


def _with_image_column(boxes: Sequence[Tensor], features: Tensor) -> Tensor:
    columns = 2 * (features.dim() - 2)
    if not isinstance(boxes, (list, tuple)) or any(rows.dim() != 2 or rows.size(1) != columns for rows in boxes):
        raise AssertionError(
            f"boxes must be a Tensor[K, {columns + 1}], or a list with a Tensor[L, {columns}] an image"
        )
    if not boxes:
        return features.new_empty(0, columns + 1)
    # At least float32: bfloat16 cannot count past 256 images.
    dtype = torch.promote_types(boxes[0].dtype, torch.float32)
    images = torch.cat([rows.new_full((rows.size(0), 1), image, dtype=dtype) for image, rows in enumerate(boxes)])
    return torch.cat([images, torch.cat(boxes)], dim=1)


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
        input: ``(N, C, H, W)`` or ``(N, C, D, H, W)``, of any floating type and strides.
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
        return _fx_leaf(roi_align, input, boxes, output_size, spatial_scale, sampling_ratio, aligned)
    if not isinstance(boxes, Tensor):
        boxes = _with_image_column(boxes, input)
    elif input.dim() == 4 and boxes.size(1) != 5:  # torchvision raises this kind of error here
        raise AssertionError(f"boxes must have shape (K, 5) for a 2D input, but has shape {tuple(boxes.shape)}")
    operator = _roi_align if _needs_autograd(input, boxes) else _roi_align_no_grad
    return operator(input, boxes, _per_axis(output_size, input), spatial_scale, sampling_ratio, aligned)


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
    if isinstance(image, Proxy) or isinstance(boxes, Proxy):
        return _fx_leaf(
            crop_and_resize,
            image,
            boxes,
            box_ind,
            crop_size,
            sampling=sampling,
            extrapolation_value=extrapolation_value,
        )
    operator = _crop if _needs_autograd(image, boxes) else _crop_no_grad
    return operator(image, boxes, box_ind, _per_axis(crop_size, image), sampling == "corners", extrapolation_value)
