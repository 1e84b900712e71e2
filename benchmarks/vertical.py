"""Our trainer against a plain PyTorch loop, on the device that is present.

    python benchmarks/vertical.py bcw
    python benchmarks/vertical.py cifar10

Both sides train the same networks under the same attacks, and score the test rows after each
epoch. Each side runs in its own process, so the plain loop gets PyTorch's defaults and ours gets
a worker's set-up. On a CPU both have one thread, and the time is CPU time.
"""

import argparse
import multiprocessing
import statistics
import sys
import time
from pathlib import Path

import torch
from torch.utils.data import DataLoader, TensorDataset

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from builders import PAPER_ATTACKS, cells, data_for
from reference import PlainRun, tamper

from fedsiege.study.compute import Compute
from fedsiege.vertical.tables import SplitData
from fedsiege.vertical.trainer import Run
from fedsiege.worker import devices
from fedsiege.worker.vertical import make_trainer

DEFENSES = {
    "bcw": ["none", "cc_vfed"],
    "cifar10": ["none", {"name": "cc_vfed", "threshold": None, "history": False}],
}
IMAGE_ROWS = {"cpu": 640, "cuda": 6400}
"""Time per image does not depend on the pixels, so a few random images stand in for CIFAR-10."""


def problem(dataset, defense, device, precision="float32", resident=True):
    home = device if resident else "cpu"
    training = {"clean_epochs": 0, "precision": precision}
    if dataset == "bcw":
        grid = cells(attacks=PAPER_ATTACKS, defenses=[defense], training=training)
        return grid, data_for(grid[0], device=home)
    training["epochs"] = 3
    grid = cells(dataset=dataset, attacks=PAPER_ATTACKS, defenses=[defense], training=training)
    arrays = {}
    for split, rows in (("train", IMAGE_ROWS[device]), ("test", IMAGE_ROWS[device] // 5)):
        arrays[f"{split}/labels"] = torch.randint(10, (rows,))
        for party in range(2):
            arrays[f"{split}/party{party}"] = torch.randint(256, (rows, 3, 32, 16)).byte()
    return grid, SplitData.on_device(arrays, 10, (0, 1), torch.device(home), precision)


def clock(device):
    if device == "cpu":
        return time.process_time()
    torch.cuda.synchronize()
    return time.perf_counter()


def seconds_per_epoch(train_epoch, epochs, device):
    """The first epoch warms caches up and is left out."""
    train_epoch(0)
    start = clock(device)
    for epoch in range(1, epochs):
        train_epoch(epoch)
    return (clock(device) - start) / (epochs - 1)


def plain_epochs(cell, data, device):
    images, size = data.train.tables[0].is_image, cell.training.batch_size
    run = PlainRun(cell, [table.row_shape for table in data.train.tables], data.classes)
    run.modules.to(device)
    run.defending = True
    like = torch.rand_like if images else torch.randn_like
    train, test = (
        TensorDataset(*(t.values / 255 if images else t.values for t in s.tables), s.labels)
        for s in (data.train, data.test)
    )

    def load(rows, shuffle):
        if images:
            return DataLoader(rows, size if shuffle else 4 * size, shuffle)
        # On so small a table a DataLoader would only slow the baseline down.
        return [rows[b] for b in torch.randperm(len(rows)).split(size)] if shuffle else [rows[:]]

    def train_epoch(_):
        for batch in load(train, shuffle=True):
            *inputs, labels = (tensor.to(device) for tensor in batch)
            for party in (ord(name) - ord("A") for name in cell.attackers):
                inputs[party] = tamper(cell.attack, inputs[party], images, like, torch.randperm)
            run.step(inputs, labels, lambda _, embedding: like(embedding))
        run.end_epoch()
        for batch in load(test, shuffle=False):
            *inputs, labels = (tensor.to(device) for tensor in batch)
            (run.predict(inputs) == labels).sum().item()

    return train_epoch


def plain(dataset, defense, device):
    torch.set_num_threads(1)
    grid, data = problem(dataset, defense, device, resident=False)
    return statistics.mean(
        seconds_per_epoch(plain_epochs(cell, data, device), cell.training.epochs, device)
        for cell in (grid[::4] if dataset == "bcw" else grid[-1:])
    )


def ours(dataset, defense, device, precision):
    devices.prepare_process()
    grid, data = problem(dataset, defense, device, precision)
    if dataset == "bcw":
        runs = [Run(cell, seed) for cell in grid for seed in range(20)]
    elif device == "cpu":
        runs = [Run(grid[-1], 0)]
    else:
        runs = [Run(cell, seed) for cell in grid for seed in range(3)]
    trainer = make_trainer(runs, data, Compute())
    return seconds_per_epoch(trainer.train_epoch, grid[0].training.epochs, device) / len(runs)


def alone(function, *arguments):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("dataset", choices=DEFENSES)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--precision", choices=["float32", "bfloat16"], default="float32")
    options = parser.parse_args()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    print(f"{devices.describe(torch.device(device))}, torch {torch.__version__}")
    print(f"Milliseconds per run and epoch, median of {options.repeats}; ours {options.precision}")
    print(f"{'':12}{'plain':>10}{'ours':>10}{'ratio':>8}  range of ratios")
    for title, defense in zip(("undefended", "defended"), DEFENSES[options.dataset], strict=True):
        task = (options.dataset, defense, device)
        pairs = [
            (alone(plain, *task), alone(ours, *task, options.precision))
            for _ in range(options.repeats)
        ]
        slow, fast = (1000 * statistics.median(side) for side in zip(*pairs, strict=True))
        ratios = sorted(a / b for a, b in pairs)
        print(
            f"{title:12}{slow:10.2f}{fast:10.2f}{statistics.median(ratios):7.2f}x"
            f"  {ratios[0]:.2f} to {ratios[-1]:.2f}"
        )


if __name__ == "__main__":
    main()
