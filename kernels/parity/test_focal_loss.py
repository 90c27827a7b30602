import pytest
import torch
from cases import FLOATS, TOLERANCE, noise

from detops._focal import BACKGROUND, IGNORED, focal_loss


def plain_focal_loss(logits, classes):
    """Return each row's loss, in float64. The chance of a miss is rounded in the logits' type, as in torchvision."""
    wide = logits.double().masked_fill((classes == IGNORED)[:, None], 0)
    is_wanted = classes[:, None] == torch.arange(logits.size(1))
    chance = wide.sigmoid().to(logits.dtype)
    miss = 1 - torch.where(is_wanted, chance, 1 - chance)
    entropy = -torch.nn.functional.logsigmoid(torch.where(is_wanted, wide, -wide))
    return (torch.where(is_wanted, 0.25, 0.75) * entropy * miss.double() ** 2).sum(1) * (classes != IGNORED)


def inputs(rows, columns, dtype):
    classes = torch.arange(rows) % (columns + 2) - 2
    return (noise(rows, columns) * 4 - 2).to(dtype), classes, noise(rows, seed=1)


def loss_and_gradient(function, logits, classes, weights):
    logits = logits.detach().requires_grad_()
    losses = function(logits, classes)
    return losses.detach().cpu(), torch.autograd.grad(losses, logits, weights.to(losses))[0].cpu()


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("rows", "columns"), [(3, 1), (100, 32), (301, 91)])
def test_losses_and_gradients(device, dtype, rows, columns):
    logits, classes, weights = inputs(rows, columns, dtype)
    actual = loss_and_gradient(focal_loss, logits.T.contiguous().T.to(device), classes.to(device), weights)
    expected = loss_and_gradient(plain_focal_loss, logits, classes, weights)
    assert [value.dtype for value in actual] == [torch.promote_types(dtype, torch.float32), dtype]
    for ours, theirs, slack in zip(actual, expected, (1, 20), strict=True):  # autograd rounds each step in `dtype`
        assert (ours - theirs).abs().max() <= slack * TOLERANCE[dtype] * theirs.abs().max()
    for ours, on_cpu in zip(actual, loss_and_gradient(focal_loss, logits, classes, weights), strict=True):
        assert torch.equal(ours, on_cpu)


def test_the_background_is_rounded_as_in_torchvision(device):
    logits, classes = torch.full((1, 1), -4.59375, dtype=torch.bfloat16), torch.tensor([BACKGROUND])
    loss = focal_loss(logits.to(device), classes.to(device)).item()
    assert loss == pytest.approx(0.75 * (3 / 256) ** 2 * logits.double().exp().log1p().item(), rel=1e-6)


@pytest.mark.parametrize("value", [torch.nan, torch.inf, -torch.inf])
def test_a_logit_that_is_not_finite_shows_unless_its_row_is_ignored(device, value):
    logits, classes = (
        torch.tensor([[value, 0]] * 3, device=device),
        torch.tensor([0, BACKGROUND, IGNORED], device=device),
    )
    losses, gradient = loss_and_gradient(focal_loss, logits, classes, torch.ones(3))
    assert losses.isfinite().tolist() == gradient[:, 0].isfinite().tolist() == [False, False, True]
    assert not losses[2] and not gradient[2].any()


def test_sure_logits(device):
    logits, classes = torch.tensor([[1e4], [-1e4]] * 2, device=device), torch.tensor([0, 0, -1, -1], device=device)
    losses, gradient = loss_and_gradient(focal_loss, logits, classes, torch.ones(4))
    assert (losses.tolist(), gradient.flatten().tolist()) == ([0, 2500, 7500, 0], [0, -0.25, 0.75, 0])


@pytest.mark.parametrize("shape", [(0, 3), (3, 0)])
def test_nothing(device, shape):
    classes = torch.full(shape[:1], BACKGROUND, device=device)
    losses, gradient = loss_and_gradient(focal_loss, torch.ones(shape, device=device), classes, torch.ones(shape[0]))
    assert (losses.tolist(), gradient.shape) == ([0] * shape[0], shape)
