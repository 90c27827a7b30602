// The arithmetic of NMS: the exact overlap test, and the cheap tests that rule pairs out before it.
//
// Only a rule's `suppresses` decides a result. Everything else here may err only by letting too much through,
// so the answer is the same whatever order or structure a kernel searches in.
#pragma once

#include "core/box.h"
#include "nms/problem.h"

namespace detops {

DETOPS_INLINE bool takes_part(const NmsProblem& p, int image, int index) {
  return !p.has_score_floor || p.scores.at<double>(image, p.row_of(index), p.class_of(index)) > p.score_floor;
}

// Boxes rank by ascending key, then ascending index. Those that take no part come last.
DETOPS_INLINE uint64_t rank_key(const NmsProblem& p, int image, int index) {
  return takes_part(p, image, index) ? ~p.scores.ordinal(image, p.row_of(index), p.class_of(index)) : ~uint64_t(0);
}

DETOPS_INLINE uint64_t group_of(const NmsProblem& p, int image, int index) {
  return p.groups.data ? p.groups.ordinal(image, index) : uint64_t(p.class_of(index));
}

// A short hash of a group. Different tags prove different groups.
constexpr int kTagBits = 10;
DETOPS_INLINE int group_tag(uint64_t group) { return int(group * 0x9e3779b97f4a7c15 >> (64 - kTagBits)); }

// A sort key that brings together the boxes that overlap well: by group, then by scale (a power of two), then along a
// Z-order curve through cells of that scale, with the box's shape joining the curve inside a cell.
// It needs no bounds of the scene, so one outlier cannot spoil it. It affects speed only.
template <int D>
DETOPS_INLINE uint64_t place_key(const float (&middle)[D], const float (&sides)[D], uint64_t group) {
  constexpr int kScaleBits = 6, kFineBits = 3, kCoarseBits = (64 - kTagBits - kScaleBits) / D - 2 * kFineBits;
  float longest = 0;
  DETOPS_UNROLL
  for (int d = 0; d < D; ++d) longest = greater(sides[d], longest);
  const int scale = clamp(int(bit_cast<uint32_t>(longest) >> 23) - 126, -32, 31);  // longest < 2^scale
  const float per_unit = bit_cast<float>(uint32_t(127 + kFineBits - scale) << 23);
  const auto steps = [&](float length) { return uint32_t(int(lesser(greater(length * per_unit, -1e9f), 1e9f))); };

  uint32_t centre[D], shape[D];
  DETOPS_UNROLL
  for (int d = 0; d < D; ++d) {
    centre[d] = steps(middle[d]);
    shape[d] = steps(sides[d]);
  }
  uint64_t key = uint64_t(group_tag(group) << kScaleBits | (scale + 32));
  for (int bit = kCoarseBits + kFineBits - 1; bit >= 0; --bit) {
    DETOPS_UNROLL
    for (int d = 0; d < D; ++d) {
      key = key << 1 | (centre[d] >> bit & 1);
      if (bit < kFineBits) key = key << 1 | (shape[d] >> bit & 1);
    }
  }
  return key;
}

constexpr uint64_t kNoPlace = ~uint64_t(0);  // of an inert box
constexpr double kIouMargin = 1e-4;          // far more than rounding can move an IoU

template <class R>
struct Threshold {
  R threshold;
  bool inclusive;
  bool local;  // boxes that do not intersect cannot suppress each other

  DETOPS_INLINE explicit Threshold(const NmsProblem& p)
      : threshold(R(p.threshold)), inclusive(p.inclusive), local(!(threshold < 0 || (inclusive && threshold == 0))) {}

  DETOPS_INLINE bool is_met_by(R iou) const { return inclusive ? iou >= threshold : iou > threshold; }
};

template <class R, int D>
struct UprightProbe;

// The rule for upright boxes. The kernels take a rule as their template argument.
template <class R, int D>
struct Overlap : Threshold<R> {
  using Shape = Box<R, D>;
  using Outline = Shape;  // what a tree bounds of its boxes, coordinate by coordinate
  using Probe = UprightProbe<R, D>;

  R offset;
  bool fused_sum;

  DETOPS_INLINE explicit Overlap(const NmsProblem& p) : Threshold<R>(p), offset(R(p.offset)), fused_sum(p.fused_sum) {}

  DETOPS_INLINE static Shape load(const NmsProblem& p, int image, int index) {
    const int row = p.row_of(index);
    const int64_t skip = p.class_of(index) * p.class_stride;
    Shape box;
    DETOPS_UNROLL
    for (int d = 0; d < D; ++d) {
      box.low[d] = p.boxes.at<R>(image, row, p.low_column[d], skip);
      box.high[d] = p.boxes.at<R>(image, row, p.high_column[d], skip);
    }
    return box;
  }
  DETOPS_INLINE static Outline outline(const Shape& box) { return box; }

  DETOPS_INLINE R extent(const Shape& box, int d) const { return (box.high[d] - box.low[d]) + offset; }

  // The product of all extents but the last.
  DETOPS_INLINE R base(const Shape& box) const { return D == 2 ? extent(box, 0) : extent(box, 0) * extent(box, 1); }
  DETOPS_INLINE R volume(const Shape& box) const { return base(box) * extent(box, D - 1); }

  DETOPS_INLINE R intersection(const Shape& a, const Shape& b) const {
    R product = 1;
    DETOPS_UNROLL
    for (int d = 0; d < D; ++d) {
      product *= greater((lesser(a.high[d], b.high[d]) - greater(a.low[d], b.low[d])) + offset, R(0));
    }
    return product;
  }

  // The legacy operators' IoU, rounding for rounding. A NaN coordinate or extent makes the sum NaN.
  DETOPS_INLINE R iou(const Shape& better, const Shape& worse) const {
    const R sum = fused_sum ? fused(base(worse), extent(worse, D - 1), volume(better)) : volume(better) + volume(worse);
    const R shared = intersection(better, worse);
    return shared / (sum - shared);
  }

  DETOPS_INLINE bool suppresses(const Shape& better, const Shape& worse) const {
    return this->is_met_by(iou(better, worse));
  }

  // True for a box whose overlap with any other is zero or NaN, when that means that it meets no other.
  DETOPS_INLINE bool inert(const Shape& box) const {
    bool solid = is_finite(volume(box));
    DETOPS_UNROLL
    for (int d = 0; d < D; ++d) solid &= extent(box, d) > 0;
    return this->local && !solid;
  }

  DETOPS_INLINE uint64_t place(const Shape& box, uint64_t group) const {
    if (inert(box)) return kNoPlace;
    float middle[D], sides[D];
    DETOPS_UNROLL
    for (int d = 0; d < D; ++d) middle[d] = float((box.low[d] + box.high[d]) / 2), sides[d] = float(extent(box, d));
    return place_key(middle, sides, group);
  }
};

// A box that looks for those that might suppress it, without dividing.
template <class R, int D>
struct UprightProbe {
  Box<R, D> box;
  R volume;
  R least_shared;  // an intersection must exceed this
  R least_iou;     // and the overlap must reach this

  DETOPS_INLINE UprightProbe(const Overlap<R, D>& rule, const Box<R, D>& of)
      : box(of), volume(rule.volume(of)), least_shared(rule.local ? 0 : -1), least_iou(rule.threshold - R(kIouMargin)) {
    // The margin holds only while no product can overflow, underflow or cancel.
    bool ordinary = least_iou > 0;
    DETOPS_UNROLL
    for (int d = 0; d < D; ++d) {
      ordinary &= rule.extent(of, d) >= greater(rule.offset, R(1e-6)) && rule.extent(of, d) <= R(1e9);
    }
    if (!ordinary) least_iou = 0;
  }

  DETOPS_INLINE bool may_lose_to(const Overlap<R, D>& rule, const Box<R, D>& other) const {
    const R shared = rule.intersection(box, other);
    return !(shared <= least_shared) & !(shared < least_iou * (volume + rule.volume(other) - shared));
  }

  // Of all boxes whose coordinates lie between those of `least` and `most`, the one that overlaps this box the most
  // is this box with each coordinate clamped. So one test rules out a whole set.
  DETOPS_INLINE bool may_lose_within(const Overlap<R, D>& rule, const Box<R, D>& least, const Box<R, D>& most) const {
    Box<R, D> nearest;
    DETOPS_UNROLL
    for (int d = 0; d < D; ++d) {
      nearest.low[d] = clamp(box.low[d], least.low[d], most.low[d]);
      nearest.high[d] = clamp(box.high[d], least.high[d], most.high[d]);
    }
    return may_lose_to(rule, nearest);
  }
};

// Calls `body` with the rule for upright boxes, in the precision that `dtype` computes in.
template <class Body>
void with_upright_rule(const NmsProblem& p, Dtype dtype, const Body& body) {
  with_box_type(dtype, p.dims, [&](auto box) {
    using Shape = decltype(box);
    body(Overlap<typename Shape::Number, Shape::kCoordinates / 2>(p));
  });
}

}  // namespace detops
