// Python's own objects. suite/test_classes.py passes them.

void add_objects(py::module_& whole) {
  using namespace py::literals;
  py::module m = whole.def_submodule("objects", "Python's own");
  m.attr("constants") = py::make_tuple(py::int_(4294967295u), py::float_(0.5f), py::bool_(true), py::none(), py::str("a"), py::bytes("b\0", 2), 'c');
  m.def("summary", [](const py::object& given) {
    const py::list items = given.attr("items");
    double sum = 0;
    for (size_t n = 0; n < py::len(items); ++n) sum += items[n].cast<double>();
    given.attr("seen") = items[0];
    py::setattr(given, "other", py::getattr(given, "absent", py::none()));
    return py::dict("given"_a = given, "sum"_a = sum, "letters"_a = std::array<char, 2>{'a', char(200)}, "has"_a = py::hasattr(given, "items"));
  });
  m.def("kind", [](py::list) { return "list"; }).def("kind", [](py::tuple) { return "tuple"; }).def("kind", [](py::dict) { return "dict"; })
      .def("kind", [](py::str) { return "str"; }).def("kind", [](py::bytes) { return "bytes"; }).def("kind", [](py::bool_) { return "bool"; })
      .def("kind", [](py::int_) { return "int"; }).def("kind", [](py::float_) { return "float"; }).def("kind", [](py::none) { return "none"; })
      .def("kind", [](py::sequence) { return "sequence"; }).def("kind", [](py::iterable) { return "iterable"; })
      .def("kind", [](py::function) { return "function"; }).def("kind", [](py::handle) { return "object"; });
  m.def("converted", [](py::object o) { return py::make_tuple(py::str(o), int(py::int_(o)), double(py::float_(o)), bool(py::bool_(o)), py::repr(o), say(o)); });
  m.def("turned", [](py::dict given) {
    py::dict turned;
    py::list keys;
    py::tuple both(2);
    for (auto each : given) turned[each.second] = each.first;
    for (auto key : py::reinterpret_borrow<py::object>(given)) keys.append(key);
    both[0] = turned;
    both[1] = py::make_tuple(keys, given.size(), given.empty(), given.contains("a"), keys[0].is_none(), given.is(given), py::isinstance<py::dict>(keys));
    return both;
  });
  m.def("call", [](py::function f, Tensor t) -> py::tuple {
    const int64_t before = t.size(0);
    try {
      const Tensor result = f(t, "by"_a = 2).cast<Tensor>();
      return py::make_tuple(result, before, t.size(0));
    } catch (py::error_already_set& error) {
      if (!error.matches(py::module::import("builtins").attr("KeyError"))) throw;
      return py::make_tuple(py::str("{} {}").format("caught", 1));
    }
  });
  m.def("from_a_thread", [](std::function<int(int)> f, py::object type) {
    int result = 0;
    py::gil_scoped_release released;
    std::thread([&] { result = f(1); py::gil_scoped_acquire held; result += py::isinstance(py::int_(1), type); }).join();
    return result;
  });
  m.def("say", [] { py::print("a", 1, "sep"_a = "-"); });
  m.def("throw", [](int n) {
    if (n == 0) throw py::value_error("a");
    if (n == 1) throw py::index_error("a");
    if (n == 2) throw py::key_error("a");
    if (n == 3) throw py::type_error("a");
    if (n == 4) throw py::attribute_error("a");
    if (n == 5) throw py::stop_iteration();
    try { py::str("a").cast<int>(); } catch (const py::cast_error&) { throw; }
  });
  m.def("tables", [](std::unordered_map<int, std::vector<float>> given, at::Device device) { return std::make_pair(given, device); });
}
