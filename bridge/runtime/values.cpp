// The value types' own functions, and values between Python and C++.

#include "python.h"

namespace opforge {
namespace {

struct Element {
  c10::ScalarType type;
  size_t size;
  const char* cxx_name;
  Operator dtype;
};

Element elements[] = {
    {c10::kFloat, 4, "float", {"float32"}},
    {c10::kLong, 8, "long int", {"int64"}},
    {c10::kInt, 4, "int", {"int32"}},
    {c10::kDouble, 8, "double", {"float64"}},
    {c10::kHalf, 2, "c10::Half", {"float16"}},
    {c10::kBFloat16, 2, "c10::BFloat16", {"bfloat16"}},
    {c10::kBool, 1, "bool", {"bool"}},
    {c10::kByte, 1, "unsigned char", {"uint8"}},
    {c10::kChar, 1, "signed char", {"int8"}},
    {c10::kShort, 2, "short int", {"int16"}},
    {c10::ScalarType::ComplexFloat, 8, "c10::complex<float>", {"complex64"}},
    {c10::ScalarType::ComplexDouble, 16, "c10::complex<double>", {"complex128"}},
};

Element& element(c10::ScalarType type) {
  for (Element& each : elements)
    if (each.type == type) return each;
  AT_ERROR("opforge's bridge has no tensors of the type ", type, ". Build with abi = \"classic\".");
}

bool refuse() {
  PyErr_Clear();
  return false;
}

// An int, or what says that it is one. Leniently, any number but a float, cut towards zero.
Ref whole_number(PyObject* object, bool lenient) {
  if (PyFloat_Check(object)) return {};
  PyObject* number = PyNumber_Index(object);
  if (!number && !refuse() && lenient && PyNumber_Check(object)) number = PyNumber_Long(object);
  return number || refuse() ? Ref(opaque(number)) : Ref();
}

template <PyObject* (*create)(Py_ssize_t), int (*put)(PyObject*, Py_ssize_t, PyObject*)>
Ref make_sequence(const std::vector<Ref>& items) {
  Ref sequence = own(create(items.size()));
  for (size_t i = 0; i < items.size(); ++i) put(raw(sequence), i, Py_NewRef(raw(items[i])));
  return sequence;
}

}  // namespace

Gil::Gil() : state_(PyGILState_Ensure()) {}
Gil::~Gil() { PyGILState_Release(static_cast<PyGILState_STATE>(state_)); }
bool Gil::was_held() const { return state_ == PyGILState_LOCKED; }

NoGil::NoGil() : thread_(PyEval_SaveThread()) {}
NoGil::~NoGil() noexcept(false) { PyEval_RestoreThread(static_cast<PyThreadState*>(thread_)); }

Ref::Ref(const Ref& other) : object_(other.object_) { Py_XINCREF(raw(object_)); }
Ref::~Ref() { Py_XDECREF(raw(object_)); }

bool is_common(c10::ScalarType type) {
  return std::any_of(std::begin(elements), std::end(elements), [&](const Element& each) { return each.type == type; });
}

bool is_none(Object* object) { return raw(object) == Py_None; }

bool read(Object* object, Reading& how, bool& value) {
  PyObject* const given = raw(object);
  const bool has_truth = given == Py_None || PyType_GetSlot(Py_TYPE(given), Py_nb_bool);
  if (!PyBool_Check(given) && !(how.lenient && has_truth)) return false;
  const int truth = PyObject_IsTrue(given);
  value = truth > 0;
  return truth >= 0 || refuse();
}

bool read(Object* object, Reading& how, int64_t& value) {
  const Ref number = whole_number(raw(object), how.lenient);
  return number.get() && ((value = PyLong_AsLongLong(raw(number))) != -1 || !PyErr_Occurred() || refuse());
}

bool read(Object* object, Reading& how, uint64_t& value) {
  const Ref number = whole_number(raw(object), how.lenient);
  return number.get() && ((value = PyLong_AsUnsignedLongLong(raw(number))) != ~0ULL || !PyErr_Occurred() || refuse());
}

bool read(Object* object, Reading& how, double& value) {
  if (!how.lenient && !PyFloat_Check(raw(object))) return false;
  return (value = PyFloat_AsDouble(raw(object))) != -1 || !PyErr_Occurred() || refuse();
}

bool read(Object* object, Reading&, std::string_view& value) {
  Py_ssize_t size = 0;
  char* bytes = nullptr;
  const char* text = PyUnicode_Check(raw(object)) ? PyUnicode_AsUTF8AndSize(raw(object), &size)
                     : PyBytes_AsStringAndSize(raw(object), &bytes, &size) == 0 ? bytes
                                                                                : nullptr;
  if (text) value = std::string_view(text, size);
  return text || refuse();
}

bool read(Object* object, Reading& how, std::string& value) {
  std::string_view text;
  if (!read(object, how, text)) return false;
  value = text;
  return true;
}

bool read(Object* object, Reading&, c10::ScalarType& value) {
  for (Element& each : elements) {
    value = each.type;
    if (find(each.dtype) == raw(object)) return true;
  }
  return false;
}

bool read(Object* object, Reading& how, c10::Scalar& value) {
  int64_t whole = 0;
  if (PyBool_Check(raw(object))) return value = raw(object) == Py_True, true;
  if (PyFloat_Check(raw(object))) return value = PyFloat_AsDouble(raw(object)), true;
  return PyLong_Check(raw(object)) && read(object, how, whole) && (value = whole, true);
}

bool read(Object* object, Reading&, c10::Device& value) {
  if (reinterpret_cast<PyObject*>(Py_TYPE(raw(object))) != TORCH("device")) return false;
  value = c10::Device(text_of(share(raw(object))));
  return true;
}

bool read_dict(Object* object, std::vector<Ref>& items) {
  if (!PyDict_Check(raw(object))) return false;
  PyObject *key, *value;
  for (Py_ssize_t next = 0; PyDict_Next(raw(object), &next, &key, &value);)
    for (PyObject* each : {key, value}) items.push_back(share(each));
  return true;
}

bool read_sequence(Object* object, std::vector<Ref>& items) {
  PyObject* const given = raw(object);
  if (!PySequence_Check(given) || PyUnicode_Check(given) || PyBytes_Check(given)) return false;
  const Py_ssize_t count = PySequence_Size(given);
  for (Py_ssize_t i = 0; i < count; ++i) items.push_back(own(PySequence_GetItem(given, i)));
  return count >= 0 || refuse();
}

bool read_member(Object* object, Object* enumeration, int64_t& value) {
  if (opaque(reinterpret_cast<PyObject*>(Py_TYPE(raw(object)))) != enumeration) return false;
  value = PyLong_AsLongLong(raw(object));
  return true;
}

Ref make(bool value) { return own(PyBool_FromLong(value)); }
Ref make(int64_t value) { return own(PyLong_FromLongLong(value)); }
Ref make(uint64_t value) { return own(PyLong_FromUnsignedLongLong(value)); }
Ref make(double value) { return own(PyFloat_FromDouble(value)); }
Ref make(const std::string& value) { return own(PyUnicode_FromStringAndSize(value.data(), value.size())); }
Ref make(c10::ScalarType value) { return share(find(element(value).dtype)); }
Ref make(const c10::Scalar& value) {
  return value.isFloatingPoint() ? make(value.toDouble())
         : value.isBoolean()     ? make(value.toBool())
                                 : make(value.toLong());
}

Ref make(c10::Device device) {
  static auto& known = *new std::vector<std::pair<c10::Device, Ref>>;
  for (const auto& [each, object] : known)
    if (each == device) return object;
  Ref made = apply(TORCH("device"), raw(make(device.str())));
  known.emplace_back(device, made);
  return made;
}

Ref make_character(char value) { return own(PyUnicode_DecodeLatin1(&value, 1, nullptr)); }
Ref make_none() { return share(Py_None); }
Ref make_list(const std::vector<Ref>& items) { return make_sequence<PyList_New, PyList_SetItem>(items); }
Ref make_tuple(const std::vector<Ref>& items) { return make_sequence<PyTuple_New, PyTuple_SetItem>(items); }

Ref make_dict(const std::vector<Ref>& items) {
  Ref dict = own(PyDict_New());
  for (size_t i = 0; i < items.size(); i += 2)
    if (PyDict_SetItem(raw(dict), raw(items[i]), raw(items[i + 1]))) throw PythonError();
  return dict;
}

Ref make_member(Object* enumeration, int64_t value) {
  TORCH_CHECK_TYPE(enumeration, "This enum cannot go to Python, as no py::enum_ names it.");
  return apply(raw(enumeration), raw(make(value)));
}

void warn(const std::string& message) {
  const Gil gil;
  if (PyErr_WarnEx(PyExc_UserWarning, message.c_str(), 1)) throw PythonError();
}

}  // namespace opforge

namespace c10 {

size_t elementSize(ScalarType type) { return opforge::element(type).size; }

ScalarType get_default_dtype_as_scalartype() {
  const opforge::Gil gil;
  opforge::Reading how{};
  ScalarType type;
  opforge::read(opforge::apply(TORCH("get_default_dtype")).get(), how, type);
  return type;
}

Device::Device(const std::string& name) : Device(name.rfind("cuda", 0) == 0 ? kCUDA : name == "meta" ? kMeta : kCPU) {
  if (const size_t colon = name.find(':'); colon != name.npos) index_ = std::atoi(name.c_str() + colon + 1);
  TORCH_CHECK(str() == name, "Invalid device string: '", name, "'");
}

std::string Device::str() const { return has_index() ? c10::str(type_, ':', int{index_}) : c10::str(type_); }

std::string DeviceTypeName(DeviceType type, bool lower_case) {
  TORCH_CHECK(type == kCPU || type == kCUDA || type == kMeta, "opforge's bridge knows the devices cpu, cuda and meta.");
  if (lower_case) return type == kCPU ? "cpu" : type == kCUDA ? "cuda" : "meta";
  return type == kCPU ? "CPU" : type == kCUDA ? "CUDA" : "META";
}

std::ostream& operator<<(std::ostream& out, DeviceType type) { return out << DeviceTypeName(type, true); }

}  // namespace c10

std::ostream& caffe2::operator<<(std::ostream& out, TypeMeta type) {
  return out << opforge::element(type.toScalarType()).cxx_name;
}

at::DeprecatedTypeProperties& at::DeprecatedTypeProperties::of(DeviceType device, ScalarType dtype) {
  static auto& all = *[] {
    auto* made = new std::vector<DeprecatedTypeProperties>;
    for (DeviceType kind : {kCPU, kCUDA, kMeta})
      for (int type = 0; type <= NumScalarTypes; ++type) made->emplace_back(kind, static_cast<ScalarType>(type));
    return made;
  }();
  return all.at((device == kCPU ? 0 : device == kCUDA ? 1 : 2) * (NumScalarTypes + 1) + static_cast<int>(dtype));
}
