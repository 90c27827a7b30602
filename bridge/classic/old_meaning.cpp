// Gives a classic library's calls of ATen their old meaning.
//
// Each of ATen's functions and methods is an inline call of `at::_ops::NAME::call`, which torch defines. These
// definitions take the place of torch's within this library, and nowhere else, as the library exports none of them.

#include <ATen/core/dispatch/Dispatcher.h>
#include <opforge/old_meaning.h>

namespace opforge::old_meaning {
namespace {

class Operator {
 public:
  Operator(const std::string& name, const std::string& overload) : today_(find(name, overload)) {
    const std::string bare = name.substr(name.rfind(':') + 1);
    changes_ = changes_of(bare.substr(0, bare.size() - (bare.back() == '_')));
    if (changes_ & kWholeDivision) truncating_ = find(name, overload + "_mode");
  }

  // Takes the arguments off the stack, and leaves the results.
  void operator()(c10::Stack& stack) const {
    if (std::any_of(stack.begin(), stack.end(), has_no_strides)) return today_.callBoxed(stack);
    Call call(changes_);
    const auto& parameters = today_.schema().arguments();
    for (size_t i = 0; i < stack.size(); ++i) describe(call, parameters[i], stack[i]);
    for (size_t i = 0; i < stack.size(); ++i) {
      const bool is_mask = parameters[i].name() == "mask" || parameters[i].name() == "condition";
      if (is_tensor(stack[i]) && is_mask && stack[i].toTensor().scalar_type() == at::kByte) {
        stack[i] = stack[i].toTensor().to(at::kBool);
      } else if (is_tensor(stack[i])) {
        stack[i] = call.argument(stack[i].toTensor());
      } else if (stack[i].isScalar() && is_number(parameters[i])) {
        stack[i] = call.argument(stack[i].toScalar());
      }
    }
    if (call.divides_whole_numbers()) stack.insert(stack.begin() + 2, "trunc");
    (call.divides_whole_numbers() ? *truncating_ : today_).callBoxed(stack);
    for (c10::IValue& result : stack)
      if (!has_no_strides(result)) result = call.finish(result.toTensor());
  }

 private:
  static c10::OperatorHandle find(const std::string& name, const std::string& overload) {
    return c10::Dispatcher::singleton().findSchemaOrThrow(name.c_str(), overload.c_str());
  }

  static bool is_tensor(const c10::IValue& value) { return value.isTensor() && value.toTensor().defined(); }

  static bool has_no_strides(const c10::IValue& value) {
    return is_tensor(value) && value.toTensor().layout() != at::kStrided;
  }

  static bool is_number(const c10::Argument& parameter) {
    const auto optional = parameter.type()->cast<c10::OptionalType>();
    return (optional ? optional->getElementType() : parameter.type())->kind() == c10::TypeKind::NumberType;
  }

  static void describe(Call& call, const c10::Argument& parameter, const c10::IValue& value) {
    if (is_tensor(value) && !parameter.is_out()) call.inputs.push_back(value.toTensor());
    if (is_tensor(value) && parameter.alias_info() && parameter.alias_info()->isWrite()) call.out = value.toTensor();
    call.names_dtype |= parameter.name() == "dtype" && !value.isNone();
    call.names_format |= parameter.name() == "memory_format" && !value.isNone();
  }

  c10::OperatorHandle today_;
  std::optional<c10::OperatorHandle> truncating_;
  unsigned changes_;
};

template <typename... Arguments>
c10::Stack run(const Operator& op, const Arguments&... arguments) {
  c10::Stack stack{c10::IValue(arguments)...};
  op(stack);
  return stack;
}

}  // namespace
}  // namespace opforge::old_meaning

namespace at::_ops {

template <typename Value>
using Optional = ::std::optional<Value>;  // `std` is an operator here
using T = const Tensor&;
using S = const Scalar&;
using Bound = const Optional<Scalar>&;
using Format = Optional<MemoryFormat>;

#define RUN(...)                                                       \
  static const opforge::old_meaning::Operator op(name, overload_name); \
  auto results = run(op, __VA_ARGS__)
#define GIVES(Op, parameters, ...) \
  Tensor Op::call parameters {     \
    RUN(__VA_ARGS__);              \
    return results[0].toTensor();  \
  }
#define WRITES(Op, parameters, ...) \
  Tensor& Op::call parameters {     \
    RUN(__VA_ARGS__);               \
    return out;                     \
  }
#define MORE(...) __VA_OPT__(, ) __VA_ARGS__

// `x.name(...)` and `x.name_(...)`; and with `at::name_out(out, x, ...)`.
#define METHODS(Plain, InPlace, parameters, ...)                 \
  GIVES(Plain, (T self MORE parameters), self MORE(__VA_ARGS__)) \
  WRITES(InPlace, (Tensor & out MORE parameters), out MORE(__VA_ARGS__))
#define FORMS(Plain, InPlace, Out, parameters, ...) \
  METHODS(Plain, InPlace, parameters, __VA_ARGS__)  \
  WRITES(Out, (T self MORE parameters, Tensor & out), self MORE(__VA_ARGS__), out)

#define EVERY(name, parameters, ...) FORMS(name, name##_, name##_out, parameters, __VA_ARGS__)
#define UNARY(name) EVERY(name, ())
#define BINARY(name)                                                        \
  FORMS(name##_Tensor, name##__Tensor, name##_Tensor_out, (T other), other) \
  FORMS(name##_Scalar, name##__Scalar, name##_Scalar_out, (S other), other)
#define ARITHMETIC(name, more, ...)                                                              \
  FORMS(name##_Tensor, name##__Tensor, name##_out, (T other MORE more), other MORE(__VA_ARGS__)) \
  METHODS(name##_Scalar, name##__Scalar, (S other MORE more), other MORE(__VA_ARGS__))

#define OPTIONS Optional<ScalarType> dtype, Optional<Layout> layout, Optional<Device> device, Optional<bool> pin
#define PASSED dtype, layout, device, pin
#define LIKE(name) GIVES(name, (T self, OPTIONS, Format format), self, PASSED, format)

// clang-format off
OPFORGE_UNARY(UNARY)
OPFORGE_COMPARISONS(BINARY)
BINARY(bitwise_and) BINARY(bitwise_or) BINARY(bitwise_xor) BINARY(fmod) BINARY(remainder)
ARITHMETIC(add, (S alpha), alpha) ARITHMETIC(sub, (S alpha), alpha) ARITHMETIC(mul, ()) ARITHMETIC(div, ())
FORMS(pow_Tensor_Tensor, pow__Tensor, pow_Tensor_Tensor_out, (T power), power)
FORMS(pow_Tensor_Scalar, pow__Scalar, pow_Tensor_Scalar_out, (S power), power)
EVERY(addcdiv, (T a, T b, S value), a, b, value)
EVERY(addcmul, (T a, T b, S value), a, b, value)
EVERY(atan2, (T other), other)
EVERY(clamp, (Bound min, Bound max), min, max)
EVERY(clamp_max, (S max), max)
EVERY(clamp_min, (S min), min)
EVERY(elu, (S alpha, S scale, S input_scale), alpha, scale, input_scale)
EVERY(leaky_relu, (S slope), slope)
GIVES(max_other, (T self, T other), self, other)
GIVES(min_other, (T self, T other), self, other)
GIVES(isfinite, (T self), self) GIVES(isinf, (T self), self) GIVES(isnan, (T self), self)

GIVES(where_self, (T condition, T self, T other), condition, self, other)
GIVES(masked_select, (T self, T mask), self, mask)
WRITES(masked_select_out, (T self, T mask, Tensor& out), self, mask, out)
METHODS(masked_fill_Scalar, masked_fill__Scalar, (T mask, S value), mask, value)
METHODS(masked_fill_Tensor, masked_fill__Tensor, (T mask, T value), mask, value)
METHODS(masked_scatter, masked_scatter_, (T mask, T source), mask, source)

GIVES(cat, (const ITensorListRef& tensors, int64_t dim), tensors, dim)
GIVES(stack, (TensorList tensors, int64_t dim), tensors, dim)
GIVES(constant_pad_nd, (T self, SymIntArrayRef pad, S value), self, pad, value)
GIVES(flip, (T self, IntArrayRef dims), self, dims)
GIVES(roll, (T self, SymIntArrayRef shifts, IntArrayRef dims), self, shifts, dims)
GIVES(nonzero, (T self), self)
WRITES(nonzero_out, (T self, Tensor& out), self, out)
GIVES(argsort, (T self, int64_t dim, bool descending), self, dim, descending)
GIVES(clone, (T self, Format format), self, format)
GIVES(type_as, (T self, T other), self, other)
GIVES(to_other, (T self, T other, bool async, bool copy, Format format), self, other, async, copy, format)
GIVES(to_dtype, (T self, ScalarType dtype, bool async, bool copy, Format format), self, dtype, async, copy, format)
GIVES(to_dtype_layout, (T self, OPTIONS, bool async, bool copy, Format format), self, PASSED, async, copy, format)
GIVES(to_device, (T self, Device device, ScalarType dtype, bool async, bool copy, Format format),
      self, device, dtype, async, copy, format)

LIKE(empty_like) LIKE(ones_like) LIKE(rand_like) LIKE(randn_like) LIKE(zeros_like)
GIVES(full_like, (T self, S value, OPTIONS, Format format), self, value, PASSED, format)
GIVES(full, (SymIntArrayRef size, S value, OPTIONS), size, value, PASSED)
GIVES(arange, (S end, OPTIONS), end, PASSED)
GIVES(arange_start, (S start, S end, OPTIONS), start, end, PASSED)
GIVES(arange_start_step, (S start, S end, S step, OPTIONS), start, end, step, PASSED)
    // clang-format on

    ::std::tuple<Tensor, Tensor> sort::call(T self, int64_t dim, bool descending) {
  RUN(self, dim, descending);
  return {results[0].toTensor(), results[1].toTensor()};
}

}  // namespace at::_ops
