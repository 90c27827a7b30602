"""The rows for rotated boxes, beside detectron2; and for soft-NMS, beside mmcv. Neither needs to be installed."""

import importlib
import importlib.util
from collections.abc import Callable, Iterator
from functools import partial

import torch
import workloads
from torch import Tensor
from work import DIRECTIONS, Call, Row, Work, assert_near, noise, touched

import detops
from detops._autograd import call_below_autograd

Scored = Callable[[], tuple[Tensor, Tensor]]
_row = partial(Row, rival="detectron2")


def _detectron2(operator: str, *arguments: object) -> Call | None:
    if not importlib.util.find_spec("detectron2"):
        return None
    native = importlib.import_module("detectron2._C")  # 0.6 has some there, and later commits all in torch.ops
    return partial(getattr(native, operator, None) or getattr(torch.ops.detectron2, operator), *arguments)


def _turned(inputs: Scored, spread: float = 8, degrees: float = 30) -> tuple[Tensor, Tensor]:
    boxes, scores = inputs()
    return workloads.turned(boxes, degrees, spread), scores


def _nms(inputs: Scored, threshold: float, device: str) -> Work:
    on_cpu = inputs()
    arguments = on_cpu[0].to(device), on_cpu[1].to(device), threshold
    peer = _detectron2("nms_rotated", *arguments) if len(on_cpu[0]) <= 100_000 else None

    def check(keep: Tensor) -> None:
        assert torch.equal(keep.cpu(), detops.nms_rotated(*on_cpu, threshold))
        assert peer is None or len(set(keep.tolist()) ^ set(peer().tolist())) <= len(keep) // 50

    return Work(partial(detops.nms_rotated, *arguments), peer, check)


def _iou(inputs: Callable[[int], tuple[Tensor, Tensor]], rows: int, columns: int, device: str) -> Work:
    a, b = inputs(rows + columns)[0].to(device).tensor_split([rows])
    peer = _detectron2("box_iou_rotated", a, b)

    def check(iou: Tensor) -> None:
        assert torch.equal(iou.cpu(), detops.box_iou_rotated(a.cpu(), b.cpu()))
        assert peer is None or (iou - peer()).abs().gt(1e-3).float().mean() < 1e-4

    return Work(partial(detops.box_iou_rotated, a, b), peer, check)


def _roi_align(inputs: Callable[[], Tensor], bins: int, ratio: int, form: str, backward: bool, device: str) -> Work:
    shape, rois = (2, 256, 200, 336), workloads.turned(inputs(), 0, 360).to(device)
    layout = torch.channels_last if form == "channels_last" else torch.contiguous_format
    pool: Callable[..., Tensor]
    options: tuple[object, ...]
    if backward:
        first, operator = noise(len(rois), shape[1], bins, bins, device=device), "roi_align_rotated_backward"
        options = shape, form == "channels_last", 0.25, ratio, True, 1.0
        pool = partial(call_below_autograd, getattr(torch.ops.detops, operator).default)
        peer, read = _detectron2(operator, first, rois, 0.25, bins, bins, *shape, ratio), first.nbytes
    else:
        first = noise(*shape, device=device).to(memory_format=layout)
        pool, options = detops.roi_align_rotated, (bins, 0.25, ratio)
        peer = _detectron2("roi_align_rotated_forward", first, rois, 0.25, bins, bins, ratio)
        read = touched(lambda probe: pool(probe, rois, *options), first)

    def check(result: Tensor) -> None:
        assert_near(result, pool(first.cpu(), rois.cpu(), *options))
        # A sample within a rounding of the map's margin may count for only one of the two.
        assert peer is None or (result - peer()).abs().gt(1e-3 * result.abs().max()).float().mean() < 1e-4

    return Work(partial(pool, first, rois, *options), peer, check, read)


def _soft_nms(scene: workloads.Scene, count: int, seed: int, device: str) -> Work:
    on_cpu = workloads.detections(scene, count, seed=seed)
    boxes, scores = (tensor.to(device) for tensor in on_cpu)
    is_installed = importlib.util.find_spec("mmcv")
    peer = partial(importlib.import_module("mmcv.ops").soft_nms, boxes, scores) if is_installed else None

    def check(result: tuple[Tensor, Tensor]) -> None:
        assert all(map(torch.equal, (part.cpu() for part in result), detops.soft_nms(*on_cpu)))
        assert peer is None or torch.equal(result[1], peer()[0][:, 4])

    return Work(partial(detops.soft_nms, boxes, scores), peer, check)


def _hard_rows() -> Iterator[Row]:
    scenes: dict[str, tuple[Callable[[int], tuple[Tensor, Tensor]], float]] = {
        "long and thin at 45 degrees": (workloads.slats, 0.1),
        "long and thin with one centre": (workloads.star, 0.5),
        "one pile": (lambda count: _turned(partial(workloads.identical, count)), 0.5),
        "chain": (lambda count: _turned(partial(workloads.chain, count), 0, 5), 0.5),
    }
    for name, (scene, threshold) in scenes.items():
        for count in (1000, 20_000):
            make = partial(_nms, partial(scene, count), threshold)
            yield _row("rotated, hard", f"nms, {name} {count:,}", make, on_cpu=count == 1000)
    yield _row("rotated, hard", "IoU, one centre 300 x 300", partial(_iou, workloads.star, 300, 300))
    for side in (32, 4):
        for backward, direction in DIRECTIONS.items():
            make = partial(_roi_align, partial(workloads.piled, 1000, 4 * side), 7, 2, "", backward)
            yield _row("rotated, hard", f"{direction}, 1,000 RoIs piled on {side} x {side} pixels", make)


def _rows(seed: int) -> Iterator[Row]:
    for scene, threshold in workloads.SCENES.items():
        for count in (2000, 20_000, 100_000, 1_000_000):
            make = partial(_nms, partial(_turned, partial(workloads.detections, scene, count, seed=seed)), threshold)
            yield _row("nms_rotated", f"{scene} {count:,}", make, on_cpu=count == 2000)

    def proposals(count: int) -> tuple[Tensor, Tensor]:
        return _turned(partial(workloads.detections, "proposals", count, seed=seed))

    for rows, columns in ((100, 200_000), (2000, 2000), (100, 2000)):
        make = partial(_iou, proposals, rows, columns)
        yield _row("box_iou_rotated", f"{rows:,} x {columns:,}", make, on_cpu=rows * columns < 10**6)
    for backward, direction in DIRECTIONS.items():
        for count, bins, ratio, form in (
            (1000, 7, 2, ""),
            (1000, 7, 2, "channels_last"),
            (1000, 7, -1, ""),
            (64, 7, 2, ""),
        ):
            name = f"{count:,} RoIs {bins}x{bins} {'ratio 2' if ratio == 2 else 'adaptive'} {form}".strip()
            make = partial(_roi_align, partial(workloads.rois, count, seed), bins, ratio, form, backward)
            yield _row(f"roi_align_rotated {direction}", name, make, on_cpu=ratio == 2 and not form)
    for scene in workloads.SCENES:
        for count in (1000, 5000):
            yield Row("soft_nms", f"{scene} {count:,}", partial(_soft_nms, scene, count, seed), rival="mmcv")


def rotated_rows(seed: int) -> list[Row]:
    return [*_rows(seed), *_hard_rows()]
