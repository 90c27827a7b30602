// Stands for ATen's and c10's CUDA headers: streams, guards and checks.
#pragma once

#include <cublas_v2.h>
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <opforge/aten.h>

#define C10_CUDA_CHECK(...)                                                                             \
  do {                                                                                                  \
    const cudaError_t opforge_status = (__VA_ARGS__);                                                   \
    if (opforge_status != cudaSuccess) (void)cudaGetLastError(); /* so that it is reported only once */ \
    OPFORGE_CHECK(AcceleratorError, opforge_status == cudaSuccess,                                      \
                  "CUDA error: ", cudaGetErrorString(opforge_status));                                  \
  } while (false)
#define AT_CUDA_CHECK(...) C10_CUDA_CHECK(__VA_ARGS__)
#define C10_CUDA_KERNEL_LAUNCH_CHECK() C10_CUDA_CHECK(cudaGetLastError())

namespace c10::cuda {

inline DeviceIndex current_device() { OPFORGE_RETURN(DeviceIndex, "cuda.current_device"); }
inline DeviceIndex device_count() { OPFORGE_RETURN(DeviceIndex, "cuda.device_count"); }

class CUDAStream {
 public:
  CUDAStream(cudaStream_t stream, DeviceIndex card) : stream_(stream), card_(card) {}
  cudaStream_t stream() const { return stream_; }
  operator cudaStream_t() const { return stream_; }
  DeviceIndex device_index() const { return card_; }
  void synchronize() const {
    const DeviceGuard guard({kCUDA, card_});
    C10_CUDA_CHECK(cudaStreamSynchronize(stream_));
  }

 private:
  cudaStream_t stream_;
  DeviceIndex card_;
};

CUDAStream getCurrentCUDAStream(DeviceIndex card = -1);
inline CUDAStream getDefaultCUDAStream(DeviceIndex card = -1) { return {nullptr, card < 0 ? current_device() : card}; }

struct OptionalCUDAGuard : OptionalDeviceGuard {
  OptionalCUDAGuard() = default;
  explicit OptionalCUDAGuard(optional<Device> device) : OptionalDeviceGuard(device) {
    TORCH_CHECK(!device || device->is_cuda(), "A CUDA guard was given the device ", *device);
  }
  explicit OptionalCUDAGuard(optional<DeviceIndex> card)
      : OptionalDeviceGuard(card ? optional<Device>({kCUDA, *card}) : nullopt) {}
};

struct CUDAGuard : OptionalCUDAGuard {
  explicit CUDAGuard(Device device) : OptionalCUDAGuard(optional<Device>(device)) {}
  explicit CUDAGuard(DeviceIndex card) : CUDAGuard(Device(kCUDA, card)) {}
};

}  // namespace c10::cuda

namespace at::cuda {

inline cublasHandle_t getCurrentCUDABlasHandle() {
  static opforge::Operator op{"cuda.current_blas_handle"};
  return reinterpret_cast<cublasHandle_t>(opforge::call<int64_t>(op, {}));
}

inline cudaDeviceProp* getDeviceProperties(DeviceIndex card) {
  static std::mutex mutex;
  static std::map<int, cudaDeviceProp> known;
  const std::lock_guard<std::mutex> lock(mutex);
  if (!known.count(card)) {
    cudaDeviceProp properties;
    C10_CUDA_CHECK(cudaGetDeviceProperties(&properties, card));
    known[card] = properties;
  }
  return &known[card];
}
inline cudaDeviceProp* getCurrentDeviceProperties() { return getDeviceProperties(current_device()); }

inline bool check_device(ArrayRef<Tensor> tensors) {
  const auto is_here = [](const Tensor& each) { return each.device() == Device(kCUDA, current_device()); };
  return std::all_of(tensors.begin(), tensors.end(), is_here);
}

template <typename T>
C10_HOST_DEVICE inline T ATenCeilDiv(T a, T b) {
  return (a + b - 1) / b;
}

namespace detail {

inline bool canUse32BitIndexMath(const Tensor& tensor, int64_t limit = INT32_MAX) {
  if (tensor.numel() == 0) return limit > 0;
  int64_t last = 0;
  for (int64_t dim = 0; dim < tensor.dim(); ++dim) last += (tensor.size(dim) - 1) * tensor.stride(dim);
  return tensor.numel() < limit && last < limit;
}

}  // namespace detail
}  // namespace at::cuda

#include <opforge/dead_cuda.h>
