"""Adds the file that keeps old results, and has the files or packages that need it import it."""

import ast
import hashlib
import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from opforge.mend import opening, rules, runtime
from opforge.mend.findings import Remedy
from opforge.mend.loading import Loading
from opforge.mend.patch import unified_diff
from opforge.mend.python.checks import CheckedFile
from opforge.mend.python.module import Module
from opforge.mend.source import Source, folder_of
from opforge.project.age.kept import ADDED_FOLDER, AGE_FILE
from opforge.tree.snapshot import Snapshot

_HELPER = re.compile(rf"(?<![\w.]){opening.NAME}\.(\w+)")
_CALLED_BY_LAYERS = ("add_",)
"""torch's own layers call these in every step, so they get a guard only if the project names them."""
_IN_A_PACKAGE = b'"""This makes the folder a part of the package, so that it is installed with it."""\n'


def with_old_results(
    snapshot: Snapshot, outcomes: Sequence[CheckedFile], *, installed: bool = False, newer: Collection[str] = ()
) -> list[CheckedFile]:
    """`newer` are the files that the user has added."""
    if not (wanting := {x.path: x for x in outcomes if _may_need(snapshot, x)}):
        return [*outcomes]
    added = _path_of_added(snapshot, installed)
    python = (x for x in outcomes if x.path.endswith(".py") or x.path in wanting)
    texts = {x.path: Source.decode(x.path, x.mended or snapshot.files[x.path]) for x in python}
    ours = {x for x, source in texts.items() if opening.imported_by(source.text) in (None, opening.module_name(added))}
    old = ours - {*newer, *(x.path for x in outcomes if x.unread), f"{folder_of(added)}__init__.py"}
    loading = Loading(texts, old, installed=installed)
    marked = {
        x: bool(_HELPER.search(texts[x].text) or opening.imported_by(texts[x].text)) for x in ours & wanting.keys()
    }
    members = _members(loading, old, marked)
    opened = {*(marked.keys() - members.keys()), *(opener for opener, _ in members.values())}

    there = Source.decode(added, snapshot.files.get(added, b""))
    listed = runtime.listed_in(there.text)
    kept = {x for x, (opener, name) in members.items() if name in listed and opening.imported_by(texts[opener].text)}
    kept |= {x for x in wanting if opening.imported_by(texts[x].text)}
    outcomes = [_without_its_finding(x) if x.path in kept else x for x in outcomes]
    outcomes = [_opened(snapshot, x, texts[x.path], added, loading) if x.path in opened else x for x in outcomes]
    needs = {change for path in marked for change in wanting[path].needs}
    helpers = {helper for path in marked for helper in _HELPER.findall(texts[path].text)}
    idle = [name for name in _CALLED_BY_LAYERS if not any(re.search(rf"\b{name}\b", texts[x].text) for x in marked)]
    text = runtime.write(needs, helpers, {*listed, *(name for _, name in members.values())}, idle)
    return [*outcomes, *(_added(snapshot, there, text) if marked else ())]


def _may_need(snapshot: Snapshot, outcome: CheckedFile) -> bool:
    data = outcome.mended or snapshot.files[outcome.path]
    if opening.NAME.encode() not in data:
        return bool(outcome.needs)
    text = data.decode(errors="replace")
    return bool(outcome.needs or opening.imported_by(text) or (outcome.mended and _HELPER.search(text)))


def _members(loading: Loading, old: Collection[str], marked: Mapping[str, bool]) -> dict[str, tuple[str, str]]:
    """The files for which a package's `__init__.py` does the import, each with that and with its name in the list.

    `marked` are the files that need the added module, each with whether it names that itself.
    """
    plain = (x for x in old if re.fullmatch(r"[\w./-]+\.py", x) and not marked.get(x))
    openers = {x: opener for x in plain if (opener := loading.opener(x)) and opener != x}
    served = Counter(opener for path, opener in openers.items() if path in marked)
    worthwhile = {opener for opener, count in served.items() if count > 1 or opener in marked}
    return {
        path: (opener, path.removeprefix(folder_of(posixpath.dirname(opener))))
        for path, opener in openers.items()
        if opener in worthwhile and path not in worthwhile
    }


def _without_its_finding(outcome: CheckedFile) -> CheckedFile:
    return replace(outcome, findings=[x for x in outcome.findings if x.rule != rules.UNDECIDED.name])


def _path_of_added(snapshot: Snapshot, installed: bool) -> str:
    """No two projects share its name. It lies in the main package if that is installed or is most of the code."""
    inner = tuple(folder_of(name) for name in snapshot.files if name.endswith(f"/{AGE_FILE}"))  # revived on their own
    python = {
        x: data for x, data in snapshot.files.items() if x.endswith((".py", ".ipynb")) and not x.startswith(inner)
    }
    if earlier := next(filter(opening.is_added, python), None):
        return earlier
    awaited = (opening.imported_by(data.decode(errors="replace")) for data in python.values())
    code = b"".join(data for _, data in sorted(python.items()))
    digest = hashlib.sha256(b"listed" + code).hexdigest()[:6]  # not the name of a clone's module that has no list
    module = next(filter(None, awaited), f"{ADDED_FOLDER}_{digest}")
    installed |= any(name in snapshot.files for name in ("setup.py", "setup.cfg", "pyproject.toml"))
    tops = Counter(found[0] for name in python if (found := re.match(r"(?:src/)?(?!tests?/)\w+/", name)))
    packages = [top for top, _ in tops.most_common() if f"{top}__init__.py" in python]
    home = packages[0] if packages and (installed or tops[packages[0]] * 2 > len(python)) else ""
    return f"{home}{ADDED_FOLDER}/{module}.py"


def _opened(snapshot: Snapshot, outcome: CheckedFile, mended: Source, added: str, loading: Loading) -> CheckedFile:
    if opening.imported_by(mended.text):
        return outcome
    lines, text = opening.lines(mended.path, added), None
    if not mended.path.endswith(".py"):
        text = opening.in_notebook(mended.text, lines)
    elif plain := loading.plain_import(module := Module(mended), added):
        text = _with_lines(module, [opening.line(plain[0], added)], plain[1])
    else:
        text = _with_lines(module, lines)
    if text is None:
        left = [replace(x, remedy=Remedy.PERSON) if x.rule == rules.UNDECIDED.name else x for x in outcome.findings]
        return replace(outcome, findings=left)
    original = Source.decode(mended.path, snapshot.files[mended.path])
    return replace(outcome, patch=unified_diff(original, text), mended=text.encode(original.encoding))


def _with_lines(module: Module, lines: list[str], first: ast.stmt | None = None) -> str:
    """By default they come before all code, so that a name which it imports from torch has its guard."""
    source, tree = module.source, module.parsed.tree
    body = tree.body[int(ast.get_docstring(tree) is not None) :]
    first = first or next((x for x in body if not (isinstance(x, ast.ImportFrom) and x.module == "__future__")), None)
    if not first:
        ending = "\n" if source.text[-1:] not in "\r\n" else ""
        return source.text + module.with_line_ends(ending + "".join(lines))
    before = [node for node in tree.body if node.lineno < first.lineno]
    line = min(each.lineno for each in [first, *getattr(first, "decorator_list", ())])
    is_import = isinstance(first, ast.Import | ast.ImportFrom)
    line = (before[-1].end_lineno or 0) + 1 if before and not is_import else line
    offset = source.line_starts[line - 1]
    gap = "" if is_import or before else "\n"
    return source.text[:offset] + module.with_line_ends("".join(lines) + gap) + source.text[offset:]


def _added(snapshot: Snapshot, there: Source, text: str) -> Iterator[CheckedFile]:
    path, is_complete = there.path, runtime.listed_in(there.text) == runtime.listed_in(text)
    if there.text and runtime.stamp(there.text) == runtime.stamp(text) and is_complete:
        return
    if there.text and runtime.is_edited(there.text):
        detail = "This has been edited, and no longer keeps what the project needs. Move it away, and mend again."
        yield CheckedFile(path, [there.finding(rules.UNDECIDED, 1, detail)])
        return
    is_awaited = any(opening.module_name(path).encode() in data for data in snapshot.files.values())
    stale = [there.finding(rules.UNDECIDED, 1, "This is missing, or out of date.", Remedy.PATCH)] if is_awaited else []
    yield CheckedFile(path, stale, unified_diff(there, text), mended=text.encode())
    marker = Source(f"{folder_of(path)}__init__.py", "")
    if path.count("/") > 1 and marker.path not in snapshot.files:
        yield CheckedFile(marker.path, patch=unified_diff(marker, _IN_A_PACKAGE.decode()), mended=_IN_A_PACKAGE)
