"""For facebookresearch/maskrcnn-benchmark: ``maskrcnn_benchmark.layers``."""

from collections.abc import Sequence

from torch import Tensor

import detops

__all__ = ["ROIAlign", "nms", "roi_align"]


def nms(boxes: Tensor, scores: Tensor, thresh: float) -> Tensor:
    """Return the kept ``(x1, y1, x2, y2)`` boxes, with +1 extents, by ascending index and not by score."""
    return detops.nms(boxes, scores, thresh, offset=1).sort().values


def roi_align(
    input: Tensor, roi: Tensor, output_size: int | Sequence[int], spatial_scale: float, sampling_ratio: int
) -> Tensor:
    """RoIAlign without the half-pixel shift."""
    return detops.roi_align(input, roi, output_size, spatial_scale, sampling_ratio)


class ROIAlign(detops.RoIAlign):
    """:func:`roi_align` as a module."""

    def __init__(self, output_size: int | Sequence[int], spatial_scale: float, sampling_ratio: int) -> None:
        super().__init__(output_size, spatial_scale, sampling_ratio)
