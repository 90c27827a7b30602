// A card as the Device of core/operator.h.
#pragma once

#include "core/gpu/platform.cuh"
#include "core/operator.h"

namespace detops {

// A word of host memory that every card can write: reading it back costs no copy.
struct MappedWord {
  int64_t* word;
  MappedWord() { check(allocate_mapped(reinterpret_cast<void**>(&word), sizeof *word)); }
  ~MappedWord() { (void)free_mapped(word); }
};

class Gpu {
 public:
  explicit Gpu(const Tensor& tensor) {
    const int index = tensor.get_device_index();
    int current;
    check(DETOPS_GPU(GetDevice)(&current));
    if (current != index) {
      guard_.emplace(index);
      check(DETOPS_GPU(SetDevice)(index));  // this library holds a CUDA runtime of its own
    }
    TORCH_ERROR_CODE_CHECK(aoti_torch_get_current_cuda_stream(index, &stream_));
  }

  void* stream() const { return stream_; }

  int64_t* mailbox() const {
    thread_local const MappedWord mapped;
    return mapped.word;
  }

  int64_t receive() const {
    check(DETOPS_GPU(StreamSynchronize)(static_cast<DETOPS_GPU(Stream_t)>(stream_)));
    return *mailbox();
  }

  static void fill(const Tensor& tensor, int value) { torch::stable::fill_(tensor, value); }
  static void copy(Tensor& to, const Tensor& from) { torch::stable::copy_(to, from); }

  // An allocation also fails after any kernel has faulted, and then so does this query, with the true cause.
  [[noreturn]] static void refuse(const std::string& request) {
    size_t available, total;
    check(DETOPS_GPU(MemGetInfo)(&available, &total));
    throw_out_of_memory("tried to allocate " + request + ", with " + to_string(available) + " bytes free");
  }

 private:
  std::optional<torch::stable::accelerator::DeviceGuard> guard_;
  void* stream_;
};

}  // namespace detops
