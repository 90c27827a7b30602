// box_iou_rotated: from its arguments to a problem, and from that to a result.
#pragma once

#include "box_iou_rotated/problem.h"
#include "core/operator.h"

namespace detops {

// Legacy code makes "no boxes" in many shapes, such as torch.tensor([]).
inline int read_rotated(const Tensor& boxes, const char* name, Array& array) {
  if (boxes.numel() == 0) return 0;
  require_rotated(boxes, name);
  DETOPS_REQUIRE(boxes.size(0) <= kMaxCount, name + " holds more than 2^30 boxes; split the call");
  array = array_of(boxes, name);
  return int(boxes.size(0));
}

inline IouProblem iou_problem(const Tensor& a, const Tensor& b, bool aligned, bool over_first, double degrees) {
  require_same_device(b, "b", a, "a");
  IouProblem p{};
  p.rows = read_rotated(a, "a", p.a);
  p.columns = read_rotated(b, "b", p.b);
  DETOPS_REQUIRE(!aligned || p.rows == p.columns, "with aligned=True, a and b must hold as many boxes, but hold " +
                                                      to_string(p.rows) + " and " + to_string(p.columns));
  p.degrees = angle_unit(degrees);
  p.wide = dtype_of(a, "a") == Dtype::kFloat64 || dtype_of(b, "b") == Dtype::kFloat64;
  p.aligned = aligned;
  p.over_first = over_first;
  return p;
}

template <class Device>
Tensor overlap_ratios(IouProblem p, const Tensor& a, const Forced& forced) {
  const auto& variant = choose(iou_variants(), p, forced);
  Device device(a);
  Tensor ratios = allocate<Device>(a, real_dtype_code(p.wide), p.aligned ? Sizes{p.rows} : Sizes{p.rows, p.columns});
  if (ratios.numel() == 0) return ratios;
  p.ratios = ratios.mutable_data_ptr();
  run(variant, p, a, device);
  return ratios;
}

inline void define_box_iou_rotated(Library& library) {
  define(library, "box_iou_rotated", "Tensor a, Tensor b, bool aligned, bool over_first, float degrees", "Tensor");
}

template <class Device>
void implement_box_iou_rotated(Library& library) {
  Operator<iou_problem, overlap_ratios<Device>, iou_variants>::implement(library, "box_iou_rotated");
}

}  // namespace detops
