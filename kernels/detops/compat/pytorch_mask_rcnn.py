"""For multimodallearning/pytorch-mask-rcnn: ``nms.nms_wrapper`` and ``roialign.roi_align.crop_and_resize``."""

from torch import Tensor

from detops._nms import toolkit_nms
from detops.compat.roi_align_pytorch import CropAndResize, CropAndResizeFunction

__all__ = ["CropAndResize", "CropAndResizeFunction", "nms"]


def nms(dets: Tensor, thresh: float) -> Tensor:
    """Return the kept rows of ``(y1, x1, y2, x2, score)``, best first. Unlike the original, it takes unsorted rows."""
    return toolkit_nms(dets, 2, thresh, False)
