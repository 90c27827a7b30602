// What focal_loss is asked to do, and its arithmetic: torchvision's sigmoid_focal_loss, as its detectors call it.
#pragma once

#include "core/elementary.h"
#include "core/variants.h"

namespace detops {

constexpr int kIgnoredRow = -2;
// Every device deals a row's columns out to so many sums, and then adds those in pairs.
constexpr int kPartialSums = 32;

struct FocalProblem {
  const void* logits;  // dense
  Dtype dtype;
  Array classes;  // each row's column, or kIgnoredRow. Any other number makes it background
  int64_t rows;
  int columns;
  Array grad;    // backward only: one for each row
  void* result;  // a sum for each row, or the gradient of the logits
};

const Variants<FocalProblem>& focal_variants();
const Variants<FocalProblem>& focal_backward_variants();

// One logit's share of the loss, with an alpha of 1/4 and a gamma of 2.
template <class T>
class FocalTerm {
  using R = Real<T>;

 public:
  DETOPS_INLINE FocalTerm(T logit, bool is_wanted) : is_wanted_(is_wanted) {
    const R x = logit, small = exp_of_minus(x < 0 ? -x : x), large = 1 / (1 + small);
    const R yes = x < 0 ? small * large : large, no = x < 0 ? large : small * large;
    error_ = is_wanted ? no : yes;
    entropy_ = (R(!is_wanted) * x - (x < 0 ? x : 0)) + log_of_one_plus(small);  // not finite, if the logit is not
    // torchvision keeps these in the logits' type. In bfloat16 that changes the background's loss by up to a half.
    const R chance = T(yes), rest = T(1 - chance);
    miss_ = is_wanted ? rest : R(T(1 - rest));
    spread_ = chance * (1 - chance);
  }

  DETOPS_INLINE R loss() const { return R(is_wanted_ ? 0.25 : 0.75) * entropy_ * (miss_ * miss_); }
  DETOPS_INLINE R slope() const {
    return R(is_wanted_ ? -0.25 : 0.75) * miss_ * (miss_ * error_ + 2 * entropy_ * spread_);
  }

 private:
  bool is_wanted_;
  R error_, entropy_, miss_, spread_;
};

template <class T>
class FocalRow {
 public:
  DETOPS_INLINE FocalRow(const FocalProblem& p, int64_t row)
      : logits_(static_cast<const T*>(p.logits) + row * p.columns),
        wanted_(int(clamp<int64_t>(p.classes.at<int64_t>(0, row), kIgnoredRow - 1, p.columns))) {}

  DETOPS_INLINE bool is_ignored() const { return wanted_ == kIgnoredRow; }
  DETOPS_INLINE FocalTerm<T> operator[](int column) const { return {logits_[column], column == wanted_}; }
  DETOPS_INLINE T gradient(int column, Real<T> grad) const {
    const Real<T> value = grad * (*this)[column].slope();
    return T(is_ignored() ? 0 : value);
  }

 private:
  const T* logits_;
  int wanted_;
};

}  // namespace detops
