"""The losses of RetinaNet and FCOS. Anchors with no truth are masked, as picking the others would wait for the GPU."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.models.detection import _utils

from detops._accelerate import boxes, sampling
from detops._focal import BACKGROUND, IGNORED, focal_loss

Instances = list[dict[str, Tensor]]

OVERLAP_LOSSES = {"ciou": "complete_box_iou_loss", "diou": "distance_box_iou_loss", "giou": "generalized_box_iou_loss"}


def are_usual(targets: Instances) -> bool:
    are_indices = all(target["labels"].dtype in (torch.int64, torch.int32) for target in targets)
    return are_indices and any(len(own["boxes"]) for own in targets) and sampling.has_a_label_for_each_box(targets)


def _joined(matches: Sequence[Tensor], targets: Instances) -> Tensor:
    return sampling.through_batch(matches, [target["boxes"] for target in targets]).view(len(matches), -1)


def _of_truths(targets: Instances, name: str, matches: Tensor, otherwise: Tensor | int) -> Tensor:
    """Return a field of each anchor's truth. The matches are ``(B, N)``, and numbered through the batch."""
    joined = torch.cat([target[name] for target in targets])
    is_matched = (matches >= 0).view(*matches.shape, *[1] * (joined.dim() - 1))
    return torch.where(is_matched, joined[matches.clamp(min=0)], otherwise)


def _only(values: Tensor, is_matched: Tensor) -> Tensor:
    """For predictions too: one that is not finite would get a NaN gradient, though its loss is not counted."""
    return torch.where(is_matched.unsqueeze(2) if values.dim() == 3 else is_matched, values, 0)


def _columns(logits: Tensor, labels: Tensor, is_matched: Tensor) -> Tensor:
    """As in torchvision, a label is an index, so one that is too large raises."""
    return torch.where(is_matched, torch.arange(logits.size(2), device=logits.device)[labels], BACKGROUND)


def _focal_losses(logits: Tensor, columns: Tensor) -> Tensor:
    losses = focal_loss(logits.flatten(0, 1), columns.flatten()).view_as(columns)
    return losses if torch.is_autocast_enabled(logits.device.type) else losses.to(logits.dtype)


def _mean_by_image(losses: Tensor, is_matched: Tensor) -> Tensor:
    return (losses.sum(dim=1) / is_matched.sum(dim=1).clamp(min=1)).mean()


def retinanet_classes(targets: Instances, logits: Tensor, own_matches: list[Tensor], ignored: int) -> Tensor:
    matches = _joined(own_matches, targets)
    is_matched = matches >= 0
    columns = _columns(logits, _of_truths(targets, "labels", matches, 0), is_matched)
    columns = columns.masked_fill(torch.stack(own_matches) == ignored, IGNORED)
    return _mean_by_image(_focal_losses(logits, columns), is_matched)


def retinanet_boxes(
    targets: Instances, codes: Tensor, anchors: Tensor, own_matches: list[Tensor], coder: Any, kind: str
) -> Tensor:
    matches = _joined(own_matches, targets)
    is_matched, truths = matches >= 0, _of_truths(targets, "boxes", matches, anchors)
    codes = _only(codes, is_matched)
    if kind in OVERLAP_LOSSES:
        overlap_loss = boxes.giou_loss if kind == "giou" else getattr(_utils, OVERLAP_LOSSES[kind])
        losses = overlap_loss(boxes.decode(coder, codes, anchors), truths)
    else:
        loss = functional.l1_loss if kind == "l1" else functional.smooth_l1_loss
        losses = loss(codes, boxes.encode(coder, truths, anchors), reduction="none").sum(dim=2)
    return _mean_by_image(_only(losses, is_matched), is_matched)


def _decode_linearly(coder: Any, codes: Tensor, anchors: Tensor) -> Tensor:
    low, high = anchors.to(codes.dtype).chunk(2, dim=-1)
    centres, reaches = 0.5 * (low + high), torch.unflatten(codes, -1, (2, 2))
    back, ahead = (reaches * (high - low).unsqueeze(-2) if coder.normalize_by_size else reaches).unbind(-2)
    return torch.cat([centres - back, centres + ahead], dim=-1)


def fcos_losses(
    targets: Instances, outputs: dict[str, Tensor], anchors: Tensor, own_matches: list[Tensor], coder: Any
) -> dict[str, Tensor]:
    logits, matches = outputs["cls_logits"], _joined(own_matches, targets)
    labels = _of_truths(targets, "labels", matches, BACKGROUND)
    is_matched, truths = labels >= 0, _of_truths(targets, "boxes", matches, anchors)

    found = _decode_linearly(coder, _only(outputs["bbox_regression"], is_matched), anchors)
    nearest, farthest = coder.encode(anchors, truths).unflatten(2, (2, 2)).aminmax(dim=2)
    across, down = (nearest / farthest).unbind(2)
    centredness = _only(outputs["bbox_ctrness"], is_matched).squeeze(2), (across * down).sqrt()
    losses = {
        "classification": _focal_losses(logits, _columns(logits, labels.clamp(min=0), is_matched)),
        "bbox_regression": _only(boxes.giou_loss(found, truths), is_matched),
        "bbox_ctrness": _only(functional.binary_cross_entropy_with_logits(*centredness, reduction="none"), is_matched),
    }
    count = is_matched.sum().clamp(min=1)
    return {name: loss.sum() / count for name, loss in losses.items()}
