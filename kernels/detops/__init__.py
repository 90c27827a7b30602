"""2D and 3D NMS, RoIAlign and crop-and-resize for PyTorch, with the same results on every device."""

from detops._machine import BuildInfo, build_info
from detops._nms import batched_nms, nms, padded_nms
from detops._patch import Patch, patch_torchvision
from detops._pooling import RoIAlign, crop_and_resize, roi_align
from detops._variants import Variant, explain, force_variant

__all__ = [
    "BuildInfo",
    "Patch",
    "RoIAlign",
    "Variant",
    "batched_nms",
    "build_info",
    "crop_and_resize",
    "explain",
    "force_variant",
    "nms",
    "padded_nms",
    "patch_torchvision",
    "roi_align",
]
