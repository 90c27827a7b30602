// What the CPU's forward and backward passes share: each region's taps, and the work divided by image and channels.
#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <vector>

#include "core/cpu/parallel.h"
#include "pooling/cpu/levels.h"
#include "pooling/sampling.h"

namespace detops {

// Faulting a large result in, 4 KB at a time, can take as long as computing it. A refusal is harmless.
inline void prefer_huge_pages(void* memory, size_t bytes) {
  constexpr uintptr_t kHugePage = 2 << 20;
  const uintptr_t start = reinterpret_cast<uintptr_t>(memory);
  const uintptr_t first = ceil_div(start, kHugePage), end = (start + bytes) / kHugePage;
  if (first < end) madvise(reinterpret_cast<void*>(first * kHugePage), (end - first) * kHugePage, MADV_HUGEPAGE);
}

// The taps of every bin of one region.
template <class R>
class RegionTaps {
 public:
  using List = TapList<R, int64_t>;

  // With `blended`, a crop's lists are those of write_crop_taps.
  __attribute__((noinline)) void build(const PoolProblem& p, const Region<R>& region, const int64_t (&stride)[3],
                                       bool blended) {
    taps_.clear();
    starts_.assign(1, 0);
    for (int a = 0; a < 3; ++a) {
      for (int bin = 0; bin < p.bins[a]; ++bin) {
        if (region.image >= 0 && blended) {
          Tap<R, int64_t> pair[2];
          taps_.insert(taps_.end(), pair, pair + write_crop_taps(region.axes[a], bin, stride[a], pair));
        } else if (region.image >= 0) {
          for (TapWalk<R> walk(region.axes[a], bin); walk.next();)
            taps_.push_back({walk.pixel * stride[a], walk.weight()});
        }
        starts_.push_back(int(taps_.size()));
      }
    }
  }

  // Calls body(bin, lists) for each bin in the output's order.
  template <class Body>
  DETOPS_INLINE void for_each_bin(const PoolProblem& p, const Body& body) const {
    int bin = 0;
    for (int i = 0; i < p.bins[0]; ++i) {
      for (int j = 0; j < p.bins[1]; ++j) {
        for (int k = 0; k < p.bins[2]; ++k) {
          const List lists[3] = {list(i), list(p.bins[0] + j), list(p.bins[0] + p.bins[1] + k)};
          body(bin++, lists);
        }
      }
    }
  }

 private:
  List list(int i) const { return {taps_.data() + starts_[i], starts_[i + 1] - starts_[i]}; }

  std::vector<Tap<R, int64_t>> taps_;
  std::vector<int> starts_;
};

// The part of an image that its regions touch, as a dense buffer with the channels of each pixel side by side.
struct Window {
  int first[3] = {INT32_MAX, INT32_MAX, INT32_MAX}, last[3] = {-1, -1, -1};
  std::vector<int> regions;  // ascending

  void include(int a, int first_pixel, int last_pixel) {
    first[a] = std::min(first[a], first_pixel);
    last[a] = std::max(last[a], last_pixel);
  }

  int side(int a) const { return last[a] - first[a] + 1; }
  int64_t stride(int a) const { return a == 2 ? 1 : side(a + 1) * stride(a + 1); }
  int64_t pixels() const { return side(0) * stride(0); }
  int64_t origin() const { return first[0] * stride(0) + first[1] * stride(1) + first[2]; }
};

// Up to V channels of one image's window. No two slabs share an output, so threads need not agree on anything.
template <class R, int V>
struct Slab {
  struct alignas(sizeof(R) * V) Pixel {
    R channel[V];
  };

  int image, first_channel, channels;
  const Window& window;
  Pixel* pixels;  // not cleared

  // Calls body(value in the buffer, element of the map) for the whole window, along the map's memory.
  template <class T, class Body>
  DETOPS_INLINE void zip(const PoolProblem& p, T* map, const Body& body) const {
    const int64_t width = window.side(2), step = p.stride[2], channel_step = p.channel_stride;
    map += image * p.image_stride + first_channel * channel_step + window.first[2] * step;
    Pixel* own = pixels;
    for (int z = window.first[0]; z <= window.last[0]; ++z) {
      for (int y = window.first[1]; y <= window.last[1]; ++y, own += width) {
        T* row = map + z * p.stride[0] + y * p.stride[1];
        if (channel_step == 1 && channels == V) {
          for (int64_t x = 0; x < width; ++x) {
            DETOPS_LANES
            for (int v = 0; v < V; ++v) body(own[x].channel[v], row[x * step + v]);
          }
        } else {
          for (int v = 0; v < channels; ++v) {
            for (int64_t x = 0; x < width; ++x) body(own[x].channel[v], row[x * step + v * channel_step]);
          }
        }
      }
    }
  }
};

// The window of each image.
template <class R>
class Windows {
 public:
  std::vector<int> strays;  // regions that lie in no image

  explicit Windows(const PoolProblem& p) : p_(p), windows_(p.images) {}

  const Window& of(int image) const { return windows_[image]; }

  // Regions come in order. Each says which pixels it may touch, with region.widen(window).
  template <class AnyRegion>
  void add(int index, const AnyRegion& region) {
    ++count_;
    if (region.image < 0) return strays.push_back(index);
    Window& window = windows_[region.image];
    if (window.regions.empty()) busy_images_.push_back(region.image);
    window.regions.push_back(index);
    region.widen(window);
  }

  // Images vary fastest, so that each thread gets its share of a crowded one.
  template <int V, class Body>
  void for_each_slab(const Body& body) const {
    const int64_t images = int64_t(busy_images_.size());
    if (images == 0) return;
    parallel(images * ceil_div(p_.channels, V), count_ * p_.bin_count() * V, [&](int64_t begin, int64_t end) {
      std::vector<typename Slab<R, V>::Pixel> buffer;
      for (int64_t task = begin; task < end; ++task) {
        const int image = busy_images_[task % images], channel = int(task / images) * V;
        buffer.resize(std::max<size_t>(buffer.size(), windows_[image].pixels()));
        const Slab<R, V> slab{image, channel, std::min(V, p_.channels - channel), windows_[image], buffer.data()};
        vectorized([&] { body(slab); });
      }
    });
  }

 private:
  const PoolProblem& p_;
  int64_t count_ = 0;  // of regions
  std::vector<Window> windows_;
  std::vector<int> busy_images_;
};

template <class R>
struct Plan : Windows<R> {
  std::vector<RegionTaps<R>> taps;  // offsets count the pixels of the region's window, and include its origin

  Plan(const PoolProblem& p, const Regions& regions, bool blended) : Windows<R>(p), taps(p.regions) {
    for (const int index : regions) this->add(index, Region<R>(p, index));
    parallel(int64_t(regions.size()), 16 * (p.bins[1] + p.bins[2]), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int index = regions[i];
        const Region<R> region(p, index);
        if (region.image < 0) continue;
        const Window& window = this->of(region.image);
        taps[index].build(p, region, {window.stride(0), window.stride(1), 1}, blended);
      }
    });
  }
};

template <class T>
T* output_of(const PoolProblem& p, int64_t region, int channel) {
  return static_cast<T*>(p.pooled) + (region * p.channels + channel) * p.bin_count();
}

// Writes one bin of `channels` planes.
template <class T, int V, class R>
DETOPS_INLINE void write_bin(const R (&values)[V], int channels, int64_t plane, T* out) {
  T rounded[V];
  DETOPS_LANES
  for (int v = 0; v < V; ++v) rounded[v] = T(values[v]);
  for (int v = 0; v < channels; ++v) out[v * plane] = rounded[v];
}

// Calls pool(region, slab) with a copy of the map's channels in the slab, and gives the strays zeros.
template <class T, class Pool>
void pool_slabs(const PoolProblem& p, const Windows<Real<T>>& windows, const Pool& pool) {
  using R = Real<T>;
  for (const int region : windows.strays) {
    std::fill(output_of<T>(p, region, 0), output_of<T>(p, region + 1, 0), T(0.0f));
  }
  windows.template for_each_slab<kLanes>([&](const Slab<R, kLanes>& slab) {
    slab.zip(p, static_cast<const T*>(p.map), [](R& copy, T element) { copy = element; });
    for (const int region : slab.window.regions) pool(region, slab);
  });
}

// Writes the whole gradient of the map. add(region, its gradient, slab) adds one region's part to the slab.
template <int V, class T, class Add>
void sum_slabs(const PoolProblem& p, const Windows<Real<T>>& windows, const Add& add) {
  using R = Real<T>;
  T* map = static_cast<T*>(p.map);
  const int64_t elements = p.images * int64_t(p.channels) * p.pixel_count();
  prefer_huge_pages(map, elements * sizeof(T));
  parallel(elements, 0, [&](int64_t begin, int64_t end) { memset(map + begin, 0, (end - begin) * sizeof(T)); });
  windows.template for_each_slab<V>([&](const Slab<R, V>& slab) {
    memset(slab.pixels, 0, slab.window.pixels() * sizeof *slab.pixels);
    for (const int region : slab.window.regions) add(region, output_of<const T>(p, region, slab.first_channel), slab);
    slab.zip(p, map, [](R sum, T& element) { element = T(sum); });
  });
}

template <class Problem>
const char* packed_refusal(const Problem& p) {
  return p.channels < kLanes / 2 ? "with fewer than 8 channels, the copy would be over twice the map's size" : nullptr;
}

// Packing pays once there are half as many taps as pixels, unless the channels already lie side by side.
template <class Problem>
int packed_priority(const Problem& p) {
  const double taps = double(p.regions) * p.bin_count() * (p.sampling == Sampling::kAverage ? 3 : 1) * (1 << p.dims);
  return p.channel_stride != 1 && 2 * taps >= double(p.images) * double(p.pixel_count()) ? 2 : 0;
}

}  // namespace detops
