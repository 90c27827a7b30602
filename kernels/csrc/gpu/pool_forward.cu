// RoIAlign and crops on the GPU, forward. All variants add the same terms in the same order as the CPU does.
//
// A block takes one region and a slab of channels, and first writes the region's taps into shared memory.
// In "planar" a thread then pools one bin of several channels, and neighbouring threads take neighbouring bins.
// In "channels_last" a thread loads 16 bytes of channels at a time, neighbouring threads take neighbouring channels,
// and the results are turned round in shared memory. "direct" needs no table, so it serves what the others cannot.
#include "common/sampling.h"
#include "common/variants.h"
#include "gpu/toolbox.cuh"

namespace detops {
namespace {

constexpr int kThreads = 256;
constexpr int kPlanarChannels = 8;  // for each thread
constexpr int kSlabChannels = 64;   // for each block, at most
constexpr int kStageBins = 64;

// The taps of one region, in shared memory.
template <class R>
class Table {
 public:
  // An adaptive bin has no fixed number of taps. But bins ascend, and neighbours share at most two pixels,
  // so bin b can start at its first pixel plus 2b without meeting another.
  DETOPS_INLINE static bool adaptive(const PoolProblem& p) { return p.sampling == Sampling::kAverage && p.ratio == 0; }
  DETOPS_INLINE static int taps_per_bin(const PoolProblem& p) { return 2 * greater(p.ratio, 1); }
  DETOPS_INLINE static int64_t capacity(const PoolProblem& p, int a) {
    return int64_t(p.bins[a]) * taps_per_bin(p) + (adaptive(p) ? p.size[a] : 0);
  }
  DETOPS_INLINE static int64_t bytes(const PoolProblem& p) {
    return (capacity(p, 0) + capacity(p, 1) + capacity(p, 2)) * sizeof(Tap<R, int>) +
           (p.bins[0] + p.bins[1] + p.bins[2]) * sizeof(Span);
  }

  int image;

  // The whole block calls this.
  template <bool kCrop>
  DETOPS_DEVICE void build(const PoolProblem& p, int index) {
    __shared__ int shared_image;
    const int starts[3] = {0, int(capacity(p, 0)), int(capacity(p, 0) + capacity(p, 1))};
    taps_ = dynamic_shared<Tap<R, int>>();
    spans_ = reinterpret_cast<Span*>(taps_ + starts[2] + capacity(p, 2));

    for (int i = threadIdx.x; i < p.bins[0] + p.bins[1] + p.bins[2]; i += blockDim.x) {
      const Region<R> region(p, index);
      const auto by_axis = [&](int z, int y, int x) { return i < p.bins[0] ? z : i < p.bins[0] + p.bins[1] ? y : x; };
      const Axis<R> axis = region.axis(by_axis(0, 1, 2));
      const int bin = i - by_axis(0, p.bins[0], p.bins[0] + p.bins[1]);
      const int stride = by_axis(int(p.stride[0]), int(p.stride[1]), int(p.stride[2]));
      Span span{by_axis(starts[0], starts[1], starts[2]) + bin * taps_per_bin(p), 0};
      if (region.image >= 0 && kCrop) {
        span.count = write_crop_taps(axis, bin, stride, taps_ + span.start);
      } else if (region.image >= 0) {
        for (TapWalk<R> walk(axis, bin); walk.next();) {
          if (span.count == 0 && adaptive(p)) span.start += walk.pixel;
          taps_[span.start + span.count++] = {walk.pixel * stride, walk.weight()};
        }
      }
      spans_[i] = span;
      if (i == 0) shared_image = region.image;
    }
    __syncthreads();
    image = shared_image;
  }

  template <bool kCrop, int V, class Load>
  DETOPS_DEVICE void pool(const PoolProblem& p, unsigned bin, const Load& load, R (&out)[V]) const {
    const unsigned row = bin / p.bins[2], plane = p.dims == 2 ? 0 : row / p.bins[1];
    const TapList<R, int> lists[3] = {list(plane), list(p.bins[0] + row - plane * p.bins[1]),
                                      list(p.bins[0] + p.bins[1] + bin - row * p.bins[2])};
    if constexpr (kCrop) {
      crop_bin(p, lists, R(image < 0 ? 0 : p.fill), load, out);
    } else {
      average_bin(lists, load, out);
    }
  }

 private:
  struct alignas(8) Span {
    int start, count;
  };

  DETOPS_DEVICE TapList<R, int> list(int i) const {
    const Span span = spans_[i];
    return {taps_ + span.start, span.count};
  }

  Tap<R, int>* taps_;
  Span* spans_;
};

// A block's share. Regions vary fastest, so the blocks that run together read the same channels, from the L2 cache.
template <class T, bool kCrop>
struct Share {
  Table<Real<T>> table;
  const T* map;
  T* out;
  int channels;

  DETOPS_DEVICE Share(const PoolProblem& p, int slab) {
    const int region = blockIdx.x % p.regions, first = blockIdx.x / p.regions * slab;
    table.template build<kCrop>(p, region);
    map = static_cast<const T*>(p.map) + table.image * p.image_stride + first * p.channel_stride;
    out = static_cast<T*>(p.pooled) + (int64_t(region) * p.channels + first) * p.bin_count();
    channels = lesser(slab, p.channels - first);
  }
};

template <class T, bool kCrop>
__global__ __launch_bounds__(kThreads) void pool_planar(PoolProblem p, int slab) {
  using R = Real<T>;
  constexpr int V = kPlanarChannels;
  const Share<T, kCrop> share(p, slab);
  const unsigned bins = p.bin_count();
  for (unsigned item = threadIdx.x; item < ceil_div(share.channels, V) * bins; item += blockDim.x) {
    const int first = item / bins * V, bin = item % bins;
    const T* planes[V];
    DETOPS_UNROLL
    for (int v = 0; v < V; ++v) planes[v] = share.map + lesser(first + v, share.channels - 1) * p.channel_stride;
    const auto load = [&](int offset, R(&values)[V]) {
      DETOPS_UNROLL
      for (int v = 0; v < V; ++v) values[v] = planes[v][offset];
    };
    R values[V];
    share.table.template pool<kCrop>(p, bin, load, values);
    DETOPS_UNROLL
    for (int v = 0; v < V; ++v) {
      if (first + v < share.channels) share.out[(first + v) * bins + bin] = T(values[v]);
    }
  }
}

template <class T>
using Stage = T[kSlabChannels / (sizeof(T) == 8 ? 2 : 1)][kStageBins + 1];

template <class T, bool kCrop>
__global__ __launch_bounds__(kThreads) void pool_channels_last(PoolProblem p, int slab) {
  using R = Real<T>;
  constexpr int V = 16 / sizeof(T);
  __shared__ Stage<T> stage;
  const Share<T, kCrop> share(p, slab);
  const int bins = p.bin_count();
  const unsigned packs = share.channels / V;
  for (int first_bin = 0; first_bin < bins; first_bin += kStageBins) {
    const int staged = lesser(kStageBins, bins - first_bin);
    if (first_bin > 0) __syncthreads();
    for (unsigned item = threadIdx.x; item < packs * staged; item += blockDim.x) {
      const int first = item % packs * V, bin = item / packs;
      const auto load = [&](int offset, R(&values)[V]) {
        const auto pack = *reinterpret_cast<const Pack<T, V>*>(share.map + first + offset);
        DETOPS_UNROLL
        for (int v = 0; v < V; ++v) values[v] = pack.at[v];
      };
      R values[V];
      share.table.template pool<kCrop>(p, first_bin + bin, load, values);
      DETOPS_UNROLL
      for (int v = 0; v < V; ++v) stage[first + v][bin] = T(values[v]);
    }
    __syncthreads();
    for (int channel = team(); channel < share.channels; channel += blockDim.x / kTeam) {
      for (int bin = lane(); bin < staged; bin += kTeam)
        share.out[channel * bins + first_bin + bin] = stage[channel][bin];
    }
  }
}

template <class T>
__global__ __launch_bounds__(kThreads) void pool_direct(PoolProblem p) {
  using R = Real<T>;
  const int64_t item = int64_t(blockIdx.x) * kThreads + threadIdx.x, plane = item / p.bin_count();
  if (plane >= int64_t(p.regions) * p.channels) return;
  const int bin = int(item % p.bin_count());
  const int bins[3] = {bin / p.bins[2] / p.bins[1], bin / p.bins[2] % p.bins[1], bin % p.bins[2]};
  const Region<R> region(p, int(plane / p.channels));
  const T* map = static_cast<const T*>(p.map) + region.image * p.image_stride + plane % p.channels * p.channel_stride;

  R value[1] = {0};
  if (region.image >= 0 && p.sampling == Sampling::kAverage) {
    for (TapWalk<R> z(region.axes[0], bins[0]); z.next();) {
      for (TapWalk<R> y(region.axes[1], bins[1]); y.next();) {
        const T* row = map + z.pixel * p.stride[0] + y.pixel * p.stride[1];
        for (TapWalk<R> x(region.axes[2], bins[2]); x.next();) {
          value[0] = fused(z.weight() * y.weight() * x.weight(), R(row[x.pixel * p.stride[2]]), value[0]);
        }
      }
    }
  } else if (region.image >= 0) {
    Tap<R, int64_t> taps[3][2];
    TapList<R, int64_t> lists[3];
    DETOPS_UNROLL
    for (int a = 0; a < 3; ++a) lists[a] = {taps[a], write_crop_taps(region.axes[a], bins[a], p.stride[a], taps[a])};
    crop_bin(p, lists, R(p.fill), [&](int64_t offset, R(&values)[1]) { values[0] = map[offset]; }, value);
  }
  static_cast<T*>(p.pooled)[item] = T(value[0]);
}

int64_t table_bytes(const PoolProblem& p) {
  return p.dtype == Dtype::kFloat64 ? Table<double>::bytes(p) : Table<float>::bytes(p);
}

// `unit` channels go to a thread, and a block pools up to `bins` bins of them at a time.
void launch_tabled(void (*kernel)(PoolProblem, int), const PoolProblem& p, int unit, int slab, int bins, void* stream) {
  constexpr int kBlocksToFillACard = 512;
  while (slab > unit && int64_t(p.regions) * ceil_div(p.channels, slab) < kBlocksToFillACard) slab /= 2;
  // As few rounds as possible, and then as few idle threads.
  const int items = ceil_div(lesser(slab, p.channels), unit) * bins;
  const int threads = ceil_div(ceil_div(items, ceil_div(items, kThreads)), kTeam) * kTeam;
  launch(kernel, {int64_t(p.regions) * ceil_div(p.channels, slab), threads, stream, size_t(table_bytes(p))}, p, slab);
}

void launch_planar(const PoolProblem& p, const Resources& resources) {
  with_floating(p.dtype, [&](auto element) {
    using T = decltype(element);
    launch_tabled(p.sampling == Sampling::kAverage ? pool_planar<T, false> : pool_planar<T, true>, p, kPlanarChannels,
                  kSlabChannels, p.bin_count(), resources.stream);
  });
}

void launch_channels_last(const PoolProblem& p, const Resources& resources) {
  with_floating(p.dtype, [&](auto element) {
    using T = decltype(element);
    launch_tabled(p.sampling == Sampling::kAverage ? pool_channels_last<T, false> : pool_channels_last<T, true>, p,
                  16 / sizeof(T), std::extent_v<Stage<T>>, lesser(p.bin_count(), kStageBins), resources.stream);
  });
}

void launch_direct(const PoolProblem& p, const Resources& resources) {
  const int64_t blocks = ceil_div<int64_t>(int64_t(p.regions) * p.channels * p.bin_count(), kThreads);
  with_floating(p.dtype,
                [&](auto element) { launch(pool_direct<decltype(element)>, {blocks, kThreads, resources.stream}, p); });
}

const char* planar_refusal(const PoolProblem& p) {
  if (table_bytes(p) > kMaxSharedBytes - int64_t(sizeof(Stage<double>)) - 64) {
    return "a region's taps do not fit in shared memory";
  }
  int64_t last_offset = 0;
  for (int a = 0; a < 3; ++a) last_offset += (p.size[a] - 1) * p.stride[a];
  const bool narrow = last_offset <= INT32_MAX && p.bin_count() <= INT32_MAX / kSlabChannels;
  return narrow ? nullptr : "offsets within one image or region need more than 32 bits";
}

const char* channels_last_refusal(const PoolProblem& p) {
  if (p.channel_stride != 1) return "the channels are not side by side in memory";
  const int64_t element = with_floating(p.dtype, [](auto value) { return sizeof value; });
  const int64_t strides = p.channels | p.image_stride | p.stride[0] | p.stride[1] | p.stride[2];
  if ((reinterpret_cast<intptr_t>(p.map) | strides * element) % 16)
    return "a pixel's channels are not aligned to 16 bytes";
  return planar_refusal(p);
}

}  // namespace

const Variants<PoolProblem>& pool_forward_variants() {
  static const Variants<PoolProblem> variants = {
      {"channels_last", channels_last_refusal, always<3>, no_workspace, launch_channels_last},
      {"planar", planar_refusal, always<2>, no_workspace, launch_planar},
      {"direct", accepts_all, always<1>, no_workspace, launch_direct},
  };
  return variants;
}

}  // namespace detops
