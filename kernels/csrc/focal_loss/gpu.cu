// focal_loss on the GPU. A warp takes a row.
#include "core/gpu/toolbox.cuh"
#include "focal_loss/problem.h"

namespace detops {
namespace {

constexpr int kThreads = 256, kRowsPerBlock = kThreads / kWarp;
static_assert(kWarp == kPartialSums);

DETOPS_DEVICE int64_t own_row() { return int64_t(blockIdx.x) * kRowsPerBlock + warp(); }

template <class T>
__global__ __launch_bounds__(kThreads) void sum_rows(FocalProblem p) {
  if (own_row() >= p.rows) return;
  const FocalRow<T> row(p, own_row());
  Real<T> sum = 0;
  for (int column = lane(); column < p.columns; column += kWarp) sum += row[column].loss();
  sum = warp_reduce(sum, Sum());
  if (lane() == 0) static_cast<Real<T>*>(p.result)[own_row()] = row.is_ignored() ? 0 : sum;
}

template <class T>
__global__ __launch_bounds__(kThreads) void write_gradients(FocalProblem p) {
  if (own_row() >= p.rows) return;
  const FocalRow<T> row(p, own_row());
  const Real<T> grad = p.grad.at<Real<T>>(0, own_row());
  T* gradient = static_cast<T*>(p.result) + own_row() * p.columns;
  for (int column = lane(); column < p.columns; column += kWarp) gradient[column] = row.gradient(column, grad);
}

Grid grid_for(const FocalProblem& p, const Resources& resources) {
  return {ceil_div<int64_t>(p.rows, kRowsPerBlock), kThreads, resources.stream};
}

void launch_forward(const FocalProblem& p, const Resources& resources) {
  with_floating(p.dtype, [&](auto element) { launch(sum_rows<decltype(element)>, grid_for(p, resources), p); });
}

void launch_backward(const FocalProblem& p, const Resources& resources) {
  with_floating(p.dtype, [&](auto element) { launch(write_gradients<decltype(element)>, grid_for(p, resources), p); });
}

}  // namespace

const Variants<FocalProblem>& focal_variants() {
  static const Variants<FocalProblem> variants = {{"rows", accepts_all, always<1>, no_workspace, launch_forward}};
  return variants;
}

const Variants<FocalProblem>& focal_backward_variants() {
  static const Variants<FocalProblem> variants = {{"rows", accepts_all, always<1>, no_workspace, launch_backward}};
  return variants;
}

}  // namespace detops
