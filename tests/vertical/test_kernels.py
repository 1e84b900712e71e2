"""The compiled layers against PyTorch's own, in float64."""

import copy
import shutil

import pytest
import torch
from torch.nn import functional

from fedsiege.errors import UserError
from fedsiege.numerics.streams import Stream
from fedsiege.settings.vertical.networks import ResNet
from fedsiege.vertical.networks import kernels, resnet
from fedsiege.vertical.networks.layers import BatchNorm

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")]

# Two and three parties' strips at each stage, and sizes that fill no tile or no group of tiles.
SHAPES = [(3, 16, 32, 16), (2, 16, 32, 11), (5, 32, 16, 5), (33, 64, 8, 4), (2, 64, 1, 1)]


def random(*shapes):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator).requires_grad_() for shape in shapes]


def assert_same_with_gradients(ours, theirs, inputs):
    (gradient,) = random(ours.shape)
    results = [[own, *torch.autograd.grad(own, inputs, gradient.to(own))] for own in (ours, theirs)]
    for got, wanted in zip(*results, strict=True):
        assert (got - wanted).abs().max() < 3e-5 * wanted.abs().max()


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
def test_the_convolution_is_pytorchs(shape):
    inputs = images, weights = random(shape, (shape[1], shape[1], 3, 3))
    theirs = functional.conv2d(images.double(), weights.double(), padding=1)
    assert_same_with_gradients(kernels.convolve(images, weights), theirs, inputs)


@pytest.mark.parametrize("shape", SHAPES[:-1])
@pytest.mark.parametrize("has_shortcut", [False, True])
def test_the_activation_is_batch_norm_and_relu(shape, has_shortcut):
    _, images, shortcut, weight, bias = random(shape, shape, shape, *[(1, shape[1])] * 2)
    norm, plain = BatchNorm(1, shape[1]), torch.nn.BatchNorm2d(shape[1], affine=False).double()
    norm.weight, norm.bias = torch.nn.Parameter(weight), torch.nn.Parameter(bias)
    shifted = images + 30

    def both():
        scaled = plain(shifted.double()) * norm.weight.view(-1, 1, 1) + norm.bias.view(-1, 1, 1)
        ours = kernels.activate(shifted, norm, shortcut if has_shortcut else None)
        return ours, (scaled + shortcut if has_shortcut else scaled).relu()

    inputs = [shifted, norm.weight, norm.bias, *[shortcut] * has_shortcut]
    assert_same_with_gradients(*both(), inputs)
    norm.eval()
    plain.eval()
    with torch.no_grad():
        ours, theirs = both()
    torch.testing.assert_close(ours, theirs.float(), atol=1e-4, rtol=1e-4)


def test_a_diverged_network_stays_visible():
    images = torch.full((2, 16, 4, 4), torch.nan)
    assert kernels.activate(images, BatchNorm(1, 16), None).isnan().all()


def test_a_compiled_resnet_is_the_plain_one():
    network = resnet.party(ResNet(blocks=2, compiled=True), (3, 32, 11), Stream([0], "test"))
    plain = copy.deepcopy(network).double()
    plain.compiled = False
    (images,) = random((1, 4, 3, 32, 11))
    ours, theirs = network(images), plain(images.double())
    for own in (ours, theirs):
        own.square().sum().backward()
    assert not torch.equal(ours, plain.float()(images)), "the kernels round in their own way"
    torch.testing.assert_close(ours, theirs.float(), atol=1e-4, rtol=1e-4)
    for got, wanted in zip(network.parameters(), plain.parameters(), strict=True):
        assert (got.grad - wanted.grad).norm() < 1e-3 * wanted.grad.norm()


def test_a_missing_compiler_is_named(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(UserError, match=r"network\.compiled: .* no-such-compiler"):
        kernels.convolve(*random((1, 48, 4, 4), (48, 48, 3, 3)))
