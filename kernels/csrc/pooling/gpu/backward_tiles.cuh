// How a warp of the backward pass finds its tile, the regions that touch it and their entries in the plan, and how it
// writes the tile.
#pragma once

#include "pooling/gpu/backward_plan.cuh"

namespace detops {

constexpr int kPixels = kRows * kColumns;
constexpr int kStep = 4;         // bins along each of the last two axes
constexpr int kLightSteps = 48;  // a tile with more is heavy. On an H100, any limit from 4 to 200 does about as well

struct Tile {
  int strip[3], level, image, slab;
  int bit_row;  // of its level and image
};

// Numbers the tiles: level by level, and then as they lie in memory.
template <class Problem>
class Tiling {
 public:
  explicit Tiling(const Problem& p) : images_(p.images) {
    int64_t first = 0;
    for (int level = 0; level < p.level_count(); ++level) {
      const Level map = p.on_level(level);
      levels_[level].first = int(first);
      for (int a = 0; a < 3; ++a)
        levels_[level].by_strips[a] = Divider(greater(ceil_div(map.size[a], tile_side(a)), 1));
      first += tile_count(map);
    }
  }

  DETOPS_DEVICE Tile at(int index, int slab) const {
    int level = 0;
    DETOPS_UNROLL
    for (int later = 1; later < Problem::kMaxLevels; ++later) level += index >= levels_[later].first;
    const auto [row, x] = levels_[level].by_strips[2](index - levels_[level].first);
    const auto [plane, y] = levels_[level].by_strips[1](row);
    const auto [image, z] = levels_[level].by_strips[0](plane);
    return {{z, y, x}, level, image, slab, level * images_ + image};
  }

 private:
  struct {
    int first = INT32_MAX;
    Divider by_strips[3];
  } levels_[Problem::kMaxLevels];
  int images_;
};

// One word of the bits of the regions that touch the tile, or the one in its row at `column`.
template <class T>
DETOPS_DEVICE unsigned regions_in(const Plan<T>& plan, const Tile& tile, int word, int column) {
  if (word >= plan.words) return 0;
  const auto bits = [&](const unsigned* rows, int row) { return rows[int64_t(row) * plan.words + word]; };
  return bits(plan.in_image, tile.bit_row) & bits(plan.strips[0].touched, tile.strip[0]) &
         bits(plan.strips[1].touched, tile.strip[1]) & bits(plan.strips[2].touched, column);
}

template <class T>
DETOPS_DEVICE int count_regions(const Plan<T>& plan, const Tile& tile) {
  int count = 0;
  for (int word = lane(); word < plan.words; word += kWarp)
    count += __popc(regions_in(plan, tile, word, tile.strip[2]));
  return warp_reduce(count, Sum());
}

// The regions that touch a tile, in order. The warp calls each method together.
template <class T>
struct RegionQueue {
  const Plan<T>& plan;
  const Tile& tile;
  unsigned share;  // the bits of each word that count
  int first_word = -kWarp;
  unsigned bits = 0, holders = 0;  // this thread's word, and the threads whose words are not zero

  DETOPS_DEVICE bool empty() {
    while (!holders && first_word + kWarp < plan.words) {
      first_word += kWarp;
      bits = regions_in(plan, tile, first_word + lane(), tile.strip[2]) & share;
      holders = ballot(bits);
    }
    return !holders;
  }

  DETOPS_DEVICE int pop() {
    const int holder = __ffs(holders) - 1, bit = shuffle(lane() == holder ? pop_bit(bits) : 0, holder);
    holders = ballot(bits);
    return (first_word + holder) * kWarp + bit;
  }
};

DETOPS_INLINE int steps_for(const int (&bins)[3]) {
  return bins[0] * ceil_div(bins[1], kStep) * ceil_div(bins[2], kStep);
}

// Where to find what one region gives to one tile.
template <class T>
struct alignas(16) Visit {
  const T* grad;
  const Real<T>* weights[3];
  int bins[3], weight_step[3];

  DETOPS_DEVICE Real<T> weight(int a, int bin, int pixel) const {
    return *advance(weights[a] + bin * weight_step[a], pixel);
  }
};

template <class T>
DETOPS_DEVICE Visit<T> plan_visit(const PoolProblem& p, const Plan<T>& plan, const Tile& tile, int region) {
  Visit<T> visit;
  int bin = 0;
  DETOPS_UNROLL
  for (int a = 0; a < 3; ++a) {
    const Strips<Real<T>>& strips = plan.strips[a];
    const Reach reach = strips.reaches[int64_t(tile.strip[a]) * p.regions + region];
    visit.weights[a] = strips.weights + (int64_t(region) * strips.slots + reach.slot) * tile_side(a);
    visit.weight_step[a] = reach.step * tile_side(a);
    visit.bins[a] = reach.count;
    bin = bin * p.bins[a] + reach.first;
  }
  visit.grad = plan.grad_of(p, tile.slab, region, bin);
  return visit;
}

// Takes up to 32 regions from the queue, and returns how many. Each thread looks one of them up.
template <class T>
DETOPS_DEVICE int take_visits(const PoolProblem& p, RegionQueue<T>& queue, Visit<T>& own) {
  int count = 0, mine = 0;
  for (; count < kWarp && !queue.empty(); ++count) {
    const int region = queue.pop();
    if (lane() == count) mine = region;
  }
  own = lane() < count ? plan_visit(p, queue.plan, queue.tile, mine) : Visit<T>{};
  return count;
}

// After the first take_visits: whether the tile is too much work for one warp.
template <class T>
DETOPS_DEVICE bool is_heavy(RegionQueue<T>& queue, const Visit<T>& own) {
  return !queue.empty() || warp_reduce(lesser(steps_for(own.bins), kLightSteps + 1), Sum()) > kLightSteps;
}

// A weight of zero stands for no tap, so it must not turn an infinite gradient into NaN. Skipping such weights costs
// time, so a tile is summed without that first, and again only if a sum is not finite.
enum class Zeros { kMultiply, kSkip };

template <Zeros kZeros, class R>
DETOPS_DEVICE void add(R weight, R value, R& sum) {
  if (kZeros == Zeros::kMultiply || weight != 0) sum = fused(weight, value, sum);
}

// In the whole warp.
template <class R, int kOuter, int kInner>
DETOPS_DEVICE bool all_finite(const R (&sums)[kOuter][kInner]) {
  R total = 0;
  DETOPS_UNROLL
  for (int i = 0; i < kOuter * kInner; ++i) total += sums[i / kInner][i % kInner];
  return !ballot(!is_finite(total));
}

template <class T>
DETOPS_DEVICE void put_off(const Plan<T>& plan, int tile) {
  plan.heavy[1 + atomicAdd(plan.heavy, 1u)] = tile;
}

// Writes values(pixel, channel) to 32 pixels: kWidth of them to a row, from (top, left) on.
// Neighbouring threads take whatever is side by side in memory: channels or pixels.
template <class T, int kWidth, class Values>
DETOPS_DEVICE void write_pixels(const PoolProblem& p, const Tile& tile, int top, int left, const Values& values) {
  const int first_channel = tile.slab * kWarp;
  const int rows = p.size[1] - top, columns = p.size[2] - left, channels = lesser(kWarp, p.channels - first_channel);
  T* map = static_cast<T*>(p.map) + tile.image * p.image_stride + first_channel * p.channel_stride +
           tile.strip[0] * p.stride[0] + top * p.stride[1] + left * p.stride[2];
  if (p.channel_stride == 1) {
    for (int y = 0; y < lesser(rows, kPixels / kWidth) && lane() < channels; ++y) {
      T* to = map + y * p.stride[1] + lane();
#pragma unroll 8
      for (int x = 0; x < lesser(columns, kWidth); ++x, to += p.stride[2]) *to = T(values(y * kWidth + x, lane()));
    }
  } else if (lane() / kWidth < rows && lane() % kWidth < columns) {
    T* to = map + lane() / kWidth * p.stride[1] + lane() % kWidth;
#pragma unroll 8
    for (int channel = 0; channel < channels; ++channel, to += p.channel_stride) *to = T(values(lane(), channel));
  }
}

template <class T, class Values>
DETOPS_DEVICE void write_tile(const PoolProblem& p, const Tile& tile, const Values& values) {
  write_pixels<T, kColumns>(p, tile, tile.strip[1] * kRows, tile.strip[2] * kColumns, values);
}

// Four untouched tiles in a row each clear one whole row of the four, as the cache takes long writes faster.
template <class T>
DETOPS_DEVICE void clear_tile(const PoolProblem& p, const Plan<T>& plan, const Tile& tile) {
  const int own = tile.strip[2] % kRows, first = tile.strip[2] - own;
  bool touched = (first + kRows - 1) * kColumns >= p.size[2];
  for (int word = lane() / kRows; !touched && word < plan.words; word += kWarp / kRows) {
    touched = regions_in(plan, tile, word, first + lane() % kRows);
  }
  const auto zero = [](int, int) { return Real<T>(0); };
  if (ballot(touched)) return write_tile<T>(p, tile, zero);
  write_pixels<T, kPixels>(p, tile, tile.strip[1] * kRows + own, first * kColumns, zero);
}

}  // namespace detops
