"""The Gaussian attack (CC-VFed, section 2.2). The paper's tamper detection rules it out."""

from torch import Tensor

from fedsiege.streams import Stream
from fedsiege.study.attacks import GaussianOutput


def tamper(own: Tensor, others: Tensor, stream: Stream, settings: GaussianOutput) -> Tensor:
    return others + settings.std * stream.normal(*own.shape[1:])
