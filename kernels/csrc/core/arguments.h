// The checks with which an operator turns its arguments into a problem. Its kernels validate nothing.
#pragma once

#include <torch/csrc/stable/tensor.h>

#include <algorithm>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "core/numbers.h"

// Builds the message only on failure.
#define DETOPS_REQUIRE(condition, message) \
  if (!(condition)) throw std::runtime_error(std::string("detops: ") + message)

namespace detops {

using std::to_string;
using torch::stable::Tensor;
using Sizes = std::vector<int64_t>;

constexpr int64_t kMaxCount = 1 << 30;  // boxes, images, channels and bins are counted in 32 bits
constexpr int64_t kMaxSide = 1 << 24;   // float32 cannot tell pixels apart beyond this

inline Sizes sizes_of(const Tensor& tensor) { return tensor.sizes().vec(); }

inline std::string text(const Sizes& sizes) {
  std::string joined;
  for (const int64_t size : sizes) joined += (joined.empty() ? "" : ", ") + to_string(size);
  return "(" + joined + ")";
}

inline std::string shape_of(const Tensor& tensor) { return text(sizes_of(tensor)); }

inline std::string device_of(const Tensor& tensor) {
  return tensor.is_cpu() ? "cpu" : tensor.is_cuda() ? "cuda:" + to_string(tensor.get_device_index()) : "another device";
}

inline void require_same_device(const Tensor& tensor, const char* name, const Tensor& lead, const char* lead_name) {
  DETOPS_REQUIRE(tensor.is_cuda() == lead.is_cuda() && tensor.get_device_index() == lead.get_device_index(),
                 name + " is on " + device_of(tensor) + " but " + lead_name + " is on " + device_of(lead) +
                     "; move them to one device");
}

inline void require_shape(const Tensor& tensor, const char* name, const Sizes& sizes) {
  DETOPS_REQUIRE(tensor.sizes().equals(sizes),
                 name + " must have shape " + text(sizes) + ", but has shape " + shape_of(tensor));
}

// For a backward operator, before it allocates the gradient of a 2D or 3D input.
inline void require_gradient_of(const Tensor& grad, const Sizes& input_size) {
  DETOPS_REQUIRE((grad.dim() == 4 || grad.dim() == 5) && int64_t(input_size.size()) == grad.dim() &&
                     *std::min_element(input_size.begin(), input_size.end()) >= 0,
                 "a gradient of shape " + shape_of(grad) + " cannot come from an input of shape " + text(input_size));
}

inline Dtype dtype_of(const Tensor& tensor, const char* name) {
  using Type = torch::headeronly::ScalarType;
  switch (const Type type = tensor.scalar_type()) {
    case Type::Float: return Dtype::kFloat32;
    case Type::Double: return Dtype::kFloat64;
    case Type::Half: return Dtype::kFloat16;
    case Type::BFloat16: return Dtype::kBFloat16;
    case Type::Bool:
    case Type::Byte: return Dtype::kUInt8;
    case Type::Char: return Dtype::kInt8;
    case Type::Short: return Dtype::kInt16;
    case Type::Int: return Dtype::kInt32;
    case Type::Long: return Dtype::kInt64;
    default:
      DETOPS_REQUIRE(false, name + " has the unsupported type " + torch::headeronly::toString(type) +
                                "; convert it to float32 or int64");
  }
}

inline Dtype floating_dtype_of(const Tensor& tensor, const char* name) {
  const Dtype dtype = dtype_of(tensor, name);
  DETOPS_REQUIRE(is_floating(dtype), name + " must be float32, float64, float16 or bfloat16, not " +
                                         torch::headeronly::toString(tensor.scalar_type()));
  return dtype;
}

// `row_axis` is 1 if the tensor starts with an axis of images, else 0.
inline Array array_of(const Tensor& tensor, const char* name, int row_axis = 0) {
  const auto strides = tensor.strides();
  return {tensor.const_data_ptr(), dtype_of(tensor, name), row_axis ? strides[0] : 0, strides[row_axis],
          int(strides.size()) > row_axis + 1 ? strides[row_axis + 1] : 0};
}

// One value for each box: scores, group ids or image indices.
inline Array per_box(const Tensor& values, const char* name, const Tensor& boxes) {
  require_same_device(values, name, boxes, "boxes");
  const auto wanted = boxes.sizes().slice(0, boxes.dim() - 1);
  DETOPS_REQUIRE(values.sizes().equals(wanted), name + " must have shape " + text(wanted.vec()) +
                                                    ", one value for each box, but has shape " + shape_of(values));
  return array_of(values, name, int(boxes.dim()) - 2);
}

inline void require_rotated(const Tensor& boxes, const char* name) {
  DETOPS_REQUIRE(
      boxes.dim() == 2 && boxes.size(1) == 5,
      name + " must have shape (N, 5), a centre, a width, a height and an angle, but has shape " + shape_of(boxes));
}

// The unit of the boxes' angles, in degrees anticlockwise on the screen.
inline double angle_unit(double degrees) {
  DETOPS_REQUIRE(is_finite(degrees) && degrees != 0, "the unit of an angle must be finite and not 0");
  return degrees;
}

// The toolkit orders a box as (y1, x1, y2, x2, z1, z2).
constexpr int kToolkitLow[3] = {0, 1, 4}, kToolkitHigh[3] = {2, 3, 5};

}  // namespace detops
