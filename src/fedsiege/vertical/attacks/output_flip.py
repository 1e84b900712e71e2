"""The flip of outputs (CC-VFed, section 2.2). The paper's tamper detection rules it out."""

from torch import Tensor

from fedsiege.streams import Stream
from fedsiege.study.attacks import OutputFlip


def tamper(own: Tensor, others: Tensor, stream: Stream, settings: OutputFlip) -> Tensor:
    return -settings.c * own
