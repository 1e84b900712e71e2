"""Whole commands, from start to exit, on the CPU.

    python benchmarks/pipeline.py tables     # CC-VFed's BCW tables, against the plain loop
    python benchmarks/pipeline.py scaling    # ten times the seeds, and ten times the rows

Times are core-seconds of every process, unless they say otherwise.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from fedsiege.pipeline.scaffold import lay_out

FEDSIEGE = [sys.executable, "-m", "fedsiege"]
SNAKEMAKE = [sys.executable, "-m", "snakemake", "all", "--cores=2", "--config", "suite=bcw"]
EPOCHS = 30


def measure(command, folder):
    """Core-seconds, clock seconds, and the peak GB of a trainer and of any other process."""
    began, before, peaks = time.perf_counter(), os.times(), {"training": 0, "other": 0}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with psutil.Popen(command, cwd=folder, **quiet) as process:
        while process.poll() is None:
            for member in (process, *process.children(recursive=True)):
                role, peak = high_water_mark(member)
                peaks[role] = max(peaks[role], peak)
            time.sleep(0.05)
    if process.returncode:
        sys.exit(f"{command} failed")
    after = os.times()
    return sum(after[2:4]) - sum(before[2:4]), time.perf_counter() - began, peaks


def high_water_mark(process):
    try:
        status = Path(f"/proc/{process.pid}/status").read_text()
        trains = "libtorch" in Path(f"/proc/{process.pid}/maps").read_text()
        return "training" if trains else "other", int(status.split("VmHWM:")[1].split()[0]) / 1e6
    except (OSError, IndexError):
        return "other", 0


def tables(folder):
    from vertical import plain

    lay_out(folder)
    ours, clock, _ = measure(SNAKEMAKE, folder)
    runs = pd.concat(map(pd.read_csv, folder.glob("results/bcw_*/results.csv")))
    counts = {"none": (runs.defense == "none").sum(), "cc_vfed": (runs.defense != "none").sum()}
    loop = sum(n * EPOCHS * plain("bcw", defense) / 1000 for defense, n in counts.items())
    print(f"{len(runs):,} runs with tables and MLflow: {ours:.0f} ({clock:.0f} s on the clock)")
    print(f"The plain loop, scaled up from its two-party runs: {loop:.0f}, or {loop / ours:.1f}x")
    for name, command in (
        ("Snakemake with nothing to do", SNAKEMAKE),
        ("--help", [*FEDSIEGE, "--help"]),
    ):
        clock = statistics.median(measure(command, folder)[1] for _ in range(5))
        print(f"{name}: {clock:.2f} s on the clock")


def random_tables(folder, rows):
    """Four parties with six columns each, like the credit data."""
    random = np.random.default_rng(0)
    values = random.normal(size=(4, rows, 6)).round(3)
    label = values[:, :, 0].sum(axis=0) + random.normal(size=rows) > 0
    for party, own in enumerate(values):
        table = pd.DataFrame(own).add_prefix("x").assign(**{} if party else {"label": label})
        table.to_csv(folder / f"{rows}-{party}.csv", index_label="id")
    files = [f"{rows}-{party}.csv" for party in range(4)]
    return {"name": "tables", "files": files, "id": "id", "label": "label"}


def scaling(folder):
    grid = {"attacks": ["none", "sign_flip"], "defenses": ["none", "cc_vfed", "audit"]}
    idle = [sys.executable, "-c", "import fedsiege.worker.train_vertical, time; time.sleep(1)"]
    print(f"A worker holds {measure(idle, folder)[2]['training']:.2f} GB before it has any work.")
    print(f"{'':14}{'time':>6}{'ratio':>7}  peak GB: training worker, other process")
    for unit, least, settings in (
        ("seeds", 20, lambda count: {"dataset": "bcw", "seeds": count}),
        # Six seeds all but fill a stack of 32, so that padding does not flatter the ratio.
        ("rows", 30_000, lambda count: {"dataset": random_tables(folder, count), "seeds": 6}),
    ):
        times = []
        for count in (least, 10 * least):
            (folder / "study.yaml").write_text(json.dumps(grid | settings(count)))
            run = ["run", "study.yaml", "--out", f"{unit}-{count}", "--no-track", "--jobs=2"]
            seconds, _, peaks = measure([*FEDSIEGE, *run], folder)
            times.append(seconds)
            print(
                f"{count:>7,} {unit:6}{seconds:6.0f}{seconds / times[0]:6.1f}x"
                f"  {peaks['training']:.2f}, {peaks['other']:.2f}",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["tables", "scaling"])
    for name in ("MLFLOW_TRACKING_URI", "FEDSIEGE_STORE"):
        os.environ.pop(name, None)
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    with tempfile.TemporaryDirectory() as folder:
        globals()[parser.parse_args().what](Path(folder))
