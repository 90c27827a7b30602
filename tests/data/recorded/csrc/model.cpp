#include <torch/extension.h>

using at::Tensor;

enum class Mode { kSum, kMean = 5 };

static double gain = 1;

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  py::enum_<Mode>(m, "Mode").value("Sum", Mode::kSum).value("Mean", Mode::kMean);
  m.def("scale", [](Tensor x, double by) { return x * by; }, py::arg("x"), py::arg("by") = 2.0);
  m.def("reduce", [](std::vector<Tensor> parts, Mode mode, c10::optional<Tensor> bias) {
    const Tensor all = at::cat(parts), total = mode == Mode::kSum ? all.sum() : all.mean();
    return std::make_tuple(bias ? total + *bias : total, mode);
  });
  m.def("strides", [](Tensor x) { return x.stride(0) * 100 + x.stride(1); });
  m.def("bump", [](Tensor written, Tensor read) {
    written.add_(1);
    return read.clone();
  });
  m.def("above", [](Tensor x, Tensor y) { return (x * 3).gt(y); });
  m.def("order", [](Tensor x) { return std::get<1>(x.sort(0)); });
  m.def("huge", [](Tensor x) { return x.size(0); });

  m.def("noisy", [](Tensor x) { return x + at::rand(x.sizes()); });
  m.def("half_filled", [](Tensor x) {
    Tensor out = at::empty({2, x.size(0)});
    out.select(0, 0).copy_(x);
    return out;
  });
  m.def("set_gain", [](double value) { return gain = value; });
  m.def("gained", [](Tensor x) { return x * gain; });
  m.def("fragile", [](Tensor x) {
    if (gain == 1) std::abort();
    return x + 1;
  });
}

TORCH_LIBRARY_FRAGMENT(untested, m) {
  m.def("halve", [](at::Tensor x) { return x / 2; });
}
