// Which forward kernel serves a problem, and how it is launched.
#include "pooling/gpu/forward_kernels.cuh"

namespace detops {
namespace {

int64_t separable_size(const PoolProblem& p) {
  return table_bytes(p) + sum_capacity(p) * Separable::kChannels * (p.dtype == Dtype::kFloat64 ? 8 : 4);
}

template <class Problem>
void launch_slabs(void (*kernel)(Problem, Layout), const Problem& p, int slab, int threads, int64_t shared,
                  void* stream) {
  launch(kernel, {int64_t(p.regions) * ceil_div(p.channels, slab), threads, stream, size_t(shared)}, p,
         Layout(p, slab));
}

template <class Problem>
void launch_separable(const Problem& p, const Resources& resources) {
  with_floating(p.dtype, [&](auto element) {
    // With adaptive sampling, a large region's work grows with its area.
    const int64_t bytes = p.bin_count() * sizeof element * (is_adaptive(p) ? 2 : 1);
    int slab = fit_slab(p, Separable::kSlab);
    while (slab > kLeastSlab && slab * bytes > Separable::kResultBytes) slab /= 2;
    launch_slabs(pool_separable<decltype(element), Problem>, p, slab, Separable::kThreads, separable_size(p),
                 resources.stream);
  });
}

template <class Problem>
void launch_planar(const Problem& p, const Resources& resources) {
  const bool crop = p.sampling != Sampling::kAverage;
  const int group = crop && p.channels >= Planar::kCropChannels ? Planar::kCropChannels : 1;
  const auto kernel = with_floating(p.dtype, [&](auto element) {
    using T = decltype(element);
    if constexpr (kMayCrop<Problem>) {
      if (crop)
        return group > 1 ? &pool_planar<T, true, Planar::kCropChannels, Problem> : &pool_planar<T, true, 1, Problem>;
    }
    return &pool_planar<T, false, 1, Problem>;
  });
  const int slab = fit_slab(p, Planar::kSlab);
  const int threads = lesser(fit_threads(ceil_div(lesser(slab, p.channels), group) * p.bin_count()), Planar::kThreads);
  launch_slabs(kernel, p, slab, threads, table_bytes(p), resources.stream);
}

template <class Problem>
void launch_channels_last(const Problem& p, const Resources& resources) {
  with_floating(p.dtype, [&](auto element) {
    using T = decltype(element);
    const auto kernel = p.sampling == Sampling::kAverage ? pool_channels_last<T, false, Problem>
                                                         : pool_channels_last<T, kMayCrop<Problem>, Problem>;
    const int slab = fit_slab(p, std::extent_v<Stage<T>>);
    const int threads = fit_threads(lesser(slab, p.channels) / ChannelsLast::kChannels *
                                    lesser(p.bin_count(), ChannelsLast::kStageBins));
    launch_slabs(kernel, p, slab, threads, table_bytes(p), resources.stream);
  });
}

// How many threads lie side by side, if the stage has room. Of wider types, fewer channels keep an image in the cache.
int sliding_packs(const PoolProblem& p) {
  int packs = element_bytes(p.dtype) == 2 ? kWarp : kWarp / 2;
  while (packs * int64_t(p.bin_count()) * kPackedBytes > Sliding::kStageBytes) packs /= 2;
  return packs;
}

int sliding_slab(const PoolProblem& p) { return sliding_packs(p) * kPackedBytes / element_bytes(p.dtype); }

template <class Problem>
void launch_sliding(const Problem& p, const Resources& resources) {
  const int slab = sliding_slab(p), pixel_bytes = lesser(slab, p.channels) * element_bytes(p.dtype);
  const int threads = fit_threads(pixel_bytes / kPackedBytes * p.bins[0] * p.bins[1]);
  with_floating(p.dtype, [&](auto element) {
    launch_slabs(pool_sliding<decltype(element), Problem>, p, slab, threads,
                 table_bytes(p) + pixel_bytes * p.bin_count(), resources.stream);
  });
}

template <class Problem>
void launch_direct(const Problem& p, const Resources& resources) {
  const int64_t blocks = ceil_div<int64_t>(int64_t(p.regions) * p.channels * p.bin_count(), kThreads);
  with_floating(p.dtype, [&](auto element) {
    launch(pool_direct<decltype(element), Problem>, {blocks, kThreads, resources.stream}, p);
  });
}

const char* planar_refusal(const PoolProblem& p) {
  if (table_bytes(p) > kMaxSharedBytes - int64_t(sizeof(Stage<double>)) - 64) {
    return "a region's taps do not fit in shared memory";
  }
  int64_t last_offset = 0;
  for (int a = 0; a < 3; ++a) last_offset += (p.size[a] - 1) * p.stride[a];
  const bool narrow =
      greater(last_offset, p.channels > 1 ? p.channel_stride : 0) <= INT32_MAX && p.bin_count() <= INT32_MAX / kThreads;
  return narrow ? nullptr : "offsets within a channel or a region need more than 32 bits";
}

const char* separable_refusal(const PoolProblem& p) {
  if (p.sampling != Sampling::kAverage) return "a crop blends along its rows first";
  if (p.channels < Separable::kChannels) return "there are fewer than 8 channels";
  if (const char* refusal = planar_refusal(p)) return refusal;
  return separable_size(p) > kMaxSharedBytes - 64 ? "one row of column sums does not fit in shared memory" : nullptr;
}

const char* channels_last_refusal(const PoolProblem& p) {
  if (const char* refusal = packs_refusal(p)) return refusal;
  return planar_refusal(p);
}

const char* sliding_refusal(const PoolProblem& p) {
  if (p.sampling != Sampling::kAverage) return "a crop blends along its rows first";
  if (const char* refusal = channels_last_refusal(p)) return refusal;
  const bool fits =
      sliding_packs(p) >= Sliding::kLeastPacks && table_bytes(p) + Sliding::kStageBytes <= kMaxSharedBytes - 64;
  return fits ? nullptr : "a region's results do not fit in shared memory";
}

// On one float32 map, whose large regions have bins that share no columns, "channels_last" is 10% faster on an H100.
template <class Problem>
int sliding_priority(const Problem& p) {
  if (p.level_count() == 1 && element_bytes(p.dtype) > 2) return 0;
  const int slab = greater(sliding_slab(p), 1);
  return 2 * p.channels >= slab && int64_t(p.regions) * ceil_div(p.channels, slab) >= Sliding::kLeastBlocks ? 5 : 0;
}

// A variant must serve the envelope, which sizes its tables, and each map.
template <auto kRefusal, class Problem>
const char* on_any_level(const Problem& p) {
  const char* refusal = kRefusal(p);
  for (int level = 1; !refusal && level < p.level_count(); ++level) refusal = kRefusal(p.on_level(level));
  return refusal;
}

}  // namespace

template <class Problem>
const Variants<Problem>& pool_forward_variants() {
  static const Variants<Problem> variants = {
      {"sliding", on_any_level<sliding_refusal>, sliding_priority, no_workspace, launch_sliding},
      {"channels_last", on_any_level<channels_last_refusal>, always<4>, no_workspace, launch_channels_last},
      {"separable", on_any_level<separable_refusal>, always<3>, no_workspace, launch_separable},
      {"planar", on_any_level<planar_refusal>, always<2>, no_workspace, launch_planar},
      {"direct", accepts_all, always<1>, no_workspace, launch_direct},
  };
  return variants;
}

template const Variants<PoolProblem>& pool_forward_variants();
template const Variants<PyramidProblem>& pool_forward_variants();

}  // namespace detops
