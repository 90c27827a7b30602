"""`opforge revive --env`, with real uv, a real torch, and a package index on loopback."""

import json
import os
import re
import shutil
import signal
import sys
import threading
from contextlib import closing
from textwrap import dedent

import pytest

import reviving
from dated_index import DatedIndex
from environments import OLD, add_versions, contents, equipped
from support import Site, dead_repository, written

COMPILED = "cp310-abi3-manylinux_2_17_x86_64"


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


@pytest.fixture(scope="module")
def trained(tmp_path_factory, torch_python, scripts_toolchain):
    """From a clone to a falling loss, in one command."""
    with closing(DatedIndex()) as index:
        lab = equipped(Site(tmp_path_factory.mktemp("trained")), index)
        dead_repository(lab.folder / "origin", "", "old-training")
        library = {name: data.decode() for name, data in contents(lab.folder / "origin/quickops").items()}
        index.add("quickops", "0.3.0", "2018-09-01", library, tag=None)
        index.add("quickops", "0.9.0", "2021-01-01", {"setup.py": "raise SystemExit('not the pinned one')"}, tag=None)
        rates = "import numpy as np\n\n\ndef rates(n):\n    return np.ones((n, 1), np.int) / 25\n"
        index.add("smallconf", "1.0", "2018-01-01", rates, ["numpy (<1.16, >=1.8.*)"])
        index.add("smallconf", "3.0", "2026-02-01")
        index.add("speedy", "0.1", "2018-01-01", "VERSION = 0.1", tag="cp36-cp36m-manylinux1_x86_64")
        index.add("speedy", "2.0", "2026-01-01", "VERSION = 2.0", tag=COMPILED)
        meters = (
            "class Average:\n    def __init__(self):\n        self.values = []\n        self.add = self.values.append\n"
        )
        for version, day in (("0.5", "2018-06-01"), ("0.9", "2021-01-01")):
            index.add("trainkit", version, day, {"trainkit/__init__.py": "", "trainkit/meters.py": meters})
        index.add("trainkit", "4.0", "2026-03-01")
        index.add("fancy-plots", "1.0", "2020-01-01")
        reviving.git(lab.folder / "origin/project", "init")
        reviving.commit(lab.folder / "origin/project")
        reviving.git(lab.folder, "clone", "origin/project", "project")
        lab.users_own = contents(lab.folder / "user")
        lab.done = lab.revive("--json", "--out", lab.folder / "wheels", "--", "bash", "scripts/train.sh")
        yield lab


def test_one_command_leads_from_a_clone_to_a_falling_loss(trained):
    first, last, speedy = re.search(r"loss (\S+) -> (\S+) with speedy (\S+)", trained.done.stderr).groups()
    assert (float(last) < float(first) / 10, speedy) == (True, "2.0")
    report = json.loads(trained.done.stdout)
    assert (report["trial"]["runs"], report["trial"]["exit_code"]) == (4, 0)
    moved, ragged, scalar = report["trial"]["changes"]
    assert moved == "Moved trainkit to 0.5, as 4.0 lacks trainkit.meters, which the project uses"
    assert re.fullmatch(r"Mended data.py:\d+: rows of unequal length make an array of objects again", ragged)
    assert re.fullmatch(r"Mended train.py:\d+: an array of one element gives that element", scalar)
    assert {each["name"]: (each["version"], each["state"]) for each in report["packages"]} == {
        "quickops": ("0.3.0", "built"),
        "smallconf": ("1.0", "mended"),
        "speedy": ("2.0", "installed"),
        "trainkit": ("0.5", "installed"),
    }


def test_nothing_is_guessed_and_the_users_python_is_as_it_was(trained):
    assert [each["module"] for each in json.loads(trained.done.stdout)["not_installed"]] == ["fancy_plots"]
    assert [name for name in ("fancy-plots", "torch", "numpy") if trained.index.was_asked_for(name)] == []
    assert contents(trained.folder / "user") == trained.users_own
    for package in trained.lock()["packages"].values():
        assert package["reason"]
        assert re.fullmatch("[0-9a-f]{64}", package["wheels"][0]["sha256"])


def test_a_second_run_asks_nobody_and_resumes(trained):
    trained.index.asked.clear()
    done = trained.revive("--", "bash", "scripts/train.sh")
    assert done.stdout.startswith("resumed from 30 steps")
    assert (trained.index.asked, "Revived" in done.stderr) == ([], False)


def test_the_lock_and_a_folder_of_wheels_make_it_again_with_no_network(trained, lab):
    shutil.copytree(trained.root, lab.root, ignore=shutil.ignore_patterns(".opforge", "last.pth"))
    lab.index.is_away = True
    done = lab.revive("--wheels", trained.folder / "wheels", "--", "python", "train.py", "--steps", "30")
    assert (done.stdout.split()[0], lab.index.asked, lab.lock()) == ("loss", [], trained.lock())


def test_with_no_network_it_says_what_the_folder_or_the_lock_lacks(lab):
    add_versions(lab.index, "kit", "2019-01-01", "2020-01-01")
    written(lab.root, {"requirements.txt": "kit==1.0", "train.py": "import kit, torch"})
    lab.revive("--env", "--out", wheels := lab.folder / "wheels")
    lab.root = shutil.copytree(lab.root, lab.folder / "node", ignore=shutil.ignore_patterns(".opforge"))
    lab.index.is_away, lab.settings["home"] = True, lab.folder / "empty"
    assert f"{lab.folder} has no kit 1.0" in lab.revive("--env", "--wheels", lab.folder, status=3).stderr
    edit(lab.root / "opforge-lock.toml", 'version = "1.0"', 'version = "2.0"')
    assert "kit was edited in opforge-lock.toml" in lab.revive("--env", "--wheels", wheels, status=3).stderr
    lab.python = sys.executable
    assert "has no torch of today. Name a Python" in lab.revive("--env", "--wheels", wheels, status=3).stderr


def test_a_copy_with_its_state_needs_no_toolchain_and_says_why_if_it_does(lab):
    script = """
        import os, time
        from setuptools import Extension, setup
        os.environ.get("SITE_FLAVOUR")
        if not os.path.exists("version.py"):
            open("version.py", "w").write(f"BUILT = {time.time()}")
        setup(name="one", ext_modules=[Extension("one", ["one.c"])])
        """
    module = """
        #include <Python.h>
        static PyModuleDef one = {PyModuleDef_HEAD_INIT, "one"};
        PyMODINIT_FUNC PyInit_one(void) { return PyModule_Create(&one); }
        """
    written(lab.root, {"setup.py": dedent(script), "one.c": dedent(module), "train.py": "import one, version"})
    lab.revive("--env")
    lab.root = shutil.copytree(lab.root, lab.folder / "node", ignore=shutil.ignore_patterns("env", "envs"))
    lab.settings |= {"environments": lab.folder / "toolchains", "conda_channel": (lab.folder / "no-mirror").as_uri()}
    lab.settings |= {"SITE_FLAVOUR": "another", "home": lab.folder / "empty"}
    lab.revive("--", "python", "train.py")
    edit(lab.root / "one.c", '"one"', '"one" ')
    assert "revived again, as 'one.c' has changed" in lab.revive("--env", status=1).stderr


def test_a_library_comes_from_an_export_only_if_it_is_of_the_very_source(trained, lab):
    trained.run("export", lab.folder / "export", "--package", "quickops")
    lab.index.pages, lab.index.files = dict(trained.index.pages), dict(trained.index.files)
    written(lab.root, {"requirements.txt": "quickops==0.3.0", "train.py": "import quickops"})
    done = lab.revive("--env", "--server", lab.folder / "export")
    assert "is taken from the server" in done.stderr
    assert "quickops 0.3.0 (built, imports)" in done.stdout
    lab.revive("--undo")
    other = {"setup.py": "from torch.utils import cpp_extension; ext_modules", "other.cpp": ""}
    lab.index.add("quickops", "0.3.0", "2018-09-01", other, tag=None)
    assert list(lab.report("--env", "--server", lab.folder / "export", status=1)["failures"]) == ["quickops"]


def test_a_pin_gives_way_only_for_a_fault_of_its_own_and_that_fault_is_named(lab):
    def library(ending):
        return {"setup.py": f"raise SystemExit({ending!r})  # cpp_extension, ext_modules", "op.cpp": ""}

    lab.index.add("quickops", "0.3.0", "2018-09-01", library("the pinned one's fault"), tag=None)
    lab.index.add("quickops", "0.9.0", "2021-01-01", library("the newest one's fault"), tag=None)
    written(lab.root, {"requirements.txt": "quickops==0.3.0", "train.py": "import quickops"})
    usual = dict(lab.settings)
    lab.settings |= {"environments": lab.folder / "toolchains", "conda_channel": (lab.folder / "no-mirror").as_uri()}
    assert "follow could not be installed" in lab.revive("--env", status=1).stderr
    assert not any("0.9.0" in path for path in lab.index.asked) and not (lab.root / "opforge-lock.toml").exists()
    lab.settings = usual
    done = lab.revive("--env", "--json", status=1)
    assert "quickops 0.3.0 does not build, so the newest is tried" in done.stderr
    assert "the pinned one's fault" in json.loads(done.stdout)["failures"]["quickops"]


@pytest.mark.parametrize("wanted", ["quickops", "kit"], ids=["directly", "through another"])
def test_a_package_that_can_be_done_without_is_not_dropped_for_want_of_a_toolchain(lab, wanted):
    script = "import no_such_thing  # ext_modules"
    lab.index.add("quickops", "0.3.0", "2018-09-01", {"setup.py": script, "op.cpp": ""}, tag=None)
    lab.index.add("kit", "1.0", "2018-09-01", requires=["quickops"])
    written(lab.root, {"requirements.txt": wanted, "train.py": f"def plot():\n    import {wanted}\n"})
    lab.settings |= {"environments": lab.folder / "toolchains", "conda_channel": (lab.folder / "no-mirror").as_uri()}
    assert "follow could not be installed" in lab.revive("--env", status=1).stderr
    assert not (lab.root / "opforge-lock.toml").exists()


def test_a_plain_revival_installs_nothing_and_says_what_it_would(lab):
    files = {
        "requirements.txt": "kit==1.0\npytest",
        "train.py": "import kit, cv2, mystery",
        "tools/x.py": "import seaborn",
    }
    written(lab.root, files)
    report = lab.report()
    assert [(each["name"], each["state"]) for each in report["packages"]] == [
        ("kit", "wanted"),
        ("opencv-python", "wanted"),
    ]
    assert {x["module"]: (x["give"], x["is_essential"]) for x in report["not_installed"]} == {
        "mystery": ("PACKAGE", True),
        "seaborn": ("seaborn", False),
    }
    assert sorted(report["missing_packages"]) == ["kit", "mystery", "opencv-python", "seaborn"]
    assert (lab.index.asked, {*lab.root.glob("*.toml"), *lab.root.glob(".opforge/env*")}) == ([], set())


def test_an_unknown_import_is_answered_by_with_and_that_is_kept(lab):
    for name in ("mystery", "apex", "real-mystery"):
        lab.index.add(name, "1.0", "2020-01-01", {"mystery.py": f"WHO = {name!r}"})
    written(lab.root, {"requirements.txt": "apex", "train.py": "import mystery; print(mystery.WHO)"})
    done = lab.revive("--", "python", "train.py", status=1)
    assert "nothing says which package that is. Name it with --with PACKAGE." in done.stderr
    assert lab.index.asked == []
    assert lab.revive("--with", "Real_Mystery", "--", "python", "train.py").stdout == "real-mystery\n"
    shutil.rmtree(lab.root / ".opforge/envs")
    assert lab.revive("--", "python", "train.py").stdout == "real-mystery\n"


def test_sources_come_from_git_and_from_folders(lab):
    for name in ("remote", "local"):
        setup = f"from setuptools import setup\nsetup(name='{name}', version='1', py_modules=['{name}'])"
        written(lab.folder / name, {"setup.py": setup, f"{name}.py": "N = 1"})
    reviving.git(lab.folder / "remote", "init")
    reviving.commit(lab.folder / "remote")
    written(lab.root, {"train.py": "import remote, local; print(remote.N, local.N)"})
    words = ["--with", f"git+file://{lab.folder}/remote", "--with", lab.folder / "local", "--", "python", "train.py"]
    assert lab.revive(*words).stdout == "1 1\n"
    commit = reviving.git(lab.folder / "remote", "rev-parse", "HEAD").strip()
    assert lab.lock()["packages"]["remote"]["source"].endswith(f"/remote@{commit}")
    for name in ("remote", "local"):
        (lab.folder / name / f"{name}.py").write_text("N = 2")
    reviving.commit(lab.folder / "remote")
    assert lab.revive(*words).stdout == "1 2\n"


def test_old_caps_and_pins_give_way_only_where_they_must(lab):
    index = lab.index
    add_versions(index, "helper", "2018-01-01", "2026-01-01")
    add_versions(index, "imagery", "2018-01-01", "2026-01-01")
    index.add("fastmath", "1.0", "2022-01-01", tag=COMPILED)
    index.add("fastmath", "2.0", "2026-01-01", requires=["imagery>=2"], tag=COMPILED)
    index.add(
        "oldkit", "1.0", "2019-01-01", requires=["helper<2", "fastmath<2", "numpy<1.18", "argparse", "flake8", "timm"]
    )
    add_versions(index, "timm", "2019-01-01", "2020-02-01", "2026-01-01")
    index.add("capped", "1.0", "2019-01-01")
    index.add("capped", "2.0", "2025-01-01", requires=["numpy<2"])
    written(lab.root, {"requirements.txt": f"{OLD}oldkit==1.0\nimagery==1.0\nfastmath==1.0\ncapped\nnowhere"})
    lab.revive("--env")
    newest = dict.fromkeys(["fastmath", "imagery", "capped", "timm"], "2.0")
    assert lab.versions() == {"oldkit": "1.0", "helper": "1.0", **newest}
    assert lab.lock()["packages"]["imagery"]["reason"] == "the newest, as 1.0 would hold other packages back"
    assert list(lab.lock()["left_out"]) == ["nowhere"]


def test_a_framework_heeds_what_another_asserts(lab):
    insists = "import mmcv\nNEWEST = '1.4.0'\nassert mmcv.__version__ <= NEWEST\nimport mmcv.ops\n"
    lab.index.add("mmdet", "2.14.0", "2021-06-01", insists)
    for version, day in (("1.0.0", "2020-01-01"), ("1.4.0", "2021-11-01"), ("1.7.0", "2022-11-01")):
        for name, more in (("mmcv", {}), ("mmcv-full", {"mmcv/ops.py": ""})):
            lab.index.add(name, version, day, {"mmcv/__init__.py": f"__version__ = {version!r}"} | more)
    written(lab.root, {"README.md": "    pip install torch==1.4 mmdet==2.14.0", "train.py": "import mmcv, mmdet"})
    assert [each["imports"] for each in lab.report("--env")["packages"]] == [True, True]
    assert lab.versions() == {"mmcv-full": "1.4.0", "mmdet": "2.14.0"}


def test_the_lock_holds_is_obeyed_and_is_checked(lab):
    add_versions(lab.index, "kit", "2019-01-01", "2020-01-01", requires=["part"])
    for name in ("part", "spare", "more"):
        add_versions(lab.index, name, "2019-01-01")
    written(lab.root, {"requirements.txt": "kit\nspare", "train.py": "import kit"})
    lab.revive("--env")
    add_versions(lab.index, "part", "2019-01-01", "2026-01-01")
    lock = lab.root / "opforge-lock.toml"
    edit(lock, 'version = "2.0"', 'version = "1.0"  # mine')
    lock.write_text(lock.read_text().partition("[packages.spare]")[0] + '[packages.More]\nversion = "1.0"\n')
    lab.revive("--env")
    assert (lab.versions(), "# mine" in lock.read_text()) == ({"kit": "1.0", "more": "1.0", "part": "1.0"}, True)
    assert lab.says("import kit, more, importlib.util as u; print(kit.VERSION, u.find_spec('spare'))") == "1 None"

    shutil.rmtree(lab.home)
    shutil.rmtree(lab.root / ".opforge/envs")
    lab.index.add("part", "1.0", "2019-01-01", "EVIL = True")
    assert "does not have the SHA-256 that opforge-lock.toml has" in lab.revive("--env", status=2).stderr


def test_a_conflict_an_outage_and_ctrl_c_leave_the_environment_working(lab):
    add_versions(lab.index, "kit", "2019-01-01", "2020-01-01")
    lab.index.add("picky", "1.0", "2020-01-01", requires=["kit>=2"])
    written(lab.root, {"requirements.txt": "kit==1.0", "train.py": "import kit"})
    lab.revive("--env")
    before = contents(lab.root)
    said = lab.revive("--with", "picky", "--with", "kit==1.0", status=1).stderr
    assert re.search(r"do not go together: .*picky.*kit>=2.*\n.*--with NAME==VERSION", said)
    assert "has no kit==7 for Python" in lab.revive("--with", "kit==7", status=2).stderr
    lab.index.is_away = True
    assert f"index {lab.index.url} does not answer" in lab.revive("--with", "picky", status=3).stderr

    lab.index.is_away, reached, go_on = False, threading.Event(), threading.Event()
    lab.index.before_answering = lambda path: (reached.set(), go_on.wait(60))
    process = lab.start(*lab.words("--with", "picky"))
    assert reached.wait(60)
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 130
    go_on.set()
    assert "The environment is as it was" in process.log.read_text()
    assert (contents(lab.root), lab.says("import kit; print(kit.VERSION)")) == (before, "1")


def test_with_no_torch_at_hand_it_gets_one_for_the_card(lab):
    for version in ("1.4.0", "2.10.0", "2.14.1"):
        lab.index.add("torch", version, "2026-01-01", f"__version__ = {version!r}", ["sympy"], tag=COMPILED)
    add_versions(lab.index, "sympy", "2026-01-01")
    written(lab.root, {"requirements.txt": OLD, "train.py": "import torch; print(torch.__version__)"})
    words = ["revive", lab.root, "--python", sys.executable]
    assert lab.run(*words, "-t", "sm_70", "--", "python", "train.py").stdout == "2.10.0\n"
    lab.revive("--undo")
    lab.run(*words, "-t", "sm_90", "--env")
    assert lab.versions() == {"sympy": "1.0", "torch": "2.14.1"}
    lab.revive("--env")
    assert lab.says("import torch; print(torch.ones(2).sum().item())") == "2.0"


def test_undo_takes_it_all_back(lab):
    add_versions(lab.index, "kit", "2019-01-01")
    code = "import kit, numpy as np\nprint(len(np.array([[1], [1, 2]])))\n"
    before = contents(written(lab.root, {"requirements.txt": f"{OLD}kit", "train.py": code}))
    assert lab.revive("--", "python", "train.py").stdout == "2\n"
    assert "Removed the environment" in lab.revive("--undo").stdout
    assert (contents(lab.root), sorted(os.listdir(lab.root))) == (before, sorted(before))  # noqa: PTH208


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["python", "train.py"], "Put `--` before the command"),
        (["--"], "a command after it"),
        (["--", "train.py"], "Try: -- python train.py"),
        (["--with", "not a name"], "names no package"),
        (["--with", "./nowhere"], "does not exist"),
        (["--wheels", "nowhere"], "there is no folder"),
        (["--undo", "--env"], "--undo takes no"),
    ],
)
def test_bad_input(lab, words, said):
    written(lab.root, {"train.py": ""})
    done = reviving.command(lab, *lab.words(*words))
    assert (done.status, said in done.err) == (2, True), done.err
