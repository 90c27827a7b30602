// Containers, tensors of spelled-out numbers, loops on several threads, and small facts.

CASE(at::tensor({1, 2})) CASE(at::tensor(1.5)) CASE(at::tensor({0}, x.options().dtype(at::kDouble))) CASE(at::tensor(x.sizes()))
CASE(at::tensor(std::vector<double>{0.1}, x.device())) CASE(at::tensor(std::vector<float>{}))
CASE(torch::tensor({1, 0})) CASE(torch::tensor(2)) CASE(torch::tensor({0.1})) CASE(torch::tensor({{1, 2}, {3, 4}}, x.options()))
CASE(torch::tensor({0.1}, at::kDouble)) CASE(torch::tensor({true})) CASE(torch::tensor(std::vector<int>{1})) CASE(torch::tensor({}))
CASE(torch::tensor(x.sizes(), x.device())) CASE(torch::tensor({1.f}, torch::requires_grad())) CASE(torch::tensor(std::vector<uint8_t>{1}))
FAILS(torch::tensor({1, 2.5})) CASE(x.index({"...", 1})) FAILS(x.index({"..", 1}))

NAMED("a DimVector", at::DimVector s(x.sizes().slice(1)); s.append({2, 3}); s.append(x.sizes().begin(), x.sizes().end()); s.push_back(1); return at::zeros(s))
NAMED("a List", c10::List<int64_t> a({1, 2}), b = a; b.reserve(9); b.push_back(3); b[0] = 7; int64_t sum = 0; for (int64_t n : a) sum += n;
      return say(a.size(), a.empty(), a.get(2), int64_t(a[0]), a.vec().size(), sum))
FAILS(c10::List<int64_t>().get(0))
NAMED("a Dict", c10::Dict<std::string, int64_t> a; auto b = a; b.insert("z", 1); b.insert("a", 2); const bool again = b.insert("z", 3).second;
      b.insert_or_assign("a", 4); std::string all; for (const auto& each : a) all += say(each.key(), each.value());
      return say(all, again, a.at("z"), a.contains("q"), a.find("a")->value(), a.find("q") == a.end(), a.size(), a.empty()))
FAILS(c10::Dict<int64_t, Tensor>().at(1))
NAMED("irange", std::string all; for (auto n : c10::irange(3)) all += say(n); for (auto n : c10::irange(2, x.size(0))) all += say(n);
      for (auto n : c10::irange(-2)) all += say(n); return all)
SAY(c10::IValue().isNone(), c10::IValue(1).isInt(), c10::IValue(1).isDouble(), c10::IValue(true).toBool(), c10::IValue(0.5f).toDouble())
SAY(c10::IValue(x.sizes()).toIntVector().size(), c10::IValue(at::kHalf).toScalarType(), c10::IValue("a").toStringRef(), c10::IValue(x.device()).toDevice())
SAY(c10::IValue(at::Scalar(2.5)).toScalar().toDouble(), c10::IValue(c10::optional<int64_t>()).isNone(), c10::IValue(std::vector<double>{2}).toDoubleVector()[0])
CASE(c10::IValue(std::vector<Tensor>{x, y}).toTensorVector()) CASE(c10::IValue(x).toTensor()) FAILS(c10::IValue(1.5).toInt())

#define THREE_THREADS const struct Three { int before = at::get_num_threads(); Three() { at::set_num_threads(3); } ~Three() { at::set_num_threads(before); } } three
#define SHARES(begin, end, grain) NAMED("the shares of " #begin " to " #end " by " #grain, THREE_THREADS; Tensor t = at::zeros({20}, at::kLong); \
      at::parallel_for(begin, end, grain, [&](int64_t from, int64_t to) { t.slice(0, from, to).add_(100 * at::in_parallel_region() + at::get_thread_num() + 1); }); return t)
SHARES(0, 20, 1) SHARES(3, 14, 6) SHARES(0, 20, 0) SHARES(5, 5, 1) SHARES(0, 20, at::internal::GRAIN_SIZE)
NAMED("fails: one share", THREE_THREADS; at::parallel_for(0, 9, 1, [&](int64_t from, int64_t) { TORCH_CHECK_VALUE(from != 6, "six"); }); return x)
NAMED("parallel_reduce", THREE_THREADS; const auto part = [](int64_t from, int64_t to, int64_t start) { return start + from * to; };
      return say(at::parallel_reduce(0, 20, 1, int64_t(1), part, std::plus<>()), at::parallel_reduce(1, 20, 99, int64_t(1), part, std::plus<>()), at::divup(7, 2)))

SAY(c10::DeviceTypeName(x.device().type()), DeviceTypeName(at::kCUDA, true), x.is_sparse(), x.layout() == at::kStrided)
SAY(at::globalContext().deterministicAlgorithms(), FLAGS_caffe2_log_level, c10::string_view("ab").size())
NAMED("grad modes", const bool before = at::GradMode::is_enabled(); const at::AutoGradMode off(false); return say(before, at::GradMode::is_enabled()))
