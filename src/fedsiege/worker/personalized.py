"""The tasks of personalized studies: training with checkpoints, and attack evaluation."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from fedsiege.data.arrays import Array
from fedsiege.errors import UserError
from fedsiege.personalized import networks, transfer
from fedsiege.personalized.adversarial import draw_caps
from fedsiege.personalized.clients import Images, Pace, Predictors
from fedsiege.personalized.federation import Federation, predictors
from fedsiege.plan.graph import Node
from fedsiege.store.records import Record
from fedsiege.study.federation import Evaluation, PersonalizedCell, Prediction
from fedsiege.worker import devices
from fedsiege.worker.data import stored_source
from fedsiege.worker.jobs import Assignment
from fedsiege.worker.provenance import new_record

GPU_ROWS = 512


def _tensors(arrays: Mapping[str, Array], device: torch.device) -> dict[str, Tensor]:
    return {name: torch.from_numpy(array).to(device) for name, array in arrays.items()}


def _arrays(tensors: Mapping[str, Tensor]) -> dict[str, Array]:
    return {name: tensor.cpu().numpy() for name, tensor in tensors.items()}


class _Setting:
    """One node's images and network, on the device."""

    def __init__(self, work: Assignment, node: Node, cell: PersonalizedCell) -> None:
        self.work, self.node, self.cell = work, node, cell
        self.device = devices.prepare_process()
        self._partition, rows = work.store.read(node.parents["data"])
        _, source = stored_source(work.store, node.parents["source"])
        pool = np.concatenate([source.train.inputs, source.test.inputs])
        labels = np.concatenate([source.train.labels, source.test.labels])

        def images(use: str) -> Images:
            chosen, sizes = (rows[f"{cell.members}/{use}/{part}"] for part in ("rows", "sizes"))
            own = _tensors({"pixels": pool[chosen], "labels": labels[chosen]}, self.device)
            return Images(own["pixels"] / 255, own["labels"], tuple(sizes.tolist()))

        self.train, self.test = images("train"), images("test")
        self.classes = len(source.classes)
        self.image_shape = pool.shape[1:]
        self.network = networks.build(cell.network, self.image_shape, self.classes)

    def new_record(self) -> Record:
        return new_record(self.node, self._partition, devices.describe(self.device))

    def within_memory(self, compute: Callable[[Pace], None]) -> None:
        """Calls `compute`, again with half as many models at a time whenever memory runs out."""
        # On a CPU the pace is fixed, since it would change the rounding and so the result.
        pace = Pace(self.network.cpu_models, self.network.cpu_rows)
        if self.device.type != "cpu":
            model = self.network.bytes_per_row * max(GPU_ROWS, self.cell.training.batch_size)
            budget = devices.memory_budget(self.device, self.work.compute)
            pace = Pace(max(1, int(budget / model)), GPU_ROWS)
        while True:
            try:
                return compute(pace)
            except torch.OutOfMemoryError:
                pace = replace(pace, models=devices.halved(pace.models, self.device))
                self.work.say(f"out of memory; trying stacks of {pace.models}")


def train(work: Assignment) -> None:
    for node in work.nodes:
        setting = _Setting(work, node, PersonalizedCell.model_validate(node.settings))
        setting.within_memory(partial(_train, setting))


def _train(setting: _Setting, pace: Pace) -> None:
    work, node, cell = setting.work, setting.node, setting.cell
    record, seed, backbone = setting.new_record(), node.seed or 0, {}
    if key := node.parents.get("weights"):
        weights, arrays = work.store.read(key)
        backbone = _tensors(arrays, torch.device("cpu"))
        record.provenance["weights_origin"] = weights.result["origin"]
    data = (setting.train, setting.test)
    federation = Federation(cell, seed, setting.network, data, pace, backbone)
    if saved := work.store.checkpoint(node.key):
        record.started, record.curves = saved[0].started, saved[0].curves
        federation.load(_tensors(saved[1], torch.device("cpu")))
        del saved
    for round in range(record.progress, cell.training.rounds):
        for name, value in federation.train_round(round).items():
            record.curves.setdefault(name, []).append(value)
        record.saved = time.time()
        if round + 1 < cell.training.rounds and work.checkpoint_due():
            work.store.save_checkpoint(record, _arrays(federation.state()))
        work.progress(f"round {round + 1} of {cell.training.rounds}")
    result = _arrays(federation.result())
    record.result = {
        "adversarial_share": record.curves["adversarial_share"][-1],
        "diverged": federation.diverged(),
    }
    if cell.adversarial:
        result["caps"] = draw_caps(cell.adversarial, cell.clients, seed)
    work.store.finish(record, result)


def evaluate(work: Assignment) -> None:
    for node in work.nodes:
        cell = PersonalizedCell.model_validate(work.store.record(node.parents["victims"]).settings)
        setting = _Setting(work, node, cell)
        setting.within_memory(partial(_evaluate, setting))


def _evaluate(setting: _Setting, pace: Pace) -> None:
    node, cell, store = setting.node, setting.cell, setting.work.store
    record, settings = setting.new_record(), Evaluation.model_validate(node.settings)
    if isinstance(settings.attack.target, int) and settings.attack.target >= setting.classes:
        raise UserError(
            f"attack.target: is {settings.attack.target}, but the data has {setting.classes} "
            "classes. Give a lower class, or random; training is kept."
        )

    def stored(role: str, aggregates: bool, how: Prediction) -> Predictors:
        trained, arrays = store.read(node.parents[role])
        own = PersonalizedCell.model_validate(trained.settings).network
        network = networks.build(own, setting.image_shape, setting.classes)
        return predictors(network, _tensors(arrays, setting.device), aggregates, how, pace)

    victims = crafted_on = stored("victims", cell.aggregates, settings.prediction)
    if settings.threat in ("insider", "external"):
        role = "victims" if settings.threat == "insider" else "surrogate"
        crafted_on = transfer.uniform(stored(role, True, "mixture"), cell.clients)
    record.result, matrices = transfer.evaluate(
        victims, crafted_on, setting.test, setting.classes, settings, node.seed or 0
    )
    record.saved = time.time()
    store.finish(record, _arrays(matrices))
