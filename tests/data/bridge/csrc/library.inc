// Operators in each of their spellings, and autograd functions. suite/test_operators.py calls them.

using torch::autograd::AutogradContext;
using torch::autograd::Variable;
using torch::autograd::variable_list;

namespace {

struct Scale : torch::autograd::Function<Scale> {
  static Tensor forward(AutogradContext* context, Tensor x, double by, c10::optional<Tensor> plus) {
    context->saved_data["by"] = by;
    context->saved_data["adds"] = plus.has_value();
    context->save_for_backward({x, Variable()});
    TORCH_CHECK(!at::GradMode::is_enabled());
    return plus ? x * x * by + *plus : x * x * by;
  }
  static variable_list backward(AutogradContext* context, variable_list gradients) {
    const variable_list saved = context->get_saved_variables();
    TORCH_CHECK(!saved[1].defined());
    const Tensor of_x = context->needs_input_grad(0) ? gradients[0] * saved[0] * 2 * context->saved_data["by"].toDouble() : Tensor();
    return {of_x, Variable(), context->saved_data["adds"].toBool() ? gradients[0] : Variable(), Variable()};
  }
};

// Writes into its argument, and also gives a result that has no gradient, and one whose gradient may be missing.
struct Doubling : torch::autograd::Function<Doubling> {
  static variable_list forward(AutogradContext* context, const Variable& x, at::TensorList others, int64_t fault) {
    for (int64_t n = 0; n < x.numel(); ++n) x.data_ptr<float>()[n] *= 2;
    const Tensor sign = x.sign();
    context->mark_dirty({x});
    context->mark_non_differentiable({sign});
    context->set_materialize_grads(false);
    context->saved_data["fault"] = fault;
    return {x, sign, others[0] + others[1]};
  }
  static torch::autograd::tensor_list backward(AutogradContext* context, const variable_list& gradients) {
    const int64_t fault = context->saved_data["fault"].toInt();
    TORCH_CHECK_VALUE(fault != 1, "from the backward");
    if (fault == 2) return {gradients[0]};
    const Tensor of_sum = gradients[2].defined() ? gradients[2] : at::full_like(gradients[0], -1);
    return {gradients[0] * 2, of_sum, of_sum, fault == 3 ? of_sum : Variable()};
  }
};

Tensor negated(const Tensor& x, int64_t times) {
  static const auto op = c10::Dispatcher::singleton().findSchemaOrThrow(OPERATOR("negated"), "").typed<decltype(negated)>();
  return op.call(x, times);
}

struct Negation : torch::autograd::Function<Negation> {
  static Tensor forward(AutogradContext*, const Tensor& x, int64_t times) {
    const at::AutoDispatchBelowADInplaceOrView below;
    return negated(x, times);
  }
  static variable_list backward(AutogradContext*, variable_list gradients) {
    { const at::AutoDispatchBelowAutograd below; const at::AutoNonVariableTypeMode again(true); }
    return {gradients[0] * 7, Variable()};
  }
};

Tensor twice(const Tensor& x) { return x + x; }

void bump(Tensor x) {
  x.data_ptr<float>()[0] += 1;
  torch::autograd::increment_version(x);
}

using Table = c10::Dict<std::string, std::vector<int64_t>>;

auto everything(c10::optional<Tensor> maybe, at::TensorList tensors, at::IntArrayRef sizes, c10::List<double> numbers, std::string text,
                const at::Scalar& number, const Table& table, at::ScalarType type, at::Device device, bool flag) {
  c10::Dict<std::string, Tensor> made;
  for (const auto& each : table) made.insert(each.key() + text, at::zeros(each.value(), type));
  return std::make_tuple(maybe, tensors.vec(), sizes.vec(), numbers, number, made, device.str(), !flag);
}

}  // namespace

// Before its schema, as another file's may be.
IN_LIBRARY(TORCH_LIBRARY_IMPL, TORCH_EXTENSION_NAME, CPU, m) {
  m.impl("where", [](const Tensor&) { return std::string("CPU"); });
  m.impl(TORCH_SELECTIVE_NAME(OPERATOR("negated")), [](const Tensor& x, int64_t times) { return x * -times; });
}

IN_LIBRARY(TORCH_LIBRARY, TORCH_EXTENSION_NAME, m) {
  m.def("where(Tensor x) -> str");
  m.impl("where", c10::kMeta, [](const Tensor&) { return std::string("Meta"); });
  m.def(TORCH_SELECTIVE_SCHEMA(OPERATOR("negated(Tensor x, *, int times=1) -> Tensor")));
  m.def("twice", TORCH_FN(twice)).def("bump", &bump).def("everything", everything);
  m.def("filled(int[] size, float value=1.5, ScalarType dtype=long, *, int[]? more=None, str word=\"a\") -> (Tensor, str)",
        [](at::IntArrayRef size, double value, at::ScalarType dtype, c10::optional<at::IntArrayRef> more, c10::string_view word) {
          return std::make_tuple(at::full(more ? *more : size, value, dtype), std::string(word));
        });
  m.def("twice.of_int(int x) -> int", [](int64_t x) { return 2 * x; });
  m.def(torch::schema("pure(Tensor x) -> Tensor", c10::AliasAnalysisKind::PURE_FUNCTION), torch::dispatch(c10::DispatchKey::CompositeExplicitAutograd, twice));
  m.def("nothing", [](Tensor x) { return x.defined() ? Tensor() : at::ones({1}); });
  m.def("fails", [](Tensor x) { return x.size(9); });
}

IN_LIBRARY(TORCH_LIBRARY_FRAGMENT, TORCH_EXTENSION_NAME, m) {
  m.def("scale", [](Tensor x, double by, c10::optional<Tensor> plus) { return Scale::apply(x, by, plus); });
  m.def("double_", [](Tensor x, std::vector<Tensor> others, int64_t fault) { return Doubling::apply(x, at::TensorList(others), fault); });
  m.def("learns", [](std::vector<Tensor> all) { return torch::autograd::any_variable_requires_grad(all); });
}

IN_LIBRARY(TORCH_LIBRARY_IMPL, TORCH_EXTENSION_NAME, Autograd, m) {
  m.impl("negated", [](const Tensor& x, int64_t times) { return Negation::apply(x, times); });
}

static auto registered = torch::RegisterOperators(OPERATOR("from_1_2"), &twice)
    .op(OPERATOR("declared(Tensor x) -> Tensor"), &twice)
    .op(OPERATOR("constant"), [] { return int64_t(7); })
    .op(OPERATOR("by_kernel"), torch::RegisterOperators::options().kernel<decltype(twice), &twice>(c10::DispatchKey::CPU))
    .op(torch::RegisterOperators::options().schema(OPERATOR("by_options(Tensor x) -> Tensor")).aliasAnalysis(c10::AliasAnalysisKind::FROM_SCHEMA)
        .catchAllKernel<decltype(twice), &twice>());

#ifdef PYBIND11_VERSION_MAJOR  // ATen has given the old name to something else
static auto in_old_words = torch::RegisterOperators(OPERATOR("from_1_1"), &twice);
#else
static auto in_old_words = torch::jit::RegisterOperators(OPERATOR("from_1_1"), &twice);
#endif
