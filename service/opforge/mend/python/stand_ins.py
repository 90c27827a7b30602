"""Code that the patch writes into a file, in place of something that is gone.

Each piece imports what it needs, and raises on any use that it cannot serve exactly. `_on_host` takes the file's own
`torch`, as TorchScript compiles no import.
"""

import ast
import hashlib
import re

from opforge.mend.python.python2 import stand_ins as of_python2

_SOURCE = '''
class _InstanceFunction(object):
    """An autograd Function that is called as an instance, as torch once allowed.

    Each call has its own `self`. Its backward also sees what was assigned to the instance after the latest call.
    """

    import torch

    class _Call(torch.autograd.Function):
        # Ours come last: torch takes the first argument for the one that mark_dirty names.
        @staticmethod
        def forward(ctx, *inputs):
            import torch

            inputs, (ctx.instance, call) = inputs[:-1], inputs[-1]
            call.needs_input_grad = ctx.needs_input_grad[:-1]
            result = call.forward(*inputs)
            ctx.save_for_backward(*vars(call).pop("_saved", ()))
            ctx.mark_dirty(*vars(call).pop("_dirty", ()))
            ctx.mark_non_differentiable(*vars(call).pop("_constant", ()))
            outputs = result if isinstance(result, tuple) else (result,)
            for name, value in list(vars(call).items()):
                if torch.is_tensor(value) and any(value is output for output in outputs):
                    setattr(call, name, value.detach())  # or the graph would hold itself, and never be freed
            ctx.call, ctx.is_tensor = call, [torch.is_tensor(value) for value in inputs]
            return result

        @staticmethod
        def backward(ctx, *gradients):
            call = ctx.call
            ctx.instance._pass_to(call)
            vars(call).update(_assigned=frozenset(), saved_tensors=ctx.saved_tensors)
            vars(call).update(saved_variables=call.saved_tensors)
            try:  # old kernels take the layout for granted
                results = call.backward(*[each if each is None else each.contiguous() for each in gradients])
            finally:
                del call.saved_tensors, call.saved_variables
            call._pass_to(ctx.instance)
            results = list(results) if isinstance(results, tuple) else [results]
            if len(results) == sum(ctx.is_tensor):
                results = [results.pop(0) if is_tensor else None for is_tensor in ctx.is_tensor]
            return tuple(results) + (None,)

    _Call.backward = staticmethod(torch.autograd.function.once_differentiable(_Call.backward))
    del torch
    _assigned = frozenset()

    def __init__(self, inplace=False):
        self.inplace = inplace

    def __setattr__(self, name, value):
        super().__setattr__(name, value)
        vars(self)["_assigned"] = self._assigned | {name}

    def _pass_to(self, other):
        vars(other).update({name: vars(self)[name] for name in self._assigned if name in vars(self)})

    def __call__(self, *inputs):
        vars(self)["_assigned"] = frozenset()
        call = object.__new__(type(self))
        vars(call).update(vars(self))
        result = self._Call.apply(*(inputs + ((self, call),)))
        call._pass_to(self)
        for name, value in list(vars(self).items()):
            if any(value is each and getattr(each, "grad_fn", None) for each in inputs):
                vars(self)[name] = value.detach()  # its graph may hold this instance
        return result

    @classmethod
    def apply(cls, *inputs):
        return object.__new__(cls)(*inputs)

    def save_for_backward(self, *tensors):
        self._saved = tensors

    def mark_dirty(self, *tensors):
        self._dirty = tensors

    def mark_non_differentiable(self, *tensors):
        self._constant = tensors


def _first_number(values):
    """values[0]. A loss had one dimension up to torch 0.3, and now has none."""
    return values.item() if getattr(values, "ndim", None) == 0 else values[0]


def _version_number(version):
    """float(version[:3]), except that 0.10 and later come after 0.9."""
    has_two_digits = version[1:2] == "." and len(version) > 3 and version[2:4].isdigit()
    return float(version[:2] + "99" if has_two_digits else version[:3])


def _change_data(owner, change):
    """change(owner.data). Up to torch 1.0, a new shape of a tensor's .data was the tensor's too."""
    import torch

    data = owner.data
    change(data)
    if isinstance(owner, torch.Tensor):
        owner.data = data


def _tensor_index(values, key):
    """values.index(key), which a tensor no longer has."""
    import torch

    return values[key] if isinstance(values, torch.Tensor) else values.index(key)


def _on_host(index):
    """Up to torch 1.12, a tensor on the host took an index that was on a card."""
    return index.cpu() if isinstance(index, torch.Tensor) else index


def _copy_in_order(tensor):
    """Up to torch 1.4, a copy of an array was contiguous. What shares the memory of an array or a tensor still does."""
    if tensor.is_contiguous() or tensor._is_view() or not tensor.untyped_storage().resizable():
        return tensor
    return tensor.contiguous()


def _height_first(size):
    """Up to torchvision 0.1.9, Scale took (width, height)."""
    return size[::-1] if isinstance(size, (list, tuple)) else size


def _widened(value, number=0):
    """Before NumPy 2, a small integer grew beside one of Python's, and an array grew enough to hold that number."""
    import numpy

    if isinstance(value, numpy.integer) and value.itemsize < 8:
        return numpy.int64(value)
    if isinstance(value, numpy.ndarray) and value.dtype.kind in "iu":
        limits = numpy.iinfo(value.dtype)
        if not limits.min <= number <= limits.max:
            needed = numpy.min_scalar_type(-abs(number) - (number > 0) if limits.min else number)
            return value.astype(numpy.promote_types(value.dtype, needed))
    return value


def _plain(value):
    """Before NumPy 2, one of its doubles left the type of an array as it was, as Python's floats do."""
    import numpy

    return float(value) if isinstance(value, numpy.float64) else value


def _tostring(array):
    """array.tostring(), which arrays and images now call tobytes."""
    return array.tostring() if hasattr(array, "tostring") else array.tobytes()


def _getargspec(function):
    """What inspect.getargspec gave: four fields, of which the third is named keywords."""
    import collections
    import inspect

    full = inspect.getfullargspec(function)
    # It refused annotations and keyword-only parameters, which torch's functions have gained since.
    return collections.namedtuple("ArgSpec", "args varargs keywords defaults")(*full[:4])


def _trapz(*args, **kwargs):
    """numpy.trapz, which NumPy 2 calls trapezoid."""
    import numpy

    return getattr(numpy, "trapezoid" if hasattr(numpy, "trapezoid") else "trapz")(*args, **kwargs)


def _sctypes():
    """numpy.sctypes, which NumPy 2 has dropped."""
    import numpy

    codes = {"int": "bhil", "uint": "BHIL", "float": "efdg", "complex": "FDG"}
    kinds = {kind: [numpy.dtype(code).type for code in each] for kind, each in codes.items()}
    return dict(kinds, others=[bool, object, bytes, str, numpy.void])


def _has_key(mapping, key):
    """mapping.has_key(key), which a dict no longer has."""
    owner = type(mapping) if isinstance(mapping, dict) else mapping  # some dicts answer to any attribute
    return mapping.has_key(key) if hasattr(owner, "has_key") else key in mapping


def _load_source(name, pathname):
    """What imp.load_source did."""
    import importlib.machinery
    import importlib.util
    import sys

    loader = importlib.machinery.SourceFileLoader(name, pathname)
    spec = importlib.util.spec_from_file_location(name, pathname, loader=loader)
    if name not in sys.modules:
        sys.modules[name] = importlib.util.module_from_spec(spec)
    module = sys.modules[name]
    module.__file__ = pathname
    exec(loader.get_code(name), vars(module))
    return sys.modules[name]


def _find_loader(name):
    """What pkgutil.find_loader did."""
    import importlib.util

    spec = importlib.util.find_spec(name)
    return spec and spec.loader


def _resource_filename(module, name):
    """What pkg_resources.resource_filename did, for a module that lies in a folder."""
    import importlib
    import os

    return os.path.join(os.path.dirname(importlib.import_module(module).__file__), *name.split("/"))


def _register_symbolic(opname, op, domain, version):
    """What torch.onnx.symbolic_registry.register_op did."""
    import torch

    torch.onnx.register_custom_op_symbolic("%s::%s" % (domain or "aten", opname), op, version)


def _is_scheduler(value):
    """isinstance(value, _LRScheduler), from which all of torch's schedulers but one derived up to torch 1.13."""
    from torch.optim import lr_scheduler

    return isinstance(value, lr_scheduler.LRScheduler) and not isinstance(value, lr_scheduler.ReduceLROnPlateau)


def _as_device(card):
    """Up to torch 2.0, _get_stream took the number of a card, or -1."""
    import torch

    return card if isinstance(card, torch.device) else torch.device("cpu" if card == -1 else "cuda:%d" % card)


def _sync_module_buffers(wrapper):
    """What DistributedDataParallel._sync_params did, with one card a process."""
    if wrapper.will_sync_module_buffers():
        wrapper._sync_buffers()


def _sync_module_states(wrapper, rank=0):
    """What DistributedDataParallel._sync_params_and_buffers did."""
    states = [x for name, x in wrapper.module.state_dict().items() if name not in wrapper.parameters_to_ignore]
    if states:
        wrapper._distributed_broadcast_coalesced(states, wrapper.broadcast_bucket_size, rank)


def _model_urls(family):
    """What torchvision.models.<family>.model_urls held: the first ImageNet weights of each model."""
    import sys

    from torchvision import models

    names = models.list_models(models)
    names = [name for name in names if name in sys.modules["torchvision.models." + family].__all__]
    weights = {name: models.get_model_weights(name).__members__ for name in names}
    return {name: each["IMAGENET1K_V1"].url for name, each in weights.items() if "IMAGENET1K_V1" in each}


def _with_model_urls(module):
    """For code that searches torchvision's families of models for their `model_urls`. Anything else stays itself."""
    import types

    package, _, family = str(getattr(module, "__name__", "")).rpartition(".")
    if package != "torchvision.models" or "model_urls" in vars(module) or not hasattr(module, "__all__"):
        return module
    return types.SimpleNamespace(model_urls=_model_urls(family))


class _NewEmptyTensor(object):
    """What torchvision.ops.misc._NewEmptyTensorOp did."""

    import torch

    class _Call(torch.autograd.Function):
        @staticmethod
        def forward(ctx, tensor, shape):
            ctx.shape = tensor.shape
            return tensor.new_empty(shape)

        @staticmethod
        def backward(ctx, gradient):
            return gradient.new_empty(ctx.shape), None

    del torch
    apply = _Call.apply


def _scipy_imread(name, flatten=False, mode=None):
    """What scipy.misc.imread did."""
    import numpy
    from PIL import Image

    image = Image.open(name)
    if mode is None and image.mode == "P":
        mode = "RGBA" if "transparency" in image.info else "RGB"
    if mode is not None and mode != image.mode:
        image = image.convert(mode)
    if flatten or image.mode == "1":
        image = image.convert("F" if flatten else "L")
    return numpy.array(image)


def _scipy_toimage(arr, high=255, low=0, cmin=None, cmax=None, *, mode=None, channel_axis=None):
    """What scipy.misc.toimage did: anything but bytes is stretched to the whole range."""
    import numpy
    from PIL import Image

    data = numpy.asarray(arr)
    if data.ndim == 2 and mode == "F":
        return Image.fromarray(data.astype(numpy.float32))
    if data.ndim == 3:
        axis = data.shape.index(3 if 3 in data.shape else 4) if channel_axis is None else channel_axis
        data = numpy.moveaxis(data, axis, 2)
    natural = {(): "L", (3,): "RGB", (4,): "RGBA"}.get(data.shape[2:])
    if data.ndim < 2 or natural is None or mode not in (None, natural) or numpy.iscomplexobj(data):
        raise ValueError("No image of mode %r from an array of shape %r." % (mode, data.shape))
    if data.dtype != numpy.uint8:
        cmin, cmax = data.min() if cmin is None else cmin, data.max() if cmax is None else cmax
        stretched = (data - cmin) * (float(high - low) / float(cmax - cmin or 1)) + low
        data = (stretched.clip(low, high) + 0.5).astype(numpy.uint8)
    return Image.fromarray(numpy.ascontiguousarray(data))


def _scipy_imsave(name, arr, format=None):
    """What scipy.misc.imsave did."""
    _scipy_toimage(arr, channel_axis=2).save(name, format)


def _scipy_imresize(arr, size, interp="bilinear", mode=None):
    """What scipy.misc.imresize did. `size` is a percentage, a fraction, or (height, width)."""
    import numbers

    import numpy

    image = _scipy_toimage(arr, mode=mode)
    if isinstance(size, numbers.Real):
        factor = size / 100.0 if isinstance(size, numbers.Integral) else size
        size = int(image.height * factor), int(image.width * factor)
    filters = {"nearest": 0, "lanczos": 1, "bilinear": 2, "bicubic": 3, "cubic": 3}
    return numpy.array(image.resize((size[1], size[0]), filters[interp]))
'''
_ITERATOR = '''

def _iter{0}(mapping):
    """mapping.iter{0}(), which a dict no longer has."""
    owner = type(mapping) if isinstance(mapping, dict) else mapping  # some dicts answer to any attribute
    return mapping.iter{0}() if hasattr(owner, "iter{0}") else iter(mapping.{0}())
'''
_SOURCE += "".join(map(_ITERATOR.format, ("items", "keys", "values"))) + of_python2.SOURCE
# Of the texts that earlier releases wrote into checkouts. Add one whenever a stand-in above is corrected.
_SUPERSEDED = {"d60d644ced1e78a9", "2cab01859835b711"}

_LINES = _SOURCE.splitlines(keepends=True)
STAND_INS = {
    node.name: "".join(_LINES[node.lineno - 1 : node.end_lineno])
    for node in ast.parse(_SOURCE).body
    if isinstance(node, ast.FunctionDef | ast.ClassDef)
}


def is_superseded(code: str) -> bool:
    return hashlib.sha256("".join(code.split()).encode(errors="replace")).hexdigest()[:16] in _SUPERSEDED


def needed_by(code: str) -> list[str]:
    """The stand-ins that `code` uses, and those that they use."""
    found = [name for name in STAND_INS if re.search(rf"(?<![\w.]){name}\b", code)]
    for name in found:
        called = re.findall(r"(?<![\w.])(\w+)\(", STAND_INS[name])
        found += [other for other in STAND_INS if other not in found and other in called]
    return found
