"""The names that an upload may not take.

pip takes the highest version from any of its indexes, and lets one package overwrite another's files. So a wheel here
that was named `torch`, or that held `detops/__init__.py`, would replace the real thing for those who use this index.
"""

import re
from functools import cache
from pathlib import PurePosixPath

from packaging.utils import canonicalize_name

from opforge.base.errors import Forbidden
from opforge.catalog import libraries
from opforge.catalog.load import Catalog, load_catalog
from opforge.catalog.sources import Sources

_TORCH_AND_KIN = re.compile(
    r"(py)?torch|functorch|torchgen|torch(vision|audio|text|data|codec|ao)|(pytorch-)?triton(-rocm|-xpu)?"
    r"|nvidia(-.*)?|cuda(-(bindings|pathfinder|python|toolkit))?|rocm(-sdk-.*)?"
    r"|numpy|pillow|pil|filelock|fsspec|jinja2|markupsafe|mpmath|networkx|sympy|typing-extensions|pip|setuptools|wheel"
)
"""torch, its own libraries, and what installing them brings."""


def uploadable(package: str, catalog: Catalog) -> str:
    """Return a package's name as it is stored, unless the server builds that package itself."""
    if (name := canonicalize_name(package.strip())) in catalog.recipes or name in catalog.broken:
        raise Forbidden(f"{name!r} is one of this server's own recipes. An upload needs another name.")
    return name


def refuse_reserved_name(name: str, cure: str) -> None:
    if _is_reserved(name):
        raise Forbidden(f"The name {name!r} is reserved, as pip would take this package for the real one. {cure}")


def refuse_reserved(sources: Sources) -> None:
    recipe, built_in = sources.recipe, _built_in_modules()
    refuse_reserved_name(recipe.name, "Give the recipe another name.")
    shipped = [PurePosixPath(path).name.removesuffix(".py") for path in (*recipe.packages, *recipe.modules)]
    shipped += libraries.top_names(sources.files)
    # A recipe with no Python side is for a checkout, which may well have a `cuda_functions` of its own.
    for name in (extension.name for extension in recipe.extensions):
        if shipped or name in built_in or name.partition(".")[0] == "torch":
            shipped.append(name.partition(".")[0])
    if taken := next(filter(_is_reserved, shipped), None):
        raise Forbidden(
            f"{recipe.name} would install files under {taken!r}, over those of another package. "
            "Rename that package, module or extension."
        )


def _is_reserved(name: str) -> bool:
    ours = {canonicalize_name(module.partition(".")[0]) for module in _built_in_modules()}
    return canonicalize_name(name) in ours or bool(_TORCH_AND_KIN.fullmatch(canonicalize_name(name)))


@cache
def _built_in_modules() -> frozenset[str]:
    """Every module and package in the wheels of the recipes that come with opforge."""
    catalog = load_catalog()
    modules: set[str] = set()
    for sources in map(catalog.sources, catalog.recipes):
        modules.update(extension.name for extension in sources.recipe.extensions)
        for path in map(PurePosixPath, sources.packages):
            modules.update(".".join(each.parts) for each in (path.with_suffix(""), *path.parents[:-1]))
    return frozenset(modules)
