"""What mend() writes. test_doctor_mended_code.py runs it."""

import re
from pathlib import Path
from textwrap import dedent

import pytest
from doctor_samples import diagnose, examine, mend, places, write

from opforge.mend.python import idioms, scalars
from opforge.mend.python.cython import check_cython
from opforge.mend.python.dead_names import DEAD_NAMES
from opforge.mend.python.module import Module
from opforge.mend.python.patterns import Idiom, matches
from opforge.mend.python.stand_ins import STAND_INS
from opforge.mend.source import Source

FUNCTION = "import torch\nfrom ._ext import native\nclass Op(torch.autograd.Function):\n"
NP = "import numpy as np\n"
TORCH = "import torch\n"


def mended(root, code, name="model.py"):
    changes = mend(write(root, {name: code}))
    assert mend(write(root, changes)) == {}
    content = (root / name).read_bytes()
    return content if isinstance(code, bytes) else content.decode()


@pytest.mark.parametrize(
    ("code", "old", "new"),
    [
        ("import yaml as y\ny.load(open(f))\n", "(f))", "(f), Loader=y.FullLoader)"),
        (NP + "np.in1d(a + b, c)\n", "in1d(a + b, c)", "isin(a + b, c).ravel()"),
        (NP + "np.asscalar(a + b)\n", "np.asscalar(a + b)", "(a + b).item()"),
        (NP + "np.fromstring(s, np.int)\n", "fromstring(s, np.int)", "frombuffer(s, int).copy()"),
        (NP + "def f(file):\n    n = np.fromfile(file, count=1)\n    return int(n)\n", "int(n)", "int(n.item())"),
        (NP + "float(np.random.rand(1))\n", "(1)", "(1).item()"),
        (TORCH + "x = torch.ones(3)\nx.view(-1).index((a + b,))\n", ".index((a + b,))", "[a + b]"),
        (TORCH + "x = torch.ones(3)\nx = x.cuda()\nif a: x.data.resize_(n).copy_(y)\n", "x.data", "x.data = x.data"),
        (NP + "np.asarray(x).astype('f').tostring()\n", "tostring", "tobytes"),
        (NP + "x.tostring('F')\n", "tostring", "tobytes"),
        ("it = iter(loader)\nit.next()\n", "it.next()", "next(it)"),
        ("def f(**d):\n    return [k for k in d.iterkeys()]\n", "iterkeys", "keys"),
        ("d = dict(a=1)\nnext(d.itervalues())\n", "d.itervalues()", "iter(d.values())"),
        ("from numba.errors import NumbaWarning\nNumbaWarning\n", "numba.errors", "numba.core.errors"),
        ("from PIL import Image\nImage.ANTIALIAS\n", "ANTIALIAS", "LANCZOS"),
        ("import torch\nx = torch._six.inf\n", "\nx = torch._six", "\nimport math\nx = math"),
        ("def f():\n\tfrom torch._six import inf as big\n", "torch._six", "math"),
        (
            "from torch._six import int_classes as ints\nints\n",
            "from torch._six import int_classes as ints",
            "ints = int",
        ),
        ("print 'a', b\n", " 'a', b", "('a', b)"),
        ("print 'a',\n", " 'a',", "('a', end=\" \")"),
        ("try:\n    f(1. / n)\nexcept (A, B), e:\n    pass\n", "), e", ") as e"),
        ("raise E, 'a %s' % b\n", ", 'a %s' % b", "('a %s' % b)"),
        ("import os, cPickle\n", "cPickle", "pickle as cPickle"),
        ("d = {}\nx = not d.has_key(a or b)\n", "d.has_key(a or b)", "((a or b) in d)"),
        ("from __future__ import division\nxrange(a / b)\n", "xrange", "range"),
    ],
)
def test_certain_changes(tmp_path, code, old, new):
    assert {finding.remedy for finding in examine(tmp_path, {"model.py": code}).findings} == {"patch"}
    assert mended(tmp_path, code) == code.replace(old, new) != code
    assert diagnose(tmp_path).findings == []


@pytest.mark.parametrize(
    "code",
    [
        "import yaml\nyaml.load(f, Loader=L), yaml.load(f, L), yaml.load(f, **options), yaml.load(*both)\n",
        "from ruamel import yaml\nyaml.load(f)\n",
        "pairs.index((a,))\n",
        "y = x.data.resize_(3)\nx.data.copy_(y)\n",
        NP + "def f(file, n):\n    if file:\n        n = np.fromfile(file, count=1)\n    return int(n)\n",
        NP + "np.fromstring(s, dtype=int, sep=' ')\n",
        "try:\n    import collections.abc as abc\nexcept ImportError:\n    import collections as abc\nabc.Sequence\n",
        "try:\n    from apex import amp\nexcept ImportError:\n    amp = None\n",
        "try:\n    xrange\nexcept NameError:\n    xrange = range\nxrange(3)\n",
        "import six\nsix.iteritems(d)\n",
    ],
)
def test_sound_code_is_left_alone(tmp_path, code):
    assert (examine(tmp_path, {"model.py": code}).findings, mend(tmp_path)) == ([], {})


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("class C:\n    f().data.resize_(n)\n", "resize_"),
        ("from apex import amp\namp.initialize(m, o, opt_level='O3')\n", "O3"),
        ("from apex import amp\namp.initialize(m, o, opt_level=level, master_weights=False)\n", "master_weights"),
        ("from apex import amp\namp.wrap(o)\n", "apex.amp.wrap"),
        ("from apex import amp\nuse(amp)\n", "apex.amp"),
        ("import torch\nmath = 3\ntorch._six.inf\n", "_six.inf"),
        ("from scipy.misc import imread\n_scipy_imread = imread\n", "imread"),
        ("import imp\nimp.find_module(name)\n", "importlib"),
    ],
)
def test_uncertain_changes_are_left_to_a_person(tmp_path, code, words):
    (finding,) = examine(tmp_path, {"model.py": code}).findings
    assert (finding.remedy, words in finding.detail, mend(tmp_path)) == ("person", True, {})


@pytest.mark.parametrize(
    ("made", "forward", "shared"),
    [
        ("[]", "self.kept.append(x)", True),
        ("{}", "self.kept['x'] = x", True),
        ("torch.Tensor()", "self.kept.resize_as_(x)", True),
        ("torch.Tensor()", "native.forward(x, self.kept)", True),
        ("torch.Tensor()", "torch.exp(x, out=self.kept)", True),
        ("None", "if self.kept is None: self.kept = x.new()\n        native.forward(x, self.kept)", True),
        ("None", "self.kept = x.new()\n        native.forward(x, self.kept)", False),
        ("int(n)", "native.forward(x, self.kept)", False),
        ("torch.ones(3)", "return torch.mul(x, self.kept)", False),
    ],
)
def test_a_function_whose_calls_would_share_a_buffer_is_not_mended(tmp_path, made, forward, shared):
    code = FUNCTION + (
        f"    def __init__(self, n):\n        self.kept = {made}\n"
        f"    def forward(self, x):\n        {forward}\n"
        "    def backward(self, gradient):\n        return self.kept\n"
    )
    (finding,) = examine(tmp_path, {"op.py": code}).findings
    assert ("share self.kept" in finding.detail, not mend(tmp_path)) == (shared, shared)


def test_encoding_line_ends_and_the_opening_lines_survive(tmp_path):
    head = "#!/bin/python\n# coding: latin-1\n'''\xe9'''\nfrom __future__ import division\n"
    code = head + "from apex import amp\nimport imp\n\namp.float_function(imp.load_source('\xe9', p))\n"
    content = mended(tmp_path, code.replace("\n", "\r\n").encode("latin-1"))
    assert content.count(b"\n") == content.count(b"\r\n") == content.count(b"\r")
    text = content.decode("latin-1").replace("\r", "")
    assert text.startswith(head + "import os, site; ") and text.endswith("_load_source('\xe9', p))\n")
    compile(content, "model.py", "exec")


def test_neither_native_code_nor_operators_are_touched(tmp_path):
    files = {"op.cpp": "AT_CHECK(x); // np.int\n", "use.py": "from roi_align import CropAndResize\n"}
    assert mend(write(tmp_path, files)) == {}


def test_every_dead_name_is_found(tmp_path):
    """The text is searched before it is parsed, and that search must miss no row of the table."""
    files = {}
    for number, name in enumerate(DEAD_NAMES):
        package, _, last = name.rpartition(".")
        files[f"import{number}.py"] = f"from {package} import {last}\n" if package else f"import {name}\n"
        if package and name != "scipy.misc":
            files[f"use{number}.py"] = f"import {name.partition('.')[0]}\n{name}\n"
    assert files.keys() - {path for path, _ in places(examine(tmp_path, files))} == set()


def test_a_sliced_version_blocks_until_it_is_mended(tmp_path):
    code = """
        import torchvision
        release = float(torchvision.__version__[:3])
        if release < 0.6:
            from torchvision.ops import _new_empty_tensor
        """
    assert [finding.rule for finding in examine(tmp_path, {"model.py": code}).findings] == ["version-slice"]
    mended(tmp_path, code)
    assert diagnose(tmp_path).findings == []


def test_pickles_are_to_review_only_in_legacy_code(tmp_path):
    code = "import pickle\npickle.load(f)\npickle.load(f, encoding='latin1')\n"
    assert examine(tmp_path, {"a.py": code}).findings == []
    assert places(examine(tmp_path, {"requirements.txt": "torch==0.4.0"}), "python-2-pickle") == [("a.py", 2)]


def test_cython(tmp_path):
    template = dedent("""
        cimport numpy as np
        import numpy as np
        REAL = {float}  # np.float
        def rank(np.ndarray[np.float_t] scores, {double} least, name):
            cdef np.ndarray[{int_t}, ndim=1] order = np.zeros(3, dtype={int} if name else np.int32)
            cdef bytes raw
            raw = {raw}
            return <{double}>least, "np.int"
        def label(name):
            raw = str(name)
        """)
    old = template.format(float="np.float", double="np.float", int_t="np.int_t", int="np.int", raw="str(name)")
    raw = '(name) if isinstance(name, bytes) else str(name).encode("ascii")'
    new = template.format(float="float", double="double", int_t="np.intp_t", int="int", raw=raw)
    assert mended(tmp_path, old, "rank.pyx") == new
    assert sorted(finding.line for finding in check_cython(Source("rank.pyx", old)).findings) == [4, 5, 6, 6, 8, 9]


def test_names_that_numpys_declarations_have_lost(tmp_path):
    code = "cimport numpy as c\nfrom numpy cimport ndarray, {}\ncdef c.{} n = c.{} | c.NPY_UINT8\n"
    new = code.format("NPY_ARRAY_WRITEABLE as NPY_WRITEABLE", "longlong_t", "NPY_ARRAY_OWNDATA")
    for name in ("mask.pyx", "mask.pxd"):
        assert mended(tmp_path, code.format("NPY_WRITEABLE", "long_t", "NPY_OWNDATA"), name) == new
    (finding,) = examine(tmp_path, {"mask.pyx": "cimport numpy\nx = numpy.NPY_UPDATEIFCOPY\n"}).findings
    assert (finding.severity, finding.remedy, finding.line) == ("blocker", "person", 2)


@pytest.mark.parametrize(
    ("child", "mendable"), [("self.kept.append(x)", False), ("self.kept = [x]", True)], ids=["shared", "its own"]
)
def test_a_subclass_in_another_file_counts(tmp_path, child, mendable):
    base = FUNCTION + (
        "    def __init__(self):\n        self.kept = []\n"
        "    def forward(self, x):\n        self.kept = [x]\n"
        "    def backward(self, gradient):\n        return self.kept[-1]\n"
    )
    other = f"from op import Op as Base\nclass Child(Base):\n    def forward(self, x):\n        {child}\n"
    (finding,) = examine(tmp_path, {"op.py": base, "child.py": other}).findings
    assert ("share self.kept" not in finding.detail, bool(mend(tmp_path))) == (mendable, mendable)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_the_stand_ins_of_the_last_release_are_renewed_unless_edited(tmp_path, line_end):
    old = Path(__file__).with_name("stand_ins_0.1.txt").read_text()
    new = STAND_INS["_InstanceFunction"] + "\n\n" + STAND_INS["_version_number"]
    assert (
        mended(tmp_path, old.replace("\n", line_end).encode()) == new.replace("\n", line_end).encode() != old.encode()
    )
    edited = old.replace("inplace=False", "inplace=True").replace('"99"', '"9"')
    assert mended(tmp_path, edited) == edited


@pytest.mark.parametrize("row", [*idioms._IDIOMS, *idioms._CHANGED_DEFAULTS, *scalars._ARRAYS], ids=lambda row: row.old)
def test_the_search_before_parsing_misses_no_row(row):
    code = "import numpy, pickle, six, torch, yaml\n" + re.sub(r"\*?\b[A-Z]+\b", "value", row.old)
    assert len([*matches(Module(Source("a.py", code)), [Idiom(row.rule, row.old)])]) == 1
