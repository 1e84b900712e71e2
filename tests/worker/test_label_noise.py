"""On a user's own data, which labels are flipped depends on a secret."""

import math

import numpy as np
import pandas as pd
import pytest

from assessing import CASES, prepared
from builders import carry_out, plan_of
from fedsiege.errors import UserError
from fedsiege.identity import secret
from fedsiege.settings.vertical.cell import VerticalCell
from fedsiege.worker.label_noise import label_shifts

FILES = [str(CASES / f"label-blanks/{name}.csv") for name in ("bank", "shop")]
STUDY = {
    "dataset": {"name": "tables", "files": FILES, "id": "id", "label": "y"},
    "defenses": ["none", "label_privacy"],
    "training": {"epochs": 2},
}
OTHER = "another secret, of another user"


def protected_cell(folder):
    nodes = plan_of(folder, STUDY).nodes.values()
    cells = [VerticalCell.model_validate(n.settings) for n in nodes if "defense" in n.settings]
    return next(cell for cell in cells if cell.defense.protects_labels)


@pytest.mark.parametrize("classes", [2, 5])
def test_the_noise_is_randomized_response_and_an_entity_has_one_draw(tmp_path, classes):
    random, names = np.random.default_rng(classes), list("abcde"[:classes])
    entities = random.integers(256, size=(20_000, 12), dtype=np.uint8)
    rows = {"train/labels": random.integers(classes, size=20_000), "train/digests": entities}
    shifts = label_shifts(cell := protected_cell(tmp_path), names, rows)
    expected = np.array([math.e, *[1] * (classes - 1)]) / (math.e + classes - 1)
    np.testing.assert_allclose(np.bincount(shifts) / len(shifts), expected, atol=0.012)
    some = random.integers(20_000, size=300)
    other_fold = {name: values[some] for name, values in rows.items()}
    np.testing.assert_array_equal(label_shifts(cell, names, other_fold), shifts[some])


def test_a_changed_label_gets_a_new_draw_and_a_respelled_one_does_not(tmp_path):
    bank, digests = pd.read_csv(CASES / "label-spellings/bank_clean.csv"), []
    for spelling in ({"no": "0", "yes": "1"}, {"no": "0.0", "yes": "1.0"}, {"no": "1", "yes": "0"}):
        bank.assign(y=bank.y.map(spelling)).to_csv(tmp_path / "bank.csv", index=False)
        found = prepared("label-spellings", bank=tmp_path / "bank.csv").partition(whole=True)
        digests.append(found.arrays["train/digests"])
    assert (digests[0] == digests[1]).all()
    assert (digests[0] != digests[2]).any(axis=1).all()


@pytest.mark.slow
def test_another_secret_trains_other_protected_runs_and_no_secret_is_stored(
    tmp_path, store, monkeypatch
):
    first = carry_out(plan_of(tmp_path, STUDY), store)
    monkeypatch.setenv(secret.VARIABLE, OTHER)
    second = carry_out(plan_of(tmp_path, STUDY), store)
    for before, after in zip(first, second, strict=True):
        assert (before.curves != after.curves) == before.cell.defense.protects_labels
    stored = [file.read_bytes() for file in store.root.rglob("*") if file.is_file()]
    assert not any(OTHER.encode() in content for content in stored)


@pytest.mark.parametrize("change", [{"dataset": "bcw"}, {"label_noise": "seeded"}])
def test_built_in_data_and_studies_that_ask_keep_seeded_noise(tmp_path, monkeypatch, change):
    runs = plan_of(tmp_path, STUDY | change).runs()
    monkeypatch.setenv(secret.VARIABLE, OTHER)
    assert plan_of(tmp_path, STUDY | change).runs() == runs


def test_a_worker_with_another_secret_refuses_the_job(tmp_path, monkeypatch):
    cell = protected_cell(tmp_path)
    monkeypatch.setenv(secret.VARIABLE, OTHER)
    with pytest.raises(UserError, match="planned with another secret"):
        label_shifts(cell, ["no", "yes"], {"train/labels": np.zeros(1, int)})


def test_the_secret_is_made_once_and_only_its_owner_can_read_it(tmp_path, monkeypatch):
    monkeypatch.delenv(secret.VARIABLE)
    made = []
    for user in ("first", "first", "second"):
        monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / user))
        made.append(secret.secret())
    assert made[0] == made[1] != made[2]
    assert (tmp_path / "first/fedsiege/secret").stat().st_mode & 0o077 == 0
    monkeypatch.setenv(secret.VARIABLE, "guessable")
    with pytest.raises(UserError, match="needs 16 characters"):
        secret.secret()
