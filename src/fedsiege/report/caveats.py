"""How a run departs from its paper. The words go wherever the run's figures go."""

from functools import cache
from typing import Any

from fedsiege.store.records import Record
from fedsiege.study.fields import flatten, plain
from fedsiege.study.vertical import VerticalStudy

_SETUP = ("dataset", "network", "training")
_SIZES = ("dataset.train_rows", "dataset.test_rows", "network.blocks", "training.epochs")


@cache
def _paper_setup(dataset: str, parties: int) -> dict[str, Any]:
    study = VerticalStudy.model_validate({"dataset": dataset, "parties": parties})
    _, cell = next(study.cells())
    return flatten(cell.model_dump(mode="json", include=set(_SETUP)))


def caveat(record: Record) -> str:
    """Empty for a run with the paper's data, networks and training."""
    settings = record.settings
    name, origin = settings["dataset"]["name"], record.provenance["data_origin"]
    if name not in ("bcw", "cifar10"):
        return f"The paper does not use this data set ({name})."
    ours = flatten({part: settings[part] for part in _SETUP})
    paper = _paper_setup(name, settings["parties"])
    changed = {key: value for key, value in ours.items() if value != paper.get(key)}
    sentences = []
    if changed:
        reduced = any(changed[k] < (paper.get(k) or float("inf")) for k in _SIZES if k in changed)
        listed = ", ".join(f"{key}={plain(value)}" for key, value in changed.items())
        sentences.append(f"{'Reduced, not' if reduced else 'Not'} the paper's setting: {listed}.")
    if origin != "official":
        sentences.append(f"Measured on {origin}, not the official files.")
    return " ".join(sentences)
