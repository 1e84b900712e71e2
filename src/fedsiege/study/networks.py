"""Settings of the split networks. The network `x` is built in `vertical/networks/x.py`."""

from typing import Annotated, Literal

from pydantic import Field

from fedsiege.study.custom import Custom
from fedsiege.study.fields import ByName, Count, Named, added_later

Width = Annotated[Count, Field(le=4096)]


class Mlp(Named):
    """CC-VFed's Tables 15 and 17."""

    name: Literal["mlp"] = "mlp"
    hidden: Width | None = None
    """By default the paper's: 20 for up to two parties, 14 for more."""
    embedding: Width = 2


class ResNet(Named):
    """A ResNet of 6 x `blocks` + 2 layers per party, under the servers of Tables 16 and 18."""

    name: Literal["resnet"] = "resnet"
    blocks: Annotated[Count, Field(le=18)] = 3
    embedding: Width = 10
    compiled: bool = added_later(False)
    """On a CPU, train through `torch.compile`. That is quicker, and rounds differently."""


class CustomNetwork(Custom):
    """Your own party network, from one Python file."""

    entry = "build"

    embedding: Width = 8


NetworkSettings = Annotated[Mlp | ResNet | CustomNetwork, Field(discriminator="name"), ByName]
