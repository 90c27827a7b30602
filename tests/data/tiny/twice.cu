#ifdef USE_ROCM
#include <hip/hip_runtime.h>
#endif
#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>
#include <torch/csrc/stable/tensor.h>

using torch::stable::Tensor;

namespace {

__global__ void kernel(const float* x, float* y) { y[blockIdx.x] = 2 * x[blockIdx.x]; }

Tensor twice(Tensor x) {
  Tensor y = torch::stable::empty_like(x);
  kernel<<<x.numel(), 1>>>(x.const_data_ptr<float>(), y.mutable_data_ptr<float>());
  return y;
}

}  // namespace

STABLE_TORCH_LIBRARY_IMPL(tiny, CUDA, m) { m.impl("twice", TORCH_BOX(&twice)); }
