// py::object and the built-in types.

#include "python.h"

namespace opforge {
namespace {

py::object take_error() {
  const Gil gil;
  PyObject *type, *value, *traceback;
  if (!PyErr_Occurred()) PyErr_SetString(PyExc_RuntimeError, "error_already_set was thrown, and no error is set");
  PyErr_Fetch(&type, &value, &traceback);
  PyErr_NormalizeException(&type, &value, &traceback);
  const Ref unused[] = {Ref(opaque(type)), Ref(opaque(traceback))};
  if (traceback) PyException_SetTraceback(value, traceback);
  return {value, Stolen()};
}

std::string message_of(py::handle error) {
  const Gil gil;
  const Ref text(opaque(PyObject_Str(error.ptr())));
  const char* message = text.get() ? PyUnicode_AsUTF8AndSize(raw(text), nullptr) : nullptr;
  PyErr_Clear();
  return message ? message : "";
}

// The result of a function of CPython's that may run any Python, and so change any tensor.
template <typename... Parameters, typename... Arguments>
py::object run(PyObject* (*function)(Parameters...), Arguments... arguments) {
  const Gil gil;
  PyObject* const result = function(arguments...);
  ++epoch;
  return as_object(own(result));
}

}  // namespace

PythonError::PythonError() : PythonError(take_error()) {}
PythonError::PythonError(py::object value) : Error(message_of(value)), value_(std::move(value)) {}

bool PythonError::matches(py::handle type) const {
  const Gil gil;
  return PyErr_GivenExceptionMatches(value_.ptr(), type.ptr());
}

void PythonError::restore() const { PyErr_SetObject(reinterpret_cast<PyObject*>(Py_TYPE(value_.ptr())), value_.ptr()); }

Ref make(py::handle value) {
  if (!value) throw py::type_error("A py::object that holds nothing cannot go to Python");
  return share(value.ptr());
}

py::object builtin(const char* name) { return py::getattr(py::module_::import("builtins"), name); }

py::object call_object(py::handle callable, std::initializer_list<py::arg> arguments) {
  const Gil gil;
  std::vector<Ref> positional, keywords;
  for (const py::arg& each : arguments) {
    if (!each.name.empty()) keywords.push_back(make(each.name));
    (each.name.empty() ? positional : keywords).push_back(make(each.value));
  }
  return run(PyObject_Call, raw(make(callable)), raw(opforge::make_tuple(positional)), raw(make_dict(keywords)));
}

bool is_a(py::handle given, std::string_view type) {
  const Gil gil;
  PyObject* const object = given.ptr();
  if (!object) return false;
  if (type == "None") return object == Py_None;
  if (type == "module") return PyModule_Check(object);
  if (type == "Callable") return PyCallable_Check(object);
  if (type == "Sequence") return PySequence_Check(object);
  if (type == "Iterable") return Ref(opaque(PyObject_GetIter(object))).get() || refuse();
  return PyType_IsSubtype(Py_TYPE(object), reinterpret_cast<PyTypeObject*>(builtin(type.data()).ptr()));
}

py::object as_a(py::handle given, const char* type) {
  if (is_a(given, type)) return py::reinterpret_borrow<py::object>(given);
  for (std::string_view made : {"bool", "int", "float", "str", "tuple", "list", "dict"})
    if (made == type) return builtin(type)(given);
  if (given) throw py::type_error(c10::str("The object is no ", type));
  return {};
}

py::object make_bytes(const char* data, size_t size) { return run(PyBytes_FromStringAndSize, data, size); }

py::object make_capsule(const void* pointer, void (*destroy)(void*)) {
  const Gil gil;
  const auto finish = [](PyObject* capsule) {
    reinterpret_cast<void (*)(void*)>(PyCapsule_GetContext(capsule))(PyCapsule_GetPointer(capsule, nullptr));
  };
  Ref capsule = own(PyCapsule_New(const_cast<void*>(pointer), nullptr, destroy ? +finish : nullptr));
  PyCapsule_SetContext(raw(capsule), reinterpret_cast<void*>(destroy));
  return as_object(std::move(capsule));
}

py::object make_blanks(const char* type, size_t count) {
  const Gil gil;
  const std::vector<Ref> items(count, make_none());
  return as_object(std::strcmp(type, "list") ? opforge::make_tuple(items) : make_list(items));
}

py::object tuple_of(std::initializer_list<py::object> given) {
  const Gil gil;
  std::vector<Ref> items;
  for (const py::object& each : given) items.push_back(make(each));
  return as_object(opforge::make_tuple(items));
}

}  // namespace opforge

namespace pybind11 {

using opforge::Gil;
using opforge::run;

const handle& handle::inc_ref() const {
  if (!pointer_) return *this;
  const Gil gil;
  Py_INCREF(pointer_);
  return *this;
}

const handle& handle::dec_ref() const {
  if (pointer_) opforge::drop(pointer_);
  return *this;
}

const object& accessor::get() const {
  const auto fetch = place_ == opforge::Place::kAttribute ? PyObject_GetAttr : PyObject_GetItem;
  if (!owner_) throw cast_error("A py::object that holds nothing has no attributes and no items");
  if (!value_) value_ = run(fetch, owner_.ptr(), key_.ptr());
  return value_;
}

void accessor::set(handle value) {
  using opforge::Place;
  const Gil gil;
  const int failed =
      place_ == Place::kTupleItem
          ? PyTuple_SetItem(owner_.ptr(), PyLong_AsSsize_t(key_.ptr()), Py_NewRef(value.ptr()))
          : (place_ == Place::kItem ? PyObject_SetItem : PyObject_SetAttr)(owner_.ptr(), key_.ptr(), value.ptr());
  ++opforge::epoch;
  if (failed) throw error_already_set();
}

iterator::iterator(handle iterable) : source_(run(PyObject_GetIter, iterable.ptr())) { ++*this; }

iterator& iterator::operator++() {
  const Gil gil;
  item_ = reinterpret_steal<object>(PyIter_Next(source_.ptr()));
  ++opforge::epoch;
  if (!item_ && PyErr_Occurred()) throw error_already_set();
  return *this;
}

none::none() : object(opforge::to_object(nullptr)) {}
bool_::bool_(bool value) : object(opforge::to_object(value)) {}
bool_::operator bool() const { return ptr() == Py_True; }
float_::float_(double value) : object(opforge::to_object(value)) {}
float_::operator double() const { return cast<double>(); }
bytes::operator std::string() const { return cast<std::string>(); }
str::str(const std::string& text) : object(opforge::to_object(text)) {}
str::operator std::string() const { return cast<std::string>(); }
accessor tuple::operator[](size_t index) const { return {*this, int_(index), opforge::Place::kTupleItem}; }
dict::Entries dict::begin() const { return Entries(attr("items")()); }

std::pair<handle, handle> dict::Entries::operator*() const {
  const Gil gil;
  PyObject* const both = iterator::operator*().ptr();
  return {PyTuple_GetItem(both, 0), PyTuple_GetItem(both, 1)};
}

size_t len(handle sized) {
  const Gil gil;
  const Py_ssize_t count = PyObject_Size(sized.ptr());
  if (count < 0) throw error_already_set();
  return count;
}

bool isinstance(handle given, handle type) { return opforge::builtin("isinstance")(given, type).ptr() == Py_True; }
bool hasattr(handle given, const char* name) { return getattr(given, name, handle()).ptr(); }
object getattr(handle given, const char* name) { return run(PyObject_GetAttrString, given.ptr(), name); }

object getattr(handle given, const char* name, handle otherwise) {
  const Gil gil;
  if (PyObject* const found = PyObject_GetAttrString(given.ptr(), name)) return reinterpret_steal<object>(found);
  PyErr_Clear();
  return reinterpret_borrow<object>(otherwise);
}

void setattr(handle given, const char* name, handle value) { given.attr(name) = value; }
str repr(handle given) { return run(PyObject_Repr, given.ptr()); }
std::ostream& operator<<(std::ostream& out, const handle& given) { return out << std::string(str(given)); }

}  // namespace pybind11
