"""A forked child can use the operators after its parent has used torch's threads, which the child does not get."""

import subprocess
import sys

import pytest

# The inputs are made beforehand, and compared by NumPy: in the child, torch's own operators would hang.
PROGRAM = """
import os, signal, sys
import numpy as np, torch

torch.set_num_threads(2)
torch.manual_seed(0)
lows = torch.rand(4, 3000, 2) * 500
boxes, scores = torch.cat([lows, lows + 30], 2), torch.rand(4, 3000)
features, rois = torch.rand(1, 32, 64, 64), torch.tensor([[0, 1, 1, 25, 25.0]]).repeat(40, 1)
grad = torch.rand(7, 7, 32, 40).permute(3, 2, 1, 0)
torch.ones(1 << 20).sum()

def work():
    import detops
    backward = lambda grad, rois: torch.ops.detops.roi_align_backward(grad, rois, features.shape, False, 1.0, 2, False)
    results = [
        detops.nms(boxes[0], scores[0], 0.5),
        *detops.padded_nms(boxes, scores, 0.5, 100),
        *detops.padded_nms(boxes[:, :0], scores[:, :0], 0.5, 1 << 16),
        detops.roi_align(features, rois, 7),
        backward(grad, rois),
        backward(grad[:0], rois[:0]),
        detops.multiscale_roi_align([features, features[:, :, ::2, ::2]], rois, 7, [1, 0.5]),
        detops.paste_masks(features[0, :, None], boxes[0, :32], 300, threshold=-1),
        detops.match_boxes(boxes[0, :50], boxes[1], 0.5, 0.1, allow_low_quality=True),
        *detops.multiclass_nms(boxes, scores[..., None], 0.5, 100),
        *detops.soft_nms(boxes[0], scores[0]),
        detops.box_iou_rotated(*torch.cat([boxes[:2, :600], scores[:2, :600, None]], 2)),
        detops.roi_align_rotated(features, rois[:, [0, 3, 4, 3, 4, 4]], 7),
    ]
    if sys.argv[1] == "patched":
        import torchvision
        with detops.patch_torchvision():
            results += [torchvision.ops.nms(boxes[0], scores[0], 0.5), torchvision.ops.roi_align(features, rois, 7)]
    return [result.numpy() for result in results]

if sys.argv[1] == "patched":
    work()
if (child := os.fork()) == 0:
    signal.alarm(60)
    np.savez("child.npz", *work())
    os._exit(0)
assert os.waitpid(child, 0)[1] == 0, "the child hung or failed"
for theirs, ours in zip(np.load("child.npz").values(), work(), strict=True):
    np.testing.assert_array_equal(theirs, ours)
"""


@pytest.mark.parametrize("history", ["patched", "imported after the fork"])
def test_a_forked_child_gets_the_same_results(history, tmp_path):
    done = subprocess.run([sys.executable, "-c", PROGRAM, history], capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
