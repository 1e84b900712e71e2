"""The parties' features and the server's labels, resident on the training device."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from fedsiege.numerics.streams import Stream
from fedsiege.vertical.task import Task

SAMPLE_ROWS = 2048


@dataclass(frozen=True, eq=False)
class Table:
    """One party's features: standardized columns, or a strip of each image."""

    values: Tensor
    """[row, column], or uint8 [row, channel, height, column]."""
    dtype: torch.dtype

    @property
    def is_image(self) -> bool:
        return self.values.dtype == torch.uint8

    @property
    def row_shape(self) -> tuple[int, ...]:
        return tuple(self.values.shape[1:])

    def __getitem__(self, rows: Tensor) -> Tensor:
        """The inputs of rows [run, row], with pixels in [0, 1]."""
        values = self.values.index_select(0, rows.flatten()).unflatten(0, rows.shape)
        inputs: Tensor = values.to(self.dtype).div_(255) if self.is_image else values
        return inputs

    def sample(self) -> Tensor:
        """Evenly spaced rows, [row, ...]: enough to learn what the table looks like."""
        count = len(self.values)
        return self[torch.arange(0, count, -(-count // SAMPLE_ROWS), device=self.values.device)]


@dataclass(frozen=True)
class Split:
    tables: list[Table]
    labels: Tensor


@dataclass(frozen=True)
class SplitData:
    train: Split
    test: Split
    task: Task
    input_range: tuple[float, float] | None

    @classmethod
    def on_device(
        cls,
        arrays: Mapping[str, Tensor],
        classes: int,
        input_range: tuple[float, float] | None,
        device: torch.device,
        precision: str,
    ) -> "SplitData":
        dtype = torch.float64 if precision == "float64" else torch.float32

        def split(name: str) -> Split:
            parties = sum(key.startswith(f"{name}/party") for key in arrays)
            shares = [arrays[f"{name}/party{party}"] for party in range(parties)]
            moved = [s.to(device, dtype if s.is_floating_point() else s.dtype) for s in shares]
            return Split([Table(s, dtype) for s in moved], arrays[f"{name}/labels"].to(device))

        return cls(split("train"), split("test"), Task(classes), input_range)

    @property
    def device(self) -> torch.device:
        return self.train.labels.device

    @property
    def dtype(self) -> torch.dtype:
        return self.train.tables[0].dtype


def noise(stream: Stream, shape: tuple[int, ...], images: bool) -> Tensor:
    """The paper's random values: uniform on [0, 1) for images, standard normal for tables."""
    return stream.uniform(*shape) if images else stream.normal(*shape)
