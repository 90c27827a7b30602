"""The losses of an R-CNN's second stage. They are told which regions are positive, and so never wait for the GPU."""

from torch import Tensor
from torch.nn import functional


def _of_class(values: Tensor, labels: Tensor) -> Tensor:
    """Take ``(K, ...)`` from ``(K, classes, ...)``. The gradient of an index would sort the indices."""
    rest = values.shape[2:]
    return values.gather(1, labels.view(-1, 1, *[1] * len(rest)).expand(-1, 1, *rest)).squeeze(1)


def box_loss(codes: Tensor, positives: Tensor, labels: Tensor, wanted: Tensor) -> Tensor:
    """`codes` are those of all regions, and `labels` and `wanted` those of the positive ones."""
    own = _of_class(codes.index_select(0, positives).view(len(positives), codes.size(1) // 4, 4), labels)
    return functional.smooth_l1_loss(own, wanted, beta=1 / 9, reduction="sum") / len(codes)


def check_masks(targets: list[dict[str, Tensor]]) -> None:
    """torchvision's RoIAlign would read past the masks."""
    for image, target in enumerate(targets):
        if (masks := len(target["masks"])) < (boxes := len(target["boxes"])):
            raise ValueError(f"the target of image {image} has {boxes} boxes and {masks} masks; give each box a mask")


def mask_loss(logits: Tensor, labels: Tensor, wanted: Tensor) -> Tensor:
    if not wanted.numel():
        return logits.sum() * 0
    return functional.binary_cross_entropy_with_logits(_of_class(logits, labels), wanted)
