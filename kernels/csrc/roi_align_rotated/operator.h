// roi_align_rotated and its backward operator, as pooling problems.
#pragma once

#include "pooling/operator.h"
#include "roi_align_rotated/problem.h"

namespace detops {

inline RotatedPoolProblem rotated_pool_problem(const Tensor& input, const Tensor& boxes, const Sizes& output_size,
                                               double spatial_scale, int64_t sampling_ratio, bool aligned,
                                               double degrees) {
  DETOPS_REQUIRE(input.dim() == 4, "input must have shape (N, C, H, W), but has shape " + shape_of(input));
  DETOPS_REQUIRE(sampling_ratio <= kMaxRotatedRatio, "sampling_ratio must be at most 1024; -1 adapts it to each box");
  RotatedPoolProblem p{pool_problem(input, "input", boxes, 2, output_size, "output_size"), angle_unit(degrees)};
  p.sampling = Sampling::kAverage;
  p.scale = spatial_scale;
  p.ratio = int(std::max<int64_t>(sampling_ratio, 0));
  p.aligned = aligned;
  return p;
}

template <class Device>
Tensor roi_align_rotated_backward(const Tensor& grad, const Tensor& boxes, const Sizes& input_size, bool channels_last,
                                  double spatial_scale, int64_t sampling_ratio, bool aligned, double degrees) {
  return map_gradient<Device>(grad, input_size, channels_last, [&](const Tensor& map, const Sizes& bins) {
    return rotated_pool_problem(map, boxes, bins, spatial_scale, sampling_ratio, aligned, degrees);
  });
}

inline void define_roi_align_rotated(Library& library) {
  const std::string options = "float spatial_scale, int sampling_ratio, bool aligned, float degrees";
  define(library, "roi_align_rotated", "Tensor input, Tensor boxes, SymInt[] output_size, " + options, "Tensor");
  const std::string backward = "Tensor grad, Tensor boxes, SymInt[] input_size, bool channels_last, " + options;
  library.def(("roi_align_rotated_backward(" + backward + ") -> Tensor").c_str());
}

template <class Device>
void implement_roi_align_rotated(Library& library) {
  Operator<rotated_pool_problem, pooled<Device, RotatedPoolProblem>,
           pool_forward_variants<RotatedPoolProblem>>::implement(library, "roi_align_rotated");
  library.impl("roi_align_rotated_backward", TORCH_BOX(&roi_align_rotated_backward<Device>));
}

}  // namespace detops
