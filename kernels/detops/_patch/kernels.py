"""Puts our kernels behind ``torch.ops.torchvision``, which is what scripts and captured graphs call."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor

from detops._autograd import call_below_autograd
from detops._library import ops
from detops._patch.limits import serves_maps, serves_nms, serves_sizes

# Each of these takes the arguments of torchvision's operator, and returns None if it cannot serve them.


def _nms(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor | None:
    if not serves_nms(boxes, scores):
        return None
    return call_below_autograd(ops.nms.default, boxes, scores, None, iou_threshold, 0, False, None)


def _roi_align(
    input: Tensor, rois: Tensor, scale: float, height: int, width: int, ratio: int, aligned: bool
) -> Tensor | None:
    if not (serves_maps(input, rois) and serves_sizes(input.shape[2:], (height, width), ratio)):
        return None
    return call_below_autograd(ops.roi_align.default, input, rois, (height, width), scale, ratio, aligned)


def _roi_align_backward(grad: Tensor, rois: Tensor, scale: float, *rest: Any) -> Tensor | None:
    bins, size, (ratio, aligned) = rest[:2], rest[2:6], rest[6:]
    if not (serves_maps(grad, rois) and serves_sizes(size[2:], bins, ratio)):
        return None
    if grad.shape != (len(rois), size[1], *bins):
        return None
    channels_last = False  # as torchvision's operator promises to torch's compilers
    return call_below_autograd(ops.roi_align_backward.default, grad, rois, size, channels_last, scale, ratio, aligned)


_OURS: dict[str, Callable[..., Tensor | None]] = {
    "nms": _nms,
    "roi_align": _roi_align,
    "_roi_align_backward": _roi_align_backward,
}


def _fake_nms(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    """torchvision's own promises two kept boxes or more, and an exported program asserts that when it runs."""
    check: Callable[..., None] = torch._check
    check(boxes.dim() == 2 and scores.dim() == 1, lambda: "boxes must have two axes, and scores one")
    check(boxes.size(1) == 4, lambda: "boxes must have shape (N, 4)")
    check(boxes.size(0) == scores.size(0), lambda: "scores must have one value for each box")
    return boxes.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=torch.int64)


def _kernel(ours: Callable[..., Tensor | None], theirs: Any, keyset: Any, *args: Any) -> Any:
    result = ours(*args)
    return theirs.call_boxed(keyset, *args) if result is None else result


@contextmanager
def overriding(namespace: str, changes: ExitStack) -> Iterator[Any]:
    """Give a library in which to override another's kernels, until the changes are undone."""
    library: Any = torch.library.Library(namespace, "IMPL")  # type: ignore[no-untyped-call]
    changes.callback(library._destroy)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        yield library


def override(library: Any, name: str, key: str, ours: Callable[..., Tensor | None]) -> None:
    """Where `ours` returns None, the kernel that was there before runs. A key that had none gets none."""
    if torch._C._dispatch_has_computed_kernel_for_dispatch_key(operator := f"{library.ns}::{name}", key):
        kernel = partial(_kernel, ours, torch.library.get_kernel(operator, key))
        library.impl(name, kernel, key, with_keyset=True, allow_override=True)


def install(changes: ExitStack) -> None:
    if not hasattr(torch.ops.torchvision, "nms"):  # torchvision's own library did not load
        return
    with overriding("torchvision", changes) as library:
        # torch.library.register_fake accepts a fake for this operator only from a module of torchvision.
        fakes = torch._library.simple_registry.singleton.find("torchvision::nms").fake_impl
        changes.callback(fakes.register(_fake_nms, __name__, library, allow_override=True).destroy)
        for name, ours in _OURS.items():
            for key in ("CPU", "CUDA"):
                override(library, name, key, ours)
