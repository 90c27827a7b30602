"""The commands that install, in manuals, Dockerfiles and shell scripts: those of pip, conda and their kin, and git."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import replace

from opforge.project.needs import Need
from opforge.project.needs.files import logical_lines, other_index
from opforge.project.needs.requirement import read_conda, read_requirement

_BEFORE = r"(?:(?:RUN|sudo|then|do|-H|-E|\w+=\S*|\([\w-]+\)|[$>!%*+-]|\d+\.)\s+|[$!%])*(?:\S*/)?"
_PIP = r"(?:python[\d.]*\s+-m\s*|uv\s+)?(?:pip[\d.]*|mim)(?:\s+--?[\w-]+)*\s+install"
_CONDA = r"(?:conda|mamba|micromamba)\s+(?:install|create)"
_COMMAND = re.compile(
    rf"\s*{_BEFORE}(?:(?P<pip>{_PIP})|(?P<conda>{_CONDA})|git\s+(?P<git>clone|checkout))\s(?P<rest>.*)"
)
_VARIABLE = re.compile(r"""(?m)^\s*(?:ARG|ENV|export)?\s*([A-Z_][A-Z\d_]*)=["']?([\w.+-]+)["']?\s*$""")
_INDEXES = ("-f", "--find-links", "-i", "--index-url", "--extra-index-url")
_TAKE_A_VALUE = {
    *_INDEXES,
    *("-r", "--requirement", "-c", "--constraint", "--channel", "-n", "--name", "-p", "--prefix", "-t", "--target"),
    *("--trusted-host", "--no-binary", "--only-binary", "--global-option", "--install-option", "--config-settings"),
    *("--file", "--root", "--timeout", "--default-timeout", "--upgrade-strategy", "--use-feature", "--cache-dir"),
    *("-b", "--branch", "--depth", "--proxy", "--python", "--retries", "-C"),
}
_PROSE = {"and", "or", "to", "if", "for", "the", "then", "with", "in", "it", "is", "first", "from", "as", "on", "a"}


def read_commands(text: str) -> list[Need]:
    """A command counts where a line or a piece of code begins with it, and so not in the middle of a sentence."""
    needs: list[Need] = []
    known = dict(_VARIABLE.findall(text))
    for number, line in logical_lines(re.sub(r"(?s)<!--.*?-->", lambda x: "\n" * x[0].count("\n"), text)):
        if not re.search("install|git |create", line):
            continue
        line = re.sub(r"\$\{?(\w+)\}?", lambda found: known.get(found[1], found[0]), line)
        for found in filter(None, map(_COMMAND.match, _pieces(line))):
            words, options = _split(found["rest"])
            if found["git"] == "checkout":
                needs[-1:] = [_at(need, words[-1]) if need.is_only_cloned and words else need for need in needs[-1:]]
            else:
                needs += [replace(need, line=number) for need in _named(found, words, options)]
    return needs


def _pieces(line: str) -> Iterator[str]:
    line = line.replace("&gt;", ">").replace("&lt;", "<")
    for code in re.split(r"`+|</?(?:code|pre)>", line):
        yield from re.split(r"&&|\|\|?|;(?!\s*(?:python_|sys_|platform_))", re.sub(r"(?:^|\s)#.*", "", code))


def _split(rest: str) -> tuple[list[str], dict[str, str]]:
    rest = re.sub(r"\s*([=<>!~]=)\s*(?=\d)", r"\1", rest)
    try:
        tokens = iter(shlex.split(rest))
    except ValueError:
        tokens = iter(rest.split())
    words, options = [], {}
    for token in tokens:
        name, equals, value = token.partition("=")
        if name in _TAKE_A_VALUE:
            options[name] = value if equals else next(tokens, "")
        elif token in _PROSE or re.match(r"\d?>|[(<]", token):
            break
        elif not token.startswith("-"):
            words.append(token)
    return words, options


def _named(found: re.Match[str], words: list[str], options: dict[str, str]) -> Iterator[Need]:
    if found["git"]:
        url = next((word for word in words if re.match(r"\w+://|git@", word)), None)
        if url and (need := read_requirement(f"git+{url}")):
            yield _at(replace(need, is_only_cloned=True), options.get("-b") or options.get("--branch"))
    elif found["conda"]:
        yield from filter(None, map(read_conda, words))
    else:
        elsewhere = next(filter(None, (other_index(options[x]) for x in _INDEXES if x in options)), None)
        for need in filter(None, map(read_requirement, words)):
            yield replace(need, elsewhere=need.elsewhere or elsewhere)


def _at(need: Need, revision: str | None) -> Need:
    is_plain = revision and re.fullmatch(r"[\w./-]+", revision) and "@" not in str(need.url)
    return replace(need, url=f"{need.url}@{str(revision).removeprefix('tags/')}") if is_plain else need
