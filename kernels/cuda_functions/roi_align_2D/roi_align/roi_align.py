"""Crops by ``(x1, y1, x2, y2)`` in pixels. Like the original on a GPU, it shifts by half a pixel twice."""

from cuda_functions.roi_align_2D.roi_align.crop_and_resize import CropAndResize, CropAndResizeFunction
from detops.compat._crops import PixelCrop

__all__ = ["CropAndResize", "CropAndResizeFunction", "RoIAlign"]


class RoIAlign(PixelCrop):
    sampling = "centers"
