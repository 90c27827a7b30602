"""`opforge revive -- COMMAND`: how the command runs, and what is mended when it fails."""

import json
import os
import pty
import re
import shutil
import signal
import sys
from textwrap import dedent

import pytest

import reviving
from environments import OLD, add_versions, contents
from opforge.revive.trial import run as trial
from support import free_port, wait_for, written


def test_an_unused_import_of_a_module_that_this_python_lacks_goes(lab):
    written(lab.root, {"train.py": "from winreg import HKEY_USERS\nprint('trained')\n"})
    done = lab.revive("--", "python", "train.py")
    assert (done.stdout, (lab.root / "train.py").read_text()) == ("trained\n", "print('trained')\n")


def test_a_package_is_mended_in_this_environment_alone_and_the_lock_keeps_that(lab):
    lab.index.add("rows", "1.0", "2019-01-01", "import numpy as np\n\n\ndef of(x):\n    return np.array(x)\n")
    lab.index.add("aged", "1.0", "2019-01-01", "import collections\nKIND = collections.Iterable\n")
    lab.index.add("lost", "1.0", "2019-01-01", "import numpy\nnumpy.lookfor\n")
    lab.index.add("kit", "1.0", "2019-01-01", "import lost", ["lost", "aged", "rows"])
    for version in ("2.0", "3.0"):
        lab.index.add("kit", version, "2021-01-01", "", ["aged", "rows"])
    code = "import kit, aged, rows\nprint(rows.of([[1], [1, 2]]).dtype, rows.of([[1], [2]]).shape)"
    written(lab.root, {"requirements.txt": f"{OLD}kit==1.0", "train.py": code})
    changes = lab.report("--", "python", "train.py")["trial"]["changes"]
    assert [change.split(",")[0].split(":")[0] for change in changes] == [
        "Moved kit to 2.0",
        "aged 1.0 is mended",
        "Mended rows/__init__.py",
    ]
    assert not any(b"_ragged" in data for data in contents(lab.folder / "uv").values())
    shutil.rmtree(lab.root / ".opforge/envs")
    done = lab.revive("--", "python", "train.py")
    assert (done.stdout, "Traceback" in done.stderr) == ("object (2, 1)\n", False)


@pytest.mark.parametrize(
    "code",
    [
        "open('data/missing.txt')",
        "import kit; kit.mistyped",
        "import numpy as np\ntry:\n    np.array([[1], [1, 2]])\nexcept ValueError:\n    open('data/missing.txt')",
    ],
)
def test_a_failure_that_is_not_known_is_shown_and_changes_nothing(lab, code):
    add_versions(lab.index, "kit", "2019-01-01", "2026-01-01")
    written(lab.root, {"requirements.txt": f"{OLD}kit", "train.py": code})
    done = lab.revive("--json", "--", "python", "train.py", status=1)
    assert json.loads(done.stdout)["trial"] == {
        "command": ["python", "train.py"],
        "exit_code": 1,
        "runs": 1,
        "changes": [],
    }
    assert re.search("FileNotFoundError|AttributeError", done.stderr)
    assert (lab.versions(), (lab.root / "train.py").read_text()) == ({"kit": "2.0"}, code)


def test_after_a_late_failure_it_mends_and_leaves_the_restart(lab, monkeypatch):
    monkeypatch.setattr(trial, "EARLY", 0)
    code = "import numpy as np\nopen('runs', 'a').write('x')\nnp.array([[1], [1, 2]])\n"
    written(lab.root, {"requirements.txt": OLD, "train.py": code})
    done = reviving.command(lab, *lab.words("--", "python", "train.py"))
    assert (done.status, (lab.root / "runs").read_text(), "not started again" in done.err) == (1, "x", True)
    assert "_ragged" in (lab.root / "train.py").read_text()


def test_restarts_are_bounded_and_none_is_for_the_same_error(lab, monkeypatch):
    monkeypatch.setattr(trial, "MOST_RESTARTS", 1)
    code = "import numpy as np\nopen('runs', 'a').write('x')\n" + "".join(f"np.array([[{n}], []])\n" for n in range(3))
    written(lab.root, {"requirements.txt": OLD, "train.py": code})
    assert reviving.command(lab, *lab.words("--", "python", "train.py")).status == 1
    assert (lab.root / "runs").read_text() == "xx"
    monkeypatch.undo()
    lab.index.add("yacs", "1.0", "2019-01-01", {"other.py": ""})
    assert lab.report("--", "python", "-c", "import yacs", status=1)["trial"]["runs"] == 2


def test_torchrun_and_its_workers_run_in_the_environment(lab):
    lab.index.add("yacs", "1.0", "2019-01-01", "N = 7")
    code = """
        import importlib, os, pathlib
        found = [importlib.import_module(name).N for name in ("yacs", "shared")]
        pathlib.Path(f"rank{os.environ['RANK']}").write_text(str(found))  # what two ranks print would mingle
        """
    written(lab.root, {"requirements.txt": OLD, "tools/train.py": dedent(code), "shared.py": "N = 8"})
    launch = ["torchrun", "--nproc_per_node=2", "--master_addr=127.0.0.1", f"--master_port={free_port()}"]
    lab.revive("--", *launch, "tools/train.py")
    assert [(lab.root / f"rank{rank}").read_text() for rank in (0, 1)] == ["[7, 8]", "[7, 8]"]


def test_the_command_has_the_terminal_the_signals_and_the_exit_status(lab):
    code = """import signal, sys, time
signal.signal(signal.SIGUSR1, lambda *_: print("warned", flush=True))
signal.signal(signal.SIGTERM, lambda *_: sys.exit(9))
print("terminal", sys.stdin.isatty(), sys.stdout.isatty(), sys.stderr.isatty(), flush=True)
time.sleep(60)
"""
    written(lab.root, {"train.py": code})
    process = lab.start(*lab.words("--", "python", "train.py"))
    wait_for(lambda: "terminal" in process.log.read_text())
    assert "A command is running" in lab.revive("--undo", status=2).stderr
    process.send_signal(signal.SIGUSR1)
    wait_for(lambda: "warned" in process.log.read_text())
    process.terminate()
    assert process.wait(60) == 9

    child, terminal = pty.fork()
    if not child:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a background shell ignores it
        os.execve(sys.executable, [*lab.command, *map(str, lab.words("--", "python", "train.py"))], lab.env())
    shown = b""
    while b"terminal" not in shown or not shown.endswith(b"\n"):
        shown += os.read(terminal, 1000)
    os.write(terminal, b"\x03")
    assert (b"terminal True True True" in shown, os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) == (True, 130)
    os.close(terminal)


def test_a_blocker_is_printed_and_the_command_starts(lab):
    written(lab.root, {"train.py": "def unused():\n    import torch.legacy\nprint('ran')"})
    for _ in range(2):
        done = lab.revive("--", "python", "train.py")
        assert (done.stdout, "train.py:2" in done.stderr) == ("ran\n", True)
