// Calls an operator of torch's.

#include "python.h"

#ifdef OPFORGE_WRITTEN_FOR
#include <opforge/old_meaning.h>

#include <deque>
#endif

namespace opforge {
namespace {

Ref make_argument(const Argument& argument);

Ref make_format(c10::MemoryFormat format) {
  static Operator formats[] = {{"contiguous_format"}, {"preserve_format"}, {"channels_last"}, {"channels_last_3d"}};
  return share(find(formats[static_cast<int>(format)]));
}

Ref make_index(const at::indexing::TensorIndex& index) {
  const auto bound = [&](int which) { return make_argument(index.slice.bounds[which]); };
  switch (index.kind) {
    case index.kEllipsis: return share(Py_Ellipsis);
    case index.kSlice: return own(PySlice_New(raw(bound(0)), raw(bound(1)), raw(bound(2))));
    case index.kTensor: return make(index.tensor);
    default: return make_argument(index.value);
  }
}

template <typename T>
Ref make_all(const Argument& argument, Ref (*make_one)(const T&)) {
  Ref tuple = own(PyTuple_New(argument.count));
  for (size_t i = 0; i < argument.count; ++i)
    PyTuple_SetItem(raw(tuple), i, raw(make_one(static_cast<const T*>(argument.pointer)[i]).release()));
  return tuple;
}

Ref make_argument(const Argument& argument) {
  switch (argument.kind) {
    case Argument::kScalar: return make(argument.scalar);
    case Argument::kTensor: return make(*static_cast<const at::Tensor*>(argument.pointer));
    case Argument::kInts: return make_all<int64_t>(argument, [](const int64_t& each) { return make(each); });
    case Argument::kTensors: return make_all<at::Tensor>(argument, make);
    case Argument::kIndices: return make_all<at::indexing::TensorIndex>(argument, make_index);
    case Argument::kDtype: return make(static_cast<c10::ScalarType>(argument.count));
    case Argument::kFormat: return make_format(static_cast<c10::MemoryFormat>(argument.count));
    case Argument::kText: return to_python(static_cast<const char*>(argument.pointer));
    default: return make_none();
  }
}

class Keywords {
 public:
  PyObject* get() const { return raw(dict_); }

  void add(const char* name, const Ref& value) {
    if (!dict_.get()) dict_ = own(PyDict_New());
    if (PyDict_SetItem(get(), interned(name), raw(value))) throw PythonError();
  }

  void add(const c10::TensorOptions& options) {
    if (const auto dtype = options.scalar_type_opt()) add("dtype", make(*dtype));
    if (const auto device = options.device_opt()) add("device", make(*device));
    if (const auto format = options.memory_format_opt()) add("memory_format", make_format(*format));
    if (options.requires_grad()) add("requires_grad", make(true));
    if (options.pinned_memory()) add("pin_memory", make(true));
  }

 private:
  // Keywords are literals, so their addresses tell them apart.
  static PyObject* interned(const char* name) {
    static auto& known = *new std::vector<std::pair<const char*, Ref>>;
    for (const auto& [each, object] : known)
      if (each == name) return raw(object);
    return raw(known.emplace_back(name, own(PyUnicode_InternFromString(name))).second);
  }

  Ref dict_;
};

Ref invoke_as_today(Operator& op, c10::ArrayRef<Argument> arguments) {
  const auto by_position = [](const Argument& each) { return !each.keyword && each.kind != Argument::kOptions; };
  const Ref positional = own(PyTuple_New(std::count_if(arguments.begin(), arguments.end(), by_position)));
  Keywords keywords;
  Py_ssize_t next = 0;
  for (const Argument& each : arguments) {
    // Python would get None, which for `out` and the like means something else.
    TORCH_CHECK(each.kind != Argument::kTensor || static_cast<const at::Tensor*>(each.pointer)->defined(), "torch.",
                op.path, " was given an undefined tensor");
    if (by_position(each)) {
      PyTuple_SetItem(raw(positional), next++, raw(make_argument(each).release()));
    } else if (each.kind == Argument::kOptions) {
      keywords.add(*static_cast<const c10::TensorOptions*>(each.pointer));
    } else if (each.kind != Argument::kNone) {
      keywords.add(each.keyword, make_argument(each));
    }
  }
  return own(PyObject_Call(find(op), raw(positional), keywords.get()));
}

const at::Tensor& tensor_of(const Argument& argument) { return *static_cast<const at::Tensor*>(argument.pointer); }

// Where the result is the operator's own argument, so is its handle, whose facts need not be read again.
at::Tensor as_tensor(const Ref& result, Arguments arguments) {
  for (const Argument& each : arguments)
    if (each.kind == Argument::kTensor && tensor_of(each).opforge_handle()->object() == result.get())
      return tensor_of(each);
  return at::Tensor(std::make_shared<Handle>(result.get()));
}

#ifdef OPFORGE_WRITTEN_FOR

struct Changed {
  unsigned changes;
  bool is_in_place;
};

Changed changed(const Operator& op) {
  static auto& known = *new std::unordered_map<const Operator*, Changed>;
  if (const auto found = known.find(&op); found != known.end()) return found->second;
  std::string name = op.path;
  if (name.rfind("ops.", 0) == 0) name.erase(name.rfind('.'));  // its overload
  name.erase(0, name.rfind('.') + 1);
  const bool is_in_place = name.back() == '_';
  return known[&op] = {old_meaning::changes_of(name.substr(0, name.size() - is_in_place)), is_in_place};
}

void describe(old_meaning::Call& call, const Argument& each) {
  if (each.kind == Argument::kTensor) {
    TORCH_CHECK(tensor_of(each).defined(), "An operator was given an undefined tensor");
    each.keyword ? void(call.out = tensor_of(each)) : call.inputs.push_back(tensor_of(each));
  }
  const auto* options =
      each.kind == Argument::kOptions ? static_cast<const c10::TensorOptions*>(each.pointer) : nullptr;
  call.names_dtype |= options && options->scalar_type_opt();
  call.names_format |= each.kind == Argument::kFormat || (options && options->memory_format_opt());
  call.names_rounding |= each.kind == Argument::kText;
}

Ref invoke(Operator& op, Arguments given) {
  const auto [changes, is_in_place] = changed(op);
  if (!changes) return invoke_as_today(op, given);
  old_meaning::Call call(changes);
  for (const Argument& each : given) describe(call, each);
  if (is_in_place) call.out = call.inputs.at(0);

  std::vector<Argument> arguments(given);
  std::deque<at::Tensor> tensors;  // an Argument only borrows
  for (Argument& each : arguments) {
    if (each.kind == Argument::kScalar) each.scalar = call.argument(each.scalar);
    if (each.kind == Argument::kTensor) each.pointer = &tensors.emplace_back(call.argument(tensor_of(each)));
  }
  if (call.divides_whole_numbers()) arguments.push_back(Argument("trunc").named("rounding_mode"));

  const Ref result = invoke_as_today(op, arguments);
  if (call.out.defined()) ++epoch;
  const auto finish = [&](const Ref& each) { return make(call.finish(as_tensor(each, given))); };
  std::vector<Ref> several;
  if (!PyTuple_Check(raw(result)) || !read_sequence(result.get(), several)) return finish(result);
  std::transform(several.begin(), several.end(), several.begin(), finish);
  return opforge::make_tuple(several);
}

#else

Ref invoke(Operator& op, Arguments arguments) { return invoke_as_today(op, arguments); }

#endif

}  // namespace

void call_to_write(Operator& op, Arguments arguments) {
  const Gil gil;
  const struct NextEpoch {
    ~NextEpoch() { ++epoch; }  // after a failure too: the operator may have resized its output first
  } next;
  invoke(op, arguments);
}

c10::Scalar call_for_scalar(Operator& op, Arguments arguments) {
  const Gil gil;
  const Ref result = invoke(op, arguments);
  if (PyBool_Check(raw(result))) return raw(result) == Py_True;
  const c10::Scalar value = PyFloat_Check(raw(result)) ? c10::Scalar(PyFloat_AsDouble(raw(result)))
                                                       : c10::Scalar(PyLong_AsLongLong(raw(result)));
  if (PyErr_Occurred()) throw PythonError();
  return value;
}

at::Tensor call_for_tensor(Operator& op, Arguments arguments) {
  const Gil gil;
  return as_tensor(invoke(op, arguments), arguments);
}

std::vector<at::Tensor> call_for_tensors(Operator& op, Arguments arguments) {
  const Gil gil;
  std::vector<Ref> items;
  read_sequence(invoke(op, arguments).get(), items);
  std::vector<at::Tensor> tensors;
  for (const Ref& item : items) tensors.push_back(as_tensor(item, arguments));
  return tensors;
}

}  // namespace opforge
