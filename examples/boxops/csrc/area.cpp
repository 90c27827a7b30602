// On the stable ABI: this library works with every torch from 2.10.
#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>
#include <torch/csrc/stable/tensor.h>

using torch::stable::Tensor;

Tensor area(Tensor input) {
  STD_TORCH_CHECK(input.dim() == 2 && input.size(1) == 4, "boxes must have the shape (N, 4)");
  const Tensor boxes = torch::stable::contiguous(input);
  Tensor areas = torch::stable::new_empty(boxes, {boxes.size(0)});
  const float* box = boxes.const_data_ptr<float>();
  float* out = areas.mutable_data_ptr<float>();
  for (int64_t i = 0; i < boxes.size(0); ++i, box += 4) out[i] = (box[2] - box[0]) * (box[3] - box[1]);
  return areas;
}

STABLE_TORCH_LIBRARY_FRAGMENT(boxops, m) { m.def("area(Tensor boxes) -> Tensor"); }
STABLE_TORCH_LIBRARY_IMPL(boxops, CPU, m) { m.impl("area", TORCH_BOX(&area)); }
