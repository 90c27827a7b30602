// How the forward kernels size their blocks. A block takes one region and a slab of its channels.
#pragma once

#include "core/gpu/toolbox.cuh"
#include "pooling/problem.h"

namespace detops {

constexpr int kThreads = 256;  // in a block, at most
constexpr int kLeastSlab = 8;  // channels for a block, when there are too few regions to fill the card

// Halves the slab until there are enough blocks.
inline int fit_slab(const PoolProblem& p, int slab) {
  constexpr int kBlocksToFillACard = 2048;
  while (slab > kLeastSlab && int64_t(p.regions) * ceil_div(p.channels, slab) < kBlocksToFillACard) slab /= 2;
  return slab;
}

// As few rounds as possible, and then as few idle threads.
inline int fit_threads(int items) { return ceil_div(ceil_div(items, ceil_div(items, kThreads)), kWarp) * kWarp; }

// Why a thread cannot load 8 channels of a pixel together, or null.
inline const char* packs_refusal(const PoolProblem& p) {
  if (p.channel_stride != 1) return "the channels are not side by side in memory";
  if (p.channels % 8) return "the channels are not a multiple of 8";
  const int64_t strides = p.image_stride | p.stride[0] | p.stride[1] | p.stride[2];
  if ((reinterpret_cast<intptr_t>(p.map) | strides * element_bytes(p.dtype)) % 16)
    return "a pixel's channels are not aligned to 16 bytes";
  return nullptr;
}

}  // namespace detops
