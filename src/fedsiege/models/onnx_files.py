"""Writes a model on tables as ONNX: each party's part with its preprocessing, and the server's."""

import json
import logging
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fedsiege.data.tables.encoding import DAYS_A_YEAR, SQUASH, Column
from fedsiege.errors import UserError
from fedsiege.models.predictor import Predictor
from fedsiege.plan.graph import FORMAT

MANIFEST = "model.json"
OPSET, ML_OPSET = 18, 2
_CODES = "codes of "


class _Party(nn.Module):
    """`Column.features` in PyTorch, before the party's network. It takes one tensor a column."""

    def __init__(self, model: Predictor, index: int) -> None:
        super().__init__()
        self.network = model.main.model.parties[index]
        self._columns, self._width = model.columns[model.parties[index]], model.widths[index]
        self._range, self._dtype = (
            model.settings.input_range,
            next(model.main.model.parameters()).dtype,
        )

    def forward(self, *columns: Tensor) -> Tensor:
        each = zip(self._columns, columns, strict=True)
        features = torch.cat([_features(column, values) for column, values in each], dim=1).float()
        features = features.clamp(*self._range) if self._range else features
        padded = nn.functional.pad(features, (0, self._width - features.shape[1]))
        embedding: Tensor = self.network(padded.to(self._dtype))
        return embedding


def _exact(value: float | Sequence[float]) -> Tensor:
    """The exporter would round a Python number to 32 bits, which loses a large ID-like amount."""
    return torch.tensor(value, dtype=torch.float64)


def _features(column: Column, values: Tensor) -> Tensor:
    if column.median is None:
        raw = (values[:, None] == torch.arange(len(column.mean))).double()
    else:
        blank = values.isnan()
        filled = torch.where(blank, _exact(column.median), values)
        parts = [filled]
        if column.spread:
            distance = (filled - _exact(column.median)) / _exact(column.spread)
            parts = [distance / (1 + distance * distance / SQUASH**2).sqrt()]
        if column.how.kind == "date":
            years, weeks = filled / _exact(DAYS_A_YEAR), (filled.floor() + 3.5) / 7
            angle = (2 * np.pi * (years - years.floor())).float()
            parts += [angle.sin(), angle.cos(), weeks - weeks.floor() > 5 / 7]
        raw = torch.stack([own.double() for own in [*parts, *[blank] * column.marks_blanks]], dim=1)
    return (raw - _exact(column.mean)) / _exact(column.scale)


class _Server(nn.Module):
    """From the embeddings of the parties that it uses, to probabilities or the predicted number."""

    def __init__(self, model: Predictor) -> None:
        super().__init__()
        self.server, self._uses = model.main.model.server, model.main.uses.tolist()
        self._target = model.facts.get("target")

    def forward(self, *embeddings: Tensor) -> Tensor:
        given = iter(embeddings)
        each = [next(given) if used else torch.zeros_like(embeddings[0]) for used in self._uses]
        outputs: Tensor = self.server(torch.stack(each, dim=1))
        if self._target:
            scale, mean = (_exact(self._target[name]) for name in ("scale", "mean"))
            return outputs[:, 0].double() * scale + mean
        return outputs.softmax(dim=1)


def _graph(module: nn.Module, inputs: dict[str, Tensor], output: str) -> Any:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    rows = torch.export.Dim("rows")
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=[output],
            dynamic_shapes=(tuple({0: rows} for _ in inputs),),
            opset_version=OPSET,
            verbose=False,
        )
    assert program, "the exporter returns its program"
    proto = program.model_proto
    for node in proto.graph.node:  # which would hold this machine's paths
        del node.metadata_props[:]
    return proto


def _input(column: Column) -> str:
    """A name that no value inside the graph has."""
    return f"column {column.name}"


def _party_graph(model: Predictor, index: int) -> Any:
    from onnx import TensorProto, helper

    columns = model.columns[model.parties[index]]
    examples = {
        _CODES * (column.median is None) + _input(column): torch.zeros(
            3, dtype=torch.int64 if column.median is None else torch.float64
        )
        for column in columns
    }
    proto = _graph(_Party(model, index), examples, "embedding")
    for column, given in zip(columns, proto.graph.input, strict=True):
        if column.median is None:
            lookup = helper.make_node(
                "LabelEncoder",
                [_input(column)],
                [given.name],
                domain="ai.onnx.ml",
                keys_strings=column.categories or [""],
                values_int64s=list(range(len(column.categories))) or [0],
                default_int64=len(column.categories),
            )
            proto.graph.node.insert(0, lookup)
            given.CopyFrom(
                helper.make_tensor_value_info(_input(column), TensorProto.STRING, ["rows"])
            )
    proto.opset_import.append(helper.make_opsetid("ai.onnx.ml", ML_OPSET))
    return proto


def _described(column: Column, spellings: Mapping[str, str]) -> dict[str, Any]:
    how = column.how
    kinds = {"number": "float64", "date": "float64, days since 1970", "category": "text"}
    facts = {
        "input": _input(column),
        "column": spellings.get(column.name, column.name),
        "type": kinds[how.kind],
    }
    return facts | {"missing": how.missing, "unit": how.unit, "categories": column.categories}


def files(model: Predictor) -> dict[str, bytes]:
    """By their names. Those come from the parties' places, since a name could be any text."""
    try:
        import onnxscript  # noqa: F401
    except ImportError:
        raise UserError("export needs ONNX. Install it: pip install 'fedsiege[onnx]'") from None
    defense = model.choice.run.settings["defense"]
    if defense.get("combine", defense)["name"] == "autoencoder":
        raise UserError("autoencoder judges a batch of rows as a whole. Export another --defense.")
    used = [model.parties.index(party) for party in model.used]
    width, dtype = (
        model.choice.run.settings["network"]["embedding"],
        next(model.main.model.parameters()).dtype,
    )
    sent = {f"party_{index + 1}": torch.zeros(3, width, dtype=dtype) for index in used}
    output = "probabilities" if model.classes else "prediction"
    try:
        graphs = {f"party_{index + 1}.onnx": _party_graph(model, index) for index in used}
        graphs["server.onnx"] = _graph(_Server(model), sent, output)
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).strip().splitlines()[0][:200]
        raise UserError(
            f"PyTorch cannot write this model as ONNX ({reason}). Use fedsiege.load_model, or "
            "export another --defense."
        ) from None
    rarer, threshold = model.rarer_class(), model.threshold(None)
    manifest = {
        "format": FORMAT,
        "key": model.choice.run.key,
        "model": model.choice.name,
        "classes": model.classes,
        "threshold": {model.classes[rarer[0]]: threshold} if rarer and threshold else None,
        "server": {"file": "server.onnx", "output": output},
        "parties": {
            party: {
                "file": f"party_{index + 1}.onnx",
                "server_input": f"party_{index + 1}",
                "inputs": [_described(own, model.spellings[party]) for own in model.columns[party]],
            }
            for index, party in zip(used, model.used, strict=True)
        },
    }
    content = {name: graph.SerializeToString() for name, graph in graphs.items()}
    return content | {MANIFEST: json.dumps(manifest, indent=2, ensure_ascii=False).encode()}
