// Sorting indices by 64-bit keys.
#pragma once

#include <stdint.h>

#include <algorithm>
#include <array>
#include <vector>

namespace detops {

struct Keyed {
  uint64_t key;
  int index;
};

// Stable. A radix sort that skips the bytes in which all keys agree.
inline void sort_by_key(std::vector<Keyed>& items) {
  if (items.size() < 128) {
    return std::sort(items.begin(), items.end(),
                     [](Keyed a, Keyed b) { return a.key != b.key ? a.key < b.key : a.index < b.index; });
  }
  uint64_t differing = 0;
  for (const Keyed& item : items) differing |= item.key ^ items[0].key;
  std::vector<Keyed> sorted(items.size());
  while (differing) {
    const int shift = __builtin_ctzll(differing);
    differing &= ~(uint64_t(255) << shift);
    std::array<int, 257> next{};
    for (const Keyed& item : items) ++next[(item.key >> shift & 255) + 1];
    for (int digit = 1; digit < 256; ++digit) next[digit] += next[digit - 1];
    for (const Keyed& item : items) sorted[next[item.key >> shift & 255]++] = item;
    items.swap(sorted);
  }
}

}  // namespace detops
