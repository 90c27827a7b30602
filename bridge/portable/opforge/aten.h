// Stands for ATen/ATen.h: tensors, and what is written over them.
#pragma once

#include <opforge/containers.h>
#include <opforge/dispatch.h>
#include <opforge/literals.h>
#include <opforge/tensor.h>
#include <torch/headeronly/version.h>

// Sources rely on what ATen brings in. <math.h> is not among it, and must not be: it would change which `sqrt` an
// unqualified call means. <stdlib.h> does the same for `abs`, so it is here only for a torch that brought it in.
#ifndef OPFORGE_ABS_OF_INTS
#include <stdlib.h>
#endif

#include <algorithm>
#include <array>
#include <cassert>
#include <climits>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <functional>
#include <iostream>
#include <map>
#include <mutex>
#include <numeric>
#include <set>
#include <unordered_map>
#include <unordered_set>

namespace at {

// With a number on the left, ATen fills a tensor of the right side's type. Python would take a reciprocal.
#define OPFORGE_ARITHMETIC(sign, name, swapped)                                       \
  inline Tensor operator sign(const Tensor& x, const Tensor& y) { return x.name(y); } \
  inline Tensor operator sign(const Tensor& x, const Scalar& y) { return x.name(y); } \
  inline Tensor operator sign(const Scalar& x, const Tensor& y) { return swapped; }
OPFORGE_ARITHMETIC(+, add, y.add(x))
OPFORGE_ARITHMETIC(-, sub, empty_like(y).fill_(x).sub_(y))
OPFORGE_ARITHMETIC(*, mul, y.mul(x))
OPFORGE_ARITHMETIC(/, div, empty_like(y).fill_(x).div_(y))
OPFORGE_ARITHMETIC(%, remainder, empty_like(y).fill_(x).remainder_(y))
OPFORGE_ARITHMETIC(&, bitwise_and, y.bitwise_and(x))
OPFORGE_ARITHMETIC(|, bitwise_or, y.bitwise_or(x))
OPFORGE_ARITHMETIC(^, bitwise_xor, y.bitwise_xor(x))
OPFORGE_ARITHMETIC(<, lt, y.gt(x))
OPFORGE_ARITHMETIC(<=, le, y.ge(x))
OPFORGE_ARITHMETIC(>, gt, y.lt(x))
OPFORGE_ARITHMETIC(>=, ge, y.le(x))
OPFORGE_ARITHMETIC(==, eq, y.eq(x))
OPFORGE_ARITHMETIC(!=, ne, y.ne(x))
#undef OPFORGE_ARITHMETIC

// A tensor over memory that the caller owns, and must keep for as long as the tensor is used.
Tensor from_blob(void* data, IntArrayRef sizes, IntArrayRef strides, const TensorOptions& options = {});
Tensor from_blob(void* data, IntArrayRef sizes, const TensorOptions& options = {});

namespace indexing {

constexpr std::nullopt_t None = std::nullopt;
constexpr struct EllipsisIndexType {
} Ellipsis;

struct Slice {
  Slice(optional<int64_t> start = {}, optional<int64_t> stop = {}, optional<int64_t> step = {})
      : bounds{start, stop, step} {}
  optional<int64_t> bounds[3];
};

class TensorIndex {
 public:
  enum Kind { kValue, kEllipsis, kSlice, kTensor };
  TensorIndex(std::nullopt_t) : kind(kValue) {}
  template <typename T, std::enable_if_t<std::is_integral_v<T>, int> = 0>
  TensorIndex(T number) : kind(kValue), value(number) {}
  TensorIndex(EllipsisIndexType) : kind(kEllipsis) {}
  TensorIndex(const char* dots) : kind(kEllipsis) {
    TORCH_CHECK_VALUE(!std::strcmp(dots, "..."), "Expected \"...\" as an index, and got \"", dots, '"');
  }
  TensorIndex(Slice slice) : kind(kSlice), slice(slice) {}
  TensorIndex(Tensor tensor) : kind(kTensor), tensor(std::move(tensor)) {}

  Kind kind;
  optional<Scalar> value;
  Slice slice;
  Tensor tensor;
};

}  // namespace indexing

struct TensorArg {
  TensorArg(const Tensor& tensor, const char* name, int position) : tensor(tensor), name(name), position(position) {}
  // This once held a copy, so sources give it temporaries.
  TensorArg(Tensor&& tensor, const char* name, int position)
      : kept(std::make_shared<Tensor>(std::move(tensor))), tensor(*kept), name(name), position(position) {}
  const Tensor* operator->() const { return &tensor; }
  std::shared_ptr<const Tensor> kept;
  const Tensor& tensor;
  const char* name;
  int position;
};

using CheckedFrom = const char*;
void checkAllSameGPU(CheckedFrom caller, ArrayRef<TensorArg> tensors);
void checkAllSameType(CheckedFrom caller, ArrayRef<TensorArg> tensors);

inline optional<Device> device_of(const Tensor& tensor) {
  return tensor.defined() ? optional<Device>(tensor.device()) : nullopt;
}

class Context {
 public:
  bool deterministicAlgorithms() const { OPFORGE_RETURN(bool, "_C._get_deterministic_algorithms"); }
  static void alertNotDeterministic(std::string_view caller);
};
Context& globalContext();

struct GradMode {
  static bool is_enabled() { OPFORGE_RETURN(bool, "is_grad_enabled"); }
  static void set_enabled(bool enabled);
};

class AutoGradMode {
 public:
  explicit AutoGradMode(bool enabled) { GradMode::set_enabled(enabled); }
  AutoGradMode(const AutoGradMode&) = delete;
  ~AutoGradMode() { GradMode::set_enabled(was_enabled_); }

 private:
  const bool was_enabled_ = GradMode::is_enabled();
};

struct NoGradGuard : AutoGradMode {
  NoGradGuard() : AutoGradMode(false) {}
};

}  // namespace at

namespace c10 {

// Makes a card the current one for a while, for torch and for this library's own CUDA runtime.
class OptionalDeviceGuard {
 public:
  OptionalDeviceGuard() = default;
  explicit OptionalDeviceGuard(optional<Device> device);
  OptionalDeviceGuard(const OptionalDeviceGuard&) = delete;
  ~OptionalDeviceGuard();

 private:
  int card_ = -1, previous_ = -1, own_previous_ = -1;
};

struct DeviceGuard : OptionalDeviceGuard {
  explicit DeviceGuard(Device device) : OptionalDeviceGuard(device) {}
};

}  // namespace c10

namespace torch {

using namespace at;

constexpr ScalarType kUInt8 = kByte, kInt8 = kChar, kInt16 = kShort, kInt32 = kInt, kInt64 = kLong;
constexpr ScalarType kFloat16 = kHalf, kFloat32 = kFloat, kFloat64 = kDouble;
constexpr ScalarType kU8 = kByte, kI8 = kChar, kI16 = kShort, kI32 = kInt, kI64 = kLong;
constexpr ScalarType kF16 = kHalf, kF32 = kFloat, kF64 = kDouble;
using Dtype = ScalarType;

namespace autograd {
using Variable = Tensor;
}

}  // namespace torch

#include <opforge/dead_aten.h>

static int& FLAGS_caffe2_log_level [[maybe_unused]] = opforge::logging::lowest_printed;
