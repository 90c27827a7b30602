// The Python classes of py::class_ and py::enum_, and their instances. The GIL guards the tables here.

#include <typeindex>

#include "python.h"

namespace opforge {
namespace {

struct Class {
  PyObject* python;  // lives as the library does
  ClassOptions options;
};

// The destructor of the C++ object may still use what it keeps alive.
struct Content {
  std::vector<Ref> kept;
  Instance instance{};
};

struct Wrapper {
  PyObject_HEAD Content* content;
};

std::map<std::type_index, Class>& classes() {
  static auto& all = *new std::map<std::type_index, Class>;
  return all;
}

// The wrapper of each C++ object that has one.
std::multimap<const void*, PyObject*>& wrappers() {
  static auto& all = *new std::multimap<const void*, PyObject*>;
  return all;
}

const Class& class_of(const std::type_info& type) {
  const auto found = classes().find(type);
  TORCH_CHECK_TYPE(found != classes().end(), "No py::class_ of this module names ", demangled(type));
  return found->second;
}

void free_object(PyObject* self) {
  PyTypeObject* const type = Py_TYPE(self);
  reinterpret_cast<freefunc>(PyType_GetSlot(type, Py_tp_free))(self);
  Py_DECREF(type);
}

void destroy_wrapper(PyObject* self) {
  if (const std::unique_ptr<Content> content{reinterpret_cast<Wrapper*>(self)->content}) {
    const auto [first, last] = wrappers().equal_range(content->instance.pointer);
    const auto found = std::find_if(first, last, [&](const auto& each) { return each.second == self; });
    if (found != last) wrappers().erase(found);
    PyObject *type, *value, *traceback;  // the destructor may call Python while an exception passes
    PyErr_Fetch(&type, &value, &traceback);
    ++epoch;
    content->instance.owner.reset();
    PyErr_Restore(type, value, traceback);
  }
  free_object(self);
}

int refuse_construction(PyObject*, PyObject*, PyObject*) {
  PyErr_SetString(PyExc_TypeError, "No constructor defined!");
  return -1;
}

PyTypeObject* make_type(const char* name, int size, std::vector<PyType_Slot> slots) {
  slots.push_back({});
  PyType_Spec spec{name, size, 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots.data()};
  return reinterpret_cast<PyTypeObject*>(own(PyType_FromSpec(&spec)).release());
}

PyTypeObject* wrapper_type() {
  static PyTypeObject* type = nullptr;
  if (type) return type;
  return type = make_type("opforge.Instance", sizeof(Wrapper),
                          {{Py_tp_new, reinterpret_cast<void*>(PyType_GenericNew)},
                           {Py_tp_init, reinterpret_cast<void*>(refuse_construction)},
                           {Py_tp_dealloc, reinterpret_cast<void*>(destroy_wrapper)}});
}

Content* content_of(PyObject* object) {
  if (!PyType_IsSubtype(Py_TYPE(object), wrapper_type())) return nullptr;
  Content*& content = reinterpret_cast<Wrapper*>(object)->content;
  return content ? content : content = new Content;
}

void fill(PyObject* wrapper, Instance instance) {
  wrappers().emplace(instance.pointer, wrapper);
  content_of(wrapper)->instance = std::move(instance);
}

// A built-in function takes no `self` from its class, and this gives it one.
struct Method {
  PyObject_HEAD PyObject* function;  // lives as the library does
};

PyObject* bind_method(PyObject* method, PyObject* self, PyObject*) {
  static PyObject* bound = nullptr;
  PyObject* const function = reinterpret_cast<Method*>(method)->function;
  if (!self) return Py_NewRef(function);
  return answer(nullptr, 0, [&] {
    if (!bound) bound = raw(attribute(raw(import("types")), "MethodType").release());
    return opforge::apply(bound, function, self);
  });
}

// Puts a new class where pickle finds it.
void place(const py::object& type, py::handle scope, const char* name) {
  py::setattr(type, "__module__", raw(module_name(scope)));
  if (!PyModule_Check(scope.ptr()))
    py::setattr(type, "__qualname__", py::str(text_of(attribute(scope.ptr(), "__qualname__")) + "." + name));
  py::setattr(scope, name, type);
}

}  // namespace

Ref as_method(const Ref& function) {
  static PyTypeObject* type = nullptr;
  if (!type)
    type = make_type("opforge.Method", sizeof(Method), {{Py_tp_descr_get, reinterpret_cast<void*>(bind_method)}});
  Ref method = own(PyType_GenericAlloc(type, 0));
  reinterpret_cast<Method*>(raw(method))->function = Py_NewRef(raw(function));
  return method;
}

void keep_alive(PyObject* keeper, PyObject* kept) {
  if (keeper == Py_None || kept == Py_None) return;
  if (Content* const content = content_of(keeper)) return content->kept.push_back(share(kept));
  send(import("weakref"), "finalize", share(keeper), make(builtin("id")), share(kept));
}

py::object define_class(py::handle scope, const char* name, const std::type_info& type, ClassOptions options) {
  const py::handle base = options.base ? class_of(*options.base).python : reinterpret_cast<PyObject*>(wrapper_type());
  const py::list slots;
  if (!options.base) slots.append("__weakref__");
  if (options.has_dict && !py::getattr(base, "__dictoffset__").cast<bool>()) slots.append("__dict__");
  const py::dict members(py::arg("__slots__") = slots, py::arg("__doc__") = options.doc,
                         py::arg("__init__") = py::getattr(reinterpret_cast<PyObject*>(wrapper_type()), "__init__"));
  const py::object made = builtin("type")(name, py::make_tuple(base), members);
  // With `__slots__`, pickle would take the object to hold nothing else.
  if (PyObject_DelAttrString(made.ptr(), "__slots__")) throw PythonError();
  place(made, scope, name);
  classes()[type] = {made.inc_ref().ptr(), options};
  return made;
}

void define_property(py::handle scope, const char* name, Overload getter, std::optional<Overload> setter) {
  const Ref get = make_function(scope, name, std::move(getter));
  const Ref set = setter ? make_function(scope, name, std::move(*setter)) : make_none();
  py::setattr(scope, name, raw(opforge::apply(builtin("property").ptr(), raw(get), raw(set))));
}

Object* define_enumeration(py::handle scope, const char* name, const std::vector<Parameter>& members) {
  std::vector<Ref> pairs;
  for (const Parameter& member : members) pairs.push_back(make_tuple({make(member.name), member.otherwise}));
  py::object made = as_object(send(import("enum"), "IntEnum", to_python(name), make_list(pairs)));
  place(made, scope, name);
  return made.release().opforge_object();
}

void initialise(py::handle self, Instance instance) {
  const Gil gil;
  TORCH_CHECK_TYPE(instance.pointer, "The factory of py::init gave a null pointer");
  TORCH_CHECK_TYPE(is_instance_of(self, *instance.type), "`self` is no ", class_name(*instance.type));
  if (!content_of(self.ptr())->instance.pointer) fill(self.ptr(), std::move(instance));  // as pybind11, only once
}

bool has_class(const std::type_info& type) { return classes().count(type); }
std::string class_name(const std::type_info& type) { return demangled(type); }

bool is_instance_of(py::handle given, const std::type_info& type) {
  const Gil gil;
  return has_class(type) &&
         PyType_IsSubtype(Py_TYPE(given.ptr()), reinterpret_cast<PyTypeObject*>(class_of(type).python));
}

void* read_instance(Object* object, const std::type_info& wanted, std::shared_ptr<void>* owner) {
  const Content* const content = content_of(raw(object));
  if (!content || !content->instance.pointer) return nullptr;
  void* pointer = content->instance.pointer;
  for (const std::type_info* type = content->instance.type; *type != wanted;) {
    const ClassOptions& options = class_of(*type).options;
    if (!(type = options.base)) return nullptr;
    pointer = options.to_base(pointer);
  }
  if (owner) *owner = content->instance.owner;
  TORCH_CHECK(!owner || *owner, "Python only refers to this ", demangled(wanted), ", and so cannot share it");
  return pointer;
}

Ref find_instance(const Instance& instance) {
  for (auto [each, last] = wrappers().equal_range(instance.pointer); each != last; ++each) {
    // One that is being destroyed may still be here while its weak references are told.
    if (Py_REFCNT(each->second) && *content_of(each->second)->instance.type == *instance.type)
      return share(each->second);
  }
  return {};
}

Ref make_instance(Instance instance, Object* kept) {
  Ref wrapper = own(PyType_GenericAlloc(reinterpret_cast<PyTypeObject*>(class_of(*instance.type).python), 0));
  fill(raw(wrapper), std::move(instance));
  if (kept) keep_alive(raw(wrapper), raw(kept));
  return wrapper;
}

}  // namespace opforge
