// A stable sort of several lists of 64-bit keys at once, in two to four launches for any practical length.
//
// No element moves step by step: each counts the elements that precede it, and goes straight to that position.
// First within runs of 256, by comparing with all of them; then among up to 32 sorted runs, by a binary search in each.
#pragma once

#include "gpu/toolbox.cuh"

namespace detops {

constexpr int kRun = 256;
constexpr int kMaxFanIn = 32;
constexpr int kMergeTeams = 8;

// How many of keys[begin, end) precede `key`, which stands at `own`.
DETOPS_DEVICE int count_preceding(const uint64_t* keys, int begin, int end, uint64_t key, int own) {
  int count = 0;
  // A team's own positions are 32 in a row, so only one stretch needs a tie-break for each thread.
  const int team_first = clamp(own - lane(), begin, end), team_end = clamp(own - lane() + kTeam, begin, end);
#pragma unroll 8
  for (int i = begin; i < team_first; ++i) count += keys[i] <= key;
#pragma unroll 4
  for (int i = team_first; i < team_end; ++i) count += i < own ? keys[i] <= key : keys[i] < key;
#pragma unroll 8
  for (int i = team_end; i < end; ++i) count += keys[i] < key;
  return count;
}

// Lists of `count` elements, end to end.
struct Lists {
  uint64_t* keys;
  int* indices;  // where each element stood at first
};

template <class KeyOf>
__global__ __launch_bounds__(kRun) void sort_runs(KeyOf key_of, int count, Lists out) {
  __shared__ uint64_t keys[kRun];
  const int runs = ceil_div(count, kRun), list = blockIdx.x / runs, first = blockIdx.x % runs * kRun;
  const int length = lesser(kRun, count - first), own = threadIdx.x;
  if (own < length) keys[own] = key_of(list, first + own);
  __syncthreads();
  if (own >= length) return;
  const int64_t at = int64_t(list) * count + first + count_preceding(keys, 0, length, keys[own], own);
  out.keys[at] = keys[own];
  out.indices[at] = first + own;
}

// A block moves 32 neighbours, whose searches follow nearly the same path. Its teams share out the runs.
static __global__ __launch_bounds__(kMergeTeams* kTeam) void merge_runs(Lists in, int count, int run, int fan_in,
                                                                        Lists out, int* positions) {
  __shared__ int preceding[kMergeTeams][kTeam];
  const int blocks = ceil_div(count, kTeam), own = lesser(int(blockIdx.x % blocks) * kTeam + lane(), count - 1);
  const int64_t start = int64_t(blockIdx.x / blocks) * count;
  const uint64_t* keys = in.keys + start;
  const uint64_t key = keys[own];
  const int own_run = own / run, first_run = own_run - own_run % fan_in;

  int found = team() == 0 ? first_run * run + own % run : 0;
  for (int r = first_run + team(); r < lesser(first_run + fan_in, ceil_div(count, run)); r += kMergeTeams) {
    if (r == own_run) continue;
    const uint64_t* other = keys + r * run;
    int low = 0;
    for (int high = lesser(run, count - r * run); low < high;) {
      const int middle = (low + high) / 2;
      if (r < own_run ? other[middle] <= key : other[middle] < key) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    found += low;
  }
  preceding[team()][lane()] = found;
  __syncthreads();
  if (team() > 0 || int(blockIdx.x % blocks) * kTeam + lane() >= count) return;

  for (int t = 1; t < kMergeTeams; ++t) found += preceding[t][lane()];
  const int index = in.indices[start + own];
  out.indices[start + found] = index;
  if (positions) {
    positions[start + index] = found;
  } else {
    out.keys[start + found] = key;
  }
}

struct Sorted {
  const int* indices;    // of the element at each position
  const int* positions;  // of the element with each index
};

class Sorter {
 public:
  Sorter(int64_t lists, int count, Arena& arena) : lists_(lists), count_(count) {
    for (Lists& buffer : buffers_) buffer = {arena.take<uint64_t>(lists * count), arena.take<int>(lists * count)};
  }

  // key_of(list, index) runs on the device, once for each element.
  template <class KeyOf>
  Sorted sort(const KeyOf& key_of, void* stream) const {
    const int runs = ceil_div(count_, kRun);
    launch(sort_runs<KeyOf>, {lists_ * runs, kRun, stream}, key_of, count_, buffers_[0]);

    int passes = 1, fan_in = 1;
    while (power(kMaxFanIn, passes) < runs) ++passes;
    while (power(fan_in, passes) < runs) ++fan_in;
    const Lists& last = buffers_[passes % 2];
    int* positions = reinterpret_cast<int*>(last.keys);  // the last pass has no use for keys
    for (int pass = 0; pass < passes; ++pass) {
      launch(merge_runs, {lists_ * ceil_div(count_, kTeam), kMergeTeams * kTeam, stream}, buffers_[pass % 2], count_,
             int(kRun * power(fan_in, pass)), fan_in, buffers_[1 - pass % 2], pass == passes - 1 ? positions : nullptr);
    }
    return {last.indices, positions};
  }

 private:
  static int64_t power(int base, int exponent) { return exponent ? base * power(base, exponent - 1) : 1; }

  int64_t lists_;
  int count_;
  Lists buffers_[2];
};

}  // namespace detops
