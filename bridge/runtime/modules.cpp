// The library as a Python module, and other modules.

#include "python.h"

namespace opforge {
namespace {

void (*fill_module)(py::module_&);
Sharing sharing_of_module;

int execute_module(PyObject* module) {
  try {
    TORCH("Tensor");  // a module that cannot work without torch says so when it is imported
    auto wrapped = py::reinterpret_borrow<py::module_>(module);
    fill_module(wrapped);
    return 0;
  } catch (...) {
    set_python_error();
    return -1;
  }
}

}  // namespace

Sharing module_sharing() { return sharing_of_module; }

Object* start_module(const char* name, void (*fill)(py::module_&), bool sees_python) {
  static PyModuleDef_Slot slots[] = {{Py_mod_exec, reinterpret_cast<void*>(execute_module)}, {}};
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, name, nullptr, 0, nullptr, slots};
  fill_module = fill;
  sharing_of_module = sees_python ? Sharing::kKeepsGil : Sharing::kOneAtATime;
  return opaque(PyModuleDef_Init(&definition));
}

}  // namespace opforge

py::module_ py::module_::import(const char* name) {
  const opforge::Gil gil;
  return opforge::as_object(opforge::import(name));
}

py::module_ py::module_::def_submodule(const char* name, const char* doc) {
  using namespace opforge;
  const Gil gil;
  PyObject* const added = PyImport_AddModule((text_of(module_name(*this)) + "." + name).c_str());
  if (!added) throw PythonError();
  if (doc) setattr(added, "__doc__", str(doc));
  setattr(*this, name, added);
  return reinterpret_borrow<module_>(added);
}
