// What every operator does, on either backend: allocate the result, choose a variant, launch it.
//
// A backend supplies its variant tables and a Device: a scope in which a tensor's device is current, with
//   void* stream()         where to launch
//   int64_t* mailbox()     a word that a kernel can write
//   int64_t receive()      waits for the kernels and reads that word
//   fill(tensor, value)    sets a dense tensor to 0, one of integers to -1, or one of booleans to 1
//   copy(to, from)         copies a tensor into a dense one of its shape and type
//   refuse(request)        throws the error for an allocation that failed
#pragma once

#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>

#include "core/arguments.h"
#include "core/variants.h"

namespace detops {

using Library = torch::stable::detail::StableLibrary;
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

inline int32_t real_dtype_code(bool wide) { return wide ? aoti_torch_dtype_float64() : aoti_torch_dtype_float32(); }

enum class Order { kContiguous, kChannelsLast };

// A dense tensor on the device of `near`, without the boxed dispatch that torch::stable::empty pays for.
template <class Device>
Tensor allocate(const Tensor& near, int32_t dtype, const Sizes& sizes, Order order = Order::kContiguous) {
  const int rank = int(sizes.size());
  const bool channels_last = order == Order::kChannelsLast;
  int64_t strides[5];
  uint64_t stride = 1;
  const auto place = [&](int axis) { strides[axis] = int64_t(stride), stride *= std::max<int64_t>(sizes[axis], 1); };
  if (channels_last) place(1);
  for (int axis = rank - 1; axis >= 0; --axis) {
    if (!channels_last || axis != 1) place(axis);
  }
  const int32_t device = near.is_cuda() ? aoti_torch_device_type_cuda() : aoti_torch_device_type_cpu();
  AtenTensorHandle handle;
  if (aoti_torch_empty_strided(rank, sizes.data(), strides, dtype, device, near.get_device_index(), &handle) ==
      AOTI_TORCH_SUCCESS) {
    return Tensor(handle);
  }
  // The stable ABI does not say why it failed.
  double bytes = double(aoti_torch_dtype_element_size(dtype));
  for (const int64_t size : sizes) bytes *= double(std::max<int64_t>(size, 1));
  DETOPS_REQUIRE(bytes < 0x1p63, "a tensor of shape " + text(sizes) + " has more bytes than 64 bits can count");
  Device::refuse(to_string(int64_t(bytes)) + " bytes on " + device_of(near) + " for a tensor of shape " + text(sizes));
}

// The tensor itself, if it is contiguous.
template <class Device>
Tensor contiguous(const Tensor& tensor) {
  if (tensor.is_contiguous()) return tensor;
  Tensor dense = allocate<Device>(tensor, dtype_code(tensor), sizes_of(tensor));
  Device::copy(dense, tensor);
  return dense;
}

template <class Problem, class Device>
void run(const Variant<Problem>& variant, const Problem& p, const Tensor& near, Device& device) {
  const int64_t bytes = int64_t(variant.workspace(p));
  if (bytes == 0) return variant.launch(p, {nullptr, device.stream()});
  const Tensor workspace = allocate<Device>(near, aoti_torch_dtype_uint8(), {bytes});
  variant.launch(p, {workspace.mutable_data_ptr(), device.stream()});
}

// Declares NAME, which may be told what variant to run, and NAME_variants, which says what variant an input gets.
inline void define(Library& library, const std::string& name, const std::string& arguments, const char* result) {
  library.def((name + "(" + arguments + ", str? variant=None) -> " + result).c_str());
  library.def((name + "_variants(" + arguments + ") -> str").c_str());
}

// Makes those two out of a function from arguments to a problem, and one that solves it.
template <auto kParse, auto kSolve, auto kVariants, class Signature = decltype(kParse)>
struct Operator;

template <auto kParse, auto kSolve, auto kVariants, class Problem, class First, class... Rest>
struct Operator<kParse, kSolve, kVariants, Problem (*)(const First&, Rest...)> {
  using Result = decltype(kSolve(std::declval<Problem>(), std::declval<First>(), std::nullopt));

  static Result call(const First& first, Rest... rest, const Forced& forced) {
    return kSolve(kParse(first, rest...), first, forced);
  }
  static std::string explain(const First& first, Rest... rest) { return describe(kVariants(), kParse(first, rest...)); }

  static void implement(Library& library, const std::string& name) {
    library.impl(name.c_str(), TORCH_BOX(&call));
    library.impl((name + "_variants").c_str(), TORCH_BOX(&explain));
  }
};

}  // namespace detops
