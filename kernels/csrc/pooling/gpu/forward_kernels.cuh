// RoIAlign and crops on the GPU, forward. All variants add the same terms in the same order as the CPU does.
//
// A block takes one region and a slab of channels, and first writes the region's taps into shared memory. The variants
// differ in what neighbouring threads read, because a load costs a cycle for each cache line that its warp touches:
//   "separable"      neighbouring columns. It sums each column down a row of bins, then adds those sums across.
//   "planar"         neighbouring bins, each whole. That suits crops, with two taps a side, and few channels.
//   "channels_last"  neighbouring channels, 8 each. The results are transposed in shared memory.
//   "sliding"        neighbouring channels too. A thread walks along a row of bins, and sums each column only once.
//   "direct"         needs no table, so it serves what the others cannot.
// On a pyramid, a block first picks its region's map.
#pragma once

#include "pooling/gpu/blocks.cuh"
#include "pooling/gpu/table.cuh"

namespace detops {
namespace {

template <class Problem>
constexpr bool kMayCrop = std::is_same_v<Problem, PoolProblem>;

// How a variant divides its work.
struct Separable {
  static constexpr int kChannels = 8;  // for a thread
  static constexpr int kSlab = 64;     // channels for a block, at most
  static constexpr int kThreads = 128;
  static constexpr int kAhead = 2;     // rows that a thread loads before it uses one
  static constexpr int kResident = 4;  // blocks that should fit on a multiprocessor, which caps the registers at 64
  static constexpr int kResultBytes = 8192;  // for a block, at most: with more, large regions finish late
  static constexpr int kColumnSums = 512;    // that a block holds at a time, unless one row of bins needs more
};

struct Planar {
  static constexpr int kCropChannels = 4;  // for a thread; RoIAlign's threads take one
  static constexpr int kSlab = 64, kThreads = 128, kResident = 4;
};

// On an H100 this runs at 82% of the L2 cache's peak.
struct ChannelsLast {
  static constexpr int kChannels = 8;  // for a thread: one 16-byte load of a 16-bit type
  static constexpr int kSlab = 64, kAhead = 2, kResident = 4;
  static constexpr int kStageBins = 64;  // that a block transposes at a time: all of a 7 x 7 region
};

struct Sliding {
  static constexpr int kAhead = 4;              // rows: all that a bin has at a sampling ratio of 2
  static constexpr int kStageBytes = 25 << 10;  // a block's results: 7 x 7 bins of 32 threads' channels
  static constexpr int kLeastPacks = 4;         // threads side by side: 64 bytes of a pixel
  static constexpr int kLeastBlocks = 256;      // with fewer, a thread's long walk is what takes the time
  template <class T>
  static constexpr int kResident = sizeof(T) == 2 ? 3 : 4;  // one more spills registers, and is 10 to 70% slower
};

static_assert(kLeastSlab % Separable::kChannels == 0 && kLeastSlab % ChannelsLast::kChannels == 0);

// What the host works out for all blocks.
struct Layout {
  TableLayout table;
  int slab;  // channels for each block
  Divider by_regions, by_bins, by_rows, by_taps;

  Layout(const PoolProblem& p, int slab)
      : table(p),
        slab(slab),
        by_regions(p.regions),
        by_bins(p.bin_count()),
        by_rows(p.bins[0] * p.bins[1]),
        by_taps(taps_per_bin(p)) {}

  // The problem on the map of this block's region.
  template <class Problem>
  DETOPS_DEVICE decltype(auto) own(const Problem& whole) const {
    return whole.on_level(whole.level_of(by_regions(blockIdx.x).remainder));
  }
};

// A block's share. Regions vary fastest, so the blocks that run together read the same channels, from the L2 cache.
template <class T, bool kCrop>
struct Share {
  Table<Real<T>> table;
  const T* map;
  T* out;
  int channels;

  DETOPS_DEVICE Share(const PoolProblem& p, const Layout& layout, int64_t column_stride) : table(layout.table) {
    const auto [slab, region] = layout.by_regions(blockIdx.x);
    const int first = slab * layout.slab;
    table.template build<kCrop>(p, region, int(column_stride));
    map = static_cast<const T*>(p.map) + table.image * p.image_stride + first * p.channel_stride;
    out = static_cast<T*>(p.pooled) + (int64_t(region) * p.channels + first) * p.bin_count();
    channels = lesser(layout.slab, p.channels - first);
  }

  // A group is V channels. The last starts early if it must, and stores only those that are its own.
  template <int V>
  DETOPS_DEVICE auto loader(const PoolProblem& p, int group) const {
    const T* start = map + lesser(group * V, channels - V) * p.channel_stride;
    return [start, stride = unsigned(p.channel_stride)](int offset, Real<T>(&values)[V]) {
      const T* pixel = advance(start, offset);
      DETOPS_UNROLL
      for (int v = 0; v < V; ++v, pixel = advance(pixel, stride)) values[v] = *pixel;
    };
  }

  template <int V>
  DETOPS_DEVICE void store(const PoolProblem& p, int group, int bin, const Real<T> (&values)[V]) const {
    const int first = lesser(group * V, channels - V);
    T* to = out + (first * p.bin_count() + bin);
    DETOPS_UNROLL
    for (int v = 0; v < V; ++v, to = advance(to, p.bin_count())) {
      if (v >= group * V - first) *to = T(values[v]);
    }
  }
};

template <class T, bool kCrop, int V, class Problem>
__global__ __launch_bounds__(kThreads, Planar::kResident) void pool_planar(Problem whole, Layout layout) {
  using R = Real<T>;
  const PoolProblem& p = layout.own(whole);
  const Share<T, kCrop> share(p, layout, p.stride[2]);
  const int items = ceil_div(share.channels, V) * p.bin_count();
  for (int item = threadIdx.x; item < items; item += blockDim.x) {
    const auto [group, bin] = layout.by_bins(item);
    R values[V];
    share.table.template pool<kCrop, 1>(p, bin, share.template loader<V>(p, group), values);
    share.store(p, group, bin, values);
  }
}

// The most columns that a region can need.
DETOPS_INLINE int64_t column_capacity(const PoolProblem& p) { return lesser<int64_t>(p.size[2], tap_capacity(p, 2)); }
DETOPS_INLINE int64_t sum_capacity(const PoolProblem& p) {
  return greater<int64_t>(column_capacity(p), Separable::kColumnSums);
}

// The columns that a region reads: all from its first to its last, or one for each tap if that makes fewer.
template <class R>
struct Columns {
  int first = INT32_MAX, count;
  bool by_tap;

  DETOPS_DEVICE Columns(const PoolProblem& p, const Table<R>& table) {
    int last = 0;
    for (int bin = lane(); bin < p.bins[2]; bin += kWarp) {
      const TapList<R, int> list = table.column_taps(bin);
      if (list.count == 0) continue;
      first = lesser(first, list.taps[0].offset);
      last = greater(last, list.taps[list.count - 1].offset);
    }
    last = warp_reduce(last, Greater());
    first = lesser(warp_reduce(first, Lesser()), last);
    by_tap = last - first >= column_capacity(p);
    count = by_tap ? int(column_capacity(p)) : last - first + 1;
  }
};

template <class T, class Problem>
__global__ __launch_bounds__(kThreads, Separable::kResident) void pool_separable(Problem whole, Layout layout) {
  using R = Real<T>;
  const PoolProblem& p = layout.own(whole);
  constexpr int V = Separable::kChannels, kPerPack = 16 / sizeof(R);
  const Share<T, false> share(p, layout, 1);  // so a column tap's offset is its pixel
  const Columns<R> columns(p, share.table);
  const Tap<R, int>* first_tap = share.table.column_taps(0).taps;
  const int capacity = int(sum_capacity(p));
  // [V / kPerPack][capacity]
  auto* sums = reinterpret_cast<Pack<R, kPerPack>*>(dynamic_shared<char>() + layout.table.bytes);

  // A line is one row of bins of V channels.
  const int rows = p.bins[0] * p.bins[1], lines = ceil_div(share.channels, V) * rows;
  const Divider by_columns(columns.count);
  const int batch = by_columns(capacity).quotient;
  for (int first_line = 0; first_line < lines; first_line += batch) {
    const int lines_here = lesser(batch, lines - first_line);
    if (first_line > 0) __syncthreads();
    for (int item = threadIdx.x; item < lines_here * columns.count; item += blockDim.x) {
      const auto [line, column] = by_columns(item);
      const auto [group, row] = layout.by_rows(first_line + line);
      int pixel = columns.first + column;
      if (columns.by_tap) {
        const auto [bin, tap] = layout.by_taps(column);
        if (tap >= share.table.column_taps(bin).count) continue;
        pixel = first_tap[column].offset;
      }
      TapList<R, int> depth_taps, row_taps;
      share.table.row_taps(row, depth_taps, row_taps);
      R values[V];
      sum_column<Separable::kAhead>(depth_taps, row_taps, pixel * int(p.stride[2]), share.template loader<V>(p, group),
                                    values);
      DETOPS_UNROLL
      for (int v = 0; v < V; v += kPerPack) {
        Pack<R, kPerPack> pack;
        DETOPS_UNROLL
        for (int i = 0; i < kPerPack; ++i) pack.at[i] = values[v + i];
        sums[v / kPerPack * capacity + item] = pack;
      }
    }
    __syncthreads();
    for (int item = threadIdx.x; item < lines_here * p.bins[2]; item += blockDim.x) {
      const auto [line, bin] = layout.table.by_row_length(item);
      const auto [group, row] = layout.by_rows(first_line + line);
      const auto* line_sums = sums + line * columns.count;
      int next_tap = bin * taps_per_bin(p);
      const auto column = [&](int pixel, R(&values)[V]) {
        const int at = columns.by_tap ? next_tap++ : pixel - columns.first;
        DETOPS_UNROLL
        for (int v = 0; v < V; v += kPerPack) {
          const Pack<R, kPerPack> pack = line_sums[v / kPerPack * capacity + at];
          DETOPS_UNROLL
          for (int i = 0; i < kPerPack; ++i) values[v + i] = pack.at[i];
        }
      };
      R values[V];
      sum_columns(share.table.column_taps(bin), column, values);
      share.store(p, group, row * p.bins[2] + bin, values);
    }
  }
}

template <class T>
using Stage = T[ChannelsLast::kSlab / (sizeof(T) == 8 ? 2 : 1)][ChannelsLast::kStageBins + 1];

template <class T, bool kCrop, class Problem>
__global__ __launch_bounds__(kThreads, ChannelsLast::kResident) void pool_channels_last(Problem whole, Layout layout) {
  using R = Real<T>;
  const PoolProblem& p = layout.own(whole);
  constexpr int V = ChannelsLast::kChannels;
  __shared__ Stage<T> stage;
  const Share<T, kCrop> share(p, layout, p.stride[2]);
  const int bins = p.bin_count();
  const int packs = share.channels / V;
  const Divider by_packs(packs);
  for (int first_bin = 0; first_bin < bins; first_bin += ChannelsLast::kStageBins) {
    const int staged = lesser(ChannelsLast::kStageBins, bins - first_bin);
    if (first_bin > 0) __syncthreads();
    for (int item = threadIdx.x; item < packs * staged; item += blockDim.x) {
      const auto [bin, pack_index] = by_packs(item);
      const int first = pack_index * V;
      const auto load = [&](int offset, R(&values)[V]) {
        const auto pack = *reinterpret_cast<const Pack<T, V>*>(advance(share.map + first, offset));
        DETOPS_UNROLL
        for (int v = 0; v < V; ++v) values[v] = pack.at[v];
      };
      R values[V];
      share.table.template pool<kCrop, ChannelsLast::kAhead>(p, first_bin + bin, load, values);
      DETOPS_UNROLL
      for (int v = 0; v < V; ++v) stage[first + v][bin] = T(values[v]);
    }
    __syncthreads();
    const Divider by_staged(staged);
    for (int item = threadIdx.x; item < packs * staged; item += blockDim.x) {
      const auto [group, bin] = by_staged(item);
      R values[V];
      DETOPS_UNROLL
      for (int v = 0; v < V; ++v) values[v] = stage[group * V + v][bin];
      share.store(p, group, first_bin + bin, values);
    }
  }
}

// sum_column for 16 bytes of channels, which stay packed until they are used: unpacking would wait for the load.
// It also asks for the column `soon`, so as not to wait for main memory at every step. On an H100 that gains up to 12%,
// and for float32 the most if only one thread in four asks.
template <class T, int V, class R>
DETOPS_DEVICE void sum_packs(TapList<R, int> depths, TapList<R, int> rows, const T* column, const T* soon,
                             R (&out)[V]) {
  DETOPS_UNROLL
  for (int v = 0; v < V; ++v) out[v] = 0;
  DETOPS_ROLLED
  for (int i = 0; i < depths.count; ++i) {
    const Tap<R, int> depth = depths.taps[i];
    DETOPS_ROLLED
    for (int first = 0; first < rows.count; first += Sliding::kAhead) {
      R weights[Sliding::kAhead] = {};  // no tap's is zero
      Packed<T> packs[Sliding::kAhead];
      DETOPS_UNROLL
      for (int j = Sliding::kAhead - 1; j >= 0; --j) {  // the load that is used first goes last, so none is put off
        if (j > 0 && first + j >= rows.count) continue;
        const Tap<R, int> row = rows.taps[first + j];
        weights[j] = depth.weight * row.weight;
        packs[j] = Packed<T>::load(advance(column, depth.offset + row.offset));
        if (sizeof(T) == 2 || threadIdx.x % 4 == 0) prefetch(advance(soon, depth.offset + row.offset));
      }
      DETOPS_UNROLL
      for (int j = 0; j < Sliding::kAhead; ++j) {
        if (weights[j] == 0) continue;
        DETOPS_UNROLL
        for (int v = 0; v < V; ++v) out[v] = fused(weights[j], packs[j][v], out[v]);
      }
    }
  }
}

// The sums of the last two columns. Bins that are neighbours share no others, unless the box is reversed.
template <class R, int V>
class ColumnCache {
 public:
  template <class Sum>
  DETOPS_DEVICE void get(int column, const Sum& sum, R (&out)[V]) {
    if (column != newer_column_ && column != older_column_) {
      DETOPS_UNROLL
      for (int v = 0; v < V; ++v) older_[v] = newer_[v];
      older_column_ = newer_column_, newer_column_ = column;
      sum(column, newer_);
    }
    DETOPS_UNROLL
    for (int v = 0; v < V; ++v) out[v] = column == newer_column_ ? newer_[v] : older_[v];
  }

 private:
  int older_column_ = -1, newer_column_ = -1;
  R older_[V] = {}, newer_[V] = {};
};

// All rows of bins have the same columns, so a warp takes the same branches. The block's results lie end to end in
// the output, and are staged in that order.
template <class T, class Problem>
__global__ __launch_bounds__(kThreads, Sliding::kResident<T>) void pool_sliding(Problem whole, Layout layout) {
  using R = Real<T>;
  constexpr int V = Packed<T>::kCount;
  const PoolProblem& p = layout.own(whole);
  const Share<T, false> share(p, layout, p.stride[2]);
  T* stage = reinterpret_cast<T*>(dynamic_shared<char>() + layout.table.bytes);
  const int packs = share.channels / V, bins = p.bin_count();
  const Divider by_packs(packs);
  const TapList<R, int> last_bin = share.table.column_taps(p.bins[2] - 1);
  const unsigned last_column =
      last_bin.count ? last_bin.taps[last_bin.count - 1].offset : (p.size[2] - 1) * p.stride[2];
  const unsigned ahead = 2 * unsigned(p.stride[2]);
  for (int item = threadIdx.x; item < packs * p.bins[0] * p.bins[1]; item += blockDim.x) {
    const auto [row, pack] = by_packs(item);
    TapList<R, int> depths, rows;
    share.table.row_taps(row, depths, rows);
    const T* map = share.map + pack * V;
    const auto sum = [&](int column, R(&sums)[V]) {
      const unsigned soon = lesser(unsigned(column) + ahead, last_column);
      sum_packs(depths, rows, advance(map, column), advance(map, soon), sums);
    };
    ColumnCache<R, V> cache;
    T* to = stage + pack * V * bins + row * p.bins[2];
    DETOPS_ROLLED
    for (int bin = 0; bin < p.bins[2]; ++bin) {
      R values[V];
      sum_columns(share.table.column_taps(bin), [&](int column, R(&sums)[V]) { cache.get(column, sum, sums); }, values);
      DETOPS_UNROLL
      for (int v = 0; v < V; ++v) to[v * bins + bin] = T(values[v]);
    }
  }
  __syncthreads();
  for (int i = threadIdx.x * V; i < share.channels * bins; i += blockDim.x * V) {
    Packed<T>::load(stage + i).store(share.out + i);
  }
}

template <class T, class Problem>
__global__ __launch_bounds__(kThreads) void pool_direct(Problem whole) {
  using R = Real<T>;
  const int64_t item = int64_t(blockIdx.x) * kThreads + threadIdx.x, plane = item / whole.bin_count();
  if (plane >= int64_t(whole.regions) * whole.channels) return;
  const PoolProblem& p = whole.on_level(whole.level_of(int(plane / whole.channels)));
  const int bin = int(item % p.bin_count());
  const int bins[3] = {bin / p.bins[2] / p.bins[1], bin / p.bins[2] % p.bins[1], bin % p.bins[2]};
  const Region<R> region(p, int(plane / p.channels));
  const T* map = static_cast<const T*>(p.map) + region.image * p.image_stride + plane % p.channels * p.channel_stride;

  R value[1] = {0};
  if (region.image >= 0 && p.sampling == Sampling::kAverage) {
    for (TapWalk<R> x(region.axes[2], bins[2]); x.next();) {
      R column = 0;
      for (TapWalk<R> z(region.axes[0], bins[0]); z.next();) {
        const T* plane = map + z.pixel * p.stride[0] + x.pixel * p.stride[2];
        for (TapWalk<R> y(region.axes[1], bins[1]); y.next();) {
          column = fused(z.weight() * y.weight(), R(plane[y.pixel * p.stride[1]]), column);
        }
      }
      value[0] = fused(x.weight(), column, value[0]);
    }
  } else if (region.image >= 0 && kMayCrop<Problem>) {
    Tap<R, int64_t> taps[3][2];
    TapList<R, int64_t> lists[3];
    DETOPS_UNROLL
    for (int a = 0; a < 3; ++a) lists[a] = {taps[a], write_crop_taps(region.axes[a], bins[a], p.stride[a], taps[a])};
    crop_bin(p, lists, R(p.fill), [&](int64_t offset, R(&values)[1]) { values[0] = map[offset]; }, value);
  }
  static_cast<T*>(p.pooled)[item] = T(value[0]);
}

}  // namespace
}  // namespace detops
