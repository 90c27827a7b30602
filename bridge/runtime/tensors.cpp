// A tensor's handle, and those of at::Tensor's functions that are no rows of operators.def.

#include <dlfcn.h>
#include <opforge/weak.h>

#include "python.h"

namespace opforge {

std::atomic<uint64_t> epoch{1};

namespace {

// A function of torch's stable C interface, or null if this torch is too old for it.
template <typename Function>
Function* stable(const char* name) {
  static void* const torch = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
  TORCH_CHECK(torch, "opforge's bridge needs a torch that has loaded libtorch_cpu.so.");
  return reinterpret_cast<Function*>(dlsym(torch, name));
}

std::shared_ptr<Object> shared(Ref object) {
  return {object.release(), [](Object* each) { drop(raw(each)); }};
}

void* impl_of(PyObject* tensor) {
  PyObject* const property = TORCH("_C.TensorBase._cdata");  // of the base class, as C++ would not see an override
  static const auto get = reinterpret_cast<descrgetfunc>(PyType_GetSlot(Py_TYPE(property), Py_tp_descr_get));
  return PyLong_AsVoidPtr(raw(own(get(property, tensor, nullptr))));
}

// The C interface is quicker than Python's properties. Those would also give copies of the shape, and
// sources keep `sizes()` and accessors for as long as anything holds the tensor.
Handle::Facts ask(void* tensor) {
  static const auto get_layout = stable<int32_t(void*, int32_t*)>("aoti_torch_get_layout");
  static const auto get_rank = stable<int32_t(void*, int64_t*)>("aoti_torch_get_dim");
  static const auto get_sizes = stable<int32_t(void*, int64_t**)>("aoti_torch_get_sizes");
  static const auto get_strides = stable<int32_t(void*, int64_t**)>("aoti_torch_get_strides");
  static const auto get_dtype = stable<int32_t(void*, int32_t*)>("aoti_torch_get_dtype");
  static const auto get_device = stable<int32_t(void*, int32_t*)>("aoti_torch_get_device_type");
  static const auto get_index = stable<int32_t(void*, int32_t*)>("aoti_torch_get_device_index");
  static const int32_t strided = stable<int32_t()>("aoti_torch_layout_strided")();
  int64_t rank = 0, *sizes = nullptr, *strides = nullptr;
  int32_t layout = 0, dtype = 0, device = 0, index = 0;
  // torch's files hold the numbers of types and of devices, so no release changes them.
  TORCH_CHECK(!get_layout(tensor, &layout) && layout == strided && !get_dtype(tensor, &dtype) &&
                  is_common(static_cast<c10::ScalarType>(dtype)),
              "opforge's bridge takes strided tensors of the common types only. Build with abi = \"classic\".");
  const bool failed = get_rank(tensor, &rank) || get_sizes(tensor, &sizes) || get_strides(tensor, &strides) ||
                      get_device(tensor, &device) || get_index(tensor, &index);
  TORCH_CHECK(!failed, "opforge's bridge takes only tensors whose sizes and strides are plain numbers.");
  const auto type = static_cast<c10::DeviceType>(device);
  TORCH_CHECK(type == c10::kCPU || type == c10::kCUDA || type == c10::kMeta,
              "opforge's bridge knows the devices cpu, cuda and meta.");
  return {c10::IntArrayRef(sizes, rank), c10::IntArrayRef(strides, rank), static_cast<c10::ScalarType>(dtype),
          c10::Device(type, type == c10::kCUDA ? index : -1)};
}

// Leaves an equal value alone, as other threads may be reading it.
template <typename T>
void update(T& kept, T& found) {
  if (kept != found) std::swap(kept, found);
}

// The old array may have been freed, so its elements are not compared.
void update(c10::IntArrayRef& kept, c10::IntArrayRef& found) {
  if (kept.data() != found.data() || kept.size() != found.size()) kept = found;
}

// DLPack's description of a tensor, which is how torch takes memory that is not its own.
struct Borrowed {
  void* data;
  int32_t device_type, device_index, rank;
  uint8_t code, bits;
  uint16_t lanes;
  const int64_t *sizes, *strides;
  uint64_t offset;
  void* context;
  void (*finish)(Borrowed*);
};

#ifdef USE_ROCM
constexpr int32_t kDlpackCard = 10;
#else
constexpr int32_t kDlpackCard = 2;
#endif

uint8_t dlpack_code(c10::ScalarType type) {
  if (type == c10::ScalarType::ComplexFloat || type == c10::ScalarType::ComplexDouble) return 5;
  return type == c10::kBool ? 6 : type == c10::kBFloat16 ? 4 : c10::isFloatingType(type) ? 2 : type == c10::kByte;
}

Argument indices_of(std::initializer_list<at::indexing::TensorIndex> indices) {
  return {Argument::kIndices, indices.begin(), indices.size()};
}

}  // namespace

Handle::Handle(Object* tensor) : object_(opaque(Py_NewRef(raw(tensor)))) {}

Handle::~Handle() {
  if (in_c_ && in_c_ != &impl_ && Py_IsInitialized()) {
    static const auto close = stable<int32_t(void*)>("aoti_torch_delete_tensor_object");
    close(in_c_);
  }
  drop(raw(object_));
}

void Handle::read() {
  const Gil gil;
  const uint64_t now = epoch;
  // `open` came with torch 2.14. The releases before it take the address of a pointer to the TensorImpl.
  static const auto open = stable<int32_t(PyObject*, void**)>("torch_tensor_from_pyobject");
  if (open) {
    TORCH_CHECK(in_c_ || !open(raw(object_), &in_c_), "torch does not take this object for a tensor.");
  } else if (void* const impl = impl_of(raw(object_)); impl != impl_) {
    impl_ = impl;
    in_c_ = &impl_;
  }
  Facts found = ask(in_c_);
  update(facts_.sizes, found.sizes);
  update(facts_.strides, found.strides);
  update(facts_.dtype, found.dtype);
  update(facts_.device, found.device);
  read_at_.store(now, std::memory_order_release);
}

// Some tensors have no memory, such as those inside vmap. They are an error only to code that asks for it.
void* Handle::data() {
  facts();
  static const auto get = stable<int32_t(void*, void**)>("aoti_torch_get_data_ptr");
  void* address = nullptr;
  TORCH_CHECK(!get(in_c_, &address), "Cannot access data pointer of Tensor that doesn't have storage");
  return address;
}

bool read(Object* object, Reading& how, at::Tensor& value) {
  if (how.takes_undefined && is_none(object)) return true;
  if (!PyType_IsSubtype(Py_TYPE(raw(object)), reinterpret_cast<PyTypeObject*>(TORCH("_C.TensorBase")))) return false;
  value = at::Tensor(std::make_shared<Handle>(object));
  const c10::Device device = value.device();  // of each argument, as its facts would otherwise need the GIL again
  if (!how.card && device.is_cuda()) how.card = device;
  return true;
}

Ref make(const at::Tensor& value) { return share(value.defined() ? raw(value.opforge_handle()->object()) : Py_None); }

WeakTensor::WeakTensor(const at::Tensor& tensor) {
  const Gil gil;
  reference_ = shared(own(PyWeakref_NewRef(raw(make(tensor)), nullptr)));
}

at::Tensor WeakTensor::lock() const {
  const Gil gil;
  const Ref tensor = opforge::apply(raw(reference_.get()));
  return is_none(tensor.get()) ? at::Tensor() : at::Tensor(std::make_shared<Handle>(tensor.get()));
}

at::Tensor tensor_of_numbers(const void* numbers, int64_t count, c10::ScalarType type) {
  const at::Tensor tensor = at::empty({count}, type);
  if (count) std::memcpy(tensor.data_ptr(), numbers, tensor.nbytes());
  return tensor;
}

at::Tensor with_options(const at::Tensor& tensor, const c10::TensorOptions& options) {
  const at::Tensor made = at::empty(tensor.sizes(), options.requires_grad(false).dtype(options.dtype()));
  return made.copy_(tensor).requires_grad_(options.requires_grad());
}

Numbers::Numbers(std::initializer_list<Numbers> rows) {
  List tensors;
  for (const Numbers& row : rows) {
    TORCH_CHECK(row.tensor.dtype() == rows.begin()->tensor.dtype(), "The numbers of a tensor must be of one type");
    tensors.push_back(row.tensor);
  }
  tensor = at::stack(tensors);
}

at::Tensor as_mask(const at::Tensor& mask) { return mask.scalar_type() == c10::kByte ? mask.to(c10::kBool) : mask; }

}  // namespace opforge

namespace at {

const opforge::Handle::Facts& Tensor::undefined() {
  static const int64_t size = 0, stride = 1;
  static const opforge::Handle::Facts facts{IntArrayRef(&size, 1), IntArrayRef(&stride, 1)};
  return facts;
}

void* Tensor::memory(optional<ScalarType> expected) const {
  const auto& known = facts();
  TORCH_CHECK(!expected || known.dtype == expected, "expected scalar type ", *expected, " but found ", known.dtype);
  TORCH_CHECK(defined(), "Cannot access data pointer of Tensor that doesn't have storage");
  return handle_->data();
}

bool Tensor::is_contiguous() const {
  const auto& known = facts();
  int64_t packed = 1;
  for (size_t dim = known.sizes.size(); dim--; packed *= known.sizes[dim])
    if (known.sizes[dim] != 1 && known.strides[dim] != packed) return numel() == 0;
  return true;
}

Storage Tensor::storage() const {
  const opforge::Gil gil;
  return Storage(opforge::shared(opforge::apply(TORCH("_C.TensorBase.untyped_storage"), raw(opforge::make(*this)))));
}

size_t Storage::nbytes() const {
  const opforge::Gil gil;
  return PyLong_AsSize_t(raw(opforge::own(PyObject_CallMethod(raw(object_.get()), "nbytes", nullptr))));
}

MemoryFormat Tensor::suggest_memory_format() const {
  static opforge::Operator is_like{"ops.aten.is_strides_like_format"};
  const MemoryFormat last = dim() == 4 ? MemoryFormat::ChannelsLast : MemoryFormat::ChannelsLast3d;
  return (dim() == 4 || dim() == 5) && opforge::call<bool>(is_like, {*this, last}) ? last : MemoryFormat::Contiguous;
}

Tensor Tensor::operator[](const Tensor& index) const {
  TORCH_CHECK_INDEX(index.defined() && index.dim() == 0 && index.item().isIntegral(false),
                    "Can only index with a tensor that is one whole number and has no dimensions");
  return select(0, index.item<int64_t>());
}

Tensor Tensor::index(std::initializer_list<indexing::TensorIndex> indices) const {
  OPFORGE_RETURN(Tensor, OPFORGE_METHOD_PATH(__getitem__), *this, opforge::indices_of(indices));
}

Tensor& Tensor::index_put_(std::initializer_list<indexing::TensorIndex> indices, const Tensor& value) {
  OPFORGE_WRITE(OPFORGE_METHOD_PATH(__setitem__), *this, opforge::indices_of(indices), value);
  return *this;
}

Tensor& Tensor::index_put_(std::initializer_list<indexing::TensorIndex> indices, const Scalar& value) {
  OPFORGE_WRITE(OPFORGE_METHOD_PATH(__setitem__), *this, opforge::indices_of(indices), value);
  return *this;
}

Tensor from_blob(void* data, IntArrayRef sizes, IntArrayRef strides, const TensorOptions& options) {
  using namespace opforge;
  static Operator current_card{"cuda.current_device"};
  const ScalarType type = options.dtype().toScalarType();
  const Device device = options.device();
  TORCH_CHECK(sizes.size() == strides.size(), "from_blob was given the sizes ", sizes, " and the strides ", strides);
  TORCH_CHECK(device.is_cpu() || device.is_cuda(), "from_blob takes memory of the CPU or of a card");
  const int32_t card = device.is_cpu() ? 0 : device.has_index() ? device.index() : call<int>(current_card, {});
  // torch copies the sizes and strides at once, and calls `finish` when the last view is gone.
  auto* const borrowed = new Borrowed{data,
                                      device.is_cpu() ? 1 : kDlpackCard,
                                      card,
                                      static_cast<int32_t>(sizes.size()),
                                      dlpack_code(type),
                                      static_cast<uint8_t>(8 * elementSize(type)),
                                      1,
                                      sizes.data(),
                                      strides.data(),
                                      0,
                                      nullptr,
                                      [](Borrowed* self) { delete self; }};
  const Gil gil;
  const Ref tensor = opforge::apply(TORCH("_C._from_dlpack"), raw(own(PyCapsule_New(borrowed, "dltensor", nullptr))));
  opforge::apply(TORCH("_C.TensorBase.requires_grad_"), raw(tensor), options.requires_grad() ? Py_True : Py_False);
  return Tensor(std::make_shared<Handle>(tensor.get()));
}

Tensor from_blob(void* data, IntArrayRef sizes, const TensorOptions& options) {
  std::vector<int64_t> strides(sizes.size(), 1);
  for (size_t dim = sizes.size(); dim > 1; --dim)
    strides[dim - 2] = strides[dim - 1] * std::max<int64_t>(sizes[dim - 1], 1);
  return from_blob(data, sizes, strides, options);
}

void checkAllSameGPU(CheckedFrom caller, ArrayRef<TensorArg> tensors) {
  for (const TensorArg& a : tensors)
    for (const TensorArg& b : tensors)
      TORCH_CHECK(&a == &b || !a->defined() || !b->defined() || (a->is_cuda() && a->device() == b->device()), caller,
                  " needs '", a.name, "' and '", b.name, "' on one GPU. They are on ", a->device(), " and ",
                  b->device());
}

void checkAllSameType(CheckedFrom caller, ArrayRef<TensorArg> tensors) {
  for (const TensorArg& a : tensors)
    for (const TensorArg& b : tensors)
      TORCH_CHECK(!a->defined() || !b->defined() || a->type() == b->type(), caller, " needs '", a.name, "' and '",
                  b.name, "' of one type. They are ", a->scalar_type(), " on ", a->device(), " and ", b->scalar_type(),
                  " on ", b->device());
}

Context&(globalContext)() {  // in brackets, as dead_cuda.h makes it a macro
  static Context context;
  return context;
}

void Context::alertNotDeterministic(std::string_view caller) {
  static opforge::Operator only_warns{"_C._get_deterministic_algorithms_warn_only"};
  if (!Context().deterministicAlgorithms()) return;
  const std::string message = std::string(caller) + " does not have a deterministic implementation, and " +
                              "torch.use_deterministic_algorithms asks for one.";
  TORCH_CHECK(opforge::call<bool>(only_warns, {}), message);
  opforge::warn(message);
}

void GradMode::set_enabled(bool enabled) {
  const opforge::Gil gil;
  opforge::apply(TORCH("_C._set_grad_enabled"), enabled ? Py_True : Py_False);
}

}  // namespace at

at::Tensor torch::tensor(opforge::Numbers numbers, const at::TensorOptions& options) {
  const ScalarType given = numbers.tensor.scalar_type();
  const bool keeps_options = options.scalar_type_opt() || given == kFloat || given == kDouble;
  return opforge::with_options(numbers.tensor, keeps_options ? options : options.dtype(given == kInt ? kLong : given));
}
