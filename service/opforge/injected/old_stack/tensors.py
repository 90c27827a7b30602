"""Meanings that have to do with a tensor's memory, and with its history."""

import copy
import functools
from typing import Any

import torch

from old_stack.guards import Function


def copied_with_history(today: Any, *args: Any, **kwargs: Any) -> Any:
    copied = today(*args, **kwargs)
    given = args[today.name == "new_tensor" :]
    if given and torch.is_tensor(given[0]) and given[0].requires_grad and torch.is_grad_enabled():
        return given[0].to(copied.device, copied.dtype, copy=True, memory_format=torch.contiguous_format)
    return copied


def view_of_any_strides(today: Function, tensor: Any, *args: Any, **kwargs: Any) -> Any:
    """The tensor would have been contiguous. `reshape` would copy it, and lose what is written to the view."""
    try:
        return today(tensor, *args, **kwargs)
    except (RuntimeError, ValueError):
        if tensor.layout is not torch.strided or tensor.is_contiguous():
            raise
    ordered = tensor.contiguous()
    view = today(ordered, *args, **kwargs)
    storage = tensor.untyped_storage()
    if storage.resizable() and torch._C._storage_Use_Count(storage._cdata) <= 2:  # the tensor, and `storage`
        tensor.data = ordered.detach()
        return today(tensor, *args, **kwargs)
    return Link(tensor, ordered).join(view)


def version_of(tensor: Any) -> object:
    """An inference tensor does not count its changes, so it is always taken to have changed."""
    return object() if tensor.is_inference() else tensor._version


def tensors_in(value: Any) -> list[Any]:
    if isinstance(value, list | tuple | dict):
        return [found for each in (value.values() if isinstance(value, dict) else value) for found in tensors_in(each)]
    return [value] if isinstance(value, torch.Tensor) else []


@functools.cache
def passing_type() -> Any:
    class Passing(torch.Tensor):
        """It is copied and saved as a plain tensor."""

        def plain(self) -> Any:
            with torch._C.DisableTorchFunctionSubclass():
                return self.detach().requires_grad_(self.requires_grad)

        def __reduce_ex__(self, protocol: Any) -> Any:
            return self.plain().__reduce_ex__(protocol)

        def __deepcopy__(self, memo: Any) -> Any:
            return copy.deepcopy(self.plain())

    return Passing


class Link:
    """Keeps a tensor and its contiguous copy alike, where other tensors share its memory, so that it cannot move."""

    def __init__(self, source: Any, ordered: Any) -> None:
        self.source, self.ordered, self.version = source, ordered, version_of(source)

    def join(self, view: Any) -> Any:
        view.__class__, view.link = linked_type(), self
        return view

    def shares_memory(self, tensor: Any) -> bool:
        return bool(tensor.layout is torch.strided and torch._C._is_alias_of(tensor, self.ordered))  # type: ignore[attr-defined]

    def read(self) -> None:
        if self.version != version_of(self.source):
            self.ordered.copy_(self.source)
            self.version = version_of(self.source)

    def write(self, changed: Any) -> None:
        with torch.set_grad_enabled(torch.is_grad_enabled() and changed.requires_grad):
            self.source.copy_(self.ordered)
        self.version = version_of(self.source)


@functools.cache
def linked_type() -> Any:
    class Linked(passing_type()):  # type: ignore[misc]
        @classmethod
        def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            with torch._C.DisableTorchFunctionSubclass():
                views = [each for each in tensors_in((args, kwargs)) if isinstance(each, cls)]
                for view in views:
                    view.link.read()
                versions = [*map(version_of, views)]
                result = function(*args, **(kwargs or {}))
                for view, version in zip(views, versions, strict=True):
                    if version != version_of(view):
                        view.link.write(view)
                    for each in tensors_in(result):
                        if type(each) is torch.Tensor and each is not view.link.ordered:
                            view.link.join(each) if view.link.shares_memory(each) else None
                if function.__name__ in ("numpy", "__array__") and views[0].data_ptr() == result.ctypes.data:
                    result.flags.writeable = False  # NumPy's writes would not reach the source
                return result

    return Linked


def volatile(tensor: Any, is_volatile: bool = True) -> Any:
    """Nothing that is computed from a volatile Variable has a history."""
    if is_volatile and type(tensor) is torch.Tensor:
        tensor.__class__ = volatile_type()
    elif not is_volatile and type(tensor) is volatile_type():
        tensor.__class__ = torch.Tensor
    return tensor


@functools.cache
def volatile_type() -> Any:
    class Volatile(passing_type()):  # type: ignore[misc]
        volatile = True

        @classmethod
        def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            with torch._C.DisableTorchFunctionSubclass(), torch.no_grad():
                result = function(*args, **(kwargs or {}))
            if function.__name__ != "__get__":  # `.data` was a plain tensor
                given = {*map(id, tensors_in((args, kwargs)))}
                for each in tensors_in(result):
                    volatile(each) if id(each) not in given else None
            return result

    return Volatile
