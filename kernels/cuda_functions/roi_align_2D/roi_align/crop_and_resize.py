"""Crops of ``(N, C, H, W)`` by normalised ``(y1, x1, y2, x2)``, with the toolkit's GPU sampling on every device."""

from detops.compat._crops import Crop, CropModule


class CropAndResizeFunction(Crop):
    sampling = "centers"


class CropAndResize(CropModule, CropAndResizeFunction):
    pass
