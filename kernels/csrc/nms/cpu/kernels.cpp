// NMS on the CPU. Boxes are visited best first, and each is tested against the boxes kept so far, 16 at a time.
//
// "scan" holds the kept boxes in a list. "tree" does too until the list is long. It then gives every box a leaf by its
// place_key, and grows the bounds of that leaf and its ancestors when the box is kept, so a candidate meets only
// the kept boxes that are near it and like it.
#include <algorithm>
#include <optional>
#include <vector>

#include "core/cpu/lanes.h"
#include "nms/cpu/sort.h"
#include "nms/rotated_overlap.h"

namespace detops {
namespace {

template <class Rule>
struct Candidate {
  Rule rule;
  typename Rule::Probe probe;
  uint64_t group;
  int tag, index;

  Candidate(const NmsProblem& p, const Rule& rule, int image, int index)
      : rule(rule),
        probe(rule, Rule::load(p, image, index)),
        group(group_of(p, image, index)),
        tag(group_tag(group)),
        index(index) {}
};

// Up to 16 kept boxes.
template <class Rule>
struct Leaf {
  Lanes<typename Rule::Shape> boxes;
  int tags[kLanes];
  uint64_t groups[kLanes];
  int count;

  void add(const Candidate<Rule>& c) {
    boxes.set(count, c.probe.box);
    tags[count] = c.tag;
    groups[count++] = c.group;
  }

  bool suppresses(const Candidate<Rule>& c) const {
    unsigned near = lanes_where([&](int i) { return (tags[i] == c.tag) & c.probe.may_lose_to(c.rule, boxes.get(i)); });
    for (near &= (1u << count) - 1; near; near &= near - 1) {
      const int i = __builtin_ctz(near);
      if (groups[i] == c.group && c.rule.suppresses(boxes.get(i), c.probe.box)) return true;
    }
    return false;
  }
};

// Lists of kept boxes. Groups are spread over them by tag, so a candidate need not read past the other groups' boxes.
template <class Rule>
class KeptLists {
 public:
  explicit KeptLists(const NmsProblem& p) : lists_(p.grouped() ? 128 : 1) {}

  int longest() const { return longest_; }

  void add(const Candidate<Rule>& c) {
    auto& leaves = lists_[list_of(c)];
    if (leaves.empty() || leaves.back().count == kLanes) leaves.emplace_back();
    leaves.back().add(c);
    longest_ = std::max(longest_, int(leaves.size() - 1) * kLanes + leaves.back().count);
  }

  bool suppresses(const Candidate<Rule>& c) const {
    for (const auto& leaf : lists_[list_of(c)]) {
      if (leaf.suppresses(c)) return true;
    }
    return false;
  }

 private:
  size_t list_of(const Candidate<Rule>& c) const { return c.tag * lists_.size() >> kTagBits; }

  std::vector<std::vector<Leaf<Rule>>> lists_;
  int longest_ = 0;
};

// The bounds of the kept boxes under each of 16 children.
template <class Rule>
struct Branch {
  using Outline = typename Rule::Outline;

  Lanes<Outline> least, most;
  int least_tag[kLanes], most_tag[kLanes];
  unsigned occupied;

  void grow(int child, const Candidate<Rule>& c) {
    const bool first = !(occupied >> child & 1);
    const auto widen = [&](auto& low, auto& high, auto value) {
      low[child] = first ? value : lesser(low[child], value);
      high[child] = first ? value : greater(high[child], value);
    };
    const Outline outline = Rule::outline(c.probe.box);
    for (int i = 0; i < Outline::kCoordinates; ++i) {
      widen(least.coordinates[i], most.coordinates[i], Outline::coordinate(outline, i));
    }
    widen(least_tag, most_tag, c.tag);
    occupied |= 1u << child;
  }

  unsigned children_near(const Candidate<Rule>& c) const {
    return occupied & lanes_where([&](int i) {
             return (least_tag[i] <= c.tag) & (c.tag <= most_tag[i]) &
                    c.probe.may_lose_within(c.rule, least.get(i), most.get(i));
           });
  }
};

template <class Rule>
class KeptTree {
 public:
  __attribute__((noinline)) KeptTree(const NmsProblem& p, int image, const int64_t* kept, int count)
      : leaf_of_(p.count) {
    const Rule rule(p);
    std::vector<Keyed> places(p.count);
    for (int i = 0; i < p.count; ++i) places[i] = {rule.place(Rule::load(p, image, i), group_of(p, image, i)), i};
    sort_by_key(places);
    for (int i = 0; i < p.count; ++i) leaf_of_[places[i].index] = i / kLanes;
    int nodes = ceil_div(p.count, kLanes);
    leaves_.resize(nodes);
    do levels_.emplace_back(nodes = ceil_div(nodes, kLanes));
    while (nodes > 1);
    for (int i = 0; i < count; ++i) {
      const Candidate<Rule> c(p, rule, image, int(kept[i]));
      if (!rule.inert(c.probe.box)) add(c);
    }
  }

  void add(const Candidate<Rule>& c) {
    int node = leaf_of_[c.index];
    leaves_[node].add(c);
    for (auto& level : levels_) {
      level[node / kLanes].grow(node % kLanes, c);
      node /= kLanes;
    }
  }

  // Depth first, and the candidate's own ancestors first of all: that is where a better twin of it would be.
  bool suppresses(const Candidate<Rule>& c) const {
    const int top = int(levels_.size()) - 1, home = leaf_of_[c.index];
    unsigned unvisited[8];  // for each level, the children still to visit
    int level = top, node = 0;
    unvisited[top] = levels_[top][0].children_near(c);
    while (level <= top) {
      if (!unvisited[level]) {
        ++level, node /= kLanes;
        continue;
      }
      const int own = (home >> 4 * level) % kLanes;
      const int pick = unvisited[level] >> own & 1 ? own : __builtin_ctz(unvisited[level]);
      unvisited[level] ^= 1u << pick;
      if (level > 0) {
        --level, node = node * kLanes + pick;
        unvisited[level] = levels_[level][node].children_near(c);
      } else if (leaves_[node * kLanes + pick].suppresses(c)) {
        return true;
      }
    }
    return false;
  }

 private:
  std::vector<int> leaf_of_;
  std::vector<Leaf<Rule>> leaves_;
  std::vector<std::vector<Branch<Rule>>> levels_;  // from the leaves' parents up to the root
};

std::vector<Keyed> ranking(const NmsProblem& p, int image) {
  std::vector<Keyed> order;
  if (!p.has_score_floor) order.reserve(p.count);
  for (int i = 0; i < p.count; ++i) {
    if (takes_part(p, image, i)) order.push_back({rank_key(p, image, i), i});
  }
  sort_by_key(order);
  return order;
}

// Moves to the tree once a list holds `list_limit` boxes.
template <class Rule>
void suppress(const NmsProblem& p, int image, int list_limit, const Rule rule) {
  const std::vector<Keyed> order = ranking(p, image);
  KeptLists<Rule> list(p);
  std::optional<KeptTree<Rule>> tree;
  int64_t* keep = p.keep + image * p.width;
  int count = 0;
  vectorized([&] {
    for (size_t rank = 0; rank < order.size() && count < p.limit; ++rank) {
      if (list.longest() == list_limit && !tree) tree.emplace(p, image, keep, count);
      const Candidate<Rule> c(p, rule, image, order[rank].index);
      if (!rule.inert(c.probe.box)) {
        if (tree ? tree->suppresses(c) : list.suppresses(c)) continue;
        tree ? tree->add(c) : list.add(c);
      }
      keep[count++] = c.index;
    }
  });
  p.kept[image] = count;
  for (int place = 0; p.classes && place < count; ++place) p.emit(image, place, int(keep[place]));
  for (int64_t place = count; p.padded && place < p.width; ++place) p.emit(image, place, -1);
}

void run(const NmsProblem& p, int list_limit) {
  parallel(p.images, 16 * int64_t(p.count), [&](int64_t begin, int64_t end) {
    for (int64_t image = begin; image < end; ++image) {
      with_rule(p, [&](auto rule) { suppress(p, int(image), list_limit, rule); });
    }
  });
}

void launch_scan(const NmsProblem& p, const Resources&) { run(p, p.count); }

// A box costs about as much to place in the tree as to test against 500 others, so a scene that keeps few needs none.
void launch_tree(const NmsProblem& p, const Resources&) { run(p, std::min(p.count / 8, 768)); }

// The list never holds more than `limit` boxes.
int scan_priority(const NmsProblem& p) { return p.limit <= 1024 ? 2 : 0; }

}  // namespace

const Variants<NmsProblem>& nms_variants() {
  static const Variants<NmsProblem> variants = {
      {"scan", accepts_all, scan_priority, no_workspace, launch_scan},
      {"tree", accepts_all, always<1>, no_workspace, launch_tree},
  };
  return variants;
}

}  // namespace detops
