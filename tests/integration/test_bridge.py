"""The bridge, with real compilers: against the real ATen, under other torches, and where it must refuse."""

import json
import os
import re
import subprocess
import zipfile

import pytest

from opforge.base.progress import Progress
from opforge.base.settings import Settings
from opforge.catalog.sources import read_folder
from opforge.engines.base import Step
from opforge.engines.host import HostEngine
from opforge.model.binaries import DeviceCode, device_code
from opforge.pipeline.plan import make_plan
from opforge.pipeline.render import compile_inputs
from support import CATALOG, ROOT, Site, recipe_of

BODY = ROOT / "tests/data/bridge"
MODULE = "#include <torch/extension.h>\n%s\nPYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { %s; }\n"


def unpacked(site, done):
    zipfile.ZipFile(site.folder / done.stdout.strip()).extractall(site.folder / "site")
    return site.folder / "site"


@pytest.fixture(scope="module")
def both_ways(tmp_path_factory):
    """The recipe's own suite is the comparison, so a wheel comes out only if the two agree."""
    site = Site(tmp_path_factory.mktemp("both-ways"))
    site.done = site.run("build", BODY, "-t", "cpu", "--torch", "2.13.0", "--python", "3.11")
    return site


def test_the_bridge_gives_what_aten_gives(both_ways):
    assert ", verified" in both_ways.done.stderr
    assert int(re.search(r"(\d+) passed", next((both_ways.home / "logs").iterdir()).read_text())[1]) > 1000


def test_the_suite_passes_under_address_sanitizer_and_under_another_torch(both_ways, torch_python):
    plan = make_plan(CATALOG, read_folder(BODY), CATALOG.targets["cpu"], "2.13.0", "3.11")
    wheel = zipfile.ZipFile(both_ways.folder / both_ways.done.stdout.strip())
    on_aten = {library.path: wheel.read(library.path) for library in plan.libraries if library.abi == "classic"}
    own = {"sanitized.py": (BODY / "sanitized.py").read_bytes(), "other": os.fsencode(torch_python)}
    settings = Settings(home=both_ways.home, environments=both_ways.settings["environments"])
    progress, log = Progress(settings), []
    progress.write = log.append
    step = Step(plan.toolchain.environment, "sanitized.py", compile_inputs(plan, 1, on_aten) | own)
    assert HostEngine(settings).run(step, progress).status == 0, "".join(log)
    whole, half = map(int, re.findall(r"(\d+) passed", "".join(log)))
    assert whole > 1000
    assert half > 50


def test_all_that_returns_a_reference_is_tried_for_how_long_it_lasts():
    declared = re.compile(
        r"^ *(?:inline |static )?(?:const )?(?:[\w:]+[&*]|IntArrayRef|Storage|\w*Accessor.*>) (\w+)\(", re.M
    )
    names = ("tensor", "values", "options", "errors", "aten", "cuda")
    headers = [ROOT / f"bridge/portable/opforge/{name}.h" for name in names]
    offered = {name for header in headers for name in declared.findall(header.read_text())}
    assert {"sizes", "accessor", "data_ptr", "type", "storage", "what"} < offered
    tried = set(re.findall(r"\w+", re.sub(r'"[^"]*"|//.*', "", (BODY / "csrc/references.inc").read_text())))
    tried |= set(re.findall(r"get\w+Properties", (BODY / "csrc/card.cu").read_text()))
    assert offered - tried == {"of", "memory", "elements", "object", "facts", "undefined"}  # the bridge's own


def test_every_name_that_is_offered_is_in_the_body_of_tests():
    def names(pattern, *files):
        return {name for file in files for name in re.findall(pattern, (ROOT / "bridge" / file).read_text(), re.M)}

    portable = [f"portable/opforge/{name}.h" for name in ("errors", "dispatch", "cuda", "modules", "library")]
    offered = names(
        r"OPF_(?!KEY|MASK|LIST|FRESH|TYPED|NAMED)\w+\((?:(?:[A-Z]|opforge|bool|int64|\")[^,()]*, )?(\w+)",
        "portable/opforge/operators.def",
    )
    offered |= names(r"^#define ((?!OPFORGE|AT_DISPATCH_CASE_|TH_?C?_API)[A-Z]\w+)", *portable, "legacy/opforge/th.h")
    offered |= names(r"^  (?:[\w:<>,]+[&*]? )+(\w+)\(.*\) const&? \{", "portable/opforge/tensor.h")
    offered |= {f"_{name}" for name in names(r"OPFORGE_TH_(?:GET\([\w*]+,|DO\()\s*T, (\w+)", "legacy/opforge/th.h")}
    later = ["allocator", "arrays", "autograd", "builtins", "classes", "containers", "library", "modules", "parallel"]
    for text in ((ROOT / f"bridge/portable/opforge/{name}.h").read_text() for name in later):
        torchs = "".join(re.findall(r"^namespace (?!opforge).*?^}  // namespace", text, re.M | re.S))
        public = re.sub(r"^ (private|protected):.*?^};", "", torchs, flags=re.M | re.S)
        offered |= set(
            re.findall(r"^ {0,2}(?!return)(?:[\w:<>]+[&*]* )+(?!opforge|operator)([a-z]\w+)\(", public, re.M)
        )
    body = "".join(path.read_text() for path in (BODY / "csrc").iterdir())
    assert len(offered) > 250
    private = {"object", "facts", "elements", "opforge_handle", "_name"}
    assert {name for name in offered - private if not re.search(rf"(\b|(?=_)){name}\b", body)} == set()


def test_one_failed_build_names_all_that_is_missing_and_points_to_classic_only_for_the_bridges_part(site, tmp_path):
    lacking = {
        "ATen/TensorIterator.h": "#include <ATen/TensorIterator.h>",
        "pybind11/eigen.h": "#include <pybind11/eigen.h>",
        "at::fft_fft": "auto f(at::Tensor x) { return at::fft_fft(x); }",
        "kthvalue": "auto g(at::Tensor x) { std::queue<int> line; return x.kthvalue(1); }",
        "this form of at::Tensor::clamp": "auto h(at::Tensor x) { return x.clamp(x, x); }",
        "std::set<int> as an argument": 'void i(py::module m) { m.def("f", [](std::set<int>) {}); }',
        "torch::nn": "struct F : torch::nn::Module {};",
        "py::class_ with trampolines": 'struct A {}; struct B : A {}; py::class_<A, B> j(nullptr, "");',
    }
    files = {
        "first.cpp": MODULE % ("\n".join(lacking.values()), ""),
        "second.cpp": '#include <torch/library.h>\nTORCH_LIBRARY(mine, m) { m.def("f", [](float) {}); }',
        "slip.cpp": "int f() { return 1 }",
        "own.cpp": '#include "one.h"\n#include "two.h"\n#include <ATen/TensorIterator.h>',
        "th.c": "#include <TH/TH.h>\nTHGenerator* g;\nvoid f(THFloatTensor* t) { THFloatTensor_lerp(t); }",
        "fine.c": "void h() { THFloatBlas_dot(); }",
    }
    extensions = {name: {"sources": [f"{name}.cpp"]} for name in ("slip", "own")}
    extensions |= {"lacks": {"sources": ["first.cpp", "second.cpp"]}}
    extensions |= {"th": {"sources": ["th.c", "fine.c"], "c_flags": ["-std=c99"]}}
    done = site.run("build", recipe_of(tmp_path / "op", files, **extensions), "-t", "cpu", "--json", status=1)
    failures = {each["extension"]: each for each in json.loads(done.stdout)["jobs"][0]["failed_libraries"]}
    classic = {name: each["classic"] for name, each in failures.items()}
    assert classic == {"lacks": "needed", "slip": "may help", "own": None, "th": None}
    assert [name for name in (*lacking, "float in an operator") if name not in failures["lacks"]["reason"]] == []
    assert "queue" not in str(failures["lacks"]["reason"])
    assert "does not offer ATen/TensorIterator.h. No folder has one.h or two.h." in failures["own"]["reason"]
    assert "do not have THGenerator, THFloatBlas_dot or THFloatTensor_lerp," in failures["th"]["reason"]


def test_no_function_of_th_links_where_nothing_declares_it(site, tmp_path):
    """C would pass it doubles for floats, and cut its result to an int."""
    headers = "".join(path.read_text() for path in (ROOT / "bridge/legacy/opforge").glob("th*.h"))
    names = {
        *re.findall(r"\b(TH[A-Z]\w*[a-z])\(", headers),
        "THFloatTensor_data",
        "THCudaTensor_fill",
        "THFloatBlas_gemv",
    }
    assert {"THCState_getCurrentStream", "THCudaFree", "THError"} < names
    files = {"a.c": "void f(void) {" + "".join(f"{name}(1.f);" for name in names) + "}", "a.h": "void f(void);"}
    folder = recipe_of(tmp_path / "op", files, a={"backend": "gpu", "sources": ["a.c"], "ffi_headers": ["a.h"]})
    errors = site.run("build", folder, "-t", "sm_52", status=1).stderr
    assert set(re.search(r"It uses (.*), which opforge's TH and THC do not have", errors)[1].split(", ")) == names


def test_a_forgotten_source_and_a_module_of_another_name_get_their_own_cure(site, tmp_path):
    files = {
        "a.cpp": MODULE % ("at::Tensor mine(at::Tensor);", 'm.def("mine", &mine)'),
        "b.cpp": MODULE.replace("TORCH_EXTENSION_NAME", "old_name") % ("", ""),
        "d.cpp": "#include <torch/script.h>",
    }
    files |= {
        "c.c": "#include <TH/TH.h>\nvoid f(THIntTensor* t) { THIntTensor_lerp(t); }",
        "c.h": "void f(THIntTensor*);",
    }
    ffi = {"sources": ["c.c"], "ffi_headers": ["c.h"]}
    folder = recipe_of(tmp_path / "op", files, c=ffi, **{name: {"sources": [f"{name}.cpp"]} for name in "abd"})
    errors = site.run("build", folder, "-t", "cpu", status=1).stderr
    assert "uses THIntTensor_lerp, which opforge's TH and THC do not have" in errors
    assert "uses mine(at::Tensor), which nothing defines" in errors
    assert "is no Python module b. Its sources call it old_name." in errors
    assert "is no Python module d. No source has PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) or registers an" in errors
    assert "classic" not in errors


def test_a_function_of_torchs_that_is_declared_by_hand_points_to_classic(site, tmp_path):
    code = MODULE % ("namespace at::native { Tensor relu(const Tensor&); }", 'm.def("relu", &at::native::relu)')
    folder = recipe_of(tmp_path / "op", {"a.cpp": code}, a={"sources": ["a.cpp"]})
    errors = site.run("build", folder, "-t", "cpu", status=1).stderr
    assert 'it uses at::native::relu(at::Tensor const&). Set abi = "classic" for this extension.' in errors


LOADS_OPERATORS = """
import ctypes, sys, threading, torch

def keep_loading():
    while True:
        ctypes.CDLL("libm.so.6")
sys.setswitchinterval(1e-6)
threading.Thread(target=keep_loading, daemon=True).start()
torch.ops.load_library("many.abi3.so")
print(torch.ops.many.plus_299(torch.ones(1)).item())
"""


def test_a_library_of_operators_needs_no_module_and_loads_while_another_thread_loads(site, tmp_path, torch_python):
    """It registers under the loader's lock. Giving the GIL away there would hang both threads."""
    code = """#include <torch/library.h>
        TORCH_LIBRARY(many, m) {
          for (int n = 0; n < 300; ++n) m.def(c10::str("plus_", n).c_str(), [n](at::Tensor x) { return x + n; });
        }"""
    folder = recipe_of(tmp_path / "op", {"a.cpp": code}, many={"sources": ["a.cpp"]})
    place = unpacked(site, site.run("build", folder, "-t", "cpu"))
    done = subprocess.run([torch_python, "-c", LOADS_OPERATORS], cwd=place, capture_output=True, text=True, timeout=300)
    assert done.stdout == "300.0\n", done.stderr


STAND_IN_CUDA = """
#include <cuda_runtime_api.h>
#include <string>
int own = -1;
std::string asked;
cudaError_t note(std::string what, cudaStream_t on) { asked += what + std::to_string(size_t(on)) + ";"; return {}; }
cudaError_t cudaSetDevice(int card) { own = card; return {}; }
cudaError_t cudaGetDevice(int* card) { *card = own; return {}; }
cudaError_t cudaGetLastError() { return {}; }
const char* cudaGetErrorString(cudaError_t) { return ""; }
cudaError_t cudaEventCreateWithFlags(cudaEvent_t*, unsigned) { return {}; }
cudaError_t cudaEventDestroy(cudaEvent_t) { return {}; }
cudaError_t cudaEventRecord(cudaEvent_t, cudaStream_t on) { return note("mark ", on); }
cudaError_t cudaStreamWaitEvent(cudaStream_t on, cudaEvent_t, unsigned) { return note("wait ", on); }
cudaError_t cudaMemsetAsync(void*, int, size_t, cudaStream_t on) { return note("clear ", on); }
"""
STAND_IN_CARDS = """
import gc, sys, torch
from torch._subclasses.fake_tensor import FakeTensorMode
import cards

current = [0]
def exchange(card):
    before, current[0] = current[0], card
    return before
torch.cuda._exchange_device = torch.cuda._maybe_exchange_device = exchange
torch.cuda.current_device = lambda: current[0]
stream = [0]
torch._C._cuda_getCurrentRawStream = lambda card: stream[0]
with FakeTensorMode():
    on = [torch.empty(1, device="meta"), torch.empty(1, device="meta")]
    for index, tensor in enumerate(on):
        tensor.fake_device = torch.device("cuda", index + 1)
    print(cards.where([torch.empty(1), on[0]], on[1]), current)
    try:
        cards.fail(on[1])
    except RuntimeError:
        print(current)
    for torchs, sources in [(0, 0), (7, 7), (7, 0)]:
        stream[0] = torchs
        print(cards.clear(on[0], sources))

given = torch.ones(3)
def holdings(calls):
    for _ in range(calls):
        cards.work(given, [given], name="x")
        try:
            cards.fail(given)
        except RuntimeError:
            pass
    gc.collect()
    return sys.getallocatedblocks(), sys.getrefcount(given), sys.getrefcount(torch.float32), cards.bytes_in_use()
before, after = holdings(1000), holdings(10000)
print([abs(b - a) < 1000 for a, b in zip(before, after)])
"""


def test_a_call_runs_on_its_tensors_card_and_stream_and_leaks_nothing(site, tmp_path, torch_python):
    """Two cards are stood in for: in torch by tensors with no memory, and in CUDA by STAND_IN_CUDA."""
    code = """
        #include <c10/cuda/CUDAGuard.h>
        #include <malloc.h>
        extern int own;
        extern std::string asked;
        std::string clear(at::Tensor, size_t stream) {
          cudaMemsetAsync(nullptr, 0, 0, reinterpret_cast<cudaStream_t>(stream));
          return std::exchange(asked, "");
        }
        auto where(std::vector<at::Tensor> first, at::Tensor second) {
          std::vector<int> seen{own, at::cuda::current_device()};
          {
            const at::cuda::CUDAGuard guard(second.device());
            seen.insert(seen.end(), {own, at::cuda::current_device()});
          }
          seen.insert(seen.end(), {own, at::cuda::current_device()});
          return seen;
        }
        auto work(at::Tensor x, std::vector<at::Tensor> all, std::string name) {
          at::from_blob(x.data_ptr(), {3}).index({at::indexing::Slice(1)}).add_(0);
          return std::make_tuple(at::empty(x.sizes(), x.options()), at::cat(all).sort(), x[0].item<float>(), name);
        }"""
    bound = """m.def("where", where).def("clear", clear);
        m.def("work", work, py::arg("x"), py::arg("all"), py::arg("name"));
        m.def("fail", [](at::Tensor x) { x.view({7}); });
        m.def("bytes_in_use", [] { return mallinfo().uordblks / 100; })"""
    files = {"a.cpp": MODULE % (code, bound), "cuda.cpp": STAND_IN_CUDA}
    folder = recipe_of(tmp_path / "op", files, cards={"backend": "gpu", "sources": [*files]})
    place = unpacked(site, site.run("build", folder, "-t", "sm_52"))
    done = subprocess.run([torch_python, "-c", STAND_IN_CARDS], cwd=place, capture_output=True, text=True)
    streams = ["clear 0;", "clear 7;", "mark 7;wait 0;clear 0;mark 0;wait 7;"]
    expected = ["[1, 1, 2, 2, 1, 1] [0]", "[0]", *streams, "[True, True, True, True]"]
    assert done.stdout.splitlines() == expected, done.stderr


def test_the_half_for_cards_compiles_for_the_oldest_ones(site, tmp_path):
    files = {path.name: path.read_text() for path in (BODY / "csrc").iterdir()}
    files["module.cpp"] = MODULE % ("void add_card_cases();", "add_card_cases()")
    ffi = {"backend": "gpu", "sources": ["thc.c"], "ffi_headers": ["thc.h"]}
    folder = recipe_of(tmp_path / "op", files, card={"backend": "gpu", "sources": ["module.cpp", "card.cu"]}, thc=ffi)
    place = unpacked(site, site.run("build", folder, "-t", "sm_52"))
    library = (place / "card.abi3.so").read_bytes()
    assert device_code(library) == DeviceCode(("sm_52",), ("sm_52",))
    assert b"libtorch.so" not in library
    assert b"libcublas" not in library


def test_an_error_at_the_end_of_a_cuda_source_names_it(site, tmp_path):
    files = {"fine.cu": "__global__ void f() {}", "open.cu": "namespace open {"}
    folder = recipe_of(tmp_path / "op", files, a={"backend": "gpu", "abi": "stable", "sources": [*files]})
    assert '  open.cu, at its end: error: expected a "}"' in site.run("build", folder, "-t", "sm_52", status=1).stderr


def test_what_hip_lacks_is_named(docker_site, tmp_path):
    files = {
        "warp.cu": "__global__ void sum(int* x) { *x += __shfl_down_sync(~0u, *x, 16); }",
        "old.cu": "__global__ void first(int* x) { *x = __shfl(*x, 0); }",
        "graph.cu": "void f() { cudaProfilerStart(); }",
        "groups.cu": "#include <cooperative_groups.h>",
        "fine.cu": "#ifdef __HIP__\n__global__ void f(c10::Half* x) { *x = __shfl_down(*x, 1); }\n#endif",
    }
    extensions = {name[:-3]: {"backend": "gpu", "sources": [name]} for name in files}
    done = docker_site.run("build", recipe_of(tmp_path / "op", files, **extensions), "-t", "gfx90a", "--json", status=1)
    [job] = json.loads(done.stdout)["jobs"]
    assert {each["extension"] for each in job["failed_libraries"]} == extensions.keys() - {"fine"}
    lacking = ["__shfl_down_sync", "__shfl over 32 lanes", "cudaProfilerStart", "cooperative_groups.h"]
    assert re.findall(r"ROCm has no (.+?) that is known", job["error"]) == lacking
