// Stands for c10/cuda/CUDACachingAllocator.h: memory from torch's own pool, for the current card and stream.
#pragma once

#include <opforge/cuda.h>

namespace c10 {

namespace cuda::CUDACachingAllocator {

inline void* raw_alloc(size_t bytes) {
  static opforge::Operator op{"cuda.caching_allocator_alloc"};
  return reinterpret_cast<void*>(opforge::call<int64_t>(op, {bytes}));
}
inline void raw_delete(void* memory) {
  OPFORGE_WRITE("cuda.caching_allocator_delete", reinterpret_cast<int64_t>(memory));
}
inline void emptyCache() { OPFORGE_WRITE("cuda.empty_cache"); }

}  // namespace cuda::CUDACachingAllocator

// It holds a tensor, which is safe to drop even after Python has ended.
class DataPtr {
 public:
  DataPtr() = default;
  explicit DataPtr(at::Tensor bytes) : bytes_(std::move(bytes)) {}
  DataPtr(DataPtr&&) = default;
  DataPtr& operator=(DataPtr&&) = default;
  void* get() const { return bytes_.defined() ? bytes_.data_ptr() : nullptr; }
  void clear() { bytes_.reset(); }

 private:
  at::Tensor bytes_;
};

struct Allocator {
  DataPtr allocate(size_t bytes) const { return DataPtr(at::empty(bytes, TensorOptions(kByte).device(kCUDA))); }
  void* raw_allocate(size_t bytes) const { return cuda::CUDACachingAllocator::raw_alloc(bytes); }
  void raw_deallocate(void* memory) const { cuda::CUDACachingAllocator::raw_delete(memory); }
};

namespace cuda::CUDACachingAllocator {

inline Allocator* get() {
  static Allocator allocator;
  return &allocator;
}

}  // namespace cuda::CUDACachingAllocator
}  // namespace c10
