"""Writes changes as a patch for `git apply` or `patch -p1`."""

import difflib
import os
import re

from opforge.mend.source import Source

_LINE = re.compile(rb"[^\n]*\n|[^\n]+")


def unified_diff(source: Source, text: str) -> bytes:
    """Works on bytes, so any encoding and any line end survives.

    There is no `diff --git` line: with one, git takes paths from the top of the work tree, and in a vendored copy
    it would skip every file without a word. Nor is there a `/dev/null`: a file that was empty may or may not exist.
    """
    path, old, new = source.path, source.text.encode(source.encoding), text.encode(source.encoding)
    lines = difflib.diff_bytes(difflib.unified_diff, _LINE.findall(old), _LINE.findall(new), n=3)
    hunks = [line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in lines][2:]
    return b"".join([b"--- %b\n+++ %b\n" % (_name(f"a/{path}"), _name(f"b/{path}")), *hunks]) if hunks else b""


def _name(path: str) -> bytes:
    name = os.fsencode(path)
    escaped = re.sub(rb'[^ -~]|["\\]', lambda byte: b"\\%03o" % byte[0][0], name)
    if escaped != name:
        return b'"%b"' % escaped
    return name + b"\t" if b" " in name else name
