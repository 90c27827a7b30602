// What ATen's operators meant in the torch that a library was written for, where today's mean something else.
//
// OPFORGE_WRITTEN_FOR is that release: 104 for 1.4. The bridge's runtime and classic/old_meaning.cpp pass their calls
// through here. The table is from running 1.0 to 1.13, but for 1.10 and 1.12. tests/data/old-meaning has their values.
#pragma once

#include <ATen/ATen.h>

#include <string>
#include <vector>

// clang-format off
#define OPFORGE_UNARY(ROW)                                                                                        \
  ROW(abs) ROW(acos) ROW(asin) ROW(atan) ROW(bitwise_not) ROW(ceil) ROW(cos) ROW(cosh) ROW(erf) ROW(erfc)         \
  ROW(erfinv) ROW(exp) ROW(expm1) ROW(floor) ROW(frac) ROW(lgamma) ROW(log) ROW(log10) ROW(log1p) ROW(log2)       \
  ROW(logical_not) ROW(neg) ROW(reciprocal) ROW(round) ROW(rsqrt) ROW(sigmoid) ROW(sign) ROW(sin) ROW(sinh)       \
  ROW(sqrt) ROW(tan) ROW(tanh) ROW(trunc)
// clang-format on
#define OPFORGE_COMPARISONS(ROW) ROW(eq) ROW(ge) ROW(gt) ROW(le) ROW(lt) ROW(ne)

namespace opforge::old_meaning {

enum Change : unsigned {
  kPacked = 1,            // the result was contiguous, whatever the strides of the arguments
  kPackedIfMixed = 2,     // the same, if one of the arguments was
  kCutsNumbers = 4,       // beside a tensor of whole numbers, a real number was cut to a whole one
  kKeepsType = 8,         // the result was cut to the tensor's type
  kWholeDivision = 16,    // whole numbers gave a whole number, cut towards zero
  kGivesBytes = 32,       // in place of bools
  kFloatsByDefault = 64,  // the type of a new tensor did not follow from the numbers that filled it
  kPackedCopy = 128,      // kPacked, for a copy to another type or device
};

// `name` has no `_` or `_out` at its end.
inline unsigned changes_of(const std::string& name) {
#define OPFORGE_WORD(name) " " #name
#define OPFORGE_TESTS OPFORGE_COMPARISONS(OPFORGE_WORD) " isfinite isinf isnan"
#define OPFORGE_ELEMENTWISE   \
  OPFORGE_UNARY(OPFORGE_WORD) \
  " addcdiv addcmul atan2 bitwise_and bitwise_or bitwise_xor clamp clamp_max clamp_min fmod max min pow"
  static constexpr struct {
    Change change;
    int since, before;
    const char* names;
  } table[] = {
      {kPacked, 0, 105, " empty_like full_like ones_like rand_like randn_like zeros_like"},
      {kPacked, 0, 105, " clone type_as elu leaky_relu remainder" OPFORGE_ELEMENTWISE},
      {kPackedCopy, 0, 105, " to"},
      {kPacked, 106, 107, OPFORGE_ELEMENTWISE},
      {kPacked, 0, 106, " cat roll stack"},
      {kPacked, 0, 107, OPFORGE_TESTS},
      {kPacked, 0, 108, " constant_pad_nd"},
      {kPacked, 0, 110, " flip nonzero"},
      {kPacked, 0, 112, " argsort sort where"},
      {kPackedIfMixed, 0, 104, " add sub mul div"},
      {kCutsNumbers, 0, 103, " add sub mul div pow" OPFORGE_COMPARISONS(OPFORGE_WORD)},
      {kCutsNumbers, 0, 108, " fmod remainder"},
      {kCutsNumbers, 0, 112, " clamp clamp_max clamp_min"},
      {kKeepsType, 103, 106, " pow"},
      {kWholeDivision, 0, 107, " div"},
      {kGivesBytes, 0, 102, OPFORGE_TESTS},
      {kFloatsByDefault, 0, 107, " full"},
      {kFloatsByDefault, 0, 104, " arange"},
  };
  unsigned changes = 0;
  for (const auto& row : table) {
    const bool is_named = (std::string(row.names) + " ").find(" " + name + " ") != std::string::npos;
    if (is_named && row.since <= OPFORGE_WRITTEN_FOR && OPFORGE_WRITTEN_FOR < row.before) changes |= row.change;
  }
  return changes;
}

// One call. Fill in its fields, pass each argument through `argument`, call today's operator, and then `finish`.
struct Call {
  explicit Call(unsigned changes) : changes(changes) {}

  const unsigned changes;
  std::vector<at::Tensor> inputs;
  at::Tensor out;  // the tensor that is written, if there is one
  bool names_dtype = false, names_format = false, names_rounding = false;

  at::Scalar argument(const at::Scalar& number) {
    if (changes & kFloatsByDefault && !names_dtype) return number.toDouble();
    if (!number.isFloatingPoint()) return number;
    if (cuts()) return number.toLong();
    has_reals_ = true;
    return number;
  }

  // A tensor with no dimensions counted as a number.
  at::Tensor argument(const at::Tensor& tensor) {
    if (tensor.is_same(out)) sizes_of_out_ = out.sizes().vec();
    if (is_whole(tensor)) return tensor;
    if (tensor.dim() == 0 && !tensor.is_same(out) && cuts() && first().dim()) return tensor.to(first().scalar_type());
    has_reals_ = true;
    return tensor;
  }

  // Then it needs the rounding mode "trunc".
  bool divides_whole_numbers() const { return changes & kWholeDivision && !has_reals_ && !names_rounding; }

  at::Tensor finish(at::Tensor result) const {
    if (packs() && !result.is_contiguous() && has_new_layout(result)) result.set_data(packed(result));
    if (out.defined()) return result;
    if (changes & kGivesBytes) return result.to(at::kByte);
    return changes & kKeepsType && is_whole(first()) && inputs.size() == 1 ? result.to(first().scalar_type()) : result;
  }

 private:
  static bool is_whole(const at::Tensor& tensor) {
    const at::ScalarType type = tensor.scalar_type();
    return type == at::kLong || type == at::kInt || type == at::kShort || type == at::kChar || type == at::kByte;
  }

  // The input whose type the result had.
  const at::Tensor& first() const {
    for (const at::Tensor& each : inputs)
      if (each.dim()) return each;
    return inputs.at(0);
  }

  bool cuts() const { return changes & kCutsNumbers && is_whole(first()); }

  bool packs() const {
    if (!(changes & kPackedIfMixed)) return changes & (kPacked | kPackedCopy) && !names_format;
    int64_t most = 0;
    for (const at::Tensor& each : inputs) most = std::max(most, each.numel());
    for (const at::Tensor& each : inputs)
      if (each.numel() == most && each.is_contiguous()) return true;
    return false;
  }

  // A copy from a card may still be on its way, so it is made anew.
  at::Tensor packed(const at::Tensor& result) const {
    const bool is_copy = changes & kPackedCopy && inputs[0].is_cuda() && !result.is_cuda();
    return (is_copy ? inputs[0] : result).variable_data().contiguous().to(result.options());
  }

  bool has_new_layout(const at::Tensor& result) const {
    if (out.defined()) return !out.sizes().equals(sizes_of_out_);
    return inputs.empty() || !result.is_same(inputs[0]);
  }

  bool has_reals_ = false;
  std::vector<int64_t> sizes_of_out_;
};

}  // namespace opforge::old_meaning
