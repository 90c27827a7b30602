// A case is an expression over the inputs below. Python runs it both ways, on several types and devices.
#pragma once

#include <torch/extension.h>

using at::Tensor;

struct Outcome {
  Outcome(Tensor tensor) : tensors{tensor} {}
  Outcome(std::vector<Tensor> tensors) : tensors(tensors) {}
  Outcome(std::tuple<Tensor, Tensor> pair) : tensors{std::get<0>(pair), std::get<1>(pair)} {}
  Outcome(std::tuple<Tensor, Tensor, Tensor> all) : tensors{std::get<0>(all), std::get<1>(all), std::get<2>(all)} {}
  Outcome(std::string text) : text(text) {}
  std::vector<Tensor> tensors;
  std::string text;
};

// x, y and z are 4 x 4, and y is not contiguous. v has four elements, i is an index into them, and m masks x.
#define INPUTS Tensor x, Tensor y, Tensor z, Tensor v, Tensor i, Tensor m

inline std::map<std::string, Outcome (*)(INPUTS)>& cases() {
  static std::map<std::string, Outcome (*)(INPUTS)> all;
  return all;
}

template <typename... Parts>
std::string say(const Parts&... parts) {
  std::ostringstream text;
  text.precision(17);
  ((text << parts << ' '), ...);
  return text.str();
}

inline Tensor& emptied(Tensor& tensor) {
  tensor.resize_({0});
  return tensor;
}

// Each build has its operators in a namespace of its own name.
#define IN_LIBRARY(macro, ...) macro(__VA_ARGS__)
#define OPERATOR(name) C10_STRINGIZE(TORCH_EXTENSION_NAME) "::" name

#define NAMED(name, ...) cases()[name] = [](INPUTS) -> Outcome { __VA_ARGS__; };
#define CASE(...) NAMED(#__VA_ARGS__, return (__VA_ARGS__))
#define SAY(...) CASE(say(__VA_ARGS__))
#define FAILS(...) NAMED("fails: " #__VA_ARGS__, __VA_ARGS__; return say())
