// Sine, cosine, the exponential and the logarithm. Each device's own library rounds them in its own way, so these
// use only arithmetic that IEEE 754 fixes. They are good to a unit or two in the last place.
#pragma once

#include "core/numbers.h"

namespace detops {

struct Direction {
  double cos, sin;
};

// Of a finite angle. Whole quarter turns come off exactly, so they only swap the two results and their signs.
DETOPS_OUTLINE Direction direction_of(double degrees) {
  if (fabs(degrees) > 1e9) degrees = fmod(degrees, 360.0);
  const double quarters = floor(degrees / 90 + 0.5);
  const double x = (degrees - 90 * quarters) * (3.14159265358979323846 / 180), square = x * x;
  double cos = 1, sin = 1;
  DETOPS_UNROLL
  for (int n = 16; n > 0; n -= 2) {
    cos = 1 - square * (1.0 / (n * (n - 1))) * cos;
    sin = 1 - square * (1.0 / (n * (n + 1))) * sin;
  }
  sin *= x;
  const int quadrant = int(quarters) & 3;
  const Direction turned = quadrant & 1 ? Direction{-sin, cos} : Direction{cos, sin};
  return quadrant & 2 ? Direction{-turned.cos, -turned.sin} : turned;
}

// e to the power of -x, for x >= 0. It is never above 1, and is 0 for a NaN.
template <class R>
DETOPS_INLINE R exp_of_minus(R x) {
  constexpr bool kWide = std::is_same_v<R, double>;
  using Bits = std::conditional_t<kWide, uint64_t, uint32_t>;
  // A multiple of the head is exact.
  constexpr R kLn2Head = kWide ? 0x1.62e42feep-1 : 0x1.62e4p-1;
  constexpr R kLn2Tail = kWide ? 0x1.a39ef35793c76p-33 : 0x1.7f7d1cp-20;
  const bool vanishes = !(x <= (kWide ? 700 : 87));
  if (vanishes) x = 0;
  const int halvings = int(x * (1 / kLn2Head) + R(0.5));
  const R rest = (halvings * kLn2Head - x) + halvings * kLn2Tail;
  R sum = 1;
  DETOPS_UNROLL
  for (int n = kWide ? 13 : 7; n > 0; --n) sum = 1 + rest * (R(1) / n) * sum;
  return vanishes ? 0 : sum * bit_cast<R>(Bits((kWide ? 1023 : 127) - halvings) << (kWide ? 52 : 23));
}

// The logarithm of 1 + x, for x from 0 to 1. It is twice the inverse hyperbolic tangent of x / (2 + x).
template <class R>
DETOPS_INLINE R log_of_one_plus(R x) {
  const R ratio = x / (2 + x), square = ratio * ratio;
  R sum = 0;
  DETOPS_UNROLL
  for (int n = std::is_same_v<R, double> ? 31 : 13; n > 0; n -= 2) sum = fused(square, sum, R(2) / n);
  return ratio * sum;
}

}  // namespace detops
