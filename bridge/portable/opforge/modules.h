// py::module_, the functions that are defined in one, and PYBIND11_MODULE.
#pragma once

#include <opforge/builtins.h>

namespace pybind11 {

template <typename Guard>
struct call_guard {};
template <size_t Keeper, size_t Kept>
struct keep_alive {};
struct is_operator {};

constexpr std::true_type const_;

}  // namespace pybind11

namespace opforge {

Sharing module_sharing();

// What may follow the function in a `def`.
void describe(Overload& overload, const char* doc);
void describe(Overload& overload, const pybind11::arg& parameter);
inline void describe(Overload& overload, Policy policy) { overload.policy = policy; }
inline void describe(Overload& overload, pybind11::is_operator) { overload.is_operator = true; }
inline void describe(Overload& overload, pybind11::call_guard<NoGil>) { overload.sharing = Sharing::kFreely; }
template <size_t Keeper, size_t Kept>
void describe(Overload& overload, pybind11::keep_alive<Keeper, Kept>) {
  overload.keepers.emplace_back(Keeper, Kept);
}

template <typename Function, typename... Extras>
Overload described(Function function, const Extras&... extras) {
  Overload overload = opforge::bind(std::function{function}, module_sharing());
  (opforge::describe(overload, extras), ...);
  return overload;
}

// Makes a function in a module or a class, or adds to the one of that name.
void define(pybind11::handle scope, const char* name, Overload overload, bool is_method = false);

template <typename... Parameters>
struct OverloadCast {
  template <typename Result>
  constexpr auto operator()(Result (*function)(Parameters...)) const {
    return function;
  }
  template <typename Result, typename Class>
  constexpr auto operator()(Result (Class::*method)(Parameters...)) const {
    return method;
  }
  template <typename Result, typename Class>
  constexpr auto operator()(Result (Class::*method)(Parameters...) const, std::true_type) const {
    return method;
  }
};

}  // namespace opforge

namespace pybind11 {

template <typename... Parameters>
constexpr opforge::OverloadCast<Parameters...> overload_cast{};

struct module_ : object {
  OPFORGE_PYTHON_TYPE(module_, "module");
  module_() = default;
  static module_ import(const char* name);
  module_ def_submodule(const char* name, const char* doc = nullptr);

  template <typename Function, typename... Extras>
  module_& def(const char* name, Function function, const Extras&... extras) {
    opforge::define(*this, name, opforge::described(function, extras...));
    return *this;
  }
};

using module = module_;

}  // namespace pybind11

namespace opforge {

Object* start_module(const char* name, void (*fill)(pybind11::module_&), bool sees_python);

}  // namespace opforge

#define OPFORGE_TEXT(...) #__VA_ARGS__
#define OPFORGE_IS_DEFINED(macro) (sizeof(OPFORGE_TEXT(macro)) != sizeof(#macro))

#define OPFORGE_MODULE(name, variable)                                                           \
  static void opforge_fill_module(::pybind11::module_&);                                         \
  extern "C" __attribute__((visibility("default"))) ::opforge::Object* PyInit_##name() {         \
    return ::opforge::start_module(#name, opforge_fill_module, OPFORGE_IS_DEFINED(Py_PYTHON_H)); \
  }                                                                                              \
  void opforge_fill_module(::pybind11::module_& variable)
#define PYBIND11_MODULE(name, variable) OPFORGE_MODULE(name, variable)
