"""Builds the image of an environment, once, with or without a registry."""

import io
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from urllib.parse import quote, unquote

import docker
from docker.errors import APIError, ImageNotFound, NotFound

from opforge.base import archives
from opforge.base.errors import NoToolchain, StepFailed, Unavailable
from opforge.base.locks import exclusively
from opforge.base.progress import Progress
from opforge.base.settings import Settings
from opforge.catalog.toolchains import Environment
from opforge.engines import base
from opforge.engines.base import SiteRuntime
from opforge.engines.dockerfiles import DEFAULT_IMAGE, environment_context

BOOTSTRAPPED = "opforge/base:trixie"
_BUILD_SECONDS = 4 * 3600
_PROXIES = ["http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"]
_PASSED_ON = [*_PROXIES, "PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL"]


class Images:
    def __init__(self, client: docker.DockerClient, settings: Settings) -> None:
        self._client, self._settings = client, settings
        # Read once, so that a certificate bundle that is updated in mid-job does not rename the job's image.
        self._context = cache(lambda environment: environment_context(environment, settings))
        self._uses = settings.cache / "images"  # a file for each image, touched at each use

    def name(self, place: Environment | SiteRuntime) -> str:
        if isinstance(place, SiteRuntime):
            return place.image or self._present_base() or self._settings.base_image
        context = self._context(place) | {"base": self._settings.base_image.encode()}
        return f"opforge/{place.name}:{archives.tree_digest(context)[:12]}"

    def ensure(self, place: Environment | SiteRuntime, progress: Progress) -> None:
        if isinstance(place, SiteRuntime):
            self._base(place.image, progress)
            return
        name = self.name(place)
        use = self._uses / quote(name, safe="")
        with exclusively(self._settings.cache / "locks" / use.name, progress, f"another job to build {name}"):
            use.parent.mkdir(exist_ok=True)
            use.touch()
            if not self._exists(name):
                self._build(place, name, progress)

    def prune(self, unused_since: float) -> list[str]:
        removed = []
        for use in self._uses.glob("*"):
            if use.stat().st_mtime < unused_since:
                with suppress(APIError):  # in use
                    with suppress(NotFound):
                        self._client.images.remove(unquote(use.name))
                        removed.append(unquote(use.name))
                    use.unlink()
        return removed

    def _exists(self, name: str) -> bool:
        try:
            return bool(self._client.images.get(name))
        except ImageNotFound:
            return False

    def _present_base(self) -> str | None:
        wanted = self._settings.base_image
        names = {"bootstrap": [BOOTSTRAPPED], DEFAULT_IMAGE: [BOOTSTRAPPED, wanted]}.get(wanted, [wanted])
        return next(filter(self._exists, names), None)

    def _base(self, image: str | None, progress: Progress) -> str:
        with exclusively(self._settings.cache / "locks/base-image", progress, "another job to fetch a base image"):
            if present := (image if self._exists(image) else None) if image else self._present_base():
                return present
            wanted = image or self._settings.base_image
            if wanted != "bootstrap":
                progress.log(f"Pulling {wanted}")
                try:
                    self._client.images.pull(wanted)
                    return wanted
                except APIError as error:
                    if wanted != DEFAULT_IMAGE:
                        raise NoToolchain(f"The image {wanted} cannot be pulled: {error.explanation}") from error
                    progress.log(f"{wanted} cannot be pulled: {error.explanation}")
            return self._bootstrap(progress)

    def _bootstrap(self, progress: Progress) -> str:
        if not shutil.which("mmdebstrap"):
            raise StepFailed(
                "There is no base image. Install mmdebstrap, with which opforge makes one without a registry, "
                "or name a Debian 13 image with OPFORGE_BASE_IMAGE."
            )
        progress.log(f"Making {BOOTSTRAPPED} with mmdebstrap")
        with tempfile.TemporaryDirectory() as scratch:
            archive = Path(scratch, "base.tar")
            command = ["mmdebstrap", "--variant=apt", "--include=ca-certificates", "trixie", str(archive)]
            with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
                output = base.follow(process.stdout or [], progress)
                try:
                    base.supervise(lambda: process.poll() is None, progress, _BUILD_SECONDS)
                finally:
                    process.terminate()
                    output.join(5)
            if process.returncode:
                raise NoToolchain("mmdebstrap could not make a base image.")
            repository, tag = BOOTSTRAPPED.split(":")
            self._client.api.import_image(str(archive), repository, tag)
        return BOOTSTRAPPED

    def _build(self, environment: Environment, name: str, progress: Progress) -> None:
        arguments = {variable: os.environ[variable] for variable in _PASSED_ON if variable in os.environ}
        arguments |= {"BASE_IMAGE": self._base(environment.image, progress)}
        if any(layer.apt_suite for layer in environment.layers) and _apt_takes_old_lists():
            progress.log("As this machine's apt does, the build takes Debian's signed package lists past their date.")
            arguments["APT_CHECK_VALID_UNTIL"] = "false"
        progress.log(f"Building the image {name}. This happens once.")
        events = self._client.api.build(
            fileobj=io.BytesIO(archives.pack(self._context(environment))),
            custom_context=True,
            tag=name,
            buildargs=arguments | {"CONDA_CHANNEL": self._settings.conda_channel},
            network_mode=None if self._client.networks.list(names=["bridge"]) else "host",
            forcerm=True,
            rm=True,
            decode=True,
        )
        errors: list[str] = []
        containers: list[str] = []

        def text() -> Iterator[bytes]:
            for event in events:
                if error := event.get("errorDetail", {}).get("message") or event.get(
                    "error"
                ):  # the latter is deprecated
                    errors.append(error)
                containers.extend(re.findall(r"^ ---> Running in (\w+)", event.get("stream", "")))
                yield event.get("stream", "").encode()

        try:
            base.supervise(base.follow(text(), progress).is_alive, progress, _BUILD_SECONDS)
        except BaseException:
            with suppress(APIError, IndexError):  # the build ends with its current container
                self._client.api.remove_container(containers[-1], force=True)
            raise
        if errors:
            raise NoToolchain(f"The image of {environment.name} could not be built: {errors[0][:300]}")
        if not self._exists(name):
            raise Unavailable(f"The Docker engine broke off the build of {name}.")


def _apt_takes_old_lists() -> bool:
    """A site whose mirror is a snapshot has told its apt so. The lists of a release in testing expire in a week."""
    query = ["apt-config", "shell", "CHECK", "Acquire::Check-Valid-Until/b"]
    return bool(shutil.which(query[0])) and "false" in subprocess.run(query, capture_output=True, text=True).stdout
