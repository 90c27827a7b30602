// The cases that need a card. Their names begin with "card: ".

#include <ATen/cuda/CUDAContext.h>
#include <THC/THC.h>
#include <ATen/cuda/CUDAUtils.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAGuard.h>
#include <curand_kernel.h>

#include <ATen/cuda/CUDAApplyUtils.cuh>
#include <ATen/cuda/detail/IndexUtils.cuh>
#include <THC/THCAtomics.cuh>
#include <THC/THCDeviceUtils.cuh>

#include "cases.h"

THCState* state = at::globalContext().lazyInitCUDA();

// Each element gets the same number many times, so the order of the threads cannot matter.
template <typename T>
__global__ void add_ones(T* sums) {
  atomicAdd(sums + threadIdx.x % 3, T(1));
  gpuAtomicAdd(sums + 3, T(1));
  gpuAtomicAddNoReturn(sums + 4, T(1));
}

template <typename T>
__global__ void mix(const torch::PackedTensorAccessor32<T, 2, torch::RestrictPtrTraits> in, T* out) {
  const T value = in[blockIdx.x][threadIdx.x];
  out[blockIdx.x * blockDim.x + threadIdx.x] = max(value * value, 0.5) / THCCeilDiv(7, 2) + exp(value / 9);
}

Tensor atomics(const Tensor& x, at::ScalarType type) {
  Tensor sums = at::zeros({c10::elementSize(type) == 1 || type == at::kShort ? 8 : 5}, x.options().dtype(type));  // ATen swaps whole words
  AT_DISPATCH_ALL_TYPES_AND2(at::kHalf, at::kBFloat16, type, "atomics", [&] {
    add_ones<<<1, 100, 0, at::cuda::getCurrentCUDAStream()>>>(sums.data_ptr<scalar_t>());
  });
  C10_CUDA_KERNEL_LAUNCH_CHECK();
  return sums;
}

Tensor mixed(const Tensor& y) {
  const at::cuda::OptionalCUDAGuard guard(device_of(y));
  Tensor out = at::empty({4, 4}, y.options());
  AT_DISPATCH_FLOATING_TYPES(y.type(), "mix", [&] {
    mix<<<4, 4, 0, THCState_getCurrentStream(state)>>>(y.packed_accessor32<scalar_t, 2, torch::RestrictPtrTraits>(), out.data<scalar_t>());
  });
  THCudaCheck(cudaGetLastError());
  return out;
}

Tensor batched_product(Tensor x, Tensor z) {
  float* host[] = {x.data<float>(), x.data<float>() + 8, z.data<float>(), z.data<float>() + 4};
  auto pointers = static_cast<float**>(THCudaMalloc(state, sizeof host));
  AT_CUDA_CHECK(cudaMemcpyAsync(pointers, host, sizeof host, cudaMemcpyHostToDevice, at::cuda::getCurrentCUDAStream()));
  THCudaBlas_SgemmBatched(state, 't', 'n', 2, 2, 4, 1.f, (const float**)pointers, 4, (const float**)pointers, 4, 2.f, pointers + 2, 2, 2);
  at::cuda::getCurrentCUDAStream().synchronize();
  THCudaFree(state, pointers);
  return z;
}

template <typename T, typename Axpy, typename Scal, typename Strided>
Tensor plain_blas(Tensor x, Tensor z, Axpy axpy, Scal scal, Strided strided) {
  const T two = 2;
  cublasHandle_t handle;
  cudaStream_t stream;
  THCublasCheck(cublasGetStream(at::cuda::getCurrentCUDABlasHandle(), &stream));
  THCublasCheck(cublasCreate(&handle));
  THCublasCheck(cublasSetStream(handle, stream));
  THCublasCheck(axpy(handle, 8, &two, x.data<T>(), 2, z.data<T>(), 1));
  THCublasCheck(scal(handle, 4, &two, z.data<T>(), 3));
  THCublasCheck(strided(handle, CUBLAS_OP_T, CUBLAS_OP_N, 2, 2, 4, &two, x.data<T>(), 4, 8, x.data<T>(), 4, 8, &two, z.data<T>(), 2, 4, 2));
  THCublasCheck(cublasDestroy(handle));
  return z;
}

namespace info = at::cuda::detail;

template <int Dims>
__global__ void gather(const info::TensorInfo<float, int> from, float* to) {
  to[threadIdx.x] = from.data[info::IndexToOffset<float, int, Dims>::get(threadIdx.x, from)];
}

// Through memory of the caching allocator.
template <int Dims>
Tensor gathered(const Tensor& y) {
  const auto stream = at::cuda::getCurrentCUDAStream();
  const Tensor out = at::empty({y.numel()}, y.options());
  at::DataPtr first = c10::cuda::CUDACachingAllocator::get()->allocate(out.nbytes());
  void* second = c10::cuda::CUDACachingAllocator::raw_alloc(out.nbytes());
  void* third = c10::cuda::CUDACachingAllocator::get()->raw_allocate(out.nbytes());
  gather<Dims><<<1, y.numel(), 0, stream>>>(info::getTensorInfo<float, int>(y), static_cast<float*>(first.get()));
  cudaMemcpyAsync(second, first.get(), out.nbytes(), cudaMemcpyDefault, stream);
  cudaMemcpyAsync(third, second, out.nbytes(), cudaMemcpyDefault, stream);
  cudaMemcpyAsync(out.data_ptr(), third, out.nbytes(), cudaMemcpyDefault, stream);
  first.clear();
  c10::cuda::CUDACachingAllocator::raw_delete(second);
  c10::cuda::CUDACachingAllocator::get()->raw_deallocate(third);
  c10::cuda::CUDACachingAllocator::emptyCache();
  return out;
}

std::string collapsed(const Tensor& x) {
  std::string text;
  for (const Tensor& t : {x.view({2, 1, 2, 4}), x.view({2, 2, 2, 2}).transpose(0, 2), x.view({1, 4, 4, 1}).narrow(2, 0, 2), x[0][0].view({1, 1, 1, 1})})
    for (int spared = -1; spared < 8; ++spared) {
      auto layout = info::getTensorInfo<float, int64_t>(t);
      if (spared >= 4) layout.reduceDim(spared % 4);
      text += say(layout.collapseDims(spared % 4));
      text += say(layout.isContiguous(), at::IntArrayRef(layout.sizes, layout.dims), at::IntArrayRef(layout.strides, layout.dims));
    }
  return text;
}

__global__ void draw(float* out) {
  curandState_t state;
  curand_init(7, threadIdx.x, 0, &state);
  out[threadIdx.x] = curand_uniform(&state) + curand(&state) % 8;
}

Tensor drawn(Tensor v) {
  draw<<<1, 4, 0, at::cuda::getCurrentCUDAStream()>>>(v.data_ptr<float>());
  return v;
}

IN_LIBRARY(TORCH_LIBRARY_IMPL, TORCH_EXTENSION_NAME, CUDA, m) {
  m.impl("where", [](const Tensor&) { return std::string("CUDA"); });
}

#define ON_CARD(...) NAMED("card: " #__VA_ARGS__, return (__VA_ARGS__))

void add_card_cases() {
  ON_CARD(atomics(x, at::kByte)) ON_CARD(atomics(x, at::kChar)) ON_CARD(atomics(x, at::kShort)) ON_CARD(atomics(x, at::kInt))
  ON_CARD(atomics(x, at::kBFloat16)) ON_CARD(atomics(x, at::kDouble)) ON_CARD(atomics(x, x.scalar_type()))
  ON_CARD(mixed(y)) ON_CARD(batched_product(x, z)) ON_CARD(x.cpu().cuda()) ON_CARD(at::zeros(torch::CUDA(at::kInt), {2}))
  ON_CARD(plain_blas<float>(x, z, cublasSaxpy, cublasSscal, cublasSgemmStridedBatched))
  ON_CARD(plain_blas<double>(x.to(at::kDouble), z.to(at::kDouble), cublasDaxpy, cublasDscal, cublasDgemmStridedBatched))
  ON_CARD(say(at::cuda::getCurrentCUDAStream().stream(), at::cuda::getDefaultCUDAStream().stream(), at::globalContext().getCurrentCUDAStream().stream()))
  ON_CARD(say(+at::cuda::current_device(), +at::cuda::device_count(), +c10::cuda::getCurrentCUDAStream(0).device_index()))
  ON_CARD(say(at::cuda::getCurrentDeviceProperties()->multiProcessorCount, at::cuda::getDeviceProperties(0)->warpSize))
  ON_CARD(say(at::cuda::getCurrentDeviceProperties() == at::cuda::getDeviceProperties(at::cuda::current_device())))
  ON_CARD(say(at::cuda::ATenCeilDiv(7, 2), THCRoundUp(7, 4), at::cuda::detail::canUse32BitIndexMath(y), at::cuda::detail::canUse32BitIndexMath(y, 9)))
  ON_CARD(at::cuda::CUDAGuard(x.get_device()), at::cuda::CUDAGuard(x.device()), at::ones({1}, at::kCUDA))
  ON_CARD(say(at::zeros({1}, at::TensorOptions().pinned_memory(true)).device()))
  ON_CARD(gathered<-1>(y)) ON_CARD(gathered<2>(y)) ON_CARD(collapsed(x)) ON_CARD(drawn(v))
  ON_CARD(say(at::cuda::check_device({x, y}), at::cuda::check_device({x, y.cpu()})))
  NAMED("card: fails: a CUDA error", C10_CUDA_CHECK(cudaSetDevice(99)); return x)
  NAMED("card: fails: a THC error", THCudaCheck(cudaSetDevice(99)); return x)
  NAMED("card: fails: a guard for the CPU", const at::cuda::CUDAGuard guard(at::Device(at::kCPU, 0)); return x)
  NAMED("card: fails: out of memory", return at::empty({int64_t(1) << 42}, x.options()))
}
