"""The libraries whose operators detops can take over when a program asks it to."""

import re
from collections.abc import Iterator, Sequence

from opforge.mend.source import Source

_WORDS = "detectron2", "mmcv", "mmdet", "mmrotate"  # a file with none of these needs no search


def patches_for(python: Sequence[Source]) -> list[str]:
    """Those that the code does not call yet."""
    suspects = [source.text for source in python if any(word in source.text for word in _WORDS)]

    def imports(names: str) -> bool:
        return any(re.search(rf"(?m)^[ \t]*(?:from|import) (?:{names})\b", text) for text in suspects)

    # Much code uses mmcv only for its files and configs. So did mmdet, while it had operators of its own.
    through_mmdet = imports("mmdet|mmdet3d|mmrotate") and not imports(r"mmdet\.ops")
    applies = {
        "patch_detectron2()": imports("detectron2"),
        "patch_mmcv()": imports(r"mmcv\.ops|mmcv import ops") or through_mmdet,
    }
    return [f"detops.{call}" for call in applies if applies[call] and not any(call in text for text in suspects)]


def describe_patches(calls: Sequence[str]) -> Iterator[str]:
    for call in calls:
        yield f"For faster NMS and RoIAlign, install detops and call {call} at your program's start."
