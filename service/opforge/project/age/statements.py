"""What a project says that it needs: in requirements, conda files, Dockerfiles, setup.py and manuals."""

import re
from collections.abc import Iterator, Mapping

from packaging.version import Version

from opforge.project.age import NAMES, Basis, Package, Reason
from opforge.project.age.clues import Clue, Span, common
from opforge.project.age.releases import following, is_release
from opforge.tree.snapshot import Kind, kind_of

_NAME = r"(?<![a-z0-9_.])(?<![a-z0-9]-)(?P<name>torchvision|(?:py)?torch|numpy|pillow|cython|python)"
_NUMBER = r"\d+(?:\.\d+){0,2}"
_CLAUSE = rf"(?:[=!~<>]=|=>|[=<>^~≥≤])[ \t]*v?{_NUMBER}(?:\.[*x])?"
_STATEMENT = re.compile(
    rf"""{_NAME}(?:-(?:cpu|gpu|nightly|base)|_requires|_version(?=\W*\d+\.\d))?
    (?:\]\([^)\s]*\)|\[\w+\])?                              # the rest of a link, or an extra
    (?:[ \t*`'"(\[:|]|=[ \t]*(?=["'])|versions?\b|is\b)*
    (?:(?P<range>{_CLAUSE}(?:[ \t]*,[ \t]*{_CLAUSE})*)
      | [-_]?v?(?P<bare>{_NUMBER})(?:\.[*x])?(?![\d%]|\.\d))
    (?P<rest>[^\n]{{0,60}})""",
    re.VERBOSE,
)
_OR_LATER = re.compile(
    r"(?:\.[*x])?[ *`)\]]*(?:\+(?!\s*[a-z])|\+ (?:and|or|with|is)"
    r"|,? ?\(?(?:or|and) (?:any |a )?(?:later|higher|newer|above|greater|up))"
)
_ALTERNATIVE = re.compile(r"[ *`+]*(?:,? ?(?:or|and|to)|[,/~&-]) *(?:python ?|pytorch ?)?v?(\d+\.\d+(?:\.\d+)?)(\+?)")
_AT_LEAST = re.compile(r"(?:at least|minimum|since|from|starting with)\W*$")
# A sentence about another branch, a past state or what does not work says nothing of this code.
_ASIDE = re.compile(
    r"\b(?:branch(?:es)?|not|no longer|n't|drop\w*|deprecat\w+|older|previous|legacy|if you|for those|bugs?|issues?"
    r"|todo|will|checkout|go to|refer to)\b|n't\b|\[ \]|~~"
)
_MANUAL = re.compile(r"(?:\.md|\.rst|readme(?:\.txt)?)$")
_ABOUT_INSTALLING = re.compile(r"readme|install|start|setup|require|environment|usage")
_NOT_THE_PROJECTS = re.compile(r"(?:^|/)(?:\.|third_?party|3rd_?party|extern|vendor|docs?/.*(?:\.txt|\.in|\.ya?ml)$)")
_DECLARES = re.compile(r"require|constraint|install|env|conda|docker|pipfile|(?:^|/)(?:setup\.\w+|pyproject\.toml)$")


def statements(files: Mapping[str, bytes]) -> list[Clue]:
    """For each package, those that stand nearest to the top: a folder further down may hold someone else's code."""
    clues = [clue for path in filter(_may_declare, files) for clue in _read(path, as_text(files[path]))]
    at_the_top = {clue.package for clue in clues if not depth_of(clue.reason.path or "")}
    other_stacks = {clue.reason.path for clue in clues if clue.package == "torch" and "torch" in at_the_top}
    return [
        clue
        for clue in clues
        if not depth_of(clue.reason.path or "") or not (clue.package in at_the_top or clue.reason.path in other_stacks)
    ]


def is_manual(path: str) -> bool:
    return bool(_MANUAL.search(path.lower()))


def _may_declare(path: str) -> bool:
    path = path.lower()
    if _NOT_THE_PROJECTS.search(path) or depth_of(path) > 1:
        return False
    if is_manual(path):
        return bool(_ABOUT_INSTALLING.search(path.rpartition("/")[2]))
    return bool(_DECLARES.search(path)) and (kind_of(path) is Kind.SCRIPT or path.endswith("setup.py"))


def depth_of(path: str) -> int:
    return re.sub(r"(?i)^(?:docs?(?:/source)?|docker\w*|requirements|envs?|conda)/", "", path).count("/")


def as_text(data: bytes) -> str:
    """`pip freeze >` writes UTF-16 in PowerShell."""
    return data.decode("utf-16" if data.startswith(b"\xff\xfe") else "utf-8-sig", errors="replace")


def _read(path: str, text: str) -> Iterator[Clue]:
    for number, written in enumerate(text.splitlines(), 1):
        line = written.lower().replace("&gt;", ">").replace("\\", "").replace("%20", " ")
        line = line if is_manual(path) else line.partition("#")[0]
        start = 0
        while found := _STATEMENT.search(line, start):
            start = found.start("rest")
            package = NAMES[found["name"]]
            if not (is_manual(path) and _ASIDE.search(_sentence(line, found))):
                quoted = _quoted(written, found)
                reason = Reason(basis=Basis.DECLARED, says=quoted, path=path, line=number)
                yield from (Clue(package, span, reason) for span in _spans(package, found) if span)


def _quoted(line: str, found: re.Match[str]) -> str:
    words = line if len(line) <= 80 else line[found.start() :]
    return " ".join("".join(x if x.isprintable() else " " for x in words[:80]).strip(" *-").split())


def _sentence(line: str, found: re.Match[str]) -> str:
    return line[: found.start()].rpartition(". ")[2] + re.split(r"\. | \((?=now|it|but|not)", line[found.start() :])[0]


def _spans(package: Package, found: re.Match[str]) -> Iterator[Span]:
    numbers = [Version(number) for number in re.findall(_NUMBER, found["range"] or found["bare"])]
    if not all(_is_plausible(package, number, is_bare=not found["range"]) for number in numbers):
        return
    if _OR_LATER.match(found["rest"]) or _AT_LEAST.search(found.string, 0, found.start()):
        yield Span(numbers[0], Version("3")) if package == "python" and numbers[0].major == 2 else Span(numbers[0])
    elif found["range"]:
        yield common(_clause(clause) for clause in re.findall(_CLAUSE, found["range"]))
    else:
        yield exactly(numbers[0])
    rest = found["rest"]
    while (other := _ALTERNATIVE.match(rest)) and _is_plausible(package, version := Version(other[1]), is_bare=True):
        yield Span(version) if other[2] else exactly(version)
        rest = rest[other.end() :]


def _is_plausible(package: Package, version: Version, *, is_bare: bool) -> bool:
    has_parts = len(version.release) > 1 or package == "python" or (version.major > 0 and not is_bare)
    return has_parts and is_release(package, str(version))


def exactly(version: Version) -> Span:
    """Patch releases hardly differ, so 1.7.0 and 1.7.1 do not contradict each other. Those of 0.x did differ."""
    series = version if version.major == 0 and version.minor < 5 else Version(".".join(map(str, version.release[:2])))
    return Span(series, following(series))


def _clause(clause: str) -> Span:
    operator, number = re.split(r"[ \tv]*(?=\d)", clause, maxsplit=1)
    version = Version(number.rstrip(".*x"))
    same = exactly(version)
    match operator:
        case ">=" | "=>" | "≥" | ">":
            return Span(same.since)
        case "<":
            return Span(before=version)
        case "<=" | "≤":
            return Span(before=same.before)
        case "^" | "~=" if version.major and (operator == "^" or len(version.release) == 2):
            return Span(same.since, Version(str(version.major + 1)))
        case "!=":
            return Span()
    return same
