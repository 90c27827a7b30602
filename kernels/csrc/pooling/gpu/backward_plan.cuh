// The first launch of the backward pass, which lays out what the gather reads.
//
// The map is cut into tiles of 1 x 4 x 8 pixels. A strip is all the tiles at one position along one axis.
// For each region and strip, this works out which bins reach into the strip and with what weights, and sets a bit.
// The regions that touch a tile are then the AND of three strips' bits and an image's. The same launch copies
// the incoming gradient so that the 32 channels of a slab lie side by side.
// The maps of a pyramid share the strips' tables, as a region lies on only one, and count as further images.
#pragma once

#include "core/gpu/toolbox.cuh"
#include "pooling/sampling.h"

namespace detops {

constexpr int kRows = 4, kColumns = 8;  // of a tile: 32 sums, which a thread holds in registers
constexpr int kPrepareWarps = 8;        // in a block of this launch
constexpr int kTransposeBins = 64;      // that a block transposes: all of a 7 x 7 region

DETOPS_INLINE constexpr int tile_side(int a) { return a == 0 ? 1 : a == 1 ? kRows : kColumns; }

// The bins of one region that reach into one strip. The weights of bin `first + i` are in slot `slot + i * step`.
struct alignas(16) Reach {
  int first, count, slot, step;
};

// The tables for one axis.
template <class R>
struct Strips {
  int count;
  unsigned* touched;  // [strip][region / 32]
  Reach* reaches;     // [strip][region]

  // [region][slot][pixel of the strip]. Sample positions are monotonic, so a later bin goes back one strip at most:
  // "strip + 2 * bin", with bins counted along the pixels, gives each pair that exists a slot of its own.
  R* weights;
  int slots;
};

inline int64_t tile_count(const Level& level) {
  int64_t tiles = level.images;
  for (int a = 0; a < 3; ++a) tiles *= ceil_div(level.size[a], tile_side(a));
  return tiles;
}

template <class T>
struct Plan {
  using R = Real<T>;

  int words;           // of 32 regions
  int slabs, pitch;    // a slab is `pitch` channels: 32, or all of them if there are fewer
  int64_t images;      // of all levels
  int64_t tiles = 0;   // of all those images
  unsigned* in_image;  // [level][image][region / 32]
  Strips<R> strips[3];
  T* grad;          // [slab][region][bin][channel of the slab]
  unsigned* heavy;  // a count, then the tiles that are too much work for one warp

  // For taking apart the number of a block's task.
  Divider by_slabs, by_tiles, by_regions, by_parts;

  template <class Problem>
  Plan(const Problem& p, Arena& arena)
      : words(ceil_div(p.regions, kWarp)),
        slabs(ceil_div(p.channels, kWarp)),
        pitch(lesser(p.channels, kWarp)),
        images(int64_t(p.images) * p.level_count()) {
    const int64_t regions = p.regions;
    in_image = arena.take<unsigned>(images * words);
    for (int a = 0; a < 3; ++a) {
      const int count = ceil_div(p.size[a], tile_side(a)), slots = count + 2 * p.bins[a];
      strips[a] = {count, arena.take<unsigned>(int64_t(count) * words), arena.take<Reach>(count * regions),
                   arena.take<R>(regions * slots * tile_side(a)), slots};
    }
    for (int level = 0; level < p.level_count(); ++level) tiles += tile_count(p.on_level(level));
    grad = arena.take<T>(regions * slabs * p.bin_count() * pitch);
    heavy = arena.take<unsigned>(1 + tiles);
    by_slabs = Divider(slabs), by_tiles = Divider(int(tiles)), by_regions = Divider(p.regions);
    by_parts = Divider(ceil_div(p.bin_count(), kTransposeBins));
  }

  // Each row of bits is for one strip or one image.
  DETOPS_INLINE int64_t bit_rows() const { return images + strips[0].count + strips[1].count + strips[2].count; }

  DETOPS_DEVICE T* grad_of(const PoolProblem& p, int slab, int region, int bin) const {
    return grad + ((int64_t(slab) * p.regions + region) * p.bin_count() + bin) * pitch;
  }
};

// Fills in one region's entries for one strip. True if the region touches it.
template <class R>
DETOPS_DEVICE bool write_reach(const Axis<R>& axis, const Strips<R>& strips, int side, int strip, int64_t region,
                               int64_t regions) {
  const int from = strip * side;
  Reach reach{0, 0, 0, axis.reversed() ? -2 : 2};
  for (int bin = 0; bin < axis.bins; ++bin) {
    // A sample reaches less than a pixel, so a glance at the first and the last rules most bins out.
    const R near = axis.position(bin, 0);
    const R far = axis.sampling == Sampling::kAverage ? axis.position(bin, axis.samples - 1) : near;
    if (lesser(near, R(axis.size - 1)) >= R(from + side) || greater(far, R(0)) <= R(from - 1)) continue;

    const int slot = strip + 2 * (axis.reversed() ? axis.bins - 1 - bin : bin);
    R* weights = strips.weights + (region * strips.slots + slot) * side;
    bool reached = false;
    for (TapWalk<R> walk(axis, bin, from); walk.next() && walk.pixel < from + side;) {
      if (walk.pixel < from) continue;
      for (int i = 0; !reached && i < side; ++i) weights[i] = 0;
      weights[walk.pixel - from] = walk.weight();
      reached = true;
    }
    if (reached && reach.count++ == 0) reach.first = bin, reach.slot = slot;
  }
  if (reach.count) strips.reaches[strip * regions + region] = reach;
  return reach.count;
}

// Whether a region touches strip `row` of axis `a`; or, if `a` is 3, whether it lies in that image.
template <class R, class Problem>
DETOPS_DEVICE bool mark_region(const Problem& p, int index, int a, const Strips<R>& strips, int64_t row) {
  const int level = p.level_of(index);
  const Region<R> region(p.on_level(level), index);
  if (region.image < 0) return false;
  if (a == 3) return int64_t(level) * p.images + region.image == row;
  return write_reach(region.axis(a), strips, tile_side(a), int(row), index, p.regions);
}

// A warp writes one word of one row of bits.
template <class T, class Problem>
DETOPS_DEVICE void mark_regions(const Problem& p, const Plan<T>& plan, int64_t task) {
  using R = Real<T>;
  if (task >= plan.bit_rows() * plan.words) return;
  const int word = int(task % plan.words), index = word * kWarp + lane();

  // The rows of bits are the strips of axes 0, 1 and 2, then the images, for which `a` is 3. Indexing plan.strips by
  // a variable would move it out of registers.
  int64_t row = task / plan.words;
  int a = 0;
  Strips<R> strips = plan.strips[0];
  DETOPS_UNROLL
  for (int next = 1; next <= 3; ++next) {
    if (a == next - 1 && row >= strips.count) row -= strips.count, a = next, strips = plan.strips[next % 3];
  }
  const unsigned bits = ballot(index < p.regions && mark_region(p, index, a, strips, row));
  if (lane() == 0) (a == 3 ? plan.in_image : strips.touched)[row * plan.words + word] = bits;
}

// A block transposes up to 64 bins of one slab of one region. The first slab goes last, so the gather finds it in the
// cache.
template <class T>
DETOPS_DEVICE void transpose_gradient(const PoolProblem& p, const Plan<T>& plan, unsigned task) {
  __shared__ T stage[kWarp][kTransposeBins + (sizeof(T) == 2 ? 2 : 1)];  // padded against bank conflicts
  const auto [rest, part] = plan.by_parts(task);
  const auto [slabs_after, region] = plan.by_regions(rest);
  const int first_bin = part * kTransposeBins, slab = plan.slabs - 1 - slabs_after;
  const int bins = lesser(kTransposeBins, p.bin_count() - first_bin), channels = p.channels - slab * kWarp;

  // In, neighbouring threads read neighbouring bins.
  constexpr int kChannelsAtOnce = kPrepareWarps * kWarp / kTransposeBins;
  const int bin = threadIdx.x % kTransposeBins, channel = threadIdx.x / kTransposeBins;
  const T* from = static_cast<const T*>(p.pooled) + first_bin + bin +
                  (int64_t(region) * p.channels + slab * kWarp + channel) * p.bin_count();
  T values[kWarp / kChannelsAtOnce] = {};
  DETOPS_UNROLL
  for (int i = 0; i < kWarp; i += kChannelsAtOnce, from = advance(from, unsigned(kChannelsAtOnce) * p.bin_count())) {
    if (channel + i < channels && bin < bins) values[i / kChannelsAtOnce] = *from;
  }
  DETOPS_UNROLL
  for (int i = 0; i < kWarp; i += kChannelsAtOnce) stage[channel + i][bin] = values[i / kChannelsAtOnce];
  __syncthreads();

  // Out, they write neighbouring channels.
  T* to = plan.grad_of(p, slab, region, first_bin + warp()) + lane();
  DETOPS_UNROLL
  for (int i = 0; i < kTransposeBins; i += kPrepareWarps, to = advance(to, kPrepareWarps * plan.pitch)) {
    if (i + warp() < bins && lane() < channels) *to = stage[lane()][i + warp()];
  }
}

// The two jobs are independent, so one launch does both: the first blocks mark, and the rest transpose.
template <class T, class Problem>
__global__ __launch_bounds__(kPrepareWarps* kWarp, 4) void prepare(Problem p, Plan<T> plan, unsigned mark_blocks) {
  if (blockIdx.x == 0 && threadIdx.x == 0) plan.heavy[0] = 0;
  if (blockIdx.x < mark_blocks) {
    mark_regions(p, plan, int64_t(blockIdx.x) * kPrepareWarps + warp());
  } else {
    transpose_gradient(p, plan, blockIdx.x - mark_blocks);
  }
}

template <class T, class Problem>
void launch_prepare(const Problem& p, const Plan<T>& plan, void* stream) {
  const int64_t mark_blocks = ceil_div<int64_t>(plan.bit_rows() * plan.words, kPrepareWarps);
  const int64_t transpose_blocks = int64_t(plan.slabs) * p.regions * ceil_div(p.bin_count(), kTransposeBins);
  launch(prepare<T, Problem>, {mark_blocks + transpose_blocks, kPrepareWarps * kWarp, stream}, p, plan,
         unsigned(mark_blocks));
}

}  // namespace detops
