// soft_nms: from its arguments to a problem, and from that to a result.
#pragma once

#include "nms/operator.h"
#include "soft_nms/problem.h"

namespace detops {

inline SoftNmsProblem soft_nms_problem(const Tensor& boxes, const Tensor& scores, const std::optional<Tensor>& groups,
                                       double threshold, double sigma, double min_score, int64_t decay,
                                       int64_t offset) {
  DETOPS_REQUIRE(decay >= 0 && decay <= int(Decay::kNaive), "there is no method " + to_string(decay));
  const bool gaussian = Decay(decay) == Decay::kGaussian;
  DETOPS_REQUIRE(!gaussian || float(sigma) > 0, "sigma must be positive, but is " + to_string(sigma));
  DETOPS_REQUIRE(min_score >= 0, "min_score must be 0 or more, but is " + to_string(min_score));
  SoftNmsProblem p{no_boxes()};
  if (!are_empty(boxes, scores, groups, "groups")) {
    p = {scored_problem(boxes, 2, scores, std::nullopt, gaussian ? 0 : threshold, offset, std::nullopt)};
    if (groups) p.groups = per_box(*groups, "groups", boxes);
  }
  p.inclusive = !gaussian;
  p.fused_sum = false;
  const bool wide = dtype_of(boxes, "boxes") == Dtype::kFloat64 || dtype_of(scores, "scores") == Dtype::kFloat64;
  p.dtype = wide ? Dtype::kFloat64 : Dtype::kFloat32;
  p.decay = Decay(decay);
  p.sigma = sigma;
  p.min_score = min_score;
  return p;
}

template <class Device>
std::tuple<Tensor, Tensor> rescored(SoftNmsProblem p, const Tensor& boxes, const Forced& forced) {
  const auto& variant = choose(soft_nms_variants(), p, forced);
  Device device(boxes);
  Tensor keep = allocate<Device>(boxes, aoti_torch_dtype_int64(), {p.count});
  Tensor scores = allocate<Device>(boxes, real_dtype_code(p.dtype == Dtype::kFloat64), {p.count});
  if (p.count == 0) return {keep, scores};
  p.keep = static_cast<int64_t*>(keep.mutable_data_ptr());
  p.kept_scores = scores.mutable_data_ptr();
  p.kept = device.mailbox();
  run(variant, p, boxes, device);
  const int64_t kept = device.receive();
  return {front_of(keep, kept), front_of(scores, kept)};
}

inline void define_soft_nms(Library& library) {
  define(library, "soft_nms",
         "Tensor boxes, Tensor scores, Tensor? groups, float iou_threshold, float sigma, float min_score, int method, "
         "int offset",
         "(Tensor, Tensor)");
}

template <class Device>
void implement_soft_nms(Library& library) {
  Operator<soft_nms_problem, rescored<Device>, soft_nms_variants>::implement(library, "soft_nms");
}

}  // namespace detops
