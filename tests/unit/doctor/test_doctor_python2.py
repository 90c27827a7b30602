"""Converted code gives what Python 2.7 gave.

To record that again, with a Python 2.7 that has NumPy: python tests/unit/doctor/test_doctor_python2.py PYTHON2
"""

import importlib
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from doctor_samples import diagnose, examine, mend, places, write

from opforge.mend.python.apex import FUNCTIONS
from opforge.mend.python.python2.renamed import MODULES
from opforge.revive import loads

HERE = Path(__file__).parent
RECORDED = HERE / "python2_results.json"
LOST = HERE / "python2_lost_names.txt"
COMMON = """ConfigParser HTMLParser Queue argparse array ast base64 binascii bisect cPickle cgi codecs collections
    commands contextlib copy csv datetime decimal errno fractions functools gc glob gzip hashlib heapq httplib inspect
    io itertools json locale logging math multiprocessing operator optparse os os.path platform pprint random re
    shutil signal socket string struct subprocess sys tarfile tempfile textwrap thread threading time timeit traceback
    types unittest urllib urllib2 urlparse warnings weakref zipfile zlib"""
LISTER = """
import sys
for each in sys.argv[1:]:
    __import__(each)
    module = sys.modules[each]
    for name in getattr(module, "__all__", dir(module)):
        if name[0] != "_" and type(getattr(module, name, sys)) != type(sys):
            print each, name
"""
_, *PARTS = re.split(r"(?m)^==> (.*)\n", (HERE / "python2_samples.txt").read_text())
FILES = {name: text.encode() for name, text in zip(PARTS[::2], PARTS[1::2], strict=True)}
PROGRAMS = [name.removesuffix(".py") for name, text in FILES.items() if b"\nresult = " in text]
RUNNER = """
import json, sys, traceback
results = {}
for name in sys.argv[1:]:
    try:
        results[name] = json.dumps(__import__(name).result)
    except Exception:
        results[name] = traceback.format_exc()
print("\\n" + json.dumps(results, sort_keys=True))
"""
PYTHON2 = {"README.md": "Needs Python 2.7."}


def run(python, root):
    done = subprocess.run([python, "-c", RUNNER, *PROGRAMS], cwd=root, capture_output=True, text=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    root = write(tmp_path_factory.mktemp("python2"), FILES)
    assert [finding for finding in diagnose(root).findings if finding.remedy != "patch"] == []
    return write(root, mend(root))


@pytest.fixture(scope="module")
def results(converted, torch_python):
    return run(torch_python, converted)


@pytest.mark.parametrize("name", PROGRAMS)
def test_it_gives_what_python_2_gave(results, name):
    """They are compared as JSON text, so 1 and 1.0 differ."""
    assert results[name] == json.loads(RECORDED.read_text())[name]


def test_nothing_is_left_and_nothing_is_converted_twice(converted):
    assert (mend(converted), diagnose(converted).findings) == ({}, [])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("y = len(a) / 2 + x.size(1) / (x.shape[0] + 1)", "y = len(a) // 2 + x.size(1) // (x.shape[0] + 1)"),
        ("y = a[: n / 2]", "y = a[: n // 2]"),
        ("y = a / 2.0 + 1.0 * a / b + a / float(b)", None),
        ("y = (a + b) / c", "y = _divide(a + b, c)"),
        ("for a, b in zip(range(n), d.keys()): y = sum(map(f, a))", None),
        ("y = range(n)", "y = list(range(n))"),
        ("from six.moves import range; y = range(n)", None),
        ("y = [x for x in a]; x = 1; print(x)", None),
        ("y = 'a' + model.encode(x), sorted(d), max(a, b), model.translate(a, b)", None),
        ("import struct; y = struct.pack('4s', 'RIFF') + 'a'", "import struct; y = struct.pack('4s', b'RIFF') + b'a'"),
        ("y = scores.sort(1), model.decode(z), np.mgrid[:1.0 / n]", None),
    ],
)
def test_what_reading_proves_is_plain_code(tmp_path, old, new):
    changes = mend(write(tmp_path, PYTHON2 | {"a.py": f"{old}\n"}))
    assert (changes["a.py"].decode().splitlines()[-1] if "a.py" in changes else None) == new


@pytest.mark.parametrize(
    "line",
    [
        "def f(): exec 'x = 1'",
        "def f(): from os import *",
        "def f(name): return name.encode('utf-8')",
        "def f(text): return text.decode('hex')",
        "import struct; name, size = struct.unpack('4si', data)",
        "import numpy; numpy.array(['cat'], dtype='S3')",
        "import numpy; numpy.zeros(1, [('name', 'a3')])",
        "import numpy; numpy.string_('a')",
        "names.astype('|S%d' % n)",
        "table[f()] /= n",
        "a.sort(cmp=f, key=g)",
        "class C: n = 1; a = [n for _ in b]",
        "True = 1",
    ],
)
def test_what_cannot_be_kept_is_a_blocker_at_its_line(tmp_path, line):
    write(tmp_path, {"a.py": f"def g((a, b)):\n    print a / b\n{line}\n"})
    left = [(x.rule, x.line, x.severity) for x in diagnose(tmp_path).findings if x.remedy == "person"]
    assert left == [("python-2", 3, "blocker")]
    write(tmp_path, mend(tmp_path))
    assert (places(diagnose(tmp_path), "python-2") != [], mend(tmp_path)) == (True, {})


def test_a_blocker_stays_until_its_comment_is_deleted(tmp_path):
    code = 'x = """\n""", \\\n    a.astype("S3")\ny = [\n    b.astype("S1"), c.astype([("a", "f4")])]\n'
    write(tmp_path, mend(write(tmp_path, PYTHON2 | {"a.py": code})))
    assert places(diagnose(tmp_path)) == [("a.py", 2), ("a.py", 7)]
    lines = (tmp_path / "a.py").read_text().splitlines(keepends=True)
    assert "".join(line for line in lines if "#" not in line) == code
    assert places(examine(tmp_path, {"a.py": "".join(lines[1:])})) == [("a.py", 6)]


def test_each_name_that_the_library_lost_is_mended_or_a_blocker(tmp_path):
    lost = LOST.read_text().split()
    code = "".join(f"import {name.rpartition('.')[0]}\n{name}\n" for name in lost)
    found = places(examine(tmp_path, {"a.py": code}), "python-2", "removed-name")
    assert [name for number, name in enumerate(lost, 1) if ("a.py", 2 * number) not in found] == []


def lost_names(python):
    """The public names of the common modules that Python 2 has, and this Python lacks."""
    for line in subprocess.check_output([python, "-c", LISTER, *COMMON.split()], text=True).splitlines():
        module, name = line.split()
        if not hasattr(importlib.import_module(MODULES.get(module, module)), name):
            yield f"{module}.{name}"


def test_other_findings_keep_the_lines_of_the_original(tmp_path):
    report = examine(tmp_path, {"a.py": "import numpy\ndef g((a, b)):\n    print a / b\nnumpy.int\n"})
    assert places(report, "removed-name") == [("a.py", 4)]


def test_a_division_that_is_added_later_is_python_3s(tmp_path):
    original = PYTHON2 | {"a.py": "half = len(a) / 2\n", "b.py": ""}
    changes = mend(write(tmp_path, original))
    write(tmp_path, changes | {"a.py": changes["a.py"] + b"more = 1 / 2\n", "b.py": "x = 1 / 2\n", "c.py": "1 / 2\n"})
    assert mend(tmp_path) == {}
    assert mend(write(tmp_path, original)) == {"a.py": changes["a.py"]}  # as after `git checkout .`


def test_a_stray_script_is_converted_alone(tmp_path):
    files = {"README.md": "Python 3.6", "old.py": "print 3 / 2\n", **{f"{x}.py": "y = 3 / 2\n" for x in "abcde"}}
    changes = mend(write(tmp_path, files))
    assert {name: data for name, data in changes.items() if name.endswith(".py")} == {"old.py": b"print(3 // 2)\n"}


def test_where_the_evidence_says_both_a_division_is_a_blocker(tmp_path):
    report = examine(tmp_path, {"README.md": "Python 3.6", "old.py": "print 'a'\n", "a.py": "x = 1\ny = n / 2\n"})
    assert (places(report, "disputed-age"), "a.py" in mend(tmp_path)) == ([("a.py", 2)], False)


def test_what_opforge_writes_raises_no_dispute(tmp_path):
    amp = "".join(f"amp.{name.rpartition('.')[2]}\n" for name in FUNCTIONS if ".amp." in name)
    code = f"from apex import amp\nfrom torch.utils.cpp_extension import load\nload('a', [])\n{amp}".encode()
    write(tmp_path, {"README.md": "Python 3.6", "old.py": "print 'a'\n", "a.py": loads.patched("a.py", code)})
    report = diagnose(write(tmp_path, mend(tmp_path)))
    assert (report.written_for.predates("python", "3"), places(report, "disputed-age", "removed-name")) == (None, [])


def test_line_ends_and_encoding_survive(tmp_path):
    old = "# coding: latin-1\r\ndef f((a, b)):\r\n    print '\xe9', a / b\r\n".encode("latin-1")
    new = mend(write(tmp_path, {"a.py": old}))["a.py"]
    assert new.count(b"\n") == new.count(b"\r\n") and new.endswith(b"print('\xe9', _divide(a, b))\r\n")


if __name__ == "__main__":
    LOST.write_text("".join(f"{name}\n" for name in sorted(set(lost_names(sys.argv[1])))))
    with tempfile.TemporaryDirectory() as folder:
        RECORDED.write_text(json.dumps(run(sys.argv[1], write(Path(folder), FILES)), indent=1) + "\n")
