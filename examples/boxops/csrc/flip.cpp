// Classic: this library uses ATen's C++ interface, and so works only with the torch that it was compiled for.
#include <ATen/core/Tensor.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/rsub.h>
#include <torch/library.h>

at::Tensor flip(const at::Tensor& boxes, double width) {
  TORCH_CHECK(boxes.dim() == 2 && boxes.size(1) == 4, "boxes must have the shape (N, 4), not ", boxes.sizes());
  const auto column = [&](int index) { return boxes.select(1, index); };
  return at::stack({at::rsub(column(2), width), column(1), at::rsub(column(0), width), column(3)}, 1);
}

TORCH_LIBRARY_FRAGMENT(boxops, m) { m.def("flip(Tensor boxes, float width) -> Tensor"); }
TORCH_LIBRARY_IMPL(boxops, CPU, m) { m.impl("flip", &flip); }
