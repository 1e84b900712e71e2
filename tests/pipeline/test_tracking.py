import subprocess
import sys

import pytest
from mlflow import MlflowClient

from builders import carry_out, plan_of
from fedsiege.errors import UserError
from fedsiege.pipeline.mlflow_mirror import Mirror
from interruptions import STUDY, interrupt


@pytest.mark.slow
def test_curves_arrive_during_training_and_nothing_is_logged_twice(tmp_path, store, monkeypatch):
    uri = f"sqlite:///{tmp_path}/mlflow.db"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    studies = {"x": STUDY, "y": STUDY | {"seeds": 1}}
    plan = plan_of(tmp_path, {"suite": "s", "suites": {"s": ["x", "y"]}, "studies": studies})
    first, second = Mirror(plan.outline, store), Mirror(plan.outline, store)

    def logged(study):
        client = MlflowClient(uri)
        runs = client.search_runs([client.get_experiment_by_name(study).experiment_id])
        return [(run, client.get_metric_history(run.info.run_id, "loss")) for run in runs]

    interrupt(plan, store, before_epoch=3)
    assert first.sync(keys={plan.outline.studies["x"].rows[0].key}) == 0
    assert second.sync() == 0
    assert [(run.info.status, len(loss)) for run, loss in logged("x")] == [("RUNNING", 3)] * 4

    carry_out(plan, store)
    assert first.sync() == 4 + 2
    assert second.sync() == 0
    assert [len(logged(study)) for study in studies] == [4, 2]
    for run, loss in logged("x"):
        record = store.record(run.data.tags["fedsiege.key"])
        assert run.info.status == "FINISHED"
        assert sorted((point.step, point.value) for point in loss) == [
            *enumerate(record.curves["loss"])
        ]
        assert run.data.metrics["accuracy"] == record.result["accuracy"]
        assert run.data.params["defense.threshold"] == "0"
        assert run.data.params["seed"] == str(record.seed)
        for name in ("code", "commit", "data", "torch", "device"):
            assert run.data.tags[f"provenance.{name}"] == record.provenance[name]
        assert run.data.tags["caveat"].startswith("Reduced")


def test_a_broken_mlflow_store_is_an_error_that_loses_no_run(tmp_path, store, monkeypatch):
    plan = plan_of(tmp_path, STUDY)
    carry_out(plan, store)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "nosuchscheme://x")
    with pytest.raises(UserError, match="The runs are safe"):
        Mirror(plan.outline, store).sync()
    assert plan.runs() <= store.finished()


KILLED_IN_A_MIGRATION = """
import os
from sqlalchemy import Engine, event
from fedsiege.pipeline.mlflow_store import connect

@event.listens_for(Engine, "before_cursor_execute")
def die(connection, cursor, statement, *rest):
    if statement.startswith("INSERT INTO _alembic_tmp"):
        os._exit(9)

connect().search_experiments()
"""


@pytest.mark.slow
def test_a_kill_while_the_database_is_made_does_no_harm(tmp_path, store, monkeypatch):
    uri = f"sqlite:///{tmp_path}/mlflow.db?timeout=30"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    assert subprocess.run([sys.executable, "-c", KILLED_IN_A_MIGRATION]).returncode == 9
    plan = plan_of(tmp_path, {"dataset": "bcw", "seeds": 2, "training": {"epochs": 2}})
    carry_out(plan, store)
    assert Mirror(plan.outline, store).sync() == 2
