// Stands for pybind11/numpy.h. Shapes and elements are read from NumPy's own record of an array, which needs no GIL.
// All else goes through NumPy's Python functions, so one library serves NumPy 1 and 2.
#pragma once

#include <opforge/extension.h>

namespace opforge {

// The start of a PyArrayObject, which NumPy keeps as it is.
struct ArrayRecord {
  void* python[2];
  char* data;
  int rank;
  ssize_t *sizes, *strides;
  void *base, *dtype;
  int flags;
};

struct Extents : std::vector<ssize_t> {
  Extents() = default;
  template <typename T, std::enable_if_t<std::is_integral_v<T>, int> = 0>
  Extents(std::initializer_list<T> numbers) : vector(numbers.begin(), numbers.end()) {}
  template <typename Numbers, typename = std::enable_if_t<std::is_integral_v<typename Numbers::value_type>>>
  Extents(const Numbers& numbers) : vector(numbers.begin(), numbers.end()) {}
};

// `dtype` may be null, for any. `flags` are py::array's.
bool is_array(pybind11::handle given, const char* dtype, int flags);
pybind11::object as_array(pybind11::handle given, const char* dtype, int flags);
// Memory that has no `base` to keep it is copied.
pybind11::object make_array(pybind11::handle dtype, const Extents& sizes, const Extents& strides, const void* data,
                            pybind11::handle base, int flags);

template <typename T>
constexpr const char* numpy_code() {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8,
                "opforge's bridge does not offer arrays of other than plain numbers");
  constexpr const char* codes[][4] = {{"u1", "u2", "u4", "u8"}, {"i1", "i2", "i4", "i8"}, {"", "", "f4", "f8"}};
  return std::is_same_v<T, bool> ? "?"
                                 : codes[std::is_signed_v<T> + std::is_floating_point_v<T>][__builtin_ctz(sizeof(T))];
}

// What `unchecked()` gives.
template <typename T>
class ArrayView {
 public:
  explicit ArrayView(const ArrayRecord& array)
      : data_(array.data),
        sizes_(array.sizes, array.sizes + array.rank),
        strides_(array.strides, array.strides + array.rank) {}
  template <typename... Index>
  T& operator()(Index... index) const {
    char* place = data_;
    [[maybe_unused]] const ssize_t* stride = strides_.data();
    ((place += static_cast<ssize_t>(index) * *stride++), ...);
    return *reinterpret_cast<T*>(place);
  }
  T& operator[](ssize_t index) const { return (*this)(index); }
  template <typename... Index>
  const T* data(Index... index) const {
    return &(*this)(index...);
  }
  template <typename... Index>
  T* mutable_data(Index... index) const {
    return &(*this)(index...);
  }
  ssize_t ndim() const { return sizes_.size(); }
  ssize_t shape(ssize_t dim) const { return sizes_[dim]; }
  ssize_t size() const { return std::accumulate(sizes_.begin(), sizes_.end(), ssize_t(1), std::multiplies<>()); }

 private:
  char* data_;
  std::vector<ssize_t> sizes_, strides_;
};

}  // namespace opforge

namespace pybind11 {

struct buffer_info {
  void* ptr;
  ssize_t itemsize, size;
  std::string format;
  ssize_t ndim;
  std::vector<ssize_t> shape, strides;
  bool readonly;
  object opforge_array;  // keeps the memory
};

struct dtype : object {
  explicit dtype(const std::string& name);
  template <typename T>
  static dtype of() {
    return dtype(opforge::numpy_code<T>());
  }
  ssize_t itemsize() const;
  char kind() const;
  static bool opforge_holds(handle) = delete;

 private:
  friend class array;
  explicit dtype(object known, opforge::Stolen) : object(std::move(known)) {}
};

class array : public object {
 public:
  enum { c_style = 0x1, f_style = 0x2, forcecast = 0x10 };
  using ShapeContainer = opforge::Extents;
  using StridesContainer = opforge::Extents;

  array() : array(pybind11::dtype("f8"), {0}) {}
  array(handle given, opforge::Stolen stolen) : object(given, stolen) {}
  array(const object& given) : object(opforge::as_array(given, nullptr, 0)) {}
  array(const accessor& given) : array(object(given)) {}
  array(const pybind11::dtype& type, const ShapeContainer& sizes, const StridesContainer& strides = {},
        const void* data = nullptr, handle base = {})
      : object(opforge::make_array(type, sizes, strides, data, base, c_style)) {}
  template <typename T>
  array(const ShapeContainer& sizes, const T* data, handle base = {}) : array(dtype::of<T>(), sizes, {}, data, base) {}
  template <typename T>
  explicit array(ssize_t count, const T* data, handle base = {}) : array(ShapeContainer{count}, data, base) {}
  static bool opforge_holds(handle given) { return opforge::is_array(given, nullptr, 0); }
  static constexpr const char* opforge_name = "ndarray";

  ssize_t ndim() const { return record().rank; }
  const ssize_t* shape() const { return record().sizes; }
  const ssize_t* strides() const { return record().strides; }
  ssize_t shape(ssize_t dim) const { return shape()[checked(dim, ndim())]; }
  ssize_t strides(ssize_t dim) const { return strides()[checked(dim, ndim())]; }
  ssize_t size() const { return std::accumulate(shape(), shape() + ndim(), ssize_t(1), std::multiplies<>()); }
  ssize_t itemsize() const { return dtype().itemsize(); }
  ssize_t nbytes() const { return size() * itemsize(); }
  int flags() const { return record().flags; }
  bool writeable() const { return flags() & 0x400; }
  pybind11::dtype dtype() const;
  buffer_info request(bool writable = false) const;

  template <typename... Index>
  const void* data(Index... index) const {
    checked(sizeof...(index), ndim() + 1);
    const char* place = record().data;
    [[maybe_unused]] ssize_t dim = 0;
    ((place += checked(index, shape()[dim]) * strides()[dim], ++dim), ...);
    return place;
  }
  template <typename... Index>
  void* mutable_data(Index... index) {
    require_writeable();
    return const_cast<void*>(data(index...));
  }

 protected:
  const opforge::ArrayRecord& record() const { return *reinterpret_cast<const opforge::ArrayRecord*>(ptr()); }
  void require_writeable() const {
    if (!writeable()) throw std::domain_error("The array is not writeable");
  }
  const opforge::ArrayRecord& record_of_rank(ssize_t rank) const {
    if (rank >= 0 && rank != ndim())
      throw std::domain_error(c10::str("The array has ", ndim(), " dimensions, not ", rank));
    return record();
  }
  static ssize_t checked(ssize_t index, ssize_t limit) {
    if (index >= limit) throw index_error(c10::str("The index ", index, " is not below ", limit));
    return index;
  }
};

template <typename T, int Flags = array::forcecast>
class array_t : public array {
 public:
  using value_type = T;

  array_t() : array_t(0) {}
  array_t(handle given, opforge::Stolen stolen) : array(given, stolen) {}
  array_t(const object& given)
      : array(opforge::as_array(given, opforge::numpy_code<T>(), Flags).release(), opforge::Stolen()) {}
  array_t(const accessor& given) : array_t(object(given)) {}
  array_t(const ShapeContainer& sizes, const StridesContainer& strides, const T* data = nullptr, handle base = {})
      : array(opforge::make_array(dtype::of<T>(), sizes, strides, data, base, Flags).release(), opforge::Stolen()) {}
  explicit array_t(const ShapeContainer& sizes, const T* data = nullptr, handle base = {})
      : array_t(sizes, StridesContainer(), data, base) {}
  explicit array_t(ssize_t count, const T* data = nullptr, handle base = {})
      : array_t(ShapeContainer{count}, data, base) {}
  static bool opforge_holds(handle given) { return opforge::is_array(given, opforge::numpy_code<T>(), Flags); }

  constexpr ssize_t itemsize() const { return sizeof(T); }
  template <typename... Index>
  const T* data(Index... index) const {
    return static_cast<const T*>(array::data(index...));
  }
  template <typename... Index>
  T* mutable_data(Index... index) {
    return static_cast<T*>(array::mutable_data(index...));
  }
  template <typename... Index>
  const T& at(Index... index) const {
    checked(ndim(), sizeof...(index) + 1);
    return *data(index...);
  }
  template <typename... Index>
  T& mutable_at(Index... index) {
    checked(ndim(), sizeof...(index) + 1);
    return *mutable_data(index...);
  }
  template <ssize_t Rank = -1>
  opforge::ArrayView<const T> unchecked() const& {
    return opforge::ArrayView<const T>(record_of_rank(Rank));
  }
  template <ssize_t Rank = -1>
  opforge::ArrayView<T> mutable_unchecked() & {
    require_writeable();
    return opforge::ArrayView<T>(record_of_rank(Rank));
  }
};

}  // namespace pybind11

template <typename T, int Flags>
constexpr bool opforge::is_typed_array<pybind11::array_t<T, Flags>> = true;

// An array of another type or order, and anything else that NumPy can make one of, arrives as a copy.
template <typename T, int Flags>
struct opforge::Converter<pybind11::array_t<T, Flags>> {
  static bool read(Object* object, Reading& how, pybind11::array_t<T, Flags>& value) {
    const auto given = pybind11::reinterpret_borrow<pybind11::object>(reinterpret_cast<_object*>(object));
    if (!how.lenient && !value.opforge_holds(given)) return false;
    try {
      value = given;
    } catch (const PythonError&) {
      return false;
    }
    return true;
  }
  static Ref make(pybind11::handle value, Giving) { return opforge::make(value); }
  static std::string name() { return c10::str("ndarray[", numpy_code<T>(), "]"); }
};
