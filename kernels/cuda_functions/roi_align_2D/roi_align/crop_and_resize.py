"""Crops of ``(N, C, H, W)`` by normalised ``(y1, x1, y2, x2)``, sampled as on a GPU everywhere."""

from detops.compat._crops import Crop, CropModule


class CropAndResizeFunction(Crop):
    sampling = "centers"


class CropAndResize(CropModule, CropAndResizeFunction):
    pass
