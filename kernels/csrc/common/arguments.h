// Checks each operator's arguments and turns them into a problem. Nothing after this file validates anything.
#pragma once

#include <torch/csrc/stable/tensor.h>

#include <algorithm>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "common/problems.h"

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

// The toolkit orders a box as (y1, x1, y2, x2, z1, z2).
constexpr int kToolkitLow[3] = {0, 1, 4}, kToolkitHigh[3] = {2, 3, 5};

inline NmsProblem boxes_problem(const Tensor& boxes, const char* name, int dims, double threshold, int64_t offset,
                                std::optional<int64_t> max_output) {
  const int row_axis = int(boxes.dim()) - 2;
  const int64_t images = row_axis ? boxes.size(0) : 1, count = boxes.size(row_axis);
  DETOPS_REQUIRE(images * std::max<int64_t>(count, 1) <= kMaxCount,
                 name + " holds more than 2^30 boxes; split the call");
  DETOPS_REQUIRE(offset == 0 || offset == 1, "offset must be 0 or 1, not " + to_string(offset));
  DETOPS_REQUIRE(max_output.value_or(0) >= 0, "max_output must not be negative, but is " + to_string(*max_output));
  NmsProblem p{};
  p.boxes = array_of(boxes, name, row_axis);
  p.images = int(images);
  p.count = int(count);
  p.dims = dims;
  p.threshold = threshold;
  p.offset = int(offset);
  p.fused_sum = true;
  p.width = p.limit = int(std::min(count, max_output.value_or(count)));
  return p;
}

inline NmsProblem scored_problem(const Tensor& boxes, int rank, const Tensor& scores, const std::optional<Tensor>& idxs,
                                 double threshold, int64_t offset, std::optional<int64_t> max_output) {
  DETOPS_REQUIRE(boxes.dim() == rank && (boxes.size(-1) == 4 || boxes.size(-1) == 6),
                 "boxes must have shape " + (rank == 2 ? "(N, 4) or (N, 6)" : "(B, N, 4) or (B, N, 6)") +
                     ", but has shape " + shape_of(boxes));
  NmsProblem p = boxes_problem(boxes, "boxes", int(boxes.size(-1)) / 2, threshold, offset, max_output);
  for (int d = 0; d < p.dims; ++d) p.low_column[d] = d, p.high_column[d] = p.dims + d;
  p.scores = per_box(scores, "scores", boxes);
  if (idxs) p.groups = per_box(*idxs, "idxs", boxes);
  return p;
}

inline NmsProblem nms_problem(const Tensor& boxes, const Tensor& scores, const std::optional<Tensor>& idxs,
                              double threshold, int64_t offset, bool inclusive, std::optional<int64_t> max_output) {
  NmsProblem p = scored_problem(boxes, 2, scores, idxs, threshold, offset, max_output);
  p.inclusive = inclusive;
  return p;
}

inline NmsProblem padded_nms_problem(const Tensor& boxes, const Tensor& scores, const std::optional<Tensor>& idxs,
                                     double threshold, int64_t offset, int64_t max_output,
                                     std::optional<double> score_threshold) {
  NmsProblem p = scored_problem(boxes, 3, scores, idxs, threshold, offset, max_output);
  p.width = max_output;
  p.padded = true;
  p.has_score_floor = score_threshold.has_value();
  p.score_floor = score_threshold.value_or(0);
  if (p.scores.dtype != Dtype::kFloat64) p.score_floor = float(p.score_floor);
  return p;
}

inline NmsProblem toolkit_nms_problem(const Tensor& dets, int64_t dims, double threshold, bool cpu_rule) {
  DETOPS_REQUIRE(dims == 2 || dims == 3, "dims must be 2 or 3, not " + to_string(dims));
  DETOPS_REQUIRE(dets.dim() == 2 && dets.size(1) == 2 * dims + 1,
                 "dets must have shape (N, " + to_string(2 * dims + 1) + "), a box and then its score, but has shape " +
                     shape_of(dets));
  NmsProblem p = boxes_problem(dets, "dets", int(dims), threshold, 1, std::nullopt);
  for (int d = 0; d < dims; ++d) p.low_column[d] = kToolkitLow[d], p.high_column[d] = kToolkitHigh[d];
  p.scores = p.boxes;
  if (p.count > 0) {
    p.scores.data = static_cast<const char*>(p.boxes.data) + 2 * dims * p.boxes.column_stride * dets.element_size();
  }
  p.inclusive = cpu_rule;
  p.fused_sum = !cpu_rule;
  return p;
}

// What RoIAlign and crops share. `map` is the input, or its gradient.
inline PoolProblem pool_problem(const Tensor& map, const char* name, const Tensor& boxes, int extra_columns,
                                const Sizes& bins, const char* bins_name) {
  const auto sizes = map.sizes(), strides = map.strides();
  const int dims = int(sizes.size()) - 2;
  DETOPS_REQUIRE(dims == 2 || dims == 3, name + " must have 4 or 5 axes, but has shape " + shape_of(map));
  require_same_device(boxes, "boxes", map, name);
  DETOPS_REQUIRE(boxes.dim() == 2 && boxes.size(1) == 2 * dims + extra_columns,
                 "boxes must have shape (K, " + to_string(2 * dims + extra_columns) + ") for a " + to_string(dims) +
                     "D " + name + ", but has shape " + shape_of(boxes));
  DETOPS_REQUIRE(int(bins.size()) == dims && *std::min_element(bins.begin(), bins.end()) > 0,
                 bins_name + " must be " + to_string(dims) + " positive numbers, but is " + text(bins));
  DETOPS_REQUIRE(std::max({sizes[0], sizes[1], boxes.size(0)}) <= kMaxCount,
                 "there are more than 2^30 images, channels or boxes; split the call");
  floating_dtype_of(boxes, "boxes");

  PoolProblem p{};
  p.dtype = floating_dtype_of(map, name);
  p.map = const_cast<void*>(map.const_data_ptr());
  p.dims = dims;
  p.images = map.numel() == 0 ? 0 : int(sizes[0]);  // no box can lie in a map with no pixels
  p.channels = int(sizes[1]);
  p.regions = int(boxes.size(0));
  p.image_stride = strides[0];
  p.channel_stride = strides[1];
  p.size[0] = p.bins[0] = 1;
  int64_t bin_count = 1;
  for (int d = 0; d < dims; ++d) {
    DETOPS_REQUIRE(sizes[2 + d] <= kMaxSide, name + " has a side of more than 2^24 pixels: " + shape_of(map));
    DETOPS_REQUIRE(bins[d] <= kMaxSide && (bin_count *= bins[d]) < kMaxCount,
                   bins_name + " is too large: " + text(bins));
    const int a = 3 - dims + d;
    p.size[a] = int(sizes[2 + d]);
    p.stride[a] = strides[2 + d];
    p.bins[a] = int(bins[d]);
  }
  p.boxes = array_of(boxes, "boxes");
  return p;
}

inline PoolProblem roi_align_problem(const Tensor& input, const Tensor& boxes, const Sizes& output_size,
                                     double spatial_scale, int64_t sampling_ratio, bool aligned) {
  PoolProblem p = pool_problem(input, "input", boxes, 1, output_size, "output_size");
  DETOPS_REQUIRE(sampling_ratio <= kMaxSamplesPerBin, "sampling_ratio must be at most 2^20; -1 adapts it to each box");
  // A row is (image, x1, y1[, z1], x2, y2[, z2]), and x is the last axis.
  for (int d = 0; d < p.dims; ++d) p.low_column[2 - d] = 1 + d, p.high_column[2 - d] = 1 + p.dims + d;
  p.image_of = p.boxes;
  p.sampling = Sampling::kAverage;
  p.scale = spatial_scale;
  p.ratio = int(std::max<int64_t>(sampling_ratio, 0));
  p.aligned = aligned;
  return p;
}

inline PoolProblem crop_problem(const Tensor& image, const Tensor& boxes, const Tensor& box_ind, const Sizes& crop_size,
                                bool corners, double extrapolation_value) {
  PoolProblem p = pool_problem(image, "image", boxes, 0, crop_size, "crop_size");
  for (int d = 0; d < p.dims; ++d) {
    p.low_column[3 - p.dims + d] = kToolkitLow[d];
    p.high_column[3 - p.dims + d] = kToolkitHigh[d];
  }
  p.image_of = per_box(box_ind, "box_ind", boxes);
  DETOPS_REQUIRE(!is_floating(p.image_of.dtype), "box_ind must be of an integer type; convert it with .int()");
  p.sampling = corners ? Sampling::kCorners : Sampling::kCenters;
  p.fill = extrapolation_value;
  return p;
}

}  // namespace detops
