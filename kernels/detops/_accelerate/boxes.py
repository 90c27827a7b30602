"""Box arithmetic for a whole batch. It rounds as torchvision's does, in fewer launches, and says where it waits."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from numbers import Integral
from typing import Any

import torch
from torch import Tensor

from detops._accelerate.steps import within

# torchvision's functions that a step skips if it selects, ranks, matches or encodes boxes itself.
NMS = within("ops.boxes", "clip_boxes_to_image", "remove_small_boxes", "batched_nms", "nms")
NMS += within("ops.boxes", "_batched_nms_coordinate_trick", "_batched_nms_vanilla")
TOP_K = within("models.detection._utils", "_topk_min")
IOU = within("ops.boxes", "box_iou", "_box_inter_union", "box_area", "_upcast")
ENCODING = within("models.detection._utils", "encode_boxes")
GIOU = within("ops.giou_loss", "_loss_inter_union", "_upcast_non_float")


def upload(values: Any, device: torch.device, dtype: torch.dtype = torch.int64) -> Tensor:
    """Put a few numbers on a device. ``torch.tensor(values, device=...)`` would wait for all its work."""
    return torch.as_tensor(values, dtype=dtype, device="cpu").to(device, non_blocking=device.type == "cuda")


def stream_of(tensor: Tensor) -> int | None:
    """Return a key for caches: a tensor is ready only on the stream that made it."""
    return torch._C._cuda_getCurrentRawStream(tensor.get_device()) if tensor.is_cuda else None


@lru_cache(maxsize=256)
@torch.inference_mode(False)  # training may use it later
def _constant(values: tuple[Any, ...], device: torch.device, dtype: torch.dtype, stream: int | None) -> Tensor:
    return upload(values, device, dtype)


def constant(values: tuple[Any, ...], like: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """Upload numbers that are likely to recur. The result must not be changed or handed out."""
    return _constant(values, like.device, dtype or like.dtype, stream_of(like))


def rows(values: Tensor, indices: Tensor) -> Tensor:
    """Take ``(B, K)`` indices from ``(B, N, C)`` values."""
    return values.gather(1, indices.unsqueeze(2).expand(-1, -1, values.size(2)))


def _centres_and_sides(boxes: Tensor) -> tuple[Tensor, Tensor]:
    low, high = boxes.chunk(2, dim=-1)
    sides = high - low
    return low + 0.5 * sides, sides


def _unweighted(codes: Tensor, x: float, y: float) -> Tensor:
    if x != y:
        return torch.stack([codes[..., 0] / x, codes[..., 1] / y], dim=-1)
    return codes if x == 1 else codes / x


def decode(coder: Any, codes: Tensor, boxes: Tensor) -> Tensor:
    """Apply a BoxCoder's codes to boxes. The two broadcast."""
    centres, sides = _centres_and_sides(boxes.to(codes.dtype))
    shifts, growths = codes.chunk(2, dim=-1)
    centres = _unweighted(shifts, *coder.weights[:2]) * sides + centres
    halves = 0.5 * (_unweighted(growths, *coder.weights[2:]).clamp(max=coder.bbox_xform_clip).exp() * sides)
    return torch.cat([centres - halves, centres + halves], dim=-1)


def encode(coder: Any, truths: Tensor, boxes: Tensor) -> Tensor:
    """Return the codes with which a BoxCoder gets from the boxes to the truths."""
    (true_centres, true_sides), (centres, sides) = _centres_and_sides(truths), _centres_and_sides(boxes)
    shifts, growths = true_centres - centres, (true_sides / sides).log()
    if set(coder.weights) != {1}:
        shifts = constant(tuple(coder.weights[:2]), shifts) * shifts
        growths = constant(tuple(coder.weights[2:]), growths) * growths
    return torch.cat([shifts / sides, growths], dim=-1)


def _area(low: Tensor, high: Tensor) -> Tensor:
    width, height = (high - low).unbind(-1)
    return width * height


def giou_loss(found: Tensor, truths: Tensor) -> Tensor:
    (low, high), (true_low, true_high) = (
        own.to(torch.promote_types(own.dtype, torch.float32)).chunk(2, dim=-1) for own in (found, truths)
    )
    inner = torch.maximum(low, true_low), torch.minimum(high, true_high)
    shared = torch.where((inner[0] < inner[1]).all(dim=-1), _area(*inner), 0)
    either = _area(low, high) + _area(true_low, true_high) - shared
    hull = _area(torch.minimum(low, true_low), torch.maximum(high, true_high))
    return 1 - (shared / (either + 1e-7) - (hull - either) / (hull + 1e-7))


def clip(boxes: Tensor, image_shapes: Sequence[Sequence[int]]) -> Tensor:
    """Keep ``(B, ..., 4)`` boxes inside their images."""
    limits = constant(tuple((width, height) * 2 for height, width in image_shapes), boxes)
    return boxes.clamp(constant((0,), boxes), limits.view(-1, *[1] * (boxes.dim() - 2), 4))


def is_large(boxes: Tensor, least_side: float) -> Tensor:
    low, high = boxes.chunk(2, dim=-1)
    return (high - low >= least_side).all(dim=-1)


def is_limit(value: object) -> bool:
    """torchvision cuts its lists with a slice, so there None or a negative number also means something."""
    return isinstance(value, Integral) and int(value) >= 0


def only(scores: Tensor, wanted: Tensor) -> Tensor:
    """Return scores for an NMS whose `score_threshold` is minus infinity."""
    return torch.where(wanted, scores, constant((-torch.inf,), scores))


def apart(joined: Tensor, lengths: Sequence[int]) -> list[Tensor]:
    """Cut the rows of a batch into a copy for each image.

    A view would take the other images' rows along when it is saved, and autograd forbids changing it in place.
    """
    return [own.clone() for own in joined.split_with_sizes(lengths)]


def fetch(values: Tensor) -> Callable[[], Tensor]:
    """Send for a copy on the host. Calling the result waits for it, and not for what the GPU has been given since."""
    if not values.is_cuda:
        return lambda: values
    copy, arrival = values.to("cpu", non_blocking=True), torch.cuda.current_stream(values.device).record_event()

    def receive() -> Tensor:
        arrival.synchronize()
        return copy

    return receive


def trimmed(counts: Tensor, *padded: Tensor) -> list[list[Tensor]]:
    """Cut each ``(B, K, ...)`` tensor into B copies, as `apart` does, of these lengths. This waits for the counts."""
    lengths = counts.tolist()
    return [[own[:length].clone() for own, length in zip(batch.unbind(), lengths, strict=True)] for batch in padded]
