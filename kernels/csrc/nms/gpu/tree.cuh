// The search for many boxes: a tree with 32 children a node, so that a warp tests one node's children in one step.
//
// Boxes lie in the leaves in place_key order. A node bounds each coordinate of the boxes under it from both sides,
// which bounds their overlap with a query (Probe::may_lose_within), and knows their best rank and their groups' tags.
// So a warp enters only the nodes that could hold an earlier box, of its group, that overlaps its own well enough.
#pragma once

#include "nms/gpu/sort.cuh"
#include "nms/gpu/sweep.cuh"

namespace detops {

constexpr int kLevels = 3;  // the top level is a plain list: one node for every 32,768 boxes
constexpr int kPile = 8;    // so many near children suggest a pile of boxes
constexpr int kPlantThreads = 256;

template <class Rule>
struct alignas(16) Node {
  using Outline = typename Rule::Outline;

  Outline least, most;
  int best_rank, least_tag, most_tag;

  DETOPS_DEVICE static Node empty() {
    Node node{{}, {}, kNobody, kNobody, 0};
    DETOPS_UNROLL
    for (int i = 0; i < Outline::kCoordinates; ++i) {
      Outline::coordinate(node.least, i) = INFINITY;
      Outline::coordinate(node.most, i) = -INFINITY;
    }
    return node;
  }

  // The parent of the warp's 32 nodes.
  DETOPS_DEVICE Node merged() const {
    const auto low = [](auto value) { return warp_reduce(value, Lesser()); };
    const auto high = [](auto value) { return warp_reduce(value, Greater()); };
    Node parent{{}, {}, low(best_rank), low(least_tag), high(most_tag)};
    DETOPS_UNROLL
    for (int i = 0; i < Outline::kCoordinates; ++i) {
      Outline::coordinate(parent.least, i) = low(Outline::coordinate(least, i));
      Outline::coordinate(parent.most, i) = high(Outline::coordinate(most, i));
    }
    return parent;
  }
};

// The children of a node that are still to be visited.
struct Children {
  unsigned mask;
  unsigned favourite;  // a bit of the mask, or zero

  DETOPS_DEVICE explicit operator bool() const { return mask; }
  DETOPS_DEVICE int pop() {
    const int child = __ffs(favourite ? favourite : mask) - 1;
    mask &= ~(1u << child);
    favourite = 0;
    return child;
  }
};

template <class Rule>
struct Tree {
  typename Rule::Shape* boxes;  // 32 for each leaf
  int* ranks;                   // likewise; kNobody for an empty place, or a box that can suppress nothing
  Node<Rule>* nodes[kLevels];
  int width[kLevels];  // nodes on each level of one image, leaves first

  Tree(const NmsProblem& p, Arena& arena) {
    for (int level = 0; level < kLevels; ++level) {
      width[level] = ceil_div(level ? width[level - 1] : p.count, kWarp);
      nodes[level] = arena.take<Node<Rule>>(int64_t(p.images) * width[level]);
    }
    boxes = arena.take<typename Rule::Shape>(int64_t(p.images) * width[0] * kWarp);
    ranks = arena.take<int>(int64_t(p.images) * width[0] * kWarp);
  }

  // Which of the 32 nodes from 32 * parent on may hold a rival.
  template <int kLevel>
  DETOPS_DEVICE Children children_near(const Contest<Rule>& contest, int image, int parent) const {
    const int at = parent * kWarp + lane(), tag = group_tag(contest.group);
    const Node<Rule> node = nodes[kLevel][image * width[kLevel] + lesser(at, width[kLevel] - 1)];
    const bool near = (at < width[kLevel]) & (node.best_rank < contest.earlier) & (node.least_tag <= tag) &
                      (tag <= node.most_tag) & contest.probe.may_lose_within(contest.rule, node.least, node.most);
    const unsigned mask = ballot(near);
    if (__popc(mask) < kPile) return {mask, 0};
    // In a pile of boxes the best one is the likeliest winner, so go there first.
    return {mask, ballot(node.best_rank == warp_reduce(near ? node.best_rank : kNobody, Lesser())) & mask};
  }

  DETOPS_DEVICE bool finds_winner(Contest<Rule>& contest, int image) const {
    for (int root = 0; root * kWarp < width[2]; ++root) {
      for (Children tops = children_near<2>(contest, image, root); tops;) {
        const int top = root * kWarp + tops.pop();
        for (Children branches = children_near<1>(contest, image, top); branches;) {
          const int branch = top * kWarp + branches.pop();
          const int64_t first = (int64_t(image) * width[0] + branch * kWarp) * kWarp + lane();
          for (Children leaves = children_near<0>(contest, image, branch); leaves;) {
            int candidate_ranks[kInFlight];
            typename Rule::Shape candidates[kInFlight] = {};
            DETOPS_UNROLL
            for (int i = 0; i < kInFlight; ++i) {
              candidate_ranks[i] = kNobody;
              if (!leaves) continue;
              const int64_t at = first + leaves.pop() * kWarp;
              candidate_ranks[i] = ranks[at];
              candidates[i] = boxes[at];
            }
            if (contest.loses_to(candidate_ranks, candidates)) return true;
          }
        }
      }
    }
    return false;
  }
};

// Each image has two lists to sort: by rank, then by place.
template <class Rule>
struct RankAndPlace {
  NmsProblem p;

  DETOPS_DEVICE uint64_t operator()(int list, int index) const {
    const int image = list / 2;
    if (list % 2 == 0) return rank_key(p, image, index);
    return Rule(p).place(Rule::load(p, image, index), group_of(p, image, index));
  }
};

// Lays the boxes out in both orders, and bounds each leaf.
template <class Rule>
__global__ __launch_bounds__(kPlantThreads) void plant_leaves(NmsProblem p, Sorted sorted, Ranked<Rule> ranked,
                                                              Tree<Rule> tree) {
  const int blocks = ceil_div(p.count, kPlantThreads), image = blockIdx.x / blocks;
  const int at = blockIdx.x % blocks * kPlantThreads + threadIdx.x;
  if (at / kWarp >= tree.width[0]) return;

  Node<Rule> node = Node<Rule>::empty();
  typename Rule::Shape box{};
  if (at < p.count) {
    const int64_t by_rank = int64_t(2 * image) * p.count, by_place = by_rank + p.count;
    const int index = sorted.indices[by_place + at], tag = group_tag(group_of(p, image, index));
    const int rank = sorted.positions[by_rank + index];
    box = Rule::load(p, image, index);
    ranked.put(p, image, rank, index, box);
    if (!Rule(p).inert(box)) node = {Rule::outline(box), Rule::outline(box), rank, tag, tag};
  }
  const int64_t leaf = int64_t(image) * tree.width[0] + at / kWarp;
  tree.boxes[leaf * kWarp + lane()] = box;
  tree.ranks[leaf * kWarp + lane()] = node.best_rank;
  node = node.merged();
  if (lane() == 0) tree.nodes[0][leaf] = node;
}

// A block bounds 32 branches, one a warp, and then the top node above them.
template <class Rule>
__global__ __launch_bounds__(kWarp* kWarp) void grow_branches(Tree<Rule> tree) {
  __shared__ Node<Rule> branches[kWarp];
  const int image = blockIdx.x / tree.width[2], branch = blockIdx.x % tree.width[2] * kWarp + warp();
  const int leaf = branch * kWarp + lane();
  Node<Rule> node = (leaf < tree.width[0] ? tree.nodes[0][image * tree.width[0] + leaf] : Node<Rule>::empty()).merged();
  if (lane() == 0) branches[warp()] = node;
  if (lane() == 0 && branch < tree.width[1]) tree.nodes[1][image * tree.width[1] + branch] = node;
  __syncthreads();
  if (warp() > 0) return;
  node = branches[lane()].merged();
  if (lane() == 0) tree.nodes[2][blockIdx.x] = node;
}

}  // namespace detops
