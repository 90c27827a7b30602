import re
import shutil
from textwrap import dedent

import pytest

from opforge.base.archives import write_tree
from opforge.base.errors import InvalidInput
from opforge.catalog.sources import read_folder
from opforge.project.reading.draft import draft_recipe
from support import ROOT, TINY


def drafted(folder):
    (folder / "opforge.toml").write_text(draft_recipe(folder))
    return read_folder(folder).recipe


def shape(recipe):
    return [(e.name, e.backend, e.abi, e.sources) for e in recipe.extensions]


def test_stable_sources_are_split_by_backend(tmp_path):
    recipe = drafted(shutil.copytree(TINY, tmp_path / "op"))
    assert (recipe.name, recipe.packages, recipe.suite) == ("tiny", ("tiny",), "parity")
    assert shape(recipe) == [
        ("tiny._stable", "cpu", "stable", ("twice.cpp",)),
        ("tiny._stable_gpu", "gpu", "stable", ("twice.cu",)),
    ]


def test_a_port_under_way_gets_both_kinds(tmp_path):
    recipe = drafted(shutil.copytree(ROOT / "examples/boxops", tmp_path / "op"))
    assert [(e.abi, e.sources) for e in recipe.extensions] == [
        ("portable", ("csrc/flip.cpp", "csrc/flip.cu")),
        ("stable", ("csrc/area.cpp",)),
    ]


def test_an_old_extension_keeps_its_name_version_and_include_folders(tmp_path):
    files = {
        "setup.py": b"raise SystemExit\r\nsetup(version='2.1', ext_modules=[CUDAExtension(\r\n'knn_cuda', [])])",
        "src é/bind.cpp": b'// caf\xe9\n#include "knn/api.h"\n#ifdef WITH_CUDA\n#endif',
        "src é/kernel.cu": b"__global__ void k() {}",
        "include/knn/api.h": b"#include <torch/extension.h>",
        "build/temp/generated.cpp": b"",
    }
    write_tree(files, tmp_path / "My KNN")
    recipe = drafted(tmp_path / "My KNN")
    assert (recipe.name, recipe.version, recipe.suite) == ("my-knn", "2.1", None)
    assert shape(recipe) == [("knn_cuda", "gpu", "portable", ("src é/bind.cpp", "src é/kernel.cu"))]
    assert (recipe.extensions[0].include_dirs, recipe.extensions[0].macros) == (("include",), ("WITH_CUDA",))


@pytest.mark.parametrize(("spelled", "name"), [("_bin", "_bin"), ("TORCH_EXTENSION_NAME", "my_op_C")])
def test_a_module_keeps_the_name_that_its_source_gives(tmp_path, spelled, name):
    write_tree({"op.cpp": CLASSIC + f"PYBIND11_MODULE({spelled}, m) {{}}".encode()}, tmp_path / "my-op")
    assert drafted(tmp_path / "my-op").extensions[0].name == name


def test_a_folder_without_sources_is_refused(tmp_path):
    with pytest.raises(InvalidInput, match="nothing to build"):
        draft_recipe(tmp_path)


CLASSIC = b"#include <torch/extension.h>\n"


def from_script(folder, script, files=()):
    """The recipe, and its comments."""
    write_tree({"setup.py": dedent(script).encode(), "op.cpp": CLASSIC, "op.cu": b"", **dict(files)}, folder)
    recipe = drafted(folder)
    lines = (folder / "opforge.toml").read_text().splitlines()
    return recipe, "\n".join(line for line in lines if line.startswith("#"))


def test_macros_flags_and_include_folders_are_carried(tmp_path):
    script = """
        here = os.path.dirname(os.path.abspath(__file__))
        make = CppExtension
        flags = {"cxx": ["-O2", "-std=c++14"]}
        macros = [("BOX_WIDTH", "4")]
        if torch.cuda.is_available() and CUDA_HOME is not None:
            make = CUDAExtension
            macros += [("ON_GPU", None)]
            flags["nvcc"] = ["-U__HALF", "-gencode", "arch=compute_52,code=sm_52", "-I", os.path.join(here, "api")]
            flags["nvcc"].append("-lineinfo")
        else:
            macros += [("ON_CPU", None)]
        module = make("a._C", glob("op.*"), define_macros=macros, extra_compile_args=flags)
        setup(version="1.2rc1", ext_modules=[module])
    """
    recipe, comments = from_script(tmp_path, script, {"api/a.h": b""})
    (extension,) = recipe.extensions
    assert (recipe.version, shape(recipe)) == ("1.2rc1", [("a._C", "gpu", "portable", ("op.cpp", "op.cu"))])
    assert (extension.macros, extension.cxx_flags) == (("BOX_WIDTH=4", "ON_GPU"), ())
    assert extension.nvcc_flags == ("-lineinfo", "-U__HALF")
    assert extension.files["op.cu"].include_dirs == ("api",)
    assert re.search(r"Left out.* -std=c\+\+14", comments)
    assert re.search("Left out.* -gencode=arch=compute_52,code=sm_52", comments)
    assert "opforge revive" in comments


@pytest.mark.parametrize(
    ("script", "named"),
    [
        ("CppExtension(prefix + '_C', ['op.cpp'])", "could not read the module's name, `prefix + '_C'`"),
        ("CppExtension('a', find())", "could not read the source `find()`"),
        ("CppExtension('a', ['op.cpp'])", "In no extension: op.cu"),
        ("CppExtension('a', ['op.cpp'], define_macros=[('N', size())])", "[N, `size()`"),
        ("CppExtension('a', ['op.cpp'], libraries=['gomp'])", "left out libraries = [gomp]"),
        ("CppExtension('a', ['op.cpp'], **options)", "`options`"),
        ("CppExtension('a', ['op.cpp'], include_dirs=['../eigen'])", "left out the include folder ../eigen"),
        ("f = []\nif debug:\n  f.append('-g')\nCppExtension('a', ['op.cpp'], extra_compile_args=f)", "f.append('-g')"),
        ("f = []\nfor f in x: ...\nCppExtension('a', ['op.cpp'], extra_compile_args=f)", "flags or macros `f`"),
        ("e = CppExtension('a', ['op.cpp'])\ne.extra_compile_args = ['-DLATE']", "left out -DLATE"),
        ("CppExtension('a', ['op.cpp']); CppExtension('b', find())", "left out b, with its macros and flags"),
        ("create_extension('_ext.crop', headers=h)", "left out create_extension(_ext.crop)"),
        ("print 'old'\nCppExtension('a', [])", "it is not Python 3"),
        ("setup(version=read_version())", "The version could not be read"),
        ("setup(version='1.0+abc')", "The version 1.0+abc was cut"),
        ("CppExtension('a\\nversion = 1', ['op.cpp'])", "a\\nversion = 1"),
    ],
)
def test_what_is_not_carried_is_named(tmp_path, script, named):
    recipe, comments = from_script(tmp_path, script)
    assert named in comments
    assert recipe.extensions[0].cxx_flags == ()


def test_each_extension_gets_a_table_from_the_script_of_its_folder(tmp_path):
    jit = b"from torch.utils.cpp_extension import load as jit\njit('blur', ['blur.cpp'], extra_cflags=['-O3'])"
    recipe, _ = from_script(
        tmp_path, "CUDAExtension('op', ['op.cpp', 'op.cu'])", {"b/op.py": jit, "b/blur.cpp": CLASSIC}
    )
    assert shape(recipe) == [
        ("blur", "cpu", "portable", ("b/blur.cpp",)),
        ("op", "gpu", "portable", ("op.cpp", "op.cu")),
    ]
    assert recipe.extensions[0].cxx_flags == ("-O3", "-UNDEBUG")


def test_a_header_above_the_sources_is_gathered_or_named(tmp_path):
    code = CLASSIC + b'#include "../common/box.h"\n#include "../../away.h"'
    write_tree({"src/op.cpp": code, "common/box.h": b""}, tmp_path)
    drafted(tmp_path)
    assert "common/box.h" in read_folder(tmp_path).files
    assert "# src/op.cpp: left out the header ../../away.h" in (tmp_path / "opforge.toml").read_text()
