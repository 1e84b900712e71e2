"""The nodes of a vertical study: partition, pretraining, then attacked or defended training."""

from fedsiege.plan.graph import Graph, Row, Stage, Step
from fedsiege.plan.sources import add_source
from fedsiege.study.compute import Compute
from fedsiege.study.datasets import Bcw
from fedsiege.study.defenses import NoDefense
from fedsiege.study.networks import ResNet
from fedsiege.study.vertical import FeatureSplit, VerticalCell, VerticalStudy

MLP_RUNS_PER_JOB = 320
RESNET_RUNS_PER_GPU_JOB = 40


def epoch_seconds(cell: VerticalCell) -> float:
    """A rough cost on one CPU core. The factors come from `benchmarks/vertical.py`."""
    rows = getattr(cell.dataset, "train_rows", None) or cell.dataset.rows
    if isinstance(cell.network, ResNet):
        layers = 6 * cell.network.blocks + 1
        return rows * layers * (1.3e-7 * cell.dataset.pixels + 5e-6 * cell.parties)
    return rows * cell.parties * 1.3e-6


def _training(stage: Stage, cell: VerticalCell, title: str, compute: Compute, gpu: bool) -> Step:
    modules = [
        "fedsiege.vertical.trainer",
        f"fedsiege.vertical.networks.{cell.network.name}",
        f"fedsiege.vertical.defenses.{cell.defense.name}",
        *([f"fedsiege.vertical.attacks.{cell.attack.name}"] if cell.attackers else []),
    ]
    epochs = cell.training.epochs - (0 if stage == "pretrain" else cell.training.clean_epochs)
    per_job = MLP_RUNS_PER_JOB
    if isinstance(cell.network, ResNet):
        per_job = RESNET_RUNS_PER_GPU_JOB if gpu else 1
    return Step(
        stage=stage,
        task="vertical.train",
        settings=cell.model_dump(mode="json"),
        modules=(*modules, "fedsiege.numerics"),
        title=title,
        stack=cell.clean(),
        seconds=epochs * epoch_seconds(cell),
        per_job=compute.runs_per_job or per_job,
        compute=compute,
    )


def add_study(graph: Graph, study: VerticalStudy, gpu: bool) -> list[Row]:
    source = add_source(graph, study.dataset)
    rows = []
    for columns, cell in study.cells():
        shape = f"{cell.dataset.name}, {cell.parties} parties"
        partition = Step(
            stage="partition",
            task="data.share_features",
            settings=FeatureSplit(dataset=cell.dataset, parties=cell.parties).model_dump(
                mode="json"
            ),
            modules=("fedsiege.data.features",),
            title=shape,
            stack=source,
            seconds=0.1 if isinstance(cell.dataset, Bcw) else 1,
        )
        data = graph.add(partition, source=source)
        network = f"{shape}, {cell.activation}"
        attack = f"{columns['attack']} by {columns['attacker']}" if cell.attackers else "none"
        title = f"{network}, attack {attack}, defense {columns['defense']}"
        stage: Stage = "attacked" if isinstance(cell.defense, NoDefense) else "defended"
        pretraining = _training("pretrain", cell.pretraining(), network, study.compute, gpu)
        training = _training(stage, cell, title, study.compute, gpu)
        for seed in study.seeds:
            parents = {"data": data}
            if cell.training.clean_epochs:
                parents["start"] = graph.add(pretraining, seed, data=data)
            key = graph.add(training, seed, **parents)
            rows.append(Row(columns=columns | {"seed": seed}, parts={"training": key}))
    return rows
