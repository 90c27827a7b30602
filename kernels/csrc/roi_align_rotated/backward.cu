// roi_align_rotated on the GPU, backward: a gather over the tiles and the plan of the upright pass.
//
// A block owns one tile of up to 8 slabs. First each thread takes one bin that may reach the tile, and works out its
// weight on each of the 32 pixels. Then each takes one channel, holds the tile in registers, and adds those bins in
// order. A heavy tile is put off. A second launch shares its regions among several blocks, and a third adds their sums.
//
// Invariant: the order of every sum depends on shapes and boxes alone, so each run gives the same bits.
#include "pooling/gpu/backward_tiles.cuh"
#include "roi_align_rotated/problem.h"

namespace detops {
namespace {

constexpr int kLightRegions = 64, kLightBins = 512;  // a tile with more of either is heavy
constexpr int kMaxParts = 1024;                      // of all heavy tiles together
constexpr int kAhead = 8;                            // gradients that a thread loads before it uses one

// In a block, at most: as many as have room for their Scratch in 48 KB of shared memory.
template <class T>
constexpr int kWarps = sizeof(T) == 8 ? 4 : 8;

enum class Pass { kLight, kHeavy, kMerge };

template <class R>
struct Job : RotatedPoolProblem {
  RotatedRegion<R>* shapes;  // of each region; the first launch writes them
  int max_parts;             // 0 if there are too few regions to share out
  R* parts;                  // [part][slab][pixel][channel of the slab]

  // The parts take no more memory than the incoming gradient would in type R.
  Job(const RotatedPoolProblem& p, Arena& arena)
      : RotatedPoolProblem(p),
        shapes(arena.take<RotatedRegion<R>>(p.regions)),
        max_parts(p.regions < 8 ? 0 : int(lesser<int64_t>(int64_t(p.regions) * p.bin_count() / kPixels, kMaxParts))),
        parts(arena.take<R>(int64_t(max_parts) * ceil_div(p.channels, kWarp) * kPixels * kWarp)) {}
};

// The plan's first launch calls this in place of the upright one.
template <class R>
DETOPS_DEVICE bool mark_region(const Job<R>& job, int index, int a, const Strips<R>&, int64_t row) {
  const auto region = RotatedRegion<R>::read(job, index);
  if (a == 0) job.shapes[index] = region;
  if (region.image < 0) return false;
  if (a == 3) return region.image == row;
  const Range pixels = region.pixels(a);
  return pixels.first < (row + 1) * tile_side(a) && row * tile_side(a) < pixels.end;
}

// A warp's shared memory.
template <class R>
union Scratch {
  // Of one bin for each thread.
  struct {
    alignas(16) R weights[kWarp][kPixels + 4];  // padded against bank conflicts
    int64_t grads[kWarp];                       // offsets in a slab
    int rows[kWarp];                            // a bit for each row of the tile that it reaches
    int count;                                  // of those that reach any, which `order` lists
    uint8_t order[kWarp];
  } bins;
  R sums[kPixels][kWarp + 1];
};

// The bins of one region that may reach the tile.
struct Patch {
  int region, first_row, first_column, columns;
  long long count, end;  // `end` counts those of the lower threads' regions too

  // The patch that holds the warp's bin number `at`.
  DETOPS_DEVICE Patch holding(long long at) const {
    int holder = 0;
    DETOPS_UNROLL
    for (int step = kWarp / 2; step > 0; step /= 2) holder += shuffle(end, holder + step - 1) <= at ? step : 0;
    return {shuffle(region, holder),  shuffle(first_row, holder), shuffle(first_column, holder),
            shuffle(columns, holder), shuffle(count, holder),     shuffle(end, holder)};
  }
};

// One block's sums for one tile. All its threads call each method together.
template <class T>
class Gatherer {
 public:
  using R = Real<T>;

  R sums[kPixels] = {};

  DETOPS_DEVICE Gatherer(const Job<R>& job, const Plan<T>& plan, const Tile& tile)
      : job_(job), plan_(plan), tile_(tile), scratch_(dynamic_shared<Scratch<R>>()) {}

  // Adds the regions that have these bits of each word. False if it gave up, as there are more than `most` bins.
  DETOPS_DEVICE bool gather(unsigned share, long long most) {
    for (RegionQueue<T> queue{plan_, tile_, share}; !queue.empty();) {
      const Patch own = take_patches(queue);
      const long long count = shuffle(own.end, kWarp - 1);
      if (count > most) return false;
      for (long long first = 0; first < count; first += blockDim.x) {
        weigh(own, first + threadIdx.x, count);
        __syncthreads();
        if (tile_.slab < plan_.slabs) {
          for (int from = 0; from < blockDim.x / kWarp; ++from) add_bins(scratch_[from]);
        }
        __syncthreads();
      }
    }
    return true;
  }

 private:
  DETOPS_DEVICE int top() const { return tile_.strip[1] * kRows; }
  DETOPS_DEVICE int left() const { return tile_.strip[2] * kColumns; }

  // A sample reaches less than a pixel, or exactly one from outside the map.
  DETOPS_DEVICE Rectangle<R> surroundings() const {
    return {{R(left() - 1), R(left() + kColumns)}, {R(top() - 1), R(top() + kRows)}};
  }

  // Takes up to 32 regions from the queue, one for each thread. Every warp of the block takes the same.
  DETOPS_DEVICE Patch take_patches(RegionQueue<T>& queue) const {
    Patch own{-1, 0, 0, 1, 0, 0};
    for (int count = 0; count < kWarp && !queue.empty(); ++count) {
      const int region = queue.pop();
      if (lane() == count) own.region = region;
    }
    if (own.region >= 0) {
      const RotatedRegion<R>& region = job_.shapes[own.region];
      const Rectangle<R> within = region.turned(surroundings());
      const Range rows = region.height.bins_within(within.down, job_.bins[1]);
      const Range columns = region.width.bins_within(within.across, job_.bins[2]);
      own.first_row = rows.first, own.first_column = columns.first, own.columns = columns.count();
      own.end = own.count = rows.count() * columns.count();
    }
    DETOPS_UNROLL
    for (int distance = 1; distance < kWarp; distance *= 2) {
      const long long lower = shuffle(own.end, greater(lane() - distance, 0));
      if (lane() >= distance) own.end += lower;
    }
    return own;
  }

  DETOPS_DEVICE void weigh(const Patch& own, long long at, long long count) const {
    auto& shared = scratch_[warp()].bins;
    const Patch patch = own.holding(at);
    int rows = 0;
    if (at < count) {
      const int within_patch = int(at - (patch.end - patch.count));
      const int row = patch.first_row + within_patch / patch.columns;
      const int column = patch.first_column + within_patch % patch.columns;
      const RotatedRegion<R> region = job_.shapes[patch.region];
      R* weights = shared.weights[lane()];
      DETOPS_UNROLL
      for (int i = 0; i < kPixels; i += 4) *reinterpret_cast<Pack<R, 4>*>(weights + i) = {};
      region.for_each_sample(row, column, region.turned(surroundings()), [&](const Sample<R>& sample) {
        DETOPS_UNROLL
        for (int i = 0; i < 4; ++i) {
          const unsigned y = sample.y + i / 2 - top(), x = sample.x + i % 2 - left();
          if (y >= kRows || x >= kColumns || sample.weights[i] == 0) continue;
          weights[y * kColumns + x] += sample.weights[i] * region.share;
          rows |= 1 << y;
        }
      });
      shared.grads[lane()] = plan_.grad_of(job_, 0, patch.region, row * job_.bins[2] + column) - plan_.grad;
      shared.rows[lane()] = rows;
    }
    const unsigned reaching = ballot(rows);
    if (rows) shared.order[__popc(reaching & ((1u << lane()) - 1))] = uint8_t(lane());
    if (lane() == 0) shared.count = __popc(reaching);
  }

  DETOPS_DEVICE void add_bins(const Scratch<R>& scratch) {
    const auto& shared = scratch.bins;
    const int count = shared.count;
    const T* grad = plan_.grad_of(job_, tile_.slab, 0, 0) + lesser(lane(), job_.channels - 1 - tile_.slab * kWarp);
    for (int first = 0; first < count; first += kAhead) {
      T grads[kAhead];
      DETOPS_UNROLL
      for (int i = 0; i < kAhead; ++i) grads[i] = grad[shared.grads[shared.order[lesser(first + i, count - 1)]]];
      bool finite = true;
      DETOPS_UNROLL
      for (int i = 0; i < kAhead; ++i) finite &= is_finite(R(grads[i]));
      if (finite) {
        DETOPS_UNROLL
        for (int i = 0; i < kAhead; ++i) {
          if (first + i < count) add_bin<Zeros::kMultiply>(scratch, shared.order[first + i], grads[i]);
        }
      } else {
        DETOPS_ROLLED
        for (int i = first; i < lesser(first + kAhead, count); ++i) {
          add_bin<Zeros::kSkip>(scratch, shared.order[i], grad[shared.grads[shared.order[i]]]);
        }
      }
    }
  }

  template <Zeros kZeros>
  DETOPS_DEVICE void add_bin(const Scratch<R>& scratch, int bin, R grad) {
    const int rows = scratch.bins.rows[bin];
    DETOPS_UNROLL
    for (int y = 0; y < kRows; ++y) {
      if (!(rows >> y & 1)) continue;
      const auto weights = *reinterpret_cast<const Pack<R, kColumns>*>(scratch.bins.weights[bin] + y * kColumns);
      DETOPS_UNROLL
      for (int x = 0; x < kColumns; ++x) add<kZeros>(weights.at[x], grad, sums[y * kColumns + x]);
    }
  }

  const Job<R>& job_;
  const Plan<T>& plan_;
  const Tile& tile_;
  Scratch<R>* scratch_;
};

// How many blocks share each heavy tile: a power of two, as each takes some bits of every word of regions.
DETOPS_DEVICE int parts_of_each(unsigned heavy_tiles, int max_parts) {
  int parts = 1;
  while (parts < kWarp && heavy_tiles <= max_parts / (2 * parts)) parts *= 2;
  return parts;
}

template <class T>
__global__ __launch_bounds__(kWarps<T>* kWarp, 3) void gather(Job<Real<T>> job, Plan<T> plan,
                                                              Tiling<PoolProblem> tiling, Pass pass) {
  using R = Real<T>;
  const unsigned warps = blockDim.x / kWarp, groups = ceil_div<unsigned>(plan.slabs, warps);
  const unsigned tiles = pass == Pass::kLight ? unsigned(plan.tiles) : plan.heavy[0];
  const unsigned parts = pass == Pass::kLight ? 1 : parts_of_each(tiles, job.max_parts);
  if (pass == Pass::kMerge && parts == 1) return;
  const unsigned tasks = tiles * groups * (pass == Pass::kHeavy ? parts : 1);

  for (unsigned task = blockIdx.x; task < tasks; task += gridDim.x) {
    const unsigned place = task % tiles, group = task / tiles % groups, part = task / tiles / groups;
    const int index = pass == Pass::kLight ? place : plan.heavy[1 + place];
    const Tile tile = tiling.at(index, group * warps + warp());
    const bool has_channels = tile.slab < plan.slabs;
    const auto part_sums = [&](unsigned which) {
      return job.parts + (int64_t(place * parts + which) * plan.slabs + tile.slab) * kPixels * kWarp + lane();
    };

    Gatherer<T> gatherer(job, plan, tile);
    if (pass == Pass::kMerge) {
      for (unsigned which = 0; has_channels && which < parts; ++which) {
        DETOPS_UNROLL
        for (int i = 0; i < kPixels; ++i) gatherer.sums[i] += part_sums(which)[i * kWarp];
      }
    } else {
      const int regions = count_regions(plan, tile), bits = kWarp / parts;
      if (regions == 0) {
        if (has_channels) clear_tile(job, plan, tile);
        continue;
      }
      const bool may_put_off = pass == Pass::kLight && job.max_parts > 0;
      if ((may_put_off && regions > kLightRegions) ||
          !gatherer.gather(~0u >> (kWarp - bits) << part * bits, may_put_off ? kLightBins : INT64_MAX)) {
        if (group == 0 && threadIdx.x == 0) put_off(plan, index);
        continue;
      }
    }
    if (!has_channels) continue;

    if (pass == Pass::kHeavy && parts > 1) {
      DETOPS_UNROLL
      for (int i = 0; i < kPixels; ++i) part_sums(part)[i * kWarp] = gatherer.sums[i];
      continue;
    }
    auto& sums = dynamic_shared<Scratch<R>>()[warp()].sums;
    DETOPS_UNROLL
    for (int i = 0; i < kPixels; ++i) sums[i][lane()] = gatherer.sums[i];
    warp_sync();
    write_tile<T>(job, tile, [&](int pixel, int channel) { return sums[pixel][channel]; });
    warp_sync();
  }
}

template <class T>
struct Backward {
  Job<Real<T>> job;
  Plan<T> plan;

  Backward(const RotatedPoolProblem& p, Arena& arena, T) : job(p, arena), plan(p, arena) {}

  void run(void* stream) const {
    launch_prepare(job, plan, stream);
    const int warps = lesser(kWarps<T>, plan.slabs), groups = ceil_div(plan.slabs, warps);
    const auto launch_pass = [&](Pass pass, int64_t blocks) {
      launch(gather<T>, {blocks, warps * kWarp, stream, warps * sizeof(Scratch<Real<T>>)}, job, plan,
             Tiling<PoolProblem>(job), pass);
    };
    launch_pass(Pass::kLight, plan.tiles * groups);
    if (job.max_parts == 0) return;
    launch_pass(Pass::kHeavy, kMaxParts);
    launch_pass(Pass::kMerge, kMaxParts / 2);
  }
};

size_t workspace(const RotatedPoolProblem& p) {
  Arena arena(nullptr);
  with_floating(p.dtype, [&](auto element) { Backward(p, arena, element); });
  return arena.used();
}

void launch_gather(const RotatedPoolProblem& p, const Resources& resources) {
  Arena arena(resources.workspace);
  with_floating(p.dtype, [&](auto element) { Backward(p, arena, element).run(resources.stream); });
}

}  // namespace

template <>
const Variants<RotatedPoolProblem>& pool_backward_variants() {
  static const Variants<RotatedPoolProblem> variants = {{"gather", accepts_all, always<1>, workspace, launch_gather}};
  return variants;
}

}  // namespace detops
