"""`opforge revive` on a small dead repository, with real compilers and a real Python environment."""

import json
import shutil
import signal
import subprocess
import sys
import tomllib
import zipfile

import pytest

from opforge.model.binaries import DeviceCode, device_code
from support import ROOT, TOKEN, TORCH_PYTHON, Site, dead_repository, missing, wait_for, written

TRAINED = "[49.0, 49.0] 2.0\n"


def snapshot(folder):
    files = (path for path in folder.rglob("*") if "__pycache__" not in path.parts)
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in files}


def environment(folder):
    """A virtual environment of the user's own, which borrows the tests' torch."""
    if not TORCH_PYTHON.exists():
        missing("the torch that `make test` installs")
    subprocess.run([TORCH_PYTHON, "-m", "venv", "--without-pip", folder], check=True)
    borrowed = next(TORCH_PYTHON.parents[1].glob("lib/*/site-packages"))
    (next(folder.glob("lib/*/site-packages")) / "borrowed.pth").write_text(f"{borrowed}\n")
    return folder / "bin/python"


def python_says(python, folder, *arguments):
    """With no compiler on the path."""
    options = {"capture_output": True, "text": True, "env": {"PATH": "/nowhere", "PYTHONDONTWRITEBYTECODE": "1"}}
    done = subprocess.run([python, *arguments], cwd=folder, **options)
    return done.stdout or done.stderr


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """The repository, revived once. Its home makes the later revivals quick."""
    site = Site(tmp_path_factory.mktemp("revive"))
    site.root, site.python = dead_repository(site.folder / "dead"), environment(site.folder / "env")
    site.before = snapshot(site.root)
    site.done = site.run("revive", site.root, "-t", "cpu", "--python", site.python, "--json")
    return site


@pytest.fixture
def again(first, site):
    shutil.copytree(first.home, site.home)
    site.python = environment(site.folder / "env")
    site.revive = lambda root, *more, **how: site.run(
        "revive", root, "-t", "cpu", "--python", site.python, *more, **how
    )
    return site


def test_every_era_builds_imports_and_trains(first):
    report = json.loads(first.done.stdout)
    assert {module["name"]: (module["abi"], module["imports"], module["path"]) for module in report["modules"]} == {
        "lib.scale._ext.scale": ("portable", True, "lib/scale/_ext/scale/_scale.abi3.so"),
        "lib.halves": ("portable", True, "lib/halves.abi3.so"),
        "_ext": ("portable", True, "ops/_ext.abi3.so"),
        "jit.square_plugin": ("portable", True, "jit/square_plugin.abi3.so"),
    }
    assert (report["status"], report["missing_packages"]) == ("clean", {"a_plotting_package": ["tools/train.py"]})
    assert "Running the repository's build scripts on a copy" in first.done.stderr
    assert python_says(first.python, first.root, "tools/train.py") == TRAINED
    assert python_says(first.python, "/", "-c", "import shifting; print(shifting._ext.__name__)") == "_ext\n"
    assert python_says(TORCH_PYTHON, first.root, "-c", "import _ext; print(_ext.shift.__name__)") == "shift\n"
    first.run("doctor", first.root, "--python", first.python.parents[1])


def test_the_scripts_ran_on_a_copy_and_no_native_source_was_edited(first):
    after = snapshot(first.root)
    assert {name for name, data in first.before.items() if after[name] != data} == {
        *("lib/halves.pyx", "lib/scale/function.py", "lib/scale/build.py", "lib/scale/_ext/scale/__init__.py"),
        *("jit/plugins.py", "tools/train.py"),
    }


def test_the_recipe_has_what_the_scripts_and_make_sh_said(first):
    text = (first.root / "opforge.toml").read_text()
    by_name = {table.pop("name"): table for table in tomllib.loads(text)["extensions"]}
    assert by_name["_ext"] == {
        "backend": "both",
        "abi": "portable",
        "checkout_folder": "ops",
        "include_dirs": ["ops/include"],
        "sources": ["ops/src/shift.cpp"],
        "gpu_sources": ["ops/src/shift_cuda.cu"],
        "macros": ["STEP=3"],
        "gpu_macros": ["WITH_CUDA"],
        "cxx_flags": ["-fno-strict-overflow"],
        "nvcc_flags": ["-O2"],
        "hipcc_flags": ["-O2"],
        "written_for": {"torch": "0.4.1"},
    }
    ffi = by_name["lib.scale._ext.scale"]
    assert ffi["gpu_sources"] == ["lib/scale/src/scale_cuda.c", "lib/scale/src/scale_kernel.cu"]
    assert (ffi["nvcc_flags"], ffi["c_flags"]) == (
        ["--use_fast_math"],
        ["-fno-strict-overflow", "-std=c99", "-fopenmp"],
    )
    assert "which opforge sets: -std=c++11\n# Left out, as the target sets the architectures: -arch=sm_35" in text


@pytest.mark.parametrize(("target", "code"), [("sm_52", (("sm_52",), ("sm_52",))), ("gfx90a", (("gfx90a",),))])
def test_it_is_an_ordinary_recipe_that_builds_for_cards(first, again, docker_client, target, code):
    done = again.run("build", first.root, "-t", target, engine="docker")
    wheel = zipfile.ZipFile(again.folder / done.stdout.strip())
    for name in ("_ext.abi3.so", "lib/scale/_ext/scale/_scale.abi3.so"):
        assert device_code(wheel.read(name)) == DeviceCode(*code)
    assert "-cp311-abi3-" in done.stdout
    assert any(name.endswith(".dist-info/licenses/LICENSE") for name in wheel.namelist())


def test_a_second_run_does_nothing_and_an_edit_is_built_and_undo_keeps_edits(again):
    root = dead_repository(again.folder / "dead")
    before = snapshot(root)
    again.revive(root)
    revived = snapshot(root)
    assert "Nothing has changed" in again.revive(root, engine="docker", DOCKER_HOST="unix:///nowhere").stderr
    assert snapshot(root) == revived

    edits = {"jit/square.cpp": (b"x * x", b"x + x"), "tools/train.py": (b"Scale(4.0)", b"Scale(5.0)")}
    for name, (old, new) in edits.items():
        (root / name).write_bytes(revived[name].replace(old, new))
    (root / "opforge.toml").write_bytes(recipe := revived["opforge.toml"].replace(b"STEP=3", b"STEP=4"))
    assert "opforge.toml is yours, and was kept" in again.revive(root).stdout
    assert python_says(again.python, root, "tools/train.py") == "[18.0, 18.0] 2.0\n"

    assert "wrote there has been edited: opforge.toml" in again.run("revive", root, "--undo").stdout
    assert snapshot(root) == before | {n: before[n].replace(*e) for n, e in edits.items()} | {"opforge.toml": recipe}
    assert not list(again.python.parents[1].rglob("*opforge*"))


def test_two_checkouts_with_one_name_each_get_their_own(again):
    roots = [dead_repository(again.folder / side / "dead", "ops/|common/|LICENSE") for side in "ab"]
    for root, step in zip(roots, "37", strict=True):
        (root / "ops/setup.py").write_text((root / "ops/setup.py").read_text().replace("'STEP', 3", f"'STEP', {step}"))
        written(root, {"README.md": "", "tools/run.py": "import torch, _ext; print(_ext.shift(torch.zeros(1)).item())"})
        again.revive(root)
    assert [python_says(again.python, "/", root / "tools/run.py") for root in roots] == ["3.0\n", "7.0\n"]


def test_the_recipes_top_is_the_users_and_its_tables_follow_the_script(again):
    """Also in a clone, which has the recipe and nothing else of the revival."""
    root = dead_repository(again.folder / "dead", "ops/|common/|LICENSE")
    again.revive(written(root, {"README.md": ""}))
    recipe, script = root / "opforge.toml", root / "ops/setup.py"
    recipe.write_bytes(b'suite = "parity"  # mine\r\n' + recipe.read_bytes().replace(b"\n", b"\r\n"))
    script.write_text(script.read_text().replace("'STEP', 3", "'STEP', 7"))
    assert "ops/setup.py has changed" in again.run("doctor", root, status=4).stdout
    shutil.rmtree(root / ".opforge")
    again.revive(root)
    assert (
        python_says(again.python, "/", "-c", "import torch, _ext; print(_ext.shift(torch.zeros(1)).item())") == "7.0\n"
    )
    assert recipe.read_bytes().startswith(b'suite = "parity"  # mine\r\nname = "dead"\r\n')

    shutil.rmtree(again.folder / "env")
    environment(again.folder / "env")
    assert "Nothing has changed" not in again.revive(root).stderr
    assert python_says(again.python, "/", "-c", "import _ext; print(1)") == "1\n"


def test_for_the_cpu_all_is_mended_and_what_has_no_gpu_code_is_built(again):
    script = "from setuptools import setup\nfrom torch.utils.cpp_extension import BuildExtension, CUDAExtension as E\n"
    script += "setup(cmdclass={'build_ext': BuildExtension}, "
    files = {"k.cu": "__global__ void k() {}", "old.py": "import numpy as np\nnp.int"}
    root = written(again.folder / "dead", files | {"setup.py": script + "ext_modules=[E('k', ['k.cu'])])"})
    assert "k: not built, as it needs a GPU" in again.revive(root, status=4).stdout
    assert (root / "old.py").read_text().endswith("\nint")

    dead_repository(root, "jit/square.cpp")
    written(root, {"setup.py": script + "ext_modules=[E('square_plugin', ['jit/square.cpp'])])"})
    assert "square_plugin: portable, imports" in again.revive(root).stdout


def test_detops_does_not_hide_a_revived_operator_even_if_it_is_installed_later(again):
    root = again.folder / "dead"
    dead_repository(root / "cuda_functions", "jit/")
    written(root, {"run.py": "from cuda_functions.jit import square\nprint(square.module().__name__)"})
    again.revive(root)
    written(next(again.folder.glob("env/lib/*/site-packages")), {"cuda_functions/__init__.py": ""})
    assert python_says(again.python, "/", root / "run.py") == "square_plugin\n"


def test_one_failure_costs_one_extension_and_a_failure_of_all_changes_nothing(again):
    root = dead_repository(again.folder / "dead", "jit/|lib/(setup|halves)")
    written(
        root,
        {
            "jit/square.cpp": "#include <ATen/TensorIterator.h>",
            "more/setup.py": "from setuptools import setup\n1 / 0\next_modules",
        },
    )
    report = json.loads(again.revive(root, "--abi", "portable", "--json", status=1).stdout)
    assert [module["imports"] for module in report["modules"]] == [True, None]
    assert "The bridge does not offer ATen/TensorIterator.h" in report["modules"][1]["error"]
    assert "ZeroDivisionError" in report["failures"]["more/setup.py"]

    again.run("revive", root, "--undo")
    shutil.rmtree(root / "lib")
    before = snapshot(written(root, {"old.py": "import numpy as np\nnp.int"}))
    assert "the checkout is as it was" in again.revive(root, "--abi", "portable", status=1).stdout
    assert snapshot(root) == before


def test_a_slip_starts_no_classic_build_and_the_report_advises_only_what_is_untried(again):
    root = dead_repository(again.folder / "dead", "jit/")
    done = again.revive(written(root, {"jit/square.cpp": "#include <TH/TH.h>\nint missing_semicolon"}), status=1)
    assert done.stderr.count("cpu: failed") == 1
    assert "try --abi classic" in done.stdout
    assert [x for x in ("Left for you", "revive` builds", "suite", "abi =") if x in done.stdout + done.stderr] == []

    written(root, {"jit/square.cpp": "#include <ATen/TensorIterator.h>"})
    done = again.run("revive", root, "-t", "cpu", "--python", sys.executable, status=1)
    assert "Name a Python that has torch" in done.stdout
    assert "Not portable. The bridge does not offer ATen/TensorIterator.h." in done.stdout
    assert [words for words in ("--abi", "abi =") if words in done.stdout + done.stderr] == []


def test_what_the_bridge_lacks_is_built_classic_for_the_users_torch(again):
    source = """#include <c10/util/Backtrace.h>\n#include <Python.h>
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "square_plugin"};
    PyMODINIT_FUNC PyInit_square_plugin() { c10::get_backtrace(); return PyModule_Create(&definition); }"""
    root = written(dead_repository(again.folder / "dead", "jit/"), {"jit/square.cpp": source})
    done = again.revive(root)
    assert "classic, imports" in done.stdout
    assert "Not portable. The bridge does not offer c10/util/Backtrace.h." in done.stdout
    assert 'abi = "classic"' in (root / "opforge.toml").read_text()
    assert list(again.settings["environments"].glob("torch2.14*")) == []

    written(root, {"jit/square.cpp": source.replace("c10::get_backtrace()", "void absent(); absent()")})
    assert "undefined symbol: absent" in again.revive(root, status=1).stdout


def test_a_classic_library_means_what_it_meant_too(again):
    root = shutil.copytree(ROOT / "tests/data/old-meaning", again.folder / "dead")
    first_table = "[[extensions]]".join((root / "opforge.toml").read_text().split("[[extensions]]")[:2])
    again.revive(written(root, {"opforge.toml": first_table.replace("portable", "classic")}))
    assert "1 passed" in python_says(again.python, root, "-m", "pytest", "-q", "-m", "not gpu", "suite")


def test_native_code_that_no_script_builds_is_named(site):
    root = written(site.folder / "dead", {"CMakeLists.txt": "", "op.cu": "__global__ void spin(float* x) { *x = 1; }"})
    assert "Native code that was not built\n  op.cu\n" in site.run("revive", root, "-t", "sm_90", status=4).stdout


def test_a_dry_run_in_a_container_shows_the_recipe_and_the_patch(docker_site):
    root = dead_repository(docker_site.folder / "dead")
    before = snapshot(root)
    done = docker_site.run("revive", root, "--dry-run")
    assert "in a container with no network" in done.stderr
    assert 'name = "lib.scale._ext.scale"' in done.stdout
    assert "+    _load_built(name=name" in done.stdout
    assert snapshot(root) == before


def test_ctrl_c_in_the_build_leaves_the_checkout_as_it_was(site):
    root = dead_repository(site.folder / "dead")
    before = snapshot(root)
    process = site.start("revive", root, "-t", "cpu")
    wait_for(lambda: "cpu: compile" in process.log.read_text(), 300)
    process.send_signal(signal.SIGINT)
    assert process.wait(20) == 130
    assert snapshot(root) == before


def test_a_server_builds_and_is_sent_no_script(again, docker_client):
    again.settings |= {"token": TOKEN}
    again.serve(engine="docker")
    root = dead_repository(again.folder / "served", "jit/|lib/(setup|halves)")
    again.revive(root, "--server", again.url, "--out", "wheels", home=again.folder / "elsewhere")
    assert [path.name for path in (again.folder / "wheels").iterdir()] == [
        "served-0.1.0+cpu-cp311-abi3-manylinux_2_28_x86_64.whl"
    ]
    assert python_says(again.python, root, "-c", "import lib.halves; print(1)") == "1\n"
    assert not any(b"cythonize('halves.pyx')" in path.read_bytes() for path in (again.home / "files").glob("*/*"))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["nowhere"], "There is no folder nowhere"),
        ([".", "--abi", "stable"], "Unknown ABI 'stable'"),
        ([".", "--python", "/bin/false"], "does not run as Python"),
        ([".", "-t", "sm_35"], "Unknown target"),
    ],
)
def test_bad_input_is_refused(site, arguments, words):
    assert words in site.run("revive", *arguments, status=2).stderr
