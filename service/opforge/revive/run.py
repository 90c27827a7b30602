"""A revival from end to end. Nothing in the checkout changes until all that can be built has been."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from opforge import archives
from opforge.catalog.descriptors import Abi
from opforge.catalog.load import Catalog
from opforge.catalog.recipes import Recipe
from opforge.catalog.sources import CYTHON, RECIPE_FILE
from opforge.catalog.targets import Target
from opforge.errors import InvalidInput
from opforge.revive import journal, loads, placement
from opforge.revive.assessment import assess
from opforge.revive.building import Result, Reviver, RunPlan
from opforge.revive.checkout import SCRIPTS
from opforge.revive.proposal import Discover, Proposal, propose
from opforge.revive.python import UserPython, link
from opforge.revive.record import Load, Record, Revival, read_record


@dataclass(frozen=True)
class Request:
    root: Path
    python: Path
    targets: list[Target]
    """The first one's libraries go into the checkout."""
    abi: Abi | None


def revive(request: Request, catalog: Catalog, discover: Discover, build: RunPlan, wheels: list[str]) -> Record:
    """`wheels` fills as `build` is called."""
    root, user = request.root, UserPython(request.python)
    proposal = propose(root, catalog, request.abi or "portable", discover)
    results: list[Result] = []
    failures = {} if proposal.is_users else dict(proposal.draft.failures)
    record = Record()
    if proposal.recipe:
        refuse_if_nothing_suits(proposal.recipe, request.targets[0])
        recipe = proposal.recipe
        if request.abi and proposal.is_users:
            extensions = [
                x if x.abi == "stable" else x.model_copy(update={"abi": request.abi}) for x in recipe.extensions
            ]
            recipe = recipe.model_copy(update={"extensions": tuple(extensions)})
        builder = Reviver(catalog, recipe, root / RECIPE_FILE, proposal.mended, user, build, not request.abi)
        results = builder.results(request.targets[0])
        for target in request.targets[1:]:
            failures |= {f"{x.extension.name} for {target}": x.error for x in builder.results(target) if x.error}
        record = _record(proposal, builder, [result for result in results if result.library])
    changes: dict[str, journal.Content] = {}
    if record.libraries or not (results or failures):
        changes = _changes(proposal, results)
        record = record.model_copy(update={"sites": sorted({*read_record(root).sites, str(user.site)})})
        journal.apply(root, changes)
        record.write(root)
    notes = [*_link(user, root, record), *_notes(proposal, results)]
    report = Revival(
        **vars(assess(proposal, results, record, request.targets[0], user)),
        root=str(root),
        target=request.targets[0].name,
        python=str(request.python),
        failures=failures,
        mended=sorted({name for name in journal.changed(root) if name.endswith((".py", *CYTHON))}),
        notes=notes,
        wheels=wheels,
    )
    files = [*proposal.checkout.files, *changes]
    watched = [
        *sorted({*files, *(posixpath.dirname(name) or "." for name in files)} - {journal.FOLDER}),
        str(user.site),
        *wheels,
    ]
    return record.model_copy(update={"report": report, "watched": watched})


def refuse_if_nothing_suits(recipe: Recipe, target: Target) -> None:
    if target.backend == "cpu" and all(extension.backend == "gpu" for extension in recipe.extensions):
        raise InvalidInput(
            "This repository's extensions are for GPUs alone, and the target is cpu. "
            "Name the card that they are to run on, as in --target sm_86. `opforge targets` lists them."
        )


def _changes(proposal: Proposal, results: list[Result]) -> dict[str, journal.Content]:
    changes: dict[str, journal.Content] = {**proposal.python_changes, **proposal.discovery.written}
    if proposal.recipe and not proposal.is_users:
        as_built = {result.extension.name: result for result in results}
        for drafted in proposal.draft.extensions:
            if (result := as_built.get(drafted.extension.name)) and result.lacked and result.library:
                drafted.extension = result.extension
                drafted.notes.append(result.lacked.splitlines()[0].partition(" Set abi")[0])
        changes[RECIPE_FILE] = proposal.recipe_text.encode()
    if proposal.draft.loads:
        changes[loads.LOADER] = (SCRIPTS / "load.py").read_bytes()
    for result in (result for result in results if result.library):
        changes |= placement.placed(proposal.checkout, result)
    return changes


def _record(proposal: Proposal, builder: Reviver, built: list[Result]) -> Record:
    paths = {result.extension.name: placement.library_path(result) for result in built}
    files = {result.extension.name: builder.sources([result.extension]) for result in built}
    done = {str(paths[x.extension.name].with_name(name)) for x in built for name in x.python_files}
    for sources in files.values():
        extension = sources.recipe.extensions[0]
        done |= {*extension.sources, *extension.gpu_sources, *extension.ffi_headers, *extension.gpu_ffi_headers}
    unfinished = {each.script for each in proposal.draft.extensions if each.extension.name not in paths}
    done |= {path for path, script in proposal.discovery.scripts.items() if not script.gpu.error} - unfinished
    answered = [(call.name, each.extension.name) for call, each in proposal.draft.loads if each.extension.name in paths]
    return Record(
        built=sorted(done),
        libraries={result.extension.module: [str(paths[result.extension.name])] for result in built},
        exports=placement.exports(proposal.checkout, proposal.discovery, built),
        loads=[
            Load(
                name=call,
                library=str(paths[name]),
                reads={p: archives.sha256(d) for p, d in files[name].native.items()},
            )
            for call, name in dict.fromkeys(answered)
        ],
    )


def _link(user: UserPython, root: Path, record: Record) -> Iterator[str]:
    if not (record.exports and record.libraries):
        return
    elsewhere = "From outside the checkout's root, its packages import only with that folder in PYTHONPATH."
    if not user.has_torch:  # this is not where the repository will run
        yield elsewhere
        return
    try:
        link(user.site, root, record.exports)
    except OSError as error:
        yield f"{user.site} cannot be written ({error.strerror}). {elsewhere}"


def _notes(proposal: Proposal, results: list[Result]) -> Iterator[str]:
    if proposal.is_users:
        yield f"{RECIPE_FILE} is yours, and was kept. Delete it to have it written anew."
    for path, script in proposal.discovery.scripts.items():
        if script.gpu.error and path not in proposal.draft.failures:
            yield f"{path} stopped early, so it may have further extensions or packages: {script.gpu.error}"
    tried = {result.extension.name for result in results}
    if left := [x.name for x in (proposal.recipe.extensions if proposal.recipe else ()) if x.name not in tried]:
        yield f"These need a GPU, and were not built: {', '.join(left)}. Name one, as in --target sm_86."
    for name, data in proposal.checkout.python.items():
        if b"cpp_extension" in data and re.search(rb"\bload_inline\s*\(", data):
            yield f"{name} calls load_inline, which still needs a compiler."
