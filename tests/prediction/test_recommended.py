"""With no flag, the model in use is the recommended one, and it keeps the labels from partners."""

import json
import re
import shutil
import stat
from html import unescape

import pandas as pd
import pytest

import fedsiege
from assessing import CASES, assessed, predicted, write_results
from builders import command
from fedsiege.errors import UserError
from fedsiege.plan.planner import make_plan
from fedsiege.prediction.selection import ModelQuery, select
from fedsiege.settings.files import load

pytestmark = pytest.mark.slow
NAMES = ("bank", "shop", "telco")
FILES = [CASES / f"blank-column-at-predict/{name}.csv" for name in NAMES]
THREATS = {
    "attacks": ["none", "label_inference", "random"],
    "attackers": ["shop"],
    "defenses": [
        "none",
        "audit",
        {"name": "label_privacy", "combine": "audit", "epsilon": 3, "label": "private_audit"},
    ],
}


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recommended")
    assert assessed(folder, *FILES, changes=THREATS)["defense"] == "private_audit"
    return folder


@pytest.fixture(scope="module")
def valued(tmp_path_factory):
    folder = tmp_path_factory.mktemp("valued")
    assert assessed(folder, *FILES[:2], folds=2)["defense"] is None
    return folder


def test_predict_load_model_and_export_take_it(out):
    table, said = predicted(out, *FILES)
    assert set(table.model) == {"private_audit"}
    assert "Warning" not in said
    frames = {file.stem: pd.read_csv(file) for file in FILES}
    assert set(fedsiege.load_model(out).predict(frames).model) == {"private_audit"}
    assert "Warning" not in command("export", out, "--out", out / "onnx")
    assert json.loads((out / "onnx/server/model.json").read_text())["model"] == "private_audit"
    assert set(predicted(out, *FILES, "--defense", "none")[0].model) == {"none"}


def test_a_stand_in_with_another_partner_has_the_same_protection(out):
    selection = select(out, None, ModelQuery())
    protections = {
        model.present: selection.store.record(model.key).cell.defense.protects_labels
        for model in selection.stand_ins
    }
    assert protections == {("bank", "shop"): True, ("bank", "telco"): True, ("bank",): False}
    assert set(predicted(out, *FILES[:2])[0].model) == {"private_audit without telco"}
    by_name = select(out, None, ModelQuery("without telco")).model
    assert by_name.protection == selection.model.protection


def test_the_verdict_file_has_each_condition_and_warning_of_the_page(out):
    verdict = json.loads((out / "verdict.json").read_text())
    page = " ".join(unescape(re.sub("<[^>]*>", "", (out / "report.html").read_text())).split())
    shop = verdict["partners"]["shop"]
    assert "defense" in [condition["kind"] for condition in shop["conditions"]]
    assert any("Other attacks may do more harm" in text for text in verdict["warnings"])
    for text in (shop["reason"], *(c["text"] for c in shop["conditions"]), *verdict["warnings"]):
        assert text in page


def test_on_value_alone_predict_takes_the_scored_model_and_export_asks_first(valued):
    assert set(predicted(valued, *FILES[:2])[0].model) == {"none"}
    with pytest.raises(UserError, match="without --value-only, or name the model"):
        command("export", valued, "--out", valued / "onnx")
    assert not (valued / "onnx").exists()
    said = command("export", valued, "--defense", "none", "--out", valued / "onnx")
    assert "no label protection" in said


def test_an_unfinished_assessment_has_no_model_for_use(valued, tmp_path):
    shutil.copytree(valued, tmp_path, dirs_exist_ok=True)
    selection = select(tmp_path, None, ModelQuery())
    selection.store.file(selection.model.key).unlink()
    write_results(make_plan(load(tmp_path / "study.yaml"), gpu=False), selection.store, tmp_path)
    assert not json.loads((tmp_path / "verdict.json").read_text())["finished"]
    assert "unfinished" in (tmp_path / "summary.md").read_text()
    with pytest.raises(UserError, match=r"unfinished.* run the same"):
        predicted(tmp_path, *FILES[:2])


def who_else_can_read(file, top):
    """The bits of the group and of others that the file and all its folders under `top` grant."""
    folders = [folder for folder in file.parents if folder.is_relative_to(top) and folder != top]
    bits = file.stat().st_mode & (stat.S_IRGRP | stat.S_IROTH)
    for folder in folders:
        bits &= folder.stat().st_mode << 2
    return bits


def test_rows_ids_and_weights_are_their_owners_alone(out):
    predicted(out, *FILES)
    command("export", out, "--out", out / "onnx")
    files = [*out.glob("store/finished/*"), *out.glob("onnx/*/model.*"), out / "p.csv"]
    assert len(files) > 50
    assert not any(who_else_can_read(file, out) for file in files)


def test_a_group_can_share_them(tmp_path, monkeypatch):
    monkeypatch.setenv("FEDSIEGE_SHARE", "group")
    assessed(tmp_path, *FILES[:2], folds=2)
    predicted(tmp_path, *FILES[:2])
    files = [*tmp_path.glob("store/finished/*"), tmp_path / "p.csv"]
    assert {who_else_can_read(file, tmp_path) for file in files} == {stat.S_IRGRP}
