"""An export publishes only what its user chose, and nothing private."""

import re
from contextlib import closing
from dataclasses import replace

import pytest

from browsing import Forge
from exporting import PATIENT, Killed, as_first_written, contents, mentions, opened, versions
from opforge.base.errors import InvalidInput
from opforge.base.settings import Settings
from opforge.export import folder as folder_module
from opforge.export import sources
from opforge.store import wheels
from support import TOKEN, new_wheel, tiny_plan


def test_the_channel_and_the_packages_are_remembered(lab, out):
    lab.build("sm_86"), lab.build("sm_86", name="unpublished")
    with pytest.raises(InvalidInput, match=r"no wheel to export. Left out: 2 not verified"):
        lab.export(channel="verified", all_packages=True)
    with pytest.raises(InvalidInput, match=r"Unknown package 'tinny'. Did you mean 'tiny'"):
        lab.export(packages=["tinny"])
    lab.build("cpu")
    for options in ({"channel": "verified", "packages": ["tiny"]}, {"packages": []}):
        changes = lab.export(**options)
        assert versions(changes.held) == ["1.0+cpu"]
        assert "unpublished" in changes.notes[0]
        assert not any(b"unpublished" in data for data in contents(out).values())
    assert len(lab.export(channel="candidate").held) == 2
    assert len(lab.export(packages=["unpublished"]).held) == 3
    assert len(lab.export(channel="verified").removed) == 2


def test_a_first_export_must_be_told_what_to_publish(lab, out):
    lab.build("cpu"), lab.build("cpu", name="unpublished")
    for options in ([], ["--channel", "verified"], ["--package", " "]):
        with pytest.raises(InvalidInput, match=r"--package NAME, or --all. There is tiny, unpublished"):
            lab.command(*options)
        assert not any(contents(out).values())
    assert "2 wheels of tiny, unpublished" in lab.command("--all")
    lab.build("cpu", name="later")
    assert "Added later-1.0+cpu" in lab.command()
    lab.build("cpu", name="last")
    for options in (["--package", "tiny"], []):  # which ends --all
        assert "Left out: last." in lab.command(*options)


@pytest.mark.parametrize("writes", range(6))
def test_an_interrupted_first_export_is_never_finished_with_more(lab, out, monkeypatch, writes):
    lab.build("cpu"), lab.build("sm_86"), lab.build("cpu", name="unpublished")
    write, left = folder_module.write_atomically, iter(range(writes))

    def mortal(path, data):
        if next(left, None) is None:
            raise Killed
        write(path, data)

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(folder_module, "write_atomically", mortal)
        lab.command("--package", "tiny", "--channel", "verified")
    if writes < 2:
        with pytest.raises(InvalidInput, match="say what goes into it"):
            lab.command()
    else:
        assert "has 1 wheel of tiny" in lab.command()
    assert not mentions(out, "unpublished")


def test_a_folder_that_records_no_choice_goes_on_with_the_packages_that_it_has(lab, out):
    lab.build("cpu")
    lab.command("--package", "tiny")
    as_first_written(out, packages=[])
    lab.build("sm_86"), lab.build("cpu", name="unpublished")
    assert "has 2 wheels of tiny," in lab.command()
    assert not mentions(out, "unpublished")


def test_all_takes_no_private_wheel_from_a_home_or_from_a_server(lab, out, tmp_path):
    lab.build("cpu")
    for name in ("tiny", "unannounced"):
        new = new_wheel(lab.files, replace(tiny_plan("sm_86", name=name), private=True, uploader="ana"))
        lab.database.write(wheels.publish, replace(new, private_to="ana"), [], "the tests")
    assert "unannounced" not in lab.command("--all")
    with closing(Forge(lab.settings.home, token=TOKEN)) as forge:
        as_admin = sources.connect(Settings(server=forge.url, token=TOKEN))
        lab.export(as_admin, tmp_path / "from the server", all_packages=True, packages=[])
    for folder in (out, tmp_path / "from the server"):
        assert (versions(opened(folder).wheels()), mentions(folder, "unannounced")) == (["1.0+cpu"], False)


def test_a_recording_is_published_only_for_the_packages_of_which_its_owner_says_so(lab, out, tmp_path):
    lab.build("sm_90"), lab.build("cpu"), lab.build_recorded("cpu")
    said = lab.command("--package", "tiny", status=1)
    assert re.search(r"tiny-1.0\+cpu.2-\S+ is left out: it holds a recording .* --with-recordings", said)
    assert (versions(opened(out).wheels()), mentions(out, PATIENT)) == (["1.0+sm90"], False)  # nor the older code

    lab.command("--all", "--with-recordings")
    lab.build_recorded("sm_86")
    assert "Added tiny-1.0+sm86" in lab.command()
    lab.build_recorded("cpu", name="later")
    lab.command(status=1)
    assert not mentions(out, "later-1.0")
    assert len(lab.export(opened(out), tmp_path / "mirror").problems) == 3
    assert not mentions(tmp_path / "mirror", PATIENT)

    assert "Removed tiny-1.0+cpu.2" in lab.command("--without-recordings")
    lab.command()
    assert (versions(opened(out).wheels()), mentions(out, PATIENT)) == (["1.0+cpu", "1.0+sm90"], False)


def test_a_recording_that_is_public_already_is_named_and_no_other_joins_it(lab, out):
    lab.build_recorded("cpu")
    lab.command("--package", "tiny", "--with-recordings")
    as_first_written(out)
    assert "is here already, with a recording of your data" in lab.command()
    lab.build_recorded("sm_86")
    lab.command(status=1)
    assert versions(opened(out).wheels()) == ["1.0+cpu"]
