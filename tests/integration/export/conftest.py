import pytest

from exporting import Lab


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def lab(tmp_path, out):
    return Lab(tmp_path / "home", out)


@pytest.fixture
def other(tmp_path, out):
    return Lab(tmp_path / "other home", out)
