"""The stages that all detectors have: the transform, which also finishes the detections, and the anchors."""

from array import array
from collections.abc import Sequence
from functools import lru_cache
from numbers import Real
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.models.detection import transform
from torchvision.models.detection.anchor_utils import AnchorGenerator

from detops._accelerate.boxes import constant, stream_of
from detops._accelerate.steps import Accelerated, Skips, within
from detops._masks import paste_masks

Instances = dict[str, Tensor]

_RESIZING = within("models.detection.transform", "resize_boxes", "resize_keypoints")
_PASTING = within("models.detection.transform", "paste_masks_in_image")
_PASTING += within("models.detection.roi_heads", "expand_masks", "expand_boxes", "paste_mask_in_image")


def _rescale(instances: Instances, old: Sequence[int], new: Sequence[int]) -> None:
    y, x = array("f", [new[0] / old[0], new[1] / old[1]])  # torchvision divides in float32
    boxes = instances["boxes"]
    instances["boxes"] = boxes * constant((x, y, x, y), boxes, None if boxes.is_floating_point() else torch.float32)
    if "keypoints" in instances:
        points = instances["keypoints"] = instances["keypoints"].clone()
        points[..., :2] *= constant((x, y), points, None if points.is_floating_point() else torch.float32)


def _paste(masks: Tensor, boxes: Tensor, size: Sequence[int]) -> Tensor:
    if not len(masks):
        return masks.new_empty(0, 1, *size)
    if masks.is_cuda and torch.is_autocast_enabled("cuda"):  # which resizes in float32
        masks = masks.to(torch.promote_types(masks.dtype, torch.float32))
    return paste_masks(masks[:, :1], boxes, size)


def _are_numbers(values: object) -> bool:
    """Only those can be cached: a tensor or an array may be changed in place."""
    return isinstance(values, (list, tuple)) and all(isinstance(value, Real) for value in values)


class AcceleratedTransform(Accelerated, transform.GeneralizedRCNNTransform):  # type: ignore[misc]
    steps: ClassVar = {
        "normalising": Skips(("normalize",)),
        "resizing": Skips(("resize",), _RESIZING + within("models.detection.transform", "_resize_image_and_masks")),
        "finishing": Skips(("postprocess",), _RESIZING + _PASTING),
    }

    def normalize(self, image: Tensor) -> Any:
        are_numbers = _are_numbers(self.image_mean) and _are_numbers(self.image_std)
        if not (are_numbers and image.is_floating_point() and self._serves("normalising", image)):
            return super().normalize(image)
        mean, std = (constant(tuple(((value,),) for value in own), image) for own in (self.image_mean, self.image_std))
        return (image - mean) / std

    def resize(self, image: Tensor, target: Instances | None = None) -> Any:
        if target is None or not self.training or self._skip_resize or not self._serves("resizing", image):
            return super().resize(image, target)
        size = self.torch_choice(self.min_size)
        masks = target.get("masks")
        if masks is not None and masks.dtype == torch.uint8 and masks.shape[1:] == image.shape[1:]:
            # Taking the nearest pixel needs no copy of the masks in float32.
            resized, _ = transform._resize_image_and_masks(image, size, self.max_size, None, self.fixed_size)
            target["masks"] = functional.interpolate(masks.unsqueeze(1), resized.shape[1:]).squeeze(1)
        else:
            resized, _ = transform._resize_image_and_masks(image, size, self.max_size, target, self.fixed_size)
        _rescale(target, image.shape[-2:], resized.shape[-2:])
        return resized, target

    def postprocess(
        self, result: list[Instances], image_shapes: list[tuple[int, int]], original_image_sizes: list[tuple[int, int]]
    ) -> Any:
        if self.training or not result or not self._serves("finishing", result[0]["boxes"]):
            return super().postprocess(result, image_shapes, original_image_sizes)
        for found, shape, original in zip(result, image_shapes, original_image_sizes, strict=False):
            _rescale(found, shape, original)
            if "masks" in found:
                found["masks"] = _paste(found["masks"], found["boxes"], original)
        return result


@lru_cache(maxsize=4)
def _lattice(
    image: torch.Size, grids: tuple[tuple[torch.Size, int], ...], device: torch.device, stream: int | None
) -> tuple[Tensor, Tensor]:
    """Return each anchor's shift, and which cell anchor it is."""
    shifts, kinds, first = [], [], 0
    for (height, width), count in grids:
        y = torch.arange(height, dtype=torch.int32, device=device).view(-1, 1, 1) * (image[0] // height)
        x = torch.arange(width, dtype=torch.int32, device=device).view(1, -1, 1) * (image[1] // width)
        kind = torch.arange(first, first + count, dtype=torch.int32, device=device)
        y, x, kind = (values.expand(height, width, count) for values in (y, x, kind))
        shifts.append(torch.stack([x, y, x, y], dim=3).view(-1, 4))
        kinds.append(kind.flatten())
        first += count
    return torch.cat(shifts), torch.cat(kinds)


class AcceleratedAnchorGenerator(Accelerated, AnchorGenerator):  # type: ignore[misc]
    steps: ClassVar = {"anchors": Skips(("forward", "grid_anchors"))}

    def forward(self, image_list: Any, feature_maps: list[Tensor]) -> Any:
        first = feature_maps[0]
        if len(feature_maps) != len(self.cell_anchors) or not self._serves("anchors", first):
            return super().forward(image_list, feature_maps)
        self.set_cell_anchors(first.dtype, first.device)
        grids = tuple(
            (level.shape[-2:], len(cell)) for level, cell in zip(feature_maps, self.cell_anchors, strict=True)
        )
        shifts, kinds = _lattice(image_list.tensors.shape[-2:], grids, first.device, stream_of(first))
        cells = torch.cat(self.cell_anchors).index_select(0, kinds)
        return [shifts + cells for _ in image_list.image_sizes]
