"""Small studies and their data, for tests that need no files."""

from functools import cache

import torch

from fedsiege.data import embedded
from fedsiege.data.features import partition
from fedsiege.study.vertical import FeatureSplit, VerticalStudy
from fedsiege.vertical.tables import SplitData

PAPER_ATTACKS = ["none", "random", "permutation", "sign_flip", {"name": "sign_flip", "c": 0.1}]


def cells(**settings):
    study = VerticalStudy.model_validate({"dataset": "bcw", **settings})
    return [cell for _, cell in study.cells()]


@cache
def _source(name):
    return getattr(embedded, name)()


def data_for(cell, rows=None, device="cpu"):
    source = _source(cell.dataset.name)
    shared = partition(source, FeatureSplit(dataset=cell.dataset, parties=cell.parties))
    arrays = {name: torch.tensor(array[:rows]) for name, array in shared.arrays.items()}
    return SplitData.on_device(
        arrays,
        len(source.classes),
        shared.input_range,
        torch.device(device),
        cell.training.precision,
    )
