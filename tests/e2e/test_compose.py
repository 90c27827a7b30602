"""`docker compose up`, with the images of `make images`."""

import os
import secrets
import ssl
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from support import ROOT, SITE_VARIABLES, TOKEN, free_port, tiny_copy


@pytest.fixture
def compose(docker_client, program, tmp_path):
    socket = os.environ.get("DOCKER_HOST", "/var/run/docker.sock").removeprefix("unix://")
    variables = SITE_VARIABLES | {
        "OPFORGE_CA_BUNDLE": os.environ.get("SSL_CERT_FILE") or ssl.get_default_verify_paths().cafile,
        "OPFORGE_LISTEN": f"127.0.0.1:{free_port()}",
        "OPFORGE_POSTGRES_IMAGE": "opforge/postgres",
        "OPFORGE_TOKEN": TOKEN,
        "POSTGRES_PASSWORD": "p@ss/" + secrets.token_hex(8),
        "DOCKER_SOCKET": socket,
        "DOCKER_GID": str(Path(socket).stat().st_gid),
    }
    command = [program("docker-compose"), "-f", ROOT / "compose.yaml", "-p", f"opforge-test-{secrets.token_hex(3)}"]

    def run(*arguments, **changes):
        return subprocess.run([*command, "--env-file", os.devnull, *arguments], env=os.environ | variables | changes)

    run.variables = variables
    yield run
    run("logs", "--tail", "30")
    run("down", "--volumes")


@pytest.mark.parametrize("secret", ["OPFORGE_TOKEN", "POSTGRES_PASSWORD"])
def test_there_are_no_default_secrets(compose, secret):
    assert compose("--profile", "nvidia", "--profile", "amd", "config", "--quiet").returncode == 0
    assert compose("config", "--quiet", **{secret: ""}).returncode != 0


def test_a_post_gives_a_wheel_that_pip_installs(compose, program, site, tmp_path):
    program("mmdebstrap")
    subprocess.run(["make", "images"], cwd=ROOT, env=os.environ | compose.variables, check=True)
    assert compose("up", "--wait", "--no-build").returncode == 0
    url = f"http://{compose.variables['OPFORGE_LISTEN']}"
    site.http = httpx.Client(base_url=url, auth=("", TOKEN), timeout=60)
    [job] = site.finished(site.post(tiny_copy(tmp_path / "op")))["jobs"]
    assert (job["state"], job["error"]) == ("succeeded", None)
    pip = [sys.executable, "-m", "pip", "--isolated", "install", "--no-deps", "--target", tmp_path / "site"]
    index = ["--index-url", f"{url}/simple/verified/cpu/", "mine==1.0+cpu"]
    subprocess.run([*pip, *index], check=True, env=os.environ | {"PIP_CONFIG_FILE": os.devnull})
    assert (tmp_path / "site/tiny/_cpu.abi3.so").exists()
