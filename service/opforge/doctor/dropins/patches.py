"""The libraries whose operators detops can take over when a program asks it to."""

import re
from collections.abc import Iterator, Sequence

from opforge.mend.source import Source

# Each call, and the imports that reach those operators. Much code uses mmcv only for its files and configs.
_PATCHES = {
    "detops.patch_detectron2()": r"detectron2",
    "detops.patch_mmcv()": r"mmcv\.ops|mmcv import ops|mmdet|mmdet3d|mmrotate",
}
_WORDS = "detectron2", "mmcv", "mmdet", "mmrotate"  # a file with none of these needs no search
_IMPORTS = {call: re.compile(rf"^[ \t]*(?:from|import) (?:{names})\b", re.M) for call, names in _PATCHES.items()}


def patches_for(python: Sequence[Source]) -> list[str]:
    """Those that the code does not call yet."""
    suspects = [source.text for source in python if any(word in source.text for word in _WORDS)]
    return [
        call
        for call, imports in _IMPORTS.items()
        if any(map(imports.search, suspects)) and not any(call.removeprefix("detops.") in text for text in suspects)
    ]


def describe_patches(calls: Sequence[str]) -> Iterator[str]:
    for call in calls:
        yield f"For faster NMS and RoIAlign, install detops and call {call} at your program's start."
