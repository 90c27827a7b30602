import os
import shutil
from contextlib import ExitStack, closing

import docker
import pytest
from fastapi.testclient import TestClient
from hypothesis import settings as hypothesis_settings

from dated_index import DatedIndex
from environments import equipped
from machines import Computer
from opforge.api.server import make_app, open_service
from opforge.base.progress import Progress
from opforge.base.settings import Settings
from opforge.engines.host import HostEngine
from opforge.store.database import Database
from opforge.store.files import LocalFiles
from support import CATALOG, ENVIRONMENTS, SITE, TORCH_PYTHON, Postgres, Site, missing

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=200)
hypothesis_settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def own_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OPFORGE_")]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def program():
    return lambda name: shutil.which(name) or missing(name)


@pytest.fixture(scope="session")
def docker_client():
    try:
        client = docker.from_env()
        client.ping()
    except Exception:
        missing("a Docker engine")
    return client


@pytest.fixture(scope="session")
def postgres():
    if not Postgres.FOUND:
        missing("PostgreSQL")
    with closing(Postgres()) as server:
        yield server


@pytest.fixture(scope="session")
def torch_python():
    return TORCH_PYTHON if TORCH_PYTHON.exists() else missing("the torch that `make test` installs")


@pytest.fixture(scope="session")
def scripts_toolchain(tmp_path_factory):
    """For tests that give pip an index of their own, which has nothing of what this toolchain takes from pip."""
    settings = Settings(home=tmp_path_factory.mktemp("installer"), environments=ENVIRONMENTS)
    HostEngine(settings).prepare(CATALOG.environments["follow"], Progress(settings))


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request):
    return request.getfixturevalue("postgres").new_database() if request.param == "postgres" else None


@pytest.fixture
def database(tmp_path, database_url):
    opened = Database(Settings(home=tmp_path / "home", database_url=database_url))
    yield opened
    opened.engine.dispose()


@pytest.fixture
def computer(tmp_path, monkeypatch):
    return Computer(tmp_path / "computer", monkeypatch)


@pytest.fixture
def files(tmp_path):
    return LocalFiles(tmp_path / "home")


@pytest.fixture
def api(tmp_path):
    """Makes the application in this process, with no worker."""

    def make(*, loopback=True, **settings):
        service = open_service(Settings(**{"home": tmp_path / "home", "catalog": SITE} | settings), loopback=loopback)
        headers = {"Authorization": f"Bearer {settings['token']}"} if "token" in settings else {}
        client = stack.enter_context(TestClient(make_app(service), base_url="http://localhost", headers=headers))
        client.service, client.database, client.files = service, service.database, service.files
        return client

    with ExitStack() as stack:
        yield make


@pytest.fixture(scope="session")
def warm(tmp_path_factory):
    """A home in which the tiny recipe has been built for real, for `cpu` and `sm_52`."""
    site = Site(tmp_path_factory.mktemp("warm"))
    site.run("build", "tiny", "--target", "cpu", "sm_52")
    site.wheels = {path.name.split("+")[1].split("-")[0]: path for path in (site.folder / "dist").iterdir()}
    return site


@pytest.fixture
def site(tmp_path):
    with closing(Site(tmp_path)) as made:
        yield made
        for process in made.processes:
            print(f"--- {process.args[3:]}\n{process.log.read_text()[-6000:]}")


@pytest.fixture
def lab(site, torch_python, scripts_toolchain):
    with closing(DatedIndex()) as index:
        yield equipped(site, index)


@pytest.fixture
def docker_site(site, docker_client):
    site.settings["engine"] = "docker"
    return site


@pytest.fixture(params=["host", "docker"])
def either_site(request):
    return request.getfixturevalue("docker_site" if request.param == "docker" else "site")


@pytest.fixture
def containers(docker_client, site):
    """Lists the containers of the site's own commands and workers: the engine may be serving others too."""

    def is_ours(container):
        owner = container.labels["opforge.owner"].rpartition("/")[2]
        return any(owner == str(each.pid) or f'"worker": "{owner}"' in each.log.read_text() for each in site.processes)

    options = {"all": True, "filters": {"label": "opforge.owner"}, "ignore_removed": True}
    return lambda: list(filter(is_ours, docker_client.containers.list(**options)))
