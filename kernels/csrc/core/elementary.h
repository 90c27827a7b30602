// Sine, cosine and the exponential. Each device's own library rounds them in its own way, so these use only
// arithmetic that IEEE 754 fixes. They are good to about a unit in the last place of a double.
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

// e to the power of -x, for x >= 0. It is never above 1.
DETOPS_INLINE double exp_of_minus(double x) {
  if (x > 700) return 0;
  constexpr double kLn2Head = 0x1.62e42feep-1, kLn2Tail = 0x1.a39ef35793c76p-33;  // a multiple of the head is exact
  const int halvings = int(x * (1 / kLn2Head) + 0.5);
  const double rest = (halvings * kLn2Head - x) + halvings * kLn2Tail;
  double sum = 1;
  DETOPS_UNROLL
  for (int n = 13; n > 0; --n) sum = 1 + rest * (1.0 / n) * sum;
  return sum * bit_cast<double>(uint64_t(1023 - halvings) << 52);
}

}  // namespace detops
