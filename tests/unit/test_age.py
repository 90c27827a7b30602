"""What a project is taken to be written for."""

import json
import os
import subprocess
import sys
from datetime import date, datetime

import pytest

from opforge.base.errors import InvalidInput
from opforge.doctor.diagnosis import diagnose
from opforge.mend.run import mend
from opforge.project.age import TODAY, Age
from opforge.project.age.dates import Dates
from opforge.project.age.estimate import age_of, estimate
from opforge.project.age.given import read_given
from opforge.tree.snapshot import take_snapshot


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return root


def commit(root, day, files):
    write(root, files)
    git = ["git", "-C", root, "-c", "user.name=A", "-c", "user.email=a@example.org"]
    for command in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Work", f"--date={day}T12:00:00"]):
        subprocess.run([*git, *command], check=True)


def age(root, files=None, **given):
    return age_of(take_snapshot(write(root, files or {})), given)


@pytest.mark.parametrize(
    ("name", "text", "version"),
    [
        ("requirements.txt", "numpy\r\ntorch==1.1.0  # not torch==1.8\r\n", "1.1"),
        ("requirements.txt", "torch==1.7.1+cu110\n".encode("utf-16"), "1.7"),
        ("environment.yml", "dependencies:\n  - pytorch=0.4.1=py36_cuda9.0\n  - pytorch-lightning=1.2\n", "0.4.1"),
        ("docker/Dockerfile", "FROM pytorch/pytorch:1.4-cuda10.1-cudnn7-devel\n", "1.4"),
        ("setup.py", "TORCH_VERSION = 0\nsetup(install_requires=['torch==1.8.1'])\n", "1.8"),
        ("Pipfile", 'torch = "==1.3.1"\n', "1.3"),
        (
            "README.md",
            "* [PyTorch](https://pytorch.org) **0.3.1**\n\nFor PyTorch 1.0, see the other branch.\n",
            "0.3.1",
        ),
        ("README.md", "pip install https://example.org/torch-0.4.0-cp36-cp36m-linux_x86_64.whl\n", "0.4"),
        ("requirements.txt", "torchvision==0.5.0\n", "1.4"),
    ],
)
def test_a_statement_gives_the_version(tmp_path, name, text, version):
    found = age(tmp_path, {name: text})
    assert (found.torch.best, found.torch.disputed) == (version, None)
    assert Age.model_validate_json(found.model_dump_json()) == found


def test_nothing_old_is_todays(tmp_path):
    assert age(tmp_path, {"a.py": "import torch\n"}) == TODAY


def test_the_other_packages_are_of_torchs_day(tmp_path):
    found = age(tmp_path, {"requirements.txt": "torch==1.1\n"})
    assert (found.torchvision.best, found.numpy.best, found.predates("pillow", "7")) == ("0.3", "1.16", True)


def test_a_contradiction_is_open_only_between_its_sides(tmp_path):
    files = {"requirements.txt": "torch==1.1\n", "README.md": "Needs PyTorch 1.7.\n"}
    answers = [age(tmp_path, files).predates("torch", x) for x in ("1.1", "1.2", "1.7", "1.8")]
    assert answers == [False, None, None, True]
    assert age(tmp_path, torch="1.1").predates("torch", "1.2") is True


def test_late_commits_do_not_make_a_project_young(tmp_path):
    commit(tmp_path, "2019-11-30", {"requirements.txt": "torch>=1.1\n", "a.py": "x = 1\n", "b.py": ""})
    commit(tmp_path, "2024-01-01", {"README.md": "Thanks!\n"})
    commit(tmp_path, "2026-12-01", {"a.py": "x = 2\n", "b.py": "y = 2\n"})
    assert (age(tmp_path).torch.best, age(tmp_path).torch.since) == ("1.3", "1.1")


def test_a_few_late_commits_that_broadcast_show_in_the_names_that_came_with_it(tmp_path):
    for day in range(10, 29):
        commit(tmp_path, f"2017-03-{day}", {"a.py": f"import torch\ny = x.sum({day})\n"})
    assert age(tmp_path).predates("torch", "0.2") is True
    commit(tmp_path, "2017-09-01", {"a.py": "import torch\ny = x / x.sum(1, keepdim=True)\n"})
    assert age(tmp_path).predates("torch", "0.2") is False


def test_pins_that_were_raised_long_after_the_code(tmp_path):
    commit(tmp_path, "2019-02-01", {"requirements.txt": "torch==1.0\npillow==5.4\n", "a.py": ""})
    commit(tmp_path, "2022-03-01", {"requirements.txt": "torch==1.0\npillow==9.0\n"})
    assert age(tmp_path).predates("pillow", "7") is True
    commit(tmp_path, "2023-01-01", {"requirements.txt": "torch==1.13.1\n"})
    assert age(tmp_path).torch.disputed == ("1.0", "1.13")
    commit(tmp_path, "2023-01-02", {"a.py": "# ported\n"})
    assert age(tmp_path).predates("torch", "1.13") is False


def test_a_recent_project_with_a_range_is_todays_and_one_with_a_pin_is_not(tmp_path):
    files = {"setup.cfg": "torch>=2.4.1,<2.7\n", "README.md": "Tested with PyTorch 2.5.\n", "a.py": ""}
    commit(tmp_path / "recent", "2025-06-01", files)
    commit(tmp_path / "older", "2024-09-01", {"setup.cfg": "torch>=2.1\n", "a.py": ""})
    found = [age(tmp_path / "recent"), age(tmp_path / "copy", files), age(tmp_path / "older")]
    found.append(age(tmp_path / "recent", {"requirements.txt": "torch==2.5.1\n"}))
    assert [(x.torch.best, x.torch.disputed) for x in found] == [(x, None) for x in (None, None, "2.4", "2.5")]


def test_an_archive_keeps_its_dates_and_a_copy_has_none(tmp_path):
    assert age(tmp_path, {"requirements.txt": "torch>=1.1\n", "a.py": ""}).predates("torch", "1.5") is None
    os.utime(tmp_path / "a.py", (datetime(2021, 5, 1).timestamp(),) * 2)
    assert age(tmp_path).torch.best == "1.8"


def test_a_shallow_clone_of_a_late_commit_settles_nothing(tmp_path):
    commit(tmp_path / "all", "2018-06-01", {"a.py": "import torch\n", "LICENSE": "Copyright (c) 2017-2018 A\n"})
    commit(tmp_path / "all", "2024-05-01", {"README.md": "Thanks!\n"})
    subprocess.run(["git", "clone", "-q", "--depth=1", f"file://{tmp_path}/all", tmp_path / "last"], check=True)
    assert (age(tmp_path / "all").torch.best, age(tmp_path / "last").torch.disputed) == ("0.4", ("0.4", "2.2"))


def test_the_history_of_a_repository_around_it_is_not_its_own(tmp_path):
    commit(tmp_path, "2018-06-01", {"vendored/a.py": ""})
    assert (age(tmp_path / "vendored").torch.best, age(tmp_path / "unpacked", {"b.py": ""})) == ("0.4", TODAY)


def test_a_manual_yields_to_the_code_only_if_the_dates_agree(tmp_path):
    files = {"README.md": "Faster R-CNN in PyTorch 1.0\n", "a.py": "# torch.compile\nmask = x.to(torch.bool)\n"}
    assert age(tmp_path, files).torch.disputed == ("1.0", "1.2")
    commit(tmp_path, "2019-09-30", files)
    found = age(tmp_path).torch
    assert (found.best, found.disputed, found.reasons[0].path, found.reasons[0].line) == ("1.2", None, "a.py", 2)


@pytest.mark.parametrize(("newer_files", "is_old"), [(3, None), (20, False)])
def test_one_dead_file_does_not_date_a_large_project(tmp_path, newer_files, is_old):
    files = {f"m{number}.py": "f = torch.compile(g)\n" for number in range(newer_files)}
    assert age(tmp_path, files | {"build.py": "import torch.utils.ffi\n"}).predates("torch", "1.0") is is_old


LIBRARY = {
    "README.md": "For example, with PyTorch 1.8:\n",
    "docker/Dockerfile": "FROM pytorch/pytorch:1.6-cuda10.1\nRUN conda install python=3.6\n",
    "a.py": "if TORCH_VERSION >= (1, 12): pass\n",
    "old.py": "torch.rfft(x)\n",
}


@pytest.mark.parametrize(("released", "best"), [(date(2023, 12, 1), "2.1"), (date(2022, 5, 1), "1.12"), (None, None)])
def test_a_library_has_the_meaning_of_the_newest_torch_that_it_served(tmp_path, released, best):
    found = estimate(take_snapshot(write(tmp_path, LIBRARY)), Dates(modified=released), {}, is_library=True).torch
    assert (found.best, found.disputed) == (best, None)


def test_a_checkout_that_tests_for_many_releases_is_a_library(tmp_path):
    commit(tmp_path, "2023-12-01", LIBRARY)
    assert age(tmp_path).predates("torch", "2.0") is not False
    tests = "".join(f"digit_version(torch.__version__) < digit_version('1.{x}.0')\n" for x in (4, 7, 9))
    assert age(tmp_path, {"b.py": tests}).torch.best == "2.1"


def test_a_dispute_blocks_only_the_lines_that_depend_on_it(tmp_path):
    found = age(tmp_path, {"a.py": "import torch.utils.ffi\ndef f(x):\n    x.sum()\n    return x.sum(1)\n"})
    findings = diagnose(take_snapshot(tmp_path), found).findings
    assert [finding.line for finding in findings if finding.rule == "disputed-age"] == [4]


def test_a_name_that_is_only_tried_proves_nothing(tmp_path):
    code = "try:\n    kind = torch.bool\nexcept AttributeError:\n    kind = torch.uint8\n"
    assert age(tmp_path, {"requirements.txt": "torch==1.0\n", "a.py": code}).torch.disputed is None


PLAIN = {f"plain{number}.py": "x = 1\n" for number in range(8)}


@pytest.mark.parametrize(
    ("files", "answer"),
    [
        ({"README.md": "Needs Python 2.7."}, True),
        ({"README.md": "Needs Python 2.7 or 3.6.", "tool.py": "print 'a'\n"}, False),
        ({"train.py": "import plain0\nprint 'a'\n"}, True),
        ({"train.py": "import plain0\nfor i in xrange(3): pass\n"}, True),
        ({"stray.py": "print 'a'\n"}, None),
        ({"stray.py": "print 'a'\n", "requirements.txt": "torch==1.7\n"}, False),
        ({"stray.py": "print 'a'\n", **{f"new{n}.py": "super().f()\n" for n in range(3)}}, False),
        ({"README.md": "Python 3.6", **{f"old{n}.py": "print 'a'\n" for n in range(4)}}, None),
        ({"notes.py": '"""\nprint this\n"""\n'}, False),
    ],
)
def test_python_2_or_3(tmp_path, files, answer):
    assert age(tmp_path, PLAIN | files).predates("python", "3") is answer


def revive(root, **given):
    return write(root, mend(take_snapshot(root), age(root, **given)))


def test_the_age_outlives_its_evidence_and_leaves_later_files_out(tmp_path):
    commit(tmp_path, "2018-06-01", {"requirements.txt": "torch==0.4.1\n", "a.py": "print 'a'\n"})
    before = age(tmp_path)
    commit(revive(tmp_path), "2026-12-01", {"requirements.txt": "torch>=2.10\n"})
    assert (age(tmp_path).model_dump(), mend(take_snapshot(tmp_path), age(tmp_path))) == (before.model_dump(), {})
    after = age(tmp_path, {"mine.py": "x = 1\n"})
    assert (after.for_file("mine.py"), after.for_file("a.py").torch) == (TODAY, before.torch)


def test_the_age_is_not_written_down_where_nothing_rests_on_it(tmp_path):
    found = age(tmp_path, {"requirements.txt": "torch==1.1\n", "a.py": "import numpy\nnumpy.int\n"})
    assert [*mend(take_snapshot(tmp_path), found)] == ["a.py"]


def test_a_correction_is_kept_and_cannot_take_a_mend_back(tmp_path):
    files = {"requirements.txt": "torch==1.1\n", "README.md": "PyTorch 1.7", "a.py": "print 'a'\n"}
    assert age(revive(write(tmp_path, files))).torch.disputed
    found = age(revive(tmp_path, torch="1.4"))
    assert (found.torch.best, found.torch.disputed, found.torchvision.best) == ("1.4", None, "0.5")
    with pytest.raises(InvalidInput, match=r"mended for torch 1\.4.*--undo"):
        age(tmp_path, torch="1.8")


def test_the_reason_counts_the_commits_that_came_later(tmp_path):
    commit(tmp_path, "2019-05-02", {f"{name}.py": "" for name in "abcdefghijkl"})
    commit(tmp_path, "2019-05-30", {"a.py": "x = 1\n"})
    commit(tmp_path, "2019-10-17", {"a.py": "x = 2\n"})
    said = [reason.says for reason in age(tmp_path).torch.reasons]
    assert said == ["2 of the 3 commits to code in this clone were made by May 2019"]


def test_an_upper_limit_with_no_dates_gives_its_newest_release(tmp_path):
    found = age(tmp_path, {"a.py": "import torch.utils.ffi\n"}).torch
    assert (found.best, found.disputed) == ("0.4.1", ("0.1.12", "0.4.1"))


def test_a_sum_of_masks_is_given_as_the_reason(tmp_path):
    code = "import torch\ndef iou(p, g):\n    return (p > .5) + (g > .5)\n"
    found = age(tmp_path, {"requirements.txt": "torch==1.1\n", "a.py": code})
    (finding,) = (x for x in diagnose(take_snapshot(tmp_path), found).findings if x.line == 3)
    assert "A comparison gave bytes" in finding.detail


NEVER = ("python==2.8", "torch==1.14", "numpy==1.27", "pillow==6.3", "cython==2.0")


def test_versions_as_people_type_them():
    given = read_given(["PyTorch=1.7.1+cu110, PIL == 6.2", "python2.7"])
    assert given == {"torch": "1.7.1", "pillow": "6.2", "python": "2.7"}
    for bad in ("torch>=1.1", "torch", "tensorflow==1.4", "torch==0.7", "torch==1.1 torch==1.2", *NEVER):
        with pytest.raises(InvalidInput):
            read_given([bad])


def test_the_doctor_takes_several_versions_and_its_patch_keeps_them(tmp_path):
    command = [sys.executable, "-m", "opforge", "doctor", "--written-for", "torch==1.1", "python==2.7", tmp_path]
    report = json.loads(subprocess.run([*command, "--json", "--diff"], capture_output=True, check=True).stdout)
    assert [report["written_for"][x]["best"] for x in ("torch", "python", "numpy")] == ["1.1", "2.7", "1.16"]
    subprocess.run(["git", "apply"], input=report["patch"], text=True, cwd=tmp_path, check=True)
    assert age(tmp_path).model_dump(mode="json") == report["written_for"]
