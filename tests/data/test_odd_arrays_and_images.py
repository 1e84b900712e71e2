"""Arrays and images as users save them."""

import shutil

import numpy as np
import pytest
from PIL import Image

from assessing import CASES
from builders import carry_out, plan_of
from fedsiege.errors import UserError
from fedsiege.plan.planner import make_plan
from fedsiege.settings.files import load
from fedsiege.store.store import Store
from fedsiege.worker.jobs import run_job


def scores(folder, store):
    (run,) = carry_out(make_plan(load(folder / "study.yaml"), gpu=False), store)
    return run.outcome.scores


@pytest.mark.slow
def test_labels_of_16_bits_give_the_score_of_32(tmp_path, store):
    wide = shutil.copytree(CASES / "float16-regression", tmp_path / "wide")
    np.save(wide / "labels.npy", np.load(wide / "labels.npy").astype(np.float32))
    found = scores(CASES / "float16-regression", store)
    assert found == scores(wide, store)
    assert found["r2"] > 0.9


@pytest.mark.slow
def test_one_hot_labels_are_classes(tmp_path, store):
    plain = shutil.copytree(CASES / "one-hot-labels", tmp_path / "plain")
    codes = {name: rows.argmax(axis=1) for name, rows in np.load(plain / "labels.npz").items()}
    np.savez(plain / "labels.npz", **codes)
    assert scores(CASES / "one-hot-labels", store) == scores(plain, store)


@pytest.mark.parametrize(
    ("train", "test", "message"),
    [
        (["yes", "no", "Yes"], ["yes", "no"], "'Yes' and 'yes' look like one class"),
        ([b"\xc3\xa9", b"no", b""], [b"\xc3\xa9", b"no"], "some labels are blank"),
        ([0, 1, 2], [1, 2, 3], "0 to 2, and the test rows have others, 1 to 3"),
    ],
)
def test_labels_in_two_codings_are_refused(tmp_path, store, train, test, message):
    folder = shutil.copytree(CASES / "one-hot-labels", tmp_path / "case")
    rows = {name: len(labels) for name, labels in np.load(folder / "labels.npz").items()}
    train, test = np.resize(train, rows["train"]), np.resize(test, rows["test"])
    np.savez(folder / "labels.npz", train=train, test=test)
    with pytest.raises(UserError, match=message):
        scores(folder, store)


def test_a_damaged_archive_of_arrays_is_named(store):
    with pytest.raises(UserError, match=r"a\.npz: .*damaged"):
        scores(CASES / "damaged-npz", store)


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
@pytest.mark.parametrize("ink", ["black", "white"])
def test_a_drawing_on_a_transparent_ground_stays_visible(tmp_path, mode, ink):
    drawing = Image.new("RGBA", (8, 8), (0, 0, 0, 0))
    drawing.paste(ink, (0, 0, 8, 2))
    for split in ("train", "test"):
        for row in range(8):
            folder = tmp_path / "drawings" / split / f"class{row % 2}"
            folder.mkdir(parents=True, exist_ok=True)
            drawing.convert(mode).save(folder / f"{row}.png")
    plan = plan_of(tmp_path, {"dataset": {"name": "images", "path": "drawings"}})
    store = Store(tmp_path / "store")
    run_job(plan.jobs[0], store)
    (key,) = store.finished()
    pixels = store.read(key)[1]["train/inputs"]
    assert (pixels == 255).mean() == 0.75
    assert (pixels == 0).mean() == 0.25
