"""The import of the code that keeps old results. It marks a file as old, and in an `__init__.py` its package."""

import json
import posixpath
import re

from opforge.project.age.kept import ADDED_FOLDER

NAME = "_old_stack"
_MODULE = rf"{ADDED_FOLDER}_[0-9a-f]{{6}}"
_IMPORT = re.compile(rf"\b({_MODULE}) as {NAME}\b")
_LINE = rf"^(?:from [\w.]+ )?import {_IMPORT.pattern}.*"
_LINES = re.compile(rf"(?m)^(?:import os, site; )?site\.addsitedir\(.*/{ADDED_FOLDER}['\"]\).*|{_LINE}")
_ADDED = re.compile(rf"(?:^|/){ADDED_FOLDER}/{_MODULE}\.py$")


def is_added(path: str) -> bool:
    return bool(_ADDED.search(path))


def imported_by(text: str) -> str | None:
    """The name of the module that a file's opening lines import."""
    found = NAME in text and _IMPORT.search(text)
    return found[1] if found else None


def blanked(text: str) -> str:
    """The lines as comments of the same length, so that no check takes them for the project's own."""
    return _LINES.sub(lambda line: re.sub(r"[^\r]", "#", line[0]), text) if NAME in text else text


def line(package: str, added: str) -> str:
    """For a file that can surely import that package."""
    return f"from {package} import {module_name(added)} as {NAME}  # noqa\n"


def module_name(added: str) -> str:
    return posixpath.basename(added).removesuffix(".py")


def lines(path: str, added: str) -> list[str]:
    """For any other file. They work from any folder, but a notebook's only in its own.

    Once the module is imported, they also work in a copy of the file, and in its text under `exec`.
    """
    way = posixpath.relpath(posixpath.dirname(added), posixpath.dirname(path) or ".")
    place = f'vars().get("__file__", "") + "/../{way}"' if path.endswith(".py") else f'"./{way}"'
    return [
        f"import os, site; site.addsitedir(os.path.realpath({place}))  # noqa\n",
        f"import {module_name(added)} as {NAME}  # noqa: this file keeps its old results\n",
    ]


def in_notebook(text: str, source: list[str]) -> str | None:
    """With a first cell of those lines. No other byte moves. None for a notebook of format 3."""
    if not (start := re.search(r'"cells"\s*:\s*\[(\s*)(?=\{)', text)):
        return None
    cell: dict[str, object] = {"cell_type": "code", "execution_count": None, "metadata": {}, "outputs": []}
    cell |= {"source": source}
    cell |= {"id": "old-stack"} if json.loads(text).get("nbformat_minor", 0) >= 5 else {}
    written = json.dumps(cell, indent=1 if start[1] else None, sort_keys=True).replace("\n", start[1])
    return f"{text[: start.end()]}{written},{start[1]}{text[start.end() :]}"
