from pathlib import Path

import torch

torch.ops.load_library(Path(__file__).with_name("_cpu.abi3.so"))
if torch.cuda.is_available() and Path(__file__).with_name("_gpu.abi3.so").exists():
    torch.ops.load_library(Path(__file__).with_name("_gpu.abi3.so"))

twice = torch.ops.tiny.twice
