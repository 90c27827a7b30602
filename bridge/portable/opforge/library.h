// Stands for torch/library.h: operators that torch.ops and TorchScript can call. They are registered with the user's
// torch as Python's are, and their kernels are bound as a module's functions are.
#pragma once

#include <opforge/functions.h>

#define OPFORGE_DISPATCH_KEYS(ROW)                                                                             \
  ROW(CompositeImplicitAutograd)                                                                               \
  ROW(CompositeExplicitAutograd) ROW(CPU) ROW(CUDA) ROW(Meta) ROW(Autograd) ROW(AutogradCPU) ROW(AutogradCUDA) \
      ROW(AutocastCPU) ROW(AutocastCUDA)

namespace c10 {

#define OPFORGE_ROW(name) name,
enum class DispatchKey {
  OPFORGE_DISPATCH_KEYS(OPFORGE_ROW) Autocast = AutocastCUDA,
  CatchAll = CompositeImplicitAutograd
};
#undef OPFORGE_ROW

enum class AliasAnalysisKind { CONSERVATIVE, FROM_SCHEMA, PURE_FUNCTION };

}  // namespace c10

// A library that registers operators exports this, and so the audit knows that it need not be a module.
extern "C" inline __attribute__((visibility("default"))) void opforge_has_operators() {}

namespace opforge {

// A type's name in a schema.
template <typename T>
struct InSchema {
  static_assert(is_any_of<T, at::Tensor, int64_t, double, bool, std::string, std::string_view, c10::Scalar,
                          c10::ScalarType, c10::Device>,
                "opforge's bridge does not offer this type in an operator");
  static std::string name() {
    return std::is_same_v<T, c10::Scalar>       ? "Scalar"
           : std::is_same_v<T, c10::ScalarType> ? "ScalarType"
           : std::is_same_v<T, c10::Device>     ? "Device"
                                                : Converter<T>::name();
  }
};
template <typename T>
std::string in_schema() {
  return InSchema<std::decay_t<T>>::name();
}
std::string in_brackets(const std::vector<std::string>& types, bool numbered);

#define OPFORGE_ROW(Type, ...)                        \
  struct InSchema<Type> {                             \
    static std::string name() { return __VA_ARGS__; } \
  };
template <typename T>
OPFORGE_ROW(std::optional<T>, in_schema<T>() + "?")
template <typename T>
OPFORGE_ROW(std::vector<T>, in_schema<T>() + "[]")
template <typename T>
OPFORGE_ROW(c10::ArrayRef<T>, in_schema<T>() + "[]")
template <typename T>
OPFORGE_ROW(c10::List<T>, in_schema<T>() + "[]")
template <typename... T>
OPFORGE_ROW(c10::Dict<T...>, "Dict" + in_brackets({in_schema<T>()...}, false))
template <typename... T>
OPFORGE_ROW(std::tuple<T...>, in_brackets({in_schema<T>()...}, false))
#undef OPFORGE_ROW

template <typename T>
std::vector<std::string> results_in_schema(T*) {
  return {in_schema<T>()};
}
template <typename... T>
std::vector<std::string> results_in_schema(std::tuple<T...>*) {
  return {in_schema<T>()...};
}
inline std::initializer_list<std::string> results_in_schema(void*) { return {}; }

struct Schema {
  Schema(const char* text) : text(text) {}
  Schema(std::string text, std::optional<c10::AliasAnalysisKind> aliasing = {})
      : text(std::move(text)), aliasing(aliasing) {}
  std::string text;  // or only the name
  std::optional<c10::AliasAnalysisKind> aliasing;
};

// One of torch's context managers, entered for a while.
class Within {
 public:
  explicit Within(const char* path);
  Within(const Within&) = delete;
  ~Within();

 private:
  Object* manager_;
};

Object* find_operator(const char* name, const char* overload);
Ref call_operator(Object* op, const std::vector<Ref>& arguments);

}  // namespace opforge

namespace torch {

class CppFunction {
 public:
  template <typename Function, std::enable_if_t<!std::is_same_v<Function, CppFunction>, int> = 0>
  CppFunction(Function function) : CppFunction(std::function{function}, 0) {}

  opforge::Overload overload;
  std::string signature;
  std::optional<DispatchKey> key;

 private:
  template <typename Result, typename... Parameters>
  CppFunction(std::function<Result(Parameters...)> function, int)
      : overload(opforge::bind(function, opforge::Sharing::kFreely)),
        signature(opforge::in_brackets({opforge::in_schema<Parameters>()...}, true) + " -> " +
                  opforge::in_brackets(opforge::results_in_schema(static_cast<std::decay_t<Result>*>(nullptr)), true)) {
  }
};

CppFunction dispatch(DispatchKey key, CppFunction function);
CppFunction dispatch(DeviceType device, CppFunction function);
inline opforge::Schema schema(const char* text, AliasAnalysisKind aliasing = AliasAnalysisKind::FROM_SCHEMA) {
  return {text, aliasing};
}

class Library {
 public:
  explicit Library(std::string space, DispatchKey key = DispatchKey::CatchAll) : space_(std::move(space)), key_(key) {}

  Library& def(const opforge::Schema& schema);
  Library& def(const opforge::Schema& schema, CppFunction function);
  Library& impl(const char* name, CppFunction function);
  template <typename Key>
  Library& impl(const char* name, Key key, CppFunction function) {
    return impl(name, dispatch(key, std::move(function)));
  }

 private:
  std::string space_;
  DispatchKey key_;
  void (*volatile exported_)() = opforge_has_operators;
};

}  // namespace torch

namespace c10 {

// The way before TORCH_LIBRARY, from torch 1.1 on.
class RegisterOperators {
 public:
  class Options {
   public:
    Options&& schema(std::string text) && { return schema_.text = std::move(text), std::move(*this); }
    Options&& aliasAnalysis(AliasAnalysisKind kind) && { return schema_.aliasing = kind, std::move(*this); }
    Options&& kernel(DispatchKey key, torch::CppFunction function) &&;
    template <typename Function, Function* function>
    Options&& kernel(DispatchKey key) && {
      return std::move(*this).kernel(key, function);
    }
    Options&& catchAllKernel(torch::CppFunction function) &&;
    template <typename Function, Function* function>
    Options&& catchAllKernel() && {
      return std::move(*this).catchAllKernel(function);
    }

   private:
    friend RegisterOperators;
    opforge::Schema schema_{"", AliasAnalysisKind::CONSERVATIVE};
    std::vector<torch::CppFunction> kernels_;
  };
  static Options options();

  RegisterOperators() = default;
  template <typename... Rest>
  explicit RegisterOperators(const std::string& schema, Rest&&... rest) {
    op(schema, std::forward<Rest>(rest)...);
  }

  RegisterOperators&& op(Options&& options);
  RegisterOperators&& op(const std::string& schema, Options&& options = RegisterOperators::options());
  template <typename Function, std::enable_if_t<!std::is_same_v<Function, Options>, int> = 0>
  RegisterOperators&& op(const std::string& schema, Function function, Options&& given = options()) {
    return op(schema, std::move(given).catchAllKernel(function));
  }

 private:
  void (*volatile exported_)() = opforge_has_operators;
};

template <typename Signature>
class TypedOperatorHandle;

template <typename Result, typename... Parameters>
class TypedOperatorHandle<Result(Parameters...)> {
 public:
  explicit TypedOperatorHandle(opforge::Object* op) : op_(op) {}
  Result call(Parameters... arguments) const {
    const opforge::Gil gil;
    const opforge::Ref result = opforge::call_operator(op_, {opforge::to_python(arguments)...});
    if constexpr (!std::is_void_v<Result>) {
      Result value = opforge::blank<Result>();
      opforge::Reading how{true, {}, true};
      TORCH_CHECK(opforge::Converter<Result>::read(result.get(), how, value), "The operator's result has another type");
      return value;
    }
  }

 private:
  opforge::Object* op_;
};

class OperatorHandle {
 public:
  explicit OperatorHandle(opforge::Object* op) : op_(op) {}
  template <typename Signature>
  TypedOperatorHandle<Signature> typed() const {
    return TypedOperatorHandle<Signature>(op_);
  }

 private:
  opforge::Object* op_;
};

class Dispatcher {
 public:
  static Dispatcher singleton() { return {}; }
  OperatorHandle findSchemaOrThrow(const char* name, const char* overload) const {
    return OperatorHandle(opforge::find_operator(name, overload));
  }
};

}  // namespace c10

namespace at {

struct AutoDispatchBelowAutograd : opforge::Within {
  AutoDispatchBelowAutograd() : Within("_C._AutoDispatchBelowAutograd") {}
};
struct AutoDispatchBelowADInplaceOrView : opforge::Within {
  AutoDispatchBelowADInplaceOrView() : Within("_C._AutoDispatchBelowADInplaceOrView") {}
};
struct AutoNonVariableTypeMode : AutoDispatchBelowAutograd {
  AutoNonVariableTypeMode(bool = true) {}
};

}  // namespace at

namespace torch::jit {
using c10::RegisterOperators;  // up to torch 1.3
}

#define TORCH_FN(function) (+function)
#define TORCH_SELECTIVE_NAME(name) name
#define TORCH_SELECTIVE_SCHEMA(schema) schema

#define OPFORGE_LIBRARY(fill, variable, ...)               \
  static void fill(::torch::Library&);                     \
  static const bool C10_CONCATENATE(fill, _has_run) = [] { \
    ::torch::Library library(__VA_ARGS__);                 \
    return fill(library), true;                            \
  }();                                                     \
  void fill(::torch::Library& variable)
#define TORCH_LIBRARY(space, variable) OPFORGE_LIBRARY(C10_CONCATENATE(opforge_library_, __COUNTER__), variable, #space)
#define TORCH_LIBRARY_FRAGMENT(space, variable) \
  OPFORGE_LIBRARY(C10_CONCATENATE(opforge_library_, __COUNTER__), variable, #space)
#define TORCH_LIBRARY_IMPL(space, key, variable) \
  OPFORGE_LIBRARY(C10_CONCATENATE(opforge_library_, __COUNTER__), variable, #space, ::c10::DispatchKey::key)
