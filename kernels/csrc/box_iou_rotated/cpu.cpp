// box_iou_rotated on the CPU. A task takes a tile of the matrix. It tests 16 pairs at a time for whether they are near,
// and clips only those that are.
#include "box_iou_rotated/problem.h"
#include "core/cpu/lanes.h"

namespace detops {
namespace {

constexpr int kTileRows = 256, kTileColumns = 32 * kLanes;

template <class R>
void write_tile(const IouProblem& p, int first_row, int first_column) {
  const int columns = lesser(kTileColumns, p.columns - first_column), groups = ceil_div(columns, kLanes);
  Lanes<RotatedBox<R>> boxes[kTileColumns / kLanes];
  for (int i = 0; i < groups * kLanes; ++i) {
    boxes[i / kLanes].set(i % kLanes, i < columns ? p.box<R>(p.b, first_column + i) : RotatedBox<R>{});
  }
  for (int row = first_row; row < lesser(first_row + kTileRows, p.rows); ++row) {
    const RotatedBox<R> a = p.box<R>(p.a, row);
    R ratios[kTileColumns];
    for (int group = 0; group < groups; ++group) {
      const auto& lanes = boxes[group];
      R* own = ratios + group * kLanes;
      for (int i = 0; i < kLanes; ++i) own[i] = overlap_ratio(a, lanes.get(i), R(0));
      for (unsigned near = lanes_where([&](int i) { return are_near(a, lanes.get(i)); }); near; near &= near - 1) {
        const int i = __builtin_ctz(near);
        own[i] = overlap_ratio(a, lanes.get(i), shared_area(a, lanes.get(i)), p.over_first);
      }
    }
    memcpy(static_cast<R*>(p.ratios) + int64_t(row) * p.columns + first_column, ratios, columns * sizeof(R));
  }
}

template <class R>
void run(const IouProblem& p) {
  if (p.aligned) {
    return parallel(p.rows, 16, [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) p.write_aligned<R>(int(index));
    });
  }
  const int64_t across = ceil_div(p.columns, kTileColumns);
  const int64_t pairs = lesser(p.rows, kTileRows) * lesser(p.columns, kTileColumns);
  parallel(ceil_div(p.rows, kTileRows) * across, pairs, [&](int64_t begin, int64_t end) {
    for (int64_t tile = begin; tile < end; ++tile) {
      vectorized([&] { write_tile<R>(p, int(tile / across) * kTileRows, int(tile % across) * kTileColumns); });
    }
  });
}

void launch(const IouProblem& p, const Resources&) { p.wide ? run<double>(p) : run<float>(p); }

}  // namespace

const Variants<IouProblem>& iou_variants() {
  static const Variants<IouProblem> variants = {{"pairs", accepts_all, always<1>, no_workspace, launch}};
  return variants;
}

}  // namespace detops
