"""Each method that `accelerate` replaces returns all that torchvision's does, whether the detector uses it or not.

A program may call a stage itself, or hook it, and compute with what the detector would have thrown away.
"""

import copy
import inspect

import pytest
import torch
from detectors import CHANNELS, CLASSES, KINDS, batch, detector
from torch.utils._pytree import tree_map_only
from torchvision.ops import MultiScaleRoIAlign

import detops
from detops._accelerate import table

pytestmark = [
    pytest.mark.filterwarnings("ignore::DeprecationWarning"),
    pytest.mark.usefixtures("repeatable_convolutions"),
]

REPLACED = {
    (ours.original(), name): method
    for ours in table._CLASSES
    for name, method in vars(ours).items()
    if inspect.isfunction(method) and hasattr(ours.original(), name)
}

# Their results turn on comparisons, which one rounding can tip.
CHOOSING = "select_training_samples", "postprocess_detections", "postprocess"


def snapshot(values):
    """Some stages change the lists and dicts that they are given."""
    return tree_map_only(torch.Tensor, torch.clone, values)


def calls_to_replaced_methods(model, images, targets):
    """Infer and train, and return each call as the stage's name, the method's, the mode and the arguments."""
    calls = []

    def spy(name, stage, method):
        original = getattr(stage, method)

        def note(*arguments):
            calls.append((name, method, stage.training, snapshot(arguments)))
            return original(*arguments)

        setattr(stage, method, note)

    model = copy.deepcopy(model)
    for name, stage in model.named_modules():
        for method in (method for kind, method in REPLACED if type(stage) is kind):
            spy(name, stage, method)
    model.eval()(images)
    model.train()(images, targets)
    return calls


def is_a_part(tensor):
    """Saving such a tensor saves the rest too, such as the other images' detections."""
    return tensor.untyped_storage().nbytes() > tensor.nbytes


def assert_same(actual, expected, where="result", values=True):
    assert type(actual) is type(expected), where
    if isinstance(expected, torch.Tensor):
        for quality in ("dtype", "device", "requires_grad", "ndim"):
            assert getattr(actual, quality) == getattr(expected, quality), f"{where}.{quality}"
        assert is_a_part(actual) <= is_a_part(expected), f"{where} is a part of a larger tensor"
        if values:
            is_half = expected.element_size() == 2 or torch.is_autocast_enabled(expected.device.type)
            rtol, atol = (2e-2, 2e-2) if is_half else (1e-3, 2e-4)
            options = {"rtol": rtol, "atol": atol} if expected.is_floating_point() else {}
            torch.testing.assert_close(actual, expected, equal_nan=True, msg=lambda text: f"{where}: {text}", **options)
    elif isinstance(expected, dict):
        assert list(actual) == list(expected), where
        for key in expected:
            assert_same(actual[key], expected[key], f"{where}[{key!r}]", values)
    elif isinstance(expected, (list, tuple)):
        for index, pair in enumerate(zip(actual, expected, strict=True)):
            assert_same(*pair, f"{where}[{index}]", values)
    else:
        assert actual == expected, where


def both(model, function):
    """Return what the function makes of an accelerated copy of the model, and of a plain one, from one seed."""
    results = []
    for twin in (detops.accelerate(copy.deepcopy(model)), copy.deepcopy(model)):
        torch.manual_seed(5)
        results.append(function(twin))
    return results


def compare_stages(model, images, targets, can_tie=False):
    """Give both kinds of stage the arguments that torchvision's got, so that no difference hides behind another."""
    calls = calls_to_replaced_methods(model, images, targets)

    def replay(twin):
        for name, method, training, arguments in calls:
            torch.manual_seed(5)
            yield getattr(twin.get_submodule(name).train(training), method)(*snapshot(arguments))

    for (name, method, *_), *results in zip(calls, *both(model, lambda twin: list(replay(twin))), strict=True):
        chooses = method in CHOOSING or (name in ("rpn", "roi_heads") and method == "forward")
        assert_same(*results, f"{name}.{method}()", values=not (can_tie and chooses))


def test_the_detectors_reach_every_replaced_method():
    reached = set()
    for model in map(detector, KINDS):
        calls = calls_to_replaced_methods(model, *batch(objects=(1,)))
        reached |= {(type(model.get_submodule(name)), method) for name, method, *_ in calls}
    assert reached == set(REPLACED)


def test_the_methods_take_the_same_arguments():
    for (kind, name), ours in REPLACED.items():
        parameters = (inspect.signature(method).parameters.values() for method in (ours, getattr(kind, name)))
        actual, expected = ([(each.name, each.default) for each in own] for own in parameters)
        assert actual == expected


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("dtype", "objects"), [(torch.float32, (5, 0, 2)), (torch.float64, (0, 3, 4)), (torch.float64, (0, 0))]
)
def test_every_stage_returns_the_same(device, kind, dtype, objects):
    compare_stages(detector(kind, device, dtype), *batch(device, dtype, objects))


@pytest.mark.parametrize("kind", KINDS)
def test_every_stage_returns_the_same_for_boxes_of_another_type(device, kind):
    images, targets = batch(device)
    compare_stages(detector(kind, device, torch.float64), [image.double() for image in images], targets)


@pytest.mark.parametrize("kind", ["mask", "keypoint", "retinanet", "fcos"])
def test_every_stage_returns_the_same_when_nothing_is_found(device, kind):
    options = {"score_thresh": 1.0} if kind in ("retinanet", "fcos") else {"rpn_score_thresh": 1.1}
    compare_stages(detector(kind, device, **options), *batch(device))


@pytest.mark.parametrize("kind", ["mask", "keypoint", "retinanet", "fcos"])
def test_every_stage_returns_the_same_under_autocast(device, kind):
    """Half precision is full of ties, so this compares only the types of what is chosen."""
    with torch.autocast(device, torch.bfloat16):
        compare_stages(detector(kind, device), *batch(device), can_tie=True)


def regions(device):
    own = torch.tensor([[1.0, 0, 11, 10], [50, 50, 60, 60], [20, 20, 45, 50]], device=device)
    return [own, own + 1, own[:2] + 2]


def test_a_loss_that_masks_the_background_by_a_product(device):
    heads = detops.accelerate(detector("faster", device)).roi_heads
    truth = {"boxes": torch.tensor([[0.0, 0, 10, 10]], device=device), "labels": torch.tensor([1], device=device)}
    _, _, (labels,), (wanted,) = heads.select_training_samples(regions(device)[:1], [truth])
    assert (labels == 0).sum() == 2
    assert (wanted.abs().sum(1) * (labels > 0)).sum().item() == pytest.approx(1)  # a tenth of a width, times 10


NO_OBJECTS = {
    "float labels": {"boxes": torch.zeros(0, 4), "labels": torch.tensor([])},
    "integer boxes": {"boxes": torch.zeros(0, 4, dtype=torch.int64), "labels": torch.zeros(0, dtype=torch.int32)},
    "no columns": {"boxes": torch.tensor([]), "labels": torch.zeros(0, dtype=torch.int64)},
    "a label for the background": {"boxes": torch.zeros(0, 4), "labels": torch.zeros(1, dtype=torch.int64)},
}


def targets_after(empty, device):
    return [{name: value.to(device) for name, value in NO_OBJECTS[empty].items()}, *batch(device, objects=(3, 4))[1]]


@pytest.mark.parametrize("empty", NO_OBJECTS)
def test_samples_beside_any_form_of_no_objects(device, empty):
    targets = targets_after(empty, device)
    model = detector("faster", device)
    assert_same(*both(model, lambda twin: twin.roi_heads.select_training_samples(regions(device), targets)))


@pytest.mark.parametrize("kind", ["retinanet", "fcos"])
@pytest.mark.parametrize("form", [*NO_OBJECTS, "float16"])
def test_a_head_is_given_the_same_matches(device, kind, form):
    model = detector(kind, device)
    calls = calls_to_replaced_methods(model, *batch(device))
    (arguments,) = (arguments for name, method, _, arguments in calls if (name, method) == ("", "compute_loss"))
    if form == "float16":
        targets = [target | {"boxes": target["boxes"].half()} for target in arguments[0]]
    else:
        targets = targets_after(form, device)

    def matches(twin):
        twin.head.compute_loss = lambda *given: [own.clone() for own in given[-1]]
        return twin.compute_loss(targets, *arguments[1:])

    assert_same(*both(model, matches))


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_an_ignored_anchor_gets_no_gradient_whatever_it_holds(device, value):
    def gradient(twin):
        logits = torch.ones(1, 3, CLASSES, device=device)
        logits[0, 1] = value
        outputs, matches = {"cls_logits": logits.requires_grad_()}, [torch.tensor([0, -2, -1], device=device)]
        loss = twin.head.classification_head.compute_loss(batch(device, objects=(1,))[1], outputs, matches)
        return loss, *torch.autograd.grad(loss, logits)

    assert_same(*both(detector("retinanet", device), gradient))


@pytest.mark.parametrize("kind", ["retinanet", "fcos"])
@pytest.mark.parametrize("options", [{"score_thresh": -torch.inf, "topk_candidates": 2000}, {"topk_candidates": 0}])
def test_the_furthest_settings(device, kind, options):
    images = batch(device, torch.float64, objects=(0,))[0]
    model = detector(kind, device, torch.float64, detections_per_img=10_000, **options).eval()
    assert_same(*both(model, lambda twin: twin(images)))


@pytest.mark.parametrize(("strides", "eps"), [((4, 8, 16), 0.5), ((16, 8, 4), 1e-6)])
def test_pooling_by_an_unusual_rule(device, strides, eps):
    maps = {str(stride): torch.rand(3, CHANNELS, 64 // stride, 64 // stride, device=device) for stride in strides}
    arguments = maps, regions(device), [(64, 64)] * 3
    pooler = MultiScaleRoIAlign(list(maps), 2, 2, canonical_scale=32)
    pooler(*arguments)
    pooler.map_levels.eps = eps
    assert_same(*both(pooler, lambda twin: twin(*arguments)))


def test_a_mean_that_is_changed_in_place():
    def normalised(twin):
        mean = torch.zeros(3)
        twin.transform.image_mean = list(mean)
        twin.transform.normalize(torch.ones(3, 2, 2))
        mean += 0.5
        return twin.transform.normalize(torch.ones(3, 2, 2))

    assert_same(*both(detector("faster"), normalised))


def test_a_hook_on_all_modules_sees_the_same_convolutions():
    def shapes(twin):
        seen = []
        with torch.nn.modules.module.register_module_forward_hook(lambda *call: seen.append(call)):
            twin.train()(*batch())
        return [output.shape for layer, _, output in seen if isinstance(layer, torch.nn.Conv2d)]

    assert_same(*both(detector("faster"), shapes))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.bool, torch.float32])
def test_masks_are_resized_to_the_same_pixels(device, dtype):
    draw = torch.Generator().manual_seed(0)
    sizes = torch.randint(1, 400, (60, 2), generator=draw).tolist()
    masks = [torch.randint(0, 2, (2, *size), generator=draw).to(device, dtype) for size in sizes]

    def resized(twin):
        images = [own[:1].float() for own in masks]
        images[0] = images[0][:, ::2]  # which its masks do not fit
        targets = [{"boxes": torch.ones(2, 4, device=device), "masks": own} for own in masks]
        return [twin.transform.train().resize(*pair)[1] for pair in zip(images, targets, strict=True)]

    assert_same(*both(detector("mask", device, max_size=4000), resized))
