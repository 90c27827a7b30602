"""RetinaNet and FCOS, which score every anchor for every class."""

from collections.abc import Callable
from itertools import accumulate
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from torchvision.models.detection import _utils, fcos, retinanet

from detops._accelerate import boxes, dense_losses, sampling
from detops._accelerate.steps import Accelerated, Skips, within
from detops._nms import padded_nms

Instances = list[dict[str, Tensor]]
Shapes = list[tuple[int, int]]


def _detect(
    model: Any,
    outputs: dict[str, list[Tensor]],
    anchors: list[list[Tensor]],
    image_shapes: Shapes,
    decode: Callable[[Tensor, Tensor], Tensor],
) -> Instances:
    """Take the best pairs of an anchor and a class on each level, and run NMS on them.

    The best K pairs lie on the K anchors with the best maxima, so the logits of the rest are read only once.
    """

    centredness = outputs["bbox_ctrness"] if isinstance(model, fcos.FCOS) else None
    lengths = [logits.size(1) for logits in outputs["cls_logits"]]
    width = min(model.topk_candidates, max(lengths))  # anchors of each level: a smaller one is padded
    chosen, by_level = [], []
    for level, logits in enumerate(outputs["cls_logits"]):
        # torchvision's threshold drops a NaN, which amax and topk would put first.
        maxima = logits.detach().nan_to_num(-torch.inf).amax(dim=2)
        if centredness:
            maxima = (maxima.sigmoid() * centredness[level].squeeze(2).sigmoid()).nan_to_num(-1)
        best = maxima.topk(min(width, maxima.size(1)), sorted=False).indices
        logits, missing = boxes.rows(logits, best), width - best.size(1)
        chosen.append(functional.pad(best, (0, missing)) if missing else best)
        by_level.append(functional.pad(logits, (0, 0, 0, missing)) if missing else logits)

    starts = accumulate(lengths[:-1], initial=0)
    best = torch.stack(chosen, dim=1) + boxes.constant(tuple((start,) for start in starts), chosen[0])
    scores = torch.stack(by_level, dim=1).sigmoid()  # (images, levels, width, classes)
    if centredness:
        own = boxes.rows(torch.cat(centredness, dim=1), best.flatten(1)).view(*best.shape, 1)
        scores = (scores * own.sigmoid()).sqrt()
    if min(lengths) < width:
        is_padding = torch.arange(width, device=best.device) >= boxes.constant(tuple((n,) for n in lengths), best)
        scores = scores.masked_fill(is_padding.unsqueeze(2), torch.nan)
    classes = scores.size(3)
    scores = scores.flatten(2).nan_to_num(nan=-torch.inf, neginf=-torch.inf)
    top = scores.topk(min(model.topk_candidates, width * classes))
    scores, pairs = top.values.flatten(1), top.indices.flatten(1)
    indices = best.gather(2, top.indices // classes).flatten(1)

    codes = boxes.rows(torch.cat(outputs["bbox_regression"], dim=1), indices)
    joined = torch.cat([level for image in anchors for level in image]).view(len(anchors), -1, 4)
    found, labels = boxes.clip(decode(codes, boxes.rows(joined, indices)), image_shapes), pairs % classes
    wanted, limit = boxes.only(scores, scores > model.score_thresh), min(model.detections_per_img, scores.size(1))
    kept, counts = padded_nms(found, wanted, model.nms_thresh, limit, idxs=labels, score_threshold=-torch.inf)
    kept = kept.clamp(min=0)
    lists = boxes.trimmed(counts, boxes.rows(found, kept), scores.gather(1, kept), labels.gather(1, kept))
    return [dict(zip(("boxes", "scores", "labels"), image, strict=True)) for image in zip(*lists, strict=True)]


class AcceleratedRetinaNet(Accelerated, retinanet.RetinaNet):  # type: ignore[misc]
    steps: ClassVar = {
        "matching": Skips(("compute_loss",), boxes.IOU, {"proposal_matcher": _utils.Matcher}),
        "detections": Skips(("postprocess_detections",), boxes.NMS + boxes.TOP_K, {"box_coder": _utils.BoxCoder}),
    }

    def compute_loss(self, targets: Instances, head_outputs: dict[str, Tensor], anchors: list[Tensor]) -> Any:
        if not self._serves("matching", anchors[0]):
            return super().compute_loss(targets, head_outputs, anchors)
        matches = sampling.match(self.proposal_matcher, [target["boxes"] for target in targets], anchors)
        return self.head.compute_loss(targets, head_outputs, anchors, matches)

    def postprocess_detections(
        self, head_outputs: dict[str, list[Tensor]], anchors: list[list[Tensor]], image_shapes: Shapes
    ) -> Any:
        if not (boxes.is_limit(self.detections_per_img) and self._serves("detections", anchors[0][0])):
            return super().postprocess_detections(head_outputs, anchors, image_shapes)
        return _detect(self, head_outputs, anchors, image_shapes, lambda *pair: boxes.decode(self.box_coder, *pair))


class AcceleratedRetinaNetClassificationHead(Accelerated, retinanet.RetinaNetClassificationHead):  # type: ignore[misc]
    steps: ClassVar = {
        "loss": Skips(("compute_loss",), within("models.detection.retinanet", "sigmoid_focal_loss", "_sum"))
    }

    def compute_loss(self, targets: Instances, head_outputs: dict[str, Tensor], matched_idxs: list[Tensor]) -> Any:
        logits = head_outputs["cls_logits"]
        if not (dense_losses.are_usual(targets) and self._serves("loss", logits)):
            return super().compute_loss(targets, head_outputs, matched_idxs)
        return dense_losses.retinanet_classes(targets, logits, matched_idxs, self.BETWEEN_THRESHOLDS)


class AcceleratedRetinaNetRegressionHead(Accelerated, retinanet.RetinaNetRegressionHead):  # type: ignore[misc]
    steps: ClassVar = {
        "loss": Skips(
            ("compute_loss",),
            within("models.detection.retinanet", "_box_loss", "_sum")
            + within("models.detection._utils", *dense_losses.OVERLAP_LOSSES.values())
            + boxes.ENCODING
            + boxes.GIOU,
            {"box_coder": _utils.BoxCoder},
        )
    }

    def compute_loss(
        self, targets: Instances, head_outputs: dict[str, Tensor], anchors: list[Tensor], matched_idxs: list[Tensor]
    ) -> Any:
        codes, kind = head_outputs["bbox_regression"], self._loss_type
        is_usual = kind in ("l1", "smooth_l1", *dense_losses.OVERLAP_LOSSES) and dense_losses.are_usual(targets)
        if not (is_usual and self._serves("loss", codes)):
            return super().compute_loss(targets, head_outputs, anchors, matched_idxs)
        return dense_losses.retinanet_boxes(targets, codes, torch.stack(anchors), matched_idxs, self.box_coder, kind)


class AcceleratedFCOSHead(Accelerated, fcos.FCOSHead):  # type: ignore[misc]
    steps: ClassVar = {
        "loss": Skips(
            ("compute_loss",),
            within("models.detection.fcos", "sigmoid_focal_loss", "generalized_box_iou_loss") + boxes.GIOU,
            {"box_coder": _utils.BoxLinearCoder},
        )
    }

    def compute_loss(
        self, targets: Instances, head_outputs: dict[str, Tensor], anchors: list[Tensor], matched_idxs: list[Tensor]
    ) -> Any:
        if not (dense_losses.are_usual(targets) and self._serves("loss", anchors[0])):
            return super().compute_loss(targets, head_outputs, anchors, matched_idxs)
        return dense_losses.fcos_losses(targets, head_outputs, torch.stack(anchors), matched_idxs, self.box_coder)


class AcceleratedFCOS(Accelerated, fcos.FCOS):  # type: ignore[misc]
    steps: ClassVar = {
        "matching": Skips(("compute_loss",)),
        "detections": Skips(("postprocess_detections",), boxes.NMS + boxes.TOP_K, {"box_coder": _utils.BoxLinearCoder}),
    }

    def compute_loss(
        self,
        targets: Instances,
        head_outputs: dict[str, Tensor],
        anchors: list[Tensor],
        num_anchors_per_level: list[int],
    ) -> Any:
        """A point takes the smallest truth that holds it near its centre, and whose reach suits the point's level."""
        listed = [target["boxes"] for target in targets]
        # Padding gives all images one type, and in float16 its 1e8 would overflow and win.
        is_usual = {(own.dtype, own.dim()) for own in listed} in ({(torch.float32, 2)}, {(torch.float64, 2)})
        if not (is_usual and any(map(len, listed)) and self._serves("matching", anchors[0])):
            return super().compute_loss(targets, head_outputs, anchors, num_anchors_per_level)
        # (B, 1, M, 2) against (B, N, 1, 2). The padding is empty boxes, which hold no point.
        low, high = pad_sequence(listed, batch_first=True).unsqueeze(1).chunk(2, dim=3)
        anchor_low, anchor_high = torch.stack(anchors).unsqueeze(2).chunk(2, dim=3)
        points, strides = (anchor_low + anchor_high) / 2, (anchor_high - anchor_low)[..., 0]
        least, most = 4 * strides, 8 * strides
        least[:, : num_anchors_per_level[0]] = 0
        most[:, -num_anchors_per_level[-1] :] = torch.inf

        nearest, reach = torch.cat([points - low, high - points], dim=3).aminmax(dim=3)
        is_central = (points - (low + high) / 2).abs().amax(dim=3) < self.center_sampling_radius * strides
        suits = is_central & (nearest > 0) & (reach > least) & (reach < most)
        width, height = (high - low).unbind(3)
        smallness, matches = (suits.float() * (1e8 - width * height)).max(dim=2)  # rounded as in torchvision
        return self.head.compute_loss(targets, head_outputs, anchors, list(torch.where(smallness < 1e-5, -1, matches)))

    def postprocess_detections(
        self, head_outputs: dict[str, list[Tensor]], anchors: list[list[Tensor]], image_shapes: Shapes
    ) -> Any:
        if not (boxes.is_limit(self.detections_per_img) and self._serves("detections", anchors[0][0])):
            return super().postprocess_detections(head_outputs, anchors, image_shapes)
        return _detect(self, head_outputs, anchors, image_shapes, self.box_coder.decode)
