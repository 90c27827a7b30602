"""Meanings of layers and losses."""

import collections
from typing import Any

import torch

from old_stack.guards import Function


def named(today: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """The arguments that a call gives, by name."""
    return dict(zip(today.original.__code__.co_varnames, args, strict=False)) | kwargs


def uniform_weights(today: Function, layer: Any) -> None:
    today(layer)
    if layer.affine:
        torch.nn.init.uniform_(layer.weight)


def halved_circular_padding(today: Function, layer: Any, *args: Any, **kwargs: Any) -> None:
    today(layer, *args, **kwargs)
    if layer.padding_mode == "circular":
        sides = [((each + 1) // 2, each // 2) if each > 1 else (0, 0) for each in reversed(layer.padding)]
        layer._reversed_padding_repeated_twice = [side for pair in sides for side in pair]


def aligned_corners(today: Function, first: Any, *args: Any, **kwargs: Any) -> Any:
    given = dict(zip(("size", "scale_factor", "mode", "align_corners"), args, strict=False)) | kwargs
    if "linear" in given.get("mode", "") and "align_corners" not in given:
        kwargs["align_corners"] = True
    return today(first, *args, **kwargs)


def scale_from_sizes(today: Any, *args: Any, **kwargs: Any) -> Any:
    """With a whole factor, the ratio of the sizes is that factor."""
    factors = args[2] if len(args) > 2 else kwargs.get("scale_factor")
    factors = factors if isinstance(factors, list | tuple) else [factors]
    if "recompute_scale_factor" in kwargs or all(each is None or each == int(each) for each in factors):
        return today(*args, **kwargs)
    resize: Function = torch.nn.functional.interpolate if today.name == "upsample" else today
    return resize(*args, **kwargs | {"recompute_scale_factor": True})


def dropped_channels(dimension: int) -> Function:
    """Today's function is given a batch of the rank that it expects, in which the channels are the old ones."""

    def meaning(today: Any, input: Any, *args: Any, **kwargs: Any) -> Any:
        rank = 4 if today.name == "dropout2d" else 5
        if input.ndim == rank or input.ndim <= dimension:
            return today(input, *args, **kwargs)
        given = named(today, (input, *args), kwargs)
        if not given.get("training", True):
            return today(**given)
        sizes = (1, input.size(0)) if dimension == 0 else input.shape[:2]
        ones = input.new_ones(*sizes, *[1] * (rank - 2))
        kept = today(**given | {"input": ones}).view(*input.shape[: dimension + 1], *[1] * (input.ndim - dimension - 1))
        return input.mul_(kept) if given.get("inplace") else input * kept

    return meaning


def zero_if_all_ignored(today: Any, *args: Any, **kwargs: Any) -> Any:
    loss = today(*args, **kwargs)
    target = args[1] if len(args) > 1 else kwargs["target"]
    if loss.ndim or target.is_floating_point() or kwargs.get("reduction") == "sum":
        return loss
    ignored = args[4] if len(args) > 4 else kwargs.get("ignore_index", -100)
    return loss.masked_fill((target == ignored).all(), 0)


def negative_chances_ignored(today: Function, *args: Any, **kwargs: Any) -> Any:
    if len(args) in (2, 3) and not kwargs.get("log_target"):
        args = (args[0], args[1].clamp(min=0), *args[2:])
    return today(*args, **kwargs)


def poisson_always_reduced(today: Function, loss: Any, *args: Any, **kwargs: Any) -> None:
    today(loss, *args, **kwargs)
    loss.reduction = "sum" if loss.reduction == "none" else loss.reduction


def target_of_any_shape(today: Function, *args: Any, **kwargs: Any) -> Any:
    if len(args) > 1 and args[0].shape != args[1].shape and args[0].numel() == args[1].numel():
        args = (args[0], args[1].reshape(args[0].shape), *args[2:])
    return today(*args, **kwargs)


def padded_logarithms(today: Any, *args: Any, **kwargs: Any) -> Any:
    """Only the value differs, and only near 0 and 1. The gradient is today's."""
    given = named(today, args, kwargs)
    reduction = given.pop("reduction", "mean")
    legacy = given.pop("size_average", None), given.pop("reduce", None)
    if legacy != (None, None):
        reduction = torch.nn._reduction.legacy_get_string(*legacy, emit_warning=False)
    chance, target, weight = given["input"], given["target"].reshape(given["input"].shape), given.get("weight")
    losses = today(chance, target, weight, reduction="none")
    with torch.no_grad():
        chance = chance.float()
        old = -(target * (chance + 1e-12).log() + (1 - target) * (1 - chance + 1e-12).log())
        difference = ((old if weight is None else old * weight) - losses).to(losses.dtype)
        difference.masked_fill_((chance > 1e-5) & (chance < 1), 0)
    losses = losses + difference
    return losses if reduction == "none" else losses.sum() if reduction == "sum" else losses.mean()


def distance_along_channels(today: Function, x1: Any, x2: Any, *args: Any, **kwargs: Any) -> Any:
    if max(x1.ndim, x2.ndim) <= 2:
        return today(x1, x2, *args, **kwargs)
    x1, x2 = (each.movedim(1, -1) for each in torch.broadcast_tensors(x1, x2))  # type: ignore[no-untyped-call]
    distance = today(x1, x2, *args, **kwargs)
    return distance.movedim(-1, 1) if distance.ndim == x1.ndim else distance


def cosine_of_small_vectors(today: Function, x1: Any, x2: Any, dim: int = 1, eps: float = 1e-8) -> Any:
    if x1.dtype is torch.float16 or not x1.is_floating_point():  # the square of eps would be 0
        return today(x1, x2, dim, eps)
    squares = (x1 * x1).sum(dim) * (x2 * x2).sum(dim)
    return (x1 * x2).sum(dim) / squares.clamp_min(eps * eps).sqrt()


def sorted_modules(today: Function, self: Any, modules: Any) -> None:
    is_plain = isinstance(modules, dict) and not isinstance(modules, collections.OrderedDict)
    today(self, sorted(modules.items()) if is_plain else modules)


def unchecked(today: Any, *args: Any, **kwargs: Any) -> None:
    given = named(today, args, kwargs)
    today(given.pop("self"), **given | {"validate_args": bool(given.get("validate_args"))})


def real_spectrum(today: Function, *args: Any, **kwargs: Any) -> Any:
    if kwargs.get("return_complex") is not None or args[0].is_complex():
        return today(*args, **kwargs)
    return torch.view_as_real(today(*args, **kwargs | {"return_complex": True}))
