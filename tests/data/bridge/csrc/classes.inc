// Classes of the source's own. suite/test_classes.py uses them.

int living = 0;

struct Point {
  Point(int x, double y) : x(x), y(y) { ++living; }
  Point(const Point& other) : Point(other.x, other.y) {}
  Point& operator=(const Point&) = default;
  ~Point() { --living; }
  double sum(double more) const noexcept { return x + y + more; }
  Point& shift(int by) { return x += by, *this; }
  Point& shift(const Point& by) { return shift(by.x); }
  int x;
  double y;
};

struct Path {
  Point start;
  std::vector<Point> stops;
  std::array<float, 2> weights;
  Tensor data;
  const Point* borrowed;
};

struct Padding { virtual ~Padding() = default; char bytes[24]; };
struct Animal {
  virtual ~Animal() = default;
  virtual std::string noise() const { return "?"; }
  int legs = 4;
};
struct Dog : Padding, Animal { std::string noise() const override { return "woof"; } };
struct Cat : Animal {};
struct Unnamed {};
struct Unique { std::unique_ptr<int> number; };

std::shared_ptr<Animal> pet;

void add_classes(py::module m) {
  using namespace py::literals;
  py::class_<Point> point(m, "Point", "A place");
  point.def(py::init<int, double>(), "x"_a, "y"_a = 0.5)
      .def(py::init([](const std::string& x) { return Point(std::stoi(x), 0); }))
      .def("sum", &Point::sum, "more"_a.noconvert() = 0.0)
      .def("shift", py::overload_cast<int>(&Point::shift))
      .def("shift", py::overload_cast<const Point&>(&Point::shift))
      .def("__eq__", [](const Point& a, const Point& b) { return a.x == b.x; }, py::is_operator())
      .def("__repr__", [](const Point& p) { return say("at", p.x); })
      .def_static("living", [] { return living; })
      .def_readwrite("x", &Point::x)
      .def_readonly("y", &Point::y)
      .def_property("twice", [](const Point& p) { return 2 * p.x; }, [](Point& p, int x) { p.x = x / 2; })
      .def(py::pickle([](const Point& p) { return py::make_tuple(p.x, p.y); }, [](py::tuple t) { return Point(t[0].cast<int>(), t[1].cast<double>()); }));
  py::class_<Path>(m, "Path", py::dynamic_attr())
      .def(py::init<Point, std::vector<Point>>())
      .def_readwrite("start", &Path::start)
      .def_readwrite("stops", &Path::stops)
      .def_readwrite("weights", &Path::weights)
      .def_readwrite("data", &Path::data)
      .def("copy_of_start", [](Path& p) -> Point& { return p.stops[0]; })
      .def("borrow", [](Path& p, const Point* other) { p.borrowed = other; }, py::keep_alive<1, 2>())
      .def_property_readonly("borrowed", [](Path& p) { return p.borrowed; });
  py::class_<Animal, std::shared_ptr<Animal>> animal(m, "Animal");
  animal.def("noise", py::overload_cast<>(&Animal::noise, py::const_)).def_readonly("legs", &Animal::legs);
  py::class_<Dog, Animal, std::shared_ptr<Dog>>(m, "Dog", py::multiple_inheritance()).def(py::init<>());
  py::class_<Cat, std::shared_ptr<Cat>>(m, "Cat", animal).def(py::init([] { return std::make_shared<Cat>(); }));
  py::class_<Unique, std::unique_ptr<Unique>>(m, "Unique", py::module_local()).def("number", [](Unique& u) { return *u.number; });
  enum class Side { kLeft };
  py::enum_<Side>(point, "Side", py::arithmetic()).value("Left", Side::kLeft);

  m.def("adopt", [](std::shared_ptr<Animal> given) { return std::exchange(pet, given); });
  m.def("new_point", [] { return new Point(1, 2); });
  m.def("fixed_point", [] { static Point fixed(0, 0); return &fixed; }, py::return_value_policy::reference);
  m.def("unique", [] { return std::make_unique<Unique>(Unique{std::make_unique<int>(1)}); });
  m.def("uniques", [] { std::vector<Unique> all; all.push_back({std::make_unique<int>(2)}); return std::make_tuple(std::move(all)); });
  m.def("by_value", [](Point p, std::optional<Point> q, std::map<std::string, Point> named) { return named.insert({"p", p.shift(q ? q->x : 0)}), named; });
  m.def("unnamed", [] { return Unnamed(); });
  m.def("through_object", [](py::object o) { o.cast<Point&>().x += py::isinstance<Point>(o); return py::cast(*py::cast<Point*>(o)); });
}
