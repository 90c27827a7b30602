"""An accelerated detector computes what torchvision's does."""

import copy
import io
import pickle

import pytest
import torch
from detectors import CHANNELS, CLASSES, KINDS, RCNNS, batch, detector
from running import Calls, assert_alike, detect, left_alone, train
from torchvision.models.detection import rpn

import detops

pytestmark = [
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning"),
    pytest.mark.usefixtures("repeatable_convolutions"),
]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_the_same_detections(device, kind, dtype):
    model, (images, _) = detector(kind, device, dtype), batch(device, dtype)
    expected = detect(model, images)
    assert all(len(found["boxes"]) > 3 for found in expected)
    assert detops.accelerate(model) is model
    with Calls() as calls:
        actual = detect(model, images)
    assert_alike(actual, expected)
    assert [list(found) for found in actual] == [list(found) for found in expected]
    assert not left_alone(model)
    assert not any(name.startswith("torchvision") for name in calls.counts)
    assert calls.counts["waits"] == (3 if kind == "keypoint" else 2 if kind in RCNNS else 1)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("objects", [(5, 0, 2), (0, 0), (9,)])
def test_the_same_losses_from_the_same_seed(device, kind, objects):
    model, data = detector(kind, device), batch(device, objects=objects)
    expected = train(model, *data)
    with Calls() as calls:
        actual = train(detops.accelerate(model), *data)
    assert_alike(actual, expected)
    assert list(actual[0]) == list(expected[0])
    assert kind not in ("faster", "one level", "mask") or calls.counts["waits"] == 3
    assert kind in RCNNS or not any(objects) or (calls.counts["waits"], calls.counts["detops.focal_loss"]) == (0, 1)
    assert calls.counts["detops.match_boxes"] == len(objects) * (2 if kind in RCNNS else kind == "retinanet")


@pytest.mark.parametrize("loss", ["smooth_l1", "giou", "ciou", "diou"])
def test_retinanets_other_box_losses(device, loss):
    model, data = detector("retinanet", device), batch(device)
    model.head.regression_head._loss_type = loss
    expected = train(model, *data)
    assert_alike(train(detops.accelerate(model), *data), expected)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("mask", {"box_score_thresh": 1.0}),
        ("keypoint", {"box_score_thresh": 1.0}),
        ("mask", {"rpn_score_thresh": 1.1}),
        ("mask", {"rpn_score_thresh": 0.97, "box_detections_per_img": 10_000, "box_score_thresh": -1}),
        ("faster", {"rpn_pre_nms_top_n_test": 10_000, "rpn_post_nms_top_n_test": 10_000, "rpn_nms_thresh": 0.2}),
        ("faster", {"bbox_reg_weights": (3.0, 7.0, 2.0, 5.0), "fixed_size": (64, 96), "image_mean": [0.5]}),
        ("faster", {"box_detections_per_img": None, "rpn_post_nms_top_n_test": -1}),
        ("fcos", {"detections_per_img": None}),
        ("retinanet", {"score_thresh": 1.0}),
        ("retinanet", {"topk_candidates": 10_000, "score_thresh": 0.6}),
        ("fcos", {"center_sampling_radius": 3.0, "topk_candidates": 3}),
    ],
)
def test_other_settings(device, kind, options):
    model, (images, targets) = detector(kind, device, **options), batch(device)
    expected = detect(model, images), train(model, images, targets)
    detops.accelerate(model)
    assert_alike((detect(model, images), train(model, images, targets)), expected)


@pytest.mark.parametrize("kind", ["mask", "keypoint", "retinanet", "fcos"])
def test_autocast(device, kind):
    """Half precision is full of ties, so this compares the types, the losses and the best scores."""
    model, (images, targets) = detector(kind, device), batch(device)
    results = []
    for change in (detops.undo_accelerate, detops.accelerate):
        with torch.autocast(device, torch.float16), detops.patch_torchvision():
            found = detect(change(model), images)
            torch.manual_seed(0)
            results.append((found, model.train()(images, targets)))
    for actual, expected in zip(results[1][0], results[0][0], strict=True):
        assert {name: value.dtype for name, value in actual.items()} == {
            name: value.dtype for name, value in expected.items()
        }
        torch.testing.assert_close(actual["scores"][:3], expected["scores"][:3], rtol=0.01, atol=0)
    torch.testing.assert_close(results[1][1], results[0][1], rtol=0.02, atol=0)


@pytest.mark.parametrize("kind", ["retinanet", "fcos"])
@pytest.mark.parametrize("where", ["a class", "a region"])
def test_scores_that_are_nan_hide_no_others(kind, where):
    model, (images, _) = detector(kind), batch()

    def spoil(module, inputs, logits):
        logits[(..., 2) if where == "a class" else (slice(None), slice(None, None, 2))] = torch.nan

    model.head.classification_head.register_forward_hook(spoil)
    expected = detect(model, images)
    assert all(len(found["boxes"]) > 3 for found in expected)
    assert_alike(detect(detops.accelerate(model), images), expected)


@pytest.mark.parametrize("kind", ["mask", "retinanet", "fcos"])
def test_detections_have_the_same_gradients(device, kind):
    options = {} if kind == "mask" else {"topk_candidates": 300}  # more than the coarsest level has anchors
    model, (images, _) = detector(kind, device, torch.float64, **options).eval(), batch(device, torch.float64)

    def saliency():
        leaves = [image.clone().requires_grad_() for image in images]
        total = sum(value.sum() for found in model(leaves) for value in found.values() if value.is_floating_point())
        return torch.autograd.grad(total, leaves)

    expected = saliency()
    detops.accelerate(model)
    assert_alike(saliency(), expected)


@pytest.mark.parametrize("kind", ["retinanet", "fcos"])
def test_labels_that_are_no_class(kind):
    """A negative one counts from the end in RetinaNet, and is background in FCOS."""
    model, (images, targets) = detector(kind), batch()
    targets[0]["labels"][::2] = -2
    expected = train(model, images, targets)
    assert_alike(train(detops.accelerate(model), images, targets), expected)
    targets[0]["labels"][:] = CLASSES
    with pytest.raises(IndexError):
        model(images, targets)


@pytest.mark.parametrize("kind", ["faster", "retinanet", "fcos"])
def test_a_missing_label_is_not_taken_from_the_next_image(kind):
    images, targets = batch()
    targets[0]["labels"] = targets[0]["labels"][:3]
    with pytest.raises(IndexError):
        detops.accelerate(detector(kind)).train()(images, targets)


def test_a_missing_mask_is_refused():
    images, targets = batch()
    targets[2]["masks"] = targets[2]["masks"][:1]
    with pytest.raises(ValueError, match="image 2 has 2 boxes and 1 masks"):
        detops.accelerate(detector("mask")).train()(images, targets)


def test_training_after_inference_mode(device):
    model, (images, targets) = detector("mask", device), batch(device)
    expected = train(model, images, targets)
    with torch.inference_mode():
        detops.accelerate(model).eval()(images)
    assert_alike(train(model, images, targets), expected)


@pytest.mark.parametrize("kind", ["mask", "retinanet"])
def test_it_saves_loads_copies_and_undoes(kind):
    model, (images, _) = detector(kind), batch()
    expected, state, text = detect(model, images), model.state_dict(), repr(model)
    detops.accelerate(detops.accelerate(model))
    assert list(model.state_dict()) == list(state)
    assert model.state_dict()._metadata == state._metadata
    model.load_state_dict(state)

    file = io.BytesIO()
    torch.save(model, file)
    for twin in (copy.deepcopy(model), torch.load(io.BytesIO(file.getvalue()), weights_only=False)):
        assert not left_alone(twin)
        assert_alike(detect(twin, images), expected)

    assert repr(detops.undo_accelerate(model)) == text
    assert b"detops" not in pickle.dumps(model)
    assert set(left_alone(model).values()) == {"accelerate was not called on it"}


def test_distributed_data_parallel(device, tmp_path):
    model, data = detector("mask", device), batch(device)
    expected = train(model, *data)
    torch.distributed.init_process_group("gloo", f"file://{tmp_path}/group", rank=0, world_size=1)
    try:
        wrapped = detops.accelerate(torch.nn.parallel.DistributedDataParallel(model))
        for _ in range(2):
            losses, gradients, _ = train(wrapped, *data)
            assert_alike((losses, list(gradients.values())), (expected[0], list(expected[1].values())))
    finally:
        torch.distributed.destroy_process_group()
    assert not left_alone(model)


@pytest.mark.parametrize("depth", [0, 1, 2, 3])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_the_rpns_head_has_the_same_gradients_at_every_anchor(device, depth, layout):
    """All anchors are sampled here, and so those at each edge and corner of each level."""
    options = {"rpn_batch_size_per_image": 10**6, "rpn_bg_iou_thresh": 0.7, "min_size": 24, "max_size": 37}
    model = detector("faster", device, torch.float64, rpn_head=rpn.RPNHead(CHANNELS, 6, depth), **options)
    data = batch(device, torch.float64)
    expected = train(model.to(memory_format=layout), *data)
    torch.testing.assert_close(train(detops.accelerate(model), *data), expected, rtol=1e-6, atol=1e-7)
    assert not left_alone(model)


def test_the_rpns_head_runs_backward_only_at_the_samples():
    model = detops.accelerate(detector("faster"))
    losses = model.train()(*batch())
    with torch.profiler.profile(record_shapes=True) as profile:
        torch.autograd.grad(losses["loss_objectness"], model.rpn.head.conv[0][0].weight)
    sides = [event.input_shapes[1] for event in profile.events() if event.name == "aten::convolution_backward"]
    assert sides == [[48, CHANNELS, 1, 1], [48, CHANNELS, 3, 3]]


@pytest.mark.parametrize("kind", ["mask", "keypoint"])
def test_every_parameter_has_its_gradient_under_autocast(device, kind):
    """Autocast keeps its copies of the weights, so a first use without gradients would cut those off."""
    model, data = detops.accelerate(detector(kind, device)).train(), batch(device)
    with torch.autocast(device, torch.bfloat16):
        losses = model(*data)
    sum(losses.values()).backward()
    assert [name for name, value in model.named_parameters() if value.grad is None] == []


def test_the_same_losses_without_gradients(device):
    model, data, results = detector("mask", device).train(), batch(device), []
    for change in (detops.accelerate, detops.undo_accelerate):
        torch.manual_seed(0)
        with torch.no_grad():
            results.append(change(model)(*data))
    assert_alike(*results)


def test_the_heads_get_the_same_regions_in_the_same_order(device):
    model, data, seen = detector("mask", device), batch(device), []
    for pool in (model.roi_heads.box_roi_pool, model.roi_heads.mask_roi_pool):
        pool.register_forward_pre_hook(lambda pool, inputs: seen.append(inputs[1]))
    train(model, *data), train(detops.accelerate(model), *data)
    assert len(seen) == 4
    assert_alike(seen[2:], seen[:2])


@pytest.mark.parametrize(("name", "dtype"), [("labels", torch.int32), ("keypoints", torch.float64)])
def test_targets_of_a_type_that_torchvision_refuses(name, dtype):
    images, targets = batch()
    targets[0][name] = targets[0][name].to(dtype)
    with pytest.raises(TypeError, match=f"target {name} must"):
        detops.accelerate(detector("keypoint")).train()(images, targets)


def test_detections_can_be_changed_in_place():
    model, (images, _) = detops.accelerate(detector("retinanet")).eval(), batch()
    expected = detect(model, images)
    for found in model(images):
        for values in found.values():
            values.zero_()
    assert_alike(detect(model, images), expected)


def test_other_models_are_refused():
    with pytest.raises(TypeError, match="this Linear has none of their stages"):
        detops.accelerate(torch.nn.Linear(2, 2))


def test_a_recording_does_not_name_detops():
    model, (images, _) = detops.accelerate(detector("mask")).eval().requires_grad_(False), batch()
    traced = torch.jit.trace(lambda image: tuple(model([image])[0].values()), images[0], check_trace=False)
    assert "detops::" not in str(traced.inlined_graph)
    with pytest.raises(RuntimeError, match="undo_accelerate"):
        torch.jit.script(model)
