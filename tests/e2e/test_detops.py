"""The main job: POST a build of detops, install the wheels with pip, and run the operators."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from opforge.base import archives
from opforge.model.binaries import DeviceCode, device_code
from opforge.tree.own_code import own_code
from reviving import commit, git
from support import ROOT, Site, sha256

OPERATORS = """
import json, torch, detops
from cuda_functions.nms_3D.pth_nms import nms_gpu
from cuda_functions.roi_align_2D.roi_align.crop_and_resize import CropAndResizeFunction

dets = torch.tensor([[0, 0, 9, 9, 0, 9, 0.8], [0, 0, 9, 9, 0, 8, 0.9], [20, 20, 29, 29, 0, 9, 0.1]])
image = torch.arange(8.0).view(1, 1, 1, 8)
crop = CropAndResizeFunction(1, 4)(image, torch.tensor([[0.0, 0, 1, 1]]), torch.zeros(1).int())
print(json.dumps([nms_gpu(dets, 0.5).tolist(), crop.flatten().tolist(), torch.__version__]))
"""


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with closing(Site(tmp_path_factory.mktemp("detops"), engine=None)) as site:
        posted = site.serve().post("/v1/builds", json={"recipe": "detops", "targets": ["cpu", "sm_52"]})
        assert posted.status_code == 202
        with site.http.stream("GET", f"{posted.headers['Location']}/jobs/cpu/log?follow=true", timeout=1200) as log:
            site.log = log.read().decode()
        site.jobs = {job["target"]: job for job in site.finished(posted.json()["id"])["jobs"]}
        yield site


def test_the_build_succeeds_and_its_log_was_streamed(served):
    assert [(job["state"], job["error"]) for job in served.jobs.values()] == [("succeeded", None)] * 2
    assert served.jobs["cpu"]["wheel"]["channel"] == "verified"
    assert served.log.index("== compile") < served.log.index("== CPU parity") < served.log.index("== publish")


def test_pip_installs_wheels_that_pass_on_a_later_torch_and_another_python(served, torch_python, tmp_path):
    """The CPU's wheel holds nothing that the card's lacks, so one run of the suite speaks for both."""
    pip = [torch_python, "-m", "pip", "--isolated", "install", "--no-deps", "detops"]
    for target in ("cpu", "sm_52"):
        where = ["--index-url", f"{served.url}/simple/candidate/{target}/", "--target", tmp_path / target]
        subprocess.run([*pip, *where], check=True, env=os.environ | {"PIP_CONFIG_FILE": os.devnull})
        printed = subprocess.check_output([torch_python, "-c", OPERATORS], cwd=tmp_path / target)
        keep, crop, torch = json.loads(printed)
        assert (keep, crop, torch[:4]) == ([1, 2], [0.5, 2.5, 4.5, 6.5], "2.14")
    code = [path.relative_to(tmp_path / "cpu") for path in (tmp_path / "cpu").glob("*/**/*.[ps][yo]")]
    code = [path for path in code if ".dist-info" not in path.parts[0]]
    assert Path("detops/_cpu.abi3.so") in code
    assert [path for path in code if sha256(tmp_path / "cpu" / path) != sha256(tmp_path / "sm_52" / path)] == []
    suite = next(tmp_path.glob("sm_52/detops-*.dist-info/opforge/suite"))
    subprocess.run([torch_python, "-m", "pytest", "-q", "-m", "not gpu", suite], cwd=tmp_path / "sm_52", check=True)


def test_the_gpu_wheel_passed_on_a_torch_without_cuda(served):
    evidence = served.http.get(f"/v1/wheels/{served.jobs['sm_52']['wheel']['sha256']}").json()["evidence"]
    assert [evidence[1]["report"][key] for key in ("mode", "verdict", "torch")] == ["cpu", "passed", "2.10.0"]


def test_rocm_is_a_real_hip_compile_that_leaves_the_runtime_to_torch(served, docker_site):
    shutil.copytree(served.home / "cache/libraries", docker_site.home / "cache/libraries")  # for the CPU library
    path = docker_site.folder / docker_site.run("build", "-t", "gfx90a").stdout.strip()
    library = archives.unzip(path.read_bytes(), archives.OUTPUTS)["detops/_gpu.abi3.so"]
    assert device_code(library) == DeviceCode(("gfx90a",))
    assert b"hipLaunchKernel" in library
    assert b"libamdhip64" not in library
    evidence = docker_site.serve("--no-worker").get(f"/v1/wheels/{sha256(path)}").json()["evidence"]
    cpu, gpu = (each["loaded"] for each in evidence[0]["report"]["libraries"])
    assert (cpu, gpu["runtime"]) == (None, "HIP 5.7")
    units = library.split(b"__CLANG_OFFLOAD_BUNDLE__")  # two of them may each have a static kernel of one name
    assert gpu["kernels"] == sum(len(set(re.findall(rb"(\w+)\.kd\0", unit))) for unit in units) > 20


def test_opforge_installed_outside_the_checkout_builds_detops(served, site, tmp_path):
    """pip makes a wheel of the clone. It borrows this environment's dependencies.

    It reuses the libraries only if it carries the same sources.
    """
    clone, environment = tmp_path / "clone", tmp_path / "env"
    files = subprocess.check_output(["git", "ls-files", "-co", "--exclude-standard"], cwd=ROOT, text=True).splitlines()
    for name in (name for name in files if (ROOT / name).is_file()):
        (clone / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, clone / name)
    subprocess.run([sys.executable, "-m", "venv", environment], check=True)
    git(clone, "init")
    commit(clone)
    subprocess.run([environment / "bin/pip", "--quiet", "install", "--no-deps", f"git+file://{clone}"], check=True)
    shutil.rmtree(clone)
    ours = next(path for path in sys.path if path.endswith("site-packages"))
    (next(environment.glob("lib/*/site-packages")) / "dependencies.pth").write_text(ours)
    shutil.copytree(served.home / "cache/libraries", site.home / "cache/libraries")
    site.command = [environment / "bin/opforge"]
    built = site.run("build", "--target", "cpu", catalog=None)
    assert sha256(site.folder / built.stdout.strip()) == served.jobs["cpu"]["wheel"]["sha256"]
    assert "Matrix" in site.serve("--no-worker", catalog=None).get("/").text
    asking = [environment / "bin/python", "-I", "-c", "from opforge.tree.own_code import *; print(own_code())"]
    assert subprocess.check_output(asking, text=True) == f"{own_code()}\n"  # a node takes it for the same opforge
