"""What the pages say of a worker with a card, an upload and a private server, on both databases."""

import html
import os
import re
from contextlib import closing

import pytest

from browsing import Forge, own_package
from opforge.base.settings import Settings
from opforge.catalog.sources import read_folder
from opforge.model.evidence import Counts
from opforge.store import tokens, wheels
from opforge.store.database import Database
from support import TOKEN, fake_card, publish, report, sha256, wait_for

BROWSER = {"Accept": "text/html"}


def words(reply):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", reply.text)).split())


def as_browser(client):
    client.headers.pop("Authorization", None)
    client.headers.update(BROWSER)
    return client


def test_a_worker_with_a_card_is_seen_to_verify_a_wheel(site, warm, torch_python, database_url, tmp_path):
    fake_card(tmp_path, os.devnull, torch_python)
    path = warm.wheels["sm52"]
    built = Database(Settings(home=warm.home)).read(wheels.detail, sha256(path))
    with closing(Forge(site.home, token=TOKEN, database_url=database_url)) as forge:
        hashes = (forge.files.put(path.read_bytes()), built.metadata_sha256, built.suite_sha256)
        new = wheels.NewWheel(*hashes, path.name, path.name, 1, built.size, built.info, built.inputs)
        forge.database.write(wheels.publish, new, [item.report for item in built.evidence], "the tests")

        def page(path):
            return words(forge.http.get(path).raise_for_status())

        assert "Why it is not verified" in page(f"/wheels/{built.sha256}")
        assert "sm_52 1 wheel no worker has this card" in page("/workers")
        site.url = forge.url
        site.settings |= {"token": TOKEN, "database_url": database_url, "runtime_python": tmp_path / "torch-python"}
        site.worker("--no-builds", PATH=f"{tmp_path}:{os.environ['PATH']}")
        assert "GPU parity only Fake Titan sm_52, driver 580.1" in page("/workers")
        wait_for(lambda: "Why it is not verified" not in page(f"/wheels/{built.sha256}"), 120)
        assert "Parity on Fake Titan passed" in page(f"/wheels/{built.sha256}")
        assert "1.0+sm52 verified" in page("/")
        assert "No wheel waits for a card" in page("/workers")
        site.close()


def test_an_upload_is_built_again_from_the_pages_by_its_owner_alone(api, database_url, tmp_path):
    client = api(token=TOKEN, database_url=database_url)
    ada, eve = (client.database.write(tokens.create, name, ["build"]) for name in ("ada", "eve"))
    client.headers["Authorization"] = f"Bearer {ada}"
    source = client.post("/v1/sources", content=read_folder(own_package(tmp_path / "op")).archive).json()["source"]
    assert "does not have the sources of mine" in words(client.get("/?package=mine"))
    build = client.post("/v1/builds", json={"source": source, "targets": ["cpu"]}).json()["id"]
    as_browser(client)
    assert re.search("1 job waits for a worker with Docker, .* mine 1.0 uploaded", words(client.get("/")))
    assert "cpu cancelled" in words(client.post(f"/builds/{build}/cancel", data={"token": ada}))

    form = {"recipe": "mine", "targets": "sm_52"}
    for path in (f"/builds/{build}/retry", "/builds/new"):
        refused = client.post(path, data=form | {"token": eve})
        assert (refused.status_code, "belongs to someone else" in words(refused)) == (403, True)
        for _ in range(2):  # with one key, which makes one build
            assert "from uploaded sources" in words(client.post(path, data=form | {"token": ada, "key": "k"}))
    jobs = [each["jobs"][0] for each in client.get("/v1/builds").json()["items"]]
    assert [(job["target"], job["state"]) for job in jobs] == [
        ("sm_52", "queued"),
        ("cpu", "queued"),
        ("cpu", "cancelled"),
    ]


def test_a_sign_in_opens_a_private_servers_pages_and_nothing_more(api, database_url, monkeypatch):
    client = as_browser(api(token=TOKEN, private=True, database_url=database_url))
    wheel = publish(client.database, client.files, "cpu")
    reading = ["/", "/builds", "/builds/new", "/workers", "/docs", f"/wheels/{wheel.sha256}", wheel.url]

    def statuses():
        return {client.get(path).status_code for path in reading}

    assert statuses() == {401}
    assert "tiny" not in client.post("/builds/new", data={"targets": "cpu", "token": "wrong"}).text
    assert "lacks the scope read" in words(
        client.post("/sign-in", data={"token": client.database.write(tokens.create, "ci", ["build"])})
    )
    client.post("/sign-in", data={"token": client.database.write(tokens.create, "reader", ["read"])})
    assert statuses() == {200}
    refused = client.post("/builds/new", data={"recipe": "tiny", "targets": "cpu"})
    assert (refused.status_code, 'value="cpu" checked' in refused.text) == (403, True)
    client.database.write(tokens.revoke, "reader")
    client.database.write(tokens.create, "reader", ["read"])
    assert statuses() == {401}

    signed = client.post("/sign-in", data={"token": TOKEN, "next": "//elsewhere.example"}, follow_redirects=False)
    assert signed.headers["location"] == "./elsewhere.example"
    assert re.search("HttpOnly.*SameSite=lax", signed.headers["set-cookie"])
    assert client.post(f"/v1/wheels/{wheel.sha256}/yank", json={"reason": "no"}).status_code == 401
    assert client.post("/v1/sources", content=b"").status_code == 401
    elsewhere = {"Origin": "http://localhost:3000"}
    assert client.post("/builds/new", data={"targets": "cpu"}, headers=elsewhere).status_code == 403

    [(name, ticket)] = client.cookies.items()
    for changed in (ticket[:-1], ticket + "a", ticket.swapcase(), "", "9" * 5000):
        assert client.get("/", headers={"Cookie": f"{name}={changed}"}).status_code == 401
    assert client.get("/").status_code == 200
    monkeypatch.setattr("opforge.api.sessions.SECONDS", -1)
    expired = client.post("/sign-in", data={"token": TOKEN}, follow_redirects=False).headers["set-cookie"]
    assert client.get("/", headers={"Cookie": expired.partition(";")[0]}).status_code == 401


def test_the_matrix_keeps_the_verified_wheel_in_sight_behind_many_newer_ones(api, database_url):
    client = api(database_url=database_url)
    made = [publish(client.database, client.files, "sm_52", summary=f"try {number}") for number in range(23)]
    client.database.write(wheels.add_parity, report(made[0], "sm_52"), by="a card")
    assert "1.0+sm52.23 candidate Copy pip command 1.0+sm52 verified" in words(client.get("/"))
    for wheel in made[1:]:
        client.database.write(wheels.withdraw, wheel.sha256, "wrong")
    # The catalog's sources are no longer those of the withdrawn wheel, so a build makes sense.
    assert "1.0+sm52 verified Copy pip command 1.0+sm52.23 was withdrawn. Build again" in words(client.get("/"))


def test_a_damaged_wheel_and_a_reinstated_one_are_shown_as_such(api):
    client = api(token=TOKEN)
    wheel = publish(client.database, client.files, "cpu")
    for verb, reason in (("withdraw", "it failed once"), ("reinstate", "the card was faulty")):
        client.post(f"/v1/wheels/{wheel.sha256}/{verb}", json={"reason": reason}).raise_for_status()
    assert "Reinstated the card was faulty It had been withdrawn: it failed once" in words(
        client.get(f"/wheels/{wheel.sha256}")
    )
    client.files.path(wheel.sha256).unlink()
    client.get(wheel.url)
    for path in ("/", f"/wheels/{wheel.sha256}"):
        page = client.get(path)
        assert "damaged" in words(page) and "/simple/" not in page.text
        assert "builds/new?recipe=tiny&amp;target=cpu" in page.text

    publish(client.database, client.files, "cpu", summary="a later one")
    page = client.get(f"/wheels/{wheel.sha256}")
    assert "Take 1.0+cpu.2 instead" in words(page) and "Build it again" not in words(page)


def test_a_reinstated_cpu_wheel_asks_for_a_run_and_for_no_card(api):
    client = api(token=TOKEN, private=True)
    wheel = publish(client.database, client.files, "cpu")
    client.database.write(wheels.add_parity, report(wheel, counts=Counts(failed=1)), by="ana")
    client.post(f"/v1/wheels/{wheel.sha256}/reinstate", json={"reason": "bad memory"}).raise_for_status()
    page = words(client.get(f"/wheels/{wheel.sha256}"))
    assert re.search(
        f"yet to pass again, .* scopes read and verify .* opforge verify {re.escape(wheel.filename)}", page
    )
    assert "card" not in page and "waits for a card" not in words(client.get("/"))


@pytest.mark.parametrize(
    ("prefix", "server"),
    [("/a/b/", "http://forge.example/a/b"), ("//elsewhere", "http://forge.example"), ("/$(x)", "http://forge.example")],
)
def test_a_proxy_can_name_its_sub_path_for_programs(api, prefix, server):
    client = api(allowed_hosts="forge.example")
    publish(client.database, client.files, "cpu")
    client.headers.update({"Host": "forge.example", "X-Forwarded-Prefix": prefix})
    assert f"--trusted-host forge.example --index-url {server}/simple/verified/cpu/ " in client.get("/").text
    reply = client.post("/v1/builds", json={"recipe": "tiny", "targets": ["sm_52"]})
    assert f"http://forge.example{reply.headers['location']}" == f"{server}/v1/builds/{reply.json()['id']}"
