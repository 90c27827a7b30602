import boxops
import pytest
import torch

BOXES = [[1.0, 2.0, 4.0, 6.0], [0.0, 0.0, 10.0, 1.0]]
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def test_area():
    assert boxops.area(torch.tensor(BOXES)).tolist() == [12, 10]


@pytest.mark.parametrize("device", DEVICES)
def test_flip(device):
    assert boxops.flip(torch.tensor(BOXES, device=device), 10).tolist() == [[6, 2, 9, 6], [0, 0, 10, 1]]


@pytest.mark.parametrize("device", DEVICES)
def test_errors_reach_python(device):
    with pytest.raises(RuntimeError, match=r"not \[3\]"):
        boxops.flip(torch.zeros(3, device=device), 10)
