"""Kinds of failure that users have reported against similar operators. The larger ones are in `kernels/tests`."""

import pytest
import torch
from cases import FLOATS, assert_near, assert_same_bits, crop_boxes, expected_nms, gradient, noise, rois, scene

import detops


@pytest.mark.parametrize(
    ("boxes", "dtype", "scores", "threshold", "expected"),
    [
        pytest.param([[0, 0, 300, 300]] * 2, torch.float16, [0.9, 0.8], 0.5, [0], id="half-precision-overflow"),
        pytest.param([[0, 0, 1, 1]] * 3, torch.float32, [0.5] * 3, 0.2, [0], id="ties"),
        pytest.param([[1, 1, 2, 3], [0, 0, 2, 2]], torch.float32, [3, 2], 0.2, [0, 1], id="equal-to-the-threshold"),
        pytest.param([[0, 0, 1, 1], [2, 2, 3, 3]], torch.float32, [0.9, 0.8], 0.0, [0, 1], id="zero-threshold"),
        pytest.param([[0, 0, 1, 1], [3, 0, 1, 1]], torch.float32, [0.9, 0.8], 0.5, [0, 1], id="inverted"),
        pytest.param([[1, 1, 1, 2, 2, 2]] * 2, torch.int64, [0.9, 0.8], 0.5, [0], id="integers"),
    ],
)
def test_small_nms(nms_variant, boxes, dtype, scores, threshold, expected):
    boxes, scores = torch.tensor(boxes, dtype=dtype, device=nms_variant), torch.tensor(scores, device=nms_variant)
    assert detops.nms(boxes, scores, threshold).tolist() == expected


@pytest.mark.parametrize("spacing", [0, 2], ids=["identical", "disjoint"])
def test_many_boxes(device, spacing):
    index = torch.arange(400_000)
    corners = torch.stack([index % 640, index // 640], dim=1).float() * spacing
    keep = detops.nms(torch.cat([corners, corners + 1], dim=1).to(device), index.float().to(device), 0.5)
    assert_same_bits(keep, index.flip(0) if spacing else index[-1:])


def test_backward_repeats(device):
    features, boxes = noise(1, 1, 8, 8).to(device).requires_grad_(), rois(512, (1, 1, 8, 8)).to(device)
    out, grad = detops.roi_align(features, boxes, 3), noise(512, 1, 3, 3).to(device)
    first, *others = (gradient(out, features, grad) for _ in range(20))
    assert first.count_nonzero() == 64
    for other in others:
        assert_same_bits(other, first)


def test_backward_does_not_depend_on_the_thread_count():
    features, grad = noise(2, 40, 12, 12).requires_grad_(), noise(200, 40, 5, 5)
    out, before, results = detops.roi_align(features, rois(200, features.shape), 5), torch.get_num_threads(), []
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            results.append(gradient(out, features, grad))
    finally:
        torch.set_num_threads(before)
    assert_same_bits(*results)


@pytest.mark.parametrize("dtype", FLOATS)
def test_autocast_changes_nothing(device, dtype):
    features, boxes = noise(2, 4, 9, 9, dtype=dtype).to(device), rois(6, (2, 4, 9, 9)).to(device)
    detections = [part.to(device) for part in scene(50)]
    with torch.autocast(device, torch.float16):
        pooled, keep = detops.roi_align(features, boxes, 3), detops.nms(*detections, 0.5)
    assert pooled.dtype == dtype
    assert_near(pooled, detops.roi_align(features.cpu().to(torch.promote_types(dtype, torch.float32)), boxes.cpu(), 3))
    assert keep.tolist() == expected_nms(*detections, 0.5)


def test_nothing_detected(device):
    nothing = torch.empty(0, 5, device=device)
    for keep in (
        detops.nms(nothing[:, :4], nothing[:, 4], 0.5),
        detops.batched_nms(nothing[:, :4], *nothing.T[:2], 0.5),
    ):
        assert (keep.shape, keep.dtype, keep.device) == ((0,), torch.int64, nothing.device)
    features = noise(2, 3, 8, 8).to(device).requires_grad_()
    for out in (
        detops.roi_align(features, nothing, (4, 5)),
        detops.roi_align(features, [], (4, 5)),
        detops.crop_and_resize(features, nothing[:, :4], nothing[:, 0].int(), (4, 5)),
    ):
        assert out.shape == (0, 3, 4, 5)
        assert_same_bits(torch.autograd.grad(out.sum(), features)[0], torch.zeros(2, 3, 8, 8))


@pytest.mark.parametrize("shape", [(0, 8, 4, 4), (1, 0, 4, 4), (1, 8, 0, 4)])
def test_an_empty_map(device, shape):
    features = torch.empty(shape, device=device, requires_grad=True)
    out = detops.roi_align(features, torch.tensor([[0.0, 0, 0, 2, 2]], device=device), 2)
    assert_same_bits(out, torch.zeros(1, shape[1], 2, 2))
    assert torch.autograd.grad(out.sum(), features)[0].shape == shape


@pytest.mark.gpu
@pytest.mark.parametrize("device", [("cuda",)], indirect=True, ids=["cuda"])
class TestOnACard:
    @staticmethod
    def inputs(seed):
        return [*scene(3000, seed=seed), noise(2, 8, 20, 20, seed=seed), rois(30, (2, 8, 20, 20), seed=seed)]

    @staticmethod
    def fixed_shapes(boxes, scores, features, regions):
        pooled = detops.roi_align(features, regions, 4)
        crops = detops.crop_and_resize(features, regions[:, 1:] / 20, regions[:, 0].int(), 4)
        grad = torch.ops.detops.roi_align_backward(pooled, regions, features.shape, False, 1.0, -1, False)
        maps, options = [features, features[:, :, ::2, ::2]], ([1.0, 0.5], [6.0], 2, False)
        pyramid = torch.ops.detops.multiscale_roi_align(maps, regions, None, (4, 4), *options)
        sizes = [size for level in maps for size in level.shape]
        grads = torch.ops.detops.multiscale_roi_align_backward(pyramid, regions, None, sizes, [1, 0], *options)
        pasted = detops.paste_masks(pooled[:, :1], regions[:, 1:], 20)
        pulled = torch.ops.detops.paste_masks_backward(pasted, regions[:, 1:], (30, 1, 4, 4), 1)
        matches = detops.match_boxes(boxes[:40], boxes, 0.7, 0.3, allow_low_quality=True)
        found = detops.multiclass_nms(boxes[None], torch.stack([scores, 1 - scores], dim=1)[None], 0.5, 50)
        kept = detops.padded_nms(boxes[None], scores[None], 0.5, 200)
        turned = torch.column_stack([regions, scores[:30] * 90])
        rotated = detops.roi_align_rotated(features, turned, 4), detops.box_iou_rotated(turned[:, 1:], turned[:, 1:])
        back = torch.ops.detops.roi_align_rotated_backward(pooled, turned, features.shape, False, 1.0, 2, True, 1.0)
        return *kept, pooled, crops, grad, pyramid, *grads, pasted, pulled, matches, *found, *rotated, back

    def test_a_side_stream_on_the_last_card(self, device):
        """The inputs arrive late on that stream, so a kernel on any other would read zeros."""
        card = torch.device(device, torch.cuda.device_count() - 1)
        sources = [part.to(card) for part in self.inputs(0)]
        expected = *self.fixed_shapes(*sources), detops.nms(*sources[:2], 0.5)
        late, busy = [torch.zeros_like(part) for part in sources], torch.ones(2**24, device=card)
        torch.cuda.synchronize(card)
        with torch.cuda.stream(torch.cuda.Stream(card)), torch.cuda.device(0):
            for _ in range(100):
                busy.sin_()
            for target, source in zip(late, sources, strict=True):
                target.copy_(source)
            actual = *self.fixed_shapes(*late), detops.nms(*late[:2], 0.5)
        torch.cuda.synchronize(card)
        for result, wanted in zip(actual, expected, strict=True):
            assert result.device == card
            assert_same_bits(result, wanted)

    def test_a_cuda_graph(self, device):
        static, graph = [part.to(device) for part in self.inputs(0)], torch.cuda.CUDAGraph()
        self.fixed_shapes(*static)
        with torch.cuda.graph(graph):
            results = self.fixed_shapes(*static)
        for seed in (1, 2):
            for target, source in zip(static, self.inputs(seed), strict=True):
                target.copy_(source)
            graph.replay()
            for result, wanted in zip(results, self.fixed_shapes(*static), strict=True):
                assert_same_bits(result, wanted)

    def test_mixed_devices(self, device):
        image, (boxes, box_ind) = noise(1, 1, 4, 4), crop_boxes(2, 2, 1)
        with pytest.raises(RuntimeError, match=r"boxes is on cpu but image is on cuda:\d"):
            detops.crop_and_resize(image.to(device), boxes, box_ind, 2)
        with pytest.raises(RuntimeError, match=r"boxes is on cuda:\d but input is on cpu"):
            detops.roi_align(image, rois(2, image.shape).to(device), 2)
        with pytest.raises(RuntimeError, match=r"scores is on cpu but boxes is on cuda:\d"):
            detops.nms(boxes.to(device), box_ind, 0.5)
