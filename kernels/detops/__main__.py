"""``python -m detops``: print how the wheel was built and check it against this machine."""

import sys

import torch

import detops
from detops._machine import BuildInfo, Card, route, torch_problem, wheel_problem


def smoke_problem(device: str) -> str | None:
    """Run some operators once, on an input whose answer is plain."""
    try:
        boxes = torch.tensor([[0.0, 0, 2, 2], [0, 0, 2, 2], [4, 4, 6, 6]], device=device)
        keep = detops.nms(boxes, torch.tensor([0.5, 0.9, 0.1], device=device), 0.5)
        image = torch.ones(1, 1, 8, 8, device=device, requires_grad=True)
        pooled = detops.roi_align(image, [boxes], 2).sum()
        cropped = detops.crop_and_resize(image, boxes / 8, torch.zeros(3, dtype=torch.int32, device=device), 2).sum()
        (grad,) = torch.autograd.grad(pooled + cropped, image)
        results = keep.tolist(), pooled.item(), cropped.item(), grad.sum().item()
    except RuntimeError as error:
        return f"a trial run failed: {error}"
    return None if results == ([1, 2], 12, 12, 24) else f"a trial run gave wrong results: {results}"


def check_card(info: BuildInfo, index: int) -> tuple[str, list[str]]:
    """Return what to say if all is well, and the problems."""
    card = Card.at(index)
    found = [wheel_problem(info, card), torch_problem(torch.__version__, torch.cuda.get_arch_list(), card)]
    problems = list(filter(None, found)) or list(filter(None, [smoke_problem(f"cuda:{index}")]))
    native = route(card, info["architectures"], info["ptx"]) == "native"
    return f"{card}, {'native code' if native else 'through PTX, which the driver compiles at first use'}", problems


def no_card_problem(info: BuildInfo, torch_backend: str) -> str | None:
    if info["backend"] == "cpu":
        return None
    if torch_backend != info["backend"]:
        return (
            f"this is a {info['backend']} wheel, but torch is a {torch_backend} build, so only the CPU operators run. "
            f"Install a {info['backend']} build of torch"
        )
    return "torch sees no card, so the GPU code was not checked. Run this on the GPU node, and check the driver"


def main() -> int:
    info = detops.build_info()
    for key, value in info.items():
        shown = ", ".join(value) if isinstance(value, list) else value
        print(f"{key:20}{shown or '-'}{' or newer' if key in ('torch', 'python') else ''}")
    print(f"{'running on':20}torch {torch.__version__}, Python {sys.version.split()[0]}\n")

    checks = {"cpu": ("", list(filter(None, [smoke_problem("cpu")])))}
    checks |= {f"cuda:{index}": check_card(info, index) for index in range(torch.cuda.device_count())}
    if any(not problems for device, (_, problems) in checks.items() if device != "cpu"):
        for index in range(torch.cuda.device_count()):  # such as a processor's own GPU, beside the real card
            if torch_problem(torch.__version__, torch.cuda.get_arch_list(), card := Card.at(index)):
                checks[f"cuda:{index}"] = f"passed over, as torch itself has no code for {card}", []
    backend = "rocm" if torch.version.hip else "cuda" if torch.version.cuda else "cpu"
    if len(checks) == 1 and (problem := no_card_problem(info, backend)):
        checks["gpu"] = "", [problem]
    for device, (remark, problems) in checks.items():
        for line in [f"PROBLEM  {problem}" for problem in problems] or [f"ok       {remark}"]:
            print(f"{device:8}{line}".rstrip())
    return int(any(problems for _, problems in checks.values()))


if __name__ == "__main__":
    sys.exit(main())
