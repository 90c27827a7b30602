"""Meanings that depend on what a tensor holds."""

import math
import numbers
from typing import Any

import torch

from old_stack.guards import Function


def operands(args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
    return [*args, *(value for key, value in kwargs.items() if key != "out")]


def call_with(convert: Function, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return function(*map(convert, args), **{key: x if key == "out" else convert(x) for key, x in kwargs.items()})


def holds(value: Any, dtype: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.dtype is dtype


def is_fraction(value: Any) -> bool:
    if isinstance(value, torch.Tensor):
        return value.dtype.is_floating_point or value.dtype.is_complex
    return isinstance(value, numbers.Number) and not isinstance(value, numbers.Integral)


def is_whole(value: Any) -> bool:
    return isinstance(value, torch.Tensor | numbers.Integral) and not is_fraction(value)


def as_bytes(value: Any) -> Any:
    return value.to(torch.uint8) if holds(value, torch.bool) else value


def widen(mask: Any) -> None:
    """Lets a mask hold any byte, in the memory that it has. So does the tensor of which it is a part."""
    for each in (mask, mask._base) if mask is not None else ():
        if holds(each, torch.bool):
            each.data = each.data.view(torch.uint8)


def counted_masks(today: Any, *args: Any, **kwargs: Any) -> Any:
    """A mask stays bool for as long as nothing could tell it from the bytes that it was."""
    are_masks = [holds(each, torch.bool) for each in operands(args, kwargs)]
    if not any(are_masks) or (all(are_masks) and today.name.strip("_i") in ("mul", "and", "or", "xor")):
        return today(*args, **kwargs)
    if today.name == "__rsub__" and are_masks[0] and type(args[1]) is int and args[1] == 1:
        return args[0].logical_not()
    widen(args[0] if today.in_place else kwargs.get("out"))
    return call_with(as_bytes, today, args, kwargs)


def stored_in_masks(today: Any, tensor: Any, *args: Any, **kwargs: Any) -> Any:
    value = next((kwargs[key] for key in ("value", "src", "fill_value") if key in kwargs), args[-1] if args else 0)
    if holds(tensor, torch.uint8) and args and holds(args[-1], torch.bool) and args[-1] is value:
        args = (*args[:-1], as_bytes(value))
    elif holds(tensor, torch.bool) and not (holds(value, torch.bool) or (isinstance(value, int) and value in (0, 1))):
        if today.in_place:
            widen(tensor)
        tensor = as_bytes(tensor)
    return today(tensor, *args, **kwargs)


def typed_as_masks(today: Function, tensor: Any, *args: Any, **kwargs: Any) -> Any:
    if args and holds(args[0], torch.bool) and not holds(tensor, torch.bool):
        args = (args[0].new_empty(0, dtype=torch.uint8), *args[1:])
    return today(tensor, *args, **kwargs)


def one_minus_bytes(today: Function, tensor: Any) -> Any:
    return 1 - tensor if holds(tensor, torch.uint8) else today(tensor)


def bytes_as_masks(today: Function, *args: Any, **kwargs: Any) -> Any:
    if len(args) > 1 and holds(args[1], torch.uint8):
        args = (args[0], args[1].bool(), *args[2:])
    elif holds(kwargs.get("mask"), torch.uint8):
        kwargs["mask"] = kwargs["mask"].bool()
    return today(*args, **kwargs)


def cast_numbers(today: Any, *args: Any, **kwargs: Any) -> Any:
    """The tensors that have dimensions set the type, and numbers are cast to it."""
    tensors = [each for each in operands(args, kwargs) if isinstance(each, torch.Tensor)]
    leading = [each for each in tensors if each.ndim] or (
        tensors[:1] if today.in_place or today.name.startswith(("clamp", "clip")) else tensors
    )
    if not leading or any(map(is_fraction, leading)):
        return today(*args, **kwargs)
    dtype = leading[0].dtype

    def cast(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return value.to(dtype) if is_fraction(value) else value
        return int(value) if is_fraction(value) and math.isfinite(value) else value

    return call_with(cast, today, args, kwargs)


def cast_plain_numbers(today: Any, *args: Any, **kwargs: Any) -> Any:
    is_alone = sum(map(torch.is_tensor, operands(args, kwargs))) == 1
    return cast_numbers(today, *args, **kwargs) if is_alone else today(*args, **kwargs)


def shifted_floats(today: Any, tensor: Any, other: Any) -> Any:
    if not is_fraction(tensor) and not (torch.is_tensor(other) and is_fraction(other)):
        return cast_numbers(today, tensor, other)
    tensor = tensor if is_fraction(tensor) or today.in_place else tensor.to(other.dtype)
    exponent = torch.as_tensor(other, dtype=tensor.dtype, device=tensor.device)
    factor = 2 ** (exponent if "lshift" in today.name else -exponent)
    return tensor.mul_(factor) if today.in_place else tensor * factor


def numbers_as_masks(today: Any, *args: Any, **kwargs: Any) -> Any:
    def cast(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return value if value.ndim else value.bool()
        return bool(value) if isinstance(value, numbers.Real) else value

    has_mask = any(holds(each, torch.bool) and (each.ndim or not torch.is_tensor(args[-1])) for each in args)
    if today.name in ("__and__", "__or__", "__xor__") and not holds(args[0], torch.bool):
        has_mask = False
    return call_with(cast, today, args, kwargs) if has_mask else today(*args, **kwargs)


def truncated(today: Any, *args: Any, **kwargs: Any) -> Any:
    if today.name == "__rfloordiv__":
        args = args[::-1]
    divide = torch.Tensor.div_ if today.in_place else torch.div
    return divide(*args, **kwargs, rounding_mode="trunc")


def integer_division(today: Any, *args: Any, **kwargs: Any) -> Any:
    if all(map(is_whole, operands(args, kwargs))):
        return truncated(today, *args, **kwargs)
    return today(*args, **kwargs)


def floor_towards_zero(today: Any, *args: Any, **kwargs: Any) -> Any:
    if all(isinstance(each, torch.Tensor | numbers.Real) for each in operands(args, kwargs)):
        return truncated(today, *args, **kwargs)
    return today(*args, **kwargs)


def integer_reciprocal(today: Function, tensor: Any, other: Any) -> Any:
    if is_whole(tensor) and isinstance(other, numbers.Real):
        return (tensor.double().reciprocal() * other).to(tensor.dtype)
    return today(tensor, other)


def is_cast(base: Any, exponent: Any) -> bool:
    return isinstance(exponent, float) or (holds(base, torch.bool) and isinstance(exponent, int))


def integer_power(today: Any, *args: Any, **kwargs: Any) -> Any:
    if len(args) == 2 and torch.is_tensor(args[0]) and is_whole(args[0]) and is_cast(args[0], args[1]):
        power = args[0].double().pow(args[1]).to(args[0].dtype)
        return args[0].copy_(power) if today.in_place else power
    return today(*args, **kwargs)


def not_in_place(today: Function, tensor: Any, other: Any) -> Any:
    """Python then computes a new tensor."""
    return NotImplemented


def plain_numbers(today: Any, *args: Any) -> Any:
    """What has no dimensions today was one of Python's numbers, which never change and divide without loss."""
    if any(each.ndim or each.requires_grad for each in args if isinstance(each, torch.Tensor)):
        return today(*args)
    if today.in_place:
        return NotImplemented
    if "truediv" in today.name or any(map(is_fraction, args)):
        args = tuple(each.double() if torch.is_tensor(each) and is_whole(each) else each for each in args)
    return today(*args)


def made_of_floats(today: Function, *args: Any, **kwargs: Any) -> Any:
    if kwargs.get("dtype") is None and kwargs.get("out") is None and not any(isinstance(x, float) for x in args):
        kwargs["dtype"] = torch.get_default_dtype()
    return today(*args, **kwargs)


def empty_has_no_dimensions(today: Function, tensor: Any) -> Any:
    return today(tensor) if tensor.numel() else 0


def kept_dimension(today: Any, tensor: Any, *args: Any, **kwargs: Any) -> Any:
    dimension = args[int(today.name in ("norm", "kthvalue")) :]
    if "dim" in kwargs or (len(dimension) == 1 and isinstance(dimension[0], int)):
        kwargs.setdefault("keepdim", True)
    return today(tensor, *args, **kwargs)


def median_past_nan(today: Function, tensor: Any, *args: Any, **kwargs: Any) -> Any:
    if not (tensor.is_floating_point() and tensor.isnan().any()):
        return today(tensor, *args, **kwargs)
    if not args and "dim" not in kwargs:
        return tensor.flatten().kthvalue((tensor.numel() + 1) // 2).values
    return tensor.kthvalue((tensor.size(args[0] if args else kwargs["dim"]) + 1) // 2, *args, **kwargs)


def no_angle(today: Function, tensor: Any) -> Any:
    return today(tensor) if tensor.is_complex() else torch.zeros_like(tensor)


def flattened_number(today: Function, *args: Any, **kwargs: Any) -> Any:
    return args[0] if args and not args[0].ndim else today(*args, **kwargs)
