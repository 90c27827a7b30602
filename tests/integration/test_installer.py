"""The script that fills a prefix with conda packages."""

import subprocess
import sys

import pytest

from opforge.base.settings import STEPS, Settings

# As on a busy machine: the thread that hands over a result runs again only while Python shuts down.
LATE_THREADS = """
import asyncio, runpy, sys, time

def late(*arguments, hand_over=asyncio.BaseEventLoop.call_soon_threadsafe, **options):
    handle = hand_over(*arguments, **options)
    time.sleep(0.3)
    return handle

class Lingering:
    def __del__(self, sleep=time.sleep):
        sleep(0.6)

asyncio.BaseEventLoop.call_soon_threadsafe, sys.lingering = late, Lingering()
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)

    def run(package, prefix):
        (tmp_path / "list").write_text(package)
        arguments = [Settings().conda_channel, prefix, tmp_path / "cache", tmp_path / "list"]
        command = [sys.executable, "-c", LATE_THREADS, STEPS / "install_packages.py", *arguments]
        return subprocess.run(command, capture_output=True, text=True, timeout=300)

    return run


def test_an_installation_succeeds_though_its_threads_end_late(install, tmp_path):
    done = install("zlib", tmp_path / "prefix")
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "prefix/include/zlib.h").is_file()


def test_a_solution_is_printed_whole_though_its_threads_end_late(install):
    done = install("zlib", "-")
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines()[-1].startswith("linux-64/zlib-")


def test_a_failure_keeps_its_message_and_status_though_its_threads_end_late(install, tmp_path):
    done = install("zlib <0", tmp_path / "prefix")
    assert done.returncode == 1
    assert done.stderr.startswith("error: the conda packages could not be installed: ")
    assert "zlib" in done.stderr


def test_a_python_that_cannot_write_finds_its_own_library_compiled(install, tmp_path):
    assert install("python 3.12.*", tmp_path / "prefix").returncode == 0
    command = [tmp_path / "prefix/bin/python3", "-B", "-v", "-c", "import asyncio, dataclasses, pathlib, unittest"]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    loaded = [line.strip("'") for line in said if line.startswith("# code object from ")]
    assert len(loaded) > 50
    assert [line for line in loaded if not line.endswith(".pyc")] == []
