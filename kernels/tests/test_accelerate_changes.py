"""An accelerated detector leaves alone what the user has changed, and says so."""

import pickle
import re
import sys
from functools import wraps
from unittest import mock

import pytest
import torch
import torchvision
from detectors import KINDS, batch, detector
from running import Calls, assert_alike, detect, left_alone, train
from torchvision.models.detection import _utils, roi_heads, rpn

import detops

pytestmark = [
    pytest.mark.filterwarnings("ignore::DeprecationWarning"),
    pytest.mark.usefixtures("repeatable_convolutions"),
]


class FewerSamples(_utils.BalancedPositiveNegativeSampler):
    def __call__(self, labels):
        return super().__call__([own.masked_fill(torch.arange(len(own)) % 2 == 0, -1) for own in labels])


class ShyHeads(roi_heads.RoIHeads):
    def postprocess_detections(self, class_logits, *rest):
        return super().postprocess_detections(class_logits / 2, *rest)


def halved(function):
    @wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs) / 2

    return wrapper


def every_other(function):
    return wraps(function)(lambda *args: function(*args)[::2])


def negated_scores(method):
    return lambda self, proposals, objectness, *rest: method(self, proposals, -objectness, *rest)


def halved_logits(head, inputs, outputs):
    return [level / 2 for level in outputs[0]], outputs[1]


def with_halved_logits(forward):
    return lambda maps: halved_logits(None, maps, forward(maps))


def dilate(convolution):
    convolution.dilation = convolution.padding = (2, 2)


RPN_TRAINING = {"training", "gradients"}

# What a user does to a model, and the steps that must then be left alone.
CHANGES = {
    "a sampler": (lambda model, patch: setattr(model.rpn, "fg_bg_sampler", FewerSamples(16, 0.5)), RPN_TRAINING),
    "a matcher's mark": (
        lambda model, patch: setattr(model.rpn.proposal_matcher, "BETWEEN_THRESHOLDS", -1),
        RPN_TRAINING,
    ),
    "an area": (
        lambda model, patch: patch(torchvision.ops.boxes, "box_area", halved),
        {*RPN_TRAINING, "sampling", "losses"},
    ),
    "an overlap": (
        lambda model, patch: setattr(model.rpn, "box_similarity", torchvision.ops.generalized_box_iou),
        RPN_TRAINING,
    ),
    "a helper's method": (
        lambda model, patch: patch(model.roi_heads.box_coder, "decode_single", halved),
        {"sampling", "losses", "detections"},
    ),
    "a method of the object": (
        lambda model, patch: patch(model.roi_heads, "subsample", every_other_sample),
        {"sampling", "losses"},
    ),
    "a method of the class": (
        lambda model, patch: patch(rpn.RegionProposalNetwork, "filter_proposals", negated_scores),
        {"proposals", *RPN_TRAINING},
    ),
    "NMS": (
        lambda model, patch: patch(torchvision.ops.boxes, "batched_nms", every_other),
        {"proposals", *RPN_TRAINING, "detections"},
    ),
    "pasting": (lambda model, patch: patch(roi_heads, "paste_mask_in_image", halved), {"finishing"}),
    "a loss": (lambda model, patch: patch(roi_heads, "maskrcnn_loss", halved), {"losses"}),
    "a function that we call too": (lambda model, patch: patch(roi_heads, "project_masks_on_boxes", halved), set()),
    "the head's layout": (lambda model, patch: patch(rpn, "permute_and_flatten", halved), {"gradients"}),
    "a hook on the head": (lambda model, patch: model.rpn.head.register_forward_hook(halved_logits), {"gradients"}),
    "the head's code": (lambda model, patch: patch(model.rpn.head, "forward", with_halved_logits), {"gradients"}),
    "a dilation": (lambda model, patch: dilate(model.rpn.head.conv[0][0]), {"gradients"}),
    "a padding": (
        lambda model, patch: setattr(model.rpn.head.conv[0][0], "padding_mode", "reflect"),
        {"gradients"},
    ),
    "every activation": (lambda model, patch: patch(torch.nn.ReLU, "forward", halved), {"gradients"}),
    "an activation": (lambda model, patch: model.rpn.head.conv.append(torch.nn.Tanh()), {"gradients"}),
    "a subclass": (
        lambda model, patch: setattr(model.roi_heads, "__class__", ShyHeads),
        {"sampling", "losses", "detections", "keypoints"},
    ),
}


def every_other_sample(method):
    return lambda labels: [own[::2] for own in method(labels)]


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("when", ["before", "after"])
def test_what_the_user_changed_is_left_alone(monkeypatch, change, when):
    apply, steps = CHANGES[change]
    (images, targets), results = batch(), []
    for ours in (False, True):
        model = detector("mask")
        with monkeypatch.context() as context:
            if ours and when == "after":
                detops.accelerate(model)
            apply(model, lambda owner, name, wrap: context.setattr(owner, name, wrap(getattr(owner, name))))
            if ours and when == "before":
                detops.accelerate(model)
            results.append((detect(model, images), train(model, images, targets)))
            reasons = left_alone(model)
    assert_alike(*results)
    assert {step for _, step in reasons} == steps
    assert all(re.search("replaced|ShyHeads|has a hook", reason) for reason in reasons.values())


def functions_run(model):
    """Those of torchvision's, not methods, that an inference and a training step call by name."""
    called = set()

    def note(frame, event, _):
        if event == "call" and frame.f_back.f_globals["__name__"].startswith("torchvision."):
            function = frame.f_globals.get(frame.f_code.co_name)
            if getattr(function, "__module__", "").startswith(("torchvision.ops", "torchvision.models")):
                called.add(function)

    images, targets = batch()
    sys.setprofile(note)
    try:
        detect(model, images), train(model, images, targets)
    finally:
        sys.setprofile(None)
    return called


@pytest.mark.parametrize("kind", KINDS)
def test_any_function_that_is_skipped_runs_once_it_is_replaced(monkeypatch, kind):
    plain, model, (images, targets) = detector(kind), detops.accelerate(detector(kind)), batch()
    skipped, ignored = functions_run(plain) - functions_run(model), []
    modules = [module for name, module in sys.modules.items() if name.startswith("torchvision.")]
    for function in skipped:
        spy = mock.Mock(wraps=function)
        with monkeypatch.context() as context:
            for module in (module for module in modules if vars(module).get(function.__name__) is function):
                context.setattr(module, function.__name__, spy)
            detect(plain, images), train(plain, images, targets)
            calls = spy.call_count
            detect(model, images), train(model, images, targets)
        ignored += [function.__name__] * (spy.call_count != 2 * calls)
    assert len(skipped) > 5
    assert not ignored


def test_a_head_that_ignores_other_anchors():
    models, (images, targets) = [detector("retinanet"), detops.accelerate(detector("retinanet"))], batch()
    for model in models:
        model.head.classification_head.BETWEEN_THRESHOLDS = -1
    assert_alike(*(train(model, images, targets) for model in models))


def test_a_stage_of_another_kind_is_reported():
    model = detector("faster")
    model.roi_heads.box_roi_pool = torch.nn.Identity()
    (reason,) = left_alone(detops.accelerate(model)).values()
    assert reason == "detops does not stand in for torch.nn.modules.linear.Identity"


def test_the_patch_is_no_change():
    with detops.patch_torchvision():
        assert not left_alone(detops.accelerate(detector("mask")))


def test_an_unknown_torchvision_is_left_alone(monkeypatch):
    earlier, model = detops.accelerate(detector("faster")), detector("faster")
    monkeypatch.setattr(torchvision, "__version__", "0.250.0")
    with pytest.warns(UserWarning, match="not 0.250.0"):
        assert b"detops" not in pickle.dumps(detops.accelerate(model))
    with Calls() as calls:
        detect(earlier, batch()[0])
    assert not any(name.startswith("detops") for name in calls.counts)
    assert not any(stage.accelerated for stage in detops.stages(earlier))
