"""How a snapshot holds a whole library: its native sources in their places, and all else in a folder of ours."""

from pydantic import ValidationError

from opforge.base import archives
from opforge.base.archives import Tree
from opforge.base.errors import InvalidInput
from opforge.catalog.recipes import Recipe
from opforge.model.libraries import LibraryInfo

FOLDER = "opforge-library"
ABOUT = f"{FOLDER}/about.json"
INSTALLED = f"{FOLDER}/installed"
"""What goes into site-packages, but for the compiled libraries."""
DIST_INFO = f"{FOLDER}/dist-info"
"""Its METADATA has only the fields that the recipe has no key for."""
DATA = f"{FOLDER}/data"
SUITE = f"{FOLDER}/suite"
_OUTSIDE_SITE_PACKAGES = ("scripts/", "data/", "headers/")


def about(files: Tree) -> LibraryInfo | None:
    try:
        return LibraryInfo.model_validate_json(files[ABOUT]) if ABOUT in files else None
    except ValidationError as error:
        raise InvalidInput(f"{ABOUT} is not as opforge writes it: {error.errors()[0]['msg']}.") from None


def top_names(files: Tree) -> list[str]:
    """The packages and modules that it installs."""
    return sorted({name.partition("/")[0].partition(".")[0] for name in archives.under(INSTALLED, files)} - {""})


def require_sound(recipe: Recipe, files: Tree) -> None:
    """A snapshot may be anyone's, and these are what `gather` would have seen to."""
    about(files)
    named = (name for extension in recipe.extensions for name in extension.named_files)
    if absent := [name for name in named if name not in files or name.startswith(f"{FOLDER}/")]:
        raise InvalidInput(f"The library names the source {absent[0]!r}, and does not hold it.")
    tops = (name.partition("/")[0] for name in archives.under(INSTALLED, files))
    strays = [name for name in tops if name.endswith((".dist-info", ".egg-info", ".data"))]
    strays += [x for x in archives.under(DATA, files) if not x.startswith(_OUTSIDE_SITE_PACKAGES) or "-packages/" in x]
    if strays:
        raise InvalidInput(f"The library would install {strays[0]!r}, which is another package's place.")
    if recipe.packages or recipe.modules or recipe.license_files or recipe.suite not in (None, SUITE):
        raise InvalidInput(f"A library's Python, licences and suite lie in {FOLDER}/, and its recipe names no others.")
