"""torchvision's MobileNetV2 with a new last layer, and its stock strides and dropout."""

from functools import partial

from torch import Tensor
from torchvision.models import mobilenet_v2

from fedsiege.personalized.networks import Network, State
from fedsiege.study.federation import MobileNet


class _MobileNet(Network):
    def _forward(self, state: State, inputs: Tensor, training: bool) -> Tensor:
        return super()._forward(state, inputs.expand(-1, -1, 3, -1, -1), training)  # gray as RGB


def build(settings: MobileNet, shape: tuple[int, ...], classes: int) -> Network:
    channels, height, width = shape
    make = partial(mobilenet_v2, num_classes=classes)
    return _MobileNet(make, head="classifier.", channels=channels, floats=700 * height * width)
