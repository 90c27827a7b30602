// The operators' signatures, declared once for every backend.
//
// An operator may have two twins. NAME_variants says which kernel an input gets. NAME_no_grad is the same kernel
// without the autograd wrapper, which is Python and costs more than a small launch. (They are not overloads:
// torch crashes at exit when two overloads have one signature.)
#include <torch/csrc/stable/library.h>

#include <string>

STABLE_TORCH_LIBRARY(detops, library) {
  using Text = const std::string&;
  const auto define = [&](Text name, Text arguments, Text result, bool differentiable) {
    library.def((name + "(" + arguments + ") -> " + result).c_str());
    if (differentiable) library.def((name + "_no_grad(" + arguments + ") -> " + result).c_str());
  };
  const auto define_with_variants = [&](Text name, Text arguments, Text result, bool differentiable) {
    define(name, arguments + ", str? variant=None", result, differentiable);
    define(name + "_variants", arguments, "str", false);
  };

  define_with_variants(
      "nms",
      "Tensor boxes, Tensor scores, Tensor? idxs, float iou_threshold, int offset, bool inclusive, SymInt? max_output",
      "Tensor", false);
  define_with_variants("toolkit_nms", "Tensor dets, int dims, float thresh, bool cpu_rule", "Tensor", false);
  define_with_variants("padded_nms",
                       "Tensor boxes, Tensor scores, Tensor? idxs, float iou_threshold, int offset, SymInt max_output, "
                       "float? score_threshold",
                       "(Tensor, Tensor)", false);
  define_with_variants(
      "roi_align",
      "Tensor input, Tensor boxes, SymInt[] output_size, float spatial_scale, int sampling_ratio, bool aligned",
      "Tensor", true);
  define_with_variants(
      "crop_and_resize",
      "Tensor image, Tensor boxes, Tensor box_ind, SymInt[] crop_size, bool corners, float extrapolation_value",
      "Tensor", true);
  define("roi_align_backward",
         "Tensor grad, Tensor boxes, SymInt[] input_size, bool channels_last, float spatial_scale, int sampling_ratio, "
         "bool aligned",
         "Tensor", true);
  define("crop_and_resize_backward",
         "Tensor grad, Tensor boxes, Tensor box_ind, SymInt[] image_size, bool channels_last, bool corners", "Tensor",
         true);
}
