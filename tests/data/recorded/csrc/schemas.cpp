#include <torch/library.h>

TORCH_LIBRARY(untested, m) { m.def("shift(Tensor x, *, float by=1) -> Tensor"); }
