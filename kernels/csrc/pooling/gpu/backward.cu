// RoIAlign and crops on the GPU, backward, as a gather: no atomics on the result and no zero fill.
//
// A warp owns one tile of one slab. Each thread takes a channel and holds the whole tile in registers, so a warp
// never diverges, and each gradient that it loads feeds many sums. It visits the regions that touch the tile in order,
// 4 x 4 bins a step, and writes once. A heavy tile, one with many steps, would hold all else up. So it is put off to
// a last launch, in which a block's warps cooperate on it and their sums are added in warp order.
// Where many channels lie side by side, backward_rows.cuh takes the light tiles instead.
//
// Invariant: the order of every sum depends on shapes, layout and boxes alone, so each run gives the same bits.
#include "pooling/gpu/backward_rows.cuh"

namespace detops {
namespace {

// Of the last launch, which cannot know how many tiles are heavy. On an H100, 264 to 8,192 do about as well.
constexpr int kHeavyBlocks = 1024;

// With so many regions on a heavy tile, each warp gets a fair share of whole regions. With fewer, they share the steps.
constexpr int kManyRegions = 128;
static_assert(kStep * kColumns == kWarp && kPixels == kWarp);

// On a heavy tile: as many as have room for their Scratch in 48 KB of shared memory.
template <class T>
constexpr int kHeavyWarps = sizeof(T) == 8 ? 4 : 8;

// A warp's shared memory.
template <class T>
union Scratch {
  struct {
    Visit<T> visits[kWarp];
    Pack<Real<T>, kColumns> column_weights[kStep];
    Pack<Real<T>, kRows> row_weights[kStep];
  } gathering;
  Real<T> sums[kPixels][kWarp + 1];
};

// One warp's sums for one tile.
template <class T>
class Gatherer {
 public:
  using R = Real<T>;

  R sums[kRows][kColumns];

  DETOPS_DEVICE Gatherer(const PoolProblem& p, const Plan<T>& plan, const Tile& tile, Scratch<T>& scratch)
      : p_(p), plan_(plan), tile_(tile), shared_(scratch.gathering) {}

  // Takes this warp's share of the steps, and returns how many regions it met.
  // A warp that is alone returns -1, with nothing done, if there is too much for one.
  template <Zeros kZeros>
  DETOPS_DEVICE int gather() {
    const bool alone = blockDim.x == kWarp;
    const bool by_region = !alone && count_regions(plan_, tile_) >= kManyRegions;
    to_skip_ = by_region ? 0 : warp();
    skip_after_own_ = alone || by_region ? 0 : kHeavyWarps<T> - 1;
    DETOPS_UNROLL
    for (int i = 0; i < kPixels; ++i) sums[i / kColumns][i % kColumns] = 0;
    int total = 0;
    constexpr int kBitsPerWarp = kWarp / kHeavyWarps<T>;
    RegionQueue<T> queue{plan_, tile_, by_region ? ((1u << kBitsPerWarp) - 1) << warp() * kBitsPerWarp : ~0u};
    while (!queue.empty()) {
      Visit<T> own;
      const int count = take_visits(p_, queue, own);
      total += count;
      if (alone && is_heavy(queue, own)) return -1;
      warp_sync();
      shared_.visits[lane()] = own;
      warp_sync();
      for (int i = 0; i < count; ++i) visit<kZeros>(shared_.visits[i]);
    }
    return total;
  }

 private:
  template <Zeros kZeros>
  DETOPS_DEVICE void visit(const Visit<T> v) {
    const int channel = lesser(lane(), p_.channels - 1 - tile_.slab * kWarp);
    for (int i = 0; i < v.bins[0]; ++i) {
      for (int j = 0; j < v.bins[1]; j += kStep) {
        for (int k = 0; k < v.bins[2]; k += kStep) {
          if (to_skip_-- > 0) continue;
          to_skip_ = skip_after_own_;
          step<kZeros>(v, i, j, k, channel);
        }
      }
    }
  }

  // Adds the 4 x 4 bins from (i, j, k) on. All its loads go out together, and each thread fetches one weight of each
  // kind for the whole warp.
  template <Zeros kZeros>
  DETOPS_DEVICE void step(const Visit<T>& v, int i, int j, int k, int channel) {
    const int rows = v.bins[1] - j, columns = v.bins[2] - k;
    const int row = lane() / kRows % kStep, column = lane() / kColumns;
    const R depth_weight = v.weight(0, i, 0);
    const R row_weight = v.weight(1, j + lesser(row, rows - 1), lane() % kRows);
    const R column_weight = v.weight(2, k + lesser(column, columns - 1), lane() % kColumns);
    const T* grad = advance(v.grad + int64_t((i * p_.bins[1] + j) * p_.bins[2] + k) * plan_.pitch, channel);
    T grads[kStep][kStep] = {};
    DETOPS_UNROLL
    for (int down = 0; down < kStep; ++down, grad = advance(grad, p_.bins[2] * plan_.pitch)) {
      if (down >= rows) break;
      const T* bin = grad;
      DETOPS_UNROLL
      for (int across = 0; across < kStep; ++across, bin = advance(bin, plan_.pitch)) {
        if (across < columns) grads[across][down] = *bin;
      }
    }
    warp_sync();
    shared_.column_weights[column].at[lane() % kColumns] = column_weight;
    if (lane() < kStep * kRows) shared_.row_weights[row].at[lane() % kRows] = depth_weight * row_weight;
    warp_sync();
    spread<kZeros>(grads, columns);
  }

  // sums += row_weights^T grads column_weights
  template <Zeros kZeros>
  DETOPS_DEVICE void spread(const T (&grads)[kStep][kStep], int columns) {
    Pack<R, kRows> row_weights[kStep];
    DETOPS_UNROLL
    for (int j = 0; j < kStep; ++j) row_weights[j] = shared_.row_weights[j];
    DETOPS_UNROLL
    for (int k = 0; k < kStep; ++k) {
      if (k >= columns) break;
      const Pack<R, kColumns> column_weights = shared_.column_weights[k];
      DETOPS_UNROLL
      for (int y = 0; y < kRows; ++y) {
        R row = 0;
        DETOPS_UNROLL
        for (int j = 0; j < kStep; ++j) add<kZeros>(row_weights[j].at[y], R(grads[k][j]), row);
        DETOPS_UNROLL
        for (int x = 0; x < kColumns; ++x) add<kZeros>(column_weights.at[x], row, sums[y][x]);
      }
    }
  }

  const PoolProblem& p_;
  const Plan<T>& plan_;
  const Tile& tile_;
  decltype(Scratch<T>::gathering)& shared_;
  int to_skip_, skip_after_own_;  // steps to leave to the other warps: now, and after each of its own
};

// Adds the other warps' sums to the first warp's, in warp order.
template <class T>
DETOPS_DEVICE void add_across_warps(Scratch<T>* scratch, int pixel) {
  for (int other = 1; other < kHeavyWarps<T>; ++other)
    scratch[0].sums[pixel][lane()] += scratch[other].sums[pixel][lane()];
}

// With one warp a block, this takes every tile. With more, it takes those that were put off.
template <class T, class Problem>
__global__ __launch_bounds__(kHeavyWarps<T>* kWarp, 2) void gather(Problem p, Plan<T> plan, Tiling<Problem> tiling) {
  Scratch<T>* scratch = dynamic_shared<Scratch<T>>();
  const bool cooperating = blockDim.x > kWarp;
  const unsigned tasks = cooperating ? plan.heavy[0] * plan.slabs : gridDim.x;

  for (unsigned task = blockIdx.x; task < tasks; task += gridDim.x) {
    // A task is a tile and a slab. Heavy tiles vary slowest, as their number is known only here.
    const auto [high, low] = cooperating ? plan.by_slabs(task) : plan.by_tiles(task);
    const int index = cooperating ? plan.heavy[1 + high] : low;
    const Tile tile = tiling.at(index, cooperating ? low : high);

    Gatherer<T> gatherer(p, plan, tile, scratch[warp()]);
    const int visited = gatherer.template gather<Zeros::kMultiply>();
    if (visited < 0) {
      if (tile.slab == 0 && lane() == 0) put_off(plan, index);
      return;
    }
    // A cooperating warp that met no region must stay: the others may have, and they wait for it below.
    if (visited == 0 && !cooperating) return clear_tile(p.on_level(tile.level), plan, tile);
    if (!all_finite(gatherer.sums)) gatherer.template gather<Zeros::kSkip>();

    warp_sync();
    DETOPS_UNROLL
    for (int i = 0; i < kPixels; ++i) scratch[warp()].sums[i][lane()] = gatherer.sums[i / kColumns][i % kColumns];
    __syncthreads();
    for (int pixel = warp(); cooperating && pixel < kPixels; pixel += kHeavyWarps<T>) {
      add_across_warps(scratch, pixel);
    }
    __syncthreads();
    if (warp() > 0) continue;
    write_tile<T>(p.on_level(tile.level), tile,
                  [&](int pixel, int channel) { return scratch[0].sums[pixel][channel]; });
  }
}

template <class T, class Problem>
void run(const Problem& p, const Plan<T>& plan, void* stream) {
  launch_prepare(p, plan, stream);
  const int64_t tasks = plan.tiles * plan.slabs;
  const Tiling<Problem> tiling(p);
  if (suits_rows<T>(p)) {
    const int64_t blocks = plan.tiles * ceil_div(p.channels, kWarp * Packed<T>::kCount);
    launch(gather_rows<T, Problem>, {blocks, kRows * kWarp, stream}, p, plan, tiling);
  } else {
    launch(gather<T, Problem>, {tasks, kWarp, stream, sizeof(Scratch<T>)}, p, plan, tiling);
  }
  const bool all_light = p.regions <= kWarp && int64_t(p.regions) * steps_for(p.bins) <= kLightSteps;
  if (all_light) return;
  constexpr int kWarps = kHeavyWarps<T>;
  launch(gather<T, Problem>,
         {lesser<int64_t>(tasks, kHeavyBlocks), kWarps * kWarp, stream, kWarps * sizeof(Scratch<T>)}, p, plan, tiling);
}

template <class Problem>
size_t workspace(const Problem& p) {
  Arena arena(nullptr);
  with_floating(p.dtype, [&](auto element) { Plan<decltype(element)>(p, arena); });
  return arena.used();
}

template <class Problem>
void launch_gather(const Problem& p, const Resources& resources) {
  Arena arena(resources.workspace);
  with_floating(p.dtype, [&](auto element) { run(p, Plan<decltype(element)>(p, arena), resources.stream); });
}

}  // namespace

template <class Problem>
const Variants<Problem>& pool_backward_variants() {
  static const Variants<Problem> variants = {{"gather", accepts_all, always<1>, workspace, launch_gather}};
  return variants;
}

template const Variants<PoolProblem>& pool_backward_variants();
template const Variants<PyramidProblem>& pool_backward_variants();

}  // namespace detops
