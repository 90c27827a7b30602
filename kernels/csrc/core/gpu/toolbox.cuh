// Small pieces that several kernels use.
#pragma once

#include "core/gpu/platform.cuh"

namespace detops {

// Removes the lowest set bit from `mask` and returns its position.
DETOPS_DEVICE int pop_bit(unsigned& mask) {
  const int position = __ffs(mask) - 1;
  mask &= mask - 1;
  return position;
}

struct Sum {
  template <class T>
  DETOPS_DEVICE T operator()(T a, T b) const {
    return a + b;
  }
};

struct Lesser {
  template <class T>
  DETOPS_DEVICE T operator()(T a, T b) const {
    return lesser(a, b);
  }
};

struct Greater {
  template <class T>
  DETOPS_DEVICE T operator()(T a, T b) const {
    return greater(a, b);
  }
};

// Every thread of the warp gets the result.
template <class T, class Combine>
DETOPS_DEVICE T warp_reduce(T value, const Combine& combine) {
  DETOPS_UNROLL
  for (int distance = kWarp / 2; distance > 0; distance /= 2) value = combine(value, shuffle(value, lane() ^ distance));
  return value;
}

// Adds the warp's votes to a counter, and gives each thread that voted a place of its own.
DETOPS_DEVICE int append(int* length, bool vote) {
  const unsigned votes = ballot(vote);
  const int first = lane() == 0 && votes ? atomicAdd(length, __popc(votes)) : 0;
  return shuffle(first, 0) + __popc(votes & ((1u << lane()) - 1));
}

// Divides many numbers below 2^31 by one positive number, in a few instructions where `/` takes twenty.
class Divider {
 public:
  struct Result {
    int quotient, remainder;
  };

  DETOPS_INLINE explicit Divider(int divisor = 1) : divisor_(divisor), reciprocal_(~0u / unsigned(divisor)) {}

  DETOPS_DEVICE Result operator()(int number) const {
    const int guess = int(__umulhi(number, reciprocal_)), rest = number - guess * divisor_;  // at most one short
    return rest < divisor_ ? Result{guess, rest} : Result{guess + 1, rest - divisor_};
  }

 private:
  int divisor_;
  unsigned reciprocal_;
};

// N values that one instruction loads, if they fit in 16 bytes.
template <class T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack {
  T at[N];
};

constexpr int kPackedBytes = 16;

// Values that stay in four registers, as they were loaded, until they are read.
template <class T>
struct Packed {
  static constexpr int kCount = kPackedBytes / sizeof(T);

  uint4 words;

  DETOPS_DEVICE static Packed load(const T* from) { return {*reinterpret_cast<const uint4*>(from)}; }
  DETOPS_DEVICE void store(T* to) const { *reinterpret_cast<uint4*>(to) = words; }
  DETOPS_DEVICE Real<T> operator[](int i) const { return bit_cast<Pack<T, kCount>>(words).at[i]; }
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
