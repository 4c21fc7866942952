#!/usr/bin/env python3
"""Time polyop and a peer in turns on the same workloads, and print the peer's time over polyop's."""

from __future__ import annotations

import argparse
import re
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from sweep import sweep
from wire import Evaluator, Json
from workloads import Workload, traffic, workloads

SIDE = {"cpu": 2048, "cuda": 8192, "vulkan": 8192}


def medians(evaluators: list[Evaluator], request: Json, rounds: int) -> list[float | str]:
    """Each evaluator's median seconds per call, or why it gave none."""
    replies: list[list[Json]] = [[] for _ in evaluators]
    for _ in range(rounds):
        for evaluator, got in zip(evaluators, replies):
            time.sleep(0.03)  # lets the other side's worker threads stop spinning
            got.append(evaluator.ask(request))
    return [
        next((str(r) for r in got if not r.get("seconds")), None) or statistics.median(r["seconds"] for r in got)
        for got in replies
    ]


def race(
    ours: Evaluator, peer: Evaluator, entries: Iterable[Workload], rounds: int, moved: dict[str, int]
) -> dict[str, list[float]]:
    """The speed-ups by group. A workload that polyop fails counts as 0. `moved` has the bytes of some."""
    speedups = defaultdict(list)
    print(f"{'workload':32}{'polyop us':>12}{'peer us':>12}{'speed-up':>10}")
    for group, name, request in entries:
        mine, theirs = medians([ours, peer], request, rounds)
        label = f"{group}/{name}"
        if isinstance(mine, str):
            speedups[group].append(0.0)
            print(f"{label:32}polyop: {mine[:100]}")
        elif isinstance(theirs, str):
            print(f"{label:32}peer: {theirs[:100]}")
        else:
            speedups[group].append(theirs / mine)
            print(f"{label:31} {mine * 1e6:12.3f}{theirs * 1e6:12.3f}{theirs / mine:10.2f}", flush=True)
            if label in moved:
                print(f"  polyop moves {moved[label] / mine / 1e9:.0f} GB/s")
    return speedups


def geomean(ratios: list[float]) -> float:
    return statistics.geometric_mean(ratios) if ratios and min(ratios) > 0 else 0.0


def torch_peer(device: str, compiled: bool = False) -> Evaluator:
    script = Path(__file__).with_name("torch_eval.py")
    # PyTorch at its best: glibc keeps freed blocks, so its results cost no page faults.
    tuned = "env MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=8000000000"
    device = device.replace("vulkan", "cuda")  # the same GPU
    return Evaluator(f"{tuned} {sys.executable} {script} --device {device}" + " --compile" * compiled)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", help="starts the evaluator, e.g. 'target/release/polyop eval'")
    parser.add_argument("--device", default="cpu", choices=SIDE)
    parser.add_argument("--only", default="", help="a regular expression over group/name")
    parser.add_argument("--side", type=int, help="operands hold about SIDE x SIDE elements")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--compile", action="store_true", help="race torch.compile in place of eager PyTorch")
    parser.add_argument("--peer", metavar="COMMAND", help="race this evaluator in place of PyTorch")
    parser.add_argument("--sweep", type=int, metavar="SEED", help="race 120 random calls in place of the workloads")
    flags = parser.parse_args()
    side = flags.side or SIDE[flags.device]
    offered = workloads(side) if flags.sweep is None else sweep(side, flags.sweep)
    entries = [w for w in offered if re.search(flags.only, f"{w[0]}/{w[1]}")]
    if not entries:
        parser.error(f"no workload matches {flags.only!r}; they are named like 'reduce/mean inner'")
    ours = Evaluator(f"{flags.command} --device {flags.device}")
    peer = Evaluator(flags.peer) if flags.peer else torch_peer(flags.device, flags.compile)
    speedups = race(ours, peer, entries, flags.rounds, traffic(side))
    for group, ratios in speedups.items():
        print(f"{group:8} geomean {geomean(ratios):.2f}  worst {min(ratios, default=0):.2f}  of {len(ratios)}")
    return 0 if speedups and all(map(geomean, speedups.values())) else 1


if __name__ == "__main__":
    sys.exit(main())
