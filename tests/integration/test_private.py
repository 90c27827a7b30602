"""What `revive` builds is private: kept for whoever asked, and in nothing that others can read."""

import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from browsing import own_package
from opforge.catalog.sources import read_folder
from opforge.pipeline.cache import Cache
from opforge.store import tokens
from support import TOKEN, written

MODULE = """#include <Python.h>
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "sealed"};
PyMODINIT_FUNC PyInit_sealed(void) { return PyModule_Create(&definition); }
"""
SETUP = "from setuptools import Extension, setup\nsetup(ext_modules=[Extension('sealed', ['sealed.c'])])\n"
WHEEL = "unannounced-0.1.0+cpu-cp310-abi3-manylinux_2_28_x86_64.whl"
PUBLIC_PLACES = ["/", "/builds", "/builds/new", "/v1/builds", "/v1/wheels", "/simple/candidate/cpu/", "/metrics"]


def revive(site, *more, **how):
    return site.run("revive", site.folder / "unannounced", "-t", "cpu", "--python", site.python, *more, **how)


def bearer(secret):
    return {"Authorization": f"Bearer {secret}" if secret else ""}


def compiled(home):
    return {path: path.stat().st_ino for path in home.glob("cache/objects/*")}


def stored_wheels(home):
    return [path for path in home.glob("files/*/*") if path.read_bytes().startswith(b"PK")]


@pytest.fixture
def user(site, torch_python):
    site.python = site.folder / "env/bin/python"
    subprocess.run([torch_python, "-m", "venv", "--without-pip", site.folder / "env"], check=True)
    borrowed = next(torch_python.parents[1].glob("lib/*/site-packages"))
    (next(site.folder.glob("env/lib/*/site-packages")) / "borrowed.pth").write_text(f"{borrowed}\n")
    written(site.folder / "unannounced", {"sealed.c": MODULE, "setup.py": SETUP})
    return site


def test_a_revival_is_cached_in_the_home_and_published_only_by_a_build(user, api):
    done = revive(user, "--out", "wheels")
    assert [path.name for path in (user.folder / "wheels").iterdir()] == [WHEEL]
    client = api()
    for place in PUBLIC_PLACES:
        assert "unannounced" not in client.get(place).text, place
    assert "no wheel to export" in user.run("export", "site", "--package", "unannounced", status=2).stderr
    assert not any(word in done.stderr for word in ("suite", "parity", "verif", "candidate", "publish"))
    [private] = stored_wheels(user.home)
    assert client.get(f"/v1/wheels/{private.name}").status_code == 404

    before = compiled(user.home)
    assert Path(user.run("build", "./unannounced", "-t", "cpu").stdout.strip()).name == WHEEL
    assert before
    assert compiled(user.home) == before
    [published] = client.get("/v1/wheels").json()["items"]

    apart = {"environments": None, "TMPDIR": user.folder}  # from what other tests use
    user.run("gc", **apart)
    assert private.exists()
    user.run("gc", "--days", "0", **apart)
    assert [path.name for path in stored_wheels(user.home)] == [published["sha256"]]
    assert "Damaged: 0" in user.run("check").stdout


def test_a_damaged_private_wheel_is_forgotten_and_never_published_by_its_repair(user, api):
    revive(user)
    [private] = stored_wheels(user.home)
    private.write_bytes(b"PK, and nothing more")
    assert "removed" in user.run("check", "--repair").stdout
    assert (stored_wheels(user.home), api().get("/v1/wheels").json()["items"]) == ([], [])
    assert "Damaged: 0" in user.run("check").stdout


def test_on_a_server_only_its_token_and_admins_get_a_revival(user, docker_client, postgres):
    url = postgres.new_database()
    http = user.serve("--no-worker", token=TOKEN, database_url=url)
    mine, other, workers = (
        user.run("token", "create", name, "--scope", "read,build", database_url=url).stdout.strip()
        for name in ("mine", "other", "workers")
    )
    user.worker(engine="docker", token=workers, database_url=url, home=user.folder / "worker")
    revive(user, "--server", user.url, "--out", "wheels", token=mine, home=user.folder / "laptop")
    assert [path.name for path in (user.folder / "wheels").iterdir()] == [WHEEL]

    for secret in (None, other):
        for place in PUBLIC_PLACES:
            assert "unannounced" not in http.get(place, headers=bearer(secret)).text, place
    [build] = http.get("/v1/builds", headers=bearer(mine)).json()["items"]
    wheel = http.get(f"/v1/wheels/{build['jobs'][0]['wheel']['sha256']}").json()
    places = [f"{root}/builds/{build['id']}" for root in ("", "/v1")]
    places += [f"/v1/builds/{build['id']}/jobs/cpu/log", f"/builds/{build['id']}/jobs/cpu/tail"]
    places += [wheel["url"], f"{wheel['url']}.metadata", f"/wheels/{wheel['sha256']}", f"/v1/wheels/{wheel['sha256']}"]
    places += [f"/v1/files/{x}" for x in (wheel["sha256"], wheel["metadata_sha256"], wheel["inputs"]["source_digest"])]
    for place in places:
        statuses = [http.get(place, headers=bearer(secret)).status_code for secret in (mine, TOKEN, other, None)]
        assert statuses == [200, 200, 404, 401 if place.startswith("/v1/files") else 404], place
    assert "compile" in http.get(places[2]).text
    assert (http.get("/v1/wheels").json()["items"], http.get("/v1/packages").json()) == ([], [])

    before = compiled(user.folder / "worker")
    done = user.run("build", "./unannounced", "-t", "cpu", "--server", user.url, token=mine)
    assert (Path(done.stdout.strip()).name, compiled(user.folder / "worker")) == (WHEEL, before)
    assert WHEEL in http.get("/simple/candidate/cpu/unannounced/", headers=bearer(None)).text


def test_another_token_cannot_build_cancel_or_retry_what_is_private(api, database_url, tmp_path):
    client = api(token=TOKEN, database_url=database_url)
    mine, other = (bearer(client.database.write(tokens.create, name, ["build"])) for name in ("mine", "other"))
    archive = read_folder(own_package(tmp_path / "op", name="unannounced")).archive
    source = client.post("/v1/sources?private=true", content=archive, headers=mine).json()["source"]
    body = {"source": source, "targets": ["cpu"]}
    assert client.post("/v1/builds", json=body, headers=other).status_code == 422
    assert client.post("/v1/builds", json={"recipe": "tiny", "targets": ["cpu"], "private": True}).status_code == 422
    build = client.post("/v1/builds", json=body | {"private": True}, headers=mine).json()["id"]
    for path in (f"{root}/builds/{build}/{verb}" for root in ("", "/v1") for verb in ("cancel", "retry")):
        assert client.post(path, headers=other).status_code == 404, path
    assert client.post(f"/v1/builds/{build}/cancel", headers=mine).json()["state"] == "cancelled"
    assert client.post(f"/v1/builds/{build}/retry", headers=mine).json()["private"]

    # The name is still free, and whoever has the same bytes may publish them.
    client.post("/v1/sources", content=archive, headers=other).raise_for_status()
    published = client.post("/v1/builds", json=body, headers=other).json()
    assert [each["id"] for each in client.get("/v1/builds", headers=other).json()["items"]] == [published["id"]]
    assert client.get("/v1/packages").json() == [{"name": "unannounced", "owner": "other"}]


def test_no_two_tokens_share_what_was_compiled(database, tmp_path):
    Cache(tmp_path, database, "mine").keep("objects", "key", b"code")
    found = [Cache(tmp_path, database, name).kept("objects", "key") for name in ("mine", "other", None)]
    assert found == [b"code", None, None]


def test_a_server_that_cannot_keep_it_private_is_sent_nothing(user):
    sent = []

    class Older(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path == "/openapi.json" else 404)
            self.end_headers()
            self.wfile.write(b'{"components": {"schemas": {"BuildRequest": {"properties": {"source": {}}}}}}')

        def do_POST(self):
            sent.append(self.path)
            self.send_error(400)

    with ThreadingHTTPServer(("127.0.0.1", 0), Older) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            done = revive(user, "--server", f"127.0.0.1:{server.server_port}", token=TOKEN, status=2)
        finally:
            server.shutdown()
    assert ("too old to keep a build private" in done.stderr, sent) == (True, [])
