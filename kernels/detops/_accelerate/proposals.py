"""The region proposal network."""

from collections.abc import Callable
from functools import partial
from itertools import accumulate
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.detection import _utils, rpn
from torchvision.ops import Conv2dNormActivation, box_iou

from detops._accelerate import boxes, sampling, squares
from detops._accelerate.steps import Accelerated, Skips, home_of, within
from detops._nms import padded_nms

_PROPOSING = "forward", "filter_proposals", "_get_top_n_idx"
_FLATTENING = within("models.detection.rpn", "concat_box_prediction_layers", "permute_and_flatten")
_HOOKS = "_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks"


def _select(logits: Tensor, codes: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
    return logits.flatten().index_select(0, rows), codes.reshape(-1, 4).index_select(0, rows)


def _is_as_built(name: str, layer: Any) -> bool:
    """Say whether a layer of the head has the class, the code and the geometry that torchvision gives it."""
    if "forward" in vars(layer) or not home_of(layer.forward).startswith("torch.nn."):
        return False
    side = 1 if name in ("head.cls_logits", "head.bbox_pred") else 3
    if type(layer) is not nn.Conv2d:
        return side == 3 and type(layer) in (nn.Sequential, Conv2dNormActivation, nn.ReLU)
    geometry = layer.kernel_size, layer.padding, layer.stride, layer.dilation, layer.groups, layer.padding_mode
    return geometry == ((side, side), (side // 2, side // 2), (1, 1), (1, 1), 1, "zeros")


class AcceleratedRPNHead(Accelerated, rpn.RPNHead):  # type: ignore[misc]
    """The losses read a few hundred of an image's anchors, so the gradients need the head only at those."""

    steps: ClassVar = {}  # the RPN calls `_at`, so the step is its own

    def _change(self) -> str | None:
        """Say what would make `_at` differ from `forward`."""
        if any(getattr(nn.modules.module, f"_global{hooks}") for hooks in _HOOKS):
            return "there is a hook on all modules"
        for name, layer in self.named_modules(prefix="head"):
            if any(getattr(layer, hooks) for hooks in _HOOKS):
                return f"{name} has a hook"
            if layer is not self and not _is_as_built(name, layer):
                return f"{name} was added or replaced"
        return "head.forward was replaced" if Skips(("forward",)).replaced(self, self.original()) else None

    def _at(self, maps: list[Tensor], anchors: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits and the codes of these anchors, which are numbered through the batch."""
        layers = [layer for _, layer in self.conv.named_modules(remove_duplicate=False)]
        reach, kinds = sum(type(layer) is nn.Conv2d for layer in layers), self.cls_logits.out_channels
        hidden, on_map = squares.around(maps, anchors // kinds, reach)
        for layer in layers:
            if type(layer) is nn.ReLU:
                hidden = hidden.relu()
            elif type(layer) is nn.Conv2d:
                if on_map.size(2) > hidden.size(2):
                    on_map = on_map[..., 1:-1, 1:-1]
                hidden = functional.conv2d(hidden * on_map, layer.weight, layer.bias)
        rows = anchors % kinds + torch.arange(0, len(anchors) * kinds, kinds, device=anchors.device)
        return _select(self.cls_logits(hidden), self.bbox_pred(hidden), rows)


class _Matched(NamedTuple):
    truths: list[Tensor]
    matches: Tensor
    """For each anchor of the batch, a truth among those of its image."""
    candidates: sampling.Candidates


class AcceleratedRPN(Accelerated, rpn.RegionProposalNetwork):  # type: ignore[misc]
    steps: ClassVar = {
        "proposals": Skips(_PROPOSING, boxes.NMS + boxes.TOP_K, {"box_coder": _utils.BoxCoder}),
        "training": Skips(
            (*_PROPOSING, "assign_targets_to_anchors", "compute_loss"),
            boxes.NMS + boxes.TOP_K + boxes.IOU + boxes.ENCODING,
            sampling.HELPERS | {"box_similarity": box_iou},
        ),
        "gradients": Skips((), _FLATTENING),
    }

    def _obstacle(self, step: str) -> str | None:
        if step != "gradients":
            return super()._obstacle(step)
        change = self.head._change() if type(self.head) is AcceleratedRPNHead else "head was replaced"
        return super()._obstacle("training") or super()._obstacle(step) or change

    def forward(self, images: Any, features: dict[str, Tensor], targets: list[dict[str, Tensor]] | None = None) -> Any:
        maps = list(features.values())
        is_usual = (targets or not self.training) and boxes.is_limit(self.post_nms_top_n())
        if not (is_usual and self._serves("training" if self.training else "proposals", maps[0])):
            return super().forward(images, features, targets)
        anchors = torch.stack(self.anchor_generator(images, maps))
        # The matching comes first, so that the GPU runs the head while the host draws the samples.
        matched = self._match(anchors, targets) if targets and self.training else None
        by_level = self.head(maps)  # with gradients, or torch 2.10's autocast would cache weights that have none
        is_sparse = (
            matched and torch.is_grad_enabled() and squares.is_a_pyramid(maps) and not self._obstacle("gradients")
        )
        with torch.set_grad_enabled(torch.is_grad_enabled() and not is_sparse):
            logits, codes = rpn.concat_box_prediction_layers(*by_level)
        counts = [level.shape[1:].numel() for level in by_level[0]]
        batched = logits.detach().view(len(anchors), -1), codes.detach().view(anchors.shape)
        proposals, lengths = self._propose(*batched, anchors, counts, images.image_sizes)
        receive_lengths = boxes.fetch(lengths)
        predict = partial(self.head._at, maps) if is_sparse else partial(_select, logits, codes)
        losses = self._losses(predict, anchors, matched) if matched else {}
        return boxes.trimmed(receive_lengths(), proposals)[0], losses

    def _match(self, anchors: Tensor, targets: list[dict[str, Tensor]]) -> _Matched:
        truths, lengths = [target["boxes"] for target in targets], [anchors.size(1)] * len(targets)
        matches = torch.cat(sampling.match(self.proposal_matcher, truths, anchors.unbind()))
        return _Matched(truths, matches, sampling.Candidates(matches >= 0, matches == sampling.BACKGROUND, lengths))

    def _losses(
        self, predict: Callable[[Tensor], tuple[Tensor, Tensor]], anchors: Tensor, matched: _Matched
    ) -> dict[str, Tensor]:
        """Only the positive samples are encoded."""
        samples, positives, _ = matched.candidates.draw(self.fg_bg_sampler)
        matches, chosen = matched.matches.take(samples), samples[: sum(positives)]
        rows = sampling.firsts(matched.truths).take(chosen // anchors.size(1)) + matches[: len(chosen)]
        truths = torch.cat(matched.truths).index_select(0, rows)
        wanted = boxes.encode(self.box_coder, truths, anchors.view(-1, 4).index_select(0, chosen))
        logits, codes = predict(samples)
        box_loss = functional.smooth_l1_loss(codes[: len(chosen)], wanted, beta=1 / 9, reduction="sum")
        return {
            "loss_objectness": functional.binary_cross_entropy_with_logits(logits, (matches >= 0).float()),
            "loss_rpn_box_reg": box_loss / samples.numel(),
        }

    def _propose(
        self, logits: Tensor, codes: Tensor, anchors: Tensor, counts: list[int], image_shapes: list[tuple[int, int]]
    ) -> tuple[Tensor, Tensor]:
        """Return each image's proposals, padded, and their number. Only the best boxes of each level are decoded."""
        best = [
            level.topk(min(self.pre_nms_top_n(), level.size(1))) for level in logits.split_with_sizes(counts, dim=1)
        ]
        # Where a box's level starts also serves as the id of that level.
        starts = boxes.constant(tuple(accumulate(counts[:-1], initial=0)), logits, torch.int64)
        levels = torch.cat([start.expand_as(top.indices) for start, top in zip(starts, best, strict=True)], dim=1)
        indices = torch.cat([top.indices for top in best], dim=1) + levels
        scores = torch.cat([top.values for top in best], dim=1).sigmoid()

        found = boxes.decode(self.box_coder, boxes.rows(codes, indices), boxes.rows(anchors, indices))
        found = boxes.clip(found, image_shapes)
        scores = boxes.only(scores, boxes.is_large(found, self.min_size) & (scores >= self.score_thresh))
        limit = min(self.post_nms_top_n(), scores.size(1))
        kept, lengths = padded_nms(found, scores, self.nms_thresh, limit, idxs=levels, score_threshold=-torch.inf)
        return boxes.rows(found, kept.clamp(min=0)), lengths
