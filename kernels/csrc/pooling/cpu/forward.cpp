// RoIAlign and crops on the CPU, forward. A tap is one multiply-add on a vector of 16 channels.
//
// "packed" first copies 16 channels of an image so that they lie side by side, and pools all its regions from the copy
// while that is in the cache. "in_place" reads the map where it is, which wins when the regions cover little of it.
#include "pooling/cpu/plan.h"

namespace detops {
namespace {

// Writes `channels` planes of a region's output, the first at `out`.
template <int V, class T, class R, class Load>
void pool_region(const PoolProblem& p, const RegionTaps<R>& taps, R outside, const Load& load, int channels, T* out) {
  const int64_t plane = p.bin_count();
  taps.for_each_bin(p, [&](int bin, const auto& lists) {
    R values[V];
    if (p.sampling == Sampling::kAverage) {
      average_bin<1>(lists, load, values);
    } else {
      crop_bin(p, lists, outside, load, values);
    }
    write_bin(values, channels, plane, out + bin);
  });
}

template <class T>
void pool_packed(const PoolProblem& p, const Regions& regions, T) {
  using R = Real<T>;
  const Plan<R> plan(p, regions, p.sampling != Sampling::kAverage);
  pool_slabs<T>(p, plan, [&](int region, const Slab<R, kLanes>& slab) {
    const int64_t origin = slab.window.origin();
    const auto load = [&](int64_t offset, R(&values)[kLanes]) {
      DETOPS_LANES
      for (int v = 0; v < kLanes; ++v) values[v] = slab.pixels[offset - origin].channel[v];
    };
    pool_region<kLanes>(p, plan.taps[region], R(p.fill), load, slab.channels,
                        output_of<T>(p, region, slab.first_channel));
  });
}

// Pools V channels from `channel` on. The stride is a template so that a constant 1 turns the loads into one.
template <int V, class T, class Stride>
void pool_channels(const PoolProblem& p, const RegionTaps<Real<T>>& taps, int64_t region, int image, int channel,
                   Stride stride) {
  using R = Real<T>;
  const int64_t first = image * p.image_stride + channel * p.channel_stride;
  const auto load = [&](int64_t offset, R(&values)[V]) {
    DETOPS_LANES
    for (int v = 0; v < V; ++v) values[v] = static_cast<const T*>(p.map)[first + offset + v * stride];
  };
  vectorized([&] { pool_region<V>(p, taps, R(image < 0 ? 0 : p.fill), load, V, output_of<T>(p, region, channel)); });
}

template <class T>
void pool_in_place(const PoolProblem& p, const Regions& regions, T) {
  constexpr int kTaskChannels = 4 * kLanes, kStridedLanes = 4;
  const int64_t parts = ceil_div(p.channels, kTaskChannels);
  parallel(int64_t(regions.size()) * parts, int64_t(p.bin_count()) * std::min(p.channels, kTaskChannels),
           [&](int64_t begin, int64_t end) {
             RegionTaps<Real<T>> taps;
             for (int64_t task = begin; task < end; ++task) {
               const int index = regions[task / parts];
               const Region<Real<T>> region(p, index);
               if (task == begin || task % parts == 0)
                 taps.build(p, region, p.stride, p.sampling != Sampling::kAverage);
               int channel = int(task % parts) * kTaskChannels;
               const int stop = std::min(channel + kTaskChannels, p.channels);
               for (; p.channel_stride == 1 && channel + kLanes <= stop; channel += kLanes) {
                 pool_channels<kLanes, T>(p, taps, index, region.image, channel, std::integral_constant<int, 1>());
               }
               for (; channel + kStridedLanes <= stop; channel += kStridedLanes) {
                 pool_channels<kStridedLanes, T>(p, taps, index, region.image, channel, p.channel_stride);
               }
               for (; channel < stop; ++channel) pool_channels<1, T>(p, taps, index, region.image, channel, 0);
             }
           });
}

template <bool kPacked, class Problem>
void launch(const Problem& p, const Resources&) {
  with_floating(p.dtype, [&](auto element) {
    prefer_huge_pages(p.pooled, sizeof element * p.regions * p.channels * p.bin_count());
    for_each_level(p, [&](const PoolProblem& level, const Regions& regions) {
      kPacked ? pool_packed(level, regions, element) : pool_in_place(level, regions, element);
    });
  });
}

}  // namespace

template <class Problem>
const Variants<Problem>& pool_forward_variants() {
  static const Variants<Problem> variants = {
      {"packed", packed_refusal, packed_priority, no_workspace, launch<true>},
      {"in_place", accepts_all, always<1>, no_workspace, launch<false>},
  };
  return variants;
}

template const Variants<PoolProblem>& pool_forward_variants();
template const Variants<PyramidProblem>& pool_forward_variants();

}  // namespace detops
