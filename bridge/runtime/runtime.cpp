// The bridge's runtime, which every portable library links. As one unit, so that the headers are parsed once. A file
// may use the helpers of those before it.

// clang-format off
#include "values.cpp"
#include "tensors.cpp"
#include "operators.cpp"
#include "cards.cpp"
#include "streams.cpp"
#include "objects.cpp"
#include "functions.cpp"
#include "modules.cpp"
#include "classes.cpp"
#include "arrays.cpp"
#include "library.cpp"
#include "autograd.cpp"
