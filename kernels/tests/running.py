"""Runs a detector, and tells what it computed and which of its steps were ours."""

from collections import Counter

import torch
from torch.overrides import TorchFunctionMode

import detops


class Calls(TorchFunctionMode):
    """Counts the calls of detops' and torchvision's operators, and those that wait for a GPU."""

    def __init__(self):
        self.counts = Counter()

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name = str(func).removesuffix(".default")
        waits = func in (torch.Tensor.tolist, torch.Tensor.nonzero) or (func is torch.where and len(args) == 1)
        if func in (torch.Tensor.__getitem__, torch.Tensor.__setitem__):
            waits = getattr(args[1], "dtype", None) == torch.bool
        if waits or name.startswith(("detops.", "torchvision.")):
            self.counts["waits" if waits else name] += 1
        return func(*args, **kwargs or {})


def detect(model, images):
    with torch.no_grad():
        return model.eval()(images)


def train(model, images, targets):
    """Return the losses, the gradients, and a number that shows how many random ones were drawn."""
    torch.manual_seed(3)
    model.train().zero_grad()
    losses = model(images, targets)
    sum(losses.values()).backward()
    gradients = {name: value.grad.clone() for name, value in model.named_parameters() if value.grad is not None}
    return losses, gradients, torch.rand(1, device=images[0].device)


def assert_alike(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=2e-4)


def left_alone(model):
    return {(stage.module, stage.step): stage.reason for stage in detops.stages(model) if not stage.accelerated}
