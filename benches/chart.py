#!/usr/bin/env python3
"""Draw docs/performance.svg from saved output of race.py: a dot for each workload, a bar for each group's mean."""

from __future__ import annotations

import argparse
import re
import statistics
from collections import defaultdict
from pathlib import Path

import matplotlib.pyplot as plt

WORKLOAD = re.compile(r"^(\w+)/.* ([\d.]+)$", re.MULTILINE)


def speedups(log: Path) -> dict[str, list[float]]:
    groups = defaultdict(list)
    for group, ratio in WORKLOAD.findall(log.read_text()):
        groups[group].append(float(ratio))
    return groups


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="+", type=Path, help="each file's stem is its title")
    parser.add_argument("--output", type=Path, default=Path("docs/performance.svg"))
    flags = parser.parse_args()
    plt.rcParams["svg.fonttype"] = "none"
    figure, panels = plt.subplots(1, len(flags.logs), figsize=(4 * len(flags.logs), 3.2), sharey=True, squeeze=False)
    for panel, log in zip(panels[0], flags.logs):
        groups = speedups(log)
        for row, ratios in enumerate(groups.values()):
            colours = ["tab:blue" if ratio >= 1 else "tab:red" for ratio in ratios]
            panel.scatter(ratios, [row] * len(ratios), s=14, c=colours, alpha=0.6)
            panel.vlines(statistics.geometric_mean(ratios), row - 0.3, row + 0.3, color="black")
        panel.axvline(1, color="grey", linewidth=0.8)
        panel.set(xscale="log", title=log.stem, xlabel="PyTorch's time over polyop's", ylim=(len(groups) - 0.5, -0.5))
        panel.set_yticks(range(len(groups)), list(groups))
        panel.xaxis.set_major_formatter("{x:g}")
    figure.tight_layout()
    figure.savefig(flags.output)


if __name__ == "__main__":
    main()
