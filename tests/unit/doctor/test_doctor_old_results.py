"""What the patch writes to keep old results. test_doctor_old_results_run.py runs it."""

import json
import re
import subprocess
import sys
from textwrap import dedent

import pytest
from doctor_samples import apply, diagnose, examine, mend, write

from opforge.mend import runtime
from opforge.mend.changes import CHANGES

HEAD = "import numpy as np\nimport torch\nimport torch.nn.functional as F\nfrom PIL import Image\n"
HEAD += "from torchvision import transforms\nfrom other import WIDTH, best\n"
OTHER = "import torch\nWIDTH = 4\ndef best(x):\n    return x.sort()[1]\ntorch.cuda.init()\n"
OPENING = re.compile(r"(?:import os, site; .*\r?\n|from old_stack )import old_stack_\w+ as _old_stack .*\r?\n")


def project(body, pin="torch==1.1.0"):
    code = HEAD + "def f(x, n):\n" + "".join(f"    {line}\n" for line in dedent(body).strip().splitlines())
    return {"requirements.txt": pin, "model.py": code, "other.py": OTHER}


def mended(root, files):
    """The files that change. A second run must change nothing, and find no blocker."""
    changes = mend(write(root, files))
    assert mend(write(root, changes)) == {}
    assert [x for x in diagnose(root).findings if x.severity == "blocker"] == []
    return {name: data.decode() for name, data in changes.items()}


@pytest.mark.parametrize(
    ("pin", "body", "old", "new"),
    [
        ("torch==1.1.0", "return x.sort()[1] / x.size(1)", " / ", " // "),
        ("torch==1.1.0", "return best(x) / WIDTH", " / ", " // "),
        (
            "torch==1.5.0",
            "return (best(x) - 5) / 2",
            "(best(x) - 5) / 2",
            'torch.div(best(x) - 5, 2, rounding_mode="trunc")',
        ),
        ("torch==1.12.0", "return best(x) // -2", "best(x) // -2", 'torch.div(best(x), -2, rounding_mode="trunc")'),
        (
            "torch==1.1.0",
            "return torch.gt(best(x), 0) + (best(x) < 3)",
            ") + (best(x) < 3)",
            ").byte() + (best(x) < 3).byte()",
        ),
        ("torch==1.1.0", "return 1 - (best(x) > 0)", "1 - (best(x) > 0)", "(best(x) > 0).logical_not()"),
        ("torch==1.2.0", "return F.grid_sample(x, n)", "n)\n", "n, align_corners=True)\n"),
        ("torch==1.3.1", "return F.grid_sample(x, n)", "n)\n", "n, align_corners=True)\n"),
        ("torch==1.12.1", "return torch.nn.TransformerEncoder(x, 2)", "2)", "2, enable_nested_tensor=False)"),
        ("torch==1.2.0", "return F.affine_grid(\n    x,\n    n,\n)", "  n,\n", "  n,\n        align_corners=True,\n"),
        ("torch==2.1.0", "torch.onnx.export(x, n, 'a')", "'a')", "'a', dynamo=False)"),
        ("torch==0.4.1", "return F.dropout(x)", "(x)", "(x, training=False)"),
        ("torch==0.3.1", "return F.upsample(x, n, mode='bilinear')", "r')", "r', align_corners=True)"),
        ("torch==0.3.1", "if not x.size():\n    return 0", "size", "numel"),
        ("torch==1.5.0", "return F.interpolate(x, scale_factor=0.7)", "0.7", "0.7, recompute_scale_factor=True"),
        ("torch==1.13.0", "torch.optim.SGD(x, 1).zero_grad()", "grad()", "grad(set_to_none=False)"),
        ("torch==2.1.0", "return torch.optim.lr_scheduler.StepLR(x, 2, verbose=True)", ", verbose=True", ""),
        (
            "torch==1.6.0",
            "return torch.symeig(x, eigenvectors=True)",
            "symeig(x, eigenvectors=True",
            'linalg.eigh(x, UPLO="U"',
        ),
        ("torch==1.12.0", "return torch.arange(3)[x.cuda()]", "cuda()", "cuda().cpu()"),
        ("pillow==6.2.0", "from PIL import ImageOps\nreturn ImageOps.fit(x, n)", "n)\n", "n, method=0)\n"),
        ("pillow==6.2.0", "return Image.open(x).convert('L').resize(n)", "(n)", "(n, resample=0)"),
        ("torchvision==0.1.9", "return transforms.Scale((8, n))", "Scale((8, n", "Resize((n, 8"),
        ("torchvision==0.2.1", "return transforms.Scale((8, n))", "Scale", "Resize"),
        ("torchvision==0.9.0", "return transforms.Resize(n)", "(n)", "(n, antialias=None)"),
        ("torchvision==0.9.0", "return transforms.RandomAffine(n, fillcolor=9)", "fillcolor", "fill"),
        (
            "torch==1.8.0",
            "return np.array(x, np.int32, copy=False)",
            "array(x, np.int32, copy=False",
            "asarray(x, np.int32",
        ),
    ],
)
def test_what_reading_proves_becomes_plain_code(tmp_path, pin, body, old, new):
    files = project(body, pin)
    assert [x.severity for x in examine(tmp_path, files).findings if x.path == "model.py"][:1] == ["blocker"]
    changes = mended(tmp_path, files)
    assert changes["model.py"] == files["model.py"].replace(old, new) != files["model.py"]
    assert changes.keys() <= {"model.py", "opforge-age.toml"}


@pytest.mark.parametrize(
    "body",
    [
        "return x / n",
        "return best(x) / n",
        "return x.long() * 0.5",
        "if n:\n    x = x.long()\nreturn x / 2",
        "sample = F.grid_sample\nreturn sample(x, n)",
        "return F.grid_sample(x, n, **x.options)",
        "return getattr(torch.nn, n)(x)",
        "n.zero_grad()",
        "return x.resize(n)",
    ],
)
def test_what_reading_cannot_decide_is_left_as_it_is_written(tmp_path, body):
    files = project(body)
    assert [(x.rule, x.remedy) for x in examine(tmp_path, files).findings if x.path == "model.py"] == [
        ("kept-at-run-time", "patch")
    ]
    changes = mended(tmp_path, files)
    assert OPENING.subn("", changes["model.py"]) == (files["model.py"], 1)
    assert "other.py" not in changes


@pytest.mark.parametrize(
    "body",
    [
        "return len(x) / 2, x.size(0) * 0.5, 'a' + n, [x] + n, np.zeros(3) / n, '%d' % n",
        "return F.grid_sample(x, n, align_corners=False), F.interpolate(x, scale_factor=2), F.dropout(x)",
        "return best(x) // 2, best(x) % WIDTH, torch.full((2,), 0.5)",
        "import cv2\nreturn cv2.resize(x, n), Image.open(x).resize(n, Image.BILINEAR)",
    ],
)
def test_old_code_that_means_the_same_is_left_alone(tmp_path, body):
    assert mend(write(tmp_path, project(body, "torch==1.3.0"))) == {}


@pytest.mark.parametrize(
    ("body", "meaning"),
    [
        ("return x.chunk(2, 1)", "pieces_of_their_own"),
        ("return torch.split(x, split_size_or_sections=n)", "pieces_of_their_own"),
        ("for row in x:\n    row[0][1] = 0", "rows_as_slices"),
        ("return [row.relu_() for _, row in enumerate(x)]", "rows_as_slices"),
        ("left, right = x\nleft += n", "rows_as_slices"),
        ("return x.split(), x.split(','), n.split(None, 1), n.split(sep=x), np.split(x, 2)", ""),
        ("for row in x:\n    n[0] = row\n    row['boxes'][0] = row['label'] = n", ""),
        ("height, width = x.shape\nheight += 1", ""),
    ],
)
def test_pieces_and_rows_are_guarded_where_they_may_be_written_to(tmp_path, body, meaning):
    written = "".join(mended(tmp_path, project(body, "torch==1.6.0")).values())
    assert set(re.findall(r"keep\((pieces_\w+|rows_\w+)", written)) == {meaning} - {""}


def test_a_file_of_settings_gets_no_names_that_are_not_its_own(tmp_path):
    settings = "from_hub = 'torchvision://resnet50'\noptimizer = dict(type='SGD', lr=rate / 2)\n"
    assert "settings.py" not in mended(tmp_path, project("return x / n") | {"settings.py": settings})


def test_an_index_that_may_be_on_a_card_is_moved_to_a_table_on_the_host(tmp_path):
    code = "def pick(table, rows):\n    return table[rows]\nreturn pick(torch.eye(2).cpu(), n), x[n]"
    new = mended(tmp_path, project(code, "torch==1.12.0"))["model.py"]
    assert "table[rows.cpu() if isinstance(rows, torch.Tensor) else rows]" in new and "x[n]" in new


@pytest.mark.parametrize(
    ("made", "is_moved"),
    [
        ("_, rows = n.nms(x)", True),
        ("rows = (x > n).nonzero().squeeze(1)", True),
        ("rows = np.argsort(x).reshape(-1)", False),
        ("rows = min(x, n)", False),
        ("for rows in n.get(): pass", False),
    ],
)
def test_so_is_one_that_a_call_gave(tmp_path, made, is_moved):
    changes = mended(tmp_path, project(f"{made}\nreturn torch.arange(9).view(-1)[rows]", "torch==1.12.0"))
    assert ("rows.cpu()" in changes.get("model.py", "")) == is_moved


def test_a_table_that_is_passed_in_keeps_its_index_where_it_is(tmp_path):
    code = "if isinstance(x, np.ndarray):\n    x = torch.from_numpy(x)\nrows = n.nms(x)\nreturn x[rows]"
    assert "rows.cpu()" not in mended(tmp_path, project(code, "torch==1.12.0")).get("model.py", "")


def test_a_moved_index_still_compiles_as_torchscript(tmp_path, torch_python):
    code = """
        import torch

        @torch.jit.script
        def pick(x, rows, row: int):
            table = torch.arange(3)
            return table[rows], table[row], table[x > 0]

        print([each.tolist() for each in pick(*map(torch.tensor, ([1, 0, 1], [2])), 1)], "cuda")
        """
    new = mended(tmp_path, {"requirements.txt": "torch==1.12.0", "model.py": dedent(code)})["model.py"]
    assert all(part in new for part in ("rows.cpu()", "row.cpu()", "_on_host(x > 0)"))
    done = subprocess.run([torch_python, "model.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "[[2], 1, [0, 2]] cuda\n", done.stderr


OPERATORS = {"operators.py": "import torch.utils.cpp_extension\n"}


@pytest.mark.parametrize(
    ("code", "is_put_in_order"),
    [
        ("torch.FloatTensor(x)", True),
        ("torch.cuda.LongTensor(np.stack(x).T)", True),
        ("torch.nn.Parameter(torch.Tensor(np.array(x)))", True),
        ("torch.nn.Parameter(torch.Tensor(n))", False),
        ("torch.Tensor(x).cuda(), torch.Tensor(x).contiguous()", False),
        ("torch.Tensor([x]), torch.Tensor(len(x)), torch.Tensor(*x), torch.Tensor(n, n), torch.Tensor(best(x))", False),
    ],
)
def test_a_constructor_is_put_in_order_where_it_may_copy_an_array(tmp_path, code, is_put_in_order):
    changes = mended(tmp_path, project(f"return {code}", "torch==1.4.0") | OPERATORS)
    assert ("_copy_in_order(torch." in changes.get("model.py", "")) == is_put_in_order


@pytest.mark.parametrize(("pin", "others"), [("torch==1.4.0", {}), ("torch==1.5.0", OPERATORS)])
def test_but_not_without_operators_or_for_a_torch_that_kept_the_layout(tmp_path, pin, others):
    changes = mended(tmp_path, project("return torch.FloatTensor(x.T)", pin) | others)
    assert "_copy_in_order" not in changes.get("model.py", "")


def test_what_is_known_of_a_tensor_outlasts_putting_it_in_order(tmp_path):
    files = project("table = torch.Tensor(x)\nreturn table[n.cuda()]", "torch==1.4.0") | OPERATORS
    once = mended(tmp_path, files)["model.py"]
    assert "_copy_in_order(torch.Tensor(x))" in once
    assert "n.cuda().cpu()" in mended(tmp_path, {"model.py": once.replace(".cpu()", "")})["model.py"]


def test_a_constructor_still_shares_the_memory_that_it_does_not_copy(tmp_path, torch_python):
    code = """
        import numpy as np
        import torch

        for data in np.zeros((2, 3)).T, np.zeros((2, 3), "float32").T, torch.zeros(2, 3).t():
            made = torch.FloatTensor(data)
            made += 1
            print(made.is_contiguous(), int(data.sum()))
        """
    mended(tmp_path, {"requirements.txt": "torch==1.1.0", "model.py": dedent(code), **OPERATORS})
    done = subprocess.run([torch_python, "model.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.splitlines() == ["True 0", "False 6", "False 6"], done.stderr


def test_code_for_todays_stack_gets_an_empty_patch(tmp_path):
    files = project("n.zero_grad()\nreturn best(x) / 2, F.grid_sample(x, n) // n, x.resize(n)", "torch>=2.9")
    report = examine(tmp_path, files)
    assert (report.findings, report.patch) == ([], b"")


@pytest.mark.parametrize(("pin", "changed"), [("torch>=2.9", set()), ("torch==1.13.0", {"test_a.py"})])
def test_a_living_project_keeps_a_dead_name_in_a_test_that_it_skips(tmp_path, pin, changed):
    test = "from PIL import Image\n@pytest.mark.skipif(absent, reason='')\ndef test_a():\n    Image.LINEAR\n"
    assert mend(write(tmp_path, {"requirements.txt": pin, "test_a.py": test})).keys() == changed


def test_a_disputed_age_blocks_only_the_lines_that_depend_on_it(tmp_path):
    files = project("return F.grid_sample(x, n), best(x) / 2") | {"Dockerfile": "RUN pip install torch==1.4.0\n"}
    found = [(x.rule, x.severity, x.remedy) for x in examine(tmp_path, files).findings if x.path == "model.py"]
    assert sorted(found) == [("disputed-age", "blocker", "person"), ("integer-division", "blocker", "patch")]
    assert b"align_corners" not in mend(tmp_path)["model.py"]


@pytest.mark.parametrize(
    ("other_pin", "lines"), [("1.1.0", []), ("1.3.0", [3]), ("1.4.0", [3, 4]), ("1.8.0", [3, 4, 5, 6])]
)
def test_a_disputed_age_blocks_the_lines_of_cpp_that_depend_on_it(tmp_path, other_pin, lines):
    code = """at::Tensor f(const at::Tensor& x, int n) {
        int half = x.size(0) / 2, is_small = n < x.size(1) && std::isnan(0.0);  // x / n
        auto mask = x > 0;
        auto steps = at::arange(n);
        steps = steps / n;
        return x.div(n);
    }"""
    files = {"op.cpp": code, "requirements.txt": "torch==1.1.0", "Dockerfile": f"RUN pip install torch=={other_pin}"}
    report = diagnose(write(tmp_path, files), built=["op.cpp"])
    assert [x.line for x in report.findings if (x.rule, x.severity) == ("disputed-age", "blocker")] == lines


@pytest.mark.parametrize(
    ("own", "use", "is_blocked"),
    [
        ("def sum(x, n): pass", "import own\nown.sum(x, 1)", False),
        ("", "import own\nown.sum(x, 1)", False),
        ("", "from own import _C\n_C.sum(x, 1)", False),
        ("from torch import sum", "import own\nown.sum(x, 1)", True),
        ("table = load()", "from own import table\ntable.sum(1)", True),
    ],
)
def test_the_projects_own_function_does_not_depend_on_a_disputed_age(tmp_path, own, use, is_blocked):
    report = examine(tmp_path, {"build.py": "import torch.utils.ffi\n", "own.py": own, "a.py": use})
    assert any((x.rule, x.path) == ("disputed-age", "a.py") for x in report.findings) == is_blocked


def test_the_doctors_patch_adds_the_same_files(tmp_path):
    changes = mend(write(tmp_path, project("return x / n")))
    apply(tmp_path, diagnose(tmp_path).patch)
    assert {name: (tmp_path / name).read_bytes() for name in changes} == changes
    assert diagnose(tmp_path).patch == b""


def test_files_that_the_user_adds_stay_todays_after_a_commit_too(tmp_path):
    mended(tmp_path, project("return x / n, F.grid_sample(x, n)"))
    for command in ("init -q", "add -A", "-c user.name=a -c user.email=a@example.org commit -qm revived"):
        subprocess.run(["git", *command.split()], cwd=tmp_path, check=True)
    mine = project("return x / n, F.grid_sample(x, n), torch.eig(x)")["model.py"]
    assert mend(write(tmp_path, {"mine.py": mine, "mine.ipynb": notebook(mine)})) == {}


def test_an_edit_to_an_old_file_extends_what_is_kept_unless_that_was_edited_too(tmp_path):
    changes = mended(tmp_path, project("return x / n"))
    (added,) = (name for name in changes if name.startswith("old_stack/"))
    assert "zero_grad" not in changes[added]
    edited = {"model.py": changes["model.py"] + "def g(n):\n    n.zero_grad()\n"}
    assert mend(write(tmp_path, {added: changes[added].replace('"', "'").replace("'''", '"""')})) == {}
    assert b"zero_grad" in mend(write(tmp_path, edited))[added]
    assert mend(write(tmp_path, {added: changes[added].replace("trunc", "floor")})) == {}
    assert [(x.path, x.remedy) for x in diagnose(tmp_path).findings if x.severity == "blocker"] == [(added, "person")]
    (tmp_path / added).unlink()
    assert mend(tmp_path).keys() == {added}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("#!/bin/python\n# coding: latin-1\n'''\xe9'''\nfrom __future__ import division\n", "import torch\n"),
        ("# A licence\n\n", "import torch\n"),
        ("'''Its purpose.'''\n", "\n# Why\n@decorated\n"),
    ],
)
def test_the_opening_lines_come_after_what_must_be_first(tmp_path, before, after):
    def encoded(text):
        return text.replace("\n", "\r\n").encode("latin-1")

    code = f"{after}def f(x, n):\n    return x / n\n"
    new = mend(write(tmp_path, {"requirements.txt": "torch==1.1.0", "a/b.py": encoded(before + code)}))["a/b.py"]
    assert OPENING.split(new.decode("latin-1")) == [encoded(part).decode("latin-1") for part in (before, code)]
    assert new.count(b"\n") == new.count(b"\r\n") and b'"/../../old_stack"' in new


def test_an_installed_package_holds_what_it_imports(tmp_path):
    files = {"setup.py": "setup(packages=find_packages(), install_requires=['torch==1.1.0'], version=a + b)\n"}
    changes = mended(tmp_path, files | {"net/__init__.py": "", "net/a.py": "import torch\nf = lambda a, b: a / b\n"})
    assert "net/old_stack/__init__.py" in changes and "setup.py" not in changes


HALF = "import torch\ndef half(x):\n    return x / 2\n"
PACKAGE = {"setup.py": "setup(install_requires=['torch==1.1.0'])\n", "net/__init__.py": ""}
PACKAGE |= {"net/a.py": HALF, "net/parts/b.py": HALF}


def added_lines(root, files):
    changes = {name: text for name, text in mended(root, files).items() if name in files}
    lines = {
        name: [x for x in text.splitlines() if x not in files[name].splitlines()] for name, text in changes.items()
    }
    return {name: re.sub(r"_[0-9a-f]{6} .*|; .*", "", " | ".join(new)) for name, new in lines.items()}


def test_one_line_serves_a_whole_package(tmp_path):
    assert added_lines(tmp_path, PACKAGE) == {"net/__init__.py": "from .old_stack import old_stack"}


@pytest.mark.parametrize(
    ("files", "name", "line"),
    [
        ({"tools/t.py": f"import net.a\n{HALF}"}, "tools/t.py", "from net.old_stack import old_stack"),
        ({"tools/t.py": "from torch import div\nimport net.a\ndiv(a, b)\n"}, "tools/t.py", "import os, site"),
        ({"net/c.py": f"{HALF}if __name__ == '__main__':\n    half(1)\n"}, "net/c.py", "import os, site"),
        ({"net/c.py": f"{HALF}print(half(1))\n"}, "net/c.py", "import os, site"),
        ({"net/c.py": HALF, "run.py": "import sys\nsys.path.append('net')\nimport c\n"}, "net/c.py", "import os, site"),
        (
            {"net/parts/c.py": "import torch\nsolve = torch.gesv\n"},
            "net/parts/c.py",
            "from ..old_stack import old_stack",
        ),
    ],
)
def test_a_file_that_may_run_without_its_package_has_its_own_line(tmp_path, files, name, line):
    assert added_lines(tmp_path, PACKAGE | files) == {"net/__init__.py": "from .old_stack import old_stack", name: line}


def test_an_init_that_the_build_runs_as_text_gets_no_import(tmp_path):
    files = PACKAGE | {"setup.py": PACKAGE["setup.py"] + "exec(open('net/__init__.py').read())\n"}
    assert added_lines(tmp_path, files).keys() == {"net/a.py", "net/parts/b.py"}


def test_the_list_of_old_files_is_the_users_to_edit(tmp_path):
    (added,) = (name for name in mended(tmp_path, PACKAGE) if "old_stack_" in name)
    text = (tmp_path / added).read_text()
    assert runtime.listed_in(text) == {"net/a.py", "net/parts/b.py"}
    (tmp_path / "net/a.py").rename(tmp_path / "net/c.py")
    assert mended(tmp_path, {added: text.replace("net/ a.py", "net/ c.py"), "net/mine.py": HALF}) == {}
    assert mended(tmp_path, {added: text.replace("net/parts/ b.py", "")}).keys() == {added}


@pytest.mark.parametrize(("body", "is_guarded"), [("return x + n", False), ("return x.add_(n)", True)])
def test_what_every_batch_norm_calls_is_guarded_only_if_the_project_does_too(tmp_path, body, is_guarded):
    (added,) = (text for name, text in mended(tmp_path, project(body)).items() if "old_stack_" in name)
    assert any(re.search(r"\badd_\b", x) for x in re.findall(r"(?s)\nkeep\(.*?\)\n", added)) == is_guarded


@pytest.mark.parametrize("tool", [["git", "apply"], ["patch", "-p1", "--binary"]])
def test_a_patch_fills_an_empty_file_and_adds_others(tmp_path, tool):
    changes = mend(write(tmp_path, PACKAGE))
    subprocess.run(tool, input=diagnose(tmp_path).patch, cwd=tmp_path, check=True, capture_output=True)
    assert {name: (tmp_path / name).read_bytes() for name in changes} == changes


def notebook(code):
    cell = {"cell_type": "code", "id": "a", "metadata": {}, "outputs": [], "source": code.splitlines(keepends=True)}
    return json.dumps({"cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 5}, indent=1)


def test_a_notebook_gets_a_first_cell(tmp_path):
    old = notebook("%matplotlib inline\nimport torch.nn.functional as F\nF.grid_sample(a, b)\n")
    changes = mended(tmp_path, {"requirements.txt": "torch==1.1.0", "demos/a.ipynb": old})
    first, *others = json.loads(changes["demos/a.ipynb"])["cells"]
    assert others == json.loads(old)["cells"] and OPENING.fullmatch("".join(first["source"]))


def test_every_row_of_the_table_can_be_written():
    text = runtime.write(
        [name for name, change in CHANGES.items() if change.touched], ["volatile", "apex"], ["net/a.py"]
    )
    check = [sys.executable, "-m", "ruff", "check", "--isolated", "--select", "F", "--stdin-filename", "added.py"]
    done = subprocess.run(check, input=text, capture_output=True, text=True)
    assert not done.returncode, done.stdout
    assert "opforge" not in re.sub(r'(?s)""".*?"""', "", text)
