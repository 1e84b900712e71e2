"""The mirror, on MLflow's SQLite file and on a real `mlflow server`."""

import math
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
import torch
from mlflow import MlflowClient
from mlflow.entities import ViewType
from mlflow.utils.validation import _validate_param_name

import fedsiege
from builders import ROOT, carry_out, plan_of
from fedsiege.errors import UserError
from fedsiege.pipeline.tracking import connection
from fedsiege.pipeline.tracking.backend import ClientBackend
from fedsiege.pipeline.tracking.entries import accepted_key
from fedsiege.pipeline.tracking.labels import labelled_runs
from fedsiege.pipeline.tracking.mirror import Mirror
from fedsiege.pipeline.tracking.sqlite_backend import SqliteBackend
from fedsiege.store.store import Store
from interruptions import STUDY, interrupt

SMALL = {"dataset": "bcw", "attacks": ["none", "random"], "training": {"epochs": 2}}


@pytest.fixture(autouse=True)
def _own_folder_and_variables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", os.environ | {"no_proxy": "127.0.0.1"})


@pytest.fixture(scope="module")
def empty_database(tmp_path_factory):
    file = tmp_path_factory.mktemp("mlflow") / "mlflow.db"
    MlflowClient(f"sqlite:///{file}").search_experiments()
    return file


@pytest.fixture
def database(tmp_path, empty_database):
    uri = f"sqlite:///{shutil.copy(empty_database, tmp_path)}"
    os.environ["MLFLOW_TRACKING_URI"] = uri
    return MlflowClient(uri)


def mirrored(folder, name, study):
    """Trains a study, and logs it as the experiment `name`."""
    plan = plan_of(folder, {"suite": "s", "suites": {"s": [name]}, "studies": {name: study}})
    store = Store(folder / "store")
    carry_out(plan, store)
    Mirror(plan.outline, store, folder / "results").sync()
    return plan, store


def runs_of(client, name, where="", view=ViewType.ACTIVE_ONLY):
    return client.search_runs([client.get_experiment_by_name(name).experiment_id], where, view)


def curves_arrive_during_training_and_nothing_is_logged_twice(client, folder):
    studies, store = {"x": STUDY, "y": STUDY | {"seeds": 1}}, Store(folder / "store")
    plan = plan_of(folder, {"suite": "s", "suites": {"s": ["x", "y"]}, "studies": studies})
    first, second = (Mirror(plan.outline, store, folder) for _ in range(2))

    def logged(study):
        runs = runs_of(client, study)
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


def one_filter_finds_a_cell_and_each_run_leads_to_its_model(client, folder):
    _, store = mirrored(folder, "cells", SMALL | {"defenses": ["none", "cc_vfed"], "seeds": 2})
    cell = "tags.attack = 'random' and tags.attacker = 'B' and tags.defense = 'cc_vfed'"
    runs = sorted(runs_of(client, "cells", cell), key=lambda run: run.info.run_name)
    assert [run.info.run_name for run in runs] == [f"s{s} cc_vfed | random by B" for s in (0, 1)]
    for run in runs:
        line, file = run.data.tags["fedsiege.load"], store.file(run.data.tags["key"])
        assert line in run.data.tags["mlflow.note.content"]
        model = eval(line, {"fedsiege": fedsiege})
        inputs, labels = model.test_data()
        right = (model(*inputs).argmax(dim=1) == labels).to(torch.float64)
        assert right.mean() == pytest.approx(run.data.metrics["accuracy"])
        weights = Path(client.download_artifacts(run.info.run_id, "weights.safetensors"))
        assert weights.read_bytes() == file.read_bytes()
        assert file.stat().st_nlink == (2 if connection.database() else 1)


def any_file_name_can_be_logged(client, folder):
    files = {"bank": str(ROOT / "examples/tutorial/bank.csv")}
    files["shop (1)"] = str(shutil.copy(ROOT / "examples/tutorial/shop.csv", "shop (1).csv"))
    tables = {"name": "tables", "files": files, "id": "customer_id", "label": "defaulted"}
    mirrored(folder, "named", SMALL | {"dataset": tables})
    (run,) = runs_of(client, "named", "tags.attacker = 'shop (1)'")
    assert run.info.status == "FINISHED"
    assert any(name.startswith("dataset.files.shop _1_.") for name in run.data.params)


def a_deleted_run_stays_deleted(client, folder):
    plan, store = mirrored(folder, "deleted", SMALL)
    client.delete_run(runs_of(client, "deleted")[0].info.run_id)
    assert Mirror(plan.outline, store, folder).sync() == 0
    assert len(runs_of(client, "deleted")) == 2
    assert len(runs_of(client, "deleted", view=ViewType.ALL)) == 3

    client.delete_experiment(client.get_experiment_by_name("deleted").experiment_id)
    Mirror(plan.outline, store, folder).sync()
    assert client.get_experiment_by_name("deleted").lifecycle_stage == "active"
    assert len(runs_of(client, "deleted", view=ViewType.ALL)) == 3


def a_run_of_an_earlier_release_gets_tags_and_weights_and_keeps_its_notes(client, folder):
    (key,) = plan_of(folder, SMALL | {"attacks": "none"}).runs()
    tags = {"fedsiege.key": key, "mlflow.note.content": "my note"}
    old = client.create_run(client.create_experiment("old"), tags=tags, run_name="my name")
    client.set_terminated(old.info.run_id)
    mirrored(folder, "old", SMALL | {"attacks": "none"})
    (run,) = runs_of(client, "old", "tags.attack = 'none'")
    assert (run.info.run_id, run.info.run_name) == (old.info.run_id, "my name")
    assert run.data.tags["mlflow.note.content"] == "my note"
    assert [file.path for file in client.list_artifacts(run.info.run_id)] == ["weights.safetensors"]


CHECKS = [
    curves_arrive_during_training_and_nothing_is_logged_twice,
    one_filter_finds_a_cell_and_each_run_leads_to_its_model,
    any_file_name_can_be_logged,
    a_deleted_run_stays_deleted,
    a_run_of_an_earlier_release_gets_tags_and_weights_and_keeps_its_notes,
]


@pytest.mark.slow
@pytest.mark.parametrize("check", CHECKS)
def test_in_a_database(database, tmp_path, check):
    check(database, tmp_path)


@pytest.fixture
def server(tmp_path, empty_database):
    """The address of a real server of our own."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    uri = f"sqlite:///{shutil.copy(empty_database, tmp_path / 'server.db')}"
    options = [f"--backend-store-uri={uri}", "--host=127.0.0.1", f"--port={port}", "--workers=1"]
    with (tmp_path / "server.log").open("w") as log:
        process = subprocess.Popen(
            [sys.executable, "-m", "mlflow", "server", *options],
            env=os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        while "Application startup complete" not in (said := Path(log.name).read_text()):
            assert process.poll() is None, said
            time.sleep(0.2)
        yield f"127.0.0.1:{port}"
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.mark.slow
def test_on_a_server_whose_address_holds_a_password(server, tmp_path, capfd):
    """One test, since a server takes long to start."""
    os.environ["MLFLOW_TRACKING_URI"] = f"http://user:secret@{server}"
    for check in CHECKS:
        (tmp_path / check.__name__).mkdir()
        os.chdir(tmp_path / check.__name__)
        check(MlflowClient(f"http://{server}"), Path.cwd())
    assert "secret" not in "".join(capfd.readouterr())


@pytest.mark.slow
def test_rows_written_straight_to_sqlite_are_those_of_mlflows_client(database):
    client = ClientBackend(database)
    straight = SqliteBackend(connection.database(), lambda: client)
    points = [("a", 0, 1.5), ("a", 1, math.nan), ("b", 0, math.inf), ("c", 0, -math.inf)]
    tags = {"fedsiege.key": "k", "fedsiege.labels": "l", "quoted": "it's"}
    for name, backend in (("client", client), ("straight", straight)):
        run = backend.create(backend.experiment(name), 5, "a name", tags)
        backend.log(run, points[:1], {"p": "1"})
        backend.log(run, points, {"p": "1"})
        backend.tag(run, {"quoted": '"new"'})
        backend.finish(run, 9)
        backend.commit()
        assert straight.runs(backend.experiment(name)) == client.runs(backend.experiment(name))

    def rows(name, table):
        (run,) = runs_of(database, name)
        query = f"SELECT * FROM {table} WHERE run_uuid = ?"
        found = straight._database.execute(query, [run.info.run_id])
        return sorted(
            str(row)
            .replace(f"{run.info.experiment_id}/{run.info.run_id}", "")
            .replace(run.info.run_id, "")
            .replace(f"artifacts', {run.info.experiment_id}", "")
            for row in found
        )

    for table in ("runs", "tags", "params", "metrics", "latest_metrics"):
        assert rows("straight", table) == rows("client", table) != []


def test_a_control_is_named_for_what_it_is_and_can_be_found(tmp_path):
    study = SMALL | {"attacks": ["none", "random", "sign_flip"], "attackers": "B"}
    plan = plan_of(tmp_path, study | {"defenses": ["oracle", "alone", "none"]})
    runs = {run.name: run.tags for run in labelled_runs(*plan.outline.studies.values())}
    assert sorted(runs) == [
        "s0 B alone | clean",
        "s0 none | clean",
        "s0 none | random by B",
        "s0 none | sign_flip by B",
        "s0 oracle | without B",
    ]
    without = runs["s0 oracle | without B"]
    assert "attack" not in without
    assert (without["attacker"], without["oracle"], without["alone"]) == ("B", "B", "A alone")
    assert runs["s0 none | clean"]["oracle"] == "nobody"


def test_every_key_is_one_that_mlflow_takes_and_no_two_become_one():
    names = ["a.b", "shop (1)", "shop [1]", "a/b", "../a", "/a", "a//b", "a/", ".", "é"]
    names += ["a\n", "💥", "x" * 300, "x" * 301, "a/./b", "..a"]
    keys = [accepted_key(name) for name in names]
    for key in keys:
        _validate_param_name(key)
    assert max(map(len, keys)) == 250
    assert len(set(keys)) == len(names)
    assert (keys[0], keys[3]) == ("a.b", "a/b")


@pytest.mark.parametrize("uri", ["nosuchscheme://user:p@ss word@x", "sqlite:///study.yaml"])
def test_a_broken_mlflow_store_is_an_error_that_loses_no_run(tmp_path, uri):
    os.environ["MLFLOW_TRACKING_URI"] = uri
    with pytest.raises(UserError, match="The runs are safe") as error:
        mirrored(tmp_path, "x", SMALL)
    assert "ss word" not in str(error.value)
    assert len(Store(tmp_path / "store").finished()) == 6


@pytest.mark.slow
def test_a_server_that_never_answers_is_given_up_within_half_a_minute(tmp_path, monkeypatch):
    patience = int(connection._DEFAULTS["MLFLOW_HTTP_REQUEST_TIMEOUT"])
    monkeypatch.setitem(connection._DEFAULTS, "MLFLOW_HTTP_REQUEST_TIMEOUT", "1")
    with socket.create_server(("127.0.0.1", 0)) as mute:
        os.environ["MLFLOW_TRACKING_URI"] = "http://{}:{}".format(*mute.getsockname())
        with pytest.raises(UserError, match=r"(?s)time.*that its server is up"):
            mirrored(tmp_path, "x", SMALL)
        mute.setblocking(False)
        tries = 0
        with suppress(BlockingIOError):
            while mute.accept():
                tries += 1
    assert 0 < tries * patience <= 30


KILLED_IN_A_MIGRATION = """
import os
from sqlalchemy import Engine, event
from fedsiege.pipeline.tracking.connection import connect

@event.listens_for(Engine, "before_cursor_execute")
def die(connection, cursor, statement, *rest):
    if statement.startswith("INSERT INTO _alembic_tmp"):
        os._exit(9)

connect().search_experiments()
"""


@pytest.mark.slow
def test_a_kill_while_the_database_is_made_does_no_harm(tmp_path):
    uri = f"sqlite:///{tmp_path}/mlflow.db?timeout=30"
    os.environ.update(MLFLOW_TRACKING_URI=uri, TMPDIR=str(tmp_path))
    killed = subprocess.run([sys.executable, "-c", KILLED_IN_A_MIGRATION], env=os.environ)
    assert killed.returncode == 9
    mirrored(tmp_path, "x", SMALL)
    assert len(runs_of(MlflowClient(uri), "x")) == 3
