"""The focal loss of RetinaNet and FCOS, in one pass over the logits where torchvision takes a dozen."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from detops._library import call, ops, register

BACKGROUND, IGNORED = -1, -2


def _fake(logits: Tensor, classes: Tensor) -> Tensor:
    return logits.new_empty(classes.shape, dtype=torch.promote_types(logits.dtype, torch.float32))


def _fake_backward(grad: Tensor, logits: Tensor, classes: Tensor) -> Tensor:
    return logits.new_empty(logits.shape)


register("focal_loss", _fake)
register("focal_loss_backward", _fake_backward)


def _slopes(logits: Tensor, classes: Tensor) -> Tensor:
    """Return the gradient from torch's own operators, which have further derivatives."""
    is_ignored = (classes == IGNORED).unsqueeze(1)
    is_wanted = classes.unsqueeze(1) == torch.arange(logits.size(1), device=logits.device)
    wrong = torch.where(is_wanted, -logits, logits).masked_fill(is_ignored, 0)
    wrong = wrong.to(torch.promote_types(wrong.dtype, torch.float32))
    miss = wrong.sigmoid()
    slopes = miss * miss * (miss - 2 * (1 - miss) * functional.logsigmoid(-wrong))
    return (torch.where(is_wanted, -0.25, 0.75) * slopes).masked_fill(is_ignored, 0)


class _FocalLoss(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(logits: Tensor, classes: Tensor) -> Any:
        return call(ops.focal_loss.default, logits, classes)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, Tensor], output: Tensor) -> None:
        ctx.save_for_backward(*inputs)
        ctx.save_for_forward(*inputs)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        logits, classes = ctx.saved_tensors
        tangent = torch.autograd.forward_ad.unpack_dual(logits).tangent  # type: ignore[no-untyped-call]
        if torch.is_grad_enabled() or tangent is not None:
            return grad.unsqueeze(1) * _slopes(logits, classes), None
        return call(ops.focal_loss_backward.default, grad, logits, classes), None

    @staticmethod
    def jvp(ctx: Any, tangent: Tensor, _: None) -> Tensor:
        return (tangent * _slopes(*ctx.saved_tensors)).sum(dim=1)


def focal_loss(logits: Tensor, classes: Tensor) -> Tensor:
    """Return the loss of each of ``(N, C)`` logits' rows, in float32 or float64. A class is a column or a mark."""
    losses: Tensor = _FocalLoss.apply(logits, classes)
    return losses
