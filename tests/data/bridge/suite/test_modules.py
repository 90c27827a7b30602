"""What a module does around its functions. The right values are written out, so the portable half can run alone."""

import copy
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import on_bridge
import pytest
import torch


def test_names_documents_and_enums(module):
    assert (module.__doc__, module.answer, module.plain.__name__) == ("Both ways", 42, "plain")
    assert "Three numbers" in module.plain.__doc__
    assert module.mode(module.Mode.Sum) == module.Mean == pickle.loads(pickle.dumps(module.Mode.Mean))
    assert copy.deepcopy(module.keywords)(1, c=False) == 16


def test_a_default_device_or_type_of_tensor_does_not_move_results(module):
    given = torch.ones(2)
    with torch.device("meta"):
        assert module.scaled(given).tolist() == [3, 3]
    torch.set_default_dtype(torch.float64)
    try:
        assert module.shape([1]).dtype == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.gpu
@pytest.mark.filterwarnings("ignore:torch.set_default_tensor_type")
def test_nor_does_a_default_cuda_type(module):
    torch.set_default_tensor_type(torch.cuda.FloatTensor)
    try:
        assert module.shape([1]).device.type == "cpu"
    finally:
        torch.set_default_tensor_type(torch.FloatTensor)


def test_autograd_and_tracing_see_the_operators(module):
    given = torch.ones(2, requires_grad=True)
    module.scaled(given).sum().backward()
    assert given.grad.tolist() == [2, 2]
    assert torch.jit.trace(lambda x: module.scaled(x), torch.ones(2))(torch.zeros(2)).tolist() == [1, 1]


def test_a_tensor_without_memory_is_an_error_only_to_code_that_reads_it(module, capfd):
    given = torch.ones(3, 2)
    assert torch.vmap(module.scaled)(given).tolist() == [[3, 3]] * 3
    assert capfd.readouterr().err == ""
    assert module.first(given) == 1
    with pytest.raises(RuntimeError, match="doesn't have storage"):
        torch.vmap(module.first)(given)


def test_a_function_that_is_not_deterministic_says_so_when_asked(module):
    module.racy()
    try:
        torch.use_deterministic_algorithms(True, warn_only=True)
        module.racy()
        torch.use_deterministic_algorithms(True)
        with pytest.raises(RuntimeError, match="racy does not have a deterministic implementation"):
            module.racy()
    finally:
        torch.use_deterministic_algorithms(False)


def test_one_tensor_under_two_names(module):
    given = torch.ones(5)
    assert module.two_names(given, given) == (5, 2)


def test_a_function_without_its_return_comes_back(module):
    module.without_return(given := torch.ones(1))
    assert given.item() == 2


def test_calls_take_turns_as_they_do_under_the_gil(module):
    with ThreadPoolExecutor(4) as pool:
        sizes = [1000 + number for number in range(400)]
        assert list(pool.map(module.shared_buffer, map(torch.ones, sizes))) == sizes


def test_a_forked_child_can_call(module):
    if not (child := os.fork()):
        os._exit(module.plain(7, 0, False))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7


def test_the_bridge_mends_byte_masks_and_exit():
    assert on_bridge.bytes_as_mask(torch.arange(3.0), torch.tensor([0, 1, 0], dtype=torch.uint8)).tolist() == [0, 2]
    with pytest.raises(RuntimeError, match=r"called exit\(3\)"):
        on_bridge.leave(3)


def test_the_bridge_says_what_it_was_given_and_what_it_cannot_take():
    with pytest.raises(TypeError, match=r"given \(str, c=int\), and takes:\nkeywords\(a: int, b: float = \.\.\."):
        on_bridge.keywords("1", c=1)
    with pytest.raises(RuntimeError, match="strided tensors"):
        on_bridge.same(torch.eye(2).to_sparse())
    with pytest.warns(UserWarning, match="careful: 1"):
        on_bridge.warn()
