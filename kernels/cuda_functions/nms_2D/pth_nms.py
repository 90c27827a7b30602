"""NMS on rows of ``(y1, x1, y2, x2, score)``, with +1 extents. The results are int64, best first."""

from torch import Tensor

from detops._nms import toolkit_nms


def nms_gpu(dets: Tensor, thresh: float) -> Tensor:
    """Suppress above `thresh`, on the device of `dets`."""
    return toolkit_nms(dets, 2, thresh, False)


def nms_cpu(dets: Tensor, thresh: float) -> Tensor:
    """Suppress at or above `thresh`, on the CPU."""
    return toolkit_nms(dets.cpu(), 2, thresh, True)
