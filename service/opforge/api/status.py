"""Health, metrics, workers, and what a token may do."""

from collections.abc import Iterator, Mapping
from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from pydantic import BaseModel

from opforge.api.access import READ, secret_of
from opforge.api.service import Here, Service
from opforge.errors import Unauthenticated
from opforge.records import ACTIVE
from opforge.store import builds, checks, tokens, wheels, workers

router = APIRouter(tags=["status"])


class Health(BaseModel):
    status: str


class Held(BaseModel):
    name: str
    scopes: list[str]


@router.get("/healthz")
def health(service: Here) -> Health:
    """200 while the database answers."""
    service.database.read(workers.deployment)
    return Health(status="ok")


@router.get("/metrics", dependencies=READ, response_class=PlainTextResponse)
def metrics(request: Request) -> PlainTextResponse:
    """Metrics for Prometheus."""
    return PlainTextResponse(generate_latest(request.app.state.metrics), media_type=CONTENT_TYPE_LATEST)


@router.get("/v1/workers", dependencies=READ)
def list_workers(service: Here) -> list[workers.WorkerInfo]:
    """The workers, with their cards."""
    return service.database.read(workers.all_workers)


@router.get("/v1/token")
def read_token(service: Here, request: Request) -> Held:
    """The name and scopes of the token that is sent."""
    if not (token := service.database.read(tokens.find, secret_of(request) or "")):
        raise Unauthenticated("The token is missing, unknown or revoked. Set OPFORGE_TOKEN.")
    return Held(name=token.name, scopes=[scope for scope in tokens.SCOPES if token.allows(scope)])


class _Store(Collector):
    def __init__(self, service: Service) -> None:
        self._read = service.database.read

    def collect(self) -> Iterator[GaugeMetricFamily]:
        jobs = {state: self._read(builds.count_jobs, state) for state in (*ACTIVE, "succeeded", "failed", "cancelled")}
        native = {kind.architecture: kind.count for kind in self._read(checks.waiting) if kind.mode == "native"}
        yield _gauge("opforge_jobs", "Jobs.", "state", jobs)
        yield _gauge("opforge_wheels", "Wheels.", "channel", self._read(wheels.count_by_channel))
        yield _gauge("opforge_parity_waiting", "Wheels that wait for a card.", "architecture", native)
        yield GaugeMetricFamily("opforge_workers", "Workers.", value=len(self._read(workers.all_workers)))


def _gauge(name: str, text: str, label: str, values: Mapping[Any, int]) -> GaugeMetricFamily:
    gauge = GaugeMetricFamily(name, text, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge


def make_metrics(service: Service) -> tuple[CollectorRegistry, Histogram]:
    registry = CollectorRegistry()
    registry.register(_Store(service))
    ProcessCollector(registry=registry)
    text = "Time to a reply's first byte."
    return registry, Histogram("opforge_request_seconds", text, ["route", "status"], registry=registry)
