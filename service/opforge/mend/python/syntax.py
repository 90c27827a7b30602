"""Parses as much of a file as can be parsed, whichever Python it was written for."""

import ast
import re
import warnings
from dataclasses import dataclass
from functools import lru_cache

# Each stand-in is as long as the text that it replaces, so that offsets into the file stay true.
ASYNC_STAND_IN = "asyn_"
ASYNC_ARGUMENT = re.compile(r"async(?<!\wasync)(?=\s*=[^=])")
PYTHON2_STATEMENT = re.compile(
    r"\n[ \t]*(?:(?:print|exec)(?P<space> )[ ]*[\w'\"]|except [\w.()]+(?:, [\w.()]+\))?(?P<comma>,) ?\w+ ?:"
    r"|raise [\w.]+(?P<raised>,))"
)
_NEWER_SYNTAX = re.compile(r"""^\s*(?:type \w+ *[=[]|(?:async )?(?:def|class) \w+\[)|\b[ft]["']""")
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_PROSE = re.compile(r""" "{3}[\s\S]*?"{3} | \#.* | "(?:[^"\\\n]|\\.)*" | '(?:[^'\\\n]|\\.)*' """, re.VERBOSE)
_MOST_LINES_BLANKED = 20


@dataclass(frozen=True)
class Parsed:
    tree: ast.Module
    text: str  # what was parsed, with the stand-ins
    python2_offset: int | None = None
    error: str | None = None  # set if some lines had to be left out


@lru_cache(maxsize=128)
def parse(text: str) -> Parsed:
    """Nobody changes a tree, so all who read a file share one."""
    text = ASYNC_ARGUMENT.sub(ASYNC_STAND_IN, re.sub(r"\r(?!\n)", "\n", text) if "\r" in text else text)
    if isinstance(result := attempt(text), ast.Module):
        return Parsed(result, text)
    # Syntax that is newer than this Python is no fault of the file, and holds nothing that is too old.
    is_newer = bool(_NEWER_SYNTAX.search(result.text or "")) or result.msg.startswith("f-string")
    old = None if is_newer else PYTHON2_STATEMENT.search("\n" + text)
    text = PYTHON2_STATEMENT.sub(_as_python3, "\n" + text)[1:]
    lines, error = _LINE.findall(text), None
    for _ in range(_MOST_LINES_BLANKED):
        if isinstance(result := attempt("".join(lines)), ast.Module):
            return Parsed(result, "".join(lines), old.start() if old else None, error)
        error = error or (None if is_newer else f"line {result.lineno or 1}: {result.msg}")
        index = min(result.lineno or 1, len(lines)) - 1
        if lines[index] == (blank := _blank(lines[index])):
            break
        lines[index] = blank
    return _imports_only(text, old.start() if old else None, error)


def attempt(text: str) -> ast.Module | SyntaxError:
    with warnings.catch_warnings(action="ignore"):
        try:
            return ast.parse(text)
        except SyntaxError as error:
            return error
        except (ValueError, RecursionError, MemoryError) as error:
            return SyntaxError(str(error) or "too deeply nested")


def without_prose(code: str) -> str:
    """For a quick search: without comments and strings. An f-string holds code, and stays."""
    return _PROSE.sub(lambda prose: prose[0] if code[prose.start() - 1] in "fF" else "", code)


def _as_python3(statement: re.Match[str]) -> str:
    at = statement.start(statement.lastgroup or 0) - statement.start()
    return statement[0][:at] + ("," if statement["space"] else "|") + statement[0][at + 1 :]


def _blank(line: str) -> str:
    code = line.strip()
    stand_in = "if 0:" if code.endswith(":") else "0"
    return line.replace(code, stand_in.ljust(len(code)), 1) if len(stand_in) <= len(code) else line


def _imports_only(text: str, python2_offset: int | None, error: str | None) -> Parsed:
    lines = [
        line
        if line.startswith(("import ", "from ")) and isinstance(attempt(line), ast.Module)
        else re.sub(r"[^\n]", " ", line)
        for line in _LINE.findall(text)
    ]
    return Parsed(ast.parse("".join(lines)), "".join(lines), python2_offset, error)
