"""One requirement, as people type it. Much of that is no longer what pip takes."""

import re
from contextlib import suppress
from dataclasses import replace
from urllib.parse import unquote, urlsplit

from packaging.markers import InvalidMarker, Marker
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from opforge.project.needs import Need

_NAME = r"[A-Za-z0-9](?:[\w.-]*[A-Za-z0-9])?"
_NAMED = re.compile(rf"(?P<name>{_NAME})\s*(?:\[(?P<extras>[\w\s,.-]*)\])?\s*(?P<rest>$|[@(=<>!~^].*|(?<=\s)v?\d.*)")
_CLAUSE = re.compile(r"(===|[=!~<>]=|=>|=<|[=<>^~]|)\s*v?(\d[\w.*!]*)(?:\+[\w.]+)?")
_URL = re.compile(r"(?:git\+)?(?:https?|ssh|git|file)://|(?:git\+)?git@")
_ARCHIVE = re.compile(rf"({_NAME}?)-(\d[\w.]*?)(?:\+[\w.]+)?(?:-.*\.whl|\.tar\.gz|\.zip)$")
_FILE = re.compile(r"\.(?:txt|whl|py|zip|gz|sh|ya?ml|toml|git)$")
_OPERATORS = {"=>": ">=", "=<": "<=", "===": "==", "=": "==", "": "=="}


def read_requirement(text: str) -> Need | None:
    """None for what is no package: a folder, a placeholder, or words."""
    text, _, condition = (part.strip() for part in text.strip().partition(";"))
    need = _from_url(text) if _URL.match(text) else _from_name(text)
    with suppress(InvalidMarker):
        return replace(need, marker=Marker(condition)) if need and condition else need
    return need


def read_conda(text: str) -> Need | None:
    """`channel::name=1.2=build`. One `=` takes every release that begins so."""
    text = re.sub(r"(?<=[\w*])[= ](?:py|h|np|cu|\d+_|\d+$|\*$)\S*$", _without_build, text.strip().rpartition("::")[2])
    text = re.sub(r"(?<![=<>!~])=(\d+(?:\.\d+)?)$", r"==\1.*", text)
    need = _from_name(text)
    return need and replace(need, is_conda=True)


def _without_build(found: re.Match[str]) -> str:
    return "" if re.search(r"[= ]\d", found.string[: found.start()]) else found[0]


def read_versions(text: str) -> SpecifierSet:
    """A clause that names no version, as in `==latest` or `==${VERSION}`, limits nothing. Nor do alternatives."""
    versions = SpecifierSet()
    for clause in () if "|" in text else re.split(r",|(?<=[\d*])\s*(?=[<>!])", text.strip("() ")):
        if found := _CLAUSE.match(clause.strip()):
            with suppress(InvalidSpecifier, ValueError):
                versions &= _clause(_OPERATORS.get(found[1], found[1]), re.sub(r"\.?[x*]$", ".*", found[2]))
    return versions


def _clause(operator: str, version: str) -> str:
    if operator not in ("==", "!="):
        version = version.removesuffix(".*")
    if operator in ("^", "~"):  # Poetry's
        parts = [int(part) for part in version.split(".")]
        kept = min(2, len(parts)) if operator == "~" else next((i + 1 for i, x in enumerate(parts) if x), len(parts))
        return f">={version},<{'.'.join(map(str, [*parts[: kept - 1], parts[kept - 1] + 1]))}"
    return f"=={version}.*" if operator == "~=" and "." not in version else operator + version


def _from_name(text: str) -> Need | None:
    if not (found := _NAMED.fullmatch(text)) or _FILE.search(found["name"]):
        return None
    name, rest = canonicalize_name(found["name"]), found["rest"]
    extras = frozenset(re.findall(r"[\w.-]+", found["extras"] or ""))
    if not rest.startswith("@"):
        return Need(name, read_versions(rest), extras)
    # `pip freeze` in a conda environment writes the folder in which conda built the package.
    located = _from_url(rest[1:].strip()) if _URL.match(rest[1:].strip()) else None
    return replace(located, name=name, extras=extras) if located else Need(name, extras=extras)


def _from_url(url: str) -> Need | None:
    if re.search(r"[^!-~]|[${}<>\[\]]", url) or url.startswith("file:"):
        return None
    url = _open_to_all(url)
    parts = urlsplit(url)
    path = unquote(parts.path).rstrip("/")
    if not url.startswith("git+") and (release := _ARCHIVE.fullmatch(path.rpartition("/")[2])):
        # Such a file is for the torch and the Python of its day, so only its name and version count.
        return Need(canonicalize_name(release[1]), read_versions(release[2]), elsewhere=url)
    egg = re.search(rf"egg=({_NAME})", parts.fragment)
    repository = re.split(r"@|/archive/", path)[0].rpartition("/")[2].removesuffix(".git")
    name = egg[1] if egg else repository
    return Need(canonicalize_name(name), url=url) if re.fullmatch(_NAME, name) else None


def _open_to_all(url: str) -> str:
    """SSH needs an account, and the hosts have closed the git protocol. An archive of a commit is that commit."""
    url = re.sub(r"^(?:git\+)?(?:git@([^:/]+)[:/]|ssh://git@([^/]+)/|git://([^/]+)/)", r"git+https://\1\2\3/", url)
    return re.sub(r"^(https?://[^#]+)/archive/(?:refs/\w+/)?([^#]+)\.(?:zip|tar\.gz)", r"git+\1@\2", url)
