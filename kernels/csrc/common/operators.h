// The operators, written once for both backends: allocate the result, choose a variant, launch it.
//
// A backend supplies its variant tables and a Device: a scope in which a tensor's device is current, with
//   void* stream()         where to launch
//   int64_t* mailbox()     a word that a kernel can write
//   int64_t receive()      waits for the kernels and reads that word
#pragma once

#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>

#include <tuple>

#include "common/arguments.h"
#include "common/variants.h"

namespace detops {

using Forced = std::optional<std::string>;

template <class Problem>
const Variant<Problem>& choose(const Variants<Problem>& variants, const Problem& p, const Forced& forced) {
  const Variant<Problem>* best = nullptr;
  for (const auto& variant : variants) {
    const char* refusal = variant.refusal(p);
    if (forced == variant.name) {
      DETOPS_REQUIRE(!refusal, "variant '" + *forced + "' declines this input: " + refusal);
      return variant;
    }
    if (!refusal && (!best || variant.priority(p) > best->priority(p))) best = &variant;
  }
  if (forced) {
    std::string names;
    for (const auto& variant : variants) names += std::string(names.empty() ? "" : ", ") + variant.name;
    DETOPS_REQUIRE(false, "there is no variant '" + *forced + "' of this operator on this device; there are: " + names);
  }
  return *best;  // every table has a row that accepts all
}

// One line for each variant: name, chosen, priority, workspace and refusal, between tabs.
template <class Problem>
std::string describe(const Variants<Problem>& variants, const Problem& p) {
  std::string lines;
  for (const auto& variant : variants) {
    const char* refusal = variant.refusal(p);
    lines += variant.name + ("\t" + to_string(&variant == &choose(variants, p, std::nullopt))) + "\t" +
             to_string(variant.priority(p)) + "\t" + to_string(refusal ? 0 : variant.workspace(p)) + "\t" +
             (refusal ? refusal : "") + "\n";
  }
  return lines;
}

inline int32_t dtype_code(const Tensor& tensor) {
  int32_t code;
  TORCH_ERROR_CODE_CHECK(aoti_torch_get_dtype(tensor.get(), &code));
  return code;
}

// A dense tensor on the device of `near`, without the boxed dispatch that torch::stable::empty pays for.
inline Tensor allocate(const Tensor& near, int32_t dtype, const Sizes& sizes, bool channels_last = false) {
  const int rank = int(sizes.size());
  int64_t strides[5];
  uint64_t stride = 1;
  const auto place = [&](int axis) { strides[axis] = int64_t(stride), stride *= std::max<int64_t>(sizes[axis], 1); };
  if (channels_last) place(1);
  for (int axis = rank - 1; axis >= 0; --axis) {
    if (!channels_last || axis != 1) place(axis);
  }
  const int32_t device = near.is_cuda() ? aoti_torch_device_type_cuda() : aoti_torch_device_type_cpu();
  AtenTensorHandle handle;
  DETOPS_REQUIRE(aoti_torch_empty_strided(rank, sizes.data(), strides, dtype, device, near.get_device_index(),
                                          &handle) == AOTI_TORCH_SUCCESS,
                 "out of memory on " + device_of(near) + " for a tensor of shape " + text(sizes));
  return Tensor(handle);
}

template <class Problem, class Device>
void run(const Variant<Problem>& variant, const Problem& p, const Tensor& near, Device& device) {
  const int64_t bytes = int64_t(variant.workspace(p));
  if (bytes == 0) return variant.launch(p, {nullptr, device.stream()});
  const Tensor workspace = allocate(near, aoti_torch_dtype_uint8(), {bytes});
  variant.launch(p, {workspace.mutable_data_ptr(), device.stream()});
}

template <class Device>
Tensor kept_indices(NmsProblem p, const Tensor& boxes, const Forced& forced) {
  const auto& variant = choose(nms_variants(), p, forced);
  Device device(boxes);
  Tensor keep = allocate(boxes, aoti_torch_dtype_int64(), {p.width});
  if (p.limit == 0) return keep;
  p.keep = static_cast<int64_t*>(keep.mutable_data_ptr());
  p.kept = device.mailbox();
  run(variant, p, boxes, device);
  const int64_t kept = device.receive(), stride = 1;
  AtenTensorHandle front;  // as torch::stable::narrow gives, but 4 microseconds sooner
  TORCH_ERROR_CODE_CHECK(aoti_torch__reinterpret_tensor(keep.get(), 1, &kept, &stride, 0, &front));
  return Tensor(front);
}

template <class Device>
std::tuple<Tensor, Tensor> padded_indices(NmsProblem p, const Tensor& boxes, const Forced& forced) {
  const auto& variant = choose(nms_variants(), p, forced);
  Device device(boxes);
  Tensor keep = allocate(boxes, aoti_torch_dtype_int64(), {p.images, p.width});
  Tensor kept = allocate(boxes, aoti_torch_dtype_int64(), {p.images});
  if (p.limit == 0 || p.images == 0) return {torch::stable::fill_(keep, -1), torch::stable::fill_(kept, 0)};
  p.keep = static_cast<int64_t*>(keep.mutable_data_ptr());
  p.kept = static_cast<int64_t*>(kept.mutable_data_ptr());
  run(variant, p, boxes, device);
  return {keep, kept};
}

inline Sizes pooled_sizes(const PoolProblem& p) {
  Sizes sizes{p.regions, p.channels};
  sizes.insert(sizes.end(), p.bins + 3 - p.dims, p.bins + 3);
  return sizes;
}

template <class Device>
Tensor pooled(PoolProblem p, const Tensor& map, const Forced& forced) {
  const auto& variant = choose(pool_forward_variants(), p, forced);
  Device device(map);
  Tensor out = allocate(map, dtype_code(map), pooled_sizes(p));
  if (out.numel() == 0) return out;
  p.pooled = out.mutable_data_ptr();
  run(variant, p, map, device);
  return out;
}

// `problem(map, bins)` describes the forward call.
template <class Device, class MakeProblem>
Tensor map_gradient(const Tensor& grad, const Sizes& map_size, bool channels_last, const MakeProblem& problem) {
  DETOPS_REQUIRE((grad.dim() == 4 || grad.dim() == 5) && int64_t(map_size.size()) == grad.dim() &&
                     *std::min_element(map_size.begin(), map_size.end()) >= 0,
                 "a gradient of shape " + shape_of(grad) + " cannot come from an input of shape " + text(map_size));
  Device device(grad);
  Tensor map = allocate(grad, dtype_code(grad), map_size, channels_last);
  PoolProblem p = problem(map, grad.sizes().slice(2).vec());
  DETOPS_REQUIRE(sizes_of(grad) == pooled_sizes(p),
                 "grad must have shape " + text(pooled_sizes(p)) + ", but has shape " + shape_of(grad));
  if (map.numel() == 0 || p.regions == 0) return torch::stable::fill_(map, 0);
  const Tensor dense = grad.is_contiguous() ? grad : torch::stable::contiguous(grad);
  p.pooled = const_cast<void*>(dense.const_data_ptr());
  run(choose(pool_backward_variants(), p, std::nullopt), p, grad, device);
  return map;
}

template <class Device>
Tensor roi_align_backward(const Tensor& grad, const Tensor& boxes, const Sizes& input_size, bool channels_last,
                          double spatial_scale, int64_t sampling_ratio, bool aligned) {
  return map_gradient<Device>(grad, input_size, channels_last, [&](const Tensor& map, const Sizes& bins) {
    return roi_align_problem(map, boxes, bins, spatial_scale, sampling_ratio, aligned);
  });
}

template <class Device>
Tensor crop_backward(const Tensor& grad, const Tensor& boxes, const Tensor& box_ind, const Sizes& image_size,
                     bool channels_last, bool corners) {
  return map_gradient<Device>(grad, image_size, channels_last, [&](const Tensor& map, const Sizes& bins) {
    return crop_problem(map, boxes, box_ind, bins, corners, 0);
  });
}

// Makes an operator and its twins out of a function from arguments to a problem, and one that solves it.
template <auto kParse, auto kSolve, auto kVariants, class Signature = decltype(kParse)>
struct Operator;

template <auto kParse, auto kSolve, auto kVariants, class Problem, class... Rest>
struct Operator<kParse, kSolve, kVariants, Problem (*)(const Tensor&, Rest...)> {
  using Result = decltype(kSolve(std::declval<Problem>(), std::declval<Tensor>(), std::nullopt));

  static Result call(const Tensor& first, Rest... rest, const Forced& forced) {
    return kSolve(kParse(first, rest...), first, forced);
  }
  static std::string explain(const Tensor& first, Rest... rest) {
    return describe(kVariants(), kParse(first, rest...));
  }

  static void implement(torch::stable::detail::StableLibrary& library, const std::string& name, bool differentiable) {
    library.impl(name.c_str(), TORCH_BOX(&call));
    library.impl((name + "_variants").c_str(), TORCH_BOX(&explain));
    if (differentiable) library.impl((name + "_no_grad").c_str(), TORCH_BOX(&call));
  }
};

template <class Device>
void implement_operators(torch::stable::detail::StableLibrary& library) {
  Operator<nms_problem, kept_indices<Device>, nms_variants>::implement(library, "nms", false);
  Operator<toolkit_nms_problem, kept_indices<Device>, nms_variants>::implement(library, "toolkit_nms", false);
  Operator<padded_nms_problem, padded_indices<Device>, nms_variants>::implement(library, "padded_nms", false);
  Operator<roi_align_problem, pooled<Device>, pool_forward_variants>::implement(library, "roi_align", true);
  Operator<crop_problem, pooled<Device>, pool_forward_variants>::implement(library, "crop_and_resize", true);
  for (const std::string suffix : {"", "_no_grad"}) {
    library.impl(("roi_align_backward" + suffix).c_str(), TORCH_BOX(&roi_align_backward<Device>));
    library.impl(("crop_and_resize_backward" + suffix).c_str(), TORCH_BOX(&crop_backward<Device>));
  }
}

}  // namespace detops
