import shutil

import pytest

from opforge.archives import write_tree
from opforge.catalog.draft import draft_recipe
from opforge.catalog.sources import read_folder
from opforge.errors import InvalidInput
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
        ("classic", ("csrc/flip.cpp", "csrc/flip.cu")),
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
    assert shape(recipe) == [("knn_cuda", "gpu", "classic", ("src é/bind.cpp", "src é/kernel.cu"))]
    assert (recipe.extensions[0].include_dirs, recipe.extensions[0].cxx_flags) == (("include",), ("-DWITH_CUDA",))


def test_a_folder_without_sources_is_refused(tmp_path):
    with pytest.raises(InvalidInput, match="nothing to build"):
        draft_recipe(tmp_path)
