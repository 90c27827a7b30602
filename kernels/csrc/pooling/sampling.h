// The arithmetic of RoIAlign and crops.
//
// All three sampling rules are separable: along each axis a bin is a short list of taps (a pixel and its weight).
// Sample positions are monotonic along an axis, even under rounding. The kernels' tables rely on that.
#pragma once

#include "pooling/problem.h"

namespace detops {

// One axis of one region.
template <class R>
struct Axis {
  Sampling sampling;
  int size, bins;
  int samples;  // in each bin
  R start, step;

  DETOPS_INLINE bool reversed() const { return step < 0; }

  // Where a bin's sample lies, in pixels, before any clamping. It ascends with `sample`.
  DETOPS_INLINE R position(int bin, int sample) const {
    if (sampling == Sampling::kCenters && bins > 1) {
      return fused(step, R(0.5), fused(R(size), start, R(bin) * step)) - R(0.5);
    }
    const R edge = start + R(bin) * step;
    if (sampling != Sampling::kAverage) return edge;
    const R inside = edge + (R(reversed() ? samples - 1 - sample : sample) + R(0.5)) * step / R(samples);
    const R next_edge = start + R(bin + 1) * step;
    return reversed() ? greater(inside, next_edge) : lesser(inside, next_edge);
  }

  // A sample counts if it lies no further than this beyond the first or last pixel.
  DETOPS_INLINE R margin() const {
    return sampling == Sampling::kAverage ? R(1) : sampling == Sampling::kCorners ? R(0) : R(INFINITY);
  }
};

// Axis `a` of a region. Its start or step is not finite if the box is not, or is so large that they overflow.
template <class R>
DETOPS_INLINE Axis<R> make_axis(const PoolProblem& p, int region, int a) {
  Axis<R> axis{p.sampling, p.size[a], p.bins[a], 1, 0, 0};
  if (a < 3 - p.dims) return axis;

  const R low = p.boxes.at<R>(0, region, p.low_column[a]), high = p.boxes.at<R>(0, region, p.high_column[a]);
  if (p.sampling == Sampling::kAverage) {
    const R shift = p.aligned ? R(0.5) : R(0);
    axis.start = low * R(p.scale) - shift;
    const R length = (high * R(p.scale) - shift) - axis.start;
    axis.step = (!p.aligned && length < 1 && is_finite(length) ? R(1) : length) / R(axis.bins);
    if (!is_finite(axis.step)) return axis;
    axis.samples = p.ratio > 0 ? p.ratio : int(clamp(R(ceil(axis.step)), R(0), R(kMaxSamplesPerBin)));
    return axis;
  }
  const bool centers = p.sampling == Sampling::kCenters;
  const R span = R(centers ? axis.size : axis.size - 1);
  if (axis.bins == 1) {
    axis.start = (low + high) * (R(0.5) * span);
  } else {
    axis.start = centers ? low : low * span;
    axis.step = ((high - low) * span) / R(centers ? axis.bins : axis.bins - 1);
  }
  return axis;
}

template <class R>
struct Region {
  int image;  // -1 for a bad index or a box that is not finite: it pools to zeros and has no gradient
  Axis<R> axes[3];

  DETOPS_INLINE Region(const PoolProblem& p, int region) {
    const double index = p.image_of.at<double>(0, region);
    bool valid = index >= 0 && index < p.images;
    DETOPS_UNROLL
    for (int a = 0; a < 3; ++a) {
      axes[a] = make_axis<R>(p, region, a);
      valid &= is_finite(axes[a].start) && is_finite(axes[a].step);
    }
    image = valid ? int(index) : -1;
  }

  // Calls window.include(axis, first pixel, last pixel) until that has seen all that the region may touch.
  template <class Window>
  void widen(Window& window) const {
    for (int a = 0; a < 3; ++a) {
      const Axis<R>& axis = axes[a];
      for (const int bin : {0, axis.bins - 1}) {
        for (const int sample : {0, axis.samples - 1}) {
          const int pixel = axis.samples ? int(clamp(axis.position(bin, sample), R(0), R(axis.size - 1))) : 0;
          window.include(a, pixel, lesser(pixel + 1, axis.size - 1));
        }
      }
    }
  }

  // A choice and not an index, which would move the axes out of a GPU's registers.
  DETOPS_INLINE Axis<R> axis(int a) const { return a == 0 ? axes[0] : a == 1 ? axes[1] : axes[2]; }
};

// Walks over a bin's taps by ascending pixel. Samples that share a pixel share a tap, and no weight is zero.
template <class R>
class TapWalk {
 public:
  int pixel = 0;

  // Taps before pixel `from` may be left out or incomplete.
  DETOPS_INLINE TapWalk(const Axis<R>& axis, int bin, int from = 0) : axis_(axis), bin_(bin) {
    const R lowest = from > 0 ? R(from - 1) : -axis.margin();
    for (int end = axis.samples; sample_ < end;) {
      const int middle = sample_ == 0 ? 0 : (sample_ + end) / 2;  // the first sample usually counts
      if (axis.position(bin, middle) < lowest) {
        sample_ = middle + 1;
      } else {
        end = middle;
      }
    }
    locate();
  }

  DETOPS_INLINE bool next() {
    if (carry_ == 0 && sample_ == axis_.samples) return false;
    pixel = carry_ == 0 ? int(at_) : pixel + 1;
    sum_ = carry_;
    carry_ = 0;
    while (sample_ < axis_.samples && int(at_) == pixel) {
      sum_ += 1 - (at_ - R(pixel));
      carry_ += at_ - R(pixel);
      ++sample_;
      locate();
    }
    return true;
  }

  DETOPS_INLINE R weight() const { return sum_ / R(axis_.samples); }

 private:
  DETOPS_INLINE void locate() {
    if (sample_ == axis_.samples) return;
    const R position = axis_.position(bin_, sample_), last = R(axis_.size - 1);
    if (position > last + axis_.margin()) sample_ = axis_.samples;
    at_ = clamp(position, R(0), last);
  }

  Axis<R> axis_;
  int bin_, sample_ = 0;
  R at_ = 0, sum_ = 0, carry_ = 0;  // carry_ is what the samples so far give to the pixel after this one
};

template <class R, class Offset>
struct alignas(2 * sizeof(Offset)) Tap {
  Offset offset;  // the pixel times the axis's stride
  R weight;
};

template <class R, class Offset>
struct TapList {
  const Tap<R, Offset>* taps;
  int count;
};

// A crop's forward pass blends as the legacy kernels did, and not by weights. Its list for a bin is the pixels below
// and above the sample, each with the distance from the lower one; or nothing, if the sample is outside the map.
template <class R, class Offset>
DETOPS_INLINE int write_crop_taps(const Axis<R>& axis, int bin, Offset stride, Tap<R, Offset>* taps) {
  const R position = axis.position(bin, 0), last = R(axis.size - 1);
  if (position < -axis.margin() || position > last + axis.margin()) return 0;
  const R at = clamp(position, R(0), last), distance = at - R(int(at));
  taps[0] = {int(at) * stride, distance};
  taps[1] = {(int(at) + (distance > 0)) * stride, distance};
  return 2;
}

// The functions below work on V channels. `load(offset, values)` reads those channels of one pixel.

// The weighted sum of one column of a bin, over the first two axes. It loads kAhead pixels before it uses one.
template <int kAhead, int V, class R, class Offset, class Load>
DETOPS_INLINE void sum_column(TapList<R, Offset> depths, TapList<R, Offset> rows, Offset column, const Load& load,
                              R (&out)[V]) {
  DETOPS_LANES
  for (int v = 0; v < V; ++v) out[v] = 0;
  DETOPS_ROLLED
  for (int i = 0; i < depths.count; ++i) {
    const Tap<R, Offset> depth = depths.taps[i];
    DETOPS_ROLLED
    for (int first = 0; first < rows.count; first += kAhead) {
      R weights[kAhead], values[kAhead][V];
      DETOPS_UNROLL
      for (int j = 0; j < kAhead; ++j) {
        if (j > 0 && first + j >= rows.count) continue;
        const Tap<R, Offset> row = rows.taps[first + j];
        weights[j] = depth.weight * row.weight;
        load(depth.offset + row.offset + column, values[j]);
      }
      DETOPS_UNROLL
      for (int j = 0; j < kAhead; ++j) {
        if (j > 0 && first + j >= rows.count) continue;
        DETOPS_LANES
        for (int v = 0; v < V; ++v) out[v] = fused(weights[j], values[j][v], out[v]);
      }
    }
  }
}

// The weighted sum of a bin's columns. `column(offset, values)` gives the sum of one.
template <int V, class R, class Offset, class Column>
DETOPS_INLINE void sum_columns(TapList<R, Offset> columns, const Column& column, R (&out)[V]) {
  DETOPS_LANES
  for (int v = 0; v < V; ++v) out[v] = 0;
  DETOPS_ROLLED
  for (int k = 0; k < columns.count; ++k) {
    const Tap<R, Offset> tap = columns.taps[k];
    R values[V];
    column(tap.offset, values);
    DETOPS_LANES
    for (int v = 0; v < V; ++v) out[v] = fused(tap.weight, values[v], out[v]);
  }
}

// One bin of RoIAlign. Every kernel adds its terms in this order.
template <int kAhead, int V, class R, class Offset, class Load>
DETOPS_INLINE void average_bin(const TapList<R, Offset> (&lists)[3], const Load& load, R (&out)[V]) {
  sum_columns(
      lists[2], [&](Offset column, R(&sums)[V]) { sum_column<kAhead>(lists[0], lists[1], column, load, sums); }, out);
}

// low = low + (high - low) * distance
template <int V, class R>
DETOPS_INLINE void blend(R (&low)[V], const R (&high)[V], R distance, bool fuse) {
  if (fuse) {
    DETOPS_LANES
    for (int v = 0; v < V; ++v) low[v] = fused(distance, high[v] - low[v], low[v]);
  } else {
    DETOPS_LANES
    for (int v = 0; v < V; ++v) low[v] = low[v] + (high[v] - low[v]) * distance;
  }
}

// Blends along x, then y, then z, on a map whose axes are (y, x) or (y, x, z). `outside` is for a bin with no sample.
template <int V, class R, class Offset, class Load>
DETOPS_INLINE void crop_bin(const PoolProblem& p, const TapList<R, Offset> (&lists)[3], R outside, const Load& load,
                            R (&out)[V]) {
  if (lists[0].count == 0 || lists[1].count == 0 || lists[2].count == 0) {
    DETOPS_LANES
    for (int v = 0; v < V; ++v) out[v] = outside;
    return;
  }
  const bool fuse = p.sampling == Sampling::kCenters, flat = p.dims == 2;
  const Tap<R, Offset>*y = flat ? lists[1].taps : lists[0].taps, *x = flat ? lists[2].taps : lists[1].taps;
  const auto plane = [&](Offset depth, R(&top)[V]) {
    R top_right[V], bottom[V], bottom_right[V];
    load(depth + y[0].offset + x[0].offset, top);
    load(depth + y[0].offset + x[1].offset, top_right);
    load(depth + y[1].offset + x[0].offset, bottom);
    load(depth + y[1].offset + x[1].offset, bottom_right);
    blend(top, top_right, x[0].weight, fuse);
    blend(bottom, bottom_right, x[0].weight, fuse);
    blend(top, bottom, y[0].weight, fuse);
  };
  const Tap<R, Offset>* z = lists[2].taps;
  plane(flat ? 0 : z[0].offset, out);
  if (flat) return;
  R back[V];
  plane(z[1].offset, back);
  blend(out, back, z[0].weight, fuse);
}

}  // namespace detops
