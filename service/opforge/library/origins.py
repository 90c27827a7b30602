"""Where a library is to be taken from, as people type it."""

import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from opforge.base.errors import InvalidInput
from opforge.base.scrubbing import scrub
from opforge.catalog.sources import RECIPE_FILE

BUILD_SCRIPTS = ("setup.py", "pyproject.toml")
_GIT = re.compile(r"(?i)(?:[\w.-]+\s*@\s*)?git\+(.*)")
_ARCHIVE = re.compile(r"(?i)\.(tar(\.(gz|bz2|xz))?|tgz|zip|whl)$")


@dataclass(frozen=True)
class Release:
    name: str
    version: Version

    def __str__(self) -> str:
        return f"{self.name}=={self.version}"


@dataclass(frozen=True)
class GitUrl:
    url: str
    revision: str | None = None
    subdirectory: str = "."


@dataclass(frozen=True)
class Archive:
    path: Path


@dataclass(frozen=True)
class Folder:
    path: Path


Place = Release | GitUrl | Archive | Folder


def place_of(text: str) -> Place | None:
    """None for a recipe: a bare name, which is never fetched, or a folder that has one."""
    text = text.strip()
    if found := _GIT.fullmatch(text):
        return _git_url(found[1])
    if "://" in text:
        raise InvalidInput(
            f"A repository is written git+URL@REV, as in git+{scrub(text)}@v1.0. An archive has to be downloaded first."
        )
    path = Path(text).expanduser()
    if not path.exists() and (clone := Path(text.rpartition("@")[0] or text).expanduser()).is_dir():
        raise InvalidInput(
            f"A revision of a clone is written git+{clone.absolute().as_uri()}@{text.rpartition('@')[2]}"
        )
    if _ARCHIVE.search(text) and not path.is_dir():
        if text.lower().endswith(".whl"):
            raise InvalidInput(f"{text} is a wheel, which has no sources. Name an sdist, git+URL@REV or a folder.")
        if not path.is_file():
            raise InvalidInput(f"There is no file {text}.")
        return Archive(path)
    if re.search(r"[=<>]", text) and "/" not in text and not path.exists():
        return release_of(text)
    has_scripts = any((path / name).is_file() for name in BUILD_SCRIPTS)
    return Folder(path) if has_scripts and not (path / RECIPE_FILE).exists() else None


def release_of(text: str) -> Release:
    try:
        requirement = Requirement(text)
        [clause] = requirement.specifier
        if clause.operator in ("==", "===") and not requirement.marker:
            return Release(canonicalize_name(requirement.name), Version(clause.version))
    except (InvalidRequirement, InvalidVersion, ValueError):
        pass
    raise InvalidInput(f"{scrub(text)[:200]!r} names no one release. Write NAME==VERSION, as in torch-scatter==2.1.2.")


def _git_url(text: str) -> GitUrl:
    """As pip reads it: the revision follows the last `@` of the path."""
    wrong = InvalidInput(f"git+{scrub(text)[:200]} is not git+URL@REV, with a URL of https, http, ssh, git or file.")
    try:
        parts = urlsplit(text)
    except ValueError:
        raise wrong from None
    path, at, revision = parts.path.rpartition("@") if "@" in parts.path else (parts.path, "", "")
    inner = parse_qs(parts.fragment).get("subdirectory", ["."])[0]
    if parts.scheme not in ("https", "http", "ssh", "git", "file") or not path.strip("/") or not text.isprintable():
        raise wrong
    if (at and not re.fullmatch(r"[^-\s]\S*", unquote(revision))) or inner.startswith("/") or ".." in inner.split("/"):
        raise wrong
    return GitUrl(f"{parts.scheme}://{parts.netloc}{path}", unquote(revision) or None, inner)
