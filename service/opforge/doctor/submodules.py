"""Git submodules that were not cloned."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from opforge.mend import rules
from opforge.mend.findings import Finding
from opforge.mend.source import Source, folder_of
from opforge.project.age.statements import is_manual
from opforge.tree.submodules import PATH


def check_submodules(root: Path, scripts: Sequence[Source], code: Sequence[Source]) -> Iterator[Finding]:
    """One blocks if a script, an import or an #include names it. Others may hold only documents or examples."""
    lists = [script for script in scripts if posixpath.basename(script.path) == ".gitmodules"]
    builds = [script for script in scripts if script not in lists and not is_manual(script.path)]
    for listing in lists:
        for match in PATH.finditer(listing.text):
            path = posixpath.normpath(posixpath.join(folder_of(listing.path), match[1]))
            if path.startswith(("/", "../")) or not _is_empty(root / path):
                continue
            where = f"-C {shlex.quote(folder_of(listing.path))} " if "/" in listing.path else ""
            command = f"git {where}submodule update --init --recursive {shlex.quote(match[1])}"
            finding = listing.finding(rules.SUBMODULE, listing.line_at(match.start(1)), command)
            name = r"\b" + "[-_]".join(map(re.escape, re.split("[-_]", posixpath.basename(path)))) + r"\b"
            loaded = re.compile(rf"^[ \t]*(?:import|from|#[ \t]*include|sys\.path)\b.*{name}", re.MULTILINE)
            is_needed = any(re.search(name, s.text) for s in builds) or any(loaded.search(s.text) for s in code)
            yield finding if is_needed else replace(finding, severity=rules.Severity.NOTE)


def _is_empty(folder: Path) -> bool:
    try:
        return not any(entry.name != ".git" for entry in folder.iterdir())
    except FileNotFoundError:  # an archive of the repository may leave the folder out
        return True
    except (OSError, ValueError):
        return False
