import pytest
import tiny
import torch


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_twice(device):
    assert tiny.twice(torch.arange(3.0, device=device)).tolist() == [0, 2, 4]
