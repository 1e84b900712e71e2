"""The same-value attack (CC-VFed, section 2.2). The paper's tamper detection rules it out."""

import torch
from torch import Tensor

from fedsiege.streams import Stream
from fedsiege.study.attacks import SameValue


def tamper(own: Tensor, others: Tensor, stream: Stream, settings: SameValue) -> Tensor:
    return torch.full_like(own, settings.value)
