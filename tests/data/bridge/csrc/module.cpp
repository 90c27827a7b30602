#include <ATen/AccumulateType.h>
#include <ATen/OpMathType.h>
#include <ATen/Parallel.h>
#include <TH/TH.h>
#include <pybind11/functional.h>
#include <pybind11/numpy.h>
#include <torch/csrc/autograd/VariableTypeUtils.h>

#include <thread>

#include "cases.h"

void add_card_cases();

namespace {

enum class Mode { kSum, kMean = 5 };
enum class Other { kOne = 1 };

int64_t plain(int a, float b, bool c) { return a + b * 10 + c * 1000; }

int without_return(Tensor t) { t.add_(1); }

at::IntArrayRef noted;

void add_cases() {
#include "operators.inc"
#include "references.inc"
#include "tensors.inc"
#include "containers.inc"
}

#include "arrays.inc"
#include "classes.inc"
#include "objects.inc"

}  // namespace

#include "library.inc"

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  using namespace pybind11::literals;
  add_cases();
#ifdef WITH_CUDA
  add_card_cases();
#endif
  add_arrays(m);
  add_classes(m);
  add_objects(m);
  m.def("tripled", [](Tensor t) { return Scale::apply(t, 3.0, c10::optional<Tensor>()); });
  m.doc() = "Both ways";
  m.attr("answer") = 42;
  m.def("cases", [] {
    std::vector<std::string> names;
    for (const auto& each : cases()) names.push_back(each.first);
    return names;
  });
  m.def("run", [](const std::string& name, INPUTS) {
    const Outcome outcome = cases().at(name)(x, y, z, v, i, m);
    return std::make_tuple(outcome.tensors, outcome.text);
  });

  py::enum_<Mode>(m, "Mode").value("Sum", Mode::kSum).value("Mean", Mode::kMean).export_values();
  m.def("plain", &plain, "Three numbers");
  m.def("keywords", plain, py::arg("a"), py::arg("b") = 1.5, "c"_a = true);
  m.def("narrow", [](int8_t a, unsigned b, size_t c) { return std::make_tuple(a, b, c); });
  m.def("text", [](const std::string& text) { return text + "!"; });
  m.def("maybe", [](c10::optional<Tensor> t, std::optional<int> n) { return std::make_pair(t, n); }, "t"_a = py::none(), "n"_a = c10::nullopt);
  m.def("lists", [](std::vector<Tensor> tensors, std::vector<std::vector<double>> rows) { return std::make_pair(tensors, rows); });
  m.def("pair", [](std::tuple<int, std::string> both) { return both; });
  m.def("shape", [](at::IntArrayRef sizes) { return at::zeros(sizes); });
  m.def("cast", [](const Tensor& t, at::ScalarType type) { return std::make_pair(t.to(type), t.scalar_type()); });
  m.def("mode", [](Mode mode) { return mode == Mode::kSum ? Mode::kMean : Mode::kSum; });
  m.def("either", [](double) { return "float"; }).def("either", [](int) { return "int"; }).def("either", [](Tensor) { return "Tensor"; });
  m.def("same", [](Tensor& t) -> Tensor& { return t; }, py::call_guard<py::gil_scoped_release>());
  m.def("nothing", [] { py::gil_scoped_release released; });
  m.def("racy", [] { at::globalContext().alertNotDeterministic("racy"); });
  m.def("warn", [] { TORCH_WARN("careful: ", 1); });
  m.def("scaled", [](Tensor t) { return t * t.size(0) + at::ones({1}); });
  m.def("two_names", [](Tensor a, Tensor b) {
    const int64_t before = b.size(0);
    a.resize_({2});
    return std::make_pair(before, b.size(0));
  });
  m.def("shared_buffer", [](Tensor t) {
    static int64_t buffer;
    buffer = t.size(0);
    t.add(1).sum();
    return buffer;
  });
  m.def("bytes_as_mask", [](Tensor t, Tensor mask) { return t.masked_fill_(mask, 0).masked_select(1 - mask); });
  m.def("first", [](Tensor t) { return t.data_ptr<float>()[0]; });
  m.def("without_return", without_return);
  m.def("note_sizes", [](Tensor t) { noted = t.sizes(); }).def("noted_sizes", [] { return noted.vec(); });
  const std::string part = "a_name_that_is_built_";
  m.def("made_up", [](int value) { return value; }, py::arg((part + "at_run_time").c_str()));
  py::enum_<Other> other(m, "MadeUp");
  other.value((part + "at_run_time").c_str(), Other::kOne);
  m.def("no_text", []() -> const char* { return nullptr; });
  m.def("leave", [](int status) { std::exit(status); });
}
