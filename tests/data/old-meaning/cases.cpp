// Calls that compile on every torch from 1.1. This file includes ATen alone, as that decides what `abs` is.
#include <ATen/ATen.h>

#include <map>
#include <sstream>

using at::Tensor;

namespace {

std::string describe(const Tensor& tensor) {
  std::ostringstream text;
  text.precision(4);
  text << c10::toString(tensor.scalar_type()) << (tensor.is_contiguous() ? " packed" : " strided");
  const Tensor values = tensor.cpu().to(at::kDouble).contiguous();
  for (int64_t i = 0; i < std::min<int64_t>(values.numel(), 6); ++i) text << ' ' << values.data<double>()[i];
  return text.str();
}

std::string describe(double number) { return std::to_string(number); }

// As the backward of the first deformable convolution regroups a batch.
Tensor regrouped(const Tensor& like) {
  Tensor gradient = at::arange(24, like.options()).view({1, 2, 3, 4});
  gradient.transpose_(1, 2);
  Tensor buffer = at::zeros_like(gradient);
  buffer = buffer.view({1, 3, 2, 2, 2});
  buffer.copy_(gradient.reshape({1, 3, 2, 2, 2}));
  return buffer.view({1, 3, 8});
}

}  // namespace

#define CASE(...)                                  \
  try {                                            \
    results[#__VA_ARGS__] = describe(__VA_ARGS__); \
  } catch (const std::exception&) {                \
    results[#__VA_ARGS__] = "raises";              \
  }

std::vector<std::pair<std::string, std::string>> run(const std::string& where) {
  const at::TensorOptions real = at::TensorOptions().device(at::Device(where)).dtype(at::kFloat);
  // x and i are transposed, y is contiguous, and c has its channels last.
  const Tensor x = (at::arange(6, real) + 1).view({2, 3}).t(), y = x.contiguous();
  const Tensor i = (at::arange(6, real.dtype(at::kLong)) * 3 - 7).view({2, 3}).t(), j = i.contiguous();
  const Tensor c = at::arange(24, real).view({1, 3, 4, 2}).permute({0, 3, 1, 2});
  const Tensor half = at::full({}, 2.5, real);
  Tensor out;
  std::map<std::string, std::string> results;

  CASE(regrouped(x)) CASE(at::zeros_like(x)) CASE(at::ones_like(x)) CASE(at::full_like(x, 2)) CASE(at::empty_like(x).zero_())
  CASE(x.clone()) CASE(x.to(at::kDouble)) CASE(x.to(at::kFloat)) CASE(x.type_as(i)) CASE(x.toType(at::kDouble))
  CASE(x + x) CASE(x + y) CASE(y * x) CASE(x * 2) CASE(x * x[0]) CASE(x.relu()) CASE(at::leaky_relu(x)) CASE(at::elu(x))
  CASE(x.exp()) CASE(x.sqrt()) CASE(-x) CASE(x.sigmoid()) CASE(x.clamp(0, 2)) CASE(x.pow(x)) CASE(at::max(x, x))
  CASE(x.atan2(x)) CASE(at::addcmul(x, x, x)) CASE(x.fmod(2)) CASE(at::where(x > 2, x, x * 2)) CASE(x.flip({0}))
  CASE(std::get<0>(x.sort())) CASE(std::get<1>(x.sort())) CASE(at::cat({c, c})) CASE(at::constant_pad_nd(c, {1, 1}))
  CASE(at::exp_out(out = at::empty({0}, real), x)) CASE(at::exp_out(out = at::empty({2, 3}, real).t(), x))
  CASE((x * 1).exp_()) CASE(c.roll({1}, {1})) CASE((y > 2).nonzero())

  CASE(j / 2) CASE(j / (j * 0 + 2)) CASE(20 / j) CASE(j.clone().div_(2)) CASE(y / 2) CASE(j / 2.5) CASE(j / half)
  CASE(at::div_out(out = at::empty({0}, j.options()), j, j * 0 + 2))
  CASE(j * 2.5) CASE(j + 0.5) CASE(j * half) CASE(j.clone().mul_(2.5)) CASE(y * 2.5) CASE(j >= 2.5)
  CASE(j.clamp(0, 2.5)) CASE(j.clamp_min(2.5)) CASE(j.abs().pow(2.5)) CASE(j.fmod(2.5)) CASE(j.remainder(2.5))

  CASE(x > 2) CASE((y > 2) + (y > 3)) CASE(1 - (y > 2)) CASE(at::isnan(y))
  CASE(y.masked_select(y > 2)) CASE(y.masked_fill((y > 2).to(at::kByte), 0))
  CASE(at::full({2}, 3)) CASE(at::full({2}, 3, at::kInt)) CASE(at::arange(3)) CASE(at::arange(1, 7, 2))

  CASE(abs(0.25f - 1))
  return {results.begin(), results.end()};
}
