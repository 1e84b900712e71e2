from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.datasets import load_breast_cancer

from builders import cells, data_for
from fedsiege.data.arrays import Samples
from fedsiege.data.features import subsample, widths
from fedsiege.data.sources import bcw, digits
from fedsiege.errors import UserError
from fedsiege.vertical.model import Run
from fedsiege.vertical.trainer import Trainer


def test_bcw_is_the_papers_selection():
    source, names = bcw.read(None, Path()), load_breast_cancer().feature_names[bcw.COLUMNS]
    assert (source.train.inputs.shape, source.test.inputs.shape) == ((426, 28), (143, 28))
    assert (source.test.labels == 0).sum() == 91  # the 63.64% of Table 7
    assert source.train.labels.sum() + source.test.labels.sum() == 212  # malignant cases
    assert (names[0], names[-1]) == ("mean texture", "mean radius")
    assert not {"mean perimeter", "mean area"} & set(names)


def test_test_rows_are_scaled_by_the_training_rows_unless_refitted():
    source = bcw.read(None, Path())
    for scaler, basis in (("train", source.train.inputs), ("refit", source.test.inputs)):
        (cell,) = cells(dataset={"name": "bcw", "test_scaler": scaler})
        joined = torch.cat([table.values for table in data_for(cell).test.tables], dim=1)
        expected = (source.test.inputs - basis.mean(axis=0)) / basis.std(axis=0)
        np.testing.assert_allclose(joined, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("columns", "expected"), [(28, [14, 14]), (28, [9, 9, 10]), (32, [16, 16]), (32, [10, 11, 11])]
)
def test_shares_are_the_papers(columns, expected):
    assert widths(columns, len(expected)) == expected


def test_strips_run_from_left_to_right():
    (cell,) = cells(dataset="digits", parties=3)
    strips = [table.values for table in data_for(cell).train.tables]
    assert [strip.shape[-1] for strip in strips] == [2, 3, 3]
    assert np.array_equal(torch.cat(strips, dim=-1), digits.read(None, Path()).train.inputs)


def test_a_subsample_keeps_each_classs_share():
    samples = Samples(np.arange(1000), np.repeat([0, 1, 2], [500, 300, 200]))
    chosen = subsample(samples, 100, "train_rows")
    assert np.bincount(chosen.labels).tolist() == [50, 30, 20]
    assert np.array_equal(samples.labels[chosen.inputs], chosen.labels)
    with pytest.raises(UserError, match=r"train_rows: asks for 1001 rows, but the data has 1000"):
        subsample(samples, 1001, "train_rows")


@pytest.mark.parametrize(
    ("parties", "party", "server"),
    [
        (2, [(20, 14), (20, 20), (2, 20)], [(4, 4), (2, 4)]),
        (3, [(14, 9), (14, 14), (2, 14)], [(6, 6), (2, 6)]),
    ],
)
def test_networks_are_those_of_tables_15_and_17(parties, party, server):
    (cell,) = cells(parties=parties)
    state = Trainer([Run(cell, 0)], data_for(cell)).state()
    for prefix, shapes in (("party.A", party), ("server", server)):
        found = [v.shape[1:] for n, v in state.items() if n.startswith(prefix) and v.dim() == 3]
        assert found == shapes


def test_starting_weights_are_kaiming_normal():
    (cell,) = cells()
    state = Trainer([Run(cell, seed) for seed in range(64)], data_for(cell)).state()
    assert state["party.A.0.weight"].std().item() == pytest.approx((2 / 14) ** 0.5, rel=0.03)
    assert state["party.A.0.bias"].abs().max().item() == pytest.approx(14**-0.5, rel=0.03)
    assert not torch.equal(state["party.A.0.weight"], state["party.B.0.weight"])
