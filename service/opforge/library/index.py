"""The package index: what it lists under a name, and downloads that are checked against its hashes."""

import configparser
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from urllib.parse import unquote, urlsplit

import requests
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version
from pypi_simple import ACCEPT_JSON_PREFERRED, PYPI_SIMPLE_ENDPOINT, ProjectPage

from opforge.base import archives
from opforge.base.errors import InvalidInput, OpforgeError, TooLarge, Unavailable
from opforge.base.scrubbing import scrub
from opforge.base.settings import Settings
from opforge.library.origins import Release

_VARIABLES = ("PIP_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX_URL")
_QUIET_SECONDS, _SECONDS = 60, 600
_SHOWN = 8


class UnknownPackage(InvalidInput):
    """The index answers, and has no such name."""


class NoSources(InvalidInput):
    """The release has only wheels."""


@dataclass(frozen=True)
class File:
    filename: str
    url: str
    version: Version
    is_sdist: bool
    sha256: str | None
    uploaded: datetime | None
    requires_python: str | None
    is_yanked: bool


@dataclass(frozen=True)
class Index:
    url: str
    """It may hold credentials."""
    certificates: str | None = None

    def __str__(self) -> str:
        return scrub(self.url)

    def files(self, name: str) -> list[File]:
        """Its sdists and wheels, the oldest version first."""
        name = canonicalize_name(name)
        url = f"{self.url.rstrip('/')}/{name}/"
        with self._errors():
            try:
                if url.startswith("file:"):
                    page = ProjectPage.from_html(name, (_path(url) / "index.html").read_bytes(), url)
                else:
                    with self._get(url, Accept=ACCEPT_JSON_PREFERRED) as response:
                        page = ProjectPage.from_response(response, name)
            except FileNotFoundError:
                page = None
        if not page or not page.packages:
            raise UnknownPackage(f"The index {self} has no package {name!r}. Check the name, or give git+URL@REV.")
        return sorted(_files(page), key=lambda file: file.version)

    def sdist(self, release: Release) -> File:
        files = self.files(release.name)
        if not (own := [file for file in files if file.version == release.version]):
            raise InvalidInput(f"The index {self} has no {release}. {_nearest(files, release.version)}")
        if not (sdists := [file for file in own if file.is_sdist]):
            if all(file.filename.endswith("-none-any.whl") for file in own):
                raise NoSources(f"{release} is pure Python, so there is nothing to compile: pip install {release}")
            raise NoSources(f"The index {self} has no sources of {release}, only wheels. Give its git+URL@REV.")
        return min(sdists, key=lambda file: (file.is_yanked, not file.filename.endswith(".tar.gz"), file.filename))

    def download(self, file: File) -> bytes:
        if not file.sha256:
            raise InvalidInput(
                f"The index {self} gives no SHA-256 for {file.filename}, so a download could not be checked. "
                "If you trust the file, download it and name it."
            )
        data, deadline = bytearray(), time.monotonic() + _SECONDS
        with self._errors():
            for block in self._blocks(file.url):
                data += block
                if len(data) > archives.LIBRARY.size:
                    raise TooLarge(f"{file.filename} is over {archives.LIBRARY.size // archives.MIB} MiB, the limit.")
                if time.monotonic() > deadline:
                    raise Unavailable(f"{file.filename} did not arrive from {self} in {_SECONDS} s. Try again.")
        if archives.sha256(whole := bytes(data)) != file.sha256:
            raise Unavailable(
                f"{file.filename} does not have the SHA-256 that the index {self} lists, so it was not used. "
                "Try again, and tell whoever runs the index if it stays so."
            )
        return whole

    def stream(self, file: File) -> Iterator[bytes]:
        """For a file of any size. The caller checks its hash."""
        with self._errors():
            yield from self._blocks(file.url)

    def _blocks(self, url: str) -> Iterator[bytes]:
        if url.startswith("file:") and self.url.startswith("file:"):
            with _path(url).open("rb") as file:
                yield from iter(lambda: file.read(archives.MIB), b"")
        else:
            with self._get(url, **{"Accept-Encoding": "identity"}) as response:
                yield from response.iter_content(2**16)

    def _get(self, url: str, **headers: str) -> requests.Response:
        """The index's credentials go to its own host alone."""
        own, asked = urlsplit(self.url), urlsplit(url)
        is_own = own.username and (asked.scheme, asked.hostname, asked.port) == (own.scheme, own.hostname, own.port)
        auth = (unquote(own.username or ""), unquote(own.password or "")) if is_own else None
        verify = self.certificates or True
        response = requests.get(url, headers=headers, auth=auth, verify=verify, timeout=_QUIET_SECONDS, stream=True)
        if response.status_code == 404:
            raise FileNotFoundError(f"it has no {urlsplit(url).path}")
        response.raise_for_status()
        return response

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except OpforgeError:
            raise
        except Exception as error:  # its parsers have no common class
            cause = scrub(" ".join(str(error).split()))[:300]
            raise Unavailable(f"The package index {self} does not answer as it should: {cause}") from error


def usual_index(settings: Settings) -> Index:
    """The one that is set for opforge, else the one that pip or uv would take on this machine."""
    pip = _pips_settings()
    own = settings.package_index.get_secret_value() if settings.package_index else None
    urls = [own, *map(os.environ.get, _VARIABLES), pip.get("index-url"), PYPI_SIMPLE_ENDPOINT]
    bundles = [settings.ca_bundle, os.environ.get("PIP_CERT"), pip.get("cert"), os.environ.get("SSL_CERT_FILE")]
    url = next(filter(None, urls)).strip()
    return Index(url if "://" in url else Path(url).absolute().as_uri(), next(map(str, filter(None, bundles)), None))


def _pips_settings() -> dict[str, str]:
    named, home = os.environ.get("PIP_CONFIG_FILE"), Path.home()
    folders = [*(os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")]
    paths = [*(Path(folder, "pip") for folder in folders), Path("/etc"), home / ".pip"]
    paths += [Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config", "pip"), Path(sys.prefix)]
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read([] if named == os.devnull else [*(path / "pip.conf" for path in paths), named or ""], "utf-8-sig")
    except (configparser.Error, UnicodeDecodeError) as error:
        raise InvalidInput(f"pip's settings cannot be read: {scrub(str(error))}") from None
    sections = filter(parser.has_section, ("global", "install"))
    return {key.replace("_", "-"): value for section in sections for key, value in parser.items(section)}


def _path(url: str) -> Path:
    return Path(unquote(urlsplit(url).path))


def _files(page: ProjectPage) -> Iterator[File]:
    for each in (each for each in page.packages if each.package_type in ("sdist", "wheel")):
        with suppress(InvalidVersion):
            sha256 = each.digests.get("sha256", "").lower() or None
            facts = (each.package_type == "sdist", sha256, each.upload_time, each.requires_python, each.is_yanked)
            yield File(each.filename, each.url, Version(each.version or ""), *facts)


def _nearest(files: list[File], wanted: Version) -> str:
    versions = sorted({file.version for file in files})
    start = max(0, min(sum(version < wanted for version in versions) - _SHOWN // 2, len(versions) - _SHOWN))
    return f"The nearest that it has: {', '.join(map(str, versions[start : start + _SHOWN])) or 'none'}."
