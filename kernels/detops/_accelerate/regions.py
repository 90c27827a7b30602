"""The second stage of an R-CNN: sampling regions, pooling them, and turning their scores into detections."""

from functools import lru_cache
from operator import add
from typing import Any, ClassVar, NamedTuple

import numpy
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from torchvision.models.detection import _utils, roi_heads
from torchvision.ops import poolers

from detops._accelerate import boxes, region_losses, sampling, squares
from detops._accelerate.steps import Accelerated, Skips, within
from detops._nms import multiclass_nms
from detops._pyramid import SLACK, align_between

Shapes = list[tuple[int, int]]

_LEAST_SIDE = 1e-2  # of a detection, in torchvision
_SAMPLING = "select_training_samples", "assign_targets_to_proposals", "subsample"
_LOSSES = within("models.detection.roi_heads", "fastrcnn_loss", "maskrcnn_loss")


@lru_cache(maxsize=8)
def _image_column(lengths: tuple[int, ...], device: torch.device, stream: int | None) -> Tensor:
    # torch's repeat_interleave would wake all its threads, which then spin beside the one that feeds the GPU.
    return boxes.upload(numpy.arange(len(lengths)).repeat(lengths)[:, None], device, torch.float32)


def _rois(regions: list[Tensor]) -> Tensor:
    joined = torch.cat(regions)
    column = _image_column(tuple(own.size(0) for own in regions), joined.device, boxes.stream_of(joined))
    return torch.cat([column, joined], dim=1)


class AcceleratedRoIAlign(Accelerated, poolers.MultiScaleRoIAlign):  # type: ignore[misc]
    scales: list[float] | None
    map_levels: Any
    steps: ClassVar = {
        "pooling": Skips(
            ("forward",),
            within("ops.poolers", "_multiscale_roi_align", "_convert_to_roi_format", "roi_align", "box_area")
            + within("ops.boxes", "_upcast")
            + within("ops.roi_align", "check_roi_boxes_shape"),
            {"map_levels": poolers.LevelMapper},
        )
    }

    def forward(self, x: dict[str, Tensor], boxes: list[Tensor], image_shapes: Shapes) -> Any:
        maps = poolers._filter_input(x, self.featmap_names)
        if not (squares.is_a_pyramid(maps) and self._serves("pooling", maps[0])):
            return super().forward(x, boxes, image_shapes)
        if self.scales is None or self.map_levels is None:
            canonical = self.canonical_scale, self.canonical_level
            self.scales, self.map_levels = poolers._setup_scales(maps, image_shapes, *canonical)
        rule = self.map_levels
        levels, canonical = range(rule.k_min, rule.k_max + 1), (rule.s0, rule.lvl0)
        if not levels or rule.eps != SLACK:
            return super().forward(x, boxes, image_shapes)
        return align_between(maps, _rois(boxes), self.output_size, self.scales, self.sampling_ratio, levels, canonical)


def _keypoints(heatmaps: Tensor, regions: Tensor) -> tuple[Tensor, Tensor]:
    """Find each heatmap's peak at its region's size. Only the resizing is done region by region."""
    corners = regions[:, :2]
    sides = (regions[:, 2:] - corners).clamp(min=1)
    sizes = sides.ceil()
    peaks = [
        functional.interpolate(own.unsqueeze(1), size=(height, width), mode="bicubic").flatten(1).max(dim=1)
        for own, (width, height) in zip(heatmaps, sizes.long().tolist(), strict=True)
    ]
    places, widths = torch.stack([peak.indices for peak in peaks]), sizes[:, :1].long()
    cells = torch.stack([places % widths, places // widths], dim=2)
    points = (cells.float() + 0.5) * (sides / sizes).unsqueeze(1) + corners.unsqueeze(1)
    return functional.pad(points.float(), (0, 1), value=1), torch.stack([peak.values for peak in peaks]).float()


class _Samples(NamedTuple):
    """The sampled regions of all images, in their order."""

    regions: Tensor
    labels: Tensor
    matches: Tensor
    """Each region's truth, among those of its image."""
    truths: Tensor
    lengths: list[int]
    positive_lengths: list[int]


def _are_usual(targets: list[dict[str, Tensor]], has_keypoints: bool) -> bool:
    """torchvision's `forward` refuses other types."""
    return all(
        own["boxes"].dtype in (torch.float16, torch.float32, torch.float64)
        and own["labels"].dtype == torch.int64
        and (not has_keypoints or own["keypoints"].dtype == torch.float32)
        for own in targets
    )


class AcceleratedRoIHeads(Accelerated, roi_heads.RoIHeads):  # type: ignore[misc]
    steps: ClassVar = {
        "sampling": Skips(_SAMPLING, boxes.IOU + boxes.ENCODING, sampling.HELPERS),
        "losses": Skips(("forward", *_SAMPLING), boxes.IOU + boxes.ENCODING + _LOSSES, sampling.HELPERS),
        "detections": Skips(("postprocess_detections",), boxes.NMS, {"box_coder": _utils.BoxCoder}),
        "keypoints": Skips(
            ("forward",), within("models.detection.roi_heads", "keypointrcnn_inference", "heatmaps_to_keypoints")
        ),
    }

    def select_training_samples(self, proposals: list[Tensor], targets: list[dict[str, Tensor]] | None) -> Any:
        if not (targets and self._serves("sampling", proposals[0]) and (drawn := self._sample(proposals, targets))):
            return super().select_training_samples(proposals, targets)
        listed = (boxes.apart(values, drawn.lengths) for values in (drawn.regions, drawn.matches, drawn.labels))
        return *listed, boxes.encode(self.box_coder, drawn.truths, drawn.regions).split_with_sizes(drawn.lengths)

    def _sample(self, proposals: list[Tensor], targets: list[dict[str, Tensor]]) -> _Samples | None:
        self.check_targets(targets)
        if not sampling.has_a_label_for_each_box(targets):
            return None
        truths = [target["boxes"].to(proposals[0].dtype) for target in targets]
        proposals = self.add_gt_proposals(proposals, truths)
        own_matches = sampling.match(self.proposal_matcher, truths, proposals)
        # As in torchvision, a region with no match is held to its image's first truth, or else to a box of zeros.
        truths = [own if len(own) else boxes.constant(((0, 0, 0, 0),), own) for own in truths]
        classes = [own["labels"] if len(own["labels"]) else boxes.constant((0,), own_matches[0]) for own in targets]
        matches = torch.cat(own_matches)
        indices = matches.clamp(min=0)
        rows = indices + sampling.offsets(own_matches, truths)
        # The background's match is -1 and its label 0. A region to ignore has -2 and -1.
        labels = torch.where(matches < 0, matches + 1, torch.cat(classes).take(rows).long())

        candidates = sampling.Candidates(labels >= 1, labels == 0, list(map(len, proposals)))
        samples, positives, negatives = candidates.draw(self.fg_bg_sampler)
        samples = samples.sort().values
        return _Samples(
            torch.cat(proposals).index_select(0, samples),
            labels.take(samples),
            indices.take(samples),
            torch.cat(truths).index_select(0, rows.take(samples)),
            list(map(add, positives, negatives)),
            positives,
        )

    def _losses(
        self, features: dict[str, Tensor], drawn: _Samples, image_shapes: Shapes, targets: list[dict[str, Tensor]]
    ) -> dict[str, Tensor]:
        pooled = self.box_roi_pool(features, list(drawn.regions.split_with_sizes(drawn.lengths)), image_shapes)
        logits, codes = self.box_predictor(self.box_head(pooled))
        positives = (drawn.labels == 0).argsort(stable=True)[: sum(drawn.positive_lengths)]
        regions, labels = drawn.regions.index_select(0, positives), drawn.labels.take(positives)
        wanted = boxes.encode(self.box_coder, drawn.truths.index_select(0, positives), regions)
        losses = {
            "loss_classifier": functional.cross_entropy(logits, drawn.labels),
            "loss_box_reg": region_losses.box_loss(codes, positives, labels, wanted),
        }
        if not (self.has_mask() or self.has_keypoint()):
            return losses
        listed = list(regions.split_with_sizes(drawn.positive_lengths))
        matches = list(drawn.matches.take(positives).split_with_sizes(drawn.positive_lengths))
        if self.has_mask():
            region_losses.check_masks(targets)
            logits = self.mask_predictor(self.mask_head(self.mask_roi_pool(features, listed, image_shapes)))
            masks = [
                roi_heads.project_masks_on_boxes(target["masks"], *own, logits.size(-1))
                for target, *own in zip(targets, listed, matches, strict=True)
            ]
            losses["loss_mask"] = region_losses.mask_loss(logits, labels, torch.cat(masks))
        if self.has_keypoint():
            logits = self.keypoint_predictor(self.keypoint_head(self.keypoint_roi_pool(features, listed, image_shapes)))
            keypoints = [target["keypoints"] for target in targets]
            losses["loss_keypoint"] = roi_heads.keypointrcnn_loss(logits, listed, keypoints, matches)
        return losses

    def postprocess_detections(
        self, class_logits: Tensor, box_regression: Tensor, proposals: list[Tensor], image_shapes: Shapes
    ) -> Any:
        rows, classes = class_logits.shape
        is_usual = rows and classes > 1 and box_regression.numel() == rows * classes * 4
        if not (is_usual and boxes.is_limit(self.detections_per_img) and self._serves("detections", class_logits)):
            return super().postprocess_detections(class_logits, box_regression, proposals, image_shapes)
        lengths = list(map(len, proposals))

        def by_image(values: Tensor, padding: float) -> Tensor:
            if min(lengths) == max(lengths):
                return values.view(len(lengths), -1, *values.shape[1:])
            return pad_sequence(list(values.split_with_sizes(lengths)), batch_first=True, padding_value=padding)

        # Class 0 is the background.
        codes = box_regression.reshape(rows, classes, 4)[:, 1:]
        found = boxes.decode(self.box_coder, codes, torch.cat(proposals).unsqueeze(1))
        found = boxes.clip(by_image(found, 0), image_shapes)
        scores = by_image(class_logits.softmax(-1)[:, 1:], -torch.inf)
        wanted = boxes.only(scores, (scores > self.score_thresh) & boxes.is_large(found, _LEAST_SIDE))
        limit = min(self.detections_per_img, scores.shape[1:].numel())
        kept, labels, counts = multiclass_nms(found, wanted, self.nms_thresh, limit, score_threshold=-torch.inf)
        pairs = labels.add(kept, alpha=classes - 1).clamp(min=0)
        return tuple(
            boxes.trimmed(
                counts, boxes.rows(found.flatten(1, 2), pairs), scores.flatten(1).gather(1, pairs), labels + 1
            )
        )

    def forward(
        self, features: dict[str, Tensor], proposals: list[Tensor], image_shapes: Shapes, targets: Any = None
    ) -> Any:
        is_usual = self.training and targets and _are_usual(targets, self.has_keypoint())
        if is_usual and self._serves("losses", proposals[0]) and (drawn := self._sample(proposals, targets)):
            return [], self._losses(features, drawn, image_shapes, targets)
        if (
            self.training
            or targets is not None
            or not self.has_keypoint()
            or not self._serves("keypoints", proposals[0])
        ):
            return super().forward(features, proposals, image_shapes, targets)
        predicted = self.box_predictor(self.box_head(self.box_roi_pool(features, proposals, image_shapes)))
        regions, scores, labels = self.postprocess_detections(predicted[0], predicted[1], proposals, image_shapes)
        found = {"boxes": regions, "labels": labels, "scores": scores}
        if self.has_mask():
            logits = self.mask_predictor(self.mask_head(self.mask_roi_pool(features, regions, image_shapes)))
            found["masks"] = roi_heads.maskrcnn_inference(logits, labels)
        heatmaps = self.keypoint_predictor(self.keypoint_head(self.keypoint_roi_pool(features, regions, image_shapes)))
        if len(heatmaps):
            lengths = list(map(len, regions))
            located = [boxes.apart(values, lengths) for values in _keypoints(heatmaps, torch.cat(regions))]
        else:
            located = roi_heads.keypointrcnn_inference(heatmaps, regions)
        found["keypoints"], found["keypoints_scores"] = located
        return [dict(zip(found, values, strict=True)) for values in zip(*found.values(), strict=True)], {}
