// CUDA's names for HIP's, in C and C++, so that CUDA sources compile for ROCm as they are.
//
// Only what means the same is here. The `_sync` warp functions are left out on purpose: their callers count on 32
// lanes, AMD's data-centre cards have 64, and a build that fails is better than one that sums half a warp.
#pragma once

// From HIP 6.2 they can be turned on, and from 7 they must be turned off.
#undef HIP_ENABLE_WARP_SYNC_BUILTINS
#define HIP_DISABLE_WARP_SYNC_BUILTINS 1

#ifdef __HIPCC__
#include <hip/hip_fp16.h>
#include <hip/hip_runtime.h>
#else
#include <hip/hip_runtime_api.h>
#endif

// Sources choose between old and new calls by these.
#define CUDA_VERSION 12000
#define CUDART_VERSION 12000

#define cudaDeviceSynchronize hipDeviceSynchronize
#define cudaError_t hipError_t
#define cudaErrorInvalidValue hipErrorInvalidValue
#define cudaEvent_t hipEvent_t
#define cudaEventCreate hipEventCreate
#define cudaEventDestroy hipEventDestroy
#define cudaEventElapsedTime hipEventElapsedTime
#define cudaEventRecord hipEventRecord
#define cudaEventSynchronize hipEventSynchronize
#define cudaFree hipFree
#define cudaGetDevice hipGetDevice
#define cudaGetDeviceCount hipGetDeviceCount
#define cudaGetDeviceProperties hipGetDeviceProperties
#define cudaGetErrorName hipGetErrorName
#define cudaGetErrorString hipGetErrorString
#define cudaGetLastError hipGetLastError
#define cudaLaunchKernel hipLaunchKernel
#define cudaMalloc hipMalloc
#define cudaMemGetInfo hipMemGetInfo
#define cudaMemcpy hipMemcpy
#define cudaMemcpyAsync hipMemcpyAsync
#define cudaMemcpyDefault hipMemcpyDefault
#define cudaMemcpyDeviceToDevice hipMemcpyDeviceToDevice
#define cudaMemcpyDeviceToHost hipMemcpyDeviceToHost
#define cudaMemcpyHostToDevice hipMemcpyHostToDevice
#define cudaMemcpyHostToHost hipMemcpyHostToHost
#define cudaMemcpyKind hipMemcpyKind
#define cudaMemset hipMemset
#define cudaMemsetAsync hipMemsetAsync
#define cudaPeekAtLastError hipPeekAtLastError
#define cudaSetDevice hipSetDevice
#define cudaStream_t hipStream_t
#define cudaStreamCreate hipStreamCreate
#define cudaStreamDestroy hipStreamDestroy
#define cudaStreamSynchronize hipStreamSynchronize
#define cudaStreamWaitEvent hipStreamWaitEvent
#define cudaSuccess hipSuccess
#define cudaDeviceProp hipDeviceProp_t
#define cudaError hipError_t
#define cudaErrorMemoryAllocation hipErrorOutOfMemory
#define cudaFreeHost hipHostFree
#define cudaThreadSynchronize hipDeviceSynchronize

#ifdef __HIPCC__

// CUDA has `min` and `max` for floats, halves and mixed types, on the host too. HIP would cut those to ints, or refuse.
#include <cmath>
#include <type_traits>
namespace opforge {
template <typename T>
using Number = std::enable_if_t<std::is_convertible_v<T, float>, std::conditional_t<std::is_class_v<T>, float, T>>;
}
#define OPFORGE_ROW(name, sign)                                                                           \
  template <typename A, typename B, typename T = decltype(opforge::Number<A>() + opforge::Number<B>())>   \
  __host__ __device__ inline T name(A a, B b) {                                                           \
    if constexpr (std::is_floating_point_v<T>) return std::f##name(static_cast<T>(a), static_cast<T>(b)); \
    return static_cast<T>(a) sign static_cast<T>(b) ? static_cast<T>(a) : static_cast<T>(b);              \
  }
OPFORGE_ROW(min, <)
OPFORGE_ROW(max, >)
#undef OPFORGE_ROW

// Sources mark their device code under __CUDACC__. torch's headers take it to mean NVIDIA, so they are read first.
#include <torch/headeronly/core/ScalarType.h>
#include <torch/headeronly/core/TensorAccessor.h>
#define __CUDACC__ 1

// HIP 5.7 gained shuffles of __half, and with them that of a c10::Half became ambiguous. Templates yield to a source's
// own.
#define OPFORGE_ROW(name)                                                        \
  template <typename T, std::enable_if_t<std::is_same_v<T, c10::Half>, int> = 0> \
  __device__ inline T name(T value, int lane, int width = warpSize) {            \
    return value.x = name(static_cast<unsigned>(value.x), lane, width), value;   \
  }
OPFORGE_ROW(__shfl)
OPFORGE_ROW(__shfl_down)
OPFORGE_ROW(__shfl_up)
OPFORGE_ROW(__shfl_xor)
#undef OPFORGE_ROW

// HIP has these names too, over all of a warp's lanes. A source that knows nothing of HIP counts on 32.
#ifdef OPFORGE_WARPS_OF_32
#define __all(...) __all_of_32_lanes(__VA_ARGS__)
#define __any(...) __any_of_32_lanes(__VA_ARGS__)
#define __ballot(...) __ballot_of_32_lanes(__VA_ARGS__)
#define __shfl(...) __shfl_of_32_lanes(__VA_ARGS__)
#define __shfl_down(...) __shfl_down_of_32_lanes(__VA_ARGS__)
#define __shfl_up(...) __shfl_up_of_32_lanes(__VA_ARGS__)
#define __shfl_xor(...) __shfl_xor_of_32_lanes(__VA_ARGS__)
#endif

#endif
