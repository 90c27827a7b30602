// How C++ reaches the user's torch. A tensor is a handle on the Python tensor, and an operator is a Python callable.
//
// All of this may be used without the GIL, from any thread: the runtime takes the GIL for as long as it needs it.
#pragma once

#include <opforge/options.h>

#include <atomic>
#include <memory>
#include <tuple>
#include <utility>
#include <vector>

namespace at {
class Tensor;
namespace indexing {
class TensorIndex;
}
}  // namespace at

namespace opforge {

struct Object;  // A PyObject. Sources do not pay for Python.h.

// Holds the GIL for a while, whether or not this thread had it.
class Gil {
 public:
  Gil();
  Gil(const Gil&) = delete;
  ~Gil();
  bool was_held() const;

 private:
  const int state_;
};

// Leaves the GIL to other threads for a while, whether or not this thread had it.
class NoGil {
 public:
  NoGil();
  ~NoGil() noexcept(false);

 private:
  const Gil gil_;
  void* const thread_;
};

// Counts the moments at which any tensor may have changed shape: each call from Python, and each operator that writes.
extern std::atomic<uint64_t> epoch;

class Handle {
 public:
  struct Facts {
    c10::IntArrayRef sizes, strides;  // torch's own arrays, so they last and change as in ATen
    c10::ScalarType dtype = c10::ScalarType::Undefined;
    c10::Device device = c10::kCPU;
  };

  explicit Handle(Object* tensor);  // The caller holds the GIL.
  Handle(const Handle&) = delete;
  ~Handle();

  Object* object() const { return object_; }
  // Read once an epoch, so that `size()` in an inner loop costs no call, and threads need not queue for the GIL.
  const Facts& facts() {
    if (read_at_.load(std::memory_order_acquire) != epoch.load(std::memory_order_acquire)) read();
    return facts_;
  }
  void* data();  // needs no GIL once the facts are read

 private:
  void read();

  Object* const object_;
  void *in_c_ = nullptr, *impl_ = nullptr;  // the tensor as torch's C interface takes it, and what that may point to
  std::atomic<uint64_t> read_at_{0};
  Facts facts_;
};

// One argument of an operator. It borrows what it is made from.
struct Argument {
  enum Kind { kNone, kScalar, kTensor, kInts, kTensors, kIndices, kDtype, kFormat, kText, kOptions };

  Argument(const at::Tensor& tensor) : kind(kTensor), pointer(&tensor) {}
  Argument(const c10::Scalar& value) : kind(kScalar), scalar(value) {}
  template <typename T, std::enable_if_t<std::is_arithmetic_v<T>, int> = 0>
  Argument(T value) : kind(kScalar), scalar(value) {}
  Argument(c10::IntArrayRef ints) : kind(kInts), pointer(ints.data()), count(ints.size()) {}
  Argument(c10::ScalarType dtype) : kind(kDtype), count(static_cast<size_t>(dtype)) {}
  Argument(c10::MemoryFormat format) : kind(kFormat), count(static_cast<size_t>(format)) {}
  Argument(const char* text) : kind(kText), pointer(text) {}
  Argument(const c10::TensorOptions& options) : kind(kOptions), pointer(&options) {}  // becomes several keywords
  Argument(Kind kind, const void* items, size_t count) : kind(kind), pointer(items), count(count) {}
  template <typename T>
  Argument(const std::optional<T>& value) : Argument(value ? Argument(*value) : Argument(kNone, nullptr, 0)) {}

  // As a keyword. One that holds nothing is left out.
  Argument named(const char* name) && {
    keyword = name;
    return *this;
  }

  Kind kind;
  const char* keyword = nullptr;
  const void* pointer = nullptr;
  size_t count = 0;
  c10::Scalar scalar;
};

using Arguments = std::initializer_list<Argument>;

struct Operator {
  const char* const path;      // from the module `torch`
  Object* callable = nullptr;  // found at the first call
};

void call_to_write(Operator& op, Arguments arguments);  // may change the shape or the memory of an argument
c10::Scalar call_for_scalar(Operator& op, Arguments arguments);
at::Tensor call_for_tensor(Operator& op, Arguments arguments);
std::vector<at::Tensor> call_for_tensors(Operator& op, Arguments arguments);

template <typename Result>
Result call(Operator& op, Arguments arguments);  // tensor.h defines it, once at::Tensor is whole

}  // namespace opforge

#define OPFORGE_METHOD_PATH(name) "_C.TensorBase." #name
#define OPFORGE_FUNCTION_PATH(name) "_C._VariableFunctions." #name

#define OPFORGE_RETURN(Result, path, ...) \
  static ::opforge::Operator op{path};    \
  return ::opforge::call<Result>(op, {__VA_ARGS__})

#define OPFORGE_WRITE(path, ...)       \
  static ::opforge::Operator op{path}; \
  ::opforge::call_to_write(op, {__VA_ARGS__})
