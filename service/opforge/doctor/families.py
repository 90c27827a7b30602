"""The legacy operators that detops replaces, and how to call detops where it has no module with the same calls."""

from dataclasses import dataclass

from opforge.doctor.kernels import Arithmetic
from opforge.doctor.python.wrappers import Call

TOOLKIT_PACKAGE = "cuda_functions"


@dataclass(frozen=True)
class Family:
    name: str
    arithmetic: Arithmetic
    dimensions: tuple[int, ...]
    module: str
    names: dict[Call, str]
    conventions: str


_TOOLKIT = "Medical Detection Toolkit"
_NMS = "Extents count the end pixel (+1). A box goes when its overlap is above the threshold"
_CENTERS = "One sample at the centre of each cell, clamped to the border."
_CORNERS = "TensorFlow's rule: samples run from corner to corner, and those outside take extrapolation_value."
_NO_OFFSET = "Boxes are (y1, x1, y2, x2[, z1, z2]). Extents have no +1. Indices come best first."
_Y_FIRST = "RoIs are (batch, y1, x1, y2, x2[, z1, z2]). Each cell is a mean of samples, with no half-pixel shift."
_CROPS = {Call.CROP_INSTANCE: "CropAndResizeFunction", Call.CROP_MODULE: "CropAndResize"}

FAMILIES = (
    *(
        Family(
            _TOOLKIT,
            Arithmetic.PLUS_ONE,
            (dimensions,),
            f"{TOOLKIT_PACKAGE}.nms_{dimensions}D.pth_nms",
            {Call.NMS_GPU: "nms_gpu", Call.NMS_CPU: "nms_cpu"},
            f"Rows are (y1, x1, y2, x2{depth}, score). {_NMS}, and in nms_cpu also at it. Indices come best first.",
        )
        for dimensions, depth in ((2, ""), (3, ", z1, z2"))
    ),
    *(
        Family(
            _TOOLKIT,
            Arithmetic.CENTERS,
            (dimensions,),
            f"{TOOLKIT_PACKAGE}.roi_align_{dimensions}D.roi_align.crop_and_resize",
            _CROPS,
            f"Boxes are normalised (y1, x1, y2, x2{depth}). {_CENTERS} The toolkit's GPU rule, on every device.",
        )
        for dimensions, depth in ((2, ""), (3, ", z1, z2"))
    ),
    Family(
        "pytorch-mask-rcnn",
        Arithmetic.PLUS_ONE,
        (2,),
        "detops.compat.pytorch_mask_rcnn",
        {Call.NMS_EITHER: "nms"},
        f"Rows are (y1, x1, y2, x2, score), in any order. {_NMS}, on every device. Indices come best first.",
    ),
    Family(
        "pytorch-mask-rcnn, or RoIAlign.pytorch for torch 0.4",
        Arithmetic.CORNERS,
        (2,),
        "detops.compat.roi_align_pytorch",
        _CROPS,
        f"Boxes are normalised (y1, x1, y2, x2). {_CORNERS}",
    ),
    Family(
        "RoIAlign.pytorch",
        Arithmetic.CORNERS,
        (2,),
        "detops.compat.roi_align_pytorch",
        {Call.CROP_APPLY: "CropAndResizeFunction", Call.CROP_MODULE: "CropAndResize"},
        f"Boxes are normalised (y1, x1, y2, x2). {_CORNERS}",
    ),
    Family(
        "maskrcnn-benchmark",
        Arithmetic.PLUS_ONE_BY_INDEX,
        (2,),
        "detops.compat.maskrcnn_benchmark",
        {Call.NMS_SCORES: "nms"},
        f"Boxes are (x1, y1, x2, y2). {_NMS}, on every device. Indices come in ascending order, not by score.",
    ),
    Family(
        "maskrcnn-benchmark",
        Arithmetic.UNALIGNED,
        (2,),
        "detops.compat.maskrcnn_benchmark",
        {Call.ROI_ALIGN_FUNCTION: "roi_align", Call.ROI_ALIGN_MODULE: "ROIAlign"},
        "RoIs are (batch, x1, y1, x2, y2). Each cell is the mean of a grid of samples, with no half-pixel shift.",
    ),
    Family(
        f"{_TOOLKIT} (torch1x) or RegRCNN",
        Arithmetic.NO_OFFSET,
        (2, 3),
        "detops.compat.toolkit_torch1x",
        {Call.NMS_SCORES: "nms", Call.NMS_GROUPS: "batched_nms"},
        _NO_OFFSET,
    ),
    Family(
        f"{_TOOLKIT} (torch1x) or RegRCNN",
        Arithmetic.UNALIGNED_Y_FIRST,
        (2, 3),
        "detops.compat.toolkit_torch1x",
        {Call.ROI_ALIGN_FUNCTION: "roi_align_2d", Call.ROI_ALIGN_3D_FUNCTION: "roi_align_3d"},
        _Y_FIRST,
    ),
)

_LOWS_THEN_HIGHS = "detops takes lows, then highs: for 3D boxes, pass boxes[:, [0, 1, 4, 2, 3, 5]]."
_BY_HAND = {
    Arithmetic.PLUS_ONE: ("detops.nms(boxes, scores, threshold, offset=1)", f"{_NMS}. Indices are int64, best first."),
    Arithmetic.PLUS_ONE_BY_INDEX: ("detops.nms(boxes, scores, threshold, offset=1).sort().values", f"{_NMS}."),
    Arithmetic.NO_OFFSET: ("detops.compat.toolkit_torch1x.nms(boxes, scores, threshold)", _NO_OFFSET),
    Arithmetic.CENTERS: ('detops.crop_and_resize(image, boxes, box_ind, size, sampling="centers")', _CENTERS),
    Arithmetic.CORNERS: ('detops.crop_and_resize(image, boxes, box_ind, size, sampling="corners")', _CORNERS),
    Arithmetic.UNALIGNED: (
        "detops.roi_align(input, rois, size, spatial_scale, sampling_ratio, aligned=False)",
        "RoIs are (batch, x1, y1, x2, y2), with no half-pixel shift.",
    ),
    Arithmetic.UNALIGNED_Y_FIRST: ("detops.compat.toolkit_torch1x.roi_align_2d(...) or roi_align_3d(...)", _Y_FIRST),
}


def by_hand(arithmetic: Arithmetic, dimensions: int | None) -> tuple[str, str]:
    """The detops call that computes the same, and its conventions."""
    call, conventions = _BY_HAND[arithmetic]
    return call, f"{conventions} {_LOWS_THEN_HIGHS}" if dimensions == 3 and "offset=1" in call else conventions
