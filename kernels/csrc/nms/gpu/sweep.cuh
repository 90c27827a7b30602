// Greedy NMS in one pass over boxes that are already ranked.
//
// A warp takes one box and searches the better boxes for rivals: those that would suppress it if they were kept.
// The box dies as soon as one rival is known to be kept, and is kept once all are known to be dead. Most rivals were
// decided long ago; for the rest the warp waits, after finishing its search. A block takes a tile of consecutive ranks
// and settles the rivalries inside it with bit masks, so even a chain costs only one wait for each tile.
//
// Invariant: tiles are handed out in rank order by an atomic ticket, and a warp waits only for earlier tiles.
// Those have all started, so the earliest undecided tile can always finish, whatever order blocks are scheduled in.
#pragma once

#include "core/gpu/toolbox.cuh"
#include "nms/rotated_overlap.h"

namespace detops {

constexpr int kTile = 16;       // boxes for each block of the sweep
constexpr int kInFlight = 4;    // candidates that a thread loads before it tests any
constexpr int kChunk = 1024;    // boxes for each block of the compaction
constexpr int kLeaders = 4096;  // kept boxes that are also listed apart
constexpr int kNobody = INT32_MAX;

enum State : int { kUndecided, kDead, kKept };

// What the sweep records for one image. It must start as zeros.
struct Tally {
  unsigned long long progress;  // tickets given out in the low half, boxes kept in the high half
  int leaders[kLeaders];        // one more than the rank of each of the first boxes to be kept
};

// The boxes of all images in rank order, `count` an image.
template <class Rule>
struct Ranked {
  typename Rule::Shape* boxes;
  uint64_t* groups;  // null when all boxes compete
  int* indices;      // into the caller's list; -1 for a box that takes no part
  State* states;
  int* kept_in_chunk;
  Tally* tallies;

  Ranked(const NmsProblem& p, Arena& arena)
      : boxes(arena.take<typename Rule::Shape>(p.images * p.count)),
        groups(p.grouped() ? arena.take<uint64_t>(p.images * p.count) : nullptr),
        indices(arena.take<int>(p.images * p.count)),
        states(arena.take<State>(p.images * p.count)),
        kept_in_chunk(arena.take<int>(p.images * ceil_div(p.count, kChunk))),
        tallies(arena.take<Tally>(p.images)) {}

  // Called once for each box, this also clears all that the sweep will read.
  DETOPS_DEVICE void put(const NmsProblem& p, int image, int rank, int index, const typename Rule::Shape& box) const {
    const int at = image * p.count + rank;
    boxes[at] = box;
    if (groups) groups[at] = group_of(p, image, index);
    indices[at] = takes_part(p, image, index) ? index : -1;
    states[at] = kUndecided;
    if (rank % kChunk == 0) kept_in_chunk[image * ceil_div(p.count, kChunk) + rank / kChunk] = 0;
    if (rank < kLeaders) tallies[image].leaders[rank] = 0;
    if (rank == 0) tallies[image].progress = 0;
  }
};

// One box against the boxes of earlier tiles. All threads of a warp call each method together.
template <class Rule>
struct Contest {
  Rule rule;
  typename Rule::Probe probe;
  uint64_t group;
  int earlier;  // the ranks below this are in earlier tiles
  const typename Rule::Shape* boxes;
  const uint64_t* groups;
  const volatile State* states;
  int waiting_for = kNobody;  // each thread remembers its best undecided rival
  bool forgot_some = false;

  DETOPS_DEVICE bool is_rival(int rank) const {
    return rule.suppresses(boxes[rank], probe.box) & (!groups || groups[rank] == group);
  }

  // Each thread brings kInFlight candidates. True once a kept rival is found.
  DETOPS_DEVICE bool loses_to(const int (&ranks)[kInFlight], const typename Rule::Shape (&candidates)[kInFlight]) {
    unsigned near = 0;
    DETOPS_UNROLL
    for (int i = 0; i < kInFlight; ++i)
      near |= unsigned((ranks[i] < earlier) & probe.may_lose_to(rule, candidates[i])) << i;

    while (ballot(near)) {
      int rival = kNobody;
      State state = kDead;
      const bool lost = poll();
      if (near) {
        const int pick = pop_bit(near);
        DETOPS_UNROLL
        for (int i = 0; i < kInFlight; ++i) rival = i == pick ? ranks[i] : rival;
        state = states[rival];
        if (!is_rival(rival)) state = kDead;
      }
      if (ballot(lost || state == kKept)) return true;
      if (state == kUndecided) {
        forgot_some |= waiting_for != kNobody;
        waiting_for = lesser(waiting_for, rival);
      }
    }
    return false;
  }

  // The candidates are rank_of(0) to rank_of(count - 1).
  template <class RankOf>
  DETOPS_DEVICE bool loses_to_any(int count, const RankOf& rank_of) {
    for (int first = 0; first < count; first += kWarp * kInFlight) {
      int ranks[kInFlight];
      typename Rule::Shape candidates[kInFlight];
      DETOPS_UNROLL
      for (int i = 0; i < kInFlight; ++i) {
        const int at = first + i * kWarp + lane();
        ranks[i] = at < count ? rank_of(at) : kNobody;
        candidates[i] = boxes[lesser(ranks[i], earlier)];
      }
      if (loses_to(ranks, candidates)) return true;
    }
    return false;
  }

  // Searches, then waits for the undecided rivals that it remembers; and starts again if it could not remember all.
  template <class Search>
  DETOPS_DEVICE bool loses(const Search& search, int image) {
    do {
      forgot_some = false;
      if (search.finds_winner(*this, image)) return true;
      while (ballot(waiting_for != kNobody)) {
        if (ballot(poll())) return true;
      }
    } while (ballot(forgot_some));
    return false;
  }

  // True if the remembered rival is kept. Forgets it if it is dead.
  DETOPS_DEVICE bool poll() {
    const State state = waiting_for == kNobody ? kDead : states[waiting_for];
    if (state == kDead) waiting_for = kNobody;
    return state == kKept;
  }
};

// The search that offers every earlier box, best first.
struct AllPairs {
  template <class Rule>
  DETOPS_DEVICE bool finds_winner(Contest<Rule>& contest, int) const {
    return contest.loses_to_any(contest.earlier, [](int rank) { return rank; });
  }
};

// Blocks that should fit on a multiprocessor, or 0 to leave that to the compiler, which would fit only one that clips.
template <class Rule>
constexpr int kSweepResident = std::is_same_v<Rule, RotatedOverlap<float>> ? 2 : 0;

template <class Rule, class Search>
__global__ __launch_bounds__(kTile* kWarp, kSweepResident<Rule>) void sweep(NmsProblem p, Rule rule,
                                                                            Ranked<Rule> ranked, Search search) {
  __shared__ unsigned long long progress;
  __shared__ unsigned rivals_in_tile[kTile];
  __shared__ bool alive[kTile];

  const int image = blockIdx.x % p.images, start = image * p.count;
  Tally& tally = ranked.tallies[image];
  if (threadIdx.x == 0) progress = atomicAdd(&tally.progress, 1ull);
  __syncthreads();
  const int first = int(unsigned(progress)) * kTile, rank = first + warp();
  const int kept_before = int(progress >> 32);  // all in earlier tiles, as they were counted before this ticket
  volatile State* states = ranked.states + start;

  bool lives = rank < p.count && kept_before < p.limit && ranked.indices[start + rank] >= 0;
  unsigned rivals = 0;
  if (lives) {
    const uint64_t* groups = ranked.groups ? ranked.groups + start : nullptr;
    Contest<Rule> contest{
        rule,  {rule, ranked.boxes[start + rank]}, groups ? groups[rank] : 0, first, ranked.boxes + start, groups,
        states};
    if (!rule.inert(contest.probe.box)) {
      rivals = ballot(lane() < warp() && contest.is_rival(first + lane()));
      // Where few boxes survive, the short list of those that have is the likeliest place to find the winner.
      const bool crowded = kept_before <= kLeaders && kept_before < lesser(first / 4, p.count / 16);
      const volatile int* leaders = tally.leaders;
      const auto leader = [&](int at) { return int(lesser(unsigned(leaders[at] - 1), unsigned(kNobody))); };
      lives = !contest.loses_to_any(crowded ? kept_before : 0, leader) && !contest.loses(search, image);
    }
  }
  if (lane() == 0) {
    if (rank < p.count && !(lives && rivals)) states[rank] = lives ? kKept : kDead;
    rivals_in_tile[warp()] = rivals;
    alive[warp()] = lives;
  }
  __syncthreads();
  if (warp() > 0) return;

  unsigned kept = 0;
  DETOPS_UNROLL
  for (int i = 0; i < kTile; ++i) kept |= unsigned(alive[i] && !(rivals_in_tile[i] & kept)) << i;
  const bool mine = kept >> lane() & 1;
  if (lane() < kTile && alive[lane()] && rivals_in_tile[lane()]) states[first + lane()] = mine ? kKept : kDead;
  if (!kept) return;

  int listed = 0;
  if (lane() == 0) {
    atomicAdd(&ranked.kept_in_chunk[image * ceil_div(p.count, kChunk) + first / kChunk], __popc(kept));
    listed = int(atomicAdd(&tally.progress, static_cast<unsigned long long>(__popc(kept)) << 32) >> 32);
  }
  listed = shuffle(listed, 0) + __popc(kept & ((1u << lane()) - 1));
  if (mine && listed < kLeaders) static_cast<volatile int*>(tally.leaders)[listed] = first + lane() + 1;
}

// Writes the indices of the kept boxes in rank order, their number and the padding.
static __global__ __launch_bounds__(kChunk) void compact(NmsProblem p, const State* states, const int* indices,
                                                         const int* kept_in_chunk) {
  __shared__ int in_earlier_chunks[kWarp], in_warp[kWarp];
  const int chunks = ceil_div(p.count, kChunk), image = blockIdx.x / chunks, chunk = blockIdx.x % chunks;
  const int rank = chunk * kChunk + threadIdx.x;
  const auto sum = [](int value) { return warp_reduce(value, Sum()); };

  const bool kept = rank < p.count && states[image * p.count + rank] == kKept;
  const int index = rank < p.count ? indices[image * p.count + rank] : 0;
  int earlier = 0;
  for (int i = threadIdx.x; i < chunk; i += kChunk) earlier += kept_in_chunk[image * chunks + i];
  earlier = sum(earlier);
  const unsigned votes = ballot(kept);
  if (lane() == 0) in_earlier_chunks[warp()] = earlier, in_warp[warp()] = __popc(votes);
  __syncthreads();

  const int at =
      sum(in_earlier_chunks[lane()] + (lane() < warp() ? in_warp[lane()] : 0)) + __popc(votes & ((1u << lane()) - 1));
  if (kept && at < p.limit) p.emit(image, at, index);
  if (chunk < chunks - 1) return;
  const int total = lesser(sum(in_earlier_chunks[lane()] + in_warp[lane()]), p.limit);
  if (threadIdx.x == 0) p.kept[image] = total;
  for (int64_t i = total + threadIdx.x; p.padded && i < p.width; i += kChunk) p.emit(image, i, -1);
}

template <class Rule, class Search>
void sweep_and_compact(const NmsProblem& p, const Ranked<Rule>& ranked, const Search& search, void* stream) {
  launch(sweep<Rule, Search>, {int64_t(p.images) * ceil_div(p.count, kTile), kTile * kWarp, stream}, p, Rule(p), ranked,
         search);
  launch(compact, {int64_t(p.images) * ceil_div(p.count, kChunk), kChunk, stream}, p, ranked.states, ranked.indices,
         ranked.kept_in_chunk);
}

}  // namespace detops
