// Stands for ATen/cuda/detail/TensorInfo.cuh: a tensor's layout as a kernel's argument.
#pragma once

#include <opforge/cuda.h>

#define MAX_TENSORINFO_DIMS 25

namespace at::cuda::detail {

template <typename T, typename Index>
struct TensorInfo {
  TensorInfo() = default;
  TensorInfo(T* data, int dims, Index given_sizes[], Index given_strides[]) : data(data), dims(dims) {
    TORCH_CHECK(dims < MAX_TENSORINFO_DIMS, "A TensorInfo has fewer than 25 dimensions");
    std::copy_n(given_sizes, dims, sizes);
    std::copy_n(given_strides, dims, strides);
  }

  C10_HOST_DEVICE bool isContiguous() const { return dims == 1 && strides[0] == 1; }

  void reduceDim(int dim) {
    TORCH_CHECK(dim >= 0 && dim < dims, "A TensorInfo of ", dims, " dimensions has none numbered ", dim);
    sizes[dim] = 1;
  }

  // Drops dimensions of one element, and joins those that follow each other in memory. Returns where `spared` is then.
  int collapseDims(int spared = -1) {
    TORCH_CHECK(spared >= -1 && spared < dims, "A TensorInfo of ", dims, " dimensions has none numbered ", spared);
    int last = -1, spared_now = -1;
    for (int dim = 0; dim < dims; ++dim) {
      if (dim != spared && sizes[dim] == 1) continue;
      if (dim != spared && last != spared_now && strides[last] == sizes[dim] * strides[dim]) {
        sizes[last] *= sizes[dim];
      } else {
        sizes[++last] = sizes[dim];
      }
      strides[last] = strides[dim];
      if (dim == spared) spared_now = last;
    }
    dims = std::max(last + 1, 1);
    if (last > 0 || (last == 0 && sizes[0] != 1)) return spared_now;
    sizes[0] = strides[0] = 1;
    return 0;
  }

  T* data = nullptr;
  Index sizes[MAX_TENSORINFO_DIMS];
  Index strides[MAX_TENSORINFO_DIMS];
  int dims = 0;
};

// `Dims` is -1 where only the TensorInfo knows it.
template <typename T, typename Index, int Dims>
struct IndexToOffset {
  static C10_HOST_DEVICE Index get(Index element, const TensorInfo<T, Index>& info) {
    Index offset = 0;
    for (int dim = (Dims == -1 ? info.dims : Dims) - 1; dim > 0; element /= info.sizes[dim--])
      offset += element % info.sizes[dim] * info.strides[dim];
    return offset + element * info.strides[0];
  }
};

template <typename T, typename Index>
TensorInfo<T, Index> getTensorInfo(const Tensor& tensor) {
  std::vector<Index> sizes(tensor.sizes().begin(), tensor.sizes().end());
  std::vector<Index> strides(tensor.strides().begin(), tensor.strides().end());
  return {tensor.data_ptr<T>(), static_cast<int>(tensor.dim()), sizes.data(), strides.data()};
}

}  // namespace at::cuda::detail
