#include <ATen/core/Tensor.h>
#include <ATen/cuda/CUDAContext.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#include <torch/library.h>

namespace {

__global__ void flip_in_place(float4* boxes, int64_t count, float width) {
  const int64_t i = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
  if (i < count) boxes[i] = {width - boxes[i].z, boxes[i].y, width - boxes[i].x, boxes[i].w};
}

at::Tensor flip(const at::Tensor& boxes, double width) {
  TORCH_CHECK(boxes.dim() == 2 && boxes.size(1) == 4, "boxes must have the shape (N, 4), not ", boxes.sizes());
  const c10::cuda::CUDAGuard guard(boxes.device());
  at::Tensor flipped = boxes.clone(at::MemoryFormat::Contiguous);
  const int64_t count = boxes.size(0);
  flip_in_place<<<count / 256 + 1, 256, 0, at::cuda::getCurrentCUDAStream()>>>(
      reinterpret_cast<float4*>(flipped.data_ptr<float>()), count, width);
  C10_CUDA_KERNEL_LAUNCH_CHECK();
  return flipped;
}

}  // namespace

TORCH_LIBRARY_IMPL(boxops, CUDA, m) { m.impl("flip", &flip); }
