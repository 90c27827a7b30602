"""The grid: forms, which are the bodies of functions of x, y and z, and the operands that each is called with."""

import json
import lzma
import os
import re
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from itertools import product
from pathlib import Path
from textwrap import indent
from typing import Any

HERE = Path(__file__).parent
RECORDED = HERE / "recorded.json.xz"
Calls = Mapping[str, Iterable[str]]

_RECEIVERS = ("float", "square", "long", "byte", "mask", "count")
_SECOND = ("0", "1", "2", "-3", "2.7", "pair", "floats", "longs", "masks", "index", "loss", "square")
_PAIRS = ("0 1", "1 2.7", "-3 2.7", "1 index", "masks 2.7", "masks floats", "2 floats", "floats floats", "longs longs")
BINARY = "+ - * / // % ** & | ^ << >> < <= > >= == != @".split()  # noqa: SIM905
# Operands that are written out, so that reading the line can decide it.
_WRITTEN = ("x.long()", "x.float()", "x.byte()", "(x.float() > 0)", "x.float().view(-1).topk(1)[1]", "x.long().sum()")
_WRITTEN_SECOND = ("2", "-3", "2.7", "x.size(1)", "x.long()", "(x.float() < 1)", "whole(x)", "HALF")
# They give random or unset values, addresses or words; or they change the process.
NO_VALUES = re.compile(
    r"rand|bernoulli|normal(?!ize)|uniform|multinomial|poisson|binomial|cauchy|exponential|geometric|gumbel|dropout"
    r"|rrelu|fractional|lowrank|lobpcg|seed|rng|empty|^new$|^resize|^set_|^get_(?!device)|^use_|_ptr$|storage|share|^save$"
    r"|^load$|^[A-Z]|^type$|typename|^init_|import|^fork$|^wait$|autocast|^is_(?:anom|grad|deter|warn|inference_m)|^clear_"
    r"|^cudnn|^miopen|^mkldnn|to_mkldnn|fbgemm|quantize|^q_|^compile|^prepare|pin_memory|^cuda$|^element_size|^as_strided"
    r"|_(?:in|de)crement_|^vmap$|^read_vitals|^sparse_|^s?_?native_|^s_|^weak_|^obj$|^batch_norm_|^to_sparse_|^register_|^(?:no|enable)_grad"
)
_HEAD = """\
import copy
import pickle

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import nn, optim
from torch.autograd import Variable
from torch.optim import lr_scheduler
from torch.utils import data
from torchvision import transforms, utils
from torchvision.transforms import functional as TF

from things import HALF, are_contiguous, filled, gradient, picture, ramp, rates, trained, whole
"""
_FORMS_IN_A_FILE = 100


def forms(names: Iterable[str]) -> dict[str, list[str]]:
    """For a stack that has these public names."""
    found = {form: _operands(form) for form in (*_operators(), *_of_names(names), *_scenes())}
    return found | {form: ["float", "long"] for form in _written_out()}


def _operands(form: str) -> list[str]:
    count = len(_parameters(form))
    return [
        " ".join(each) for each in product(*[(), (_RECEIVERS,), (_RECEIVERS, _SECOND), (_RECEIVERS, _PAIRS)][count])
    ]


def _parameters(form: str) -> list[str]:
    return [name for name in "xyz" if re.search(rf"\b{name}\b", form)]


def _operators() -> Iterator[str]:
    for sign in BINARY:
        yield from (f"x {sign} y", f"y {sign} x", f"(x {sign} y) + (x {sign} y)")
        if sign[0] not in "<>=!@" or sign in ("<<", ">>"):
            yield from (f"x {sign}= y\nreturn x", f"x[0] {sign}= y\nreturn x")
    yield from ("-x", "~x", "~x + ~x", "abs(x)", "int(x)", "float(x)", "sum([x, x, x])", "x[y]", "x[:, y]", "list(x)")
    yield from ("x[y] = z\nreturn x", "x[0] = y\nreturn x", "x.numpy() + x.numpy()", "np.asarray(x) + np.asarray(x)")
    yield from ("x.masked_fill(1 - y, 9)", "x[1 - y]", "x[~(1 - y)]", "torch.where(y + y, x, x * 2)")
    yield from ("torch.cat([x, y])", "torch.stack([x, y]).sum(0)", "torch.zeros_like(x) + y", "x.new_full((2,), y)")
    yield from ("torch.full((2,), x)", "torch.full((2,), y) / x.numel()", "y.type_as(x)", "y.to(x)", "x.new([2, 3])")
    yield from ("x.add(y, alpha=2)", "torch.div(input=x, other=y)", "x.clamp(min=y)", "torch.clamp(x, max=y)")
    yield from ("torch.add(x, y, out=x)", "torch.div(x, y, out=x)", "getattr(x, 'd' + 'iv')(y)")


def _written_out() -> Iterator[str]:
    for left, sign, right in product(_WRITTEN, ("+", "-", "*", "/", "//"), _WRITTEN_SECOND):
        yield f"{left} {sign} {right}"
    for value in _WRITTEN:
        yield from (f"1 - {value}", f"~{value}", f"-{value}", f"x.masked_fill(1 - {value}, 9)")
        yield from (f"a = {value}\nb = a\na /= 2\nreturn b", f"a = {value}\na += a\nreturn a")


def _of_names(names: Iterable[str]) -> Iterator[str]:
    for owner, _, name in (each.rpartition(".") for each in names):
        if NO_VALUES.search(name):
            continue
        if owner == "torch.Tensor":
            yield from (f"x.{name}({arguments})" for arguments in ("", "y", "y, z"))
        elif prefix := {"torch": "torch", "torch.nn.functional": "F"}.get(owner):
            yield from (f"{prefix}.{name}({arguments})" for arguments in ("x", "x, y", "x, y, z"))


def _scenes() -> Iterator[str]:
    for scene in re.split(r"\n(?=\S)", re.sub(r"(?m)^(#.*)?\n", "", (HERE / "scenes.txt").read_text())):
        pieces = re.split(r"\{\{(.*?)\}\}", scene.strip().replace("\n  ", "\n"))
        choices = [piece.split("|") if number % 2 else [piece] for number, piece in enumerate(pieces)]
        yield from map("".join, product(*choices))


def write_project(folder: Path, calls: Calls) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "things.py").write_text((HERE / "things.py").read_text())
    files: dict[str, str] = {}
    for module, function, form in _places(calls):
        body = form if re.search(r"(?m)^return\b", form) else f"return {form}"
        definition = f"\n\ndef {function}({', '.join(_parameters(form))}):\n{indent(body, '    ')}\n"
        files[module] = files.get(module, _HEAD) + definition
    for module, text in files.items():
        (folder / f"{module}.py").write_text(text)


def _places(calls: Calls) -> Iterator[tuple[str, str, str]]:
    return ((f"grid_{number // _FORMS_IN_A_FILE}", f"form_{number}", form) for number, form in enumerate(calls))


def run(python: Path, folder: Path, calls: Calls, *, filler: int = 0) -> dict[str, dict[str, dict[str, Any]]]:
    """What each call of the project in `folder` gives or raises. Memory that nothing has set holds `filler`."""
    listed = [(module, function, form, each) for module, function, form in _places(calls) for each in calls[form]]
    asked, answers = folder / "asked.json", folder / "answers.json"
    asked.write_text(json.dumps([(module, function, each) for module, function, _, each in listed]))
    command = [str(python), "-B", str(HERE / "calling.py"), "call", str(folder), str(asked), str(answers)]
    variables = {**os.environ, "MALLOC_PERTURB_": str(filler), "OMP_NUM_THREADS": "1", "PYTHONPATH": ""}
    done = subprocess.run(command, env=variables, capture_output=True, errors="replace", cwd=folder)
    assert not done.returncode, done.stderr[-3000:]
    outcomes: dict[str, dict[str, dict[str, Any]]] = {form: {} for form in calls}
    for (_, _, form, operands), line in zip(listed, answers.read_text().splitlines(), strict=True):
        outcomes[form][operands] = json.loads(line)
    return outcomes


def public_names(python: Path) -> dict[str, list[str] | None]:
    done = subprocess.run([python, "-B", HERE / "calling.py", "names"], capture_output=True, check=True)
    return dict(json.loads(done.stdout))


def recorded() -> dict[str, Any]:
    """By stack: `signatures` by name, and `values` and `layouts` by form and operands."""
    return dict(json.loads(lzma.decompress(RECORDED.read_bytes())))
