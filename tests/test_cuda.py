"""The GPU path against the CPU's. Run alone with `pytest tests/test_cuda.py`."""

import pytest
import torch

from builders import PAPER_ATTACKS, carry_out, cells, data_for, plan_of
from fedsiege.vertical.model import Run
from fedsiege.vertical.trainer import Trainer
from fedsiege.worker.graphs import record_parties
from test_federation import trained

pytestmark = pytest.mark.cuda


def trainer_on(device, grid, graphs):
    runs = [Run(cell, seed) for cell in grid for seed in range(2)]
    trainer = Trainer(runs, data_for(grid[0], 100, device))
    if graphs:
        record_parties(trainer, warn=pytest.fail)
    return trainer


@pytest.mark.parametrize("graphs", [False, True])
@pytest.mark.parametrize("dataset", ["bcw", "digits"])
def test_a_gpu_matches_the_cpu_in_float64(dataset, graphs):
    """Without noise in the attack or the defense, both devices draw the same numbers."""
    training = {"precision": "float64", "clean_epochs": 0, "learning_rate": 0.01}
    grid = cells(dataset=dataset, attacks=["none", "sign_flip"], training=training)
    cpu, gpu = (trainer_on(device, grid, graphs) for device in ("cpu", "cuda"))
    for epoch in range(2):
        cpu.train_epoch(epoch)
        gpu.train_epoch(epoch)
    for name, value in cpu.state().items():
        torch.testing.assert_close(gpu.state()[name].cpu(), value, atol=1e-7, rtol=0)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_defended_step_never_synchronizes(precision):
    training = {"precision": precision}
    grid = cells(dataset="digits", attacks=PAPER_ATTACKS, defenses="cc_vfed", training=training)
    steps = trainer_on("cuda", grid, graphs=True).steps(3)
    next(steps)
    torch.cuda.set_sync_debug_mode("error")
    try:
        lesson, *_ = next(steps)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert lesson.loss.isfinite().all()


def test_a_study_trains_on_the_gpu(tmp_path, store):
    plan = plan_of(tmp_path, {"dataset": "digits", "defenses": ["none", "cc_vfed"]}, gpu=True)
    undefended, _ = carry_out(plan, store)
    assert undefended.provenance["device"] == torch.cuda.get_device_name()
    assert undefended.result["accuracy"] > 0.9


@pytest.mark.parametrize("network", ["mlp", "cnn"])
@pytest.mark.parametrize("method", ["local_adv", "pfeddef"])
def test_a_federation_on_a_gpu_matches_the_cpu_in_float64(method, network):
    cpu, gpu = (trained(method, network=network, device=device) for device in ("cpu", "cuda"))
    for name, value in cpu.items():
        torch.testing.assert_close(gpu[name].cpu(), value, atol=1e-6, rtol=0)


def test_a_personalized_study_runs_on_the_gpu(tmp_path, store):
    study = {"kind": "personalized", "dataset": "digits", "methods": ["pfeddef"]}
    plan = plan_of(tmp_path, study, gpu=True)
    carry_out(plan, store)
    scores = store.record(plan.outline.rows()[0].parts["internal"]).result
    assert scores["adv_accuracy"] < 0.6 < scores["accuracy"]
