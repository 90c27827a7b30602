// Stands for torch/extension.h: ATen, operators, autograd and pybind11.
#pragma once

#include <opforge/autograd.h>
#include <opforge/classes.h>
#include <opforge/library.h>
#include <opforge/parallel.h>

// What Python.h would have brought in.
#include <assert.h>
#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

namespace py = pybind11;
