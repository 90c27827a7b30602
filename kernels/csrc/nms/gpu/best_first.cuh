// Greedy NMS that wants few boxes out of many, as a detector's last stage does.
//
// One launch lists the boxes that take part, in any order. Then a block takes an image, in rounds. It picks the best
// 512 boxes of the list that no kept box suppresses, in one pass, and runs greedy NMS on those. A round keeps at least
// one box, and the first round usually fills the result.
//
// Invariant: a key and an index order the boxes totally, so the list's order cannot change a result.
#pragma once

#include "core/gpu/toolbox.cuh"
#include "nms/overlap.h"

namespace detops {

constexpr int kBatch = 512;  // boxes in a round, and threads in a block
constexpr int kListThreads = 256;

struct alignas(16) Entry {
  uint64_t key;
  int index;

  DETOPS_INLINE static Entry none() { return {~uint64_t(0), INT32_MAX}; }  // it follows every box
  DETOPS_INLINE bool exists() const { return index != INT32_MAX; }
  DETOPS_INLINE bool precedes(const Entry& other) const {
    return key < other.key || (key == other.key && index < other.index);
  }
};

static __global__ __launch_bounds__(kListThreads) void list_entries(NmsProblem p, Entry* entries, int* lengths) {
  const int blocks = ceil_div(p.count, kListThreads), image = blockIdx.x / blocks;
  const int index = blockIdx.x % blocks * kListThreads + threadIdx.x;
  const bool listed = index < p.count && takes_part(p, image, index);
  const int place = append(lengths + image, listed);
  if (listed) entries[int64_t(image) * p.count + place] = {rank_key(p, image, index), index};
}

// The best entries of all that the block offers. The whole block calls each method together.
class Shortlist {
 public:
  struct Shared {
    Entry entries[2 * kBatch];
    int length;
  };

  Entry cutoff = Entry::none();  // an entry that does not precede this one would not stay

  DETOPS_DEVICE explicit Shortlist(Shared& shared) : shared_(shared) {
    if (threadIdx.x == 0) shared_.length = 0;
    __syncthreads();
  }

  DETOPS_DEVICE void offer(const Entry& entry, bool wanted) {
    const int place = append(&shared_.length, wanted);
    if (wanted) shared_.entries[place] = entry;
    const int added = __syncthreads_count(wanted);
    length_ += added, sorted_ &= !added;
    if (length_ > kBatch) cut();
  }

  // Gives each thread the entry of its rank.
  DETOPS_DEVICE Entry finish() {
    if (!sorted_) cut();
    return shared_.entries[threadIdx.x];
  }

 private:
  // A bitonic sort, after which the first kBatch stay.
  DETOPS_DEVICE void cut() {
    Entry* entries = shared_.entries;
    const int own = threadIdx.x, size = length_ > kBatch ? 2 * kBatch : kBatch;
    if (length_ + own < size) entries[length_ + own] = Entry::none();
    length_ = lesser(length_, kBatch);
    if (own == 0) shared_.length = length_;
    for (int run = 2; run <= size; run *= 2) {
      for (int distance = run / 2; distance > 0; distance /= 2) {
        __syncthreads();
        const int low = 2 * own - (own & (distance - 1)), high = low + distance;
        if (low >= size) continue;
        const Entry a = entries[low], b = entries[high];
        if (b.precedes(a) == !(low & run)) entries[low] = b, entries[high] = a;
      }
    }
    __syncthreads();
    cutoff = entries[kBatch - 1];
    sorted_ = true;
  }

  Shared& shared_;
  int length_ = 0;
  bool sorted_ = false;
};

template <class Rule>
struct Contender {
  typename Rule::Shape box;
  uint64_t group;

  DETOPS_DEVICE static Contender load(const NmsProblem& p, int image, int index) {
    return {Rule::load(p, image, index), group_of(p, image, index)};
  }
  DETOPS_DEVICE bool loses_to(const Rule& rule, const Contender& better) const {
    return group == better.group && rule.suppresses(better.box, box);
  }
};

// The first thread of the block that votes, or kBatch. Calls in a row must use two `votes` in turn.
DETOPS_DEVICE int first_voter(bool vote, unsigned (&votes)[kBatch / kWarp]) {
  const unsigned in_warp = ballot(vote);
  if (lane() == 0) votes[warp()] = in_warp;
  __syncthreads();
  const unsigned warps = ballot(lane() < kBatch / kWarp && votes[lane()]);
  return warps ? (__ffs(warps) - 1) * kWarp + __ffs(votes[__ffs(warps) - 1]) - 1 : kBatch;
}

template <class Rule>
__global__ __launch_bounds__(kBatch) void keep_best_first(NmsProblem p, Rule rule, Entry* all_entries,
                                                          const int* lengths, Contender<Rule>* all_kept) {
  __shared__ union {
    Shortlist::Shared shortlist;
    Contender<Rule> batch[kBatch];
  } shared;
  __shared__ unsigned votes[2][kBatch / kWarp];
  const int image = blockIdx.x, length = lengths[image], own = threadIdx.x;
  Entry* entries = all_entries + int64_t(image) * p.count;
  Contender<Rule>* kept = all_kept + int64_t(image) * p.limit;
  const auto entry_at = [&](int place) { return place < length ? entries[place] : Entry::none(); };

  int count = 0;
  Entry settled{0, -1};  // the last of the round before
  while (count < p.limit && settled.exists()) {
    Shortlist shortlist(shared.shortlist);
    Entry next = entry_at(own);
    for (int first = 0; first < length; first += kBatch) {
      const Entry entry = next;
      next = entry_at(first + kBatch + own);
      bool wanted = settled.precedes(entry) && entry.precedes(shortlist.cutoff);
      if (wanted && count > 0) {
        const auto contender = Contender<Rule>::load(p, image, entry.index);
        for (int i = 0; wanted && i < count; ++i) wanted = !contender.loses_to(rule, kept[i]);
        if (!wanted) entries[first + own] = Entry::none();
      }
      shortlist.offer(entry, wanted);
    }
    const Entry entry = shortlist.finish();
    settled = shortlist.cutoff;
    __syncthreads();

    bool alive = entry.exists();
    const auto contender = Contender<Rule>::load(p, image, alive ? entry.index : 0);
    shared.batch[own] = contender;
    int place = -1;
    for (int best; count < p.limit && (best = first_voter(alive, votes[count % 2])) < kBatch; ++count) {
      if (own == best) place = count;
      alive = alive && own != best && !contender.loses_to(rule, shared.batch[best]);
    }
    if (place >= 0) kept[place] = contender, p.emit(image, place, entry.index);
    __syncthreads();
  }
  if (own == 0) p.kept[image] = count;
  for (int64_t place = count + own; p.padded && place < p.width; place += kBatch) p.emit(image, place, -1);
}

template <class Rule>
struct BestFirst {
  Entry* entries;
  int* lengths;
  Contender<Rule>* kept;

  BestFirst(const NmsProblem& p, Arena& arena, Rule)
      : entries(arena.take<Entry>(int64_t(p.images) * p.count)),
        lengths(arena.take<int>(p.images)),
        kept(arena.take<Contender<Rule>>(int64_t(p.images) * p.limit)) {}

  void run(const NmsProblem& p, void* stream) const {
    clear(lengths, p.images * sizeof *lengths, stream);
    launch(list_entries, {int64_t(p.images) * ceil_div(p.count, kListThreads), kListThreads, stream}, p, entries,
           lengths);
    launch(keep_best_first<Rule>, {p.images, kBatch, stream}, p, Rule(p), entries, lengths, kept);
  }
};

}  // namespace detops
