// Runs a torch::autograd::Function as a torch.autograd.Function, whose arguments are a Node and the tensors.

#include <typeindex>

#include "python.h"

namespace opforge {

// What lasts from a forward to its backward. Python's context owns it.
struct Node {
  enum Input { kOther, kUndefined, kTensor };

  static Node& of(PyObject* capsule) {
    void* const node = PyCapsule_GetPointer(capsule, nullptr);
    return node ? *static_cast<Node*>(node) : throw PythonError();
  }

  static Ref forward(PyObject* python, PyObject* capsule) {
    Node& node = of(capsule);
    TORCH_CHECK(node.call,
                "torch.jit.trace cannot record a C++ autograd function of a portable module, unless it is called "
                "through torch.ops");
    if (PyObject_SetAttrString(python, "opforge_node", capsule)) throw PythonError();
    node.context.python_ = opaque(python);
    const Differentiable& call = *std::exchange(node.call, nullptr);
    const List outputs = [&] {
      const Running running({}, node.sharing);
      return call.forward(&node.context);
    }();
    return to_python(at::TensorList(outputs));
  }

  static Ref backward(PyObject* python, c10::ArrayRef<PyObject*> given) {
    Node& node = of(raw(attribute(python, "opforge_node")));
    List gradients(given.size());
    Reading how{true, {}, true};
    for (size_t i = 0; i < given.size(); ++i) read(opaque(given[i]), how, gradients[i]);
    const List results = [&] {
      const Running running(how, Sharing::kFreely);
      return node.differentiate(&node.context, gradients);
    }();
    const size_t count = node.inputs.size();
    TORCH_CHECK(results.size() >= count, "A backward gave ", results.size(), " gradients for ", count, " arguments");
    List of_tensors(1);
    for (size_t i = 0; i < results.size(); ++i) {
      const Input input = i < count ? node.inputs[i] : kOther;
      TORCH_CHECK(input != kOther || !results[i].defined(), "A backward gave a gradient for argument ", i + 1,
                  ", which is no tensor");
      if (input != kOther) of_tensors.push_back(input == kTensor ? results[i] : at::Tensor());
    }
    return to_python(at::TensorList(of_tensors));
  }

  const Differentiable* call;  // only until its forward has run
  Sharing sharing;
  decltype(Differentiable::backward) differentiate;
  std::vector<Input> inputs = {};
  torch::autograd::AutogradContext context = {};
};

namespace {

// Their first arguments are no tensors, and no reason to look for a subclass.
PyObject* run_forward(PyObject*, PyObject* const* given, Py_ssize_t count) {
  return answer(given + 2, count - 2, [&] { return Node::forward(given[0], given[1]); });
}

PyObject* run_backward(PyObject*, PyObject* const* given, Py_ssize_t count) {
  return answer(given + 1, count - 1, [&] { return Node::backward(given[0], {given + 1, given + count}); });
}

PyObject* python_function(const std::type_info& type) {
  static PyMethodDef forward{"forward", as_entry(run_forward), METH_FASTCALL, nullptr};
  static PyMethodDef backward{"backward", as_entry(run_backward), METH_FASTCALL, nullptr};
  static auto& known = *new std::map<std::type_index, PyObject*>;
  if (const auto found = known.find(type); found != known.end()) return found->second;
  const Ref members = make_dict({to_python("forward"), own(PyCFunction_NewEx(&forward, nullptr, nullptr)),
                                 to_python("backward"), own(PyCFunction_NewEx(&backward, nullptr, nullptr))});
  const Ref bases = opforge::make_tuple({share(TORCH("autograd.Function"))});
  const Ref made = apply(TORCH("autograd.Function.__class__"), raw(make(demangled(type))), raw(bases), raw(members));
  return known[type] = raw(attribute(raw(made), "apply").release());
}

void tell(Object* context, const char* method, const List& tensors) {
  const Gil gil;
  own(PyObject_CallObject(raw(attribute(raw(context), method)), raw(to_python(at::TensorList(tensors)))));
}

List defined_ones(List tensors) {
  tensors.erase(std::remove_if(tensors.begin(), tensors.end(), [](const auto& x) { return !x.defined(); }),
                tensors.end());
  return tensors;
}

List tensors_in(const Ref& sequence) {
  List tensors;
  Reading how{true, {}, true};
  Converter<List>::read(sequence.get(), how, tensors);
  return tensors;
}

}  // namespace

void Differentiable::note(const at::Tensor& tensor) { inputs.push_back(tensor); }
void Differentiable::note(const std::optional<at::Tensor>& x) {
  inputs.push_back(x && x->defined() ? x : std::nullopt);
}
void Differentiable::note(const at::TensorList& tensors) {
  inputs.insert(inputs.end(), tensors.begin(), tensors.end());
}

List apply_function(const Differentiable& call) {
  const Gil gil;
  auto* const node = new Node{&call, gil.was_held() ? Sharing::kKeepsGil : Sharing::kFreely, call.backward};
  std::vector<Ref> arguments{make(make_capsule(node, [](void* each) { delete static_cast<Node*>(each); }))};
  for (const auto& input : call.inputs) {
    node->inputs.push_back(!input ? Node::kOther : input->defined() ? Node::kTensor : Node::kUndefined);
    if (input) arguments.push_back(make(*input));
  }
  return tensors_in(own(PyObject_CallObject(python_function(call.type), raw(opforge::make_tuple(arguments)))));
}

}  // namespace opforge

namespace torch::autograd {

using opforge::defined_ones;
using opforge::tell;

void AutogradContext::save_for_backward(variable_list tensors) { tell(python_, "save_for_backward", tensors); }
void AutogradContext::mark_dirty(const variable_list& tensors) { tell(python_, "mark_dirty", defined_ones(tensors)); }

void AutogradContext::mark_non_differentiable(const variable_list& tensors) {
  tell(python_, "mark_non_differentiable", defined_ones(tensors));
}

void AutogradContext::set_materialize_grads(bool on) { py::handle(raw(python_)).attr("set_materialize_grads")(on); }

variable_list AutogradContext::get_saved_variables() const {
  const opforge::Gil gil;
  return opforge::tensors_in(opforge::attribute(raw(python_), "saved_tensors"));
}

bool AutogradContext::needs_input_grad(size_t tensor) const {
  return py::handle(raw(python_)).attr("needs_input_grad")[tensor + 1].cast<bool>();
}

bool any_variable_requires_grad(const variable_list& tensors) {
  return std::any_of(tensors.begin(), tensors.end(), [](const Tensor& x) { return x.defined() && x.requires_grad(); });
}

}  // namespace torch::autograd
