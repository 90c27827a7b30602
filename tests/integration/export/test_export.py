"""What `opforge export` does to its folder. tests/e2e/test_export_site.py installs from one."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from typer.testing import CliRunner

from exporting import Killed, as_first_written, assert_whole, contents, listed, mentions, opened, versions
from opforge.base.errors import InvalidInput, Unavailable, Unreachable
from opforge.base.progress import Progress
from opforge.cli.app import app
from opforge.export import folder as folder_module
from opforge.export import manifest, run, sources
from opforge.export.choice import Asked
from opforge.store import wheels
from support import CATALOG, report, sha256


def test_the_indexes_and_the_evidence_are_the_servers(lab, api, out):
    made = [lab.build(target) for target in ("cpu", "sm_86", "sm_90")] + [lab.build("sm_86", summary="again")]
    lab.verify(made[1], "sm_86")
    lab.database.write(wheels.yank, made[2].sha256, 'too "slow" <b>à</b>')
    assert len(lab.export().added) == 4
    assert listed(out, "candidate", "sm_86") == ["1.0+sm86", "1.0+sm86.2"]
    assert (listed(out, "verified", "sm_86"), listed(out, "verified", "sm_90")) == (["1.0+sm86"], [])
    server, pages = api(), list(out.glob("simple/**/index.html"))
    assert len(pages) == 11
    for page in pages:
        assert page.read_bytes() == server.get(f"/{page.parent.relative_to(out)}/").content
    for wheel in made:
        served = server.get(f"/v1/wheels/{wheel.sha256}").json()
        served["evidence"] = [each | {"by": "the publisher"} for each in served["evidence"]]
        assert json.loads((out / f"wheels/{wheel.sha256}.json").read_text()) == served


def test_the_evidence_names_no_machine_person_token_or_path(lab, out):
    wheel = lab.build("sm_86")
    broken = report(wheel, "sm_86", problem="ImportError: /home/ana/env/x.so", failures=["/home/ana/t.py:3"])
    lab.database.write(wheels.add_parity, broken, by="ana", handed_in=True)
    lab.database.write(wheels.add_parity, report(wheel, "sm_86"), by="node-7.clinic.example")
    lab.withdraw(wheel), lab.reinstate(wheel)
    lab.command("--package", "tiny")
    assert [text for text in ('"ana"', "/home/ana", "node-7", "an admin") if mentions(out, text)] == []
    verdicts = [each.report.verdict for each in opened(out).detail(wheel).evidence]
    assert verdicts == ["passed", "inconclusive", "passed"]


def test_exporting_again_adds_and_removes_and_otherwise_touches_nothing(lab, out, tmp_path):
    cpu, bad = lab.build("cpu"), lab.build("sm_86")
    lab.export()
    times = {path: path.stat().st_mtime_ns for path in out.rglob("[!.]*")}
    changes = lab.export()
    assert (changes.added, changes.removed) == ([], [])
    assert times == {path: path.stat().st_mtime_ns for path in out.rglob("[!.]*")}

    new = lab.build("sm_90")
    lab.withdraw(bad)
    changes = lab.export()
    assert (versions(changes.added), [w.withdrawn for w in changes.removed]) == (["1.0+sm90"], ["wrong on an A10"])
    assert [path for path in out.rglob("*") if bad.sha256 in path.name or path.name == "sm_86"] == []
    assert "wrong on an A10" in (out / "index.html").read_text()
    assert (out / manifest.wheel_path(cpu)).stat().st_mtime_ns == times[out / manifest.wheel_path(cpu)]

    lab.verify(new, "sm_90")
    lab.export()
    assert listed(out, "verified", "sm_90") == ["1.0+sm90"]
    lab.export(opened(out), tmp_path / "mirror")
    assert versions(opened(tmp_path / "mirror").wheels()) == ["1.0+cpu", "1.0+sm90"]
    lab.reinstate(bad)
    assert versions(lab.export().added) == ["1.0+sm86"]
    lab.withdraw(cpu), lab.withdraw(new), lab.withdraw(bad)
    assert lab.export().held == []
    assert lab.export(opened(out), tmp_path / "mirror").held == []
    assert sorted(path.name for path in out.glob("[!.]*")) == ["index.html", manifest.NAME, "static"]


def test_a_second_home_adds_to_an_export_and_takes_nothing_from_it(lab, other, out):
    only, shared, bad = (lab.build(target) for target in ("cpu", "sm_86", "sm_90"))
    lab.verify(shared, "sm_86")
    lab.export()
    lab.withdraw(bad)
    lab.export()
    assert [other.build(target).sha256 for target in ("sm_86", "sm_90")] == [shared.sha256, bad.sha256]
    other.build("sm_52")
    clash = other.build("cpu", summary="other sources")
    assert clash.filename == only.filename

    changes = other.export()
    assert versions(changes.held) == ["1.0+cpu", "1.0+sm52", "1.0+sm86"]
    assert listed(out, "verified", "sm_86") == ["1.0+sm86"]
    assert not (out / manifest.wheel_path(clash)).exists()
    assert ["published bytes never change" in problem for problem in changes.problems] == [True]
    other.withdraw(shared)
    assert versions(other.export().removed) == ["1.0+sm86"]
    assert versions(lab.export().held) == ["1.0+cpu", "1.0+sm52"]


def test_a_withdrawal_holds_until_the_source_has_reinstated_the_wheel(lab, out, tmp_path):
    bad, _ = lab.build("sm_86"), lab.build("cpu")
    lab.export(out=tmp_path / "old mirror")
    lab.export()
    lab.withdraw(bad)
    lab.export()
    changes = lab.export(opened(tmp_path / "old mirror"))
    assert versions(changes.held) == ["1.0+cpu"]
    assert ["stays withdrawn" in note for note in changes.notes] == [True]
    lab.database.write(wheels.reinstate, bad.sha256, "that card was failing", "an admin")
    assert versions(lab.export().added) == ["1.0+sm86"]


@pytest.mark.parametrize("first_format", [False, True])
def test_a_wheel_that_was_withdrawn_and_reinstated_twice_ends_reinstated(lab, out, first_format):
    wheel = lab.build("cpu")
    lab.command("--package", "tiny")
    lab.withdraw(wheel, "too slow")
    lab.command()
    if first_format:
        as_first_written(out)
    lab.withdraw(wheel, "and too large"), lab.reinstate(wheel)
    lab.withdraw(wheel, "a wrong licence"), lab.reinstate(wheel)
    assert "Added tiny-1.0+cpu" in lab.command()


def test_an_earlier_reinstatement_does_not_undo_a_later_withdrawal(lab, other, out, tmp_path):
    wheel, _ = lab.build("cpu"), other.build("cpu")
    lab.export(), lab.withdraw(wheel), lab.export()
    behind = shutil.copytree(out, tmp_path / "withdrawn once")
    lab.reinstate(wheel), lab.export(out=tmp_path / "reinstated once")
    lab.withdraw(wheel), lab.export()
    other.withdraw(wheel), other.reinstate(wheel)
    assert [lab.export(opened(each)).held for each in (behind, tmp_path / "reinstated once")] == [[], []]
    assert other.export().held == []


@pytest.mark.parametrize("words", [["export", "site"], ["token", "revoke", "ci"]])
def test_a_mistyped_home_gets_no_database(tmp_path, monkeypatch, words):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InvalidInput, match="There is no database in"):
        CliRunner().invoke(app, words, env={"OPFORGE_HOME": "hoem"}, catch_exceptions=False)
    listed = CliRunner().invoke(app, ["token", "list"], env={"OPFORGE_HOME": "hoem"})
    assert (listed.exit_code, "There is no database in" in listed.stderr) == (0, True)
    assert not list(tmp_path.iterdir())


def test_files_that_are_not_its_own_stay(lab, out):
    wheel = lab.build("sm_86")
    out.mkdir()
    for name in ("index.html", "files"):
        (out / name).write_text("my paper")
        with pytest.raises(InvalidInput, match=f"{name} is not from an export"):
            lab.export()
        assert {name: data for name, data in contents(out).items() if data} == {name: b"my paper"}
        (out / name).unlink()

    lab.export()
    theirs = ["CNAME", f"files/{wheel.sha256}/notes.txt", "simple/candidate/sm_86/tiny/old.whl", "static/logo.png"]
    theirs += [f"wheels/{wheel.sha256}.html"]  # ours, until it was edited
    for name in theirs:
        (out / name).write_text("<html>mine</html>")
    with pytest.raises(InvalidInput, match="has changed since opforge wrote it"):
        lab.export()
    lab.withdraw(wheel)
    lab.export()
    assert [(out / name).read_text() for name in theirs] == ["<html>mine</html>"] * 5
    assert not (out / manifest.wheel_path(wheel)).exists()


def test_damaged_bytes_are_never_copied_and_the_rest_is_exported(lab, other, out):
    good, damaged, lost = (lab.build(target) for target in ("cpu", "sm_86", "sm_90"))
    stored = lab.files.path(damaged.sha256)
    stored.write_bytes(stored.read_bytes()[:-1] + b"!")
    lab.files.path(lost.sha256).unlink()
    changes = lab.export()
    assert [problem.split()[0] for problem in changes.problems] == [damaged.filename, lost.filename]
    assert [path.name for path in (out / "files").iterdir()] == [good.sha256]

    copy = out / manifest.wheel_path(good)
    for path in (copy, Path(f"{copy}.metadata")):
        path.write_bytes(b"rot")
    with pytest.raises(Unavailable, match="does not have the SHA-256"):
        opened(out).download(good)
    assert lab.export(opened(out), out.with_name("mirror")).held == []
    assert versions(lab.export().held) == ["1.0+cpu"]  # mended from the home

    (out / manifest.evidence_path(good)).unlink()
    with pytest.raises(InvalidInput, match="export from the home that built the wheel"):
        other.export()
    assert sha256(copy) == good.sha256
    copy.unlink()
    assert "its only copy is missing" in other.export().problems[0]
    assert good.sha256 not in [wheel.sha256 for wheel in opened(out).wheels()]


def test_the_site_says_that_its_newest_wheel_is_damaged_until_it_is_mended(lab, other, out, tmp_path):
    lab.build("cpu", summary="with a bug"), lab.build("sm_86")
    newest = lab.build("cpu")
    whole = lab.files.get(newest.sha256)
    lab.files.path(newest.sha256).write_bytes(whole[:-1])
    lab.command("--package", "tiny", status=1)
    other.export(), lab.export(opened(out), tmp_path / "mirror")
    for folder in (out, tmp_path / "mirror"):
        assert 'data-yanked="1.0+cpu.2 is newer' in (folder / "simple/verified/cpu/tiny/index.html").read_text()
        assert "yanked" not in (folder / "simple/candidate/sm_86/tiny/index.html").read_text()
        table = (folder / "index.html").read_text().partition("<h2>")[0]
        assert "1.0+cpu.2</code> cannot be installed" in table and "==1.0+cpu" not in table
    lab.files.put(whole)
    assert "Added tiny-1.0+cpu.2" in lab.command()
    assert not mentions(out, "data-yanked") and not mentions(out, "cannot be installed")


def test_a_source_that_goes_away_leaves_the_site_as_it_was(lab, out, monkeypatch):
    lab.build("cpu", summary="the first"), lab.export()
    lab.build("cpu")
    source = sources.FromHome(lab.settings)

    def download(wheel):
        raise Unreachable("The server does not answer.")

    monkeypatch.setattr(source, "download", download)
    with pytest.raises(Unreachable):
        lab.export(source)
    assert versions(opened(out).wheels()) == ["1.0+cpu"]


def test_an_export_keeps_a_wheel_that_its_home_has_lost(lab, out):
    wheel = lab.build("cpu")
    lab.export()
    lab.files.path(wheel.sha256).unlink()
    assert "opforge check --repair" in lab.export(out=out.with_name("second")).problems[0]
    changes = lab.export()
    assert (changes.problems, [each.damaged for each in opened(out).wheels()]) == ([], [None])
    assert f"--repair --from {out}" in changes.notes[0]


def test_an_export_whose_lock_has_passed_on_writes_no_more(lab, out, monkeypatch):
    lab.build("cpu")
    source, before = sources.FromHome(lab.settings), {}

    def download(wheel):  # as after a long pause
        next(out.glob(".*.lease")).unlink()
        before.update(contents(out))
        return lab.files.get(wheel.sha256)

    monkeypatch.setattr(source, "download", download)
    with pytest.raises(Unavailable, match="another took its work over"):
        lab.export(source)
    assert contents(out) == before


def test_wherever_it_is_stopped_the_site_is_whole_and_the_next_export_finishes(lab, out, tmp_path, monkeypatch):
    bad = lab.build("sm_86")
    lab.export()
    lab.build("cpu"), lab.withdraw(bad)
    before, source, left = shutil.copytree(out, tmp_path / "before"), sources.FromHome(lab.settings), None
    lab.export()
    expected = contents(out)

    def mortal(change):
        def changed(path, *arguments, **options):
            nonlocal left
            if left is not None and not path.name.startswith(".") and (left := left - 1) < 0:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.with_name(f".{'0' * 32}.partial").write_text("<html>half")
                raise Killed
            return change(path, *arguments, **options)

        return changed

    monkeypatch.setattr(folder_module, "write_atomically", mortal(folder_module.write_atomically))
    monkeypatch.setattr(Path, "unlink", mortal(Path.unlink))
    for steps in range(100):
        shutil.rmtree(out), shutil.copytree(before, out)
        left = steps
        try:
            lab.export(source)
            break
        except Killed:
            left = None
        assert_whole(out)
        lab.export(source)
        assert contents(out) == expected, steps
    assert 15 < steps < 99


def test_exports_at_the_same_time_lose_nothing(lab, other, out):
    lab.build("sm_86"), other.build("sm_90")

    def export(each):
        return run.export(
            sources.FromHome(each.settings), out, CATALOG.targets, Progress(each.settings), Asked(["tiny"])
        )

    with ThreadPoolExecutor() as pool:
        list(pool.map(export, [lab, other] * 2))
    assert_whole(out)
    assert versions(opened(out).wheels()) == ["1.0+sm86", "1.0+sm90"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format": 1', '"format": 2', "newer opforge"),
        ('"wheels": [', '"wheels": ', "is damaged"),
        ('"index.html"', '"../home/opforge.sqlite"', "is damaged"),
        ('"index.html"', '"files/../CNAME"', "is damaged"),
        ('"filename": "', '"filename": "../../', "cannot have given it"),
    ],
)
def test_a_manifest_that_cannot_be_trusted_changes_nothing(lab, out, old, new, message):
    lab.build("cpu")
    lab.export()
    (out / manifest.NAME).write_text((out / manifest.NAME).read_text().replace(old, new))
    before = contents(out)
    for use in (lab.export, lambda: opened(out)):
        with pytest.raises(InvalidInput, match=message):
            use()
    assert contents(out) == before


def test_a_name_from_the_source_never_leads_out_of_the_folder(lab, out, monkeypatch):
    wheel, source = lab.build("cpu"), sources.FromHome(lab.settings)
    detail = source.detail(wheel).model_copy(update={"filename": "../../../outside.whl"})
    monkeypatch.setattr(source, "detail", lambda wheel: detail)
    with pytest.raises(InvalidInput, match="cannot have given it"):
        lab.export(source)
    assert (contents(out), list(out.parent.glob("*.whl"))) == ({}, [])


def test_a_folder_is_found_as_people_name_it(lab, tmp_path, monkeypatch):
    lab.build("cpu")
    lab.export(out=(folder := tmp_path / "my wheels"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    for text in ("my wheels", " ./my wheels/ ", "~/my wheels", folder.as_uri(), f"{folder.as_uri()}/index.html"):
        assert opened(text).url == folder.as_uri()
    with pytest.raises(InvalidInput, match=r"has no opforge-export.json"):
        opened(tmp_path)
