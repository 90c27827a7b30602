"""Gives a container one card."""

import re
import shutil
import subprocess
from pathlib import Path
from typing import Any

from docker.types import DeviceRequest, Mount

from opforge.machine import Card

DEVICES = Path("/dev")
_DRIVER_FOLDER = "/run/opforge-driver"
_DRIVER_LIBRARY = re.compile(
    r"^\s*(lib(?:cuda|nvidia-(?:ml|ptxjitcompiler|nvvm\d*|gpucomp))\.so\.\S+) \(.*x86-64.*\) => (.+)$", re.MULTILINE
)


def attach(card: Card, options: dict[str, Any], *, toolkit: bool) -> str:
    """Add the card to a container's `options`, and return a line that says how."""
    if card.vendor == "nvidia" and (toolkit or shutil.which("nvidia-container-runtime-hook")):
        options["device_requests"] = [DeviceRequest(device_ids=[card.address], capabilities=[["gpu"]])]
        return f"Attaching {card.name} through the NVIDIA container toolkit"
    if card.vendor == "nvidia":
        nodes = sorted(node for node in DEVICES.glob("nvidia*") if not node.is_dir())
        libraries = _driver_libraries().items()
        options["mounts"] += [Mount(f"{_DRIVER_FOLDER}/{name}", path, "bind", True) for name, path in libraries]
        options["environment"]["LD_LIBRARY_PATH"] = _DRIVER_FOLDER
    else:
        nodes = [DEVICES / "kfd", DEVICES / "dri" / Path(card.address).name]
    options["devices"] = [f"{node}:{node}:rw" for node in nodes]
    # By number: the image's `render` and `video` groups need not be the host's.
    options["group_add"] = sorted({str(node.stat().st_gid) for node in nodes if node.exists()} - {"0"})
    return f"Attaching {card.name} by its device nodes"


def _driver_libraries() -> dict[str, str]:
    cache = subprocess.run([shutil.which("ldconfig") or "/sbin/ldconfig", "-p"], capture_output=True, text=True).stdout
    return {name: str(Path(path).resolve()) for name, path in reversed(_DRIVER_LIBRARY.findall(cache))}
