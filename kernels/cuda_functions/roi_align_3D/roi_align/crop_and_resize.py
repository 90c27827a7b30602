"""Crops of ``(N, C, H, W, Z)`` by normalised ``(y1, x1, y2, x2, z1, z2)``, sampled as on a GPU everywhere."""

from detops.compat._crops import Crop, CropModule


class CropAndResizeFunction(Crop):
    sampling = "centers"

    def __init__(self, crop_height: int, crop_width: int, crop_zdepth: int, extrapolation_value: float = 0) -> None:
        super().__init__(crop_height, crop_width, extrapolation_value)
        self.crop_zdepth = crop_zdepth

    @property
    def crop_size(self) -> tuple[int, ...]:
        return self.crop_height, self.crop_width, self.crop_zdepth


class CropAndResize(CropModule, CropAndResizeFunction):
    pass
