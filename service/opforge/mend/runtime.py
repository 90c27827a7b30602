"""Writes the file that keeps old results at run time: the parts of `injected/old_stack` that a project needs."""

import ast
import hashlib
import re
import textwrap
from collections.abc import Collection, Iterator
from functools import cache
from itertools import groupby

from opforge.base.settings import INJECTED
from opforge.mend.changes import CHANGES, Change

_PARTS = (
    "files",
    "guards",
    "compilers",
    "arguments",
    "arithmetic",
    "shapes",
    "layouts",
    "tensors",
    "pieces",
    "layers",
    "training",
    "images",
    "removed",
    "apex",
)
_HEADING = '''"""Keeps the results that this project gave in its day. `opforge revive` wrote this file.

The calls at the end say what is kept. That holds in the files which import this module as `_old_stack`, and in
OLD_FILES. Your own files, and every other package, get today's meaning. It needs nothing but the standard library.
"""

from __future__ import annotations

'''
_OF_INTEGERS = ("masks", "whole", "integers", "fractions")
_STAMP = re.compile(r"(?m)^# As written: (\w+)\s*\Z")
_WIDTH = 110
_LIST = re.compile(r"""(?ms)^OLD_FILES = ["']{3}(.*?)["']{3}""")
_LIST_SAYS = "# Each row has a folder of a package, and old files in it. You may edit this list.\n"


def write(
    changes: Collection[str], helpers: Collection[str], listed: Collection[str] = (), idle: Collection[str] = ()
) -> str:
    """`helpers` are the names that the project's files call. The `listed` files are old without importing it.

    The `idle` functions get no guard.
    """
    kept = [change for change in CHANGES.values() if change.name in changes]
    calls = [
        'take_one_name()\nwhen_imported("torch", take_torch)',
        *("\n".join([f"\n# {x}", *_calls(x, idle)]) for x in kept),
    ]
    calls += ["\nwatch_compilers()"] if any(change.package == "torch" for change in kept) else []
    ending = "\n".join(calls)
    used = _closure({*helpers, "is_listed", *_names_in(ast.parse(ending))})
    imports = [line for line, names in _imports().items() if names & used]
    definitions = dict.fromkeys(code for name, (code, _) in _definitions().items() if name in used - {"OLD_FILES"})
    body = "\n\n\n".join(["if TYPE_CHECKING:\n    import torch", *definitions, _as_list(listed), ending])
    text = _HEADING + "\n".join([*imports, "from typing import TYPE_CHECKING, Any"]) + f"\n\n{body}\n"
    return f"{text}\n# As written: {_digest(text)}\n"


def _as_list(paths: Collection[str]) -> str:
    folders = groupby(sorted(path.rpartition("/")[::2] for path in paths), key=lambda parts: parts[0])
    names = {folder: " ".join(name for _, name in files) for folder, files in folders}
    rows = [f"{folder}/ {row}\n" for folder in names for row in _wrapped(names[folder], _WIDTH - len(folder))]
    return f'{_LIST_SAYS}OLD_FILES = """\n{"".join(rows)}"""'


def _wrapped(words: str, width: int) -> list[str]:
    return textwrap.wrap(words, max(width, 1), break_long_words=False, break_on_hyphens=False)


def listed_in(text: str) -> set[str]:
    rows = [row.split() for found in _LIST.findall(text) for row in found.splitlines() if row.strip()]
    return {folder + name for folder, *names in rows for name in names}


def stamp(text: str) -> str | None:
    """It tells what was written, whatever a formatter or a person has made of the file since."""
    found = _STAMP.search(text)
    return found[1] if found else None


def is_edited(text: str) -> bool:
    return stamp(text) != _digest(_STAMP.sub("", text))


def _digest(text: str) -> str:
    return hashlib.sha256(re.sub(r"""[\s"'(),]""", "", _LIST.sub("", text)).encode(errors="replace")).hexdigest()[:12]


def _calls(change: Change, idle: Collection[str]) -> Iterator[str]:
    for owner in change.marks.split():
        yield f'keep(marked, "{owner}", "__init__", by_user)'
    groups: dict[tuple[str, str, str], list[str]] = {}
    for owner, name in (each for each in change.touched if each[1] not in idle):
        groups.setdefault((_meaning(change, name), owner, _decided(change, owner, name)), []).append(name)
    for (meaning, owner, decided), names in groups.items():
        options = f", {decided}" * bool(decided) + ", floats=False" * (change.holds in _OF_INTEGERS)
        yield f'keep({meaning}, "{owner}", {_words(names)}{options})'
    if change.scripted:
        yield f'refuse_in_scripts("{change.holds}", {_words(change.scripted.split())}, "{change}")'


def _meaning(change: Change, name: str) -> str:
    if change.meaning:
        return change.meaning.format(name=name)
    if change.default:
        position = [] if change.position is None else [str(change.position)]
        return f"default({', '.join([*position, *map('='.join, change.default.items())])})"
    order = [_words(change.order.split())] if change.order else []
    renamed = [f'{old}="{new}"' for old, new in change.renamed.items()]
    return f"renamed({', '.join([*order, *renamed])})"


def _decided(change: Change, owner: str, name: str) -> str:
    if name == "__init__":
        return "by_user"
    return "by_maker" if change.marks and owner.rpartition(".")[2][0].isupper() else change.decided


def _words(words: list[str]) -> str:
    lines = _wrapped(" ".join(words), _WIDTH)
    return f'"{lines[0]}"' if len(lines) == 1 else '"""\n    ' + "\n    ".join(lines) + '"""'


def _closure(names: set[str]) -> set[str]:
    waiting = list(names)
    while waiting:
        _, uses = _definitions().get(waiting.pop(), ("", set[str]()))
        waiting += uses - names
        names |= uses
    return names


@cache
def _sources() -> list[tuple[str, ast.Module]]:
    texts = [(INJECTED / f"old_stack/{part}.py").read_text() for part in _PARTS]
    return [(text, ast.parse(text)) for text in texts]


@cache
def _definitions() -> dict[str, tuple[str, set[str]]]:
    """The code of each global, and the names that it uses."""
    found = {}
    for text, tree in _sources():
        lines = re.sub(r"  # (?:type: ignore|noqa).*", "", text).splitlines()
        for node, following in zip(tree.body, [*tree.body[1:], None], strict=True):
            last = following if isinstance(following, ast.Expr) else node  # a global's docstring
            first = min(each.lineno for each in [node, *getattr(node, "decorator_list", ())])
            for name in _defined_by(node):
                found[name] = "\n".join(lines[first - 1 : last.end_lineno]), _names_in(node)
    return found


@cache
def _imports() -> dict[str, set[str]]:
    """Those of the standard library, each with the names that it binds."""
    nodes = [node for _, tree in _sources() for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
    found = {ast.unparse(node): {alias.name.partition(".")[0] for alias in node.names} for node in nodes}
    ours = [line for line in found if not re.search(r"torch|old_stack|typing", line)]
    return {line: found[line] for line in sorted(ours, key=lambda line: (line.startswith("from"), line))}


def _defined_by(node: ast.stmt) -> set[str]:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return {node.name}
    return {x.id for x in ast.walk(node) if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store)}


def _names_in(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
