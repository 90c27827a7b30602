// What roi_align_rotated is asked to do, and its arithmetic.
//
// A rotated bin is not separable, so it is summed sample by sample. No table holds the samples: finding one costs less
// than reading its four pixels' channels.
#pragma once

#include "core/rotated_box.h"
#include "pooling/problem.h"

namespace detops {

// Its boxes are rows of (image, x, y, width, height, angle).
struct RotatedPoolProblem : PoolProblem {
  double degrees;  // the unit of the angles
};

template <>
const Variants<RotatedPoolProblem>& pool_forward_variants();
template <>
const Variants<RotatedPoolProblem>& pool_backward_variants();

// The work of a bin grows with its square.
constexpr int kMaxRotatedRatio = 1 << 10;

template <class R>
struct Interval {
  R low, high;
};

// Along x and y, or along a box's width and height.
template <class R>
struct Rectangle {
  Interval<R> across, down;
};

struct Range {
  int first, end;

  DETOPS_INLINE int count() const { return greater(end - first, 0); }
};

// One side of a box, measured from its centre.
template <class R>
struct Side {
  R start, step, pitch;  // a step leads to the next bin, and a pitch to the next sample
  int samples;           // in each bin

  DETOPS_INLINE static Side of(const PoolProblem& p, R length, int bins) {
    const R step = length / R(bins);
    const int samples = p.ratio > 0 ? p.ratio : int(clamp(R(ceil(step)), R(0), R(kMaxSamplesPerBin)));
    return {-length / 2, step, step / R(greater(samples, 1)), samples};
  }

  DETOPS_INLINE R edge(int bin) const { return start + R(bin) * step; }
  DETOPS_INLINE R position(int bin, int sample) const { return edge(bin) + (R(sample) + R(0.5)) * pitch; }

  // These two may give more than lie within the interval. They keep a huge box from costing more than the map does.
  DETOPS_INLINE Range bins_within(Interval<R> within, int bins) const {
    if (step == 0) return {0, bins};
    const R one = (within.low - start) / step, other = (within.high - start) / step;
    return {int(clamp(lesser(one, other), R(0), R(bins))), int(clamp(greater(one, other) + 1, R(0), R(bins)))};
  }
  DETOPS_INLINE Range samples_within(Interval<R> within, int bin) const {
    if (samples <= 8 || pitch <= 0) return {0, samples};
    return {int(clamp((within.low - edge(bin)) / pitch - 1, R(0), R(samples))),
            int(clamp((within.high - edge(bin)) / pitch + 2, R(0), R(samples)))};
  }
};

// The pixel at or before a sample. Weight i is for the pixel i % 2 further right and i / 2 further down.
// A weight of zero stands for no tap: its pixel may not exist.
template <class R>
struct Sample {
  int x, y;
  bool has_right, has_below;  // if not, those pixels' weights are zero
  R weights[4];
};

template <class R>
struct alignas(16) RotatedRegion {
  int image;  // -1 for a bad index, or a box that is not finite or misses the map: it pools to zeros
  R x, y, cos, sin;
  Side<R> width, height;
  Rectangle<R> limits;  // only samples inside count, so no rounding can lead one out of the region's window
  R last_x, last_y;     // of the map
  R slack;              // more than rounding moves a sample, unless the box is millions of pixels large
  R share;              // of one sample in its bin

  DETOPS_INLINE static RotatedRegion read(const RotatedPoolProblem& p, int index) {
    const auto scaled = [&](int column) { return p.boxes.at<R>(0, index, column) * R(p.scale); };
    const R shift = p.aligned ? R(0.5) : R(0), x = scaled(1) - shift, y = scaled(2) - shift;
    R width = scaled(3), height = scaled(4);
    const R size = (magnitude(x) + magnitude(y)) + (magnitude(width) + magnitude(height));
    const double image = p.boxes.at<double>(0, index, 0), angle = p.boxes.at<double>(0, index, 5) * p.degrees;
    RotatedRegion r{-1};
    if (!(image >= 0 && image < p.images && is_finite(4 * size) && is_finite(angle))) return r;

    if (!p.aligned) width = greater(width, R(1)), height = greater(height, R(1));
    const Direction turn = direction_of(angle);
    r.x = x, r.y = y, r.cos = R(turn.cos), r.sin = R(turn.sin);
    r.width = Side<R>::of(p, width, p.bins[2]), r.height = Side<R>::of(p, height, p.bins[1]);
    r.last_x = R(p.size[2] - 1), r.last_y = R(p.size[1] - 1);
    r.slack = lesser(R(0.25) + size * R(1e-6), R(64));
    const R reach_x = (magnitude(width * r.cos) + magnitude(height * r.sin)) / 2 + r.slack;
    const R reach_y = (magnitude(width * r.sin) + magnitude(height * r.cos)) / 2 + r.slack;
    r.limits = {{greater(x - reach_x, R(-1)), lesser(x + reach_x, r.last_x + 1)},
                {greater(y - reach_y, R(-1)), lesser(y + reach_y, r.last_y + 1)}};
    const R samples = R(r.width.samples) * R(r.height.samples);
    if (samples > 0 && r.limits.across.low <= r.limits.across.high && r.limits.down.low <= r.limits.down.high) {
      r.image = int(image), r.share = 1 / samples;
    }
    return r;
  }

  // The pixels that it may touch along one of the map's three axes.
  DETOPS_INLINE Range pixels(int a) const {
    if (a == 0) return {0, 1};
    const Interval<R> within = a == 1 ? limits.down : limits.across;
    const R last = a == 1 ? last_y : last_x;
    return {int(clamp(within.low, R(0), last)), lesser(int(clamp(within.high, R(0), last)) + 1, int(last)) + 1};
  }

  template <class Window>
  void widen(Window& window) const {
    for (int a = 0; a < 3; ++a) window.include(a, pixels(a).first, pixels(a).end - 1);
  }

  // Where a part of the map lies along the box's sides.
  DETOPS_INLINE Rectangle<R> turned(const Rectangle<R>& part) const {
    const R dx = (part.across.low + part.across.high) / 2 - x, half_x = (part.across.high - part.across.low) / 2;
    const R dy = (part.down.low + part.down.high) / 2 - y, half_y = (part.down.high - part.down.low) / 2;
    const R u = dx * cos - dy * sin, reach_u = half_x * magnitude(cos) + half_y * magnitude(sin) + slack;
    const R v = dx * sin + dy * cos, reach_v = half_x * magnitude(sin) + half_y * magnitude(cos) + slack;
    return {{u - reach_u, u + reach_u}, {v - reach_v, v + reach_v}};
  }

  // Calls body(sample) for a bin's samples that count, row by row. It may leave out those that are not `within` a
  // rectangle that `turned` gave.
  template <class Body>
  DETOPS_INLINE void for_each_sample(int row, int column, const Rectangle<R>& within, const Body& body) const {
    const Range rows = height.samples_within(within.down, row), columns = width.samples_within(within.across, column);
    DETOPS_ROLLED
    for (int i = rows.first; i < rows.end; ++i) {
      const R v = height.position(row, i), row_x = x + v * sin, row_y = y + v * cos;
      DETOPS_ROLLED
      for (int j = columns.first; j < columns.end; ++j) {
        const R u = width.position(column, j), at_x = row_x + u * cos, at_y = row_y - u * sin;
        const bool counts = (at_x >= limits.across.low) & (at_x <= limits.across.high) & (at_y >= limits.down.low) &
                            (at_y <= limits.down.high);
        if (!counts) continue;
        const R on_x = clamp(at_x, R(0), last_x), on_y = clamp(at_y, R(0), last_y);
        const R right = on_x - R(int(on_x)), down = on_y - R(int(on_y)), left = 1 - right, up = 1 - down;
        body(Sample<R>{int(on_x), int(on_y), right > 0, down > 0, {up * left, up * right, down * left, down * right}});
      }
    }
  }

  // V channels of one bin. `load(offset)` gives a pixel's, as a value with [].
  // Every kernel adds its terms in this order.
  template <int V, class Offset, class Load>
  DETOPS_INLINE void average(int row, int column, Offset row_stride, Offset column_stride, const Load& load,
                             R (&out)[V]) const {
    DETOPS_LANES
    for (int v = 0; v < V; ++v) out[v] = 0;
    if (image < 0) return;
    for_each_sample(row, column, turned(limits), [&](const Sample<R>& sample) {
      // With no branch among the loads, they all go out together.
      const Offset own = sample.y * row_stride + sample.x * column_stride;
      const Offset below = own + (sample.has_below ? row_stride : 0), right = sample.has_right ? column_stride : 0;
      const decltype(load(own)) taps[4] = {load(own), load(own + right), load(below), load(below + right)};
      DETOPS_UNROLL
      for (int i = 0; i < 4; ++i) {
        if (sample.weights[i] == 0) continue;
        DETOPS_LANES
        for (int v = 0; v < V; ++v) out[v] = fused(sample.weights[i], taps[i][v], out[v]);
      }
    });
    DETOPS_LANES
    for (int v = 0; v < V; ++v) out[v] *= share;
  }
};

// V channels of a pixel, for `average`.
template <class R, int V>
struct Channels {
  R values[V];

  DETOPS_INLINE R operator[](int v) const { return values[v]; }

  // Channels past the first `count` repeat the last of those.
  template <class T>
  DETOPS_INLINE static Channels load(const T* first, int64_t stride, int count) {
    Channels channels;
    DETOPS_UNROLL
    for (int v = 0; v < V; ++v) channels.values[v] = first[lesser(v, count - 1) * stride];
    return channels;
  }
};

}  // namespace detops
