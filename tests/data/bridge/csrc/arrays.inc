// NumPy's arrays. suite/test_classes.py passes them.

int freed = 0;

template <typename Array>
py::tuple seen(const Array& a) {
  return py::make_tuple(a, std::vector<ssize_t>(a.strides(), a.strides() + a.ndim()), a.size(), a.itemsize(), a.nbytes(), a.writeable(),
                        a.flags() & py::array::c_style, a.dtype().kind());
}

void add_arrays(py::module_& whole) {
  py::module m = whole.def_submodule("arrays");
  m.def("any", seen<py::array>).def("floats", seen<py::array_t<float>>).def("safely", seen<py::array_t<int, py::array::c_style>>);
  m.def("in_columns", seen<py::array_t<int64_t, py::array::f_style | py::array::forcecast>>);
  m.def("which", [](py::array_t<float>) { return "float"; }).def("which", [](py::array_t<uint8_t>) { return "byte"; }).def("which", [](py::array_t<bool>) { return "bool"; });
  m.def("write", [](py::array_t<double> a, int row) {
    auto out = a.mutable_unchecked<2>();
    const auto in = a.unchecked();
    out(0, 1) = in(1, 0) + *in.data(1, 1) + in.shape(1) + in.ndim() + in.size();
    a.mutable_at(row, 0) = a.at(1, 1) + *a.data(1) + a.shape(0) + a.strides(1);
    *a.mutable_data() += 1;
  });
  m.def("request", [](py::array a) {
    const py::buffer_info info = a.request();
    return py::make_tuple(info.ptr == a.data(), info.itemsize, info.size, info.format, info.ndim, info.shape, info.strides, info.readonly);
  });
  m.def("made", [] {
    float numbers[] = {1, 2, 3, 4, 5, 6};
    py::array_t<int> counted(3), shaped(std::vector<size_t>{1, 2});
    for (int n = 0; n < 3; ++n) counted.mutable_unchecked<1>()[n] = shaped.mutable_data()[n / 2] = n;
    return py::make_tuple(counted, shaped, py::array_t<float>(), py::array_t<float>({2, 3}, numbers), py::array_t<float>({2, 3}, {4, 8}, numbers),
                          py::array_t<float>(2, numbers), py::array(2, numbers), py::array(py::dtype("float32"), {3}, {8}, numbers),
                          py::dtype::of<uint16_t>().itemsize());
  });
  m.def("lent", [] {
    double* numbers = new double[2]{1, 2};
    return py::array_t<double>(2, numbers, py::capsule(numbers, [](void* all) { delete[] static_cast<double*>(all), ++freed; }));
  });
  m.def("freed", [] { return freed; });
}
