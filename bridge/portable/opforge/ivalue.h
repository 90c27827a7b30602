// c10::IValue, as far as an autograd function keeps things in one between its forward and its backward.
#pragma once

#include <opforge/aten.h>

#include <any>

namespace opforge {

// A template only so that a source that has no use for it does not compile its members.
template <typename = void>
class AnyValue {
 public:
  AnyValue() = default;
  AnyValue(std::nullopt_t) {}
  template <typename T, std::enable_if_t<std::is_arithmetic_v<T>, int> = 0>
  AnyValue(T number) : AnyValue(c10::Scalar(number)) {}
  AnyValue(const c10::Scalar& number) {
    if (number.isBoolean()) value_ = number.toBool();
    if (number.isIntegral(false)) value_ = number.toLong();
    if (number.isFloatingPoint()) value_ = number.toDouble();
  }
  AnyValue(c10::ScalarType type) : value_(static_cast<int64_t>(type)) {}
  AnyValue(c10::Device device) : value_(device) {}
  AnyValue(at::Tensor tensor) : value_(std::move(tensor)) {}
  AnyValue(std::string text) : value_(std::move(text)) {}
  AnyValue(const char* text) : value_(std::string(text)) {}
  template <typename T>
  AnyValue(c10::List<T> items) : value_(std::move(items)) {}
  template <typename T>
  AnyValue(c10::ArrayRef<T> items) : value_(c10::List<T>(items)) {}
  template <typename T>
  AnyValue(const std::vector<T>& items) : AnyValue(c10::ArrayRef<T>(items)) {}
  template <typename T>
  AnyValue(const std::optional<T>& value) : AnyValue(value ? AnyValue(*value) : AnyValue()) {}

  bool isNone() const { return !value_.has_value(); }
#define OPFORGE_ROW(name, T)                                   \
  bool is##name() const { return value_.type() == typeid(T); } \
  T to##name() const { return held<T>(#name); }
  OPFORGE_ROW(Bool, bool)
  OPFORGE_ROW(Int, int64_t)
  OPFORGE_ROW(Double, double)
  OPFORGE_ROW(Device, c10::Device)
  OPFORGE_ROW(Tensor, at::Tensor)
  OPFORGE_ROW(IntList, c10::List<int64_t>)
  OPFORGE_ROW(DoubleList, c10::List<double>)
  OPFORGE_ROW(TensorList, c10::List<at::Tensor>)
#undef OPFORGE_ROW
  auto toIntVector() const { return toIntList().vec(); }
  auto toDoubleVector() const { return toDoubleList().vec(); }
  auto toTensorVector() const { return toTensorList().vec(); }
  const std::string& toStringRef() const { return held<std::string>("String"); }
  c10::ScalarType toScalarType() const { return static_cast<c10::ScalarType>(toInt()); }
  c10::Scalar toScalar() const {
    return isDouble() ? c10::Scalar(toDouble()) : isBool() ? c10::Scalar(toBool()) : toInt();
  }

 private:
  template <typename T>
  const T& held(const char* name) const {
    const T* found = std::any_cast<T>(&value_);
    TORCH_CHECK(found, "This IValue holds no ", name);
    return *found;
  }

  std::any value_;
};

}  // namespace opforge

namespace c10 {
using IValue = opforge::AnyValue<>;
}
