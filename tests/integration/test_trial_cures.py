"""Real failures of today's packages, each through the witness, its cause and its mend; and files of plain data."""

import json
import subprocess
from textwrap import dedent

import pytest

from opforge.base.settings import INJECTED
from opforge.mend.source import Source
from opforge.project.age import Age
from opforge.revive.trial.causes import Sign, cause_of
from opforge.revive.trial.errors import Error, Frame, last_errors, read_notes
from opforge.revive.trial.lines import drop_import, mend_line
from support import written

OLD = Age.exactly(python="3.6", torch="0.3", numpy="1.11", pillow="5.0")
START = "import pickle, random\nimport numpy as np, torch\nfrom PIL import Image\n"
CURED = {
    "ragged": (
        "def f(x):\n    return np.asarray(x)\nr = [f([[1], [1, 2]]).tolist(), f([[1], [2]]).dtype.kind]",
        [[[1], [1, 2]], "i"],
    ),
    "chosen": ("r = len(np.random.choice([[1, 2], [3, 4, 5]], 3))", 3),
    "view": ("x = torch.arange(6).view(2, 3).t()\nr = x.view(-1).view(1, 6).tolist()", [[0, 3, 1, 4, 2, 5]]),
    "count": ("r = np.linspace(0, 1,\n    np.round(2.2) + 1).tolist()", [0, 0.5, 1]),
    "shape": ("r = np.zeros((2, 7 / 2)).shape", [2, 3]),
    "index": ("n = np.float64(2.7)\nr = np.arange(8).reshape(2, 4)[0, :n].tolist()", [0, 1]),
    "pixels": ("r = Image.fromarray(np.full((1, 1, 3), -1, np.byte), 'RGB').getpixel((0, 0))", [255] * 3),
    "stack": ("r = np.stack(np.ones(1) for _ in 'ab').tolist()", [[1], [1]]),
    "sample": ("r = random.sample({'é'}, 1)", ["é"]),
    "scalar": ("r = float(np.ones(1) * 2)", 2),
    "submodule": ("import PIL\nr = PIL.ImageStat.Stat(Image.new('L', (1, 1), 7)).mean", [7]),
    "by_another_name": ("import xml as x\nr = x.sax.__name__", "xml.sax"),
    "pickle": ('r = pickle.loads(b"U\\x01\\xe9.")', "é"),
}
LEFT = {
    "with_a_type": "np.array([[1], [1, 2]], dtype=float)",
    "written_to": "x = torch.ones(2, 3).t()\nflat = x.view(-1)\nflat[0] = 2",
    "in_place": "torch.ones(2, 3).t().view(-1)[:2].zero_()",
    "a_name_that_is_taken": "import wsgiref as w\nwsgiref = 1\nw.util",
    "in_range": "range(4 / 2)",
}
RUN = """
import json, pathlib, runpy, sys
from _opforge_env import witness
results = {}
for path in pathlib.Path().glob("*.py"):
    try:
        results[path.stem] = runpy.run_path(str(path)).get("r")
    except Exception as error:
        path.with_suffix("").mkdir(exist_ok=True)
        witness.note(path.stem, error, is_fatal=True)
print(json.dumps(results))
"""


def run(python, folder, *words, **variables):
    env = {"PYTHONPATH": str(INJECTED / "environment"), "PYTHONDONTWRITEBYTECODE": "1", **variables}
    return subprocess.run([python, *words], cwd=folder, env=env, capture_output=True, text=True)


@pytest.fixture(scope="module")
def mended(tmp_path_factory, torch_python):
    codes = {name: code for name, (code, _) in CURED.items()} | LEFT
    folder = written(tmp_path_factory.mktemp("cures"), {f"a_{x}.py": f"{START}{code}\n" for x, code in codes.items()})
    assert run(torch_python, folder, "-c", RUN).stdout == "{}\n"
    for path in folder.glob("*.py"):
        error = next(last_errors(read_notes(path.with_suffix(""))))
        frame = [each for each in error.frames if each.file == str(path)][-1]
        source = Source.decode(path.name, path.read_bytes())
        assert mend_line(source, frame, cause_of(error), Age()) is None  # in today's code, it is a mistake
        if line := mend_line(source, frame, cause_of(error), OLD):
            path.write_bytes(line.data)
    return folder, json.loads(run(torch_python, folder, "-c", RUN).stdout)


@pytest.mark.parametrize("name", CURED)
def test_a_mended_line_gives_its_old_result(mended, name):
    assert mended[1][f"a_{name}"] == CURED[name][1]


@pytest.mark.parametrize("name", LEFT)
def test_a_line_whose_result_is_not_certain_is_left(mended, name):
    assert (mended[0] / f"a_{name}.py").read_text() == f"{START}{LEFT[name]}\n"


def test_without_columns_only_a_lone_suspect_is_mended_and_line_ends_stay():
    frame = Frame(file="", module="", line=2, end=None)
    one, two = (
        Source("a.py", f"import numpy\r\nx = {code}\r\n")
        for code in ("numpy.array(a)", "numpy.array(a), numpy.array(b)")
    )
    data = mend_line(one, frame, Sign.RAGGED, OLD).data
    assert (data.endswith(b"x = numpy.array(_ragged(a))\r\n"), data.count(b"\n")) == (True, data.count(b"\r\n"))
    assert mend_line(two, frame, Sign.RAGGED, OLD) is None


@pytest.mark.parametrize(
    ("kind", "message", "code", "new"),
    [
        (
            "RuntimeError",
            "indices should be either on cpu or on the same device as the indexed tensor (cpu)",
            "boxes[keep, 1:]",
            "boxes[_to_host(keep), 1:]",
        ),
        (
            "TypeError",
            "can't convert cuda:0 device type tensor to numpy.",
            "numpy.sqrt(total)",
            "numpy.sqrt(_numbers(total))",
        ),
        (
            "error",
            "OpenCV(4.9.0) :-1: error\n>  - Can't parse 'pt1'. Sequence item with index 0 has a wrong type",
            "cv2.line(image, (x, y), end, 0)",
            "cv2.line(image, _whole((x, y)), _whole(end), 0)",
        ),
    ],
)
def test_failures_that_need_a_card_or_opencv(kind, message, code, new):
    sign, frame = cause_of(Error(kind=kind, message=message, frames=())), Frame(file="", module="", line=2, end=None)
    assert mend_line(Source("a.py", f"import cv2, numpy\n{code}"), frame, sign, OLD).data.decode().endswith(f"\n{new}")


@pytest.mark.parametrize(
    ("name", "code", "left"),
    [
        ("a.py", "from tkinter.messagebox import NO  # why\r\nx = 1\r\n", "x = 1\r\n"),
        ("a.py", "import turtle as t", ""),
        ("a.py", "from turtle import forward\nforward(1)\n", None),
        ("a.py", "from turtle import forward\n__all__ = ['forward']\n", None),
        ("a.py", "from tkinter import *\n", None),
        ("a.py", "import tkinter, plugins\n", None),
        ("a.py", "import tkinter; x = 1\n", None),
        ("kit/__init__.py", "from tkinter import NO\n", None),
    ],
)
def test_only_an_import_that_nothing_needs_is_dropped(name, code, left):
    mended = drop_import(Source(name, code), Frame(file="", module="", line=1, end=None))
    assert (mended and mended.data.decode()) == left


@pytest.mark.parametrize(
    ("code", "kinds"),
    [
        ("sys.excepthook = print\nfail()", ["KeyError"]),
        ("try:\n    fail()\nexcept KeyError:\n    sys.exit(3)", ["KeyError"]),
        ("try:\n    fail()\nexcept KeyError as e:\n    raise OSError(f'in a model: {e}')", ["OSError", "KeyError"]),
        ("try:\n    fail()\nexcept KeyError:\n    traceback.print_exc()\nsys.exit(3)", []),
        ("p = mp.Process(target=fail)\np.start()\np.join()", ["KeyError"]),
        ("with mp.Pool(1) as pool:\n    pool.apply(fail)", ["KeyError", "RemoteTraceback", "KeyError"]),
        ("subprocess.run([sys.executable, '-c', 'import _opforge_env; 1 / 0'])\nfail()", ["KeyError"]),
        (
            "subprocess.check_call([sys.executable, '-c', 'import _opforge_env; 1 / 0'])",
            ["ZeroDivisionError", "CalledProcessError"],
        ),
    ],
)
def test_which_errors_ended_a_command(tmp_path, torch_python, code, kinds):
    start = "import _opforge_env, multiprocessing as mp, subprocess, sys, traceback\n"
    start += "def fail():\n    raise KeyError('lost')\n"
    run(torch_python, tmp_path, "-c", start + code, OPFORGE_TRIAL=str(tmp_path))
    assert [error.kind for error in last_errors(read_notes(tmp_path))] == kinds


def test_plain_data_loads_again_and_objects_do_not(tmp_path, torch_python):
    code = """
        import _opforge_env
        import argparse, collections, datetime, io, os, pathlib, pickle
        import numpy as np, pytest, torch

        class Callback:
            pass

        class Calls:
            def __init__(self, *reduced):
                self.reduced = reduced

            def __reduce__(self):
                return self.reduced

        def saved(value, **options):
            torch.save(value, file := io.BytesIO(), **options)
            file.seek(0)
            return file

        plain = {
            "weight": torch.nn.Parameter(torch.ones(1, dtype=torch.bfloat16)),
            "best": np.float64(0.75),
            "names": np.array(["a"]),
            "records": np.zeros(1, [("a", "f4"), ("b", object)]),
            "args": argparse.Namespace(path=pathlib.Path("a"), day=datetime.date(2020, 1, 1), kind=np.float32),
            "lists": collections.defaultdict(list, a=[1]),
            "callbacks": {Callback: {"epoch": 3}},
        }
        for options in ({}, {"_use_new_zipfile_serialization": False}, {"pickle_protocol": 4}):
            assert torch.load(saved(plain, **options), map_location="cpu") == plain
        with pytest.raises(pickle.UnpicklingError):
            torch.load(saved(plain), weights_only=True)

        forged = Calls(np.dtype, ("O8", False, True), (3, "|", None, None, None, -1, -1, 0))
        harms = [Callback(), [Callback], Calls(os.mkdir, ("harm",)), {Calls(os.mkdir, ("harm",)): 1}, forged]
        harms.append({pathlib.Path.mkdir: 1, "then": Calls(pathlib.Path.mkdir, (pathlib.Path("harm"),))})
        harms += [{Callback: Callback}, Calls(np.ndarray, ((1,), "O", b"12345678"))]
        for harm in harms:
            with pytest.raises(pickle.UnpicklingError, match="Weights only load failed"):
                torch.load(saved([np.float64(1), harm]))
            np.save("harm.npy", {"a": harm})
            with pytest.raises(ValueError, match="allow_pickle"):
                np.load("harm.npy")
        assert not os.path.exists("harm")
        assert isinstance(torch.load(saved(Callback()), weights_only=False), Callback)

        np.save("table.npy", {"a": [1, 2]})
        np.savez("rows.npz", rows=np.array([[1], [1, 2]], object), plain=np.ones(1))
        assert np.load("table.npy").item() == {"a": [1, 2]}
        assert [each.tolist() for each in np.load("rows.npz").values()] == [[[1], [1, 2]], [1]]
        with pytest.raises(ValueError, match="allow_pickle"):
            np.load("table.npy", allow_pickle=False)
        assert pickle.loads(pickle.dumps((np.load, torch.load))) == (np.load, torch.load)
        print("all held")
    """
    done = run(torch_python, tmp_path, "-c", dedent(code))
    assert done.stdout == "all held\n", done.stderr
