// box_iou_rotated on the GPU. A block takes a tile of the matrix. It settles the pairs that are not near and lists the
// others, so that all threads of a warp have a pair to clip.
#include "box_iou_rotated/problem.h"
#include "core/gpu/toolbox.cuh"

namespace detops {
namespace {

constexpr int kThreads = 256, kSide = kThreads / 2;  // a thread reads one box of either side
constexpr int kPairs = 4096;                         // of a tile, at most

struct Tiles {
  int rows, columns;  // of each
  int across;
  Divider by_columns;

  explicit Tiles(const IouProblem& p)
      : rows(lesser(kPairs / lesser(p.columns, kSide), kSide)),
        columns(lesser(p.columns, kSide)),
        across(ceil_div(p.columns, columns)),
        by_columns(columns) {}
};

template <class R>
__global__ __launch_bounds__(kThreads) void compare_tiles(IouProblem p, Tiles tiles) {
  __shared__ RotatedBox<R> boxes[2][kSide];
  __shared__ uint16_t near_pairs[kPairs];
  __shared__ int listed;
  const int first_row = blockIdx.x / tiles.across * tiles.rows;
  const int first_column = blockIdx.x % tiles.across * tiles.columns;
  const int rows = lesser(tiles.rows, p.rows - first_row), columns = lesser(tiles.columns, p.columns - first_column);
  const int own = threadIdx.x % kSide;
  if (threadIdx.x < kSide && own < rows) boxes[0][own] = p.box<R>(p.a, first_row + own);
  if (threadIdx.x >= kSide && own < columns) boxes[1][own] = p.box<R>(p.b, first_column + own);
  if (threadIdx.x == 0) listed = 0;
  __syncthreads();

  R* ratios = static_cast<R*>(p.ratios) + int64_t(first_row) * p.columns + first_column;
  for (int first = 0; first < rows * tiles.columns; first += kThreads) {
    const int pair = first + threadIdx.x;
    const auto [row, column] = tiles.by_columns(pair);
    bool near = false;
    if (row < rows && column < columns) {
      near = are_near(boxes[0][row], boxes[1][column]);
      ratios[int64_t(row) * p.columns + column] = overlap_ratio(boxes[0][row], boxes[1][column], R(0));
    }
    const int place = append(&listed, near);
    if (near) near_pairs[place] = uint16_t(pair);
  }
  __syncthreads();

  for (int i = threadIdx.x; i < listed; i += kThreads) {
    const auto [row, column] = tiles.by_columns(near_pairs[i]);
    const RotatedBox<R> a = boxes[0][row], b = boxes[1][column];
    const R shared = shared_area(a, b);
    if (shared > 0) ratios[int64_t(row) * p.columns + column] = overlap_ratio(a, b, shared, p.over_first);
  }
}

template <class R>
__global__ __launch_bounds__(kThreads) void compare_aligned(IouProblem p) {
  const int index = blockIdx.x * kThreads + threadIdx.x;
  if (index < p.rows) p.write_aligned<R>(index);
}

void launch_pairs(const IouProblem& p, const Resources& resources) {
  if (p.aligned) {
    return launch(p.wide ? compare_aligned<double> : compare_aligned<float>,
                  {ceil_div(p.rows, kThreads), kThreads, resources.stream}, p);
  }
  const Tiles tiles(p);
  launch(p.wide ? compare_tiles<double> : compare_tiles<float>,
         {int64_t(ceil_div(p.rows, tiles.rows)) * tiles.across, kThreads, resources.stream}, p, tiles);
}

}  // namespace

const Variants<IouProblem>& iou_variants() {
  static const Variants<IouProblem> variants = {{"pairs", accepts_all, always<1>, no_workspace, launch_pairs}};
  return variants;
}

}  // namespace detops
