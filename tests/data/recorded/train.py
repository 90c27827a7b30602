"""Calls the modules as a repository does, under names of its own, and prints what a recorder must not change."""

import importlib.util
import multiprocessing
import sys
from pathlib import Path

import numpy as np
import torch

sys.path.insert(0, "lib")
import _C as arrays
from nms._ext import nms

spec = importlib.util.spec_from_file_location("_C", next(Path("elsewhere").glob("*.so")))
model = importlib.util.module_from_spec(spec)
spec.loader.exec_module(model)


class Layer:
    scale = model.scale


torch.manual_seed(0)
with multiprocessing.get_context("fork").Pool(1) as workers:
    print(workers.map(arrays.running_sum, [np.arange(6.0)]))
print(arrays.running_sum(np.arange(12, dtype=np.int32).reshape(3, 4).T[::-1]), arrays.running_sum(np.zeros((0, 4))))
print(arrays.sum_on_card(np.ones(3, np.float32)))
for step in range(300):
    Layer().scale(torch.randn(1 + step % 40, 3, requires_grad=True))
print(model.scale(torch.nn.Parameter(torch.randn(3000, 3))).sum())
for dtype in (torch.float16, torch.bfloat16, torch.float64):
    print(model.scale(torch.randn(5).to(dtype), by=0.3), model.scale(torch.tensor(1.5, dtype=dtype)))
print(model.reduce([torch.randn(2), torch.randn(3)], model.Mode.Mean, None))
print(model.reduce((torch.randn(2), torch.empty(0)), model.Mode.Sum, torch.ones(1)))
print(model.strides(torch.randn(6, 7).t()[1:, ::2]), model.strides(torch.randn(1, 3).expand(4, 3)))
shared = torch.arange(8.0)
print(model.bump(shared[1:5], shared[3:]), shared.resize_(1000)[:8])
kept, places = torch.full((9,), 1e30), torch.LongTensor()
print(nms.positives(torch.randn(9), kept, places), kept, places)
close = torch.randn(50)
print(model.above(close, close * 3).sum(), model.huge(torch.empty(2**25)))
print(model.order(1 + torch.arange(2, 50).flip(0) * 2.0**-23)[0])
print(model.noisy(close)[0], model.half_filled(close)[0, 0])
print(model.set_gain(3), model.gained(close)[0], model.fragile(close)[0], torch.rand(1))
for name in ("schemas", "kernels"):
    torch.ops.load_library(f"lib/{name}.abi3.so")
ops = torch.ops.untested
print(ops.shift(close, by=2)[0], ops.shift.default(close)[0], ops.halve(close)[0], torch.ops.aten.neg(close)[0])
print(torch.jit.CompilationUnit("def f(x):\n    return torch.ops.untested.halve(x)\n").f(close)[0])
