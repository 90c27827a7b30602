"""Time torchvision's ResNet-50 FPN detectors on a GPU: as they are, under `patch_torchvision()`, and accelerated.

The models have random weights, and run in channels_last under autocast. Each result is checked before it is timed.
The learned layers are also timed alone, on the inputs that they got: that is about the shortest that a step can be.
"""

import argparse
import re
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
import torchvision
import workloads
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map_only

import detops

Instances = list[dict[str, Tensor]]

SIZE, OBJECTS = (800, 1333), 14
CANDIDATES = 1000  # of each image that reach the last NMS, as with a trained model
CALLS = 3  # in a turn
LEARNED = re.compile(r"backbone|(rpn\.)?head|roi_heads\.\w+_(head|predictor)")

# Each model's builder, and the ratios that are its targets on an H100.
MODELS: dict[str, tuple[str, dict[str, float]]] = {
    "Mask R-CNN": ("maskrcnn_resnet50_fpn", {"inference": 7, "training": 2}),
    "Faster R-CNN": ("fasterrcnn_resnet50_fpn", {"inference": 2, "training": 2}),
    "RetinaNet": ("retinanet_resnet50_fpn", {"inference": 1.7, "training": 1.5}),
    "FCOS": ("fcos_resnet50_fpn", {"training": 1.4}),
    "Keypoint R-CNN": ("keypointrcnn_resnet50_fpn", {}),
}


def batch(count: int, name: str) -> tuple[list[Tensor], Instances]:
    images, targets = [], []
    for seed in range(count):
        boxes = (workloads.rois(OBJECTS, seed)[:, 1:] * 0.99).cuda()
        target = {"boxes": boxes, "labels": workloads.classes(OBJECTS, seed).cuda() + 1}
        if name == "Mask R-CNN":
            target["masks"] = torch.zeros(OBJECTS, *SIZE, dtype=torch.uint8, device="cuda")
            for mask, (left, top, right, bottom) in zip(target["masks"], boxes.int().tolist(), strict=True):
                mask[top:bottom, left:right] = 1
        if name == "Keypoint R-CNN":
            points = boxes[:, None, :2].lerp(boxes[:, None, 2:], torch.rand(OBJECTS, 17, 2, device="cuda"))
            target |= {"keypoints": nn.functional.pad(points, (0, 1), value=1), "labels": target["labels"].clamp(max=1)}
        images.append(torch.rand(3, *SIZE, device="cuda"))
        targets.append(target)
    return images, targets


def infer(model: Any, *data: Any) -> Any:
    with torch.no_grad(), torch.autocast("cuda", torch.float16):
        return model(*data)


def output_of(layer: nn.Module, run: Callable[[], object]) -> Any:
    seen = []
    with layer.register_forward_hook(lambda *call: seen.append(call[2])):
        run()
    return seen[0]


def make_plausible(model: Any, images: list[Tensor]) -> None:
    """Give a random model activations that float16 can hold, scores that differ, and a threshold that few pass."""
    for layer in model.backbone.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1
    with torch.no_grad(), torch.autocast("cuda", torch.float16):
        model.backbone.train()(model.transform.eval()(images)[0].tensors)
    model.eval()
    run, is_rcnn = partial(infer, detops.accelerate(model), images), hasattr(model, "roi_heads")
    scorers = (
        [model.rpn.head.cls_logits, model.roi_heads.box_predictor.cls_score]
        if is_rcnn
        else [model.head.classification_head.cls_logits]
    )
    for layer in scorers:
        layer.weight.data /= output_of(layer, run).float().std()
    if is_rcnn:
        scores = output_of(scorers[-1], run).float().softmax(1)[:, 1:]
    else:
        outputs = output_of(model.head, run)
        scores = outputs["cls_logits"].sigmoid()
        scores = (scores * outputs["bbox_ctrness"].sigmoid()).sqrt() if "bbox_ctrness" in outputs else scores
    best = scores.flatten().topk(min(CANDIDATES * len(images), scores.numel())).values
    (model.roi_heads if is_rcnn else model).score_thresh = best[-1].item()
    detops.undo_accelerate(model)


def check_detections(actual: Instances, expected: Instances) -> None:
    """Scores in float16 are full of ties, which may fall either way."""
    for ours, theirs in zip(actual, expected, strict=True):
        same = (torch.cdist(ours["boxes"].float(), theirs["boxes"].float(), p=torch.inf) < 1.5) & (
            ours["labels"][:, None] == theirs["labels"]
        )
        found = min(same.any(0).float().mean().item(), same.any(1).float().mean().item())
        assert found >= 0.9, f"only {found:.0%} of the detections are the same"
        rows, columns = same.nonzero(as_tuple=True)
        for name in ours.keys() & {"scores", "masks"}:
            assert (ours[name][rows].float() - theirs[name][columns].float()).abs().mean() < 0.01, name


@contextmanager
def accelerated(model: nn.Module) -> Iterator[None]:
    detops.accelerate(model)
    yield
    detops.undo_accelerate(model)


def learned_layers(model: nn.Module, step: Callable[[], Any]) -> Callable[[], list[Tensor]]:
    """Return a function that runs only the learned layers of this step."""
    calls = []

    def note(layers: nn.Module, inputs: Any) -> None:
        calls.append(
            (layers, tree_map_only(Tensor, lambda own: own.detach().requires_grad_(own.requires_grad), inputs))
        )

    with ExitStack() as hooks:
        for name, layers in model.named_modules():
            if LEARNED.fullmatch(name):
                hooks.enter_context(layers.register_forward_pre_hook(note))
        step()

    def run() -> list[Tensor]:
        for value in tree_leaves([inputs for _, inputs in calls]):
            value.grad = None
        return tree_leaves([layers(*inputs) for layers, inputs in calls])

    return run


def compare(
    model: nn.Module, run: Callable[..., Any], data: tuple[Any, ...], check: Callable[[Any, Any], None], rounds: int
) -> list[float]:
    """Return each way's time in ms. They take turns, so that a drift in the machine's speed falls on all."""
    whole = partial(run, model, *data)
    ways: list[tuple[Callable[[], AbstractContextManager[Any]], Callable[[], Any]]] = [
        (nullcontext, whole),
        (detops.patch_torchvision, whole),
        (partial(accelerated, model), whole),
        (nullcontext, partial(run, learned_layers(model, whole))),
    ]
    results = []
    for way, step in ways:
        with way():
            torch.manual_seed(0)
            results.append(step())
    check(results[2], results[0])
    del results
    times: list[list[float]] = [[] for _ in ways]
    for (way, step), own in list(zip(ways, times, strict=True)) * rounds:
        with way():
            for _ in range(CALLS):
                torch.cuda.synchronize()
                start = time.perf_counter()
                step()
                torch.cuda.synchronize()
                own.append(time.perf_counter() - start)
    return [statistics.median(own) * 1e3 for own in times]


def train(optimizer: torch.optim.Optimizer, model: Any, *data: Any) -> Any:
    optimizer.zero_grad()
    with torch.autocast("cuda", torch.bfloat16):
        outputs = model(*data)
    ends = tree_leaves(outputs)
    torch.autograd.backward(ends, [torch.ones_like(end) for end in ends])
    optimizer.step()
    return outputs


def prepare(name: str, count: int) -> tuple[nn.Module, dict[str, tuple[Callable[..., Any], tuple[Any, ...]]]]:
    torch.manual_seed(0)
    with torch.device("cuda"):
        model = getattr(torchvision.models.detection, MODELS[name][0])(weights_backbone=None)
    if name != "Keypoint R-CNN":  # whose loss, in torchvision, fails on this layout
        model.to(memory_format=torch.channels_last)
    images, targets = batch(count, name)
    make_plausible(model, images)
    optimizer = torch.optim.SGD(model.parameters(), lr=0, momentum=0.9)  # every step has the same weights and work
    return model, {"inference": (infer, (images,)), "training": (partial(train, optimizer), (images, targets))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="run the models whose names match")
    parser.add_argument("--images", type=int, default=4)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}, torchvision {torchvision.__version__}")
    times = f"{'torchvision ms':>16}{'patched ms':>12}{'accelerated ms':>16}{'layers ms':>11}"
    print(f"{'':28}{times}{'ratio':>8}{'target':>8}")
    for name in filter(partial(re.search, options.only), MODELS):
        model, steps = prepare(name, options.images)
        for mode, (run, data) in steps.items():
            model.train(mode == "training")
            check = partial(torch.testing.assert_close, rtol=0.03, atol=0) if model.training else check_detections
            before, patched, after, layers = compare(model, run, data, check, options.rounds)
            cells = f"{before:16.1f}{patched:12.1f}{after:16.1f}{layers:11.1f}{before / after:8.2f}"
            print(f"{name + ', ' + mode:28}{cells}{MODELS[name][1].get(mode, '-'):>8}", flush=True)


if __name__ == "__main__":
    main()
