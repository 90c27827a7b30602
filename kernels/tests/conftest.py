"""Tests of an installed wheel that need what the parity suite may not: Hypothesis, torchvision, g++, much memory."""

import sys
from pathlib import Path

import hypothesis

sys.path.append(str(Path(__file__).parents[1] / "parity"))

from devices import device, nms_variant, pytest_configure

__all__ = ["device", "nms_variant", "pytest_configure"]

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=150,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")
