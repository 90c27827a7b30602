"""Both engines, with small scripts of our own as steps."""

import json
import threading
import time
from pathlib import Path

import pytest

from opforge.base.errors import InvalidInput, NoToolchain, StepFailed, Stopped
from opforge.base.progress import Progress
from opforge.base.settings import Settings
from opforge.catalog.toolchains import Environment, Layer
from opforge.engines.base import Step
from opforge.engines.choose import choose_engine
from support import CATALOG, ROOT, SITE_VARIABLES

FACTS = """
import json, os, shutil, socket, sys
status = dict(line.split(":\\t") for line in open("/proc/self/status").read().splitlines() if ":\\t" in line)
json.dump({
    "uid": os.getuid(), "variables": dict(os.environ), "interfaces": [name for _, name in socket.if_nameindex()],
    "capabilities": int(status["CapBnd"], 16), "root_is_read_only": bool(os.statvfs("/").f_flag & os.ST_RDONLY),
    "compilers": [name for name in ("cc", "gcc", "g++", "x86_64-conda-linux-gnu-g++", "nvcc") if shutil.which(name)],
    "mounts": open("/proc/self/mounts").read(),
}, open(sys.argv[2] + "/facts.json", "w"))
"""


@pytest.fixture(params=["host", "docker"])
def engine(request):
    if request.param == "docker":
        request.getfixturevalue("docker_client")
    return request.param


@pytest.fixture
def run(engine, tmp_path, monkeypatch):
    for name, value in SITE_VARIABLES.items():
        monkeypatch.setenv(name, value)

    def run_script(script, progress=None, **limits):
        settings = Settings(home=tmp_path, engine=engine, environments=ROOT / ".cache/environments", **limits)
        chosen, place = choose_engine(settings, "the tests", print), CATALOG.environments["torch-cpu"]
        chosen.prepare(place, Progress(settings))
        return chosen.run(Step(place, "step.py", {"step.py": script.encode()}), progress or Progress(settings))

    return run_script


def test_no_step_sees_a_secret(run, monkeypatch):
    monkeypatch.setenv("OPFORGE_TOKEN", "the-secret")
    monkeypatch.setenv("PGPASSWORD", "the-secret")
    assert b"the-secret" not in run(FACTS).outputs["facts.json"]


@pytest.mark.parametrize("engine", ["docker"], indirect=True)
def test_a_parity_container_has_no_network_root_socket_or_compiler(run):
    facts = json.loads(run(FACTS).outputs["facts.json"])
    assert (facts["uid"], facts["capabilities"], facts["root_is_read_only"]) == (10001, 0, True)
    assert [name for name in facts["interfaces"] if name.startswith(("eth", "en", "docker"))] == []
    assert facts["compilers"] == []
    assert "docker.sock" not in facts["mounts"]


@pytest.mark.parametrize("engine", ["docker"], indirect=True)
def test_a_container_has_a_limit_on_processes(run):
    progress = Progress(Settings())
    assert run("import subprocess\n[subprocess.Popen(['sleep', '9']) for _ in range(64)]", progress, pids=32).status
    assert "Resource temporarily unavailable" in progress.recent[-1]


def test_a_lack_of_memory_is_named(run):
    with pytest.raises(StepFailed, match=r"ran out of memory \(128.0MiB\)"):
        run("import time\nheld = b'x' * 2**29\ntime.sleep(30)", memory="128MiB")


def test_a_time_out_is_named(run):
    with pytest.raises(StepFailed, match="timed out after 1 s"):
        run("import time\ntime.sleep(60)", step_timeout=1)


def test_a_stopped_step_ends_with_its_children(run):
    progress = Progress(Settings())
    progress.write = lambda line: threading.Timer(0.1, progress.stop.set).start()
    child = "subprocess.Popen(['sleep', '61.25'], process_group=0)"
    with pytest.raises(Stopped):
        run(f"import subprocess, time\n{child}\nprint('begun')\ntime.sleep(60)", progress)
    time.sleep(0.2)
    assert not [path for path in Path("/proc").glob("[0-9]*/cmdline") if b"\x0061.25" in _read(path)]


def test_an_output_that_links_outside_is_refused(run):
    with pytest.raises(InvalidInput, match="link"):
        run("import os, sys\nos.symlink(sys.argv[0], sys.argv[2] + '/wheel')")


def test_the_number_of_compilers_follows_the_memory():
    assert Settings(memory="3GiB").compilers == 1


def _read(path):
    try:
        return path.read_bytes()
    except OSError:
        return b""


def test_a_toolchain_that_is_installed_through_a_link_holds_its_real_path(tmp_path):
    """A compiler that knew the link would write it into the wheels of whoever comes by another path."""
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    settings = Settings(home=tmp_path / "link", engine="host")
    place = Environment((Layer(name="small", conda=("zlib",)),))
    progress = Progress(settings)
    progress.write = print
    choose_engine(settings, "the tests", print).prepare(place, progress)
    [written] = tmp_path.glob("real/environments/small-*/lib/pkgconfig/zlib.pc")
    assert f"prefix={written.parents[2].resolve()}\n" in written.read_text()


@pytest.mark.parametrize(
    ("script", "ending"),
    [("raise SystemExit(3)", "exited with status 3"), ("import os\nos.kill(os.getpid(), 9)", "was ended by signal 9")],
)
def test_an_installer_that_fails_in_silence_is_reported_by_how_it_ended(tmp_path, monkeypatch, script, ending):
    (tmp_path / "install_packages.py").write_text(script)
    monkeypatch.setattr("opforge.engines.host.STEPS", tmp_path)
    settings = Settings(home=tmp_path, engine="host")
    place = Environment((Layer(name="small", conda=("zlib",)),))
    with pytest.raises(NoToolchain, match=f"small could not be installed: the installer {ending}"):
        choose_engine(settings, "the tests", print).prepare(place, Progress(settings))
