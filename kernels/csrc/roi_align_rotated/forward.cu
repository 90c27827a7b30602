// roi_align_rotated on the GPU, forward. A block takes one region and a slab of channels.
//
// A rotated bin's samples lie on different rows, so neighbouring threads share a cache line only if they read
// neighbouring channels:
//   "channels_last"  does so where the map lies that way. The results are transposed in shared memory.
//   "packed"         first makes such a copy of the map, which pays unless the regions are few.
//   "planar"         reads the map where it is, with a bin for each thread.
#include "pooling/gpu/blocks.cuh"
#include "roi_align_rotated/problem.h"

namespace detops {
namespace {

using Problem = RotatedPoolProblem;

constexpr int kSlabBytes = 256;                       // of a pixel, for a block that reads neighbouring channels
constexpr int kStaged = 64;                           // bins or pixels that a block transposes at a time
constexpr int kPlanarChannels = 4, kPlanarSlab = 64;  // for a thread, and at most for a block

template <class T>
constexpr int kSlab = kSlabBytes / sizeof(T);

template <class T>
using Stage = T[kSlab<T>][kStaged + 1];

// Regions vary fastest, so the blocks that run together read the same channels, from the L2 cache.
template <class T>
struct Share {
  RotatedRegion<Real<T>> region;
  int slab, channels;
  T* out;

  DETOPS_DEVICE Share(const Problem& p, int slab_channels) : slab(blockIdx.x / p.regions) {
    __shared__ RotatedRegion<Real<T>> shared;
    const int index = blockIdx.x % p.regions, first = slab * slab_channels;
    if (threadIdx.x == 0) shared = RotatedRegion<Real<T>>::read(p, index);
    __syncthreads();
    region = shared;
    channels = lesser(slab_channels, p.channels - first);
    out = static_cast<T*>(p.pooled) + (int64_t(index) * p.channels + first) * p.bin_count();
  }
};

template <class T>
__global__ __launch_bounds__(kThreads, sizeof(T) == 8 ? 2 : 3) void pool_planar(Problem p, int slab_channels) {
  using R = Real<T>;
  constexpr int V = kPlanarChannels;
  const Share<T> share(p, slab_channels);
  const T* map = static_cast<const T*>(p.map) + share.region.image * p.image_stride +
                 share.slab * slab_channels * p.channel_stride;
  const int bins = p.bin_count();
  for (int bin = threadIdx.x % bins, first = threadIdx.x / bins * V; first < share.channels;) {
    const int count = lesser(V, share.channels - first);
    const T* start = map + first * p.channel_stride;
    const auto load = [&](int64_t offset) { return Channels<R, V>::load(start + offset, p.channel_stride, count); };
    R values[V];
    share.region.average(bin / p.bins[2], bin % p.bins[2], p.stride[1], p.stride[2], load, values);
    DETOPS_UNROLL
    for (int v = 0; v < V; ++v) {
      if (v < count) share.out[int64_t(first + v) * bins + bin] = T(values[v]);
    }
    bin += blockDim.x;
    first += bin / bins * V, bin %= bins;
  }
}

// What a thread reads of a pixel: 8 channels, or 4 of float64. It takes a pack from each part of the slab, so that each
// of a warp's loads is of whole cache lines.
template <class T>
struct Packs {
  static constexpr int kParts = sizeof(T) == 2 ? 1 : 2, kPerPack = Packed<T>::kCount, kCount = kParts * kPerPack;

  Packed<T> packs[kParts];

  DETOPS_DEVICE Real<T> operator[](int v) const { return packs[v / kPerPack][v % kPerPack]; }
};

// Channels lie side by side in each slab, up to a multiple of 8, and `slab_stride` leads to the next.
template <class T>
__global__ __launch_bounds__(kThreads, sizeof(T) == 8 ? 2 : 3) void pool_channels_last(Problem p, int64_t slab_stride) {
  constexpr int V = Packs<T>::kCount, kPerPack = Packs<T>::kPerPack;
  __shared__ Stage<T> stage;
  const Share<T> share(p, kSlab<T>);
  const T* map = static_cast<const T*>(p.map) + share.region.image * p.image_stride + share.slab * slab_stride;
  const int bins = p.bin_count(), packs = ceil_div(share.channels, V), part = packs * kPerPack;
  const Divider by_packs(packs), by_row_length(p.bins[2]);
  for (int first_bin = 0; first_bin < bins; first_bin += kStaged) {
    const int staged = lesser(kStaged, bins - first_bin);
    if (first_bin > 0) __syncthreads();
    for (int item = threadIdx.x; item < packs * staged; item += blockDim.x) {
      const auto [bin, pack] = by_packs(item);
      const auto [row, column] = by_row_length(first_bin + bin);
      const auto load = [start = map + pack * kPerPack, part](int offset) {
        Packs<T> loaded;
        DETOPS_UNROLL
        for (int i = 0; i < loaded.kParts; ++i) loaded.packs[i] = Packed<T>::load(advance(start + i * part, offset));
        return loaded;
      };
      Real<T> values[V];
      share.region.average(row, column, int(p.stride[1]), int(p.stride[2]), load, values);
      DETOPS_UNROLL
      for (int v = 0; v < V; ++v) stage[v / kPerPack * part + pack * kPerPack + v % kPerPack][bin] = T(values[v]);
    }
    __syncthreads();
    for (int channel = warp(); channel < share.channels; channel += blockDim.x / kWarp) {
      T* to = share.out + int64_t(channel) * bins + first_bin;
      DETOPS_UNROLL
      for (int bin = 0; bin < kStaged; bin += kWarp) {
        if (bin + lane() < staged) to[bin + lane()] = stage[channel][bin + lane()];
      }
    }
  }
}

// The copy is [slab][image][pixel][channel of the slab].
struct Copy {
  int slabs, pitch, pixels, parts;  // a part is kStaged pixels of one image
  int64_t slab_stride;

  explicit Copy(const Problem& p) : pixels(int(p.pixel_count())), parts(ceil_div(pixels, kStaged)) {
    const int slab = kSlabBytes / element_bytes(p.dtype);
    slabs = ceil_div(p.channels, slab);
    pitch = lesser(slab, ceil_div(p.channels, 8) * 8);
    slab_stride = int64_t(p.images) * pixels * pitch;
  }
};

// A block copies one part of one slab. The first slab goes last, so the next launch finds it in the cache.
template <class T>
__global__ __launch_bounds__(kThreads) void pack_channels(Problem p, Copy copy, T* packed) {
  constexpr int V = Packed<T>::kCount, kAtOnce = kThreads / kStaged, kPacks = kSlab<T> / V;
  __shared__ Stage<T> stage;
  const unsigned task = gridDim.x - 1 - blockIdx.x, plane = task / copy.parts;
  const int first_pixel = task % copy.parts * kStaged, image = plane % p.images, slab = plane / p.images;
  const int own = threadIdx.x % kStaged, channel = threadIdx.x / kStaged, channels = p.channels - slab * kSlab<T>;
  const int pixel = lesser(first_pixel + own, copy.pixels - 1);
  const T* from = static_cast<const T*>(p.map) + image * p.image_stride + pixel / p.size[2] * p.stride[1] +
                  pixel % p.size[2] * p.stride[2] + (slab * kSlab<T> + channel) * p.channel_stride;
  T values[kSlab<T> / kAtOnce] = {};
  DETOPS_UNROLL
  for (int i = 0; i < kSlab<T>; i += kAtOnce, from += kAtOnce * p.channel_stride) {
    if (channel + i < channels) values[i / kAtOnce] = *from;
  }
  DETOPS_UNROLL
  for (int i = 0; i < kSlab<T>; i += kAtOnce) stage[channel + i][own] = values[i / kAtOnce];
  __syncthreads();

  const int first = threadIdx.x % kPacks * V;
  T* to = packed + (int64_t(plane) * copy.pixels + first_pixel) * copy.pitch + first;
  DETOPS_UNROLL
  for (int round = 0; round < kStaged * kPacks / kThreads; ++round) {
    const int at = round * (kThreads / kPacks) + threadIdx.x / kPacks;
    Pack<T, V> pack;
    DETOPS_UNROLL
    for (int v = 0; v < V; ++v) pack.at[v] = stage[first + v][at];
    if (first < copy.pitch && first_pixel + at < copy.pixels) bit_cast<Packed<T>>(pack).store(to + at * copy.pitch);
  }
}

void launch_planar(const Problem& p, const Resources& resources) {
  const int slab = fit_slab(p, kPlanarSlab);
  const int threads = fit_threads(ceil_div(lesser(slab, p.channels), kPlanarChannels) * lesser(p.bin_count(), 1 << 16));
  with_floating(p.dtype, [&](auto element) {
    launch(pool_planar<decltype(element)>, {int64_t(p.regions) * ceil_div(p.channels, slab), threads, resources.stream},
           p, slab);
  });
}

template <class T>
void launch_slabs(const Problem& p, int64_t slab_stride, void* stream) {
  const int packs = ceil_div(lesser(kSlab<T>, p.channels), Packs<T>::kCount);
  const int threads = fit_threads(packs * lesser(p.bin_count(), kStaged));
  launch(pool_channels_last<T>, {int64_t(p.regions) * ceil_div(p.channels, kSlab<T>), threads, stream}, p, slab_stride);
}

void launch_channels_last(const Problem& p, const Resources& resources) {
  with_floating(p.dtype,
                [&](auto element) { launch_slabs<decltype(element)>(p, kSlab<decltype(element)>, resources.stream); });
}

void launch_packed(const Problem& p, const Resources& resources) {
  const Copy copy(p);
  Problem on_copy = p;
  on_copy.map = resources.workspace;
  on_copy.stride[2] = copy.pitch;
  on_copy.stride[1] = int64_t(p.size[2]) * copy.pitch;
  on_copy.image_stride = int64_t(copy.pixels) * copy.pitch;
  with_floating(p.dtype, [&](auto element) {
    using T = decltype(element);
    launch(pack_channels<T>, {int64_t(copy.slabs) * p.images * copy.parts, kThreads, resources.stream}, p, copy,
           static_cast<T*>(resources.workspace));
    launch_slabs<T>(on_copy, copy.slab_stride, resources.stream);
  });
}

size_t packed_workspace(const Problem& p) {
  const Copy copy(p);
  return copy.slabs * copy.slab_stride * element_bytes(p.dtype);
}

const char* channels_last_refusal(const Problem& p) {
  const bool narrow = (p.size[1] - 1) * p.stride[1] + (p.size[2] - 1) * p.stride[2] <= INT32_MAX;
  return narrow ? packs_refusal(p) : "offsets within an image need more than 32 bits";
}

const char* packed_refusal(const Problem& p) {
  if (p.channels < 8) return "there are fewer than 8 channels";
  return p.images == 0 || p.pixel_count() > 1 << 24 ? "the map is empty, or has more than 2^24 pixels" : nullptr;
}

// Packing pays once there is a bin for every six pixels.
int packed_priority(const Problem& p) {
  return 6.0 * p.regions * p.bin_count() >= double(p.images) * double(p.pixel_count()) ? 2 : 0;
}

}  // namespace

template <>
const Variants<Problem>& pool_forward_variants() {
  static const Variants<Problem> variants = {
      {"channels_last", channels_last_refusal, always<3>, no_workspace, launch_channels_last},
      {"packed", packed_refusal, packed_priority, packed_workspace, launch_packed},
      {"planar", accepts_all, always<1>, no_workspace, launch_planar},
  };
  return variants;
}

}  // namespace detops
