// soft_nms on the CPU, a group at a time. Each pick is tested against the remaining boxes, 16 at a time.
#include "core/cpu/lanes.h"
#include "nms/cpu/sort.h"
#include "soft_nms/problem.h"

namespace detops {
namespace {

// Up to 16 boxes of one group, by ascending index.
template <class Rule, class R = typename Rule::Shape::Number>
struct Batch {
  Lanes<typename Rule::Shape> boxes;
  R scores[kLanes];
  int indices[kLanes];
  unsigned remaining;
  int best;
  uint64_t best_key;

  void find_best() {
    best_key = kNeverPicked;
    for (unsigned left = remaining; left; left &= left - 1) {
      const int i = __builtin_ctz(left);
      if (pick_key(scores[i]) < best_key) best = i, best_key = pick_key(scores[i]);
    }
  }

  void lower(const SoftNmsProblem& p, const Rule& rule, const typename Rule::Probe& picked) {
    const unsigned near = remaining & lanes_where([&](int i) { return picked.may_lose_to(rule, boxes.get(i)); });
    for (unsigned left = near; left; left &= left - 1) {
      const int i = __builtin_ctz(left);
      scores[i] = p.lowered(rule, picked.box, boxes.get(i), scores[i]);
      if (p.drops(scores[i])) remaining ^= 1u << i;
    }
    if (near >> best & 1) find_best();
  }
};

// Gives each picked box its key and its final score.
template <class Rule, class R>
void settle(const SoftNmsProblem& p, const Rule rule, const Keyed* members, int count, Keyed* order, R* scores) {
  std::vector<Batch<Rule>> batches(ceil_div(count, kLanes));
  for (int i = 0; i < count; ++i) {
    Batch<Rule>& batch = batches[i / kLanes];
    const int lane = i % kLanes, index = members[i].index;
    batch.boxes.set(lane, Rule::load(p, 0, index));
    batch.scores[lane] = scores[index], batch.indices[lane] = index, batch.remaining |= 1u << lane;
  }
  for (Batch<Rule>& batch : batches) batch.find_best();
  const auto by_key = [](const Batch<Rule>& a, const Batch<Rule>& b) { return a.best_key < b.best_key; };
  vectorized([&] {
    for (auto* first = &*std::min_element(batches.begin(), batches.end(), by_key); first->remaining;) {
      const int index = first->indices[first->best];
      const typename Rule::Probe picked(rule, first->boxes.get(first->best));
      order[index].key = first->best_key, scores[index] = first->scores[first->best];
      first->remaining ^= 1u << first->best;
      first->find_best();
      first = batches.data();
      for (Batch<Rule>& batch : batches) {
        if (batch.remaining) batch.lower(p, rule, picked);
        if (by_key(batch, *first)) first = &batch;
      }
    }
  });
}

template <class Rule>
void run(const SoftNmsProblem& p, const Rule& rule) {
  using R = typename Rule::Shape::Number;
  std::vector<R> scores(p.count);
  std::vector<Keyed> members, order(p.count);
  for (int i = 0; i < p.count; ++i) {
    scores[i] = p.scores.at<R>(0, i), order[i] = {kNeverPicked, i};
    if (!p.drops(scores[i])) members.push_back({group_of(p, 0, i), i});
  }
  sort_by_key(members);
  for (size_t begin = 0, end = 0; begin < members.size(); begin = end) {
    while (end < members.size() && members[end].key == members[begin].key) ++end;
    settle(p, rule, &members[begin], int(end - begin), order.data(), scores.data());
  }
  sort_by_key(order);
  int kept = 0;
  for (; kept < p.count && order[kept].key != kNeverPicked; ++kept) {
    p.keep[kept] = order[kept].index;
    static_cast<R*>(p.kept_scores)[kept] = scores[order[kept].index];
  }
  *p.kept = kept;
}

void launch(const SoftNmsProblem& p, const Resources&) {
  with_upright_rule(p, p.dtype, [&](auto rule) { run(p, rule); });
}

}  // namespace

const Variants<SoftNmsProblem>& soft_nms_variants() {
  static const Variants<SoftNmsProblem> variants = {{"pairs", accepts_all, always<1>, no_workspace, launch}};
  return variants;
}

}  // namespace detops
