// The small value types that ATen's signatures are made of. Half, BFloat16 and the enums are torch's own.
#pragma once

#include <opforge/errors.h>
#include <torch/headeronly/core/DeviceType.h>
#include <torch/headeronly/core/Layout.h>
#include <torch/headeronly/core/MemoryFormat.h>
#include <torch/headeronly/core/ScalarType.h>
#include <torch/headeronly/util/HeaderOnlyArrayRef.h>

#include <limits>
#include <optional>
#include <string_view>

// The element types that cross the bridge: the ScalarType, its C++ type, and its name in Python.
#define OPFORGE_ELEMENTS(ROW)     \
  ROW(Byte, uint8_t, uint8)       \
  ROW(Char, int8_t, int8)         \
  ROW(Short, int16_t, int16)      \
  ROW(Int, int, int32)            \
  ROW(Long, int64_t, int64)       \
  ROW(Half, ::c10::Half, float16) \
  ROW(Float, float, float32)      \
  ROW(Double, double, float64)    \
  ROW(Bool, bool, bool)           \
  ROW(BFloat16, ::c10::BFloat16, bfloat16)

namespace c10 {

using std::make_optional;
using std::nullopt;
using std::nullopt_t;
using std::optional;
using std::string_view;

#define OPFORGE_ROW(name, type, python) constexpr ScalarType k##name = ScalarType::name;
OPFORGE_ELEMENTS(OPFORGE_ROW)
#undef OPFORGE_ROW

size_t elementSize(ScalarType type);
constexpr bool isFloatingType(ScalarType type) {
  return type == kFloat || type == kDouble || type == kHalf || type == kBFloat16;
}

template <typename T>
struct ArrayRef : HeaderOnlyArrayRef<T> {
  using HeaderOnlyArrayRef<T>::HeaderOnlyArrayRef;
  constexpr ArrayRef() = default;
  constexpr ArrayRef(HeaderOnlyArrayRef<T> items) : HeaderOnlyArrayRef<T>(items) {}
  ArrayRef slice(size_t start) const { return HeaderOnlyArrayRef<T>::slice(start); }
  ArrayRef slice(size_t start, size_t count) const { return HeaderOnlyArrayRef<T>::slice(start, count); }

  friend bool operator==(ArrayRef a, ArrayRef b) { return a.equals(b); }
  friend bool operator!=(ArrayRef a, ArrayRef b) { return !a.equals(b); }
  friend std::ostream& operator<<(std::ostream& out, ArrayRef items) {
    out << '[';
    for (size_t i = 0; i < items.size(); ++i) out << (i ? ", " : "") << items[i];
    return out << ']';
  }
};

using IntArrayRef = ArrayRef<int64_t>;
using IntList = IntArrayRef;

class Scalar {
 public:
  Scalar() : Scalar(0) {}
  template <typename T, std::enable_if_t<std::is_integral_v<T>, int> = 0>
  Scalar(T value) : type_(std::is_same_v<T, bool> ? kBool : kLong), whole_(value) {
    TORCH_CHECK(std::is_signed_v<T> || whole_ >= 0, "opforge's bridge has no Scalar above the range of int64_t");
  }
  Scalar(double value) : type_(kDouble), real_(value) {}
  Scalar(float value) : Scalar(static_cast<double>(value)) {}
  Scalar(Half value) : Scalar(static_cast<float>(value)) {}
  Scalar(BFloat16 value) : Scalar(static_cast<float>(value)) {}

  ScalarType type() const { return type_; }
  bool isFloatingPoint() const { return type_ == kDouble; }
  bool isBoolean() const { return type_ == kBool; }
  bool isIntegral(bool include_bool) const { return type_ == kLong || (include_bool && isBoolean()); }

  template <typename T>
  T to() const {
    TORCH_CHECK(fits<T>(), "value cannot be converted to type ", CppTypeToScalarType<T>::value, " without overflow");
    return isFloatingPoint() ? static_cast<T>(real_) : static_cast<T>(whole_);
  }
#define OPFORGE_ROW(name, type, python) \
  type to##name() const { return to<type>(); }
  OPFORGE_ELEMENTS(OPFORGE_ROW)
#undef OPFORGE_ROW

 private:
  template <typename T>
  bool fits() const {
    using Limits = std::numeric_limits<T>;
    const double low = static_cast<double>(Limits::lowest()), high = static_cast<double>(Limits::max());
    if (std::is_same_v<T, bool>) return true;
    if (!isFloatingPoint()) return whole_ >= (Limits::is_signed ? low : -high) && whole_ <= high;  // bytes wrap round
    return __builtin_isfinite(real_) ? real_ >= low && real_ <= high : Limits::has_infinity;
  }

  ScalarType type_;
  int64_t whole_ = 0;
  double real_ = 0;
};

using DeviceIndex = int8_t;

class Device {
 public:
  using Type = DeviceType;
  Device(DeviceType type, DeviceIndex index = -1) : type_(type), index_(index) {}
  Device(const std::string& name);

  DeviceType type() const { return type_; }
  DeviceIndex index() const { return index_; }
  bool has_index() const { return index_ != -1; }
  bool is_cpu() const { return type_ == kCPU; }
  bool is_cuda() const { return type_ == kCUDA; }
  std::string str() const;
  bool operator==(const Device& other) const { return type_ == other.type_ && index_ == other.index_; }
  bool operator!=(const Device& other) const { return !(*this == other); }

 private:
  DeviceType type_;
  DeviceIndex index_;
};

std::string DeviceTypeName(DeviceType type, bool lower_case = false);
std::ostream& operator<<(std::ostream& out, DeviceType type);
inline std::ostream& operator<<(std::ostream& out, const Device& device) { return out << device.str(); }

}  // namespace c10

namespace caffe2 {

// What `tensor.dtype()` gives.
class TypeMeta {
 public:
  static TypeMeta fromScalarType(c10::ScalarType type) { return TypeMeta(type); }
  template <typename T>
  static TypeMeta Make() {
    return TypeMeta(c10::CppTypeToScalarType<T>::value);
  }
  c10::ScalarType toScalarType() const { return type_; }
  size_t itemsize() const { return c10::elementSize(type_); }

  friend bool operator==(TypeMeta a, TypeMeta b) { return a.type_ == b.type_; }
  friend bool operator==(TypeMeta a, c10::ScalarType b) { return a.type_ == b; }
  friend bool operator==(c10::ScalarType a, TypeMeta b) { return b == a; }
  friend bool operator!=(TypeMeta a, TypeMeta b) { return !(a == b); }
  friend bool operator!=(TypeMeta a, c10::ScalarType b) { return !(a == b); }
  friend bool operator!=(c10::ScalarType a, TypeMeta b) { return !(a == b); }

 private:
  explicit TypeMeta(c10::ScalarType type) : type_(type) {}
  c10::ScalarType type_;
};

std::ostream& operator<<(std::ostream& out, TypeMeta type);

}  // namespace caffe2
