"""A whole library goes from its source to its own wheel, and from there into a user's Python."""

import html
import json
import os
import re
import shutil
import subprocess
from contextlib import closing
from email.parser import BytesParser
from types import SimpleNamespace

import pytest

import reviving
from libraries import PackageIndex, committed, pure_wheel, sdist_of, small_library, users_python
from opforge.base import archives
from support import TOKEN, TORCH_PYTHON, Site, fake_card, written, zipped

WITH_OPS = ("--build-env", "BOXLIB_WITH_OPS=1")
DIST_INFO = "box_lib-1.4.0+cpu.dist-info"
NUMBERS_ITS_MODULE = """
import shutil
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

class AsCMakeDoes(build_ext):
    def run(self):
        super().run()
        for number in (".1", ".1.2"):
            shutil.copy(self.get_ext_fullpath("op"), self.get_ext_fullpath("op") + number)

setup(name="plain", version="1.2", ext_modules=[Extension("op", ["op.c"])], cmdclass={"build_ext": AsCMakeDoes})
"""


def contents(path):
    return archives.unzip(path.read_bytes(), archives.OUTPUTS)


def built(site, *arguments, **settings):
    [job] = json.loads(site.run("build", *arguments, "--json", **settings).stdout)["jobs"]
    return job["wheel"], site.folder / "dist" / job["wheel"]["filename"]


@pytest.fixture(scope="module")
def lab(tmp_path_factory, torch_python, scripts_toolchain):
    """The release has been built from an index, which also has what it requires, and a torch that nobody wants."""
    folder = tmp_path_factory.mktemp("lab")
    with closing(PackageIndex(folder / "index")) as index, closing(Site(folder)) as site:
        sdist = sdist_of(small_library(folder / "source"))
        index.add("box-lib", "Box_Lib-1.4.0.tar.gz", sdist)
        for version, needs in [("2.0", "torch"), ("3.0", "torch>=99")]:
            names = pure_wheel("boxnames", version, f"NAME = 'box{version}'", [needs])
            index.add("boxnames", f"boxnames-{version}-py3-none-any.whl", names)
        index.add("torch", "torch-99-py3-none-any.whl", pure_wheel("torch", "99", ""))
        site.settings |= {"PIP_INDEX_URL": index.url, "PIP_CONFIG_FILE": os.devnull, "PIP_FIND_LINKS": ""}
        wheel, path = built(site, " BOX.lib == 1.4 ", "-t", "cpu", *WITH_OPS)
        yield SimpleNamespace(site=site, index=index, sdist=sdist, wheel=wheel, path=path)


def test_the_wheel_is_the_librarys_own(lab):
    files = contents(lab.path)
    metadata = BytesParser().parsebytes(files[f"{DIST_INFO}/METADATA"])
    assert [metadata[key] for key in ("Name", "Version", "Author")] == ["box-lib", "1.4.0+cpu", "A. Researcher"]
    assert metadata.get_all("Requires-Python") == [">=3.10"]
    assert metadata.get_all("Requires-Dist")[:3] == ["torch>=2.10", "numpy>=1.11", "boxnames>=2"]
    assert "Needs PyTorch 1.1.0" in metadata.get_payload()
    assert sorted(metadata.get_all("License-File")) == ["LICENSE", "vendor/shapes/COPYING"]
    assert files[f"{DIST_INFO}/licenses/vendor/shapes/COPYING"] == b"The licence of the headers.\n"
    assert {name.partition("/")[0] for name in files} == {"boxlib", DIST_INFO, "box_lib-1.4.0+cpu.data"}
    origin = {"kind": "index", "name": "Box_Lib-1.4.0.tar.gz", "digest": archives.sha256(lab.sdist)}
    assert lab.wheel["info"]["library"]["origin"] == origin


def test_the_patch_in_the_wheel_leads_back_to_the_authors_python(lab, tmp_path):
    archives.write_tree(contents(lab.path), tmp_path)
    original = (lab.site.folder / "source/boxlib/__init__.py").read_text()
    assert (tmp_path / "boxlib/__init__.py").read_text() != original
    subprocess.run(["git", "apply", "--reverse", f"{DIST_INFO}/opforge/python.patch"], cwd=tmp_path, check=True)
    assert (tmp_path / "boxlib/__init__.py").read_text() == original


def test_asking_again_runs_no_script_and_compiles_nothing(lab):
    said = lab.site.run("build", "box-lib==1.4.0", "-t", "cpu", *WITH_OPS).stderr
    assert "from the store" in said and "build scripts" not in said


@pytest.mark.parametrize("way", ["opforge install", "the page's line"])
def test_it_installs_from_an_export_with_its_requirements_and_leaves_torch_alone(lab, tmp_path, way):
    python = users_python(tmp_path / "env")
    variables = lab.site.env(PATH=f"{python.parent}:{os.environ['PATH']}")
    lab.site.run("export", tmp_path / "site", "--package", "box-lib")
    if way == "opforge install":
        options = ["--server", tmp_path / "site", "--python", python, "-t", "cpu", "--allow-unverified"]
        assert "It has 1.4.0" in lab.site.run("install", "box-lib==1.5", *options, status=2).stderr
        lab.site.run("install", "Box_Lib==1.4.0", *options)
    else:
        line = html.unescape(
            re.search(r'data-copy="(pip install [^"]+)"', (tmp_path / "site/index.html").read_text())[1]
        )
        subprocess.run(
            line.replace("https://THIS-SITE", f"file://{tmp_path}/site"), shell=True, env=variables, check=True
        )
    ran = subprocess.run(
        "boxlib-hello; boxlib-area; pip check", shell=True, env=variables, capture_output=True, text=True
    )
    assert ran.stdout.splitlines() == ["hello", "box2.0 18.0 1", "No broken requirements found."], ran.stderr


def test_its_own_tests_are_the_gate_and_every_skip_is_shown(lab, tmp_path):
    commit = committed(small_library(tmp_path / "boxlib"), "v1.4.0")
    with closing(Site(tmp_path / "site", runtime_python=TORCH_PYTHON)) as site:
        shutil.copytree(lab.site.home / "cache/objects", site.home / "cache/objects")
        asked = [f"git+file://{tmp_path}/boxlib@v1.4.0", "-t", "cpu", *WITH_OPS, "--suite", "tests"]
        asked += ["--skip-test", "test_download[a=1]=It needs <the> network"]
        refusal = site.run("build", *asked, status=1).stderr
        assert "1 of the tests gave wrong results" in refusal and not list((site.folder / "dist").iterdir())
        wheel, path = built(site, *asked, "--skip-test", "test_wrong.py = It is wrong")
        assert wheel["channel"] == "verified"
        assert wheel["info"]["library"]["origin"] == {"kind": "git", "name": "boxlib", "digest": commit}
        assert wheel["info"]["suite_dependencies"] == ["boxnames>=2"]
        site.run("export", tmp_path / "export", "--all")
        report = json.loads((tmp_path / f"export/wheels/{wheel['sha256']}.json").read_text())["evidence"][-1]["report"]
        assert [report["counts"][key] for key in ("passed", "native_passed", "skipped")] == [5, 3, 4]
        assert [(skip["on_request"], skip["tests"]) for skip in report["skips"]] == [
            (True, {"tests/test_wrong.py": 1}),
            (True, {"tests/test_area.py::test_download": 1}),
            (False, {"tests/test_area.py::test_drawing": 2}),
        ]
        page = (tmp_path / f"export/wheels/{wheel['sha256']}.html").read_text()
        for text in ("It needs &lt;the&gt; network", "a_drawing_package", "test_drawing (2 cases)", commit):
            assert text in page
        # The same tests prove nothing once those that call the native code are gone.
        files = contents(path)
        name = f"{DIST_INFO}/opforge/suite/tests/test_area.py"
        files[name] = re.sub(rb"def test_(area|operator|method)", rb"def \1", files[name])
        (tmp_path / path.name).write_bytes(zipped(files))
        said = site.run("verify", tmp_path / path.name, "--python", TORCH_PYTHON, status=3).stdout
        assert "no test was seen to run the wheel's native code" in said


def test_a_folder_builds_for_a_card_on_which_only_calls_with_its_tensors_count(tmp_path, torch_python):
    folder = small_library(tmp_path / "boxlib")
    written(folder, {".gitignore": "secret.json\n", "boxlib/tables/secret.json": "1", "common/more.json": "2"})
    (folder / "boxlib/tables/more.json").symlink_to("../../common/more.json")
    with closing(Site(tmp_path / "site")) as site:
        tests = ["--suite", folder / "tests/test_area.py", "--skip-test", "test_download=It needs the network"]
        wheel, path = built(site, folder, "-t", "sm_52", *WITH_OPS, "--build-env", "KEY=a-secret", *tests)
        fake_card(tmp_path, tmp_path / "card", torch_python)
        verify, node = (
            ["verify", path, "--python", tmp_path / "torch-python"],
            {"PATH": f"{tmp_path}:{os.environ['PATH']}"},
        )
        (tmp_path / "card").write_text("good")
        assert (
            "no test was seen to run the wheel's native code on the card" in site.run(*verify, status=3, **node).stdout
        )
        (tmp_path / "card").write_text("holds every tensor")
        assert "4 tests passed on Fake Titan. 3 ran its native code" in site.run(*verify, **node).stdout
    assert wheel["info"]["architectures"] == ["sm_52"] and wheel["info"]["abi"] == "portable"
    assert sorted(archives.under("boxlib/tables", files := contents(path))) == ["more.json", "unit.json"]
    assert not any(b"a-secret" in data or os.fsencode(tmp_path) in data for data in files.values())
    assert not (folder / "boxlib/version.py").exists()


def test_a_library_that_builds_its_operators_only_when_asked_says_how(lab):
    said = lab.site.run("build", "box-lib==1.4.0", "-t", "cpu", status=2).stderr
    assert "built as pure Python" in said and "BOXLIB_WITH_OPS" in said and "--build-env" in said


def test_a_module_is_packed_once_though_its_build_also_gives_it_numbered_names(site, tmp_path):
    written(tmp_path / "plain", {"setup.py": NUMBERS_ITS_MODULE, "op.c": reviving.SOURCE % 1})
    _, path = built(site, tmp_path / "plain", "-t", "cpu")
    assert [name for name in contents(path) if ".so" in name] == ["op.abi3.so"]


def test_a_source_that_an_sdist_was_made_without_is_named(lab, tmp_path):
    (tmp_path / "Box_Lib-1.4.0.tar.gz").write_bytes(sdist_of(small_library(tmp_path / "boxlib", "(?!csrc/card)")))
    said = lab.site.run("build", tmp_path / "Box_Lib-1.4.0.tar.gz", "-t", "sm_52", *WITH_OPS, status=1).stderr
    assert "It needs csrc/card.cu, which is not there. This archive was made without it" in " ".join(said.split())


def test_a_missing_submodule_is_named(lab, tmp_path):
    folder = small_library(tmp_path / "boxlib", "(?!vendor)")
    written(folder, {".gitmodules": '[submodule "shapes"]\r\n\tpath = vendor/shapes\r\n\turl = ../gone\r\n'})
    said = " ".join(lab.site.run("build", folder, "-t", "cpu", *WITH_OPS, status=2).stderr.split())
    assert "lacks its submodule vendor/shapes" in said and "git submodule update --init" in said


def test_a_real_release_goes_from_a_post_to_a_right_result(docker_site, torch_python, tmp_path):
    """The server takes it from this machine's usual index, and builds it in containers."""
    http = docker_site.serve(token=TOKEN)
    posted = http.post("/v1/builds", json={"package": "torchsort==0.1.9", "targets": ["cpu"]}).raise_for_status()
    [job] = docker_site.finished(posted.json()["id"])["jobs"]
    assert job["state"] == "succeeded", job["error"]
    page = http.get("/", params={"package": "torchsort"}).text
    line = html.unescape(re.search(r'data-copy="(pip install [^"]+)"', page)[1])
    python = users_python(tmp_path / "env")
    code = (
        "import torch, torchsort; print(torchsort.soft_rank(torch.tensor([[8., 0, 5]]), regularization_strength=.01))"
    )
    variables = docker_site.env(PATH=f"{python.parent}:{os.environ['PATH']}")
    ran = subprocess.run(f'{line} && pip check && python -c "{code}"', shell=True, env=variables, capture_output=True)
    assert ran.stdout.endswith(b"tensor([[3., 1., 2.]])\n"), ran.stderr.decode()
    again = docker_site.run("build", "torchsort==0.1.9", "-t", "cpu", "--server", docker_site.url, token=TOKEN)
    assert "from the store" in again.stderr
