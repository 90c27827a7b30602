"""However torch transforms or captures a function, a linear operator in it has the right derivative."""

import io
from functools import partial

import pytest
import torch
import torchvision
from cases import noise
from torch import func
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.checkpoint import checkpoint

import detops
from detops._focal import focal_loss

pytestmark = pytest.mark.filterwarnings("ignore:There is a performance drop", "ignore::DeprecationWarning")

ops = torch.ops.detops
SHAPE = (1, 2, 3, 4)
ROIS = [[0, 0.3, 0.2, 2.9, 1.7], [0, -1, 1, 2, 4]]
CROPS = [[0.1, 0.2, 0.8, 0.9], [-0.4, 0.3, 0.7, 1.0]]

OPERATORS = {
    "roi_align": (ROIS, lambda x, boxes, _: detops.roi_align(x, boxes, 2)),
    "roi_align of a list": (CROPS, lambda x, boxes, _: detops.roi_align(x, [boxes], 2, 3.0)),
    "crop_and_resize": (
        CROPS,
        lambda x, boxes, images: detops.crop_and_resize(x, boxes, images, 2, sampling="corners", extrapolation_value=3),
    ),
    "roi_align_backward": (
        ROIS[:1],
        lambda x, boxes, _: ops.roi_align_backward(x, boxes, (1, 2, 2, 3), False, 1.0, 2, True),
    ),
    "roi_align_no_grad": (ROIS, lambda x, boxes, _: ops.roi_align_no_grad(x, boxes, (2, 2), 1.0, 2, True)),
    "multiscale_roi_align": (
        ROIS,
        lambda x, boxes, images: detops.multiscale_roi_align(
            [x[:, :1], x[:, 1:, 1:], torch.ones_like(boxes)[None, None]],
            boxes,
            2,
            [1, 0.5, 2],
            levels=images + boxes[:, 2].int(),
        ),
    ),
    "roi_align_rotated": ([[*box, 25] for box in ROIS], lambda x, boxes, _: detops.roi_align_rotated(x, boxes, 2)),
    "paste_masks": (
        [box[1:] for box in ROIS],
        lambda x, boxes, _: detops.paste_masks(x.transpose(0, 1), boxes, (3, 4)),
    ),
    "patched roi_align": (ROIS, lambda x, boxes, _: torchvision.ops.roi_align(x, boxes, 2)),
}


class Pool(torch.nn.Module):
    def __init__(self, name):
        super().__init__()
        boxes, self.pool = OPERATORS[name]
        self.register_buffer("boxes", torch.tensor(boxes, dtype=torch.float64))
        self.register_buffer("images", torch.zeros(len(boxes), dtype=torch.int32))

    def forward(self, x):
        return self.pool(x, self.boxes, self.images)


@pytest.fixture(params=OPERATORS)
def case(request, device):
    """A function, a point, and the Jacobian: the function is affine, so forward calls alone give that."""
    with detops.patch_torchvision():
        pool, x = Pool(request.param).to(device), noise(*SHAPE, dtype=torch.float64).to(device)
        columns = [(pool(x + step.view(SHAPE)) - pool(x)).flatten() for step in torch.eye(x.numel()).to(x)]
        jacobian = torch.stack(columns, dim=1)
        assert jacobian.abs().sum() > 1
        yield pool, x, jacobian


def loss(pool):
    """Its term in `x` keeps backward from raising if the operator is cut off from the graph."""
    return lambda x: pool(x).square().sum() / 2 + 0 * x.sum()


def backward(function, x):
    leaf = x.clone().requires_grad_()
    function(leaf).backward()
    return leaf.grad


def dual(function, x, tangent):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(function(forward_ad.make_dual(x, tangent))).tangent


def reloaded(graph):
    file = io.BytesIO()
    torch.jit.save(graph, file)
    return torch.jit.load(io.BytesIO(file.getvalue()))


def compiled(function, backend="aot_eager"):
    torch.compiler.reset()
    return torch.compile(function, backend=backend, fullgraph=True)


CAPTURES = {
    "jit.trace": lambda pool, x: reloaded(torch.jit.trace(pool, x)),
    "make_fx": lambda pool, x: make_fx(pool)(x),
    "make_fx before dispatch": lambda pool, x: make_fx(pool, pre_dispatch=True)(x),
    "export": lambda pool, x: torch.export.export(pool, (x,)).module(),
    "compile": lambda pool, x: compiled(pool),
    "functionalize": lambda pool, x: func.functionalize(pool),
    "vmap": lambda pool, x: lambda x: func.vmap(pool)(torch.stack([x + 1, x]))[1],
    "checkpoint": lambda pool, x: lambda x: checkpoint(pool, x, use_reentrant=False),
    "reentrant checkpoint": lambda pool, x: lambda x: checkpoint(pool, x, use_reentrant=True),
}


@pytest.mark.parametrize("capture", CAPTURES)
def test_a_function_captured_without_gradients_trains(case, capture):
    pool, x, jacobian = case
    with torch.no_grad():
        captured = CAPTURES[capture](pool, x)
    torch.testing.assert_close(backward(loss(captured), x).flatten(), jacobian.T @ pool(x).flatten())


TANGENTS = {
    "dual": dual,
    "dual without gradients": torch.no_grad()(dual),
    "jvp": lambda pool, x, tangent: func.jvp(pool, (x,), (tangent,))[1],
    "linearize": lambda pool, x, tangent: func.linearize(pool, x)[1](tangent),
    "compiled jvp": lambda pool, x, tangent: compiled(lambda x, t: func.jvp(pool, (x,), (t,))[1], "eager")(x, tangent),
    "double backward": lambda pool, x, tangent: torch.autograd.functional.jvp(pool, x, tangent)[1],
}


@pytest.mark.filterwarnings("ignore:Attempted to insert a get_attr")
@pytest.mark.parametrize("way", TANGENTS)
def test_forward_mode(case, way):
    pool, x, jacobian = case
    tangent = noise(*SHAPE, seed=1).to(x)
    torch.testing.assert_close(TANGENTS[way](pool, x, tangent).flatten(), jacobian @ tangent.flatten())


@pytest.mark.parametrize("capture", ["jit.trace", "make_fx"])
def test_forward_mode_through_a_graph(device, capture):
    pool, x = Pool("roi_align").to(device), noise(*SHAPE, dtype=torch.float64).to(device)
    torch.testing.assert_close(dual(CAPTURES[capture](pool, x), x, 2 * x), pool(2 * x))


def test_jacobians(case):
    pool, x, jacobian = case
    for actual in (func.jacrev(pool)(x), func.jacfwd(pool)(x)):
        torch.testing.assert_close(actual.reshape(jacobian.shape), jacobian)


def test_the_older_vmap_of_autograd(case):
    pool, x, jacobian = case
    if pool.pool is OPERATORS["multiscale_roi_align"][1]:  # it takes no rule for an operator that gives a list
        with pytest.raises(RuntimeError, match="Batching rule not implemented"):
            torch.autograd.functional.jacobian(pool, x, vectorize=True)
    else:
        batched = torch.autograd.functional.jacobian(pool, x, vectorize=True)
        torch.testing.assert_close(batched.reshape(jacobian.shape), jacobian)


@pytest.mark.parametrize("outer", [func.jacrev, func.jacfwd])
@pytest.mark.parametrize("inner", [func.jacrev, func.jacfwd])
def test_hessians(case, outer, inner):
    pool, x, jacobian = case
    torch.testing.assert_close(outer(inner(loss(pool)))(x).reshape(x.numel(), -1), jacobian.T @ jacobian)


def test_autograd_around_torch_func(case):
    pool, x, jacobian = case
    actual = backward(lambda x: func.grad(loss(pool))(x).sum(), x)
    torch.testing.assert_close(actual.flatten(), (jacobian.T @ jacobian).sum(0))


def test_compiled_autograd(device):
    pool, x = Pool("roi_align").to(device), noise(*SHAPE, dtype=torch.float64).to(device)
    expected = backward(loss(pool), x)
    torch.compiler.reset()
    with torch._dynamo.compiled_autograd._enable(torch.compile(backend="eager")):
        torch.testing.assert_close(backward(loss(pool), x), expected)


def test_no_grad_holds_inside_torch_func(device):
    pool, x = Pool("roi_align").to(device), noise(*SHAPE, dtype=torch.float64).to(device)
    constant = torch.no_grad()(pool)
    hessian = func.jacrev(func.jacrev(lambda x: constant(x).square().sum() * x.sum()))(x)
    assert not hessian.any()


def test_boxes_that_change_before_backward_are_an_error(device):
    pool = Pool("roi_align").to(device)
    pooled = pool(noise(*SHAPE).to(device).requires_grad_())
    pool.boxes += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        pooled.sum().backward()


def test_the_focal_loss_has_every_derivative(device):
    logits = torch.linspace(-6, 5, 15, dtype=torch.float64, device=device).view(5, 3).requires_grad_()
    loss = partial(focal_loss, classes=torch.arange(-2, 3, device=device))
    assert torch.autograd.gradcheck(loss, logits, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(loss, logits, check_fwd_over_rev=True)
    torch.testing.assert_close(torch.func.jacrev(loss)(logits), torch.autograd.functional.jacobian(loss, logits))
