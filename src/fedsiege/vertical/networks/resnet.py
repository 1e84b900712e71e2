"""The networks for images: a CIFAR ResNet (He et al., 2016) per party, and Tables 16 and 18.

A stack of ResNets is one wide ResNet whose convolutions have a group for each run.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from fedsiege.numerics.streams import Stream
from fedsiege.settings.vertical.networks import ResNet
from fedsiege.vertical.networks import kernels
from fedsiege.vertical.networks.layers import BatchNorm, Linear, kaiming_normal, server_layers

CPU_LANES = 1
"""One ResNet already keeps a core busy, so on a CPU each run trains alone."""
LOG_SOFTMAX = True

STAGE_CHANNELS = (16, 32, 64)


class ConvNorm(nn.Module):
    """A 3 x 3 convolution, batch norm and ReLU, on [row, run x channel, height, column]."""

    def __init__(self, stream: Stream, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.weight = kaiming_normal(stream, outputs, inputs, 3, 3)
        self.norm = BatchNorm(stream.runs, outputs)
        self.stride = stride
        self.keeps_shape = stride == 1 and inputs == outputs

    def forward(self, x: Tensor, compiled: bool, shortcut: Tensor | None = None) -> Tensor:
        weights, runs = self.weight.flatten(0, 1), len(self.weight)
        if compiled and self.keeps_shape:
            y = kernels.convolve(x, weights)
        else:
            y = functional.conv2d(x, weights, None, self.stride, 1, groups=runs)
        if compiled:
            return kernels.activate(y, self.norm, shortcut)
        y = self.norm(y)
        return (y if shortcut is None else y.add_(shortcut)).relu_()  # type: ignore[no-any-return]


class Block(nn.Module):
    """A basic block. Where it widens, the shortcut subsamples and pads with zero channels."""

    def __init__(self, stream: Stream, inputs: int, outputs: int) -> None:
        super().__init__()
        self.first = ConvNorm(stream, inputs, outputs, stride=outputs // inputs)
        self.second = ConvNorm(stream, outputs, outputs)
        self.runs = stream.runs
        self.padding = (outputs - inputs) // 2

    def forward(self, x: Tensor, compiled: bool) -> Tensor:
        y: Tensor = self.first(x, compiled)
        if self.padding:
            # Pooling one pixel subsamples as slicing would, but keeps gradients channels-last.
            x = functional.avg_pool2d(x, kernel_size=1, stride=2)
            per_run = x.permute(0, 2, 3, 1).unflatten(3, (self.runs, -1))
            x = functional.pad(per_run, (self.padding, self.padding)).flatten(3).permute(0, 3, 1, 2)
        result: Tensor = self.second(y, compiled, shortcut=x)
        return result


class StackedResNet(nn.Module):
    def __init__(self, settings: ResNet, channels: int, stream: Stream) -> None:
        super().__init__()
        widths = [width for width in STAGE_CHANNELS for _ in range(settings.blocks)]
        self.stem = ConvNorm(stream, channels, widths[0])
        self.blocks = nn.ModuleList(
            Block(stream, a, b) for a, b in zip([widths[0], *widths], widths, strict=False)
        )
        self.head = Linear(stream, widths[-1], settings.embedding)
        self.compiled = settings.compiled

    def _can_use_kernels(self, images: Tensor) -> bool:
        single = images.dtype is torch.float32 and not torch.is_autocast_enabled("cpu")
        has_gradients = self.training or not torch.is_grad_enabled()
        return images.device.type == "cpu" and len(images) == 1 and single and has_gradients

    def forward(self, images: Tensor) -> Tensor:
        runs, compiled = len(images), self.compiled and self._can_use_kernels(images)
        x = images.transpose(0, 1).flatten(1, 2).contiguous(memory_format=torch.channels_last)
        x = self.stem(x, compiled)
        for block in self.blocks:
            x = block(x, compiled)
        pooled = functional.avg_pool2d(x, x.shape[2:]).flatten(1)  # [row, run x channel]
        embeddings: Tensor = self.head(pooled.T.unflatten(0, (runs, -1)))
        return embeddings.mT


def party(settings: ResNet, row_shape: tuple[int, ...], stream: Stream) -> nn.Module:
    return StackedResNet(settings, row_shape[0], stream)


def server(inputs: int, classes: int, activation: str, stream: Stream) -> nn.Module:
    return server_layers(stream, [inputs, inputs, 10, 10, classes], activation)


def party_bytes(settings: ResNet, row_shape: tuple[int, ...], batch: int) -> int:
    """A generous estimate of one party's activations and their gradients."""
    layers = 6 * settings.blocks + 1
    return 4 * 3 * batch * layers * STAGE_CHANNELS[0] * row_shape[1] * row_shape[2]
