"""Turn the JSON that run.py writes into the Markdown tables and the plot of docs/performance.md."""

import argparse
import json
import statistics
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
from workloads import SCENES

Results = list[dict[str, Any]]

# Microseconds that other kernels, rebuilt for sm_90, took on an H100 80GB HBM3 for the rows of each group: the Medical
# Detection Toolkit's, and those of NVIDIA's Mask R-CNN for MLPerf Training 3.1. run.py cannot time them.
RECORDED_ON_H100 = {
    "nms_gpu": ("toolkit", [507, 1345, 217_884, 132]),
    "crop forward": ("toolkit", [351, 83, 111, 219]),
    "crop backward": ("toolkit", [628, 159, 253, 601]),
    "pyramid forward": ("MLPerf", [148, 1139, 709, 96, 555, 410]),
    "pyramid backward": ("MLPerf", [519, 3926, 2467, 505, 3830, 2415]),
}


def table(group: str, rows: Results, on_h100: bool) -> str:
    timed = rows[0]["rival"], [row["peer"] for row in rows]
    rival, peers = RECORDED_ON_H100.get(group, timed) if on_h100 else timed
    ratios = [peer and peer / row["time"] for row, peer in zip(rows, peers, strict=True)]
    columns: dict[str, tuple[list[float | None], str]] = {
        "detops, µs": ([row["time"] for row in rows], "{:,.0f}"),
        f"{rival}, µs": (list(peers), "{:,.0f}"),
        "Ratio": (ratios, "{:,.1f}"),
        "Times the floor": ([row["time"] / row["floor"] if on_h100 else None for row in rows], "{:,.1f}"),
        "Peak MB": ([row["peak_mb"] for row in rows], "{:,.1f}"),
    }
    shown = {name: column for name, column in columns.items() if any(column[0])}
    lines = [[group, *shown], ["---", *["--:"] * len(shown)]]
    for index, row in enumerate(rows):
        lines.append(
            [row["name"], *(form.format(v[index]) if v[index] is not None else "" for v, form in shown.values())]
        )
    if all(ratios) and not group.endswith(("hard", "steps")):
        mean = f"{statistics.geometric_mean(ratios):.1f}"
        lines.append(["geometric mean", *(mean if name == "Ratio" else "" for name in shown)])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def plot(results: Results, device: str, path: Path) -> None:
    figure, (nms, pooling) = plt.subplots(1, 2, figsize=(12, 4.5), layout="constrained")
    for color, scene in enumerate(SCENES):
        rows = [row for row in results if row["group"] in ("nms", "nms, a million") and row["name"].startswith(scene)]
        counts = [int(row["name"].split()[1].replace(",", "")) for row in rows]
        nms.loglog(counts, [row["time"] for row in rows], f"C{color}o-", label=f"detops, {scene}")
        nms.loglog(counts, [row["peer"] for row in rows], f"C{color}x--", label=f"torchvision, {scene}")
    nms.set(title="nms", xlabel="boxes", ylabel="microseconds")
    nms.legend(fontsize=8)

    rows = [row for row in results if row["group"] in ("roi_align through autograd", "pyramid forward")]
    names = [f"{row['group'].removeprefix('roi_align ')}: {row['name']}" for row in rows]
    pooling.bar_label(pooling.barh(names, [row["peer"] / row["time"] for row in rows]), fmt="%.1f", padding=2)
    pooling.axvline(1, color="black", linewidth=0.8)
    pooling.invert_yaxis()
    pooling.margins(x=0.1)
    pooling.set(title="roi_align", xlabel="times as fast as torchvision")
    figure.suptitle(device)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("json", type=Path)
    parser.add_argument("--plot", type=Path, metavar="FILE")
    options = parser.parse_args()
    report = json.loads(options.json.read_text())
    results, device = report["results"], report["setting"]["device"]
    for group in dict.fromkeys(row["group"] for row in results):
        print(table(group, [row for row in results if row["group"] == group], "H100" in device), end="\n\n")
    if options.plot:
        plot(results, device, options.plot)


if __name__ == "__main__":
    main()
