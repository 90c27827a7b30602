"""A server takes a release from its index. It belongs to no token, and no upload can pass for it."""

import html
import re
from contextlib import closing

import pytest

from libraries import PackageIndex, sdist_of, small_library
from opforge.base import archives
from opforge.base.errors import InvalidInput
from opforge.catalog import libraries
from opforge.catalog.sources import Sources, read_archive, read_folder
from opforge.model.evidence import Counts
from opforge.model.libraries import LibraryInfo, Origin
from opforge.pipeline.parity import open_wheel
from opforge.pipeline.plan import make_plan
from opforge.store import builds, tokens, wheels, workers
from support import CATALOG, TOKEN, new_wheel, report, tiny_copy, zipped

ASKED = {"package": "Box_Lib==1.4", "targets": ["sm_86"]}


@pytest.fixture
def index(tmp_path):
    with closing(PackageIndex(tmp_path / "index")) as made:
        made.add("box-lib", "Box_Lib-1.4.0.tar.gz", sdist_of(small_library(tmp_path / "source")))
        yield made


@pytest.fixture
def server(api, index, database_url):
    client = api(token=TOKEN, package_index=index.url, database_url=database_url)
    client.ann, client.bob = (
        {"Authorization": f"Bearer {client.database.write(tokens.create, name, ['build'])}"} for name in ("ann", "bob")
    )
    return client


def library(kind="index", version="1.4.0", more=None):
    tiny = CATALOG.sources("tiny")
    recipe = tiny.recipe.model_copy(
        update={"name": "box-lib", "version": version, "packages": (), "suite": libraries.SUITE}
    )
    about = LibraryInfo(origin=Origin(kind=kind, name="box.tar.gz", digest="a" * 64))
    own = {libraries.ABOUT: about.model_dump_json().encode(), f"{libraries.SUITE}/test_a.py": b""}
    return Sources(recipe, tiny.native | own | (more or {}))


def publish(server, sources, target):
    new = new_wheel(server.files, make_plan(CATALOG, sources, CATALOG.targets[target]))
    return server.database.write(wheels.publish, new, [], "the tests")


def upload(server, sources, headers):
    return server.post("/v1/sources", content=sources.archive, headers=headers)


def test_a_release_is_stored_for_a_worker_with_containers_and_shared_by_all_who_may_build(server):
    first, second = (
        server.post("/v1/builds", json=ASKED, headers=x).raise_for_status().json() for x in (server.ann, server.bob)
    )
    assert (first["recipe"], first["package"], first["private"]) == ("box-lib", "box-lib==1.4.0", False)
    assert "a worker with Docker" in server.get(f"/v1/builds/{second['id']}").json()["jobs"][0]["waiting"]
    assert server.get("/v1/packages").json() == [{"name": "box-lib", "owner": "(index)"}]
    order = server.database.read(builds.request_of, first["id"]).release
    assert archives.sha256(server.files.get(order.origin.digest)) == order.origin.digest
    server.post(f"/v1/builds/{first['id']}/cancel")
    again = server.post(f"/v1/builds/{first['id']}/retry", headers=server.bob).raise_for_status().json()
    assert server.database.read(builds.request_of, again["id"]).release == order


def test_it_needs_a_token_and_containers_before_anything_is_fetched(api, index):
    open_server = api(package_index=index.url)
    assert open_server.post("/v1/builds", json=ASKED).status_code == 401
    server = api(token=TOKEN, package_index=index.url)
    server.database.write(workers.beat, workers.WorkerInfo(id="w", engine="host", builds=True, cards=[]))
    assert "only in containers" in server.post("/v1/builds", json=ASKED).json()["detail"]
    assert index.asked == []


def test_a_request_names_no_url_no_flag_and_no_reserved_name(api, index):
    server = api(token=TOKEN, package_index=index.url)
    for fields, status, words in [
        ({"package": f"box-lib @ {index.url}/box-lib/Box_Lib-1.4.0.tar.gz"}, 422, "NAME==VERSION"),
        ({"package": f"git+{index.url}/box@v1"}, 422, "NAME==VERSION"),
        ({"package": str(index.folder)}, 422, "NAME==VERSION"),
        ({"package": "torchvision==0.4"}, 403, "reserved"),
        ({"package": "tiny==1.0"}, 403, "own recipes"),
        ({"build_env": {"CXXFLAGS": "-Dside=wrong"}}, 422, "only switches"),
        ({"build_env": {"LD_PRELOAD": "1"}}, 422, "sets that itself"),
        ({"suite_with": [f"a @ {index.url}/a.whl"]}, 422, "names a URL"),
        ({"private": True}, 422, "all share"),
        ({"torch": "banana"}, 422, "torch"),
    ]:
        reply = server.post("/v1/builds", json=ASKED | fields)
        assert (reply.status_code, words in reply.text) == (status, True), reply.text
    assert index.asked == []
    assert "nearest that it has: 1.4.0" in server.post("/v1/builds", json=ASKED | {"package": "box-lib==2"}).text


def test_no_upload_can_say_that_it_is_the_release_or_stand_beside_it(server, tmp_path):
    assert "No upload may say" in upload(server, library(), server.ann).text
    server.put(f"/v1/files/{library().digest}", content=library().archive).raise_for_status()  # as a worker does
    assert server.post("/v1/builds", json={"source": library().digest, "targets": ["cpu"]}).status_code == 403
    build = server.post("/v1/builds", json=ASKED, headers=server.ann).json()["id"]
    namesake = read_folder(tiny_copy(tmp_path / "mine", name="box-lib", version="1.4.0"))
    assert [upload(server, namesake, headers).status_code for headers in (server.ann, {})] == [403, 403]
    server.post(f"/v1/builds/{build}/cancel")
    wheel = publish(server, library(), "sm_86")
    assert upload(server, library("git"), server.bob).status_code == 403
    assert server.put("/v1/packages/box-lib/owner", json={"owner": "bob"}).status_code == 403
    server.database.write(wheels.withdraw, wheel.sha256, "no longer wanted")
    assert upload(server, library("git"), server.bob).status_code == 201


def test_a_release_does_not_take_the_name_of_a_teams_own_package(server):
    upload(server, library("folder"), server.ann).raise_for_status()
    assert server.post("/v1/builds", json=ASKED, headers=server.bob).status_code == 409
    wheel = publish(server, library("folder"), "sm_86")
    assert server.post("/v1/builds", json=ASKED).status_code == 409
    server.database.write(wheels.withdraw, wheel.sha256, "it was a stand-in")
    assert server.post("/v1/builds", json=ASKED).status_code == 202


def test_a_file_deep_in_a_wheel_cannot_speak_for_the_wheel(files):
    plan = make_plan(CATALOG, library("folder"), CATALOG.targets["cpu"])
    real = archives.unzip(files.get(new_wheel(files, plan).sha256), archives.OUTPUTS)
    [claim] = (data.replace(b'"folder"', b'"index"') for name, data in real.items() if name.endswith("build.json"))
    assert not open_wheel(zipped({"tiny/a.dist-info/opforge/build.json": claim} | real)).info.from_the_index


@pytest.mark.parametrize("path", ["installed/pip-1.dist-info/RECORD", "data/purelib/a.py", "installed/torch/a.py"])
def test_an_uploaded_library_takes_no_other_packages_place(api, path):
    reply = upload(api(token=TOKEN), library("git", more={f"{libraries.FOLDER}/{path}": b""}), {})
    assert reply.status_code in (403, 422) and "another package" in reply.text


def test_a_snapshot_is_read_back_whole():
    sources = library(
        more={f"{libraries.INSTALLED}/box/.gitignore": b"*", "Eigen/Dense": b"", f"{libraries.DATA}/data/a": b""}
    )
    assert read_archive(sources.archive).files == sources.files


def test_a_report_cannot_excuse_its_skips_by_calling_a_recipe_a_library(server):
    skipping = {"counts": Counts(passed=2, native_passed=1, skipped=1), "of_a_library": True}
    with pytest.raises(InvalidInput, match="another suite"):
        server.database.write(
            wheels.add_parity, report(publish(server, CATALOG.sources("tiny"), "sm_86"), "sm_86", **skipping), by="a"
        )
    sent = report(wheel := publish(server, library(), "sm_86"), "sm_86", **skipping).model_dump()
    sent["skips"] = [{"reason": "x" * 400, "tests": {f"test_{number}": 1}} for number in range(3000)]
    assert server.post(f"/v1/wheels/{wheel.sha256}/evidence", json=sent).json()["channel"] == "verified"


def test_the_form_and_the_matrix_take_a_release_and_the_page_lists_versions_by_card(server):
    matrix = server.get("/v1/matrix", params={"targets": "sm_86", "package": "Box_Lib==1.4.0"}).json()
    assert matrix == {"include": [{"target": "sm_86", "backend": "cuda", "package": "box-lib==1.4.0"}]}
    page = server.post("/builds/new", data={"package": " box-lib==1.4 ", "recipe": "tiny", "targets": ["sm_90"]})
    assert "box-lib==1.4.0" in page.text and "from the package index" in page.text
    for version, target in [("1.4.0", "sm_86"), ("1.10", "sm_86"), ("1.4.0", "cpu")]:
        publish(server, library(version=version), target)
    page = html.unescape(server.get("/", params={"package": "box-lib"}).text)
    assert re.findall(r'<tr id="target-([^"]+)"', page) == ["1.10-sm_86", "1.4.0-cpu", "1.4.0-sm_86", "1.4.0-sm_90"]
    assert "opforge install box-lib==1.4.0 --server" in page and "--no-deps" not in page
    assert 'value="box-lib==1.10"' in server.get("/builds/new", params={"package": "box-lib==1.10"}).text
