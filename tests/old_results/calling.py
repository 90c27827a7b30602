"""Makes the grid's calls, and notes what they give. It runs on every stack, so it is Python 2 as well as Python 3.

python calling.py names                 prints the stack's public names and signatures
python calling.py call FOLDER IN OUT    calls the functions of FOLDER/grid_*.py with the operands that IN lists
"""

# ruff: noqa: PTH123, UP031
import importlib
import inspect
import json
import numbers
import os
import sys
import traceback
import warnings

import numpy
import torch
from PIL import Image

OPERANDS = {
    "float": lambda: torch.tensor([[0.3, -1.7, 2.6], [4.2, 0.9, -3.4]]),
    "square": lambda: torch.tensor([[2.0, 0.6, 0.3], [0.4, 3.0, 0.7], [0.2, 0.9, 4.0]]),
    "long": lambda: torch.tensor([[7, -3, 2], [-8, 5, 1]]),
    "byte": lambda: torch.tensor([[3, 1, 2], [5, 4, 6]], dtype=torch.uint8),
    "mask": lambda: torch.tensor([[1, 0, 1], [1, 1, 0]]) > 0,
    "count": lambda: torch.tensor(7),
    "floats": lambda: torch.tensor([[1.3, 2.2, -0.6], [0.7, -2.9, 3.1]]),
    "longs": lambda: torch.tensor([[2, 2, -3], [3, -2, 4]]),
    "masks": lambda: torch.tensor([[1, 1, 0], [1, 0, 0]]) > 0,
    "index": lambda: torch.tensor([1, 0]),
    "loss": lambda: torch.tensor(2.7),
    "batch": lambda: torch.linspace(0.1, 0.9, 128).view(2, 4, 4, 4),
    "channels-last": lambda: OPERANDS["batch"]().permute(0, 3, 1, 2),
    "transposed": lambda: OPERANDS["batch"]().transpose(2, 3),
    "columns": lambda: OPERANDS["square"]().t(),
    "masks-last": lambda: (OPERANDS["batch"]() > 0.5).permute(0, 3, 1, 2),
    "longs-last": lambda: (OPERANDS["batch"]() * 3 + 1).long().permute(0, 3, 1, 2),
    "0": lambda: 0,
    "1": lambda: 1,
    "2": lambda: 2,
    "-3": lambda: -3,
    "2.7": lambda: 2.7,
    "pair": lambda: (3, 2),
}
MODULES = """torch torch.Tensor torch.autograd torch.cuda torch.nn torch.nn.functional torch.nn.init torch.nn.utils
    torch.nn.utils.rnn torch.optim torch.optim.lr_scheduler torch.utils.data torch.utils.data.dataloader
    torch.utils.model_zoo torchvision.ops torchvision.transforms torchvision.transforms.functional torchvision.utils
    PIL.Image PIL.Image.Image"""


def observed(value):
    """A mask counts as its zeros and ones, and a number as a tensor with no dimensions."""
    if isinstance(value, torch.Tensor):
        value = value.detach().to_dense() if value.is_sparse else value.detach()
        value = value.float() if "bfloat" in str(value.dtype) else value
        return observed(numpy.array(value.tolist(), _kind_of(value)).reshape(tuple(value.shape)))
    if isinstance(value, (numbers.Number, numpy.generic, Image.Image)):
        return observed(numpy.array(value))
    if isinstance(value, numpy.ndarray):
        flat = value.ravel().tolist()
        if value.dtype.kind == "c":
            flat = [part for each in flat for part in (each.real, each.imag)]
        if value.dtype.kind in "fc":
            return {"f": [list(value.shape), [float("%.5g" % each) for each in flat]]}
        return {"i": [list(value.shape), [int(each) for each in flat]]}
    if isinstance(value, (list, tuple)) or type(value).__module__ == "torch.return_types":
        return [observed(each) for each in value]
    if isinstance(value, dict):
        return [[key, observed(value[key])] for key in sorted(value)]
    return value if value is None or isinstance(value, str) else "an object"


def _kind_of(tensor):
    return complex if "complex" in str(tensor.dtype) else float if tensor.dtype.is_floating_point else int


def outcome(function, names):
    """The result; and the first operand, if the call has changed it."""
    operands = [OPERANDS[name]() for name in names.split()]
    try:
        result = function(*operands)
        is_changed = operands and observed(operands[0]) != FRESH[names.split()[0]]
        return {"gives": [observed(result), observed(operands[0])] if is_changed else [observed(result)]}
    except Exception:
        return {"raises": "".join(traceback.format_exception_only(*sys.exc_info()[:2]))[:160]}


def call(folder, asked, answers):
    """An old torch can crash, as on a division by zero. Then the next process goes on after that call."""
    sys.path.insert(0, folder)
    with open(asked) as file:
        calls = json.load(file)
    modules = {name: importlib.import_module(name) for name in {each[0] for each in calls}}
    torch.set_num_threads(1)
    done = 0
    with open(answers, "w") as out, open(answers) as written:
        while done < len(calls):
            if not os.fork():
                for module, function, names in calls[done:]:
                    line = json.dumps(outcome(getattr(modules[module], function), names))
                    os.write(out.fileno(), (line + "\n").encode())
                os._exit(0)
            if os.wait()[1]:
                os.write(out.fileno(), b'{"raises": "a crash"}\n')
            written.seek(written.tell())
            done += written.read().count("\n")


def signature(value):
    """The parameters, each with its default if it has one. None for what is written in C++."""
    function = value.__init__ if inspect.isclass(value) else value
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return None
    plain = (numbers.Number, str, tuple, type(None))
    return [
        ("*" + each.name if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD) else each.name)
        + ("" if each.default is each.empty else "=" + (repr(each.default) if isinstance(each.default, plain) else "?"))
        for each in parameters
        if each.name != "self"
    ]


def names():
    found = {}
    for path in MODULES.split():
        try:
            owner = {"torch.Tensor": torch.Tensor, "PIL.Image.Image": Image.Image}.get(path)
            owner = owner or importlib.import_module(path)
        except ImportError:
            continue
        for name in dir(owner):
            value = getattr(owner, name, None)
            home = getattr(value, "__module__", None) or "torch"
            if not name.startswith("_") and callable(value) and home.startswith(("torch", "PIL")):
                found[path + "." + name] = signature(value) if sys.version_info > (3,) else None
    return found


FRESH = {name: observed(make()) for name, make in OPERANDS.items()}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if sys.argv[1] == "names":
        print(json.dumps(names()))
    else:
        call(*sys.argv[2:])
