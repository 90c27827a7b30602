"""A file of the grid's project: what its scenes are made with. It is Python 2 as well as Python 3."""

import numpy as np
import torch
from PIL import Image

HALF = 0.5


def whole(values):
    return values.long()


def ramp(*shape):
    """Numbers between -1 and 1, no two alike."""
    return torch.from_numpy(np.sin(np.arange(1.0, np.prod(shape) + 1) * 1.7)).float().view(*shape)


def picture(mode="RGB"):
    pixels = (np.arange(6 * 8 * 3) * 37 % 256).astype(np.uint8).reshape(6, 8, 3)
    return Image.fromarray(pixels if mode == "RGB" else pixels[:, :, 0].copy())


def filled(module):
    for parameter in module.parameters():
        parameter.data.copy_(ramp(*parameter.shape))
    return module


def gradient(function, *shape):
    """The result of a function of a ramp, and a gradient through it."""
    values = ramp(*shape).requires_grad_()
    result = function(values)
    result = result[0] if isinstance(result, tuple) else result
    (result * ramp(result.numel()).view(result.shape)).sum().backward()
    return result, values.grad


def trained(make, scale=1.0):
    """Two weights after four steps, of which only the first reaches the second weight."""
    weights = [torch.nn.Parameter(ramp(3)), torch.nn.Parameter(ramp(2))]
    optimizer = make(weights)
    for step in range(4):
        optimizer.zero_grad()
        (sum((weight**2).sum() for weight in weights[: 1 if step else 2]) * scale).backward()
        optimizer.step()
    return weights


def rates(make, step, read):
    optimizer = torch.optim.SGD([torch.nn.Parameter(ramp(1))], lr=1.0, momentum=0.9)
    scheduler = make(optimizer)
    seen = [optimizer.param_groups[0]["lr"]]
    for epoch in range(7):
        step(scheduler, epoch)
        seen.append(read(scheduler))
    return seen


def are_contiguous(result):
    tensors = [each for each in (result if isinstance(result, tuple) else [result]) if each.layout == torch.strided]
    return ["in order" if each.is_contiguous() else "scattered" for each in tensors]
