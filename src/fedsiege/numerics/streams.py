"""Random numbers that depend on a run's seed and their purpose, and on nothing else."""

import hashlib
import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

CPU = torch.device("cpu")

# Small draws are cut from blocks of this many values, to save a call per seed and batch.
_BLOCK = 4096


def generator(seed: int, purpose: str, device: torch.device = CPU) -> torch.Generator:
    digest = hashlib.sha256(f"{seed}/{purpose}".encode()).digest()
    source = torch.Generator(device if device.type == "cuda" else CPU)
    return source.manual_seed(int.from_bytes(digest[:7], "little"))


def seed_default(seed: int, purpose: str, device: torch.device = CPU) -> None:
    """For layers that take no generator, such as dropout and PyTorch's initializers."""
    value = generator(seed, purpose).initial_seed()
    torch.default_generator.manual_seed(value)
    if device.type == "cuda":
        torch.cuda.manual_seed(value)


class Stream:
    """One stream for each run of a stack. Every draw has a leading run axis.

    Runs with the same seed get the same numbers. A purpose names the epoch where there is one,
    so a resumed run needs no stored generator state.
    """

    def __init__(
        self,
        seeds: Sequence[int],
        purpose: str,
        device: torch.device = CPU,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        distinct = {seed: index for index, seed in enumerate(dict.fromkeys(seeds))}
        self.runs = len(seeds)
        self._dtype = dtype
        self._generators = [generator(seed, purpose, device) for seed in distinct]
        self._source_of_run = torch.tensor([distinct[seed] for seed in seeds], device=device)
        self._unused: dict[Callable[..., Tensor], Tensor] = {}

    def normal(self, *shape: int) -> Tensor:
        return self._draw(torch.randn, shape)

    def uniform(self, *shape: int) -> Tensor:
        """Values in [0, 1)."""
        return self._draw(torch.rand, shape)

    def permutation(self, size: int) -> Tensor:
        """A shuffle of a whole table's rows. For a batch, sorting `uniform` is quicker."""
        return self._per_seed(torch.randperm, size).index_select(0, self._source_of_run)

    def _per_seed(self, draw: Callable[..., Tensor], size: int) -> Tensor:
        values = [draw(size, generator=g, device=g.device) for g in self._generators]
        return torch.stack(values).to(self._source_of_run.device)

    def _draw(self, draw: Callable[..., Tensor], shape: tuple[int, ...]) -> Tensor:
        size = math.prod(shape)
        block = self._unused.get(draw)
        if block is None or block.shape[1] < size:
            block = self._per_seed(draw, max(size, _BLOCK)).to(self._dtype)
        self._unused[draw] = block[:, size:]
        return block[:, :size].index_select(0, self._source_of_run).view(self.runs, *shape)
