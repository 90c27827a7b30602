// at::Tensor, and the functions of the namespace `at` that are rows of operators.def.
#pragma once

#include <opforge/forward.h>
#include <torch/headeronly/core/TensorAccessor.h>

namespace opforge {

using Pair = std::tuple<at::Tensor, at::Tensor>;
using Triple = std::tuple<at::Tensor, at::Tensor, at::Tensor>;
using List = std::vector<at::Tensor>;

// Up to torch 1.1 masks were bytes, and ATen now refuses them.
at::Tensor as_mask(const at::Tensor& mask);

}  // namespace opforge

namespace at {

using TensorList = ArrayRef<Tensor>;

using torch::headeronly::DefaultPtrTraits;
#if defined(__CUDACC__) || defined(__HIPCC__)
using torch::headeronly::RestrictPtrTraits;
#endif
template <typename T, size_t N, template <typename> class Traits = DefaultPtrTraits, typename Index = int64_t>
using TensorAccessor = torch::headeronly::HeaderOnlyTensorAccessor<T, N, Traits, Index>;
template <typename T, size_t N, template <typename> class Traits = DefaultPtrTraits, typename Index = int64_t>
using GenericPackedTensorAccessor = torch::headeronly::HeaderOnlyGenericPackedTensorAccessor<T, N, Traits, Index>;
template <typename T, size_t N, template <typename> class Traits = DefaultPtrTraits, typename Index = int64_t>
using PackedTensorAccessor = GenericPackedTensorAccessor<T, N, Traits, Index>;
template <typename T, size_t N, template <typename> class Traits = DefaultPtrTraits>
using PackedTensorAccessor32 = GenericPackedTensorAccessor<T, N, Traits, int32_t>;
template <typename T, size_t N, template <typename> class Traits = DefaultPtrTraits>
using PackedTensorAccessor64 = GenericPackedTensorAccessor<T, N, Traits, int64_t>;

class Storage {
 public:
  explicit Storage(std::shared_ptr<opforge::Object> object) : object_(std::move(object)) {}
  size_t nbytes() const;

 private:
  std::shared_ptr<opforge::Object> object_;
};

class Tensor {
 public:
  Tensor() = default;
  Tensor(const Tensor&) = default;
  Tensor(Tensor&&) = default;
  explicit Tensor(std::shared_ptr<opforge::Handle> handle) : handle_(std::move(handle)) {}

  // `t = x` rebinds the name. `t[i] = x`, and any other assignment to a temporary, writes the elements.
  Tensor& operator=(const Tensor&) & = default;
  Tensor& operator=(Tensor&&) & = default;
  Tensor& operator=(const Tensor& source) && { return copy_(source); }
  Tensor& operator=(const Scalar& value) && { return fill_(value); }

  const std::shared_ptr<opforge::Handle>& opforge_handle() const { return handle_; }
  bool defined() const { return handle_ != nullptr; }
  bool is_same(const Tensor& other) const { return object() == other.object(); }
  void reset() { handle_.reset(); }

  IntArrayRef sizes() const { return facts().sizes; }
  IntArrayRef strides() const { return facts().strides; }
  int64_t size(int64_t dim) const { return along(sizes(), dim); }
  int64_t stride(int64_t dim) const { return along(strides(), dim); }
  int64_t dim() const { return sizes().size(); }
  int64_t ndimension() const { return dim(); }
  int64_t numel() const {
    int64_t count = 1;
    for (int64_t size : sizes()) count *= size;
    return count;
  }
  bool is_contiguous() const;
  bool is_non_overlapping_and_dense() const { OPFORGE_RETURN(bool, "ops.aten.is_non_overlapping_and_dense", *this); }
  MemoryFormat suggest_memory_format() const;

  ScalarType scalar_type() const { return facts().dtype; }
  caffe2::TypeMeta dtype() const { return caffe2::TypeMeta::fromScalarType(scalar_type()); }
  int64_t element_size() const { return elementSize(scalar_type()); }
  size_t itemsize() const { return element_size(); }
  size_t nbytes() const { return numel() * element_size(); }
  Device device() const { return facts().device; }
  DeviceIndex get_device() const { return device().index(); }
  bool is_cpu() const { return defined() && device().is_cpu(); }
  bool is_cuda() const { return defined() && device().is_cuda(); }
  bool is_sparse() const { return (void)facts(), false; }  // one that is sparse has no facts
  Layout layout() const { return (void)facts(), kStrided; }
  TensorOptions options() const { return TensorOptions(scalar_type()).device(device()); }
  DeprecatedTypeProperties& type() const { return DeprecatedTypeProperties::of(device().type(), scalar_type()); }
  bool requires_grad() const { OPFORGE_RETURN(bool, "_C.TensorBase.requires_grad.__get__", *this); }
  Storage storage() const;
  Tensor variable_data() const { OPFORGE_RETURN(Tensor, "_C.TensorBase.data.__get__", *this); }
  void set_data(const Tensor& data) const { OPFORGE_WRITE("_C.TensorBase.data.__set__", *this, data); }

  void* data_ptr() const { return memory(); }
  template <typename T>
  T* data_ptr() const {
    return static_cast<T*>(memory(CppTypeToScalarType<std::remove_const_t<T>>::value));
  }
  template <typename T>
  T* data() const {
    return data_ptr<T>();
  }
  template <typename T>
  T* mutable_data_ptr() const {
    return data_ptr<T>();
  }
  template <typename T>
  const T* const_data_ptr() const {
    return data_ptr<T>();
  }
  template <typename T>
  T item() const {
    return item().to<T>();
  }

  // An accessor does not keep its tensor alive, so none is made of a temporary.
  template <typename T, size_t N>
  TensorAccessor<T, N> accessor() const& {
    return {elements<T>(N), sizes().data(), strides().data()};
  }
  template <typename T, size_t N, template <typename> class Traits = DefaultPtrTraits, typename Index = int64_t>
  GenericPackedTensorAccessor<T, N, Traits, Index> packed_accessor() const& {
    return {elements<T>(N), sizes().data(), strides().data()};
  }
  template <typename T, size_t N, template <typename> class Traits = DefaultPtrTraits>
  PackedTensorAccessor32<T, N, Traits> packed_accessor32() const& {
    TORCH_CHECK(numel() <= INT32_MAX, "numel needs to be smaller than int32_t max; use packed_accessor64");
    return packed_accessor<T, N, Traits, int32_t>();
  }
  template <typename T, size_t N, template <typename> class Traits = DefaultPtrTraits>
  PackedTensorAccessor64<T, N, Traits> packed_accessor64() const& {
    return packed_accessor<T, N, Traits, int64_t>();
  }
  template <typename T, size_t N>
  void accessor() && = delete;

  Tensor cpu() const { return to(kCPU); }
  Tensor cuda() const { return to(options().device(kCUDA)); }
  Tensor toType(ScalarType dtype) const { return to(dtype); }

  Tensor operator[](int64_t index) const { return select(0, index); }
  Tensor operator[](const Tensor& index) const;
  template <typename T, std::enable_if_t<std::is_floating_point_v<T> || std::is_same_v<T, bool>, int> = 0>
  Tensor operator[](T index) const = delete;
  Tensor index(std::initializer_list<indexing::TensorIndex> indices) const;
  Tensor& index_put_(std::initializer_list<indexing::TensorIndex> indices, const Tensor& value);
  Tensor& index_put_(std::initializer_list<indexing::TensorIndex> indices, const Scalar& value);

  Tensor operator-() const { return neg(); }
  Tensor operator~() const { return bitwise_not(); }
#define OPFORGE_ROW(sign, name)                                      \
  Tensor& operator sign(const Tensor& other) { return name(other); } \
  Tensor& operator sign(const Scalar& other) { return name(other); }
  OPFORGE_ROW(+=, add_)
  OPFORGE_ROW(-=, sub_)
  OPFORGE_ROW(*=, mul_)
  OPFORGE_ROW(/=, div_)
#undef OPFORGE_ROW

#define OPFORGE_METHODS
#include <opforge/rows.h>
#undef OPFORGE_METHODS

 private:
  opforge::Object* object() const { return handle_ ? handle_->object() : nullptr; }
  const opforge::Handle::Facts& facts() const { return handle_ ? handle_->facts() : undefined(); }
  static const opforge::Handle::Facts& undefined();
  static int64_t along(IntArrayRef values, int64_t dim) {
    const int64_t rank = values.size();
    TORCH_CHECK_INDEX(dim >= -rank && dim < rank, "Dimension ", dim, " is out of range for a tensor with ", rank);
    return values[dim < 0 ? dim + rank : dim];
  }
  void* memory(optional<ScalarType> expected = {}) const;
  template <typename T>
  T* elements(int64_t rank) const {
    TORCH_CHECK(dim() == rank, "TensorAccessor expected ", rank, " dims but tensor has ", dim());
    return data_ptr<T>();
  }

  std::shared_ptr<opforge::Handle> handle_;
};

#include <opforge/rows.h>

}  // namespace at

template <typename Result>
Result opforge::call(Operator& op, Arguments arguments) {
  if constexpr (std::is_same_v<Result, at::Tensor>) {
    return call_for_tensor(op, arguments);
  } else if constexpr (std::is_same_v<Result, List>) {
    return call_for_tensors(op, arguments);
  } else if constexpr (std::is_same_v<Result, Pair>) {
    const List both = call_for_tensors(op, arguments);
    return {both.at(0), both.at(1)};
  } else if constexpr (std::is_same_v<Result, Triple>) {
    const List all = call_for_tensors(op, arguments);
    return {all.at(0), all.at(1), all.at(2)};
  } else if constexpr (std::is_same_v<Result, c10::Scalar>) {
    return call_for_scalar(op, arguments);
  } else {
    return call_for_scalar(op, arguments).to<Result>();
  }
}
