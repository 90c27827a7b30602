"""A revival from end to end. It works from one snapshot, and changes nothing until all that can be built has been."""

import shlex
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from opforge.base.settings import PACKAGE
from opforge.catalog.load import Catalog
from opforge.catalog.sources import CYTHON, RECIPE_FILE
from opforge.mend.opening import is_added
from opforge.project.age.estimate import age_of
from opforge.project.age.kept import AGE_FILE
from opforge.project.revived import RECORD, Builder, earlier_record, stale_libraries
from opforge.revive import journal, last_run, writing
from opforge.revive.assessment import assess
from opforge.revive.building import Result, Reviver
from opforge.revive.environment.lock import LOCK_FILE
from opforge.revive.journal import State
from opforge.revive.moves import current_journal
from opforge.revive.outcome import Outcome, outcome
from opforge.revive.proposal import Proposal, Wanted, propose
from opforge.revive.python import UserPython, link_names
from opforge.revive.report import Revival
from opforge.revive.request import Request, Tools
from opforge.tree.snapshot import Kind, Snapshot, kind_of, take_snapshot

_ROUNDS = 3


@dataclass(frozen=True)
class _Built:
    proposal: Proposal
    results: list[Result]
    failures: dict[str, str]
    wheels: list[str]


def revive(request: Request, tools: Tools) -> Revival:
    """The caller holds the checkout's lock."""
    root, user = request.root, UserPython(request.python)
    user.refuse_if_too_old(for_portable=request.abi != "classic")
    snapshot = take_snapshot(root)
    report = last_run.report_if_unchanged(snapshot, _given(request, tools, user))
    is_as_given = not request.written_for or age_of(snapshot, request.written_for) == age_of(snapshot)
    if report and is_as_given and not stale_libraries(earlier_record(root), snapshot):
        tools.say("Nothing has changed since the last run.")
        return report
    built = _build(snapshot, request, tools, user)
    for _ in range(_ROUNDS - 1):
        if not (edited := _edited(snapshot, snapshot := take_snapshot(root))):
            break
        tools.say(f"{edited[0]!r} has changed meanwhile, so the checkout is read again.")
        built = _build(snapshot, request, tools, user)
    return _place(built, request, tools, user)


def _build(snapshot: Snapshot, request: Request, tools: Tools, user: UserPython) -> _Built:
    wanted = Wanted(request.targets[0], request.abi or "portable", request.variables, request.written_for)
    wheels: list[str] = []
    proposal = propose(snapshot, current_journal(request.root), tools.catalog, wanted, tools.follow)
    results, failures = _results(proposal, request, tools, user, wheels), proposal.failures
    for target in request.targets[1:]:
        other = proposal.for_target(target, wanted.abi, tools.follow)
        errors = other.failures | {x.extension.name: x.error for x in _results(other, request, tools, user, wheels)}
        failures |= {f"{what} for {target}": why for what, why in errors.items() if why and what not in failures}
    return _Built(proposal, results, failures, wheels if request.out else [])


def _results(proposal: Proposal, request: Request, tools: Tools, user: UserPython, wheels: list[str]) -> list[Result]:
    if not (recipe := proposal.recipe):
        return []
    if request.abi:
        extensions = [x if x.abi == "stable" else x.model_copy(update={"abi": request.abi}) for x in recipe.extensions]
        recipe = recipe.model_copy(update={"extensions": tuple(extensions)})
    snapshot, written = proposal.snapshot.changed(proposal.python_changes), proposal.draft.written
    builder = Reviver(tools.catalog, recipe, snapshot, user, tools.build, not request.abi, written, wheels)
    return builder.results(proposal.job.target)


def _place(built: _Built, request: Request, tools: Tools, user: UserPython) -> Revival:
    root, proposal, record = request.root, built.proposal, earlier_record(request.root)
    notes, planned = [], None
    if any(result.library for result in built.results) or not (built.results or built.failures):
        planned = outcome(proposal, built.results, record, _taken_names(tools.catalog, user))
        withheld = journal.apply(proposal.snapshot, current_journal(root), planned.changes)
        notes += [f"{name} changed while revive ran, and was left as it is. Run revive again." for name in withheld]
        sites = sorted({*record.sites, str(user.site)})
        record = planned.record.model_copy(update={"sites": sites, "builder": _builder(request)})
        writing.open_state_folder(root)
        writing.save(root, RECORD, record)
        notes += link_names(user, root, record)
    now, given = take_snapshot(root), _given(request, tools, user)
    results = [*(planned.changes if planned else ()), *built.wheels, *proposal.followed.data]
    asked = sorted(proposal.followed.asked)
    fingerprint = last_run.fingerprint(now, given, results, asked)
    has_new_data = proposal.followed.data_has_changed(root, proposal.draft.written)
    is_in_place = planned and _is_in_place(planned, now) and not has_new_data
    seen = assess(now, proposal, built.results, record, request.targets[0], user, request.scripts)
    report = Revival(
        **vars(replace(seen, failures=built.failures | seen.failures)),
        root=str(root),
        target=request.targets[0].name,
        python=str(request.python),
        written_for=proposal.job.age,
        mended=_mended(now),
        notes=[*notes, *_to_commit(now), *_notes(proposal, built.results)],
        wheels=built.wheels,
    )
    if is_in_place and report.status != "failed":  # a failure is tried again, as its cause may lie outside the checkout
        last = last_run.LastRun(report=report, results=results, asked=asked, fingerprint=fingerprint)
        writing.save(root, last_run.LAST_RUN, last)
    return report


def _builder(request: Request) -> Builder:
    target, abi, settings = request.targets[0].name, request.abi, request.settings
    return Builder(python=sys.executable, package=str(PACKAGE), settings=settings, target=target, abi=abi)


def _is_in_place(planned: Outcome, now: Snapshot) -> bool:
    are_written = all(writing.read(now.root, name) == content for name, content in planned.changes.items())
    return are_written and not _edited(planned.snapshot, now) and not stale_libraries(planned.record, now)


def _given(request: Request, tools: Tools, user: UserPython) -> object:
    """What a revival depends on besides the checkout and opforge."""
    return [request, tools.catalog.toolchains, tools.catalog.torch_builds, user.state(request.root)]


def _edited(before: Snapshot, after: Snapshot) -> list[str]:
    """An open notebook saves itself every few minutes, and no module depends on one."""
    names = sorted((before.files.keys() | after.files.keys()) - before.links)
    return [x for x in names if before.files.get(x) != after.files.get(x) and kind_of(x) is not Kind.NOTEBOOK]


def _mended(now: Snapshot) -> list[str]:
    entries = journal.read_journal(now.root).entries
    originals = {entry.path: entry.before for entry in entries if entry.before.sha256 and entry.path in now.files}
    return sorted(
        x for x, old in originals.items() if x.endswith((".py", ".ipynb", *CYTHON)) and State.of(now.files[x]) != old
    )


def _to_commit(now: Snapshot) -> Iterator[str]:
    """`git commit -a` would leave them behind, and a clone would then fail to import."""
    folders = {name.rpartition("/")[0] for name in now.files if is_added(name)}
    if added := sorted(name for name in now.files if name.rpartition("/")[0] in folders or name == AGE_FILE):
        added += [LOCK_FILE] if (now.root / LOCK_FILE).exists() else []
        yield f"The mended code comes with new files. When you commit it: git add {shlex.join(added)}"


def _taken_names(catalog: Catalog, user: UserPython) -> set[str]:
    ours = [package for recipe, _ in catalog.recipes.values() for package in recipe.packages]
    return {Path(path).name for path in (*ours, *user.installed())}


def _notes(proposal: Proposal, results: list[Result]) -> Iterator[str]:
    if proposal.is_users:
        yield f"{RECIPE_FILE} is yours, and was kept, whatever the build scripts say. Delete it to get theirs."
    yield from proposal.draft.notes
    for drafted in () if proposal.is_users else proposal.draft.extensions:
        yield from (f"{drafted.extension.name}: {warning}" for warning in drafted.warnings)
    tried = {result.extension.name for result in results}
    if left := [x.name for x in (proposal.recipe.extensions if proposal.recipe else ()) if x.name not in tried]:
        yield f"These need a GPU, and were not built: {', '.join(left)}. Name one, as in --target sm_86."
    for name, reason in proposal.snapshot.unread:
        yield f"{name} was passed over: {reason}."
