// NumPy's arrays, through its Python functions.

#include <opforge/arrays.h>

#include "python.h"

namespace opforge {
namespace {

py::object numpy(const char* name) { return py::getattr(py::module_::import("numpy"), name); }

py::object tuple_of(const std::vector<ssize_t>& numbers) { return to_object(c10::ArrayRef<ssize_t>(numbers)); }

const char* order_of(int flags, const char* otherwise) {
  return flags & py::array::c_style ? "C" : flags & py::array::f_style ? "F" : otherwise;
}

}  // namespace

bool is_array(py::handle given, const char* dtype, int flags) {
  if (!py::isinstance(given, numpy("ndarray"))) return false;
  const int order = flags & (py::array::c_style | py::array::f_style);
  return (py::reinterpret_borrow<py::array>(given).flags() & order) == order &&
         (!dtype || py::getattr(given, "dtype").attr("__eq__")(dtype).cast<bool>());
}

py::object as_array(py::handle given, const char* dtype, int flags) {
  if (dtype && !(flags & py::array::forcecast) && is_array(given, nullptr, 0))  // raises, where values could be lost
    return as_array(given.attr("astype")(dtype, "K", "safe", false, false), dtype, flags | py::array::forcecast);
  if (!dtype && is_array(given, nullptr, 0)) return py::reinterpret_borrow<py::object>(given);
  return numpy("asarray")(given, dtype, order_of(flags, "K"));
}

py::object make_array(py::handle dtype, const Extents& sizes, const Extents& strides, const void* data, py::handle base,
                      int flags) {
  if (!strides.empty() && strides.size() != sizes.size()) throw std::runtime_error("A stride is needed for each size");
  const py::object steps = strides.empty() ? py::none() : tuple_of(strides);
  const py::object fresh = numpy("ndarray")(tuple_of(sizes), dtype, py::arg("strides") = data ? py::none() : steps,
                                            py::arg("order") = order_of(flags, "C"));
  if (!data) return fresh;
  const bool is_read_only = base && is_array(base, nullptr, 0) && !py::reinterpret_borrow<py::array>(base).writeable();
  const py::dict described = py::getattr(fresh, "__array_interface__");
  described["data"] = py::make_tuple(reinterpret_cast<size_t>(data), is_read_only);
  if (!strides.empty()) described["strides"] = steps;
  const py::object lender = py::module_::import("types").attr("SimpleNamespace")(
      py::arg("__array_interface__") = described, py::arg("base") = base ? base : Py_None);
  const py::object view = numpy("asarray")(lender);
  return base ? view : view.attr("copy")("A");
}

}  // namespace opforge

namespace pybind11 {

dtype::dtype(const std::string& name) : object(opforge::numpy("dtype")(name)) {}
ssize_t dtype::itemsize() const { return attr("itemsize").cast<ssize_t>(); }
char dtype::kind() const { return attr("kind").cast<std::string>()[0]; }
dtype array::dtype() const { return pybind11::dtype(getattr(*this, "dtype"), opforge::Stolen()); }

buffer_info array::request(bool writable) const {
  if (writable) require_writeable();
  const object view = opforge::builtin("memoryview")(*this);
  return {record().data,
          itemsize(),
          size(),
          view.attr("format").cast<std::string>(),
          ndim(),
          {shape(), shape() + ndim()},
          view.attr("strides").cast<std::vector<ssize_t>>(),
          !writeable(),
          view};
}

}  // namespace pybind11
