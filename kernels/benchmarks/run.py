"""Time the installed detops beside torchvision, and beside detectron2 and mmcv if they are installed.

Each result is checked before it is timed. A time is the median wall time of one call from Python and a device
synchronise. The floor is the cost of one empty launch, plus the bytes that must move over the bandwidth of a
plain copy.
"""

import argparse
import json
import platform
import re
import statistics
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
import torchvision
from detector_rows import detector_rows
from rotated_rows import rotated_rows
from rows import operator_rows
from work import Row

import detops

HARD_ALLOWANCE = 10  # microseconds by which a hard input may be slower than in the rival


@dataclass(frozen=True)
class Result:
    """Times are in microseconds."""

    group: str
    name: str
    time: float
    rival: str
    peer: float | None
    target: float | None
    floor: float
    peak_mb: float | None
    kernels: dict[str, float]


class Meter:
    def __init__(self, device: str, seconds: float) -> None:
        self.device, self.seconds = device, seconds
        self.synchronize: Callable[[], None] = torch.cuda.synchronize if device == "cuda" else lambda: None
        source, word = torch.ones(2**26, device=device), torch.ones(1, device=device)
        target = source.clone()
        self.launch = self.time(word.zero_)
        self.bytes_per_microsecond = 2 * source.nbytes / (self.time(lambda: target.copy_(source)) - self.launch)

    def time(self, call: Callable[[], object]) -> float:
        times: list[float] = []
        while len(times) < 3 or (sum(times) < self.seconds and len(times) < 500):
            start = time.perf_counter()
            call()
            self.synchronize()
            times.append(time.perf_counter() - start)
        return statistics.median(times) * 1e6

    def peak_mb(self, call: Callable[[], object]) -> float | None:
        """Return the most memory that the call holds beyond its inputs. torch counts that only on a GPU."""
        if self.device != "cuda":
            return None
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        call()
        return (torch.cuda.max_memory_allocated() - before) / 1e6

    def kernels(self, call: Callable[[], object], calls: int = 5) -> dict[str, float]:
        """Return each kernel's time in one call."""
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            for _ in range(calls):
                call()
                self.synchronize()
        names = {event: re.search(r"(\w+)[<(][^ ]", event.key) for event in profile.key_averages()}
        return {name[1]: round(event.device_time_total / calls, 1) for event, name in names.items() if name}

    def measure(self, row: Row, profile: bool) -> Result:
        work = row.make(self.device)
        result = work.ours()
        work.check(result)
        written = sum(part.nbytes for part in (result if isinstance(result, list | tuple) else [result]))
        floor = self.launch + (work.moved_bytes + written) / self.bytes_per_microsecond
        del result
        ours, peer = self.time(work.ours), work.peer and self.time(work.peer)
        target = row.target + sum(map(self.time, work.parts)) if row.target and self.device == "cuda" else None
        if peer and row.group.endswith("hard"):
            target = peer + HARD_ALLOWANCE
        kernels = self.kernels(work.ours) if profile else {}
        return Result(row.group, row.name, ours, row.rival, peer, target, floor, self.peak_mb(work.ours), kernels)


def processor() -> str:
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{found[1] if found else platform.machine()}, {torch.get_num_threads()} threads"


def show(result: Result) -> None:
    def cell(value: float | None, digits: int = 0) -> str:
        return f"{'-' if value is None else format(value, f',.{digits}f'):>12}"

    ratio = result.peer and result.peer / result.time
    cells = (
        cell(result.time),
        cell(result.peer),
        cell(ratio, 1),
        cell(result.target),
        cell(result.time / result.floor, 1),
    )
    missed = "  MISSED" if result.target and result.time > result.target else ""
    print(f"  {result.name:44}{''.join(cells)}{cell(result.peak_mb, 1)}{missed}", flush=True)
    if result.kernels:
        print("      " + ", ".join(f"{name} {time:g}" for name, time in result.kernels.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--only", default="", metavar="REGEX", help="run the rows whose group and name match")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=0.1, help="spend about this long on each time")
    parser.add_argument("--profile", action="store_true", help="show each GPU kernel; adds about 5 us to the times")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the results here too")
    options = parser.parse_args()

    meter = Meter(options.device, options.seconds)
    setting = {
        "device": torch.cuda.get_device_name() if options.device == "cuda" else processor(),
        "torch": torch.__version__,
        "torchvision": torchvision.__version__,
        "detops target": detops.build_info()["target"],
        "launch us": round(meter.launch, 1),
        "copy GB/s": round(meter.bytes_per_microsecond / 1e3),
    }
    print(", ".join(f"{key}: {value}" for key, value in setting.items()))
    rows = [*detector_rows(options.seed), *operator_rows(options.seed), *rotated_rows(options.seed)]
    rows = [row for row in rows if row.on_cpu or options.device == "cuda"]
    rows = [row for row in rows if re.search(options.only, f"{row.group} {row.name}")]
    results: list[Result] = []
    for group, rival in {row.group: row.rival for row in rows}.items():
        headings = "detops us", rival, "ratio", "target", "x floor", "peak MB"
        print(f"{group:46}{''.join(f'{heading:>12}' for heading in headings)}")
        ratios = []
        for row in (row for row in rows if row.group == group):
            results.append(result := meter.measure(row, options.profile))
            show(result)
            ratios += [result.peer / result.time] if result.peer else []
        if ratios:
            print(f"  {'geometric mean':68}{statistics.geometric_mean(ratios):12,.1f}")
    if options.json:
        options.json.write_text(json.dumps({"setting": setting, "results": list(map(asdict, results))}, indent=1))


if __name__ == "__main__":
    main()
