"""`opforge record` on a repository with no tests, and the wheels that are then built from it."""

import json
import os
import shutil
import signal
import subprocess
import sys
import zipfile
from types import SimpleNamespace

import pytest

from opforge.base import archives
from opforge.pipeline.parity import open_wheel
from support import ROOT, Site, sha256, wait_for, zipped

HEAVY = ["rattler", "libcst", "auditwheel", "torch_abi_audit", "dbos", "docker", "sqlalchemy", "torch"]
LIGHT = f"import sys; sys.modules.update(dict.fromkeys({HEAVY})); from opforge.cli.app import main; main()"


def build(site, repository, **options):
    done = site.run("build", repository, "--target", "cpu", "--out", site.folder / "dist", **options)
    return done.stderr if options else site.folder / done.stdout.strip()


def listing(folder):
    return json.loads((folder / "recorded/recording.json").read_text())


@pytest.fixture(scope="module")
def revived(tmp_path_factory, torch_python):
    """A checkout with its libraries in place, one of them not where its name says, and what recording it gave."""
    site = Site(tmp_path_factory.mktemp("record"))
    repository = shutil.copytree(ROOT / "tests/data/recorded", site.folder / "repository")
    files = open_wheel(build(site, repository).read_bytes()).files
    files["elsewhere/_C.abi3.so"] = files.pop("lib/model/_C.abi3.so")
    files[".opforge/revived.json"] = json.dumps(
        {"built": [], "libraries": {"lib.model._C": ["elsewhere/_C.abi3.so"]}}
    ).encode()
    archives.write_tree({name: data for name, data in files.items() if ".dist-info" not in name}, repository)
    bare = shutil.copytree(repository, site.folder / "bare")
    command = ["sh", "-c", f"cd '{repository}' && '{torch_python}' train.py"]
    node = Site(site.folder)
    node.command = [sys.executable, "-c", LIGHT]
    output = node.run("record", repository, "--", *command).stdout
    wheel = build(site, repository)
    return SimpleNamespace(site=site, repository=repository, bare=bare, command=command, output=output, wheel=wheel)


def test_the_run_is_not_disturbed_and_the_recipe_gains_one_line(revived):
    alone = subprocess.run(revived.command, capture_output=True, text=True, check=True).stdout
    assert revived.output.partition("Recorded:")[0] == alone
    before, after = ((folder / "opforge.toml").read_text() for folder in (revived.bare, revived.repository))
    assert after == before.replace("must stay\n", 'must stay\nsuite = "parity"\n')
    assert "holds your data" in revived.output


def test_calls_that_repeat_are_kept_and_the_others_are_named(revived):
    saved = listing(revived.repository / "parity")
    assert {(call["module"], call["function"]) for call in saved["calls"]} == {
        *(("lib.model._C", name) for name in ("scale", "reduce", "strides", "bump", "order", "set_gain")),
        *(("_C", name) for name in ("running_sum", "sum_on_card")),
        ("lib.nms._ext.nms._nms", "positives"),
        *(("lib.schemas", f"torch.ops.untested.{name}") for name in ("shift", "shift.default")),
        ("lib.model._C", "torch.ops.untested.halve"),
    }
    reasons = {"noisy": "random numbers", "half_filled": "is nan", "gained": "hidden state", "fragile": "status -6"}
    reasons |= {"above": "last bit", "huge": "too large"}
    assert {each["function"] for each in saved["left_out"]} == set(reasons)
    for each in saved["left_out"]:
        [line] = [line for line in revived.output.splitlines() if f"{each['function']}: {each['reason']}" in line]
        assert reasons[each["function"]] in line


def test_the_sample_is_bounded_and_varied_and_holds_only_json_and_bytes(revived):
    folder = revived.repository / "parity"
    shapes = [call["arguments"] for call in listing(folder)["calls"]]
    assert len(shapes) < 50
    assert {"cpu float32[3000, 3]", "cpu bfloat16[5]", "cpu float16[]", "numpy float64[6]"} <= set(shapes)
    for path in folder.glob("recorded/calls/*"):
        assert all(name == "call.json" or name.endswith(".bin") for name in zipfile.ZipFile(path).namelist())


def test_the_evidence_says_that_the_wheel_agrees_with_a_recording(revived, api, tmp_path):
    shutil.copytree(revived.site.home, tmp_path / "home")
    client, calls = api(), len(listing(revived.repository / "parity")["calls"])
    detail = client.get(f"/v1/wheels/{sha256(revived.wheel)}").json()
    assert detail["channel"] == "verified"
    assert detail["evidence"][-1]["report"]["recordings"] == [{"made_on": "the CPU", "agreed": calls, "disagreed": 0}]
    page = client.get(f"/wheels/{sha256(revived.wheel)}").text
    assert f"the wheel agrees with a recording made on the CPU ({calls} calls)" in page


def test_a_wheel_with_a_planted_fault_is_refused(revived, tmp_path):
    """It is a tenth of a percent, in an argument that the call changes, next to huge values that it leaves alone."""
    faulty = shutil.copytree(revived.repository, tmp_path / "faulty")
    (faulty / "csrc/nms.c").write_text((faulty / "csrc/nms.c").read_text().replace("0.5f", "0.5005f"))
    error = build(revived.site, faulty, status=1)
    assert "disagrees with a recording made on the CPU (1 call)" in error
    assert "argument 2[" in error


@pytest.fixture
def fake_card(site, torch_python, tmp_path):
    """The user's own sitecustomize gives torch a card, and `opforge verify` finds one."""
    tools = tmp_path / "tools"
    files = {
        "state": "good",
        "nvidia-smi": "#!/bin/sh\necho '0, GPU-0, 5.2, 580.1, Fake Titan'\n",
        "python": f'#!/bin/sh\nexec "{torch_python}" "{ROOT}/tests/data/fake_card.py" "{tools}/state" "$@"\n',
        "sitecustomize.py": "import os, torch, types\n"
        "torch.cuda.is_available = lambda: os.environ.get('CUDA_VISIBLE_DEVICES') != ''\n"
        "torch.cuda.get_device_properties = lambda _: types.SimpleNamespace(name='Fake H100')\n",
    }
    archives.write_tree({name: text.encode() for name, text in files.items()}, tools)
    for name in ("nvidia-smi", "python"):
        (tools / name).chmod(0o755)
    site.settings |= {"PATH": f"{tools}:{os.environ['PATH']}", "CUDA_VISIBLE_DEVICES": "0"}
    return tools


def test_an_interrupted_run_on_a_card_joins_the_users_suite_and_verifies_on_another(
    revived, site, fake_card, torch_python
):
    repository = shutil.copytree(revived.bare, site.folder / "repository")
    recipe = 'suite = "tests"\n' + (repository / "opforge.toml").read_text()
    archives.write_tree({"opforge.toml": recipe.encode(), "tests/test_mine.py": b"def test_mine(): pass\n"}, repository)
    (repository / "loop.py").write_text(
        "import sys, time, numpy, _C\n"
        "torch = sys.modules['torch']  # the user's sitecustomize has run\n"
        "from lib.nms._ext import nms\n"
        "nms.positives(torch.ones(1), torch.ones(1), torch.LongTensor())\n"
        "_C.sum_on_card(numpy.ones(3)), print('under way', flush=True), time.sleep(600)\n"
    )
    script = f"PYTHONPATH=$PYTHONPATH:'{fake_card}' '{torch_python}' repository/loop.py; echo not reached"
    site.command = ["setsid", *site.command]
    process = site.start("record", repository / "opforge.toml", "--", "sh", "-c", script)
    wait_for(lambda: "under way" in process.log.read_text() or process.poll() is not None)
    process.send_signal(signal.SIGINT)
    assert process.wait(300) == 130
    assert (repository / "opforge.toml").read_text() == recipe
    cards = {call["function"]: call["card"] for call in listing(repository / "tests")["calls"]}
    assert cards == {"sum_on_card": "Fake H100", "positives": None}

    # The CPU wheel's libraries stand in for an sm_52 wheel's.
    wheel = open_wheel(revived.wheel.read_bytes())
    info = wheel.info.model_copy(update={"backend": "cuda", "architectures": ["sm_52"]})
    files = {name: data for name, data in wheel.files.items() if "/opforge/suite/" not in name}
    files[f"{wheel.dist_info}/opforge/build.json"] = info.model_dump_json().encode()
    for path in filter(lambda path: path.is_file(), (repository / "tests").rglob("*")):
        files[f"{wheel.dist_info}/opforge/suite/{path.relative_to(repository / 'tests')}"] = path.read_bytes()
    (site.folder / "sm52.whl").write_bytes(zipped(files))
    (repository / "lib/__init__.py").write_text("raise ImportError('the checkout stood in for the wheel')")
    path = os.pathsep.join([str(ROOT / "service"), str(repository)])
    assert site.run("verify", "sm52.whl", "--python", fake_card / "python", PYTHONPATH=path).stdout == (
        "passed: 3 tests passed on Fake Titan: "
        "the wheel agrees with a recording made on Fake H100 (1 call) and on the CPU (1 call)\n"
    )


@pytest.mark.parametrize(
    ("command", "status", "words"),
    [
        (["no-such-program"], 2, "no-such-program cannot be run"),
        (["false"], 1, "The command failed. No calls were recorded"),
        ([sys.executable, "-I", "-c", "pass"], 1, "started no Python 3.10 or later that could see the recorder"),
        ([sys.executable, "-c", "pass"], 1, "imported none of the recipe's libraries (lib.model._C, _C, "),
        (["sh", "-c", f"cd bare && '{sys.executable}' -c 'import _C'"], 1, "imported _C, but no call"),
    ],
)
def test_no_calls_are_an_error_that_names_the_cause(revived, command, status, words):
    assert words in revived.site.run("record", "bare", "--", *command, status=status).stderr
    assert not (revived.bare / "parity").exists()
    assert "suite" not in (revived.bare / "opforge.toml").read_text()


def test_what_the_tolerance_lets_pass(torch_python):
    command = [torch_python, "-B", "-m", "pytest", "-q", "--noconftest", "-c", "/dev/null", "-p", "no:cacheprovider"]
    command += ["-o", f"pythonpath={ROOT}/service/opforge/injected/recorder"]
    done = subprocess.run([*command, ROOT / "tests/data/recorded/tolerance.py"], capture_output=True)
    assert done.returncode == 0, done.stdout.decode()
