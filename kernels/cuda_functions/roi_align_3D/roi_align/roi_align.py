"""Crops by ``(x1, y1, x2, y2, z1, z2)`` in pixels: the 2D class with a third axis."""

from torch import Tensor

from cuda_functions.roi_align_3D.roi_align.crop_and_resize import CropAndResize, CropAndResizeFunction
from detops.compat._crops import normalise

__all__ = ["CropAndResize", "CropAndResizeFunction", "RoIAlign"]


class RoIAlign(CropAndResize):
    def __init__(
        self,
        crop_height: int,
        crop_width: int,
        crop_zdepth: int,
        extrapolation_value: float = 0,
        transform_fpcoor: bool = True,
    ) -> None:
        super().__init__(crop_height, crop_width, crop_zdepth, extrapolation_value)
        self.transform_fpcoor = transform_fpcoor

    def forward(self, featuremap: Tensor, boxes: Tensor, box_ind: Tensor) -> Tensor:
        return super().forward(featuremap, normalise(boxes, featuremap, self.crop_size, self.transform_fpcoor), box_ind)
