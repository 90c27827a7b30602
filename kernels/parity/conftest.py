"""The parity suite holds an installed wheel to the legacy operators' recorded results and to a plain reference.

It needs torch, NumPy and pytest only, and never skips. `pytest -m "not gpu"` runs the half that needs no card.
"""

from devices import (
    align_variant,
    crop_variant,
    device,
    nms_variant,
    pytest_configure,
    rotated_align_variant,
    rotated_nms_variant,
)

__all__ = [
    "align_variant",
    "crop_variant",
    "device",
    "nms_variant",
    "pytest_configure",
    "rotated_align_variant",
    "rotated_nms_variant",
]
