"""Many jobs while processes are killed and paused at random. FAULT_TEST=200,50 sets the jobs and the faults."""

import os
import random
import signal
import time
from collections import Counter

from opforge import archives
from support import TOKEN, tiny_copy, wait_for

JOBS, FAULTS = map(int, os.environ.get("FAULT_TEST", "16,5").split(","))
TIMEOUT = 3
GPU_ONLY = {"opforge.toml": ('[[extensions]]\nname = "tiny._cpu"\nbackend = "cpu"\nsources = ["twice.cpp"]\n', "")}


def test_no_job_is_lost_and_none_is_published_twice(docker_site, database_url, containers, tmp_path):
    site, rng = docker_site, random.Random(7)
    site.settings |= {"database_url": database_url, "token": TOKEN, "worker_timeout": TIMEOUT, "attempts": FAULTS + 5}
    site.serve("--no-worker")
    homes = [tmp_path / "one", tmp_path / "two"] if database_url else [site.home] * 2
    workers = [site.worker(home=home) for home in homes]
    builds, faults = [], Counter()

    def post():
        # Most have no CPU parity, to be quick. Some repeat an earlier request.
        number = rng.randrange(len(builds)) if builds and rng.random() < 0.1 else len(builds)
        edits, target = (GPU_ONLY, "sm_52") if number % 4 else (None, "cpu")
        builds.append(site.post(tiny_copy(tmp_path / f"op{len(builds)}", edits, version=f"1.{number}"), [target]))

    for _ in range(2):
        post()
        site.finished(builds[-1])
    for fault in range(FAULTS):
        which = rng.randrange(2)
        begun = workers[which].log.read_text().count("job started")
        while len(builds) < JOBS * (fault + 1) // FAULTS:
            post()
        deadline = time.monotonic() + 10  # so that the fault finds work under way
        while workers[which].log.read_text().count("job started") == begun and time.monotonic() < deadline:
            time.sleep(0.05)
        time.sleep(rng.uniform(0, 1.5))
        faults[kind := rng.choice(["kill", "kill", "pause", "pause", "kill the API"])] += 1
        if kind == "kill":
            workers[which].kill()
            workers[which] = site.worker(home=homes[which])
        elif kind == "pause":
            workers[which].send_signal(signal.SIGSTOP)
            time.sleep(rng.uniform(0.5, 2.5) * TIMEOUT)
            workers[which].send_signal(signal.SIGCONT)
        else:
            site.server.kill()
            site.server.wait()
            site.serve("--no-worker")

    jobs = [site.finished(build)["jobs"][0] for build in builds]
    assert [job["error"] for job in jobs if job["state"] != "succeeded"] == []
    published = Counter(job["wheel"]["sha256"] for job in jobs if not job["reused"])
    assert set(published.values()) == {1}
    listed = [
        (page.url.join(file["url"]), file["hashes"]["sha256"])
        for target in ("cpu", "sm_52")
        for page in [site.http.get(f"/simple/candidate/{target}/mine/", headers={"Accept": "application/*"})]
        for file in page.json()["files"]
    ]
    assert len(listed) == len({job["wheel"]["info"]["version"].split("+")[0] for job in jobs})
    assert {digest for _, digest in listed} == {job["wheel"]["sha256"] for job in jobs} == set(published)
    assert all(archives.sha256(site.http.get(url).content) == digest for url, digest in listed)
    wait_for(lambda: not containers(), 30, "for the containers to be cleared")
    retried = sum(job["attempt"] > 1 for job in jobs)
    print(f"RESULT {len(jobs)} jobs, {len(listed)} wheels, {retried} jobs moved, faults: {dict(faults)}")
    assert retried
