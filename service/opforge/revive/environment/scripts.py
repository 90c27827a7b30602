"""Which of a project's files a command runs."""

import re
from collections.abc import Collection, Iterator
from itertools import pairwise

from opforge.tree.snapshot import Snapshot

_UNKNOWN_FOLDER = re.compile(r"^.*(?:[$)}]\w*|\.)/|^/")


def scripts_in(command: Collection[str], snapshot: Snapshot) -> list[str]:
    """The project's files that a command runs, also through `-m` and through its shell scripts."""

    def named(words: Collection[str], suffix: str) -> Iterator[str]:
        ends = tuple("/" + _UNKNOWN_FOLDER.sub("", word) for word in words if word.endswith(suffix))
        return (name for name in snapshot.files if name.endswith(suffix) and _is_meant(f"/{name}", ends))

    words = [word for part in command for word in part.split()]
    for script in list(named(words, ".sh")):
        words += re.findall(r"[^\s\"']+", snapshot.files[script].decode(errors="replace"))
    modules = [f"{name.replace('.', '/')}.py" for flag, name in pairwise(words) if flag == "-m"]
    return sorted(named([*words, *modules], ".py"))


def _is_meant(path: str, ends: tuple[str, ...]) -> bool:
    return path.endswith(ends) or any(end.endswith(path) for end in ends)
