"""Gives the files that need it their opening lines, and adds the file that those import."""

import ast
import hashlib
import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from opforge.mend import opening, rules, runtime
from opforge.mend.findings import Remedy
from opforge.mend.patch import unified_diff
from opforge.mend.python.checks import CheckedFile
from opforge.mend.python.module import Module
from opforge.mend.source import Source, folder_of
from opforge.project.age.kept import ADDED_FOLDER, AGE_FILE
from opforge.tree.snapshot import Snapshot

_HELPER = re.compile(rf"(?<![\w.]){opening.NAME}\.(\w+)")
_FINDS_PACKAGES = re.compile(rb"find_(?:namespace_)?packages|packages\.find|packages *= *find")
_IN_A_PACKAGE = b'"""This makes the folder a part of the package, so that it is installed with it."""\n'


def with_old_results(
    snapshot: Snapshot, outcomes: Sequence[CheckedFile], *, installed: bool = False
) -> list[CheckedFile]:
    texts = {
        x.path: Source.decode(x.path, x.mended or snapshot.files[x.path]) for x in outcomes if _may_need(snapshot, x)
    }
    if not texts:
        return [*outcomes]
    path = _path_of_added(snapshot, installed)
    name = posixpath.basename(path).removesuffix(".py")
    texts = {x: source for x, source in texts.items() if opening.imported_by(source.text) in (None, name)}
    needs = {change for outcome in outcomes if outcome.path in texts for change in outcome.needs}
    helpers = {helper for source in texts.values() for helper in _HELPER.findall(source.text)}
    opened = [_opened(snapshot, x, texts[x.path], path) if x.path in texts else x for x in outcomes]
    return [*opened, *(_added(snapshot, path, runtime.write(needs, helpers)) if texts else ())]


def _may_need(snapshot: Snapshot, outcome: CheckedFile) -> bool:
    data = outcome.mended or snapshot.files[outcome.path]
    if opening.NAME.encode() not in data:
        return bool(outcome.needs)
    text = data.decode(errors="replace")
    return bool(outcome.needs or opening.imported_by(text) or (outcome.mended and _HELPER.search(text)))


def _path_of_added(snapshot: Snapshot, installed: bool) -> str:
    """No two projects share its name. It lies in the main package if that is installed, and otherwise at the top."""
    inner = tuple(folder_of(name) for name in snapshot.files if name.endswith(f"/{AGE_FILE}"))  # revived on their own
    python = {
        x: data for x, data in snapshot.files.items() if x.endswith((".py", ".ipynb")) and not x.startswith(inner)
    }
    if earlier := next(filter(opening.is_added, python), None):
        return earlier
    awaited = (opening.imported_by(data.decode(errors="replace")) for data in python.values())
    digest = hashlib.sha256(b"".join(data for _, data in sorted(python.items()))).hexdigest()[:6]
    module = next(filter(None, awaited), f"{ADDED_FOLDER}_{digest}")
    scripts = (snapshot.files.get(name, b"") for name in ("setup.py", "setup.cfg", "pyproject.toml"))
    tops = Counter(found[0] for name in python if (found := re.match(r"(?:src/)?(?!tests?/)\w+/", name)))
    packages = [top for top, _ in tops.most_common() if f"{top}__init__.py" in python]
    home = packages[0] if packages and (installed or any(map(_FINDS_PACKAGES.search, scripts))) else ""
    return f"{home}{ADDED_FOLDER}/{module}.py"


def _opened(snapshot: Snapshot, outcome: CheckedFile, mended: Source, added: str) -> CheckedFile:
    if opening.imported_by(mended.text):
        return outcome
    lines = opening.lines(mended.path, added)
    text = _with_lines(mended, lines) if mended.path.endswith(".py") else opening.in_notebook(mended.text, lines)
    if text is None:
        left = [replace(x, remedy=Remedy.PERSON) if x.rule == rules.UNDECIDED.name else x for x in outcome.findings]
        return replace(outcome, findings=left)
    original = Source.decode(mended.path, snapshot.files[mended.path])
    return replace(outcome, patch=unified_diff(original, text), mended=text.encode(original.encoding))


def _with_lines(source: Source, lines: list[str]) -> str:
    """They come before all other code, so that a name which it imports from torch has its guard."""
    module = Module(source)
    body = module.parsed.tree.body[int(ast.get_docstring(module.parsed.tree) is not None) :]
    first = next((x for x in body if not (isinstance(x, ast.ImportFrom) and x.module == "__future__")), None)
    before = [node for node in module.parsed.tree.body if not first or node.lineno < first.lineno]
    line = min(each.lineno for each in [first, *getattr(first, "decorator_list", ())]) if first else 1
    is_import = isinstance(first, ast.Import | ast.ImportFrom)
    line = (before[-1].end_lineno or 0) + 1 if before and not is_import else line
    offset = source.line_starts[line - 1]
    gap = "" if is_import or before else "\n"
    return source.text[:offset] + module.with_line_ends("".join(lines) + gap) + source.text[offset:]


def _added(snapshot: Snapshot, path: str, text: str) -> Iterator[CheckedFile]:
    there = Source.decode(path, snapshot.files.get(path, b""))
    if there.text and runtime.stamp(there.text) == runtime.stamp(text):
        return
    if there.text and runtime.is_edited(there.text):
        detail = "This has been edited, and no longer keeps what the project needs. Move it away, and mend again."
        yield CheckedFile(path, [there.finding(rules.UNDECIDED, 1, detail)])
        return
    is_awaited = any(posixpath.basename(path)[:-3].encode() in data for data in snapshot.files.values())
    stale = [there.finding(rules.UNDECIDED, 1, "This is missing, or out of date.", Remedy.PATCH)] if is_awaited else []
    yield CheckedFile(path, stale, unified_diff(there, text), mended=text.encode())
    marker = Source(f"{folder_of(path)}__init__.py", "")
    if path.count("/") > 1 and marker.path not in snapshot.files:
        yield CheckedFile(marker.path, patch=unified_diff(marker, _IN_A_PACKAGE.decode()), mended=_IN_A_PACKAGE)
