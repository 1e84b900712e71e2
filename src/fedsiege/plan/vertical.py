"""The nodes of a vertical study: partition, pretraining, then attacked or defended training."""

from fedsiege.plan.graph import Graph, Row, Stage, Step
from fedsiege.plan.sources import add_source, add_tables
from fedsiege.study.attacks import ActiveAttack
from fedsiege.study.cell import FeatureSplit, VerticalCell
from fedsiege.study.compute import Compute
from fedsiege.study.custom import Custom
from fedsiege.study.datasets import Bcw
from fedsiege.study.defenses import NoDefense
from fedsiege.study.networks import ResNet
from fedsiege.study.tables import Tables
from fedsiege.study.vertical import VerticalStudy

MLP_RUNS_PER_JOB = 320
TABLE_RUNS_PER_JOB = 64
RESNET_RUNS_PER_GPU_JOB = 40


def epoch_seconds(cell: VerticalCell) -> float:
    """A rough cost on one CPU core, fitted to the suites' times in docs/performance.md."""
    if isinstance(cell.dataset, Tables):
        # The planner does not read them. Time goes with the rows, which the smallest tells best.
        paths = {file.path for file in cell.dataset.sources().values() if file.path}
        sizes = [path.stat().st_size for path in paths]
        return cell.parties * (0.011 + 8e-8 * min(*sizes, sum(sizes) / cell.parties))
    rows = getattr(cell.dataset, "train_rows", None) or cell.dataset.rows
    if isinstance(cell.network, ResNet):
        layers = 6 * cell.network.blocks + 1
        return rows * layers * (2.4e-7 * cell.dataset.pixels + 3.8e-5 * cell.parties)
    return rows * cell.parties * 3.2e-6


def _training(stage: Stage, cell: VerticalCell, title: str, compute: Compute, gpu: bool) -> Step:
    parts = {"attack": cell.attack, "defense": cell.defense, "network": cell.network}
    files = {role: str(own.file) for role, own in parts.items() if isinstance(own, Custom)}
    modules = ["fedsiege.vertical.trainer", f"fedsiege.vertical.networks.{cell.network.name}"]
    if "defense" not in files:
        modules.append(f"fedsiege.vertical.defenses.{cell.defense.name}")
    if cell.attackers and "attack" not in files:
        modules.append(f"fedsiege.vertical.attacks.{cell.attack.name}")
    epochs = cell.training.epochs - (0 if stage == "pretrain" else cell.training.clean_epochs)
    per_job = MLP_RUNS_PER_JOB
    if isinstance(cell.network, ResNet):
        per_job = RESNET_RUNS_PER_GPU_JOB if gpu else 1
    elif isinstance(cell.dataset, Tables) and not gpu:
        per_job = TABLE_RUNS_PER_JOB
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
        files=files,
    )


def _add_partition(graph: Graph, split: FeatureSplit) -> str:
    if isinstance(split.dataset, Tables):
        return add_tables(graph, split.dataset)
    source = add_source(graph, split.dataset)
    partition = Step(
        stage="partition",
        task="data.share_features",
        settings=split.model_dump(mode="json"),
        modules=("fedsiege.data.features",),
        title=f"{split.dataset.name}, {split.parties} parties",
        stack=source,
        seconds=0.1 if isinstance(split.dataset, Bcw) else 1,
    )
    return graph.add(partition, source=source)


def add_study(graph: Graph, study: VerticalStudy, gpu: bool) -> list[Row]:
    partitions = {
        parties: _add_partition(graph, FeatureSplit(dataset=study.dataset, parties=parties))
        for parties in study.party_counts
    }
    rows = []
    for entry in study.entries():
        columns, cell, data = entry.columns, entry.cell, partitions[entry.cell.parties]
        network = f"{cell.dataset.name}, {cell.parties} parties, {cell.activation}"
        attack = "{attack} by {attacker}".format_map(columns) if cell.attackers else "none"
        title = f"{network}, attack {attack}, defense {columns['defense']}"
        stage: Stage = "attacked" if isinstance(cell.defense, NoDefense) else "defended"
        pretraining = _training("pretrain", cell.pretraining(), network, study.compute, gpu)
        training = _training(stage, cell, title, study.compute, gpu)
        active = entry.attack if isinstance(entry.attack, ActiveAttack) else None
        for seed in study.seeds:
            parents = {"data": data}
            if cell.training.clean_epochs:
                parents["start"] = graph.add(pretraining, seed, data=data)
            row = Row(
                columns=columns | {"seed": seed},
                parts={"training": graph.add(training, seed, **parents)},
                role=entry.defense.name,
                attack=entry.attack.name,
                scope=active.scope if active else None,
                start_epoch=active.start_epoch if active else None,
            )
            rows.append(row)
    return rows
