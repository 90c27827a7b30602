// Small pieces that several kernels use.
#pragma once

#include "gpu/platform.cuh"

namespace detops {

// Removes the lowest set bit from `mask` and returns its position.
DETOPS_DEVICE int pop_bit(unsigned& mask) {
  const int position = __ffs(mask) - 1;
  mask &= mask - 1;
  return position;
}

// Every thread of the team gets the result.
template <class T, class Combine>
DETOPS_DEVICE T team_reduce(T value, const Combine& combine) {
  DETOPS_UNROLL
  for (int distance = kTeam / 2; distance > 0; distance /= 2) value = combine(value, shuffle(value, lane() ^ distance));
  return value;
}

// N values that one instruction loads, if they fit in 16 bytes.
template <class T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack {
  T at[N];
};

// Cuts a workspace into arrays. Cutting a null one measures it, so a layout is written only once.
class Arena {
 public:
  explicit Arena(void* base) : base_(reinterpret_cast<uintptr_t>(base)) {}

  template <class T>
  T* take(int64_t count) {
    T* array = reinterpret_cast<T*>(base_ + used_);
    used_ += ceil_div<size_t>(count * sizeof(T), 128) * 128;
    return array;
  }
  size_t used() const { return used_; }

 private:
  uintptr_t base_;
  size_t used_ = 0;
};

}  // namespace detops
