"""The queue's rules, in this process: real databases, DBOS's tables, and a builder that is handed its attempts."""

import errno
import shutil
import threading
import time
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from opforge.base.errors import (
    Damaged,
    DiskFull,
    InvalidInput,
    NoToolchain,
    StepFailed,
    Unauthenticated,
    Unavailable,
    Unreachable,
)
from opforge.base.progress import Progress
from opforge.base.settings import Settings
from opforge.catalog.load import load_catalog
from opforge.catalog.sources import read_archive, read_folder
from opforge.cli.app import app
from opforge.cli.display import TerminalProgress
from opforge.engines.host import HostEngine
from opforge.host.cards.card import Card
from opforge.pipeline.run import Pipeline
from opforge.scheduling.builder import Builder
from opforge.scheduling.fitness import Fitness
from opforge.scheduling.job_progress import JobProgress
from opforge.scheduling.reaper import Reaper
from opforge.scheduling.verifier import Verifier
from opforge.store import builds, disks, jobs, workers
from opforge.store.jobs import Attempt
from support import TOKEN, publish, tiny_copy, wait_for

ALL = ["containers", "host", "host-rocm"]


def post(client, target="cpu", **fields):
    return (
        client.post("/v1/builds", json={"recipe": "tiny", "targets": [target], **fields})
        .raise_for_status()
        .json()["id"]
    )


def job(client, build):
    return client.get(f"/v1/builds/{build}").json()["jobs"][0]


def offers(client, status="ENQUEUED"):
    """Each build's queues, in the order in which DBOS would deliver them."""
    found = {}
    for offer in sorted(client.service.queue._client.list_workflows(status=status), key=lambda each: each.priority):
        found.setdefault(offer.workflow_id.split("/")[0], set()).add(offer.queue_name)
    return {build: sorted(queues) for build, queues in found.items()}


def beat(client, name, **facts):
    info = workers.WorkerInfo(**{"id": name, "engine": "host", "builds": True, "cards": []} | facts)
    client.database.write(workers.beat, info)


def claim(client, build, worker="w", target="cpu"):
    return client.database.write(jobs.claim, Attempt(build, target, job(client, build)["attempt"]), worker)


def fitness(client, ask_api=None, **settings):
    own = client.service.settings.model_copy(update=settings)
    pipeline = Pipeline(own, load_catalog(own.catalog), client.database, client.files, HostEngine(own), "w")
    return Fitness(pipeline, ask_api, builds=True)


@pytest.fixture
def edited(api, tmp_path):
    """A server whose catalog has the recipe `mine`. `edit` changes its sources on the disk."""
    folder, catalog = tiny_copy(tmp_path / "op"), tmp_path / "catalog"
    catalog.mkdir()
    (catalog / "mine.toml").write_text(f'source = "../op"\n{(folder / "opforge.toml").read_text()}')
    client = api(catalog=catalog)
    client.folder, client.catalog = folder, catalog
    client.edit = lambda text: (folder / "tiny/note.py").write_text(f"# {text}")
    return client


def test_a_job_is_offered_only_to_workers_that_can_run_it_and_says_for_whom_it_waits(api, database_url, tmp_path):
    client = api(database_url=database_url, token=TOKEN)
    source = client.post("/v1/sources", content=read_folder(tiny_copy(tmp_path / "op")).archive).json()["source"]
    plain, rocm, upload = post(client), post(client, "gfx90a", priority=60), post(client, source=source, priority=70)
    assert list(offers(client).items()) == [(upload, ALL[:1]), (rocm, ["containers", "host-rocm"]), (plain, ALL)]
    assert job(client, plain)["waiting"] == "No worker is running. Start one with `opforge worker`."
    beat(client, "bare")
    assert job(client, upload)["waiting"] == "It needs a worker with Docker, and none is running."
    assert 'opforge_jobs_unserved{needs="host-rocm"} 1.0' in client.get("/metrics").text
    beat(client, "docker", capability="containers", trouble="Its token is bad.")
    assert job(client, rocm)["waiting"] == "No worker can take it now. docker says: Its token is bad."
    assert [kind["workers"] for kind in client.get("/v1/queue").json()] == [["bare"], [], []]


def test_a_job_that_was_misjudged_moves_to_the_queue_that_it_needs(api):
    client = api(attempts=1)
    build = post(client, "gfx90a")
    client.database.write(lambda connection: connection.exec_driver_sql("UPDATE jobs SET needs = 'host'"))
    Builder(fitness(client), client.service.queue, threading.Event()).run(Attempt(build, "gfx90a", 1))
    assert (job(client, build)["state"], offers(client)) == ("queued", {build: ["containers", "host-rocm"]})


def test_what_is_over_leaves_the_queue_and_a_lost_offer_is_made_again_in_its_place(api, database_url):
    client = api(database_url=database_url)
    queue, (first, second, third) = client.service.queue, (post(client, name) for name in ("cpu", "sm_52", "sm_90"))
    client.post(f"/v1/builds/{second}/cancel")
    assert list(offers(client)) == [first, third]
    queue.claimed(Attempt(first, "cpu", 1))  # by a worker that died before its claim was stored
    client.database.write(builds.cancel, third)  # by an API that died before it took the offers back
    fourth = post(client, "sm_80")
    queue.tidy()
    assert list(offers(client, None).items()) == [(first, ALL), (fourth, ALL)]


def test_jobs_for_one_wheel_name_run_in_the_order_asked(edited):
    client, queue = edited, edited.service.queue
    other = post(client, "sm_52", recipe="mine", priority=60)
    first, twin = post(client, recipe="mine"), post(client, recipe="mine")
    client.edit("changed")
    changed = post(client, recipe="mine")
    (client.folder / "tiny/note.py").unlink()
    back = post(client, recipe="mine", priority=90)
    assert list(offers(client)) == [first, other]  # the head has the priority of those who wait for it
    beat(client, "w")
    assert job(client, back)["waiting"] == f"It follows the build {changed}, which makes a wheel of the same name."
    held, wheel = claim(client, first), publish(client.database, client.files, "cpu")
    queue.claimed(held.attempt)
    client.database.write(queue.finish, held, "succeeded", wheel=wheel.sha256)
    assert [job(client, each)["state"] for each in (twin, changed, back)] == ["succeeded", "queued", "queued"]
    assert list(offers(client)) == [changed, other]
    client.post(f"/v1/builds/{changed}/cancel")
    assert list(offers(client)) == [back, other]


def test_the_store_does_not_answer_while_a_later_revision_is_on_its_way(api):
    client = api()
    post(client)
    publish(client.database, client.files, "cpu")
    assert job(client, post(client))["state"] == "queued"


@pytest.mark.parametrize("settled", [0, 3600], ids=["stamped", "read"])
def test_a_build_takes_the_recipe_and_its_sources_as_they_are_now(edited, monkeypatch, settled):
    monkeypatch.setattr(disks, "SETTLED_SECONDS", settled)

    def snapshot(build):
        return read_archive(edited.files.get(edited.database.read(builds.request_of, build).source_digest))

    before = post(edited, recipe="mine")
    edited.edit("old")
    assert snapshot(post(edited, recipe="mine")).files["tiny/note.py"] == b"# old"
    edited.edit("new")
    assert snapshot(post(edited, recipe="mine")).files["tiny/note.py"] == b"# new"
    recipe = edited.catalog / "mine.toml"
    recipe.write_text(recipe.read_text().replace('"1.0"', '"1.1"'))
    after = snapshot(post(edited, recipe="mine"))
    assert (after.recipe.version, after.files["tiny/note.py"]) == ("1.1", b"# new")
    assert "tiny/note.py" not in snapshot(before).files
    (edited.folder / "twice.cpp").unlink()
    assert "matches no" in edited.post("/v1/builds", json={"recipe": "mine", "targets": ["cpu"]}).json()["detail"]


def test_a_look_at_the_sources_serves_only_those_who_asked_before_it(edited):
    def note(asked_at):
        return edited.service.current.sources("mine", asked_at).files["tiny/note.py"]

    edited.edit("old")
    early = time.monotonic()
    assert note(early) == b"# old"
    edited.edit("new")
    assert [note(early), note(time.monotonic())] == [b"# old", b"# new"]


def test_a_worker_with_another_catalog_takes_nothing_until_that_is_mended(edited, tmp_path):
    shutil.copytree(edited.catalog, tmp_path / "own")
    worker = fitness(edited, catalog=tmp_path / "own")
    assert worker.check()
    (edited.catalog / "targets.toml").write_text('[lab]\nbackend = "cuda"\narchitectures = ["sm_80"]\n')
    post(edited, "lab", recipe="mine")
    assert not worker.check()
    assert "differ from the API's" in worker.trouble
    shutil.copy(edited.catalog / "targets.toml", tmp_path / "own")
    assert worker.check()
    assert "lab" in worker.pipeline.catalog.targets


def test_only_a_failure_that_may_be_the_jobs_own_uses_up_an_attempt(api, monkeypatch):
    client = api(attempts=2)
    builder = Builder(fitness(client), client.service.queue, threading.Event())

    def attempt(build, error):
        def fail(*_):
            raise error

        monkeypatch.setattr(Pipeline, "build", fail)
        builder.run(Attempt(build, job(client, build)["target"], job(client, build)["attempt"]))
        return job(client, build)

    build = post(client)
    for error in [
        Unreachable("x"),
        Unauthenticated("x"),
        OSError(errno.EMFILE, "x"),
        Damaged("x"),
        DiskFull("here"),
    ] * 2:
        assert attempt(build, error)["state"] == "queued"
    beat(client, "w")
    assert job(client, build)["waiting"].startswith("It will be tried again shortly. The disk is full (here)")
    client.service.queue.tidy()
    assert offers(client) == {}  # it rests, and the worker does not
    assert attempt(build, StepFailed("No space left on device"))["state"] == "queued"
    assert attempt(build, Unavailable("Killed."))["error"] == "Gave up after 2 attempts. Killed."
    assert attempt(post(client, "sm_52"), NoToolchain("The mirror is away."))["state"] == "queued"
    assert attempt(post(client, "sm_60"), StepFailed("#error it could not be built"))["state"] == "failed"
    assert attempt(post(client), StepFailed("It does not compile."))["error"] == "It does not compile."


def test_a_refused_worker_neither_takes_nor_gives_up_a_parity_run(api, monkeypatch):
    client, runs, refusals = api(), [], [Unauthenticated("Revoked.")]
    publish(client.database, client.files, "sm_52")

    def ask_api():
        if refusals:
            raise refusals.pop()

    def verify(*_):
        runs.append(1)
        raise Unreachable("The API is away.")

    monkeypatch.setattr(Pipeline, "verify", verify)
    worker = fitness(client, ask_api, attempts=1, worker_timeout=1e-9)
    verifier = Verifier(worker, Card("nvidia", 0, "Titan", "sm_52", "580"), threading.Event())
    verifier.check_one()
    assert (runs, worker.trouble) == ([], "Revoked.")
    assert worker.check()
    verifier.check_one(), verifier.check_one()
    assert len(runs) == 2


def test_a_dead_worker_leaves_the_metrics_and_its_job_is_queued_again(api, database_url):
    client = api(database_url=database_url, worker_timeout=0.5)
    beat(client, "w")
    claim(client, build := post(client))
    wait_for(lambda: "\nopforge_workers 0.0" in client.get("/metrics").text)
    assert "has stopped answering" in job(client, build)["waiting"]
    reaper = Reaper(client.service.settings, client.database, client.service.queue)
    wait_for(lambda: reaper.sweep() or 'opforge_jobs{state="running"} 0.0' in client.get("/metrics").text)
    assert (job(client, build)["attempt"], offers(client)) == (2, {build: ALL})


def test_a_log_that_cannot_be_stored_does_not_keep_a_job_from_being_cancelled(api):
    client, stuck, freed, sent = api(), threading.Event(), threading.Event(), []

    class Stalling:
        def append_log(self, build, target, lease, text):
            sent.append(text)
            if "last" in text:
                stuck.set()
                freed.wait(60)

    build, pipeline = post(client), replace(fitness(client).pipeline, files=Stalling())
    progress, lines = JobProgress(pipeline, claim(client, build), threading.Event()), ["é" * 3] * 10**6
    progress.log("\n".join([*lines, "last"]))
    assert stuck.wait(30)
    client.post(f"/v1/builds/{build}/cancel")
    assert progress.stop.wait(30)
    freed.set()
    assert "".join(sent).splitlines() == [*lines, "last"]
    assert len(sent) < 100
    assert max(len(text.encode()) for text in sent) <= 2**20


def test_a_log_is_cut_at_a_line():
    progress, written = Progress(Settings(log_size=1024)), []
    progress.write = written.append
    progress.log("\n".join(["é" * 50] * 30))
    progress.log("more")
    assert written == ["\n".join(["é" * 50] * 10) + "\n[The log has reached OPFORGE_LOG_SIZE. The rest is left out.]"]
    assert progress.recent[-1] == "more"


def test_the_progress_line_leaves_out_torchs_remark_on_cuda():
    progress = TerminalProgress(Settings(), "sm_90", None)
    progress.log("Compiling nms.cu")
    progress.log("W1225 torch/utils/cpp_extension.py:117] No CUDA runtime is found, using CUDA_HOME=''")
    assert progress.status().endswith("Compiling nms.cu")


def test_cancel_and_try_again(api, monkeypatch):
    client = api()
    publish(client.database, client.files, "sm_90")
    build = client.post("/v1/builds", json={"recipe": "tiny", "targets": ["cpu", "sm_90"], "priority": 7}).json()["id"]
    assert client.post(f"/v1/builds/{build}/retry").status_code == 409
    monkeypatch.setenv("OPFORGE_HOME", str(client.service.settings.home))
    done = CliRunner().invoke(app, ["cancel", f" http://forge/builds/{build.upper()}/\r\n"])
    assert (done.output, offers(client)) == ("cpu: cancelled\nsm_90: succeeded before it could be cancelled\n", {})
    for word, refusal in [("0" * 12, "There is no build"), ("../wheels", "neither a build's id")]:
        with pytest.raises(InvalidInput, match=refusal):
            CliRunner().invoke(app, ["cancel", word], catch_exceptions=False)
    again = client.post(f"/v1/builds/{build}/retry").json()
    assert [(each["target"], each["state"]) for each in again["jobs"]] == [("cpu", "queued")]
    assert client.database.read(builds.request_of, again["id"]).priority == 7
