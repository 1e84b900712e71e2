"""Assessments that run in this process, with less training than the command's."""

import json
from pathlib import Path

import pandas as pd
import pytest
from ruamel.yaml import YAML

from builders import ROOT, carry_out, plan_of
from fedsiege.decisions import assessment, party_files, prediction
from fedsiege.models.choice import Wish, choose
from fedsiege.report import charts, results
from fedsiege.store.store import Store

CASES = ROOT / "tests/cases"


def study_of(out, *files, dataset=(), **question):
    """What `assess` would write."""
    paths = party_files.named_files([str(file) for file in files])
    asked = assessment.Question(paths, {"id": "id", "label": "y"} | dict(dataset), **question)
    return YAML(typ="safe").load(assessment.write_study(asked, out))


def write_results(plan, store, out, figures=False):
    """Drawing takes longer than training a small study."""
    with pytest.MonkeyPatch.context() as patch:
        if not figures:
            patch.setattr(charts, "files", lambda *_: {})
            patch.setattr(charts, "panel_svg", lambda _: b"")
            patch.setattr(charts, "legend_svg", lambda _: b"")
        results.build(plan.outline, store, out)


def assessed(out, *files, changes=(), figures=False, **question):
    """The content of verdict.json. One round of three folds, unless the caller says otherwise."""
    timed = "time" in question.get("dataset", ())
    study = study_of(out, *files, **{"value_only": True, "folds": None if timed else 3} | question)
    study["decision"]["repeats"] = 1
    plan, store = plan_of(out, study | dict(changes)), Store(out / "store")
    store.freeze(plan.outline)
    carry_out(plan, store)
    write_results(plan, store, out, figures)
    return json.loads((out / "verdict.json").read_text())


def predicted(out, *files, wish=None, **options):
    """The table that `predict` writes, and what it says."""
    file, wish = Path(out) / "p.csv", wish or Wish(test_rows=options.get("test_rows", False))
    said = prediction.predict(
        choose(out, None, wish), [str(own) for own in files], prediction.Options(**options), file
    )
    return pd.read_csv(file, dtype={"id": str, "customer_id": str}), "\n".join(said)
