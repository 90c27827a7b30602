"""`--help` as the docs write it. Typer's own shows `{path}`, `[[RECIPE]]...` and Python's types."""

import re
from typing import Any

from typer.core import TyperCommand


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.meta["after the dashes"] = args[args.index("--") + 1 :] if "--" in args else None
        return super().parse_args(ctx, _with_versions_joined(args))

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *(_written(each) for each in self.params if each.param_type_name == "argument")]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        for each in self.get_params(ctx):
            if not (record := each.get_help_record(ctx)):
                continue
            if each.param_type_name == "option":
                sections["Options"].append((re.sub(r"<list\[(\w+)\]>", _element, record[0]), record[1]))
            elif text := record[1].removesuffix("[required]").strip():
                sections["Arguments"].append((_written(each).strip("[]- ."), text))
        for title, rows in sections.items():
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)


def _with_versions_joined(words: list[str]) -> list[str]:
    """`--written-for torch==1.1 python==2.7` has one value to the parser, which knows no option with several."""
    joined: list[str] = []
    for word in words:
        follows = joined[-2:-1] == ["--written-for"] or (joined and joined[-1].startswith("--written-for="))
        if follows and "--" not in joined and re.match(r"[A-Za-z]+[=<>~]", word):
            joined[-1] += f" {word}"
        else:
            joined.append(word)
    return joined


def _written(argument: Any) -> str:
    """A `metavar` stands as it is: some arguments are lists only to catch the further words of `--target a b`."""
    if argument.metavar:
        return str(argument.metavar)
    name = str(argument.name).upper() + "..." * (argument.nargs < 0)
    return name if argument.required else f"[{name}]"


def _element(match: re.Match[str]) -> str:
    return f"<{match[1].lower()}>"
