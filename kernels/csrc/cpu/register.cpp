#include "common/operators.h"

namespace detops {
namespace {

class Cpu {
 public:
  explicit Cpu(const Tensor&) {}
  void* stream() const { return nullptr; }
  int64_t* mailbox() { return &word_; }
  int64_t receive() const { return word_; }

 private:
  int64_t word_ = 0;
};

}  // namespace

STABLE_TORCH_LIBRARY_IMPL(detops, CPU, library) { implement_operators<Cpu>(library); }

}  // namespace detops
