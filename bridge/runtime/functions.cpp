// Bound functions: matching a call to an overload, running it, and turning exceptions into Python's.

#include <pthread.h>

#include "python.h"

namespace opforge {
namespace {

struct Function {
  std::string name, doc;
  PyObject* scope;
  PyMethodDef definition;
  std::vector<Overload> overloads;
};

thread_local int calls_in_progress = 0;

// pybind11 holds the GIL throughout a call, and old sources keep static buffers on the strength of that.
std::recursive_mutex turn;
// Its holder does not exist in a child.
const int frees_turn = pthread_atfork(nullptr, nullptr, [] { new (&turn) std::recursive_mutex; });

void set_python_error() {
  try {
    throw;
  } catch (const PythonError& error) {
    error.restore();
  } catch (const BuiltinError& error) {
    PyErr_SetString(builtin(error.name).ptr(), error.what());
  } catch (const c10::AcceleratorError& error) {
    PyErr_SetString(TORCH("AcceleratorError"), error.what());
  }
#define CATCH(cxx, python)                         \
  catch (const cxx& error) {                       \
    PyErr_SetString(PyExc_##python, error.what()); \
  }
  CATCH(c10::IndexError, IndexError)
  CATCH(c10::ValueError, ValueError)
  CATCH(c10::TypeError, TypeError)
  CATCH(c10::NotImplementedError, NotImplementedError)
  CATCH(std::bad_alloc, MemoryError)
  CATCH(std::domain_error, ValueError)
  CATCH(std::invalid_argument, ValueError)
  CATCH(std::length_error, ValueError)
  CATCH(std::range_error, ValueError)
  CATCH(std::out_of_range, IndexError)
  CATCH(std::overflow_error, OverflowError)
  CATCH(std::exception, RuntimeError)
#undef CATCH
  catch (...) {
    PyErr_SetString(PyExc_RuntimeError, "Caught an unknown exception!");
  }
}

// Turns torch-function modes and subclasses off, which C++ would not see either. It needs the GIL.
class ModesOff {
 public:
  ModesOff() : state_(apply(TORCH("_C.DisableTorchFunction"))) {
    apply(TORCH("_C.DisableTorchFunction.__enter__"), raw(state_));
  }
  ~ModesOff() { apply(TORCH("_C.DisableTorchFunction.__exit__"), raw(state_), Py_None, Py_None, Py_None); }

 private:
  const Ref state_;
};

// Whether a mode is on, or an argument may be or hold a subclass. Most calls can do without ModesOff, and its cost.
bool may_be_watched(PyObject* const* given, size_t count) {
  const auto is_plain = [](PyObject* each) {
    const auto type = reinterpret_cast<PyObject*>(Py_TYPE(each));
    return type == TORCH("Tensor") || type == TORCH("nn.Parameter") || PyLong_Check(each) || PyFloat_CheckExact(each);
  };
  return !std::all_of(given, given + count, is_plain) ||
         raw(apply(TORCH("_C._is_torch_function_mode_enabled"))) == Py_True;
}

// Puts a call's arguments in the order of the parameters, and returns whether each found its place.
bool arrange(const Overload& overload, PyObject* const* given, size_t count, PyObject* names,
             std::vector<Object*>& out) {
  if (count > overload.types.size()) return false;
  out.assign(overload.types.size(), nullptr);
  std::transform(given, given + count, out.begin(), opaque);
  const auto& parameters = overload.parameters;
  for (Py_ssize_t i = 0; names && i < PyTuple_Size(names); ++i) {
    const auto named = std::find_if(parameters.begin(), parameters.end(), [&](const Parameter& parameter) {
      return PyUnicode_CompareWithASCIIString(PyTuple_GetItem(names, i), parameter.name.c_str()) == 0;
    });
    if (named == parameters.end() || out[named - parameters.begin()]) return false;
    out[named - parameters.begin()] = opaque(given[count + i]);
  }
  for (size_t i = count; i < parameters.size(); ++i)
    if (!out[i]) out[i] = parameters[i].otherwise.get();
  return std::find(out.begin(), out.end(), nullptr) == out.end();
}

[[noreturn]] void refuse_call(const Function& function, PyObject* const* given, size_t count, PyObject* names) {
  std::string kinds, text;
  Reading how{};
  for (size_t i = 0; i < count + (names ? PyTuple_Size(names) : 0); ++i) {
    kinds += i ? ", " : "";
    if (i >= count && read(opaque(PyTuple_GetItem(names, i - count)), how, text)) kinds += text + "=";
    read(attribute(reinterpret_cast<PyObject*>(Py_TYPE(given[i])), "__name__").get(), how, text);
    kinds += text;
  }
  throw c10::TypeError(c10::str(function.name, "(): incompatible function arguments. It was given (", kinds,
                                "), and takes:\n", function.doc));
}

Function& function_of(PyObject* capsule) { return *static_cast<Function*>(PyCapsule_GetPointer(capsule, nullptr)); }

// Runs the C++ side of a call from Python.
template <typename Body>
PyObject* answer(PyObject* const* given, size_t count, Body body) {
  try {
    std::optional<ModesOff> modes_off;
    if (may_be_watched(given, count)) modes_off.emplace();
    ++epoch;
    return raw(body().release());
  } catch (const abi::__forced_unwind&) {  // Python is ending a daemon thread
    throw;
  } catch (...) {
    set_python_error();
    return nullptr;
  }
}

PyObject* call_function(PyObject* capsule, PyObject* const* given, Py_ssize_t count, PyObject* names) {
  return answer(given, count + (names ? PyTuple_Size(names) : 0), [&] {
    Function& function = function_of(capsule);
    const bool is_kernel = !function.scope;
    if (is_kernel && function.overloads[0].parameters.empty()) take_parameters(function.name, function.overloads[0]);
    std::vector<Object*> arguments;
    // Exact types first, if there is a choice.
    for (int lenient = function.overloads.size() == 1; lenient <= 1; ++lenient) {
      for (const Overload& overload : function.overloads) {
        if (!arrange(overload, given, count, names, arguments)) continue;
        Ref result = overload.invoke(overload, arguments.data(), {lenient == 1, {}, is_kernel});
        if (!result.get()) continue;
        const auto numbered = [&](size_t number) { return raw(number ? arguments.at(number - 1) : result.get()); };
        for (const auto& [keeper, kept] : overload.keepers) keep_alive(numbered(keeper), numbered(kept));
        return result;
      }
    }
    if (!function.overloads[0].is_operator) refuse_call(function, given, count, names);
    return share(Py_NotImplemented);
  });
}

std::string signature(const std::string& name, const Overload& overload) {
  std::string text = name + "(";
  for (size_t i = 0; i < overload.types.size(); ++i) {
    const bool named = i < overload.parameters.size();
    text += c10::str(i ? ", " : "", named ? overload.parameters[i].name : c10::str("arg", i), ": ", overload.types[i],
                     named && overload.parameters[i].otherwise.get() ? " = ..." : "");
  }
  return text + ")\n" + overload.doc + (overload.doc.empty() ? "" : "\n");
}

void add(Function& function, Overload overload) {
  function.doc += signature(function.name, overload);
  function.overloads.push_back(std::move(overload));
  function.definition = {function.name.c_str(), as_entry(call_function), METH_FASTCALL | METH_KEYWORDS,
                         function.doc.c_str()};
}

// Without a scope, it is the kernel of the operator of that name.
Ref make_function(py::handle scope, const std::string& name, Overload overload) {
  Function& function = *new Function{name, "", scope.ptr()};  // lives as the library does
  add(function, std::move(overload));
  const Ref capsule = own(PyCapsule_New(&function, nullptr, nullptr)), module = scope ? module_name(scope) : Ref();
  return own(PyCFunction_NewEx(&function.definition, raw(capsule), raw(module)));
}

}  // namespace

Running::Running(const Reading& arguments, Sharing sharing) : sharing_(sharing), card_(arguments.card) {
  if (sharing_ != Sharing::kKeepsGil) thread_ = PyEval_SaveThread();
  if (sharing_ == Sharing::kOneAtATime) turn.lock();
  ++calls_in_progress;
}

Running::~Running() noexcept(false) {
  --calls_in_progress;
  if (sharing_ == Sharing::kOneAtATime) turn.unlock();
  if (thread_) PyEval_RestoreThread(static_cast<PyThreadState*>(thread_));
}

void describe(Overload& overload, const char* doc) { overload.doc = doc; }

void describe(Overload& overload, const py::arg& parameter) {
  overload.parameters.push_back({parameter.name, parameter.value ? make(parameter.value) : Ref(), parameter.converts});
}

void define(py::handle scope, const char* name, Overload overload, bool is_method) {
  if (is_method && !overload.parameters.empty()) overload.parameters.insert(overload.parameters.begin(), {"self", {}});
  TORCH_CHECK(overload.parameters.empty() || overload.parameters.size() == overload.types.size(), name,
              " has a py::arg for some of its parameters only");
  const py::object earlier = py::getattr(scope, name, py::none());
  if (PyCFunction_Check(earlier.ptr()) && PyCFunction_GetFunction(earlier.ptr()) == as_entry(call_function)) {
    Function& function = function_of(PyCFunction_GetSelf(earlier.ptr()));
    if (function.scope == scope.ptr()) return add(function, std::move(overload));
  }
  const Ref function = make_function(scope, name, std::move(overload));
  py::setattr(scope, name, raw(is_method ? as_method(function) : function));
  // As in a class that Python defines, what is equal by value has no hash unless it is given one.
  if (is_method && !std::strcmp(name, "__eq__") && !scope.attr("__dict__").contains("__hash__"))
    py::setattr(scope, "__hash__", py::none());
}

}  // namespace opforge

extern "C" void opforge_exit(int status) {
  TORCH_CHECK(!opforge::calls_in_progress, "The extension called exit(", status, "). It may have printed why.");
  (std::exit)(status);
}
