"""Loads the built-in descriptors and a site's own, and checks that they agree with each other."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from opforge.base.errors import InvalidInput, unknown
from opforge.base.settings import DATA
from opforge.catalog.descriptors import D, Descriptor, read_toml, validate
from opforge.catalog.recipes import Recipe
from opforge.catalog.sources import Sources, gather
from opforge.catalog.targets import Target
from opforge.catalog.toolchains import Environment, Layer, Toolchain, ToolchainEntry, TorchBuild, stable_toolchain

BUILT_IN = DATA / "recipes"
_TARGETS, _TOOLCHAINS = "targets.toml", "toolchains.toml"


class _ToolchainsFile(Descriptor):
    environments: dict[str, Any] = {}  # noqa: RUF012
    toolchains: dict[str, Any] = {}  # noqa: RUF012
    torch_builds: dict[str, Any] = {}  # noqa: RUF012


class ListedTarget(Target):
    toolchain: str


@dataclass(frozen=True)
class Catalog:
    recipes: dict[str, tuple[Recipe, Path]] = field(default_factory=dict)
    targets: dict[str, Target] = field(default_factory=dict)
    environments: dict[str, Environment] = field(default_factory=dict)
    toolchains: dict[str, Toolchain] = field(default_factory=dict)
    torch_builds: dict[str, TorchBuild] = field(default_factory=dict)
    broken: dict[str, str] = field(default_factory=dict)
    """What is wrong with each recipe that cannot be read. It stands in the way of no other."""
    _sources: dict[str, Sources] = field(default_factory=dict, compare=False)

    def sources(self, recipe: str) -> Sources:
        """Read the files as they are now. While they stay the same, so does the object, with its digests."""
        name = canonicalize_name(recipe.strip())
        if name in self.broken:
            raise InvalidInput(self.broken[name])
        if name not in self.recipes:
            known_ones = unknown("recipe", recipe, [*self.recipes, *self.broken])
            raise InvalidInput(
                f"{known_ones} A library from the package index is named with its version: NAME==VERSION."
            )
        read, known = gather(*self.recipes[name]), self._sources.get(name)
        if known and (known.recipe, known.files) == (read.recipe, read.files):
            return known
        self._sources[name] = read
        return read

    def describe_targets(self) -> list[ListedTarget]:
        return [
            ListedTarget(**dict(target), toolchain=stable_toolchain(target, self.toolchains).name)
            for target in self.targets.values()
        ]


def load_catalog(site: Path | None = None) -> Catalog:
    if site and not site.is_dir():
        raise InvalidInput(f"OPFORGE_CATALOG: {site} is not a folder.")
    catalog = Catalog()
    for folder in filter(None, [BUILT_IN, site]):
        if (folder / _TOOLCHAINS).exists():
            _add_toolchains(catalog, folder / _TOOLCHAINS)
        if (folder / _TARGETS).exists():
            _add_targets(catalog, folder / _TARGETS)
        _add_recipes(catalog, folder)
    return catalog


def lock_path(folder: Path, environment: str) -> Path:
    return folder / "locks" / f"{environment}.txt"


def _entries(model: type[D], tables: dict[str, Any], path: Path, *prefix: str) -> list[D]:
    return [
        validate(model, table | {"name": name} if isinstance(table, dict) else table, path, *prefix, name)
        for name, table in tables.items()
    ]


def _add_recipes(catalog: Catalog, folder: Path) -> None:
    """A broken file hides the built-in recipe that it was to replace, as that would be other code than was meant."""
    sound, broken = {}, {}
    for path in sorted(folder.glob("[!.]*.toml")):  # editors and macOS leave hidden ones
        if path.name not in (_TARGETS, _TOOLCHAINS):
            try:
                recipe = validate(Recipe, read_toml(path), path)
                sound[recipe.name] = recipe, path
            except InvalidInput as error:
                broken[_meant_name(path)] = str(error)
    catalog.recipes.update(sound)
    for name in broken.keys() - sound.keys():
        catalog.recipes.pop(name, None)
        catalog.broken[name] = broken[name]


def _meant_name(path: Path) -> str:
    """The name in a file that need not be TOML, or else the file's own."""
    with suppress(OSError):
        head = re.split(r"^\s*\[", path.read_text("utf-8-sig", "replace"), maxsplit=1, flags=re.MULTILINE)[0]
        if found := re.search(r"""^\s*name\s*=\s*["']?([\w.-]+)""", head, re.MULTILINE):
            return canonicalize_name(found[1])
    return canonicalize_name(path.stem)


def _add_targets(catalog: Catalog, path: Path) -> None:
    for target in _entries(Target, read_toml(path), path):
        try:
            stable_toolchain(target, catalog.toolchains)
        except InvalidInput as error:
            raise InvalidInput(f"{path}: {target}: {error}") from None
        catalog.targets[target.name] = target


def _add_toolchains(catalog: Catalog, path: Path) -> None:
    tables = validate(_ToolchainsFile, read_toml(path), path)

    def environment(name: str, key: str) -> Environment:
        if name not in catalog.environments:
            raise InvalidInput(f"{path}: {key}: {unknown('environment', name, catalog.environments)}")
        return catalog.environments[name]

    for layer in _entries(Layer, tables.environments, path, "environments"):
        below = environment(layer.extends, f"environments.{layer.name}.extends").layers if layer.extends else ()
        if (lock := lock_path(path.parent, layer.name)).exists():
            layer = layer.model_copy(update={"lock": lock.read_text("utf-8-sig")})
        catalog.environments[layer.name] = Environment((*below, layer))
    for entry in _entries(ToolchainEntry, tables.toolchains, path, "toolchains"):
        key = f"toolchains.{entry.name}"
        catalog.toolchains[entry.name] = Toolchain(
            name=entry.name,
            backend=entry.backend,
            environment=environment(entry.environment, f"{key}.environment"),
            cpu_runtime=environment(entry.cpu_runtime, f"{key}.cpu_runtime"),
            runtime=environment(entry.runtime, f"{key}.runtime") if entry.runtime else None,
            compiler_version=entry.compiler_version,
            architectures=entry.architectures,
        )
    catalog.torch_builds.update({b.name: b for b in _entries(TorchBuild, tables.torch_builds, path, "torch_builds")})
