"""An example of a port under way."""

from pathlib import Path

import torch

for _library in sorted(Path(__file__).parent.glob("*.so")):
    if "_gpu." not in _library.name or torch.version.cuda:
        torch.ops.load_library(_library)  # type: ignore[no-untyped-call]

area = torch.ops.boxops.area
flip = torch.ops.boxops.flip
