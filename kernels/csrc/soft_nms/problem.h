// What soft_nms is asked to do, and its arithmetic.
//
// Invariant: no score that takes part is negative, and none grows. So boxes are picked in the order of their final
// scores, and a kernel may settle each group apart and sort at the end.
#pragma once

#include "core/elementary.h"
#include "nms/overlap.h"

namespace detops {

enum class Decay { kLinear, kGaussian, kNaive };

// A picked box lowers the score of each that it would suppress in this NMS problem, of one image.
struct SoftNmsProblem : NmsProblem {
  Dtype dtype;  // to compute in
  Decay decay;
  double sigma, min_score;
  void* kept_scores;  // beside `keep`

  template <class R>
  DETOPS_INLINE bool drops(R score) const {
    return score < R(min_score);
  }

  template <class Rule, class R>
  DETOPS_INLINE R lowered(const Rule& rule, const typename Rule::Shape& picked, const typename Rule::Shape& box,
                          R score) const {
    const R iou = rule.iou(picked, box);
    if (!rule.is_met_by(iou) || score != score) return score;
    const R weight = decay == Decay::kGaussian ? R(exp_of_minus<double>(iou * iou / R(sigma)))
                     : decay == Decay::kLinear ? 1 - iou
                                               : 0;
    return weight > 0 ? score * weight : 0;  // even if the score is infinite
  }
};

// Boxes are picked by ascending key, then ascending index. NaN comes first, as in NMS.
template <class R>
DETOPS_INLINE uint64_t pick_key(R score) {
  return score != score ? 0 : (uint64_t(1) << 63) - (score > 0 ? bit_cast<uint64_t>(double(score)) : 0);
}

constexpr uint64_t kNeverPicked = ~uint64_t(0);

const Variants<SoftNmsProblem>& soft_nms_variants();

}  // namespace detops
