"""Three strided convolutions and a linear layer: 34,000 parameters on CIFAR-10."""

import math
from itertools import pairwise

from torch import nn

from fedsiege.personalized.networks.stack import Network
from fedsiege.settings.personalized.cell import SmallCnn


def build(settings: SmallCnn, shape: tuple[int, ...], classes: int) -> Network:
    channels, height, width = shape

    def make() -> nn.Module:
        layers: list[nn.Module] = []
        for inputs, outputs in pairwise([channels, 16, 32, 64]):
            convolution = nn.Conv2d(inputs, outputs, 3, stride=2, padding=1, bias=False)
            layers += [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
        features = 64 * math.ceil(height / 8) * math.ceil(width / 8)
        return nn.Sequential(*layers, nn.Flatten(), nn.Linear(features, classes))

    return Network(make, head="10.", channels=channels, floats=40 * height * width)
