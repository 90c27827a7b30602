"""Python 2 or 3? Many projects hold a stray script for the other, so what they say counts, and how much of each."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import lru_cache

from packaging.version import Version

from opforge.project.age import Basis, Reason
from opforge.project.age.clues import Clue, Span
from opforge.project.age.usage import first_unguarded, line_of, without_prose

THREE = Version("3")
_SYNTAX = re.compile(
    rb"""(?m)(?:^|:)[ \t]*(?:print[ \t]+(?!(?:if|else|is|in|and|or)\b)[\w"']|print[ ]*>>|print["']|exec[ \t]+[\w"']
    |except[ ](?:[\w.]+|\([\w., ]+\)),[ ]*\w+[ ]*:|raise[ ][\w.]+[ ]*,)|\blambda[ ]*\(|\b\d+L\b|<>""",
    re.VERBOSE,
)
# A search that begins with fixed text is many times faster, and most files pass none of these.
_HINTS = [
    re.compile(hint)
    for hint in rb"""print[^(_s] exec\s except\s.*,\s*\w+\s*: raise\s[\w.]+\s*, lambda\s*\( L\b(?<=\dL) <>""".split()
]
_PYTHON2_NAMES = re.compile(rb"(?:xrange\((?<![\w.]xrange\()|raw_input\(|import (?:cPickle|urllib2|ConfigParser)\b)")
_PYTHON2_METHODS = re.compile(rb"\.(?:iter(?:items|keys|values)\(\)|has_key\()")
_SUPPLIES_NAMES = re.compile(rb"\b(?:xrange|raw_input) *=|import.*(?:xrange|raw_input)|builtins import \*")
_HAS_SUCH_METHODS = re.compile(rb"def (?:iter(?:items|keys|values)|has_key)\b|import pandas")
_PRINT_OPTION = re.compile(rb"print\((?:[^()\n]|\([^()\n]*\))*\b(?:end|file|flush|sep)=")
_PYTHON3 = re.compile(
    rb"""super\(\)\.|(?<![\w"'])f["']|\)[ ]*->[^\n]*:|\bnonlocal[ ]|\byield[ ]from[ ]|\bexist_ok=
    |\bdef[ ]\w+\((?:self,[ ]*)?\w+[ ]*:[ ]*\w""",
    re.VERBOSE,
)


def python_clues(said: list[Clue], code: Mapping[str, bytes], *, is_too_late: bool) -> Iterator[Clue]:
    """`is_too_late`: the project's torch never ran on Python 2."""
    for_three = [replace(x, span=x.span & Span(THREE)) for x in said if x.span.before > THREE]
    yield from for_three or said  # code that ran on both needs no conversion
    old = _python2_files(code)
    if not (old or (said and not for_three)):
        return
    new = {path: line for path, data in code.items() if path not in old and (line := python3_line(data))}
    is_much = len(old) * 4 >= sum(bool(data.strip()) for data in code.values())
    if for_three or is_too_late:
        counts_old, counts_new = is_much and len(old) > len(new), bool(new) and not for_three
    elif said:
        counts_old, counts_new = True, len(new) * 3 > len(old) + 3
    else:
        counts_old, counts_new = len(old) * 3 > len(new), len(new) * 3 > len(old)
    if old and counts_old:
        is_sure = said or is_much or any(_is_tied(path, code) for path in old)
        yield _clue(old, Span(Version("2.7"), THREE), "only Python 2 can run this")
        if not (is_sure or counts_new):
            yield _clue(old, Span(THREE), "no other file is tied to this")
    if counts_new or (is_too_late and counts_old and not said):
        yield _clue(new or old, Span(THREE), "only Python 3 can run this" if new else "its torch is too new for this")


def _clue(lines: Mapping[str, int], span: Span, says: str) -> Clue:
    path = min(lines, key=lambda each: (each.count("/"), each))
    says += f", and {len(lines) - 1} more" * (len(lines) > 1)
    return Clue("python", span, Reason(basis=Basis.CODE, says=says, path=path, line=lines[path]))


def _python2_files(code: Mapping[str, bytes]) -> dict[str, int]:
    """Each with the first line that shows it."""
    found = {path: line for path, data in code.items() if (line := python2_line(data))}
    with_methods = any(b".iter" in data or b".has_key" in data for data in code.values())
    patterns = [_PYTHON2_NAMES]
    if with_methods and not any(map(_HAS_SUCH_METHODS.search, code.values())):
        patterns.append(_PYTHON2_METHODS)
    for pattern in patterns:
        for path, data in code.items():
            is_suspect = path not in found and pattern.search(data) and not _SUPPLIES_NAMES.search(data)
            if is_suspect and not python3_line(data) and (line := first_unguarded(pattern, data)):
                found[path] = line
    return found


@lru_cache(maxsize=1 << 14)
def python2_line(data: bytes) -> int | None:
    """That of the first syntax which only Python 2 had."""
    hinted = (found.start() for hint in _HINTS for found in hint.finditer(data))
    lines = (data[data.rfind(b"\n", 0, at) + 1 : data.find(b"\n", at) + 1 or None] for at in hinted)
    return _first_line(_SYNTAX, data) if any(map(_SYNTAX.search, lines)) else None


def python3_line(data: bytes) -> int | None:
    """The first that only Python 3 can run."""
    return _first_line(_PYTHON3, data) or (None if b"print_function" in data else _first_line(_PRINT_OPTION, data))


def _first_line(pattern: re.Pattern[bytes], data: bytes) -> int | None:
    found = pattern.search(text := without_prose(data))
    return line_of(text, found) if found else None


def _is_tied(path: str, code: Mapping[str, bytes]) -> bool:
    """Whether it imports another file of the project, or another imports it."""

    def imports(importer: str) -> set[bytes]:
        return set(re.findall(rb"\w+", b" ".join(re.findall(rb"(?m)^[ \t]*(?:from|import) (.*)", code[importer]))))

    def stem(name: str) -> bytes:
        return name.removesuffix(".py").removesuffix("/__init__").rpartition("/")[2].encode(errors="replace")

    own = imports(path)
    return any(stem(x) in own or (stem(path) in code[x] and stem(path) in imports(x)) for x in code if x != path)
