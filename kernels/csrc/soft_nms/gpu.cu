// soft_nms on the GPU. Groups are spread over the blocks by their tags. A block picks one box a step, and in the same
// pass lowers the others' scores and finds the next. The picks of all blocks are then sorted.
//
// Invariant: a key and an index order the boxes totally, so the order of a block's list cannot change a result.
#include "nms/gpu/sort.cuh"
#include "soft_nms/problem.h"

namespace detops {
namespace {

constexpr int kThreads = 512, kWarps = kThreads / kWarp;
constexpr int kAhead = 4;     // members that a thread loads before it looks at one
constexpr int kBlocks = 128;  // if there are groups

template <class Rule>
struct Member {
  typename Rule::Shape box;
  uint64_t group;
  typename Rule::Shape::Number score;
  int index;  // -1 once it is picked or dropped
};

// A member's claim to be picked next.
struct Claim {
  uint64_t key = kNeverPicked;
  uint64_t who = 0;  // its index in the high half, and its place in the block's list in the low half

  DETOPS_DEVICE Claim or_better(const Claim& other) const {
    return other.key < key || (other.key == key && other.who < who) ? other : *this;
  }

  DETOPS_DEVICE Claim best_of_warp() const {
    using Word = unsigned long long;
    const Word least = warp_reduce(Word(key), Lesser());
    return {least, warp_reduce(key == least ? Word(who) : ~Word(0), Lesser())};
  }
};

// What the blocks leave for the sort, by index.
struct Picks {
  uint64_t* keys;
  double* scores;

  DETOPS_DEVICE uint64_t operator()(int, int index) const { return keys[index]; }
};

// Lists this block's boxes after those of the blocks before it. Returns where they start, and sets their number.
template <class Rule>
DETOPS_DEVICE Member<Rule>* list_members(const SoftNmsProblem& p, Member<Rule>* all, const Picks& picks, int& length) {
  using R = typename Rule::Shape::Number;
  __shared__ int before, listed;
  if (threadIdx.x == 0) before = listed = 0;
  __syncthreads();
  const auto block_of = [&](int index) { return group_tag(group_of(p, 0, index)) * gridDim.x >> kTagBits; };
  int earlier = 0;
  for (int index = threadIdx.x; index < p.count; index += kThreads) earlier += block_of(index) < blockIdx.x;
  if (earlier) atomicAdd(&before, earlier);
  __syncthreads();
  for (int index = threadIdx.x; index < p.count; index += kThreads) {
    if (block_of(index) != blockIdx.x) continue;
    picks.keys[index] = kNeverPicked;
    const R score = p.scores.at<R>(0, index);
    if (p.drops(score)) continue;
    all[before + atomicAdd(&listed, 1)] = {Rule::load(p, 0, index), group_of(p, 0, index), score, index};
  }
  __syncthreads();
  length = listed;
  return all + before;
}

template <class Rule>
__global__ __launch_bounds__(kThreads) void settle(SoftNmsProblem p, Rule rule, Member<Rule>* all, Picks picks) {
  __shared__ uint64_t keys[2][kWarps], whos[2][kWarps];  // steps take the two in turn, so each needs one barrier
  int length;
  Member<Rule>* members = list_members(p, all, picks, length);

  // Only a member's own thread touches its score and its index.
  for (int picked = -1, turn = 0;; turn ^= 1) {
    const typename Rule::Probe probe(rule, picked < 0 ? typename Rule::Shape{} : members[picked].box);
    const uint64_t group = picked < 0 ? 0 : members[picked].group;
    Claim best;
    for (int first = threadIdx.x; first < length; first += kAhead * kThreads) {
      Member<Rule> loaded[kAhead];
      DETOPS_UNROLL
      for (int i = 0; i < kAhead; ++i)
        loaded[i] = members[first + i * kThreads < length ? first + i * kThreads : first];
      DETOPS_UNROLL
      for (int i = 0; i < kAhead; ++i) {
        const int place = first + i * kThreads;
        Member<Rule>& member = loaded[i];
        if (place >= length || member.index < 0) continue;
        if (place == picked) {
          picks.keys[member.index] = pick_key(member.score), picks.scores[member.index] = member.score;
        } else if (picked >= 0 && member.group == group && probe.may_lose_to(rule, member.box)) {
          members[place].score = member.score = p.lowered(rule, probe.box, member.box, member.score);
        }
        if (place == picked || p.drops(member.score)) {
          members[place].index = -1;
        } else {
          best = best.or_better({pick_key(member.score), uint64_t(member.index) << 32 | unsigned(place)});
        }
      }
    }
    best = best.best_of_warp();
    if (lane() == 0) keys[turn][warp()] = best.key, whos[turn][warp()] = best.who;
    __syncthreads();
    best = Claim{keys[turn][lane() % kWarps], whos[turn][lane() % kWarps]}.best_of_warp();
    if (best.key == kNeverPicked) return;
    picked = int(unsigned(best.who));
  }
}

__global__ __launch_bounds__(kThreads) void write_picks(SoftNmsProblem p, Picks picks, const int* order) {
  const int place = blockIdx.x * kThreads + threadIdx.x;
  const auto is_picked = [&](int at) { return at < p.count && picks.keys[order[at]] != kNeverPicked; };
  if (!is_picked(place)) {
    if (place == 0) *p.kept = 0;
    return;
  }
  p.keep[place] = order[place];
  if (p.dtype == Dtype::kFloat64) {
    static_cast<double*>(p.kept_scores)[place] = picks.scores[order[place]];
  } else {
    static_cast<float*>(p.kept_scores)[place] = float(picks.scores[order[place]]);
  }
  if (!is_picked(place + 1)) *p.kept = place + 1;
}

template <class Rule>
struct ByGroups {
  Member<Rule>* members;
  Picks picks;
  Sorter sorter;

  ByGroups(const SoftNmsProblem& p, Arena& arena, Rule)
      : members(arena.take<Member<Rule>>(p.count)),
        picks{arena.take<uint64_t>(p.count), arena.take<double>(p.count)},
        sorter(1, p.count, arena) {}

  void run(const SoftNmsProblem& p, void* stream) const {
    launch(settle<Rule>, {p.grouped() ? kBlocks : 1, kThreads, stream}, p, Rule(p), members, picks);
    const Sorted sorted = sorter.sort(picks, stream);
    launch(write_picks, {ceil_div(p.count, kThreads), kThreads, stream}, p, picks, sorted.indices);
  }
};

size_t workspace(const SoftNmsProblem& p) {
  Arena arena(nullptr);
  with_upright_rule(p, p.dtype, [&](auto rule) { ByGroups(p, arena, rule); });
  return arena.used();
}

void launch_pairs(const SoftNmsProblem& p, const Resources& resources) {
  Arena arena(resources.workspace);
  with_upright_rule(p, p.dtype, [&](auto rule) { ByGroups(p, arena, rule).run(p, resources.stream); });
}

}  // namespace

const Variants<SoftNmsProblem>& soft_nms_variants() {
  static const Variants<SoftNmsProblem> variants = {{"pairs", accepts_all, always<1>, workspace, launch_pairs}};
  return variants;
}

}  // namespace detops
