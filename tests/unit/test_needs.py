"""What a project declares and imports, as people write it, and the choices that follow."""

import sys
from datetime import date
from pathlib import Path
from textwrap import dedent

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.version import Version

from opforge.base.errors import InvalidInput
from opforge.library.index import File
from opforge.project.age import Age
from opforge.project.needs import Role
from opforge.project.needs.commands import read_commands
from opforge.project.needs.files import read_conda_file, read_requirements
from opforge.project.needs.limits import read_limits
from opforge.project.needs.reading import declared
from opforge.revive.environment.deciding import decide
from opforge.revive.environment.given import read_given
from opforge.revive.environment.lacking import lacking
from opforge.revive.environment.lock import read_lock
from opforge.revive.environment.scripts import scripts_in
from opforge.revive.environment.shelf import Release
from opforge.revive.environment.torches import choose_torch
from opforge.revive.environment.wants import Wants, day_of
from opforge.tree.snapshot import Snapshot
from support import CATALOG


def snapshot(files):
    tree = {name: text if isinstance(text, bytes) else dedent(text).encode() for name, text in files.items()}
    return Snapshot(Path("/nonexistent"), tree)


def shown(needs):
    return [f"{need.name}{need.versions}{f' @ {need.url}' if need.url else ''}" for need in needs]


def wanted(files, scripts=()):
    return Wants(snapshot(files), "3.11.7", scripts).chosen[0]


@pytest.mark.parametrize(
    ("line", "meant"),
    [
        ("Pillow<=6.2.2  # until it is fixed", "pillow<=6.2.2"),
        ("xdoctest >= 0.10.0 ", "xdoctest>=0.10.0"),
        ("torch==1.9.1+cu111", "torch==1.9.1"),
        ("mmcv-full==latest+torch1.6.0+cu101", "mmcv-full"),
        ("tqdm=>4.1", "tqdm>=4.1"),
        ("tqdm=4.1", "tqdm==4.1"),
        ("tqdm 4.1", "tqdm==4.1"),
        ("kit>=1.0.*", "kit>=1.0"),
        ("kit (>=1,<2)", "kit<2,>=1"),
        ("kit>=1<2", "kit<2,>=1"),
        ("kit==1.2.x,", "kit==1.2.*"),
        ("kit[all]==1 \\\n  --hash=sha256:00", "kit==1"),
        ("kit @ file:///tmp/build/80754af9/kit_1605/work", "kit"),
        ("-e git://example.org/a/b.git@v1#egg=Kit", "kit @ git+https://example.org/a/b.git@v1#egg=Kit"),
        ("git+git@example.org:a/Kit.git", "kit @ git+https://example.org/a/Kit.git"),
        ("https://example.org/a/kit/archive/v2.zip", "kit @ git+https://example.org/a/kit@v2"),
        ("https://example.org/torch_scatter-2.0.4%2Bcu101-cp37-cp37m-linux_x86_64.whl", "torch-scatter==2.0.4"),
        ("-e .", None),
        ("./submodules/kit", None),
        ("-f https://example.org/wheels", None),
        ("These are the packages", None),
    ],
)
def test_a_line_of_requirements(line, meant):
    assert shown(read_requirements(line)) == ([meant] if meant else [])


@given(st.text(alphabet="ak-_=<>~^!.*, 10x@:/#;[]()\\\n'\"+", max_size=30))
def test_no_text_is_an_error(text):
    for prefix in ("", "pip install ", "conda install ", "dependencies:\n- ", "git clone https://", "git+https://"):
        for reader in (read_requirements, read_commands, read_conda_file):
            assert all(need.name for need in reader(prefix + text))


def test_a_conda_file():
    text = """
        name: old
        channels:
          - pytorch
        dependencies:
          - python=3.7
          - conda-forge::opencv=3.4.2=py37h6fd60c2_1
          - "h5py>=2"
          - pip:
            - kit==1.0  # a comment
            - -e .
          - tqdm 4.1 py_0
        prefix: /home/someone
    """
    needs = list(read_conda_file(dedent(text)))
    assert shown(needs) == ["python==3.7.*", "opencv==3.4.2", "h5py>=2", "kit==1.0", "tqdm==4.1"]
    assert [need.name for need in needs if not need.is_conda] == ["kit"]


def test_the_commands_of_a_manual_and_of_a_dockerfile():
    text = """
        You can pip install whatever you like. Then run `pip3 install -U one "second>=2"` once.
        <!-- pip install hidden -->
        ```
        $ FORCE=1 python -m pip install --no-cache-dir -r requirements.txt third == 3 -i https://pypi.example.org
        # pip install commented
        git clone https://example.org/a/fourth.git && cd fourth
        git checkout v0.4  # others may not work
        ```
        ARG FIFTH="5.0"
        RUN apt-get install -y gcc && conda install -y -c someone sixth=6 \\
            # a remark
            && mim install fifth==${FIFTH} > log
        pip install . and then relax
    """
    fourth = "fourth @ git+https://example.org/a/fourth.git@v0.4"
    assert shown(read_commands(dedent(text))) == ["one", "second>=2", "third==3", fourth, "sixth==6.*", "fifth==5.0"]


def test_each_file_counts_by_its_place():
    files = {
        "requirements.txt": "\ufeff-r requirements/tests.txt\r\nplain\r\n".encode("utf-16-le"),
        "requirements/tests.txt": "tested",
        "requirements/optional.txt": "optional",
        "setup.py": "BASE = ['listed']\nsetup(install_requires=BASE + ['added>1'], extras_require={'a': ['extra']})",
        "setup.cfg": "[options]\ninstall_requires =\n  configured",
        "pyproject.toml": "[project]\ndependencies = ['modern']\n[tool.poetry.dependencies]\npoetic = '^0.3.1'",
        "docs/INSTALL.md": "pip install advised",
        "docs/faq.md": "pip install mentioned",
        "third_party/other/requirements.txt": "theirs",
    }
    needs = declared(snapshot(files))
    assert {role: sorted(shown(x for x in needs if x.role is role)) for role in list(Role)[1:]} == {
        Role.REQUIRED: ["added>1", "configured", "listed", "modern", "plain", "poetic<0.4,>=0.3.1"],
        Role.ADVISED: ["advised"],
        Role.OPTIONAL: ["extra", "mentioned", "optional"],
        Role.ASIDE: ["tested", "tested", "theirs"],
    }


@pytest.mark.parametrize(
    ("code", "limits"),
    [
        (
            "MOST = '1.4'\nv = digits(kit.__version__)\nassert v >= digits('1.2') and v <= digits(MOST)",
            [">=1.2", "<=1.4"],
        ),
        ("assert (1, 2) <= parse(kit.__version__) < (2,)", [">=1.2", "<2"]),
        ("def f():\n  if not getattr(kit, '__version__', '0') >= '12.0':\n    raise Exception", [">=12.0"]),
        ("if V(kit.__version__) < V('1') or V(kit.__version__) > V('2'):\n  raise Exception", [">=1", "<=2"]),
        ("assert kit.__version__.startswith('0.3.')", ["==0.3.*"]),
        ("require_version('kit>=3')", [">=3"]),
        ("if kit.__version__ < '1':\n  print('old')", []),
        ("if fancy:\n  assert kit.__version__ > '1'", []),
        ("assert kit.__version__ == '1' or kit.__version__ == '2'", []),
    ],
)
def test_the_limits_that_code_asserts(code, limits):
    assert shown(read_limits("a.py", f"import kit\n{code}".encode())) == [f"kit{each}" for each in limits]


def test_the_work_is_supplied_and_the_rest_is_named():
    files = {
        "requirements.txt": "plugin\nflake8\nstreamlit\nargparse\nsklearn\nmmpycocotools\nfuture; python_version < '3'",
        "tools/train.py": "import lib.data, datasets.coco, mmseg, simple_knn\nfrom torch.utils.tensorboard import W",
        "lib/__init__.py": "",
        "lib/data.py": "import pycocotools\ndef f():\n  import h5py, tensorflow, pavi",
        "lib/fast.py": "try:\n  import lmdb\nexcept: pass",
        "lib/by_name.py": "import einops",
        "src/datasets/coco.py": "import cPickle",
        "tools/plot.py": "import seaborn",
        "demo/app.py": "import streamlit",
    }
    wants, left = Wants(snapshot(files), "3.11.7").chosen
    assert sorted(name for name, want in wants.items() if want.is_essential) == [
        "mmpycocotools",
        "mmsegmentation",
        "tensorboard",
    ]
    assert sorted(name for name, want in wants.items() if not want.is_essential) == [
        "einops",
        "h5py",
        "plugin",
        "scikit-learn",
    ]
    assert [each.module for each in left] == ["pavi", "seaborn", "simple_knn", "streamlit", "tensorflow"]
    assert "seaborn" in wanted(files, ["tools/plot.py"])


@pytest.mark.parametrize(
    "said",
    [
        {},
        {"README.md": "pip install kit -f https://example.org/own-wheels"},
        {"requirements.txt": "--index-url https://example.org/own\nkit"},
        {"requirements.txt": "kit", "kit/__init__.py": ""},
    ],
)
def test_a_name_is_not_taken_from_the_index_unless_the_project_does(said):
    assert wanted({"train.py": "import kit"} | said) == {}


def test_a_strangers_name_needs_a_source():
    files = {"train.py": "import lietorch, mmdet3d", "requirements.txt": "lietorch"}
    assert list(wanted(files)) == ["mmdet3d"]
    manual = "git clone git@example.org:a/lietorch.git\ngit clone -b v0.17.1 https://example.org/a/mmdetection3d"
    declares = [want.declared for want in wanted(files | {"README.md": manual}).values()]
    assert declares == ["git+https://example.org/a/lietorch.git", "==0.17.1"]


def test_of_a_freeze_only_what_is_imported_is_installed():
    freeze = "\n".join(f"package{number}==1.0" for number in range(60))
    assert list(wanted({"requirements.txt": freeze, "main.py": "import package7"})) == ["package7"]


def test_missing_packages_get_pips_names():
    files = {
        "train.py": "import os, cv2, pytest, built_cuda, helpers, fast, cPickle, imp\nfrom . import x\nimport usr",
        "lib/__init__.py": "",
        "lib/helpers.py": "def f():\n    from sklearn.svm import SVC\n    import cv2",
        "lib/fast.pyx": "",
        "lib/wrapped.py": "from wrapped import thing",
        "optional.py": "try:\n    import imagined\nexcept ImportError:\n    imagined = None",
    }
    assert lacking(Wants(snapshot(files), "3.11"), Path(sys.executable), ["built_cuda.inner"], ()).missing_packages == {
        "opencv-python": ["lib/helpers.py", "train.py"],
        "scikit-learn": ["lib/helpers.py"],
        "usr": ["train.py"],  # the folder that the question is asked in is no package
        "wrapped": ["lib/wrapped.py"],
    }


def test_the_scripts_of_a_command():
    files = {
        "tools/dist.sh": 'python -m launch $(dirname "$0")/train.py',
        "tools/train.py": "",
        "a/b.py": "",
        "c.py": "",
    }
    assert scripts_in(["bash", "./tools/dist.sh"], snapshot(files)) == ["tools/train.py"]
    assert scripts_in(["sh", "-c", "python -m a.b && python /home/me/clone/c.py"], snapshot(files)) == [
        "a/b.py",
        "c.py",
    ]


def test_with_no_dates_a_project_is_of_its_torchs_day():
    assert [day_of(snapshot({}), age) for age in (Age.exactly(torch="1.11"), Age())] == [date(2022, 6, 15), None]


def releases(name, tag):
    def release(version, year):
        file = File(f"{name}-{version}-{tag}.whl", "", Version(version), False, None, None, None, False)
        return Release(name, Version(version), date(year, 1, 1), (file,), None)

    return [
        release("1.0", 2019),
        release("1.5", 2020),
        release("2.0", 2025),
        release("3.0", 2026),
        release("4.0rc1", 2026),
    ]


@pytest.mark.parametrize(
    ("name", "tag", "files", "chosen"),
    [
        ("timm", "py3-none-any", {}, "1.5"),
        ("timm", "py3-none-any", {"requirements.txt": "timm>=2"}, "2.0"),
        ("timm", "py3-none-any", {"requirements.txt": "timm==1.0", "README.md": "pip install timm==2.0"}, "1.0"),
        ("timm", "py3-none-any", {"requirements.txt": "timm==0.7"}, "1.5"),
        (
            "timm",
            "py3-none-any",
            {"requirements.txt": "timm==3.0", "run.py": "import timm\nassert timm.__version__ < '3'"},
            "2.0",
        ),
        ("einops", "py3-none-any", {}, ""),
        ("einops", "py3-none-any", {"requirements.txt": "einops==1.0"}, "1.0"),
        ("requests", "py3-none-any", {"requirements.txt": "requests==1.0"}, ""),
        ("scipy", "cp311-cp311-linux", {"requirements.txt": "scipy==2.0"}, ""),
        ("scipy", "cp311-cp311-linux", {"requirements.txt": "scipy<2"}, ""),
        ("scipy", "cp311-cp311-linux", {"requirements.txt": "scipy<3"}, "<3"),
    ],
)
def test_the_release_that_is_chosen(name, tag, files, chosen):
    decision = decide(wanted({"train.py": f"import {name}"} | files)[name], releases(name, tag), date(2021, 1, 1))
    assert (decision.version or str(decision.versions)) == chosen


@pytest.mark.parametrize(
    ("cards", "driver", "chosen"),
    [
        ([], None, "2.14.1"),
        (["sm_90"], "580.1", "2.14.1"),
        (["sm_90"], "550.1", "2.10.0"),
        (["sm_70"], None, "2.10.0"),
        (["sm_61"], None, "2.14.1+cu126"),
    ],
)
def test_the_torch_that_suits_a_card(cards, driver, chosen):
    versions = map(Version, ["1.13.1", "2.10.0", "2.14.1", "2.15.0rc1"])
    assert str(choose_torch(versions, cards, driver, CATALOG.torch_builds)) == chosen


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        (" MMCV_Full=1.4.0 ", "mmcv-full==1.4.0"),
        ("https://example.org/a/kit", "git+https://example.org/a/kit"),
        ("kit @ git+https://example.org/a/kit@v1", "git+https://example.org/a/kit@v1"),
        ("/project/third_party/../libs/kit/", "libs/kit"),
    ],
)
def test_what_with_names(text, meant):
    assert str(read_given(text, Path("/project"))) == meant


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[packages.kit]\nversion = 1.10", "packages.kit.version: write it in quotes"),
        ("[packages.kit]\nversion = '>=1'", "is no version"),
        ("[packages.kit]\nverison = '1'", "Did you mean 'version'"),
        ("[packages.kit]\nversion = '1'\nedits = [{file = '../x', line = 1, was = '', now = ''}]", "leads outside"),
        ("<<<<<<< HEAD", "this is not TOML"),
    ],
)
def test_a_bad_lock_is_explained(text, said):
    with pytest.raises(InvalidInput, match=said):
        read_lock(text.encode(), Path("/project"))
