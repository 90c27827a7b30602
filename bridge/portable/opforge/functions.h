// A C++ function that Python can call: one of a module, a method, or an operator's kernel.
#pragma once

#include <opforge/convert.h>

namespace opforge {

struct Parameter {
  std::string name;
  Ref otherwise;
  bool converts = true;
};

// How a function shares its module and the interpreter while it runs.
enum class Sharing {
  kOneAtATime,  // pybind11's default. Calls into one module take turns, but leave the GIL to other threads
  kFreely,      // operators, and py::call_guard<py::gil_scoped_release>
  kKeepsGil,    // the source includes Python.h, and may call Python itself
};

// The time in which a bound function runs: on its tensors' card, and without the GIL, since threads that the function
// starts need it for their own tensors.
class Running {
 public:
  Running(const Reading& arguments, Sharing sharing);
  Running(const Running&) = delete;
  ~Running() noexcept(false);

 private:
  const Sharing sharing_;
  c10::OptionalDeviceGuard card_;
  void* thread_ = nullptr;
};

struct Overload {
  // Returns no object if the arguments are not of its types.
  std::function<Ref(const Overload& self, Object* const* arguments, Reading how)> invoke;
  std::vector<std::string> types;
  Sharing sharing;
  std::vector<Parameter> parameters = {};
  std::string doc = "";
  Policy policy = Policy::automatic;
  bool is_operator = false;                             // gives NotImplemented for arguments that it cannot take
  std::vector<std::pair<size_t, size_t>> keepers = {};  // who keeps whom alive: 0 is the result, 1 the first argument
};

template <typename Parameter, typename Value>
decltype(auto) pass(Value& held) {
  if constexpr (std::is_rvalue_reference_v<Parameter>) {
    return std::move(content(held));
  } else {
    return content(held);
  }
}

template <typename Result, typename... Parameters>
Ref invoke(const std::function<Result(Parameters...)>& function, const Overload& overload, Object* const* arguments,
           Reading how) {
  std::tuple<Held<Parameters>...> values{blank<Held<Parameters>>()...};
  size_t next = 0;
  [[maybe_unused]] const auto read = [&, lenient = how.lenient](auto& value) {
    how.lenient = lenient && (overload.parameters.empty() || overload.parameters[next].converts);
    return Converter<std::decay_t<decltype(value)>>::read(arguments[next++], how, value);
  };
  if (!std::apply([&](auto&... value) { return (read(value) && ...); }, values)) return Ref();
  [[maybe_unused]] const Giving giving{overload.policy, next ? arguments[0] : nullptr};
  const auto run = [&](Held<Parameters>&... value) {
    const Running running(how, overload.sharing);
    if constexpr (std::is_reference_v<Result>) {  // read while it is still this call's turn
      Result result = function(pass<Parameters>(value)...);
      const Gil gil;
      return to_python(std::forward<Result>(result), giving);
    } else {
      return function(pass<Parameters>(value)...);
    }
  };
  if constexpr (std::is_void_v<Result>) {
    std::apply(run, values);
    return make_none();
  } else if constexpr (std::is_reference_v<Result>) {
    return std::apply(run, values);
  } else {
    return to_python(std::apply(run, values), giving);
  }
}

template <typename Result, typename... Parameters>
Overload bind(std::function<Result(Parameters...)> function, Sharing sharing) {
  const auto call = [function](const Overload& self, Object* const* arguments, Reading how) {
    return opforge::invoke(function, self, arguments, how);
  };
  return {call, {Converter<Held<Parameters>>::name()...}, sharing};
}

}  // namespace opforge
