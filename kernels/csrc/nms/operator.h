// nms, nms_rotated, padded_nms and toolkit_nms: from their arguments to a problem, and from that to a result.
#pragma once

#include <tuple>

#include "core/operator.h"
#include "nms/problem.h"

namespace detops {

// Legacy code makes "no detections" in many shapes, such as torch.tensor([]).
inline NmsProblem no_boxes() {
  NmsProblem p{};
  p.images = 1;
  p.dims = 2;
  return p;
}

inline void check_options(int64_t offset, std::optional<int64_t> max_output) {
  DETOPS_REQUIRE(offset == 0 || offset == 1, "offset must be 0 or 1, not " + to_string(offset));
  DETOPS_REQUIRE(max_output.value_or(0) >= 0, "max_output must not be negative, but is " + to_string(*max_output));
}

inline NmsProblem boxes_problem(const Tensor& boxes, const char* name, int dims, double threshold, int64_t offset,
                                std::optional<int64_t> max_output) {
  const int row_axis = int(boxes.dim()) - 2;
  const int64_t images = row_axis ? boxes.size(0) : 1, count = boxes.size(row_axis);
  DETOPS_REQUIRE(images * std::max<int64_t>(count, 1) <= kMaxCount,
                 name + " holds more than 2^30 boxes; split the call");
  check_options(offset, max_output);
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

inline bool are_empty(const Tensor& boxes, const Tensor& scores, const std::optional<Tensor>& groups,
                      const char* groups_name) {
  if (boxes.numel() > 0 || scores.numel() > 0 || (groups && groups->numel() > 0)) return false;
  require_same_device(scores, "scores", boxes, "boxes");
  if (groups) require_same_device(*groups, groups_name, boxes, "boxes");
  return true;
}

inline NmsProblem nms_problem(const Tensor& boxes, const Tensor& scores, const std::optional<Tensor>& idxs,
                              double threshold, int64_t offset, bool inclusive, std::optional<int64_t> max_output) {
  if (are_empty(boxes, scores, idxs, "idxs")) {
    check_options(offset, max_output);
    return no_boxes();
  }
  NmsProblem p = scored_problem(boxes, 2, scores, idxs, threshold, offset, max_output);
  p.inclusive = inclusive;
  return p;
}

inline NmsProblem rotated_nms_problem(const Tensor& boxes, const Tensor& scores, const std::optional<Tensor>& groups,
                                      double threshold, bool inclusive, double degrees) {
  if (are_empty(boxes, scores, groups, "groups")) return no_boxes();
  require_rotated(boxes, "boxes");
  NmsProblem p = boxes_problem(boxes, "boxes", 2, threshold, 0, std::nullopt);
  p.degrees = angle_unit(degrees);
  p.inclusive = inclusive;
  p.scores = per_box(scores, "scores", boxes);
  if (groups) p.groups = per_box(*groups, "groups", boxes);
  return p;
}

inline NmsProblem with_padding(NmsProblem p, int64_t max_output, std::optional<double> score_threshold) {
  p.width = max_output;
  p.padded = true;
  p.has_score_floor = score_threshold.has_value();
  p.score_floor = score_threshold.value_or(0);
  if (p.scores.dtype != Dtype::kFloat64) p.score_floor = float(p.score_floor);
  return p;
}

inline NmsProblem padded_nms_problem(const Tensor& boxes, const Tensor& scores, const std::optional<Tensor>& idxs,
                                     double threshold, int64_t offset, int64_t max_output,
                                     std::optional<double> score_threshold) {
  return with_padding(scored_problem(boxes, 3, scores, idxs, threshold, offset, max_output), max_output,
                      score_threshold);
}

inline NmsProblem toolkit_nms_problem(const Tensor& dets, int64_t dims, double threshold, bool cpu_rule) {
  DETOPS_REQUIRE(dims == 2 || dims == 3, "dims must be 2 or 3, not " + to_string(dims));
  if (dets.numel() == 0) return no_boxes();
  DETOPS_REQUIRE(dets.dim() == 2 && dets.size(1) == 2 * dims + 1,
                 "dets must have shape (N, " + to_string(2 * dims + 1) + "), a box and then its score, but has shape " +
                     shape_of(dets));
  NmsProblem p = boxes_problem(dets, "dets", int(dims), threshold, 1, std::nullopt);
  for (int d = 0; d < dims; ++d) p.low_column[d] = kToolkitLow[d], p.high_column[d] = kToolkitHigh[d];
  p.scores = p.boxes;
  p.scores.data = static_cast<const char*>(p.boxes.data) + 2 * dims * p.boxes.column_stride * dets.element_size();
  p.inclusive = cpu_rule;
  p.fused_sum = !cpu_rule;
  return p;
}

// As torch::stable::narrow gives, but 4 microseconds sooner.
inline Tensor front_of(const Tensor& list, int64_t length) {
  const int64_t stride = 1;
  AtenTensorHandle front;
  TORCH_ERROR_CODE_CHECK(aoti_torch__reinterpret_tensor(list.get(), 1, &length, &stride, 0, &front));
  return Tensor(front);
}

template <class Device>
Tensor kept_indices(NmsProblem p, const Tensor& boxes, const Forced& forced) {
  const auto& variant = choose(nms_variants(), p, forced);
  Device device(boxes);
  Tensor keep = allocate<Device>(boxes, aoti_torch_dtype_int64(), {p.width});
  if (p.limit == 0) return keep;
  p.keep = static_cast<int64_t*>(keep.mutable_data_ptr());
  p.kept = device.mailbox();
  run(variant, p, boxes, device);
  return front_of(keep, device.receive());
}

template <class Device>
std::tuple<Tensor, Tensor> padded_indices(NmsProblem p, const Tensor& boxes, const Forced& forced) {
  const auto& variant = choose(nms_variants(), p, forced);
  Device device(boxes);
  Tensor keep = allocate<Device>(boxes, aoti_torch_dtype_int64(), {p.images, p.width});
  Tensor kept = allocate<Device>(boxes, aoti_torch_dtype_int64(), {p.images});
  if (p.limit == 0 || p.images == 0) {
    Device::fill(keep, -1);
    Device::fill(kept, 0);
    return {keep, kept};
  }
  p.keep = static_cast<int64_t*>(keep.mutable_data_ptr());
  p.kept = static_cast<int64_t*>(kept.mutable_data_ptr());
  run(variant, p, boxes, device);
  return {keep, kept};
}

inline void define_nms(Library& library) {
  define(
      library, "nms",
      "Tensor boxes, Tensor scores, Tensor? idxs, float iou_threshold, int offset, bool inclusive, SymInt? max_output",
      "Tensor");
  define(library, "nms_rotated",
         "Tensor boxes, Tensor scores, Tensor? groups, float iou_threshold, bool inclusive, float degrees", "Tensor");
  define(library, "toolkit_nms", "Tensor dets, int dims, float thresh, bool cpu_rule", "Tensor");
  define(library, "padded_nms",
         "Tensor boxes, Tensor scores, Tensor? idxs, float iou_threshold, int offset, SymInt max_output, "
         "float? score_threshold",
         "(Tensor, Tensor)");
}

template <class Device>
void implement_nms(Library& library) {
  Operator<nms_problem, kept_indices<Device>, nms_variants>::implement(library, "nms");
  Operator<rotated_nms_problem, kept_indices<Device>, nms_variants>::implement(library, "nms_rotated");
  Operator<toolkit_nms_problem, kept_indices<Device>, nms_variants>::implement(library, "toolkit_nms");
  Operator<padded_nms_problem, padded_indices<Device>, nms_variants>::implement(library, "padded_nms");
}

}  // namespace detops
