"""Whatever is done to a checkout before, during and after a revival: nothing is lost, and nothing stale passes."""

import ctypes
import os
import random
import re
import shutil
import stat
import subprocess
import sys
from contextlib import closing

import pytest

import opforge
from reviving import (
    MENDED,
    OLD,
    RECIPE,
    SOURCE,
    at_write,
    command,
    commit,
    git,
    kill,
    small_repository,
    while_building,
)
from support import ROOT, Site, written

UNCHANGED = "Nothing has changed"
LIBRARY = "pkg/op.abi3.so"
NOBODY = 65534


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """One for all, so that each version of the module is compiled once."""
    with closing(Site(tmp_path_factory.mktemp("safety"))) as site:
        yield site


@pytest.fixture
def revive(home):
    """For a Python with no torch, which answers at once."""
    return lambda root, *more, python=sys.executable, **how: command(
        home, "revive", root, "-t", "cpu", "--python", python, *more, **how
    )


@pytest.fixture
def stale(home):
    def findings(root):
        report = command(home, "doctor", root, "--json", "--python", sys.executable).json()
        return [each["detail"] for each in report["findings"] if each["rule"] == "stale-library"]

    return findings


@pytest.fixture
def root(tmp_path):
    return small_repository(tmp_path / "small")


@pytest.fixture
def pure(tmp_path):
    return small_repository(tmp_path / "pure", native=False)


def value(path):
    return int(re.search(rb"the value is (\d)", path.read_bytes())[1])


def test_what_is_saved_during_the_build_is_kept_mended_and_built(root, revive):
    edits = {"pkg/op.c": SOURCE % 2, "pkg/old.py": OLD + "mine = 1\n"}
    assert "has changed meanwhile" in revive(root, hook=while_building(lambda: written(root, edits))).err
    assert (value(root / LIBRARY), (root / "pkg/old.py").read_text()) == (2, MENDED + "mine = 1\n")
    assert UNCHANGED in revive(root).err


def test_a_checkout_that_never_rests_is_not_written_over_and_not_called_current(root, revive, stale):
    def edit():
        count = (text := (root / "pkg/old.py").read_text()).count("mine")
        written(root, {"pkg/op.c": SOURCE % [2, 1][count % 2], "pkg/old.py": text + "mine = 1\n"})

    report = revive(root, "--json", hook=while_building(edit, times=9)).json()
    assert (root / "pkg/old.py").read_text() == OLD + "mine = 1\n" * 3
    assert (report["status"], report["modules"][0]["stale"]) == ("blocked", "pkg/op.c has changed")
    assert stale(root) == ["pkg/op.c has changed"]
    assert UNCHANGED not in revive(root).err
    assert (value(root / LIBRARY), stale(root)) == (2, [])


def test_an_edit_that_keeps_the_size_and_the_time_is_seen(root, revive):
    revive(root)
    facts = (root / "pkg/op.c").stat()
    os.utime(written(root, {"pkg/op.c": SOURCE % 2}) / "pkg/op.c", ns=(facts.st_atime_ns, facts.st_mtime_ns))
    revive(root)
    assert value(root / LIBRARY) == 2


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({"pkg/op.c": SOURCE % 2}, "pkg/op.c has changed"),
        ({"pkg/more.c": ""}, "pkg/more.c is new"),
        ({"opforge.toml": RECIPE.replace("-O1", "-O2") % ("pkg", "pkg")}, "its table in opforge.toml has changed"),
        (
            {"pkg/op.cpython-311-x86_64-linux-gnu.so": ""},
            "Python may take pkg/op.cpython-311-x86_64-linux-gnu.so instead",
        ),
        ({LIBRARY: "other"}, f"{LIBRARY} has changed"),
        ({"pkg/unused.h": "", "opforge.toml": 'summary = "Mine"\n' + RECIPE % ("pkg", "pkg")}, None),
    ],
)
def test_the_doctor_tells_when_a_library_is_stale(root, revive, stale, files, reason):
    revive(root)
    assert stale(written(root, files)) == ([reason] if reason else [])


def test_a_library_whose_extension_is_gone_goes_too(root, revive):
    revive(root)
    for name in ("opforge.toml", "pkg/op.c"):
        (root / name).unlink()
    assert (revive(root).status, (root / LIBRARY).exists()) == (0, False)


def test_a_rival_library_is_put_aside_and_comes_back_as_it_was(root, revive):
    revive(root)
    rival = written(root, {"pkg/op.cpython-311-x86_64-linux-gnu.so": "old"}) / "pkg/op.cpython-311-x86_64-linux-gnu.so"
    rival.chmod(0o751)
    assert (UNCHANGED in revive(root).err, rival.exists()) == (False, False)
    revive(root, "--undo")
    assert (rival.read_text(), stat.S_IMODE(rival.stat().st_mode)) == ("old", 0o751)


def test_another_opforge_does_the_work_again(pure, home, tmp_path):
    shutil.copytree(opforge.__path__[0], tmp_path / "new/service/opforge")
    for name in ("bridge", "dockerfiles", "recipes"):
        (tmp_path / "new" / name).symlink_to(ROOT / name)

    def says():
        return home.run("revive", pure, "-t", "cpu", PYTHONPATH=tmp_path / "new/service").stderr

    assert [UNCHANGED in says() for _ in range(2)] == [False, True]
    with (tmp_path / "new/service/opforge/words.py").open("a") as file:
        file.write("# as after an upgrade\n")
    assert UNCHANGED not in says()


@pytest.mark.parametrize("moved", ["renamed", "src/pkg"])
@pytest.mark.parametrize("revived_there", [False, True])
def test_undo_follows_a_renamed_folder(root, revive, moved, revived_there):
    revive(root)
    os.renames(root / "pkg", root / moved)
    written(root, {f"{moved}/old.py": MENDED + "mine = 1\n"})
    if revived_there:
        (root / "opforge.toml").unlink()
        revive(root)
    assert revive(root, "--undo", "--json").json()["kept"] == []
    assert sorted(path.name for path in (root / moved).iterdir()) == ["__init__.py", "old.py", "op.c"]
    assert ((root / moved / "old.py").read_text(), (root / ".opforge").exists()) == (OLD + "mine = 1\n", False)


def test_undo_keeps_the_original_of_a_file_that_is_gone_and_leaves_its_look_alike(pure, revive):
    revive(written(pure, {"other/old.py": MENDED}))
    (pure / "pkg/old.py").unlink()
    report = revive(pure, "--undo", "--json").json()
    assert (report["restored"], report["why"]) == ([], {"pkg/old.py": "gone"})
    assert ((pure / report["originals"]["pkg/old.py"]).read_text(), (pure / "other/old.py").read_text()) == (
        OLD,
        MENDED,
    )


def test_undo_leaves_another_branchs_own_fix(pure, revive):
    git(pure, "switch", "-c", "upstream")
    commit(written(pure, {"pkg/old.py": MENDED}))
    git(pure, "switch", "main")
    revive(pure)
    git(pure, "stash")
    git(pure, "switch", "upstream")
    assert "git has the change now" in revive(pure, "--undo").out
    assert (pure / "pkg/old.py").read_text() == MENDED
    git(pure, "switch", "main")
    git(pure, "stash", "pop")
    revive(pure, "--undo")
    assert (git(pure, "status", "--porcelain", "--ignored"), (pure / "pkg/old.py").read_text()) == ("", OLD)


def test_undo_takes_the_added_module_away_once_nothing_imports_it(pure, revive):
    commit(written(pure, {"pkg/half.py": "import torch\n\n\ndef half(x):\n    return x / 2\n"}))
    notes = revive(pure, "--written-for", "torch==1.1", "--json").json()["notes"]
    (added,) = (path.relative_to(pure) for path in pure.rglob("old_stack/old_stack_*.py"))
    assert any(note.endswith(f"git add opforge-age.toml pkg/old_stack/__init__.py {added}") for note in notes)
    shutil.copy(pure / "pkg/half.py", pure / "mine.py")
    assert revive(pure, "--undo", "--json").json()["why"] == {str(added): "imported"}
    (pure / "mine.py").unlink()
    revive(pure, "--undo")
    assert git(pure, "status", "--porcelain", "--ignored") == ""


def test_undo_takes_back_what_was_committed_just_as_revive_wrote_it(pure, revive):
    revive(pure)
    commit(pure)
    revive(pure, "--undo")
    assert (pure / "pkg/old.py").read_text() == OLD


def test_with_no_journal_nothing_in_revives_folder_is_deleted(pure, revive):
    revive(pure)
    (written(pure, {".opforge/notes.txt": "mine"}) / ".opforge/journal.json").unlink()
    for arguments in (["--undo"], [], ["--undo"]):
        revive(written(pure, {"more.py": "import numpy\nnumpy.int"}), *arguments)
        assert {OLD, "mine"} <= {path.read_text() for path in (pure / ".opforge").rglob("*") if path.is_file()}


@pytest.mark.parametrize("second", [[], ["--undo"]])
def test_a_second_run_is_refused_while_the_first_writes(pure, revive, home, tmp_path, second):
    def meanwhile():
        done = subprocess.run([*home.command, "revive", pure, "-t", "cpu", *second], capture_output=True, text=True)
        (tmp_path / "said").write_text(f"{done.returncode} {done.stderr}")

    assert revive(pure, hook=at_write(pure, 3, meanwhile)).status == 0
    assert (tmp_path / "said").read_text().startswith("2 error: Another `opforge revive` is at work")
    assert (pure / "pkg/old.py").read_text() == MENDED


@pytest.mark.parametrize("number", range(7))
def test_a_kill_leaves_nothing_that_git_sees_and_undo_finishes(pure, revive, number):
    assert revive(pure, hook=at_write(pure, number, kill)).status < 0
    assert git(pure, "status", "--porcelain", "--untracked-files=all") in ("", " M pkg/old.py\n")
    revive(pure, "--undo")
    assert (git(pure, "status", "--porcelain", "--ignored"), (pure / ".opforge").exists()) == ("", False)


def test_git_ignores_revives_folder_when_nothing_needs_changing(pure, revive):
    commit(written(pure, {"pkg/old.py": MENDED}))
    assert (revive(pure).status, git(pure, "status", "--porcelain")) == (0, "")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can write another user's checkout")
def test_root_leaves_owners_and_modes_and_no_copy_that_others_can_read(root, revive):
    subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", root], check=True)
    (root / "pkg/old.py").chmod(0o600)
    for arguments in ([], ["--undo"]):
        revive(root, *arguments)
        assert {(path.stat().st_uid, path.stat().st_gid) for path in root.rglob("*")} == {(NOBODY, NOBODY)}
        secret = [path for path in root.rglob("*") if path.is_file() and b"LINE_7" in path.read_bytes()]
        assert {stat.S_IMODE(path.stat().st_mode) for path in secret} == {0o600}


def as_an_ordinary_user():
    """Root without its capabilities is held to the modes of its own files."""
    assert os.geteuid() or ctypes.CDLL(None).capset((ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()) == 0


def test_odd_folders_links_names_and_environments_stop_nothing(root, revive):
    gbk = os.fsdecode("模型.py".encode("gbk"))
    script = "from distutils.core import setup\nsetup(ext_modules=[])\nimport numpy\nnumpy.int"
    written(root, {gbk: OLD, "pkg/closed/a.py": OLD, "env/conda-meta/history": "", "env/lib/setup.py": script})
    for name, target in {"in.py": "closed/a.py", "in.h": "closed/a.h", "loop.h": "loop.h", "round": "."}.items():
        (root / "pkg" / name).symlink_to(target)
    (root / "pkg/closed").chmod(0)
    for _ in range(2):
        done = revive(root, "--json", user=as_an_ordinary_user)
        assert done.json()["mended"] == ["pkg/old.py", gbk]
    assert (UNCHANGED in done.err, value(root / LIBRARY), (root / "env/lib/setup.py").read_text()) == (True, 1, script)
    assert "pkg/closed/ was passed over: Permission denied." in done.json()["notes"]
    assert "Restored 3 files" in revive(root, "--undo", user=as_an_ordinary_user).out
    assert (root / gbk).read_text() == OLD


def test_a_folder_that_cannot_be_written_is_named_and_nothing_changes(pure, revive):
    (written(pure, {"a.py": OLD}) / "pkg").chmod(0o555)
    done = revive(pure, user=as_an_ordinary_user)
    assert (done.status, "pkg/old.py cannot be written" in done.err) == (2, True)
    assert ((pure / "a.py").read_text(), (pure / ".opforge").exists()) == (OLD, False)


@pytest.mark.parametrize(
    ("files", "words"),
    [
        (
            {"sitecustomize.py": "import sys\nsys.version_info = (3, 9, 1, 'final', 0)"},
            "is Python 3.9.1, which is too old",
        ),
        ({"torch-1.13.1.dist-info/METADATA": "Name: torch\nVersion: 1.13.1"}, "has torch 1.13.1, which is too old"),
    ],
)
def test_a_python_that_is_too_old_is_refused_before_anything_changes(pure, revive, tmp_path, files, words):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    site = written(next(tmp_path.glob("env/lib/*/site-packages")), files | {"torch/__init__.py": ""})
    done = revive(pure, python=tmp_path / "env")
    assert (done.status, words in done.err) == (2, True)
    assert (git(pure, "status", "--porcelain", "--ignored"), list(site.glob("*.pth"))) == ("", [])


class User:
    """Does things to a checkout, and remembers each line that they have written and not thrown away."""

    def __init__(self, root, revive, stale, seed):
        self.root, self.revive, self.stale, self.random = root, revive, stale, random.Random(seed)
        self.branch = "main"
        git(root, "branch", "other")

    @property
    def package(self):
        return next(self.root.glob("*/op.c")).parent

    def edit_python(self):
        with (self.package / "old.py").open("a") as file:
            file.write(line := f"mine_{self.random.getrandbits(32)} = np.float\n")
        with (self.root.parent / f"{self.branch}.typed").open("a") as log:  # also from inside a run
            log.write(line)

    def edit_source(self):
        (self.package / "op.c").write_text(SOURCE % (3 - value(self.package / "op.c")))

    def rename(self):
        name = "pkg" if self.package.name == "lib" else "lib"
        shutil.rmtree(self.root / name, ignore_errors=True)  # a switch of branches leaves a library there
        self.package.rename(self.root / name)
        (self.root / "opforge.toml").write_text(RECIPE % (name, name))
        git(self.root, "add", "--all", ":!*.so")

    def switch_branch(self):
        commit(self.root)
        self.branch = "other" if self.branch == "main" else "main"
        git(self.root, "switch", self.branch)

    def clean(self):
        git(self.root, "clean", self.random.choice(["-fd", "-fdx"]))

    def run(self, hook=None):
        done = self.revive(self.root, "--json", hook=hook)
        if done.status >= 0:
            [module] = done.json()["modules"]
            assert module["stale"] or value(self.root / module["path"]) == value(self.package / "op.c"), done.err
        return done

    def run_twice(self):
        self.run()
        assert "np.int" not in (self.package / "old.py").read_text()
        assert UNCHANGED in self.run().err

    def run_and_edit_meanwhile(self):
        action = self.random.choice([self.edit_python, self.edit_source])
        self.run(self.random.choice([while_building(action), at_write(self.root, self.random.randrange(4), action)]))

    def run_and_kill(self):
        self.run(at_write(self.root, self.random.randrange(12), kill))

    def undo(self):
        assert self.revive(self.root, "--undo").status == 0

    def undo_and_kill(self):
        self.revive(self.root, "--undo", hook=at_write(self.root, self.random.randrange(6), kill))

    def check(self):
        log = self.root.parent / f"{self.branch}.typed"
        text, typed = (self.package / "old.py").read_text(), log.read_text() if log.exists() else ""
        assert re.sub(r"np\.(?=int|float)", "", text) == re.sub(r"np\.(?=int|float)", "", OLD + typed)
        assert not [path for path in self.root.rglob(".*") if path.name not in (".git", ".opforge", ".gitignore")]
        library = self.package / "op.abi3.so"
        is_wrong = library.exists() and value(library) != value(self.package / "op.c")
        if is_wrong and (self.root / ".opforge/revived.json").exists():
            assert self.stale(self.root)


ACTIONS = [
    *(User.edit_python, User.edit_source, User.rename, User.switch_branch, User.clean, User.undo, User.undo_and_kill),
    *(User.run, User.run_twice, User.run_and_edit_meanwhile, User.run_and_kill),
]


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", "6"))))
def test_no_order_of_things_loses_a_byte_or_passes_a_stale_module(root, revive, stale, seed):
    user = User(root, revive, stale, seed)
    for action in user.random.choices(ACTIONS, k=24):
        print(action.__name__)
        action(user)
        user.check()
    user.run_twice()
