// Sixteen boxes coordinate by coordinate, so that a test of all of them compiles to vector instructions.
#pragma once

#include "core/cpu/parallel.h"
#include "core/numbers.h"

namespace detops {

// Bit i is test(i).
template <class Test>
DETOPS_INLINE unsigned lanes_where(const Test& test) {
  static constexpr unsigned kBit[kLanes] = {1,   2,   4,    8,    16,   32,   64,    128,
                                            256, 512, 1024, 2048, 4096, 8192, 16384, 32768};
  unsigned mask = 0;
#pragma GCC unroll 1
  for (int lane = 0; lane < kLanes; ++lane) mask |= kBit[lane] & -unsigned(test(lane));
  return mask;
}

template <class Shape>
struct Lanes {
  typename Shape::Number coordinates[Shape::kCoordinates][kLanes];

  DETOPS_INLINE Shape get(int lane) const {
    Shape shape;
    DETOPS_UNROLL
    for (int i = 0; i < Shape::kCoordinates; ++i) Shape::coordinate(shape, i) = coordinates[i][lane];
    return shape;
  }
  void set(int lane, const Shape& shape) {
    DETOPS_UNROLL
    for (int i = 0; i < Shape::kCoordinates; ++i) coordinates[i][lane] = Shape::coordinate(shape, i);
  }
};

}  // namespace detops
