"""Measures the API's latency on loopback, with a full store and a compile running.

usage: python benchmarks/api.py [STORED...]     (default: 10000 100000)

Twenty clients each choose at random among a POST, a build's status, an index's root and a project's page. They run
three times: pausing 0.2 s on average between requests; the same while 200 more clients follow the compile's log; and
with no pause, which saturates the server. The stored wheels are spread over all targets and 50 packages.
"""

import asyncio
import json
import os
import random
import socket
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx
import uvloop

from opforge.base.archives import sha256
from opforge.base.settings import load_settings
from opforge.catalog.load import load_catalog
from opforge.pipeline.plan import make_plan
from opforge.pipeline.render import build_info, target_dockerfile
from opforge.store import schema
from opforge.store.database import Database

CLIENTS, FOLLOWERS, PACKAGES, PAUSE, SECONDS = 20, 200, 50, 0.2, 15
CATALOG = load_catalog()
TARGETS = list(CATALOG.targets)


def fill(database: Database, numbers: range) -> None:
    plans = [make_plan(CATALOG, CATALOG.sources("detops"), target) for target in CATALOG.targets.values()]
    infos, dockerfile = [build_info(plan, 1).model_dump() for plan in plans], target_dockerfile(plans[1], 1)
    rows: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for n in numbers:
        digest, package, info = sha256(str(n).encode()), f"op{n // len(plans) % PACKAGES}", infos[n % len(plans)]
        name, shared = f"{package}-0.{n}+{info['target']}.whl", {"target": info["target"], "inputs_digest": digest}
        wheel = dict.fromkeys(["sha256", "source_digest", "metadata_sha256", "suite_sha256"], digest) | shared
        wheel |= {"series": name, "filename": name, "package": package, "revision": 1, "size": 10**6}
        wheel |= {
            "channel": "candidate",
            "verified_for": [],
            "requires_python": ">=3.10",
            "inputs": {"dockerfile": dockerfile},
        }
        rows["wheels"].append(wheel | {"info": info | {"package": package, "version": f"0.{n}"}})
        build = {"id": f"b{n}", "recipe": package, "source_digest": digest, "request_digest": digest}
        rows["builds"].append(build | {"uploaded": False, "priority": 50})
        rows["jobs"].append({"build": f"b{n}", "recipe": package, "state": "succeeded", "wheel": digest} | shared)
    with database.transaction() as connection:
        for table, values in rows.items():
            connection.execute(schema.metadata.tables[table].insert(), values)


@contextmanager
def serving(home: Path) -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = load_settings()
    variables = {"OPFORGE_HOME": str(home), "OPFORGE_QUEUE_DEPTH": "1000000"}
    variables["OPFORGE_ENVIRONMENTS"] = str(settings.toolchains)
    command = [sys.executable, "-m", "opforge", "serve", "--port", str(port)]
    with subprocess.Popen(command, env=os.environ | variables, stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with suppress(httpx.TransportError):
                    httpx.get(f"http://127.0.0.1:{port}/healthz")
                    break
                time.sleep(0.2)
            yield port
        finally:
            server.terminate()


def message(path: str, body: object = None) -> bytes:
    content = json.dumps(body) if body else ""
    accept = "application/vnd.pypi.simple.v1+json" if path.startswith("/simple") else "*/*"
    head = f"{'POST' if body else 'GET'} {path} HTTP/1.1\r\nHost: localhost\r\nAccept: {accept}\r\n"
    return f"{head}Content-Type: application/json\r\nContent-Length: {len(content)}\r\n\r\n{content}".encode()


async def client(port: int, stored: int, seed: int, pause: float, times: dict[str, list[float]]) -> None:
    rng, end = random.Random(seed), time.monotonic() + SECONDS
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    while time.monotonic() < end:
        index = f"/simple/candidate/{rng.choice(TARGETS)}/"
        kind, request = rng.choice(
            [
                ("POST", message("/v1/builds", {"targets": ["sm_90"], "priority": 0})),
                ("status", message(f"/v1/builds/b{rng.randrange(stored)}")),
                ("index root", message(index)),
                ("project page", message(f"{index}op{rng.randrange(PACKAGES)}/")),
            ]
        )
        if pause:
            await asyncio.sleep(rng.uniform(0, 2 * pause))
        began = time.perf_counter()
        writer.write(request)
        head = await reader.readuntil(b"\r\n\r\n")
        body = await reader.readexactly(int(head.lower().partition(b"content-length:")[2].split()[0]))
        times[kind].append(time.perf_counter() - began)
        if head[9:10] != b"2":
            raise RuntimeError(f"{kind}: {head[:15]!r} {body!r}")
    writer.close()


async def measure(port: int, stored: int, log: str, followers: int, pause: float) -> str:
    streams = [await asyncio.open_connection("127.0.0.1", port) for _ in range(followers)]
    for reader, writer in streams:
        writer.write(message(f"{log}?follow=true"))
        await reader.readuntil(b"== compile")
    times: dict[str, list[float]] = defaultdict(list)
    await asyncio.gather(*(client(port, stored, seed, pause, times) for seed in range(CLIENTS)))
    for _, writer in streams:
        writer.close()
    cells = []
    for kind, each in sorted(times.items()):
        each.sort()
        cells.append(f"{kind} {each[len(each) // 2] * 1000:.0f}/{each[len(each) * 99 // 100] * 1000:.0f}")
    return f"{sum(map(len, times.values())) / SECONDS:.0f} requests/s; p50/p99 in ms: {', '.join(cells)}"


def main(sizes: list[int]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        database, filled = Database(load_settings(home=scratch)), 0
        for stored in sorted(sizes):
            for first in range(filled, stored, 5000):
                fill(database, range(first, min(first + 5000, stored)))
            filled = stored
            os.sync()  # so that writing out the seeding is not measured
            with serving(Path(scratch)) as port, httpx.Client(base_url=f"http://127.0.0.1:{port}") as http:
                build = http.post("/v1/builds", json={"targets": ["cuda"], "priority": 100}).headers["Location"]
                while "Compiling" not in http.get(log := f"{build}/jobs/cuda/log").text:
                    time.sleep(0.5)
                for followers, pause in [(0, PAUSE), (FOLLOWERS, PAUSE), (0, 0)]:
                    result = uvloop.run(measure(port, stored, log, followers, pause))
                    print(f"{stored:,} stored, {followers} following, pause {pause} s: {result}", flush=True)
                if http.get(build).json()["jobs"][0]["steps"][-1]["name"] != "compile":
                    sys.exit("The compile did not last through the measurement.")
                http.post(f"{build}/cancel")


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [10_000, 100_000])
