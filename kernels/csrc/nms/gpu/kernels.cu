// NMS on the GPU, in linear memory and a fixed sequence of launches. Two variants rank all boxes, then run the sweep.
//
// "pairs" finds each rank by counting the better scores, and tests every earlier box: three launches in all.
// "tree" sorts, and builds a tree that spares it nearly all of those tests.
// "best_first" ranks only as many boxes as it needs to fill a short result.
#include "nms/gpu/best_first.cuh"
#include "nms/gpu/tree.cuh"

namespace detops {
namespace {

constexpr int kRankWarps = 16;
constexpr int kRankStage = 4096;

// A block ranks 32 boxes. It stages all the keys in turn, and its warps share out the counting.
template <class Rule>
__global__ __launch_bounds__(kRankWarps* kWarp) void rank_by_counting(NmsProblem p, Ranked<Rule> ranked) {
  __shared__ uint64_t keys[kRankStage];
  __shared__ int preceding[kRankWarps][kWarp];
  const int blocks = ceil_div(p.count, kWarp), image = blockIdx.x / blocks, own = blockIdx.x % blocks * kWarp + lane();
  const uint64_t key = rank_key(p, image, lesser(own, p.count - 1));

  int rank = 0;
  for (int first = 0; first < p.count; first += kRankStage) {
    const int length = lesser(kRankStage, p.count - first), share = ceil_div(length, kRankWarps);
    for (int i = threadIdx.x; i < length; i += kRankWarps * kWarp) keys[i] = rank_key(p, image, first + i);
    __syncthreads();
    rank +=
        count_preceding(keys, lesser(warp() * share, length), lesser((warp() + 1) * share, length), key, own - first);
    __syncthreads();
  }
  preceding[warp()][lane()] = rank;
  __syncthreads();
  if (warp() > 0 || own >= p.count) return;
  for (int t = 1; t < kRankWarps; ++t) rank += preceding[t][lane()];
  ranked.put(p, image, rank, own, Rule::load(p, image, own));
}

template <class Rule>
struct ByPairs {
  Ranked<Rule> ranked;

  ByPairs(const NmsProblem& p, Arena& arena, Rule) : ranked(p, arena) {}

  void run(const NmsProblem& p, void* stream) const {
    launch(rank_by_counting<Rule>, {int64_t(p.images) * ceil_div(p.count, kWarp), kRankWarps * kWarp, stream}, p,
           ranked);
    sweep_and_compact(p, ranked, AllPairs{}, stream);
  }
};

template <class Rule>
struct ByTree {
  Ranked<Rule> ranked;
  Tree<Rule> tree;
  Sorter sorter;

  ByTree(const NmsProblem& p, Arena& arena, Rule)
      : ranked(p, arena), tree(p, arena), sorter(2 * int64_t(p.images), p.count, arena) {}

  void run(const NmsProblem& p, void* stream) const {
    const Sorted sorted = sorter.sort(RankAndPlace<Rule>{p}, stream);
    launch(plant_leaves<Rule>, {int64_t(p.images) * ceil_div(p.count, kPlantThreads), kPlantThreads, stream}, p, sorted,
           ranked, tree);
    launch(grow_branches<Rule>, {int64_t(p.images) * tree.width[2], kWarp * kWarp, stream}, tree);
    sweep_and_compact(p, ranked, tree, stream);
  }
};

// No operator asks for the few best of many rotated boxes, so "best_first" is not compiled for them.
template <template <class> class Method, class Body>
void with_rule_of(const NmsProblem& p, const Body& body) {
  if constexpr (std::is_same_v<Method<Overlap<float, 2>>, BestFirst<Overlap<float, 2>>>) {
    with_upright_rule(p, p.boxes.dtype, body);
  } else {
    with_rule(p, body);
  }
}

template <template <class> class Method>
size_t workspace(const NmsProblem& p) {
  Arena arena(nullptr);
  with_rule_of<Method>(p, [&](auto rule) { Method(p, arena, rule); });
  return arena.used();
}

template <template <class> class Method>
void run(const NmsProblem& p, const Resources& resources) {
  Arena arena(resources.workspace);
  with_rule_of<Method>(p, [&](auto rule) { Method(p, arena, rule).run(p, resources.stream); });
}

const char* pairs_refusal(const NmsProblem& p) {
  return p.count > 1 << 16 ? "its time is quadratic, and there are more than 65,536 boxes" : nullptr;
}

// Testing all pairs wins while it takes less time than the tree's five further launches.
int pairs_priority(const NmsProblem& p) { return double(p.images) * p.count * p.count <= 5000.0 * 5000.0 ? 3 : 0; }

const char* best_first_refusal(const NmsProblem& p) { return p.rotated() ? "the boxes are rotated" : nullptr; }

// One block does an image, and each box that it keeps takes a step. That suits a detector's last stage.
int best_first_priority(const NmsProblem& p) { return (p.has_score_floor || p.classes) && p.limit <= kBatch ? 2 : 0; }

}  // namespace

const Variants<NmsProblem>& nms_variants() {
  static const Variants<NmsProblem> variants = {
      {"pairs", pairs_refusal, pairs_priority, workspace<ByPairs>, run<ByPairs>},
      {"best_first", best_first_refusal, best_first_priority, workspace<BestFirst>, run<BestFirst>},
      {"tree", accepts_all, always<1>, workspace<ByTree>, run<ByTree>},
  };
  return variants;
}

}  // namespace detops
