// A box in registers, for the operators that compare boxes with each other.
#pragma once

#include "core/numbers.h"

namespace detops {

template <class R, int D>
struct alignas(2 * D * sizeof(R) % 16 == 0 ? 16 : 8) Box {
  using Number = R;
  static constexpr int kCoordinates = 2 * D;

  R low[D], high[D];

  template <class Self>
  DETOPS_INLINE static auto& coordinate(Self& box, int i) {
    return i < D ? box.low[i] : box.high[i - D];
  }
};

// Calls `body` with a box of so many dimensions, in the precision that `dtype` computes in.
template <class Body>
auto with_box_type(Dtype dtype, int dims, Body&& body) {
  if (dtype == Dtype::kFloat64) return dims == 2 ? body(Box<double, 2>{}) : body(Box<double, 3>{});
  return dims == 2 ? body(Box<float, 2>{}) : body(Box<float, 3>{});
}

}  // namespace detops
