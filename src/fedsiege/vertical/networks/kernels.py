"""A ResNet's layers through `kernels.cpp`, for one run on a CPU.

Images are float32 [row, channel, height, column], with a multiple of 16 channels.
"""

import ctypes
import os
import subprocess
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from fedsiege.errors import UserError
from fedsiege.vertical.networks.layers import BatchNorm

_MOMENTUM = 0.1  # of the running statistics, as in PyTorch
_G = [[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]
"""24 times Winograd's transform of a kernel, along one axis."""


@cache
def _library(channels: int) -> ctypes.CDLL:
    """Compiled anew in each process, since it holds the instructions of this very CPU."""
    compiler, source = os.environ.get("CXX", "g++"), Path(__file__).with_suffix(".cpp")
    flags = ["-std=gnu++17", "-O3", "-march=native", "-shared", "-fPIC", f"-DCHANNELS={channels}"]
    with tempfile.TemporaryDirectory() as folder:
        file = f"{folder}/kernels.so"
        try:
            subprocess.run([compiler, *flags, source, "-o", file], check=True)
            return ctypes.CDLL(file)
        except (OSError, subprocess.CalledProcessError) as error:
            raise UserError(
                f"network.compiled: cannot build the kernels with {compiler} ({error}). "
                "Install g++, name another C++ compiler in the variable CXX, or remove the setting."
            ) from None


def _call(name: str, tensors: list[Tensor | None], *sizes: int) -> None:
    """The first tensor is a batch of images, which tells the number of channels."""
    assert tensors[0] is not None
    assert all(own is None or (own.is_cpu and own.dtype is torch.float32) for own in tensors)
    addresses = [ctypes.c_void_p(None if own is None else own.data_ptr()) for own in tensors]
    getattr(_library(tensors[0].shape[1]), name)(*addresses, *map(ctypes.c_long, sizes))


def _dense(images: Tensor) -> Tensor:
    return images.contiguous(memory_format=torch.channels_last)


@cache
def _kernel_transform() -> Tensor:
    """[point, tap]: takes a kernel's 9 taps to a tile's 36 points."""
    one_axis = torch.tensor(_G, dtype=torch.float64) / 24
    return torch.kron(one_axis, one_axis).float()


def _convolved(images: Tensor, transformed: Tensor) -> Tensor:
    result = torch.empty_like(images)
    _call("convolve", [images, transformed, result], len(images), *images.shape[2:])
    return result


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, images: Tensor, kernels: Tensor) -> Tensor:
        images = _dense(images)
        ctx.save_for_backward(images, kernels)
        taps = kernels.transpose(0, 1).reshape(-1, 9)  # [input x output, tap]
        return _convolved(images, _kernel_transform() @ taps.T)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        (images, kernels), gradient = ctx.saved_tensors, _dense(gradient)
        transform, (rows, channels, height, width) = _kernel_transform(), images.shape
        of_points = images.new_zeros(len(transform), channels * channels)
        _call("add_kernel_gradient", [images, gradient, of_points], rows, height, width)
        of_kernels = (transform.T @ of_points).view(3, 3, channels, channels).permute(3, 2, 0, 1)
        # The images' gradient is a convolution too, with each kernel turned by half a circle.
        return _convolved(gradient, transform.flip(1) @ kernels.reshape(-1, 9).T), of_kernels


def convolve(images: Tensor, kernels: Tensor) -> Tensor:
    """A 3 x 3 convolution that keeps the size and the number of channels."""
    assert kernels.shape == (images.shape[1], images.shape[1], 3, 3)
    result: Tensor = _Convolution.apply(images, kernels)
    return result


class _Activation(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, images: Tensor, shortcut: Tensor | None, *per_channel: Tensor) -> Tensor:
        mean, variance, weight, _ = per_channel
        result, ctx.pixels = torch.empty_like(images), images.numel() // images.shape[1]
        _call("activate", [images, shortcut, *per_channel, result], ctx.pixels)
        ctx.save_for_backward(images, result, mean, variance, weight)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        images, result, mean, variance, weight = ctx.saved_tensors
        of_images = torch.empty_like(images)
        of_shortcut = torch.empty_like(images) if ctx.needs_input_grad[1] else None
        of_weight, of_bias = torch.empty_like(weight), torch.empty_like(weight)
        given = [images, result, _dense(gradient), mean, variance, weight]
        wanted = [of_images, of_shortcut, of_weight, of_bias]
        _call("activate_backward", given + wanted, ctx.pixels)
        return of_images, of_shortcut, None, None, of_weight, of_bias


def activate(images: Tensor, norm: BatchNorm, shortcut: Tensor | None) -> Tensor:
    """ReLU of the batch norm plus the shortcut. It has gradients only while `norm` is training."""
    assert norm.training or not torch.is_grad_enabled()
    assert shortcut is None or shortcut.shape == images.shape
    images, mean, variance = _dense(images), norm.running_mean, norm.running_var
    if norm.training:
        mean, variance = torch.empty_like(mean), torch.empty_like(variance)
        pixels = images.numel() // images.shape[1]
        _call("measure", [images, mean, variance], pixels)
        if norm.updates_statistics:
            norm.running_mean.lerp_(mean, _MOMENTUM)
            norm.running_var.lerp_(variance * (pixels / (pixels - 1)), _MOMENTUM)
    shortcut = None if shortcut is None else _dense(shortcut)
    result: Tensor = _Activation.apply(images, shortcut, mean, variance, norm.weight, norm.bias)
    return result
