"""The operators of 2D and 3D object detectors for PyTorch, with the same results on every device."""

from detops._accelerate import Stage, accelerate, stages, undo_accelerate
from detops._machine import BuildInfo, build_info
from detops._masks import paste_masks
from detops._matching import match_boxes
from detops._nms import batched_nms, multiclass_nms, nms, padded_nms, soft_nms
from detops._patch import Patch, patch_detectron2, patch_mmcv, patch_torchvision
from detops._pooling import RoIAlign, crop_and_resize, roi_align
from detops._pyramid import MultiScaleRoIAlign, multiscale_roi_align
from detops._rotated import box_iou_rotated, nms_rotated, roi_align_rotated
from detops._variants import Variant, explain, force_variant

__all__ = [
    "BuildInfo",
    "MultiScaleRoIAlign",
    "Patch",
    "RoIAlign",
    "Stage",
    "Variant",
    "accelerate",
    "batched_nms",
    "box_iou_rotated",
    "build_info",
    "crop_and_resize",
    "explain",
    "force_variant",
    "match_boxes",
    "multiclass_nms",
    "multiscale_roi_align",
    "nms",
    "nms_rotated",
    "padded_nms",
    "paste_masks",
    "patch_detectron2",
    "patch_mmcv",
    "patch_torchvision",
    "roi_align",
    "roi_align_rotated",
    "soft_nms",
    "stages",
    "undo_accelerate",
]
