"""Our class for each of torchvision's, and a survey of a model's stages."""

from collections.abc import Iterator
from typing import Any

from torch import nn

from detops._accelerate import dense, inputs, proposals, regions
from detops._accelerate.steps import Accelerated, unknown_torchvision

__all__ = ["accelerated_class", "survey", "unknown_torchvision"]

# Users' pickles name these by their modules, so none may move.
_CLASSES: tuple[type[Accelerated], ...] = (
    inputs.AcceleratedTransform,
    inputs.AcceleratedAnchorGenerator,
    proposals.AcceleratedRPN,
    proposals.AcceleratedRPNHead,
    regions.AcceleratedRoIHeads,
    regions.AcceleratedRoIAlign,
    dense.AcceleratedRetinaNet,
    dense.AcceleratedRetinaNetClassificationHead,
    dense.AcceleratedRetinaNetRegressionHead,
    dense.AcceleratedFCOS,
    dense.AcceleratedFCOSHead,
)

# The attributes in which torchvision's detectors keep such stages. A user's module in one of them is reported too.
_PLACES = {"transform", "anchor_generator", "rpn", "roi_heads", "box_roi_pool", "mask_roi_pool", "keypoint_roi_pool"}


def accelerated_class(module: nn.Module) -> Any:
    """Return ours for the class of torchvision's that the module has or inherits from."""
    return next((ours for ours in _CLASSES if isinstance(module, ours.original())), None)


def survey(model: nn.Module) -> Iterator[tuple[str, str, str | None]]:
    """Yield the name of each stage, its steps, and why each does not run our code."""
    for name, module in model.named_modules():
        ours, place = accelerated_class(module), name.rpartition(".")[2]
        foreign = f"detops does not stand in for {type(module).__module__}.{type(module).__qualname__}"
        if ours is None and place in _PLACES:
            yield name, "all", foreign
        for step in ours.steps if ours else ():
            if isinstance(module, Accelerated):
                yield name, step, module._obstacle(step)
            elif ours and type(module) is ours.original():
                yield name, step, unknown_torchvision() or "accelerate was not called on it"
            else:
                yield name, step, foreign
