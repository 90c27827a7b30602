"""Builds for a call of `load` that no revival foresaw, or whose sources have been edited since.

The call goes the way of any other, as a project of its own. Its files have their whole paths there, less the first
slash, as they may lie anywhere.
"""

import json
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from opforge.base import archives
from opforge.base.archives import Tree
from opforge.base.atomic import write_atomically
from opforge.base.errors import StepFailed
from opforge.catalog.recipes import Recipe
from opforge.catalog.sources import NATIVE
from opforge.catalog.targets import Target
from opforge.model.terms import Abi, Frozen
from opforge.project.build.drafting import draft
from opforge.project.build.following import Job
from opforge.project.build.scripts import Entry
from opforge.revive.building import Reviver
from opforge.revive.python import UserPython
from opforge.revive.request import Tools
from opforge.tree.files import walk
from opforge.tree.includes import Includes
from opforge.tree.snapshot import Snapshot

_BOUNDS = archives.Bounds("The native files beside a call's sources", 512 * archives.MIB, 50_000)
_THE_MACHINES = re.compile(r"/usr/(local/)?(include|cuda)|.*/site-packages/(torch|numpy|pybind11)/")
_SCRIPT = """import os
from torch.utils.cpp_extension import {function}

def here(value):
    return value.replace("\\0", os.getcwd()) if isinstance(value, str) else value

given = {arguments!r}
{function}(**{{name: [*map(here, x)] if isinstance(x, list) else x for name, x in given.items()}})
"""


class Call(Frozen):
    function: Literal["load", "load_inline"]
    arguments: dict[str, Any]
    root: Path
    target: str
    abi: Abi | None


def build(call: Call, target: Target, user: UserPython, tools: Tools, folder: Path) -> None:
    """Leave the library in `folder`, and in its `built.json` what it was compiled from."""
    own = _native_files(call)
    files = own | {"call.py": _SCRIPT.format(function=call.function, arguments=dict(_moved(call))).encode()}
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch).resolve()
        archives.write_tree(files, root)
        job = Job(root, files, [Entry(path="call.py", kind="module")], target, {})
        drafted = draft(job, tools.follow(job), call.abi or "portable")
        if not drafted.extensions:
            raise StepFailed(" ".join([*drafted.failures.values(), *drafted.notes]))
        for warning in drafted.extensions[0].warnings:
            tools.say(warning)
        recipe = Recipe(name="load", version="0", extensions=(drafted.extensions[0].extension,))
        builder = Reviver(
            tools.catalog, recipe, Snapshot(root, files), user, tools.build, not call.abi, drafted.written
        )
        result = next(iter(builder.results(target)), None)
    if not result or not result.library:
        raise StepFailed(result.error if result else "It needs a GPU, and this machine has none.")
    # A process loads a path only once, so each library gets its own.
    library = folder / archives.sha256(result.library[1])[:16] / result.library[0]
    write_atomically(library, result.library[1])
    read = Includes(own | drafted.written | {"": repr(result.extension).encode()}).may_read([*result.named, ""])
    reads = {f"/{name}": archives.sha256(own[name]) for name in sorted(read & own.keys())}
    write_atomically(folder / "built.json", json.dumps({"library": str(library), "reads": reads}).encode())


def _native_files(call: Call) -> Tree:
    sources = [*map(Path, call.arguments.get("sources", ()))]
    flags = " ".join(flag for key in ("extra_cflags", "extra_cuda_cflags") for flag in call.arguments.get(key, ()))
    named = [*call.arguments.get("extra_include_paths", ()), *re.findall(r"(?:-I|-isystem) ?(/\S+)", flags)]
    folders = {Path(name) for name in named if not _THE_MACHINES.match(name)} | {path.parent for path in sources}
    folders = {call.root if folder.is_relative_to(call.root) else folder for folder in folders}
    paths = {folder / name for folder in folders for name in walk(folder) if Path(name).suffix in NATIVE}
    return archives.read_files(Path("/"), sorted(x for x in paths if archives.is_plain_name(str(x))), _BOUNDS)


def _moved(call: Call) -> Iterator[tuple[str, Any]]:
    """Its arguments, with a null character where the project's root belongs."""
    for name, value in call.arguments.items():
        if name in ("sources", "extra_include_paths"):
            value = [f"\0{path}" for path in value]
        elif name in ("extra_cflags", "extra_cuda_cflags"):
            value = [re.sub(r"((?:^|-I|-isystem|-include) ?)/", "\\1\0/", flag) for flag in value]
        yield name, value
