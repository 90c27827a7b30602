// The rule of NMS for rotated boxes. It offers the kernels what Overlap does, and on the same terms.
#pragma once

#include "core/rotated_box.h"
#include "nms/overlap.h"

namespace detops {

// What a tree bounds of its rotated boxes.
template <class R>
struct RotatedOutline {
  using Number = R;
  static constexpr int kCoordinates = 5;

  R x, y, reach_x, reach_y, area;

  template <class Self>
  DETOPS_INLINE static auto& coordinate(Self& box, int i) {
    return i == 0 ? box.x : i == 1 ? box.y : i == 2 ? box.reach_x : i == 3 ? box.reach_y : box.area;
  }
};

template <class R>
struct RotatedProbe;

template <class R>
struct RotatedOverlap : Threshold<R> {
  using Shape = RotatedBox<R>;
  using Outline = RotatedOutline<R>;
  using Probe = RotatedProbe<R>;

  DETOPS_INLINE explicit RotatedOverlap(const NmsProblem& p) : Threshold<R>(p) {}

  DETOPS_INLINE static Shape load(const NmsProblem& p, int image, int index) {
    return read_rotated_box<R>(p.boxes, image, index, p.degrees);
  }
  DETOPS_INLINE static Outline outline(const Shape& box) {
    return {box.x, box.y, box.reach_x, box.reach_y, box.area()};
  }

  DETOPS_INLINE bool suppresses(const Shape& better, const Shape& worse) const {
    return this->is_met_by(rotated_overlap(better, worse));
  }
  DETOPS_INLINE bool inert(const Shape& box) const { return this->local && !(box.area() > 0); }

  DETOPS_INLINE uint64_t place(const Shape& box, uint64_t group) const {
    if (inert(box)) return kNoPlace;
    return place_key<2>({float(box.x), float(box.y)}, {float(2 * box.half_short), float(2 * box.half_long)}, group);
  }
};

// It tests the bounds with which shared_area ends. Rounding is monotonic, so the same expressions, given the most
// favourable coordinates of a set of boxes, bound the whole set.
template <class R>
struct RotatedProbe {
  using Rule = RotatedOverlap<R>;

  RotatedBox<R> box;
  R least_part = 0;                        // of the sum of the two areas, which an intersection must reach
  R least_area = 0, most_area = INFINITY;  // of a rival

  DETOPS_INLINE RotatedProbe(const Rule& rule, const RotatedBox<R>& of) : box(of) {
    const R least_iou = rule.threshold - R(kIouMargin);
    if (!(least_iou > 0 && of.area() >= R(1e-12) && of.area() <= R(1e18))) return;
    const R iou = lesser(least_iou, R(1));
    least_part = iou / (1 + iou), least_area = of.area() * iou, most_area = of.area() / iou;
  }

  DETOPS_INLINE bool may_lose_to(const Rule& rule, const RotatedBox<R>& other) const {
    const R dx = other.x - box.x, dy = other.y - box.y;
    const RotatedOutline<R> outline = Rule::outline(other);
    return !rule.local | may_lose(magnitude(dx), magnitude(dy), magnitude(box.across(dx, dy)),
                                  magnitude(box.along(dx, dy)), outline.area, outline);
  }

  DETOPS_INLINE bool may_lose_within(const Rule& rule, const RotatedOutline<R>& least,
                                     const RotatedOutline<R>& most) const {
    // A rival is far nearer than kFar, and the products below stay finite.
    constexpr R kFar = sizeof(R) == 8 ? R(1e300) : R(1e30);
    const R left = greater(least.x - box.x, -kFar), right = lesser(most.x - box.x, kFar);
    const R top = greater(least.y - box.y, -kFar), bottom = lesser(most.y - box.y, kFar);
    const auto gap = [](R low, R high) { return greater(greater(low, -high), R(0)); };
    const auto projected_gap = [&](R unit_x, R unit_y) {
      return gap(lesser(left * unit_x, right * unit_x) + lesser(top * unit_y, bottom * unit_y),
                 greater(left * unit_x, right * unit_x) + greater(top * unit_y, bottom * unit_y));
    };
    return !rule.local | may_lose(gap(left, right), gap(top, bottom), projected_gap(box.axis_x, box.axis_y),
                                  projected_gap(-box.axis_y, box.axis_x), least.area, most);
  }

 private:
  // To a box whose centre is at least so far away in each direction, whose area is at least `smallest`, and whose
  // reaches and area are at most those of `most`.
  DETOPS_INLINE bool may_lose(R gap_x, R gap_y, R across, R along, R smallest, const RotatedOutline<R>& most) const {
    const R width = shared_length(box.reach_x, most.reach_x, gap_x);
    const R height = shared_length(box.reach_y, most.reach_y, gap_y);
    const R area = box.area(), largest = lesser(most.area, most_area);
    return (width > 0) & (height > 0) & (largest >= least_area) &
           !(lesser(width * height, area) < least_part * (area + smallest)) &
           !(box.shared_with_copy(across, along) + largest * (1 - 2 * least_part) < 2 * least_part * area);
  }
};

// Calls `body` with the rule for the problem's boxes.
template <class Body>
void with_rule(const NmsProblem& p, const Body& body) {
  if (!p.rotated()) return with_upright_rule(p, p.boxes.dtype, body);
  p.boxes.dtype == Dtype::kFloat64 ? body(RotatedOverlap<double>(p)) : body(RotatedOverlap<float>(p));
}

}  // namespace detops
