"""Workers, `opforge verify` and `opforge build` on a machine with a card. The card is the only fake."""

import json
import os
import shutil
import sys

import pytest

from support import TOKEN, fake_card, sha256, wait_for


@pytest.fixture
def node(site, warm, torch_python, tmp_path):
    """A site with the warm home's wheels, and an sm_52 card that behaves as `site.card` says."""
    shutil.copytree(warm.home, site.home)
    site.card, tools = tmp_path / "card", tmp_path / "bin"
    site.card.write_text("good")
    fake_card(tools, site.card, torch_python)
    site.python, site.wheel = tools / "torch-python", warm.wheels["sm52"]
    site.settings |= {"PATH": f"{tools}:{os.environ['PATH']}", "runtime_python": site.python, "token": TOKEN}
    site.detail = lambda: site.http.get(f"/v1/wheels/{sha256(site.wheel)}").json()
    return site


def test_a_card_that_turns_up_later_verifies_the_wheel_after_its_machine_is_mended(node, database_url):
    if database_url:  # the warm home's wheels are in SQLite, but its libraries serve
        node.settings["database_url"] = database_url
        shutil.rmtree(node.home / "files")  # beside them, an empty database would count as a lost one
        node.run("build", "tiny", "-t", "sm_52", CUDA_VISIBLE_DEVICES="")
        [node.wheel] = (node.folder / "dist").iterdir()
    node.serve("--no-worker")
    waiting = node.run(
        "build", "tiny", "-t", "sm_52", "--server", node.url, "--require", "verified", "--timeout", 1, status=1
    )
    assert "not verified for sm_52" in waiting.stderr
    node.card.write_text("refuses PTX")
    node.worker("--no-builds", worker_timeout=2)
    wait_for(lambda: len(node.detail()["evidence"]) > 2)
    assert (node.detail()["channel"], node.detail()["evidence"][2]["report"]["verdict"]) == (
        "candidate",
        "inconclusive",
    )
    node.card.write_text("good")
    node.run("build", "tiny", "-t", "sm_52", "--server", node.url, "--require", "verified", "--timeout", 120)
    last = node.detail()["evidence"][-1]
    assert [last["report"][key] for key in ("mode", "device", "driver")] == ["native", "Fake Titan", "580.1"]
    assert (last["handed_in"], last["report"]["suite_sha256"]) == (False, node.detail()["suite_sha256"])


def test_a_wrong_result_on_a_card_withdraws_the_wheel(node):
    node.card.write_text("wrong")
    node.serve()
    wait_for(lambda: node.detail()["channel"] == "withdrawn")
    assert node.http.get("/simple/candidate/sm_52/tiny/").status_code == 404
    assert "was withdrawn" in node.run("build", "tiny", "-t", "sm_52", "--server", node.url, status=1).stderr


@pytest.mark.parametrize(
    ("card", "status", "words"),
    [
        ("good", 0, "passed: 2 tests passed on Fake Titan"),
        ("wrong", 1, "wrong: 1 of the tests gave wrong results"),
        ("skips", 3, "inconclusive: 1 of the tests were skipped"),
        ("hidden", 3, "sees no GPU"),
        ("another card", 3, "sees a sm_80 card"),
    ],
)
def test_verify_tells_a_wrong_result_from_a_run_that_proves_nothing(node, card, status, words):
    node.card.write_text(card)
    assert words in node.run("verify", node.wheel, "--python", node.python, status=status).stdout


def test_a_report_is_written_offline_and_handed_in_later(node):
    node.run("verify", node.wheel, "--python", node.python, "--report", "report.json")
    node.serve("--no-worker")
    node.run("verify", "report.json", "--server", node.url, token=None, status=2)
    assert "is verified" in node.run("verify", "report.json", "--server", node.url).stdout
    assert node.detail()["evidence"][-1]["handed_in"]


def test_verify_without_a_card_is_no_pass(site, warm, torch_python):
    done = site.run("verify", warm.wheels["sm52"], "--python", torch_python, status=3, CUDA_VISIBLE_DEVICES="")
    assert "there is no card" in done.stderr


def test_build_with_no_target_builds_for_the_card_and_waits_for_its_parity(node):
    [job] = json.loads(node.run("build", "tiny", "--json").stdout)["jobs"]
    assert (job["target"], job["wheel"]["channel"]) == ("sm_52", "verified")


def test_a_gpu_node_needs_none_of_the_heavy_libraries(node):
    blocked = ["rattler", "libcst", "auditwheel", "torch_abi_audit", "dbos", "torch"]
    start = f"import sys; sys.modules.update(dict.fromkeys({blocked})); from opforge.cli.app import main; main()"
    node.serve("--no-worker")
    node.command = [sys.executable, "-c", start]
    node.run("verify", node.wheel, "--python", node.python)
    node.worker("--no-builds")
    wait_for(lambda: node.detail()["channel"] == "verified")
