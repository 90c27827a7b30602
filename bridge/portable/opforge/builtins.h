// Python's built-in types and functions, under pybind11's names.
#pragma once

#include <opforge/objects.h>

namespace opforge {

// Whether an object is of the type of that name; and the object itself, or else what pybind11 makes of it.
bool is_a(pybind11::handle given, std::string_view type);
pybind11::object as_a(pybind11::handle given, const char* type);

pybind11::object make_bytes(const char* data, size_t size);
pybind11::object make_capsule(const void* pointer, void (*destroy)(void*));
pybind11::object make_blanks(const char* type, size_t count);
pybind11::object tuple_of(std::initializer_list<pybind11::object> items);
bool is_instance_of(pybind11::handle given, const std::type_info& type);

}  // namespace opforge

#define OPFORGE_PYTHON_TYPE(name, python)                                          \
  name(handle given, opforge::Stolen stolen) : object(given, stolen) {}            \
  name(handle given) : object(opforge::as_a(given, python)) {}                     \
  name(const accessor& given) : name(handle(given.ptr())) {}                       \
  static bool opforge_holds(handle given) { return opforge::is_a(given, python); } \
  static constexpr const char* opforge_name = python

namespace pybind11 {

struct none : object {
  OPFORGE_PYTHON_TYPE(none, "None");
  none();
};

struct bool_ : object {
  OPFORGE_PYTHON_TYPE(bool_, "bool");
  bool_(bool value = false);
  operator bool() const;
};

struct int_ : object {
  OPFORGE_PYTHON_TYPE(int_, "int");
  template <typename T = int, std::enable_if_t<std::is_integral_v<T>, int> = 0>
  int_(T value = 0) : object(opforge::to_object(+value)) {}
  template <typename T, std::enable_if_t<std::is_integral_v<T>, int> = 0>
  operator T() const {
    return static_cast<T>(cast<std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>>());
  }
};

struct float_ : object {
  OPFORGE_PYTHON_TYPE(float_, "float");
  float_(double value = 0);
  operator double() const;
};

struct bytes : object {
  OPFORGE_PYTHON_TYPE(bytes, "bytes");
  bytes(const char* data, size_t size) : object(opforge::make_bytes(data, size)) {}
  bytes(const char* text = "") : bytes(text, std::strlen(text)) {}
  bytes(const std::string& text) : bytes(text.data(), text.size()) {}
  operator std::string() const;
};

struct str : object {
  OPFORGE_PYTHON_TYPE(str, "str");
  str(const std::string& text);
  str(const char* text = "") : str(std::string(text)) {}
  explicit str(const bytes& encoded) : str(std::string(encoded)) {}
  operator std::string() const;
  template <typename... Arguments>
  str format(Arguments&&... arguments) const {
    return attr("format")(std::forward<Arguments>(arguments)...);
  }
};

#define OPFORGE_SIZED                        \
  size_t size() const { return len(*this); } \
  bool empty() const { return size() == 0; }

struct tuple : object {
  OPFORGE_PYTHON_TYPE(tuple, "tuple");
  OPFORGE_SIZED
  template <typename T = int, std::enable_if_t<std::is_integral_v<T>, int> = 0>
  explicit tuple(T count = 0) : object(opforge::make_blanks("tuple", count)) {}
  accessor operator[](size_t index) const;
};

struct list : object {
  OPFORGE_PYTHON_TYPE(list, "list");
  OPFORGE_SIZED
  template <typename T = int, std::enable_if_t<std::is_integral_v<T>, int> = 0>
  explicit list(T count = 0) : object(opforge::make_blanks("list", count)) {}
  template <typename T>
  void append(T&& item) const {
    attr("append")(std::forward<T>(item));
  }
};

struct dict : object {
  OPFORGE_PYTHON_TYPE(dict, "dict");
  OPFORGE_SIZED
  template <typename... Named, std::enable_if_t<(std::is_same_v<Named, arg> && ...), int> = 0>
  explicit dict(const Named&... items) : object(opforge::call_object(opforge::builtin("dict"), {items...})) {}

  struct Entries : iterator {
    using iterator::iterator;
    std::pair<handle, handle> operator*() const;
    void operator->() const = delete;
  };
  Entries begin() const;
  Entries end() const { return {}; }
};

struct sequence : object {
  OPFORGE_PYTHON_TYPE(sequence, "Sequence");
  OPFORGE_SIZED
  sequence() = default;
};

struct iterable : object {
  OPFORGE_PYTHON_TYPE(iterable, "Iterable");
  iterable() = default;
};

struct function : object {
  OPFORGE_PYTHON_TYPE(function, "Callable");
  function() = default;
};

// Frees memory when the last array over it has gone.
struct capsule : object {
  capsule(const void* pointer, void (*destroy)(void*)) : object(opforge::make_capsule(pointer, destroy)) {}
};

#undef OPFORGE_SIZED

template <typename... Items>
tuple make_tuple(Items&&... items) {
  return opforge::tuple_of({opforge::to_object(std::forward<Items>(items))...});
}

template <typename... Arguments>
void print(Arguments&&... arguments) {
  opforge::call_object(opforge::builtin("print"), {opforge::as_argument(std::forward<Arguments>(arguments))...});
}

template <typename T>
bool isinstance(handle given) {
  if constexpr (std::is_base_of_v<handle, T>) {
    return T::opforge_holds(given);
  } else {
    return opforge::is_instance_of(given, typeid(T));
  }
}
bool isinstance(handle given, handle type);
bool hasattr(handle given, const char* name);
object getattr(handle given, const char* name);
object getattr(handle given, const char* name, handle otherwise);
void setattr(handle given, const char* name, handle value);
str repr(handle given);
std::ostream& operator<<(std::ostream& out, const handle& given);

}  // namespace pybind11

// A Python function as a callback.
template <typename Result, typename... Parameters>
struct opforge::Converter<std::function<Result(Parameters...)>> {
  static bool read(Object* object, Reading& how, std::function<Result(Parameters...)>& value) {
    pybind11::function callable;
    if (is_none(object)) return how.lenient;
    if (!Converter<pybind11::function>::read(object, how, callable)) return false;
    value = [callable](Parameters... arguments) -> Result {
      const pybind11::object result = callable(std::forward<Parameters>(arguments)...);
      if constexpr (!std::is_void_v<Result>) return pybind11::cast<Result>(result);
    };
    return true;
  }
  static std::string name() { return "Callable"; }
};
