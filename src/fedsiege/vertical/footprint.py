"""How much memory a run takes, and so how narrow a stack can be."""

from fedsiege.settings.vertical.cell import VerticalCell
from fedsiege.vertical.model import network_module
from fedsiege.vertical.schedule import batch_size
from fedsiege.vertical.split_data import SplitData

PADDED_BYTES = 1e9
"""If a CPU's narrowest padded stack would take more than this, its stacks are not padded.

A run rounds differently then. So this is a constant, and no `compute` setting changes a result.
"""
NARROWEST = 2
"""Lanes of a narrow stack. With one, PyTorch would choose other kernels."""


def run_bytes(cell: VerticalCell, data: SplitData) -> float:
    """An estimate of what one run adds to a stack at its peak."""
    rows, tested = data.train.rows, data.test.rows
    batch, joined = batch_size(cell.training, rows), cell.parties * cell.network.embedding
    each = zip(cell.party_networks, data.train.tables, strict=True)
    parties: int = sum(network_module(n).party_bytes(n, t.row_shape, batch) for n, t in each)
    server = 24 * joined * (joined + data.task.outputs)
    order_and_hits = 48 * rows
    # A defense predicts for all test rows at once, with several copies of them alive.
    held = 32 * (joined + data.task.outputs) * (tested + cell.defense.rows_held(rows))
    return (parties + server + order_and_hits + held) * data.dtype.itemsize / 4


def _cpu_lanes(cell: VerticalCell) -> int:
    networks = (cell.server or cell.network, *cell.party_networks)
    return min(int(network_module(own).CPU_LANES) for own in networks)


def lanes(cell: VerticalCell, data: SplitData) -> int:
    """Stacks are padded to a multiple of this many runs."""
    padded = _cpu_lanes(cell)
    fits = padded * run_bytes(cell, data) <= PADDED_BYTES and not data.few_runs
    return padded if data.device.type == "cpu" and fits else 1


def is_narrow(cell: VerticalCell, data: SplitData) -> bool:
    """Whether runs that are too large to pad still stack on a CPU, a few at a time."""
    paddable = _cpu_lanes(cell) > 1 and not cell.plugins()
    unpadded = data.device.type == "cpu" and lanes(cell, data) == 1
    return paddable and unpadded and NARROWEST * run_bytes(cell, data) <= PADDED_BYTES
