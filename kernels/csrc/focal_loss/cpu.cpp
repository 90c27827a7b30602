// focal_loss on the CPU. A thread takes whole rows.
#include "core/cpu/parallel.h"
#include "focal_loss/problem.h"

namespace detops {
namespace {

template <class Body>
void for_each_row(const FocalProblem& p, const Body& body) {
  with_floating(p.dtype, [&](auto element) {
    parallel(p.rows, p.columns, [&](int64_t begin, int64_t end) {
      vectorized([&] {
        for (int64_t index = begin; index < end; ++index) body(element, index);
      });
    });
  });
}

void launch_forward(const FocalProblem& p, const Resources&) {
  for_each_row(p, [&](auto element, int64_t index) {
    using T = decltype(element);
    const FocalRow<T> row(p, index);
    Real<T> sums[kPartialSums] = {};
    for (int first = 0; first < p.columns; first += kPartialSums) {
      const int count = lesser(kPartialSums, p.columns - first);
      for (int i = 0; i < count; ++i) sums[i] += row[first + i].loss();
    }
    for (int distance = kPartialSums / 2; distance > 0; distance /= 2) {
      for (int i = 0; i < distance; ++i) sums[i] += sums[i + distance];
    }
    static_cast<Real<T>*>(p.result)[index] = row.is_ignored() ? 0 : sums[0];
  });
}

void launch_backward(const FocalProblem& p, const Resources&) {
  for_each_row(p, [&](auto element, int64_t index) {
    using T = decltype(element);
    const FocalRow<T> row(p, index);
    const Real<T> grad = p.grad.at<Real<T>>(0, index);
    const int columns = p.columns;
    T* gradient = static_cast<T*>(p.result) + index * columns;
    for (int column = 0; column < columns; ++column) gradient[column] = row.gradient(column, grad);
  });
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
