"""What recipes can say, and what is never published, with real compilers."""

import json
import re
import subprocess
import zipfile

import pytest

from opforge.base.progress import Progress
from opforge.base.settings import Settings
from opforge.catalog.sources import Sources, read_folder
from opforge.engines.host import HostEngine
from opforge.pipeline.cache import Cache, unseal
from opforge.pipeline.compile import compile_wheel
from opforge.pipeline.plan import make_plan
from opforge.store.database import Database
from support import CATALOG, ENVIRONMENTS, ROOT, recipe_of, tiny_copy

CLASSIC = ("--torch", "2.13.0", "--python", "3.11")
# A module that needs none of torch's headers compiles in a moment.
PLAIN = """#include <Python.h>
%s
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "any"};
PyMODINIT_FUNC PyInit_%s(void) { %s; return PyModule_Create(&definition); }
"""
# Each write gives the other threads their turn, as a busy machine does now and then.
FOUR_AT_ONCE = """
import io, pathlib, sys, time
import compile

class Slow(io.StringIO):
    def write(self, text):
        super().write(text)
        time.sleep(0.05)

plain = {"language": "c", "flags": [], "counts_on_lock_step": False}
units = [{"key": name, "source": f"{name}.c", **plain} for name in "abcd"]
for unit in units:
    pathlib.Path(unit["source"]).touch()
pathlib.Path("objects").mkdir()
sys.stdout = Slow()
compile.compile_units([{"name": "mine", "abi": "portable", "backend": "cpu", "units": units}])
sys.__stdout__.write(sys.stdout.getvalue())
"""


def compiled(site):
    """The files that the latest build compiled."""
    log = max((site.home / "logs").iterdir(), key=lambda path: path.stat().st_mtime_ns).read_text()
    return sorted(re.findall(r"^\[\d+/\d+\] (.*)", log, re.MULTILINE))


def test_an_edit_compiles_the_files_that_can_see_it_and_a_damaged_object_is_compiled_again(site, tmp_path):
    files = {"a.cpp": PLAIN % ('#include "inner/a.h"', "mine", ""), "b.cpp": "", "inner/a.h": '#include "../deep.h"'}
    folder = recipe_of(tmp_path / "op", files | {"deep.h": ""}, mine={"abi": "stable", "sources": ["*.cpp"]})

    def after(name, text, status=0):
        (folder / name).write_text(text)
        site.run("build", folder, "-t", "cpu", status=status)
        return compiled(site)

    assert after("b.cpp", "no C++", status=1) == ["a.cpp", "b.cpp"]
    assert after("b.cpp", "int b;") == ["b.cpp"]
    assert after("deep.h", "int deep;") == ["a.cpp"]
    for path in (site.home / "cache/objects").iterdir():
        path.write_bytes(path.read_bytes()[:-1] + b"!")
    assert after("b.cpp", "int c;") == ["a.cpp", "b.cpp"]


def test_recipes_share_the_bridges_runtime_and_none_is_there_when_it_is_compiled(tmp_path):
    settings, steps = Settings(home=tmp_path / "home", environments=ENVIRONMENTS), []

    class Watched(HostEngine):
        def run(self, step, progress):
            steps.append(step.inputs)
            return super().run(step, progress)

    engine, progress, database = Watched(settings), Progress(settings), Database(settings)
    for name in ("one", "other"):
        files = {"a.cpp": PLAIN % ("// a secret", "mine", "")}
        folder = recipe_of(tmp_path / name, files, mine={"sources": ["a.cpp"], "cxx_flags": ["-Dsecret"]})
        sources = read_folder(folder)
        sources = Sources(sources.recipe.model_copy(update={"name": name}), sources.files)
        plan = make_plan(CATALOG, sources, CATALOG.targets["cpu"])
        engine.prepare(plan.toolchain.environment, progress)
        compile_wheel(plan, 1, engine, Cache(settings.cache, database, name), Cache(tmp_path, database), progress)
    apart, *recipes = steps
    [runtime] = (tmp_path / "runtimes").iterdir()
    assert not any(b"secret" in data for data in apart.values())
    assert [unseal(runtime) in inputs.values() for inputs in recipes] == [True, True]
    assert len(list(settings.cache.glob("objects/*"))) == 2


def test_files_that_compile_at_once_get_a_line_each(site, tmp_path):
    files = {"a.cpp": PLAIN % ("", "mine", "")}
    site.run("build", recipe_of(tmp_path / "op", files, mine={"abi": "stable", "sources": ["a.cpp"]}), "-t", "cpu")
    python = next(ROOT.glob(".cache/environments/cxx-*/bin/python"))
    variables = {"PYTHONPATH": str(ROOT / "service/opforge/steps"), "MAX_JOBS": "4"}
    log = subprocess.check_output([python, "-B", "-c", FOUR_AT_ONCE], cwd=tmp_path, env=variables, text=True)
    assert sorted(log.splitlines()) == ["[1/4] a.c", "[2/4] b.c", "[3/4] c.c", "[4/4] d.c"]


def test_single_files_licences_numpy_c_and_a_suite_with_packages_and_skips(site, tmp_path):
    suite = """
import pytest, six, torch
import helper, native

def test_the_helper():
    assert helper.answer == 42 and native.__file__.endswith("native.abi3.so")

@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_on_a_card():
    assert False
"""
    source = PLAIN % ("#include <numpy/arrayobject.h>\nint new = SIZE;", "native", "import_array()")
    files = {"src/native.c": source, "src/helper.py": "answer = 42", "tests/test_it.py": suite}
    files |= {"LICENSE": "ours", "src/COPYING.txt": "theirs", "docs/terms.md": "more", "docs/LICENSE": "of the docs"}
    head = 'modules = ["src/helper.py"]\nlicense_files = ["docs/*.md"]\nsuite = "tests"\nsuite_dependencies = ["six"]'
    keys = {"abi": "stable", "sources": ["src/native.c"], "c_flags": ["-std=c11"], "macros": ["SIZE=3"]}
    done = site.run("build", recipe_of(tmp_path / "op", files, head, native=keys), "-t", "cpu")
    assert ", verified" in done.stderr
    wheel = zipfile.ZipFile(site.folder / done.stdout.strip())
    licences = ["LICENSE", "docs/terms.md", "src/COPYING.txt"]
    assert re.findall("License-File: (.*)", wheel.read("mine-1+cpu.dist-info/METADATA").decode()) == licences
    assert wheel.read("mine-1+cpu.dist-info/licenses/src/COPYING.txt") == b"theirs"

    (tmp_path / "op/tests/test_it.py").write_text(suite.replace("needs CUDA", "some day"))
    assert "1 of the tests were skipped" in site.run("build", tmp_path / "op", "-t", "cpu", status=1).stderr


def test_a_symbol_that_nothing_defines_is_never_published(site, tmp_path):
    files = {
        "op.cpp": PLAIN % ("namespace at { int suppress(int); }\nint on_gpu(int);", "op", "on_gpu(at::suppress(3))")
    }
    for abi, versions in (("classic", CLASSIC), ("portable", ()), ("stable", ())):
        folder = recipe_of(tmp_path / abi, files, op={"abi": abi, "sources": ["op.cpp"]})
        errors = site.run("build", folder, "-t", "cpu", *versions, status=1).stderr
        assert "on_gpu(int)" in errors
        assert "at::suppress(int)" in errors
    assert not list((site.folder / "dist").iterdir())


def test_a_module_that_does_not_import_is_never_published(site, tmp_path):
    files = {
        "raises.cpp": PLAIN % ("", "raises", 'return PyErr_Format(PyExc_ValueError, "not today")'),
        "crashes.cpp": PLAIN % ("", "crashes", "abort()"),
        "misnamed.cpp": PLAIN % ("", "other", ""),
    }
    extensions = {name[:-4]: {"abi": "stable", "sources": [name]} for name in files}
    errors = site.run("build", recipe_of(tmp_path / "op", files, **extensions), "-t", "cpu", status=1).stderr
    assert "raises.abi3.so does not import: ValueError: not today" in errors
    assert "crashes.abi3.so does not import: Python crashed" in errors
    assert "must be TORCH_EXTENSION_NAME" in errors
    assert not list((site.folder / "dist").iterdir())


def test_flags_that_cannot_work_are_named_with_the_cure(site, tmp_path):
    def classic(*flags):
        return {"abi": "classic", "sources": ["op.cpp"], "cxx_flags": flags}

    files = {"op.cpp": "#include <ATen/ATen.h>"}
    extensions = {"old": classic("-std=c++14"), "odd": classic("-fno-such-thing")}
    done = site.run("build", recipe_of(tmp_path / "op", files, **extensions), "-t", "cpu", *CLASSIC, "--json", status=1)
    error = json.loads(done.stdout)["jobs"][0]["error"]
    assert "Take -std=c++14 out of cxx_flags: this torch needs C++20" in error
    assert "does not know the flag -fno-such-thing. Take it out" in error


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"cxx_flags": ["-std=c++11"]}, "take -std=c++11 out of cxx_flags: the bridge needs C++17"),
        ({"c_flags": ["-march=native"]}, "take -march=native out of c_flags"),
        ({"gpu_macros": ["X"]}, 'would never be used. Set backend = "both"'),
        ({"macros": ["-DX"]}, "is not a macro such as"),
        ({"abi": "stable", "ffi_headers": ["op.h"]}, 'needs abi = "portable"'),
        ({"ffi_headers": ["op.h"]}, "op.h: f takes a float *. opforge binds TH tensors"),
        ({"backend": "both", "sources": ["twice.cu"]}, 'all of them are GPU code. Set backend = "gpu"'),
    ],
)
def test_keys_that_cannot_work_are_refused_at_once(site, tmp_path, keys, words):
    folder = recipe_of(tiny_copy(tmp_path / "op"), {"op.h": "int f(float *x);"}, op={"sources": ["twice.cpp"]} | keys)
    assert words in site.run("build", folder, "-t", "cpu", status=2).stderr
