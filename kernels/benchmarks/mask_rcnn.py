"""Time torchvision's Mask R-CNN (ResNet-50 FPN, random weights) on a GPU, with and without `patch_torchvision()`."""

import contextlib
import statistics
import time
from collections.abc import Callable

import torch
import torchvision  # type: ignore[import-untyped]
import workloads
from torch import Tensor

import detops

ROUNDS, CALLS = 5, 4


def batch() -> tuple[list[Tensor], list[dict[str, Tensor]]]:
    """Return two images of 800 x 1333, with 20 objects each."""
    images, targets = [], []
    for seed in range(2):
        boxes = (workloads.rois(20, seed)[:, 1:] * 0.99).cuda()
        masks = torch.zeros(20, 800, 1333, dtype=torch.uint8, device="cuda")
        for mask, (left, top, right, bottom) in zip(masks, boxes.int().tolist(), strict=True):
            mask[top:bottom, left:right] = 1
        images.append(torch.rand(3, 800, 1333, device="cuda"))
        targets.append({"boxes": boxes, "labels": workloads.classes(20, seed).cuda() + 1, "masks": masks})
    return images, targets


def compare(name: str, step: Callable[[], object]) -> None:
    """Take turns, so that a drift in the machine's speed falls on both."""
    times: dict[bool, list[float]] = {False: [], True: []}
    for patched in (False, True) * (ROUNDS + 1):
        with detops.patch_torchvision() if patched else contextlib.nullcontext():
            for _ in range(CALLS):
                start = time.perf_counter()
                step()
                torch.cuda.synchronize()
                times[patched].append(time.perf_counter() - start)
    before, after = (statistics.median(times[patched][CALLS:]) * 1e3 for patched in (False, True))
    print(f"{name:28}{before:16.1f}{after:12.1f}{before / after:8.2f}", flush=True)


def main() -> None:
    torch.manual_seed(0)
    images, targets = batch()
    # A random model scores every class near 1/91. With no score threshold it still returns 100 detections an image.
    model = torchvision.models.detection.maskrcnn_resnet50_fpn(weights_backbone=None, box_score_thresh=0.0).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-6, momentum=0.9)

    def train() -> None:
        optimizer.zero_grad()
        torch.autograd.backward(list(model(images, targets).values()))
        optimizer.step()

    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}, torchvision {torchvision.__version__}")
    print(f"{'':28}{'torchvision ms':>16}{'patched ms':>12}{'ratio':>8}")
    compare("training step", train)
    model.eval()
    with torch.no_grad():
        compare("inference, all boxes pass", lambda: model(images))
        # Let about as many boxes reach the last NMS as a trained model would.
        scores: list[Tensor] = []
        hook = model.roi_heads.box_predictor.cls_score.register_forward_hook(lambda *call: scores.append(call[2]))
        model(images)
        hook.remove()
        model.roi_heads.score_thresh = scores[0].softmax(1)[:, 1:].flatten().topk(2000).values[-1].item()
        compare("inference, 2,000 boxes pass", lambda: model(images))


if __name__ == "__main__":
    main()
