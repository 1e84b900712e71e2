"""A user's ordinary party network, stacked by `vmap`, under the server for tables."""

import copy

import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap

from fedsiege.errors import UserError
from fedsiege.numerics.streams import Stream, seed_default
from fedsiege.settings.vertical.networks import CustomNetwork
from fedsiege.vertical.networks.mlp import LOG_SOFTMAX, server
from fedsiege.vertical.plugins import entry_point

__all__ = ["CPU_LANES", "LOG_SOFTMAX", "party", "party_bytes", "server"]

CPU_LANES = 1
"""There is no telling how unknown layers round in a stack, so on a CPU each run trains alone."""


class Stacked(nn.Module):
    """The first module's layers, with every module's tensors along a new run axis."""

    def __init__(self, modules: list[nn.Module]) -> None:
        super().__init__()
        parameters, buffers = torch.func.stack_module_state(modules)
        self.layers = copy.deepcopy(modules[0])
        for name, stacked in (parameters | buffers).items():
            owner, _, attribute = name.rpartition(".")
            value = nn.Parameter(stacked.detach()) if stacked.requires_grad else stacked
            layer = self.layers.get_submodule(owner)
            delattr(layer, attribute)
            if isinstance(value, nn.Parameter):
                layer.register_parameter(attribute, value)
            else:  # a frozen weight becomes a buffer, which the optimizer leaves alone
                layer.register_buffer(attribute, value)

    def forward(self, inputs: Tensor) -> Tensor:
        def one(state: dict[str, Tensor], rows: Tensor) -> Tensor:
            embeddings: Tensor = functional_call(self.layers, state, (rows,))
            return embeddings

        state = dict(self.layers.named_parameters()) | dict(self.layers.named_buffers())
        # With the same dropout masks in every run, no run's draws depend on its mates.
        embeddings: Tensor = vmap(one, randomness="same")(state, inputs)
        return embeddings


def party(settings: CustomNetwork, row_shape: tuple[int, ...], stream: Stream) -> nn.Module:
    build, options = entry_point(settings)
    modules = []
    for draw in stream.uniform(2).tolist():
        seed_default(0, str(draw))
        modules.append(build(row_shape, settings.embedding, options))
    if not isinstance(modules[0], nn.Module):
        raise UserError(f"{settings.file}: build must return a torch.nn.Module.")
    trial = copy.deepcopy(modules[0]).eval()(torch.zeros(2, *row_shape))
    if trial.shape != (2, settings.embedding):
        raise UserError(
            f"{settings.file}: the network must map [row, {', '.join(map(str, row_shape))}] to "
            f"[row, {settings.embedding}], but two rows gave {list(trial.shape)}. "
            "Mend its last layer, or set network.embedding."
        )
    return Stacked(modules)


def party_bytes(settings: CustomNetwork, row_shape: tuple[int, ...], batch: int) -> int:
    """A guess. A stack that runs out of memory is halved."""
    return 4 * 256 * batch * torch.Size(row_shape).numel()
