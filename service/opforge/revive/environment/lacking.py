"""What a Python lacks of a project's imports, and what `--env` would do about each."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from opforge.host.pythons import ask
from opforge.revive.environment import facts
from opforge.revive.environment.wants import Want, Wants
from opforge.revive.report import NotInstalled, Package


@dataclass(frozen=True)
class Lacking:
    missing_packages: dict[str, list[str]]
    packages: list[Package]
    not_installed: list[NotInstalled]


def lacking(project: Wants, python: Path, built: Collection[str], never_run: Collection[str]) -> Lacking:
    """`built` are the project's own native modules, and `never_run` its build scripts."""
    own = {name.partition(".")[0] for name in built} | facts.MENDED_AWAY
    files = {x: use.files - set(never_run) for x, use in project.uses.modules.items() if x not in own}
    wanted, left = project.chosen
    tops = {module: _top(module) for module in (*files, "torch", "torchvision", "torchaudio", "numpy", "PIL")}
    absent = set(ask(python, "lacks", sorted({*tops.values()}), with_pythonpath=True))
    missing: dict[str, set[str]] = defaultdict(set)
    for module in (module for module in files if files[module] and tops[module] in absent):
        missing[project.name_of(module) or module] |= files[module]
    has_torch = "torch" not in absent
    lent = {name for module in tops.keys() - absent for name in facts.providers(module) if has_torch}
    return Lacking(
        {name: sorted(missing[name]) for name in sorted(missing, key=str.lower)},
        [
            _would(want)
            for name, want in wanted.items()
            if name not in lent or not (facts.is_stack(name) or name == "pillow")
        ],
        [NotInstalled(**vars(each)) for each in left if files.get(each.module) and tops[each.module] in absent],
    )


def _top(module: str) -> str:
    return "tensorboard" if module.endswith(".tensorboard") else module.partition(".")[0]


def _would(want: Want) -> Package:
    said = f"; the project asks for {want.declared}" if want.declared and not facts.is_stack(want.name) else ""
    return Package(name=want.name, reason=want.why + said, state="wanted")
