// RoIAlign and crops on the GPU, backward, as a gather: no atomics and no zero fill.
//
// The map is cut into patches of 1 x 4 x 8 pixels. A block owns one patch of 32 channels, a channel to each thread of a
// team, which holds the whole patch in registers. So a team never diverges, and each gradient that it loads feeds many
// sums. The block's teams deal out the regions that touch the patch in turn, and their sums are added in team order.
//
// A first launch puts the incoming gradient's channels side by side, and works out for each region and each strip
// (the patches that share a position along one axis) which bins reach into it, and with what weights.
//
// Invariant: the order of every sum depends on the shapes and the boxes alone, so each run gives the same bits.
#include "common/sampling.h"
#include "common/variants.h"
#include "gpu/toolbox.cuh"

namespace detops {
namespace {

constexpr int kRows = 4, kColumns = 8;
constexpr int kBinsAtOnce = 4;  // along the rows
constexpr int kMaxTeams = 4;
constexpr int kPrepareTeams = 8;
constexpr int kTurnBins = 64;

DETOPS_INLINE constexpr int patch_side(int a) { return a == 0 ? 1 : a == 1 ? kRows : kColumns; }

// The bins of one region that reach into one strip, and where their weights are: bin `first + i` at `slot + i * step`.
struct alignas(16) Reach {
  int first, count, slot, step;
};

// The tables for one axis.
template <class R>
struct Strips {
  int count;
  unsigned* touched;  // [strip][region / 32], a bit for each region
  Reach* reaches;     // [strip][region]

  // [region][slot][pixel of the strip]. Sample positions are monotonic, so a later bin goes back one strip at most:
  // "strip + 2 * bin", with bins counted along the pixels, gives each pair that exists a slot of its own.
  R* weights;
  int slots;
};

template <class T>
struct Plan {
  using R = Real<T>;

  int words;           // of 32 regions
  unsigned* in_image;  // [image][region / 32]
  Strips<R> strips[3];
  T* grad;  // [region][bin][channel]

  Plan(const PoolProblem& p, Arena& arena) : words(ceil_div(p.regions, kTeam)) {
    const int64_t regions = p.regions;
    in_image = arena.take<unsigned>(int64_t(p.images) * words);
    for (int a = 0; a < 3; ++a) {
      const int count = ceil_div(p.size[a], patch_side(a)), slots = count + 2 * p.bins[a];
      strips[a] = {count, arena.take<unsigned>(int64_t(count) * words), arena.take<Reach>(count * regions),
                   arena.take<R>(regions * slots * patch_side(a)), slots};
    }
    grad = arena.take<T>(regions * p.channels * p.bin_count());
  }

  // Each row of bits is for one strip or one image.
  DETOPS_INLINE int64_t bit_rows(const PoolProblem& p) const {
    return int64_t(strips[0].count) + strips[1].count + strips[2].count + p.images;
  }
};

// Fills in one region's entries for one strip. True if the region touches it.
template <class R>
DETOPS_DEVICE bool survey(const Axis<R>& axis, const Strips<R>& strips, int side, int strip, int64_t region,
                          int64_t regions) {
  const int from = strip * side;
  Reach reach{0, 0, 0, axis.reversed() ? -2 : 2};
  for (int bin = 0; bin < axis.bins; ++bin) {
    // A sample reaches less than a pixel, so a glance at the first and the last rules most bins out.
    const R near = axis.position(bin, 0),
            far = axis.sampling == Sampling::kAverage ? axis.position(bin, axis.samples - 1) : near;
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

// A team writes one word of one row of bits.
template <class T>
DETOPS_DEVICE void survey_regions(const PoolProblem& p, const Plan<T>& plan, int64_t task) {
  using R = Real<T>;
  if (task >= plan.bit_rows(p) * plan.words) return;
  const int word = int(task % plan.words), index = lesser(word * kTeam + lane(), p.regions - 1);
  const Region<R> region(p, index);
  bool touches = index == word * kTeam + lane() && region.image >= 0;

  int64_t row = task / plan.words;
  int a = 0;
  Strips<R> strips = plan.strips[0];
  DETOPS_UNROLL
  for (int next = 1; next <= 3; ++next) {
    if (a == next - 1 && row >= strips.count) row -= strips.count, a = next, strips = plan.strips[next % 3];
  }
  touches = touches &&
            (a == 3 ? region.image == row : survey(region.axis(a), strips, patch_side(a), int(row), index, p.regions));
  const unsigned bits = ballot(touches);
  if (lane() == 0) (a == 3 ? plan.in_image : strips.touched)[row * plan.words + word] = bits;
}

// A block turns 32 channels of 64 bins of one region.
template <class T>
DETOPS_DEVICE void turn_gradient(const PoolProblem& p, T* turned, unsigned task) {
  __shared__ T tile[kTeam][kTurnBins + (sizeof(T) == 2 ? 2 : 1)];
  const int64_t bins = p.bin_count();
  const unsigned across = ceil_div(p.bin_count(), kTurnBins), down = ceil_div(p.channels, kTeam);
  const int first_bin = task % across * kTurnBins, first_channel = task / across % down * kTeam;
  const int64_t start = task / across / down * bins * p.channels;
  const int bins_here = lesser(kTurnBins, p.bin_count() - first_bin), channels_here = p.channels - first_channel;

  const T* from = static_cast<const T*>(p.pooled) + start + first_channel * bins + first_bin;
  DETOPS_UNROLL
  for (int i = 0; i < kTeam * kTurnBins; i += kPrepareTeams * kTeam) {
    const int channel = (i + threadIdx.x) / kTurnBins, bin = threadIdx.x % kTurnBins;
    if (channel < channels_here && bin < bins_here) tile[channel][bin] = from[channel * bins + bin];
  }
  __syncthreads();
  T* to = turned + start + int64_t(first_bin) * p.channels + first_channel + lane();
  for (int bin = team(); bin < bins_here && lane() < channels_here; bin += kPrepareTeams) {
    to[int64_t(bin) * p.channels] = tile[lane()][bin];
  }
}

template <class T>
__global__ __launch_bounds__(kPrepareTeams* kTeam) void prepare(PoolProblem p, Plan<T> plan, unsigned survey_blocks) {
  if (blockIdx.x < survey_blocks) {
    survey_regions(p, plan, int64_t(blockIdx.x) * kPrepareTeams + team());
  } else {
    turn_gradient(p, plan.grad, blockIdx.x - survey_blocks);
  }
}

// sums += (row_weights^T grads) column_weights^T. A weight of zero stands for no tap, so it must not turn an infinite
// gradient into NaN: kCareful skips those.
template <bool kCareful, class R>
DETOPS_DEVICE void spread(const R (&grads)[kBinsAtOnce], const Pack<R, kRows> (&row_weights)[kBinsAtOnce],
                          const Pack<R, kColumns>& column_weights, R (&sums)[kRows][kColumns]) {
  const auto add = [](R weight, R value, R& sum) {
    if (!kCareful || weight != 0) sum = fused(weight, value, sum);
  };
  DETOPS_UNROLL
  for (int y = 0; y < kRows; ++y) {
    R row = 0;
    DETOPS_UNROLL
    for (int j = 0; j < kBinsAtOnce; ++j) add(row_weights[j].at[y], grads[j], row);
    DETOPS_UNROLL
    for (int x = 0; x < kColumns; ++x) add(column_weights.at[x], row, sums[y][x]);
  }
}

template <class T, class R>
DETOPS_DEVICE void add_region(const PoolProblem& p, const Plan<T>& plan, const int (&patch)[3], int64_t region,
                              int channel, R (&sums)[kRows][kColumns]) {
  Reach reach[3];
  const R* weights[3];
  DETOPS_UNROLL
  for (int a = 0; a < 3; ++a) {
    reach[a] = plan.strips[a].reaches[int64_t(patch[a]) * p.regions + region];
    weights[a] = plan.strips[a].weights + (region * plan.strips[a].slots + reach[a].slot) * patch_side(a);
  }
  const int64_t row_stride = int64_t(p.bins[2]) * p.channels;
  for (int i = 0; i < reach[0].count; ++i) {
    const R depth_weight = weights[0][i * reach[0].step];
    const int64_t first_row = (region * p.bins[0] + reach[0].first + i) * p.bins[1] + reach[1].first;
    for (int j0 = 0; j0 < reach[1].count; j0 += kBinsAtOnce) {
      Pack<R, kRows> row_weights[kBinsAtOnce];
      DETOPS_UNROLL
      for (int j = 0; j < kBinsAtOnce; ++j) {
        row_weights[j] =
            reinterpret_cast<const Pack<R, kRows>*>(weights[1])[lesser(j0 + j, reach[1].count - 1) * reach[1].step];
      }
      const T* grad = plan.grad + (first_row + j0) * row_stride + int64_t(reach[2].first) * p.channels + channel;
      for (int k = 0; k < reach[2].count; ++k, grad += p.channels) {
        const auto column_weights = reinterpret_cast<const Pack<R, kColumns>*>(weights[2])[k * reach[2].step];
        R grads[kBinsAtOnce], total = 0;
        DETOPS_UNROLL
        for (int j = 0; j < kBinsAtOnce; ++j) {
          grads[j] = j0 + j < reach[1].count ? depth_weight * R(grad[j * row_stride]) : R(0);
          total += grads[j];
        }
        if (is_finite(total)) {
          spread<false>(grads, row_weights, column_weights, sums);
        } else {
          spread<true>(grads, row_weights, column_weights, sums);
        }
      }
    }
  }
}

template <class R>
using TeamSums = R[kRows * kColumns][kTeam + 1];

template <class T>
__global__ __launch_bounds__(kMaxTeams* kTeam) void gather(PoolProblem p, Plan<T> plan) {
  using R = Real<T>;
  int patch[3];
  unsigned rest = blockIdx.x;
  DETOPS_UNROLL
  for (int a = 2; a >= 0; --a) patch[a] = rest % plan.strips[a].count, rest /= plan.strips[a].count;
  const int image = rest % p.images, first_channel = rest / p.images * kTeam, teams = blockDim.x / kTeam;

  R sums[kRows][kColumns] = {};
  int dealt = 0;
  for (int first_word = 0; first_word < plan.words; first_word += kTeam) {
    const int word = lesser(first_word + lane(), plan.words - 1);
    unsigned bits = first_word + lane() < plan.words ? plan.in_image[int64_t(image) * plan.words + word] : 0;
    DETOPS_UNROLL
    for (int a = 0; a < 3; ++a) bits &= plan.strips[a].touched[int64_t(patch[a]) * plan.words + word];
    for (unsigned busy = ballot(bits); busy;) {
      const int holder = pop_bit(busy);
      for (unsigned regions = shuffle(bits, holder); regions;) {
        const int region = (first_word + holder) * kTeam + pop_bit(regions);
        if ((dealt++ & (teams - 1)) != team()) continue;
        add_region(p, plan, patch, region, lesser(first_channel + lane(), p.channels - 1), sums);
      }
    }
  }

  TeamSums<R>* shared = dynamic_shared<TeamSums<R>>();
  const int busy_teams = lesser(dealt, teams);
  if (team() < busy_teams) {
    DETOPS_UNROLL
    for (int i = 0; i < kRows * kColumns; ++i) shared[team()][i][lane()] = sums[i / kColumns][i % kColumns];
  }
  __syncthreads();

  // Neighbouring threads write whatever is side by side in memory: channels or pixels.
  T* map = static_cast<T*>(p.map) + image * p.image_stride + patch[0] * p.stride[0];
  for (int i = team(); i < kTeam; i += teams) {
    const int pixel = p.channel_stride == 1 ? i : lane(), channel = p.channel_stride == 1 ? lane() : i;
    const int y = patch[1] * kRows + pixel / kColumns, x = patch[2] * kColumns + pixel % kColumns;
    R sum = 0;
    DETOPS_UNROLL
    for (int t = 0; t < kMaxTeams; ++t) {
      if (t < busy_teams) sum += shared[t][pixel][channel];
    }
    if (y < p.size[1] && x < p.size[2] && first_channel + channel < p.channels) {
      map[(first_channel + channel) * p.channel_stride + y * p.stride[1] + x * p.stride[2]] = T(sum);
    }
  }
}

template <class T>
void run(const PoolProblem& p, const Plan<T>& plan, void* stream) {
  const int64_t slabs = ceil_div(p.channels, kTeam);
  const int64_t survey_blocks = ceil_div<int64_t>(plan.bit_rows(p) * plan.words, kPrepareTeams);
  const int64_t turn_blocks = slabs * p.regions * ceil_div(p.bin_count(), kTurnBins);
  launch(prepare<T>, {survey_blocks + turn_blocks, kPrepareTeams * kTeam, stream}, p, plan, unsigned(survey_blocks));

  // More teams shorten the wait for a patch on which regions pile up, but idle where there are few.
  const int teams = p.regions <= 16 * int64_t(p.images) ? 1 : kMaxTeams;
  const int64_t patches = int64_t(plan.strips[0].count) * plan.strips[1].count * plan.strips[2].count;
  launch(gather<T>, {patches * p.images * slabs, teams * kTeam, stream, teams * sizeof(TeamSums<Real<T>>)}, p, plan);
}

size_t workspace(const PoolProblem& p) {
  Arena arena(nullptr);
  with_floating(p.dtype, [&](auto element) { Plan<decltype(element)>(p, arena); });
  return arena.used();
}

void launch_gather(const PoolProblem& p, const Resources& resources) {
  Arena arena(resources.workspace);
  with_floating(p.dtype, [&](auto element) { run(p, Plan<decltype(element)>(p, arena), resources.stream); });
}

}  // namespace

const Variants<PoolProblem>& pool_backward_variants() {
  static const Variants<PoolProblem> variants = {{"gather", accepts_all, always<1>, workspace, launch_gather}};
  return variants;
}

}  // namespace detops
