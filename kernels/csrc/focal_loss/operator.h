// focal_loss and its backward operator: from their arguments to a problem, and from that to a result.
#pragma once

#include "core/operator.h"
#include "focal_loss/problem.h"

namespace detops {

inline FocalProblem focal_problem(const Tensor& logits, const Tensor& classes) {
  DETOPS_REQUIRE(logits.dim() == 2 && logits.size(0) <= kMaxCount && logits.size(1) <= kMaxCount,
                 "logits must have shape (N, C), with neither above 2^30, but has shape " + shape_of(logits));
  require_same_device(classes, "classes", logits, "logits");
  require_shape(classes, "classes", {logits.size(0)});
  FocalProblem p{};
  p.dtype = floating_dtype_of(logits, "logits");
  p.classes = array_of(classes, "classes");
  DETOPS_REQUIRE(!is_floating(p.classes.dtype), "classes must be integers");
  p.rows = logits.size(0);
  p.columns = int(logits.size(1));
  return p;
}

template <class Device>
Tensor focal_result(FocalProblem p, const Variants<FocalProblem>& variants, const Tensor& logits, int32_t dtype,
                    const Sizes& sizes) {
  Device device(logits);
  Tensor result = allocate<Device>(logits, dtype, sizes);
  if (result.numel() == 0) return result;
  const Tensor dense = contiguous<Device>(logits);
  p.logits = dense.const_data_ptr();
  p.result = result.mutable_data_ptr();
  run(choose(variants, p, std::nullopt), p, logits, device);
  return result;
}

template <class Device>
Tensor focal_sums(const Tensor& logits, const Tensor& classes) {
  const FocalProblem p = focal_problem(logits, classes);
  return focal_result<Device>(p, focal_variants(), logits, real_dtype_code(p.dtype == Dtype::kFloat64), {p.rows});
}

template <class Device>
Tensor focal_gradient(const Tensor& grad, const Tensor& logits, const Tensor& classes) {
  FocalProblem p = focal_problem(logits, classes);
  require_same_device(grad, "grad", logits, "logits");
  require_shape(grad, "grad", {p.rows});
  p.grad = array_of(grad, "grad");
  return focal_result<Device>(p, focal_backward_variants(), logits, dtype_code(logits), sizes_of(logits));
}

inline void define_focal_loss(Library& library) {
  library.def("focal_loss(Tensor logits, Tensor classes) -> Tensor");
  library.def("focal_loss_backward(Tensor grad, Tensor logits, Tensor classes) -> Tensor");
}

template <class Device>
void implement_focal_loss(Library& library) {
  library.impl("focal_loss", TORCH_BOX(&focal_sums<Device>));
  library.impl("focal_loss_backward", TORCH_BOX(&focal_gradient<Device>));
}

}  // namespace detops
