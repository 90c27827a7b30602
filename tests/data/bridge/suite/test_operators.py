"""Operators and autograd functions. The right values are written out, so the portable half can run alone."""

import gc
import weakref

import pytest
import torch

X = torch.tensor([1.0, 2.0])


@pytest.fixture
def ops(module):
    return getattr(torch.ops, module.__name__)


def leaf():
    return X.clone().requires_grad_()


def scripted(module, body):
    return torch.jit.CompilationUnit(f"def f(x):\n    {body.replace('OPS', f'torch.ops.{module.__name__}')}\n").f


@pytest.mark.parametrize("name", ["twice", "pure", "from_1_1", "from_1_2", "declared", "by_kernel", "by_options"])
def test_each_spelling_serves_python_and_torchscript(module, ops, name):
    assert getattr(ops, name)(X).tolist() == scripted(module, f"return OPS.{name}(x)")(X).tolist() == [2, 4]


def test_an_inferred_schema(ops):
    assert str(ops.everything.default._schema).partition("::")[2] == (
        "everything(Tensor? _0, Tensor[] _1, int[] _2, float[] _3, str _4, Scalar _5, Dict(str, int[]) _6, "
        "ScalarType _7, Device _8, bool _9) -> (Tensor? _0, Tensor[] _1, int[] _2, float[] _3, Scalar _4, "
        "Dict(str, Tensor) _5, str _6, bool _7)"
    )


def test_every_type_goes_in_and_comes_out(ops):
    table = {"z": [1], "a": [2, 0]}
    maybe, tensors, *plain, made, device, flag = ops.everything(
        None, [X], (3,), [1], "!", 2, table, torch.half, "cpu", False
    )
    assert (maybe, tensors[0] is X, repr(plain), device, flag) == (None, True, "[[3], [1.0], 2]", "cpu", True)
    assert [(key, x.shape, x.dtype) for key, x in made.items()] == [
        ("z!", (1,), torch.half),
        ("a!", (2, 0), torch.half),
    ]
    assert (ops.nothing(X), ops.nothing(None).tolist(), ops.constant(), ops.twice(3)) == (None, [1], 7, 6)


def test_defaults_and_keywords(ops):
    calls = [ops.filled([1]), ops.filled([1], dtype=torch.float), ops.filled([1], 3, more=[2], word="b")]
    assert repr([(tensor.tolist(), word) for tensor, word in calls]) == "[([1], 'a'), ([1.5], 'a'), ([3, 3], 'b')]"


def test_a_kernel_is_chosen_by_the_device(ops):
    assert [ops.where(X), ops.where(X.to("meta"))] == ["CPU", "Meta"]
    with pytest.raises(IndexError):
        ops.fails(X)


@pytest.mark.gpu
def test_a_card_has_its_own_kernel_and_its_backward(ops):
    x = leaf()
    ops.scale(x.cuda(), 3, None).sum().backward()
    assert (ops.where(X.cuda()), x.grad.tolist()) == ("CUDA", [6, 12])


def test_torchscript_keeps_a_call_whose_result_is_unused(module):
    bump, x = scripted(module, "OPS.bump(x)\n    return 0"), X.clone()
    for _ in range(4):  # it is optimised after the first calls
        bump(x)
    assert (x.tolist(), x._version) == ([5, 2], 4)


def test_a_trace_holds_the_operator(ops):
    traced = torch.jit.trace(lambda x: ops.scale(x, 2, None), leaf())
    assert "::scale" in str(traced.graph)
    assert traced(X + 1).tolist() == [8, 18]


def test_gradients_of_the_first_and_second_order(module, ops):
    x, plus = leaf().double(), leaf().double()
    assert torch.autograd.gradcheck(lambda *given: ops.scale(given[0], 3, given[1]), (x, plus))
    assert torch.autograd.gradgradcheck(module.tripled, (x,))
    assert torch.autograd.grad(ops.scale(X, 3, plus).sum(), plus)[0].tolist() == [1, 1]
    assert (ops.learns([X, x]), ops.learns([X]), ops.scale(X, 1, None).requires_grad) == (True, False, False)


def test_an_autograd_kernel_goes_on_to_the_one_below(ops):
    result = ops.negated(x := leaf(), times=2)
    assert (result.tolist(), torch.autograd.grad(result.sum(), x)[0].tolist()) == ([-2, -4], [7, 7])
    with torch.inference_mode():
        assert ops.negated(X.clone()).tolist() == [-1, -2]


def test_what_is_written_in_place_has_a_history_and_a_version(ops):
    x, other = leaf(), leaf()
    doubled, sign, _ = ops.double_(given := x * 1, [other, X], 0)
    doubled.sum().backward()
    assert (doubled is given, doubled.tolist(), sign.requires_grad) == (True, [2, 4], False)
    assert (x.grad.tolist(), other.grad.tolist()) == ([2, 2], [-1, -1])
    ops.double_(plain := X.clone(), [X, X], 0)
    assert plain._version == 1
    with pytest.raises(RuntimeError, match="leaf"):
        ops.double_(leaf(), [X, X], 0)


@pytest.mark.parametrize(("fault", "error"), [(1, ValueError), (2, RuntimeError), (3, RuntimeError)])
def test_a_backward_that_raises_or_gives_wrong_gradients(ops, fault, error):
    with pytest.raises(error, match=r"backward|gradient"):
        ops.double_(leaf() * 1, [X, X], fault)[0].sum().backward()


def test_saved_tensors_are_checked_and_then_freed(ops):
    result = ops.scale(given := leaf() * 1, 1, None)
    given.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()
    gc.disable()
    try:
        memory = weakref.ref(given)
        del given, result
        assert memory() is None
    finally:
        gc.enable()
