"""From a library's source to the snapshot that the pipeline builds: follow, mend, and add its tests."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.utils import canonicalize_name

from opforge.base import archives
from opforge.base.archives import Tree
from opforge.base.errors import InvalidInput
from opforge.base.words import counted
from opforge.catalog import libraries
from opforge.catalog.descriptors import validate
from opforge.catalog.recipes import Recipe
from opforge.catalog.sources import Sources, read_archive
from opforge.catalog.targets import Target
from opforge.library import metadata, suites
from opforge.library.fetching import Fetched
from opforge.library.mending import mended, mended_cython
from opforge.library.packing import pack
from opforge.library.suites import Suite
from opforge.model.libraries import SWITCH, LibraryInfo
from opforge.model.terms import Abi
from opforge.pipeline.cache import Cache
from opforge.project.build.following import Follow
from opforge.tree.own_code import own_code

_NOTES = 40


@dataclass(frozen=True)
class Wanted:
    variables: dict[str, str] = field(default_factory=dict)
    """For its build scripts."""
    abi: Abi = "portable"
    suite: Suite = field(default_factory=Suite)
    suite_with: tuple[str, ...] = ()
    """What its tests need beyond what it declares."""
    left_out: dict[str, str] = field(default_factory=dict)


def prepare(fetched: Fetched, wanted: Wanted, target: Target, follow: Follow, cache: Cache) -> Sources:
    """It is kept, also because a build may write the time into a file, and would then never give the same wheel."""
    suites.require_known(wanted.left_out, wanted.suite)
    if wanted.suite_with and not wanted.suite.tests:
        raise InvalidInput("--suite-with adds a package for the suite, and there is none. Name it with --suite.")
    trees = [archives.tree_digest(each) for each in (fetched.files, wanted.suite.files)]
    given = [replace(fetched, files={}), replace(wanted, suite=Suite(tests=wanted.suite.tests))]
    key = archives.sha256(ascii([own_code(), trees, given, target.backend, target.architectures]).encode())
    if kept := cache.kept("snapshots", key):
        return read_archive(kept)
    sources = _prepared(fetched, wanted, target, follow)
    cache.keep("snapshots", key, sources.archive)
    return sources


def _prepared(fetched: Fetched, wanted: Wanted, target: Target, follow: Follow) -> Sources:
    cython = mended_cython(fetched.files, fetched.age)
    packed = pack(replace(fetched, files=fetched.files | cython.files), target, wanted.variables, wanted.abi, follow)
    parts = metadata.take_apart(packed.wheel)
    python, tests = mended(parts.installed, fetched.age, packed.native), mended(wanted.suite.files, fetched.age)
    requirements = [*parts.requirements, *metadata.once_built_in(python.files)]
    keys = {
        "name": parts.name,
        "version": parts.version,
        "dependencies": [str(x) for x in requirements if canonicalize_name(x.name) != "torch"],
        "extensions": packed.extensions,
    }
    if wanted.suite.tests:
        needed = suites.needed_by(wanted.suite, requirements, wanted.suite_with)
        keys |= {"suite": libraries.SUITE, "suite_dependencies": needed}
    recipe = validate(Recipe, keys, Path(fetched.origin.name))
    about = LibraryInfo(
        origin=fetched.origin,
        variables={name: value if SWITCH.fullmatch(value) else "…" for name, value in sorted(wanted.variables.items())},
        tests=wanted.suite.tests,
        left_out=wanted.left_out,
        notes=_in_short([*packed.notes, *cython.blockers, *python.blockers]),
    )
    patches = {"python.patch": python.patch, "cython.patch": cython.patch, "suite.patch": tests.patch}
    dist_info = metadata.with_licences(parts.dist_info, packed.native, fetched.files)
    dist_info |= {f"opforge/{name}": patch for name, patch in patches.items() if patch}
    files: Tree = packed.native | {libraries.ABOUT: about.model_dump_json().encode()}
    files |= archives.inside(libraries.INSTALLED, python.files) | archives.inside(libraries.DIST_INFO, dist_info)
    files |= archives.inside(libraries.DATA, parts.data) | archives.inside(libraries.SUITE, tests.files)
    libraries.require_sound(recipe, archives.checked(files, archives.LIBRARY))
    return Sources(recipe, files)


def _in_short(notes: list[str]) -> list[str]:
    more = [f"And {counted(len(notes) - _NOTES, 'other')}: `opforge doctor` lists them."] if len(notes) > _NOTES else []
    return ["".join(filter(str.isprintable, note))[:500] for note in notes[:_NOTES]] + more
