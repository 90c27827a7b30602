"""An operator is a drop-in only if all the code on its path is known."""

import random
import re
from textwrap import dedent

import pytest
from doctor_samples import (
    CROP_WRAPPER,
    NMS_WRAPPER,
    apply,
    crop_kernel,
    diagnose,
    examine,
    nms_kernel,
    operator,
    places,
    shared_extension,
    toolkit,
    vouch_for,
)

from opforge.doctor.dropins.families import FAMILIES

NMS = operator("ops", "own", NMS_WRAPPER, nms_kernel()) | {"model.py": "from ops.own import nms_gpu\n"}
CROP = operator("ops", "own", CROP_WRAPPER, crop_kernel("corners"))
CROP["model.py"] = "from ops.own import CropAndResizeFunction\n"
SHARED = {name: dedent(code) for name, code in shared_extension().items() if "align" not in name}
SHARED["det/layers/__init__.py"] = "from .nms import nms\n"
HOST, HEADER, KERNEL, WRAPPER = "ops/src/host.c", "ops/src/launch.h", "ops/src/kernel.cu", "ops/own.py"
MODULE = "det/csrc/module.cpp"


def changed(files, name, old, new):
    assert old in files.get(name, "")
    return files | {name: files.get(name, "").replace(old, new, 1)}


def is_drop_in(root, files):
    report = examine(root, files)
    granted = any(found.drop_in for found in report.operators)
    assert (b"\n+from detops" in report.patch or b"\n+from cuda_functions" in report.patch) == granted
    return granted


def test_every_family_has_an_original():
    assert all(family.originals for family in FAMILIES.values())


@pytest.mark.parametrize(
    ("files", "name", "old", "new"),
    [
        (NMS, KERNEL, "if (overlap", "if (mine[5] == rows[n * 5 + 5]) if (overlap"),
        (NMS, KERNEL, "<<<count,", "<<<count / 2,"),
        (NMS, KERNEL, "", "#define fmaxf fminf\n"),
        (NMS, KERNEL, "", "__device__ float fmaxf(float a, int b) { return a; }\n"),
        (NMS, KERNEL, "", '#include "absent.h"\n'),
        (NMS, KERNEL, "", '#include "my tweaks.h"\n'),
        (NMS, KERNEL, "", "#include <vendor/fast_math.h>\n"),
        (NMS, KERNEL, "  return shared", "#if TORCH_VERSION_MAJOR > 0\nshared *= 2;\n#endif\n  return shared"),
        (NMS, HOST, "count, limit)", "count, limit * 2)"),
        (NMS, HOST, "rows : MOST_ROWS", "rows : 100"),
        (NMS, HOST, "count > first", "first > count"),
        (NMS, HOST, "  launch(", "  // a comment that goes on \\\n  launch("),
        (NMS, HEADER, "65536", "6000"),
        (NMS, "ops/src/other.c", "", "void launch(float* rows, int count, float limit) {}"),
        (NMS, "ops/build.py", "\n", "\nmacros = [('MOST_ROWS', '10')]"),
        (NMS, "ops/make.sh", "", "nvcc -Dfmaxf=fminf src/kernel.cu"),
        (NMS, WRAPPER, "descending=True)[1]", "descending=True)[1][:6000]"),
        (NMS, WRAPPER, "return ranking[", "return rows[ranking]["),
        (NMS, WRAPPER, "def nms_gpu", "@capped\ndef nms_gpu"),
        (NMS, WRAPPER, "rows, limit):", "rows, limit=0.3):"),
        (NMS, WRAPPER, "from ._ext import", "from elsewhere import"),
        (NMS, WRAPPER, ".cuda()]\n", ".cuda()]\nfrom os import getcwd as nms_gpu\n"),
        (NMS, WRAPPER, "    return", "    print 'kept'\n    return"),
        (NMS, "ops/_ext/backend/__init__.py", "", "def gpu_nms(*arguments): ..."),
        (NMS, "ops/_ext/__init__.py", "", "from .soft import backend"),
        (CROP, WRAPPER, "return result", "return result.relu()"),
        (CROP, WRAPPER, "        result =", "        rois.mul_(2)\n        result ="),
        (CROP, WRAPPER, "outside, rows, columns", "outside, columns, rows"),
        (SHARED, MODULE, "&nms", "&forward"),
        (SHARED, MODULE, '  m.def("nms", &nms);', '#if 0\n  m.def("nms", &nms);\n#endif'),
        (SHARED, "det/layers/nms.py", "from det", "from detectron"),
        (SHARED, "det/csrc_v2/module.cpp", "", 'PYBIND11_MODULE(a, m) { m.def("nms", &soft); }'),
        (SHARED, "det/__init__.py", "", "from . import soft as _C"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_change_anywhere_on_the_path_is_no_drop_in(tmp_path, files, name, old, new):
    assert not is_drop_in(tmp_path, changed(files, name, old, new))


@pytest.mark.parametrize("seed", range(60))
def test_no_mutant_is_a_drop_in(tmp_path, seed):
    chance = random.Random(seed)
    files, name = chance.choice([NMS, CROP]), chance.choice([HOST, HEADER, KERNEL, KERNEL, WRAPPER])
    code = files[name]
    tokens = [
        match
        for match in re.finditer(r'#include.*|"[^"]*"|(\w+|[-+*/<>])', code)
        if match[1] and code.count(match[1]) > match[1].isidentifier()  # a name that is used once is free
    ]
    token = chance.choice(tokens)
    new = chance.choice(sorted({other[1] for other in tokens} - {token[1]}))
    assert not is_drop_in(tmp_path, files | {name: code[: token.start()] + new + code[token.end() :]})


@pytest.mark.parametrize(
    ("files", "name", "old", "new"),
    [
        (CROP, WRAPPER, "", ""),
        (NMS, HEADER, "int count", "int how_many"),
        (NMS, HOST, "there are no rows", "it is empty"),
        (NMS, HOST, "", "#include <stdio.h>\nint unrelated(int n) { return n; }\n#define UNUSED 1\n"),
        (NMS, WRAPPER, "import torch\n", '"""NMS."""\nimport math\nimport torch  # for tensors\n'),
        (NMS, WRAPPER, "(rows, limit):", '(rows: "Tensor", limit: float):\n    """Suppress."""'),
        (NMS, "ops/_ext/__init__.py", "", "# generated\n"),
        (SHARED, MODULE, '  m.def("nms"', '#ifdef WITH_CUDA\n  m.def("focal", &focal);\n#endif\n  m.def("nms"'),
        (SHARED, "det/csrc/gpu/focal.cu", "", "__device__ float overlap(float p) { return p; }"),
        (SHARED, "det/layers/nms.py", "from det", "from .."),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_change_that_cannot_alter_a_result_is_still_a_drop_in(tmp_path, files, name, old, new):
    assert is_drop_in(tmp_path, changed(files, name, old, new))


@pytest.mark.parametrize("seed", range(5))
def test_layout_comments_and_local_names_do_not_matter(tmp_path, seed):
    chance, files = random.Random(seed), dict(NMS)
    gaps = [" ", "\t", "\r\n", " /* first = 1; */ ", " // count = 0;\n"]
    for name in (HOST, KERNEL, WRAPPER):
        files[name] = re.sub(r"\b(\w+_[rcp]|first|ranking|kept)\b", rf"my{seed}\1", files[name])
    for name in (HOST, KERNEL):
        files[name] = re.sub(r'#.*|".*"|( )', lambda match: chance.choice(gaps) if match[1] else match[0], files[name])
    assert is_drop_in(tmp_path, files)


def test_a_likeness_names_the_unknown_file_and_is_not_mentioned_to_revive(tmp_path):
    report = examine(tmp_path, changed(NMS, HEADER, "65536", "6000"))
    (found,) = report.operators
    assert found.doubt == f"It runs code that the doctor does not know, in {HEADER}."
    assert places(report, "resembling-operator", "replaced-operator") == places(report, "resembling-operator") != []
    assert {finding.remedy for finding in report.findings if finding.path == "model.py"} == {"person"}
    revived = diagnose(tmp_path, built=[])
    assert (revived.operators, [found.replacement for found in revived.uncovered]) == ([], [None])


def test_the_wheel_must_not_hide_a_module_that_it_does_not_know(tmp_path):
    files = toolkit() | {"cuda_functions/nms_3D/soft.py": "def soft_nms(rows): ..."}
    report = examine(tmp_path, files, detops_installed=True)
    assert ([found.drop_in for found in report.operators], report.blocked) == ([False, True], True)
    assert places(report, "hidden-by-detops") == [("model.py", 1)]
    shielded = examine(tmp_path, {"cuda_functions/__init__.py": ""}, detops_installed=True)
    assert places(shielded, "hidden-by-detops", "shadowed-replacement", "replaced-operator") == []


def test_a_wrapper_of_torchvisions_operator_gets_no_advice(tmp_path):
    more = "import torchvision\ndef aligned(*inputs):\n    return torchvision.ops.roi_align(*inputs, aligned=True)\n"
    report = examine(tmp_path, changed(shared_extension(), "det/layers/align.py", "", more))
    assert [found.name for found in report.operators] == ["nms 2D"]
    assert [found.replacement for found in report.uncovered if found.wrapper] == [None]
    assert ("det/layers/__init__.py", 2) not in places(report)


def test_a_drop_in_is_still_one_after_the_patch(tmp_path):
    files = changed(SHARED, "det/csrc/gpu/nms.cu", "return kept", "AT_CHECK(count); return kept")
    files = changed(files, "det/layers/nms.py", "", "import numpy as np\nkind = np.int\n")
    vouch_for(files, "benchmark-nms")
    apply(tmp_path, examine(tmp_path, files).patch)
    assert "TORCH_CHECK" in (tmp_path / "det/csrc/gpu/nms.cu").read_text()
    assert [found.drop_in for found in diagnose(tmp_path).operators] == [True]


@pytest.mark.parametrize(
    ("name", "code", "granted"),
    [
        ("train.py", "from det import _C\n_C.nms = soft_nms\n", False),
        ("train.py", "import det.layers.nms as wrapper\nsetattr(wrapper, 'nms', soft_nms)\n", False),
        ("train.py", "from det.defaults import _C\n_C.STEPS = 3\n", True),
        ("setup.py", "CUDAExtension('det._C', glob('../other/*.cu'))\n", False),
        ("setup.py", "CUDAExtension('det._C', glob('det/csrc/**'))\n", True),
    ],
)
def test_other_files_can_change_what_a_wrapper_calls(tmp_path, name, code, granted):
    files = {name: dedent(code) for name, code in shared_extension().items()}
    assert is_drop_in(tmp_path, files | {name: code} | {"det/layers/align.py": ""}) == granted


@pytest.mark.parametrize(
    ("code", "libraries"),
    [
        ("from mmcv.ops import nms\n", ["mmcv"]),
        ("def f():\n    import mmdet.apis\nfrom detectron2 import layers\n", ["detectron2", "mmcv"]),
        ("import mmcv, mmdet\nfrom mmdet.ops import nms\n", []),
        ("import mmcv\nimport detectron2_notes\n# import mmdet\n", []),
        ("import detops, mmcv\nfrom mmcv import ops\ndetops.patch_mmcv()\n", []),
    ],
)
def test_a_patch_is_named_where_it_applies_and_never_added(tmp_path, code, libraries):
    report = examine(tmp_path, {"model.py": code})
    assert report.detops_patches == [f"detops.patch_{name}()" for name in libraries]
    assert not report.patch
