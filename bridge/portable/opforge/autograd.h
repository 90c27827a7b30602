// torch::autograd::Function. Each one runs as a torch.autograd.Function of Python's, which shares its engine.
#pragma once

#include <opforge/ivalue.h>

#include <typeinfo>

namespace opforge {
struct Node;
}

namespace torch::autograd {

using variable_list = std::vector<Variable>;
using tensor_list = variable_list;
using at::AutoGradMode;
using at::GradMode;

class AutogradContext {
 public:
  std::map<std::string, IValue> saved_data;

  void save_for_backward(variable_list tensors);
  void mark_dirty(const variable_list& tensors);
  void mark_non_differentiable(const variable_list& tensors);
  void set_materialize_grads(bool on);
  variable_list get_saved_variables() const;
  bool needs_input_grad(size_t tensor) const;

 private:
  friend opforge::Node;
  opforge::Object* python_ = nullptr;  // Python's context, which owns this one
};

bool any_variable_requires_grad(const variable_list& tensors);
inline void increment_version(const Tensor& tensor) { OPFORGE_WRITE("autograd.graph.increment_version", tensor); }

}  // namespace torch::autograd

namespace opforge {

// One call of a Function. `backward` gives a gradient for each argument, and for each item of a TensorList.
struct Differentiable {
  void note(const at::Tensor& tensor);
  void note(const std::optional<at::Tensor>& tensor);
  void note(const at::TensorList& tensors);
  template <typename T>
  void note(const T&) {
    note(std::optional<at::Tensor>());
  }

  const std::type_info& type;
  std::function<List(torch::autograd::AutogradContext*)> forward;
  List (*backward)(torch::autograd::AutogradContext*, List&);
  std::vector<std::optional<at::Tensor>> inputs = {};
};

List apply_function(const Differentiable& call);

}  // namespace opforge

namespace torch::autograd {

template <typename T>
struct Function {
  template <typename X = T, typename... Arguments>
  static auto apply(Arguments&&... arguments) {
    using Result = decltype(X::forward(nullptr, std::declval<Arguments>()...));
    static_assert(std::is_same_v<Result, Tensor> || std::is_same_v<Result, variable_list>);
    const auto forward = [&](AutogradContext* context) {
      return variable_list{X::forward(context, std::forward<Arguments>(arguments)...)};
    };
    const auto backward = [](AutogradContext* context, variable_list& gradients) -> variable_list {
      return X::backward(context, gradients);
    };
    opforge::Differentiable call{typeid(X), forward, backward};
    (call.note(std::as_const(arguments)), ...);
    if constexpr (std::is_same_v<Result, Tensor>) {
      return Tensor(opforge::apply_function(call).at(0));
    } else {
      return opforge::apply_function(call);
    }
  }
};

}  // namespace torch::autograd
