// at::tensor and torch::tensor, which make a tensor of numbers that the source spells out. They differ in its type.
#pragma once

#include <opforge/tensor.h>

namespace opforge {

// A copy of the numbers, in one dimension and in their own type.
at::Tensor tensor_of_numbers(const void* numbers, int64_t count, c10::ScalarType type);
at::Tensor with_options(const at::Tensor& tensor, const c10::TensorOptions& options);

template <typename T>
using IfNumber = std::enable_if_t<std::is_arithmetic_v<T>, int>;

// What torch::tensor takes: a number, an array of them, or braces around several of these.
struct Numbers {
  Numbers() : Numbers(c10::ArrayRef<float>()) {}
  Numbers(std::initializer_list<Numbers> rows);
  template <typename T, IfNumber<T> = 0>
  Numbers(T number) : tensor(Numbers(c10::ArrayRef<T>(number)).tensor[0]) {}
  template <typename T, IfNumber<T> = 0>
  Numbers(c10::ArrayRef<T> all)
      : tensor(tensor_of_numbers(all.data(), all.size(), c10::CppTypeToScalarType<T>::value)) {}
  template <typename T, IfNumber<T> = 0>
  Numbers(const std::vector<T>& all) : Numbers(c10::ArrayRef<T>(all)) {}
  at::Tensor tensor;
};

}  // namespace opforge

namespace at {

#define OPFORGE_ROW(...)                                                                             \
  template <typename T, opforge::IfNumber<T> = 0>                                                    \
  Tensor tensor(__VA_ARGS__ numbers, const TensorOptions& options = CppTypeToScalarType<T>::value) { \
    return opforge::with_options(opforge::Numbers(ArrayRef<T>(numbers)).tensor, options);            \
  }
OPFORGE_ROW(T)
OPFORGE_ROW(ArrayRef<T>)
OPFORGE_ROW(std::initializer_list<T>)
OPFORGE_ROW(const std::vector<T>&)
#undef OPFORGE_ROW

}  // namespace at

namespace torch {
at::Tensor tensor(opforge::Numbers numbers, const at::TensorOptions& options = {});
}
