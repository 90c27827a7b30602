// roi_align_rotated on the CPU. The work is divided as for upright boxes, and the variants are the same.
#include "pooling/cpu/plan.h"
#include "roi_align_rotated/problem.h"

namespace detops {
namespace {

using Problem = RotatedPoolProblem;

template <class R>
struct RotatedPlan : Windows<R> {
  std::vector<RotatedRegion<R>> regions;

  explicit RotatedPlan(const Problem& p) : Windows<R>(p), regions(p.regions) {
    for (int index = 0; index < p.regions; ++index) this->add(index, regions[index] = RotatedRegion<R>::read(p, index));
  }
};

// Writes `channels` planes of a region's output, the first at `out`.
template <int V, class T, class R, class Load>
void pool_region(const Problem& p, const RotatedRegion<R> region, int64_t row_stride, int64_t column_stride,
                 const Load& load, int channels, T* out) {
  for (int row = 0; row < p.bins[1]; ++row) {
    for (int column = 0; column < p.bins[2]; ++column) {
      R values[V];
      region.average(row, column, row_stride, column_stride, load, values);
      write_bin(values, channels, p.bin_count(), out++);
    }
  }
}

template <class T>
void pool_packed(const Problem& p, T) {
  using R = Real<T>;
  const RotatedPlan<R> plan(p);
  pool_slabs<T>(p, plan, [&](int region, const Slab<R, kLanes>& slab) {
    const int64_t origin = slab.window.origin();
    const auto load = [&](int64_t offset) {
      Channels<R, kLanes> channels;
      memcpy(channels.values, slab.pixels[offset - origin].channel, sizeof channels);
      return channels;
    };
    pool_region<kLanes>(p, plan.regions[region], slab.window.stride(1), 1, load, slab.channels,
                        output_of<T>(p, region, slab.first_channel));
  });
}

template <class T>
void pool_in_place(const Problem& p, T) {
  using R = Real<T>;
  constexpr int V = kLanes / 2;
  const int64_t parts = ceil_div(p.channels, V);
  parallel(p.regions * parts, int64_t(p.bin_count()) * V, [&](int64_t begin, int64_t end) {
    RotatedRegion<R> region;
    for (int64_t task = begin; task < end; ++task) {
      const int index = int(task / parts), first = int(task % parts) * V, channels = std::min(V, p.channels - first);
      if (task == begin || first == 0) region = RotatedRegion<R>::read(p, index);
      const int64_t start = region.image * p.image_stride + first * p.channel_stride;
      const auto load = [&](int64_t offset) {
        return Channels<R, V>::load(static_cast<const T*>(p.map) + (start + offset), p.channel_stride, channels);
      };
      vectorized(
          [&] { pool_region<V>(p, region, p.stride[1], p.stride[2], load, channels, output_of<T>(p, index, first)); });
    }
  });
}

template <bool kPacked>
void launch_forward(const Problem& p, const Resources&) {
  with_floating(p.dtype, [&](auto element) {
    prefer_huge_pages(p.pooled, sizeof element * p.regions * p.channels * p.bin_count());
    if constexpr (kPacked) {
      pool_packed(p, element);
    } else {
      pool_in_place(p, element);
    }
  });
}

template <int V, class T, class R>
void add_region(const Problem& p, const RotatedRegion<R> region, const T* grad, const Slab<R, V>& slab) {
  const int64_t plane = p.bin_count(), origin = slab.window.origin(), width = slab.window.stride(1);
  const Rectangle<R> within = region.turned(region.limits);
  for (int bin = 0; bin < p.bin_count(); ++bin) {
    R values[V] = {};
    for (int v = 0; v < slab.channels; ++v) values[v] = R(grad[v * plane + bin]) * region.share;
    region.for_each_sample(bin / p.bins[2], bin % p.bins[2], within, [&](const Sample<R>& sample) {
      for (int i = 0; i < 4; ++i) {
        if (sample.weights[i] == 0) continue;
        R* sums = slab.pixels[(sample.y + i / 2) * width + sample.x + i % 2 - origin].channel;
        DETOPS_LANES
        for (int v = 0; v < V; ++v) sums[v] = fused(sample.weights[i], values[v], sums[v]);
      }
    });
  }
}

template <int V, class T>
void scatter(const Problem& p) {
  const RotatedPlan<Real<T>> plan(p);
  sum_slabs<V, T>(
      p, plan, [&](int region, const T* grad, const auto& slab) { add_region(p, plan.regions[region], grad, slab); });
}

void launch_backward(const Problem& p, const Resources&) {
  with_floating(p.dtype, [&](auto element) {
    using T = decltype(element);
    p.channels < kLanes / 2 ? scatter<1, T>(p) : scatter<kLanes, T>(p);
  });
}

}  // namespace

template <>
const Variants<Problem>& pool_forward_variants() {
  static const Variants<Problem> variants = {
      {"packed", packed_refusal, packed_priority, no_workspace, launch_forward<true>},
      {"in_place", accepts_all, always<1>, no_workspace, launch_forward<false>},
  };
  return variants;
}

template <>
const Variants<Problem>& pool_backward_variants() {
  static const Variants<Problem> variants = {{"packed", accepts_all, always<1>, no_workspace, launch_backward}};
  return variants;
}

}  // namespace detops
