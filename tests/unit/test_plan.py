import pytest

from opforge.base.errors import InvalidInput
from opforge.catalog.sources import Sources, read_folder
from opforge.catalog.toolchains import OwnTorch
from opforge.pipeline import render
from opforge.pipeline.plan import make_plan
from opforge.pipeline.units import units
from support import CATALOG, ROOT, recipe_of, tiny_copy, tiny_plan


def classic(target, torch, python="3.12"):
    return make_plan(CATALOG, read_folder(ROOT / "examples/boxops"), CATALOG.targets[target], torch, python)


def test_wheel_names():
    assert tiny_plan("sm_86").filename(1) == "tiny-1.0+sm86-cp310-abi3-manylinux_2_28_x86_64.whl"
    assert tiny_plan("sm_86", name="my-op").filename(2).startswith("my_op-1.0+sm86.2-")


def test_all_targets_share_the_cpu_library_and_no_gpu_library():
    plans = [tiny_plan(name) for name in CATALOG.targets]
    assert len({plan.library_key(plan.libraries[0]) for plan in plans}) == 1
    assert len({plan.library_key(plan.libraries[-1]) for plan in plans}) == len({p.digest for p in plans}) == len(plans)


def test_no_other_recipe_or_source_can_reach_a_cached_library(tmp_path):
    def key(folder, edits=None, **options):
        plan = make_plan(CATALOG, read_folder(tiny_copy(tmp_path / folder, edits, **options)), CATALOG.targets["cpu"])
        return plan.library_key(plan.libraries[0])

    original = key("a")
    assert key("b", {"tiny/__init__.py": ("import torch", "import torch  # changed")}) == original
    assert key("c", name="other") != original
    assert key("d", {"twice.cpp": ("2 *", "3 *")}) != original
    assert key("e", {"opforge.toml": ('"cpu"\n', '"cpu"\ncxx_flags = ["-O0"]\n')}) != original


@pytest.mark.parametrize(
    ("edited", "compiled"),
    [("a.cpp", "a"), ("sub/used.h", "a"), ("deep.h", "a"), ("stdint.h", "abc"), ("b.cpp", "bc"), ("c.cpp", "c")],
)
def test_an_objects_key_covers_all_that_its_source_can_include(tmp_path, edited, compiled):
    files = {"a.cpp": "#include <used.h>", "sub/used.h": '# include "../deep.h"', "deep.h": "", "stdint.h": ""}
    files |= {"b.cpp": "", "c.cpp": '#if __has_include("b.cpp")\n#endif'}

    def keys(files):
        folder = recipe_of(tmp_path, files, op={"abi": "stable", "sources": ["*.cpp"], "include_dirs": ["sub", "."]})
        plan = make_plan(CATALOG, read_folder(folder), CATALOG.targets["cpu"])
        return {unit.key: unit.source.removeprefix("source/")[0] for unit in units(plan, plan.libraries[0])}

    before, after = keys(files), keys(files | {edited: files[edited] + "\n// edited"})
    assert "".join(name for key, name in after.items() if key not in before) == compiled


def test_what_links_torch_comes_from_where_a_suites_torch_does():
    wanted = ["scipy", "TorchVision>=0.5"]
    assert CATALOG.environments["torch-cpu"].with_packages(wanted, "2.10.0").layers[-1].conda == ("pip", "torchvision")
    assert CATALOG.environments["torch-cpu"].with_packages(wanted[:1], "2.10.0").layers[-1].conda == ("pip",)
    assert CATALOG.environments["torch-rocm7"].with_packages(wanted, "2.10.0").layers[-1].conda == ()


def test_dockerfiles_share_their_toolchain_layers():
    def instructions(target):
        lines = render.target_dockerfile(tiny_plan(target), 1).splitlines()
        return [line for line in lines if line and not line.startswith("#")]

    assert instructions("sm_52") == instructions("sm_90")
    shared = instructions("cpu").index("COPY packages/cxx.txt /opt/packages/") + 3
    assert instructions("cpu")[:shared] == instructions("sm_52")[:shared] == instructions("gfx90a")[:shared]
    assert instructions("cpu")[:shared] == instructions("gfx1201")[:shared]
    assert [" -t forky hipcc " in "".join(instructions(name)) for name in ("gfx90a", "gfx1201")] == [False, True]


def own(target, version="2.17.0.dev20270101+cu130", cuda="13.0", header=b"", symbols=b""):
    recipe = read_folder(ROOT / "examples/boxops").recipe
    classic_only = recipe.model_copy(update={"extensions": tuple(x for x in recipe.extensions if x.abi == "classic")})
    sources = Sources(classic_only, read_folder(ROOT / "examples/boxops").files)
    torch = OwnTorch(version, cuda, ("sm_80", "sm_90a"), {"include/ATen/ATen.h": header, "symbols": symbols})
    return make_plan(CATALOG, sources, CATALOG.targets[target], torch, "3.12.3")


@pytest.mark.parametrize(("cuda", "nvcc"), [("13.0", ">=13.0,<13.1"), ("12.8", ">=12.0,<12.9")])
def test_a_users_own_torch_needs_no_other_and_gets_an_nvcc_of_its_cuda(cuda, nvcc):
    plan = own("sm_90", cuda=cuda)
    packages = [name for layer in plan.toolchain.environment.layers for name in (*layer.conda, *layer.pip)]
    assert f"cuda-version {nvcc}" in packages
    assert [name for name in packages if "torch" in name] == []
    assert plan.private
    assert f"+sm90.torch2.17.0.dev20270101.cu{cuda.replace('.', '')}-cp312" in plan.filename(1)
    with pytest.raises(InvalidInput, match="has no code for sm_52"):
        own("sm_52", cuda=cuda)


def test_a_portable_extension_has_its_cuda_libraries_beside_a_classic_one_too():
    sources = read_folder(ROOT / "tests/data/bridge")
    needed = {name for name in CATALOG.environments["nvcc12"].layers[-1].conda if name.endswith(("-dev", "-static"))}
    assert "libcurand-dev" in needed
    for plan in (own("sm_90"), make_plan(CATALOG, sources, CATALOG.targets["sm_90"], "2.11.0", "3.12")):
        assert needed <= {name for layer in plan.toolchain.environment.layers for name in layer.conda}


def test_what_is_compiled_for_one_own_torch_serves_no_other():
    plans = [own("sm_90"), own("sm_90", header=b"x"), own("sm_90", symbols=b"x"), own("sm_90", "2.17.0")]
    assert len({units(plan, plan.libraries[0])[0].key for plan in [*plans, own("sm_90")]}) == len(plans)
    assert len({plan.digest for plan in plans}) == len(plans)


def test_a_classic_wheel_says_what_it_is_for():
    plan = classic("sm_90", "2.11", "Python 3.12.3")
    assert plan.filename(1) == "boxops-0.1.0+sm90.torch2.11.0.cu130-cp312-cp312-manylinux_2_28_x86_64.whl"
    metadata = render.wheel_contents(plan, 1)[f"{plan.stem(1)}.dist-info/METADATA"].decode()
    assert "Requires-Python: ==3.12.*\nRequires-Dist: torch==2.11.0\n" in metadata
    assert classic("sm_52", "2.11.0+cu126").toolchain.compiler_version == "12.6"


@pytest.mark.parametrize(
    ("arguments", "label", "nvcc", "pip"),
    [
        (("sm_70", "2.10"), "2.10.0+cu128", "12.8", ["torch==2.10.0"]),
        (("sm_90", "2.14.1"), "2.14.1+cu130", "13.0", ["torch==2.14.1"]),
        (("sm_90", "2.14.1+cu132"), "2.14.1+cu132", "13.2", ["torch==2.14.1+cu132"]),
        (("sm_90", "2.15"), "2.15.0+cu132", "13.2", ["torch==2.15.0"]),
        (("sm_90", "2.16.0+cu132", "3.15"), "2.16.0+cu132", "13.2", ["torch==2.16.0"]),
        (("sm_90", "2.16.0+cu134"), "2.16.0+cu134", "13.4", ["torch==2.16.0+cu134"]),
        (("sm_90", "2.19.0+cu140", "3.16"), "2.19.0+cu140", "14.0", ["torch==2.19.0", "cuda-toolkit==14.0.*"]),
        (("cpu", "2.16.0+cu132"), "2.16.0", None, ["torch==2.16.0"]),
        (("cpu", "2.14.1"), "2.14.1", None, []),
    ],
)
def test_each_torch_gets_its_own_label_and_compiler(arguments, label, nvcc, pip):
    toolchain = classic(*arguments).toolchain
    assert (toolchain.torch, toolchain.compiler_version) == (label, nvcc)
    assert list(toolchain.environment.layers[0].pip) == pip


def test_no_row_of_the_table_of_torchs_builds_speaks_for_the_future():
    assert not any(build.has("9.0") or build.is_default("9.0") for build in CATALOG.torch_builds.values())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("sm_52", "2.11.0"), r"2.11.0\+cu130 has no code for sm_52. Ask for torch 2.11.0\+cu126"),
        (("sm_52", "2.15.0"), "No build of this release has"),
        (("sm_90", "2.13.0+cu118"), "Unknown CUDA build of torch 2.13.0 'cu118'"),
        (("sm_90", "2.16.0+cu126"), "Unknown CUDA build of torch 2.16.0 'cu126'"),
        (("sm_70", "2.11.0+cu128"), "has no code for sm_70"),
        (("sm_90", "2.17.0"), "newer than this opforge's table.*--python"),
        (("sm_90", "2.17.0+cpu"), "Unknown CUDA build"),
        (("sm_52", "2.17.0+cu134"), "has no code for sm_52"),
        (("sm_90", "2.17.0.dev20261201+cu134"), "is no release"),
        (("cpu", "2.16", "3.10"), "no Python from 3.11 to 3.15"),
        (("cpu", "2.14", "3.15"), "no Python from 3.10 to 3.14"),
        (("cpu", None), "Name both"),
        (("cpu", "1.4"), "no torch from 2.10"),
        (("cpu", "2.13; true"), "no torch from 2.10"),
        (("cpu", "2.13", "3.7"), "no Python from 3.10"),
        (("gfx90a", "2.13"), "not built for ROCm"),
    ],
)
def test_combinations_that_cannot_exist_are_refused(arguments, message):
    with pytest.raises(InvalidInput, match=message):
        classic(*arguments)


def test_needless_or_impossible_requests_for_a_stable_recipe_are_refused():
    with pytest.raises(InvalidInput, match="Leave out"):
        make_plan(CATALOG, CATALOG.sources("tiny"), CATALOG.targets["cpu"], "2.13.0")
    with pytest.raises(InvalidInput, match="no GPU extension"):
        tiny_plan("sm_90", extensions=CATALOG.sources("tiny").recipe.extensions[:1])
