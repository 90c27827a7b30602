"""The submodules that a project lists."""

import posixpath
import re
from collections.abc import Iterator, Mapping

PATH = re.compile(r"""^[ \t]*path[ \t]*=[ \t]*"?([^"\r\n]*[^"\s])""", re.MULTILINE)


def submodules(files: Mapping[str, bytes]) -> Iterator[str]:
    """The folder of each, at any depth."""
    for name in (name for name in files if posixpath.basename(name) == ".gitmodules"):
        for path in PATH.findall(files[name].decode(errors="replace")):
            yield posixpath.normpath(posixpath.join(posixpath.dirname(name), path))
