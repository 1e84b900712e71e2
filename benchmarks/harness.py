"""Times two sides of a comparison, each in a process of its own.

The plain loop so gets PyTorch's defaults, and ours gets a worker's set-up. On a CPU both have one
thread, and the time is CPU time.
"""

import multiprocessing
import statistics
import sys
import time
from pathlib import Path

import torch

from fedsiege.worker import devices

# The plain loops are the reference implementations that the tests use.
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def clock():
    if DEVICE == "cpu":
        return time.process_time()
    torch.cuda.synchronize()
    return time.perf_counter()


def heading(unit, repeats):
    print(f"{devices.describe(torch.device(DEVICE))}, torch {torch.__version__}")
    print(f"{unit}, median of {repeats}")
    print(f"{'':12}{'plain':>10}{'ours':>10}{'ratio':>8}  range of ratios")


def compare(title, plain, ours, repeats):
    """`plain` and `ours` take no arguments and return a time. They run in turns."""

    def alone(side):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            return pool.apply(side)

    pairs = [(alone(plain), alone(ours)) for _ in range(repeats)]
    slow, fast = (statistics.median(side) for side in zip(*pairs, strict=True))
    ratios = sorted(a / b for a, b in pairs)
    print(
        f"{title:12}{slow:10.2f}{fast:10.2f}{statistics.median(ratios):7.2f}x"
        f"  {ratios[0]:.2f} to {ratios[-1]:.2f}",
        flush=True,
    )
