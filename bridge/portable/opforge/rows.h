// Expands operators.def. tensor.h includes this twice: inside at::Tensor with OPFORGE_METHODS defined, for the methods,
// and then in the namespace `at`, for the functions.

#define OPFORGE_SELF_AND(...) (const Tensor& self __VA_OPT__(, ) __VA_ARGS__)
#define OPFORGE_WRITTEN_AND(...) (Tensor & self __VA_OPT__(, ) __VA_ARGS__)
#define OPFORGE_OUT_AND(...) (Tensor & out, const Tensor& self __VA_OPT__(, ) __VA_ARGS__)

#ifdef OPFORGE_METHODS
#define OPF_METHOD(Result, name, parameters, ...) \
  Result name parameters const { OPFORGE_RETURN(Result, OPFORGE_METHOD_PATH(name), *this, __VA_ARGS__); }
#define OPF_WRITING(path, name, parameters, ...) \
  Tensor& name parameters const {                \
    OPFORGE_WRITE(path, *this, __VA_ARGS__);     \
    return const_cast<Tensor&>(*this);           \
  }
#define OPF_FUNCTION(...)
#define OPF_OUT(...)
#define OPF_ACTIVATION(...)
#define OPF_DISPATCHED(Result, name, overload, parameters, ...) \
  Result name parameters const { OPFORGE_RETURN(Result, "ops.aten." #name "." #overload, *this, __VA_ARGS__); }
#else
#define OPF_METHOD(...)
#define OPF_WRITING(...)
#define OPF_FUNCTION(Result, name, parameters, ...) \
  inline Result name parameters { OPFORGE_RETURN(Result, OPFORGE_FUNCTION_PATH(name), __VA_ARGS__); }
#define OPF_OUT(name, parameters, ...)                                           \
  inline Tensor& name##_out OPFORGE_OUT_AND parameters {                         \
    OPFORGE_WRITE(OPFORGE_FUNCTION_PATH(name), OPF_KEY(out), self, __VA_ARGS__); \
    return out;                                                                  \
  }
#define OPF_ACTIVATION(name, parameters, ...)                                                                    \
  inline Tensor name OPFORGE_SELF_AND parameters { OPFORGE_RETURN(Tensor, "_C._nn." #name, self, __VA_ARGS__); } \
  inline Tensor& name##_ OPFORGE_WRITTEN_AND parameters {                                                        \
    OPFORGE_WRITE("_C._nn." #name "_", self, __VA_ARGS__);                                                       \
    return self;                                                                                                 \
  }
#define OPF_DISPATCHED(Result, name, overload, parameters, ...)                 \
  inline Result name OPFORGE_SELF_AND parameters {                              \
    OPFORGE_RETURN(Result, "ops.aten." #name "." #overload, self, __VA_ARGS__); \
  }
#endif

// METHOD: x.name(). IN_PLACE: x.name_(), and WRITING through another callable.
// FUNCTION: at::name(). OUT: at::name_out(out, x).
// ACTIVATION: at::name(x) and at::name_(x). DISPATCHED: both forms, where Python has only torch.ops.aten's.
#define OPF_IN_PLACE(name, ...) OPF_WRITING(OPFORGE_METHOD_PATH(name), name, __VA_ARGS__)
#define OPF_BOTH(Result, name, parameters, ...)     \
  OPF_METHOD(Result, name, parameters, __VA_ARGS__) \
  OPF_FUNCTION(Result, name, OPFORGE_SELF_AND parameters, self, __VA_ARGS__)
#define OPF_EVERY(name, parameters, ...)          \
  OPF_BOTH(Tensor, name, parameters, __VA_ARGS__) \
  OPF_IN_PLACE(name##_, parameters, __VA_ARGS__)  \
  OPF_OUT(name, parameters, __VA_ARGS__)
#define OPF_UNARY(name) OPF_EVERY(name, ())
#define OPF_BINARY(name) OPF_EVERY(name, (const Tensor& other), other) OPF_EVERY(name, (const Scalar& other), other)
#define OPF_FACTORY(name) \
  OPF_FUNCTION(Tensor, name, (IntArrayRef size, const TensorOptions& options = {}), OPF_KEY(size), OPF_FRESH(options))
#define OPF_LIKE(name)                                                                                             \
  OPF_FUNCTION(Tensor, name,                                                                                       \
               (const Tensor& self, const TensorOptions& options = {}, optional<MemoryFormat> memory_format = {}), \
               self, options, OPF_KEY(memory_format))

#define OPF_NAMED(keyword, value) ::opforge::Argument(value).named(keyword)
#define OPF_KEY(name) OPF_NAMED(#name, name)
#define OPF_LIST(tensors) ::opforge::Argument(::opforge::Argument::kTensors, tensors.data(), tensors.size())
#define OPF_MASK(mask) ::opforge::as_mask(mask)
#define OPF_FRESH(options) options.device(options.device())
#define OPF_TYPED(options) OPF_FRESH(options).dtype(options.dtype())

#include <opforge/operators.def>

#undef OPF_METHOD
#undef OPF_WRITING
#undef OPF_FUNCTION
#undef OPF_OUT
#undef OPF_ACTIVATION
#undef OPF_DISPATCHED
