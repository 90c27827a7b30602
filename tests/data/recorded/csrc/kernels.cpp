#include <torch/library.h>

TORCH_LIBRARY_IMPL(untested, CPU, m) {
  m.impl("shift", [](at::Tensor x, double by) { return x + by; });
}
