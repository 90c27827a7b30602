"""Time a whole detector of detectron2 or of mmcv, with and without its patch. The detections are compared first.

Both are ResNet-50 FPN models with rotated boxes and random weights, on one image of 1024 x 1024 in float32.
The one for mmcv is mmrotate's.
"""

import argparse
import importlib
import logging
import statistics
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

import detops

CLASSES, OBJECTS = 15, 40


@dataclass(frozen=True)
class Detector:
    name: str
    model: nn.Module
    patch: Callable[[], detops.Patch]
    detect: Callable[[], Tensor]
    """Rows of a box and its score."""
    losses: Callable[[], dict[str, Any]]


def _as_if_trained(model: nn.Module, last_norm: str, classifier: str) -> None:
    """Keep the activations small, and spread the scores of each box's classes."""
    for name, module in model.named_modules():
        if name.endswith(last_norm):
            module.state_dict()["weight"].fill_(0.2)
        if name.endswith(classifier):
            module.register_forward_hook(lambda _, __, logits: logits * (4 / logits.detach().std()))


def rotated_faster_rcnn(image: Tensor, boxes: Tensor, labels: Tensor) -> Detector:
    config, modeling, structures = (
        importlib.import_module(f"detectron2.{name}") for name in ("config", "modeling", "structures")
    )
    stages, levels = [f"res{i}" for i in range(2, 6)], [f"p{i}" for i in range(2, 7)]
    options = {
        "DEVICE": image.device.type,
        "PIXEL_MEAN": [0.0] * 3,
        "BACKBONE.NAME": "build_resnet_fpn_backbone",
        "RESNETS.OUT_FEATURES": stages,
        "FPN.IN_FEATURES": stages,
        "ANCHOR_GENERATOR.NAME": "RotatedAnchorGenerator",
        "ANCHOR_GENERATOR.SIZES": [[32 << i] for i in range(5)],
        "ANCHOR_GENERATOR.ANGLES": [[-60, 0, 60]],
        "PROPOSAL_GENERATOR.NAME": "RRPN",
        "RPN.IN_FEATURES": levels,
        "RPN.BBOX_REG_WEIGHTS": (1, 1, 1, 1, 1),
        "RPN.PRE_NMS_TOPK_TRAIN": 2000,
        "RPN.PRE_NMS_TOPK_TEST": 1000,
        "RPN.POST_NMS_TOPK_TRAIN": 1000,
        "ROI_HEADS.NAME": "RROIHeads",
        "ROI_HEADS.IN_FEATURES": levels[:4],
        "ROI_HEADS.NUM_CLASSES": CLASSES,
        "ROI_BOX_HEAD.NAME": "FastRCNNConvFCHead",
        "ROI_BOX_HEAD.NUM_FC": 2,
        "ROI_BOX_HEAD.POOLER_RESOLUTION": 7,
        "ROI_BOX_HEAD.POOLER_TYPE": "ROIAlignRotated",
        "ROI_BOX_HEAD.BBOX_REG_WEIGHTS": (10, 10, 5, 5, 1),
    }
    cfg = config.get_cfg()
    cfg.merge_from_list([part for key, value in options.items() for part in (f"MODEL.{key}", value)])
    model = modeling.build_model(cfg)
    _as_if_trained(model, "conv3.norm", "cls_score")
    truth = structures.Instances(image.shape[1:], gt_boxes=structures.RotatedBoxes(boxes), gt_classes=labels)

    def detect() -> Tensor:
        found = model([{"image": image}])[0]["instances"]
        return torch.column_stack([found.pred_boxes.tensor, found.scores])

    def losses() -> Any:
        with importlib.import_module("detectron2.utils.events").EventStorage():
            return model([{"image": image, "instances": truth}])

    return Detector("detectron2, rotated Faster R-CNN", model, detops.patch_detectron2, detect, losses)


def oriented_rcnn(image: Tensor, boxes: Tensor, labels: Tensor) -> Detector:
    mmcv, models = importlib.import_module("mmcv"), importlib.import_module("mmrotate.models")
    configs = Path(models.__path__[0]).parent / ".mim" / "configs"
    cfg = mmcv.Config.fromfile(str(configs / "oriented_rcnn" / "oriented_rcnn_r50_fpn_1x_dota_le90.py"))
    cfg.model.backbone.init_cfg = None
    model = models.build_detector(cfg.model)
    logging.getLogger("mmcv").addFilter(lambda record: record.levelno > logging.INFO)  # it names every weight
    model.init_weights()
    _as_if_trained(model.to(image.device), "bn3", "fc_cls")
    head, get_bboxes = model.roi_head.bbox_head, model.roi_head.bbox_head.get_bboxes

    def on_the_device(*args: Any, **kwargs: Any) -> Any:
        """mmrotate makes its labels on the default device, and today's torch will not index those from a card."""
        with image.device:
            return get_bboxes(*args, **kwargs)

    head.get_bboxes = on_the_device
    shape = *image.shape[1:], 3
    metas = [{"img_shape": shape, "pad_shape": shape, "ori_shape": shape, "scale_factor": 1.0}]
    truth = torch.column_stack([boxes[:, :4], boxes[:, 4].deg2rad()])
    return Detector(
        "mmcv, Oriented R-CNN",
        model,
        detops.patch_mmcv,
        lambda: torch.cat([torch.from_numpy(rows) for rows in model.simple_test(image[None], metas)[0]]),
        lambda: model.forward_train(image[None], metas, [truth], [labels]),
    )


def train(detector: Detector) -> None:
    named = detector.losses().items()
    parts = [loss if isinstance(loss, list) else [loss] for name, loss in named if "loss" in name]
    torch.autograd.backward(torch.stack([loss.sum() for part in parts for loss in part]).sum())
    detector.model.zero_grad()


def compare(detector: Detector, step: Callable[[], object], rounds: int) -> str:
    """Take the two in turn, so that a drift in the machine's speed favours neither."""
    times: dict[bool, list[float]] = {False: [], True: []}
    for patched in [False, True] * (rounds + 1):
        with detector.patch() if patched else nullcontext():
            start = time.perf_counter()
            step()
            if torch.cuda.is_available():
                torch.cuda.synchronize()
            times[patched].append(time.perf_counter() - start)
    theirs, ours = (statistics.median(values[1:]) * 1e3 for values in times.values())
    return f"{theirs:.1f} | {ours:.1f} | {theirs / ours:.2f}"


def main() -> None:
    makers = {"detectron2": rotated_faster_rcnn, "mmcv": oriented_rcnn}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=makers)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--side", type=int, default=1024, help="of the image")
    options = parser.parse_args()

    torch.manual_seed(0)
    device, side = "cuda" if torch.cuda.is_available() else "cpu", options.side
    low, high = (
        torch.tensor([0.1 * side] * 2 + [side / 16, side / 64, -90]),
        torch.tensor([0.9 * side] * 2 + [side / 4, side / 16, 90]),
    )
    inputs = (
        torch.randn(3, side, side),
        torch.lerp(low, high, torch.rand(OBJECTS, 5)),
        torch.randint(CLASSES, (OBJECTS,)),
    )
    detector = makers[options.library](*(tensor.to(device) for tensor in inputs))

    detector.model.eval()
    with torch.no_grad():
        theirs = detector.detect()
        with detector.patch():
            ours = detector.detect()
        distances = torch.cdist(theirs.cpu(), ours.cpu(), p=torch.inf).amin(1)
        print(
            f"{len(theirs)} detections, and {len(ours)} under the patch; {distances.lt(0.01).sum()} agree within 0.01"
        )
        print(f"| {detector.name}, inference | {compare(detector, detector.detect, options.rounds)} |")
    detector.model.train()
    print(f"| {detector.name}, training | {compare(detector, lambda: train(detector), options.rounds)} |")


if __name__ == "__main__":
    main()
