"""A library's metadata and tests, as they go into its wheel."""

import pytest
from packaging.requirements import Requirement

from libraries import small_library
from opforge.base.errors import InvalidInput
from opforge.library import suites
from opforge.library.fetching import read_folder
from opforge.library.metadata import once_built_in, take_apart


@pytest.fixture
def files(tmp_path):
    return read_folder(small_library(tmp_path / "boxlib"))


@pytest.mark.parametrize(
    ("declared", "kept"),
    [
        ("torchvision (==0.4.0+cu92)", "torchvision>=0.4.0"),
        ("NumPy<1.20,!=1.19.4", "NumPy"),
        ('Pillow~=6.2; extra == "all"', 'Pillow>=6.2; extra == "all"'),
        ("torchaudio @ https://host/torchaudio.whl", "torchaudio"),
        ("iopath<0.1.10,>=0.1.7", "iopath<0.1.10,>=0.1.7"),
    ],
)
def test_only_caps_on_the_stack_that_it_is_mended_for_are_lifted(declared, kept):
    text = f"Metadata-Version: 2.1\r\nName: a\r\nVersion: 1+abc\r\nRequires-Dist: {declared}\r\nLicense: B\r\n  C\r\n"
    parts = take_apart({"a-1.dist-info/METADATA": text.encode(), "a-1.data/platlib/a.py": b""})
    assert (parts.version, parts.requirements, [*parts.installed]) == ("1", [Requirement(kept)], ["a.py"])
    assert parts.dist_info == {"METADATA": b"License: B\n  C\n"}


def test_what_once_came_with_python_is_required():
    assert once_built_in({"a.py": b"def f():\n    from pkg_resources import x"}) == [Requirement("setuptools<81")]
    assert once_built_in({"a.py": b"# import distutils"}) == []


def test_tests_travel_with_their_folder_from_the_library_or_from_this_machine(files, tmp_path):
    inside = suites.choose_suite(["tests/test_area.py"], files, may_read_disk=False)
    assert (inside.tests, "tests/data/boxes.txt" in inside.files) == (["tests/test_area.py"], True)
    assert suites.choose_suite([f"{tmp_path}/boxlib/tests/test_area.py"], {}, may_read_disk=True) == inside
    with pytest.raises(InvalidInput, match="not in the release"):
        suites.choose_suite([f"{tmp_path}/boxlib/tests"], files, may_read_disk=False)
    with pytest.raises(InvalidInput, match="no Python file"):
        suites.choose_suite(["tests/data/"], files, may_read_disk=True)


def test_a_test_is_left_out_only_by_its_name_and_with_a_reason(files):
    suite = suites.choose_suite(["tests"], files, may_read_disk=False)
    asked = suites.left_out(["tests/test_area.py::test_download[a=1] = needs a=b "])
    assert asked == {"tests/test_area.py::test_download[a=1]": "needs a=b"}
    suites.require_known(asked, suite)
    for option in ("test_area", "test_area= ", "=slow", "test_area=a\nb"):
        with pytest.raises(InvalidInput, match="NAME=REASON"):
            suites.left_out([option])
    with pytest.raises(InvalidInput, match="Did you mean 'test_area'"):
        suites.require_known({"test_arae": "a slip"}, suite)


def test_a_suite_gets_what_the_library_requires_and_the_extras_that_it_imports():
    suite = suites.Suite({"tests/test_a.py": b"import scipy.io\nimport stranger\n  import onnx"}, ["tests"])
    declared = ["numpy", "opencv-python>=3", 'SciPy==1.2; extra == "t"', 'onnx; extra == "t"']
    assert suites.needed_by(suite, map(Requirement, declared), ["lmdb"]) == [
        "opencv-python-headless>=3",
        "scipy",
        "lmdb",
    ]
