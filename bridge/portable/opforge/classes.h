// py::class_ and py::enum_. The Python object shares the C++ one through a std::shared_ptr, whatever holder is named.
#pragma once

#include <opforge/modules.h>

namespace pybind11 {

struct dynamic_attr {};
struct arithmetic {};
struct multiple_inheritance {};
struct module_local {};  // as every class of a portable module is

}  // namespace pybind11

namespace opforge {

struct ClassOptions {
  const std::type_info* base = nullptr;
  void* (*to_base)(void*) = nullptr;
  bool has_dict = false;
  const char* doc = nullptr;
};

// Where a C++ object lies, and what it is. Without an owner, Python only refers to it.
struct Instance {
  void* pointer;
  const std::type_info* type;
  std::shared_ptr<void> owner;
};

pybind11::object define_class(pybind11::handle scope, const char* name, const std::type_info&, ClassOptions options);
void define_property(pybind11::handle scope, const char* name, Overload getter, std::optional<Overload> setter);
Object* define_enumeration(pybind11::handle scope, const char* name, const std::vector<Parameter>& members);
void initialise(pybind11::handle self, Instance instance);
bool has_class(const std::type_info& type);
std::string class_name(const std::type_info& type);

// These need the GIL. The first two give nothing where there is no such object.
void* read_instance(Object* object, const std::type_info& type, std::shared_ptr<void>* owner = nullptr);
Ref find_instance(const Instance& instance);
Ref make_instance(Instance instance, Object* kept = nullptr);

// As the class that it really is, if Python knows that one.
template <typename T>
Instance instance_at(const T* pointer, std::shared_ptr<const void> owner = {}) {
  const auto shared = std::const_pointer_cast<void>(owner);
  if constexpr (std::is_polymorphic_v<T>) {
    if (has_class(typeid(*pointer))) return {dynamic_cast<void*>(const_cast<T*>(pointer)), &typeid(*pointer), shared};
  }
  return {const_cast<T*>(pointer), &typeid(T), shared};
}

template <typename T>
Ref give(const T* pointer, Giving how) {
  if (!pointer) return make_none();
  if (Ref known = find_instance(instance_at(pointer)); known.get()) return known;
  if (how.policy == Policy::automatic || how.policy == Policy::take_ownership) {
    if constexpr (std::is_destructible_v<T>)
      return make_instance(instance_at(pointer, std::shared_ptr<T>(const_cast<T*>(pointer))));
  } else if (how.policy == Policy::copy || how.policy == Policy::move) {
    if constexpr (std::is_move_constructible_v<T>) {
      if (how.policy == Policy::move) return give(new T(std::move(*const_cast<T*>(pointer))), {});
    }
    if constexpr (std::is_copy_constructible_v<T>) return give(new T(*pointer), {});
  } else {
    return make_instance(instance_at(pointer), how.policy == Policy::reference_internal ? how.parent : nullptr);
  }
  throw pybind11::cast_error("Python cannot own or copy a " + class_name(typeid(T)));
}

template <typename T>
struct Converter<T, std::enable_if_t<is_bound<T>>> {
  static Ref make(T&& value, Giving) { return give(new T(std::move(value)), {}); }
  static Ref make(const T& value, Giving how) {
    if (how.policy == Policy::automatic || how.policy == Policy::automatic_reference) how.policy = Policy::copy;
    return give(std::addressof(value), how);
  }
  static std::string name() { return class_name(typeid(T)); }
};

template <typename T>
struct Converter<Inside<T>> {
  static bool read(Object* object, Reading&, Inside<T>& value) {
    return (value.pointer = static_cast<T*>(read_instance(object, typeid(T))));
  }
  static std::string name() { return class_name(typeid(T)); }
};

template <typename T>
struct Converter<T*, std::enable_if_t<is_bound<std::remove_const_t<T>>>> {
  static bool read(Object* object, Reading& how, T*& value) {
    return (value = static_cast<T*>(read_instance(object, typeid(T)))) || (is_none(object) && how.lenient);
  }
  static Ref make(const T* pointer, Giving how) { return give(pointer, how); }
  static std::string name() { return class_name(typeid(T)) + " | None"; }
};

template <typename T>
struct Converter<std::shared_ptr<T>, std::enable_if_t<is_bound<std::remove_const_t<T>>>> {
  static bool read(Object* object, Reading& how, std::shared_ptr<T>& value) {
    std::shared_ptr<void> owner;
    T* const pointer = static_cast<T*>(read_instance(object, typeid(T), &owner));
    value = std::shared_ptr<T>(owner, pointer);
    return pointer || (is_none(object) && how.lenient);
  }
  static Ref make(const std::shared_ptr<T>& value, Giving) {
    if (!value) return make_none();
    const Instance instance = instance_at(value.get(), value);
    const Ref known = find_instance(instance);
    return known.get() ? known : make_instance(instance);
  }
  static std::string name() { return class_name(typeid(T)) + " | None"; }
};

template <typename T>
struct Converter<std::unique_ptr<T>, std::enable_if_t<is_bound<T>>> {
  static Ref make(std::unique_ptr<T>&& value, Giving) { return give(value.release(), {}); }
};

template <typename... Parameters>
struct Constructor {};
template <typename Function>
struct Factory {
  Function make;
};
template <typename Get, typename Set>
struct Pickling {
  Get get;
  Set set;
};

}  // namespace opforge

namespace pybind11 {

template <typename... Parameters>
opforge::Constructor<Parameters...> init() {
  return {};
}
template <typename Function>
opforge::Factory<Function> init(Function make) {
  return {make};
}
template <typename Get, typename Set>
opforge::Pickling<Get, Set> pickle(Get get, Set set) {
  return {get, set};
}

// The options are a holder, and at most one base.
template <typename T, typename... Options>
class class_ : public object {
  template <typename Option>
  static constexpr bool is_holder = opforge::is_any_of<Option, std::unique_ptr<T>, std::shared_ptr<T>>;
  static_assert(opforge::is_bound<T> && ((is_holder<Options> || std::is_base_of_v<Options, T>) && ...) &&
                    (0 + ... + !is_holder<Options>) <= 1,
                "opforge's bridge does not offer py::class_ with trampolines, other holders or several bases");

 public:
  template <typename... Extras>
  class_(handle scope, const char* name, const Extras&... extras) {
    opforge::ClassOptions options;
    (derive<Options>(options), ...);
    (describe(options, extras), ...);
    object::operator=(opforge::define_class(scope, name, typeid(T), options));
  }

  template <typename Function, typename... Extras>
  class_& def(const char* name, Function function, const Extras&... extras) {
    opforge::define(*this, name, opforge::described(with_self(function), extras...), true);
    return *this;
  }
  template <typename Function, typename... Extras>
  class_& def_static(const char* name, Function function, const Extras&... extras) {
    opforge::define(*this, name, opforge::described(function, extras...));
    return *this;
  }

  template <typename... Parameters, typename... Extras>
  class_& def(opforge::Constructor<Parameters...>, const Extras&... extras) {
    const auto construct = [](Parameters... arguments) {
      if constexpr (std::is_constructible_v<T, Parameters...>) {
        return new T(std::forward<Parameters>(arguments)...);
      } else {
        return new T{std::forward<Parameters>(arguments)...};
      }
    };
    return def(init(construct), extras...);
  }
  template <typename Function, typename... Extras>
  class_& def(opforge::Factory<Function> factory, const Extras&... extras) {
    return def("__init__", initialiser(std::function{factory.make}), extras...);
  }
  template <typename Get, typename Set>
  class_& def(opforge::Pickling<Get, Set> pickling) {
    return def("__getstate__", pickling.get).def("__setstate__", initialiser(std::function{pickling.set}));
  }

  template <typename Get, typename... Extras>
  class_& def_property_readonly(const char* name, Get get, const Extras&... extras) {
    opforge::define_property(*this, name, getter(get, extras...), {});
    return *this;
  }
  template <typename Get, typename Set, typename... Extras>
  class_& def_property(const char* name, Get get, Set set, const Extras&... extras) {
    opforge::define_property(*this, name, getter(get, extras...), opforge::described(with_self(set)));
    return *this;
  }
  template <typename Field, typename Owner, typename... Extras>
  class_& def_readonly(const char* name, Field Owner::* field, const Extras&... extras) {
    return def_property_readonly(name, reader(field), extras...);
  }
  template <typename Field, typename Owner, typename... Extras>
  class_& def_readwrite(const char* name, Field Owner::* field, const Extras&... extras) {
    return def_property(name, reader(field), [field](T& self, const Field& value) { self.*field = value; }, extras...);
  }

 private:
  template <typename Base>
  static void derive(opforge::ClassOptions& options) {
    if constexpr (!is_holder<Base>) {
      options.base = &typeid(Base);
      options.to_base = [](void* pointer) -> void* { return static_cast<Base*>(static_cast<T*>(pointer)); };
    }
  }
  template <typename Base, typename... Others>
  static void describe(opforge::ClassOptions& options, const class_<Base, Others...>&) {
    derive<Base>(options);
  }
  static void describe(opforge::ClassOptions& options, const char* doc) { options.doc = doc; }
  static void describe(opforge::ClassOptions& options, dynamic_attr) { options.has_dict = true; }
  static void describe(opforge::ClassOptions&, module_local) {}
  static void describe(opforge::ClassOptions&, multiple_inheritance) {}

  template <typename Function, std::enable_if_t<!std::is_member_function_pointer_v<Function>, int> = 0>
  static Function with_self(Function function) {
    return function;
  }
  template <typename Result, typename Owner, typename... Parameters>
  static auto with_self(Result (Owner::*method)(Parameters...)) {
    return std::function<Result(T&, Parameters...)>(method);
  }
  template <typename Result, typename Owner, typename... Parameters>
  static auto with_self(Result (Owner::*method)(Parameters...) const) {
    return std::function<Result(const T&, Parameters...)>(method);
  }

  template <typename Field, typename Owner>
  static auto reader(Field Owner::* field) {
    static_assert(!std::is_array_v<Field>, "opforge's bridge does not offer a C array as a field");
    return [field](const T& self) -> const Field& { return self.*field; };
  }
  template <typename Get, typename... Extras>
  static opforge::Overload getter(Get get, const Extras&... extras) {
    return opforge::described(with_self(get), return_value_policy::reference_internal, extras...);
  }

  // A factory gives the object, a pointer to it, or a holder.
  template <typename Made, typename... Parameters>
  static auto initialiser(std::function<Made(Parameters...)> make) {
    return [make](handle self, Parameters... arguments) {
      std::shared_ptr<T> made;
      if constexpr (std::is_same_v<Made, T>) {
        made.reset(new T(make(std::forward<Parameters>(arguments)...)));
      } else {
        made = std::shared_ptr<T>(make(std::forward<Parameters>(arguments)...));
      }
      opforge::initialise(self, {made.get(), &typeid(T), made});
    };
  }
};

template <typename T>
class enum_ {
 public:
  enum_(handle scope, const char* name, arithmetic = {}) : scope_(scope), name_(name) {}
  // The class is made when all of its members are known.
  ~enum_() noexcept(false) { finish(); }

  enum_& value(const char* name, T value) {
    members_.push_back({name, opforge::make(static_cast<int64_t>(value))});
    numbers_.push_back(value);
    return *this;
  }
  enum_& export_values() {
    finish();
    for (size_t i = 0; i < members_.size(); ++i) scope_.attr(members_[i].name) = numbers_[i];
    return *this;
  }

 private:
  void finish() {
    if (std::exchange(finished_, true) || std::uncaught_exceptions()) return;
    opforge::Converter<T>::enumeration = opforge::define_enumeration(scope_, name_.c_str(), members_);
  }

  handle scope_;
  std::string name_;
  std::vector<opforge::Parameter> members_;
  std::vector<T> numbers_;
  bool finished_ = false;
};

}  // namespace pybind11
