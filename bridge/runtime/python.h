// The runtime's hold on CPython, through the limited API alone.
#pragma once

#include <Python.h>
#include <cxxabi.h>
#include <opforge/extension.h>

namespace opforge {

inline PyObject* raw(Object* object) { return reinterpret_cast<PyObject*>(object); }
inline PyObject* raw(const Ref& ref) { return raw(ref.get()); }
inline Object* opaque(PyObject* object) { return reinterpret_cast<Object*>(object); }

// Drops a reference from any thread. Static tensors outlive the interpreter, and then there is nothing to drop.
inline void drop(PyObject* object) {
  if (!Py_IsInitialized()) return;
  const Gil gil;
  Py_XDECREF(object);
}

// Takes over the new reference that a CPython function returned, or throws the error that it set.
inline Ref own(PyObject* result) {
  if (!result) throw PythonError();
  return Ref(opaque(result));
}

inline Ref share(PyObject* object) { return own(Py_NewRef(object)); }
inline py::object as_object(Ref owned) { return {raw(owned.release()), Stolen()}; }
inline Ref import(const char* name) { return own(PyImport_ImportModule(name)); }
inline Ref attribute(PyObject* object, const char* name) { return own(PyObject_GetAttrString(object, name)); }

inline PyObject* find(Operator& op) {
  if (!op.callable) {
    Ref found = import("torch");
    std::istringstream path(op.path);
    for (std::string name; std::getline(path, name, '.');) found = attribute(raw(found), name.c_str());
    op.callable = found.release();
  }
  return raw(op.callable);
}

template <typename... Objects>
Ref apply(PyObject* callable, Objects*... arguments) {
  return own(PyObject_CallFunctionObjArgs(callable, arguments..., nullptr));
}

// Calls a method. Its arguments are Refs.
template <typename... Refs>
Ref send(const Ref& object, const char* method, const Refs&... arguments) {
  return opforge::apply(raw(attribute(raw(object), method)), raw(arguments)...);
}

inline std::string text_of(const Ref& object) {
  std::string text;
  Reading how{};
  read(own(PyObject_Str(raw(object))).get(), how, text);
  return text;
}

inline std::string demangled(const std::type_info& type) {
  const std::unique_ptr<char, void (*)(void*)> name(abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr), free);
  return name ? name.get() : type.name();
}

inline Ref module_name(py::handle scope) {
  return attribute(scope.ptr(), PyModule_Check(scope.ptr()) ? "__name__" : "__module__");
}

// In values.cpp.
bool is_common(c10::ScalarType type);
// In classes.cpp.
Ref as_method(const Ref& function);
void keep_alive(PyObject* keeper, PyObject* kept);
// In library.cpp.
void take_parameters(const std::string& name, Overload& kernel);

template <typename Function>
PyCFunction as_entry(Function* function) {
  return reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(function));
}

}  // namespace opforge

// `torch.PATH`, looked up once.
#define TORCH(path)                    \
  [] {                                 \
    static opforge::Operator op{path}; \
    return opforge::find(op);          \
  }()
