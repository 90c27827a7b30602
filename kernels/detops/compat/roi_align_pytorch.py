"""For longcw/RoIAlign.pytorch: ``roi_align``, on its master and pytorch_0.4 branches. It samples as TensorFlow does."""

from torch import Tensor

from detops.compat._crops import Crop, CropModule, PixelCrop

__all__ = ["CropAndResize", "CropAndResizeFunction", "RoIAlign"]


class CropAndResizeFunction(Crop):
    """Call an instance with ``(image, boxes, box_ind)``, or use :meth:`apply`."""

    sampling = "corners"

    @classmethod
    def apply(
        cls,
        image: Tensor,
        boxes: Tensor,
        box_ind: Tensor,
        crop_height: int,
        crop_width: int,
        extrapolation_value: float = 0,
    ) -> Tensor:
        return cls(crop_height, crop_width, extrapolation_value)(image, boxes, box_ind)


class CropAndResize(CropModule, Crop):
    """Crops by normalised ``(y1, x1, y2, x2)`` boxes."""

    sampling = "corners"


class RoIAlign(PixelCrop):
    """Crops by ``(x1, y1, x2, y2)`` boxes in pixels of the feature map."""

    sampling = "corners"
