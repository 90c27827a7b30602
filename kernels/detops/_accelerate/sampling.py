"""Matches and samples the boxes of all images at once. Boxes are numbered through the batch, image after image."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor
from torchvision.models.detection import _utils

from detops._accelerate.boxes import constant, fetch
from detops._matching import match_boxes

BACKGROUND = -1
HELPERS = {
    "box_coder": _utils.BoxCoder,
    "proposal_matcher": _utils.Matcher,
    "fg_bg_sampler": _utils.BalancedPositiveNegativeSampler,
}
"""Those of a stage that its step skips if it matches, samples and encodes by itself."""


def has_a_label_for_each_box(targets: Sequence[dict[str, Tensor]]) -> bool:
    """Otherwise one image's boxes could get another's labels, where torchvision raises."""
    return all(len(target["labels"]) == len(target["boxes"]) for target in targets)


def match(matcher: Any, truths: Sequence[Tensor], candidates: Sequence[Tensor]) -> list[Tensor]:
    """Do what a Matcher does with the IoU of each image's boxes."""
    thresholds = matcher.high_threshold, matcher.low_threshold
    return [
        match_boxes(*boxes, *thresholds, allow_low_quality=matcher.allow_low_quality_matches)
        for boxes in zip(truths, candidates, strict=True)
    ]


def firsts(truths: Sequence[Tensor]) -> Tensor:
    """Return where each image's truths start among the joined truths."""
    return constant(tuple(accumulate(map(len, truths[:-1]), initial=0)), truths[0], torch.int64)


def offsets(matches: Sequence[Tensor], truths: Sequence[Tensor]) -> Tensor:
    """For each of the joined matches, return where its image's truths start."""
    return torch.cat([first.expand(len(own)) for first, own in zip(firsts(truths), matches, strict=True)])


def through_batch(matches: Sequence[Tensor], truths: Sequence[Tensor]) -> Tensor:
    """Join the images' matches, and make them indices into the joined truths. Negative ones stay as they are."""
    joined = torch.cat(list(matches))
    return torch.where(joined < 0, joined, joined + offsets(matches, truths))


class Candidates:
    """The positive and the negative boxes of a batch. Work that is launched between this and `draw` hides its wait."""

    def __init__(self, positive: Tensor, negative: Tensor, lengths: Sequence[int]) -> None:
        self._images, self._count = len(lengths), positive.numel()
        # How many candidates precede each place, with the positives of all images before their negatives.
        self._ranks = torch.cat([constant((False,), positive), positive, negative]).cumsum(0)
        edges = constant(tuple(accumulate([*lengths, *lengths], initial=0)), self._ranks)
        self._starts = fetch(self._ranks.take(edges))

    def draw(self, sampler: Any) -> tuple[Tensor, list[int], list[int]]:
        """Draw as a BalancedPositiveNegativeSampler does, from the same random numbers.

        Return the positive samples and then the negative ones, and how many of either kind each image has.
        """
        starts = self._starts().tolist()

        def some(group: int, count: int) -> Tensor:
            return torch.randperm(starts[group + 1] - starts[group], device=self._ranks.device)[:count]

        positives, negatives = [], []
        for image in range(self._images):
            positives.append(some(image, int(sampler.batch_size_per_image * sampler.positive_fraction)))
            negatives.append(some(self._images + image, sampler.batch_size_per_image - positives[-1].numel()))
        torch._foreach_add_(positives + negatives, starts[:-1])
        places = torch.searchsorted(self._ranks[1:], torch.cat(positives + negatives), right=True)
        return places % self._count, [own.numel() for own in positives], [own.numel() for own in negatives]
