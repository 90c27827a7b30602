"""Helpers that the tests and the benchmarks share: real processes, real databases, and small wheels."""

import hashlib
import io
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import zipfile
from contextlib import closing, suppress
from pathlib import Path

import httpx
import psycopg
import pytest

from opforge.base import archives
from opforge.catalog.load import load_catalog
from opforge.catalog.sources import Sources, read_folder
from opforge.model.builds import Inputs
from opforge.model.evidence import Counts, ParityReport
from opforge.pipeline import render
from opforge.pipeline.parity import open_wheel
from opforge.pipeline.plan import make_plan
from opforge.store import wheels

ROOT = Path(__file__).parents[1]
SITE = ROOT / "tests/data/catalog"
TINY = ROOT / "tests/data/tiny"
TORCH_PYTHON = ROOT / ".cache/torch/bin/python"
ENVIRONMENTS = ROOT / ".cache/environments"
RUN_ELSEWHERE = ("steps", "injected")
TOKEN = "a-first-token-for-the-tests"
CATALOG = load_catalog(SITE)
SITE_VARIABLES = {name: os.environ[name] for name in ("OPFORGE_BASE_IMAGE", "OPFORGE_CA_BUNDLE") if name in os.environ}
GPU_ONLY = {"opforge.toml": ('[[extensions]]\nname = "tiny._cpu"\nbackend = "cpu"\nsources = ["twice.cpp"]\n', "")}
"""Edits for `tiny_copy`, after which a GPU target has no CPU parity, and so builds quickly."""


def missing(what):
    """On a developer's machine the test is skipped. In CI, that would hide it for good."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def wait_for(condition, seconds=60, what=""):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s in vain {what}"
        time.sleep(0.1)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in files.items():
            archive.writestr(zipfile.ZipInfo(name), data)
    return buffer.getvalue()


def tiny_copy(folder, edits=None, *, name="mine", version="1.0"):
    """Copy the tiny recipe as a user's folder. `edits` maps a file to the (old, new) text to replace in it."""
    shutil.copytree(TINY, folder, ignore=shutil.ignore_patterns("__pycache__"))
    recipe = (SITE / "tiny.toml").read_text().replace('source = "../tiny"\n', "")
    recipe = recipe.replace('name = "tiny"\n', f'name = "{name}"\n').replace('"1.0"', f'"{version}"')
    (folder / "opforge.toml").write_text(recipe)
    for file, (old, new) in (edits or {}).items():
        text = (folder / file).read_text()
        assert old in text
        (folder / file).write_text(text.replace(old, new))
    return folder


def sleeper(folder, seconds, **options):
    """A recipe whose parity suite takes that long."""
    slow = ("def test_twice(device):\n", f"def test_twice(device):\n    __import__('time').sleep({seconds})\n")
    return tiny_copy(folder, {"parity/test_twice.py": slow}, **options)


def tiny_plan(target, **recipe):
    sources = CATALOG.sources("tiny")
    return make_plan(CATALOG, Sources(sources.recipe.model_copy(update=recipe), sources.files), CATALOG.targets[target])


def new_wheel(files, plan, revision=1):
    """Store a wheel that pip can install, but that has no libraries: for tests of all that comes after the audit."""
    contents = render.wheel_contents(plan, revision) | {f"{plan.stem(revision)}.dist-info/RECORD": b""}
    data = zipped(contents)
    opened = open_wheel(data)
    inputs = Inputs(
        digest=plan.digest,
        source_digest=files.put(plan.sources.archive),
        dockerfile=render.target_dockerfile(plan, revision),
        packages=[],
        libraries=[],
        engine="host",
    )
    metadata = files.put(contents[f"{opened.dist_info}/METADATA"])
    names = (plan.filename(revision), plan.series, revision)
    return wheels.NewWheel(files.put(data), metadata, opened.suite_sha256, *names, len(data), opened.info, inputs)


def publish(database, files, target, **recipe):
    plan = tiny_plan(target, **recipe)
    new = new_wheel(files, plan, database.read(wheels.next_revision, plan.series))
    return database.write(wheels.publish, new, [report(new)] if new.suite_sha256 else [], "the tests")


def report(wheel, card=None, *, code=None, mode=None, **changes):
    facts = {"wheel_sha256": wheel.sha256, "suite_sha256": wheel.suite_sha256, "card": card}
    facts |= {"mode": mode or ("native" if card else "cpu"), "architecture": code or card, "device": card or "cpu"}
    return ParityReport(**facts | {"counts": Counts(passed=2, gpu_passed=1 if card else 0)} | changes)


def fake_card(folder, state, torch_python):
    """Write the programs of a machine with an sm_52 card. The file `state` says how it behaves."""
    scripts = {
        "nvidia-smi": "echo '0, GPU-0, 5.2, 580.1, Fake Titan'",
        "torch-python": f'exec "{torch_python}" "{ROOT}/tests/data/fake_card.py" "{state}" "$@"',
    }
    for name, line in scripts.items():
        written(folder, {name: f"#!/bin/sh\n{line}\n"})
        (folder / name).chmod(0o755)


def sha256(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


class Site:
    """An opforge home, and the processes that run on it."""

    def __init__(self, folder, **settings):
        self.folder, self.home, self.processes = folder, folder / "home", []
        folder.mkdir(parents=True, exist_ok=True)
        defaults = {"home": self.home, "catalog": SITE, "engine": "host", "environments": ENVIRONMENTS}
        self.settings = defaults | settings
        self.command = [sys.executable, "-m", "opforge"]

    def env(self, **settings):
        outer = {name: value for name, value in os.environ.items() if not name.startswith("OPFORGE_")}
        chosen = {name: value for name, value in (self.settings | settings).items() if value is not None}
        own = {name if name.isupper() else f"OPFORGE_{name.upper()}": str(value) for name, value in chosen.items()}
        return outer | SITE_VARIABLES | own

    def run(self, *arguments, status=0, **settings):
        command = [*self.command, *map(str, arguments)]
        options = {"capture_output": True, "text": True, "timeout": 1500}
        done = subprocess.run(command, env=self.env(**settings), cwd=self.folder, **options)
        assert done.returncode == status, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done

    def start(self, *arguments, **settings):
        log = self.folder / f"process-{len(self.processes)}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                [*self.command, *map(str, arguments)],
                env=self.env(**settings),
                cwd=self.folder,
                stdout=output,
                stderr=output,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background shell ignores it
            )
        process.log = log
        self.processes.append(process)
        return process

    def serve(self, *arguments, **settings):
        self.port = getattr(self, "port", None) or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.server = self.start("serve", "--port", self.port, *arguments, **settings)
        token = (self.settings | settings).get("token")
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self.http = httpx.Client(base_url=self.url, headers=headers, timeout=60)

        def answers():
            assert self.server.poll() is None, self.server.log.read_text()
            with suppress(httpx.TransportError):
                return self.http.get("/healthz").is_success

        wait_for(answers, 240, "for the server")
        return self.http

    def worker(self, *arguments, **settings):
        """Start a worker that shares no files with the server."""
        home = self.folder / f"worker-{len(self.processes)}" if self.settings.get("database_url") else self.home
        process = self.start("worker", *arguments, **{"home": home, "server": self.url} | settings)
        wait_for(lambda: "worker started" in process.log.read_text() or process.poll() is not None, 240)
        assert process.poll() is None, process.log.read_text()
        return process

    def post(self, folder, targets=("cpu",), **fields):
        uploaded = self.http.post("/v1/sources", content=read_folder(folder).archive).raise_for_status().json()
        body = {"source": uploaded["source"], "targets": list(targets), **fields}
        return self.http.post("/v1/builds", json=body).raise_for_status().json()["id"]

    def build(self, build):
        with suppress(httpx.HTTPError):
            return self.http.get(f"/v1/builds/{build}").raise_for_status().json()
        return {"state": "queued", "jobs": [{"steps": []}]}

    def finished(self, build, seconds=900):
        wait_for(lambda: self.build(build)["state"] not in ("queued", "running"), seconds, f"for the build {build}")
        return self.build(build)

    def reaches(self, build, step, seconds=600):
        wait_for(lambda: step in [each["name"] for each in self.build(build)["jobs"][0]["steps"]], seconds, step)

    def close(self):
        for process in reversed(self.processes):
            process.send_signal(signal.SIGCONT)
            process.terminate()
            try:
                process.wait(40)
            except subprocess.TimeoutExpired:
                process.kill()


class Postgres:
    """A PostgreSQL server of our own, on loopback."""

    FOUND = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None) or shutil.which("initdb")

    def __init__(self):
        self.folder, self.port, self.count = Path(tempfile.mkdtemp(prefix="opforge-postgres-")), free_port(), 0
        self.user = "postgres" if os.geteuid() == 0 else None
        if self.user:
            shutil.chown(self.folder, self.user)
        self.call("initdb", "-D", "data", "-U", "opforge", "-A", "trust", "-E", "UTF8", "--no-sync")
        self.control("start")

    def call(self, program, *arguments):
        subprocess.run(
            [Path(self.FOUND).resolve().with_name(program), *arguments],
            cwd=self.folder,
            user=self.user,
            check=True,
            stdout=subprocess.DEVNULL,
        )

    def control(self, verb):
        options = f"-p {self.port} -h 127.0.0.1 -k {self.folder}"
        self.call("pg_ctl", "-D", "data", "-o", options, "-l", "log", "-m", "immediate", "-w", verb)

    def new_database(self):
        self.count += 1
        url = f"postgresql://opforge:database-secret@127.0.0.1:{self.port}"
        with closing(psycopg.connect(f"{url}/postgres", autocommit=True)) as connection:
            connection.execute(f"CREATE DATABASE test{self.count}")
        return f"{url}/test{self.count}"

    def close(self):
        self.control("stop")
        shutil.rmtree(self.folder)


def dead_repository(folder, only="", name="dead-repository"):
    """Write out a small legacy repository, or the files whose paths match a pattern."""
    parts = re.split(r"^=== (.+)\n", (ROOT / f"tests/data/{name}.txt").read_text(), flags=re.MULTILINE)
    return written(
        folder, {name: text for name, text in zip(parts[1::2], parts[2::2], strict=True) if re.match(only, name)}
    )


def written(folder, files):
    archives.write_tree({name: text.encode() for name, text in files.items()}, folder)
    return folder


def recipe_of(folder, files, head="", **extensions):
    """A folder with these files and a recipe. Each keyword is a portable extension, and its further keys."""
    tables = [{"name": name, "backend": "cpu", "abi": "portable"} | keys for name, keys in extensions.items()]
    lines = [
        line for table in tables for line in ["[[extensions]]", *(f"{k} = {json.dumps(v)}" for k, v in table.items())]
    ]
    return written(folder, files | {"opforge.toml": "\n".join(['name = "mine"', 'version = "1"', head, *lines, ""])})
