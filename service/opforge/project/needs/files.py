"""The files that list packages: requirements, conda's, setup.py, setup.cfg, pyproject.toml and Pipfile."""

import ast
import configparser
import re
import tomllib
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from opforge.project.needs import Need, Role
from opforge.project.needs.requirement import read_conda, read_requirement, read_versions

_INCLUDE = re.compile(r"(?:-r|--requirement)[ =]*(\S+)")
_INDEX = re.compile(r"(?m)^\s*(?:-i|--index-url)[ =]*(\S+)")
_MIRROR = re.compile(r"pypi|mirror|pytorch\.org")
_SETUP_KEYS = {"install_requires": Role.REQUIRED, "extras_require": Role.OPTIONAL, "tests_require": Role.ASIDE}


def other_index(url: str) -> str | None:
    """None for one that only repeats the usual index, or serves torch."""
    return None if _MIRROR.search(url) else url


def logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Each with the number of its first line. A backslash at the end joins the next."""
    start, pending = 0, ""
    for number, line in enumerate(text.splitlines(), 1):
        if pending and line.lstrip().startswith("#"):
            continue
        start = start if pending else number
        if line.rstrip().endswith("\\"):
            pending += line.rstrip()[:-1] + " "
        else:
            yield start, pending + line
            pending = ""
    if pending:
        yield start, pending


def included(text: str) -> list[str]:
    lines = (line.strip().removeprefix("- ") for line in text.splitlines())
    return [found[1] for line in lines if (found := _INCLUDE.match(line))]


def read_requirements(text: str) -> Iterator[Need]:
    # `conda list --export` writes a file that people name requirements.txt too.
    is_conda = bool(re.search(r"(?m)^# \$ conda create|^[\w.-]+=[\w.]+=\w+\s*$", text))
    elsewhere = next(filter(None, map(other_index, _INDEX.findall(text))), None)
    for number, line in logical_lines(text):
        is_from_pip = line.rstrip().endswith("=pypi_0")
        if need := read_conda(_without_comment(line)) if is_conda else _pip_line(line):
            need = replace(need, is_conda=False) if is_from_pip else need
            yield replace(need, line=number, elsewhere=need.elsewhere or elsewhere)


def _pip_line(line: str) -> Need | None:
    line = re.sub(r"^(?:-e|--editable)[ =]*|^pip3? install +|\s--[a-z].*|\s-[fi] .*", "", _without_comment(line))
    return read_requirement(line.rstrip(","))


def _without_comment(line: str) -> str:
    return re.sub(r"(?:^|\s)#.*|(?<=\w)#(?!egg=|subdirectory=).*", "", line).strip()


def read_conda_file(text: str) -> Iterator[Need]:
    """By its lines, as many of these files are not valid YAML."""
    is_inside, pip_depth = False, None
    for number, line in enumerate(text.expandtabs(4).splitlines(), 1):
        if re.match(r"\w+ *:", line):
            is_inside = line.startswith("dependencies")
        if not is_inside or not (item := re.match(r"( *)- *(.*)", line)):
            continue
        depth, words = len(item[1]), re.sub(r"""^(["'])(.*)\1$""", r"\2", _without_comment(item[2]))
        if pip_depth is not None and depth <= pip_depth:
            pip_depth = None
        if re.fullmatch(r"pip *:", words):
            pip_depth = depth
        elif need := read_conda(words) if pip_depth is None else _pip_line(words):
            yield replace(need, line=number)


def read_setup_script(text: str) -> Iterator[Need]:
    """The lists that it spells out. One that it reads from a file is found in that file."""
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(text)))
    except (SyntaxError, ValueError, RecursionError):
        listed = re.search(r"install_requires\s*=\s*\[(.*?)\]\s*[,)\n]", text, re.DOTALL)
        yield from _needs(re.findall(r"""["']([^"'\n]+)["']""", listed[1]) if listed else [], Role.REQUIRED)
        return
    values: dict[object, list[ast.expr]] = {}
    for node in nodes:
        match node:
            case ast.Assign(targets=[ast.Name(id=name)]) | ast.AugAssign(target=ast.Name(id=name)):
                values.setdefault(name, []).append(node.value)
            case ast.keyword():
                values.setdefault(node.arg, []).append(node.value)
            case ast.Dict():
                for key, value in zip(node.keys, node.values, strict=True):
                    values.setdefault(getattr(key, "value", None), []).append(value)
    for setting, role in _SETUP_KEYS.items():
        for line, string in _strings(ast.Name(setting), values, set()):
            yield from (replace(need, line=line) for need in _needs(string.splitlines(), role))


def _strings(node: ast.expr, values: dict[object, list[ast.expr]], seen: set[str]) -> Iterator[tuple[int, str]]:
    parts: list[ast.expr] = []
    match node:
        case ast.Constant(value=str(string)):
            yield node.lineno, string
        case ast.Name(id=name) if name not in seen:
            seen.add(name)
            parts = values.get(name, [])
        case ast.List(elts=parts) | ast.Tuple(elts=parts) | ast.Set(elts=parts) | ast.Dict(values=parts):
            pass
        case ast.BinOp(op=ast.Add()):
            parts = [node.left, node.right]
        case ast.Starred(value=inner) | ast.Call(func=ast.Attribute(value=inner, attr="split" | "splitlines")):
            parts = [inner]
    for part in parts:
        yield from _strings(part, values, seen)


def read_setup_cfg(text: str) -> Iterator[Need]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    with suppress(configparser.Error):
        parser.read_string(text)
        yield from _needs(parser.get("options", "install_requires", fallback="").splitlines(), Role.REQUIRED)
        for _, listed in parser.items("options.extras_require"):
            yield from _needs(listed.splitlines(), Role.OPTIONAL)


def read_toml(text: str) -> Iterator[Need]:
    """pyproject.toml, with Poetry's tables, or a Pipfile."""
    with suppress(tomllib.TOMLDecodeError, AttributeError, TypeError):
        document = tomllib.loads(text)
        project, poetry = document.get("project", {}), document.get("tool", {}).get("poetry", {})
        yield from _needs(project.get("dependencies", []), Role.REQUIRED)
        for listed in project.get("optional-dependencies", {}).values():
            yield from _needs(listed, Role.OPTIONAL)
        for name, value in (poetry.get("dependencies", {}) | document.get("packages", {})).items():
            yield from _from_table(name, value[0] if isinstance(value, list) else value)


def _from_table(name: str, value: Any) -> Iterator[Need]:
    table = {"version": value} if isinstance(value, str) else value
    revision = next((f"@{table[key]}" for key in ("rev", "tag", "branch", "ref") if key in table), "")
    text = f"{name} @ git+{table['git'].removeprefix('git+')}{revision}" if "git" in table else name
    if "path" not in table and (need := read_requirement(text)):
        versions, extras = read_versions(table.get("version", "")), frozenset(table.get("extras", ()))
        yield replace(
            need, versions=versions, extras=extras, role=Role.OPTIONAL if table.get("optional") else need.role
        )


def _needs(lines: list[str], role: Role) -> Iterator[Need]:
    return (replace(need, role=role) for line in lines if (need := _pip_line(line)))
