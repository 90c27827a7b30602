// py::object and its kin. A bound function runs without the GIL, so each of these takes it for as long as it needs it.
#pragma once

#include <opforge/functions.h>

#include <sys/types.h>

#include <stdexcept>

struct _object;  // PyObject

namespace pybind11 {

class handle;
class object;
class accessor;
class iterator;
struct arg;
using ::ssize_t;
using std::size_t;
using return_value_policy = opforge::Policy;

template <typename T>
T cast(const handle& given);

}  // namespace pybind11

namespace opforge {

enum class Place { kAttribute, kItem, kTupleItem };
struct Stolen {};

// Arrives in Python as the built-in exception of that name.
struct BuiltinError : std::runtime_error {
  BuiltinError(const char* name, const std::string& message) : runtime_error(message), name(name) {}
  const char* name;
};

template <typename T>
pybind11::object to_object(T&& value, Giving how = {Policy::automatic_reference});
template <typename T>
pybind11::arg as_argument(T&& value);
pybind11::object call_object(pybind11::handle callable, std::initializer_list<pybind11::arg> arguments);
pybind11::object builtin(const char* name);

// What an object and an accessor both offer. The other parameters only put off the need for those types.
template <typename Self, typename Handle = pybind11::handle, typename Whole = pybind11::object,
          typename Accessor = pybind11::accessor, typename Iterator = pybind11::iterator>
class ObjectApi {
 public:
  template <typename Name>
  Accessor attr(Name&& name) const {
    return {self(), to_object(name), Place::kAttribute};
  }
  template <typename Key>
  Accessor operator[](Key&& key) const {
    return {self(), to_object(key), Place::kItem};
  }
  template <typename... Arguments>
  Whole operator()(Arguments&&... arguments) const {
    return call_object(self(), {as_argument(std::forward<Arguments>(arguments))...});
  }
  template <typename T>
  T cast() const {
    return pybind11::cast<T>(self());
  }
  template <typename T>
  bool contains(T&& item) const {
    return attr("__contains__")(item).template cast<bool>();
  }
  Accessor doc() const { return attr("__doc__"); }
  bool is(const Handle& other) const { return self().ptr() == other.ptr(); }
  bool is_none() const { return opforge::is_none(self().opforge_object()); }
  Iterator begin() const { return Iterator(self()); }
  Iterator end() const { return Iterator(); }

 private:
  Handle self() const { return static_cast<const Self&>(*this); }
};

}  // namespace opforge

namespace pybind11 {

#define OPFORGE_ROW(name, python)                                                      \
  struct name : opforge::BuiltinError {                                                \
    explicit name(const std::string& message = "") : BuiltinError(#python, message) {} \
  };
OPFORGE_ROW(attribute_error, AttributeError)
OPFORGE_ROW(cast_error, RuntimeError)
OPFORGE_ROW(index_error, IndexError)
OPFORGE_ROW(key_error, KeyError)
OPFORGE_ROW(stop_iteration, StopIteration)
OPFORGE_ROW(type_error, TypeError)
OPFORGE_ROW(value_error, ValueError)
#undef OPFORGE_ROW

class handle : public opforge::ObjectApi<handle> {
 public:
  handle(_object* pointer = nullptr) : pointer_(pointer) {}
  _object* ptr() const { return pointer_; }
  opforge::Object* opforge_object() const { return reinterpret_cast<opforge::Object*>(pointer_); }
  explicit operator bool() const { return pointer_; }
  const handle& inc_ref() const;
  const handle& dec_ref() const;
  static bool opforge_holds(handle) { return true; }
  static constexpr const char* opforge_name = "object";

 protected:
  _object* pointer_;
};

class object : public handle {
 public:
  object() = default;
  object(handle given, opforge::Stolen) : handle(given) {}
  object(const object& other) : handle(other) { inc_ref(); }
  object(object&& other) noexcept : handle(other.release()) {}
  object& operator=(object other) {
    std::swap(pointer_, other.pointer_);
    return *this;
  }
  ~object() { dec_ref(); }
  handle release() { return std::exchange(pointer_, nullptr); }
};

template <typename T>
T reinterpret_steal(handle given) {
  return T(given, opforge::Stolen());
}
template <typename T>
T reinterpret_borrow(handle given) {
  return T(given.inc_ref(), opforge::Stolen());
}

// An attribute or an item. It is fetched when it is first read.
class accessor : public opforge::ObjectApi<accessor> {
 public:
  accessor(handle owner, object key, opforge::Place place) : owner_(owner), key_(std::move(key)), place_(place) {}
  accessor(const accessor&) = default;
  void operator=(const accessor& value) && { set(value.get()); }
  template <typename T>
  void operator=(T&& value) && {
    set(opforge::to_object(std::forward<T>(value)));
  }
  operator object() const { return get(); }
  _object* ptr() const { return get().ptr(); }

 private:
  const object& get() const;
  void set(handle value);

  handle owner_;
  object key_;
  opforge::Place place_;
  mutable object value_;
};

class iterator {
 public:
  iterator() = default;
  explicit iterator(handle iterable);
  iterator& operator++();
  const handle& operator*() const { return item_; }
  const handle* operator->() const { return &item_; }
  bool operator==(const iterator& other) const { return item_.ptr() == other.item_.ptr(); }
  bool operator!=(const iterator& other) const { return !(*this == other); }

 private:
  object source_, item_;
};

// A parameter's name and default, or a keyword in a call.
struct arg {
  explicit arg(const char* name = "") : name(name) {}
  template <typename T>
  arg operator=(T&& given) && {
    value = opforge::to_object(std::forward<T>(given));
    return *this;
  }
  arg noconvert(bool on = true) && { return converts = !on, *this; }
  std::string name;
  object value;
  bool converts = true;
};

inline namespace literals {
inline arg operator""_a(const char* name, size_t) { return arg(name); }
}  // namespace literals

template <typename T>
T cast(const handle& given) {
  if constexpr (std::is_base_of_v<object, T>) {
    return T(reinterpret_borrow<object>(given));
  } else {
    static_assert(!std::is_reference_v<T> || opforge::is_bound<std::decay_t<T>>, "It would refer to a temporary");
    const opforge::Gil gil;
    auto held = opforge::blank<std::conditional_t<opforge::is_bound<std::decay_t<T>>, opforge::Held<T>, T>>();
    using Converter = opforge::Converter<decltype(held)>;
    opforge::Reading how{true, {}};
    if (!given || !Converter::read(given.opforge_object(), how, held))
      throw cast_error("Unable to cast a Python object to " + Converter::name());
    return opforge::content(held);
  }
}

template <typename T, std::enable_if_t<!std::is_convertible_v<T, handle>, int> = 0>
object cast(T&& value, return_value_policy policy = return_value_policy::automatic_reference, handle parent = {}) {
  return opforge::to_object(std::forward<T>(value), {policy, parent.opforge_object()});
}

size_t len(handle sized);

}  // namespace pybind11

namespace opforge {

// A Python exception on its way through C++. Sources can catch it as c10::Error too, and Python gets the original back.
class PythonError : public c10::Error {
 public:
  PythonError();  // takes over the one that is set
  bool matches(pybind11::handle type) const;
  void restore() const;

 private:
  explicit PythonError(pybind11::object value);
  pybind11::object value_;
};

template <typename T>
pybind11::object to_object(T&& value, Giving how) {
  const Gil gil;
  return {reinterpret_cast<_object*>(to_python(std::forward<T>(value), how).release()), Stolen()};
}

template <typename T>
pybind11::arg as_argument(T&& value) {
  if constexpr (std::is_same_v<std::decay_t<T>, pybind11::arg>) {
    return value;
  } else {
    return pybind11::arg() = std::forward<T>(value);
  }
}

Ref make(pybind11::handle value);

template <typename T>
constexpr bool is_typed_array = false;  // arrays.h has those

template <typename T>
struct Converter<T, std::enable_if_t<std::is_base_of_v<pybind11::handle, T> && !is_typed_array<T>>> {
  static bool read(Object* object, Reading&, T& value) {
    const pybind11::handle given(reinterpret_cast<_object*>(object));
    if (!T::opforge_holds(given)) return false;
    if constexpr (std::is_same_v<T, pybind11::handle>) {
      value = given;
    } else {
      value = pybind11::reinterpret_borrow<T>(given);
    }
    return true;
  }
  static Ref make(pybind11::handle value, Giving) { return opforge::make(value); }
  static std::string name() { return T::opforge_name; }
};

template <>
struct Converter<pybind11::accessor> {
  static Ref make(const pybind11::accessor& value, Giving) { return opforge::make(pybind11::handle(value.ptr())); }
};

}  // namespace opforge

namespace pybind11 {

using error_already_set = opforge::PythonError;
using gil_scoped_acquire = opforge::Gil;
using gil_scoped_release = opforge::NoGil;

}  // namespace pybind11
