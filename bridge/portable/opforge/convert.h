// Values between Python and C++, by pybind11's rules. A type that has no Converter does not compile. objects.h and
// classes.h have those of Python's objects and of a source's own classes.
//
// Everything here needs the GIL.
#pragma once

#include <opforge/aten.h>

// Any class of the source's own is taken to have a py::class_. Those of the libraries have conversions in pybind11, and
// so must not compile unless they have one here. This is in no namespace, as GCC would leave that out of names.
template <typename T>
constexpr bool opforge_is_sources_class() {
  std::string_view name = __PRETTY_FUNCTION__;
  name.remove_prefix(name.find("T = ") + 4);
  for (std::string_view other : {"std::", "at::", "c10::", "caffe2::", "torch::", "pybind11::", "opforge::", "_object"})
    if (name.substr(0, other.size()) == other) return false;
  return std::is_class_v<T>;
}

namespace opforge {

// An owned reference to a Python object.
class Ref {
 public:
  Ref() = default;
  explicit Ref(Object* owned) : object_(owned) {}
  Ref(const Ref& other);
  Ref(Ref&& other) noexcept : object_(other.release()) {}
  Ref& operator=(Ref other) {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref();
  Object* get() const { return object_; }
  Object* release() { return std::exchange(object_, nullptr); }

 private:
  Object* object_ = nullptr;
};

// The reading of one call's arguments.
struct Reading {
  bool lenient;                     // whether an int may stand for a float, and the like
  std::optional<c10::Device> card;  // that of the first tensor that is on one
  bool takes_undefined = false;     // whether None stands for an undefined tensor, as it does for an operator
};

// Who owns a C++ object that goes to Python by reference or by pointer: pybind11's return_value_policy.
enum class Policy { automatic, automatic_reference, take_ownership, copy, move, reference, reference_internal };

struct Giving {
  Policy policy = Policy::automatic;
  Object* parent = nullptr;
};

// Each `read` returns whether the object is of that kind.
bool read(Object* object, Reading& how, bool& value);
bool read(Object* object, Reading& how, int64_t& value);
bool read(Object* object, Reading& how, uint64_t& value);
bool read(Object* object, Reading& how, double& value);
bool read(Object* object, Reading& how, std::string_view& value);  // the object's own bytes, with a zero after them
bool read(Object* object, Reading& how, std::string& value);
bool read(Object* object, Reading& how, at::Tensor& value);
bool read(Object* object, Reading& how, c10::ScalarType& value);
bool read(Object* object, Reading& how, c10::Scalar& value);
bool read(Object* object, Reading& how, c10::Device& value);
bool read_dict(Object* object, std::vector<Ref>& keys_and_values);
bool read_sequence(Object* object, std::vector<Ref>& items);
bool read_member(Object* object, Object* enumeration, int64_t& value);
bool is_none(Object* object);

Ref make(bool value);
Ref make(int64_t value);
Ref make(uint64_t value);
Ref make(double value);
Ref make(const std::string& value);
Ref make(const at::Tensor& value);
Ref make(c10::ScalarType value);
Ref make(const c10::Scalar& value);
Ref make(c10::Device value);
Ref make_character(char value);
Ref make_dict(const std::vector<Ref>& keys_and_values);
Ref make_none();
Ref make_list(const std::vector<Ref>& items);
Ref make_tuple(const std::vector<Ref>& items);
Ref make_member(Object* enumeration, int64_t value);

template <typename T, typename = void>
struct Converter {
  static_assert(!sizeof(T), "opforge's bridge does not offer this type as an argument or a result");
};

template <typename T>
Ref to_python(T&& value, Giving how = {}) {
  return Converter<std::decay_t<T>>::make(std::forward<T>(value), how);
}

template <typename T>
constexpr bool is_bound = opforge_is_sources_class<T>();

// The C++ object inside a Python one.
template <typename T>
struct Inside {
  T* pointer = nullptr;
};

// What holds a parameter's value during a call.
template <typename T>
struct Holder {
  using type = std::conditional_t<is_bound<T>, Inside<T>, T>;
};
template <typename T>
struct Holder<c10::ArrayRef<T>> {
  using type = std::vector<T>;
};
template <typename T>
struct Holder<std::optional<c10::ArrayRef<T>>> {
  using type = std::optional<std::vector<T>>;
};
template <typename T>
using Held = typename Holder<std::decay_t<T>>::type;

template <typename T>
T blank() {
  if constexpr (std::is_same_v<T, c10::Device>) {
    return c10::kCPU;
  } else {
    return T();
  }
}

template <typename T>
T& content(T& held) {
  return held;
}
template <typename T>
T& content(Inside<T>& held) {
  return *held.pointer;
}

// Reads one item of a container, and hands it to `keep`.
template <typename T, typename Keep>
bool read_item(Object* object, Reading& how, Keep keep) {
  auto held = blank<std::conditional_t<is_bound<T>, Inside<T>, T>>();
  if (!Converter<decltype(held)>::read(object, how, held)) return false;
  if constexpr (is_bound<T>) {
    keep(*held.pointer);
  } else {
    keep(std::move(held));
  }
  return true;
}

// The items of a temporary are moved.
template <typename Container, typename T, typename Item>
Ref item_to_python(Item&& item, Giving how) {
  constexpr bool stays = std::is_lvalue_reference_v<Container> || std::is_const_v<std::remove_reference_t<Item>>;
  return to_python(static_cast<std::conditional_t<stays, const T&, T&&>>(item), how);
}

template <typename T>
constexpr const char* python_name = std::is_same_v<T, at::Tensor>        ? "Tensor"
                                    : std::is_same_v<T, c10::ScalarType> ? "dtype"
                                    : std::is_same_v<T, c10::Device>     ? "device"
                                    : std::is_same_v<T, c10::Scalar>     ? "number"
                                    : std::is_same_v<T, std::string>     ? "str"
                                    : std::is_same_v<T, double>          ? "float"
                                    : std::is_same_v<T, bool>            ? "bool"
                                                                         : "int";

// `Wide` is the type that T crosses as. A whole number that does not fit T is refused.
template <typename T, typename Wide = T>
struct Plain {
  static bool read(Object* object, Reading& how, T& value) {
    Wide wide = blank<Wide>();
    if (!opforge::read(object, how, wide)) return false;
    value = static_cast<T>(wide);
    if constexpr (std::is_integral_v<T>) return static_cast<Wide>(value) == wide;
    return true;
  }
  static Ref make(const T& value, Giving) { return opforge::make(static_cast<Wide>(value)); }
  static std::string name() { return python_name<Wide>; }
};

template <typename T, typename... Others>
constexpr bool is_any_of = (std::is_same_v<T, Others> || ...);

template <typename T>
struct Converter<T, std::enable_if_t<std::is_integral_v<T> && !is_any_of<T, bool, char, wchar_t, char16_t, char32_t>>>
    : Plain<T, std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>> {};
template <typename T>
struct Converter<T, std::enable_if_t<std::is_floating_point_v<T>>> : Plain<T, double> {};
template <typename T>
struct Converter<
    T, std::enable_if_t<is_any_of<T, bool, std::string, at::Tensor, c10::ScalarType, c10::Scalar, c10::Device>>>
    : Plain<T> {};

template <>
struct Converter<std::string_view> {
  static bool read(Object* object, Reading& how, std::string_view& value) { return opforge::read(object, how, value); }
  static Ref make(std::string_view text, Giving) { return opforge::make(std::string(text)); }
  static std::string name() { return "str"; }
};

// These only go to Python.
template <typename T>
struct Converter<T, std::enable_if_t<is_any_of<T, const char*, char*>>> {
  static Ref make(const char* text, Giving) { return text ? opforge::make(std::string(text)) : make_none(); }
};
template <>
struct Converter<char> {
  static Ref make(char value, Giving) { return make_character(value); }
};
template <typename T>
struct Converter<T, std::enable_if_t<is_any_of<T, std::nullopt_t, std::nullptr_t>>> {
  static Ref make(T, Giving) { return make_none(); }
};
template <typename T>
struct Converter<c10::ArrayRef<T>> {
  static Ref make(c10::ArrayRef<T> values, Giving) {
    std::vector<Ref> items;
    for (const T& value : values) items.push_back(to_python(value));
    return opforge::make_tuple(items);
  }
};

template <typename T>
struct Converter<T, std::enable_if_t<std::is_enum_v<T> && !std::is_same_v<T, c10::ScalarType>>> {
  static inline Object* enumeration = nullptr;  // set by py::enum_
  static bool read(Object* object, Reading&, T& value) {
    int64_t number = 0;
    if (!read_member(object, enumeration, number)) return false;
    value = static_cast<T>(number);
    return true;
  }
  static Ref make(T value, Giving) { return make_member(enumeration, static_cast<int64_t>(value)); }
  static std::string name() { return "enum"; }
};

template <typename T>
struct Converter<std::optional<T>> {
  static bool read(Object* object, Reading& how, std::optional<T>& value) {
    return is_none(object) || read_item<T>(object, how, [&](auto&& item) { value.emplace(decltype(item)(item)); });
  }
  template <typename Value>
  static Ref make(Value&& value, Giving how) {
    return value ? item_to_python<Value, T>(*value, how) : make_none();
  }
  static std::string name() { return Converter<T>::name() + " | None"; }
};

template <typename Container, typename T>
struct Listed {
  static bool read(Object* object, Reading& how, Container& values) {
    std::vector<Ref> items;
    if (!read_sequence(object, items)) return false;
    for (const Ref& each : items)
      if (!read_item<T>(each.get(), how, [&](auto&& item) { values.push_back(decltype(item)(item)); })) return false;
    return true;
  }
  template <typename Values>
  static Ref make(Values&& values, Giving how) {
    std::vector<Ref> items;
    for (auto&& value : values) items.push_back(item_to_python<Values, T>(value, how));
    return make_list(items);
  }
  static std::string name() { return "list[" + Converter<T>::name() + "]"; }
};

template <typename T>
struct Converter<std::vector<T>> : Listed<std::vector<T>, T> {};
template <typename T>
struct Converter<c10::List<T>> : Listed<c10::List<T>, T> {
  static Ref make(const c10::List<T>& shared, Giving) { return to_python(shared.vec()); }
};
template <typename T, size_t N>
struct Converter<std::array<T, N>> : Listed<std::array<T, N>, T> {
  static bool read(Object* object, Reading& how, std::array<T, N>& values) {
    std::vector<T> all;
    if (!Converter<std::vector<T>>::read(object, how, all) || all.size() != N) return false;
    std::move(all.begin(), all.end(), values.begin());
    return true;
  }
};

template <typename Map, typename Key, typename Value>
struct Mapped {
  static constexpr bool is_c10s = std::is_same_v<Map, c10::Dict<Key, Value>>;
  static bool read(Object* object, Reading& how, Map& map) {
    std::vector<Ref> items;
    if (!read_dict(object, items)) return false;
    for (size_t i = 0; i < items.size(); i += 2) {
      Key key{};
      const auto keep = [&](auto&& value) { map.insert_or_assign(key, decltype(value)(value)); };
      if (!Converter<Key>::read(items[i].get(), how, key) || !read_item<Value>(items[i + 1].get(), how, keep))
        return false;
    }
    return true;
  }
  template <typename Entries>
  static Ref make(Entries&& entries, Giving how) {
    std::vector<Ref> items;
    for (auto& each : entries) {
      if constexpr (is_c10s) {
        items.insert(items.end(), {to_python(each.key()), to_python(each.value())});
      } else {
        items.insert(items.end(), {to_python(each.first), item_to_python<Entries, Value>(each.second, how)});
      }
    }
    return make_dict(items);
  }
  static std::string name() { return "dict[" + Converter<Key>::name() + ", " + Converter<Value>::name() + "]"; }
};

template <typename Key, typename Value>
struct Converter<std::map<Key, Value>> : Mapped<std::map<Key, Value>, Key, Value> {};
template <typename Key, typename Value>
struct Converter<std::unordered_map<Key, Value>> : Mapped<std::unordered_map<Key, Value>, Key, Value> {};
template <typename Key, typename Value>
struct Converter<c10::Dict<Key, Value>> : Mapped<c10::Dict<Key, Value>, Key, Value> {};

template <typename T>
struct Several {
  static bool read(Object* object, Reading& how, T& values) {
    std::vector<Ref> items;
    if (!read_sequence(object, items) || items.size() != std::tuple_size_v<T>) return false;
    size_t next = 0;
    const auto one = [&](auto& value) {
      const auto keep = [&](auto&& item) { value = decltype(item)(item); };
      return read_item<std::decay_t<decltype(value)>>(items[next++].get(), how, keep);
    };
    return std::apply([&](auto&... value) { return (one(value) && ...); }, values);
  }
  template <typename Values>
  static Ref make(Values&& values, Giving how) {
    const auto all = [&](auto&&... value) { return opforge::make_tuple({to_python(decltype(value)(value), how)...}); };
    return std::apply(all, std::forward<Values>(values));
  }
  static std::string name() { return "tuple"; }
};

template <typename... T>
struct Converter<std::tuple<T...>> : Several<std::tuple<T...>> {};
template <typename A, typename B>
struct Converter<std::pair<A, B>> : Several<std::pair<A, B>> {};

}  // namespace opforge
