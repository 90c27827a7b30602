"""What it costs at run time to keep old results.

    python benchmarks/old_results.py PYTHON [TORCH]

PYTHON has torch. A ResNet-50 with a detector's loss is written as a project for that TORCH, by default 1.0,
and trained as it is and as mended. The cost is in Python, so it is the same for tensors of any size. It is measured on
tiny ones, in two processes that take turns, and set against a step at full size.
With a card, whole steps are timed too.
"""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from opforge.mend.run import mend
from opforge.project.age import Age
from opforge.tree.snapshot import take_snapshot

PROJECT = """
import sys, time, timeit
import torch
import torch.nn.functional as F
from torch import nn

class Block(nn.Module):
    def __init__(self, given, width, stride):
        super().__init__()
        wide = 4 * width
        sizes = [(given, width, 1, 1), (width, width, 3, stride), (width, wide, 1, 1), (given, wide, 1, stride)]
        layers = [nn.Sequential(nn.Conv2d(a, b, k, s, k // 2, bias=False), nn.BatchNorm2d(b)) for a, b, k, s in sizes]
        self.a, self.b, self.c = layers[:3]
        self.short = layers[3] if given != wide else nn.Sequential()

    def forward(self, x):
        out = self.c(F.relu(self.b(F.relu(self.a(x)))))
        out += self.short(x)
        return F.relu(out)

def focal(scores, truth):
    scores = torch.clamp(scores.sigmoid(), 1e-4, 1 - 1e-4)
    hits, misses = truth.eq(1).float(), truth.lt(1).float()
    loss = torch.log(scores) * (1 - scores) ** 2 * hits
    loss = loss + torch.log(1 - scores) * scores ** 2 * (1 - truth) ** 4 * misses
    return -loss.sum() / (hits.sum() + 1)

def training(width, side, batch=2, device="cpu"):
    layers, given = [nn.Conv2d(3, width, 7, 4, 3)], width
    for stage, count in enumerate((3, 4, 6, 3)):
        for index in range(count):
            layers.append(Block(given, width << stage, 2 if stage and not index else 1))
            given = 4 * width << stage
    model = nn.Sequential(*layers, nn.Conv2d(given, 8, 1)).to(device)
    optimizer = torch.optim.Adam(model.parameters(), foreach=True)  # as on a card
    images = torch.rand(batch, side, side, 3, device=device).permute(0, 3, 1, 2).contiguous()
    labels = torch.arange(batch, device=device) % 2

    def step():
        optimizer.zero_grad(set_to_none=False)
        out = model(images)
        loss = sum(focal(part, torch.zeros_like(part)) for part in out.chunk(4, 1))
        (loss + F.cross_entropy(out.view(batch, -1), labels)).backward()
        optimizer.step()

    return step

def when_the_card_is_done():
    torch.cuda.synchronize()
    return time.perf_counter()

torch.set_num_threads(1)
floats, integers = torch.ones(1), torch.ones(1).long()
work = {"floats": lambda: floats + floats, "integers": lambda: integers + integers, "tiny": training(1, 8)}
for line in sys.stdin:
    name, number = line.split()
    if name.isdigit() and not torch.cuda.is_available():
        print(0, flush=True)
        continue
    work[name] = work.get(name) or (training(64, 224, int(name), "cuda") if name.isdigit() else training(64, 224))
    timer = when_the_card_is_done if name.isdigit() else time.process_time
    print(timeit.timeit(work[name], number=int(number), timer=timer) / int(number), flush=True)
"""


def start(python: str, script: Path) -> "subprocess.Popen[str]":
    return subprocess.Popen([python, script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def seconds(process: "subprocess.Popen[str]", work: str, number: int) -> float:
    assert process.stdin and process.stdout
    print(work, number, file=process.stdin, flush=True)
    return float(process.stdout.readline())


def main(python: str, torch: str = "1.0") -> None:
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        for folder in (first, second):
            Path(folder, "train.py").write_text(PROJECT)
        for name, data in mend(take_snapshot(Path(second)), Age.exactly(torch=torch)).items():
            Path(second, name).parent.mkdir(exist_ok=True)
            Path(second, name).write_bytes(data)
        measure(python, Path(first, "train.py"), Path(second, "train.py"))


def measure(python: str, as_it_is: Path, as_mended: Path) -> None:
    with start(python, as_it_is) as plain, start(python, as_mended) as mended:

        def cost(work: str, number: int, turns: int = 200) -> float:
            return statistics.median(seconds(mended, work, number) - seconds(plain, work, number) for _ in range(turns))

        def report(what: str, work: str, more: float, number: int = 1) -> None:
            full = statistics.median(seconds(plain, work, number) for _ in range(3))
            print(f"{what}: {more * 1e3:.2f} ms more, which is {more / full:.2%} of {full * 1e3:.1f} ms")

        for kind in ("floats", "integers"):
            print(f"a + b on {kind}: {cost(kind, 500) * 1e6:.1f} us more")
        report("A training step", "full", cost("tiny", 1, 100))
        for batch in ("32", "128") if seconds(plain, "32", 1) else ():
            report(f"On the card, with {batch} images", batch, cost(batch, 5, 15), 5)


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(*sys.argv[1:])
