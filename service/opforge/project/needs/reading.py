"""Finds the files in which a project names packages, and says how much each counts."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from opforge.project.age.statements import as_text, depth_of, is_manual
from opforge.project.needs import Need, Role, files
from opforge.project.needs.commands import read_commands
from opforge.tree.files import is_hidden
from opforge.tree.snapshot import Snapshot, read_at_most

Reader = Callable[[str], Iterable[Need]]
_READERS: dict[str, Reader] = {
    r"(?:^|/)setup\.py$": files.read_setup_script,
    r"(?:^|/)setup\.cfg$": files.read_setup_cfg,
    r"(?:^|/)(?:pyproject\.toml|pipfile)$": files.read_toml,
    r"\.ya?ml$": files.read_conda_file,
    r"require[^/]*(?:/[^/]*)?\.(?:txt|in|pip)$|(?:^|/)requirements$": files.read_requirements,
    r"dockerfile|\.(?:sh|bash|md|rst)$|(?:readme|install)[^/]*\.txt$|(?:^|/)readme$": read_commands,
}
_ASIDE = re.compile(
    r"(?<![a-z])(?:tests?|testing|docs?|readthedocs|dev|develop|lint|ci|style|build|serve|win\w*|mac\w*)\b"
)
_OPTIONAL = re.compile(r"optional|extra|demo|albu|export|onnx|deploy|notebook|vis")
_GUIDES = re.compile(r"readme|install|start|setup|env|docker|prepar")


def declared(snapshot: Snapshot) -> list[Need]:
    """Those that count most come first."""
    needs: list[Need] = []
    for path in (name for name in snapshot.files if not is_hidden(name)):
        if reader := next((each for pattern, each in _READERS.items() if re.search(pattern, path.lower())), None):
            needs += _read(snapshot, path, reader, _role(path, reader), {path})
    if all(need.role is not Role.REQUIRED for need in needs):  # the whole project may lie a folder down
        needs = [replace(x, role=Role.REQUIRED) if _is_main_list_below(x.path) else x for x in needs]
    return sorted(needs, key=_weight)


def _read(snapshot: Snapshot, path: str, reader: Reader, role: Role, seen: set[str]) -> Iterator[Need]:
    text = as_text(snapshot.files[path] if path in snapshot.files else _from_disk(snapshot, path))
    yield from (replace(need, path=path, role=max(role, need.role)) for need in reader(text))
    for name in files.included(text) if reader in (files.read_requirements, files.read_conda_file) else ():
        other = posixpath.normpath(posixpath.join(posixpath.dirname(path), name.removeprefix("file:")))
        if other not in seen:
            seen.add(other)
            yield from _read(snapshot, other, files.read_requirements, max(role, _by_name(other)), seen)


def _from_disk(snapshot: Snapshot, name: str) -> bytes:
    """A file that is included may have any name."""
    path = (snapshot.root / name).resolve()
    with suppress(OSError):
        if path.is_relative_to(snapshot.root.resolve()) and path.is_file():
            return read_at_most(path, 1) or b""
    return b""


def _role(path: str, reader: Reader) -> Role:
    if reader is not read_commands:
        return Role.ASIDE if depth_of(path) or path.lower().startswith("doc") else _by_name(path)
    is_near = not depth_of(re.sub(r"(?i)^(?:readme|scripts|install\w*)/", "", path))
    return Role.ADVISED if is_near and _GUIDES.search(posixpath.basename(path).lower()) else Role.OPTIONAL


def _by_name(path: str) -> Role:
    name = posixpath.basename(path).lower().replace("_", "-")
    return Role.ASIDE if _ASIDE.search(name) else Role.OPTIONAL if _OPTIONAL.search(name) else Role.REQUIRED


def _is_main_list_below(path: str) -> bool:
    return bool(
        re.fullmatch(r"(?!docs?/|tests?/|demos?/|examples?/)[^/]+/(?:requirements\.txt|environment\.ya?ml)", path)
    )


def _weight(need: Need) -> tuple[object, ...]:
    """A Dockerfile is the first to fall out of date, and the plainest name is that of the main list."""
    is_recipe = need.role >= Role.ADVISED and not is_manual(need.path)
    return need.role, is_recipe, need.path.count("/"), need.path != "requirements.txt", len(need.path), need.path
