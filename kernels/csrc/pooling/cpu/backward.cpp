// RoIAlign and crops on the CPU, backward.
//
// A thread owns 16 channels of one image. It adds that image's regions, in order, into a buffer that holds those
// channels side by side, then rounds and writes them once. So the sums do not depend on the number of threads.
#include "pooling/cpu/plan.h"

namespace detops {
namespace {

template <int V, class T, class R>
void add_region(const PoolProblem& p, const RegionTaps<R>& taps, const T* grad, const Slab<R, V>& slab) {
  const int64_t plane = p.bin_count(), origin = slab.window.origin();
  taps.for_each_bin(p, [&](int bin, const auto& lists) {
    R values[V] = {};
    for (int v = 0; v < slab.channels; ++v) values[v] = grad[v * plane + bin];
    for (int i = 0; i < lists[0].count; ++i) {
      for (int j = 0; j < lists[1].count; ++j) {
        const int64_t row = lists[0].taps[i].offset + lists[1].taps[j].offset - origin;
        const R row_weight = lists[0].taps[i].weight * lists[1].taps[j].weight;
        for (int k = 0; k < lists[2].count; ++k) {
          const R weight = row_weight * lists[2].taps[k].weight;
          R* sums = slab.pixels[row + lists[2].taps[k].offset].channel;
          DETOPS_LANES
          for (int v = 0; v < V; ++v) sums[v] = fused(weight, values[v], sums[v]);
        }
      }
    }
  });
}

template <int V, class T>
void scatter(const PoolProblem& p, const Regions& regions) {
  using R = Real<T>;
  const Plan<R> plan(p, regions, false);
  sum_slabs<V, T>(p, plan, [&](int region, const T* grad, const Slab<R, V>& slab) {
    add_region(p, plan.taps[region], grad, slab);
  });
}

void scatter_level(const PoolProblem& p, const Regions& regions) {
  with_floating(p.dtype, [&](auto element) {
    using T = decltype(element);
    p.channels < kLanes / 2 ? scatter<1, T>(p, regions) : scatter<kLanes, T>(p, regions);
  });
}

template <class Problem>
void launch(const Problem& p, const Resources&) {
  for_each_level(p, scatter_level);
}

}  // namespace

template <class Problem>
const Variants<Problem>& pool_backward_variants() {
  static const Variants<Problem> variants = {{"packed", accepts_all, always<1>, no_workspace, launch}};
  return variants;
}

template const Variants<PoolProblem>& pool_backward_variants();
template const Variants<PyramidProblem>& pool_backward_variants();

}  // namespace detops
