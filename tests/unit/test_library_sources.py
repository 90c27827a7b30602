"""Finding and reading a library's source, and what is said when that cannot be done."""

import base64
import subprocess
import tarfile
from contextlib import closing

import pytest
from packaging.version import Version

from libraries import PackageIndex, committed, pure_wheel, sdist_of, small_library
from opforge.base import archives
from opforge.base.errors import InvalidInput, TooLarge, Unavailable
from opforge.base.settings import Settings
from opforge.library.fetching import fetch
from opforge.library.index import Index, usual_index
from opforge.library.origins import Archive, Folder, GitUrl, Release, place_of
from support import free_port, written, zipped

RELEASE = Release("box-lib", Version("1.4.0"))
NO_INDEX = Index("file:///nonexistent")


@pytest.fixture
def index(tmp_path):
    with closing(PackageIndex(tmp_path / "index")) as made:
        yield made


@pytest.fixture
def source(tmp_path):
    return small_library(tmp_path / "boxlib")


def member(name, kind=tarfile.REGTYPE, to=""):
    made = tarfile.TarInfo(name)
    made.type, made.linkname = kind, to
    return made


def from_bytes(tmp_path, data, name="box.tar.gz"):
    (tmp_path / name).write_bytes(data)
    return fetch(Archive(tmp_path / name), NO_INDEX)


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ("mmcv-full", None),
        (" Box_Lib == 1.4 ", RELEASE),
        ("box.lib[all]==v1.4.0", RELEASE),
        ("git+https://host/a/b.git", GitUrl("https://host/a/b.git")),
        ("git+ssh://git@host/a/b@release/1.4", GitUrl("ssh://git@host/a/b", "release/1.4")),
        ("box @ git+https://host/b@v1#egg=box&subdirectory=py", GitUrl("https://host/b", "v1", "py")),
    ],
)
def test_what_people_type_is_understood(text, place):
    assert place_of(text) == place


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("box>=1.4", "NAME==VERSION"),
        ("box=1.4", "NAME==VERSION"),
        ("box==1.*", "NAME==VERSION"),
        ("https://me:secret@host/a/b", "git+URL@REV"),
        ("git+ext::sh -c id", "git+URL@REV"),
        ("git+https://host/b@--upload-pack=id", "git+URL@REV"),
        ("git+https://host/b#subdirectory=../..", "git+URL@REV"),
        ("box-1.4-py3-none-any.whl", "no sources"),
        ("gone.tar.gz", "no file"),
        ("/usr@v1", "git+file:///usr@v1"),
    ],
)
def test_what_names_no_source_is_refused(text, advice):
    with pytest.raises(InvalidInput) as error:
        place_of(text)
    assert advice in str(error.value) and "secret" not in str(error.value)


def test_a_folder_with_a_recipe_stays_a_recipe(source):
    assert place_of(str(source)) == Folder(source)
    assert place_of(str(written(source, {"opforge.toml": ""}))) is None


def test_a_release_comes_with_its_hash_and_its_age(index, source):
    index.add("box-lib", "Box_Lib-1.4.0.tar.gz", sdist := sdist_of(source))
    for url in (index.url, index.folder.as_uri()):
        fetched = fetch(RELEASE, Index(url))
        assert (fetched.origin.kind, fetched.origin.digest) == ("index", archives.sha256(sdist))
        assert fetched.files["csrc/area.cpp"] == (source / "csrc/area.cpp").read_bytes()
        assert fetched.age.predates("torch", "1.2")


@pytest.mark.parametrize(
    ("asked", "kind", "words"),
    [
        ("nobody==1", InvalidInput, "has no package 'nobody'"),
        ("box-lib==2.5", InvalidInput, "nearest that it has: 1, 2, 3, 4, 5"),
        ("box-lib==1", InvalidInput, "pure Python"),
        ("box-lib==2", InvalidInput, "only wheels"),
        ("box-lib==3", Unavailable, "does not have the SHA-256"),
        ("box-lib==4", InvalidInput, "gives no SHA-256"),
        ("box-lib==5", Unavailable, "does not answer as it should"),
    ],
)
def test_a_release_that_cannot_be_had_says_why(index, source, asked, kind, words):
    index.add("box-lib", "box_lib-1-py3-none-any.whl", pure_wheel("box_lib", "1", ""))
    index.add("box-lib", "box_lib-2-cp37-cp37m-manylinux1_x86_64.whl", b"")
    index.add("box-lib", "box_lib-3.tar.gz", sdist_of(source), f"sha256={'0' * 64}")
    index.add("box-lib", "box_lib-4.tar.gz", sdist_of(source), "")
    index.add("box-lib", "box_lib-5.tar.gz", b"")
    (index.folder / "box-lib/box_lib-5.tar.gz").unlink()
    with pytest.raises(kind, match=words):
        fetch(place_of(asked), Index(index.url))


def test_credentials_go_to_the_index_alone_and_into_no_message(index, source, tmp_path):
    sdist = sdist_of(source)
    with closing(PackageIndex(tmp_path / "files")) as other:
        other.add("a", "Box_Lib-1.4.0.tar.gz", sdist)
        link = f'<a href="{other.url}/a/Box_Lib-1.4.0.tar.gz#sha256={archives.sha256(sdist)}">Box_Lib-1.4.0.tar.gz</a>'
        written(index.folder, {"box-lib/index.html": link})
        fetch(RELEASE, Index(index.url.replace("://", "://me:s%40cret@")))
    assert [header for _, header in index.asked + other.asked] == [
        f"Basic {base64.b64encode(b'me:s@cret').decode()}",
        None,
    ]
    with pytest.raises(Unavailable) as error:
        fetch(RELEASE, Index(f"http://me:secret@127.0.0.1:{free_port()}"))
    assert "secret" not in str(error.value)


def test_an_index_on_the_web_cannot_have_a_file_of_this_machine_read(index, source, tmp_path):
    (path := tmp_path / "Box_Lib-1.4.0.tar.gz").write_bytes(sdist := sdist_of(source))
    link = f'<a href="{path.as_uri()}#sha256={archives.sha256(sdist)}">{path.name}</a>'
    written(index.folder, {"box-lib/index.html": link})
    with pytest.raises(Unavailable):
        fetch(RELEASE, Index(index.url))


def test_the_usual_index_is_opforges_own_and_else_pips(tmp_path, monkeypatch):
    for name in ("PIP_INDEX_URL", "UV_INDEX_URL", "UV_DEFAULT_INDEX"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "pip.conf").write_bytes(b"\xef\xbb\xbf[global]\r\nindex_url = https://mirror.example/simple \r\n")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    assert usual_index(Settings()).url == "https://mirror.example/simple"
    monkeypatch.setenv("PIP_INDEX_URL", "https://shell.example")
    assert usual_index(Settings()).url == "https://shell.example"
    assert usual_index(Settings(package_index="https://own.example")).url == "https://own.example"


@pytest.mark.parametrize(
    ("more", "words"),
    [
        (member("../outside"), "leads outside"),
        (member("/etc/outside"), "leads outside"),
        (member("Box_Lib-1.4.0/key", tarfile.SYMTYPE, "/etc/passwd"), "leads outside"),
        (member("Box_Lib-1.4.0/up", tarfile.SYMTYPE, "../.."), "leads outside"),
        (member("Box_Lib-1.4.0/key", tarfile.LNKTYPE, "../key"), "leads outside"),
        (member("../link", tarfile.SYMTYPE, "setup.py"), "leads outside"),
        (member("Box_Lib-1.4.0/pipe", tarfile.FIFOTYPE), "device"),
    ],
)
def test_an_archive_that_reaches_outside_is_refused(tmp_path, source, more, words):
    with pytest.raises(InvalidInput, match=f"box.tar.gz cannot be used: .*{words}"):
        from_bytes(tmp_path, sdist_of(source, more=[more]))


def test_a_damaged_archive_is_refused(tmp_path, source):
    whole, files = sdist_of(source), zipped({"box/setup.py": b"setup()" * 99})
    for data in (
        whole[:-9],
        whole[:200] + b"!" + whole[201:],
        b"",
        b"<html>",
        files[:-30],
        files.replace(b"p()", b"p[]"),
    ):
        with pytest.raises(InvalidInput, match="not a whole"):
            from_bytes(tmp_path, data)


def test_links_inside_an_archive_become_copies(tmp_path, source):
    links = [member("Box_Lib-1.4.0/boxlib/data", tarfile.SYMTYPE, "../tests/data")]
    links += [member("Box_Lib-1.4.0/boxlib/NOTICE", tarfile.LNKTYPE, "Box_Lib-1.4.0/LICENSE")]
    links += [member("Box_Lib-1.4.0/boxlib/loop", tarfile.SYMTYPE, to) for to in ("..", "nothing")]
    files = from_bytes(tmp_path, sdist_of(source, more=links)).files
    assert (files["boxlib/data/boxes.txt"], files["boxlib/NOTICE"]) == (b"0 0 2 3\n", files["LICENSE"])
    assert not any("loop" in name for name in files)


def test_a_zip_is_an_sdist_too_and_one_with_no_script_is_no_library(tmp_path):
    assert from_bytes(tmp_path, zipped({"box/setup.py": b"", "box/a.so.o": b""}), "box.zip").files == {"setup.py": b""}
    with pytest.raises(InvalidInput, match=r"no setup\.py"):
        from_bytes(tmp_path, zipped({"box/a.py": b""}), "box.zip")


def test_an_archive_that_unpacks_to_too_much_is_refused_before_it_is_read(tmp_path):
    huge = member("box/zeros")
    huge.size = archives.LIBRARY.size + 1
    with pytest.raises(TooLarge, match="256 MiB"):
        from_bytes(tmp_path, huge.tobuf() + bytes(tarfile.RECORDSIZE), "box.tar")


def test_git_gives_the_named_revision_with_its_submodules(tmp_path):
    committed(shapes := written(tmp_path / "shapes", {"side.h": "int side;"}))
    source = small_library(tmp_path / "boxlib", "(?!vendor)")
    committed(source)
    git = ["git", "-C", source, "-c", "protocol.file.allow=always"]
    subprocess.run([*git, "submodule", "add", "-q", shapes, "vendor/shapes"], check=True)
    first = committed(source, "v1.4.0")
    subprocess.run([*git, "branch", "old"], check=True)
    last = committed(written(source, {"later.py": ""}))
    for revision, commit in [("v1.4.0", first), ("old", first), (first[:9], first), (None, last)]:
        fetched = fetch(GitUrl(source.as_uri(), revision), NO_INDEX)
        assert (fetched.origin.digest, "later.py" in fetched.files) == (commit, commit == last)
        assert (fetched.files["vendor/shapes/side.h"], fetched.version) == (b"int side;", "1.4.0")
    with pytest.raises(InvalidInput, match=r"no branch, tag or commit 'v9'\. Its latest tags: v1\.4\.0"):
        fetch(GitUrl(source.as_uri(), "v9"), NO_INDEX)
    with pytest.raises(InvalidInput, match="cannot be cloned"):
        fetch(GitUrl((tmp_path / "gone").as_uri()), NO_INDEX)


def test_a_folder_gives_nothing_from_outside_itself_and_no_earlier_build(source, tmp_path):
    written(tmp_path, {"private/key.json": "1"})
    written(source, {"boxlib/_C.cpython-37m-x86_64-linux-gnu.so": "", "build/lib/boxlib/stale.py": ""})
    (source / "boxlib/private").symlink_to(tmp_path / "private")
    (source / "boxlib/key.json").symlink_to(tmp_path / "private/key.json")
    (source / "boxlib/data").symlink_to("../tests/data")
    names = archives.under("boxlib", files := fetch(Folder(source), NO_INDEX).files)
    assert sorted(names) == ["__init__.py", "data/boxes.txt", "tables/unit.json"]
    assert not archives.under("build", files)
