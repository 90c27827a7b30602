// A rotated box in registers, and the area that two of them share.
//
// That area is one continuous formula, with no list of corners and no tolerance, so boxes that touch, coincide or have
// parallel sides are no special cases. All of it is relative to one box's centre, so it is as exact far from the
// origin.
#pragma once

#include "core/elementary.h"

namespace detops {

template <class R>
DETOPS_INLINE R magnitude(R value) {
  if constexpr (std::is_same_v<R, float>) return fabsf(value);
  return R(fabs(double(value)));
}

template <class R>
struct alignas(16) RotatedBox {
  using Number = R;
  static constexpr int kCoordinates = 8;

  R x, y;                   // the centre
  R reach_x, reach_y;       // from there to the sides of the upright box around it
  R half_short, half_long;  // 0 if the box is empty, and NaN if it is not finite
  R axis_x, axis_y;         // the unit vector along its short side

  template <class Self>
  DETOPS_INLINE static auto& coordinate(Self& box, int i) {
    if (i < 4) return i == 0 ? box.x : i == 1 ? box.y : i == 2 ? box.reach_x : box.reach_y;
    return i == 4 ? box.half_short : i == 5 ? box.half_long : i == 6 ? box.axis_x : box.axis_y;
  }

  DETOPS_INLINE R area() const { return half_short * half_long * 4; }

  // The parts of a vector along the short side and along the long one.
  DETOPS_INLINE R across(R dx, R dy) const { return dx * axis_x + dy * axis_y; }
  DETOPS_INLINE R along(R dx, R dy) const { return dy * axis_x - dx * axis_y; }

  // The area that the box shares with a copy of itself, moved by twice this much.
  DETOPS_INLINE R shared_with_copy(R across, R along) const {
    return greater(half_short - across, R(0)) * greater(half_long - along, R(0)) * 4;
  }
};

// A row is (x, y, width, height, angle). `degrees` is the angle's unit, in degrees anticlockwise on the screen.
// A box counts as not finite if the square of a side is not, so no length below can overflow.
template <class R>
DETOPS_INLINE RotatedBox<R> read_rotated_box(const Array& boxes, int image, int row, double degrees) {
  const R x = boxes.at<R>(image, row, 0), y = boxes.at<R>(image, row, 1);
  const R width = boxes.at<R>(image, row, 2), height = boxes.at<R>(image, row, 3);
  const double angle = boxes.at<double>(image, row, 4) * degrees;
  if (!(is_finite(x) && is_finite(y) && is_finite(width * width) && is_finite(height * height) && is_finite(angle))) {
    return {0, 0, 0, 0, R(NAN), R(NAN), 1, 0};
  }
  if (width <= 0 || height <= 0) return {0, 0, 0, 0, 0, 0, 1, 0};

  const Direction turn = direction_of(angle);
  const bool tall = width <= height;
  const R axis_x = R(tall ? turn.cos : turn.sin), axis_y = R(tall ? -turn.sin : turn.cos);
  const R half_short = lesser(width, height) / 2, half_long = greater(width, height) / 2;
  const R reach_x = half_short * magnitude(axis_x) + half_long * magnitude(axis_y);
  const R reach_y = half_short * magnitude(axis_y) + half_long * magnitude(axis_x);
  return {x, y, reach_x, reach_y, half_short, half_long, axis_x, axis_y};
}

// The length that two intervals share, whose centres lie `gap` apart. It is not positive if they do not meet.
template <class R>
DETOPS_INLINE R shared_length(R reach, R other_reach, R gap) {
  return lesser((reach + other_reach) - gap, 2 * lesser(reach, other_reach));
}

// Whether the upright boxes around them meet. An empty box meets none, and nor does one that is not finite.
template <class R>
DETOPS_INLINE bool are_near(const RotatedBox<R>& a, const RotatedBox<R>& b) {
  return (shared_length(a.reach_x, b.reach_x, magnitude(b.x - a.x)) > 0) &
         (shared_length(a.reach_y, b.reach_y, magnitude(b.y - a.y)) > 0);
}

// An upright box around the origin, which clips another.
template <class R>
struct Clip {
  R half_x, half_y;

  // The integral of x dy, with both clamped to the box, along an edge that rises to the right from (x, y) to the height
  // `top`. `rise` is its dy / dx, and `run` its dx / dy. Where rounding moves a crossing far, little depends on it.
  DETOPS_INLINE R under_edge(R x, R y, R top, R rise, R run) const {
    const R from = clamp(y, -half_y, half_y), to = clamp(top, -half_y, half_y);
    const R enters = clamp(y + (-half_x - x) * rise, from, to), leaves = clamp(y + (half_x - x) * rise, from, to);
    const R middle = clamp(x + ((enters + leaves) / 2 - y) * run, -half_x, half_x);
    return half_x * ((to - leaves) - (enters - from)) + middle * (leaves - enters);
  }

  // The area inside of a box at (x, y), with half sides p along (cos, sin) and q across that. Neither cos nor sin is
  // negative. Clamping its outline to this box leaves the outline of their intersection.
  DETOPS_INLINE R area_inside(R x, R y, R p, R q, R cos, R sin) const {
    constexpr R kLargest = sizeof(R) == 8 ? R(0x1p1023) : R(0x1p127);  // in place of infinity, which times 0 is NaN
    const R tan = lesser(sin / cos, kLargest), cot = lesser(cos / sin, kLargest);
    const R bottom_x = x - (p * cos - q * sin), bottom_y = y - (p * sin + q * cos), top_y = y + (p * sin + q * cos);
    const R right_x = x + (p * cos + q * sin), right_y = y + (p * sin - q * cos);
    const R left_x = x - (p * cos + q * sin), left_y = y - (p * sin - q * cos);
    // The edges that rise to the left are mirrored.
    return (under_edge(bottom_x, bottom_y, right_y, tan, cot) - under_edge(left_x, left_y, top_y, tan, cot)) +
           (under_edge(-bottom_x, bottom_y, left_y, cot, tan) - under_edge(-right_x, right_y, top_y, cot, tan));
  }
};

// An order on boxes, the smaller first.
template <class R>
DETOPS_INLINE bool comes_before(const RotatedBox<R>& a, const RotatedBox<R>& b) {
  bool before = false;
  DETOPS_UNROLL
  for (int i = RotatedBox<R>::kCoordinates - 1; i >= 0; --i) {
    const R own = a.coordinate(a, i), other = a.coordinate(b, i);
    before = (own < other) | ((own == other) & before);
  }
  return (a.area() < b.area()) | ((a.area() == b.area()) & before);
}

// The area that two boxes share, for which are_near holds. Their order does not change a bit of it.
//
// Invariant: it is at most each of the bounds at the end, as they are rounded there. NMS rules pairs out by those.
template <class R>
DETOPS_INLINE R shared_area(const RotatedBox<R>& first, const RotatedBox<R>& second) {
  const bool in_order = comes_before(first, second);
  const RotatedBox<R> a = in_order ? first : second, b = in_order ? second : first;
  const R dx = b.x - a.x, dy = b.y - a.y;
  const R dot = a.across(b.axis_x, b.axis_y), cross = a.along(b.axis_x, b.axis_y);
  const R cos = cross == 0 ? 1 : magnitude(dot), sin = dot == 0 ? 1 : magnitude(cross);
  const R a_across = a.across(dx, dy), a_along = a.along(dx, dy);
  const R b_across = magnitude(b.across(dx, dy)), b_along = magnitude(b.along(dx, dy));

  // If a side of one separates them, the edges' terms would cancel only up to rounding.
  const auto separates = [&](const RotatedBox<R>& own, const RotatedBox<R>& other, R across, R along) {
    return (across >= own.half_short + (other.half_short * cos + other.half_long * sin)) |
           (along >= own.half_long + (other.half_short * sin + other.half_long * cos));
  };
  if (separates(a, b, magnitude(a_across), magnitude(a_along)) | separates(b, a, b_across, b_along)) return 0;

  // With x along the smaller box's short side, no term is larger than that box. A mirror image has the same area.
  const R mirrored = (dot < 0) == (cross < 0) ? a_along : -a_along;
  const R clipped =
      Clip<R>{a.half_short, a.half_long}.area_inside(a_across, mirrored, b.half_short, b.half_long, cos, sin);

  // Turn the intersection half way round b's centre. Both it and its image lie in b, and they share no more than a
  // does with its own image. So twice the intersection is at most the sum of those two areas.
  const R by_symmetry = lesser(b.area() / 2 + a.shared_with_copy(magnitude(a_across), magnitude(a_along)) / 2,
                               a.area() / 2 + b.shared_with_copy(b_across, b_along) / 2);
  const R upright =
      shared_length(a.reach_x, b.reach_x, magnitude(dx)) * shared_length(a.reach_y, b.reach_y, magnitude(dy));
  const R area = lesser(lesser(clipped, a.area()), lesser(by_symmetry, upright));
  return area > 0 ? area : 0;
}

// The IoU, or with `over_first` the share of the first box. It is NaN if a box is not finite.
template <class R>
DETOPS_INLINE R overlap_ratio(const RotatedBox<R>& a, const RotatedBox<R>& b, R shared, bool over_first = false) {
  const R whole = over_first ? a.area() : greater(a.area(), b.area()) + (lesser(a.area(), b.area()) - shared);
  const bool finite = (a.half_short == a.half_short) & (b.half_short == b.half_short);
  return shared > 0 ? shared / whole : finite ? R(0) : R(NAN);
}

template <class R>
DETOPS_INLINE R rotated_overlap(const RotatedBox<R>& a, const RotatedBox<R>& b, bool over_first = false) {
  return overlap_ratio(a, b, are_near(a, b) ? shared_area(a, b) : R(0), over_first);
}

}  // namespace detops
